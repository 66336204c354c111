//! The nodes in the order in which they are tried, and the search for the first that takes an ask.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use im::{OrdMap, OrdSet};

use super::amounts::Amounts;
use super::class::Requirements;
use super::node_score::NodeScore;
use crate::engine::filters::{Filters, Pool};
use crate::engine::ledger::{Ledger, NodeRecord};
use crate::meter::{Meter, Visit};
use crate::model::{NodeName, Resources};
use crate::sign::Sign;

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
    /// Those of them that no preemptor is nominated for, by what is available on them.
    reserved_by_room: OrdMap<Resources, OrdSet<NodeName>>,
    /// Of the nodes that are not kept.
    available: Amounts,
    attainable: Amounts,
}

#[derive(Clone, Default)]
struct Entry {
    score: NodeScore,
    changed: Version,
    has_reservation: bool,
    attainable: Resources,
}

/// The least is tried first.
type Position = (NodeScore, NodeName);

#[derive(Clone)]
struct Offer {
    available: Resources,
    schedulable: bool,
    kept: Kept,
}

#[derive(Clone, Copy, PartialEq)]
enum Kept {
    No,
    /// Some of its room is set aside.
    InPart,
    /// A preemptor is nominated for it.
    Whole,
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
    fn has(&self, size: &Resources) -> bool {
        self.kept != Kept::Whole && size.fits_in(&self.available)
    }

    fn suits(&self, needs: &Requirements) -> bool {
        needs.resources.fits_in(&self.available)
            && (self.schedulable || needs.passes_drains())
            && self.kept == Kept::No
    }
}

