//! Tables of [`next`]: every phase with every input, and every phase with each way in which the facts can differ.

use std::sync::Arc;
use std::time::Duration;

use expect_test::expect;

use super::Pods;
use super::bind::{Bind, Ticket, UnknownOutcome};
use super::next::{Action, Facts, Input, next};
use super::phase::{BlockReason, Phase};
use super::prebind::{PendingVolumes, WriteProgress};
use crate::event::{BindOutcome, ReadOutcome, WriteOutcome};
use crate::fit::{Cluster, FilterReason};
use crate::lifecycle::work::PodKey;
use crate::manifest::Decoder;
use crate::model::{Instant, NodeName, Pod, Request};
use crate::si::PendingReason;

impl Pods {
    /// Makes a mistake of our own: the indexes keep the pod.
    pub fn lose_from_table(&mut self, key: PodKey) {
        self.table.remove(&key);
    }
}

#[derive(Clone)]
pub struct Case {
    pub pod: Pod,
    pub cluster: Cluster,
    pub now: Instant,
    pub blocked_by: Option<BlockReason>,
    is_accepted: bool,
    pub is_sent: bool,
    pub awaits_permit: bool,
    pub is_victim: bool,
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
    fn next_ticket(&self) -> Ticket {
        Ticket(2)
    }
    fn next_backoff(&self) -> Duration {
        Duration::from_secs(1)
    }
}

