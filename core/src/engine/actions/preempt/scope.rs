//! Whom an ask may preempt: guarantees, fences and priorities.

use std::collections::BTreeMap;

use super::victims::Candidate;
use crate::engine::config::policy::PreemptionPolicy;
use crate::engine::ledger::{Ledger, PriorityOffset, Queue, Queues, Tracker};
use crate::engine::partition::Partition;
use crate::engine::pending::AskClass;
use crate::model::{Amount, QueuePath};
use crate::si::{Allocation, LimitOwner, PendingReason};

type Leaves<'a> = BTreeMap<&'a QueuePath, LeafScope>;

pub enum VictimScope<'a> {
    /// Whatever is on the required node, up to this priority.
    OnNode(i32),
    InLeaves(Leaves<'a>),
}

/// Between the ask and one leaf. Priorities are compared in the lowest queue that holds both.
#[derive(Clone, Copy)]
pub struct LeafScope {
    ask_priority: i32,
    offset: PriorityOffset,
    /// The queues from the leaf up to just below that one.
    depth: usize,
}

impl<'a> VictimScope<'a> {
    /// `None` if the ask may preempt nobody.
    pub fn of(partition: &'a Partition, class: &AskClass, ask: &Allocation) -> Option<Self> {
        let (queues, pending) = (partition.ledger().queues(), partition.pending());
        if ask.required_node.is_some() {
            return partition.limit_reached(class).is_none().then_some(Self::OnNode(ask.priority));
        }
        if !victims_could_help(partition.ledger(), class) {
            return None;
        }
        // A gang preempts for one member at a time, but only if it has a right to room for all.
        let gang = pending.gangs().of(class);
        let request = gang.map_or_else(|| ask.resources.clone(), |it| it.needs(&class.chain));
        let mut leaves = BTreeMap::new();
        let (mut ask_priority, mut is_entitled) = (ask.priority, false);
        for (path, queue @ Queue { policy, parent, .. }) in queues.lineage(&class.chain.queue) {
            let exceeds = |(it, bound): (_, &Amount)| {
                request.get(it) > 0 && queue.expected(it) + request.get(it) > *bound
            };
            let is_fence = policy.properties.preemption == PreemptionPolicy::Fence;
            if is_fence || policy.guaranteed.iter().chain(&policy.max.resources).any(exceeds) {
                break;
            }
            // A guarantee holds against what is outside the queue. Between its children it would decide nothing.
            is_entitled |= policy.guaranteed.keys().any(|it| request.get(it) > 0);
            ask_priority = queue.priority_outside(ask_priority);
            let Some(parent) = parent.as_ref().and_then(|it| queues.get(it)) else { break };
            for sibling in parent.children.iter().filter(|it| is_entitled && *it != path) {
                let scope = LeafScope { ask_priority, offset: PriorityOffset::NONE, depth: 0 };
                add_leaves(queues, sibling, scope, &mut leaves);
            }
        }
        // With nobody left to take, the ask may still be nominated for what earlier victims leave over.
        let has_hope = !leaves.is_empty() || (is_entitled && !pending.preempted().is_empty());
        has_hope.then_some(Self::InLeaves(leaves))
    }

    pub fn includes<'b>(&self, candidate: Candidate<'b>) -> Option<Candidate<'b>> {
        let priority = candidate.allocation.priority;
        match self {
            Self::OnNode(highest) => (priority <= *highest).then_some(candidate),
            Self::InLeaves(leaves) => {
                let LeafScope { ask_priority, offset, depth } = *leaves.get(candidate.leaf)?;
                let is_outranked = offset.apply(priority) <= ask_priority;
                is_outranked.then_some(Candidate { guarded: depth, ..candidate })
            }
        }
    }
}

/// Victims in other queues free nothing of `maxapplications`, or of a user's or group's limit.
pub fn victims_could_help(ledger: &Ledger, class: &AskClass) -> bool {
    let mut refusals = ledger.refusals(&class.chain, &class.needs.resources, Tracker::taken);
    refusals.all(|(_, it)| matches!(it, PendingReason::Quota { holder: LimitOwner::Queue, .. }))
}

fn add_leaves<'a>(queues: &'a Queues, path: &'a QueuePath, above: LeafScope, to: &mut Leaves<'a>) {
    let Some(queue) = queues.get(path).filter(|queue| has_surplus(queue)) else { return };
    let properties = &queue.policy.properties;
    let offset = above.offset.after(properties);
    let scope = LeafScope { offset, depth: above.depth + 1, ..above };
    if !queue.applications.is_empty() && properties.preemption != PreemptionPolicy::Disabled {
        to.insert(path, scope);
    }
    queue.children.iter().for_each(|child| add_leaves(queues, child, scope, to));
}

/// A queue whose guarantee covers all that it uses is left alone, whatever else its pods ask for.
fn has_surplus(queue: &Queue) -> bool {
    let mut guaranteed = queue.policy.guaranteed.iter();
    let is_covered = guaranteed.clone().any(|(resource, _)| queue.expected(resource) > 0)
        && guaranteed.all(|(resource, guarantee)| queue.expected(resource) <= *guarantee);
    !queue.allocated.is_zero() && !is_covered
}
