//! The objects of dynamic resource allocation (DRA): device classes, slices and claims.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    ClaimId, ClaimUid, DeviceClassName, DeviceName, DriverName, NodeName, NodeTerm, PodUid,
    ResourceName, ResourceVersion, Resources, SliceName, Taint, Text, Toleration,
};

/// The API server takes no allocation with more devices.
pub(crate) const MOST_DEVICES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DraId {
    Class(DeviceClassName),
    Slice(SliceName),
    Claim(ClaimId),
}

impl fmt::Display for DraId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class(name) => write!(f, "deviceclass {name:?}"),
            Self::Slice(name) => write!(f, "resourceslice {name:?}"),
            Self::Claim(id) => write!(f, "resourceclaim {:?}", id.name),
        }
    }
}

/// A DeviceClass, a ResourceSlice or a ResourceClaim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DraObject(pub(crate) Dra);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Dra {
    Class(Arc<DeviceClass>),
    Slice(Arc<ResourceSlice>),
    Claim(Arc<ResourceClaim>),
}

impl DraObject {
    pub fn id(&self) -> DraId {
        match &self.0 {
            Dra::Class(class) => DraId::Class(class.name.clone()),
            Dra::Slice(slice) => DraId::Slice(slice.name.clone()),
            Dra::Claim(claim) => DraId::Claim(claim.id.clone()),
        }
    }

    /// Why it cannot be used, or for a slice why one of its devices cannot.
    pub fn fault(&self) -> Option<&Text> {
        match &self.0 {
            Dra::Class(class) => class.fault.as_ref(),
            Dra::Slice(slice) => slice
                .fault
                .as_ref()
                .or_else(|| slice.devices.iter().find_map(|it| it.fault.as_ref())),
            Dra::Claim(claim) => claim.fault.as_ref(),
        }
    }
}

/// In billionths, the finest that Kubernetes keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Quantity(pub i128);

impl Quantity {
    pub const UNIT: i128 = 1_000_000_000;
}

pub(crate) type Quantities = BTreeMap<Text, Quantity>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeviceClass {
    pub name: DeviceClassName,
    /// CEL expressions.
    pub selectors: Vec<Text>,
    /// Each entry's `opaque`, as JSON.
    pub config: Vec<Text>,
    /// Under which its devices count in queues.
    pub resource: ResourceName,
    /// The same for the capacities of shareable devices, where the settings give a name.
    pub capacity_resources: BTreeMap<Text, ResourceName>,
    pub fault: Option<Text>,
}

impl DeviceClass {
    /// Kubernetes gives each class a resource name that starts with this.
    pub const RESOURCE_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

