//! The API server's storage objects, and the writes that change them.

use std::collections::{BTreeMap, VecDeque};

use alicorn_core::model::{
    Attachment, Claim, ClaimId, ClaimRef, ClaimUse, CsiDriver, CsiNode, Device, Disk, Operator,
    Pod, Requirement, Selector, Shape, StorageCapacity, StorageClass, StorageClassName,
    StorageObject, Text, Volume, VolumeName,
};
use alicorn_core::{Event, Kind, VolumeWrite, WriteOutcome};

use super::ApiServer;
use super::objects::{HOST, ZONE, namespace_name, node_name};
use super::watch::News;
use crate::history::{Mishap, Slot, StorageMove};
use crate::journal::{Journal, Situation};

const DRIVER: &str = "disk.example";

#[derive(Clone, Debug, Default)]
pub(crate) struct Storage {
    pub objects: BTreeMap<(Kind, Slot), StorageObject>,
    pub mishaps: VecDeque<Mishap>,
    /// Gives UIDs and versions.
    serial: u32,
}

impl Storage {
    pub fn claims(&self) -> impl Iterator<Item = (Slot, &Claim)> {
        self.objects.iter().filter_map(|((_, slot), object)| match object {
            StorageObject::Claim(claim) => Some((*slot, claim.as_ref())),
            _ => None,
        })
    }

    pub fn volumes(&self) -> impl Iterator<Item = (Slot, &Volume)> {
        self.objects.iter().filter_map(|((_, slot), object)| match object {
            StorageObject::Volume(volume) => Some((*slot, volume.as_ref())),
            _ => None,
        })
    }

    pub(super) fn list(&self, kind: Kind) -> Vec<(Slot, Event)> {
        let listed = self.objects.iter().filter(|((of, _), _)| *of == kind);
        listed.map(|((_, slot), object)| (*slot, Event::StorageSeen(object.clone()))).collect()
    }

    fn next(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }
}

impl ApiServer {
    pub fn change_storage(&mut self, change: StorageMove) {
        match change {
            StorageMove::CreateClaim { slot, class, size, for_one_pod } => {
                let mut claim = Claim::default();
                claim.id = claim_id(slot);
                claim.uid = format!("c{slot}-{}", self.storage.next()).into();
                claim.class = Some(class_name(class));
                claim.shape = shape(size, if for_one_pod { &[ONE_POD] } else { &[ONE_NODE] });
                claim.version = self.storage.next().into();
                self.store(Kind::Claims, slot, None);
                self.store(Kind::Claims, slot, Some(StorageObject::Claim(claim.into())));
            }
            StorageMove::TerminateClaim(slot) => self.edit_claim(slot, |it| it.terminating = true),
            StorageMove::TouchClaim(slot) => self.edit_claim(slot, |_| {}),
            StorageMove::DeleteClaim(slot) => self.store(Kind::Claims, slot, None),
            StorageMove::CreateVolume { slot, class, size, on, meant_for } => {
                self.create_volume(slot, |volume| {
                    volume.class = Some(class_name(class));
                    volume.shape.size = size.into();
                    volume.nodes = on.map(|node| vec![on_host(node_name(node).as_str())]);
                    volume.claim = meant_for.map(|it| ClaimRef { id: claim_id(it), uid: None });
                });
            }
            StorageMove::TouchVolume(slot) => self.edit_volume(slot, |_| {}),
            StorageMove::DeleteVolume(slot) => self.store(Kind::Volumes, slot, None),
            StorageMove::CreateClass { class, zone } => {
                self.store(Kind::StorageClasses, class, Some(storage_class(class, zone)))
            }
            StorageMove::DeleteClass(class) => self.store(Kind::StorageClasses, class, None),
            StorageMove::Limit(node, most) => {
                self.store(Kind::CsiNodes, node, most.map(|most| csi_node(node, most)))
            }
            StorageMove::ReportCapacity(does) => self.store(Kind::CsiDrivers, 0, does.then(driver)),
            StorageMove::Capacity(node, size) => {
                self.store(Kind::StorageCapacities, node, size.map(|size| capacity(node, size)))
            }
            StorageMove::Attach(volume, to) => {
                self.store(Kind::VolumeAttachments, volume, to.map(|to| attachment(volume, to)))
            }
            StorageMove::NextProvision(mishap) => self.storage.mishaps.push_back(mishap),
        }
    }

    /// Like the real one, this checks the preconditions and nothing else.
    pub fn write(&mut self, write: &VolumeWrite, journal: &mut Journal) -> WriteOutcome {
        let written = match write {
            VolumeWrite::SetAside { uid, version, claim, claim_uid, .. } => {
                let found =
                    self.storage.volumes().find(|(_, it)| it.uid == *uid && it.version == *version);
                let holder = ClaimRef { id: claim.clone(), uid: Some(claim_uid.clone()) };
                (found.map(|(slot, _)| slot))
                    .map(|slot| self.edit_volume(slot, |volume| volume.claim = Some(holder)))
            }
            VolumeWrite::SelectNode { uid, version, node, .. } => {
                let found =
                    self.storage.claims().find(|(_, it)| it.uid == *uid && it.version == *version);
                (found.map(|(slot, _)| slot))
                    .map(|slot| self.edit_claim(slot, |it| it.selected_node = Some(node.clone())))
            }
        };
        journal.reach_if(written.is_none(), Situation::VolumeWriteIsOutdated);
        written.map_or(WriteOutcome::Failed("conflict".into()), |()| WriteOutcome::Written)
    }

