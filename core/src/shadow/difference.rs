//! One case in which Alicorn would differ.

use serde::Serialize;

use crate::State;
use crate::model::{ApplicationId, Instant, NodeName, Pod, PodRef, PodUid, QueuePath, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub enum DifferenceKind {
    /// Alicorn would start a pod that waits.
    WouldStart,
    /// It would not have sent a bind that the scheduler in charge has sent.
    WouldRefuse,
    /// It would put the pod's application in another queue.
    OtherQueue,
    /// It would preempt the pod, or fail it at its gang's time-out.
    WouldEvict,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    pub kind: DifferenceKind,
    pub pod: PodRef,
    pub application: ApplicationId,
    /// Alicorn's.
    pub queue: Option<QueuePath>,
    /// Where the pod is or, if it waits, would start.
    pub node: Option<NodeName>,
    pub message: Text,
    pub since: Instant,
    /// `None` while it lasts.
    pub until: Option<Instant>,
}

impl Difference {
    pub(super) fn new(kind: DifferenceKind, pod: &Pod, message: Text, state: &State) -> Self {
        Self {
            kind,
            pod: pod.reference(),
            application: pod
                .submission
                .as_ref()
                .map(|it| it.application.clone())
                .unwrap_or_default(),
            queue: state.queue_of(pod).cloned(),
            node: pod.node.clone(),
            message,
            since: state.lifecycle.now(),
            until: None,
        }
    }

    pub(super) fn key(&self) -> (DifferenceKind, PodUid) {
        (self.kind, self.pod.uid.clone())
    }
}
