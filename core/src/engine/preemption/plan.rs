//! The search for the node, and the victims, that make room for an ask with the least harm.

use std::cell::OnceCell;

use super::prey::Prey;
use super::trial::Trial;
use super::victims::{self, Candidate, Harm};
use crate::engine::Engine;
use crate::engine::lane::LaneKey;
use crate::model::{NodeName, ResourceName};
use crate::si::{Allocation, AllocationKey, Fit};

/// The search ends after this many plans if one of them is mild, and otherwise after the larger number.
const ENOUGH_PLANS: usize = 10;
const MOST_PLANS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    LeastHarm,
    AnyPlan,
}

pub(super) struct Plan {
    pub node: NodeName,
    pub victims: Vec<AllocationKey>,
}

struct Hunt<'a> {
    engine: &'a Engine,
    lane: &'a LaneKey,
    prey: &'a Prey<'a>,
    /// The candidates on all nodes, in order. Only an ask that lacks quota needs them.
    everywhere: OnceCell<Vec<Candidate<'a>>>,
}

impl Engine {
    pub(super) fn plan(
        &self,
        lane: &LaneKey,
        ask: &Allocation,
        prey: &Prey<'_>,
        effort: Effort,
        fit: &mut impl Fit,
    ) -> Option<Plan> {
        let hunt = Hunt { engine: self, lane, prey, everywhere: OnceCell::new() };
        let (all, start) = (self.nodes.records(), self.preemptions.last_node.clone());
        let in_turn = all.range(start.clone()..).chain(all.range(..start)).map(|(name, _)| name);
        let nodes =
            ask.required_node.iter().chain(in_turn.take_while(|_| ask.required_node.is_none()));
        let mut best: Option<(Harm, Trial<'_>)> = None;
        let mut plans = 0;
        for node in nodes {
            let Some(trial) = hunt.on(node, fit) else { continue };
            let harm = Harm::of(&trial.victims, fit);
            let (least, _) = match best.take().filter(|(least, _)| *least <= harm) {
                Some(earlier) => best.insert(earlier),
                None => best.insert((harm, trial)),
            };
            plans += 1;
            let enough = if least.is_mild() { ENOUGH_PLANS } else { MOST_PLANS };
            if effort == Effort::AnyPlan || least.pods == 0 || plans >= enough {
                break;
            }
        }
        let (_, trial) = best?;
        let victims = trial.victims.iter().map(|victim| victim.allocation.key.clone()).collect();
        Some(Plan { node: trial.node.clone(), victims })
    }
}

impl<'a> Hunt<'a> {
    /// Taking a member of the ask's own gang would bring that no nearer to being whole.
    fn may_take(&self, candidate: Candidate<'a>) -> Option<Candidate<'a>> {
        let gang = candidate.allocation.gang.as_ref().map(|tie| &tie.name);
        self.prey.includes(candidate).filter(|_| gang.is_none() || gang != self.lane.gang.as_ref())
    }

    fn on(&self, node: &'a NodeName, fit: &mut impl Fit) -> Option<Trial<'a>> {
        let mut trial = Trial::new(self.engine, self.lane, node)?;
        let residents = &self.engine.nodes.records().get(node)?.residents;
        let mut here: Vec<_> = (residents.iter())
            .filter_map(|key| self.may_take(self.engine.candidate(key)?))
            .collect();
        let contended: Vec<_> =
            trial.lacking_on_node().chain(trial.lacking_in_queues()).cloned().collect();
        here.retain(|candidate| trial.outlook.can_spare(candidate, &contended));
        let mut emptied = trial.clone();
        here.iter().for_each(|candidate| emptied.take(*candidate));
        if emptied.lacking_on_node().next().is_some() {
            return None;
        }
        victims::sort(&mut here, fit);

        for blocker in blockers(&trial, emptied, &here, fit)? {
            trial.outlook.can_spare(&blocker, &contended).then(|| trial.take(blocker))?;
        }
        let blockers = trial.victims.len();
        fill(&mut trial, &here, &contended, |trial| trial.lacking_on_node().collect())?;
        if trial.lacking_in_queues().next().is_some() {
            let everywhere = self.everywhere.get_or_init(|| self.all_candidates(fit));
            fill(&mut trial, everywhere, &contended, |trial| trial.lacking_in_queues().collect())?;
        }
        // A large victim may have made earlier ones needless.
        for victim in trial.victims.clone().iter().skip(blockers).rev() {
            trial = Some(trial.without(victim)).filter(Trial::has_room).unwrap_or(trial);
        }
        // The ask may need a victim to stay, by affinity.
        trial.is_admitted(fit).then_some(trial)
    }

    fn all_candidates(&self, fit: &mut impl Fit) -> Vec<Candidate<'a>> {
        let Prey::InLeaves(leaves) = self.prey else { return Vec::new() };
        let candidates = leaves.keys().flat_map(|leaf| self.engine.candidates_in(leaf));
        let mut candidates: Vec<_> = candidates.filter_map(|it| self.may_take(it)).collect();
        victims::sort(&mut candidates, fit);
        candidates
    }
}

/// The candidates that must go for the filters to admit the ask, or `None` if that is not enough.
fn blockers<'a>(
    untouched: &Trial<'a>,
    mut emptied: Trial<'a>,
    in_order: &[Candidate<'a>],
    fit: &mut impl Fit,
) -> Option<Vec<Candidate<'a>>> {
    if untouched.is_admitted(fit) {
        return Some(Vec::new());
    }
    if in_order.is_empty() || !emptied.is_admitted(fit) {
        return None;
    }
    for candidate in in_order.iter().rev() {
        emptied =
            Some(emptied.without(candidate)).filter(|it| it.is_admitted(fit)).unwrap_or(emptied);
    }
    Some(emptied.victims)
}

/// Takes candidates in order, those that help and can be spared, until nothing is lacking.
fn fill<'a>(
    trial: &mut Trial<'a>,
    candidates: &[Candidate<'a>],
    contended: &[ResourceName],
    lacking: impl Fn(&Trial<'a>) -> Vec<&'a ResourceName>,
) -> Option<()> {
    let mut candidates = candidates.iter();
    loop {
        let lacking = lacking(trial);
        if lacking.is_empty() {
            return Some(());
        }
        let victim = candidates.find(|candidate| {
            lacking.iter().any(|resource| candidate.allocation.resources.get(resource) > 0)
                && !trial.has(candidate)
                && trial.outlook.can_spare(candidate, contended)
        })?;
        trial.take(*victim);
    }
}
