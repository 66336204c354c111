//! The search for the node, and the victims, that make room for an ask at the least cost in the whole cluster.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::choice::Choice;
use super::index::merge_alike;
use super::node::{NodeDryRun, Quota};
use super::ranking::{FreeRoom, Ranking, least_cost};
use super::rate_limit::most_at_once;
use super::rights::{Grounds, Preemptor, Rights};
use super::victims::{self, Candidate, Victims};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, PreemptionReason};
use crate::engine::filters::{Filters, Pool};
use crate::engine::ledger::NodeRecord;
use crate::engine::pending::{AskClass, Holder, NodeCandidates};
use crate::engine::slice::{Pausable, Search, VictimProgress};
use crate::engine::victim_cost::VictimCost;
use crate::meter::Visit;
use crate::model::{NodeName, ResourceName, Resources};
use crate::si::{Allocation, PendingReason};

/// How often a search may go back on its choice of a victim: on one node, and on all together.
const RETREATS_ON_NODE: usize = 256;
const RETREATS: usize = 8192;
/// Once it has a plan, a search visits at most this many more nodes.
const FURTHER_NODES: usize = 1024;
/// A node counts as this many if its victims could only be fewer, and not less protected or of a lower priority.
const IF_ONLY_FEWER: usize = 16;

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

pub struct VictimSearch<'a, 'b> {
    of: Preemptor<'a, 'b>,
    /// What it and later members of its gang need on the same node.
    size: Resources,
    /// Of nodes that tie, the first from here on is taken.
    start: NodeName,
    /// This and the next: by the resources that the ask lacks.
    rights: BTreeMap<Vec<ResourceName>, Rc<Rights<'a, 'b>>>,
    everywhere: BTreeMap<Vec<ResourceName>, Rc<[Candidate<'a>]>>,
    retreats: usize,
}

impl<'a, 'b> VictimSearch<'a, 'b> {
    pub fn new(of: Preemptor<'a, 'b>, start: &NodeName) -> Self {
        let (rights, everywhere) = Default::default();
        Self {
            of,
            size: of.ask.resources.clone(),
            start: start.clone(),
            rights,
            everywhere,
            retreats: RETREATS,
        }
    }

    /// The victims are to make room for this much more, since one large victim may do for several members.
    pub fn and_for(self, besides: &Resources) -> Self {
        Self { size: self.size.plus(besides), ..self }
    }

