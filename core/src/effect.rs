//! Everything that the scheduler can ask of the outside.

use std::sync::Arc;

use serde::Serialize;
use smallvec::SmallVec;

use crate::event::{Attempt, BindOutcome, ClaimOutcome, Event, WriteOutcome};
use crate::model::{
    ClaimId, ClaimUid, NodeName, Placeholder, PodGroupStatus, PodRef, ResourceVersion, SavedState,
    Text, VolumeName, VolumeUid, WorkloadId,
};
use crate::si;

pub type Effects = SmallVec<[Effect; 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Effect {
    /// Send at once and exactly once, with the UID as a precondition. The core bounds how many are in flight.
    Bind { attempt: Attempt, pod: PodRef, node: NodeName },
    /// Read the pod consistently, to learn what became of a bind whose outcome is unknown.
    ReadPod { attempt: Attempt, pod: PodRef },
    /// Send at once and exactly once. The core bounds how many are in flight.
    WriteVolume { attempt: Attempt, write: Arc<VolumeWrite> },
    /// Set `DisruptionTarget=True` on the pod with this UID. Send at once and exactly once.
    MarkDisrupted { attempt: Attempt, pod: PodRef, message: Text },
    /// Send at once and exactly once, with the UID as a precondition and the pod's own grace period.
    DeletePod { attempt: Attempt, pod: PodRef },
    /// Set the phase `Failed` on the pod with this UID, unless it has a node. Send at once and exactly once.
    FailPod { attempt: Attempt, pod: PodRef, message: Text },
    /// Send at once and exactly once. If the name is taken, read the pod that has it.
    CreatePlaceholder { attempt: Attempt, placeholder: Arc<Placeholder> },
    /// Set `PodScheduled=False`, unless the pod has a node by then. A later one for the pod, or a bind, supersedes it.
    MarkUnscheduled { pod: PodRef, reason: WaitReason, message: Text },
    /// Write a Kubernetes Event. These may be merged, and dropped under pressure.
    Announce { pod: PodRef, reason: EventReason, message: Text },
    /// Log a warning that concerns no single pod.
    Warn(Text),
    /// Only with a remote engine.
    Engine(si::Request),
    /// Set or clear `nominatedNodeName`, together with the condition that comes next for the pod.
    Nominate { pod: PodRef, node: Option<NodeName> },
    /// Set or clear the pod's annotation [`SavedState::ANNOTATION`], together with its condition or its bind.
    Save { pod: PodRef, state: Option<Arc<SavedState>> },
    /// For the log. The message names the PodGroup, and its pods get it as their condition.
    PodGroupTimedOut(Text),
    /// Write the PodGroup's status, unless it says that already. A later one for the PodGroup supersedes it.
    SetPodGroupStatus { group: WorkloadId, status: Arc<PodGroupStatus> },
    /// Send at once and exactly once. The core bounds how many are in flight.
    WriteClaim(Arc<ClaimWrite>),
}

impl Effect {
    /// The answer to a write that succeeds.
    pub(crate) fn success(&self) -> Option<Event> {
        let outcome = WriteOutcome::Written;
        Some(match self.clone() {
            Self::Bind { attempt, .. } => {
                Event::BindAnswered { attempt, outcome: BindOutcome::Assigned }
            }
            Self::WriteVolume { attempt, .. } => Event::WriteAnswered { attempt, outcome },
            Self::CreatePlaceholder { attempt, .. } => Event::CreationAnswered { attempt, outcome },
            Self::MarkDisrupted { attempt, .. }
            | Self::DeletePod { attempt, .. }
            | Self::FailPod { attempt, .. } => Event::EvictionAnswered { attempt, outcome },
            Self::WriteClaim(it) => Event::ClaimAnswered {
                claim: it.claim.clone(),
                serial: it.serial,
                outcome: ClaimOutcome::Written,
            },
            _ => return None,
        })
    }
}

/// A change to a ResourceClaim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ClaimWrite {
    pub claim: ClaimId,
    /// For the answer.
    pub serial: u64,
    /// It goes to the subresource `status`.
    pub is_status: bool,
    /// A JSON merge patch. It names the claim's UID and `resourceVersion`, and so lands on no other.
    pub patch: Text,
}

