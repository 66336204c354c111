//! What a class does when it stays stuck: it preempts if it may, and otherwise reserves a node.

use std::time::Duration;

use super::preempt::{self, Preemption};
use super::{gang, reserve};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::Decisions;
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, RESERVATION_DELAY, Update};
use crate::si::Fit;

/// After a search for victims that found none.
const TIME_BETWEEN_ATTEMPTS: Duration = Duration::from_secs(15);

pub fn stuck(partition: &Partition, class: AskClass, fit: &mut dyn Fit) -> Checked<Decisions> {
    let (ledger, now) = (partition.ledger(), partition.ledger().now());
    let asks = partition.pending().backlog().asks(&class).or_bug()?;
    let (mut decisions, mut next_attempt) = (Decisions::new(), asks.status.next_preemption_attempt);
    // A gang may wait for other gangs, or for room for its other members. No node's change would wake it.
    decisions.extend(class.gang.is_some().then(|| Update::Ready(class.clone()).into()));
    if !gang::may_take_room(partition, &class, fit)? {
        decisions.push(Update::RetryAt(class.clone(), None, next_attempt).into());
        decisions.push(Update::Unreserve(class).into());
        return Ok(decisions);
    }
    let ask = ledger.record(asks.head().or_bug()?.1)?;
    let mut preempts_at = class.preemption_delay(ledger).map(|it| next_attempt.max(ask.since + it));
    if preempts_at.take_if(|due| *due <= now).is_some() {
        match preempt::for_ask(partition, &class, &ask.allocation, fit)? {
            Preemption::Go(decision) => {
                decisions.extend([Update::Served(class.clone()).into(), decision]);
                // The next ask of the class has its turn at once.
                preempts_at = Some(now);
            }
            Preemption::RateLimitedUntil(until) => preempts_at = Some(until),
            Preemption::NotEntitled => {}
            Preemption::InVain(report) => {
                decisions.extend(report);
                next_attempt = now + TIME_BETWEEN_ATTEMPTS;
            }
        }
    }
    let mut reserves_at = asks.status.stuck_since.map(|since| since + RESERVATION_DELAY);
    if preempts_at != Some(now) && reserves_at.take_if(|due| *due <= now).is_some() {
        decisions.extend(reserve::reserve(partition, &class, fit));
    }
    let due = preempts_at.into_iter().chain(reserves_at).min();
    decisions.push(Update::RetryAt(class, due, next_attempt).into());
    Ok(decisions)
}
