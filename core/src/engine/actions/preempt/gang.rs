//! A gang preempts only with a plan for all the members that it lacks.
//!
//! Otherwise it would evict, time out, give the room back, and evict again.

use std::collections::{BTreeMap, BTreeSet};

use super::rate_limit::EvictionRateLimit;
use super::search::{Grounds, VictimSearch};
use super::victims::{self, Candidate, Victims};
use super::{first_ask, is_entitled, underway};
use crate::bug::{Checked, OrBug};
use crate::engine::actions::gang::{
    Member, Offer, Placements, Quotas, Space, release, search, totals,
};
use crate::engine::decision::{Decision, VictimReason};
use crate::engine::dry_run::{self, DryRun};
use crate::engine::ledger::{AllocationState, Op};
use crate::engine::pending::{AskClass, Gang};
use crate::engine::room::Room;
use crate::engine::victim_cost::VictimCost;
use crate::model::{NodeName, Resources, Text};
use crate::si::{Allocation, Fit};

/// How many choices of nodes are tried, if taking the cheapest for each member fails.
const MOST_TRIES: usize = 4;

/// A preemption for each member. Some may have no victims.
type Plans = Vec<Decision>;

pub fn plan(
    room: &Room<'_>,
    gang: &Gang,
    grounds: Grounds,
    fit: &mut dyn Fit,
) -> Checked<Option<Plans>> {
    let plans = cheapest(room, gang, grounds, fit)?;
    if plans.is_some()
        || grounds != Grounds::Right
        || room.partition.pending().reservations().is_empty()
    {
        return Ok(plans);
    }
    Ok(cheapest(room, gang, Grounds::Eviction, fit)?
        .filter(|all| all.iter().any(|it| it.evictions() > 0)))
}

fn cheapest(
    room: &Room<'_>,
    gang: &Gang,
    grounds: Grounds,
    fit: &mut dyn Fit,
) -> Checked<Option<Plans>> {
    let members = Member::asks_of(gang, room.ledger())?;
    let (anywhere, none) =
        (Vec::from_iter(members.iter().map(|it| (it.clone(), None))), BTreeSet::new());
    let on_nodes = |placements: Placements| {
        Vec::from_iter(placements.into_iter().map(|(it, node)| (it, Some(node))))
    };
    let Some((mut plans, placements)) = in_turn(room, &anywhere, grounds, &none, fit)? else {
        // The cheapest node for one member can be wrong for the gang: too full for the others, or in the wrong rack.
        let mut space = emptied(room, &members, grounds)?;
        for _ in 0..MOST_TRIES {
            let Some(found) = search(&members, gang.missing(), space.clone(), fit).found() else {
                break;
            };
            // That search does not know that a queue can spare only so much, on all nodes together.
            let first = found.first().or_bug()?.1.clone();
            space.nodes.retain(|offer| *offer.name != first);
            if let Some((plans, _)) = in_turn(room, &on_nodes(found), grounds, &none, fit)? {
                return Ok(Some(plans));
            }
        }
        return Ok(None);
    };
    // A later victim can make earlier ones needless: by its size, or because its gang has more members to give.
    let victims = victims_of(room, &plans, fit)?;
    let (mut least, broken) =
        (victims.cost(), BTreeSet::from_iter(victims.broken_gangs().cloned()));
    let shares_nodes = victims.iter().len() > 1 && totals(&placements).len() < placements.len();
    let others =
        [shares_nodes.then(|| on_nodes(placements)), (!broken.is_empty()).then_some(anywhere)];
    for turns in others.into_iter().flatten() {
        if let Some((other, _)) = in_turn(room, &turns, grounds, &broken, fit)? {
            let cost = victims_of(room, &other, fit)?.cost();
            (least, plans) = if cost < least { (cost, other) } else { (least, plans) };
        }
    }
    Ok(Some(plans))
}

/// Releases the members that the gang has placed, if it would have a plan without them.
pub fn move_for_plan(room: &Room<'_>, gang: &Gang, fit: &mut dyn Fit) -> Checked<Option<Decision>> {
    let (movable, ledger) = (Member::movable_in(gang, room.ledger())?, room.ledger());
    let may_evict =
        matches!(EvictionRateLimit::for_more(gang.missing(), ledger), EvictionRateLimit::Allows);
    if movable.is_empty() || gang.nominated > 0 || !may_evict {
        return Ok(None);
    }
    let mut run = DryRun::of(room.partition);
    for (Member { key, class, .. }, _) in &movable {
        let ask = Allocation {
            node: None,
            class: class.needs.class,
            ..Allocation::clone(&ledger.record(key)?.allocation)
        };
        run.apply(Op::Allocate(ask.into(), AllocationState::Pending).into())?;
    }
    run.rerank()?;
    let removed = Vec::from_iter(movable.iter().map(|(member, _)| dry_run::removed(&member.key)));
    let afresh = run.pending().gangs().of(room.class).or_bug()?;
    let without = Room::of(&run, afresh.first_class().or_bug()?);
    if !is_entitled(&without, first_ask(&without)?) {
        return Ok(None);
    }
    let plans = plan(&without, afresh, Grounds::Right, &mut dry_run::assuming(&removed, fit))?;
    plans.map(|_| release(room, &movable)).transpose()
}

