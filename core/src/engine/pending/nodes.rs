//! The nodes in the order in which they are tried, their reservations, and the search for the first that takes an ask.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use im::OrdMap;

use super::class::{AskClass, Requirements};
use crate::engine::config::policy::NodeOrder;
use crate::engine::ledger::Ledger;
use crate::model::{NodeName, Resources};
use crate::si::Fit;

/// Past this many changed nodes, a search moves back to them instead of visiting them one by one.
const FEW_CHANGES: usize = 32;
/// The most nodes in one question about fit.
pub const LARGEST_QUESTION: usize = 512;

#[derive(Clone, Default)]
pub struct SortedNodes {
    by_name: OrdMap<NodeName, Entry>,
    in_order: OrdMap<Position, Offer>,
    /// Each node that a search may have to look at again, under its latest such change.
    changes: OrdMap<Version, NodeName>,
    latest_change: Version,
    latest_improvement: Version,
    reservations: OrdMap<AskClass, NodeName>,
}

#[derive(Clone, Default)]
struct Entry {
    score: i64,
    changed: Version,
    reserved_for: Option<AskClass>,
}

/// The least is tried first.
pub type Position = (i64, NodeName);

#[derive(Clone)]
struct Offer {
    available: Resources,
    schedulable: bool,
    is_nominated: bool,
    reserved_for: Option<Arc<Requirements>>,
}

/// Numbers the changes of nodes.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u64);

/// How far the search for one kind of ask has come.
///
/// Every node before `frontier` has refused it, unless that node has changed since `seen`. So neither full nodes nor
/// nodes that filters rule out are visited again for each ask.
#[derive(Clone, Default)]
pub struct NodeSearch {
    frontier: Frontier,
    seen: Version,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Frontier {
    #[default]
    Start,
    At(Position),
    End,
}

impl Offer {
    fn suits(&self, needs: &Requirements) -> bool {
        needs.resources.fits_in(&self.available)
            && (self.schedulable || needs.passes_drains())
            && !self.is_nominated
            && self.reserved_for.as_ref().is_none_or(|holder| needs.passes_reservation_of(holder))
    }
}

impl SortedNodes {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
            && self.in_order.is_empty()
            && self.changes.is_empty()
            && self.reservations.is_empty()
    }

    pub fn latest_improvement(&self) -> Version {
        self.latest_improvement
    }

    pub fn reservations(&self) -> &OrdMap<AskClass, NodeName> {
        &self.reservations
    }

    pub fn reserved_for(&self, node: &NodeName) -> Option<&AskClass> {
        self.by_name.get(node)?.reserved_for.as_ref()
    }

    /// The first node in order that has room for the ask and admits it.
    pub fn find(
        &self,
        needs: &Requirements,
        search: &mut NodeSearch,
        fit: &mut dyn Fit,
    ) -> Option<NodeName> {
        if let Some(node) = &needs.required_node {
            let takes = self.suiting(node, needs).is_some() && needs.is_admitted_to(node, fit);
            return takes.then(|| node.clone());
        }
        if search.frontier != Frontier::Start
            && let Some(node) = self.find_behind(needs, search, fit)
        {
            return Some(node);
        }
        search.seen = self.latest_change;
        let ahead = match &search.frontier {
            Frontier::Start => self.in_order.range::<_, Position>(..),
            Frontier::At(position) => self.in_order.range(position.clone()..),
            Frontier::End => return None,
        };
        let roomy = ahead.filter(|(_, offer)| offer.suits(needs)).map(|(position, _)| position);
        let found = first_admitting(needs, roomy, fit);
        search.frontier = found.cloned().map_or(Frontier::End, Frontier::At);
        found.map(|(_, node)| node.clone())
    }

