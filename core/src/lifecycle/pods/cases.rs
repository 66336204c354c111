//! Every phase and every input of [`next`](super::next), for its tables, its properties and the fuzzer.

#![allow(clippy::unwrap_used, reason = "it is part of no build but tests and fuzzing")]

use std::sync::Arc;
use std::time::Duration;

use super::bind::{Bind, Ticket, UnknownOutcome};
use super::devices::{AssumedDevices, DeviceWait};
use super::next::{Facts, Input};
use super::phase::{BlockReason, Phase};
use super::prebind::{PendingVolumes, WriteProgress};
use crate::event::{BindOutcome, Kind, ReadOutcome, WriteOutcome};
use crate::fit::{Cluster, FilterReason};
use crate::manifest::Decoder;
use crate::model::{Instant, NodeName, Pod};
use crate::si::PendingReason;

#[derive(Clone)]
pub struct Case {
    pub pod: Pod,
    pub cluster: Cluster,
    pub now: Instant,
    pub blocked_by: Option<BlockReason>,
    pub is_accepted: bool,
    pub is_sent: bool,
    pub awaits_permit: bool,
    pub is_victim: bool,
    pub devices: AssumedDevices,
}

impl Facts for Case {
    fn now(&self) -> Instant {
        self.now
    }
    fn cluster(&self) -> &Cluster {
        &self.cluster
    }
    fn is_accepted(&self, _: &NodeName) -> bool {
        self.is_accepted
    }
    fn is_sent(&self, _: &Phase) -> bool {
        self.is_sent
    }
    fn is_blocked_by(&self, reason: BlockReason) -> bool {
        self.blocked_by == Some(reason)
    }
    fn awaits_permit(&self) -> bool {
        self.awaits_permit
    }
    fn is_victim(&self) -> bool {
        self.is_victim
    }
    fn devices(&self) -> &AssumedDevices {
        &self.devices
    }
    fn next_ticket(&self) -> Ticket {
        Ticket(2)
    }
    fn next_backoff(&self) -> Duration {
        Duration::from_secs(1)
    }
}

/// A pod that fits on the node `n`. With `has_claim`, a volume has to be provisioned for it.
pub fn case(has_claim: bool) -> Case {
    let (mut decoder, mut cluster) = (Decoder::default(), Cluster::default());
    let node = r#"{"metadata":{"name":"n","uid":"n"},"status":{"allocatable":{"pods":"1"}}}"#;
    cluster.set_node(&"n".into(), Some(decoder.node(node).unwrap().into()));
    let namespace = decoder.namespace(r#"{"metadata":{"name":"a","uid":"a"}}"#).unwrap();
    cluster.set_namespace(&"a".into(), Some(namespace.into()));
    let class = r#"{"metadata":{"name":"s","uid":"s"},"provisioner":"p","volumeBindingMode":"WaitForFirstConsumer"}"#;
    let claim =
        r#"{"metadata":{"namespace":"a","name":"c","uid":"c"},"spec":{"storageClassName":"s"}}"#;
    for object in [decoder.storage_class(class).unwrap(), decoder.claim(claim).unwrap()] {
        cluster.set_storage(&object.id(), Some(object));
    }
    let volumes =
        if has_claim { r#"{"name":"v","persistentVolumeClaim":{"claimName":"c"}}"# } else { "" };
    let pod = format!(
        r#"{{"metadata":{{"namespace":"a","name":"p","uid":"p"}},
            "spec":{{"schedulerName":"yunikorn","volumes":[{volumes}]}}}}"#
    );
    let pod = decoder.pod(&pod).unwrap();
    cluster.hold_class(cluster.class_of(&pod), &pod);
    let (now, blocked_by) = (Instant(0), None);
    Case {
        pod,
        cluster,
        now,
        blocked_by,
        is_accepted: true,
        is_sent: true,
        awaits_permit: false,
        is_victim: false,
        devices: AssumedDevices::default(),
    }
}

