//! Sets room aside for an ask that does not fit, so that smaller asks cannot take each bit of it as it frees.
//!
//! A holder takes its limits from the leaf up, and nodes last, and stops at the first limit that it is short of. All
//! take them in that order, so none holds what another needs while it waits for what that one holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::decision::Decision;
use crate::engine::ledger::{Limit, NodeRecord, Record};
use crate::engine::pending::{
    Demand, Gang, Holder, Place, Reservation, Update, all_admitting, first_admitting,
};
use crate::engine::room::{Room, Usage};
use crate::model::{NodeName, Resources};
use crate::si::Fit;

/// With this many ahead of it on nodes that it could use, an ask is far from first, and reserves none.
const MOST_HOLDERS_AHEAD: usize = 8;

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
pub fn for_one(room: &Room<'_>, fit: &mut dyn Fit) -> Decision {
    let (needs, nodes) = (&room.class.needs, room.ledger().nodes());
    let (mut draft, headroom) = Draft::under_limits(room, room.demands());
    let could_hold =
        |name: &&NodeName| nodes.get(*name).is_some_and(|node| could_hold(room, name, node));
    let node = (headroom == Headroom::Enough).then(|| choose_node(room, fit)).flatten();
    match node {
        Some(node) => draft.hold_node(node, needs.resources.clone()),
        None if draft.is_empty() => {}
        None if first_admitting(needs, nodes.keys().filter(could_hold), fit).is_some() => {}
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
        if demands
            .iter()
            .any(|(limit, demand)| at_best(room, limit).refusal(limit, demand).is_some())
        {
            return (draft, Headroom::Never);
        }
        for (limit, demand) in demands {
            let is_short = without_displaced(room, limit).refusal(limit, &demand).is_some();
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

    pub fn hold_node(&mut self, name: NodeName, resources: Resources) {
        if let Some(node) = self.room.ledger().nodes().get(&name) {
            let pods = node.allocations.values().filter(|it| !it.allocation.is_permanent());
            let originators = pods.filter(|it| it.allocation.is_originator);
            self.wait_for(originators, |taken| !resources.fits_in(&node.attainable().minus(taken)));
        }
        self.hold(Place::Node(name), Demand { resources, applications: 0 });
    }

    pub fn finish(self) -> Decision {
        Update::Reserve(self.room.holder.clone(), self.reservation.into()).into()
    }

    fn hold_limit(&mut self, limit: &Limit, demand: Demand) {
        if let Some(tracker) = self.room.ledger().tracker(limit) {
            let is_short = |taken: &_| {
                limit.refusal(&demand.resources, None, &tracker.permanent.plus(taken)).is_some()
            };
            self.wait_for(tracker.originators.values(), is_short);
        }
        self.hold(Place::Limit(limit.clone()), demand);
    }

    /// A Spark driver does not end before its executors have run, so a holder that waits for it must let those pass.
    fn wait_for<'b>(
        &mut self,
        originators: impl Iterator<Item = &'b Arc<Record>>,
        is_short: impl Fn(&Resources) -> bool,
    ) {
        let originators = Vec::from_iter(originators);
        let taken = originators
            .iter()
            .fold(Resources::default(), |sum, it| sum.plus(&it.allocation.resources));
        if is_short(&taken) {
            self.reservation
                .waits_for
                .extend(originators.iter().filter_map(|it| it.allocation.application.clone()));
        }
    }

    fn hold(&mut self, place: Place, demand: Demand) {
        let earlier = self.room.reservation().and_then(|it| it.grant_for(&place));
        let next = || self.room.partition.pending().reservations().next_grant(self.room.ledger());
        self.reservation.holds.insert(place, (demand, earlier.unwrap_or_else(next)));
    }
}

/// What is in use or set aside under the limit, less the members that would give way.
pub fn without_displaced(room: &Room<'_>, limit: &Limit) -> Usage {
    let (mut usage, gangs) = (room.under(limit), room.partition.pending().gangs().partial());
    let rivals = gangs.filter(|(name, gang)| {
        room.is_rival_of(name, gang) && room.may_displace(&Holder::Gang((*name).clone()), gang)
    });
    let members = rivals.flat_map(|(_, gang)| gang.placed.values());
    let under =
        members.filter(|it| it.owner.as_ref().is_some_and(|it| it.chain.limits.contains(limit)));
    under.for_each(|member| usage.taken -= &member.allocation.resources);
    usage
}

/// What would be in use under the limit if every pod left that is expected to.
pub fn at_best(room: &Room<'_>, limit: &Limit) -> Usage {
    let permanent = room.ledger().tracker(limit).map(|it| it.permanent.clone());
    Usage { taken: permanent.unwrap_or_default(), running: 0 }
}

/// Whether it is too far behind others to reserve a node. Those that do not fit must not shut small asks out of the
/// whole cluster, so this is so once half of the nodes that it could use are reserved for them.
pub fn is_far_behind(room: &Room<'_>, fit: &mut dyn Fit) -> bool {
    let (needs, nodes) = (&room.class.needs, room.ledger().nodes());
    let usable = |names: &mut dyn Iterator<Item = &NodeName>, fit: &mut dyn Fit| {
        let roomy =
            names.filter(|name| nodes.get(*name).is_some_and(|node| could_hold(room, name, node)));
        all_admitting(needs, roomy.cloned().collect(), fit)
    };
    let mut lost = usable(&mut room.partition.pending().nodes().reserved().iter(), fit);
    lost.retain(|node| !room.may_reserve(&Place::Node(node.clone())));
    let reservations = room.partition.pending().reservations();
    let holders = lost.iter().flat_map(|node| reservations.at(&Place::Node(node.clone())));
    BTreeSet::from_iter(holders.map(|(holder, _)| holder)).len() >= MOST_HOLDERS_AHEAD
        || (!lost.is_empty() && 2 * lost.len() >= usable(&mut nodes.keys(), fit).len())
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
    needs.may_use(name, node) && needs.resources.fits_in(&room.attainable(node))
}

/// The node that the class has already, or else the one that is nearest to having room.
fn choose_node(room: &Room<'_>, fit: &mut dyn Fit) -> Option<NodeName> {
    let (needs, nodes) = (&room.class.needs, room.ledger().nodes());
    let held = held_by_gangs(room, |holder, gang| !room.may_displace(holder, gang));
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
    let reserved = room.partition.pending().nodes().reserved();
    let roomy = nodes.iter().filter(|(name, node)| could_hold(room, name, node));
    let ranked =
        roomy.map(|(name, node)| (distance(node, &needs.resources), reserved.contains(name), name));
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort();
    first_admitting(needs, ranked.into_iter().map(|(.., name)| name).filter(could_take), fit)
}

/// What the members of its own gang hold on each node, and those of the other gangs that `stay`. They do not end by
/// themselves, so nothing must wait for that.
pub fn held_by_gangs<'a>(
    room: &Room<'a>,
    stay: impl Fn(&Holder, &Gang) -> bool,
) -> BTreeMap<&'a NodeName, Resources> {
    let mut held = BTreeMap::<_, Resources>::new();
    for (name, gang) in room.partition.pending().gangs().partial() {
        let holder = Holder::Gang(name.clone());
        let members =
            gang.placed.values().filter_map(|it| Some((it.node()?, &it.allocation.resources)));
        if holder == room.holder || stay(&holder, gang) {
            members.for_each(|(node, size)| *held.entry(node).or_default() += size);
        }
    }
    held
}
