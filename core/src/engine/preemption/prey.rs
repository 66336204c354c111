//! Whom an ask may preempt: guarantees, fences and priorities.

use std::collections::BTreeMap;

use super::victims::Candidate;
use crate::engine::Engine;
use crate::engine::accounts::Counting;
use crate::engine::config::policy::{Bounds, PreemptionPolicy};
use crate::engine::lane::LaneKey;
use crate::engine::order::Lift;
use crate::engine::queues::Queue;
use crate::model::QueuePath;
use crate::si::{Allocation, LimitOwner, PendingReason};

pub(super) enum Prey<'a> {
    /// Whatever is on the required node, up to this priority.
    OnNode {
        priority: i32,
    },
    InLeaves(BTreeMap<&'a QueuePath, Terms>),
}

/// Between the ask and one leaf. Priorities are compared in the lowest queue that holds both.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    ask_priority: i32,
    lift: Lift,
    /// The queues from the leaf up to just below that one.
    depth: usize,
}

impl Prey<'_> {
    pub fn includes<'a>(&self, candidate: Candidate<'a>) -> Option<Candidate<'a>> {
        let priority = candidate.allocation.priority;
        match self {
            Self::OnNode { priority: highest } => (priority <= *highest).then_some(candidate),
            Self::InLeaves(leaves) => {
                let Terms { ask_priority, lift, depth } = *leaves.get(candidate.leaf)?;
                let mut candidate = candidate;
                candidate.guarded = depth;
                (lift.apply(priority) <= ask_priority).then_some(candidate)
            }
        }
    }
}

impl Engine {
    /// `None` if the ask may preempt nobody.
    pub(super) fn prey(&self, lane: &LaneKey, ask: &Allocation) -> Option<Prey<'_>> {
        if ask.required_node.is_some() {
            let has_headroom = self.limit_reached(lane, Counting::Kept).is_none();
            return has_headroom.then_some(Prey::OnNode { priority: ask.priority });
        }
        if !self.victims_could_help(lane) {
            return None;
        }
        // A gang preempts for one member at a time, but only if it has a right to room for all.
        let request = self.remainder(lane);
        let mut leaves = BTreeMap::new();
        let (mut ask_priority, mut is_entitled) = (ask.priority, false);
        for (path, queue) in self.queues.lineage(&lane.gate.queue) {
            let asked = |bounds: &'_ Bounds| bounds.keys().any(|it| request.get(it) > 0);
            let passes = |bounds: &'_ Bounds| {
                bounds.iter().any(|(resource, bound)| {
                    let request = request.get(resource);
                    request > 0 && queue.expected(resource) + request > *bound
                })
            };
            let policy = &queue.policy;
            if passes(&policy.guaranteed)
                || passes(&policy.ceiling.resources)
                || policy.conduct.preemption == PreemptionPolicy::Fence
            {
                break;
            }
            // A guarantee holds against what is outside the queue. Between its children it would settle nothing.
            is_entitled |= asked(&policy.guaranteed);
            ask_priority = Lift::NONE.after(&policy.conduct).apply(ask_priority);
            let parent = queue.parent.as_ref().and_then(|parent| self.queues.get(parent));
            let siblings = parent.into_iter().flat_map(|parent| &parent.children);
            for sibling in siblings.filter(|sibling| is_entitled && *sibling != path) {
                self.gather(
                    sibling,
                    Terms { ask_priority, lift: Lift::NONE, depth: 0 },
                    &mut leaves,
                );
            }
        }
        // With nobody left to take, the ask may still claim what earlier victims leave over.
        let has_hope = !leaves.is_empty() || (is_entitled && !self.preemptions.leaving.is_empty());
        has_hope.then_some(Prey::InLeaves(leaves))
    }

    /// Victims in other queues free no slot, and nothing of a user's or group's limit.
    pub(super) fn victims_could_help(&self, lane: &LaneKey) -> bool {
        let mut shortages =
            self.accounts.shortages(&lane.gate, &lane.need.resources, Counting::Kept);
        shortages
            .all(|(_, it)| matches!(it, PendingReason::Quota { holder: LimitOwner::Queue, .. }))
    }

    fn gather<'a>(
        &'a self,
        path: &'a QueuePath,
        above: Terms,
        leaves: &mut BTreeMap<&'a QueuePath, Terms>,
    ) {
        let Some(queue) = self.queues.get(path).filter(|queue| has_surplus(queue)) else { return };
        let conduct = &queue.policy.conduct;
        let terms = Terms { lift: above.lift.after(conduct), depth: above.depth + 1, ..above };
        if !queue.applications.is_empty() && conduct.preemption != PreemptionPolicy::Disabled {
            leaves.insert(path, terms);
        }
        queue.children.iter().for_each(|child| self.gather(child, terms, leaves));
    }
}

/// A queue whose guarantee covers all that it uses is left alone, whatever else its pods ask for.
fn has_surplus(queue: &Queue) -> bool {
    let mut guaranteed = queue.policy.guaranteed.iter();
    let is_covered = guaranteed.clone().any(|(resource, _)| queue.expected(resource) > 0)
        && guaranteed.all(|(resource, guarantee)| queue.expected(resource) <= *guarantee);
    !queue.allocated.is_zero() && !is_covered
}
