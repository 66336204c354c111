//! Checks of the ledger against itself, under the names that YuniKorn gives to its own.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::pending_reason;
use crate::engine::ledger::{AllocationState, Ledger, ROOT, Record};
use crate::engine::partition::Partition;
use crate::model::{NodeName, QueuePath, Resources};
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
    let is_negative = |totals: &[&Resources]| {
        totals.iter().flat_map(|total| total.iter()).any(|(_, amount)| amount < 0)
    };
    let is_on =
        |key: &AllocationKey, node| records.get(key).is_some_and(|it| it.node() == Some(node));
    let lacks_owner = |record: &Record| {
        let id = record.allocation.application.as_ref();
        id.is_some_and(|id| {
            ledger.applications().get(id).is_none_or(|it| !it.keys.contains(record.key()))
        })
    };

    let lost_asks = records.iter().filter(|(_, it)| {
        it.state == AllocationState::Pending && pending_reason(partition, it).is_none()
    });
    let negative_queues = ledger
        .queues()
        .subtree(&ROOT.into())
        .filter(|(_, queue)| is_negative(&[&queue.allocated, &queue.pending]));
    let negative_nodes = nodes
        .iter()
        .filter(|(_, node)| is_negative(&[&node.allocated, &node.occupied, &node.available()]));
    let kept_for_nobody = nodes.iter().filter(|(name, node)| {
        let nominated = AllocationState::Nominated((*name).clone());
        pending
            .nodes()
            .reserved_for(name)
            .is_some_and(|class| pending.backlog().head(class).is_none())
            || node
                .nominated
                .keys()
                .any(|key| records.get(key).is_none_or(|it| it.state != nominated))
    });
    let stray_on_nodes = nodes.iter().flat_map(|(name, node)| {
        node.allocations
            .iter()
            .filter(move |(key, record)| !is_on(key, name) || lacks_owner(record))
    });
    let stray_in_applications =
        ledger.applications().values().flat_map(|it| &it.keys).filter(|key| {
            let holds =
                |node| nodes.get(node).is_some_and(|node| node.allocations.contains_key(*key));
            records.get(*key).is_none_or(|record| record.node().is_some_and(|node| !holds(node)))
        });
    vec![
        check(
            "Scheduling errors",
            "Every ask is in line for a node",
            lost_asks.map(|(key, _)| key),
        ),
        check(
            "Failed nodes",
            "No node was refused",
            (rejected_nodes > 0).then(|| format!("{rejected_nodes} node(s)")),
        ),
        check(
            "Negative resources",
            "No total of a queue is negative",
            negative_queues.map(|(path, _)| path),
        ),
        check(
            "Negative resources",
            "No node is over-committed",
            negative_nodes.map(|(name, _)| name),
        ),
        check(
            "Consistency of data",
            "Each queue's totals are the sums of its asks and allocations",
            queues_that_differ(ledger),
        ),
        check(
            "Consistency of data",
            "Each node's totals are the sums of its allocations",
            nodes_that_differ(ledger),
        ),
        check(
            "Reservation check",
            "Every reserved node is kept for an ask that waits",
            kept_for_nobody.map(|(name, _)| name),
        ),
        check(
            "Orphan allocation on node check",
            "Every allocation on a node is foreign or has an application",
            stray_on_nodes.map(|(key, _)| key),
        ),
        check(
            "Orphan allocation on app check",
            "Every allocation of an application is on its node",
            stray_in_applications,
        ),
    ]
}

fn queues_that_differ(ledger: &Ledger) -> impl Iterator<Item = &QueuePath> {
    let mut sums = BTreeMap::<&QueuePath, (Resources, Resources)>::new();
    for record in ledger.allocations().values() {
        for (path, _) in
            record.owner.iter().flat_map(|it| ledger.queues().lineage(&it.limits.queue))
        {
            let (allocated, pending) = sums.entry(path).or_default();
            *if record.node().is_some() { allocated } else { pending } +=
                &record.allocation.resources;
        }
    }
    ledger.queues().subtree(&ROOT.into()).filter_map(move |(path, queue)| {
        let (allocated, pending) = sums.remove(path).unwrap_or_default();
        (allocated != queue.allocated || pending != queue.pending).then_some(path)
    })
}

fn nodes_that_differ(ledger: &Ledger) -> impl Iterator<Item = &NodeName> {
    ledger.nodes().iter().filter_map(|(name, node)| {
        let (mut own, mut foreign) = (Resources::default(), Resources::default());
        for record in node.allocations.values() {
            *if record.owner.is_some() { &mut own } else { &mut foreign } +=
                &record.allocation.resources;
        }
        (own != node.allocated || foreign != node.occupied).then_some(name)
    })
}

fn check(
    name: &'static str,
    claim: &'static str,
    exceptions: impl IntoIterator<Item = impl Display>,
) -> HealthCheck {
    HealthCheck {
        name,
        claim,
        exceptions: exceptions.into_iter().map(|it| it.to_string()).collect(),
    }
}
