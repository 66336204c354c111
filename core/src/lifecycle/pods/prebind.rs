//! Gets a placed pod's claims bound: assume volumes, write, wait, and only then join the line for a bind.
//!
//! The plan is part of the pod's phase, and the cache takes back whatever the old phase recorded. Every way out is
//! therefore the same rollback. It undoes memory alone: a write that has landed stays, and pins the pod to its node.
//!
//! A write whose outcome is unknown needs no read. It is guarded by the object's version, so of all the writes that
//! are decided on one version at most one lands, and the watch then shows which.

use std::time::Duration;

use crate::effect::VolumeWrite;
use crate::fit::{AssumedVolume, Cluster, StorageObjects, UnusableClaimReason, VolumePlan};
use crate::lifecycle::work::Serial;
use crate::model::{ClaimRef, Instant, NodeName, Pod, StorageId, Text};
use VolumeState::{Binding, Bound, Failed, Unchanged};

/// How long a pod keeps its room while it waits for the volume controller and the provisioner.
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq)]
pub struct PendingVolumes {
    pub plan: VolumePlan,
    pub until: Instant,
}

/// The volumes are written one at a time, by their index in the plan. The first failure stops the rest.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteProgress {
    ToWrite(usize),
    Writing(usize, Serial),
    AllWritten,
}

/// How an assumed volume stands, by what the watches show.
#[derive(PartialEq)]
enum VolumeState {
    Bound,
    /// The object shows our write, or the claim is bound to a volume that is still to be seen.
    Binding,
    /// The object is as it was, which it also seems to be until the watch shows our own write.
    Unchanged,
    Failed(String),
}

impl PendingVolumes {
    pub fn new(plan: VolumePlan, now: Instant) -> Self {
        Self { plan, until: now + TIMEOUT }
    }

    pub fn describe(&self) -> Text {
        let VolumePlan { node, volumes } = &self.plan;
        let claims = Vec::from_iter(volumes.iter().map(|it| it.claim.id.name.as_str())).join(", ");
        Text::message(format_args!("waiting for claims to be bound on node {node}: {claims}"))
    }

    pub fn is_done(&self, cluster: &Cluster) -> bool {
        self.states(cluster).all(|state| state == Bound)
    }

    /// The first volume, from this index on, whose object does not show a write.
    pub fn first_unwritten(&self, from: usize, cluster: &Cluster) -> Option<usize> {
        let mut rest = self.states(cluster).enumerate().skip(from);
        rest.find(|(_, state)| *state == Unchanged).map(|(index, _)| index)
    }

    /// Why the wait is in vain, if it is.
    pub fn failure(&self, pod: &Pod, cluster: &Cluster, now: Instant) -> Option<Text> {
        if let Some(Failed(why)) = self.states(cluster).find(|state| matches!(state, Failed(_))) {
            return Some(Text::message(why));
        }
        match cluster.unusable_claim(pod) {
            // A new volume may be seen later than the claim that names it.
            None | Some(UnusableClaimReason::NoVolume(_)) => {
                let why = || format!("gave up after 10 minutes of {}", self.describe());
                (self.until <= now && !self.is_done(cluster)).then(|| Text::message(why()))
            }
            Some(reason) => Some(reason.describe(pod)),
        }
    }

    pub fn write(&self, index: usize) -> Option<VolumeWrite> {
        let AssumedVolume { claim, volume } = self.plan.volumes.get(index)?;
        let (id, claim_uid) = (claim.id.clone(), claim.uid.clone());
        let Some(volume) = volume else {
            let (version, node) = (claim.version.clone(), self.plan.node.clone());
            return Some(VolumeWrite::SelectNode { claim: id, uid: claim_uid, version, node });
        };
        let (uid, version) = (volume.uid.clone(), volume.version.clone());
        let (volume, was_free) = (volume.name.clone(), volume.claim.is_none());
        Some(VolumeWrite::SetAside { volume, uid, version, claim: id, claim_uid, was_free })
    }

    fn states(&self, cluster: &Cluster) -> impl Iterator<Item = VolumeState> {
        self.plan.volumes.iter().map(|it| state(it, &self.plan.node, cluster.storage_objects()))
    }
}

/// Any version but the one that was assumed either shows our write, or will never get it.
fn state(assumed: &AssumedVolume, node: &NodeName, seen: &StorageObjects) -> VolumeState {
    let failed = |id: StorageId, how: &str| Failed(format!("{id} {how}"));
    let claim_id = || StorageId::Claim(assumed.claim.id.clone());
    let Some(claim) = seen.claim(&assumed.claim.id).filter(|it| it.uid == assumed.claim.uid) else {
        return failed(claim_id(), "has been deleted");
    };
    if let Some(name) = claim.bound_volume() {
        return if seen.volume(name).is_some() { Bound } else { Binding };
    }
    let Some(chosen) = &assumed.volume else {
        return match &claim.selected_node {
            Some(selected) if selected == node => Binding,
            Some(other) => failed(claim_id(), &format!("has been given node {other}")),
            None if claim.version == assumed.claim.version => Unchanged,
            None => failed(claim_id(), &format!("is not being provisioned for node {node}")),
        };
    };
    let ours = ClaimRef { id: claim.id.clone(), uid: Some(claim.uid.clone()) };
    let volume_id = || StorageId::Volume(chosen.name.clone());
    match seen.volume(&chosen.name).filter(|volume| volume.uid == chosen.uid) {
        None => failed(volume_id(), "has been deleted"),
        Some(volume) if volume.claim.as_ref() == Some(&ours) => Binding,
        Some(volume) if volume.version == chosen.version => Unchanged,
        Some(_) => failed(volume_id(), &format!("is not set aside for {}", claim_id())),
    }
}
