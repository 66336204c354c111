//! Preemption: for a queue below its guarantee, within a queue, for a DaemonSet's pod, and to bring a queue down to its
//! max. The members of a gang that gives way are taken by the same search.
//!
//! A preemptor is *nominated* for the node of its plan. The node then takes no other ask, and the preemptor's quota is
//! kept, until it is placed or the plan can no longer come true.

mod choice;
mod gang;
mod gang_victims;
mod index;
mod node;
mod nomination;
mod quota;
mod ranking;
mod rate_limit;
mod rights;
mod scope;
mod search;
mod survivors;
mod victims;

use std::time::Duration;

use crate::bug::{Checked, OrBug};
use crate::engine::decision::Decision;
use crate::engine::dry_run;
use crate::engine::filters::Filters;
use crate::engine::ledger::{Limit, Record};
use crate::engine::pending::{Holder, Place, Update};
use crate::engine::room::{Room, Untaken};
use crate::engine::slice::Pausable;
use crate::engine::victim_cost::VictimCost;
use crate::meter::Visit;
use crate::model::{Instant, QueuePath};
use crate::si::{DryRunChange, PendingReason};
use index::require_index;
pub use index::update_index;
use node::Quota;
pub use nomination::check_nomination;
pub use quota::{down_to_max, preempt_over_max};
use rate_limit::EvictionRateLimit::{self, Allows, Never, NotBefore};
use rate_limit::most_at_once;
use rights::{Grounds, Hints, Preemptor};
use scope::{VictimScope, victims_could_help};
use search::VictimSearch;
pub use survivors::evict_survivors;

/// After a search for victims that found none.
pub const TIME_BETWEEN_ATTEMPTS: Duration = Duration::from_secs(15);

pub enum Preemption {
    Go(Vec<Decision>),
    RateLimitedUntil(Instant),
    NotEntitled,
    TooManyUnderWay,
    /// With a report to the victims, if only the rate limit is in the way, or with what later searches should know.
    InVain(Option<Box<Decision>>),
}

/// Tries to make room for the gang, or else for the first ask of the class, without evicting anything.
pub fn displace(room: &Room<'_>, fit: &mut Filters<'_>) -> Pausable<Option<Decision>> {
    if room.displaceable().next().is_none()
        || lacks_min_resources(room)
        || room.is_behind_min_resources()
    {
        return Ok(None);
    }
    require_index(room.partition, fit)?;
    let plans = plan(room, Grounds::Order, VictimCost { pods: 1, ..VictimCost::default() }, fit)?;
    let plans =
        plans.map(|(plans, _)| plans).filter(|all| all.iter().any(|it| !it.victims().is_empty()));
    Ok(plans.map(Decision::ForGang))
}

/// The same by eviction, if the ask has a right to that.
pub fn by_right(room: &Room<'_>, fit: &mut Filters<'_>) -> Pausable<Preemption> {
    let (pending, ledger) = (room.partition.pending(), room.ledger());
    let all_grounds = grounds_of(room, first_ask(room)?);
    let may_move = room.gang.is_some_and(|gang| !gang.placed.is_empty());
    if (all_grounds.is_empty() && !may_move) || lacks_min_resources(room) {
        return Ok(Preemption::NotEntitled);
    } else if pending.preemptions().are_many() && is_affected(room, fit) {
        return Ok(Preemption::TooManyUnderWay);
    }
    let priority = first_ask(room)?.allocation.priority;
    if room.gang.is_none() && pending.preemptions().is_in_vain(room.class, priority) {
        return Ok(Preemption::InVain(None));
    }
    require_index(room.partition, fit)?;
    let least = pending.least_cost(room.class, ledger.now());
    let mut plans = all_grounds.iter().filter_map(|it| plan(room, *it, least, fit).transpose());
    let plans = plans.next().transpose()?;
    // The room that a gang holds can tie it to dearer victims than it needs, or leave it none.
    let present = plans.as_ref().map(|(plans, _)| plans);
    if let Some(gang) = room.gang
        && present.is_none_or(|all| may_move && all.iter().any(|it| it.evictions() > 0))
        && let Some(release) = gang::move_for_plan(room, gang, present, fit)?
    {
        return Ok(Preemption::Go(vec![release]));
    }
    let Some((mut plans, cost)) = plans else {
        if all_grounds.contains(&Grounds::Right)
            && let Some(report) = spared(room, fit)?
        {
            return Ok(Preemption::InVain(Some(Box::new(report))));
        }
        // Where an ask lacks no room, or lacks quota, a larger one can have other rights.
        let index = pending.candidates();
        let lacks_only_room = room.gang.is_none()
            && index.outdated().is_empty()
            && !index.may_have_room(&room.class.needs.resources)
            && !Quota::of(room).is_short()
            && !ledger.policy().protection_may_end;
        let note =
            lacks_only_room.then(|| Box::new(Update::InVain(room.class.clone(), priority).into()));
        return Ok(Preemption::InVain(note));
    };
    let (mut evictions, mut allowed) = (0, 0);
    // Its victims' replacements may outrank it, and would take the room that it had got for a part of its members.
    let needs_all = room.class.chain.options.preempts_any_priority == Some(true);
    for plan in &plans {
        let more = plan.evictions();
        match (EvictionRateLimit::for_more(evictions + more, ledger), plan) {
            (Allows, _) => (evictions, allowed) = (evictions + more, allowed + 1),
            // The rest of the gang is planned again when the rate limit allows.
            _ if evictions > 0 && !needs_all => break,
            (Never(cap), Decision::Preempt(victims, reason)) => {
                let report = Decision::WouldPreempt(victims.clone(), reason.clone(), cap);
                return Ok(Preemption::InVain(Some(Box::new(report))));
            }
            (Never(_), _) => return Ok(Preemption::InVain(None)),
            (NotBefore(until), _) => return Ok(Preemption::RateLimitedUntil(until)),
        }
    }
    plans.truncate(allowed);
    let least = Update::LeastCost(room.class.clone(), cost.next_time());
    let overtaken = overtaken_by(room, first_ask(room)?).map(|it| Update::Overtaken(it.clone()));
    let updates = overtaken.chain([least]).map(Decision::from);
    Ok(Preemption::Go([Decision::ForGang(plans)].into_iter().chain(updates).collect()))
}

