//! A gang preempts only with a plan for all the members that it lacks.
//!
//! Otherwise it would evict, time out, give the room back, and evict again.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use super::gang_victims::GangVictims;
use super::index::describe;
use super::rate_limit::EvictionRateLimit;
use super::rights::{Grounds, Hints, Preemptor};
use super::scope::guarantees_kept;
use super::search::VictimSearch;
use super::victims::{self, Candidate, Victims};
use super::{first_ask, grounds_of, is_affected, underway};
use crate::bug::{Checked, OrBug};
use crate::engine::actions::gang::{Member, Placements, hold_together, release, totals};
use crate::engine::decision::{Decision, VictimReason};
use crate::engine::dry_run::{self, DryRun};
use crate::engine::filters::Filters;
use crate::engine::ledger::{AllocationState, Op};
use crate::engine::pending::{AskClass, Gang, Premise, Update};
use crate::engine::room::Room;
use crate::engine::slice::Pausable;
use crate::engine::victim_cost::VictimCost;
use crate::meter::Visit;
use crate::model::{NodeName, Resources};
use crate::si::Allocation;

/// With no more victims than this, the gang is planned again without each of them.
const FEW_VICTIMS: usize = 8;
/// In a cluster of no more pods than this, it costs little to see whether any gang has few candidates.
const FEW_PODS: usize = 256;
/// How often a gang looks for nodes with victims of a lower rank than it has found.
const MOST_RANKS: usize = 4;

/// A preemption for each member. Some may have no victims.
type Plans = Vec<Decision>;
/// A member, with its node if that is settled.
type Turn = (Member, Option<NodeName>);

/// The cheapest plans so far, with their victims.
struct Best<'a> {
    victims: Victims<'a>,
    plans: Plans,
}

impl<'a> Best<'a> {
    fn of(room: &Room<'a>, plans: Plans, fit: &mut Filters<'_>) -> Checked<Self> {
        Ok(Self { victims: victims_of(room, &plans, fit)?, plans })
    }

    /// Takes these plans if they cost less, and says whether they do.
    fn offer(
        &mut self,
        room: &Room<'a>,
        plans: Option<Plans>,
        fit: &mut Filters<'_>,
    ) -> Checked<bool> {
        let other = plans.map(|it| Self::of(room, it, fit)).transpose()?;
        let cheaper = other.filter(|it| it.victims.cost() < self.victims.cost());
        Ok(cheaper.map(|it| *self = it).is_some())
    }

    fn plan_again(
        &mut self,
        room: &Room<'a>,
        turns: &[Turn],
        grounds: Grounds,
        hints: &Hints,
        fit: &mut Filters<'_>,
    ) -> Pausable<VictimCost> {
        let plans = in_turn(room, turns, grounds, hints, fit)?.map(|(plans, _)| plans);
        self.offer(room, plans, fit)?;
        Ok(self.victims.cost())
    }
}

pub fn plan(
    room: &Room<'_>,
    gang: &Gang,
    grounds: Grounds,
    fit: &mut Filters<'_>,
) -> Pausable<Option<Plans>> {
    let evicts = |all: &Plans| all.iter().any(|it| it.evictions() > 0);
    let plans = cheapest(room, gang, grounds, fit)?;
    let plans = plans.filter(|all| grounds != Grounds::Priority || evicts(all));
    if plans.is_some()
        || grounds != Grounds::Right
        || room.partition.pending().reservations().is_empty()
    {
        return Ok(plans);
    }
    Ok(cheapest(room, gang, Grounds::Eviction, fit)?.filter(evicts))
}

