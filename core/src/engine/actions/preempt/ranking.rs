//! The nodes in the order of the least that their victims could cost.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::Peekable;
use std::ops::Bound::{Excluded, Unbounded};

use im::OrdSet;

use crate::engine::filters::Pool;
use crate::engine::pending::{CandidateGroup, CandidateIndex, NodeCandidates};
use crate::engine::victim_cost::VictimCost;
use crate::model::{Amount, NodeName, Resources};

/// How many kinds of node are given a rough bound at a time.
const BATCH: usize = 64;

type Rough<'a> = dyn Fn(&NodeCandidates) -> Option<VictimCost> + 'a;
type Unranked<'a> = dyn Iterator<Item = (&'a NodeCandidates, &'a OrdSet<NodeName>)> + 'a;

/// Nodes that tie come by name, from `start` on and around.
///
/// A node first gets a rough bound, from all its candidates. Only when that comes up is it held against the ask's rights.
pub struct Ranking<'a> {
    start: NodeName,
    rough: Box<Rough<'a>>,
    heap: BinaryHeap<Reverse<(VictimCost, bool, &'a NodeName, usize)>>,
    entries: Vec<Entry<'a>>,
    /// With the cheapest candidate first. None of them has a lower bound than that candidate's cost.
    unranked: Peekable<Box<Unranked<'a>>>,
    visited: usize,
}

/// Whether there may be a node on which it takes no victim.
#[derive(Clone, Copy, PartialEq)]
pub enum FreeRoom {
    Possible,
    Nowhere,
}

struct Entry<'a> {
    /// While its bound is still the rough one.
    unchecked: Option<&'a NodeCandidates>,
    /// `None` if it stands for one node.
    alike: Option<&'a OrdSet<NodeName>>,
}

impl<'a> Ranking<'a> {
    /// Nodes for which `rough` gives nothing are left out.
    pub fn new(
        index: &'a CandidateIndex,
        pool: &Pool,
        start: &NodeName,
        free: FreeRoom,
        rough: impl Fn(&NodeCandidates) -> Option<VictimCost> + 'a,
    ) -> Self {
        let is_for_all = pool.nodes().is_none();
        let all = index.alike().iter().map(|(candidates, nodes)| (candidates.as_ref(), nodes));
        let all: Box<Unranked<'a>> =
            Box::new(all.take_while(move |(it, _)| {
                is_for_all && (free == FreeRoom::Possible || !it.has_none)
            }));
        let (heap, entries, unranked) = (BinaryHeap::new(), Vec::new(), all.peekable());
        let mut new = Self {
            start: start.clone(),
            rough: Box::new(rough),
            heap,
            entries,
            unranked,
            visited: 0,
        };
        pool.among(index.outdated()).for_each(|node| new.put_first(node));
        for (node, candidates) in pool.nodes().into_iter().flatten().filter_map(|it| index.on(it)) {
            new.rank(node, candidates, None);
        }
        new.rank_more(if free == FreeRoom::Possible { usize::MAX } else { BATCH });
        new
    }

    /// How many rough bounds it has worked out since the last call.
    pub fn take_visited(&mut self) -> usize {
        std::mem::take(&mut self.visited)
    }

    /// For a node about which the index says nothing of use.
    pub fn put_first(&mut self, node: &'a NodeName) {
        self.add(VictimCost::default(), node, Entry { unchecked: None, alike: None });
    }

