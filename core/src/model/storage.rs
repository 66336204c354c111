//! Claims, volumes, and the other objects that decide where a pod's storage can be.
//!
//! Sizes are in bytes. An object with a `fault` could not be read in full, and no placement relies on it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    ClaimName, ClaimUid, DriverName, Labels, NamespaceName, NodeName, PodUid, ResourceVersion,
    Selector, StorageClassName, Text, VolumeName, VolumeUid,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StorageObject {
    Claim(Arc<Claim>),
    Volume(Arc<Volume>),
    Class(Arc<StorageClass>),
    CsiNode(Arc<CsiNode>),
    Driver(Arc<CsiDriver>),
    Capacity(Arc<StorageCapacity>),
    Attachment(Arc<Attachment>),
}

/// The kind and name of a [`StorageObject`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StorageId {
    Claim(ClaimId),
    Volume(VolumeName),
    Class(StorageClassName),
    CsiNode(NodeName),
    Driver(DriverName),
    Capacity(NamespaceName, Text),
    Attachment(Text),
}

impl StorageObject {
    pub fn id(&self) -> StorageId {
        match self {
            Self::Claim(claim) => StorageId::Claim(claim.id.clone()),
            Self::Volume(volume) => StorageId::Volume(volume.name.clone()),
            Self::Class(class) => StorageId::Class(class.name.clone()),
            Self::CsiNode(node) => StorageId::CsiNode(node.name.clone()),
            Self::Driver(driver) => StorageId::Driver(driver.name.clone()),
            Self::Capacity(it) => StorageId::Capacity(it.namespace.clone(), it.name.clone()),
            Self::Attachment(attachment) => StorageId::Attachment(attachment.name.clone()),
        }
    }

    pub fn fault(&self) -> Option<&Text> {
        match self {
            Self::Claim(claim) => claim.fault.as_ref(),
            Self::Volume(volume) => volume.fault.as_ref(),
            Self::Class(class) => class.fault.as_ref(),
            Self::CsiNode(node) => node.fault.as_ref(),
            Self::Driver(driver) => driver.fault.as_ref(),
            Self::Capacity(capacity) => capacity.fault.as_ref(),
            Self::Attachment(attachment) => attachment.fault.as_ref(),
        }
    }
}

/// As Kubernetes' own messages name objects.
impl fmt::Display for StorageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(claim) => write!(f, "persistentvolumeclaim {:?}", claim.name),
            Self::Volume(name) => write!(f, "persistentvolume {name:?}"),
            Self::Class(name) => write!(f, "storageclass {name:?}"),
            Self::CsiNode(name) => write!(f, "csinode {name:?}"),
            Self::Driver(name) => write!(f, "csidriver {name:?}"),
            Self::Capacity(_, name) => write!(f, "csistoragecapacity {name:?}"),
            Self::Attachment(name) => write!(f, "volumeattachment {name:?}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClaimId {
    pub namespace: NamespaceName,
    pub name: ClaimName,
}

impl fmt::Display for ClaimId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Claim {
    pub id: ClaimId,
    pub uid: ClaimUid,
    pub version: ResourceVersion,
    pub terminating: bool,
    /// Its phase is `Lost`.
    pub lost: bool,
    /// The UID of its controller, which for a generic ephemeral volume is the pod.
    pub owner: Option<PodUid>,
    pub class: Option<StorageClassName>,
    pub volume: Option<VolumeName>,
    /// The volume controller has finished binding it to `volume`.
    pub bind_completed: bool,
    /// The node for which it is to be provisioned.
    pub selected_node: Option<NodeName>,
    pub shape: Shape,
    pub selector: Selector,
    pub fault: Option<Text>,
}

impl Claim {
    pub(crate) fn bound_volume(&self) -> Option<&VolumeName> {
        self.volume.as_ref().filter(|_| self.bind_completed)
    }
}

/// What a claim asks for, or a volume offers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Shape {
    pub size: i64,
    pub access_modes: Vec<Text>,
    /// Its `volumeMode` is `Block`.
    pub is_block: bool,
    /// `volumeAttributesClassName`, or empty.
    pub attributes_class: Text,
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Volume {
    pub name: VolumeName,
    pub uid: VolumeUid,
    pub version: ResourceVersion,
    pub labels: Labels,
    pub terminating: bool,
    /// Its phase is `Available`.
    pub available: bool,
    pub class: Option<StorageClassName>,
    pub claim: Option<ClaimRef>,
    pub shape: Shape,
    /// A node's labels must match one of these. `None` stands for any node.
    pub nodes: Option<Vec<Selector>>,
    pub device: Option<Device>,
    /// The name of its source, if that is one that Kubernetes translates for a CSI driver.
    pub migrated_source: Option<Text>,
    pub fault: Option<Text>,
}

/// The claim for which a volume is set aside.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClaimRef {
    pub id: ClaimId,
    /// Without it, any claim of that name may have the volume.
    pub uid: Option<ClaimUid>,
}

/// A CSI volume, as it counts against its driver's attach limit on a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Device {
    pub driver: DriverName,
    pub handle: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StorageClass {
    pub name: StorageClassName,
    /// `None` if it provisions nothing. For an in-tree provisioner, the CSI driver that has taken over.
    pub provisioner: Option<DriverName>,
    /// The name of its provisioner, if that is one that Kubernetes translates for a CSI driver.
    pub migrated_provisioner: Option<Text>,
    /// Its `volumeBindingMode` is `WaitForFirstConsumer`.
    pub waits_for_consumer: bool,
    /// `allowedTopologies`: a node's labels must match one of these. `None` stands for any node.
    pub nodes: Option<Vec<Selector>>,
    pub fault: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CsiNode {
    pub name: NodeName,
    /// The most devices that the node takes, for each driver that has a limit.
    pub limits: Vec<(DriverName, u32)>,
    pub fault: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CsiDriver {
    pub name: DriverName,
    /// It provisions only where a [`StorageCapacity`] says that it can.
    pub reports_capacity: bool,
    pub fault: Option<Text>,
}

/// A CSIStorageCapacity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StorageCapacity {
    pub namespace: NamespaceName,
    pub name: Text,
    pub class: StorageClassName,
    /// `None` matches no node.
    pub nodes: Option<Selector>,
    /// The largest volume that can be made. `None` means that none can.
    pub largest: Option<i64>,
    pub fault: Option<Text>,
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Attachment {
    pub name: Text,
    pub node: NodeName,
    pub attacher: DriverName,
    pub volume: Option<VolumeName>,
    pub fault: Option<Text>,
}

/// Those of a pod's volumes that have a bearing on where it, or another pod, may run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PodVolumes {
    /// Each once, in the pod's order.
    pub claims: Vec<ClaimUse>,
    pub disks: Vec<Disk>,
    /// Inline volumes that count towards a CSI driver's limit.
    pub devices: Vec<Device>,
}

impl PodVolumes {
    pub(crate) fn is_empty(&self) -> bool {
        self.disks.is_empty() && !self.depend_on_storage()
    }

    /// Whether any [`StorageObject`] can matter to the pod.
    pub(crate) fn depend_on_storage(&self) -> bool {
        !self.claims.is_empty() || !self.devices.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClaimUse {
    pub id: ClaimId,
    /// For a generic ephemeral volume, the pod that the claim must belong to.
    pub ephemeral_of: Option<PodUid>,
}

/// An inline volume that two pods on one node can share only if both just read it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Disk {
    /// Its kind and address. A disk that can be reached at several addresses is listed once for each.
    pub address: Vec<Text>,
    pub read_only: bool,
}
