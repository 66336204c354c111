//! Applications in detail, with their past.

use std::sync::Arc;

use super::{NodeAllocation, on_node};
use crate::engine::history::{ApplicationHistory, History};
use crate::engine::ledger::{AllocationState, Ledger, Record};
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, Reported};
use crate::engine::room::Room;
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
        let (mut pending, mut allocated) = (Vec::new(), Vec::new());
        for record in it.keys.iter().filter_map(|key| ledger.allocations().get(key)) {
            let list = if record.is_allocated() { &mut allocated } else { &mut pending };
            list.push(record.allocation.clone());
        }
        let (id, queue) = (id.clone(), it.owner.chain.queue.clone());
        let (user, is_running) = (it.application.user.clone(), it.is_running());
        ApplicationReport { id, queue, user, is_running, pending, allocated }
    })
}

pub fn application(
    partition: &Partition,
    history: &History,
    id: &ApplicationId,
) -> Option<ApplicationDetail> {
    let (ledger, mut asks, mut allocations) = (partition.ledger(), Vec::new(), Vec::new());
    let owner = ledger.applications().get(id)?;
    let mut story = ApplicationHistory::clone(history.applications().live().get(id)?);
    story.raise_peak(&owner.allocated);
    for record in owner.keys.iter().filter_map(|key| ledger.allocations().get(key)) {
        if let Some(node) = record.node().or(record.allocation.node.as_ref()) {
            allocations.push((node.clone(), on_node(record, history)));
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
    let is_pending = record.state == AllocationState::Pending;
    let (class, rank) = AskClass::of(record).filter(|_| is_pending)?;
    let reported = partition.pending().backlog().asks(&class)?.reported(rank)?;
    let room = Room::of(partition, &class);
    let limit = match reported {
        Reported::Unschedulable => room.limit_reached(),
        Reported::Nothing | Reported::QuotaExceeded => room.limit_on_scale_up(rank),
    };
    Some((limit.map_or(PendingReason::Nodes, |(_, reason)| reason), reported != Reported::Nothing))
}