/// Tells the pods that would be evicted, if one preemption could take more than the rate limit allows in a minute.
fn spared(room: &Room<'_>, fit: &mut Filters<'_>) -> Pausable<Option<Decision>> {
    let Some(cap) = most_at_once(room.ledger()) else { return Ok(None) };
    let plans = plan(room, Grounds::Report, VictimCost::default(), fit)?;
    Ok(plans.into_iter().flat_map(|(plans, _)| plans).find_map(|plan| match plan {
        Decision::Preempt(..) if plan.evictions() <= cap => None,
        Decision::Preempt(victims, reason) => Some(Decision::WouldPreempt(victims, reason, cap)),
        _ => None,
    }))
}

/// Why the ask, which waits, evicts nothing.
pub fn why_not(room: &Room<'_>, ask: &Record) -> &'static str {
    let (ledger, class) = (room.ledger(), room.class);
    let grounds = grounds_of(room, ask);
    match class.preemption_delay(ledger) {
        _ if class.chain.limits.iter().any(Limit::is_stop) => "its queue is stopped",
        _ if !class.may_preempt => "its preemptionPolicy is Never",
        None if !ledger.policy().preemption.between_queues => "preemption is disabled",
        None => "its queue has no guarantee",
        _ if lacks_min_resources(room) && grounds == [Grounds::Priority] => {
            "the lower priorities in its queue do not cover its PodGroup's minResources"
        }
        _ if lacks_min_resources(room) => {
            "its queue's guarantee does not cover its PodGroup's minResources"
        }
        _ if grounds.is_empty() && comes_too_late(room, ask) => {
            "victims in other queues would not free the quota that is set aside"
        }
        _ if grounds.is_empty() && !victims_could_help(ledger, class) => {
            "victims in other queues would not lift its limit"
        }
        _ if grounds.is_empty() => {
            "it would take its queue past its guarantee or max, or past a fence"
        }
        Some(delay) if ask.since + delay > ledger.now() => {
            "it has not waited for its queue's preemption.delay yet"
        }
        _ if !matches!(EvictionRateLimit::for_more(1, ledger), Allows) => {
            "the eviction rate limit is reached"
        }
        _ if may_be_protected(room, &grounds) => {
            "no pods that it may evict would make room; alicorn.preemption.min.runtime or strict.* may protect some"
        }
        _ if grounds == [Grounds::Priority] => {
            "no pods of a lower priority that it may evict in its queue would make room"
        }
        _ if ledger.policy().preemption.evictions_per_minute.is_some() => {
            "no pods that it may evict within its guarantee and the eviction rate limit would make room"
        }
        _ => "no pods that it may evict within its guarantee would make room",
    }
}

/// Whether any queue that it could take from protects its pods.
fn may_be_protected(room: &Room<'_>, grounds: &[Grounds]) -> bool {
    let (queues, own) = (room.ledger().queues(), &room.class.chain.queue);
    let is_source = |leaf: &QueuePath| {
        grounds.contains(if leaf == own { &Grounds::Priority } else { &Grounds::Right })
    };
    let all = queues.root().into_iter().flat_map(|root| queues.subtree(root));
    all.filter(|(path, queue)| !queue.applications.is_empty() && is_source(path))
        .any(|(leaf, _)| queues.options(leaf).protects_pods())
}

/// A guarantee comes first. Otherwise a victim of the ask's own queue would come back and claim that.
fn grounds_of(room: &Room<'_>, ask: &Record) -> Vec<Grounds> {
    let within =
        VictimScope::within_queue(room, ask.allocation.priority).map(|_| Grounds::Priority);
    let is_entitled = right_of(room, ask).is_some() && !comes_too_late(room, ask);
    is_entitled.then_some(Grounds::Right).into_iter().chain(within).collect()
}

/// Those whose quota it would take, although its guarantee is theirs too. No victim in another queue frees that.
fn overtaken_by<'a>(room: &Room<'a>, ask: &Record) -> impl Iterator<Item = &'a Holder> {
    let is_reserved = !room.partition.pending().reservations().is_empty();
    let scope = is_reserved.then(|| right_of(room, ask)).flatten();
    let limits = scope.into_iter().flat_map(move |scope| {
        room.demands().into_iter().filter(move |(limit, demand)| {
            !scope.prevails_over(&limit.queue, room.ledger().queues())
                && matches!(room.refusal(limit, demand), Some(PendingReason::SetAside { .. }))
        })
    });
    limits
        .flat_map(move |(limit, _)| room.respected_at(Place::Limit(limit.clone())))
        .map(|(it, _)| it)
}

