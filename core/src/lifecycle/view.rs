//! What others may read of the lifecycle.

use std::sync::Arc;

use super::phase::Phase;
use super::{Lifecycle, Standing};
use crate::fit::Cluster;
use crate::model::{NodeName, Pod, PodUid};
use crate::si::{AllocationKey, Disruption, Fit, FitClass, Supposition};

impl Lifecycle {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn pod(&self, uid: &PodUid) -> Option<&Arc<Pod>> {
        self.pods.find(uid).map(|(_, entry)| &entry.pod)
    }

    /// Whether pods wait for their turn to be bound.
    pub fn has_pods_in_line(&self) -> bool {
        self.binds.has_line() || !self.cluster.plans().is_empty()
    }

    pub fn standings(&self) -> impl Iterator<Item = (&Arc<Pod>, Standing)> {
        self.pods.iter().map(|(_, entry)| (&entry.pod, entry.phase.standing()))
    }

    /// The pods that the engine is finding a node for.
    pub fn asks(&self) -> impl Iterator<Item = (&Arc<Pod>, FitClass)> {
        self.pods.iter().filter_map(|(_, entry)| match entry.phase {
            Phase::Asked { class, .. } => Some((&entry.pod, class)),
            _ => None,
        })
    }

    pub fn is_vacant(&self) -> bool {
        let told = &self.told;
        let nothing_told = told.nodes.is_empty()
            && told.applications.is_empty()
            && told.pods.is_empty()
            && told.closed_for_recovery.is_empty();
        nothing_told
            && self.lists.is_empty()
            && self.cluster.is_vacant()
            && self.pods.is_empty()
            && self.members.is_empty()
            && self.binds.is_empty()
            && self.writes.is_empty()
            && self.evictions.is_empty()
            && self.policies.is_empty()
            && self.agenda.is_empty()
            && self.summaries.is_empty()
    }
}

impl Fit for &Lifecycle {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        supposing: &[Supposition],
    ) -> Vec<NodeName> {
        if supposing.is_empty() {
            return self.cluster.admitting(class, nodes);
        }
        let mut trial = self.cluster.clone();
        // Where each pod is in the trial, once that differs from where it really is.
        let mut moved = std::collections::BTreeMap::new();
        for supposition in supposing {
            let (uid, to) = match supposition {
                Supposition::Placed { key, node } => (&key.pod, Some(node)),
                Supposition::Removed { key } => (&key.pod, None),
            };
            let Some((_, entry)) = self.pods.find(uid) else { continue };
            if let Some(from) = moved.insert(uid, to).unwrap_or(entry.phase.node()) {
                trial.remove_pod(&entry.pod, from);
                trial.set_plan(uid, None);
            }
            if let Some(to) = to {
                trial.set_plan(uid, trial.plan(&entry.pod, to));
                trial.add_pod(&entry.pod, to);
            }
        }
        trial.admitting(class, nodes)
    }

    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        self.weigh_victims(victims)
    }
}