    /// Looks at the nodes that the search has passed and that have changed since.
    fn find_behind(
        &self,
        needs: &Requirements,
        search: &mut NodeSearch,
        fit: &mut dyn Fit,
    ) -> Option<NodeName> {
        let mut changed = 0;
        let changes = self.changes.range((Excluded(search.seen), Unbounded));
        let changes = changes.inspect(|_| changed += 1);
        let mut behind = Vec::from_iter(changes.filter_map(|(_, node)| self.suiting(node, needs)));
        behind.retain(|position| Frontier::At((*position).clone()) < search.frontier);
        behind.sort();
        let found = first_admitting(needs, behind.into_iter(), fit)?;
        if changed > FEW_CHANGES {
            (search.frontier, search.seen) = (Frontier::At(found.clone()), self.latest_change);
        }
        Some(found.1.clone())
    }

    fn suiting(&self, node: &NodeName, needs: &Requirements) -> Option<&Position> {
        let position = (self.by_name.get(node)?.score, node.clone());
        let (position, offer) = self.in_order.get_key_value(&position)?;
        offer.suits(needs).then_some(position)
    }

    pub fn reserve(&mut self, class: &AskClass, node: &NodeName, ledger: &Ledger) {
        self.reservations.insert(class.clone(), node.clone());
        self.by_name.entry(node.clone()).or_default().reserved_for = Some(class.clone());
        self.update(node, false, ledger);
    }

    /// Returns whether the class had a reservation.
    pub fn unreserve(&mut self, class: &AskClass, ledger: &Ledger) -> bool {
        let Some(node) = self.reservations.remove(class) else { return false };
        self.by_name.entry(node.clone()).or_default().reserved_for = None;
        self.update(&node, true, ledger);
        true
    }

    /// Reads the node from the ledger. `has_improved`: it may now take an ask that it refused.
    pub fn update(&mut self, name: &NodeName, has_improved: bool, ledger: &Ledger) {
        let Some(entry) = self.by_name.get_mut(name) else {
            self.by_name.insert(name.clone(), Entry::default());
            return self.update(name, has_improved, ledger);
        };
        let (node, old_score) = (ledger.nodes().get(name), entry.score);
        self.in_order.remove(&(old_score, name.clone()));
        if let Some(node) = node {
            let offer = Offer {
                available: node.available(),
                schedulable: node.schedulable,
                is_nominated: !node.nominated.is_empty(),
                reserved_for: entry.reserved_for.as_ref().map(|class| class.needs.clone()),
            };
            entry.score = score(&ledger.policy().node_order, &node.capacity, &offer.available);
            self.in_order.insert((entry.score, name.clone()), offer);
        }
        // A node that moves forward may slip behind a search that had not reached it.
        if has_improved || entry.score < old_score {
            self.latest_change.0 += 1;
            self.changes.remove(&entry.changed);
            entry.changed = self.latest_change;
            self.changes.insert(entry.changed, name.clone());
        }
        if has_improved {
            self.latest_improvement = self.latest_change;
        }
        if node.is_none() {
            self.changes.remove(&entry.changed);
            self.by_name.remove(name);
        }
    }
}

/// The node's weighted usage in fixed point, signed so that the node to try first has the least.
fn score(policy: &NodeOrder, capacity: &Resources, available: &Resources) -> i64 {
    let (mut usage, mut weights) = (0.0, 0.0);
    for (resource, weight) in &policy.weights {
        let capacity = capacity.get(resource);
        if capacity > 0 {
            usage += weight * (1.0 - available.get(resource) as f64 / capacity as f64);
            weights += weight;
        }
    }
    let usage = if weights > 0.0 { usage / weights } else { 0.0 };
    (if policy.packs { -usage } else { usage } * 1e12) as i64
}

/// Asks about ever larger sets: one question if the first node will do, and few if none will.
pub fn first_admitting<'a>(
    needs: &Requirements,
    mut candidates: impl Iterator<Item = &'a Position>,
    fit: &mut dyn Fit,
) -> Option<&'a Position> {
    let Some(class) = needs.class else { return candidates.next() };
    let mut size = 1;
    loop {
        let batch: Vec<_> = candidates.by_ref().take(size).collect();
        if batch.is_empty() {
            return None;
        }
        let names: Vec<_> = batch.iter().map(|(_, node)| node.clone()).collect();
        if let Some(first) = fit.admitting(class, &names, &[]).first() {
            return batch.into_iter().find(|(_, node)| node == first);
        }
        size = LARGEST_QUESTION.min(size * 8);
    }
}
