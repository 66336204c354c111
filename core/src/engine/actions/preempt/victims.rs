//! Which allocations can be victims, in what order, and how far a queue's guarantee protects them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::bug::{Checked, OrBug};
use crate::engine::ledger::{Ledger, Queues, Record};
use crate::model::{Amount, NodeName, QueuePath, ResourceName, Resources};
use crate::si::{Allocation, Disruption, Fit};

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub allocation: &'a Arc<Allocation>,
    pub node: &'a NodeName,
    pub leaf: &'a QueuePath,
    /// How many queues, from the leaf up, have their guarantee respected.
    pub guarded: usize,
    pub cost: VictimCost,
    pub arrival: u64,
}

/// What evictions do, the worst first. The least is preferred.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimCost {
    originators: usize,
    over_budget: usize,
    opted_out: usize,
    pub pods: usize,
}

impl VictimCost {
    /// Of these victims together.
    pub fn of(victims: &[Candidate<'_>], fit: &mut dyn Fit) -> Self {
        each(victims, fit).fold(Self::default(), |sum, cost| Self {
            originators: sum.originators + cost.originators,
            over_budget: sum.over_budget + cost.over_budget,
            opted_out: sum.opted_out + cost.opted_out,
            pods: sum.pods + cost.pods,
        })
    }

    /// Whether it takes only pods that nothing speaks for.
    pub fn is_mild(self) -> bool {
        self == Self { pods: self.pods, ..Self::default() }
    }
}

fn each(victims: &[Candidate<'_>], fit: &mut dyn Fit) -> impl Iterator<Item = VictimCost> {
    let keys: Vec<_> = victims.iter().map(|victim| victim.allocation.key.clone()).collect();
    let answers = if keys.is_empty() { Vec::new() } else { fit.disruptions(&keys) };
    let answers = answers.into_iter().chain(std::iter::repeat(Disruption::Allowed));
    victims.iter().zip(answers).map(|(victim, disruption)| match disruption {
        Disruption::Underway => VictimCost::default(),
        Disruption::Allowed | Disruption::OverBudget => VictimCost {
            originators: victim.allocation.is_originator.into(),
            over_budget: (disruption == Disruption::OverBudget).into(),
            opted_out: (!victim.allocation.allows_preemption).into(),
            pods: 1,
        },
    })
}

/// The least cost first, then the lowest priority, then the newest.
pub fn sort(candidates: &mut [Candidate<'_>], fit: &mut dyn Fit) {
    candidates.sort_by_key(|Candidate { allocation, arrival, .. }| {
        let Allocation { is_originator, allows_preemption, priority, created, .. } = ***allocation;
        (is_originator, !allows_preemption, priority, Reverse((created, *arrival)))
    });
    let costs: Vec<_> = each(candidates, fit).collect();
    candidates.iter_mut().zip(costs).for_each(|(candidate, cost)| candidate.cost = cost);
    candidates.sort_by_key(|candidate| candidate.cost);
}

impl<'a> Candidate<'a> {
    /// No kind of preemption takes a foreign pod, a DaemonSet's, or one that is taken already.
    pub fn of(record @ Record { allocation, arrival, owner, .. }: &'a Record) -> Option<Self> {
        let can_be_taken = record.is_active() && allocation.required_node.is_none();
        let (node, leaf) = (record.node()?, &owner.as_ref().filter(|_| can_be_taken)?.chain.queue);
        let cost = VictimCost::default();
        Some(Self { allocation, node, leaf, guarded: 0, cost, arrival: *arrival })
    }

    /// Among the queue's own applications.
    pub fn all_in(leaf: &QueuePath, ledger: &'a Ledger) -> Checked<Vec<Self>> {
        let mut all = Vec::new();
        for id in &ledger.queues().get(leaf).or_bug()?.applications {
            for key in &ledger.applications().get(id).or_bug()?.keys {
                all.extend(Self::of(ledger.record(key)?));
            }
        }
        Ok(all)
    }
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

    /// Whether each guarded queue would still have its guarantee: of all that is contended, and of something at least.
    ///
    /// Asking for all of every resource would let a queue that uses little memory hold on to any number of cores.
    pub fn can_spare(&self, victim: &Candidate<'_>, contended: &[ResourceName]) -> bool {
        let size = &victim.allocation.resources;
        self.queues.lineage(victim.leaf).take(victim.guarded).all(|(path, queue)| {
            let touched = || queue.policy.guaranteed.iter().filter(|(name, _)| size.get(name) > 0);
            let is_kept = |(resource, guarantee): (&ResourceName, &Amount)| {
                self.get(path, resource) - size.get(resource) >= *guarantee
            };
            (touched().next().is_none() || touched().any(is_kept))
                && touched().filter(|(resource, _)| contended.contains(resource)).all(is_kept)
        })
    }
}
