//! The volume filters, and what they read: the storage objects, what pods use of them, and the assumed volumes.

mod assume_cache;
mod filters;
mod matching;
mod needs;
mod objects;
mod usage;
mod waking;

use im::{OrdMap, OrdSet};

use super::Cluster;
use crate::model::{
    ClaimId, NodeName, Pod, PodUid, PodVolumes, StorageId, StorageObject, VolumeName,
};
use crate::si::{FitClass, Scope};
use crate::sign::Sign;
use assume_cache::AssumeCache;
pub(crate) use assume_cache::{AssumedVolume, VolumePlan};
pub(crate) use filters::VolumeFilterReason;
pub(super) use needs::Needs;
pub(crate) use needs::UnusableClaimReason;
pub(crate) use objects::StorageObjects;
use usage::Usage;

#[derive(Clone, Default)]
pub(super) struct Storage {
    objects: StorageObjects,
    usage: Usage,
    assumed: AssumeCache,
    /// The classes of pods that use each claim.
    wanted: OrdMap<ClaimId, OrdSet<FitClass>>,
}

/// The nodes and fit classes for which a change may have made a filter pass that failed before.
type Openings = Vec<Scope>;

impl Storage {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
            && self.usage.is_empty()
            && self.assumed.is_empty()
            && self.wanted.is_empty()
    }

    pub fn subscribe(&mut self, class: FitClass, volumes: &PodVolumes, sign: Sign) {
        volumes.claims.iter().for_each(|claim| sign.link(&mut self.wanted, &claim.id, &class));
    }

    fn wanting(&self, claim: &ClaimId) -> impl Iterator<Item = Scope> + use<'_> {
        self.wanted.get(claim).into_iter().flatten().copied().map(Scope::Class)
    }
}

impl Cluster {
    pub fn storage_objects(&self) -> &StorageObjects {
        &self.storage.objects
    }

    /// Returns the claims that are the object, refer to it, or are named by it.
    pub fn set_storage(&mut self, id: &StorageId, new: Option<StorageObject>) -> Vec<ClaimId> {
        let storage = &mut self.storage;
        let dependants = storage.objects.dependants(id);
        let before = storage.charges(&dependants);
        let old = storage.objects.set(id, new.clone());
        let mut openings = storage.recharge(&before, &storage.charges(&dependants));

        let mut claims: Vec<_> = (dependants.into_iter())
            .filter_map(|id| if let StorageId::Claim(claim) = id { Some(claim) } else { None })
            .collect();
        openings.extend(storage.helped_by(&claims, old.as_ref(), new.as_ref()));
        if let StorageId::Volume(name) = id {
            claims.extend(storage.holders_of(name, [old.as_ref(), new.as_ref()]));
        }
        self.open(openings);
        claims
    }

    /// Why no node is worth trying for the pod, if its claims say so.
    pub fn unusable_claim(&self, pod: &Pod) -> Option<UnusableClaimReason> {
        let volumes = Some(&pod.constraints.volumes).filter(|it| it.depend_on_storage())?;
        self.storage.needs(volumes).err()
    }

    /// The volumes for the pod's unbound claims on the node. `None` if it has no such claim, or one can get no volume.
    pub fn plan(&self, pod: &Pod, node: &NodeName) -> Option<VolumePlan> {
        let wanted = Some(&pod.constraints.volumes).filter(|it| !it.claims.is_empty())?;
        let needs = self.storage.needs(wanted).ok()?;
        let volumes = needs.assume_volumes(self.node(node)?).ok()?;
        (!volumes.is_empty()).then(|| VolumePlan { node: node.clone(), volumes: volumes.into() })
    }

    /// Replaces the volumes that are assumed for the pod.
    pub fn set_plan(&mut self, pod: &PodUid, plan: Option<VolumePlan>) {
        let old = self.storage.assumed.set(pod, plan.clone());
        let openings = self.storage.helped_by_plans(old.iter().chain(&plan));
        self.open(openings);
    }

    pub fn plans(&self) -> &OrdMap<PodUid, VolumePlan> {
        self.storage.assumed.plans()
    }

    /// Each assumed volume with its claim. The filters give it to no other claim.
    pub fn withheld_volumes(&self) -> impl Iterator<Item = (&VolumeName, &ClaimId)> {
        self.storage.assumed.volumes()
    }

    pub(super) fn count_volumes(&mut self, pod: &Pod, node: &NodeName, change: i64) {
        let openings = self.storage.count_pod(pod, node, change);
        self.open(openings);
    }

    fn open(&mut self, openings: Openings) {
        if !self.classes.is_empty() {
            self.openings.extend(openings);
        }
    }
}
