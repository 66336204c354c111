//! A gang preempts for one member at a time, so it first checks in a dry run that there would be room for the others.
//!
//! Otherwise it would evict, time out, give the room back, and evict again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::scope::{VictimScope, victims_could_help};
use super::search::{Plan, VictimSearch};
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
    plan: &Plan,
    fit: &mut dyn Fit,
) -> Checked<bool> {
    let Some(gang) = partition.pending().gangs().of(class) else { return Ok(true) };
    for nominated in partition.pending().nominated().keys() {
        // Its first nomination has had this check.
        if partition.ledger().record(nominated)?.allocation.is_in_gang(&class.gang) {
            return Ok(true);
        }
    }
    let mut start = plan.node.clone();
    let first = Decision::Preempt(plan.victims.clone(), plan.reason(ask, class));
    let mut run = DryRun::after(partition, first)?;
    let mut spare = gang.asks.len().saturating_sub(gang.missing());
    let mut wanted = gang.missing().saturating_sub(1).min(MOST_MEMBERS_TRIED);
    for member in gang.asks.values().filter(|member| **member != ask.key) {
        if wanted == 0 {
            break;
        }
        run.rerank()?;
        let member = run.ledger().record(member)?.clone();
        let ((class, _), ask) = (AskClass::of(&member).or_bug()?, &member.allocation);
        // A member that may not preempt can still have room that is free, or about to be.
        let free = run.pending().nodes().find(&class.needs, &mut NodeSearch::default(), fit);
        start = free.unwrap_or(start);
        let may_preempt = class.preemption_delay(run.ledger()).is_some();
        let scope = may_preempt.then(|| VictimScope::of(&run, &class, ask)).flatten();
        let scope = scope.unwrap_or(VictimScope::InLeaves(BTreeMap::new()));
        // Any plan will do.
        let search = || VictimSearch::new(&run, &class, scope).plan(&start, 1, fit);
        match victims_could_help(run.ledger(), &class).then(search).transpose()?.flatten() {
            Some(plan) => {
                let reason = plan.reason(ask, &class);
                run.apply(Decision::Preempt(plan.victims, reason))?;
                (start, wanted) = (plan.node, wanted - 1);
            }
            None if spare > 0 => spare -= 1,
            None => break,
        }
    }
    Ok(wanted == 0)
}
