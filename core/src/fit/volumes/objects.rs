//! The storage objects as they were last seen, and which refers to which.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::event::Kind;
use crate::model::{
    Claim, ClaimId, Device, DriverName, NodeName, Operator, Selector, StorageCapacity,
    StorageClass, StorageClassName, StorageId, StorageObject, Text, Volume, VolumeName,
};
use crate::sign::{Sign, replace};

/// A local volume names its node by this label, and there can be thousands of them in a class.
pub(super) const HOST_LABEL: &str = "kubernetes.io/hostname";

type BySize = OrdSet<(i64, VolumeName)>;

#[derive(Clone, Default)]
pub(crate) struct StorageObjects {
    objects: OrdMap<StorageId, StorageObject>,
    /// The objects of a kind that name another, whether or not that one exists.
    referrers: OrdMap<(StorageId, Kind), OrdSet<StorageId>>,
    /// The volumes that any claim may take, by class, by host if they name one, and then by size.
    offers: OrdMap<(StorageClassName, Option<Text>), BySize>,
}

impl StorageObjects {
    pub fn get(&self, id: &StorageId) -> Option<&StorageObject> {
        self.objects.get(id)
    }

    pub fn ids(&self, kind: Kind) -> impl Iterator<Item = &StorageId> {
        self.objects.keys().filter(move |id| Kind::of(id) == kind)
    }

    pub fn claim(&self, id: &ClaimId) -> Option<&Arc<Claim>> {
        match self.get(&StorageId::Claim(id.clone()))? {
            StorageObject::Claim(claim) => Some(claim),
            _ => None,
        }
    }

    pub fn volume(&self, name: &VolumeName) -> Option<&Arc<Volume>> {
        match self.get(&StorageId::Volume(name.clone()))? {
            StorageObject::Volume(volume) => Some(volume),
            _ => None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.referrers.is_empty() && self.offers.is_empty()
    }

    pub(super) fn class_of(&self, claim: &Claim) -> Option<&Arc<StorageClass>> {
        match self.get(&StorageId::Class(claim.class.clone()?))? {
            StorageObject::Class(class) => Some(class),
            _ => None,
        }
    }

    /// How many of the driver's volumes the node can attach. Zero if its CSINode cannot be read.
    pub(super) fn limit(&self, node: &NodeName, driver: &DriverName) -> Option<usize> {
        let StorageObject::CsiNode(node) = self.get(&StorageId::CsiNode(node.clone()))? else {
            return None;
        };
        let listed = node.limits.iter().find(|(name, _)| name == driver);
        node.fault.as_ref().map(|_| 0).or(listed.map(|(_, limit)| *limit as usize))
    }

    pub(super) fn reports_capacity(&self, driver: &DriverName) -> bool {
        let driver = self.get(&StorageId::Driver(driver.clone()));
        matches!(driver, Some(StorageObject::Driver(driver)) if driver.reports_capacity)
    }

    pub(super) fn capacities(
        &self,
        class: &StorageClassName,
    ) -> impl Iterator<Item = &Arc<StorageCapacity>> {
        let ids = self.referring(StorageId::Class(class.clone()), Kind::StorageCapacities);
        ids.filter_map(|id| match self.get(id)? {
            StorageObject::Capacity(capacity) => Some(capacity),
            _ => None,
        })
    }

    /// The volumes whose `claimRef` has the claim's name.
    pub(super) fn set_aside_for(&self, claim: &ClaimId) -> impl Iterator<Item = &Arc<Volume>> {
        let ids = self.referring(StorageId::Claim(claim.clone()), Kind::Volumes);
        ids.filter_map(|id| if let StorageId::Volume(name) = id { self.volume(name) } else { None })
    }

    /// The free volumes of at least this size that name `host`, or with `None` that name no host. Smallest first.
    pub(super) fn offers(
        &self,
        class: &StorageClassName,
        host: Option<&Text>,
        size: i64,
    ) -> impl Iterator<Item = &Arc<Volume>> {
        let offers = self.offers.get(&(class.clone(), host.cloned())).into_iter();
        let large = offers.flat_map(move |offers| offers.range((size, VolumeName::default())..));
        large.filter_map(|(_, name)| self.volume(name))
    }

    /// A claim whose volume is not known counts as one device of its class's provisioner.
    pub(super) fn device_of(&self, id: &ClaimId) -> Option<Device> {
        let claim = self.claim(id)?;
        match claim.volume.as_ref().and_then(|name| self.volume(name)) {
            Some(volume) => volume.device.clone(),
            None => Some(Device {
                driver: self.class_of(claim)?.provisioner.clone()?,
                handle: format!("\0{id}").into(),
            }),
        }
    }

    /// The object itself, and the claims and attachments that name it.
    pub(super) fn dependants(&self, id: &StorageId) -> Vec<StorageId> {
        let kinds = [Kind::Claims, Kind::VolumeAttachments].into_iter();
        kinds.flat_map(|kind| self.referring(id.clone(), kind)).chain([id]).cloned().collect()
    }

    /// Returns what was there before.
    pub(super) fn set(
        &mut self,
        id: &StorageId,
        new: Option<StorageObject>,
    ) -> Option<StorageObject> {
        let old = replace(&mut self.objects, id, new.clone());
        old.iter().for_each(|old| self.index(id, old, Sign::Removed));
        new.iter().for_each(|new| self.index(id, new, Sign::Added));
        old
    }

    fn referring(&self, target: StorageId, kind: Kind) -> impl Iterator<Item = &StorageId> {
        self.referrers.get(&(target, kind)).into_iter().flatten()
    }

    fn index(&mut self, id: &StorageId, object: &StorageObject, sign: Sign) {
        let targets = match object {
            StorageObject::Claim(claim) => [
                claim.volume.clone().map(StorageId::Volume),
                claim.class.clone().map(StorageId::Class),
            ],
            StorageObject::Volume(volume) => {
                [volume.claim.as_ref().map(|claim| StorageId::Claim(claim.id.clone())), None]
            }
            StorageObject::Capacity(it) => [Some(StorageId::Class(it.class.clone())), None],
            StorageObject::Attachment(it) => [it.volume.clone().map(StorageId::Volume), None],
            _ => [None, None],
        };
        for target in targets.into_iter().flatten() {
            sign.link(&mut self.referrers, &(target, Kind::of(id)), id);
        }
        if let StorageObject::Volume(volume) = object
            && let Some(class) = volume.class.as_ref().filter(|_| volume.is_on_offer())
        {
            let offer = (volume.shape.size, volume.name.clone());
            for host in volume.hosts().map_or(vec![None], |it| it.into_iter().map(Some).collect()) {
                sign.link(&mut self.offers, &(class.clone(), host), &offer);
            }
        }
    }
}

impl Volume {
    pub(super) fn is_on_offer(&self) -> bool {
        self.available && self.claim.is_none()
    }

    /// The only hosts that can reach it, if every term of its affinity names some.
    fn hosts(&self) -> Option<Vec<Text>> {
        let named = |term: &Selector| {
            term.0.iter().find_map(|it| match &it.operator {
                Operator::In(hosts) if it.key.as_str() == HOST_LABEL => Some(hosts.clone()),
                _ => None,
            })
        };
        self.nodes.as_ref()?.iter().map(named).collect::<Option<Vec<_>>>().map(|all| all.concat())
    }
}
