//! Which fit classes and nodes to try again after a storage object changes. Losing a volume or capacity helps none.

use std::sync::Arc;

use super::{Openings, Storage, VolumePlan};
use crate::model::{Claim, ClaimId, CsiNode, StorageCapacity, StorageObject, Volume, VolumeName};
use crate::si::Scope;

/// An object before or after a change. `None` if it did not exist then.
type Version<'a> = Option<&'a StorageObject>;

impl Storage {
    /// `claims` are those that are, or name, the object that has changed.
    pub(super) fn helped_by(&self, claims: &[ClaimId], old: Version, new: Version) -> Openings {
        if old.map(without_version) == new.map(without_version) {
            return Openings::new();
        }
        let mut openings: Openings = claims.iter().flat_map(|claim| self.wanting(claim)).collect();
        match old {
            Some(StorageObject::Volume(old)) => {
                openings.extend(old.claim.iter().flat_map(|claim| self.wanting(&claim.id)));
            }
            Some(StorageObject::Driver(old)) if !self.objects.reports_capacity(&old.name) => {
                openings.extend(self.wanting_unbound(|claim| {
                    let class = self.objects.class_of(claim);
                    old.reports_capacity
                        && class.is_some_and(|it| it.provisioner.as_ref() == Some(&old.name))
                }));
            }
            Some(StorageObject::CsiNode(old)) if self.has_loosened(old) => {
                openings.push(Scope::Node(old.name.clone()));
            }
            _ => {}
        }
        match new {
            Some(StorageObject::Volume(new)) => {
                let holder = new.claim.as_ref().map(|claim| &claim.id);
                let holders = holder.into_iter().chain(self.assumed.claim_of(&new.name));
                openings.extend(holders.flat_map(|claim| self.wanting(claim)));
                openings.extend(self.helped_by_offer(new));
            }
            Some(StorageObject::Capacity(new)) => openings.extend(self.wanting_unbound(|claim| {
                let was_enough = matches!(old, Some(StorageObject::Capacity(old))
                    if old.nodes == new.nodes && old.is_enough_for(claim));
                new.is_enough_for(claim) && !was_enough
            })),
            _ => {}
        }
        openings
    }

    /// An assumed volume changes the choice for other pods with the same claim. Dropping one may free the volume.
    pub(super) fn helped_by_plans<'a>(
        &self,
        plans: impl Iterator<Item = &'a VolumePlan>,
    ) -> Openings {
        let mut openings = Openings::new();
        for assumed in plans.flat_map(|plan| plan.volumes.iter()) {
            openings.extend(self.wanting(&assumed.claim.id));
            let volume = assumed.volume.as_ref().and_then(|it| self.objects.volume(&it.name));
            openings.extend(volume.into_iter().flat_map(|volume| self.helped_by_offer(volume)));
        }
        openings
    }

    /// The claims that a volume is or was set aside for, or is assumed for.
    pub(super) fn holders_of(&self, name: &VolumeName, versions: [Version<'_>; 2]) -> Vec<ClaimId> {
        let named = versions.into_iter().filter_map(|version| match version? {
            StorageObject::Volume(volume) => volume.claim.as_ref().map(|claim| &claim.id),
            _ => None,
        });
        named.chain(self.assumed.claim_of(name)).cloned().collect()
    }

    fn helped_by_offer(&self, volume: &Volume) -> Openings {
        if volume.is_on_offer() && self.assumed.claim_of(&volume.name).is_none() {
            self.wanting_unbound(|claim| claim.selected_node.is_none() && volume.suits(claim))
        } else {
            Openings::new()
        }
    }

    fn has_loosened(&self, old: &CsiNode) -> bool {
        old.fault.is_some()
            || old.limits.iter().any(|(driver, was)| {
                self.objects.limit(&old.name, driver).is_none_or(|is| is > *was as usize)
            })
    }

    fn wanting_unbound(&self, is_helped: impl Fn(&Claim) -> bool) -> Openings {
        let claims = self.wanted.keys().filter_map(|id| self.objects.claim(id));
        let helped = claims.filter(|claim| claim.volume.is_none() && is_helped(claim));
        helped.flat_map(|claim| self.wanting(&claim.id)).collect()
    }
}

impl StorageCapacity {
    fn is_enough_for(&self, claim: &Claim) -> bool {
        claim.class.as_ref() == Some(&self.class) && self.largest >= Some(claim.shape.size)
    }
}

/// Most updates change only the `resourceVersion`, as far as the fields that we read go.
fn without_version(object: &StorageObject) -> StorageObject {
    let mut object = object.clone();
    match &mut object {
        StorageObject::Claim(claim) => Arc::make_mut(claim).version = Default::default(),
        StorageObject::Volume(volume) => Arc::make_mut(volume).version = Default::default(),
        _ => {}
    }
    object
}