    /// On any node. It stops early at a plan that costs no more than `least`.
    pub fn plan(mut self, least: VictimCost, fit: &mut Filters<'_>) -> Pausable<Option<Plan<'a>>> {
        if let Some(node) = &self.of.room.class.needs.required_node {
            return Ok(self.plan_on(node, fit)?);
        }
        let mut progress = match fit.slice.recall() {
            Some(Search::ForVictims(ask, progress)) if ask == self.of.ask.key => progress,
            _ => VictimProgress::default(),
        };
        let mut best =
            progress.best.as_ref().map(|node| self.plan_on(node, fit)).transpose()?.flatten();
        // The cluster has changed since the last slice, and the node that was best will not do any more.
        if best.is_none() && progress.best.is_some() {
            progress = VictimProgress::default();
        }
        let outcome = if progress.is_done {
            Ok(())
        } else {
            self.improve(&mut best, &mut progress, least, fit)
        };
        (progress.best, progress.is_done) =
            (best.as_ref().map(|it| it.node.clone()), outcome.is_ok());
        progress.visited = if progress.is_done { Default::default() } else { progress.visited };
        fit.slice.remember(Search::ForVictims(self.of.ask.key.clone(), progress));
        outcome.map(|()| best)
    }

    pub fn plan_on(&mut self, node: &NodeName, fit: &mut Filters<'_>) -> Checked<Option<Plan<'a>>> {
        self.cheaper_than(None, VictimCost::default(), node, fit)
    }

    /// The room on the node, all that the ask may take there, and the resources that it would take them for.
    pub fn offer(
        &mut self,
        name: &'a NodeName,
        node: &'a NodeRecord,
    ) -> Option<(Resources, Vec<Candidate<'a>>, Vec<ResourceName>)> {
        let (run, rights) = self.begin(name, node)?;
        let candidates = node.allocations.values().filter_map(|it| rights.candidate(it));
        Some((run.room, candidates.collect(), rights.contended.clone()))
    }

    /// The most that the ask could free on such a node, as far as the index tells, with victims of a lower rank.
    pub fn most_freed(&mut self, node: &NodeCandidates, below: Option<VictimCost>) -> Resources {
        let rights =
            self.rights_where(&self.size.beyond(&node.room).upper(&Quota::of(self.of.room).lack()));
        let groups =
            rights.groups(node).filter(|(it, _)| below.is_none_or(|below| it.alone.rank() < below));
        groups.fold(Resources::default(), |sum, (group, _)| sum.plus(&group.total))
    }

    /// Visits the nodes with the most promise first, until none that is left could do better.
    fn improve(
        &mut self,
        best: &mut Option<Plan<'a>>,
        progress: &mut VictimProgress,
        least: VictimCost,
        fit: &mut Filters<'_>,
    ) -> Pausable {
        let (room, quota) = (self.of.room, Quota::of(self.of.room));
        let (needs, over) = (&room.class.needs, quota.lack());
        if self.lacks_a_place_to_start() {
            return Ok(());
        }
        let Some(floor) = self.least_for(&quota, fit)? else { return Ok(()) };
        let cost = |best: &Option<Plan<'_>>| best.as_ref().map(|it| it.victims.cost());
        let is_enough =
            |best: &Option<Plan<'_>>| cost(best).is_some_and(|it| it <= least.max(floor));
        // Mostly the node that the last such ask got has as much to give again.
        let refuses = |node: &NodeName, fit: &mut Filters<'_>| {
            needs.class.is_some_and(|it| fit.refuses_in_any_case(it, node))
        };
        if least != VictimCost::default()
            && progress.visited.insert(self.start.clone()).is_none()
            && !refuses(&self.start, fit)
        {
            *best = self.plan_on(&self.start.clone(), fit)?;
            fit.slice.note_advance();
        }
        if is_enough(best) {
            return Ok(());
        }
        let most = room.ledger().nodes().len().div_ceil(8);
        let pool = Some(fit.near(needs.class, most)).filter(|it| it.nodes().is_some());
        let pool = pool.unwrap_or_else(|| needs.pool(most, fit));
        let mut nodes = self.ranking(&pool);
        while !is_enough(best)
            && let Some((bound, node)) = nodes.next(cost(best), |it| self.least_on(it, &over))
        {
            fit.slice.charge(Visit::Node, 1 + 2 * nodes.take_visited());
            if progress.visited.contains(node) || refuses(node, fit) {
                continue;
            } else if progress.spent >= FURTHER_NODES {
                break;
            }
            fit.slice.pause_if_over()?;
            let bound = bound.max(floor);
            progress.spent += cost(best)
                .map_or(0, |it| if it.rank() == bound.rank() { IF_ONLY_FEWER } else { 1 });
            *best = self.cheaper_than(cost(best), bound, node, fit)?.or(best.take());
            progress.visited.insert(node.clone());
            fit.slice.note_advance();
        }
        fit.slice.charge(Visit::Node, 2 * nodes.take_visited());
        Ok(())
    }

    fn ranking(&self, pool: &Pool) -> Ranking<'a> {
        let (ledger, only) = (self.of.room.ledger(), self.of.hints.victims.as_ref());
        let (index, size, takes_any) =
            (self.of.room.partition.pending().candidates(), self.size.clone(), only.is_none());
        let free = if index.may_have_room(&size) { FreeRoom::Possible } else { FreeRoom::Nowhere };
        let none = Pool::of([]);
        let pool = if takes_any || free == FreeRoom::Possible { pool } else { &none };
        let mut nodes = Ranking::new(index, pool, &self.start, free, move |node| {
            least_cost(node.all.as_ref().filter(|_| takes_any).as_slice(), &size.beyond(&node.room))
        });
        index.outdated().iter().filter(|_| !takes_any).for_each(|node| nodes.put_first(node));
        let victims =
            only.into_iter().flatten().filter_map(|key| ledger.allocations().get(key)?.node());
        victims.for_each(|node| nodes.put_first(node));
        nodes
    }

    /// `over` is what the ask lacks under its limits.
    fn least_on(&mut self, node: &NodeCandidates, over: &Resources) -> Option<VictimCost> {
        let lack = self.size.beyond(&node.room);
        if lack.is_zero() {
            return Some(VictimCost::default());
        }
        let rights = self.rights_where(&lack.upper(over));
        least_cost(
            &SmallVec::<[_; 8]>::from_iter(rights.groups(node).map(|(group, _)| group)),
            &lack,
        )
    }

    /// What it costs at least to get the quota, on whichever node.
    fn least_for(
        &mut self,
        quota: &Quota<'a>,
        fit: &mut Filters<'_>,
    ) -> Checked<Option<VictimCost>> {
        if !quota.is_short() {
            return Ok(Some(VictimCost::default()));
        }
        let rights = self.rights_where(&quota.lack());
        let groups = merge_alike(
            self.everywhere(&rights, quota, fit)?.iter().map(|it| (it.as_group(fit), ())),
        );
        Ok(least_cost(&Vec::from_iter(groups.iter().map(|(group, ())| group)), &quota.lack()))
    }

    /// No victim frees a place under `maxapplications`.
    fn lacks_a_place_to_start(&self) -> bool {
        let AskClass { chain, needs, .. } = self.of.room.class;
        let mut refusals =
            self.of.room.ledger().refusals(chain, &needs.resources, |_| Default::default());
        refusals.any(|(_, reason)| matches!(reason, PendingReason::Applications { .. }))
    }

