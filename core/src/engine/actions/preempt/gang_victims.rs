//! Looks for nodes and victims for a whole gang at once, where taking the cheapest for each member in turn has failed.
//!
//! A queue can spare only so much on all nodes together, so one member's victims can leave the next member none.

use std::collections::{BTreeMap, BTreeSet};

use super::rights::{Grounds, Hints, Preemptor};
use super::search::VictimSearch;
use super::underway;
use super::victims::{Candidate, QueueUsage, Victims};
use crate::bug::{Checked, OrBug};
use crate::engine::actions::gang::{Member, Offer, Placements, Quotas, Space, search};
use crate::engine::filters::{Filters, Pool};
use crate::engine::room::{Room, Usage};
use crate::engine::slice::Pausable;
use crate::engine::victim_cost::VictimCost;
use crate::meter::Visit;
use crate::model::{NodeName, ResourceName, Resources};
use crate::si::AllocationKey;

/// How many choices of nodes are tried as if every candidate could go.
const MOST_TRIES: usize = 4;
/// With no more candidates than this, their sets are then tried one by one, with so many searches for nodes in all.
const FEW_CANDIDATES: usize = 32;
const MOST_SEARCHES: usize = 256;
/// Past this many pods, what a node could give is read from the index.
const MOST_VISITED: usize = 2048;

