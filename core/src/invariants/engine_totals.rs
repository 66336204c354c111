//! The built-in engine's totals, against the sums of its allocations.

use std::collections::BTreeMap;

use super::audit::Held;
use super::{Invariant, Verdict, require};
use crate::engine::{Engine, NodeAllocation, QueueReport};
use crate::model::{QueuePath, Resources};
use crate::si::PodState;

/// What each queue's own applications have allocated and pending.
type Sums = BTreeMap<QueuePath, (Resources, Resources)>;

/// Returns all that the engine holds.
pub(super) fn check(engine: &Engine) -> Result<Vec<Held>, (Invariant, String)> {
    let mut held = Vec::new();
    let mut on_nodes = 0;
    for node in engine.nodes() {
        let (mut allocated, mut occupied) = (Resources::default(), Resources::default());
        let name = &node.name;
        for NodeAllocation { allocation, .. } in node.residents {
            let is_own = allocation.application.is_some();
            *if is_own { &mut allocated } else { &mut occupied } += &allocation.resources;
            on_nodes += usize::from(is_own);
            held.push((allocation, Some(name.clone())));
        }
        let (totals, sums) = ((node.allocated, node.occupied), (allocated, occupied));
        require!(
            totals == sums,
            TotalsAddUp,
            "node {name} has totals of {totals:?} for allocations of {sums:?}"
        );
    }
    let mut sums = Sums::new();
    let mut in_applications = 0;
    for application in engine.applications() {
        let (allocated, pending) = sums.entry(application.queue).or_default();
        application.allocated.iter().for_each(|allocation| *allocated += &allocation.resources);
        application.pending.iter().for_each(|ask| *pending += &ask.resources);
        let (orphans, placed): (Vec<_>, Vec<_>) =
            application.allocated.into_iter().partition(|it| it.state == PodState::Orphan);
        in_applications += placed.len();
        held.extend(orphans.into_iter().map(|orphan| (orphan, None)));
        held.extend(application.pending.into_iter().map(|ask| (ask, None)));
    }
    require!(
        on_nodes == in_applications,
        TotalsAddUp,
        "nodes have {on_nodes} allocations, and applications {in_applications}"
    );
    check_queue(&engine.queues(), &mut sums)?;
    let adds_up = sums.is_empty();
    require!(adds_up, TotalsAddUp, "applications are in queues that do not exist: {sums:?}");
    Ok(held)
}

fn check_queue(queue: &QueueReport, sums: &mut Sums) -> Verdict {
    let (mut allocated, mut pending) = sums.remove(&queue.path).unwrap_or_default();
    for child in &queue.children {
        check_queue(child, sums)?;
        allocated += &child.allocated;
        pending += &child.pending;
    }
    let (totals, sums) = ((&queue.allocated, &queue.pending), (&allocated, &pending));
    require!(
        totals == sums,
        TotalsAddUp,
        "queue {} has totals of {totals:?} for allocations and asks of {sums:?}",
        queue.path
    );
    Ok(())
}
