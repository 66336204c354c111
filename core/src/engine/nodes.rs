//! Nodes in the order in which they are tried, and the search for the first that takes an ask.

use std::ops::Bound::{Excluded, Unbounded};

use im::{OrdMap, OrdSet};

use super::backlog::Need;
use super::config::policy::NodeOrder;
use crate::model::{NodeName, Resources};
use crate::si::{AllocationKey, Fit};

/// Past this many changed nodes, a search moves back to them instead of visiting them one by one.
const FEW_CHANGES: usize = 32;
/// The most nodes in one question about fit.
const LARGEST_QUESTION: usize = 512;

#[derive(Clone)]
pub(super) struct Nodes {
    policy: NodeOrder,
    records: OrdMap<NodeName, NodeRecord>,
    order: OrdMap<Position, Offer>,
    /// Each node that a search may have to look at again, under its latest such change.
    changes: OrdMap<Stamp, NodeName>,
    latest_change: Stamp,
    latest_improvement: Stamp,
    capacity: Resources,
}

#[derive(Clone, Default)]
pub(super) struct NodeRecord {
    pub capacity: Resources,
    pub allocated: Resources,
    pub occupied: Resources,
    pub open: bool,
    pub residents: OrdSet<AllocationKey>,
    score: i64,
    changed: Stamp,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    score: i64,
    node: NodeName,
}

#[derive(Clone)]
struct Offer {
    available: Resources,
    open: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stamp(u64);

/// How far the search for one kind of ask has come.
///
/// Every node before `frontier` has refused it, unless that node has changed since `seen`. So neither full nodes nor
/// nodes that filters rule out are visited again for each ask.
#[derive(Clone, Default)]
pub(super) struct Search {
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

#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// The node may now take an ask that it refused.
    Improvement,
    Other,
}

impl NodeRecord {
    pub fn available(&self) -> Resources {
        self.capacity.minus(&self.allocated).minus(&self.occupied)
    }

    fn offer(&self) -> Offer {
        Offer { available: self.available(), open: self.open }
    }
}

impl Offer {
    fn suits(&self, need: &Need) -> bool {
        (self.open || need.tolerates_drain) && need.resources.fits_in(&self.available)
    }
}

impl Nodes {
    pub fn new(policy: NodeOrder) -> Self {
        Self {
            policy,
            records: OrdMap::new(),
            order: OrdMap::new(),
            changes: OrdMap::new(),
            latest_change: Stamp::default(),
            latest_improvement: Stamp::default(),
            capacity: Resources::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
            && self.order.is_empty()
            && self.changes.is_empty()
            && self.capacity.is_zero()
    }

    pub fn records(&self) -> &OrdMap<NodeName, NodeRecord> {
        &self.records
    }

    pub fn residents(&self, name: &NodeName) -> OrdSet<AllocationKey> {
        self.records.get(name).map(|record| record.residents.clone()).unwrap_or_default()
    }

    pub fn capacity(&self) -> &Resources {
        &self.capacity
    }

    pub fn latest_improvement(&self) -> Stamp {
        self.latest_improvement
    }

    /// Returns false if the name is taken.
    pub fn create(&mut self, name: &NodeName, capacity: Resources) -> bool {
        let is_new = !self.records.contains_key(name);
        if is_new {
            self.records.insert(name.clone(), NodeRecord::default());
            self.resize(name, capacity);
        }
        is_new
    }

    pub fn remove(&mut self, name: &NodeName) {
        if let Some(record) = self.records.remove(name) {
            self.capacity -= &record.capacity;
            self.order.remove(&Position { score: record.score, node: name.clone() });
            self.changes.remove(&record.changed);
        }
    }

    pub fn resize(&mut self, name: &NodeName, capacity: Resources) {
        if let Some(record) = self.records.get(name) {
            self.capacity += &capacity.minus(&record.capacity);
            self.edit(name, Change::Improvement, |record| record.capacity = capacity);
        }
    }

    pub fn set_open(&mut self, name: &NodeName, open: bool) {
        self.edit(name, if open { Change::Improvement } else { Change::Other }, |record| {
            record.open = open
        });
    }

    pub fn reconsider(&mut self, name: &NodeName) {
        self.edit(name, Change::Improvement, |_| {});
    }

    pub fn charge(
        &mut self,
        name: &NodeName,
        key: &AllocationKey,
        resources: &Resources,
        foreign: bool,
    ) {
        self.edit(name, Change::Other, |record| {
            record.residents.insert(key.clone());
            *if foreign { &mut record.occupied } else { &mut record.allocated } += resources;
        });
    }

    pub fn credit(
        &mut self,
        name: &NodeName,
        key: &AllocationKey,
        resources: &Resources,
        foreign: bool,
    ) {
        self.edit(name, Change::Improvement, |record| {
            record.residents.remove(key);
            *if foreign { &mut record.occupied } else { &mut record.allocated } -= resources;
        });
    }

    /// Searches under way mean nothing afterwards.
    pub fn reorder(&mut self, policy: NodeOrder) {
        self.policy = policy;
        for name in self.records.clone().keys() {
            self.edit(name, Change::Other, |_| {});
        }
    }

    /// The first node in order that has room for `need` and admits it.
    pub fn find(&self, need: &Need, search: &mut Search, fit: &mut impl Fit) -> Option<NodeName> {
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

    fn edit(&mut self, name: &NodeName, change: Change, edit: impl FnOnce(&mut NodeRecord)) {
        let Some(record) = self.records.get_mut(name) else { return };
        let old_score = record.score;
        edit(record);
        let offer = record.offer();
        record.score = score(&self.policy, &record.capacity, &offer.available);
        self.order.remove(&Position { score: old_score, node: name.clone() });
        self.order.insert(Position { score: record.score, node: name.clone() }, offer);

        // A node that moves forward may slip behind a search that had not reached it.
        if change == Change::Improvement || record.score < old_score {
            self.latest_change.0 += 1;
            self.changes.remove(&record.changed);
            record.changed = self.latest_change;
            self.changes.insert(record.changed, name.clone());
        }
        if change == Change::Improvement {
            self.latest_improvement = self.latest_change;
        }
    }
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
