//! What the ledger keeps for one node.

use std::sync::Arc;

use im::OrdMap;

use super::{AllocationState, PlacedState, Record};
use crate::model::Resources;
use crate::si::{AllocationKey, PodState};
use crate::sign::Sign;

#[derive(Clone, Default)]
pub struct NodeRecord {
    pub capacity: Resources,
    /// By applications' allocations.
    pub allocated: Resources,
    /// By foreign pods.
    pub occupied: Resources,
    /// The part of those two that is not expected to leave.
    pub permanent: Resources,
    /// The part of `occupied` that is neither permanent nor terminating.
    pub foreign_running: Resources,
    /// How many asks and applications had arrived when a foreign pod last left.
    pub last_foreign_exit: u64,
    pub schedulable: bool,
    pub allocations: OrdMap<AllocationKey, Arc<Record>>,
    /// The preemptors that wait for it.
    pub nominated: OrdMap<AllocationKey, Arc<Record>>,
    /// Other schedulers' preemptors that do.
    pub foreign_nominees: OrdMap<AllocationKey, Arc<Record>>,
}

impl NodeRecord {
    pub fn available(&self) -> Resources {
        self.capacity.minus(&self.allocated).minus(&self.occupied)
    }

    /// What will be available once the preemptions under way are over.
    pub fn expected(&self) -> Resources {
        let is_preempted = |it: &&Arc<Record>| {
            matches!(it.state, AllocationState::Placed(_, PlacedState::Preempted(..)))
        };
        let mut room = self.available();
        self.allocations
            .values()
            .filter(is_preempted)
            .for_each(|it| room += &it.allocation.resources);
        self.nominated.values().for_each(|it| room -= &it.allocation.resources);
        room
    }

    /// What would be available if every pod left that is expected to.
    pub fn attainable(&self) -> Resources {
        self.capacity.minus(&self.permanent)
    }

    /// The same for one ask. Foreign pods are mostly services, so it expects them to leave only once it has seen one do so.
    pub fn attainable_for(&self, ask: &Record) -> Resources {
        let has_seen_one = self.last_foreign_exit >= ask.arrival;
        if has_seen_one {
            self.attainable()
        } else {
            self.attainable().minus(&self.foreign_running)
        }
    }

    pub fn count(&mut self, record: &Arc<Record>, sign: Sign) {
        let (key, size) = (record.key(), &record.allocation.resources);
        match record.state {
            AllocationState::Nominated(_) => return sign.put(&mut self.nominated, key, record),
            AllocationState::ForeignNominee(_) => {
                return sign.put(&mut self.foreign_nominees, key, record);
            }
            _ => sign.put(&mut self.allocations, key, record),
        }
        let is_foreign = record.owner.is_none();
        sign.add(if is_foreign { &mut self.occupied } else { &mut self.allocated }, size);
        if record.allocation.is_permanent() {
            sign.add(&mut self.permanent, size);
        } else if is_foreign && record.allocation.state != PodState::Terminating {
            sign.add(&mut self.foreign_running, size);
        }
    }
}
