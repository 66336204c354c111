//! Would the ask fit on one node, once the preemptions under way are over and these further victims have gone?

use super::victims::{Candidate, QueueUsage};
use crate::engine::dry_run;
use crate::engine::ledger::AllocationState::{Nominated, Placed};
use crate::engine::ledger::PlacedState::Preempted;
use crate::engine::partition::Partition;
use crate::engine::pending::AskClass;
use crate::model::{NodeName, ResourceName, Resources};
use crate::si::Fit;

/// A dry run of only what victims change. A search makes many of these for each node, so it must be cheap.
#[derive(Clone)]
pub struct NodeDryRun<'a> {
    partition: &'a Partition,
    class: &'a AskClass,
    pub node: &'a NodeName,
    room: Resources,
    pub usage: QueueUsage<'a>,
    pub victims: Vec<Candidate<'a>>,
}

impl<'a> NodeDryRun<'a> {
    /// `None` if the node is drained or gone.
    pub fn new(partition: &'a Partition, class: &'a AskClass, node: &'a NodeName) -> Option<Self> {
        let record = partition.ledger().nodes().get(node).filter(|it| class.needs.may_use(it))?;
        let mut room = record.available();
        for other in record.allocations.values().chain(record.nominated.values()) {
            match other.state {
                Placed(_, Preempted(..)) => room += &other.allocation.resources,
                Nominated(_) => room -= &other.allocation.resources,
                _ => {}
            }
        }
        let usage = QueueUsage::new(partition.ledger().queues());
        Some(Self { partition, class, node, room, usage, victims: Vec::new() })
    }

    pub fn take(&mut self, victim: Candidate<'a>) {
        self.free(&victim, &victim.allocation.resources);
        self.victims.push(victim);
    }

    pub fn without(&self, victim: &Candidate<'a>) -> Self {
        let mut run = self.clone();
        run.free(victim, &Resources::default().minus(&victim.allocation.resources));
        run.victims.retain(|other| other.allocation.key != victim.allocation.key);
        run
    }

    pub fn has(&self, victim: &Candidate<'_>) -> bool {
        self.victims.iter().any(|other| other.allocation.key == victim.allocation.key)
    }

    pub fn has_room(&self) -> bool {
        self.lacking().next().is_none()
    }

    pub fn lacking(&self) -> impl Iterator<Item = &'a ResourceName> {
        self.lacking_on_node().chain(self.lacking_in_queues())
    }

    pub fn lacking_on_node(&self) -> impl Iterator<Item = &'a ResourceName> {
        let request = self.class.needs.resources.iter();
        request.filter(|(name, asked)| *asked > self.room.get(name)).map(|(name, _)| name)
    }

    pub fn lacking_in_queues(&self) -> impl Iterator<Item = &'a ResourceName> {
        let lineage = self.partition.ledger().queues().lineage(&self.class.chain.queue);
        lineage.flat_map(move |(path, queue)| {
            queue.policy.max.resources.iter().filter_map(move |(resource, max)| {
                let asked = self.class.needs.resources.get(resource);
                let taken = self.usage.get(path, resource) + queue.overdue.get(resource);
                (asked > 0 && taken + asked > *max).then_some(resource)
            })
        })
    }

    pub fn is_admitted(&self, fit: &mut dyn Fit) -> bool {
        let Some(class) = self.class.needs.class else { return true };
        let (pending, node) = (self.partition.pending(), std::slice::from_ref(self.node));
        let victims = self.victims.iter().map(|it| &it.allocation.key);
        let removed = pending.preempted().iter().chain(victims).map(dry_run::removed);
        let changes = removed.chain(pending.nominated().iter().map(dry_run::placed));
        !fit.admitting(class, node, &Vec::from_iter(changes)).is_empty()
    }

    fn free(&mut self, victim: &Candidate<'_>, amount: &Resources) {
        self.usage.free(victim.leaf, amount);
        if victim.node == self.node {
            self.room += amount;
        }
    }
}
