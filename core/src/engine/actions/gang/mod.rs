//! Gangs: asks that start together.
//!
//! Their asks wait in classes like any others, so a gang has its turn by the usual order. If it does not fit as a
//! whole, it reserves nodes on which it would, and its members take what is free meanwhile. The members of a gang that
//! has no such reservation give way to anything that can run, so two gangs never each hold what the other needs.

mod search;
mod space;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use smallvec::smallvec;

use super::preempt;
use super::prefer::{self, Preference};
use super::reserve::{Draft, Headroom, is_far_behind};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{
    Decision, Decisions, PlacementReason, PreemptionReason, VictimReason,
};
use crate::engine::dry_run::DryRun;
use crate::engine::filters::Filters;
use crate::engine::ledger::Limit;
use crate::engine::pending::{Gang, Place, Update, all_admitting, first_admitting};
use crate::engine::room::Room;
use crate::engine::slice::{GangFailure, Pausable};
use crate::meter::Visit;
use crate::model::{NodeName, Resources};
use crate::sign::Sign;
pub use search::search;
use search::{fill, search_in_full};
pub use space::{Member, Offer, Placements, Quotas, Space, hold_together, totals};
use topology::Topology;

const FEW_NODES: usize = 8;
/// The members of one gang compare so many nodes in all, as each changes the scores for the next.
const MOST_SCORES: usize = 1 << 18;
/// So many waiting pods count when a single pod chooses their domain.
const MOST_FOLLOWERS: usize = 256;

pub fn attempt(
    room: &Room<'_>,
    gang: &Gang,
    may_idle: bool,
    fit: &mut Filters<'_>,
) -> Pausable<Decisions> {
    match start(room, gang, fit)? {
        Some(start) => Ok(smallvec![start]),
        None => reserve(room, gang, may_idle, fit),
    }
}

/// Gets the gang all the room that it lacks, if that takes no eviction.
pub fn start(room: &Room<'_>, gang: &Gang, fit: &mut Filters<'_>) -> Pausable<Option<Decision>> {
    if gang.missing() == 0 || room.is_too_large() {
        return Ok(None);
    }
    if room.limit_reached().is_none() {
        let members = Member::asks_of(gang, room.ledger())?;
        let topology = Topology::of(&members, gang.missing(), fit);
        if topology.is_none()
            && let Some(placements) = by_node_order(room, gang, &members, fit)?
        {
            return Ok(Some(place(placements)));
        }
        let space = Space::now(room, gang, with_room(room, &members, fit));
        let found = match topology {
            Some(topology) => topology.search(&members, gang.missing(), space, fit)?,
            None => search(&members, gang.missing(), space, fit)?,
        };
        if let Ok(placements) = found {
            return Ok(Some(place(placements)));
        }
    }
    preempt::displace(room, fit)
}

/// For an ask with a topology whose PodGroup starts with one pod. Its node decides the domain for those that follow.
pub fn node_in_best_domain(room: &Room<'_>, fit: &mut Filters<'_>) -> Checked<Option<NodeName>> {
    let (pending, ledger, needs) = (room.partition.pending(), room.ledger(), &room.class.needs);
    if room.class.joins.is_some()
        || needs.class.is_none_or(|it| fit.shim().topology_levels(it).is_empty())
    {
        return Ok(None);
    }
    let asks = pending.backlog().asks(room.class).or_bug()?.in_order().take(MOST_FOLLOWERS);
    let members = asks.map(|it| Member::of(ledger.record(it)?)).collect::<Checked<Vec<_>>>()?;
    room.charge(Visit::Pod, members.len());
    let mut open = with_room(room, &members, fit);
    open.retain(|node| pending.nodes().suits(node, needs));
    let offers = open.into_iter().filter_map(|name| {
        ledger.nodes().get_key_value(name).map(|(name, node)| Offer {
            name,
            node,
            room: node.available(),
        })
    });
    let nodes = Topology::of(&members, 1, fit).or_bug()?.by_domain(offers.collect(), fit);
    Ok(first_admitting(needs, nodes.iter().map(|(_, it)| it.name), fit))
}

