//! A gang preempts for one member at a time, so it first checks in a dry run that there would be room for the others.
//!
//! Otherwise it would evict, time out, give the room back, and evict again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::scope::{VictimScope, victims_could_help};
use super::search::{Effort, Plan, VictimSearch};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::Decision;
use crate::engine::dry_run::DryRun;
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, NodeSearch};
use crate::si::{Allocation, Fit};

/// Each plan assumes all the earlier ones, and the whole dry run is one unit of work.
const MOST_MEMBERS_TRIED: usize = 256;

/// Whether the class's gang, if it has one, could get the rest of its room after this plan for one ask.
pub fn could_be_satisfied(
    partition: &Partition,
    class: &AskClass,
    ask: &Arc<Allocation>,
    plan: Plan,
    fit: &mut dyn Fit,
) -> Checked<bool> {
    let Some(gang) = partition.pending().gangs().of(class) else { return Ok(true) };
    let record = |key| partition.ledger().allocations().get(key).or_bug();
    for nominated in partition.pending().nominated().keys() {
        // Its first nomination has had this check.
        if record(nominated)?.allocation.is_in_gang(&class.gang) {
            return Ok(true);
        }
    }
    let mut start = plan.node.clone();
    let mut run = DryRun::of(
        partition,
        [Decision::Preempt { reason: plan.reason(ask, class), victims: plan.victims }],
    )?;
    let mut spare = gang.asks.len().saturating_sub(gang.missing());
    let mut wanted = gang.missing().saturating_sub(1).min(MOST_MEMBERS_TRIED);
    for member in gang.asks.values().filter(|member| **member != ask.key) {
        if wanted == 0 {
            break;
        }
        run.rerank()?;
        let member = run.ledger().allocations().get(member).or_bug()?.clone();
        let ((class, _), ask) = (AskClass::of(&member).or_bug()?, &member.allocation);
        // A member that may not preempt can still have room that is free, or about to be.
        start = run
            .pending()
            .nodes()
            .find(&class.needs, &mut NodeSearch::default(), fit)
            .unwrap_or(start);
        let scope =
            class.preemption_delay(run.ledger()).and_then(|_| VictimScope::of(&run, &class, ask));
        let scope = scope.unwrap_or(VictimScope::InLeaves(BTreeMap::new()));
        let search = || VictimSearch::new(&run, &class, &scope).plan(&start, Effort::AnyPlan, fit);
        match victims_could_help(run.ledger(), &class).then(search).transpose()?.flatten() {
            Some(plan) => {
                (start, wanted) = (plan.node.clone(), wanted - 1);
                run.apply(Decision::Preempt {
                    reason: plan.reason(ask, &class),
                    victims: plan.victims,
                })?;
            }
            None if spare > 0 => spare -= 1,
            None => break,
        }
    }
    Ok(wanted == 0)
}