/// Each with facts under which it lasts. Every request in flight has the serial number 1.
pub fn phases() -> Vec<(Phase, Case)> {
    let (plain, with_claim, node) = (case(false), case(true), || NodeName::from("n"));
    let class = plain.cluster.class_of(&plain.pod);
    let unknown = || UnknownOutcome::after(None, Instant(0), "timed out".into());
    let plan = with_claim.cluster.plan(&with_claim.pod, &node()).unwrap();
    let prebind = |write| {
        let volumes = PendingVolumes::new(plan.clone(), Instant(0));
        (Phase::PreBind(class, volumes, write), with_claim.clone())
    };
    let binding = |bind| (Phase::Binding(class, node(), bind), plain.clone());
    let edited = |edit: fn(&mut Case)| {
        let mut case = plain.clone();
        edit(&mut case);
        case
    };
    vec![
        (Phase::Gated, edited(gate)),
        (
            Phase::Waiting(BlockReason::Application),
            edited(|it| it.blocked_by = Some(BlockReason::Application)),
        ),
        (Phase::Waiting(BlockReason::BackOff(Instant(1))), plain.clone()),
        (Phase::Asked(class, None), plain.clone()),
        (Phase::WaitingOnPermit(class, node()), edited(|it| it.awaits_permit = true)),
        prebind(WriteProgress::ToWrite(0)),
        prebind(WriteProgress::Writing(0, 1)),
        prebind(WriteProgress::AllWritten),
        allocating(),
        (Phase::Assumed(class, node(), Ticket(1)), plain.clone()),
        (Phase::BindBackOff(class, node(), Instant(1)), plain.clone()),
        binding(Bind::Sent(1, None)),
        binding(Bind::Sent(1, Some(unknown()))),
        binding(Bind::Assigned),
        binding(Bind::Pausing(unknown(), Instant(1))),
        binding(Bind::InLine(unknown(), Ticket(1))),
        binding(Bind::Reading(1, unknown())),
        (Phase::Bound(node()), edited(|it| it.pod.node = Some("n".into()))),
        (Phase::Orphan("other".into()), edited(|it| it.pod.node = Some("other".into()))),
        (
            Phase::Nominated(node()),
            edited(|it| (it.pod.submission, it.pod.nominated_node) = (None, Some("n".into()))),
        ),
        (Phase::Ended, edited(|it| it.pod.finished = true)),
    ]
}

/// The pod has a ResourceClaim, for which the node's one device is assumed.
fn allocating() -> (Phase, Case) {
    let (mut decoder, mut case, node) = (Decoder::default(), case(false), NodeName::from("n"));
    let objects = [
        (Kind::DeviceClasses, r#"{"metadata":{"name":"gpu"}}"#),
        (
            Kind::ResourceSlices,
            r#"{"metadata":{"name":"s"},"spec":{"driver":"d","nodeName":"n",
                "pool":{"name":"p","resourceSliceCount":1},"devices":[{"name":"d"}]}}"#,
        ),
        (
            Kind::ResourceClaims,
            r#"{"metadata":{"namespace":"a","name":"c","uid":"c"},
                "spec":{"devices":{"requests":[{"name":"r","exactly":{"deviceClassName":"gpu"}}]}}}"#,
        ),
    ];
    for (kind, json) in objects {
        let object = decoder.dra_object(kind, json).unwrap();
        case.cluster.set_dra_object(&object.id(), Some(object));
    }
    let pod = r#"{"metadata":{"namespace":"a","name":"p","uid":"p"},
        "spec":{"schedulerName":"yunikorn","resourceClaims":[{"name":"c","resourceClaimName":"c"}]}}"#;
    case.pod = decoder.pod(pod).unwrap();
    let class = case.cluster.class_of(&case.pod);
    case.cluster.hold_class(class, &case.pod);
    let asked = case.devices.resources(&case.pod, &case.cluster);
    case.devices.plan = case.cluster.plan_devices(&case.pod, &node, asked).map(Arc::new);
    (Phase::Allocating(class, node, DeviceWait::new(Instant(0))), case)
}

