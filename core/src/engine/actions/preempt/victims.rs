//! Which allocations can be victims, in what order, and how far a queue's guarantee protects them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::decision::VictimReason;
use crate::engine::filters::Filters;
use crate::engine::ledger::{Ledger, LimitChain, Queues, Record};
use crate::engine::pending::CandidateGroup;
use crate::engine::victim_cost::VictimCost;
use crate::model::{Amount, NodeName, QueuePath, ResourceName, Resources, Text};
use crate::si::{Allocation, Disruption, PodState};

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub allocation: &'a Arc<Allocation>,
    pub node: &'a NodeName,
    pub chain: &'a LimitChain,
    /// How many queues, from the leaf up, have their guarantee respected.
    pub guarded: usize,
    pub arrival: u64,
    pub reason: VictimReason,
    /// Without what it does to `gang`.
    cost: VictimCost,
    gang: Option<WholeGang<'a>>,
}

/// A gang that has at least as many members as it needs.
#[derive(Clone, Copy, PartialEq)]
struct WholeGang<'a> {
    name: &'a Text,
    members: usize,
    spare: usize,
}

/// Victims, with what they cost together.
#[derive(Clone, Default)]
pub struct Victims<'a> {
    /// Each with the cost of itself and those before it.
    taken: Vec<(Candidate<'a>, VictimCost)>,
    by_gang: BTreeMap<&'a Text, usize>,
}

impl<'a> Victims<'a> {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Candidate<'a>> + ExactSizeIterator {
        self.taken.iter().map(|(victim, _)| victim)
    }

    pub fn cost(&self) -> VictimCost {
        self.taken.last().map(|(_, cost)| *cost).unwrap_or_default()
    }

    /// As the eviction rate limit counts them.
    pub fn evictions(&self) -> usize {
        self.iter().filter(|it| it.reason != VictimReason::GivesWay).count()
    }

    pub fn cost_with(&self, more: &Candidate<'_>) -> VictimCost {
        let taken = more.gang.and_then(|gang| self.by_gang.get(gang.name));
        self.cost().plus(more.cost_after(taken.copied().unwrap_or(0)))
    }

    pub fn push(&mut self, victim: Candidate<'a>) {
        self.taken.push((victim, self.cost_with(&victim)));
        victim.gang.inspect(|gang| *self.by_gang.entry(gang.name).or_default() += 1);
    }

    pub fn pop(&mut self) -> Option<Candidate<'a>> {
        let (victim, _) = self.taken.pop()?;
        victim.gang.inspect(|gang| *self.by_gang.entry(gang.name).or_default() -= 1);
        Some(victim)
    }

    /// The gangs that they leave short.
    pub fn broken_gangs(&self) -> impl Iterator<Item = &'a Text> {
        let gangs = self.iter().filter_map(|victim| victim.gang);
        gangs.filter(|it| self.by_gang.get(it.name) > Some(&it.spare)).map(|it| it.name)
    }
}

impl<'a> FromIterator<Candidate<'a>> for Victims<'a> {
    fn from_iter<I: IntoIterator<Item = Candidate<'a>>>(candidates: I) -> Self {
        let mut victims = Self::default();
        candidates.into_iter().for_each(|victim| victims.push(victim));
        victims
    }
}

