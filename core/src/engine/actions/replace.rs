//! A real ask replaces a placeholder of its task group. It gets the room when the placeholder has gone.

use std::collections::BTreeSet;

use crate::bug::{Checked, OrBug};
use crate::engine::decision::Decision;
use crate::engine::dry_run;
use crate::engine::filters::Filters;
use crate::engine::ledger::AllocationState::{Pending, Placed, ReplacingPlaceholder};
use crate::engine::ledger::{Ledger, Op, PlacedState, Record};
use crate::model::Text;
use crate::si::{Allocation, Release, Termination, UNUSABLE_PLACEHOLDER};

/// Of the placeholders on nodes that may admit the ask, this many are tried one by one.
const MOST_TRIES: usize = 16;

/// Chooses the one that the ask replaces.
pub fn placeholder(ledger: &Ledger, ask: &Allocation, fit: &mut Filters<'_>) -> Checked<Decision> {
    if let Some(released) = ledger.released_for(ask) {
        let replaced =
            Placed(released.node().or_bug()?.clone(), PlacedState::ReplacedBy(ask.key.clone()));
        let states = [(released.key(), replaced), (&ask.key, ReplacingPlaceholder)];
        return Ok(Decision::ForGang(
            states.map(|(key, state)| Op::SetState(key.clone(), state).into()).into(),
        ));
    }
    let pod = format_args!("{}/{}", ask.namespace, ask.pod_name);
    let (placeholder, termination, message) = if let Some(it) = suitable(ledger, ask, fit) {
        (it, Termination::PlaceholderReplaced, format!("Replaced by {pod}"))
    } else if let Some(it) = ledger.placeholders_for(ask).next() {
        // One that is of no use to the ask goes all the same, or the member would hold room twice.
        let why = match ask.resources.describe_excess(&it.allocation.resources) {
            Some((asked, held)) => format!("{pod} asks for {asked}, and it holds {held}"),
            None => format!("{pod} may not run on its node"),
        };
        (it, Termination::Timeout, format!("{UNUSABLE_PLACEHOLDER}: {why}"))
    } else {
        return Ok(Op::SetState(ask.key.clone(), Pending).into());
    };
    let (key, application) = (placeholder.key().clone(), ask.application.clone());
    let release = Release { key, application, termination, message: Text::message(message) };
    Ok(Decision::ReplacePlaceholder(ask.key.clone(), placeholder.node().or_bug()?.clone(), release))
}

fn suitable<'a>(ledger: &'a Ledger, ask: &Allocation, fit: &mut Filters<'_>) -> Option<&'a Record> {
    let is_roomy = |it: &&Record| {
        let node = it.node().and_then(|node| ledger.nodes().get(node));
        let is_open = node.is_some_and(|node| node.schedulable);
        ask.resources.fits_in(&it.allocation.resources) && (is_open || ask.tolerates_drain)
    };
    let roomy = || ledger.placeholders_for(ask).filter(is_roomy);
    let first = roomy().next()?;
    let Some(class) = ask.class else { return Some(first) };
    let mut admitting_without = |placeholders: &[&Record]| {
        let nodes = BTreeSet::from_iter(placeholders.iter().filter_map(|it| it.node().cloned()));
        let removed = Vec::from_iter(placeholders.iter().map(|it| dry_run::removed(it.key())));
        BTreeSet::from_iter(fit.assuming(&removed).admitting(class, &Vec::from_iter(nodes)))
    };
    if !admitting_without(&[first]).is_empty() {
        return Some(first);
    }
    let hopeful = admitting_without(&Vec::from_iter(roomy()));
    let tries = roomy().filter(|it| it.node().is_some_and(|node| hopeful.contains(node)));
    tries.take(MOST_TRIES).find(|placeholder| !admitting_without(&[placeholder]).is_empty())
}