/// What the volume controller, or a provisioner, waits for. It may land only on the object with `uid` and `version`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum VolumeWrite {
    /// Set the volume's `claimRef`.
    SetAside {
        volume: VolumeName,
        uid: VolumeUid,
        version: ResourceVersion,
        claim: ClaimId,
        claim_uid: ClaimUid,
        /// No user had set it aside, so it also gets the annotation that lets the volume controller free it again.
        was_free: bool,
    },
    /// Set the claim's `selected-node` annotation.
    SelectNode { claim: ClaimId, uid: ClaimUid, version: ResourceVersion, node: NodeName },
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
    /// A claim is missing or unusable. No new node would help.
    WaitingForVolumes,
    /// It has a node, and its claims are being bound there.
    BindingVolumes,
    /// It has room on a node once its victims have gone.
    Preempting,
    /// Its gang is not satisfied. If that lacks nodes, other pods of it are `Unschedulable`.
    WaitingForGang,
    /// A ResourceClaim or its class is missing or unusable. No new node would help.
    WaitingForDevices,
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
            Self::WaitingForVolumes => "WaitingForVolumes",
            Self::Preempting => "Preempting",
            Self::WaitingForGang => "WaitingForGang",
            Self::BindingVolumes => "BindingVolumes",
            Self::WaitingForDevices => "WaitingForDevices",
        }
    }
}

/// The action of a Kubernetes Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub enum EventReason {
    Scheduled,
    BindingVolumes,
    FailedScheduling,
    InvalidPod,
    Preempted,
    /// The engine released it because its time was up.
    TimedOut,
    /// It would have been preempted, but for the cap on evictions.
    Spared,
    /// This and the next four are about a gang, and go to its originator.
    CreatingPlaceholders,
    PlaceholderCreateFailed,
    GangReservationComplete,
    PlaceholderTimeOut,
    /// A Soft gang has timed out.
    GangSchedulingFailed,
    /// A placeholder is deleted, since a member cannot take its place.
    PlaceholderUnusable,
    /// This and the rest are YuniKorn's, and are only for pods with [`has_all_events`](crate::model::TaskMetadata).
    Scheduling,
    TaskGroupMatch,
    PodUnschedulable,
    PodBindSuccessful,
    PlaceholderAllocated,
    ApplicationFailed,
    /// Its pod may be gone.
    TaskCompleted,
}

impl EventReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scheduled => "Scheduled",
            Self::BindingVolumes => "BindingVolumes",
            Self::FailedScheduling => "FailedScheduling",
            Self::InvalidPod => "InvalidPod",
            Self::Preempted => "Preempted",
            Self::TimedOut => "TimedOut",
            Self::Spared => "Spared",
            Self::CreatingPlaceholders => "CreatingPlaceholders",
            Self::PlaceholderCreateFailed => "PlaceholderCreateFailed",
            Self::GangReservationComplete => "GangReservationComplete",
            Self::PlaceholderTimeOut => "PlaceholderTimeOut",
            Self::GangSchedulingFailed => "GangSchedulingFailed",
            Self::PlaceholderUnusable => "PlaceholderUnusable",
            Self::Scheduling => "Scheduling",
            Self::TaskGroupMatch => "TaskGroupMatch",
            Self::PodUnschedulable => "PodUnschedulable",
            Self::PodBindSuccessful => "PodBindSuccessful",
            Self::PlaceholderAllocated => "PlaceholderAllocated",
            Self::ApplicationFailed => "ApplicationFailed",
            Self::TaskCompleted => "TaskCompleted",
        }
    }

    /// As in YuniKorn, all Events about gangs have one reason. The rest have their action's name.
    pub fn reason(self) -> &'static str {
        use EventReason::*;
        match self {
            CreatingPlaceholders
            | PlaceholderCreateFailed
            | GangReservationComplete
            | PlaceholderTimeOut
            | GangSchedulingFailed
            | PlaceholderUnusable
            | TaskGroupMatch
            | PlaceholderAllocated => "GangScheduling",
            _ => self.as_str(),
        }
    }

    pub fn is_warning(self) -> bool {
        use EventReason::*;
        match self {
            FailedScheduling | InvalidPod | TimedOut | Spared | ApplicationFailed => true,
            PlaceholderCreateFailed
            | PlaceholderTimeOut
            | GangSchedulingFailed
            | PlaceholderUnusable => true,
            Scheduled
            | BindingVolumes
            | Preempted
            | CreatingPlaceholders
            | GangReservationComplete => false,
            Scheduling | TaskGroupMatch | PodUnschedulable | PodBindSuccessful
            | PlaceholderAllocated | TaskCompleted => false,
        }
    }
}
