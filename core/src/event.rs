//! Everything that can happen to the scheduler.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::{Config, SavedQueues};
use crate::model::{
    ClaimId, DraId, DraObject, Instant, Namespace, NamespaceName, Node, NodeName, NodeUid, Pod,
    PodUid, Policy, PolicyId, StorageId, StorageObject, Text, WorkloadId, WorkloadStatus,
};
use crate::si::Reply;

/// An input to [`step`](crate::step).
///
/// A cluster event says how an object looks now, never what changed. Events of one [`Kind`] must come in the order in
/// which they happened; any may be merged with a later one, or repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// Sets the time, and resumes unfinished work. Due at [`State::wake_at`](crate::State::wake_at), and before any
    /// other event once the clock has moved.
    Tick(Instant),
    /// Start scheduling. Only lists that start after this count towards the first bind.
    Lead,
    /// Stop writing, and go on observing.
    Follow,
    Configured(Config),
    /// What [`State::saved_queues`](crate::State::saved_queues) last gave, in any process. It belongs right after
    /// [`Self::Lead`].
    QueuesRestored(Arc<SavedQueues>),
    /// The process is about to end. No bind, volume write, eviction or placeholder is started after this.
    ShuttingDown,

    /// A consistent list begins. Its objects follow as `…Seen`. A list that fails half-way simply starts again.
    ListStarted(Kind),
    /// Whatever was not seen since the list started is gone.
    ListFinished(Kind),
    /// One of [`Kind::SOURCES`] or [`Kind::DEVICES`] cannot be listed. What was known of it stays.
    SourceFailed {
        kind: Kind,
        cause: Text,
        next_try_in: Duration,
    },
    /// One of [`Kind::WORKLOADS`] has no CRD, or one of [`Kind::DEVICES`] is not served.
    SourceAbsent(Kind),
    PodSeen(Arc<Pod>),
    PodGone(PodUid),
    NodeSeen(Arc<Node>),
    NodeGone {
        name: NodeName,
        uid: NodeUid,
    },
    NamespaceSeen(Arc<Namespace>),
    NamespaceGone(NamespaceName),
    StorageSeen(StorageObject),
    StorageGone(StorageId),
    PolicySeen(Policy),
    PolicyGone(PolicyId),
    WorkloadSeen(WorkloadId, WorkloadStatus),
    WorkloadGone(WorkloadId),

    /// Every [`Effect::Bind`](crate::Effect::Bind) gets exactly one.
    BindAnswered {
        attempt: Attempt,
        outcome: BindOutcome,
    },
    /// Every [`Effect::ReadPod`](crate::Effect::ReadPod) gets exactly one.
    ReadAnswered {
        attempt: Attempt,
        outcome: ReadOutcome,
    },
    /// Every [`Effect::WriteVolume`](crate::Effect::WriteVolume) gets exactly one.
    WriteAnswered {
        attempt: Attempt,
        outcome: WriteOutcome,
    },
    /// Every [`Effect::MarkDisrupted`](crate::Effect::MarkDisrupted), [`Effect::FailPod`](crate::Effect::FailPod)
    /// and [`Effect::DeletePod`](crate::Effect::DeletePod) gets exactly one. A pod that is gone counts as written.
    EvictionAnswered {
        attempt: Attempt,
        outcome: WriteOutcome,
    },
    /// Every [`Effect::CreatePlaceholder`](crate::Effect::CreatePlaceholder) gets exactly one of this and the next.
    CreationAnswered {
        attempt: Attempt,
        outcome: WriteOutcome,
    },
    /// `holder` has the name. It comes from a read, since the watch leaves out finished pods.
    PlaceholderNameTaken {
        attempt: Attempt,
        holder: Arc<Pod>,
    },

    /// A remote engine has registered us, and holds nothing. No reply from an earlier connection may follow.
    EngineConnected,
    EngineLost,
    EngineReplied(Reply),

    DraSeen(DraObject),
    DraGone(DraId),
    /// Every [`Effect::WriteClaim`](crate::Effect::WriteClaim) gets exactly one.
    ClaimAnswered {
        claim: ClaimId,
        serial: u64,
        outcome: ClaimOutcome,
    },
}

impl Event {
    /// Whether it comes from a request or from an engine, and so means nothing to another state.
    pub(crate) fn is_answer(&self) -> bool {
        use Event::*;
        matches!(
            self,
            BindAnswered { .. }
                | ReadAnswered { .. }
                | WriteAnswered { .. }
                | EvictionAnswered { .. }
                | CreationAnswered { .. }
                | PlaceholderNameTaken { .. }
                | ClaimAnswered { .. }
                | EngineConnected
                | EngineLost
                | EngineReplied(_)
        )
    }
}