/// The nodes that have room for some member, by the first one's soft constraints and then in the node order.
fn with_room<'a>(room: &Room<'a>, members: &[Member], fit: &mut Filters<'_>) -> Vec<&'a NodeName> {
    let (pending, pool) = (room.partition.pending(), Member::pool(members, room, fit));
    let mut nodes = pending.nodes().with_room(&Member::least(members), &pool, usize::MAX, fit);
    let first = members.first().and_then(|it| Preference::of(&it.key, &it.class.needs, fit));
    if let Some(ranking) = first.map(|it| it.ranking(pending, fit)) {
        let places = BTreeMap::from_iter(ranking.iter().zip(0..));
        nodes.sort_by_key(|node| places.get(node).copied().unwrap_or(usize::MAX));
    }
    nodes
}

/// For a gang that cannot start. `may_idle`: if the nodes could never hold it, it may still take room that is idle.
pub fn reserve(
    room: &Room<'_>,
    gang: &Gang,
    may_idle: bool,
    fit: &mut Filters<'_>,
) -> Pausable<Decisions> {
    let (mut draft, headroom) = Draft::under_limits(room, room.demands());
    if gang.missing() == 0 || headroom == Headroom::Never {
        return Ok(smallvec![Draft::new(room).finish()]);
    }
    let (pending, members) = (room.partition.pending(), Member::asks_of(gang, room.ledger())?);
    let movable = Member::to_move(gang, room.ledger(), fit)?;
    let everyone = Vec::from_iter(members.iter().chain(movable.iter().map(|(it, _)| it)).cloned());
    let afresh = |space: &Space<'_>, fit: &mut Filters<'_>| {
        search_in_full(
            &everyone,
            gang.missing() + movable.len(),
            space.with(&movable, Sign::Removed),
            fit,
        )
    };

    let (pool, least) = (Member::pool(&everyone, room, fit), Member::least(&everyone));
    let roomy = || {
        let nodes = pool.entries(room.ledger().nodes()).inspect(|_| room.charge(Visit::Glance, 4));
        nodes.filter(|(_, node)| least.fits_in(&node.attainable()))
    };
    room.charge(Visit::Pod, everyone.len());

    let has_nodes = room.reservation().is_some_and(|it| it.nodes().next().is_some());
    let is_too_large = room.is_too_large();
    if !is_too_large && headroom == Headroom::Enough && (has_nodes || !is_far_behind(room, fit)) {
        let now = Space::now(
            room,
            gang,
            pending.nodes().with_room(&Resources::default(), &pool, usize::MAX, fit),
        );
        let mut later =
            Space::at_best(room, gang, roomy(), |name, it| !room.may_displace(name, it));
        later.nodes.retain(|offer| room.may_reserve(&Place::Node(offer.name.clone())));
        later.quotas = Quotas::of(gang, |limit| room.without_displaced(limit, room.under(limit)));
        let plan = search(&members, gang.missing(), later.clone(), fit)?;
        // Its members may be in the wrong place: the gang would fit at once without them, or never with them.
        let is_stuck = matches!(plan, Err(GangFailure::Impossible));
        if !movable.is_empty() && gang.nominated == 0 && pending.gangs().may_move(room.class) {
            let rivals = rivals_in_the_way(room)?;
            let cleared = Space { quotas: now.quotas.clone(), ..now.with(&rivals, Sign::Removed) };
            let at_once = afresh(&cleared, fit)?.ok();
            let leaving = at_once.iter().flat_map(|plan| {
                let free = now.with(&movable, Sign::Removed).with(plan, Sign::Added).nodes;
                let short = free.into_iter().filter(|it| it.room.iter().any(|(_, left)| left < 0));
                let short = BTreeSet::from_iter(short.map(|it| it.name));
                rivals.iter().filter(move |(_, node)| short.contains(node))
            });
            let leaving = Vec::from_iter(leaving.chain(&movable).cloned());
            let elsewhere =
                if at_once.is_none() && is_stuck { afresh(&later, fit)?.ok() } else { at_once };
            if let Some(plan) = elsewhere {
                totals(&plan)
                    .into_iter()
                    .for_each(|(node, total)| draft.hold_node(node.clone(), total, fit));
                return Ok(smallvec![draft.finish(), release(room, &leaving)?]);
            }
        }
        if let Ok(plan) = plan {
            let (at_once, rest) = match room.limit_reached() {
                None if !room.is_behind_min_resources() => {
                    // There a member would soon have to give way, and its gang would lose its turn with it.
                    let mut now = now;
                    now.nodes.retain(|offer| !room.is_outranked_on(offer.name));
                    split(&members, plan, &now, &later, fit)?
                }
                _ => (Vec::new(), plan),
            };
            return Ok(take(room, at_once, &rest, fit));
        }
    }
    // It has no turn on the nodes, or they could never hold it.
    let is_wanted = |limit: &Limit| {
        pending
            .reservations()
            .at(&Place::Limit(limit.clone()))
            .any(|(holder, _)| *holder != room.holder)
    };
    let may_idle = may_idle
        && room.limit_reached().is_none()
        && !gang.limits().into_iter().chain(room.ledger().cluster_limit()).any(is_wanted)
        && members.iter().all(|it| it.starts.is_none());
    if !may_idle && draft.is_empty() {
        return Ok(smallvec![draft.finish()]);
    }
    // Mostly a few nodes are enough to show that it could fit.
    let few = FEW_NODES + 2 * everyone.len();
    if gang.spare() == 0
        && !is_too_large
        && room.ledger().nodes().len() > few
        && afresh(&Space::at_best(room, gang, roomy().take(few), |_, _| false), fit)?.is_ok()
    {
        return Ok(smallvec![draft.finish()]);
    }
    let at_best =
        (!is_too_large).then(|| afresh(&Space::at_best(room, gang, roomy(), |_, _| false), fit));
    let Some(Ok(mut plan)) = at_best.transpose()? else {
        let idle = may_idle.then(|| idle_room(room, gang, &members, fit));
        return Ok(place_some(room, Draft::new(room), idle.unwrap_or_default()));
    };
    if gang.spare() > 0 {
        // The members that need the least quota may be ones that no node takes.
        plan.retain(|(member, _)| !gang.placed.contains_key(&member.key));
        draft = quota_for(room, &plan);
    }
    Ok(smallvec![draft.finish()])
}

