//! When a reservation's room is needed. An ask that ends by then may use it meanwhile.
//!
//! A pod with a deadline is taken to run until that, and any other as if it could end at once. A pod that is let in
//! ends before this time, so it never makes the time later.

use std::cmp::Reverse;

use super::Room;
use crate::engine::ledger::{Limit, NodeRecord, Tracker};
use crate::engine::pending::{Place, Reservation};
use crate::meter::Visit;
use crate::model::{Instant, Resources};

/// The holder needs all its places at once.
pub fn earliest_start(room: &Room<'_>, reservation: &Reservation) -> Instant {
    let ledger = room.ledger();
    let starts = reservation.holds.iter().filter_map(|(place, (demand, _))| match place {
        Place::Node(name) => on_node(room, ledger.nodes().get(name)?, &demand.resources),
        Place::Limit(limit) => under(room, limit, ledger.tracker(limit)?, &demand.resources),
    });
    starts.max().unwrap_or_default()
}

fn on_node(room: &Room<'_>, node: &NodeRecord, demand: &Resources) -> Option<Instant> {
    room.charge(Visit::Node, node.allocations.len());
    let passing = node.allocations.values().filter(|it| !it.allocation.is_permanent());
    let mut ends =
        Vec::from_iter(passing.filter_map(|it| Some((it.ends_at()?, &it.allocation.resources))));
    ends.sort_by_key(|(end, _)| Reverse(*end));
    let mut left = node.attainable();
    ends.into_iter().find_map(|(end, size)| {
        left -= size;
        (!demand.fits_in(&left)).then_some(end)
    })
}

fn under(room: &Room<'_>, limit: &Limit, tracker: &Tracker, demand: &Resources) -> Option<Instant> {
    let mut taken = tracker.permanent.clone();
    tracker.ends.iter().rev().find_map(|((end, _), size)| {
        room.charge(Visit::Glance, 2);
        taken += size;
        limit.refusal(demand, None, &taken).map(|_| *end)
    })
}
