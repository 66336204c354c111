//! The search for the first node that takes an ask, and for one to reserve.

use std::ops::Bound::{Excluded, Unbounded};

use super::{NodeRecord, Nodes, Position, Stamp};
use crate::engine::lane::Need;
use crate::model::NodeName;
use crate::si::Fit;

/// Past this many changed nodes, a search moves back to them instead of visiting them one by one.
const FEW_CHANGES: usize = 32;
/// The most nodes in one question about fit.
const LARGEST_QUESTION: usize = 512;

/// How far the search for one kind of ask has come.
///
/// Every node before `frontier` has refused it, unless that node has changed since `seen`. So neither full nodes nor
/// nodes that filters rule out are visited again for each ask.
#[derive(Clone, Default)]
pub(in crate::engine) struct Search {
    frontier: Frontier,
    seen: Stamp,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Frontier {
    #[default]
    Start,
    At(Position),
    End,
}

impl Nodes {
    /// The first node in order that has room for `need` and admits it.
    pub fn find(&self, need: &Need, search: &mut Search, fit: &mut impl Fit) -> Option<NodeName> {
        if let Some(node) = &need.required_node {
            let suits = self.records.get(node).is_some_and(|record| record.offer().suits(need));
            return (suits && admits(node, need, fit)).then(|| node.clone());
        }
        if search.frontier != Frontier::Start
            && let Some(node) = self.find_behind(need, search, fit)
        {
            return Some(node);
        }
        search.seen = self.latest_change;
        let ahead = match &search.frontier {
            Frontier::Start => self.order.range::<_, Position>(..),
            Frontier::At(position) => self.order.range(position.clone()..),
            Frontier::End => return None,
        };
        let found = first_admitting(
            need,
            ahead.filter(|(_, offer)| offer.suits(need)).map(|(position, _)| position),
            fit,
        );
        search.frontier = found.cloned().map_or(Frontier::End, Frontier::At);
        found.map(|position| position.node.clone())
    }

    /// Whether the node would take `need` now, were it not kept for anyone.
    pub fn has_room_now(&self, node: &NodeName, need: &Need, fit: &mut impl Fit) -> bool {
        let record = self.records.get(node).filter(|record| record.is_open_to(need));
        record.is_some_and(|record| need.resources.fits_in(&record.available()))
            && admits(node, need, fit)
    }

    /// Whether the node would take `need` once enough applications' pods have ended there.
    pub fn could_take(&self, node: &NodeName, need: &Need, fit: &mut impl Fit) -> bool {
        self.records.get(node).is_some_and(|record| could_hold(record, need))
            && admits(node, need, fit)
    }

    /// Whether some node could take either of the two.
    pub fn are_rivals(&self, one: &Need, other: &Need, fit: &mut impl Fit) -> bool {
        let roomy =
            self.records.iter().filter(|(_, it)| could_hold(it, one) && could_hold(it, other));
        let mut names = roomy.map(|(name, _)| name.clone());
        let mut batches = std::iter::from_fn(|| {
            Some(Vec::from_iter(names.by_ref().take(LARGEST_QUESTION))).filter(|it| !it.is_empty())
        });
        batches.any(|batch| {
            let classes = [one.class, other.class].into_iter().flatten();
            !classes.fold(batch, |nodes, class| fit.admitting(class, &nodes, &[])).is_empty()
        })
    }

    /// The node to reserve: of those that could take `need`, the one that lacks the least of it.
    pub fn nearest_to_taking(&self, need: &Need, fit: &mut impl Fit) -> Option<NodeName> {
        if let Some(node) = &need.required_node {
            // It displaces an ordinary reservation, but not one like its own.
            let holder = self.records.get(node)?.reserved_for.as_ref();
            let is_free = holder.is_none_or(|holder| holder.need.required_node.is_none());
            return (is_free && self.could_take(node, need, fit)).then(|| node.clone());
        }
        let position = |(node, record): (&NodeName, &NodeRecord)| {
            let available = record.available();
            let lacking = need.resources.iter().map(|(resource, asked)| {
                (asked - available.get(resource)).max(0) as f64 / asked as f64
            });
            Position { score: (lacking.sum::<f64>() * 1e12) as i64, node: node.clone() }
        };
        let mut positions: Vec<_> = (self.records.iter())
            .filter(|(_, record)| record.reserved_for.is_none() && could_hold(record, need))
            .map(position)
            .collect();
        positions.sort();
        first_admitting(need, positions.iter(), fit).map(|position| position.node.clone())
    }

    /// Looks at the nodes that the search has passed and that have changed since.
    fn find_behind(
        &self,
        need: &Need,
        search: &mut Search,
        fit: &mut impl Fit,
    ) -> Option<NodeName> {
        let mut changed = 0;
        let mut behind = Vec::new();
        for name in self.changes.range((Excluded(search.seen), Unbounded)).map(|(_, name)| name) {
            changed += 1;
            if let Some(record) = self.records.get(name).filter(|record| record.offer().suits(need))
            {
                behind.push(Position { score: record.score, node: name.clone() });
            }
        }
        behind.retain(|position| Frontier::At(position.clone()) < search.frontier);
        behind.sort();
        let found = first_admitting(need, behind.iter(), fit)?;
        if changed > FEW_CHANGES {
            *search = Search { frontier: Frontier::At(found.clone()), seen: self.latest_change };
        }
        Some(found.node.clone())
    }
}

/// Foreign pods are mostly a node's own daemons, which never leave.
fn could_hold(record: &NodeRecord, need: &Need) -> bool {
    record.is_open_to(need) && need.resources.fits_in(&record.capacity.minus(&record.occupied))
}

fn admits(node: &NodeName, need: &Need, fit: &mut impl Fit) -> bool {
    let nodes = std::slice::from_ref(node);
    need.class.is_none_or(|class| !fit.admitting(class, nodes, &[]).is_empty())
}

/// Asks about ever larger sets: one question if the first node will do, and few if none will.
fn first_admitting<'a>(
    need: &Need,
    mut candidates: impl Iterator<Item = &'a Position>,
    fit: &mut impl Fit,
) -> Option<&'a Position> {
    let Some(class) = need.class else { return candidates.next() };
    let mut size = 1;
    loop {
        let batch: Vec<_> = candidates.by_ref().take(size).collect();
        if batch.is_empty() {
            return None;
        }
        let names: Vec<_> = batch.iter().map(|position| position.node.clone()).collect();
        if let Some(first) = fit.admitting(class, &names, &[]).first() {
            return batch.into_iter().find(|position| position.node == *first);
        }
        size = LARGEST_QUESTION.min(size * 8);
    }
}