/// A kind of object that is listed and watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    Pods,
    Nodes,
    Namespaces,
    Claims,
    Volumes,
    StorageClasses,
    CsiNodes,
    CsiDrivers,
    StorageCapacities,
    VolumeAttachments,
    PriorityClasses,
    Budgets,
    PodGroups,
    SparkApplications,
    VolcanoPodGroups,
    KubernetesPodGroups,
    DeviceClasses,
    ResourceSlices,
    ResourceClaims,
}

impl Kind {
    /// Nothing is bound until each of these has been listed.
    pub const REQUIRED: &[Self] = &[Self::Pods, Self::Nodes, Self::Namespaces];
    /// No pod that depends on storage is placed or bound until each of these has been listed. Other pods do not wait.
    pub const STORAGE: &[Self] = &[
        Self::Claims,
        Self::Volumes,
        Self::StorageClasses,
        Self::CsiNodes,
        Self::CsiDrivers,
        Self::StorageCapacities,
        Self::VolumeAttachments,
    ];
    /// No pod with a ResourceClaim is placed or bound until each of these has been listed. Other pods do not wait.
    pub const DEVICES: &[Self] = &[Self::DeviceClasses, Self::ResourceSlices, Self::ResourceClaims];
    /// These only bear on the choice of victims, so no bind waits for them.
    pub const POLICIES: &[Self] = &[Self::PriorityClasses, Self::Budgets];
    /// Each may have no CRD. Only the waiting pods that name one of its objects depend on it.
    pub const WORKLOADS: &[Self] = &[
        Self::PodGroups,
        Self::SparkApplications,
        Self::VolcanoPodGroups,
        Self::KubernetesPodGroups,
    ];
    /// Where applications come from.
    pub const SOURCES: &[Self] = &[
        Self::Pods,
        Self::PodGroups,
        Self::SparkApplications,
        Self::VolcanoPodGroups,
        Self::KubernetesPodGroups,
    ];

    /// The id of one of its objects. `None` unless it is one of [`Self::WORKLOADS`].
    pub fn workload(self, namespace: NamespaceName, name: Text) -> Option<WorkloadId> {
        match self {
            Self::PodGroups => Some(WorkloadId::PodGroup(namespace, name)),
            Self::SparkApplications => Some(WorkloadId::SparkApplication(namespace, name)),
            Self::VolcanoPodGroups => Some(WorkloadId::VolcanoPodGroup(namespace, name)),
            Self::KubernetesPodGroups => Some(WorkloadId::KubernetesPodGroup(namespace, name)),
            _ => None,
        }
    }

    pub fn of_workload(workload: &WorkloadId) -> Self {
        match workload {
            WorkloadId::PodGroup(..) => Self::PodGroups,
            WorkloadId::SparkApplication(..) => Self::SparkApplications,
            WorkloadId::VolcanoPodGroup(..) => Self::VolcanoPodGroups,
            WorkloadId::KubernetesPodGroup(..) => Self::KubernetesPodGroups,
        }
    }

    pub(crate) fn of_dra(object: &DraId) -> Self {
        match object {
            DraId::Class(_) => Self::DeviceClasses,
            DraId::Slice(_) => Self::ResourceSlices,
            DraId::Claim(_) => Self::ResourceClaims,
        }
    }

    pub(crate) fn of_policy(policy: &PolicyId) -> Self {
        match policy {
            PolicyId::PriorityClass(_) => Self::PriorityClasses,
            PolicyId::Budget(..) => Self::Budgets,
        }
    }

    pub fn of(object: &StorageId) -> Self {
        match object {
            StorageId::Claim(_) => Self::Claims,
            StorageId::Volume(_) => Self::Volumes,
            StorageId::Class(_) => Self::StorageClasses,
            StorageId::CsiNode(_) => Self::CsiNodes,
            StorageId::Driver(_) => Self::CsiDrivers,
            StorageId::Capacity(..) => Self::StorageCapacities,
            StorageId::Attachment(_) => Self::VolumeAttachments,
        }
    }
}

/// Names one request to the API server, so that its outcome cannot be taken for another's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    pub pod: PodUid,
    pub serial: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BindOutcome {
    /// The pod has a node: the server said 201, or that it is already assigned.
    Assigned,
    /// This request certainly did nothing: any other 4xx, or no connection was made.
    Refused(Text),
    /// The write may have landed, or may yet: a time-out, a 5xx or a lost connection.
    Unknown(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReadOutcome {
    Assigned,
    Unassigned,
    /// No pod has that name and UID.
    Gone,
    Failed(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteOutcome {
    Written,
    /// Refused, or of unknown outcome. The write's guards make it safe to treat both alike.
    Failed(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ClaimOutcome {
    Written,
    /// The claim has changed or gone, which the watch is going to show.
    Conflict,
    /// This request certainly did nothing.
    Refused(Text),
    /// The write may have landed, or may yet.
    Unknown(Text),
}
