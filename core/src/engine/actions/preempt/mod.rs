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
use rate_limit::EvictionRateLimit;
use scope::{VictimScope, victims_could_help};
use search::{Effort, VictimSearch};

/// Each plan assumes all the others, so their number is bounded.
const MOST_NOMINATED: usize = 512;

pub enum Preemption {
    Go(Decision),
    RateLimited {
        until: Instant,
    },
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
    let scope = (pending.nominated().len() < MOST_NOMINATED)
        .then(|| VictimScope::of(partition, class, ask));
    let Some(scope) = scope.flatten() else { return Ok(Preemption::NotEntitled) };
    let search = VictimSearch::new(partition, class, &scope);
    let Some(plan) = search.plan(pending.last_nominated_node(), Effort::LeastCost, fit)? else {
        return Ok(Preemption::InVain(None));
    };
    let (victims, reason) = (plan.victims.clone(), plan.reason(ask, class));
    Ok(match EvictionRateLimit::for_more(victims.len(), partition.ledger()) {
        EvictionRateLimit::NotBefore(until) => Preemption::RateLimited { until },
        _ if !gang::could_be_satisfied(partition, class, ask, plan, fit)? => {
            Preemption::InVain(None)
        }
        EvictionRateLimit::Never { per_minute } => {
            Preemption::InVain(Some(Decision::WouldPreempt { victims, reason, per_minute }))
        }
        EvictionRateLimit::Allows => Preemption::Go(Decision::Preempt { victims, reason }),
    })
}

/// Places a nominated ask if it fits by now, and withdraws the nomination if its plan has failed.
pub fn check_nomination(
    partition: &Partition,
    ask: AllocationKey,
    fit: &mut dyn Fit,
) -> Checked<Option<Decision>> {
    let node = partition.pending().nominated().get(&ask).or_bug()?;
    let (class, _) = AskClass::of(partition.ledger().allocations().get(&ask).or_bug()?).or_bug()?;
    // Its own nomination must not stand in its way.
    let run = DryRun::of(partition, [Op::Release(ask.clone(), Termination::StoppedByShim).into()])?;
    let (needs, record) = (&class.needs, run.ledger().nodes().get(node).or_bug()?);
    // What other nominated asks wait for is theirs when it comes, so this one may use what is free now.
    let fits_now = run
        .ledger()
        .refusals(&class.limits, &needs.resources, |it| it.allocated.clone())
        .next()
        .is_none()
        && needs.may_use(record)
        && needs.resources.fits_in(&record.available())
        && needs.is_admitted_to(node, fit);
    let found = fits_now.then(|| node.clone()).or_else(|| {
        let has_headroom = run.limit_reached(&class).is_none();
        has_headroom.then(|| run.pending().nodes().find(needs, &mut NodeSearch::default(), fit))?
    });
    if let Some(node) = found {
        return Ok(Some(Decision::Place { ask, node, reason: PlacementReason::Nominated }));
    }
    let can_come_true = !run.pending().preempted().is_empty()
        && victims_could_help(run.ledger(), &class)
        && NodeDryRun::new(&run, &class, node)
            .is_some_and(|it| it.has_room() && it.is_admitted(fit));
    Ok((!can_come_true).then_some(Decision::WithdrawNomination(ask)))
}
