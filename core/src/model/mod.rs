//! Small parsed forms of Kubernetes objects: only what scheduling reads.

mod constraints;
mod devices;
mod gang;
mod ids;
mod labels;
mod node;
mod pod;
mod policy;
mod resources;
mod saved;
mod storage;
mod text;
mod time;
mod workload;

pub(crate) use constraints::Preferences;
pub use constraints::{
    Constraints, GangTopology, HostPort, NodeConstraints, NodeTerm, PodMatcher, PodTerm, Spread,
    Taint, TaintEffect, Toleration,
};
pub(crate) use devices::{
    AllocationResult, Attribute, Capacity, ClaimSpec, Consumer, DeviceAllocation, DeviceClass,
    DeviceConstraint, DeviceKind, DeviceRequest, Dra, MOST_DEVICES, NodeAccess, PodClaim,
    PodDevices, PoolId, Quantities, Quantity, RequestPolicy, ResourceClaim, ResourceSlice,
    SliceDevice, without_domain,
};
pub use devices::{DraId, DraObject};
pub use gang::{Placeholder, TaskGroup, TaskGroups};
pub(crate) use ids::DeviceName;
pub use ids::{
    ApplicationId, BudgetName, ClaimName, ClaimUid, DeviceClassName, DriverName, NamespaceName,
    NodeName, NodeUid, PodName, PodUid, PriorityClassName, QueuePath, ResourceName,
    ResourceVersion, SliceName, StorageClassName, VolumeName, VolumeUid,
};
pub use labels::{Labels, Operator, Requirement, Selector};
pub use node::{Namespace, Node};
pub use pod::{ActiveDeadline, IneligibleReason, Pod, PodRef, Request, TaskMetadata, User};
pub use policy::{Budget, Policy, PolicyId};
pub(crate) use resources::narrow;
pub use resources::{Amount, Resources};
pub use saved::{FirstPod, GangDeadline, SavedState};
pub use storage::{
    Attachment, Claim, ClaimId, ClaimRef, ClaimUse, CsiDriver, CsiNode, Device, Disk, PodVolumes,
    Shape, StorageCapacity, StorageClass, StorageId, StorageObject, Volume,
};
pub use text::Text;
pub(crate) use text::fnv;
pub use time::{Instant, UnixSeconds};
pub use workload::{PodGroupPhase, PodGroupSpec, PodGroupStatus, WorkloadId, WorkloadStatus};
// Released names.
pub use {IneligibleReason as Obstacle, TaskMetadata as Submission, WorkloadStatus as Statement};
