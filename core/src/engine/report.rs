//! The engine's ledger, for readers of a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Amount, Instant, NodeName, QueuePath, ResourceName, Resources};
use crate::si::Allocation;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeReport {
    pub name: NodeName,
    pub capacity: Resources,
    /// By applications' allocations.
    pub allocated: Resources,
    /// By foreign pods.
    pub occupied: Resources,
    /// Negative where the node is over-committed.
    pub available: Resources,
    pub schedulable: bool,
    pub residents: Vec<Resident>,
}

/// An allocation on a node, foreign or not.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Resident {
    pub allocation: Arc<Allocation>,
    pub since: Instant,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct QueueReport {
    pub path: QueuePath,
    pub is_leaf: bool,
    /// It comes from queues.yaml, not from a placement rule.
    pub is_managed: bool,
    /// It was dropped from queues.yaml, and takes no new applications.
    pub is_draining: bool,
    /// For `root`, the capacity of all nodes.
    pub max: BTreeMap<ResourceName, Amount>,
    pub allocated: Resources,
    pub pending: Resources,
    pub children: Vec<QueueReport>,
}
