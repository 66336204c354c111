//! What others may read of the lifecycle.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::phase::Phase;
use super::{Lifecycle, SchedulingState};
use crate::fit::Cluster;
use crate::model::{NodeName, Pod, PodUid};
use crate::si::{AllocationKey, Disruption, DryRunChange, Fit, FitClass};

impl Lifecycle {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn fit(&self) -> Answers<'_> {
        Answers { lifecycle: self, trial: None }
    }

    pub fn pod(&self, uid: &PodUid) -> Option<&Arc<Pod>> {
        self.pods.find(uid).map(|(_, entry)| &entry.pod)
    }

    pub fn standing(&self, uid: &PodUid) -> Option<SchedulingState> {
        self.pods.find(uid).map(|(_, entry)| entry.phase.standing())
    }

    /// Whether pods may be waiting for their turn to be bound.
    pub fn has_pods_in_line(&self) -> bool {
        self.binds.has_line() || !self.cluster.plans().is_empty() || !self.pod_groups.is_empty()
    }

    pub fn standings(&self) -> impl Iterator<Item = (&Arc<Pod>, SchedulingState)> {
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
            && self.gangs.is_empty()
            && self.pod_groups.is_empty()
            && self.workloads.is_empty()
            && self.creations.is_empty()
            && self.dismissals.is_empty()
            && self.binds.is_empty()
            && self.writes.is_empty()
            && self.evictions.is_empty()
            && self.policies.is_empty()
            && self.agenda.is_empty()
            && self.summaries.is_empty()
    }
}

/// Answers an engine's questions.
pub(crate) struct Answers<'a> {
    lifecycle: &'a Lifecycle,
    /// The last one, kept because each question about a gang supposes one more member than the one before.
    trial: Option<Trial>,
}

/// A fork of the cluster.
struct Trial {
    supposed: Vec<DryRunChange>,
    cluster: Cluster,
    /// Where each pod is in the trial, once that differs from where it really is.
    moved: BTreeMap<PodUid, Option<NodeName>>,
}

impl Trial {
    fn suppose(&mut self, supposition: &DryRunChange, lifecycle: &Lifecycle) {
        self.supposed.push(supposition.clone());
        let (uid, to) = match supposition {
            DryRunChange::Placed { key, node } => (&key.pod, Some(node)),
            DryRunChange::Removed { key } => (&key.pod, None),
        };
        let Some((_, entry)) = lifecycle.pods.find(uid) else { return };
        let from = self.moved.insert(uid.clone(), to.cloned());
        if let Some(from) = from.as_ref().map_or(entry.phase.node(), Option::as_ref) {
            self.cluster.remove_pod(&entry.pod, from);
            self.cluster.set_plan(uid, None);
        }
        if let Some(to) = to {
            self.cluster.set_plan(uid, self.cluster.plan(&entry.pod, to));
            self.cluster.add_pod(&entry.pod, to);
        }
    }
}

impl Fit for Answers<'_> {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        supposing: &[DryRunChange],
    ) -> Vec<NodeName> {
        let cluster = &self.lifecycle.cluster;
        if supposing.is_empty() {
            return cluster.admitting(class, nodes);
        }
        self.trial.take_if(|trial| !supposing.starts_with(&trial.supposed));
        let trial = self.trial.get_or_insert_with(|| Trial {
            supposed: Vec::new(),
            cluster: cluster.clone(),
            moved: BTreeMap::new(),
        });
        for supposition in supposing.iter().skip(trial.supposed.len()) {
            trial.suppose(supposition, self.lifecycle);
        }
        trial.cluster.admitting(class, nodes)
    }

    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        self.lifecycle.weigh_victims(victims)
    }
}
