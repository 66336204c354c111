//! The engine's ledger, for readers of a snapshot.

mod applications;
mod health;
mod settings;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Engine;
use super::allocations::{Fate, Record, Spot};
use super::queues::{Origin, Queue, ROOT};
use crate::model::{
    Amount, ApplicationId, Instant, NodeName, QueuePath, ResourceName, Resources, User,
};
use crate::si::{Allocation, AllocationKey};
pub use applications::{ApplicationDetail, AskReport};
pub use health::HealthCheck;
pub use settings::{FilterReport, PartitionSettings, QueueSettings, RuleReport};
pub use usage::{QueueUsage, UsageReport};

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
    /// The ask for which smaller ones are kept off the node.
    pub reserved_for: Option<Arc<Allocation>>,
    /// The preemptors for which all others are.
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
}

#[derive(Clone, Debug, Default, PartialEq)]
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

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApplicationReport {
    pub id: ApplicationId,
    pub queue: QueuePath,
    pub user: User,
    /// It counts against `maxapplications`.
    pub is_running: bool,
    pub pending: Vec<Arc<Allocation>>,
    pub allocated: Vec<Arc<Allocation>>,
}

impl Record {
    fn resident(&self) -> Option<(&NodeName, NodeAllocation)> {
        let Self { allocation, since, spot: Spot::Placed(node, fate), .. } = self else {
            return None;
        };
        let is_preempted = *fate != Fate::Staying;
        Some((node, NodeAllocation { allocation: allocation.clone(), since: *since, is_preempted }))
    }
}

impl Engine {
    pub fn nodes(&self) -> impl Iterator<Item = NodeReport> {
        self.nodes.records().keys().filter_map(|name| self.node(name))
    }

    pub fn node(&self, name: &NodeName) -> Option<NodeReport> {
        let resident = |key: &AllocationKey| Some(self.allocations.get(key)?.resident()?.1);
        let ask = |key: &AllocationKey| Some(self.allocations.get(key)?.allocation.clone());
        self.nodes.records().get(name).map(|record| NodeReport {
            name: name.clone(),
            capacity: record.capacity.clone(),
            allocated: record.allocated.clone(),
            occupied: record.occupied.clone(),
            available: record.available(),
            schedulable: record.open,
            residents: record.residents.iter().filter_map(resident).collect(),
            reserved_for: record.reserved_for.as_ref().and_then(|lane| ask(&self.head(lane)?)),
            claimants: record.claimants.iter().filter_map(ask).collect(),
        })
    }

    /// The node that is kept for each ask that has one, by a reservation or a preemption.
    pub fn reservations(&self) -> BTreeMap<AllocationKey, NodeName> {
        let mut kept = BTreeMap::new();
        for (name, node) in self.nodes.records() {
            let head = node.reserved_for.as_ref().and_then(|lane| self.head(lane));
            let asks = head.into_iter().chain(node.claimants.iter().cloned());
            kept.extend(asks.map(|ask| (ask, name.clone())));
        }
        kept
    }

    /// The whole tree, from `root` down.
    pub fn queues(&self) -> QueueReport {
        let path = QueuePath::from(ROOT);
        let mut root =
            self.queues.get(&path).map(|root| self.subtree(&path, root)).unwrap_or_default();
        root.max =
            self.nodes.capacity().iter().map(|(name, amount)| (name.clone(), amount)).collect();
        root
    }

    pub fn applications(&self) -> impl Iterator<Item = ApplicationReport> {
        self.applications.iter().map(|(id, record)| {
            let (mut pending, mut allocated) = (Vec::new(), Vec::new());
            for Record { allocation, spot, .. } in
                record.keys.iter().filter_map(|key| self.record(key))
            {
                if matches!(spot, Spot::Placed(..)) { &mut allocated } else { &mut pending }
                    .push(allocation.clone());
            }
            ApplicationReport {
                id: id.clone(),
                queue: record.gate.queue.clone(),
                user: record.application.user.clone(),
                is_running: record.is_running(),
                pending,
                allocated,
            }
        })
    }

    fn subtree(&self, path: &QueuePath, queue: &Queue) -> QueueReport {
        QueueReport {
            path: path.clone(),
            is_leaf: !queue.policy.is_parent && queue.children.is_empty(),
            is_managed: queue.origin != Origin::Dynamic,
            is_draining: queue.origin == Origin::Draining,
            max: queue.policy.ceiling.resources.clone(),
            guaranteed: queue.policy.guaranteed.clone(),
            max_applications: queue.policy.ceiling.applications,
            running_applications: queue.running,
            allocated: queue.allocated.clone(),
            preempting: queue.leaving.clone(),
            pending: queue.pending.clone(),
            priority: queue.standing.priority,
            children: queue
                .children
                .iter()
                .filter_map(|child| Some(self.subtree(child, self.queues.get(child)?)))
                .collect(),
        }
    }
}
