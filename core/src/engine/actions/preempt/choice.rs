//! Chooses the victims that make room on one node at the least cost.

use super::node::NodeDryRun;
use super::victims::Candidate;
use crate::engine::decision::VictimReason;
use crate::engine::filters::Filters;
use crate::engine::victim_cost::VictimCost;
use crate::meter::Visit;
use crate::model::ResourceName;

pub struct Choice<'a, 'b> {
    /// The candidates on the node, in order.
    pub here: &'b [Candidate<'a>],
    /// Those on all nodes, if the ask lacks quota too.
    pub everywhere: &'b [Candidate<'a>],
    pub contended: &'b [ResourceName],
    /// Only what costs less is of interest.
    pub bound: Option<VictimCost>,
    /// Nothing costs less.
    pub least: VictimCost,
    /// No more than so many may be evicted.
    pub most: Option<usize>,
}

impl<'a> Choice<'a, '_> {
    /// For as long as `retreats` lasts.
    pub fn cheapest(
        mut self,
        run: NodeDryRun<'a>,
        retreats: &mut usize,
        fit: &mut Filters<'_>,
    ) -> Option<NodeDryRun<'a>> {
        if run.is_admitted(fit) {
            return self.by_room(run, retreats, fit);
        }
        // If it lacks only devices, mostly it is enough to count them.
        let has_claims = fit.shim().has_claims();
        if has_claims
            && !run.has_room_on_node()
            && run.is_admitted(&mut fit.at_best())
            && let Some(found) = self.by_room(run.clone(), retreats, fit)
        {
            return Some(found);
        }
        // Other devices may be cheaper to free. To find those, one of the last blockers is made to stay.
        let (mut open, mut best) = (self.here.to_vec(), None);
        while let Some(blockers) = blockers(&run, &open, fit) {
            let mut cleared = run.clone();
            let take = |it: &Candidate<'a>| {
                cleared.usage.can_spare(it, self.contended).then(|| cleared.take(*it))
            };
            if blockers.iter().try_for_each(take).is_some() {
                best = self.by_room(cleared, retreats, fit).or(best);
            }
            let left = retreats.checked_sub(open.len().div_ceil(4)).filter(|_| has_claims);
            let Some((left, staying)) = left.zip(blockers.last()) else { break };
            *retreats = left;
            open.retain(|it| it.arrival != staying.arrival);
        }
        best
    }

    /// Takes candidates in order until there is room. It then goes back on its last choice and tries the next
    /// candidate, and so on through all sets that could cost less.
    fn by_room(
        &mut self,
        mut run: NodeDryRun<'a>,
        retreats: &mut usize,
        fit: &mut Filters<'_>,
    ) -> Option<NodeDryRun<'a>> {
        let (blockers, mut taken, mut from, mut best) =
            (run.victims.iter().len(), Vec::new(), 0, None);
        loop {
            while !run.has_room()
                && let Some((index, victim)) = self.next(&run, from)
            {
                fit.slice.charge(Visit::Pod, 1 + taken.len());
                run.take(victim);
                taken.push(index);
                from = index + 1;
            }
            // The ask may need a victim to stay, by affinity.
            if let Some(lean) = run.has_room().then(|| without_needless(&run, blockers))
                && self.is_within_bound(lean.victims.cost())
                && self.most.is_none_or(|most| lean.victims.evictions() <= most)
                && lean.is_admitted(fit)
                && !lean.takes_more(fit)
            {
                (self.bound, best) = (Some(lean.victims.cost()), Some(lean));
            }
            if best.is_some() && self.bound <= Some(self.least) {
                return best;
            }
            let Some((last, fewer)) = taken.pop().zip(retreats.checked_sub(1)) else { return best };
            *retreats = fewer;
            fit.slice.charge(Visit::Glance, 2 * (self.here.len() + self.everywhere.len()));
            run.put_back();
            let is_like_last =
                |other| self.get(other).zip(self.get(last)).is_some_and(|(a, b)| a.is_like(b));
            from = (last + 1..).find(|other| !is_like_last(*other))?;
        }
    }

    /// `everywhere` is numbered on from `here`.
    fn get(&self, index: usize) -> Option<&Candidate<'a>> {
        self.here.get(index).or_else(|| self.everywhere.get(index - self.here.len()))
    }

    fn next(&self, run: &NodeDryRun<'a>, from: usize) -> Option<(usize, Candidate<'a>)> {
        let (here, all) = (self.here.len(), self.here.len() + self.everywhere.len());
        let indexes = if run.has_room_on_node() { from.max(here)..all } else { from..here };
        let may_evict = self.most.is_none_or(|most| run.victims.evictions() < most);
        indexes.filter_map(|index| Some((index, *self.get(index)?))).find(|(_, it)| {
            (may_evict || it.reason == VictimReason::GivesWay)
                && self.is_within_bound(run.victims.cost_with(it))
                && run.is_helped_by(it)
                && !run.has(it)
                && run.usage.can_spare(it, self.contended)
        })
    }

    fn is_within_bound(&self, cost: VictimCost) -> bool {
        self.bound.is_none_or(|bound| cost < bound)
    }
}

/// Those of `open` that must go for the filters to admit the ask, or `None` if that is not enough.
fn blockers<'a>(
    run: &NodeDryRun<'a>,
    open: &[Candidate<'a>],
    fit: &mut Filters<'_>,
) -> Option<Vec<Candidate<'a>>> {
    let mut emptied = run.clone();
    open.iter().for_each(|candidate| emptied.take(*candidate));
    if open.is_empty() || !emptied.is_admitted(fit) {
        return None;
    }
    for candidate in open.iter().rev() {
        fit.slice.charge(Visit::Node, open.len());
        emptied =
            Some(emptied.without(candidate)).filter(|it| it.is_admitted(fit)).unwrap_or(emptied);
    }
    Some(emptied.victims.iter().copied().collect())
}

/// A large victim may have made earlier ones needless.
fn without_needless<'a>(run: &NodeDryRun<'a>, blockers: usize) -> NodeDryRun<'a> {
    let spare = |run: NodeDryRun<'a>, victim| {
        Some(run.without(victim)).filter(NodeDryRun::has_room).unwrap_or(run)
    };
    run.victims.iter().skip(blockers).rev().skip(1).fold(run.clone(), spare)
}
