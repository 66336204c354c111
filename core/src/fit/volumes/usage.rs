//! The claims, disks and CSI devices that the bound and assumed pods on each node use.

use im::OrdMap;

use super::{Openings, Storage};
use crate::model::{
    ClaimId, Device, Disk, DriverName, NodeName, Pod, StorageId, StorageObject, Text,
};
use crate::si::Scope;
use crate::sign::add_nested;

#[derive(Clone, Default)]
pub(super) struct Usage {
    /// How many pods use each claim on each node, whether or not the claim exists.
    claims: OrdMap<ClaimId, OrdMap<NodeName, i64>>,
    disks: OrdMap<NodeName, OrdMap<Disk, i64>>,
    /// By handle.
    devices: OrdMap<(NodeName, DriverName), OrdMap<Text, DeviceUse>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct DeviceUse {
    uses: i64,
    attachments: i64,
}

/// One reason for a device to count on a node.
#[derive(PartialEq)]
pub(super) struct Charge {
    node: NodeName,
    device: Device,
    is_attachment: bool,
}

impl Usage {
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.disks.is_empty() && self.devices.is_empty()
    }

    pub fn is_in_use(&self, claim: &ClaimId) -> bool {
        self.claims.contains_key(claim)
    }

    pub fn clashes(&self, node: &NodeName, wanted: &Disk) -> bool {
        let mut taken = self.disks.get(node).into_iter().flat_map(OrdMap::keys);
        taken.any(|it| it.address == wanted.address && !(it.read_only && wanted.read_only))
    }

    pub fn devices_on(&self, node: &NodeName, driver: &DriverName) -> usize {
        self.devices.get(&(node.clone(), driver.clone())).map_or(0, OrdMap::len)
    }

    /// Whether a pod there has the device. Being attached is not enough.
    pub fn is_used_on(&self, node: &NodeName, device: &Device) -> bool {
        let devices = self.devices.get(&(node.clone(), device.driver.clone()));
        devices.and_then(|devices| devices.get(&device.handle)).is_some_and(|held| held.uses > 0)
    }
}

impl Storage {
    pub(super) fn count_pod(&mut self, pod: &Pod, node: &NodeName, change: i64) -> Openings {
        let (volumes, mut openings) = (&pod.constraints.volumes, Openings::new());
        let mut devices = volumes.devices.clone();
        for id in volumes.claims.iter().map(|claim| &claim.id) {
            // A claim is charged to a node once, from its first pod there to its last.
            if add_nested(&mut self.usage.claims, id, node, change) == change.max(0) {
                devices.extend(self.objects.device_of(id));
            }
            if !self.usage.is_in_use(id)
                && self.objects.claim(id).is_some_and(|claim| claim.is_for_one_pod())
            {
                openings.extend(self.wanting(id));
            }
        }
        for disk in &volumes.disks {
            if add_nested(&mut self.usage.disks, node, disk, change) == 0 {
                openings.push(Scope::Node(node.clone()));
            }
        }
        for device in devices {
            let charge = Charge { node: node.clone(), device, is_attachment: false };
            openings.extend(self.charge(&charge, change));
        }
        openings
    }

    /// What these claims and attachments add to nodes, going by the storage objects as they are now.
    pub(super) fn charges(&self, ids: &[StorageId]) -> Vec<Charge> {
        let mut charges = Vec::new();
        for id in ids {
            if let StorageId::Claim(claim) = id
                && let Some(nodes) = self.usage.claims.get(claim)
                && let Some(device) = self.objects.device_of(claim)
            {
                let charge = |node| Charge { node, device: device.clone(), is_attachment: false };
                charges.extend(nodes.keys().cloned().map(charge));
            } else if let Some(StorageObject::Attachment(attachment)) = self.objects.get(id)
                && let Some(name) = &attachment.volume
                && let Some(volume) = self.objects.volume(name)
                && let (Some(device), None) = (&volume.device, &volume.migrated_source)
            {
                charges.push(Charge {
                    node: attachment.node.clone(),
                    device: Device { driver: attachment.attacher.clone(), ..device.clone() },
                    is_attachment: true,
                });
            }
        }
        charges
    }

    pub(super) fn recharge(&mut self, before: &[Charge], after: &[Charge]) -> Openings {
        if before == after {
            return Openings::new();
        }
        let changes = (after.iter().map(|it| (it, 1))).chain(before.iter().map(|it| (it, -1)));
        changes.filter_map(|(charge, change)| self.charge(charge, change)).collect()
    }

    fn charge(&mut self, charge: &Charge, change: i64) -> Option<Scope> {
        let Charge { node, device, is_attachment } = charge;
        let key = (node.clone(), device.driver.clone());
        let devices = self.usage.devices.entry(key.clone()).or_default();
        let old = devices.remove(&device.handle).unwrap_or_default();
        let mut new = old;
        *if *is_attachment { &mut new.attachments } else { &mut new.uses } += change;
        let is_freed = new == DeviceUse::default();
        if !is_freed {
            devices.insert(device.handle.clone(), new);
        }
        let count = devices.len();
        if count == 0 {
            self.usage.devices.remove(&key);
        }
        let limit = self.objects.limit(node, &device.driver)?;
        // A device that a pod there uses costs the next pod nothing, even on a node that is over its limit.
        let is_shared = old.uses == 0 && new.uses > 0 && (old.attachments > 0 || count > limit);
        (is_freed || is_shared).then(|| Scope::Node(node.clone()))
    }
}