    /// With its bound. It ends where that reaches `too_much`.
    pub fn next(
        &mut self,
        too_much: Option<VictimCost>,
        mut check: impl FnMut(&'a NodeCandidates) -> Option<VictimCost>,
    ) -> Option<(VictimCost, &'a NodeName)> {
        loop {
            let best = self
                .heap
                .peek()
                .map(|Reverse((bound, ..))| *bound)
                .into_iter()
                .chain(too_much)
                .min();
            let cheapest = self.unranked.peek().and_then(|(it, _)| it.groups.first());
            // Once a node has cost more than its bound, those near it in the index may too. Then ties go by name.
            let ties_count = too_much.is_some() && best < too_much;
            let may_be_first =
                |alone| best.is_none_or(|it| alone < it || (ties_count && alone == it));
            if cheapest.is_some_and(|(it, _)| may_be_first(it.alone)) {
                self.rank_more(BATCH);
                continue;
            }
            let Reverse((bound, _, node, number)) = self.heap.pop()?;
            too_much.is_none_or(|it| bound < it).then_some(())?;
            let entry = self.entries.get_mut(number)?;
            if let Some(candidates) = entry.unchecked.take() {
                check(candidates).inspect(|checked| self.push(bound.max(*checked), node, number));
                continue;
            }
            entry
                .alike
                .and_then(|nodes| self.after(node, nodes))
                .inspect(|next| self.push(bound, next, number));
            return Some((bound, node));
        }
    }

    fn rank_more(&mut self, count: usize) {
        for _ in 0..count {
            let Some((candidates, nodes)) = self.unranked.next() else { return };
            let first = nodes.get_next(&self.start).or(nodes.get_min());
            first.inspect(|node| self.rank(node, candidates, Some(nodes)));
        }
    }

    fn rank(
        &mut self,
        node: &'a NodeName,
        candidates: &'a NodeCandidates,
        alike: Option<&'a OrdSet<NodeName>>,
    ) {
        self.visited += 1;
        if let Some(bound) = (self.rough)(candidates) {
            self.add(bound, node, Entry { unchecked: Some(candidates), alike });
        }
    }

    fn add(&mut self, bound: VictimCost, node: &'a NodeName, entry: Entry<'a>) {
        self.push(bound, node, self.entries.len());
        self.entries.push(entry);
    }

    fn push(&mut self, bound: VictimCost, node: &'a NodeName, number: usize) {
        self.heap.push(Reverse((bound, *node < self.start, node, number)));
    }

    fn after(&self, node: &NodeName, nodes: &'a OrdSet<NodeName>) -> Option<&'a NodeName> {
        let next = nodes.range::<_, NodeName>((Excluded(node), Unbounded)).next();
        match next {
            Some(_) if *node >= self.start => next,
            None if *node >= self.start => nodes.get_min().filter(|it| **it < self.start),
            _ => next.filter(|it| **it < self.start),
        }
    }
}

/// No victims from these groups that free `lack` cost less. `None` if all of them do not free it.
///
/// The groups must come with the cheapest first.
pub fn least_cost(groups: &[&CandidateGroup], lack: &Resources) -> Option<VictimCost> {
    if lack.is_zero() {
        return Some(VictimCost::default());
    }
    // All that are cheaper than this one would not do together, so it takes one that costs as much.
    let mut freed = Resources::default();
    let dearest = groups.iter().find(|group| {
        freed += &group.total;
        lack.fits_in(&freed)
    })?;
    let others = |first: VictimCost, among: &CandidateGroup, each: VictimCost| {
        let count =
            |(resource, amount): (_, Amount)| (amount - 1) / among.largest.get(resource).max(1);
        (0..lack.iter().map(count).max().unwrap_or(0)).fold(first, |sum, _| sum.plus(each))
    };
    if let [only] = groups {
        return Some(others(only.alone, only, only.further));
    }
    let merged = |groups: &[&CandidateGroup]| {
        groups.iter().fold((*dearest).clone(), |all, it| all.merge(it))
    };
    // Either none is of a dearer kind than that one, or they cost more in any case.
    let peers = groups.partition_point(|group| group.alone.kind() <= dearest.alone.kind());
    let (all, peers) = (merged(groups), merged(groups.get(..peers)?));
    Some(others(all.alone, &all, all.further).max(others(
        dearest.alone,
        &peers,
        peers.further.number(),
    )))
}