/// The asks that wait when such a holder is first overtaken all pass it. If later ones did too, it would starve.
fn comes_too_late(room: &Room<'_>, ask: &Record) -> bool {
    let reservations = room.partition.pending().reservations();
    overtaken_by(room, ask).any(|holder| reservations.was_overtaken_before(holder, ask.arrival))
}

/// Room for its first pod alone would be of no use.
fn lacks_min_resources(room: &Room<'_>) -> bool {
    Untaken::of(room).is_some_and(|it| it.limit_reached().is_some())
}

/// To any one of its resources. Which of them it lacks differs from node to node.
fn right_of<'a>(room: &Room<'a>, ask: &Record) -> Option<VictimScope<'a>> {
    let mut resources = room.class.needs.resources.iter().map(|(resource, _)| [resource.clone()]);
    resources.find_map(|lacking| {
        VictimScope::of(room, ask.allocation.priority, &Default::default(), &lacking)
    })
}

/// A preemption for each ask that needs one and, for a single ask, its cost.
fn plan(
    room: &Room<'_>,
    grounds: Grounds,
    least: VictimCost,
    fit: &mut Filters<'_>,
) -> Pausable<Option<(Vec<Decision>, VictimCost)>> {
    if let Some(gang) = room.gang {
        let plans =
            (gang.missing() > 0).then(|| gang::plan(room, gang, grounds, fit)).transpose()?;
        return Ok(plans.flatten().map(|plans| (plans, VictimCost::default())));
    }
    let (ask, changes, hints) =
        (&first_ask(room)?.allocation, underway(room, fit), &Hints::default());
    let start = room.partition.pending().preemptions().last_node();
    let search = VictimSearch::new(Preemptor { room, ask, grounds, hints }, start);
    let plan = search.plan(least, &mut fit.assuming(&changes))?;
    Ok(plan.map(|plan| (vec![plan.decision(ask, room.class)], plan.victims.cost())))
}

fn first_ask<'a>(room: &Room<'a>) -> Checked<&'a Record> {
    Ok(room.ledger().record(room.partition.pending().backlog().head(room.class).or_bug()?)?)
}

/// What the filters have to assume, if the preemptions under way are taken as finished.
fn underway(room: &Room<'_>, fit: &mut Filters<'_>) -> Vec<DryRunChange> {
    let all = room.partition.pending().preemptions();
    if all.is_empty() || !is_affected(room, fit) {
        return Vec::new();
    }
    fit.slice.charge(Visit::Pod, all.preempted().len() + 3 * all.nominated().len());
    let removed = all.preempted().iter().map(dry_run::removed);
    removed.chain(all.nominated().iter().map(dry_run::placed)).collect()
}

/// Whether other pods bear on which nodes admit the ask, or any member of its gang.
fn is_affected(room: &Room<'_>, fit: &Filters<'_>) -> bool {
    let mut classes = room.gang.into_iter().flat_map(|it| it.classes.keys()).chain([room.class]);
    classes.any(|it| it.needs.class.is_some_and(|class| !fit.shim().is_unaffected(class)))
}
