//! VolumeRestrictions, NodeVolumeLimits, VolumeBinding and VolumeZone, in that order.

use smallvec::{SmallVec, smallvec};

use super::needs::Needs;
use crate::model::{Node, Volume};

/// The labels that limit a volume to a zone or region, each with the newer label to read if a node lacks that one.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VolumeFilterReason {
    NotReady,
    Disk,
    ClaimInUse,
    Limit,
    Affinity,
    NoMatch,
    Capacity,
    NoVolume,
    Zone,
}

impl VolumeFilterReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotReady => "the pod's claims are not ready",
            Self::Disk => "node(s) had no available disk",
            Self::ClaimInUse => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            Self::Limit => "node(s) exceed max volume count",
            Self::Affinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoMatch => "node(s) didn't find available persistent volumes to bind",
            Self::Capacity => "node(s) did not have enough free storage",
            Self::NoVolume => {
                "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
            }
            Self::Zone => "node(s) had no available volume zone",
        }
    }
}

impl Needs<'_> {
    /// The reasons of the first filter that rejects the node.
    pub(in crate::fit) fn reasons(&self, node: &Node) -> SmallVec<[VolumeFilterReason; 2]> {
        if self.disks.iter().any(|disk| self.storage.usage.clashes(&node.name, disk)) {
            return smallvec![VolumeFilterReason::Disk];
        } else if self.has_claim_in_use {
            return smallvec![VolumeFilterReason::ClaimInUse];
        } else if self.exceed_a_limit(node) {
            return smallvec![VolumeFilterReason::Limit];
        }
        let of_bound = self.bound.iter().find_map(|bound| match bound.volume {
            Some(volume) => (!volume.reaches(node)).then_some(VolumeFilterReason::Affinity),
            None => Some(VolumeFilterReason::NoVolume),
        });
        let of_unbound = self.assume_volumes(node).err();
        let mut reasons = SmallVec::from_iter(of_bound.into_iter().chain(of_unbound));
        let zoned = self.bound.iter().filter(|bound| !bound.is_ephemeral);
        if reasons.is_empty() && !zoned.flat_map(|it| it.volume).all(|it| it.shares_zone(node)) {
            reasons.push(VolumeFilterReason::Zone);
        }
        reasons
    }

    fn exceed_a_limit(&self, node: &Node) -> bool {
        let (usage, node) = (&self.storage.usage, &node.name);
        self.devices.iter().any(|(driver, devices)| {
            self.storage.objects.limit(node, driver).is_some_and(|limit| {
                let new = devices.iter().filter(|device| !usage.is_used_on(node, device)).count();
                new > 0 && usage.devices_on(node, driver) + new > limit
            })
        })
    }
}

impl Volume {
    /// A node with no zone or region at all is taken to be in a cluster without zones.
    fn shares_zone(&self, node: &Node) -> bool {
        let agrees = |(key, newer): &(&str, &str)| {
            let Some(listed) = self.labels.get(key) else { return true };
            let own = node.labels.get(key).or(node.labels.get(newer));
            // Kubernetes ignores a list that has an empty entry.
            let mut zones = listed.as_str().split("__");
            zones.any(|zone| zone.is_empty() || own.is_some_and(|own| own.as_str() == zone))
        };
        ZONE_LABELS.iter().all(|(key, _)| node.labels.get(key).is_none())
            || ZONE_LABELS.iter().all(agrees)
    }
}
