//! Gets a placed pod's claims bound: find, assume, write, wait, and only then join the line for a bind.
//!
//! The plan is part of the pod's phase, and [`Lifecycle::put`] takes back what the old phase recorded. Every way out
//! is therefore the same rollback. It undoes memory alone: a write that has landed stays, and pins the pod.
//!
//! A write whose outcome is unknown needs no settling. It is guarded by the object's version, so of all the writes
//! that are decided on one version at most one lands, and the watch then shows which.

use std::time::Duration;

use im::OrdSet;

use super::phase::{Hold, Phase};
use super::pods::{Entry, PodKey};
use super::{Lifecycle, Readiness};
use crate::effect::{Effect, VolumeWrite};
use crate::event::{Attempt, WriteOutcome};
use crate::fit::{AssumedVolume, StorageObjects, UnusableClaimReason, VolumePlan};
use crate::model::{ClaimRef, Instant, NodeName, Pod, StorageId, Text};
use crate::si::FitClass;

/// How long a pod keeps its room while it waits for the volume controller and the provisioner.
const PATIENCE: Duration = Duration::from_secs(600);

/// Writes have a line and a bound of their own, so that they never take a bind's place.
#[derive(Clone, Default)]
pub(super) struct Writes {
    line: OrdSet<PodKey>,
    /// By serial number. A request counts until it is answered, even if its pod has moved on.
    in_flight: OrdSet<u64>,
    serials: u64,
}

#[derive(Clone, PartialEq)]
pub(super) struct Preparation {
    pub plan: VolumePlan,
    pub until: Instant,
    stage: Stage,
}

/// Pledges are written one at a time, and the first failure stops the rest.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Due { pledge: usize },
    Sent { pledge: usize, serial: u64 },
    Waiting,
}

/// How a pledge stands, by what the watches show.
#[derive(PartialEq)]
enum Outlook {
    Kept,
    /// The object bears our mark, or the claim is bound to a volume that is still to be seen.
    Underway,
    /// The object is as it was, which it also seems to be until the watch shows our own write.
    Unchanged,
    Broken(String),
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.line.is_empty() && self.in_flight.is_empty()
    }

    pub fn set_in_line(&mut self, key: PodKey, is_in_line: bool) {
        if is_in_line {
            self.line.insert(key);
        } else {
            self.line.remove(&key);
        }
    }
}

impl Preparation {
    pub fn is_due(&self) -> bool {
        matches!(self.stage, Stage::Due { .. })
    }

    pub fn describe(&self) -> Text {
        let VolumePlan { node, pledges } = &self.plan;
        let claims: Vec<_> = pledges.iter().map(|pledge| pledge.claim.id.name.as_str()).collect();
        let claims = claims.join(", ");
        Text::message(format_args!("waiting for claims to be bound on node {node}: {claims}"))
    }
}

impl Lifecycle {
    /// The phase of a pod that the engine has just placed, and that fits.
    pub(super) fn placed_phase(&mut self, pod: &Pod, class: FitClass, node: NodeName) -> Phase {
        // A list may have started since the engine was asked.
        if self.storage_hold(pod).is_some() {
            return Phase::Waiting(Hold::Storage);
        }
        let has_claims = !pod.constraints.volumes.claims.is_empty();
        match has_claims.then(|| self.cluster.plan(pod, &node)).flatten() {
            Some(plan) => {
                let stage = Stage::Due { pledge: 0 };
                let preparation = Preparation { plan, until: self.now + PATIENCE, stage };
                Phase::Preparing { class, preparation }
            }
            None => Phase::Allocated { class, node, ticket: self.binds.next_ticket() },
        }
    }

    /// Why the pod's wait for its volumes is in vain, if it is.
    pub(super) fn failed_preparation(&self, entry: &Entry) -> Option<Text> {
        let Phase::Preparing { preparation, .. } = &entry.phase else { return None };
        if entry.pod.node.is_some() || entry.pod.has_ended() {
            return None;
        }
        let mut is_over = true;
        for outlook in self.outlooks(&preparation.plan) {
            match outlook {
                Outlook::Broken(why) => return Some(Text::message(why)),
                outlook => is_over &= outlook == Outlook::Kept,
            }
        }
        match self.cluster.impediment(&entry.pod) {
            // A new volume may be seen later than the claim that names it.
            None | Some(UnusableClaimReason::NoVolume(_)) => {
                (!is_over && preparation.until <= self.now).then(|| {
                    Text::message(format_args!(
                        "gave up after 10 minutes of {}",
                        preparation.describe()
                    ))
                })
            }
            Some(impediment) => Some(impediment.describe(&entry.pod)),
        }
    }

    /// Moves on as far as the watches allow. The bind's own turn holds the pod against the cluster once more.
    pub(super) fn prepare(&mut self, class: FitClass, mut preparation: Preparation) -> Phase {
        let outlooks: Vec<_> = self.outlooks(&preparation.plan).collect();
        if outlooks.iter().all(|outlook| *outlook == Outlook::Kept) {
            let node = preparation.plan.node;
            return Phase::Allocated { class, node, ticket: self.binds.next_ticket() };
        }
        if let Stage::Due { pledge } = preparation.stage {
            let mut rest = outlooks.iter().enumerate().skip(pledge);
            let unwritten = rest.find(|(_, outlook)| **outlook == Outlook::Unchanged);
            preparation.stage =
                unwritten.map_or(Stage::Waiting, |(pledge, _)| Stage::Due { pledge });
        }
        Phase::Preparing { class, preparation }
    }

