//! A gang preempts for one member at a time, so it first tries on a fork whether there would be room for the others.
//!
//! Otherwise it would evict, time out, give the room back, and evict again.

use std::collections::BTreeMap;

use super::plan::{Effort, Plan};
use super::prey::Prey;
use crate::engine::Engine;
use crate::engine::lane::LaneKey;
use crate::engine::nodes::Search;
use crate::si::{AllocationKey, Fit};

/// Each plan supposes all the earlier ones, and the whole rehearsal is one unit of work.
const MOST_REHEARSED: usize = 256;

impl Engine {
    /// Whether this plan for the lane's ask would leave its gang short for good.
    pub(super) fn strands_gang(
        &self,
        lane: &LaneKey,
        ask: &AllocationKey,
        plan: &Plan,
        fit: &mut impl Fit,
    ) -> bool {
        let Some((missing, asks)) = self.unplaced_members(lane) else { return false };
        // A gang with a claim has been rehearsed.
        let mut claimants =
            self.preemptions.claimants.iter().filter_map(|it| self.allocations.get(it));
        if claimants
            .any(|it| it.allocation.gang.as_ref().map(|tie| &tie.name) == lane.gang.as_ref())
        {
            return false;
        }
        let mut fork = self.clone();
        fork.claim(ask, plan, "", &mut Vec::new());
        let mut spare = asks.len().saturating_sub(missing);
        let mut wanted = missing.saturating_sub(1).min(MOST_REHEARSED);
        for member in asks.filter(|member| *member != ask) {
            if wanted == 0 {
                break;
            }
            fork.settle();
            match (fork.any_plan(member, fit), spare.checked_sub(1)) {
                (Some(plan), _) => {
                    fork.claim(member, &plan, "", &mut Vec::new());
                    wanted -= 1;
                }
                (None, Some(fewer)) => spare = fewer,
                (None, None) => break,
            }
        }
        wanted > 0
    }

    /// A member that may not preempt can still have room that is free, or about to be.
    fn any_plan(&mut self, member: &AllocationKey, fit: &mut impl Fit) -> Option<Plan> {
        let record = self.allocations.get(member)?;
        let (lane, _) = record.filing(self.owner(&record.allocation)?);
        if let Some(free) = self.nodes.find(&lane.need, &mut Search::default(), fit) {
            self.preemptions.last_node = free;
        }
        let prey = self.preemption_delay(&lane).and_then(|_| self.prey(&lane, &record.allocation));
        let prey = prey.unwrap_or(Prey::InLeaves(BTreeMap::new()));
        let plan = || self.plan(&lane, &record.allocation, &prey, Effort::AnyPlan, fit);
        self.victims_could_help(&lane).then(plan)?
    }
}
