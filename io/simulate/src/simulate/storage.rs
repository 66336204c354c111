//! Kubernetes' volume controller, and provisioners that always succeed.

use std::collections::BTreeMap;
use std::sync::Arc;

use alicorn_core::VolumeWrite;
use alicorn_core::model::{
    Claim, ClaimId, ClaimRef, Device, Labels, Operator, Requirement, Selector, StorageClass,
    StorageClassName, StorageObject, Volume, VolumeName,
};

const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Default)]
pub(super) struct Storage {
    claims: BTreeMap<ClaimId, Arc<Claim>>,
    volumes: BTreeMap<VolumeName, Arc<Volume>>,
    classes: BTreeMap<StorageClassName, Arc<StorageClass>>,
    /// The versions that the scheduler has yet to see, oldest first.
    pub changes: Vec<StorageObject>,
}

impl Storage {
    pub fn keep(&mut self, object: StorageObject) {
        if let StorageObject::Claim(claim) = &object {
            self.claims.insert(claim.id.clone(), claim.clone());
        } else if let StorageObject::Volume(volume) = &object {
            self.volumes.insert(volume.name.clone(), volume.clone());
        } else if let StorageObject::Class(class) = &object {
            self.classes.insert(class.name.clone(), class.clone());
        }
        self.changes.push(object);
    }

    /// Binds the claims that do not wait for the scheduler.
    pub fn reconcile(&mut self) {
        for claim in Vec::from_iter(self.claims.values().filter(|it| !it.bind_completed).cloned()) {
            let waits = self.class_of(&claim).is_some_and(|class| class.waits_for_consumer);
            let is_its = |holder: &ClaimRef| {
                holder.id == claim.id && holder.uid.iter().all(|uid| *uid == claim.uid)
            };
            let will_do = |volume: &&Arc<Volume>| match (&claim.volume, &volume.claim) {
                (Some(name), holder) => *name == volume.name && holder.iter().all(is_its),
                (None, Some(holder)) => is_its(holder) && volume.could_hold(&claim),
                (None, None) => !waits && volume.suits(&claim),
            };
            let volumes = self.volumes.values().filter(will_do);
            match volumes.min_by_key(|volume| (volume.claim.is_none(), volume.shape.size)) {
                Some(volume) => self.bind(&claim, Volume::clone(volume)),
                None if claim.volume.is_none() && !waits => {
                    self.provision(&claim, &Labels::default())
                }
                None => {}
            }
        }
    }

    /// `node` has the labels of the node that the write selects, if it selects one.
    pub fn write(&mut self, write: &VolumeWrite, node: &Labels) {
        match write {
            VolumeWrite::SetAside { volume, claim, .. } => {
                let claim = self.claims.get(claim).cloned();
                if let Some((claim, volume)) = claim.zip(self.volumes.get(volume)) {
                    self.bind(&claim, Volume::clone(volume));
                }
            }
            VolumeWrite::SelectNode { claim, node: name, .. } => {
                if let Some(mut claim) = self.claims.get(claim).map(|it| Claim::clone(it)) {
                    claim.selected_node = Some(name.clone());
                    self.provision(&claim, node);
                }
            }
        }
    }

    /// The claims for which a node was selected before the simulation began.
    pub fn selections(&self) -> Vec<VolumeWrite> {
        let selection = |claim: &Arc<Claim>| {
            let node = claim.selected_node.clone().filter(|_| claim.volume.is_none())?;
            let (uid, version) = (claim.uid.clone(), claim.version.clone());
            Some(VolumeWrite::SelectNode { claim: claim.id.clone(), uid, version, node })
        };
        self.claims.values().filter_map(selection).collect()
    }

    fn class_of(&self, claim: &Claim) -> Option<&Arc<StorageClass>> {
        self.classes.get(claim.class.as_ref()?)
    }

    /// Only a driver knows how far its volumes reach. These reach the node's zone, or else all that their class allows.
    fn provision(&mut self, claim: &Claim, node: &Labels) {
        let Some(class) = self.class_of(claim) else { return };
        let Some(driver) = class.provisioner.clone() else { return };
        let name = format!("pvc-{}", claim.uid);
        let in_zone = node.get(ZONE).map(|zone| Operator::In(vec![zone.clone()]));
        let requirement = in_zone.map(|operator| Requirement { key: ZONE.into(), operator });
        let zone = requirement.map(|requirement| vec![Selector(vec![requirement])]);
        let mut volume = Volume::default();
        volume.name = name.as_str().into();
        volume.uid = name.as_str().into();
        volume.class = claim.class.clone();
        volume.shape = claim.shape.clone();
        volume.nodes = zone.or_else(|| class.nodes.clone());
        volume.device = Some(Device { driver, handle: name.into() });
        self.bind(claim, volume);
    }

    fn bind(&mut self, claim: &Claim, mut volume: Volume) {
        let mut claim = claim.clone();
        volume.claim = Some(ClaimRef { id: claim.id.clone(), uid: Some(claim.uid.clone()) });
        volume.available = false;
        volume.version = format!("{}+", volume.version).into();
        claim.volume = Some(volume.name.clone());
        claim.bind_completed = true;
        claim.version = format!("{}+", claim.version).into();
        self.keep(StorageObject::Volume(volume.into()));
        self.keep(StorageObject::Claim(claim.into()));
    }
}
