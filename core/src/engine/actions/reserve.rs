//! Sets room aside for an ask that does not fit, so that smaller asks cannot take each bit of it as it frees.
//!
//! A holder takes its limits from the leaf up, and nodes last, and stops at the first limit that it is short of. All
//! take them in that order, so none holds what another needs while it waits for what that one holds.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use im::OrdMap;

use crate::engine::decision::Decision;
use crate::engine::filters::{Filters, Pool};
use crate::engine::ledger::{Limit, NodeRecord};
use crate::engine::pending::{
    Demand, Gang, Holder, Place, Reservation, Update, all_admitting, first_admitting,
};
use crate::engine::room::{Room, Untaken, Usage};
use crate::meter::Visit;
use crate::model::{NodeName, Resources};

/// With this many ahead of it on nodes that it could use, an ask is far from first, and reserves none.
const MOST_HOLDERS_AHEAD: usize = 8;
const FEW_NODES: usize = 16;

/// What the limits have to say to a demand.
#[derive(PartialEq)]
pub enum Headroom {
    Enough,
    Short,
    Never,
}

/// A reservation that is being put together.
#[derive(Clone)]
pub struct Draft<'a> {
    room: &'a Room<'a>,
    reservation: Reservation,
}

/// Gives the class a reservation that can come true, if there is one to be had, and takes any other away.
pub fn for_one(room: &Room<'_>, fit: &mut Filters<'_>) -> Decision {
    let (needs, fit) = (&room.class.needs, &mut fit.at_best());
    let (mut draft, headroom) = Draft::under_limits(room, room.demands());
    let node = (headroom == Headroom::Enough).then(|| choose_node(room, fit)).flatten();
    match node {
        Some(node) => draft.hold_node(node, needs.resources.clone(), fit),
        None if draft.is_empty() => {}
        None if could_ever_fit(room, fit) => {}
        // No quota is kept for what no node could take.
        None => draft = Draft::new(room),
    }
    draft.finish()
}

impl<'a> Draft<'a> {
    pub fn new(room: &'a Room<'a>) -> Self {
        Self { room, reservation: Reservation::default() }
    }

    pub fn under_limits(room: &'a Room<'a>, demands: Vec<(&Limit, Demand)>) -> (Self, Headroom) {
        let mut draft = Self::new(room);
        let untaken = Untaken::of(room);
        if untaken.as_ref().is_some_and(|it| !it.could_ever_fit())
            || demands
                .iter()
                .any(|(limit, demand)| at_best(room, limit).refusal(limit, demand).is_some())
        {
            return (draft, Headroom::Never);
        }
        for (limit, demand) in demands {
            let usage = room.without_displaced(limit, room.under(limit));
            let usage = untaken.iter().fold(usage, |usage, it| it.with_others(limit, usage));
            let is_short = usage.refusal(limit, &demand).is_some();
            if room.may_reserve(&Place::Limit(limit.clone())) {
                draft.hold_limit(limit, demand);
            }
            if is_short {
                return (draft, Headroom::Short);
            }
        }
        (draft, Headroom::Enough)
    }

    pub fn is_empty(&self) -> bool {
        self.reservation.holds.is_empty()
    }

    pub fn hold_node(&mut self, name: NodeName, resources: Resources, fit: &Filters<'_>) {
        let devices = fit.shim().device_resources(&name, &resources);
        if devices.iter().any(|it| resources.get(it) > 0) {
            self.reservation.devices.insert(name.clone(), devices);
        }
        if let Some(node) = self.room.ledger().nodes().get(&name) {
            let pods = node.allocations.values().filter(|it| !it.allocation.is_permanent());
            let (mut room, mut applications) = (node.attainable(), OrdMap::new());
            for first in pods.map(|it| &it.allocation).filter(|it| it.is_originator) {
                room -= &first.resources;
                applications.extend(first.application.clone().map(|id| (id, 1_usize)));
            }
            self.room.charge(Visit::Node, node.allocations.len());
            self.reservation.waits_for.extend((!resources.fits_in(&room)).then_some(applications));
        }
        self.hold(Place::Node(name), Demand { resources, applications: 0 });
    }

    pub fn finish(self) -> Decision {
        Update::Reserve(self.room.holder.clone(), self.reservation.into()).into()
    }

    fn hold_limit(&mut self, limit: &Limit, demand: Demand) {
        if let Some(tracker) = self.room.ledger().tracker(limit) {
            let taken = tracker.permanent.plus(&tracker.of_originators);
            let is_short = limit.refusal(&demand.resources, None, &taken).is_some();
            self.reservation.waits_for.extend(is_short.then(|| tracker.originators.clone()));
        }
        self.hold(Place::Limit(limit.clone()), demand);
    }

    fn hold(&mut self, place: Place, demand: Demand) {
        let earlier = self.room.reservation().and_then(|it| it.grant_for(&place));
        let next = || self.room.partition.pending().reservations().next_grant(self.room.ledger());
        self.reservation.holds.insert(place, (demand, earlier.unwrap_or_else(next)));
    }
}

/// What would be in use under the limit if every pod left that is expected to.
pub fn at_best(room: &Room<'_>, limit: &Limit) -> Usage {
    let permanent = room.ledger().tracker(limit).map(|it| it.permanent.clone());
    Usage { taken: permanent.unwrap_or_default(), running: 0 }
}

