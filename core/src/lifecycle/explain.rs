//! Why a pod waits, or where it runs. Where the pod's condition gives a cause, it has these words.

use serde::{Deserialize, Serialize};

use super::Lifecycle;
use super::binding::Progress;
use super::phase::{Hold, Phase};
use super::pods::{Entry, PodKey};
use crate::effect::WaitReason;
use crate::model::{
    ApplicationId, IneligibleReason, NamespaceName, NodeName, Pod, PodName, PodRef, QueuePath,
    Request, Text,
};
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

impl Lifecycle {
    /// `live` gives what holds an ask now. Where it cannot, the cause that the engine last sent counts.
    pub fn explain(
        &self,
        namespace: &NamespaceName,
        name: &PodName,
        live: impl FnOnce(&AllocationKey) -> Option<PendingReason>,
    ) -> Option<Explanation> {
        let (key, entry) = self.pods.find(self.pods.named(namespace, name)?)?;
        let mut entry = entry.clone();
        if let Phase::Asked { shortage: Some(shortage), .. } = &mut entry.phase
            && let Some(telling) = self.told.pods.get(&key)
            && let Some(now) =
                live(&AllocationKey { pod: entry.pod.uid.clone(), round: telling.round })
        {
            *shortage = now;
        }
        let (reason, message) = match self.cause(&entry) {
            Some((reason, message)) => (reason.as_str(), message),
            None => self.situation(key, &entry),
        };
        Some(Explanation {
            pod: entry.pod.reference(),
            reason: reason.into(),
            message,
            node: entry.phase.node().cloned(),
            application: entry.pod.submission.as_ref().map(|it| it.application.clone()),
            queue: None,
        })
    }

    /// What the pod's condition is to say, unless it is short of nodes, which takes a visit to each of them.
    pub(super) fn cause(&self, entry: &Entry) -> Option<(WaitReason, Text)> {
        match &entry.phase {
            Phase::Waiting(Hold::Obstacle) => obstacle(&entry.pod),
            Phase::Waiting(Hold::Storage) => self.storage_hold(&entry.pod),
            Phase::Waiting(Hold::Application) => {
                let id = &entry.pod.submission.as_ref()?.application;
                let message = format!("application {id} was rejected: {}", self.rejection(id)?);
                Some((WaitReason::ApplicationRejected, Text::message(message)))
            }
            Phase::Waiting(Hold::Gang) if !entry.pod.is_placeholder() => {
                let id = &entry.pod.submission.as_ref()?.application;
                Some((WaitReason::WaitingForGang, self.describe_gang_hold(id)?))
            }
            Phase::Waiting(Hold::PodGroup) | Phase::Gathered { .. } => {
                Some((WaitReason::WaitingForGang, self.describe_pod_group(&entry.pod)?))
            }
            Phase::Preparing { preparation, .. } => {
                Some((WaitReason::BindingVolumes, preparation.describe()))
            }
            Phase::Asked { shortage: Some(shortage), .. } => match shortage {
                PendingReason::Nodes => None,
                PendingReason::Victims { .. } => {
                    Some((WaitReason::Preempting, Text::message(shortage)))
                }
                PendingReason::Quota { .. }
                | PendingReason::Applications { .. }
                | PendingReason::Gang { .. } => {
                    Some((WaitReason::QuotaExceeded, Text::message(shortage)))
                }
            },
            _ => None,
        }
    }

    /// For a pod that has no [`Self::cause`].
    fn situation(
        &self,
        key: PodKey,
        Entry { pod, phase, reported, dismissal, .. }: &Entry,
    ) -> (&'static str, Text) {
        let readiness = self.readiness();
        let (reason, message) = match (phase, &pod.request) {
            (Phase::Ended, _) => {
                ("Ended", "it has finished or is being deleted, and holds no room".into())
            }
            _ if let Some(dismissal) = dismissal => match &dismissal.failure {
                Some(why) => ("Failing", format!("its Hard gang has timed out: {why}")),
                None => ("Evicting", "this placeholder is being deleted".into()),
            },
            (Phase::Bound { node }, _) if self.evictions.has(key) => {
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
                (
                    "SchedulingGated",
                    format!("waiting for its scheduling gates to be removed: {gates}"),
                )
            }
            (Phase::Gathered { node, .. } | Phase::Allocated { node, .. }, _) => {
                ("Binding", format!("in line to be bound to node {node}"))
            }
            (Phase::Binding { node, progress, .. }, _) => ("Binding", bind(node, progress)),
            _ if readiness != super::Readiness::Ready => {
                ("NotReady", format!("the scheduler is not ready: {readiness}"))
            }
            (Phase::Waiting(Hold::BackOff { until }), _) => {
                let seconds = until.0.saturating_sub(self.now.0).div_ceil(1000);
                let why = reported.message().map(|why| format!("{why}; ")).unwrap_or_default();
                (
                    WaitReason::SchedulerError.as_str(),
                    format!("{why}it is tried again within {seconds} s"),
                )
            }
            (Phase::Waiting(Hold::Namespace), _) => (
                "WaitingForNamespace",
                format!("its namespace {} has not been seen yet", pod.namespace),
            ),
            (Phase::Waiting(Hold::Application), _) => {
                ("WaitingForApplication", "waiting for the engine to accept its application".into())
            }
            (Phase::Asked { class, shortage: Some(_) }, Request::Exact(request)) => {
                return (WaitReason::Unschedulable.as_str(), self.cluster.summary(*class, request));
            }
            (Phase::Asked { .. }, _) => (
                "WaitingForEngine",
                "the engine has neither placed it nor said what is lacking".into(),
            ),
            // What held it has just ended, and its turn to be looked at has not come.
            (Phase::Waiting(_) | Phase::Preparing { .. }, _) => {
                ("WaitingForEngine", "the engine is about to be asked for it".into())
            }
        };
        (reason, Text::message(message))
    }
}

fn bind(node: &NodeName, progress: &Progress) -> String {
    match progress {
        Progress::Assigned => {
            format!("it is bound to node {node}, which the watch has yet to show")
        }
        Progress::Sent { doubt: None, .. } => format!("its bind to node {node} is in flight"),
        Progress::Sent { doubt: Some(doubt), .. }
        | Progress::Pausing { doubt, .. }
        | Progress::Due { doubt, .. }
        | Progress::Reading { doubt, .. } => {
            format!(
                "it keeps its room on node {node} until the outcome of its bind is known: {}",
                doubt.cause
            )
        }
    }
}

fn obstacle(pod: &Pod) -> Option<(WaitReason, Text)> {
    match (&pod.request, pod.submission.as_ref()?.obstacle.as_ref()) {
        (Request::Unreadable { cause }, _) | (_, Some(IneligibleReason::Invalid { cause })) => {
            Some((WaitReason::InvalidPod, cause.clone()))
        }
        (_, Some(IneligibleReason::Unsupported { feature })) => {
            Some((WaitReason::Unsupported, format!("Alicorn does not support {feature}").into()))
        }
        (Request::Exact(_), None) => None,
    }
}
