//! Gangs: asks that are placed all at once or not at all.
//!
//! Their asks wait in classes like any others, so a gang has its turn by the usual order. It is then placed in a dry
//! run. If that fails it may still take room ask by ask, but only while no gang that is senior to it competes for the
//! same nodes. So two gangs never each hold what the other needs.

use std::collections::BTreeMap;

use super::reserve::could_hold;
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, PlacementReason};
use crate::engine::dry_run::DryRun;
use crate::engine::ledger::{Ledger, Tracker};
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, Gang, GangState, LARGEST_QUESTION, Requirements};
use crate::si::Fit;

/// Enough placements to satisfy the gang, if there is room for them all.
pub fn at_once(partition: &Partition, gang: &Gang, fit: &mut dyn Fit) -> Checked<Option<Decision>> {
    let (mut run, backlog) = (DryRun::of(partition), partition.pending().backlog());
    let (mut placements, mut searches) = (Vec::new(), BTreeMap::new());
    for (tried, ask) in gang.asks.values().enumerate() {
        if gang.asks.len() - tried < gang.missing() - placements.len() {
            break;
        }
        let (class, _) = AskClass::of_ask(ask, run.ledger())?;
        let (AskClass { needs, chain, .. }, nodes) = (&class, run.pending().nodes());
        let search = searches.entry(needs.clone()).or_insert_with(|| backlog.search(needs));
        let mut find = |search: &mut _| nodes.find(needs, search, &mut run.filters(fit));
        let found = find(search).or_else(|| {
            // An earlier member may have opened a node that refused, by affinity or spread.
            *search = Default::default();
            (!placements.is_empty()).then(|| find(search))?
        });
        let refusal = run.ledger().refusals(chain, &needs.resources, Tracker::taken).next();
        let Some(node) = found.filter(|_| refusal.is_none()) else { continue };
        let starts = chain.waits_to_start;
        let placement = Decision::Place(ask.clone(), node, PlacementReason::InOrder(class));
        placements.push(placement.clone());
        if placements.len() == gang.missing() {
            return Ok(Some(Decision::PlaceGang(placements)));
        }
        run.apply(placement)?;
        if starts {
            run.rerank_applications()?;
        }
    }
    Ok(None)
}

/// Whether the class may take room for one ask at a time, by placement, reservation or preemption.
pub fn may_take_room(partition: &Partition, class: &AskClass, fit: &mut dyn Fit) -> Checked<bool> {
    let (ledger, gangs) = (partition.ledger(), partition.pending().gangs());
    let Some(gang) = gangs.of(class) else { return Ok(true) };
    let GangState::Contending(seniority) = gang.state else { return Ok(false) };
    for senior in gangs.senior_to(seniority) {
        let senior = senior.or_bug()?;
        let competes = |theirs: &AskClass| {
            gang.classes.keys().any(|ours| compete(ledger, &theirs.needs, &ours.needs, fit))
        };
        if senior.limit_reached(ledger).is_none() && senior.classes.keys().any(competes) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether some node could take either of the two.
fn compete(ledger: &Ledger, one: &Requirements, other: &Requirements, fit: &mut dyn Fit) -> bool {
    let holds_either = |node| could_hold(node, one) && could_hold(node, other);
    let mut names = ledger.nodes().iter().filter(|it| holds_either(it.1)).map(|it| it.0.clone());
    let batches = std::iter::repeat_with(|| Vec::from_iter(names.by_ref().take(LARGEST_QUESTION)));
    batches.take_while(|batch| !batch.is_empty()).any(|batch| {
        let classes = [one.class, other.class].into_iter().flatten();
        !classes.fold(batch, |nodes, class| fit.admitting(class, &nodes, &[])).is_empty()
    })
}