    /// No plan on the node costs less than `least`.
    fn cheaper_than(
        &mut self,
        bound: Option<VictimCost>,
        least: VictimCost,
        node: &NodeName,
        fit: &mut Filters<'_>,
    ) -> Checked<Option<Plan<'a>>> {
        let found = self
            .of
            .room
            .ledger()
            .nodes()
            .get_key_value(node)
            .filter(|_| !self.lacks_a_place_to_start());
        let Some((name, node)) = found else { return Ok(None) };
        fit.slice.charge(Visit::Pod, 2 + node.allocations.len());
        let Some((run, rights)) = self.begin(name, node) else { return Ok(None) };
        let mut here =
            Vec::from_iter(node.allocations.values().filter_map(|it| rights.candidate(it)));
        let at_best =
            here.iter().fold(run.room.clone(), |room, it| room.plus(&it.allocation.resources));
        if !self.of.ask.resources.fits_in(&at_best) {
            return Ok(None);
        }
        victims::sort(&mut here, fit);
        here.retain(Candidate::is_allowed);
        let everywhere =
            run.quota.is_short().then(|| self.everywhere(&rights, &run.quota, fit)).transpose()?;
        let everywhere = everywhere.as_deref().unwrap_or_default();
        let allowed = self.retreats.min(RETREATS_ON_NODE);
        let mut left = allowed;
        let most =
            most_at_once(self.of.room.ledger()).filter(|_| self.of.grounds != Grounds::Report);
        let found =
            Choice { here: &here, everywhere, contended: &rights.contended, bound, least, most }
                .cheapest(run, &mut left, fit);
        self.retreats -= allowed - left;
        // Room that is free needs no nomination, unless a right gives it to the ask, or its gang needs all at once.
        let has_right = rights.scope.is_some() && self.of.grounds != Grounds::Priority;
        let may_be_free = has_right || self.of.room.gang.is_some();
        let Some(run) = found.filter(|run| may_be_free || run.victims.iter().len() > 0) else {
            return Ok(None);
        };
        // A budget is charged only for those that are really taken.
        let mut chosen = Vec::from_iter(run.victims.iter().copied());
        victims::weigh(&mut chosen, fit);
        if !chosen.iter().all(Candidate::is_allowed) {
            return Ok(None);
        }
        let plan = Plan { node: name, victims: chosen.into_iter().collect() };
        Ok(bound.is_none_or(|bound| plan.victims.cost() < bound).then_some(plan))
    }

    /// The node before any victim is taken, and the ask's rights there.
    fn begin(
        &mut self,
        name: &'a NodeName,
        node: &NodeRecord,
    ) -> Option<(NodeDryRun<'a>, Rc<Rights<'a, 'b>>)> {
        let (room, pending) = (self.of.room, self.of.room.partition.pending());
        let mut run = NodeDryRun::new(room, name, node)?;
        run.room -= &self.size.minus(&self.of.ask.resources);
        let respectful =
            (!pending.reservations().is_empty()).then(|| run.respecting(room, |_| true));
        let contended =
            if run.has_room() { respectful.as_ref().unwrap_or(&run) } else { &run }.lacking();
        let rights = self.rights(contended);
        let Some(scope) = &rights.scope else {
            // It needs no right of its own for free room, if its gang has one for what it really lacks.
            let passes = self.of.grounds == Grounds::Eviction && run.has_room();
            return Some((respectful.filter(|_| !passes).unwrap_or(run), rights));
        };
        if self.of.grounds == Grounds::Priority {
            let run = respectful.map_or_else(|| run.clone(), |it| run.without_free_room_of(&it));
            return Some((run, rights));
        }
        // Room that its victims free is its own. But it does not just take what is set aside under its own guarantee.
        let is_rival = |holder: &Holder| {
            pending
                .class_of(holder)
                .is_some_and(|it| !scope.prevails_over(&it.chain.queue, room.ledger().queues()))
        };
        let is_kept_out = self.of.grounds == Grounds::Right
            && respectful.is_some()
            && run.has_room()
            && !run.respecting(room, is_rival).has_room();
        (!is_kept_out).then_some((run, rights))
    }

    fn rights_where(&mut self, lack: &Resources) -> Rc<Rights<'a, 'b>> {
        let mut contended = Vec::from_iter(lack.iter().map(|(resource, _)| resource.clone()));
        contended.sort();
        self.rights(contended)
    }

    fn rights(&mut self, contended: Vec<ResourceName>) -> Rc<Rights<'a, 'b>> {
        self.rights
            .entry(contended)
            .or_insert_with_key(|it| Rights::new(self.of, it.clone()).into())
            .clone()
    }

    fn everywhere(
        &mut self,
        rights: &Rights<'a, 'b>,
        quota: &Quota<'a>,
        fit: &mut Filters<'_>,
    ) -> Checked<Rc<[Candidate<'a>]>> {
        if !self.everywhere.contains_key(&rights.contended) {
            self.everywhere.insert(
                rights.contended.clone(),
                rights.everywhere(quota, &self.start, fit)?.into(),
            );
        }
        self.everywhere.get(&rights.contended).cloned().or_bug()
    }
}
