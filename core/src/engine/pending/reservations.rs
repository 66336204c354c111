//! The amounts that are set aside, on nodes and under limits, for asks that do not fit yet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::class::AskClass;
use crate::engine::ledger::{Ledger, Limit};
use crate::model::{ApplicationId, NodeName, ResourceName, Resources, Text};
use crate::sign::{Sign, replace};

#[derive(Clone, Default)]
pub struct Reservations {
    by_holder: OrdMap<Holder, Arc<Reservation>>,
    by_place: OrdMap<Place, OrdSet<Holder>>,
    grants: u64,
    /// The holders whose quota a pod has taken by their own queue's guarantee, with how many asks had come by then.
    overtaken: OrdMap<Holder, u64>,
}

/// A class holds a reservation for its first ask, and a gang for all the members that it lacks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Class(AskClass),
    Gang(Text),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Limit(Limit),
    Node(NodeName),
}

#[derive(Clone, Default, PartialEq)]
pub struct Reservation {
    pub holds: BTreeMap<Place, (Demand, Grant)>,
    /// The applications whose first pods have to end before the holder fits, for each place where some have to.
    /// A Spark driver does not end before its executors have run, so the holder must let those pass.
    pub waits_for: Vec<OrdMap<ApplicationId, usize>>,
    /// For each node on which it waits for devices, the resources that count devices there.
    pub devices: BTreeMap<NodeName, BTreeSet<ResourceName>>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Demand {
    pub resources: Resources,
    /// That have yet to start, and so to count against `maxapplications`.
    pub applications: u64,
}

/// When a holder got a limit, or its first node.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    number: u64,
    /// Asks with a later number of arrival came afterwards.
    pub arrivals: u64,
}

impl Reservation {
    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.holds
            .keys()
            .filter_map(|it| if let Place::Node(node) = it { Some(node) } else { None })
    }

    /// All nodes have the same, so that a holder keeps its turn when it moves to another.
    pub fn grant_of_nodes(&self) -> Option<Grant> {
        let (place, (_, grant)) = self.holds.last_key_value()?;
        matches!(place, Place::Node(_)).then_some(*grant)
    }

    pub fn grant_for(&self, place: &Place) -> Option<Grant> {
        match place {
            Place::Node(_) => self.grant_of_nodes(),
            Place::Limit(_) => self.holds.get(place).map(|(_, grant)| *grant),
        }
    }
}

impl Reservations {
    pub fn is_empty(&self) -> bool {
        self.by_holder.is_empty() && self.by_place.is_empty() && self.overtaken.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Holder, &Arc<Reservation>)> {
        self.by_holder.iter()
    }

    pub fn of(&self, holder: &Holder) -> Option<&Reservation> {
        self.by_holder.get(holder).map(Arc::as_ref)
    }

    pub fn at(&self, place: &Place) -> impl Iterator<Item = (&Holder, &Reservation)> + use<'_> {
        let holders = self.by_place.get(place).into_iter().flatten();
        holders.filter_map(|holder| Some((holder, self.of(holder)?)))
    }

    pub fn next_grant(&self, ledger: &Ledger) -> Grant {
        Grant { number: self.grants + 1, arrivals: ledger.arrivals() }
    }

    /// Whether it had been overtaken when the ask with this number of arrival came.
    pub fn was_overtaken_before(&self, holder: &Holder, arrival: u64) -> bool {
        self.overtaken.get(holder).is_some_and(|arrivals| *arrivals < arrival)
    }

    pub fn note_overtaken(&mut self, holder: Holder, ledger: &Ledger) {
        if self.by_holder.contains_key(&holder) {
            self.overtaken.entry(holder).or_insert(ledger.arrivals());
        }
    }

    /// Replaces the holder's reservation. Returns the places at which anything has changed.
    pub fn set(&mut self, holder: &Holder, new: Arc<Reservation>) -> BTreeSet<Place> {
        let kept = Some(new.clone()).filter(|it| !it.holds.is_empty());
        if kept.is_none() {
            self.overtaken.remove(holder);
        }
        self.grants += u64::from(kept.is_some());
        let old = replace(&mut self.by_holder, holder, kept).unwrap_or_default();
        let mut changed = BTreeSet::new();
        for (one, other, sign) in [(&old, &new, Sign::Removed), (&new, &old, Sign::Added)] {
            for (place, hold) in &one.holds {
                if other.holds.get(place) != Some(hold) {
                    sign.link(&mut self.by_place, place, holder);
                    changed.insert(place.clone());
                }
            }
        }
        changed
    }
}
