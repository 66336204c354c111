//! The search for the node, and the victims, that make room for an ask at the least cost.

use std::sync::Arc;

use super::node::NodeDryRun;
use super::scope::VictimScope;
use super::victims::{self, Candidate, VictimCost};
use crate::bug::Checked;
use crate::engine::decision::{PreemptionReason, Victims};
use crate::engine::ledger::NodeRecord;
use crate::engine::partition::Partition;
use crate::engine::pending::AskClass;
use crate::model::{NodeName, ResourceName};
use crate::si::{Allocation, Fit};

/// The search ends after this many plans if one of them is mild.
const ENOUGH_PLANS: usize = 10;

pub struct Plan {
    pub node: NodeName,
    pub victims: Victims,
}

impl Plan {
    pub fn reason(&self, ask: &Arc<Allocation>, class: &AskClass) -> PreemptionReason {
        PreemptionReason::ForAsk(ask.clone(), class.chain.queue.clone(), self.node.clone())
    }
}

type NamedNode<'a> = (&'a NodeName, &'a NodeRecord);

pub struct VictimSearch<'a> {
    partition: &'a Partition,
    class: &'a AskClass,
    scope: VictimScope<'a>,
    /// The candidates on all nodes, in order. Only an ask that lacks quota needs them.
    everywhere: Option<Checked<Vec<Candidate<'a>>>>,
}

impl<'a> VictimSearch<'a> {
    pub fn new(partition: &'a Partition, class: &'a AskClass, scope: VictimScope<'a>) -> Self {
        Self { partition, class, scope, everywhere: None }
    }

    /// Visits the nodes by name, from `start` on and around. Gives the best of at most `most_plans` plans.
    pub fn plan(
        mut self,
        start: &NodeName,
        most_plans: usize,
        fit: &mut dyn Fit,
    ) -> Checked<Option<Plan>> {
        let all = self.partition.ledger().nodes();
        let required = self.class.needs.required_node.as_ref();
        let in_turn = all.range(start.clone()..).chain(all.range(..start.clone()));
        let only = required.and_then(|node| all.get_key_value(node));
        let nodes = only.into_iter().chain(in_turn.take_while(|_| required.is_none()));
        let mut best: Option<(VictimCost, NodeDryRun<'_>)> = None;
        let mut plans = 0;
        for node in nodes {
            let Some(run) = self.on(node, fit) else { continue };
            let cost = VictimCost::of(&run.victims, fit);
            let earlier = best.take().filter(|(least, _)| *least <= cost);
            let (least, _) = best.insert(earlier.unwrap_or((cost, run)));
            plans += 1;
            let enough = if least.is_mild() { ENOUGH_PLANS } else { most_plans };
            if least.pods == 0 || plans >= enough.min(most_plans) {
                break;
            }
        }
        self.everywhere.transpose()?;
        Ok(best.map(|(_, NodeDryRun { node, victims, .. })| Plan {
            node: node.clone(),
            victims: victims.iter().map(|it| it.allocation.clone()).collect(),
        }))
    }

    /// Taking a member of the ask's own gang would bring that no nearer to being satisfied.
    fn may_take(&self, candidate: Candidate<'a>) -> Option<Candidate<'a>> {
        self.scope.includes(candidate).filter(|it| !it.allocation.is_in_gang(&self.class.gang))
    }

    fn on(&mut self, (name, node): NamedNode<'a>, fit: &mut dyn Fit) -> Option<NodeDryRun<'a>> {
        let mut run = NodeDryRun::new(self.partition, self.class, name)?;
        let contended = Vec::from_iter(run.lacking().cloned());
        let here = node.allocations.values().filter_map(|it| self.may_take(Candidate::of(it)?));
        let mut here: Vec<_> = here.filter(|it| run.usage.can_spare(it, &contended)).collect();
        let mut emptied = run.clone();
        here.iter().for_each(|candidate| emptied.take(*candidate));
        if emptied.lacking_on_node().next().is_some() {
            return None;
        }
        victims::sort(&mut here, fit);

        if !run.is_admitted(fit) {
            for blocker in blockers(emptied, &here, fit)? {
                run.usage.can_spare(&blocker, &contended).then(|| run.take(blocker))?;
            }
        }
        let blockers = run.victims.len();
        fill(&mut run, &here, &contended, |run| run.lacking_on_node().collect())?;
        if run.lacking_in_queues().next().is_some() {
            let everywhere = self.everywhere.take().unwrap_or_else(|| self.all_candidates(fit));
            let everywhere = self.everywhere.insert(everywhere).as_ref().ok()?;
            fill(&mut run, everywhere, &contended, |run| run.lacking_in_queues().collect())?;
        }
        // A large victim may have made earlier ones needless.
        for victim in run.victims.clone().iter().skip(blockers).rev() {
            run = Some(run.without(victim)).filter(NodeDryRun::has_room).unwrap_or(run);
        }
        // The ask may need a victim to stay, by affinity.
        run.is_admitted(fit).then_some(run)
    }

    fn all_candidates(&self, fit: &mut dyn Fit) -> Checked<Vec<Candidate<'a>>> {
        let mut all = Vec::new();
        if let VictimScope::InLeaves(leaves) = &self.scope {
            for leaf in leaves.keys() {
                let candidates = Candidate::all_in(leaf, self.partition.ledger())?;
                all.extend(candidates.into_iter().filter_map(|it| self.may_take(it)));
            }
        }
        victims::sort(&mut all, fit);
        Ok(all)
    }
}

/// The candidates that must go for the filters to admit the ask, or `None` if that is not enough.
///
/// `emptied` has taken all the candidates that are `in_order`.
fn blockers<'a>(
    mut emptied: NodeDryRun<'a>,
    in_order: &[Candidate<'a>],
    fit: &mut dyn Fit,
) -> Option<Vec<Candidate<'a>>> {
    if in_order.is_empty() || !emptied.is_admitted(fit) {
        return None;
    }
    for candidate in in_order.iter().rev() {
        let spared = emptied.without(candidate);
        emptied = if spared.is_admitted(fit) { spared } else { emptied };
    }
    Some(emptied.victims)
}

/// Takes candidates in order, those that help and can be spared, until nothing is lacking.
fn fill<'a>(
    run: &mut NodeDryRun<'a>,
    candidates: &[Candidate<'a>],
    contended: &[ResourceName],
    lacking: fn(&NodeDryRun<'a>) -> Vec<&'a ResourceName>,
) -> Option<()> {
    let mut candidates = candidates.iter();
    while let Some(lacking) = Some(lacking(run)).filter(|it| !it.is_empty()) {
        let victim = candidates.find(|candidate| {
            lacking.iter().any(|resource| candidate.allocation.resources.get(resource) > 0)
                && !run.has(candidate)
                && run.usage.can_spare(candidate, contended)
        })?;
        run.take(*victim);
    }
    Some(())
}
