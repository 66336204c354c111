//! Which allocations can be victims, in what order, and how far a queue's guarantee protects them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::engine::Engine;
use crate::engine::allocations::{Fate, Record, Spot};
use crate::model::{Amount, NodeName, QueuePath, ResourceName, Resources};
use crate::si::{Allocation, AllocationKey, Disruption, Fit};

#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub allocation: &'a Allocation,
    pub node: &'a NodeName,
    pub leaf: &'a QueuePath,
    /// How many queues, from the leaf up, have their guarantee respected.
    pub guarded: usize,
    pub harm: Harm,
    arrival: u64,
}

/// What evictions do, the worst first. The least is preferred.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Harm {
    originators: usize,
    over_budget: usize,
    opted_out: usize,
    pub pods: usize,
}

impl Harm {
    /// Of these victims together.
    pub fn of(victims: &[Candidate<'_>], fit: &mut impl Fit) -> Self {
        each(victims, fit).fold(Self::default(), |sum, harm| Self {
            originators: sum.originators + harm.originators,
            over_budget: sum.over_budget + harm.over_budget,
            opted_out: sum.opted_out + harm.opted_out,
            pods: sum.pods + harm.pods,
        })
    }

    /// Whether it takes only pods that nothing speaks for.
    pub fn is_mild(self) -> bool {
        self == Self { pods: self.pods, ..Self::default() }
    }
}

fn each(victims: &[Candidate<'_>], fit: &mut impl Fit) -> impl Iterator<Item = Harm> {
    let keys: Vec<_> = victims.iter().map(|victim| victim.allocation.key.clone()).collect();
    let answers = if keys.is_empty() { Vec::new() } else { fit.disruptions(&keys) };
    let answers = answers.into_iter().chain(std::iter::repeat(Disruption::Allowed));
    victims.iter().zip(answers).map(|(victim, disruption)| match disruption {
        Disruption::Underway => Harm::default(),
        Disruption::Allowed | Disruption::OverBudget => Harm {
            originators: victim.allocation.is_originator.into(),
            over_budget: (disruption == Disruption::OverBudget).into(),
            opted_out: (!victim.allocation.allows_preemption).into(),
            pods: 1,
        },
    })
}

/// The least harm first, then the lowest priority, then the newest.
pub(super) fn sort(candidates: &mut [Candidate<'_>], fit: &mut impl Fit) {
    candidates.sort_by_key(|Candidate { allocation, arrival, .. }| {
        let Allocation { is_originator, allows_preemption, priority, created, .. } = **allocation;
        (is_originator, !allows_preemption, priority, Reverse((created, *arrival)))
    });
    let harms: Vec<_> = each(candidates, fit).collect();
    candidates.iter_mut().zip(harms).for_each(|(candidate, harm)| candidate.harm = harm);
    candidates.sort_by_key(|candidate| candidate.harm);
}

impl Engine {
    /// No kind of preemption takes a foreign pod, a DaemonSet's, or one that is taken already.
    pub(super) fn candidate(&self, key: &AllocationKey) -> Option<Candidate<'_>> {
        let Record { allocation, arrival, spot: Spot::Placed(node, Fate::Staying), .. } =
            self.record(key)?
        else {
            return None;
        };
        let owner = self.owner(allocation).filter(|_| allocation.required_node.is_none())?;
        let (leaf, harm) = (&owner.gate.queue, Harm::default());
        Some(Candidate { allocation, node, leaf, guarded: 0, harm, arrival: *arrival })
    }

    /// Among the queue's own applications.
    pub(super) fn candidates_in(&self, leaf: &QueuePath) -> impl Iterator<Item = Candidate<'_>> {
        let applications = self.queues.get(leaf).into_iter().flat_map(|leaf| &leaf.applications);
        let keys = applications.filter_map(|id| self.applications.get(id)).flat_map(|it| &it.keys);
        keys.filter_map(|key| self.candidate(key))
    }
}

/// What the queues would use, without the victims chosen so far.
#[derive(Clone)]
pub(super) struct Outlook<'a> {
    engine: &'a Engine,
    freed: BTreeMap<&'a QueuePath, Resources>,
}

impl<'a> Outlook<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, freed: BTreeMap::new() }
    }

    pub fn usage(&self, path: &QueuePath, resource: &ResourceName) -> Amount {
        let expected = self.engine.queues.get(path).map_or(0, |queue| queue.expected(resource));
        expected - self.freed.get(path).map_or(0, |freed| freed.get(resource))
    }

    /// `amount` is negative to take it back.
    pub fn free(&mut self, leaf: &QueuePath, amount: &Resources) {
        for (path, _) in self.engine.queues.lineage(leaf) {
            *self.freed.entry(path).or_default() += amount;
        }
    }

    /// Whether each guarded queue would still have its guarantee: of all that is contended, and of something at least.
    ///
    /// Asking for all of every resource would let a queue that uses little memory hold on to any number of cores.
    pub fn can_spare(&self, victim: &Candidate<'_>, contended: &[ResourceName]) -> bool {
        let size = &victim.allocation.resources;
        self.engine.queues.lineage(victim.leaf).take(victim.guarded).all(|(path, queue)| {
            let touched = || queue.policy.guaranteed.iter().filter(|(name, _)| size.get(name) > 0);
            let is_kept = |(resource, guarantee): (&ResourceName, &Amount)| {
                self.usage(path, resource) - size.get(resource) >= *guarantee
            };
            (touched().next().is_none() || touched().any(is_kept))
                && touched().filter(|(resource, _)| contended.contains(resource)).all(is_kept)
        })
    }
}
