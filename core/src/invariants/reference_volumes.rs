//! A second, naive implementation of the volume filters, over plain lists.

use std::collections::BTreeSet;

use super::reference::satisfies;
use crate::model::{
    Claim, ClaimId, ClaimUse, Device, Node, NodeName, Pod, Selector, StorageClass, StorageObject,
    Volume,
};

/// The objects of one kind.
macro_rules! all {
    ($store:expr, $kind:ident) => {
        $store.0.iter().filter_map(|object| match object {
            StorageObject::$kind(it) => Some(it.as_ref()),
            _ => None,
        })
    };
}

#[derive(Default)]
pub(super) struct Store<'a>(pub Vec<&'a StorageObject>);

impl Store<'_> {
    pub fn claim(&self, id: &ClaimId) -> Option<&Claim> {
        all!(self, Claim).find(|claim| claim.id == *id)
    }

    /// `placed` may hold the pod itself.
    pub fn objection(
        &self,
        pod: &Pod,
        node: &Node,
        placed: &[(&Pod, &NodeName)],
    ) -> Option<&'static str> {
        let own = &pod.constraints.volumes;
        if own.is_empty() {
            return None;
        }
        let Some(claims) = own.claims.iter().map(|it| self.usable(it)).collect::<Option<Vec<_>>>()
        else {
            return Some("a claim that is not ready");
        };
        let others = || placed.iter().filter(|(other, _)| other.uid != pod.uid);
        let neighbours: Vec<_> =
            others().filter(|(_, at)| **at == node.name).map(|(other, _)| *other).collect();
        let clashes = neighbours.iter().flat_map(|it| &it.constraints.volumes.disks).any(|taken| {
            let mut same = own.disks.iter().filter(|disk| disk.address == taken.address);
            same.any(|disk| !disk.read_only || !taken.read_only)
        });
        let has_claim_in_use = claims.iter().any(|claim| {
            let mut used = others().flat_map(|(other, _)| &other.constraints.volumes.claims);
            claim.shape.access_modes.contains(&"ReadWriteOncePod".into())
                && used.any(|used| used.id == claim.id)
        });
        let used = own.claims.iter().zip(&claims);
        let bound = Vec::from_iter(used.filter_map(|(used, it)| Some((used, self.volume_of(it)?))));
        let mut zoned = bound.iter().filter(|(used, _)| used.ephemeral_of.is_none());
        let filters = [
            ("a disk in use", !clashes),
            ("a ReadWriteOncePod claim in use", !has_claim_in_use),
            ("a volume limit", self.is_within_limits(pod, node, &neighbours)),
            ("a volume's node affinity", bound.iter().all(|(_, it)| admits(&it.nodes, node))),
            ("a claim that cannot be met", self.can_meet(&claims, node)),
            ("a volume's zone", zoned.all(|(_, volume)| is_in_zone(volume, node))),
        ];
        filters.into_iter().find(|(_, passes)| !passes).map(|(objection, _)| objection)
    }

    pub fn usable(&self, used: &ClaimUse) -> Option<&Claim> {
        let claim = self.claim(&used.id)?;
        let is_sound = if claim.volume.is_some() {
            let volume = self.volume_of(claim)?;
            claim.bind_completed && volume.fault.is_none() && volume.migrated_source.is_none()
        } else {
            let class = self.class_of(claim)?;
            class.waits_for_consumer
                && class.fault.is_none()
                && class.migrated_provisioner.is_none()
        };
        let is_own = used.ephemeral_of.iter().all(|pod| claim.owner.as_ref() == Some(pod));
        (is_sound && is_own && !claim.terminating && !claim.lost && claim.fault.is_none())
            .then_some(claim)
    }

    fn volume_of(&self, claim: &Claim) -> Option<&Volume> {
        all!(self, Volume).find(|volume| Some(&volume.name) == claim.volume.as_ref())
    }

    fn class_of(&self, claim: &Claim) -> Option<&StorageClass> {
        all!(self, Class).find(|class| Some(&class.name) == claim.class.as_ref())
    }

    fn devices(&self, pod: &Pod) -> BTreeSet<Device> {
        let volumes = &pod.constraints.volumes;
        let claimed = volumes.claims.iter().filter_map(|used| {
            let claim = self.claim(&used.id)?;
            let to_come = || {
                let driver = self.class_of(claim)?.provisioner.clone()?;
                Some(Device { driver, handle: format!("the volume of {}", claim.id).into() })
            };
            self.volume_of(claim).map_or_else(to_come, |volume| volume.device.clone())
        });
        claimed.chain(volumes.devices.iter().cloned()).collect()
    }

    fn is_within_limits(&self, pod: &Pod, node: &Node, neighbours: &[&Pod]) -> bool {
        let Some(csi) = all!(self, CsiNode).find(|csi| csi.name == node.name) else { return true };
        let mut taken: BTreeSet<_> = neighbours.iter().flat_map(|it| self.devices(it)).collect();
        let new: Vec<_> = self.devices(pod).difference(&taken).cloned().collect();
        for attachment in all!(self, Attachment).filter(|it| it.node == node.name) {
            let volume = all!(self, Volume).find(|it| Some(&it.name) == attachment.volume.as_ref());
            let native = volume.filter(|volume| volume.migrated_source.is_none());
            let device = native.and_then(|volume| volume.device.clone());
            taken.extend(device.map(|it| Device { driver: attachment.attacher.clone(), ..it }));
        }
        new.iter().all(|device| {
            let count = taken.iter().chain(&new).filter(|it| it.driver == device.driver).count();
            let mut limits = csi.limits.iter().filter(|(driver, _)| *driver == device.driver);
            csi.fault.is_none() && limits.all(|(_, limit)| count <= *limit as usize)
        })
    }

    fn can_meet(&self, claims: &[&Claim], node: &Node) -> bool {
        let mut unbound: Vec<_> = claims.iter().filter(|claim| claim.volume.is_none()).collect();
        unbound.sort_by_key(|claim| claim.shape.size);
        let mut left: Vec<_> = all!(self, Volume).collect();
        left.sort_by_key(|volume| match &volume.claim {
            Some(holder) if holder.uid.is_some() => (0, 0, &volume.name),
            Some(_) => (1, 0, &volume.name),
            None => (2, volume.shape.size, &volume.name),
        });
        unbound.into_iter().all(|claim| match &claim.selected_node {
            Some(selected) => *selected == node.name && self.can_provision(claim, node),
            None => {
                let first = left.iter().position(|volume| is_candidate(volume, claim, node));
                first.is_some_and(|first| admits(&left.remove(first).nodes, node))
                    || self.can_provision(claim, node)
            }
        })
    }

    fn can_provision(&self, claim: &Claim, node: &Node) -> bool {
        let Some(class) = self.class_of(claim) else { return false };
        let is_checked = all!(self, Driver)
            .any(|it| Some(&it.name) == class.provisioner.as_ref() && it.reports_capacity);
        let has_room = all!(self, Capacity).any(|capacity| {
            capacity.class == class.name
                && capacity.largest.is_some_and(|largest| largest >= claim.shape.size)
                && capacity.nodes.iter().any(|nodes| satisfies(&node.labels, nodes))
        });
        class.provisioner.is_some() && admits(&class.nodes, node) && (has_room || !is_checked)
    }
}