pub fn gate(case: &mut Case) {
    case.pod.submission.iter_mut().for_each(|it| Arc::make_mut(it).gates.push("gate".into()));
}

pub fn join_gang(case: &mut Case) {
    case.pod.submission.iter_mut().for_each(|it| Arc::make_mut(it).task_group = "w".into());
}

pub fn inputs() -> Vec<(&'static str, Input)> {
    let (serial, objection) = (1, Some(FilterReason::Taint));
    let bind = |outcome| Input::BindAnswered(serial, outcome);
    let read = |outcome| Input::ReadAnswered(serial, outcome);
    vec![
        ("reconcile", Input::Reconcile),
        ("placed", Input::Placed("n".into())),
        ("placed where it does not fit", Input::Placed("other".into())),
        ("pending", Input::Pending(PendingReason::Nodes)),
        ("dropped", Input::Dropped("dropped".into())),
        ("gave way", Input::GaveWay),
        ("unfit", Input::Unfit(FilterReason::Taint)),
        ("bind turn", Input::BindTurn(serial, None)),
        ("bind turn, filters object", Input::BindTurn(serial, objection.clone())),
        ("bind assigned", bind(BindOutcome::Assigned)),
        ("bind refused", bind(BindOutcome::Refused("no".into()))),
        ("bind unknown", bind(BindOutcome::Unknown("500".into()))),
        ("another bind's answer", Input::BindAnswered(9, BindOutcome::Assigned)),
        ("read assigned", read(ReadOutcome::Assigned)),
        ("read unassigned", read(ReadOutcome::Unassigned)),
        ("read gone", read(ReadOutcome::Gone)),
        ("read failed", read(ReadOutcome::Failed("500".into()))),
        ("another read's answer", Input::ReadAnswered(9, ReadOutcome::Gone)),
        ("volume turn", Input::VolumeTurn(serial, None)),
        ("volume turn, filters object", Input::VolumeTurn(serial, objection)),
        ("volume written", Input::VolumeAnswered(serial, WriteOutcome::Written)),
        ("volume failed", Input::VolumeAnswered(serial, WriteOutcome::Failed("409".into()))),
        ("another write's answer", Input::VolumeAnswered(9, WriteOutcome::Written)),
        ("claim refused", Input::ClaimRefused("403".into())),
    ]
}

pub fn name(phase: &Phase) -> String {
    String::from(match phase {
        Phase::Gated => "Gated",
        Phase::Waiting(BlockReason::BackOff(_)) => "Waiting/BackOff",
        Phase::Waiting(reason) => return format!("Waiting/{reason:?}"),
        Phase::Asked(_, None) => "Asked",
        Phase::Asked(..) => "Asked/with reason",
        Phase::WaitingOnPermit(..) => "WaitingOnPermit",
        Phase::PreBind(.., write) => match write {
            WriteProgress::ToWrite(_) => "PreBind/InLine",
            WriteProgress::Writing(..) => "PreBind/Sent",
            WriteProgress::AllWritten => "PreBind/written",
        },
        Phase::Allocating(..) => "Allocating",
        Phase::Assumed(..) => "Assumed",
        Phase::Binding(.., bind) => match bind {
            Bind::Sent(_, None) => "Binding/Sent",
            Bind::Sent(..) => "Binding/Sent again",
            Bind::Assigned => "Binding/Assigned",
            Bind::Pausing(..) => "Binding/Pausing",
            Bind::InLine(..) => "Binding/InLine",
            Bind::Reading(..) => "Binding/Reading",
        },
        Phase::Bound(_) => "Bound",
        Phase::Orphan(_) => "Orphan",
        Phase::BindBackOff(..) => "BindBackOff",
        Phase::Nominated(_) => "Nominated",
        Phase::Ended => "Ended",
    })
}
