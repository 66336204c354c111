//! The search for the node, and the victims, that make room for an ask at the least cost in the whole cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::choice::Choice;
use super::node::NodeDryRun;
use super::scope::VictimScope;
use super::victims::{self, Candidate, Victims};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, PreemptionReason, VictimReason};
use crate::engine::ledger::{NodeRecord, Record};
use crate::engine::pending::{AskClass, Holder};
use crate::engine::room::Room;
use crate::engine::victim_cost::VictimCost;
use crate::model::{NodeName, ResourceName, Resources, Text};
use crate::si::{Allocation, AllocationKey, Fit, PendingReason};

/// How often a search may go back on its choice of a victim: on one node, and on all together.
const RETREATS_ON_NODE: usize = 256;
const RETREATS: usize = 8192;

/// On what grounds the ask takes room.
#[derive(Clone, Copy, PartialEq)]
pub enum Grounds {
    /// It takes only from gangs that give way to it.
    Order,
    /// It has waited for its delay, and may also evict: within its guarantee, or as a DaemonSet's pod.
    Right,
    /// The same for a member of a gang that evicts in any case. No reservation is in its way.
    Eviction,
}

/// What the plan for a whole gang has settled beforehand.
#[derive(Default)]
pub struct Hints {
    /// Gangs that are taken to be short of members already.
    pub short: BTreeSet<Text>,
    /// No others are taken.
    pub victims: Option<BTreeSet<AllocationKey>>,
}

pub struct Plan<'a> {
    pub node: &'a NodeName,
    pub victims: Victims<'a>,
}

impl Plan<'_> {
    pub fn decision(&self, ask: &Arc<Allocation>, class: &AskClass) -> Decision {
        let reason =
            PreemptionReason::ForAsk(ask.clone(), class.chain.queue.clone(), self.node.clone());
        Decision::Preempt(self.victims.iter().map(Candidate::as_victim).collect(), reason)
    }
}

/// Whom the ask may take where it lacks certain resources.
struct Rights<'a> {
    scope: Option<VictimScope<'a>>,
    /// The gangs whose members give way to it.
    displaced: BTreeSet<&'a Text>,
    /// The candidates on all nodes, in order. Only an ask that lacks quota needs them.
    everywhere: Option<Vec<Candidate<'a>>>,
}

pub struct VictimSearch<'a, 'b> {
    room: &'b Room<'a>,
    ask: &'b Allocation,
    grounds: Grounds,
    hints: &'b Hints,
    rights: BTreeMap<Vec<ResourceName>, Rights<'a>>,
    retreats: usize,
    /// What later members of its gang need on the same node.
    besides: Resources,
}

impl<'a, 'b> VictimSearch<'a, 'b> {
    pub fn new(
        room: &'b Room<'a>,
        ask: &'b Allocation,
        grounds: Grounds,
        hints: &'b Hints,
    ) -> Self {
        Self {
            room,
            ask,
            grounds,
            hints,
            rights: BTreeMap::new(),
            retreats: RETREATS,
            besides: Resources::default(),
        }
    }

    /// The victims are to make room for this much more, since one large victim may do for several members.
    pub fn and_for(self, besides: Resources) -> Self {
        Self { besides, ..self }
    }

