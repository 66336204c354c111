//! What has been assumed about claims and volumes, on top of what has been seen.

use std::sync::Arc;

use im::OrdMap;

use crate::model::{Claim, ClaimId, NodeName, PodUid, Volume, VolumeName};
use crate::sign::add_nested;
use crate::sign::replace;

/// The volumes that were chosen for a pod's unbound claims on one node.
#[derive(Clone, PartialEq)]
pub(crate) struct VolumePlan {
    pub node: NodeName,
    pub volumes: Arc<[AssumedVolume]>,
}

/// The objects are as they were when the plan was made. Writes carry their `resourceVersion`, and so fail if an object
/// has changed since.
#[derive(Clone, PartialEq)]
pub(crate) struct AssumedVolume {
    pub claim: Arc<Claim>,
    /// `None` if one is to be provisioned.
    pub volume: Option<Arc<Volume>>,
}

/// Pods that share a claim assume the same volume, so each index counts the pods.
#[derive(Clone, Default)]
pub(super) struct AssumeCache {
    plans: OrdMap<PodUid, VolumePlan>,
    claims_by_volume: OrdMap<VolumeName, OrdMap<ClaimId, i64>>,
    volumes_by_claim: OrdMap<ClaimId, OrdMap<VolumeName, i64>>,
    nodes_by_claim: OrdMap<ClaimId, OrdMap<NodeName, i64>>,
}

impl AssumeCache {
    pub fn is_empty(&self) -> bool {
        self.plans.is_empty()
            && self.claims_by_volume.is_empty()
            && self.volumes_by_claim.is_empty()
            && self.nodes_by_claim.is_empty()
    }

    pub fn plans(&self) -> &OrdMap<PodUid, VolumePlan> {
        &self.plans
    }

    pub fn volumes(&self) -> impl Iterator<Item = (&VolumeName, &ClaimId)> {
        let all = self.claims_by_volume.iter();
        all.flat_map(|(volume, claims)| claims.keys().map(move |claim| (volume, claim)))
    }

    pub fn claim_of(&self, volume: &VolumeName) -> Option<&ClaimId> {
        self.claims_by_volume.get(volume)?.keys().next()
    }

    pub fn volume_of(&self, claim: &ClaimId) -> Option<&VolumeName> {
        self.volumes_by_claim.get(claim)?.keys().next()
    }

    pub fn node_of(&self, claim: &ClaimId) -> Option<&NodeName> {
        self.nodes_by_claim.get(claim)?.keys().next()
    }

    /// Returns the plan that the pod had before.
    pub fn set(&mut self, pod: &PodUid, plan: Option<VolumePlan>) -> Option<VolumePlan> {
        let old = replace(&mut self.plans, pod, plan.clone());
        old.iter().for_each(|old| self.count(old, -1));
        plan.iter().for_each(|new| self.count(new, 1));
        old
    }

    fn count(&mut self, plan: &VolumePlan, change: i64) {
        for AssumedVolume { claim, volume } in plan.volumes.iter() {
            if let Some(volume) = volume {
                add_nested(&mut self.claims_by_volume, &volume.name, &claim.id, change);
                add_nested(&mut self.volumes_by_claim, &claim.id, &volume.name, change);
            } else {
                add_nested(&mut self.nodes_by_claim, &claim.id, &plan.node, change);
            }
        }
    }
}