/// A pod that fits on the node `n`. With `has_claim`, a volume has to be provisioned for it.
fn case(has_claim: bool) -> Case {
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

fn gate(case: &mut Case) {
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

fn outcome(phase: &Phase, input: Input, case: &Case) -> Option<String> {
    let (new, actions) = next(&case.pod, phase, input, case)?;
    let actions = actions.iter().map(|action| match action {
        Action::TakeTicket => ", takes a ticket".into(),
        Action::BackOff(why) => format!(": {why}"),
        Action::Bind(_) => ", binds".into(),
        Action::ReadPod => ", reads".into(),
        Action::WriteVolume(_) => ", writes".into(),
    });
    Some(name(&new) + &String::from_iter(actions))
}

/// Reconciling leaves each phase as it is. Any other input that is not listed means nothing in the phase.
#[test]
fn every_phase_with_every_input() {
    let mut table = String::new();
    for (phase, case) in phases() {
        assert_eq!(outcome(&phase, Input::Reconcile, &case), Some(name(&phase)));
        table += &format!("{}\n", name(&phase));
        for (input_name, input) in inputs().into_iter().skip(1) {
            table.extend(
                outcome(&phase, input, &case).map(|it| format!("  {input_name} -> {it}\n")),
            );
        }
    }
    expect![[r#"
        Gated
        Waiting/Application
        Waiting/BackOff
        Asked
          placed -> Assumed, takes a ticket
          placed where it does not fit -> Waiting/BackOff: node other was chosen, but does not fit: node(s) no longer exist
          pending -> Asked/with reason
          dropped -> Waiting/BackOff: dropped
        WaitingOnPermit
          dropped -> Waiting/BackOff: dropped
          gave way -> Asked
        PreBind/InLine
          dropped -> Waiting/BackOff: dropped
          volume turn -> PreBind/Sent, writes
          volume turn, filters object -> Waiting/BackOff: node n was chosen, but does not fit: node(s) had untolerated taint(s)
        PreBind/Sent
          dropped -> Waiting/BackOff: dropped
          volume written -> PreBind/written
          volume failed -> Waiting/BackOff: the volume write failed: 409
        PreBind/written
          dropped -> Waiting/BackOff: dropped
        Assumed
          dropped -> Waiting/BackOff: dropped
          bind turn -> Binding/Sent, binds
          bind turn, filters object -> Waiting/BackOff: node n was chosen, but does not fit: node(s) had untolerated taint(s)
        BindBackOff
          dropped -> Waiting/BackOff: dropped
        Binding/Sent
          dropped -> Binding/Sent
          bind assigned -> Binding/Assigned
          bind refused -> Waiting/BackOff: the bind was refused: no
          bind unknown -> Binding/Pausing
        Binding/Sent again
          dropped -> Binding/Sent again
          bind assigned -> Binding/Assigned
          bind refused -> Binding/Pausing
          bind unknown -> Binding/Pausing
        Binding/Assigned
          dropped -> Binding/Assigned
        Binding/Pausing
          dropped -> Binding/Pausing
        Binding/InLine
          dropped -> Binding/InLine
          bind turn -> Binding/Sent again, binds
          bind turn, filters object -> Binding/Pausing
        Binding/Reading
          dropped -> Binding/Reading
          read assigned -> Binding/Assigned
          read unassigned -> Waiting/BackOff: the bind failed: timed out
          read gone -> Waiting/BackOff: the bind failed: timed out
          read failed -> Binding/Pausing
        Bound
          dropped -> Bound
        Orphan
          dropped -> Orphan
        Nominated
        Ended
    "#]].assert_eq(&table);
}

/// Only what differs from the first table is listed. For inputs other than `reconcile`, only where they matter.
#[test]
fn every_phase_with_each_change_of_the_facts() {
    type Edit = fn(&mut Case);
    let edits: [(&str, &str, Edit); 20] = [
        ("gated", "reconcile", gate),
        ("unreadable", "reconcile", |it| it.pod.request = Request::Unreadable { cause: "".into() }),
        ("namespace gone", "reconcile", |it| it.cluster.set_namespace(&"a".into(), None)),
        ("node gone", "reconcile", |it| it.cluster.set_node(&"n".into(), None)),
        ("being removed", "reconcile", |it| it.blocked_by = Some(BlockReason::Removal)),
        ("in recovery", "reconcile", |it| it.blocked_by = Some(BlockReason::Recovery)),
        ("storage not ready", "reconcile", |it| it.blocked_by = Some(BlockReason::Storage)),
        ("nothing blocks it", "reconcile", |it| (it.blocked_by, it.awaits_permit) = (None, false)),
        ("the engine holds something else", "reconcile", |it| it.is_sent = false),
        ("an hour later", "reconcile", |it| it.now = Instant(3_600_000)),
        ("node not accepted", "placed", |it| it.is_accepted = false),
        ("PodGroup is short", "placed", |it| it.awaits_permit = true),
        ("has a claim", "placed", |it| *it = case(true)),
        ("gang blocks it", "placed", |it| it.blocked_by = Some(BlockReason::Gang)),
        ("PodGroup blocks it", "placed", |it| it.blocked_by = Some(BlockReason::PodGroup)),
        ("is in a gang", "bind refused", join_gang),
        ("is in a gang", "read unassigned", join_gang),
        ("is a victim", "bind turn", |it| it.is_victim = true),
        ("being removed", "bind turn", |it| it.blocked_by = Some(BlockReason::Removal)),
        ("an hour later", "bind turn", |it| it.now = Instant(3_600_000)),
    ];
    let mut table = String::new();
    for (edit_name, input_name, edit) in edits {
        table += &format!("{edit_name}, {input_name}\n");
        let (_, input) = inputs().into_iter().find(|(name, _)| *name == input_name).unwrap();
        for (phase, mut case) in phases() {
            let before = outcome(&phase, input.clone(), &case);
            edit(&mut case);
            let after =
                outcome(&phase, input.clone(), &case).filter(|it| Some(it) != before.as_ref());
            table.extend(after.map(|it| format!("  {} -> {it}\n", name(&phase))));
        }
    }
    expect![[r#"
        gated, reconcile
          Waiting/Application -> Gated
          Waiting/BackOff -> Gated
          Asked -> Gated
          WaitingOnPermit -> Gated
          PreBind/InLine -> Gated
          PreBind/Sent -> Gated
          PreBind/written -> Gated
          Assumed -> Gated
          BindBackOff -> Gated
        unreadable, reconcile
          Waiting/Application -> Waiting/Ineligible
          Waiting/BackOff -> Waiting/Ineligible
          Asked -> Waiting/Ineligible
          WaitingOnPermit -> Waiting/Ineligible
          PreBind/InLine -> Waiting/Ineligible
          PreBind/Sent -> Waiting/Ineligible
          PreBind/written -> Waiting/Ineligible
          Assumed -> Waiting/Ineligible
          BindBackOff -> Waiting/Ineligible
        namespace gone, reconcile
          Waiting/Application -> Waiting/Namespace
          Waiting/BackOff -> Waiting/Namespace
          Asked -> Waiting/Namespace
          WaitingOnPermit -> Waiting/Namespace
          PreBind/InLine -> Waiting/Namespace
          PreBind/Sent -> Waiting/Namespace
          PreBind/written -> Waiting/Namespace
          Assumed -> Waiting/Namespace
          BindBackOff -> Waiting/Namespace
        node gone, reconcile
          Bound -> Orphan
        being removed, reconcile
          Waiting/Application -> Waiting/Removal
          Waiting/BackOff -> Waiting/Removal
          Asked -> Waiting/Removal
          WaitingOnPermit -> Waiting/Removal
          PreBind/InLine -> Waiting/Removal
          PreBind/Sent -> Waiting/Removal
          PreBind/written -> Waiting/Removal
          Assumed -> Waiting/Removal
          BindBackOff -> Waiting/Removal
        in recovery, reconcile
          Waiting/Application -> Waiting/Recovery
          Asked -> Waiting/Recovery
          WaitingOnPermit -> Waiting/Recovery
          PreBind/InLine -> Waiting/Recovery
          PreBind/Sent -> Waiting/Recovery
          PreBind/written -> Waiting/Recovery
          Assumed -> Waiting/Recovery
          BindBackOff -> Waiting/Recovery
        storage not ready, reconcile
          Waiting/Application -> Waiting/Storage
          Asked -> Waiting/Storage
          WaitingOnPermit -> Waiting/Storage
          Assumed -> Waiting/Storage
          BindBackOff -> Waiting/Storage
        nothing blocks it, reconcile
          Waiting/Application -> Asked
          WaitingOnPermit -> Assumed, takes a ticket
        the engine holds something else, reconcile
          WaitingOnPermit -> Asked
          PreBind/InLine -> Asked
          PreBind/Sent -> Asked
          PreBind/written -> Asked
          Assumed -> Asked
          BindBackOff -> Asked
        an hour later, reconcile
          Waiting/BackOff -> Asked
          PreBind/InLine -> Waiting/BackOff: gave up after 10 minutes of waiting for claims to be bound on node n: c
          PreBind/Sent -> Waiting/BackOff: gave up after 10 minutes of waiting for claims to be bound on node n: c
          PreBind/written -> Waiting/BackOff: gave up after 10 minutes of waiting for claims to be bound on node n: c
          BindBackOff -> Assumed, takes a ticket
          Binding/Pausing -> Binding/InLine, takes a ticket
        node not accepted, placed
          Asked -> Waiting/BackOff: node n was chosen, but does not fit: the node has been replaced
        PodGroup is short, placed
          Asked -> WaitingOnPermit
        has a claim, placed
          Asked -> PreBind/InLine
        gang blocks it, placed
          Asked -> Waiting/Gang, takes a ticket
        PodGroup blocks it, placed
          Asked -> Waiting/PodGroup, takes a ticket
        is in a gang, bind refused
          Binding/Sent -> BindBackOff: the bind was refused: no
        is in a gang, read unassigned
          Binding/Reading -> BindBackOff: the bind failed: timed out
        is a victim, bind turn
          Binding/InLine -> Binding/Pausing
        being removed, bind turn
          Binding/InLine -> Binding/Pausing
        an hour later, bind turn
          Binding/InLine -> Binding/Reading, reads
    "#]].assert_eq(&table);
}

#[test]
fn what_the_watch_shows_has_the_last_word_in_every_phase_and_after_every_input() {
    type Edit = fn(&mut Pod);
    let edits: [(Edit, &str); 5] = [
        (|pod| (pod.finished, pod.node) = (false, Some("n".into())), "Bound"),
        (|pod| (pod.finished, pod.node) = (false, Some("other".into())), "Orphan"),
        (|pod| (pod.terminating, pod.node) = (true, None), "Ended"),
        (|pod| (pod.finished, pod.node) = (true, Some("other".into())), "Ended"),
        // A terminated orphan is not adopted when its node appears.
        (|pod| (pod.finished, pod.node) = (true, Some("n".into())), "Ended"),
    ];
    for (edit, expected) in edits {
        for (phase, mut case) in phases() {
            edit(&mut case.pod);
            let mut all = inputs()
                .into_iter()
                .filter_map(|(_, it)| next(&case.pod, &phase, it, &case))
                .peekable();
            assert!(all.peek().is_some());
            all.for_each(|(new, _)| assert_eq!(name(&new), expected, "from {}", name(&phase)));
        }
    }
}
