//! The nodes in the order of the least that their victims could cost.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Bound::{Excluded, Unbounded};

use im::OrdSet;

use crate::engine::filters::Pool;
use crate::engine::pending::{CandidateGroup, CandidateIndex, NodeCandidates};
use crate::engine::victim_cost::VictimCost;
use crate::model::{Amount, NodeName, Resources};

/// Nodes that tie come by name, from `start` on and around.
///
/// A node first gets a rough bound, from all its candidates. Only when that comes up is it held against the ask's rights.
pub struct Ranking<'a> {
    start: NodeName,
    heap: BinaryHeap<Reverse<(VictimCost, bool, &'a NodeName, usize)>>,
    entries: Vec<Entry<'a>>,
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
        rough: impl Fn(&NodeCandidates) -> Option<VictimCost>,
    ) -> Self {
        let mut new = Self { start: start.clone(), heap: BinaryHeap::new(), entries: Vec::new() };
        pool.among(index.outdated()).for_each(|node| new.put_first(node));
        let mut add = |node, candidates, alike| {
            rough(candidates).inspect(|bound| {
                new.add(*bound, node, Entry { unchecked: Some(candidates), alike })
            });
        };
        match pool.nodes() {
            Some(nodes) => nodes
                .iter()
                .filter_map(|it| index.on(it))
                .for_each(|(node, it)| add(node, it, None)),
            None => {
                for (candidates, nodes) in index.alike() {
                    let first = nodes.get_next(start).or(nodes.get_min());
                    first.inspect(|node| add(node, candidates, Some(nodes)));
                }
            }
        }
        new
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
