//! The engine's ledger, for readers of a snapshot. What disagrees in it is left out here, and named by [`health`].

mod applications;
mod circumstances;
mod health;
mod line;
mod settings;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::config::policy::QueueState;
use super::history::History;
use super::ledger::{Origin, Queue, ROOT, Record};
use super::partition::Partition;
use super::pending::Place;
use crate::model::{Amount, Instant, NodeName, QueuePath, ResourceName, Resources};
use crate::si::{Allocation, AllocationKey};
pub use applications::{ApplicationDetail, ApplicationReport, AskReport};
pub use applications::{application, applications, pending_reason};
pub use circumstances::circumstances;
pub use health::{HealthCheck, health};
pub use line::{InLine, line};
pub use settings::{FilterReport, PartitionSettings, QueueSettings, RuleReport};
pub use settings::{queue_settings, settings};
pub use usage::{QueueUsage, UsageReport, usage};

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
    pub residents: Vec<NodeAllocation>,
    /// An ask for which room is set aside on the node.
    pub reserved_for: Option<Arc<Allocation>>,
    /// The nominated preemptors, for which all other asks are kept off the node.
    pub claimants: Vec<Arc<Allocation>>,
}

/// An allocation on a node, foreign or not.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeAllocation {
    pub allocation: Arc<Allocation>,
    pub since: Instant,
    /// The engine has released it, and waits for the shim to confirm.
    pub is_preempted: bool,
    pub has_replaced_a_placeholder: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct QueueReport {
    pub path: QueuePath,
    pub is_leaf: bool,
    /// It comes from queues.yaml, not from a placement rule.
    pub is_managed: bool,
    /// It takes no new applications, because queues.yaml has dropped it or says so.
    pub is_draining: bool,
    /// None of its pods start, because queues.yaml says so.
    pub is_stopped: bool,
    /// For `root`, the capacity of all nodes.
    pub max: BTreeMap<ResourceName, Amount>,
    pub guaranteed: BTreeMap<ResourceName, Amount>,
    pub max_applications: Option<u64>,
    pub running_applications: u64,
    pub allocated: Resources,
    /// The part of `allocated` that has been preempted.
    pub preempting: Resources,
    pub pending: Resources,
    /// What it shows its parent, if anything in it is pending.
    pub priority: Option<i32>,
    pub children: Vec<QueueReport>,
}

fn on_node(record: &Record, history: &History) -> NodeAllocation {
    let allocation = record.allocation.clone();
    NodeAllocation {
        allocation,
        since: record.since,
        is_preempted: record.node().is_some() && !record.is_active(),
        has_replaced_a_placeholder: history.has_replaced_a_placeholder(record.key()),
    }
}

pub fn node(partition: &Partition, history: &History, name: &NodeName) -> Option<NodeReport> {
    let (ledger, pending) = (partition.ledger(), partition.pending());
    let holder = pending.reservations().at(&Place::Node(name.clone())).next();
    let holder = holder.and_then(|(holder, _)| pending.ask_of(holder, ledger));
    ledger.nodes().get(name).map(|node| NodeReport {
        name: name.clone(),
        capacity: node.capacity.clone(),
        allocated: node.allocated.clone(),
        occupied: node.occupied.clone(),
        available: node.available(),
        schedulable: node.schedulable,
        residents: node.allocations.values().map(|record| on_node(record, history)).collect(),
        reserved_for: holder.map(|record| record.allocation.clone()),
        claimants: node.nominated.values().map(|record| record.allocation.clone()).collect(),
    })
}

pub fn reservations(partition: &Partition) -> BTreeMap<AllocationKey, NodeName> {
    let pending = partition.pending();
    let reserved = pending.reservations().iter().filter_map(|(holder, reservation)| {
        Some((pending.ask_of(holder, partition.ledger())?.key(), reservation.nodes().next()?))
    });
    reserved
        .chain(pending.preemptions().nominated())
        .map(|(ask, node)| (ask.clone(), node.clone()))
        .collect()
}

pub fn queues(partition: &Partition) -> QueueReport {
    let capacity = partition.ledger().capacity().iter();
    let max = capacity.map(|(name, amount)| (name.clone(), amount)).collect();
    QueueReport { max, ..subtree(partition, &ROOT.into()).unwrap_or_default() }
}

fn subtree(partition: &Partition, path: &QueuePath) -> Option<QueueReport> {
    let queues = partition.ledger().queues();
    let queue @ Queue { policy, origin, children, .. } = queues.get(path)?;
    Some(QueueReport {
        path: path.clone(),
        is_leaf: !policy.is_parent && children.is_empty(),
        is_managed: *origin != Origin::Dynamic,
        is_draining: *origin == Origin::Draining || queues.has_state(path, QueueState::Draining),
        is_stopped: queues.has_state(path, QueueState::Stopped),
        max: policy.max.resources.clone(),
        guaranteed: policy.guaranteed.clone(),
        max_applications: policy.max.applications,
        running_applications: queue.running,
        allocated: queue.allocated.clone(),
        preempting: queue.preempting.clone(),
        pending: queue.pending.clone(),
        priority: partition.pending().priority_of(path),
        children: children.iter().filter_map(|child| subtree(partition, child)).collect(),
    })
}
