//! Applications in detail, with their past.

use std::sync::Arc;

use super::{NodeAllocation, on_node};
use crate::engine::history::{ApplicationHistory, History};
use crate::engine::ledger::{AllocationState, Ledger, Record};
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, Reported};
use crate::model::{ApplicationId, Instant, NodeName, QueuePath, User};
use crate::si::{Allocation, PendingReason};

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

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApplicationDetail {
    pub story: ApplicationHistory,
    pub asks: Vec<AskReport>,
    pub allocations: Vec<(NodeName, NodeAllocation)>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AskReport {
    pub allocation: Arc<Allocation>,
    /// What holds it, and when that was so. `None` until it has been tried.
    pub shortage: Option<(Instant, PendingReason)>,
}

pub fn applications(ledger: &Ledger) -> impl Iterator<Item = ApplicationReport> {
    ledger.applications().iter().map(|(id, it)| {
        let records = || it.keys.iter().filter_map(|key| ledger.allocations().get(key));
        let those = |placed| {
            records()
                .filter(move |it| it.node().is_some() == placed)
                .map(|it| it.allocation.clone())
        };
        ApplicationReport {
            id: id.clone(),
            queue: it.owner.limits.queue.clone(),
            user: it.application.user.clone(),
            is_running: it.is_running(),
            pending: those(false).collect(),
            allocated: those(true).collect(),
        }
    })
}

pub fn application(
    partition: &Partition,
    history: &History,
    id: &ApplicationId,
) -> Option<ApplicationDetail> {
    let (ledger, mut asks, mut allocations) = (partition.ledger(), Vec::new(), Vec::new());
    let (owner, mut story) = (
        ledger.applications().get(id)?,
        ApplicationHistory::clone(history.applications().live().get(id)?),
    );
    story.raise_peak(&owner.allocated);
    for record in owner.keys.iter().filter_map(|key| ledger.allocations().get(key)) {
        if let Some(node) = record.node() {
            allocations.push((node.clone(), on_node(record)));
        } else {
            let reason = pending_reason(partition, record).filter(|(_, was_tried)| *was_tried);
            let shortage = reason.map(|(reason, _)| (ledger.now(), reason));
            asks.push(AskReport { allocation: record.allocation.clone(), shortage });
        }
    }
    Some(ApplicationDetail { story, asks, allocations })
}

/// What holds an ask at this moment, and whether it has been tried.
pub fn pending_reason(partition: &Partition, record: &Record) -> Option<(PendingReason, bool)> {
    if let AllocationState::Nominated(node) = &record.state {
        return Some((PendingReason::Victims { node: node.clone() }, true));
    }
    let (class, rank) =
        AskClass::of(record).filter(|_| record.state == AllocationState::Pending)?;
    let reported = partition.pending().backlog().asks(&class)?.reported(rank)?;
    let limit = match reported {
        Reported::Unschedulable => partition.limit_reached(&class),
        Reported::Nothing | Reported::QuotaExceeded => partition.limit_on_scale_up(&class, rank),
    };
    Some((limit.map_or(PendingReason::Nodes, |(_, reason)| reason), reported != Reported::Nothing))
}
