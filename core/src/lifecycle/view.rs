//! The parts together, read-only: the facts for a pod's transition, and the answers to an engine's questions.

use std::collections::BTreeMap;
use std::time::Duration;

use super::link::{Link, Parts, Role};
use super::pods::{BlockReason, Facts, Phase, PodInfo, Ticket};
use super::removals::Removals;
use crate::fit::Cluster;
use crate::model::{Instant, NodeName, PodUid};
use crate::si::{AllocationKey, Disruption, DryRunChange, Fit, FitClass};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub now: Instant,
    pub from: Parts<'a>,
    pub link: &'a Link,
}

pub struct PodFacts<'a>(pub View<'a>, pub &'a PodInfo);

impl Facts for PodFacts<'_> {
    fn now(&self) -> Instant {
        self.0.now
    }

    fn cluster(&self) -> &Cluster {
        self.0.from.cache.cluster()
    }

    fn is_accepted(&self, node: &NodeName) -> bool {
        self.0.link.nodes().epoch(node, self.cluster()).is_some()
    }

    fn is_sent(&self, phase: &Phase) -> bool {
        self.0.link.is_sent(self.1, phase, self.0.from)
    }

    fn is_blocked_by(&self, reason: BlockReason) -> bool {
        use BlockReason::*;
        let Self(View { from, link, .. }, PodInfo { pod, removal, .. }) = self;
        let Some(own) = &pod.submission else { return false };
        match reason {
            Application => link.applications().epoch(&own.application).is_none(),
            Recovery => link.role() != Role::Leading,
            Storage if from.cache.unlisted_storage_for(pod).is_some() => true,
            Storage => self.cluster().unusable_claim(pod).is_some(),
            Gang => from.gangs.blocks(own, link.quirks().needs_gang_alone),
            PodGroup => from.pod_groups.blocks(pod),
            Removal => removal.is_some(),
            Ineligible | Namespace | BackOff(_) => false,
        }
    }

    fn awaits_permit(&self) -> bool {
        self.0.from.pod_groups.reserving(&self.1.pod).is_some()
    }

    fn is_victim(&self) -> bool {
        self.0.link.allocations().victim(self.1.key).is_some()
    }

    fn next_ticket(&self) -> Ticket {
        Ticket(self.0.from.pods.binds().next_serial())
    }

    fn next_backoff(&self) -> Duration {
        { self.1.backoff }.next_delay()
    }
}

struct Answers<'a> {
    view: View<'a>,
    removals: &'a Removals,
    /// The last one, kept because each question about a gang assumes one more member than the one before.
    dry_run: Option<ClusterDryRun>,
}

struct ClusterDryRun {
    changes: Vec<DryRunChange>,
    cluster: Cluster,
    /// Where each pod is in the dry run, once that differs from where it really is.
    moved: BTreeMap<PodUid, Option<NodeName>>,
}

pub fn fit<'a>(view: View<'a>, removals: &'a Removals) -> impl Fit {
    Answers { view, removals, dry_run: None }
}

impl Fit for Answers<'_> {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        changes: &[DryRunChange],
    ) -> Vec<NodeName> {
        let Parts { pods, cache, .. } = self.view.from;
        if changes.is_empty() {
            return cache.cluster().admitting(class, nodes);
        }
        self.dry_run.take_if(|run| !changes.starts_with(&run.changes));
        let new = |cluster| ClusterDryRun { changes: vec![], cluster, moved: BTreeMap::new() };
        let run = self.dry_run.get_or_insert_with(|| new(cache.cluster().clone()));
        for change in changes.iter().skip(run.changes.len()) {
            run.changes.push(change.clone());
            let (uid, to) = match change {
                DryRunChange::Placed { key, node } => (&key.pod, Some(node)),
                DryRunChange::Removed { key } => (&key.pod, None),
            };
            // A remote engine may ask about a pod that is gone.
            let Some(info) = pods.find(uid) else { continue };
            let from = run.moved.insert(uid.clone(), to.cloned());
            if let Some(from) = from.as_ref().map_or(info.phase.node(), Option::as_ref) {
                // A question cannot warn. The same bug does when the pod really leaves.
                run.cluster.remove_pod(&info.pod, from).unwrap_or_else(|bug| bug.report(drop));
                run.cluster.set_plan(uid, None);
            }
            if let Some(to) = to {
                run.cluster.set_plan(uid, run.cluster.plan(&info.pod, to));
                run.cluster.add_pod(&info.pod, to);
            }
        }
        run.cluster.admitting(class, nodes)
    }

    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        let View { from, link, .. } = self.view;
        let staying = |key: &AllocationKey| {
            let PodInfo { key, pod, removal, .. } = from.pods.find(&key.pod)?.as_ref();
            let is_unwanted = removal.is_some() || link.allocations().victim(*key).is_some();
            (!(pod.terminating || pod.finished || is_unwanted)).then_some(pod.as_ref())
        };
        self.removals.disruptions().weigh(victims.iter().map(staying), from.cache)
    }
}
