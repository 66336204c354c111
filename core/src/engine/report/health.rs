//! Checks of the ledger against itself, under the names that YuniKorn gives to its own.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::pending_reason;
use crate::engine::ledger::AllocationState::{Nominated, Pending, Placed};
use crate::engine::ledger::{Ledger, NodeRecord, ROOT, Record};
use crate::engine::partition::Partition;
use crate::engine::pending::Place;
use crate::model::{QueuePath, Resources};
use crate::si::AllocationKey;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HealthCheck {
    pub name: &'static str,
    /// What holds if it passes.
    pub claim: &'static str,
    /// What it does not hold for.
    pub exceptions: Vec<String>,
}

pub fn health(partition: &Partition, rejected_nodes: u64) -> Vec<HealthCheck> {
    let (ledger, pending) = (partition.ledger(), partition.pending());
    let (nodes, records) = (ledger.nodes(), ledger.allocations());
    let applications = ledger.applications();
    let is_negative = |total: &Resources| total.iter().any(|(_, amount)| amount < 0);
    let state_of = |key: &AllocationKey| records.get(key).map(|record| &record.state);
    let is_on = |key, node| matches!(state_of(key), Some(Placed(on, _)) if on == node);
    let waits_for = |key, node| matches!(state_of(key), Some(Nominated(to)) if to == node);
    let lacks_owner = |record: &Record| {
        let owns = |id| applications.get(id).is_some_and(|it| it.keys.contains(record.key()));
        !record.allocation.application.as_ref().is_none_or(owns)
    };

    let mut checks = Vec::new();
    let mut check = |name, claim, exceptions| checks.push(HealthCheck { name, claim, exceptions });

    let asks = records.iter().filter(|(_, it)| it.state == Pending);
    let lost = keys_where(asks, |_, it| pending_reason(partition, it).is_none());
    check("Scheduling errors", "Every ask is in line for a node", lost);

    let refused = (rejected_nodes > 0).then(|| format!("{rejected_nodes} node(s)"));
    check("Failed nodes", "No node was refused", Vec::from_iter(refused));

    let negative = keys_where(ledger.queues().subtree(&ROOT.into()), |_, queue| {
        is_negative(&queue.allocated) || is_negative(&queue.pending)
    });
    check("Negative resources", "No total of a queue is negative", negative);

    let over_committed = keys_where(nodes, |_, node| {
        [&node.allocated, &node.occupied, &node.available()].into_iter().any(is_negative)
    });
    check("Negative resources", "No node is over-committed", over_committed);

    let claim = "Each queue's totals are the sums of its asks and allocations";
    check("Consistency of data", claim, queues_that_differ(ledger));

    let claim = "Each node's totals are the sums of its allocations";
    check("Consistency of data", claim, keys_where(nodes, |_, node| totals_differ(node)));

    let in_vain = keys_where(nodes, |name, node| {
        let mut holders = pending.reservations().at(&Place::Node(name.clone()));
        holders.any(|(holder, _)| pending.ask_of(holder, ledger).is_none())
            || node.nominated.keys().any(|key| !waits_for(key, name))
    });
    check("Reservation check", "Every reserved node is kept for an ask that waits", in_vain);

    let claim = "Every allocation on a node is foreign or has an application";
    let strays = nodes.iter().flat_map(|(name, node)| {
        keys_where(&node.allocations, |key, record| !is_on(key, name) || lacks_owner(record))
    });
    check("Orphan allocation on node check", claim, strays.collect());

    let claim = "Every allocation of an application is on its node";
    let strays = applications.values().flat_map(|it| &it.keys).filter(|key| {
        let holds = |node| nodes.get(node).is_some_and(|it| it.allocations.contains_key(*key));
        records.get(*key).is_none_or(|record| record.node().is_some_and(|node| !holds(node)))
    });
    check("Orphan allocation on app check", claim, strays.map(ToString::to_string).collect());
    checks
}

fn keys_where<'a, K: Display + 'a, V: 'a>(
    entries: impl IntoIterator<Item = (&'a K, &'a V)>,
    is_wrong: impl Fn(&'a K, &'a V) -> bool,
) -> Vec<String> {
    let wrong = entries.into_iter().filter(|(key, value)| is_wrong(key, value));
    wrong.map(|(key, _)| key.to_string()).collect()
}

fn queues_that_differ(ledger: &Ledger) -> Vec<String> {
    let mut sums = BTreeMap::<&QueuePath, (Resources, Resources)>::new();
    for record in ledger.allocations().values() {
        let Some(owner) = &record.owner else { continue };
        for (path, _) in ledger.queues().lineage(&owner.chain.queue) {
            let (allocated, pending) = sums.entry(path).or_default();
            let sum = if record.is_allocated() { allocated } else { pending };
            *sum += &record.allocation.resources;
        }
    }
    keys_where(ledger.queues().subtree(&ROOT.into()), |path, queue| {
        let (allocated, pending) = sums.get(path).cloned().unwrap_or_default();
        allocated != queue.allocated || pending != queue.pending
    })
}

fn totals_differ(node: &NodeRecord) -> bool {
    let (mut own, mut foreign) = (Resources::default(), Resources::default());
    for record in node.allocations.values() {
        let sum = if record.owner.is_some() { &mut own } else { &mut foreign };
        *sum += &record.allocation.resources;
    }
    own != node.allocated || foreign != node.occupied
}
