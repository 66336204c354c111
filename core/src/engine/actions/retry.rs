//! What a class does when it stays stuck: it preempts if it may, and otherwise reserves room.

use smallvec::smallvec;

use super::preempt::{self, Preemption, TIME_BETWEEN_ATTEMPTS};
use super::{gang, place, reserve};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::Decisions;
use crate::engine::filters::Filters;
use crate::engine::pending::{GangState, RESERVATION_DELAY, Update};
use crate::engine::room::Room;
use crate::engine::slice::Pausable;
use crate::meter::Visit;
use crate::model::Instant;

pub fn stuck(room: &Room<'_>, fit: &mut Filters<'_>) -> Pausable<Decisions> {
    let (pending, ledger, class) = (room.partition.pending(), room.ledger(), room.class);
    let (asks, now) = (pending.backlog().asks(class).or_bug()?, ledger.now());
    let mut next_attempt = asks.status.next_preemption_attempt;
    let retry_at = |due, next_attempt| Update::RetryAt(class.clone(), due, next_attempt).into();
    // The order changes without waking anybody, and with it the reservations that a class passes.
    let mut decisions: Decisions = smallvec![];
    if room.gang.is_none() && !pending.reservations().is_empty() {
        decisions.push(Update::Ready(class.clone()).into());
    }
    let gets_room = match room.gang {
        // One of a gang's classes acts for all.
        Some(gang) if gang.state == GangState::Incomplete || gang.first_class() != Some(class) => {
            Some(Decisions::new())
        }
        Some(gang) => gang::start(room, gang, fit)?.map(|start| smallvec![start]),
        None if fits(room, fit) => Some(smallvec![Update::Ready(class.clone()).into()]),
        None => preempt::displace(room, fit)?
            .map(|it| smallvec![Update::Served(class.clone()).into(), it]),
    };
    if let Some(mut decisions) = gets_room {
        decisions.push(retry_at(None, next_attempt));
        return Ok(decisions);
    }

    let mut preempts_at = preempts_at(room)?;
    if preempts_at.take_if(|due| *due <= now).is_some() {
        match preempt::by_right(room, fit)? {
            Preemption::Go(preemption) => {
                decisions.push(Update::Served(class.clone()).into());
                decisions.extend(preemption);
                // The next ask of the class has its turn at once.
                decisions.push(retry_at(Some(now), next_attempt));
                return Ok(decisions);
            }
            Preemption::RateLimitedUntil(until) => preempts_at = Some(until),
            Preemption::NotEntitled => {}
            Preemption::TooManyUnderWay => {
                decisions.push(Update::WaitsForNominations(class.clone()).into())
            }
            Preemption::InVain(report) => {
                decisions.extend(report.map(|report| *report));
                next_attempt = now + TIME_BETWEEN_ATTEMPTS;
                preempts_at = ledger.policy().protection_may_end.then_some(next_attempt);
            }
        }
    }
    let waits = asks.status.was_served && room.gang.is_none();
    let mut reserves_at = asks
        .status
        .stuck_since
        .filter(|_| waits)
        .map_or(Some(now), |it| Some(it + RESERVATION_DELAY));
    if reserves_at.take_if(|due| *due <= now).is_some() {
        match room.gang {
            Some(gang) => decisions.extend(gang::reserve(room, gang, true, fit)?),
            None => decisions.push(reserve::for_one(room, fit)),
        }
    }
    decisions.extend(room.waits_behind());
    decisions.push(retry_at(preempts_at.into_iter().chain(reserves_at).min(), next_attempt));
    Ok(decisions)
}

/// When the class next looks for victims, if it ever does. A gang has waited for as long as its oldest ask.
pub fn preempts_at(room: &Room<'_>) -> Checked<Option<Instant>> {
    let (ledger, asks) =
        (room.ledger(), room.partition.pending().backlog().asks(room.class).or_bug()?);
    let Some(delay) = room.class.preemption_delay(ledger) else { return Ok(None) };
    let mut since = ledger.record(asks.head().or_bug()?.1)?.since;
    for member in room.gang.into_iter().flat_map(|gang| gang.asks.values()) {
        room.charge(Visit::Node, 1);
        since = since.min(ledger.record(member)?.since);
    }
    Ok(Some(asks.status.next_preemption_attempt.max(since + delay)))
}

fn fits(room: &Room<'_>, fit: &mut Filters<'_>) -> bool {
    let (pending, needs) = (room.partition.pending(), room.class.needs.clone());
    room.limit_reached().is_none()
        && (place::search(pending, needs, fit).0.is_some() || room.reserved_node(fit).is_some())
}
