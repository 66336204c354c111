//! The volume controller and the provisioner. They do one thing at a time, on the API server's own objects.

use alicorn_core::model::{Claim, ClaimRef, NodeName, Volume, VolumeName};

use super::ApiServer;
use super::objects::node_name;
use super::storage::on_host;
use crate::history::{Mishap, Slot};
use crate::journal::{Journal, Situation};

/// Generated moves name no volume from here on.
const FIRST_PROVISIONED: Slot = 8;

enum Chore {
    /// The claim's volume is gone, or is another's.
    Lose(Slot),
    Bind(Slot, VolumeName),
    /// The claim that the volume is set aside for has got another.
    Free(Slot),
    Provision(Slot, Box<Claim>, NodeName),
}

impl ApiServer {
    pub fn controller_has_work(&self) -> bool {
        self.next_chore().is_some()
    }

    pub fn run_controller(&mut self, journal: &mut Journal) {
        match self.next_chore() {
            Some(Chore::Lose(claim)) => self.edit_claim(claim, |claim| claim.lost = true),
            Some(Chore::Bind(claim, volume)) => self.edit_claim(claim, |claim| {
                journal
                    .reach_if(claim.selected_node.is_none(), Situation::ClaimGetsAnExistingVolume);
                (claim.volume, claim.bind_completed) = (Some(volume), true);
            }),
            Some(Chore::Free(volume)) => {
                self.edit_volume(volume, |volume| (volume.claim, volume.available) = (None, true));
            }
            Some(Chore::Provision(slot, claim, node)) => {
                self.provision(slot, &claim, node, journal)
            }
            None => {}
        }
    }

    fn next_chore(&self) -> Option<Chore> {
        self.storage.claims().filter(|(_, claim)| !claim.lost).find_map(|(slot, claim)| {
            let is_its = |volume: &Volume| {
                volume.claim.as_ref().is_some_and(|it| it.uid.as_ref() == Some(&claim.uid))
            };
            let own = || self.storage.volumes().filter(|(_, volume)| is_its(volume));
            match (&claim.volume, own().next()) {
                (Some(name), _) if own().all(|(_, it)| it.name != *name) => Some(Chore::Lose(slot)),
                (Some(name), _) => {
                    own().find(|(_, it)| it.name != *name).map(|it| Chore::Free(it.0))
                }
                (None, Some((_, volume))) => Some(Chore::Bind(slot, volume.name.clone())),
                (None, None) => {
                    Some(Chore::Provision(slot, claim.clone().into(), claim.selected_node.clone()?))
                }
            }
        })
    }

    fn provision(&mut self, slot: Slot, claim: &Claim, selected: NodeName, journal: &mut Journal) {
        let node = match self.storage.mishaps.pop_front() {
            Some(Mishap::Reschedule) => None,
            Some(Mishap::Elsewhere(node)) => Some(node_name(node)),
            None => self.nodes.values().any(|node| node.name == selected).then_some(selected),
        };
        let is_unused = |slot: &Slot| self.storage.volumes().all(|(taken, _)| taken != *slot);
        let Some((node, unused)) = node.zip((FIRST_PROVISIONED..=Slot::MAX).find(is_unused)) else {
            journal.reach(Situation::ProvisionerAsksForAnotherNode);
            return self.edit_claim(slot, |claim| claim.selected_node = None);
        };
        journal.reach(Situation::VolumeIsProvisioned);
        self.create_volume(unused, |volume| {
            (volume.class, volume.shape) = (claim.class.clone(), claim.shape.clone());
            volume.nodes = Some(vec![on_host(node.as_str())]);
            volume.claim = Some(ClaimRef { id: claim.id.clone(), uid: Some(claim.uid.clone()) });
        });
    }
}
