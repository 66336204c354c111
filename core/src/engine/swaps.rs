//! A real ask takes the place of a placeholder of its task group. It gets the room when the placeholder has gone.

use std::collections::BTreeSet;

use super::Engine;
use super::allocations::{Fate, Spot};
use crate::model::{NodeName, Text};
use crate::si::{Allocation, AllocationKey, DryRunChange, Fit, Release, Reply, Termination};

/// Of the placeholders on nodes that may admit the ask, this many are tried one by one.
const MOST_TRIES: usize = 16;

impl Engine {
    /// The placeholders that the ask could replace, with their nodes.
    pub(super) fn placeholders_for<'a>(
        &'a self,
        ask: &'a Allocation,
    ) -> impl Iterator<Item = (&'a AllocationKey, &'a NodeName)> + Clone {
        let owner = self.owner(ask).filter(|_| !ask.is_placeholder);
        let group = owner.and_then(|owner| owner.placeholders.get(&ask.task_group));
        group.into_iter().flatten()
    }

    /// Releases a placeholder for the first ask that waits to choose one.
    pub(super) fn start_next_swap(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        let Some((_, heir)) = self.heirs.remove_min() else { return };
        let Some(ask) = self.allocations.get(&heir).map(|it| it.allocation.clone()) else { return };
        let suitable = self.suitable_placeholder(&ask, fit);
        // One that is of no use to the ask goes all the same, or the slot would be held twice.
        let Some((key, node)) = suitable.or_else(|| self.placeholders_for(&ask).next()) else {
            return drop(self.shift(&heir, Spot::Pending));
        };
        let (namespace, name) = (&ask.namespace, &ask.pod_name);
        let (termination, message) = match suitable {
            Some(_) => {
                (Termination::PlaceholderReplaced, format!("Replaced by {namespace}/{name}"))
            }
            None => (
                Termination::Timeout,
                format!("Released: {namespace}/{name} does not fit in its place"),
            ),
        };
        let (key, node, application) = (key.clone(), node.clone(), ask.application.clone());
        self.shift(&key, Spot::Placed(node, Fate::Replaced { heir: heir.clone() }));
        self.shift(&heir, Spot::Inheriting);
        let message = Text::message(message);
        replies.push(Reply::Released(Release { key, application, termination, message }));
    }

    /// A placeholder has left this spot. Only the shim's word that it was replaced says that its room is free.
    pub(super) fn finish_swap(
        &mut self,
        spot: &Spot,
        termination: Termination,
        replies: &mut Vec<Reply>,
    ) {
        let Spot::Placed(node, Fate::Replaced { heir }) = spot else { return };
        if self.allocations.get(heir).is_some_and(|heir| heir.spot == Spot::Inheriting) {
            match termination {
                Termination::PlaceholderReplaced => self.place(heir, node.clone(), replies),
                _ => drop(self.shift(heir, Spot::Pending)),
            }
        }
    }

    fn suitable_placeholder<'a>(
        &'a self,
        ask: &'a Allocation,
        fit: &mut impl Fit,
    ) -> Option<(&'a AllocationKey, &'a NodeName)> {
        let roomy = self.placeholders_for(ask).filter(|(key, node)| {
            let size = self.allocations.get(*key).map(|record| &record.allocation.resources);
            let is_open = self.nodes.records().get(*node).is_some_and(|node| node.open);
            size.is_some_and(|size| ask.resources.fits_in(size)) && (is_open || ask.tolerates_drain)
        });
        let first = roomy.clone().next()?;
        let Some(class) = ask.class else { return Some(first) };
        let mut admitting_without = |placeholders: &[(&AllocationKey, &NodeName)]| {
            let removed =
                |(key, _): &(&AllocationKey, _)| DryRunChange::Removed { key: (*key).clone() };
            let nodes: BTreeSet<_> = placeholders.iter().map(|(_, node)| (*node).clone()).collect();
            let supposing: Vec<_> = placeholders.iter().map(removed).collect();
            BTreeSet::from_iter(fit.admitting(class, &Vec::from_iter(nodes), &supposing))
        };
        if !admitting_without(&[first]).is_empty() {
            return Some(first);
        }
        let hopeful = admitting_without(&Vec::from_iter(roomy.clone()));
        let mut tries = roomy.filter(|(_, node)| hopeful.contains(*node)).take(MOST_TRIES);
        tries.find(|placeholder| !admitting_without(&[*placeholder]).is_empty())
    }
}
