//! Why a pod waits, or where it runs. Where the pod's condition gives a cause, it has these words.

use serde::{Deserialize, Serialize};

use crate::effect::WaitReason::{self, *};
use crate::fit::UnusableClaimReason::Migrated;
use crate::fit::{RoomCache, Summary};
use crate::lifecycle::cache::SourceState;
use crate::lifecycle::link::Readiness;
use crate::lifecycle::pods::BlockReason::*;
use crate::lifecycle::pods::Phase::*;
use crate::lifecycle::pods::{Bind, PodInfo, RemovalReason};
use crate::lifecycle::view::View;
use crate::meter::Meter;
use crate::model::{ApplicationId, IneligibleReason, NodeName, PodRef, QueuePath, Request, Text};
use crate::si::{AllocationKey, PendingReason};

/// The reason and message of a pod's condition.
pub type Cause = (WaitReason, Text);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    #[serde(flatten)]
    pub pod: PodRef,
    /// One word. If the pod's condition says the same, it is that condition's reason.
    pub reason: Text,
    pub message: Text,
    /// Where it is, or is about to be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    /// `None` for a foreign pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<ApplicationId>,
    /// `None` until the built-in engine has accepted the application.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<QueuePath>,
}

/// `reported` is the message of the pod's condition. `live` gives what holds an ask now. Where it cannot, the reason
/// that the engine last sent counts.
pub fn explain(
    mut info: PodInfo,
    reported: Option<&Text>,
    view: View<'_>,
    rooms: &mut RoomCache,
    live: impl FnOnce(&AllocationKey) -> Option<PendingReason>,
) -> Explanation {
    let key = view.link.allocations().key(&info);
    if let Asked(_, Some(reason)) = &mut info.phase {
        *reason = key.and_then(|key| live(&key)).unwrap_or(reason.clone());
    }
    let cause = cause(&info, view).map(|(reason, message)| (reason.as_str(), message));
    let (reason, message) = cause.unwrap_or_else(|| situation(&info, reported, view, rooms));
    Explanation {
        pod: info.pod.reference(),
        reason: reason.into(),
        message,
        node: info.phase.node().cloned(),
        application: info.pod.submission.as_ref().map(|it| it.application.clone()),
        queue: None,
    }
}

/// What the pod's condition is to say, unless it is short of nodes, which takes a visit to each of them.
pub fn cause(info: &PodInfo, View { from, link, .. }: View<'_>) -> Option<Cause> {
    let (PodInfo { pod, phase, .. }, own) = (info, info.pod.submission.as_ref()?);
    let id = &own.application;
    Some(match phase {
        Waiting(Ineligible) => match (&pod.request, &own.obstacle) {
            (Request::Unreadable { cause }, _) => (InvalidPod, cause.clone()),
            (_, Some(IneligibleReason::Invalid { cause })) => (InvalidPod, cause.clone()),
            (_, Some(IneligibleReason::Unsupported { feature })) => {
                (Unsupported, format!("Alicorn does not support {feature}").into())
            }
            (Request::Exact(_), None) => return None,
        },
        Waiting(Storage) if let Some(kind) = from.cache.unlisted_storage_for(pod) => {
            (WaitingForVolumes, Readiness::Listing(kind).to_string().into())
        }
        Waiting(Storage) => match from.cache.cluster().unusable_claim(pod)? {
            it @ Migrated(..) => (Unsupported, it.describe(pod)),
            it => (WaitingForVolumes, it.describe(pod)),
        },
        Waiting(Devices) => match from.cache.unlisted_devices() {
            Some((_, SourceState::Absent)) => (
                Unsupported,
                "its resourceClaims need resource.k8s.io/v1, which the cluster does not serve"
                    .into(),
            ),
            Some((_, SourceState::Failed { cause, .. })) => (WaitingForDevices, cause),
            Some((kind, _)) => (WaitingForDevices, Readiness::Listing(kind).to_string().into()),
            None => (WaitingForDevices, from.cache.cluster().devices().unusable_claim(pod)?),
        },
        Waiting(Application) => {
            let why = link.applications().rejection(id)?;
            (ApplicationRejected, Text::message(format!("application {id} was rejected: {why}")))
        }
        Waiting(Gang) if own.is_placeholder => return None,
        Waiting(Gang) => (WaitingForGang, from.gangs.describe(link.gang_view(id, from))?),
        WaitingOnPermit(..) if own.is_in_task_group() => {
            (WaitingForGang, from.gangs.describe_held_room(id)?)
        }
        Waiting(PodGroup | Queue) | WaitingOnPermit(..) => {
            (WaitingForGang, from.pod_groups.describe(pod)?)
        }
        PreBind(_, volumes, _) => (BindingVolumes, volumes.describe()),
        Asked(_, Some(it)) => match it {
            PendingReason::Nodes => return None,
            // So that autoscalers add nodes for those of its pods that lack one.
            PendingReason::MinResources { .. } => (WaitReason::Unschedulable, Text::message(it)),
            PendingReason::Victims { .. } => (Preempting, Text::message(it)),
            PendingReason::Quota { .. }
            | PendingReason::Applications { .. }
            | PendingReason::SetAside { .. }
            | PendingReason::Gang { .. } => (QuotaExceeded, Text::message(it)),
        },
        _ => return None,
    })
}