/// Is given nodes for the members, and perhaps the only victims to take. Says whether that makes a plan.
type Attempt<'a> =
    dyn FnMut(Placements, Option<BTreeSet<AllocationKey>>, &mut Filters<'_>) -> Pausable<bool> + 'a;

/// Is given nodes for the members, and the only victims to take. Returns the least cost of any plan so far.
type Improvement<'a> =
    dyn FnMut(Placements, BTreeSet<AllocationKey>, &mut Filters<'_>) -> Pausable<VictimCost> + 'a;

pub struct GangVictims<'a> {
    members: &'a [Member],
    /// The nodes with none of `candidates` taken, and the quotas with all.
    space: Space<'a>,
    /// Each with the resources that it would be taken for.
    candidates: Vec<(Candidate<'a>, Vec<ResourceName>)>,
    usage: QueueUsage<'a>,
    searches: usize,
}

impl<'a> GangVictims<'a> {
    /// The first member stands for all in what may be taken. With `below`, it looks only for nodes, on which pods of a
    /// lower [rank](VictimCost::rank) would do.
    pub fn of(
        room: &Room<'a>,
        members: &'a [Member],
        grounds: Grounds,
        below: Option<VictimCost>,
        fit: &mut Filters<'_>,
    ) -> Checked<Self> {
        let gang = room.gang.or_bug()?;
        let (ledger, hints, index) =
            (room.ledger(), &Hints::default(), room.partition.pending().candidates());
        let ask = &ledger.record(&members.first().or_bug()?.key)?.allocation;
        let mut search =
            VictimSearch::new(Preemptor { room, ask, grounds, hints }, &NodeName::default());
        let (mut nodes, mut candidates, mut unnamed) =
            (Vec::new(), Vec::new(), Resources::default());
        // Victims on any node can free quota.
        let pool = if gang.limits().is_empty() {
            Member::pool(members, room, fit)
        } else {
            Pool::default()
        };
        let (least, mut visited, mut most_freed) = (Member::least(members), 0, BTreeMap::new());
        for (name, node) in pool.entries(ledger.nodes()) {
            fit.slice.charge(Visit::Node, 1);
            if let Some((_, it)) = index.on(name) {
                let freed = most_freed.entry(it).or_insert_with(|| search.most_freed(it, below));
                if freed.is_zero() && !least.fits_in(&it.room) {
                    continue;
                } else if visited > MOST_VISITED || below.is_some() {
                    unnamed += freed;
                    nodes.push(Offer { name, node, room: it.room.plus(freed) });
                    continue;
                }
            }
            visited += node.allocations.len();
            let Some((room, here, contended)) = search.offer(name, node) else { continue };
            nodes.push(Offer { name, node, room });
            candidates.extend(here.into_iter().map(|it| (it, contended.clone())));
        }
        fit.slice.charge(Visit::Pod, visited);
        candidates.sort_by_key(|(it, _)| it.cost_alone());
        let quotas = Quotas::of(gang, |limit| {
            let mut taken = ledger
                .tracker(limit)
                .map(|it| it.taken().minus(&it.preempting))
                .unwrap_or_default();
            let under = candidates.iter().filter(|(it, _)| it.chain.limits.contains(limit));
            under.for_each(|(it, _)| taken -= &it.allocation.resources);
            Usage { taken: taken.minus(&unnamed), running: 0 }
        });
        let space = Space { is_at_best: false, nodes, quotas, assumed: underway(room, fit) };
        Ok(Self {
            members,
            space,
            candidates,
            usage: QueueUsage::new(ledger.queues()),
            searches: MOST_SEARCHES,
        })
    }

    /// Until an attempt succeeds.
    pub fn try_each(
        mut self,
        wanted: usize,
        fit: &mut Filters<'_>,
        attempt: &mut Attempt<'_>,
    ) -> Pausable<bool> {
        let mut space = self.without(self.candidates.iter().map(|(it, _)| it));
        for _ in 0..MOST_TRIES {
            let Ok(found) = search(self.members, wanted, space.clone(), fit)? else {
                break;
            };
            let first = found.first().or_bug()?.1.clone();
            space.nodes.retain(|offer| *offer.name != first);
            if attempt(found, None, fit)? {
                return Ok(true);
            }
        }
        let is_few = (1..=FEW_CANDIDATES).contains(&self.candidates.len());
        Ok(is_few && self.try_sets(&mut Vec::new(), 0, wanted, fit, attempt)?)
    }

    /// If there are few candidates, it tries the sets that cost less than `bound`. An attempt may lower that.
    pub fn try_cheaper(
        mut self,
        mut bound: VictimCost,
        wanted: usize,
        fit: &mut Filters<'_>,
        attempt: &mut Improvement<'_>,
    ) -> Pausable {
        if self.candidates.len() <= FEW_CANDIDATES {
            self.extend(Victims::default(), 0, &mut bound, wanted, fit, attempt)?;
        }
        Ok(())
    }

    /// Tries `taken`, and then each way to add candidates from `next` on.
    fn extend(
        &mut self,
        taken: Victims<'a>,
        next: usize,
        bound: &mut VictimCost,
        wanted: usize,
        fit: &mut Filters<'_>,
        attempt: &mut Improvement<'_>,
    ) -> Pausable {
        let chosen = Vec::from_iter(taken.iter().copied());
        if let Some(found) = self.nodes_without(&chosen, wanted, fit)? {
            let keys = chosen.iter().map(|it| it.allocation.key.clone()).collect();
            *bound = attempt(found, keys, fit)?;
            return Ok(());
        }
        let mut from = next;
        while let Some(searches) = self.searches.checked_sub(1) {
            self.searches = searches;
            let open = self.candidates.iter().enumerate().skip(from);
            let open = open.filter(|(_, (it, of))| {
                taken.cost_with(it) < *bound && self.usage.can_spare(it, of)
            });
            let open = Vec::from_iter(open.map(|(index, (it, _))| (index, *it)));
            let Some(&(index, victim)) = open.first() else { break };
            let at_best =
                Vec::from_iter(chosen.iter().chain(open.iter().map(|(_, it)| it)).copied());
            if self.nodes_without(&at_best, wanted, fit)?.is_none() {
                break;
            }
            let (before, mut more) = (self.usage.clone(), taken.clone());
            self.usage.free(&victim.chain.queue, &victim.allocation.resources);
            more.push(victim);
            self.extend(more, index + 1, bound, wanted, fit, attempt)?;
            (self.usage, from) = (before, index + 1);
        }
        Ok(())
    }

    /// Where the members fit once these have gone.
    pub fn nodes_without(
        &self,
        victims: &[Candidate<'a>],
        wanted: usize,
        fit: &mut Filters<'_>,
    ) -> Pausable<Option<Placements>> {
        Ok(search(self.members, wanted, self.without(victims.iter()), fit)?.ok())
    }

    /// `taken` are those of the candidates before `next` that go, and their queues can spare them all.
    fn try_sets(
        &mut self,
        taken: &mut Vec<Candidate<'a>>,
        next: usize,
        wanted: usize,
        fit: &mut Filters<'_>,
        attempt: &mut Attempt<'_>,
    ) -> Pausable<bool> {
        let Some(searches) = self.searches.checked_sub(1) else { return Ok(false) };
        self.searches = searches;
        let mut open = self
            .candidates
            .iter()
            .enumerate()
            .skip(next)
            .filter(|(_, (it, of))| self.usage.can_spare(it, of));
        let at_best =
            Vec::from_iter(taken.iter().chain(open.clone().map(|(_, (it, _))| it)).copied());
        let Some(found) = self.nodes_without(&at_best, wanted, fit)? else { return Ok(false) };
        let Some((index, &(victim, _))) = open.next() else {
            return attempt(
                found,
                Some(taken.iter().map(|it| it.allocation.key.clone()).collect()),
                fit,
            );
        };
        let before = self.usage.clone();
        self.usage.free(&victim.chain.queue, &victim.allocation.resources);
        taken.push(victim);
        if self.try_sets(taken, index + 1, wanted, fit, attempt)? {
            return Ok(true);
        }
        taken.pop();
        self.usage = before;
        self.try_sets(taken, index + 1, wanted, fit, attempt)
    }

    fn without<'b>(&self, victims: impl Iterator<Item = &'b Candidate<'a>>) -> Space<'a>
    where
        'a: 'b,
    {
        let (mut space, mut freed) = (self.space.clone(), BTreeMap::<_, Resources>::new());
        for victim in victims {
            *freed.entry(victim.node).or_default() += &victim.allocation.resources;
        }
        space
            .nodes
            .iter_mut()
            .for_each(|offer| offer.room += &freed.remove(offer.name).unwrap_or_default());
        space
    }
}