/// For a gang that the nodes could never hold. Taking that shows autoscalers how much is missing, keeps them from
/// removing the nodes, and starts its time-out.
fn idle_room(
    room: &Room<'_>,
    gang: &Gang,
    members: &[Member],
    fit: &mut Filters<'_>,
) -> Placements {
    let nodes = room.partition.pending().nodes();
    let members =
        Vec::from_iter(members.iter().filter(|it| nodes.may_ever_hold(it.size())).cloned());
    let (pool, most) = (Member::pool(&members, room, fit), members.len().min(gang.missing() - 1));
    let mut on_first = |count| {
        let mut open = nodes.with_room(&Member::least(&members), &pool, count, fit);
        let are_all = open.len() < count;
        open.retain(|it| !nodes.reserved().contains(*it));
        Some(fill(&members, most, Space::now(room, gang, open), fit))
            .filter(|it| are_all || it.len() == most)
    };
    on_first(FEW_NODES + 2 * members.len()).or_else(|| on_first(usize::MAX)).unwrap_or_default()
}

/// The members of other gangs that would give way to it.
fn rivals_in_the_way(room: &Room<'_>) -> Checked<Placements> {
    let mut members = Placements::new();
    for gang in room.displaceable() {
        room.charge(Visit::Pod, gang.placed.len());
        members.extend(Member::movable_in(gang, room.ledger())?);
    }
    Ok(members)
}