impl SortedNodes {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
            && self.in_order.is_empty()
            && self.changes.is_empty()
            && self.reserved.is_empty()
            && self.reserved_by_room.is_empty()
            && self.available.is_empty()
            && self.attainable.is_empty()
    }

    pub fn latest_improvement(&self) -> Version {
        self.latest_improvement
    }

    /// Whether any node that has changed since then has this much available, and may give it.
    pub fn has_changed_with_room(
        &self,
        since: Version,
        size: &Resources,
        meter: &mut Meter,
    ) -> bool {
        self.changes.range((Excluded(since), Unbounded)).any(|(_, node)| {
            meter.charge(Visit::Node, 1);
            self.offer(node).is_some_and(|(_, it)| it.has(size))
        })
    }

    /// `false` if no node would have this much, even if every pod left that is expected to.
    pub fn may_ever_hold(&self, size: &Resources) -> bool {
        self.attainable.may_hold(size)
    }

    /// In order, the first `most` of the pool that have this much available, and that no preemptor is nominated for.
    pub fn with_room(
        &self,
        size: &Resources,
        pool: &Pool,
        most: usize,
        fit: &mut Filters<'_>,
    ) -> Vec<&NodeName> {
        let few = match pool.nodes() {
            Some(nodes) => Vec::from_iter(nodes),
            None if !self.available.may_hold(size) => self.reserved_holding(size, fit),
            None => {
                let seen = self.in_order.iter().inspect(|_| fit.slice.charge(Visit::Glance, 1));
                return seen
                    .filter(|(_, offer)| offer.has(size))
                    .map(|((_, node), _)| node)
                    .take(most)
                    .collect();
            }
        };
        let roomy =
            few.into_iter().filter_map(|node| self.offer(node)).filter(|(_, it)| it.has(size));
        BTreeSet::from_iter(roomy.map(|(position, _)| position))
            .into_iter()
            .map(|(_, node)| node)
            .take(most)
            .collect()
    }

    /// In order, the first `most` that suit the ask and may meet all of its preferred node affinity. `None` if any might.
    pub fn preferred(
        &self,
        needs: &Requirements,
        most: usize,
        fit: &mut Filters<'_>,
    ) -> Option<Vec<NodeName>> {
        let (sets, mut seen) = (fit.shim().preferred_nodes(needs.class?)?, 0);
        let all = self.in_order.iter().take_while(|_| !sets.is_empty()).inspect(|_| seen += 1);
        let suiting = all.filter(|(_, offer)| offer.suits(needs)).map(|((_, node), _)| node);
        let preferred = suiting.filter(|node| sets.iter().any(|set| set.contains(*node)));
        let nodes = preferred.take(most).cloned().collect();
        fit.slice.charge(Visit::Glance, seen);
        Some(nodes)
    }

    /// Whether it has room for the ask, is open to it, and is not reserved.
    pub fn suits(&self, node: &NodeName, needs: &Requirements) -> bool {
        self.suiting(node, needs).is_some()
    }

    /// The same by name, and of the reserved nodes alone.
    pub fn reserved_with_room(
        &self,
        needs: &Requirements,
        fit: &mut Filters<'_>,
    ) -> Vec<&NodeName> {
        if self.reserved_by_room.is_empty() {
            return Vec::new();
        }
        let pool = needs.pool(self.reserved.len().isqrt(), fit);
        let has_room =
            |node: &&NodeName| self.offer(node).is_some_and(|(_, it)| it.has(&needs.resources));
        let mut nodes = match pool.nodes() {
            Some(_) => pool.among(&self.reserved).filter(has_room).collect(),
            None => self.reserved_holding(&needs.resources, fit),
        };
        nodes.sort();
        nodes
    }

    pub fn reserved(&self) -> &OrdSet<NodeName> {
        &self.reserved
    }

    /// The first node in order that has room for the ask and admits it, of those that are not reserved.
    pub fn find(
        &self,
        needs: &Requirements,
        search: &mut NodeSearch,
        fit: &mut Filters<'_>,
    ) -> Option<NodeName> {
        if !self.available.may_hold(&needs.resources) {
            *search = NodeSearch { frontier: Frontier::End, seen: self.latest_change };
            return None;
        }
        // Looking at each node of a small pool costs less than looking for one of them among all.
        let pool = needs.pool(self.by_name.len().isqrt(), fit);
        if let Some(nodes) = pool.nodes() {
            let suiting =
                BTreeSet::from_iter(nodes.iter().filter_map(|it| self.suiting(it, needs)));
            return first_admitting(needs, suiting.into_iter().map(|(_, node)| node), fit);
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
        let mut seen = 0;
        let roomy = ahead.inspect(|_| seen += 1).filter(|(_, offer)| offer.suits(needs));
        let found = first_admitting(needs, roomy.map(|((_, node), _)| node), fit);
        fit.slice.charge(Visit::Glance, seen);
        search.frontier =
            found.as_ref().and_then(|it| self.position(it)).map_or(Frontier::End, Frontier::At);
        found
    }

    /// Looks at the nodes that the search has passed and that have changed since.
    fn find_behind(
        &self,
        needs: &Requirements,
        search: &mut NodeSearch,
        fit: &mut Filters<'_>,
    ) -> Option<NodeName> {
        let mut changed = 0;
        let changes = self.changes.range((Excluded(search.seen), Unbounded));
        let changes = changes.inspect(|_| changed += 1);
        let mut behind = Vec::from_iter(changes.filter_map(|(_, node)| self.suiting(node, needs)));
        fit.slice.charge(Visit::Node, changed);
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

    fn offer(&self, node: &NodeName) -> Option<(&Position, &Offer)> {
        self.in_order.get_key_value(&self.position(node)?)
    }

    fn suiting(&self, node: &NodeName, needs: &Requirements) -> Option<&Position> {
        self.offer(node).filter(|(_, offer)| offer.suits(needs)).map(|(position, _)| position)
    }

    fn reserved_holding(&self, size: &Resources, fit: &mut Filters<'_>) -> Vec<&NodeName> {
        let roomy = self.reserved_by_room.iter().filter(|(room, _)| size.fits_in(room));
        let nodes = Vec::from_iter(roomy.flat_map(|(_, nodes)| nodes));
        fit.slice.charge(Visit::Glance, self.reserved_by_room.len());
        fit.slice.charge(Visit::Node, nodes.len());
        nodes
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
        let mut count = |offer: &Offer, sign: Sign| match offer.kept {
            Kept::No => self.available.count(&offer.available, sign),
            Kept::InPart => sign.link(&mut self.reserved_by_room, &offer.available, name),
            Kept::Whole => {}
        };
        let old = self.in_order.remove(&(old_score, name.clone()));
        let attainable = node.map(NodeRecord::attainable).unwrap_or_default();
        if attainable != entry.attainable {
            self.attainable.count(&attainable, Sign::Added);
            self.attainable
                .count(&std::mem::replace(&mut entry.attainable, attainable), Sign::Removed);
        }
        old.inspect(|old| count(old, Sign::Removed));
        let is_reserved =
            node.is_some_and(|it| entry.has_reservation || !it.foreign_nominees.is_empty());
        if is_reserved {
            self.reserved.insert(name.clone());
        } else if !self.reserved.is_empty() {
            self.reserved.remove(name);
        }
        if let Some(node) = node {
            let kept = match (node.nominated.is_empty(), is_reserved) {
                (false, _) => Kept::Whole,
                (true, true) => Kept::InPart,
                (true, false) => Kept::No,
            };
            let offer = Offer { available: node.available(), schedulable: node.schedulable, kept };
            count(&offer, Sign::Added);
            entry.score =
                NodeScore::of(&ledger.policy().node_order, &node.capacity, &offer.available);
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

/// Asks about ever larger sets: one question if the first node will do, and few if none will.
pub fn first_admitting<'a>(
    needs: &Requirements,
    mut candidates: impl Iterator<Item = &'a NodeName>,
    fit: &mut Filters<'_>,
) -> Option<NodeName> {
    let Some(class) = needs.class else { return candidates.next().cloned() };
    let mut size = 1;
    loop {
        let batch = Vec::from_iter(candidates.by_ref().take(size).cloned());
        if batch.is_empty() {
            return None;
        }
        if let Some(first) = fit.admitting(class, &batch).into_iter().next() {
            return Some(first);
        }
        size = LARGEST_QUESTION.min(size * 8);
    }
}

/// Those of the nodes that the filters admit, in the same order.
pub fn all_admitting(
    needs: &Requirements,
    nodes: Vec<NodeName>,
    fit: &mut Filters<'_>,
) -> Vec<NodeName> {
    let Some(class) = needs.class else { return nodes };
    nodes.chunks(LARGEST_QUESTION).flat_map(|batch| fit.admitting(class, batch)).collect()
}
