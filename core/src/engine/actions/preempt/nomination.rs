//! Places a nominated ask if it fits by now, and withdraws the nomination if its plan has failed.

use super::node::NodeDryRun;
use super::underway;
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, PlacementReason};
use crate::engine::dry_run::DryRun;
use crate::engine::filters::Filters;
use crate::engine::ledger::{AllocationState, Op};
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, NodeSearch, Update};
use crate::engine::room::Room;
use crate::meter::Visit;
use crate::si::{AllocationKey, PendingReason};

pub fn check_nomination(
    partition: &Partition,
    ask: AllocationKey,
    fit: &mut Filters<'_>,
) -> Checked<Option<Decision>> {
    let node = partition.pending().preemptions().nominated().get(&ask).or_bug()?;
    let (class, _) = AskClass::of_ask(&ask, partition.ledger())?;
    fit.slice.charge(Visit::Change, 8);
    // Its own nomination must not stand in its way.
    let run = DryRun::after(partition, Op::SetState(ask.clone(), AllocationState::Pending).into())?;
    let (ledger, needs, room) = (run.ledger(), &class.needs, Room::of(&run, &class));
    let record = ledger.nodes().get(node).or_bug()?;
    // What other nominated asks wait for is theirs when it comes, so this one may use what is free now.
    let refusal = ledger.refusals(&class.chain, &needs.resources, |it| it.allocated.clone()).next();
    let free = record.available().minus(&room.foreign_nominees_on(record));
    let has_room =
        refusal.is_none() && needs.may_use(node, record) && needs.resources.fits_in(&free);
    let is_admitted = needs.is_admitted_to(node, fit);
    let is_inert = needs.class.is_none_or(|class| fit.is_inert(class));
    let found = (has_room && is_admitted).then(|| node.clone()).or_else(|| {
        // A member whose filters look at the others keeps to its gang's plan.
        let may_move = (is_inert || room.gang.is_none()) && room.limit_reached().is_none();
        may_move.then(|| run.pending().nodes().find(needs, &mut NodeSearch::default(), fit))?
    });
    if let Some(node) = found {
        return Ok(Some(Decision::Place(ask, node, PlacementReason::Nominated)));
    }
    let would_fit = |it: NodeDryRun<'_>| {
        it.has_room()
            && (is_admitted || {
                let changes = underway(&room, fit);
                it.is_admitted(&mut fit.assuming(&changes))
            })
    };
    let can_come_true = !run.pending().preemptions().preempted().is_empty()
        && NodeDryRun::new(&room, node, record).is_some_and(would_fit);
    if !can_come_true {
        return Ok(Some(Decision::WithdrawNomination(ask)));
    }
    let short = refusal.filter(|(_, reason)| matches!(reason, PendingReason::Quota { .. }));
    Ok(short.map(|(limit, _)| Update::NominatedShortOf(ask, limit.clone()).into()))
}
