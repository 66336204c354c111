//! A real ask replaces a placeholder of its task group. It gets the room when the placeholder has gone.

use std::collections::BTreeSet;

use crate::bug::{Checked, OrBug};
use crate::engine::decision::Decision;
use crate::engine::dry_run;
use crate::engine::ledger::{AllocationState, Ledger, Op, Record};
use crate::model::Text;
use crate::si::{Allocation, Fit, Release, Termination};

/// Of the placeholders on nodes that may admit the ask, this many are tried one by one.
const MOST_TRIES: usize = 16;

pub fn choose_placeholder(
    ledger: &Ledger,
    ask: &Allocation,
    fit: &mut dyn Fit,
) -> Checked<Decision> {
    let pod = format!("{}/{}", ask.namespace, ask.pod_name);
    let (placeholder, termination, message) =
        match (suitable(ledger, ask, fit), ledger.placeholders_for(ask).next()) {
            (Some(it), _) => (it, Termination::PlaceholderReplaced, format!("Replaced by {pod}")),
            // One that is of no use to the ask goes all the same, or the member would hold room twice.
            (None, Some(it)) => {
                (it, Termination::Timeout, format!("Released: {pod} does not fit in its place"))
            }
            (None, None) => {
                return Ok(Op::SetState(ask.key.clone(), AllocationState::Pending).into());
            }
        };
    let (key, application) = (placeholder.key().clone(), ask.application.clone());
    let release = Release { key, application, termination, message: Text::message(message) };
    Ok(Decision::ReplacePlaceholder {
        ask: ask.key.clone(),
        node: placeholder.node().or_bug()?.clone(),
        release,
    })
}

fn suitable<'a>(ledger: &'a Ledger, ask: &Allocation, fit: &mut dyn Fit) -> Option<&'a Record> {
    let roomy = || {
        ledger.placeholders_for(ask).filter(|it| {
            let is_open = it
                .node()
                .and_then(|node| ledger.nodes().get(node))
                .is_some_and(|node| node.schedulable);
            ask.resources.fits_in(&it.allocation.resources) && (is_open || ask.tolerates_drain)
        })
    };
    let first = roomy().next()?;
    let Some(class) = ask.class else { return Some(first) };
    let mut admitting_without = |placeholders: &[&Record]| {
        let nodes = BTreeSet::from_iter(placeholders.iter().filter_map(|it| it.node().cloned()));
        let removed = placeholders.iter().map(|it| it.key());
        BTreeSet::from_iter(dry_run::admitting(fit, class, &Vec::from_iter(nodes), removed, []))
    };
    if !admitting_without(&[first]).is_empty() {
        return Some(first);
    }
    let hopeful = admitting_without(&Vec::from_iter(roomy()));
    let mut tries =
        roomy().filter(|it| it.node().is_some_and(|node| hopeful.contains(node))).take(MOST_TRIES);
    tries.find(|placeholder| !admitting_without(&[placeholder]).is_empty())
}