fn cheapest(
    room: &Room<'_>,
    gang: &Gang,
    grounds: Grounds,
    fit: &mut Filters<'_>,
) -> Pausable<Option<Plans>> {
    let members = Member::asks_of(gang, room.ledger())?;
    let (anywhere, none) =
        (Vec::from_iter(members.iter().map(|it| (it.clone(), None))), Hints::default());
    let as_a_whole = |below, fit: &mut Filters<'_>| -> Pausable<Option<Plans>> {
        let mut plans = None;
        GangVictims::of(room, &members, grounds, below, fit)?.try_each(
            gang.missing(),
            fit,
            &mut |found, victims, fit| {
                let hints = Hints { victims, ..Hints::default() };
                plans =
                    in_turn(room, &on_nodes(found), grounds, &hints, fit)?.map(|(plans, _)| plans);
                Ok(plans.is_some())
            },
        )?;
        Ok(plans)
    };
    // The cheapest node for one member can be wrong for the gang: too full for the others, or in the wrong rack.
    let mut best = match in_turn(room, &anywhere, grounds, &none, fit)? {
        Some((plans, placements)) => {
            without_needless(room, plans, &anywhere, placements, grounds, fit)?
        }
        None => match as_a_whole(None, fit)? {
            Some(plans) => Best::of(room, plans, fit)?,
            None => return Ok(None),
        },
    };
    // It can also tie the others to a rack whose pods are dear, or take the room that only another size could use.
    let is_tied = is_affected(room, fit) || have_several_sizes(&members);
    let index = room.partition.pending().candidates().alike();
    let lowest =
        index.get_min().and_then(|(it, _)| it.groups.first()).map(|(it, _)| it.alone.rank());
    for _ in 0..if is_tied { MOST_RANKS } else { 0 } {
        let dearest = best.victims.iter().map(|it| it.cost_alone().rank()).max();
        // Room that is only set aside for others costs less than any victim.
        let may_be_free = dearest > Some(VictimCost::default())
            && !room.partition.pending().reservations().is_empty();
        let plans = (lowest < dearest || may_be_free)
            .then(|| as_a_whole(dearest, fit))
            .transpose()?
            .flatten();
        if !best.offer(room, plans, fit)? {
            break;
        }
    }
    if best.victims.evictions() > 0
        && members.len() > 1
        && room.ledger().allocations().len() <= FEW_PODS
    {
        let sets = GangVictims::of(room, &members, grounds, None, fit)?;
        sets.try_cheaper(best.victims.cost(), gang.missing(), fit, &mut |found, victims, fit| {
            let hints = Hints { victims: Some(victims), ..Hints::default() };
            best.plan_again(room, &on_nodes(found), grounds, &hints, fit)
        })?;
    }
    Ok(Some(best.plans))
}

fn have_several_sizes(members: &[Member]) -> bool {
    members.windows(2).any(|it| matches!(it, [a, b] if a.size() != b.size()))
}

fn on_nodes(placements: Placements) -> Vec<Turn> {
    placements.into_iter().map(|(member, node)| (member, Some(node))).collect()
}

/// Plans again where that may spare a victim, and keeps the cheapest.
fn without_needless<'a>(
    room: &Room<'a>,
    plans: Plans,
    anywhere: &[Turn],
    placements: Placements,
    grounds: Grounds,
    fit: &mut Filters<'_>,
) -> Pausable<Best<'a>> {
    // A later victim can make earlier ones needless: by its size, or because its gang has more members to give.
    let victims = victims_of(room, &plans, fit)?;
    let broken = Hints { short: victims.broken_gangs().cloned().collect(), victims: None };
    let shares_nodes = victims.iter().len() > 1 && totals(&placements).len() < placements.len();
    let others = [
        shares_nodes.then(|| on_nodes(placements)),
        (!broken.short.is_empty()).then(|| anywhere.to_vec()),
    ];
    let mut best = Best { victims, plans };
    for turns in others.into_iter().flatten() {
        best.plan_again(room, &turns, grounds, &broken, fit)?;
    }
    // The victim of a later member may have left room for an earlier one too, on another node.
    let mut taken = Vec::from_iter(best.victims.iter().copied());
    taken.sort_by_key(|victim| Reverse(victim.cost_alone()));
    if !(2..=FEW_VICTIMS).contains(&taken.len()) {
        return Ok(best);
    }
    // Members of several sizes may have to change places for that.
    let members = Vec::from_iter(anywhere.iter().map(|(member, _)| member.clone()));
    let whole = have_several_sizes(&members)
        .then(|| GangVictims::of(room, &members, grounds, None, fit))
        .transpose()?;
    for spared in taken {
        let others =
            Vec::from_iter(best.victims.iter().filter(|it| it.arrival != spared.arrival).copied());
        let victims = Some(others.iter().map(|it| it.allocation.key.clone()).collect());
        let wanted = room.gang.or_bug()?.missing();
        let found = whole.as_ref().map(|it| it.nodes_without(&others, wanted, fit)).transpose()?;
        let hints = Hints { victims, ..Hints::default() };
        for turns in [Some(anywhere.to_vec()), found.flatten().map(on_nodes)].into_iter().flatten()
        {
            best.plan_again(room, &turns, grounds, &hints, fit)?;
        }
    }
    Ok(best)
}

