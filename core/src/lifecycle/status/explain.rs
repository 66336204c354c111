//! Why a pod waits, or where it runs. Where the pod's condition gives a cause, it has these words.

use serde::{Deserialize, Serialize};

use crate::effect::WaitReason;
use crate::fit::UnusableClaimReason;
use crate::lifecycle::link::Readiness;
use crate::lifecycle::pods::{Bind, BlockReason, Phase, PodInfo, RemovalReason};
use crate::lifecycle::view::View;
use crate::model::{ApplicationId, IneligibleReason, NodeName, PodRef, QueuePath, Request, Text};
use crate::si::{AllocationKey, PendingReason};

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
    live: impl FnOnce(&AllocationKey) -> Option<PendingReason>,
) -> Explanation {
    let key = view.link.allocations().key(&info);
    if let Phase::Asked { reason: Some(reason), .. } = &mut info.phase {
        *reason = key.and_then(|key| live(&key)).unwrap_or(reason.clone());
    }
    let cause = cause(&info, view).map(|(reason, message)| (reason.as_str(), message));
    let (reason, message) = cause.unwrap_or_else(|| situation(&info, reported, view));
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
pub fn cause(
    PodInfo { pod, phase, .. }: &PodInfo,
    View { from, link, .. }: View<'_>,
) -> Option<(WaitReason, Text)> {
    let own = pod.submission.as_ref()?;
    let id = &own.application;
    Some(match phase {
        Phase::Waiting(BlockReason::Ineligible) => match (&pod.request, &own.obstacle) {
            (Request::Unreadable { cause }, _) | (_, Some(IneligibleReason::Invalid { cause })) => {
                (WaitReason::InvalidPod, cause.clone())
            }
            (_, Some(IneligibleReason::Unsupported { feature })) => {
                (WaitReason::Unsupported, format!("Alicorn does not support {feature}").into())
            }
            (Request::Exact(_), None) => return None,
        },
        Phase::Waiting(BlockReason::Storage) => match from.cache.unlisted_storage_for(pod) {
            Some(kind) => {
                (WaitReason::WaitingForVolumes, Readiness::Listing(kind).to_string().into())
            }
            None => match from.cache.cluster().unusable_claim(pod)? {
                it @ UnusableClaimReason::Migrated(..) => {
                    (WaitReason::Unsupported, it.describe(pod))
                }
                it => (WaitReason::WaitingForVolumes, it.describe(pod)),
            },
        },
        Phase::Waiting(BlockReason::Application) => {
            let message =
                format!("application {id} was rejected: {}", link.applications().rejection(id)?);
            (WaitReason::ApplicationRejected, Text::message(message))
        }
        Phase::Waiting(BlockReason::Gang) if !own.is_placeholder => {
            (WaitReason::WaitingForGang, from.gangs.describe(id, from.pods, from.cache)?)
        }
        Phase::Waiting(BlockReason::PodGroup) | Phase::WaitingOnPermit { .. } => {
            (WaitReason::WaitingForGang, from.pod_groups.describe(pod)?)
        }
        Phase::PreBind { volumes, .. } => (WaitReason::BindingVolumes, volumes.describe()),
        Phase::Asked { reason: Some(it), .. } => match it {
            PendingReason::Nodes => return None,
            PendingReason::Victims { .. } => (WaitReason::Preempting, Text::message(it)),
            PendingReason::Quota { .. }
            | PendingReason::Applications { .. }
            | PendingReason::Gang { .. } => (WaitReason::QuotaExceeded, Text::message(it)),
        },
        _ => return None,
    })
}

/// For a pod that has no [`cause`].
fn situation(info: &PodInfo, reported: Option<&Text>, view: View<'_>) -> (&'static str, Text) {
    let (PodInfo { key, pod, phase, removal, .. }, View { now, from, link }) = (info, view);
    let readiness = link.readiness(from.cache);
    let (reason, message) = match (phase, removal) {
        (Phase::Ended, _) => {
            ("Ended", "it has finished or is being deleted, and holds no room".into())
        }
        (_, Some(RemovalReason::GangFailed(why))) => {
            ("Failing", format!("its Hard gang has timed out: {why}"))
        }
        (_, Some(_)) => ("Evicting", "this placeholder is being deleted".into()),
        (Phase::Bound { node }, _) if link.allocations().victim(*key).is_some() => {
            ("Evicting", format!("it is on node {node}, and is being evicted"))
        }
        (Phase::Bound { node }, _) if pod.terminating => {
            ("Terminating", format!("it keeps its room on node {node} until it has gone"))
        }
        (Phase::Bound { node }, _) => ("Bound", format!("it is on node {node}")),
        (Phase::Orphan { node }, _) => {
            ("Bound", format!("it is on node {node}, which is not known"))
        }
        (Phase::Gated, _) => {
            let gates = pod.submission.iter().flat_map(|it| &it.gates).map(Text::as_str);
            let gates = Vec::from_iter(gates).join(", ");
            ("SchedulingGated", format!("waiting for its scheduling gates to be removed: {gates}"))
        }
        (Phase::WaitingOnPermit { node, .. } | Phase::Assumed { node, .. }, _) => {
            ("Binding", format!("in line to be bound to node {node}"))
        }
        (Phase::Binding { node, bind, .. }, _) => ("Binding", describe_bind(node, bind)),
        _ if readiness != Readiness::Ready => {
            ("NotReady", format!("the scheduler is not ready: {readiness}"))
        }
        (Phase::Waiting(BlockReason::BackOff { until }), _) => {
            let seconds = until.0.saturating_sub(now.0).div_ceil(1000);
            let why = reported.map(|why| format!("{why}; ")).unwrap_or_default();
            ("SchedulerError", format!("{why}it is tried again within {seconds} s"))
        }
        (Phase::Waiting(BlockReason::Namespace), _) => (
            "WaitingForNamespace",
            format!("its namespace {} has not been seen yet", pod.namespace),
        ),
        (Phase::Waiting(BlockReason::Application), _) => {
            ("WaitingForApplication", "waiting for the engine to accept its application".into())
        }
        (Phase::Asked { class, reason: Some(_) }, _) if let Request::Exact(size) = &pod.request => {
            return ("Unschedulable", from.cache.cluster().summary(*class, size));
        }
        (Phase::Asked { .. }, _) => {
            ("WaitingForEngine", "the engine has neither placed it nor said what is lacking".into())
        }
        // What blocked it has just ended, and its turn to be reconciled has not come.
        (Phase::Waiting(_) | Phase::PreBind { .. }, _) => {
            ("WaitingForEngine", "the engine is about to be asked for it".into())
        }
    };
    (reason, Text::message(message))
}

fn describe_bind(node: &NodeName, bind: &Bind) -> String {
    match bind {
        Bind::Assigned => format!("it is bound to node {node}, which the watch has yet to show"),
        Bind::Sent { earlier: None, .. } => format!("its bind to node {node} is in flight"),
        Bind::Sent { earlier: Some(it), .. }
        | Bind::Pausing(it, _)
        | Bind::InLine(it, _)
        | Bind::Reading { earlier: it, .. } => {
            let cause = &it.cause;
            format!(
                "it keeps its room on node {node} until the outcome of its bind is known: {cause}"
            )
        }
    }
}
