//! Places the first ask of a class, or says why its asks wait.

use std::sync::Arc;

use smallvec::smallvec;

use super::prefer::Preference;
use super::{gang, preempt, reserve, retry};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, Decisions, PlacementReason};
use crate::engine::dry_run::DryRun;
use crate::engine::filters::Filters;
use crate::engine::partition::Partition;
use crate::engine::pending::{
    AskClass, GangState, Pending, Reported, Requirements, Update, first_admitting,
};
use crate::engine::room::Room;
use crate::engine::slice::Pausable;
use crate::meter::Meter;
use crate::model::NodeName;
use crate::si::{AllocationKey, PendingReason};

pub fn first_ask(room: &Room<'_>, fit: &mut Filters<'_>) -> Pausable<Decisions> {
    let (pending, class) = (room.partition.pending(), room.class);
    // Nothing is tried or reported for a gang before all its asks have come.
    if room.gang.is_some_and(|gang| gang.state == GangState::Incomplete) {
        return Ok(smallvec![Update::Asleep(class.clone(), None).into()]);
    }
    let (asks, mut decisions) = (pending.backlog().asks(class).or_bug()?, Decisions::new());
    let (limit, mut node) = (room.limit_reached().map(|(limit, _)| limit), None);
    if limit.is_none() {
        let (found, searched) = search(pending, class.needs.clone(), fit);
        decisions.push(searched);
        // Finding a node wakes the other classes with these requirements, and one of them may come first.
        if found.is_some() && pending.backlog().is_unschedulable(&class.needs) {
            return Ok(decisions);
        }
        node = found.or_else(|| room.reserved_node(fit));
    }
    let is_new = asks.status.stuck_since.is_none();
    match (room.gang, node) {
        (None, Some(node)) => {
            let (ask, reason) = (asks.head().or_bug()?.1, PlacementReason::InOrder(class.clone()));
            let node = match (
                gang::node_in_best_domain(room, fit)?,
                Preference::of(ask, &class.needs, fit),
            ) {
                (Some(node), _) => node,
                (None, Some(preference)) => preference.best(node, pending, fit),
                (None, None) => node,
            };
            decisions.push(Decision::Place(ask.clone(), node, reason));
            return Ok(decisions);
        }
        (Some(gang), node) if is_new || node.is_some() => {
            // The gang's other classes would only repeat this attempt.
            let block = |class: &AskClass| Update::Blocked(class.clone(), limit.clone()).into();
            decisions.extend(gang.classes.keys().map(block));
            let first = Room::of(room.partition, gang.first_class().or_bug()?);
            let may_idle = !pending.backlog().is_awake_outside(&class.gang);
            // Members that it placed first could be in the way of its plan to preempt.
            let preempts = gang.placed.is_empty()
                && retry::preempts_at(&first)?.is_some_and(|due| due <= room.ledger().now());
            decisions.extend(match preempts {
                true => retry::stuck(&first, fit)?,
                false => gang::attempt(room, gang, may_idle, fit)?,
            });
        }
        (gang, _) => {
            decisions.push(Update::Blocked(class.clone(), limit).into());
            if is_new && gang.is_none() {
                match preempt::displace(room, fit)? {
                    Some(preemption) => {
                        decisions.extend([Update::Served(class.clone()).into(), preemption])
                    }
                    None if !asks.status.was_served => decisions.push(reserve::for_one(room, fit)),
                    None => {}
                }
            }
        }
    }
    decisions.extend(room.waits_behind());
    Ok(decisions)
}

/// Some node has improved. If it is reserved, each class has to find out for itself whether it may go there.
pub fn recheck(partition: &Partition, needs: Arc<Requirements>, fit: &mut Filters<'_>) -> Decision {
    let mut search = partition.pending().backlog().search(&needs);
    let reserved =
        partition.reserved_nodes_with_room(&needs, fit).into_iter().map(|(name, _)| name);
    let found = partition.pending().nodes().find(&needs, &mut search, fit);
    let has_found = found.is_some() || first_admitting(&needs, reserved, fit).is_some();
    Update::Searched(needs.clone(), search, has_found).into()
}

/// The node, if any, and the decision that has the search remembered.
type Found = (Option<NodeName>, Decision);

/// Goes on from where the last search for these requirements stopped.
pub fn search(pending: &Pending, needs: Arc<Requirements>, fit: &mut Filters<'_>) -> Found {
    let mut search = pending.backlog().search(&needs);
    let node = pending.nodes().find(&needs, &mut search, fit);
    let searched = Update::Searched(needs, search, node.is_some());
    (node, searched.into())
}

/// Says why one ask of a class that does not fit waits, or puts the class to sleep if all is said.
pub fn report(partition: &Partition, class: AskClass, meter: &mut Meter) -> Checked<Decision> {
    let asks = partition.pending().backlog().asks(&class).or_bug()?;
    let room = Room::of(partition, &class);
    let (held_by, reason) = room.limit_reached().unzip();
    *meter += room.meter();
    if let Some(((rank, ask), reason)) = asks.first(&[Reported::Unschedulable]).zip(reason) {
        return Ok(Decision::Wait(ask.clone(), class, rank, reason));
    }
    let Some((rank, ask)) = asks.first(&[Reported::Nothing, Reported::QuotaExceeded]) else {
        return Ok(Update::Asleep(class, held_by).into());
    };
    Ok(match (room.limit_on_scale_up(rank), asks.first(&[Reported::Nothing])) {
        (None, _) => Decision::Wait(ask.clone(), class, rank, PendingReason::Nodes),
        (Some((_, reason)), Some((rank, ask))) => Decision::Wait(ask.clone(), class, rank, reason),
        (Some((limit, _)), None) => Update::Asleep(class, Some(limit)).into(),
    })
}

/// The ask no longer counts as unschedulable, so that no autoscaler buys a node for it.
pub fn withdraw_scale_up(partition: &Partition, ask: AllocationKey) -> Checked<Decision> {
    let (class, rank) = AskClass::of_ask(&ask, partition.ledger())?;
    let withdrawal = Update::Reported(class.clone(), rank, ask.clone(), Reported::QuotaExceeded);
    let run = DryRun::after(partition, withdrawal.clone().into())?;
    let limit = Room::of(&run, &class).limit_on_scale_up(rank);
    Ok(limit.map_or(withdrawal.into(), |(_, reason)| Decision::Wait(ask, class, rank, reason)))
}
