//! The nodes in the order in which they are tried, and the search for the first that takes an ask.

use std::ops::Bound::{Excluded, Unbounded};

use im::{OrdMap, OrdSet};

use super::class::Requirements;
use crate::engine::config::policy::NodeOrder;
use crate::engine::ledger::Ledger;
use crate::model::{NodeName, Resources};
use crate::si::Fit;

/// Past this many changed nodes, a search moves back to them instead of visiting them one by one.
const FEW_CHANGES: usize = 32;
/// The most nodes in one question about fit.
const LARGEST_QUESTION: usize = 512;

#[derive(Clone, Default)]
pub struct SortedNodes {
    by_name: OrdMap<NodeName, Entry>,
    in_order: OrdMap<Position, Offer>,
    /// Each node that a search may have to look at again, under its latest such change.
    changes: OrdMap<Version, NodeName>,
    latest_change: Version,
    latest_improvement: Version,
    /// The nodes on which room is set aside. Who may take that depends on the order, so no search remembers them.
    reserved: OrdSet<NodeName>,
}

#[derive(Clone, Default)]
struct Entry {
    score: i64,
    changed: Version,
    has_reservation: bool,
}

/// The least is tried first.
type Position = (i64, NodeName);

#[derive(Clone)]
struct Offer {
    available: Resources,
    schedulable: bool,
    /// It is reserved, or a preemptor is nominated for it.
    is_kept: bool,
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
            && !self.is_kept
    }
}

impl SortedNodes {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
            && self.in_order.is_empty()
            && self.changes.is_empty()
            && self.reserved.is_empty()
    }

    pub fn latest_improvement(&self) -> Version {
        self.latest_improvement
    }

    pub fn in_order(&self) -> impl Iterator<Item = &NodeName> {
        self.in_order.keys().map(|(_, node)| node)
    }

    pub fn reserved(&self) -> &OrdSet<NodeName> {
        &self.reserved
    }

    /// The first node in order that has room for the ask and admits it, of those that are not reserved.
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
        let roomy = ahead.filter(|(_, offer)| offer.suits(needs)).map(|((_, node), _)| node);
        let found = first_admitting(needs, roomy, fit);
        search.frontier =
            found.as_ref().and_then(|it| self.position(it)).map_or(Frontier::End, Frontier::At);
        found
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
        let found = first_admitting(needs, behind.into_iter().map(|(_, node)| node), fit)?;
        if changed > FEW_CHANGES {
            (search.frontier, search.seen) =
                (Frontier::At(self.position(&found)?), self.latest_change);
        }
        Some(found)
    }

    fn position(&self, node: &NodeName) -> Option<Position> {
        Some((self.by_name.get(node)?.score, node.clone()))
    }

    fn suiting(&self, node: &NodeName, needs: &Requirements) -> Option<&Position> {
        let (position, offer) = self.in_order.get_key_value(&self.position(node)?)?;
        offer.suits(needs).then_some(position)
    }

    /// The amount that is set aside on the node has changed.
    pub fn set_reserved(&mut self, node: &NodeName, has_reservation: bool, ledger: &Ledger) {
        if let Some(entry) = self.by_name.get_mut(node) {
            entry.has_reservation = has_reservation;
            self.update(node, true, ledger);
        }
    }

    /// Reads the node from the ledger. `has_improved`: it may now take an ask that it refused.
    pub fn update(&mut self, name: &NodeName, has_improved: bool, ledger: &Ledger) {
        let Some(entry) = self.by_name.get_mut(name) else {
            self.by_name.insert(name.clone(), Entry::default());
            return self.update(name, has_improved, ledger);
        };
        let (node, old_score) = (ledger.nodes().get(name), entry.score);
        self.in_order.remove(&(old_score, name.clone()));
        let is_reserved =
            node.is_some_and(|it| entry.has_reservation || !it.foreign_nominees.is_empty());
        if is_reserved {
            self.reserved.insert(name.clone());
        } else if !self.reserved.is_empty() {
            self.reserved.remove(name);
        }
        if let Some(node) = node {
            let is_kept = is_reserved || !node.nominated.is_empty();
            let offer =
                Offer { available: node.available(), schedulable: node.schedulable, is_kept };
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
    mut candidates: impl Iterator<Item = &'a NodeName>,
    fit: &mut dyn Fit,
) -> Option<NodeName> {
    let Some(class) = needs.class else { return candidates.next().cloned() };
    let mut size = 1;
    loop {
        let batch = Vec::from_iter(candidates.by_ref().take(size).cloned());
        if batch.is_empty() {
            return None;
        }
        if let Some(first) = fit.admitting(class, &batch, &[]).into_iter().next() {
            return Some(first);
        }
        size = LARGEST_QUESTION.min(size * 8);
    }
}

/// Those of the nodes that the filters admit, in the same order.
pub fn all_admitting(
    needs: &Requirements,
    nodes: Vec<NodeName>,
    fit: &mut dyn Fit,
) -> Vec<NodeName> {
    let Some(class) = needs.class else { return nodes };
    nodes.chunks(LARGEST_QUESTION).flat_map(|batch| fit.admitting(class, batch, &[])).collect()
}
