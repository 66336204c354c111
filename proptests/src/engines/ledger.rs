//! What an engine holds, in one form for all engines.

use std::collections::BTreeMap;
use std::sync::Arc;

use alicorn_core::engine::{Engine, QueueReport};
use alicorn_core::model::{ApplicationId, NodeName, PodUid, QueuePath, Resources, User};
use alicorn_core::si::{Allocation, AllocationKey, PodState};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub nodes: BTreeMap<NodeName, NodeAccount>,
    pub residents: Vec<(NodeName, Arc<Allocation>)>,
    /// They count in their queues, and on no node.
    pub orphans: Vec<Arc<Allocation>>,
    pub asks: Vec<PodUid>,
    /// The allocations whose release the engine has started, and holds until it is confirmed.
    pub victims: Vec<PodUid>,
    /// The asks that are nominated for a node, and those that have one reserved.
    pub claimants: Vec<(NodeName, Arc<Allocation>)>,
    pub reservations: BTreeMap<NodeName, Arc<Allocation>>,
    /// This and `queues` are empty for the adversary, which has no queues.
    pub applications: BTreeMap<ApplicationId, (QueuePath, User)>,
    /// All queues, parents first.
    pub queues: Vec<QueueReport>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct NodeAccount {
    pub capacity: Resources,
    pub used: Resources,
    pub is_open: bool,
}

impl Ledger {
    pub fn of(engine: &Engine) -> Self {
        let mut ledger = Self::default();
        for node in engine.nodes() {
            let mut used = node.allocated;
            used += &node.occupied;
            let victims = node.residents.iter().filter(|it| it.is_preempted);
            ledger.victims.extend(victims.map(|it| it.allocation.key.pod.clone()));
            ledger.claimants.extend(node.claimants.into_iter().map(|it| (node.name.clone(), it)));
            ledger.reservations.extend(node.reserved_for.map(|ask| (node.name.clone(), ask)));
            let residents = node.residents.into_iter().map(|it| (node.name.clone(), it.allocation));
            ledger.residents.extend(residents);
            let account = NodeAccount { capacity: node.capacity, used, is_open: node.schedulable };
            ledger.nodes.insert(node.name, account);
        }
        for application in engine.applications() {
            ledger.orphans.extend(
                application.allocated.into_iter().filter(|it| it.state == PodState::Orphan),
            );
            ledger.asks.extend(application.pending.into_iter().map(|ask| ask.key.pod.clone()));
            ledger.applications.insert(application.id, (application.queue, application.user));
        }
        let mut unvisited = vec![engine.queues()];
        while let Some(mut queue) = unvisited.pop() {
            unvisited.append(&mut queue.children);
            ledger.queues.push(queue);
        }
        ledger
    }

    /// An allocation, or an ask that is nominated for a node.
    pub fn allocation(&self, key: &AllocationKey) -> Option<&Allocation> {
        let mut all = self.residents.iter().chain(&self.claimants).map(|(_, it)| it.as_ref());
        all.find(|allocation| allocation.key == *key)
    }

    pub fn allocated(&self) -> impl Iterator<Item = &Allocation> {
        self.residents.iter().map(|(_, it)| it).chain(&self.orphans).map(Arc::as_ref)
    }

    pub fn queue_of(&self, application: &ApplicationId) -> Option<&str> {
        self.applications.get(application).map(|(queue, _)| queue.as_str())
    }

    /// The sum of the allocations in a queue and below it.
    pub fn usage(&self, queue: &str) -> Resources {
        let mut total = Resources::default();
        for allocation in self.allocated() {
            let leaf = allocation.application.as_ref().and_then(|id| self.queue_of(id));
            if leaf.is_some_and(|leaf| is_within(leaf, queue)) {
                total += &allocation.resources;
            }
        }
        total
    }
}

pub(crate) fn is_within(leaf: &str, queue: &str) -> bool {
    leaf.strip_prefix(queue).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
