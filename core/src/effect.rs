//! Everything that the scheduler can ask of the outside.

use serde::Serialize;
use smallvec::SmallVec;

use crate::event::Attempt;
use crate::model::{NodeName, PodRef, Text};
use crate::si;

pub type Effects = SmallVec<[Effect; 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Effect {
    /// Send at once and exactly once, with the UID as a precondition. The core bounds how many are in flight.
    Bind { attempt: Attempt, pod: PodRef, node: NodeName },
    /// Read the pod consistently, to settle a bind whose outcome is unknown.
    ReadPod { attempt: Attempt, pod: PodRef },
    /// Set `PodScheduled=False`, unless the pod has a node by then. A later one for the pod, or a bind, supersedes it.
    MarkUnscheduled { pod: PodRef, reason: WaitReason, message: Text },
    /// Write a Kubernetes Event. These may be merged, and dropped under pressure.
    Announce { pod: PodRef, reason: Announcement, message: Text },
    /// Log a warning that concerns no single pod.
    Warn(Text),
    /// Only with a remote engine.
    Engine(si::Request),
}

/// The reason of a `PodScheduled=False` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum WaitReason {
    /// The one reason on which autoscalers add nodes.
    Unschedulable,
    QuotaExceeded,
    ApplicationRejected,
    Unsupported,
    InvalidPod,
    SchedulerError,
}

impl WaitReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unschedulable => "Unschedulable",
            Self::QuotaExceeded => "QuotaExceeded",
            Self::ApplicationRejected => "ApplicationRejected",
            Self::Unsupported => "Unsupported",
            Self::InvalidPod => "InvalidPod",
            Self::SchedulerError => "SchedulerError",
        }
    }
}

/// The reason of a Kubernetes Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub enum Announcement {
    Scheduled,
    FailedScheduling,
    InvalidPod,
}

impl Announcement {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scheduled => "Scheduled",
            Self::FailedScheduling => "FailedScheduling",
            Self::InvalidPod => "InvalidPod",
        }
    }

    pub fn is_warning(self) -> bool {
        self != Self::Scheduled
    }
}