    /// Visits the nodes by name, from `start` on and around. It stops early at a plan that costs no more than `least`.
    pub fn plan(
        self,
        start: &NodeName,
        least: VictimCost,
        fit: &mut dyn Fit,
    ) -> Checked<Option<Plan<'a>>> {
        let all = self.room.ledger().nodes();
        match &self.room.class.needs.required_node {
            Some(node) => self.plan_among(all.get_key_value(node).into_iter(), least, fit),
            None => self.plan_among(
                all.range(start.clone()..).chain(all.range(..start.clone())),
                least,
                fit,
            ),
        }
    }

    pub fn plan_among(
        mut self,
        nodes: impl Iterator<Item = (&'a NodeName, &'a NodeRecord)>,
        least: VictimCost,
        fit: &mut dyn Fit,
    ) -> Checked<Option<Plan<'a>>> {
        let (ledger, class) = (self.room.ledger(), self.room.class);
        // No victim frees a place under `maxapplications`.
        let mut refusals =
            ledger.refusals(&class.chain, &class.needs.resources, |_| Default::default());
        if refusals.any(|(_, reason)| matches!(reason, PendingReason::Applications { .. })) {
            return Ok(None);
        }
        let mut best: Option<Plan<'a>> = None;
        for (name, node) in nodes {
            let bound = best.as_ref().map(|plan| plan.victims.cost());
            if bound.is_some_and(|bound| bound <= least) {
                break;
            }
            let Some(run) = self.on(name, node, bound, fit)? else { continue };
            // A budget is charged only for those that are really taken.
            let mut chosen = Vec::from_iter(run.victims.iter().copied());
            victims::weigh(&mut chosen, fit);
            let plan = Plan { node: name, victims: chosen.into_iter().collect() };
            if bound.is_none_or(|bound| plan.victims.cost() < bound) {
                best = Some(plan);
            }
        }
        Ok(best)
    }

    /// The room on the node, all that the ask may take there, and the resources that it would take them for.
    pub fn offer(
        &mut self,
        name: &'a NodeName,
        node: &'a NodeRecord,
    ) -> Option<(Resources, Vec<Candidate<'a>>, Vec<ResourceName>)> {
        let (run, contended) = self.start(name, node)?;
        Some((run.room.clone(), self.candidates_on(node, &run, &contended), contended))
    }

    fn on(
        &mut self,
        name: &'a NodeName,
        node: &'a NodeRecord,
        bound: Option<VictimCost>,
        fit: &mut dyn Fit,
    ) -> Checked<Option<NodeDryRun<'a>>> {
        let Some((run, contended)) = self.start(name, node) else { return Ok(None) };
        let mut here = self.candidates_on(node, &run, &contended);
        let Some(fewest) = run.fewest_of(&here) else { return Ok(None) };
        if fewest > 0 && bound.is_some_and(|bound| victims::least_cost(&here, fewest) >= bound) {
            return Ok(None);
        }
        victims::sort(&mut here, fit);
        if run.lacks_quota() && self.rights.get(&contended).or_bug()?.everywhere.is_none() {
            let all = self.all_candidates(self.rights.get(&contended).or_bug()?, fit)?;
            self.rights.get_mut(&contended).or_bug()?.everywhere = Some(all);
        }
        let everywhere =
            self.rights.get(&contended).or_bug()?.everywhere.as_deref().unwrap_or_default();
        let allowed = self.retreats.min(RETREATS_ON_NODE);
        let mut left = allowed;
        let found = Choice { here: &here, everywhere, contended: &contended, bound }
            .cheapest(run, &mut left, fit);
        self.retreats -= allowed - left;
        // Room that is free needs no nomination, unless a right gives it to the ask, or its gang needs all at once.
        let is_needless = |run: &NodeDryRun<'_>| {
            let has_right = self.rights.get(&contended).is_some_and(|it| it.scope.is_some());
            run.victims.iter().len() == 0 && !has_right && self.room.gang.is_none()
        };
        Ok(found.filter(|run| !is_needless(run)))
    }

    /// The node before any victim is taken, and the resources that the ask lacks there.
    fn start(
        &mut self,
        name: &'a NodeName,
        node: &NodeRecord,
    ) -> Option<(NodeDryRun<'a>, Vec<ResourceName>)> {
        let (room, pending) = (self.room, self.room.partition.pending());
        let mut run = NodeDryRun::new(room, name, node)?;
        run.room -= &self.besides;
        let respectful = if pending.reservations().is_empty() {
            None
        } else {
            Some(run.respecting(room, |_| true))
        };
        let contended =
            if run.has_room() { respectful.as_ref().unwrap_or(&run) } else { &run }.lacking();
        if !self.rights.contains_key(&contended) {
            self.rights.insert(contended.clone(), self.rights_for(&contended));
        }
        let Some(scope) = &self.rights.get(&contended)?.scope else {
            return Some((respectful.unwrap_or(run), contended));
        };
        // Room that its victims free is its own. But it does not just take what is set aside under its own guarantee.
        let is_rival = |holder: &Holder| {
            pending
                .class_of(holder)
                .is_some_and(|it| !scope.prevails_over(&it.chain.queue, room.ledger().queues()))
        };
        let is_kept_out = self.grounds == Grounds::Right
            && respectful.is_some()
            && run.has_room()
            && !run.respecting(room, is_rival).has_room();
        (!is_kept_out).then_some((run, contended))
    }

    fn rights_for(&self, lacking: &[ResourceName]) -> Rights<'a> {
        let (room, queues) = (self.room, self.room.ledger().queues());
        let scope = (self.grounds != Grounds::Order)
            .then(|| VictimScope::of(room, self.ask.priority, &self.ask.resources, lacking))
            .flatten();
        let gangs = room.partition.pending().gangs().partial().filter(|(name, gang)| {
            let leaf = gang.first_class().map(|class| &class.chain.queue);
            let prevails =
                scope.as_ref().zip(leaf).is_some_and(|(it, leaf)| it.prevails_over(leaf, queues));
            room.is_rival_of(name, gang)
                && (prevails || room.may_displace(&Holder::Gang((*name).clone()), gang))
        });
        Rights { displaced: gangs.map(|(name, _)| name).collect(), scope, everywhere: None }
    }

    fn candidates_on(
        &self,
        node: &'a NodeRecord,
        run: &NodeDryRun<'a>,
        contended: &[ResourceName],
    ) -> Vec<Candidate<'a>> {
        let Some(rights) = self.rights.get(contended) else { return Vec::new() };
        let here = node.allocations.values().filter_map(|record| self.candidate(record, rights));
        here.filter(|it| run.usage.can_spare(it, contended)).collect()
    }

    fn candidate(&self, record: &'a Record, rights: &Rights<'a>) -> Option<Candidate<'a>> {
        let (allocation, ledger) = (&record.allocation, self.room.ledger());
        self.hints.victims.as_ref().is_none_or(|only| only.contains(record.key())).then_some(())?;
        if allocation.gang.as_ref().is_some_and(|gang| rights.displaced.contains(&gang.name)) {
            return Some(Candidate::of(record, ledger)?.free(VictimReason::GivesWay));
        }
        // Taking a member of the ask's own gang would bring that no nearer to being whole.
        let is_own = self
            .ask
            .member_of
            .as_ref()
            .zip(allocation.member_of.as_ref())
            .is_some_and(|(a, b)| a.name == b.name);
        let scope = rights
            .scope
            .as_ref()
            .filter(|_| !is_own && !allocation.is_in_gang(&self.room.class.gang))?;
        Some(
            scope
                .includes(Candidate::of(record, ledger)?)?
                .given_that(|gang| self.hints.short.contains(gang)),
        )
    }

    fn all_candidates(
        &self,
        rights: &Rights<'a>,
        fit: &mut dyn Fit,
    ) -> Checked<Vec<Candidate<'a>>> {
        let (ledger, gangs) = (self.room.ledger(), self.room.partition.pending().gangs());
        let mut keys = BTreeSet::new();
        for name in &rights.displaced {
            keys.extend(gangs.named(name).or_bug()?.placed.keys());
        }
        for leaf in rights.scope.iter().flat_map(VictimScope::leaves) {
            for id in &ledger.queues().get(leaf).or_bug()?.applications {
                keys.extend(&ledger.applications().get(id).or_bug()?.keys);
            }
        }
        let mut all = Vec::new();
        for key in keys {
            all.extend(self.candidate(ledger.record(key)?, rights));
        }
        victims::sort(&mut all, fit);
        Ok(all)
    }
}
