//! Would the ask fit on one node, once the preemptions under way are over and these further victims have gone?

use super::victims::{Candidate, QueueUsage, Victims};
use crate::engine::dry_run;
use crate::engine::filters::Filters;
use crate::engine::ledger::{Limit, NodeRecord, Queues};
use crate::engine::pending::{AskClass, Holder, Place};
use crate::engine::room::Room;
use crate::model::{Amount, NodeName, QueuePath, ResourceName, Resources, narrow};
use crate::si::DryRunChange;
use crate::sign::Sign;

/// A dry run of only what victims change. A search makes many of these for each node, so it must be cheap.
#[derive(Clone)]
pub struct NodeDryRun<'a> {
    class: &'a AskClass,
    pub node: &'a NodeName,
    pub room: Resources,
    pub quota: Quota<'a>,
    pub usage: QueueUsage<'a>,
    pub victims: Victims<'a>,
}

/// What would be taken under each of the ask's limits.
#[derive(Clone)]
pub struct Quota<'a> {
    size: &'a Resources,
    taken: Vec<(&'a Limit, Resources)>,
}

impl<'a> Quota<'a> {
    pub fn of(room: &Room<'a>) -> Self {
        let expected =
            |limit| room.ledger().tracker(limit).map(|it| it.taken().minus(&it.preempting));
        let taken = room.class.chain.limits.iter().map(|it| (it, expected(it).unwrap_or_default()));
        Self { size: &room.class.needs.resources, taken: taken.collect() }
    }

    pub fn is_short(&self) -> bool {
        self.lacking().next().is_some()
    }

    /// Whether the ask is short of a limit of this leaf, or of a queue above it.
    pub fn is_short_above(&self, leaf: &QueuePath, queues: &Queues) -> bool {
        queues.lineage(leaf).any(|(path, _)| self.lacking().any(|(limit, ..)| limit.queue == *path))
    }

    pub fn is_shared_with(&self, candidate: &Candidate<'_>) -> bool {
        self.taken.iter().any(|(limit, _)| candidate.chain.limits.contains(limit))
    }

    /// The most that it lacks of each resource under any limit.
    pub fn lack(&self) -> Resources {
        let lacks =
            self.lacking().map(|(_, it, lack)| Resources::from_iter([(it.clone(), narrow(lack))]));
        lacks.fold(Resources::default(), |most, lack| most.upper(&lack))
    }

    /// With `Removed`, the victim is put back.
    pub fn free(&mut self, victim: &Candidate<'_>, sign: Sign) {
        let shared = self.taken.iter_mut().filter(|(limit, _)| victim.chain.limits.contains(limit));
        shared.for_each(|(_, taken)| sign.opposite().add(taken, &victim.allocation.resources));
    }

    fn lacking(&self) -> impl Iterator<Item = (&'a Limit, &'a ResourceName, Amount)> {
        self.taken.iter().flat_map(move |(limit, taken)| {
            limit.max.resources.iter().filter_map(move |(resource, max)| {
                let asked = self.size.get(resource);
                let lack = taken.get(resource) + asked - max;
                (asked > 0 && lack > 0).then_some((*limit, resource, lack))
            })
        })
    }
}

impl<'a> NodeDryRun<'a> {
    /// It takes no notice of reservations. `None` if the ask may not use the node.
    pub fn new(of: &Room<'a>, node: &'a NodeName, record: &NodeRecord) -> Option<Self> {
        let (class, ledger) = (of.class, of.ledger());
        class.needs.may_use(node, record).then_some(())?;
        let room = record.expected().minus(&of.foreign_nominees_on(record));
        let (usage, victims) = (QueueUsage::new(ledger.queues()), Victims::default());
        Some(Self { class, node, room, quota: Quota::of(of), usage, victims })
    }

    /// Without the room that is set aside for those of the holders that it does not pass, and that `count`.
    pub fn respecting(&self, of: &Room<'_>, counts: impl Fn(&Holder) -> bool) -> Self {
        let held_at = |place| {
            let holds = of.respected_at(place).filter(|(holder, _)| counts(holder));
            holds.fold(Resources::default(), |sum, (_, demand)| sum.plus(&demand.resources))
        };
        let mut run = self.clone();
        run.room -= &held_at(Place::Node(self.node.clone()));
        run.quota
            .taken
            .iter_mut()
            .for_each(|(limit, taken)| *taken += &held_at(Place::Limit((*limit).clone())));
        run
    }

    /// Without what is free and set aside. What victims free is not set aside. `respectful` is [`Self::respecting`].
    pub fn without_free_room_of(&self, respectful: &Self) -> Self {
        let mut run = self.clone();
        run.room = self.room.lower(&respectful.room.upper(&Resources::default()));
        for ((limit, taken), (_, held)) in run.quota.taken.iter_mut().zip(&respectful.quota.taken) {
            let max = limit.max.resources.iter().map(|(it, max)| (it.clone(), narrow(*max)));
            *taken = taken.upper(&held.lower(&max.collect()));
        }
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
        self.has_room_on_node() && !self.quota.is_short()
    }

    pub fn has_room_on_node(&self) -> bool {
        self.class.needs.resources.fits_in(&self.room)
    }

    /// In order, and each once.
    pub fn lacking(&self) -> Vec<ResourceName> {
        let under_limits = self.quota.lacking().map(|(_, resource, _)| resource);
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
                .quota
                .lacking()
                .any(|(limit, it, _)| has(it) && candidate.chain.limits.contains(limit)),
        }
    }

    /// `fit` must assume the preemptions under way.
    pub fn is_admitted(&self, fit: &mut Filters<'_>) -> bool {
        self.class.needs.is_admitted_to(self.node, &mut fit.assuming(&self.removed()))
    }

    /// Its right to preempt was judged by its size, so it must not turn out larger.
    pub fn takes_more(&self, fit: &mut Filters<'_>) -> bool {
        let needs = &self.class.needs;
        let class = needs.class.filter(|_| fit.shim().has_claims());
        class.is_some_and(|it| {
            fit.assuming(&self.removed()).takes_more(it, self.node, &needs.resources)
        })
    }

    fn removed(&self) -> Vec<DryRunChange> {
        self.victims.iter().map(|it| dry_run::removed(&it.allocation.key)).collect()
    }

    fn lacking_on_node(&self) -> impl Iterator<Item = &'a ResourceName> {
        let request = self.class.needs.resources.iter();
        request.filter(|(name, asked)| *asked > self.room.get(name)).map(|(name, _)| name)
    }

    fn free(&mut self, victim: &Candidate<'_>, sign: Sign) {
        let mut amount = Resources::default();
        sign.add(&mut amount, &victim.allocation.resources);
        self.usage.free(&victim.chain.queue, &amount);
        self.quota.free(victim, sign);
        if victim.node == self.node {
            self.room += &amount;
        }
    }
}
