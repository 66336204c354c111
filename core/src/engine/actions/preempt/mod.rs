//! Preemption: for a queue below its guarantee, for a DaemonSet's pod, and to bring a queue down to its max.
//!
//! A preemptor is *nominated* for the node of its plan. The node then takes no other ask, and the preemptor's quota is
//! kept, until it is placed or the plan can no longer come true.

mod gang;
mod node;
mod quota;
mod rate_limit;
mod scope;
mod search;
mod victims;

use std::sync::Arc;

use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, PlacementReason};
use crate::engine::dry_run::DryRun;
use crate::engine::ledger::Op;
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, NodeSearch};
use crate::model::Instant;
use crate::si::{Allocation, AllocationKey, Fit, Termination};
use node::NodeDryRun;
pub use quota::down_to_max;
use rate_limit::EvictionRateLimit::{self, Allows, Never, NotBefore};
use scope::{VictimScope, victims_could_help};
use search::VictimSearch;

/// Each plan assumes all the others, so their number is bounded.
const MOST_NOMINATED: usize = 512;
/// A search for victims compares no more than this many.
const MOST_PLANS: usize = 100;

pub enum Preemption {
    Go(Decision),
    RateLimitedUntil(Instant),
    NotEntitled,
    /// With a report to the victims, if only the rate limit is in the way.
    InVain(Option<Decision>),
}

/// Tries to make room for the first ask of the class.
pub fn for_ask(
    partition: &Partition,
    class: &AskClass,
    ask: &Arc<Allocation>,
    fit: &mut dyn Fit,
) -> Checked<Preemption> {
    let pending = partition.pending();
    let may_nominate = pending.nominated().len() < MOST_NOMINATED;
    let scope = may_nominate.then(|| VictimScope::of(partition, class, ask)).flatten();
    let Some(scope) = scope else { return Ok(Preemption::NotEntitled) };
    let search = VictimSearch::new(partition, class, scope);
    let plan = search.plan(pending.last_nominated_node(), MOST_PLANS, fit)?;
    let Some(plan) = plan else { return Ok(Preemption::InVain(None)) };
    let reason = plan.reason(ask, class);
    Ok(match EvictionRateLimit::for_more(plan.victims.len(), partition.ledger()) {
        NotBefore(until) => Preemption::RateLimitedUntil(until),
        _ if !gang::could_be_satisfied(partition, class, ask, &plan, fit)? => {
            Preemption::InVain(None)
        }
        Never(cap) => Preemption::InVain(Some(Decision::WouldPreempt(plan.victims, reason, cap))),
        Allows => Preemption::Go(Decision::Preempt(plan.victims, reason)),
    })
}

/// Places a nominated ask if it fits by now, and withdraws the nomination if its plan has failed.
pub fn check_nomination(
    partition: &Partition,
    ask: AllocationKey,
    fit: &mut dyn Fit,
) -> Checked<Option<Decision>> {
    let node = partition.pending().nominated().get(&ask).or_bug()?;
    let (class, _) = AskClass::of_ask(&ask, partition.ledger())?;
    // Its own nomination must not stand in its way.
    let release = Op::Release(ask.clone(), Termination::StoppedByShim);
    let run = DryRun::after(partition, release.into())?;
    let (ledger, needs) = (run.ledger(), &class.needs);
    let record = ledger.nodes().get(node).or_bug()?;
    // What other nominated asks wait for is theirs when it comes, so this one may use what is free now.
    let refusal = ledger.refusals(&class.chain, &needs.resources, |it| it.allocated.clone()).next();
    let has_room = needs.may_use(record) && needs.resources.fits_in(&record.available());
    let fits_now = refusal.is_none() && has_room && needs.is_admitted_to(node, fit);
    let found = fits_now.then(|| node.clone()).or_else(|| {
        let has_headroom = run.limit_reached(&class).is_none();
        has_headroom.then(|| run.pending().nodes().find(needs, &mut NodeSearch::default(), fit))?
    });
    if let Some(node) = found {
        return Ok(Some(Decision::Place(ask, node, PlacementReason::Nominated)));
    }
    let would_fit = |it: NodeDryRun<'_>| it.has_room() && it.is_admitted(fit);
    let can_come_true = !run.pending().preempted().is_empty()
        && victims_could_help(ledger, &class)
        && NodeDryRun::new(&run, &class, node).is_some_and(would_fit);
    Ok((!can_come_true).then_some(Decision::WithdrawNomination(ask)))
}
