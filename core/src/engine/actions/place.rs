//! Places the first ask of a class, or says why its asks wait.

use std::sync::Arc;

use smallvec::smallvec;

use super::gang;
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, Decisions, PlacementReason};
use crate::engine::dry_run::DryRun;
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, GangState, Pending, Reported, Requirements, Update};
use crate::model::NodeName;
use crate::si::{AllocationKey, Fit, PendingReason};

pub fn first_ask(partition: &Partition, class: AskClass, fit: &mut dyn Fit) -> Checked<Decisions> {
    let (backlog, gang) = (partition.pending().backlog(), partition.pending().gangs().of(&class));
    // Nothing is tried or reported for a gang before all its asks have come.
    if gang.is_some_and(|gang| gang.state == GangState::Incomplete) {
        return Ok(smallvec![Update::Asleep(class, None).into()]);
    }
    let block = |limit| {
        let updates = [Update::Unreserve(class.clone()), Update::Blocked(class.clone(), limit)];
        Ok(Decisions::from(updates.map(Decision::Update)))
    };
    if let Some((limit, _)) = partition.limit_reached(&class) {
        return block(Some(limit));
    }
    // A gang that holds room goes on ask by ask if it may. Any other is first tried all at once.
    if let Some(gang) = gang
        && (gang.placed == 0 || !gang::may_take_room(partition, &class, fit)?)
    {
        if let Some(placements) = gang::at_once(partition, gang, fit)? {
            return Ok(smallvec![placements]);
        } else if gang.placed > 0 || !gang::may_take_room(partition, &class, fit)? {
            return block(None);
        }
    }
    let (found, searched) = search(partition.pending(), class.needs.clone(), fit);
    Ok(match found {
        // Finding a node wakes the other classes with these requirements, and one of them may come first.
        Some(_) if backlog.is_unschedulable(&class.needs) => smallvec![searched],
        Some(node) => {
            let ask = backlog.head(&class).or_bug()?.clone();
            smallvec![searched, Decision::Place(ask, node, PlacementReason::InOrder(class))]
        }
        None => smallvec![searched, Update::Blocked(class, None).into()],
    })
}

/// The node, if any, and the decision that has the search remembered.
type Found = (Option<NodeName>, Decision);

/// Goes on from where the last search for these requirements stopped.
pub fn search(pending: &Pending, needs: Arc<Requirements>, fit: &mut dyn Fit) -> Found {
    let mut search = pending.backlog().search(&needs);
    let node = pending.nodes().find(&needs, &mut search, fit);
    let searched = Update::Searched(needs, search, node.is_some());
    (node, searched.into())
}

/// Says why one ask of a class that does not fit waits, or puts the class to sleep if all is said.
pub fn report(partition: &Partition, class: AskClass) -> Checked<Decision> {
    let asks = partition.pending().backlog().asks(&class).or_bug()?;
    let Some((rank, ask)) = asks.first(&[Reported::Nothing, Reported::QuotaExceeded]) else {
        let held_by = partition.limit_reached(&class).map(|(limit, _)| limit);
        return Ok(Update::Asleep(class, held_by).into());
    };
    Ok(match (partition.limit_on_scale_up(&class, rank), asks.first(&[Reported::Nothing])) {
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
    let limit = run.limit_on_scale_up(&class, rank);
    Ok(limit.map_or(withdrawal.into(), |(_, reason)| Decision::Wait(ask, class, rank, reason)))
}
