//! Would the ask fit on one node, once the preemptions under way are over and these further victims have gone?

use super::victims::{Candidate, QueueUsage, Victims};
use crate::engine::dry_run;
use crate::engine::ledger::AllocationState::{Nominated, Placed};
use crate::engine::ledger::PlacedState::Preempted;
use crate::engine::ledger::{Limit, NodeRecord};
use crate::engine::pending::{AskClass, Holder, Place};
use crate::engine::room::Room;
use crate::model::{NodeName, ResourceName, Resources};
use crate::si::Fit;
use crate::sign::Sign;

/// A dry run of only what victims change. A search makes many of these for each node, so it must be cheap.
#[derive(Clone)]
pub struct NodeDryRun<'a> {
    class: &'a AskClass,
    pub node: &'a NodeName,
    pub room: Resources,
    /// What is taken under each of the ask's limits.
    taken: Vec<(&'a Limit, Resources)>,
    pub usage: QueueUsage<'a>,
    pub victims: Victims<'a>,
}

impl<'a> NodeDryRun<'a> {
    /// It takes no notice of reservations. `None` if the ask may not use the node.
    pub fn new(of: &Room<'a>, node: &'a NodeName, record: &NodeRecord) -> Option<Self> {
        let (class, ledger) = (of.class, of.ledger());
        class.needs.may_use(node, record).then_some(())?;
        let mut room = record.available().minus(&of.foreign_nominees_on(record));
        for other in record.allocations.values().chain(record.nominated.values()) {
            match other.state {
                Placed(_, Preempted(..)) => room += &other.allocation.resources,
                Nominated(_) => room -= &other.allocation.resources,
                _ => {}
            }
        }
        let expected = |limit| ledger.tracker(limit).map(|it| it.taken().minus(&it.preempting));
        let taken = class.chain.limits.iter().map(|it| (it, expected(it).unwrap_or_default()));
        let (usage, victims) = (QueueUsage::new(ledger.queues()), Victims::default());
        Some(Self { class, node, room, taken: taken.collect(), usage, victims })
    }

    /// Without the room that is set aside for those of the holders that it does not pass, and that `count`.
    pub fn respecting(&self, of: &Room<'_>, counts: impl Fn(&Holder) -> bool) -> Self {
        let held_at = |place| {
            let holds = of.respected_at(place).filter(|(holder, _)| counts(holder));
            holds.fold(Resources::default(), |sum, (_, demand)| sum.plus(&demand.resources))
        };
        let mut run = self.clone();
        run.room -= &held_at(Place::Node(self.node.clone()));
        run.taken
            .iter_mut()
            .for_each(|(limit, taken)| *taken += &held_at(Place::Limit((*limit).clone())));
        run
    }

    pub fn take(&mut self, victim: Candidate<'a>) {
        self.free(&victim, Sign::Added);
        self.victims.push(victim);
    }

    pub fn put_back(&mut self) {
        self.victims.pop().inspect(|victim| self.free(victim, Sign::Removed));
    }

    pub fn without(&self, victim: &Candidate<'a>) -> Self {
        let mut run = self.clone();
        run.free(victim, Sign::Removed);
        let others =
            self.victims.iter().filter(|other| other.allocation.key != victim.allocation.key);
        Self { victims: others.copied().collect(), ..run }
    }

    pub fn has(&self, victim: &Candidate<'_>) -> bool {
        self.victims.iter().any(|other| other.arrival == victim.arrival)
    }

    pub fn has_room(&self) -> bool {
        self.has_room_on_node() && !self.lacks_quota()
    }

    pub fn lacks_quota(&self) -> bool {
        self.lacking_under_limits().next().is_some()
    }

    pub fn has_room_on_node(&self) -> bool {
        self.class.needs.resources.fits_in(&self.room)
    }

    /// In order, and each once.
    pub fn lacking(&self) -> Vec<ResourceName> {
        let under_limits = self.lacking_under_limits().map(|(_, resource)| resource);
        let mut all = Vec::from_iter(self.lacking_on_node().chain(under_limits).cloned());
        all.sort();
        all.dedup();
        all
    }

    /// Whether the candidate frees something that is lacking: on the node first, and then under the limits.
    pub fn is_helped_by(&self, candidate: &Candidate<'_>) -> bool {
        let has = |resource| candidate.allocation.resources.get(resource) > 0;
        match self.has_room_on_node() {
            false => self.lacking_on_node().any(has),
            true => self
                .lacking_under_limits()
                .any(|(limit, it)| has(it) && candidate.chain.limits.contains(limit)),
        }
    }

    /// No fewer of these candidates make room on the node. `None` if all of them do not.
    pub fn fewest_of(&self, candidates: &[Candidate<'_>]) -> Option<usize> {
        self.lacking_on_node().try_fold(0, |most, resource| {
            let lack = self.class.needs.resources.get(resource) - self.room.get(resource);
            let sizes = candidates.iter().map(|it| it.allocation.resources.get(resource));
            let largest = sizes.clone().max().filter(|_| sizes.sum::<i128>() >= lack)?;
            Some(most.max(((lack + largest - 1) / largest) as usize))
        })
    }

    /// `fit` must assume the preemptions under way.
    pub fn is_admitted(&self, fit: &mut dyn Fit) -> bool {
        let removed =
            Vec::from_iter(self.victims.iter().map(|it| dry_run::removed(&it.allocation.key)));
        self.class.needs.is_admitted_to(self.node, &mut dry_run::assuming(&removed, fit))
    }

    fn lacking_on_node(&self) -> impl Iterator<Item = &'a ResourceName> {
        let request = self.class.needs.resources.iter();
        request.filter(|(name, asked)| *asked > self.room.get(name)).map(|(name, _)| name)
    }

    fn lacking_under_limits(&self) -> impl Iterator<Item = (&'a Limit, &'a ResourceName)> {
        self.taken.iter().flat_map(move |(limit, taken)| {
            limit.max.resources.iter().filter_map(move |(resource, max)| {
                let asked = self.class.needs.resources.get(resource);
                (asked > 0 && taken.get(resource) + asked > *max).then_some((*limit, resource))
            })
        })
    }

    fn free(&mut self, victim: &Candidate<'_>, sign: Sign) {
        let mut amount = Resources::default();
        sign.add(&mut amount, &victim.allocation.resources);
        self.usage.free(&victim.chain.queue, &amount);
        let shared = self.taken.iter_mut().filter(|(limit, _)| victim.chain.limits.contains(limit));
        shared.for_each(|(_, taken)| *taken -= &amount);
        if victim.node == self.node {
            self.room += &amount;
        }
    }
}