    pub(super) fn delete_storage(&mut self) {
        for (kind, slot) in Vec::from_iter(self.storage.objects.keys().copied()) {
            self.store(kind, slot, None);
        }
    }

    pub(super) fn create_volume(&mut self, slot: Slot, fill_in: impl FnOnce(&mut Volume)) {
        let mut volume = Volume::default();
        let serial = self.storage.next();
        (volume.name, volume.uid) = (volume_name(slot), format!("v{slot}-{serial}").into());
        (volume.version, volume.available) = (serial.into(), true);
        volume.shape = shape(1, &[ONE_NODE, ONE_POD]);
        volume.device = Some(Device { driver: DRIVER.into(), handle: volume.uid.as_str().into() });
        fill_in(&mut volume);
        self.store(Kind::Volumes, slot, None);
        self.store(Kind::Volumes, slot, Some(StorageObject::Volume(volume.into())));
    }

    pub(super) fn edit_claim(&mut self, slot: Slot, edit: impl FnOnce(&mut Claim)) {
        let found = self.storage.claims().find(|(it, _)| *it == slot);
        let Some(mut claim) = found.map(|(_, claim)| claim.clone()) else { return };
        claim.version = self.storage.next().into();
        edit(&mut claim);
        self.store(Kind::Claims, slot, Some(StorageObject::Claim(claim.into())));
    }

    pub(super) fn edit_volume(&mut self, slot: Slot, edit: impl FnOnce(&mut Volume)) {
        let found = self.storage.volumes().find(|(it, _)| *it == slot);
        let Some(mut volume) = found.map(|(_, volume)| volume.clone()) else { return };
        volume.version = self.storage.next().into();
        edit(&mut volume);
        self.store(Kind::Volumes, slot, Some(StorageObject::Volume(volume.into())));
    }

    fn store(&mut self, kind: Kind, slot: Slot, object: Option<StorageObject>) {
        if let Some(object) = object {
            self.storage.objects.insert((kind, slot), object.clone());
            self.watch(kind).push(News::Seen(slot), Event::StorageSeen(object));
        } else if let Some(old) = self.storage.objects.remove(&(kind, slot)) {
            self.watch(kind).push(News::Gone(slot), Event::StorageGone(old.id()));
        }
    }
}

const ONE_NODE: &str = "ReadWriteOnce";
const ONE_POD: &str = "ReadWriteOncePod";

/// Gives the pod the claim of that number in its own namespace.
pub(super) fn add_claim(pod: &mut Pod, number: u8) {
    let id = ClaimId { namespace: pod.namespace.clone(), name: format!("claim{number}").into() };
    let used = ClaimUse { id, ephemeral_of: None };
    let claims = &mut std::sync::Arc::make_mut(&mut pod.constraints).volumes.claims;
    claims.extend((!claims.contains(&used)).then_some(used));
}

pub(super) fn add_disk(pod: &mut Pod, read_only: bool) {
    let disk = Disk { address: vec!["disk".into()], read_only };
    std::sync::Arc::make_mut(&mut pod.constraints).volumes.disks.push(disk);
}

pub(super) fn on_host(host: &str) -> Selector {
    having(HOST, host.into())
}

fn having(key: &str, value: Text) -> Selector {
    Selector(vec![Requirement { key: key.into(), operator: Operator::In(vec![value]) }])
}

fn claim_id(slot: Slot) -> ClaimId {
    ClaimId { namespace: namespace_name(slot % 2), name: format!("claim{}", slot / 2).into() }
}

fn volume_name(slot: Slot) -> VolumeName {
    format!("v{slot}").into()
}

fn class_name(number: u8) -> StorageClassName {
    format!("class{number}").into()
}

fn shape(size: u8, modes: &[&str]) -> Shape {
    let mut shape = Shape::default();
    shape.size = size.into();
    shape.access_modes = modes.iter().copied().map(Text::from).collect();
    shape
}

fn storage_class(number: u8, zone: Option<u8>) -> StorageObject {
    let mut class = StorageClass::default();
    class.name = class_name(number);
    class.provisioner = (number > 0).then(|| DRIVER.into());
    class.waits_for_consumer = number < 2;
    class.nodes = zone.map(|zone| vec![having(ZONE, zone.to_string().into())]);
    StorageObject::Class(class.into())
}

fn csi_node(node: Slot, most: u8) -> StorageObject {
    let mut csi = CsiNode::default();
    (csi.name, csi.limits) = (node_name(node), vec![(DRIVER.into(), most.into())]);
    StorageObject::CsiNode(csi.into())
}

fn driver() -> StorageObject {
    let mut driver = CsiDriver::default();
    (driver.name, driver.reports_capacity) = (DRIVER.into(), true);
    StorageObject::Driver(driver.into())
}

fn capacity(node: Slot, size: u8) -> StorageObject {
    let mut capacity = StorageCapacity::default();
    (capacity.name, capacity.class) = (format!("on-n{node}").into(), class_name(1));
    capacity.nodes = Some(on_host(node_name(node).as_str()));
    capacity.largest = Some(size.into());
    StorageObject::Capacity(capacity.into())
}

fn attachment(volume: Slot, node: Slot) -> StorageObject {
    let mut attachment = Attachment::default();
    (attachment.name, attachment.attacher) = (format!("of-v{volume}").into(), DRIVER.into());
    (attachment.volume, attachment.node) = (Some(volume_name(volume)), node_name(node));
    StorageObject::Attachment(attachment.into())
}
