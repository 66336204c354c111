//! Evicts the other members of a gang that a preemption has left short, where their queue asks for that.

use smallvec::smallvec;

use super::TIME_BETWEEN_ATTEMPTS;
use super::rate_limit::EvictionRateLimit;
use super::victims::{self, Candidate};
use crate::engine::decision::{Decision, Decisions, PreemptionReason, VictimReason, Victims};
use crate::engine::filters::Filters;
use crate::engine::ledger::{Op, Timer};
use crate::engine::partition::Partition;
use crate::meter::Visit;
use crate::model::{Instant, Text};

/// What one task takes.
const VICTIMS_AT_ONCE: usize = 256;

/// Those that are protected, or over the rate limit, are looked at again for as long as the gang stays short.
pub fn evict_survivors(
    partition: &Partition,
    gang: Text,
    broken_at: Instant,
    fit: &mut Filters<'_>,
) -> Decisions {
    let (ledger, members) = (partition.ledger(), partition.ledger().members_of(&gang));
    let survivors = Vec::from_iter(ledger.going_with(&gang).filter(|it| {
        let needed = it.allocation.member_of.as_ref().map_or(0, |gang| gang.size as usize);
        it.since <= broken_at && members < needed
    }));
    fit.slice.charge(Visit::Node, members);
    if survivors.is_empty() || partition.pending().gangs().is_partial(&gang) {
        return Decisions::new();
    }
    let candidates = survivors.iter().filter_map(|it| Candidate::to_evict(it, ledger));
    let mut candidates = Vec::from_iter(candidates.take(VICTIMS_AT_ONCE));
    victims::weigh(&mut candidates, fit);
    let allowed =
        candidates.iter().filter(|it| it.is_allowed()).zip(1..).take_while(|(_, count)| {
            matches!(EvictionRateLimit::for_more(*count, ledger), EvictionRateLimit::Allows)
        });
    let victims = Victims::from_iter(
        allowed.map(|(it, _)| (it.allocation.clone(), VictimReason::GangIsShort)),
    );
    let pause =
        if victims.len() < VICTIMS_AT_ONCE { TIME_BETWEEN_ATTEMPTS } else { Default::default() };
    let again = Op::SetTimer(ledger.now() + pause, Timer::BrokenGang(gang.clone(), broken_at));
    let again = (victims.len() < survivors.len()).then(|| again.into());
    let mut decisions: Decisions =
        smallvec![Decision::Preempt(victims, PreemptionReason::BrokenGang(gang))];
    decisions.retain(|it| it.evictions() > 0);
    decisions.extend(again);
    decisions
}
