//! What the ledger keeps for one node.

use std::sync::Arc;

use im::OrdMap;

use super::Record;
use crate::model::Resources;
use crate::si::AllocationKey;

#[derive(Clone, Default)]
pub struct NodeRecord {
    pub capacity: Resources,
    /// By applications' allocations.
    pub allocated: Resources,
    /// By foreign pods.
    pub occupied: Resources,
    pub schedulable: bool,
    pub allocations: OrdMap<AllocationKey, Arc<Record>>,
    /// The preemptors that wait for it.
    pub nominated: OrdMap<AllocationKey, Arc<Record>>,
}

impl NodeRecord {
    pub fn available(&self) -> Resources {
        self.capacity.minus(&self.allocated).minus(&self.occupied)
    }
}