/// Each member takes the cheapest room that the earlier ones have left: on its node if it has one, or else anywhere.
fn in_turn(
    room: &Room<'_>,
    turns: &[(Member, Option<NodeName>)],
    grounds: Grounds,
    short: &BTreeSet<Text>,
    fit: &mut dyn Fit,
) -> Checked<Option<(Plans, Placements)>> {
    let mut placements = Placements::new();
    let mut left = BTreeMap::<_, Resources>::new();
    // One member's victims may make room for another only if that has the same right to them.
    let rights = |it: &Member| {
        (it.class.chain.clone(), it.class.needs.effective_priority, it.class.may_preempt)
    };
    for (member, node) in turns {
        *left.entry((node, rights(member))).or_default() += member.size();
    }
    let (mut run, mut changes) = (DryRun::of(room.partition), underway(room.partition));
    let (wanted, mut plans) = (room.gang.or_bug()?.missing(), Plans::new());
    let (mut start, mut last) = (NodeName::default(), None::<(AskClass, Option<VictimCost>)>);
    for (tried, (member, node)) in turns.iter().enumerate() {
        if plans.len() == wanted || turns.len() - tried < wanted - plans.len() {
            break;
        }
        let ask = run.ledger().record(&member.key)?.allocation.clone();
        let (class, _) = AskClass::of_ask(&member.key, run.ledger())?;
        // What was learnt for the member before holds for one that is like it.
        let Some(least) = last
            .as_ref()
            .filter(|(of, _)| *of == class)
            .map_or(Some(VictimCost::default()), |it| it.1)
        else {
            continue;
        };
        let room = Room::of(&run, &class);
        let search = VictimSearch::new(&room, &ask, grounds, short);
        let plan = {
            let fit = &mut dry_run::assuming(&changes, fit);
            match node.as_ref().map(|node| run.ledger().nodes().get_key_value(node)) {
                Some(only) => {
                    let later = left.entry((node, rights(member))).or_default();
                    *later -= member.size();
                    search.and_for(later.clone()).plan_among(only.into_iter(), least, fit)?
                }
                None => search.plan(&start, least, fit)?,
            }
        };
        last = Some((class.clone(), plan.as_ref().map(|it| it.victims.cost().next_time())));
        let Some(plan) = plan else { continue };
        let decision = plan.decision(&ask, &class);
        let removed =
            Vec::from_iter(plan.victims.iter().map(|it| dry_run::removed(&it.allocation.key)));
        start = plan.node.clone();
        plans.push(decision.clone());
        placements.push((member.clone(), start.clone()));
        changes.extend(removed.into_iter().chain([dry_run::placed((&ask.key, &start))]));
        run.apply(decision)?;
        run.rerank()?;
    }
    Ok((plans.len() == wanted).then_some((plans, placements)))
}

/// The nodes as they would be without all that the first member may take.
fn emptied<'a>(room: &Room<'a>, members: &[Member], grounds: Grounds) -> Checked<Space<'a>> {
    let (ask, none) =
        (&room.ledger().record(&members.first().or_bug()?.key)?.allocation, BTreeSet::new());
    let mut search = VictimSearch::new(room, ask, grounds, &none);
    let mut space =
        Space { nodes: Vec::new(), quotas: Quotas::default(), assumed: underway(room.partition) };
    for (name, node) in room.ledger().nodes() {
        space.nodes.extend(search.emptied(name, node).map(|run| Offer {
            name,
            node,
            room: run.room,
        }));
    }
    Ok(space)
}

/// As they are before any of the plans.
fn victims_of<'a>(room: &Room<'a>, plans: &Plans, fit: &mut dyn Fit) -> Checked<Victims<'a>> {
    let mut all = Vec::new();
    for (victim, reason) in plans.iter().flat_map(Decision::victims) {
        let candidate =
            Candidate::of(room.ledger().record(&victim.key)?, room.ledger()).or_bug()?;
        all.push(if *reason == VictimReason::GivesWay {
            candidate.free(*reason)
        } else {
            candidate
        });
    }
    victims::weigh(&mut all, fit);
    Ok(all.into_iter().collect())
}