/// Asks what evicting each would mean, if those before it are evicted too.
pub fn weigh(candidates: &mut [Candidate<'_>], fit: &mut Filters<'_>) {
    let mut real =
        Vec::from_iter(candidates.iter_mut().filter(|it| it.reason != VictimReason::GivesWay));
    let keys = Vec::from_iter(real.iter().map(|it| it.allocation.key.clone()));
    // A budget that must hold is also charged for the victims of the gang's earlier members.
    let is_strict = real.iter().any(|it| it.has_strict_budget());
    let earlier = if is_strict { fit.assumed_removed() } else { Vec::new() };
    let is_unknown = is_strict && !fit.shim().knows_budgets();
    let all = [earlier.as_slice(), &keys].concat();
    let answers = if keys.is_empty() { Vec::new() } else { fit.disruptions(&all) };
    for (candidate, disruption) in real.iter_mut().zip(answers.into_iter().skip(earlier.len())) {
        match disruption {
            Disruption::Underway => **candidate = candidate.free(VictimReason::Terminating),
            _ if is_unknown && candidate.has_strict_budget() => candidate.cost.over_budget = 1,
            _ => candidate.cost.over_budget = (disruption == Disruption::OverBudget).into(),
        }
    }
}

/// The least cost first, and then the newest.
pub fn sort(candidates: &mut [Candidate<'_>], fit: &mut Filters<'_>) {
    candidates
        .sort_by_cached_key(|it| (it.cost_alone(), Reverse((it.allocation.created, it.arrival))));
    weigh(candidates, fit);
    candidates.sort_by_cached_key(Candidate::cost_alone);
}

impl<'a> Candidate<'a> {
    /// No kind of preemption takes a foreign pod, a DaemonSet's, or one that is taken already.
    pub fn of(
        record @ Record { allocation, arrival, owner, .. }: &'a Record,
        ledger: &Ledger,
    ) -> Option<Self> {
        let can_be_taken = record.is_active() && allocation.required_node.is_none();
        let (node, chain) = (record.node()?, &owner.as_ref().filter(|_| can_be_taken)?.chain);
        let gang = allocation.member_of.as_ref().map(|gang| {
            let members = ledger.members_of(&gang.name);
            Some(WholeGang {
                name: &gang.name,
                members,
                spare: members.checked_sub(gang.size as usize)?,
            })
        });
        let cost = VictimCost {
            originators: (allocation.is_originator && has_dependents(allocation, ledger)).into(),
            opted_out: (!allocation.allows_preemption).into(),
            highest_priority: Some(allocation.priority),
            stopped: gang.is_none().into(),
            pods: 1,
            sum_of_priorities: allocation.priority.into(),
            ..VictimCost::default()
        };
        let reason = if gang == Some(None) {
            VictimReason::GangIsShort
        } else {
            VictimReason::LowestPriority
        };
        let it = Self {
            allocation,
            node,
            chain,
            guarded: 0,
            arrival: *arrival,
            reason,
            cost,
            gang: gang.flatten(),
        };
        Some(if allocation.state == PodState::Terminating {
            it.free(VictimReason::Terminating)
        } else {
            it
        })
    }

    /// The same, unless its queue protects it: for its first while, or because it has opted out.
    pub fn to_evict(record: &'a Record, ledger: &Ledger) -> Option<Self> {
        Self::of(record, ledger).filter(|Self { allocation, chain, reason, .. }| {
            let runtime = chain.options.min_runtime.filter(|_| !allocation.is_placeholder);
            let is_young = runtime.is_some_and(|it| record.placed_at() + it > ledger.now());
            let opts_out =
                !allocation.allows_preemption && chain.options.has_strict_opt_out == Some(true);
            *reason == VictimReason::Terminating || !(is_young || opts_out)
        })
    }

    /// Once it has been [weighed](weigh): whether no budget that must hold forbids it.
    pub fn is_allowed(&self) -> bool {
        self.cost.over_budget == 0 || !self.has_strict_budget()
    }

    fn has_strict_budget(&self) -> bool {
        self.chain.options.has_strict_budgets == Some(true)
    }

    /// For one that does no work.
    pub fn free(self, reason: VictimReason) -> Self {
        let cost =
            VictimCost { pods: (reason == VictimReason::GivesWay).into(), ..VictimCost::default() };
        Self { reason, cost, gang: None, ..self }
    }

    /// As if the gangs for which `is_short` says so had lost a member already.
    pub fn given_that(self, is_short: impl Fn(&Text) -> bool) -> Self {
        Self { gang: self.gang.filter(|gang| !is_short(gang.name)), ..self }
    }

    pub fn guarded_by(self, guarded: usize) -> Self {
        Self { guarded, ..self }
    }

    pub fn cost_alone(&self) -> VictimCost {
        self.cost_after(0)
    }

    /// As the index has it. Only a budget that allows nothing counts, since that holds whichever others are taken.
    pub fn as_group(&self, fit: &Filters<'_>) -> CandidateGroup {
        let is_evicted = self.cost.highest_priority.is_some();
        let over_budget = (is_evicted && fit.shim().is_over_budget(&self.allocation.key)).into();
        let [alone, further] =
            [self.cost_alone(), self.cost].map(|it| VictimCost { over_budget, ..it });
        let [smallest, largest, total] = [(); 3].map(|()| self.allocation.resources.clone());
        CandidateGroup { alone, further, smallest, largest, total }
    }

    /// Whether a search gains nothing by trying the one in place of the other.
    pub fn is_like(&self, other: &Self) -> bool {
        let traits = |it: &Self| (it.cost, it.gang, it.node, &it.allocation.resources, it.chain);
        traits(self) == traits(other)
    }

    pub fn as_victim(&self) -> (Arc<Allocation>, VictimReason) {
        let is_protected = self.cost.protection() != VictimCost::default();
        (self.allocation.clone(), if is_protected { VictimReason::LastResort } else { self.reason })
    }

    /// What it adds, after this many other members of its gang.
    fn cost_after(&self, taken: usize) -> VictimCost {
        match self.gang {
            Some(gang) if taken < gang.spare => VictimCost { stopped: 1, ..self.cost },
            Some(gang) if taken == gang.spare => {
                VictimCost { broken_gangs: 1, stopped: gang.members - gang.spare, ..self.cost }
            }
            _ => self.cost,
        }
    }
}

fn has_dependents(first: &Allocation, ledger: &Ledger) -> bool {
    let application = first.application.as_ref().and_then(|id| ledger.applications().get(id));
    let others = application.into_iter().flat_map(|it| &it.keys).filter(|key| **key != first.key);
    others.filter_map(|key| ledger.allocations().get(key)).any(|other| {
        other.allocation.may_depend_on(first) && (other.node().is_none() || other.holds_a_slot())
    })
}

/// What the queues would use, without the victims chosen so far.
#[derive(Clone)]
pub struct QueueUsage<'a> {
    queues: &'a Queues,
    freed: BTreeMap<&'a QueuePath, Resources>,
}

impl<'a> QueueUsage<'a> {
    pub fn new(queues: &'a Queues) -> Self {
        Self { queues, freed: BTreeMap::new() }
    }

    pub fn get(&self, path: &QueuePath, resource: &ResourceName) -> Amount {
        let expected = self.queues.get(path).map_or(0, |queue| queue.expected(resource));
        expected - self.freed.get(path).map_or(0, |freed| freed.get(resource))
    }

    /// `amount` is negative to take it back.
    pub fn free(&mut self, leaf: &QueuePath, amount: &Resources) {
        for (path, _) in self.queues.lineage(leaf) {
            *self.freed.entry(path).or_default() += amount;
        }
    }

    /// `false` if the leaf can spare no pod of at least this size.
    pub fn may_spare(
        &self,
        leaf: &QueuePath,
        guarded: usize,
        size: &Resources,
        contended: &[ResourceName],
    ) -> bool {
        self.queues.lineage(leaf).take(guarded).all(|(path, queue)| {
            let mut guarantees = queue
                .policy
                .guaranteed
                .iter()
                .filter(|(it, _)| contended.contains(it) && size.get(it) > 0);
            guarantees.all(|(it, guarantee)| self.get(path, it) - size.get(it) >= *guarantee)
        })
    }

    /// Whether each guarded queue would still have its guarantee: of all that is contended, and of something at least.
    ///
    /// Asking for all of every resource would let a queue that uses little memory hold on to any number of cores.
    pub fn can_spare(&self, victim: &Candidate<'_>, contended: &[ResourceName]) -> bool {
        let size = &victim.allocation.resources;
        self.queues.lineage(&victim.chain.queue).take(victim.guarded).all(|(path, queue)| {
            let mut touched =
                queue.policy.guaranteed.iter().filter(|(name, _)| size.get(name) > 0).peekable();
            let is_kept = |(resource, guarantee): (&ResourceName, &Amount)| {
                self.get(path, resource) - size.get(resource) >= *guarantee
            };
            touched.peek().is_none() || touched.any(is_kept)
        }) && self.may_spare(&victim.chain.queue, victim.guarded, size, contended)
    }
}