    pub(super) fn may_write(&self) -> bool {
        !self.writes.line.is_empty()
            && self.writes.in_flight.len() < self.limits.binds_in_flight
            && self.readiness() == Readiness::Ready
            && self.lists.first_incomplete_storage().is_none()
    }

    /// Serves the first pod in line. A write pins it to its node for good, so the fit is checked again first.
    pub(super) fn write(&mut self) {
        let Some(key) = self.writes.line.get_min().copied() else { return };
        let Some(mut entry) = self.pods.get(key).cloned() else { return };
        let Phase::Preparing { class, preparation } = &mut entry.phase else { return };
        let (Stage::Due { pledge }, node) = (preparation.stage, preparation.plan.node.clone())
        else {
            return;
        };
        if let Some(refusal) = self.cluster.refusal_of_assumed(&entry.pod, *class, &node) {
            return self.hand_back(key, entry, &node, refusal);
        }
        self.writes.serials += 1;
        let serial = self.writes.serials;
        self.writes.in_flight.insert(serial);
        self.outbox.extend(preparation.plan.pledges.get(pledge).map(|pledge| {
            Effect::WriteVolume {
                attempt: Attempt { pod: entry.pod.uid.clone(), serial },
                write: pledge.write(&node).into(),
            }
        }));
        preparation.stage = Stage::Sent { pledge, serial };
        self.settle(key, entry);
    }

    pub(super) fn write_answered(&mut self, attempt: &Attempt, outcome: WriteOutcome) {
        self.writes.in_flight.remove(&attempt.serial);
        let Some((key, entry)) = self.pods.find(&attempt.pod) else { return };
        let mut entry = entry.clone();
        let Phase::Preparing { preparation, .. } = &mut entry.phase else { return };
        let pledge = match preparation.stage {
            Stage::Sent { pledge, serial } if serial == attempt.serial => pledge,
            _ => return,
        };
        // Whatever the answer, the watch may have shown the mark already: ours, or that of a pod with the same claim.
        let is_unmarked = self.outlooks(&preparation.plan).nth(pledge) == Some(Outlook::Unchanged);
        match outcome {
            WriteOutcome::Failed(cause) if is_unmarked => {
                let why = Text::message(format_args!("the volume write failed: {cause}"));
                self.back_off(key, entry, why);
            }
            WriteOutcome::Written | WriteOutcome::Failed(_) => {
                preparation.stage = Stage::Due { pledge: pledge + 1 };
                self.settle(key, entry);
            }
        }
    }

    fn outlooks<'a>(&'a self, plan: &'a VolumePlan) -> impl Iterator<Item = Outlook> {
        plan.pledges.iter().map(|pledge| pledge.outlook(&plan.node, self.cluster.catalogue()))
    }
}

impl AssumedVolume {
    fn write(&self, node: &NodeName) -> VolumeWrite {
        let (claim, claim_uid) = (self.claim.id.clone(), self.claim.uid.clone());
        match &self.volume {
            Some(volume) => VolumeWrite::SetAside {
                volume: volume.name.clone(),
                uid: volume.uid.clone(),
                version: volume.version.clone(),
                claim,
                claim_uid,
                was_free: volume.claim.is_none(),
            },
            None => VolumeWrite::SelectNode {
                claim,
                uid: claim_uid,
                version: self.claim.version.clone(),
                node: node.clone(),
            },
        }
    }

    /// Any version but the one that the pledge was made on either has our mark, or will never get it from our write.
    fn outlook(&self, node: &NodeName, seen: &StorageObjects) -> Outlook {
        let broken = |id: StorageId, how: &str| Outlook::Broken(format!("{id} {how}"));
        let claim_id = || StorageId::Claim(self.claim.id.clone());
        let Some(claim) = seen.claim(&self.claim.id).filter(|it| it.uid == self.claim.uid) else {
            return broken(claim_id(), "has been deleted");
        };
        if let Some(name) = claim.bound_volume() {
            return if seen.volume(name).is_some() { Outlook::Kept } else { Outlook::Underway };
        }
        let Some(pledged) = &self.volume else {
            return match &claim.selected_node {
                Some(selected) if selected == node => Outlook::Underway,
                Some(other) => broken(claim_id(), &format!("has been given node {other}")),
                None if claim.version == self.claim.version => Outlook::Unchanged,
                None => broken(claim_id(), &format!("is not being provisioned for node {node}")),
            };
        };
        let mark = ClaimRef { id: claim.id.clone(), uid: Some(claim.uid.clone()) };
        let volume_id = || StorageId::Volume(pledged.name.clone());
        match seen.volume(&pledged.name).filter(|volume| volume.uid == pledged.uid) {
            None => broken(volume_id(), "has been deleted"),
            Some(volume) if volume.claim.as_ref() == Some(&mark) => Outlook::Underway,
            Some(volume) if volume.version == pledged.version => Outlook::Unchanged,
            Some(_) => broken(volume_id(), &format!("is not set aside for {}", claim_id())),
        }
    }
}
