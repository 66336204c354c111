//! The parts together, read-only: the facts for a pod's transition, and the answers to an engine's questions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use im::OrdSet;

use super::link::{Link, Parts, Role};
use super::pods::{AssumedDevices, BlockReason, Facts, Phase, PodInfo, Pods, Ticket};
use super::removals::Removals;
use crate::event::Kind;
use crate::fit::{Cluster, DevicePlan, VolumePlan};
use crate::model::{Instant, NodeName, Pod, PodUid, ResourceName, Resources, Text};
use crate::si::{AllocationKey, Assumed, Disruption, DryRunChange, Fit, FitClass, LocalFit, Score};

/// A dry run that is asked about more classes than this makes every change.
const FEW_CLASSES: usize = 4;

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
            Queue => from.pod_groups.withholds_queue(pod),
            Application => link.applications().epoch(&own.application).is_none(),
            Recovery => link.role() != Role::Leading || pod.is_withheld,
            Storage if from.cache.unlisted_storage_for(pod).is_some() => true,
            Storage => self.cluster().unusable_claim(pod).is_some(),
            Devices if !pod.needs_resource_claims() => false,
            Devices if from.cache.unlisted_devices().is_some() => true,
            Devices => self.cluster().devices().unusable_claim(pod).is_some(),
            Gang => from.gangs.blocks(own, link.quirks().needs_gang_alone),
            PodGroup => from.pod_groups.blocks(pod),
            Removal => removal.is_some(),
            Ineligible | Namespace | BackOff(_) => false,
        }
    }

    fn awaits_permit(&self) -> bool {
        self.0.from.awaited_gang(&self.1.pod).is_some()
    }

    fn is_victim(&self) -> bool {
        self.0.link.allocations().victim(self.1.key).is_some()
    }

    fn devices(&self) -> &AssumedDevices {
        &self.1.devices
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
    /// The last one, kept because each question about a gang or a victim differs little from the one before.
    dry_run: Option<ClusterDryRun>,
    /// The one before that, if only one of the two is [at best](Assumed::is_at_best).
    other_dry_run: Option<ClusterDryRun>,
    is_at_best: bool,
}

#[derive(Default)]
struct ClusterDryRun {
    cluster: Cluster,
    /// Those that it has been asked about. It leaves out the changes that bear on none of them.
    classes: Vec<FitClass>,
    changes: Vec<DryRunChange>,
    /// For each change, the move that takes it back. `None` if it made no difference.
    undo: Vec<Option<(Arc<Pod>, Seat)>>,
    /// Where each pod is in the dry run, once that may differ from where it really is.
    moved: BTreeMap<PodUid, Option<NodeName>>,
}

/// A pod's node, with the volumes and devices that are assumed for it there.
type Seat = Option<(NodeName, Option<VolumePlan>, Option<Arc<DevicePlan>>)>;

impl ClusterDryRun {
    /// Takes back only as much of the last question as this one does not share.
    fn assume(&mut self, class: FitClass, Assumed { parts, same, .. }: Assumed<'_>, pods: &Pods) {
        let changes = parts.iter().copied().flatten();
        let further = self.changes.iter().skip(same).zip(changes.clone().skip(same));
        let mut shared = same + further.take_while(|(was, is)| was == is).count();
        if self.classes.len() <= FEW_CLASSES && !self.classes.contains(&class) {
            self.classes.push(class);
            shared = 0;
        }
        self.changes.truncate(shared);
        for (pod, seat) in self.undo.split_off(shared).into_iter().rev().flatten() {
            self.unseat(&pod, None);
            self.seat(&pod, seat);
        }
        for change in changes.skip(shared) {
            let (uid, to) = match change {
                DryRunChange::Placed { key, node } => (&key.pod, Some(node)),
                DryRunChange::Removed { key } => (&key.pod, None),
            };
            // A remote engine may ask about a pod that is gone.
            let info = pods.find(uid).filter(|it| {
                self.classes.len() > FEW_CLASSES
                    || self.classes.iter().any(|class| self.cluster.affects(&it.pod, *class))
            });
            let undo = info.map(|it| (it.pod.clone(), self.unseat(&it.pod, it.phase.node())));
            if let Some(((pod, _), to)) = undo.as_ref().zip(to) {
                let devices = self.cluster.plan_devices(pod, to, Default::default()).map(Arc::new);
                self.seat(pod, Some((to.clone(), self.cluster.plan(pod, to), devices)));
            }
            self.changes.push(change.clone());
            self.undo.push(undo);
        }
    }

    fn unseat(&mut self, pod: &Pod, real_node: Option<&NodeName>) -> Seat {
        let node =
            self.moved.insert(pod.uid.clone(), None).unwrap_or_else(|| real_node.cloned())?;
        let plan = self.cluster.plans().get(&pod.uid).cloned();
        // A question cannot warn. The same bug does when the pod really leaves.
        self.cluster.remove_pod(pod, &node).unwrap_or_else(|bug| bug.report(drop));
        self.cluster.set_plan(&pod.uid, None);
        let devices = self.cluster.devices().plan_of(&pod.uid).cloned();
        self.cluster.devices_mut().release(pod);
        Some((node, plan, devices))
    }