/// Releases the members that the gang has placed, if it would have a plan without them, and a cheaper one than `present`.
pub fn move_for_plan(
    room: &Room<'_>,
    gang: &Gang,
    present: Option<&Plans>,
    fit: &mut Filters<'_>,
) -> Pausable<Option<Decision>> {
    let (mut movable, ledger) = (Member::to_move(gang, room.ledger(), fit)?, room.ledger());
    // Its guarantee is at stake, so it is worth a move to find out.
    movable.extend(
        Member::of_unknown_filters(gang, ledger)?.into_iter().filter(|_| present.is_none()),
    );
    let may_evict =
        matches!(EvictionRateLimit::for_more(gang.missing(), ledger), EvictionRateLimit::Allows);
    let may_move = room.partition.pending().gangs().may_move(room.class);
    if movable.is_empty() || gang.nominated > 0 || !(may_evict && may_move) {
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
    let bound = present.map(|it| victims_of(room, it, fit)).transpose()?.map(|it| it.cost());
    for grounds in grounds_of(&without, first_ask(&without)?) {
        let plans = plan(&without, afresh, grounds, &mut fit.assuming(&removed))?;
        if let Some(plans) = plans {
            let cost = victims_of(&without, &plans, fit)?.cost();
            let is_better = bound.is_none_or(|bound| cost < bound);
            return Ok(is_better.then(|| release(room, &movable)).transpose()?);
        }
    }
    Ok(None)
}

/// Each member takes the cheapest room that the earlier ones have left: on its node if it has one, or else anywhere.
fn in_turn(
    room: &Room<'_>,
    turns: &[Turn],
    grounds: Grounds,
    hints: &Hints,
    fit: &mut Filters<'_>,
) -> Pausable<Option<(Plans, Placements)>> {
    let mut placements = Placements::new();
    let mut left = BTreeMap::<_, Resources>::new();
    // One member's victims may make room for another only if that has the same right to them.
    let rights = |it: &Member| {
        (it.class.chain.clone(), it.class.needs.effective_priority, it.class.may_preempt)
    };
    for (member, node) in turns {
        *left.entry((node, rights(member))).or_default() += member.size();
    }
    let (mut run, mut changes) = (DryRun::of(room.partition), underway(room, fit));
    for (gang, members) in
        hints.short.iter().flat_map(|it| [(it, Ordering::Equal), (it, Ordering::Greater)])
    {
        run.apply(Update::DropPremise(Premise::Gang(gang.clone(), members)).into())?;
    }
    let (wanted, mut plans) = (room.gang.or_bug()?.missing(), Plans::new());
    let (mut start, mut last) = (NodeName::default(), None::<(AskClass, Option<VictimCost>)>);
    // A gang with members to spare has its right for the least that it could need, and later members may need more.
    let mut guarantees = BTreeSet::new();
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
        if node.is_none() {
            for outdated in run.pending().candidates().outdated().clone() {
                run.apply(describe(&outdated, &run, &hints.short, fit)?)?;
            }
        }
        let room = Room::of(&run, &class);
        let search =
            VictimSearch::new(Preemptor { room: &room, ask: &ask, grounds, hints }, &start);
        let plan = match node {
            Some(only) => {
                let later = left.entry((node, rights(member))).or_default();
                *later -= member.size();
                search.and_for(later).plan_on(only, &mut fit.assuming(&changes))?
            }
            None => search.plan(least, &mut fit.assuming(&changes))?,
        };
        last = Some((class.clone(), plan.as_ref().map(|it| it.victims.cost().next_time())));
        let Some(plan) = plan else { continue };
        let decision = plan.decision(&ask, &class);
        let removed =
            Vec::from_iter(plan.victims.iter().map(|it| dry_run::removed(&it.allocation.key)));
        start = plan.node.clone();
        let is_by_guarantee = decision.evictions() > 0 && grounds != Grounds::Priority;
        if is_by_guarantee && room.gang.is_some_and(|gang| gang.spare() > 0) {
            guarantees.extend(guarantees_kept(&room));
        }
        plans.push(decision.clone());
        placements.push((member.clone(), start.clone()));
        changes.extend(removed.into_iter().chain([dry_run::placed((&ask.key, &start))]));
        fit.slice.charge(Visit::Change, 8 + 2 * decision.victims().len());
        run.apply(decision)?;
        run.rerank()?;
    }
    let is_whole = plans.len() == wanted && hold_together(&placements, &mut fit.assuming(&changes));
    let is_within = guarantees.iter().all(|(path, resource, guarantee)| {
        run.ledger().queues().get(path).is_some_and(|queue| queue.expected(resource) <= *guarantee)
    });
    Ok((is_whole && is_within).then_some((plans, placements)))
}

/// As they are before any of the plans.
fn victims_of<'a>(room: &Room<'a>, plans: &Plans, fit: &mut Filters<'_>) -> Checked<Victims<'a>> {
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