    pub fn resource_of(&self, capacity: &Text, driver: &DriverName) -> ResourceName {
        let short = without_domain(capacity.as_str(), driver);
        let is_it = |(name, _): &(&Text, _)| without_domain(name.as_str(), driver) == short;
        let given = self.capacity_resources.iter().find(is_it).map(|(_, it)| it.clone());
        given.unwrap_or_else(|| format!("{}{}/{short}", Self::RESOURCE_PREFIX, self.name).into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PoolId {
    pub name: Text,
    pub driver: DriverName,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ResourceSlice {
    pub name: SliceName,
    pub pool: PoolId,
    pub generation: i64,
    /// How many slices this generation of the pool has.
    pub slice_count: usize,
    /// `None` if each device says for itself.
    pub access: Option<NodeAccess>,
    /// By the name of the set.
    pub counters: BTreeMap<Text, Quantities>,
    pub devices: Vec<SliceDevice>,
    pub fault: Option<Text>,
}

/// The nodes that can reach a device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum NodeAccess {
    Node(NodeName),
    /// With no requirement, all.
    Matching(NodeTerm),
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SliceDevice {
    pub name: DeviceName,
    pub access: NodeAccess,
    /// An allocation of it holds only for the node that it was made for.
    pub binds_to_node: bool,
    /// Those of the driver's own domain have no prefix.
    pub attributes: BTreeMap<Text, Attribute>,
    pub kind: Arc<DeviceKind>,
    /// By the name of the set.
    pub counters: BTreeMap<Text, Quantities>,
    pub taints: Vec<Taint>,
    pub fault: Option<Text>,
}

/// What decides how much of a device a request takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DeviceKind {
    pub driver: DriverName,
    /// `allowMultipleAllocations`.
    pub is_shareable: bool,
    pub capacities: Vec<Capacity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Attribute {
    Int(i64),
    Bool(bool),
    String(Text),
    Version(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Capacity {
    /// As the slice spells it.
    pub name: Text,
    pub value: Quantity,
    /// What a request takes that does not name it.
    pub default: Quantity,
    pub policy: RequestPolicy,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum RequestPolicy {
    Any,
    Values(Vec<Quantity>),
    Range { min: Quantity, max: Option<Quantity>, step: Option<Quantity> },
}

/// `x` on a device of the driver `d` is the same as `d/x`. This gives the former.
pub(crate) fn without_domain<'a>(name: &'a str, driver: &DriverName) -> &'a str {
    name.strip_prefix(driver.as_str()).and_then(|rest| rest.strip_prefix('/')).unwrap_or(name)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ResourceClaim {
    pub id: ClaimId,
    pub uid: ClaimUid,
    pub version: ResourceVersion,
    pub terminating: bool,
    /// The UID of its controller.
    pub owner: Option<PodUid>,
    pub finalizers: Vec<Text>,
    pub spec: Arc<ClaimSpec>,
    pub allocation: Option<Arc<DeviceAllocation>>,
    pub reserved_for: Vec<Consumer>,
    pub fault: Option<Text>,
}

impl ResourceClaim {
    /// Only with this does the claim controller free the devices when the last consumer has gone.
    pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
    pub const MOST_CONSUMERS: usize = 256;

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|it| it.as_str() == Self::FINALIZER)
    }

    pub fn is_reserved_for(&self, pod: &PodUid) -> bool {
        self.reserved_for.iter().any(|it| it.uid == *pod)
    }
}

/// An entry of `reservedFor`. It need not be a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Consumer {
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub api_group: Text,
    pub resource: Text,
    pub name: Text,
    pub uid: PodUid,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ClaimSpec {
    /// Each with its `firstAvailable` sub-requests, or with itself alone.
    pub requests: Vec<Vec<DeviceRequest>>,
    pub constraints: Vec<DeviceConstraint>,
    /// The requests that each entry is for, and its `opaque` as JSON.
    pub config: Vec<(Vec<Text>, Text)>,
}

impl ClaimSpec {
    pub fn request(&self, name: &Text) -> Option<&DeviceRequest> {
        self.requests.iter().flatten().find(|it| it.name == *name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DeviceRequest {
    /// `request/sub-request` for one of `firstAvailable`.
    pub name: Text,
    pub class: DeviceClassName,
    /// CEL expressions.
    pub selectors: Vec<Text>,
    /// `None` for all that match.
    pub count: Option<usize>,
    pub has_admin_access: bool,
    pub capacity: Quantities,
    pub tolerations: Vec<Toleration>,
    /// The same as they were written, for the results. Empty if there are none.
    pub tolerations_json: Text,
}

impl DeviceRequest {
    /// No names stand for all requests, and a request's name stands for its sub-requests.
    pub fn is_among(&self, names: &[Text]) -> bool {
        let parent = self.name.as_str().split('/').next();
        names.is_empty() || names.iter().any(|it| *it == self.name || Some(it.as_str()) == parent)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DeviceConstraint {
    pub requests: Vec<Text>,
    pub attribute: Text,
    /// `distinctAttribute`, and not `matchAttribute`.
    pub is_distinct: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeviceAllocation {
    pub results: Vec<AllocationResult>,
    /// A node must match one of them. `None` if any node will do.
    pub nodes: Option<Vec<NodeTerm>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AllocationResult {
    pub request: Text,
    pub pool: PoolId,
    pub device: DeviceName,
    pub has_admin_access: bool,
    /// The `consumedCapacity`, if it is only a share of the device.
    pub share: Option<Quantities>,
}

/// What a pod has to do with devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PodDevices {
    pub claims: Vec<PodClaim>,
    /// The first entry of `resourceClaims` whose claim has yet to be made from its template.
    pub awaited: Option<Text>,
    /// Resources that its containers ask a device plugin for, and under which DRA devices count too.
    pub from_plugins: Vec<ResourceName>,
    /// The devices that a placeholder stands for. They only count, and none is allocated.
    pub counted: Resources,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PodClaim {
    pub id: ClaimId,
    /// It was made from a template, for this pod alone.
    pub is_generated: bool,
}
