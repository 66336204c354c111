//! Compares the assumed volumes, and the writes to claims and volumes, with the checker's record.

use std::collections::BTreeMap;

use super::audit::Phases;
use super::record::{Record, is_live};
use super::{Verdict, require};
use crate::effect::VolumeWrite;
use crate::event::{Attempt, Kind};
use crate::fit::AssumedVolume;
use crate::lifecycle::SchedulingState;
use crate::model::{Claim, ClaimId, Pod, StorageId, StorageObject, Volume, VolumeName};
use crate::scheduler::State;

impl Record {
    fn claim(&self, id: &ClaimId) -> Option<&Claim> {
        match self.storage.get(&StorageId::Claim(id.clone()))? {
            StorageObject::Claim(claim) => Some(claim),
            _ => None,
        }
    }

    fn volume(&self, name: &VolumeName) -> Option<&Volume> {
        match self.storage.get(&StorageId::Volume(name.clone()))? {
            StorageObject::Volume(volume) => Some(volume),
            _ => None,
        }
    }
}

/// What a bind needs beyond the filters.
pub(super) fn check_bind(pod: &Pod, record: &Record) -> Verdict {
    let volumes = &pod.constraints.volumes;
    if !volumes.claims.is_empty() || !volumes.devices.is_empty() {
        record.check_lists(Kind::STORAGE)?;
    }
    for used in &volumes.claims {
        let is_bound = record.claim(&used.id).is_some_and(|claim| claim.bind_completed);
        require!(is_bound, EveryBindFits, "{} is bound before its claim {}", pod.uid, used.id);
    }
    Ok(())
}

pub(super) fn check_write(attempt: &Attempt, write: &VolumeWrite, record: &Record) -> Verdict {
    record.check_picture()?;
    record.check_lists(Kind::STORAGE)?;
    let (VolumeWrite::SetAside { claim: id, claim_uid, .. }
    | VolumeWrite::SelectNode { claim: id, uid: claim_uid, .. }) = write;
    let user = record.pods.get(&attempt.pod).filter(|pod| {
        let claims = &pod.constraints.volumes.claims;
        is_live(pod) && pod.node.is_none() && claims.iter().any(|used| used.id == *id)
    });
    require!(user.is_some(), AssumptionsAreExact, "no waiting pod needs {write:?}");
    user.iter().try_for_each(|pod| record.check_target(&pod.reference()))?;
    let claim = record.claim(id).filter(|claim| claim.uid == *claim_uid);
    require!(claim.is_some(), WritesNameAUid, "the claim of {write:?} is gone");
    let (is_current, is_free) = match write {
        VolumeWrite::SetAside { volume, uid, version, was_free, .. } => {
            let volume = record.volume(volume);
            let holder = volume.and_then(|volume| volume.claim.as_ref());
            (
                volume.is_some_and(|it| (&it.uid, &it.version) == (uid, version)),
                holder.map_or(*was_free, |it| !was_free && it.id == *id && it.uid.is_none()),
            )
        }
        VolumeWrite::SelectNode { version, .. } => (
            claim.is_some_and(|claim| claim.version == *version),
            claim.is_some_and(|claim| claim.selected_node.is_none()),
        ),
    };
    require!(is_current, WritesNameAUid, "{write:?} is not guarded by the version last seen");
    let is_unbound = claim.is_some_and(|claim| claim.volume.is_none());
    require!(is_free && is_unbound, NoVolumeIsPromisedTwice, "{write:?} overrides another choice");
    Ok(())
}

/// `is_idle`: the lifecycle has had time to act on the latest event.
pub(super) fn audit(state: &State, phases: &Phases, record: &Record, is_idle: bool) -> Verdict {
    let cluster = state.lifecycle.cluster();
    let mut assumed = BTreeMap::new();
    for (uid, plan) in cluster.plans() {
        let phase = phases.get(uid).map(|(_, phase)| phase);
        require!(
            phase == Some(&SchedulingState::Allocated(plan.node.clone())),
            AssumptionsAreExact,
            "volumes are assumed for {uid} on {}, and it is {phase:?}",
            plan.node
        );
        for AssumedVolume { claim, volume } in plan.volumes.iter() {
            let Some(name) = volume.as_ref().map(|volume| &volume.name) else { continue };
            let rival = assumed.insert(name, &claim.id).filter(|rival| **rival != claim.id);
            let seen = record.volume(name).and_then(|volume| Some(&volume.claim.as_ref()?.id));
            let id = &claim.id;
            let is_open = is_idle && record.claim(id).is_some_and(|it| !it.bind_completed);
            let rival = rival.or(seen.filter(|seen| is_open && *seen != id));
            require!(
                rival.is_none(),
                NoVolumeIsPromisedTwice,
                "{name} is assumed for {id} and to {rival:?}"
            );
        }
    }
    let withheld: BTreeMap<_, _> = cluster.withheld_volumes().collect();
    require!(
        withheld == assumed,
        AssumptionsAreExact,
        "{withheld:?} are withheld, for plans that assume {assumed:?}"
    );
    for (id, object) in &record.storage {
        let is_current = cluster.storage_objects().get(id) == Some(object);
        require!(is_current, AssumptionsAreExact, "{id} is not held as it was last seen");
    }
    Ok(())
}