pub fn of_summary(Summary { line, is_in_doubt }: Summary) -> Cause {
    (if is_in_doubt { SchedulerError } else { Unschedulable }, line)
}

/// For a pod that has no [`cause`].
fn situation(
    info: &PodInfo,
    reported: Option<&Text>,
    view: View<'_>,
    rooms: &mut RoomCache,
) -> (&'static str, Text) {
    let (PodInfo { key, pod, phase, removal, .. }, View { now, from, link }) = (info, view);
    let readiness = link.readiness(from.cache);
    let (reason, message) = match phase {
        Ended => ("Ended", "it has finished or is being deleted, and holds no room".into()),
        _ if let Some(RemovalReason::GangFailed(why)) = removal => {
            ("Failing", format!("its Hard gang has timed out: {why}"))
        }
        _ if removal.is_some() => ("Evicting", "this placeholder is being deleted".into()),
        Bound(node) if info.is_overdue => (
            "Terminating",
            format!("its grace period is over, so it counts on node {node} and in no queue"),
        ),
        Nominated(node) => {
            ("Nominated", format!("its scheduler is making room for it on node {node}"))
        }
        Bound(node) if link.allocations().victim(*key).is_some() => {
            ("Evicting", format!("it is on node {node}, and is being evicted"))
        }
        Bound(node) if pod.terminating => {
            ("Terminating", format!("it keeps its room on node {node} until it has gone"))
        }
        Bound(node) => ("Bound", format!("it is on node {node}")),
        Orphan(node) => ("Bound", format!("it is on node {node}, which is not known")),
        Gated => {
            let gates = pod.submission.iter().flat_map(|it| &it.gates).map(Text::as_str);
            let gates = Vec::from_iter(gates).join(", ");
            ("SchedulingGated", format!("waiting for its scheduling gates to be removed: {gates}"))
        }
        WaitingOnPermit(_, node) | Assumed(_, node, _) => {
            ("Binding", format!("in line to be bound to node {node}"))
        }
        Allocating(_, node, wait) if wait.awaits_release => (
            "Binding",
            format!("waiting on node {node} for the devices of pods that have gone to be freed"),
        ),
        Allocating(_, node, _) => {
            ("Binding", format!("its resourceclaims are being written for node {node}"))
        }
        Binding(_, node, bind) => ("Binding", describe_bind(node, bind)),
        _ if readiness != Readiness::Ready => {
            ("NotReady", format!("the scheduler is not ready: {readiness}"))
        }
        Waiting(BackOff(until)) | BindBackOff(.., until) => {
            let seconds = until.0.saturating_sub(now.0).div_ceil(1000);
            let why = reported.map(|why| format!("{why}; ")).unwrap_or_default();
            ("SchedulerError", format!("{why}it is tried again within {seconds} s"))
        }
        Waiting(Namespace) => {
            let namespace = &pod.namespace;
            ("WaitingForNamespace", format!("its namespace {namespace} has not been seen yet"))
        }
        Waiting(Application) => {
            ("WaitingForApplication", "waiting for the engine to accept its application".into())
        }
        Asked(class, Some(_)) if let Request::Exact(size) = &pod.request => {
            let (is_in_gang, meter) = (link.allocations().awaits_gang(*key), &mut Meter::default());
            let (reason, line) =
                of_summary(from.cache.cluster().summary(*class, size, is_in_gang, rooms, meter));
            return (reason.as_str(), line);
        }
        Asked(..) => {
            ("WaitingForEngine", "the engine has neither placed it nor said what is lacking".into())
        }
        // What blocked it has just ended, and its turn to be reconciled has not come.
        Waiting(_) | PreBind(..) => {
            ("WaitingForEngine", "the engine is about to be asked for it".into())
        }
    };
    (reason, Text::message(message))
}

fn describe_bind(node: &NodeName, bind: &Bind) -> String {
    use Bind::{Assigned, InLine, Pausing, Reading, Sent};
    match bind {
        Assigned => format!("it is bound to node {node}, which the watch has yet to show"),
        Sent(_, None) => format!("its bind to node {node} is in flight"),
        Sent(_, Some(earlier)) | Pausing(earlier, _) | InLine(earlier, _) | Reading(_, earlier) => {
            let why = &earlier.cause;
            format!(
                "it keeps its room on node {node} until the outcome of its bind is known: {why}"
            )
        }
    }
}
