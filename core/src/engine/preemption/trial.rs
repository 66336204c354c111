//! Would the ask fit on one node, once the preemptions under way are over and these further victims have gone?

use super::victims::{Candidate, Outlook};
use crate::engine::Engine;
use crate::engine::allocations::{Fate, Spot};
use crate::engine::lane::LaneKey;
use crate::model::{NodeName, ResourceName, Resources};
use crate::si::{AllocationKey, DryRunChange, Fit};

/// A fork of as much of the ledger as victims change. The shim forks its own state, for the filters.
#[derive(Clone)]
pub(super) struct Trial<'a> {
    engine: &'a Engine,
    lane: &'a LaneKey,
    pub node: &'a NodeName,
    room: Resources,
    pub outlook: Outlook<'a>,
    pub victims: Vec<Candidate<'a>>,
}

impl<'a> Trial<'a> {
    /// `None` if the node is drained or gone.
    pub fn new(engine: &'a Engine, lane: &'a LaneKey, node: &'a NodeName) -> Option<Self> {
        let record = engine.nodes.records().get(node).filter(|it| it.is_open_to(&lane.need))?;
        let mut room = record.available();
        let keys = record.residents.iter().filter(|key| engine.preemptions.leaving.contains(*key));
        for other in keys.chain(&record.claimants).filter_map(|key| engine.allocations.get(key)) {
            match other.spot {
                Spot::Placed(_, Fate::Leaving { .. }) => room += &other.allocation.resources,
                _ => room -= &other.allocation.resources,
            }
        }
        Some(Self { engine, lane, node, room, outlook: Outlook::new(engine), victims: Vec::new() })
    }

    pub fn take(&mut self, victim: Candidate<'a>) {
        self.free(&victim, &victim.allocation.resources);
        self.victims.push(victim);
    }

    pub fn without(&self, victim: &Candidate<'a>) -> Self {
        let mut trial = self.clone();
        trial.free(victim, &Resources::default().minus(&victim.allocation.resources));
        trial.victims.retain(|other| other.allocation.key != victim.allocation.key);
        trial
    }

    pub fn has(&self, victim: &Candidate<'_>) -> bool {
        self.victims.iter().any(|other| other.allocation.key == victim.allocation.key)
    }

    pub fn has_room(&self) -> bool {
        self.lacking_on_node().chain(self.lacking_in_queues()).next().is_none()
    }

    pub fn lacking_on_node(&self) -> impl Iterator<Item = &'a ResourceName> {
        let request = self.lane.need.resources.iter();
        request.filter(|(name, asked)| *asked > self.room.get(name)).map(|(name, _)| name)
    }

    pub fn lacking_in_queues(&self) -> impl Iterator<Item = &'a ResourceName> {
        self.engine.queues.lineage(&self.lane.gate.queue).flat_map(move |(path, queue)| {
            let exceeded = queue.policy.ceiling.resources.iter().filter(move |(resource, max)| {
                let asked = self.lane.need.resources.get(resource);
                let taken = self.outlook.usage(path, resource) + queue.overdue.get(resource);
                asked > 0 && taken + asked > **max
            });
            exceeded.map(|(resource, _)| resource)
        })
    }

    pub fn is_admitted(&self, fit: &mut impl Fit) -> bool {
        let Some(class) = self.lane.need.class else { return true };
        let Engine { preemptions, allocations, .. } = self.engine;
        let victims = self.victims.iter().map(|victim| &victim.allocation.key);
        let removed = |key: &AllocationKey| DryRunChange::Removed { key: key.clone() };
        let placed = |key: &AllocationKey| match &allocations.get(key)?.spot {
            Spot::Claiming(node) => {
                Some(DryRunChange::Placed { key: key.clone(), node: node.clone() })
            }
            _ => None,
        };
        let removed = preemptions.leaving.iter().chain(victims).map(removed);
        let supposing: Vec<_> =
            removed.chain(preemptions.claimants.iter().filter_map(placed)).collect();
        !fit.admitting(class, std::slice::from_ref(self.node), &supposing).is_empty()
    }

    fn free(&mut self, victim: &Candidate<'_>, amount: &Resources) {
        self.outlook.free(victim.leaf, amount);
        if victim.node == self.node {
            self.room += amount;
        }
    }
}
