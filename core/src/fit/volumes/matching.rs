//! Finds each unbound claim an existing volume on a node, or else checks that one can be made there.

use std::sync::Arc;

use super::VolumeFilterReason::{Capacity, NoMatch};
use super::needs::Needs;
use super::objects::HOST_LABEL;
use super::{AssumedVolume, Storage, VolumeFilterReason};
use crate::model::{Claim, Node, NodeName, Selector, StorageClass, Volume};

impl Needs<'_> {
    /// Chooses a volume for every unbound claim. Fails if one of the claims can get none on this node.
    pub fn assume_volumes(&self, node: &Node) -> Result<Vec<AssumedVolume>, VolumeFilterReason> {
        let storage = self.storage;
        let (mut to_provision, mut to_match) = (Vec::new(), Vec::new());
        for &(claim, class) in &self.unbound {
            match storage.selected_node(claim) {
                Some(selected) if *selected != node.name => return Err(NoMatch),
                Some(_) => to_provision.push((claim, class)),
                None => to_match.push((claim, class)),
            }
        }
        to_match.sort_by_key(|(claim, _)| claim.shape.size);
        let mut volumes = Vec::new();
        for (claim, class) in to_match {
            match storage.best_volume(claim, class, node, &volumes).cloned() {
                None => to_provision.push((claim, class)),
                volume => volumes.push(AssumedVolume { claim: claim.clone(), volume }),
            }
        }
        for (claim, class) in to_provision {
            storage.check_provisioning(claim, class, node)?;
            // Kubernetes accepts this node even if a volume that the node cannot reach is set aside for the claim. The
            // controller is about to bind the two, so the pod waits for that, and no second volume is provisioned.
            let volume =
                storage.own_volume(claim).filter(|_| storage.selected_node(claim).is_none());
            volumes.push(AssumedVolume { claim: claim.clone(), volume: volume.cloned() });
        }
        Ok(volumes)
    }
}

impl Storage {
    fn selected_node<'a>(&'a self, claim: &'a Claim) -> Option<&'a NodeName> {
        claim.selected_node.as_ref().or_else(|| self.assumed.node_of(&claim.id))
    }

    /// The volume that is assumed for the claim, or else one whose `claimRef` names it, preferably by UID.
    fn own_volume(&self, claim: &Claim) -> Option<&Arc<Volume>> {
        let assumed = self.assumed.volume_of(&claim.id).and_then(|it| self.objects.volume(it));
        let will_do =
            |volume: &&Arc<Volume>| !volume.is_anothers(claim) && volume.could_hold(claim);
        let is_only_named =
            |volume: &&Arc<Volume>| volume.claim.iter().all(|holder| holder.uid.is_none());
        let set_aside = || self.objects.set_aside_for(&claim.id).filter(will_do);
        assumed.filter(will_do).or_else(|| set_aside().min_by_key(is_only_named))
    }

    /// A volume that is set aside for the claim is the only one that it can get. Otherwise the smallest wins.
    fn best_volume(
        &self,
        claim: &Claim,
        class: &StorageClass,
        node: &Node,
        taken: &[AssumedVolume],
    ) -> Option<&Arc<Volume>> {
        if let Some(volume) = self.own_volume(claim) {
            return Some(volume).filter(|volume| volume.reaches(node));
        }
        let is_free = |volume: &Volume| {
            self.assumed.claim_of(&volume.name).is_none()
                && !taken.iter().flat_map(|it| &it.volume).any(|it| it.name == volume.name)
        };
        let smallest = |host| {
            let mut offers = self.objects.offers(&class.name, host, claim.shape.size);
            offers.find(|volume| volume.reaches(node) && volume.suits(claim) && is_free(volume))
        };
        let local = node.labels.get(HOST_LABEL).and_then(|host| smallest(Some(host)));
        local.into_iter().chain(smallest(None)).min_by_key(|it| (it.shape.size, &it.name))
    }

    /// Each claim is compared with the full reported capacity. Only the driver knows what a volume takes from that.
    fn check_provisioning(
        &self,
        claim: &Claim,
        class: &StorageClass,
        node: &Node,
    ) -> Result<(), VolumeFilterReason> {
        let provisioner = class.provisioner.as_ref().filter(|_| is_among(&class.nodes, node));
        let provisioner = provisioner.ok_or(NoMatch)?;
        let has_room = !self.objects.reports_capacity(provisioner)
            || self.objects.capacities(&class.name).any(|capacity| {
                capacity.largest >= Some(claim.shape.size)
                    && capacity.nodes.as_ref().is_some_and(|nodes| nodes.matches(&node.labels))
            });
        if has_room { Ok(()) } else { Err(Capacity) }
    }
}

impl Volume {
    pub(super) fn reaches(&self, node: &Node) -> bool {
        is_among(&self.nodes, node)
    }

    /// Whether it would be picked for the claim, if it were free and within reach.
    pub fn suits(&self, claim: &Claim) -> bool {
        self.could_hold(claim)
            && claim.selector.matches(&self.labels)
            && claim.shape.access_modes.iter().all(|mode| self.shape.access_modes.contains(mode))
    }

    /// The only checks that apply to a volume whose `claimRef` names the claim.
    pub fn could_hold(&self, claim: &Claim) -> bool {
        let (offered, wanted) = (&self.shape, &claim.shape);
        self.class == claim.class
            && offered.size >= wanted.size
            && offered.is_block == wanted.is_block
            && offered.attributes_class == wanted.attributes_class
            && !self.terminating
            && self.fault.is_none()
    }

    fn is_anothers(&self, claim: &Claim) -> bool {
        self.claim.as_ref().is_some_and(|holder| {
            holder.id != claim.id || holder.uid.as_ref().is_some_and(|uid| *uid != claim.uid)
        })
    }
}

fn is_among(nodes: &Option<Vec<Selector>>, node: &Node) -> bool {
    nodes.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(&node.labels)))
}