fn is_candidate(volume: &Volume, claim: &Claim, node: &Node) -> bool {
    let (offered, wanted) = (&volume.shape, &claim.shape);
    let is_open_to_it = match &volume.claim {
        Some(holder) => holder.id == claim.id && holder.uid.iter().all(|uid| *uid == claim.uid),
        None => {
            volume.available
                && admits(&volume.nodes, node)
                && satisfies(&volume.labels, &claim.selector)
                && wanted.access_modes.iter().all(|mode| offered.access_modes.contains(mode))
        }
    };
    is_open_to_it
        && (&volume.class, offered.is_block, &offered.attributes_class)
            == (&claim.class, wanted.is_block, &wanted.attributes_class)
        && offered.size >= wanted.size
        && !volume.terminating
        && volume.fault.is_none()
}

fn admits(terms: &Option<Vec<Selector>>, node: &Node) -> bool {
    terms.iter().all(|terms| terms.iter().any(|term| satisfies(&node.labels, term)))
}

fn is_in_zone(volume: &Volume, node: &Node) -> bool {
    let mut keys = Vec::new();
    for domain in ["topology.kubernetes.io", "failure-domain.beta.kubernetes.io"] {
        for level in ["zone", "region"] {
            keys.push((format!("{domain}/{level}"), format!("topology.kubernetes.io/{level}")));
        }
    }
    let is_zoned = keys.iter().any(|(key, _)| node.labels.get(key).is_some());
    keys.iter().filter(|_| is_zoned).all(|(key, newer)| {
        let own = node.labels.get(key).or(node.labels.get(newer));
        volume.labels.get(key).is_none_or(|listed| {
            let zones: Vec<_> = listed.as_str().split("__").collect();
            zones.contains(&"") || own.is_some_and(|own| zones.contains(&own.as_str()))
        })
    })
}