/// Each member gets the node that it would get alone. Mostly that is all it takes.
fn by_node_order(
    room: &Room<'_>,
    gang: &Gang,
    members: &[Member],
    fit: &mut Filters<'_>,
) -> Checked<Option<Placements>> {
    let (mut run, backlog) = (DryRun::of(room.partition), room.partition.pending().backlog());
    let (mut placements, mut searches) = (Placements::new(), BTreeMap::new());
    let mut quotas = Quotas::of(gang, |limit| room.under(limit));
    let (mut rankings, most_scored) =
        (BTreeMap::new(), prefer::FEW_NODES.max(MOST_SCORES / members.len().max(1)));
    for member in members.iter().take(gang.missing()) {
        fit.slice.charge(Visit::Change, 2);
        let needs = &member.class.needs;
        let search = searches.entry(needs).or_insert_with(|| backlog.search(needs));
        let mut find =
            |search: &mut _| run.pending().nodes().find(needs, search, &mut run.filters(fit));
        let found = find(search).or_else(|| {
            // An earlier member may have opened a node that refused, by affinity or spread.
            *search = Default::default();
            (!placements.is_empty()).then(|| find(search))?
        });
        let Some(mut node) = found.filter(|_| quotas.allow(member)) else { return Ok(None) };
        if let Some(preference) = Preference::of(&member.key, needs, fit) {
            let (pending, fit) = (run.pending(), &mut run.filters(fit));
            let ranking = rankings.entry(needs).or_insert_with(|| preference.ranking(pending, fit));
            let open = ranking.iter().filter(|it| pending.nodes().suits(it, needs));
            let nodes = all_admitting(needs, open.take(most_scored).cloned().collect(), fit);
            node = preference.best_of(nodes, fit).map_or(node, |(best, _)| best);
        }
        quotas.count(member, Sign::Added);
        run.apply(Decision::Place(member.key.clone(), node.clone(), PlacementReason::InGang))?;
        placements.push((member.clone(), node));
    }
    Ok(hold_together(&placements, &mut run.filters(fit)).then_some(placements))
}

/// The members that can have a node at once without leaving the others none, and the nodes for those others.
fn split(
    members: &[Member],
    plan: Placements,
    now: &Space<'_>,
    later: &Space<'_>,
    fit: &mut Filters<'_>,
) -> Pausable<(Placements, Placements)> {
    let mut on_plan = now.clone();
    let planned = totals(&plan);
    on_plan.nodes.retain(|offer| planned.contains_key(offer.name));
    for space in [now.clone(), on_plan] {
        let at_once = fill(members, plan.len() - 1, space, fit);
        if at_once.is_empty() {
            break;
        }
        let placed = BTreeSet::from_iter(at_once.iter().map(|(member, _)| &member.key));
        let rest = Vec::from_iter(members.iter().filter(|it| !placed.contains(&it.key)).cloned());
        let left = later.with(&at_once, Sign::Added);
        if let Ok(rest) = search(&rest, plan.len() - at_once.len(), left, fit)? {
            return Ok((at_once, rest));
        }
    }
    Ok((Vec::new(), plan))
}

/// Places some members, and reserves for the rest.
fn take(room: &Room<'_>, at_once: Placements, rest: &Placements, fit: &Filters<'_>) -> Decisions {
    let mut draft = quota_for(room, rest);
    totals(rest).into_iter().for_each(|(node, total)| draft.hold_node(node.clone(), total, fit));
    place_some(room, draft, at_once)
}

fn quota_for<'a>(room: &'a Room<'a>, members: &Placements) -> Draft<'a> {
    let mut demands = room.gang.map(Gang::demands).unwrap_or_default();
    for (limit, demand) in &mut demands {
        let is_under = |(member, _): &&(Member, _)| member.class.chain.limits.contains(limit);
        demand.resources = Default::default();
        members.iter().filter(is_under).for_each(|(member, _)| demand.resources += member.size());
    }
    Draft::under_limits(room, demands).0
}

/// The class is then tried again, to find what the other members have to wait for.
fn place_some(room: &Room<'_>, draft: Draft<'_>, placements: Placements) -> Decisions {
    let again = (!placements.is_empty()).then(|| Update::Ready(room.class.clone()).into());
    [draft.finish(), place(placements)].into_iter().chain(again).collect()
}

fn place(placements: Placements) -> Decision {
    let place =
        |(member, node): (Member, _)| Decision::Place(member.key, node, PlacementReason::InGang);
    Decision::ForGang(placements.into_iter().map(place).collect())
}

/// The shim asks for them again.
pub fn release(room: &Room<'_>, members: &Placements) -> Checked<Decision> {
    let victim = |(member, _): &(Member, _)| {
        Ok((room.ledger().record(&member.key)?.allocation.clone(), VictimReason::GivesWay))
    };
    let reason = PreemptionReason::ToMove(room.class.gang.clone().unwrap_or_default());
    Ok(Decision::Preempt(members.iter().map(victim).collect::<Checked<_>>()?, reason))
}