    fn seat(&mut self, pod: &Arc<Pod>, seat: Seat) {
        if let Some((node, plan, devices)) = seat {
            self.cluster.devices_mut().hold(pod, devices);
            self.cluster.set_plan(&pod.uid, plan);
            self.cluster.add_pod(pod, &node);
            self.moved.insert(pod.uid.clone(), Some(node));
        }
    }
}

pub fn fit<'a>(view: View<'a>, removals: &'a Removals) -> impl LocalFit {
    Answers { view, removals, dry_run: None, other_dry_run: None, is_at_best: false }
}

impl Answers<'_> {
    fn after(&mut self, class: FitClass, mut changes: Assumed<'_>) -> &Cluster {
        let Parts { pods, cache, .. } = self.view.from;
        if std::mem::replace(&mut self.is_at_best, changes.is_at_best) != changes.is_at_best {
            std::mem::swap(&mut self.dry_run, &mut self.other_dry_run);
            changes.same = 0;
        }
        let new = || {
            let mut cluster = cache.cluster().clone();
            cluster.devices_mut().set_at_best(changes.is_at_best);
            ClusterDryRun { cluster, ..Default::default() }
        };
        let run = self.dry_run.get_or_insert_with(new);
        run.assume(class, changes, pods);
        &run.cluster
    }
}

impl Fit for Answers<'_> {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        changes: &[DryRunChange],
    ) -> Vec<NodeName> {
        if changes.is_empty() {
            return self.view.from.cache.cluster().admitting(class, nodes);
        }
        self.admitting_after(
            class,
            nodes,
            Assumed { parts: &[changes], same: 0, is_at_best: false },
        )
    }

    fn is_inert(&mut self, class: FitClass) -> bool {
        self.view.from.cache.cluster().is_inert(class)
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

impl LocalFit for Answers<'_> {
    fn may_prefer(&self, class: FitClass) -> bool {
        self.view.from.cache.cluster().may_prefer(class)
    }

    fn preferred_nodes(&self, class: FitClass) -> Option<Vec<&OrdSet<NodeName>>> {
        self.view.from.cache.cluster().preferred_nodes(class)
    }

    fn device_resources(&self, node: &NodeName, demand: &Resources) -> BTreeSet<ResourceName> {
        self.view.from.cache.cluster().device_resources(node, demand)
    }

    fn takes_more(
        &mut self,
        class: FitClass,
        node: &NodeName,
        asked: &Resources,
        changes: Assumed<'_>,
    ) -> bool {
        self.after(class, changes).takes_more(class, node, asked)
    }

    fn has_claims(&self) -> bool {
        self.view.from.cache.cluster().devices().has_claims()
    }

    fn scores(
        &mut self,
        (ask, class): (&AllocationKey, FitClass),
        nodes: &[NodeName],
        changes: Assumed<'_>,
    ) -> Vec<Score> {
        let Parts { pods, cache, .. } = self.view.from;
        let cluster =
            if changes.parts.is_empty() { cache.cluster() } else { self.after(class, changes) };
        let scores = pods.find(&ask.pod).map(|it| cluster.scores(&it.pod, class, nodes));
        scores.unwrap_or_else(|| vec![Score::EQUAL; nodes.len()])
    }

    fn pool(&self, class: FitClass, most: usize) -> Option<BTreeSet<NodeName>> {
        self.view.from.cache.cluster().pool(class, most)
    }

    fn admitting_after(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        changes: Assumed<'_>,
    ) -> Vec<NodeName> {
        self.after(class, changes).admitting(class, nodes)
    }

    fn near(
        &mut self,
        class: FitClass,
        most: usize,
        changes: Assumed<'_>,
    ) -> Option<BTreeSet<NodeName>> {
        self.after(class, changes).near(class, most)
    }

    fn topology_levels(&self, class: FitClass) -> Vec<Text> {
        self.view.from.cache.cluster().topology_levels(class)
    }

    fn node_label(&self, node: &NodeName, key: &Text) -> Option<&Text> {
        self.view.from.cache.cluster().node(node)?.labels.get(key.as_str())
    }

    fn is_affected_on(&self, class: FitClass, node: &NodeName) -> bool {
        self.view.from.cache.cluster().is_affected_on(class, node)
    }

    fn is_in_pool(&self, class: FitClass, node: &NodeName) -> bool {
        self.view.from.cache.cluster().is_in_pool(class, node)
    }

    fn is_unaffected(&self, class: FitClass) -> bool {
        self.view.from.cache.cluster().is_unaffected(class)
    }

    fn is_over_budget(&self, victim: &AllocationKey) -> bool {
        let Parts { pods, cache, .. } = self.view.from;
        let pod = cache.policies().has_budgets().then(|| pods.find(&victim.pod)).flatten();
        pod.filter(|it| it.pod.node.is_some()).is_some_and(|it| {
            cache.policies().budgets_charged_for(&it.pod).any(|(it, _)| it.allowed == 0)
        })
    }

    fn knows_budgets(&self) -> bool {
        self.view.from.cache.lists().first_incomplete(&[Kind::Budgets]).is_none()
    }

    fn budget_changes(&self) -> u64 {
        self.view.from.cache.policies().budget_changes()
    }
}
