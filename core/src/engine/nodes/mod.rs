//! Nodes, in the order in which they are tried.

mod search;

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::config::policy::NodeOrder;
use super::lane::{LaneKey, Need};
use crate::model::{NodeName, Resources};
use crate::si::AllocationKey;
pub(super) use search::Search;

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
    pub reserved_for: Option<LaneKey>,
    /// The preemptors that wait for it.
    pub claimants: OrdSet<AllocationKey>,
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
    is_claimed: bool,
    reserved_for: Option<Arc<Need>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stamp(u64);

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

    pub fn is_open_to(&self, need: &Need) -> bool {
        self.open || need.passes_drains()
    }

    fn offer(&self) -> Offer {
        Offer {
            available: self.available(),
            open: self.open,
            is_claimed: !self.claimants.is_empty(),
            reserved_for: self.reserved_for.as_ref().map(|lane| lane.need.clone()),
        }
    }
}

impl Offer {
    fn suits(&self, need: &Need) -> bool {
        need.resources.fits_in(&self.available)
            && (self.open || need.passes_drains())
            && !self.is_claimed
            && self.reserved_for.as_ref().is_none_or(|holder| need.passes_reservation_of(holder))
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

    pub fn reserve(&mut self, name: &NodeName, lane: Option<LaneKey>) {
        let change = if lane.is_some() { Change::Other } else { Change::Improvement };
        self.edit(name, change, |record| record.reserved_for = lane);
    }

    pub fn set_claimant(&mut self, name: &NodeName, key: &AllocationKey, claims: bool) {
        match claims {
            true => self.edit(name, Change::Other, |it| drop(it.claimants.insert(key.clone()))),
            false => self.edit(name, Change::Improvement, |it| drop(it.claimants.remove(key))),
        }
    }

    /// Searches under way mean nothing afterwards.
    pub fn reorder(&mut self, policy: NodeOrder) {
        self.policy = policy;
        for name in self.records.clone().keys() {
            self.edit(name, Change::Other, |_| {});
        }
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