/// Whether it is too far behind others to reserve a node. Those that do not fit must not shut small asks out of the
/// whole cluster, so this is so once half of the nodes that it could use are reserved for them.
pub fn is_far_behind(room: &Room<'_>, fit: &mut Filters<'_>) -> bool {
    let (pending, needs, nodes) =
        (room.partition.pending(), &room.class.needs, room.ledger().nodes());
    let fit = &mut fit.at_best();
    let (pool, mut lost, mut ahead) = (pool(room, fit), 0, BTreeSet::new());
    for node in pool.among(pending.nodes().reserved()) {
        if !nodes.get(node).is_some_and(|it| could_hold(room, node, it))
            || !needs.is_admitted_to(node, fit)
        {
            continue;
        }
        let place = Place::Node(node.clone());
        let (is_lost, holders) =
            (!room.may_reserve(&place), pending.reservations().at(&place).map(|(it, _)| it));
        // One that was overtaken passes those before it in its queue, and a whole backlog may have been.
        ahead.extend(holders.filter(|holder| is_lost || room.is_behind_in_queue(holder)));
        lost += usize::from(is_lost);
        if ahead.len() >= MOST_HOLDERS_AHEAD {
            return true;
        }
    }
    let (mut all, mut count) = (roomy(room, &pool).map(|(name, _)| name.clone()).peekable(), 0);
    while lost > 0 && count <= 2 * lost && all.peek().is_some() {
        count += all_admitting(needs, all.by_ref().take(2 * lost + FEW_NODES).collect(), fit).len();
    }
    lost > 0 && count <= 2 * lost
}

/// How far the node is from having room for an ask. Other schedulers' pods seldom end, so needing that comes last.
pub fn distance(node: &NodeRecord, size: &Resources) -> (bool, i64) {
    let nominees = node.foreign_nominees.values().map(|it| &it.allocation.resources);
    let available = nominees.fold(node.available(), |rest, size| rest.minus(size));
    let shares =
        size.iter().map(|(it, asked)| (asked - available.get(it)).max(0) as f64 / asked as f64);
    (!size.fits_in(&node.capacity.minus(&node.occupied)), (shares.sum::<f64>() * 1e12) as i64)
}

fn could_hold(room: &Room<'_>, name: &NodeName, node: &NodeRecord) -> bool {
    let needs = &room.class.needs;
    room.charge(Visit::Glance, 4);
    needs.may_use(name, node) && needs.resources.fits_in(&room.attainable(node))
}

fn pool(room: &Room<'_>, fit: &mut Filters<'_>) -> Pool {
    let (needs, nodes) = (&room.class.needs, room.partition.pending().nodes());
    if nodes.may_ever_hold(&needs.resources) {
        needs.pool(room.ledger().nodes().len() / 4, fit)
    } else {
        Pool::of([])
    }
}

/// The nodes that would have room for it, once every pod has left that it may wait for.
fn roomy<'a>(
    room: &'a Room<'a>,
    pool: &Pool,
) -> impl Iterator<Item = (&'a NodeName, &'a NodeRecord)> {
    pool.entries(room.ledger().nodes()).filter(|(name, node)| could_hold(room, name, node))
}

fn could_ever_fit(room: &Room<'_>, fit: &mut Filters<'_>) -> bool {
    let pool = pool(room, fit);
    first_admitting(&room.class.needs, roomy(room, &pool).map(|(name, _)| name), fit).is_some()
}

/// The node that the class has already, or else the one that is nearest to having room.
fn choose_node(room: &Room<'_>, fit: &mut Filters<'_>) -> Option<NodeName> {
    let (needs, nodes) = (&room.class.needs, room.ledger().nodes());
    let held =
        LazyCell::new(|| held_by_gangs(room, |holder, gang| !room.may_displace(holder, gang)));
    let could_take = |name: &&NodeName| {
        let size =
            held.get(name).map_or(needs.resources.clone(), |held| needs.resources.plus(held));
        nodes
            .get(*name)
            .is_some_and(|it| needs.may_use(name, it) && size.fits_in(&room.attainable(it)))
            && room.may_reserve(&Place::Node((*name).clone()))
    };
    let own = room.reservation().into_iter().flat_map(Reservation::nodes);
    if let Some(node) = first_admitting(needs, own.filter(could_take), fit) {
        return Some(node);
    } else if is_far_behind(room, fit) {
        return None;
    }
    let (reserved, pool) = (room.partition.pending().nodes().reserved(), pool(room, fit));
    let rank =
        |(name, node)| Reverse((distance(node, &needs.resources), reserved.contains(name), name));
    let mut ranked = BinaryHeap::from_iter(roomy(room, &pool).map(rank));
    room.charge(Visit::Node, ranked.len());
    let nearest = std::iter::from_fn(|| ranked.pop()).map(|Reverse((.., name))| name);
    first_admitting(needs, nearest.filter(could_take), fit)
}

/// What the members of its own gang hold on each node, and those of the other gangs that `stay`. They do not end by
/// themselves, so nothing must wait for that.
pub fn held_by_gangs<'a>(
    room: &Room<'a>,
    stay: impl Fn(&Holder, &Gang) -> bool,
) -> BTreeMap<&'a NodeName, Resources> {
    let mut held = BTreeMap::<_, Resources>::new();
    for (name, gang) in room.partition.pending().gangs().partial() {
        room.charge(Visit::Node, gang.placed.len());
        let holder = Holder::Gang(name.clone());
        let members =
            gang.placed.values().filter_map(|it| Some((it.node()?, &it.allocation.resources)));
        if holder == room.holder || stay(&holder, gang) {
            members.for_each(|(node, size)| *held.entry(node).or_default() += size);
        }
    }
    held
}
