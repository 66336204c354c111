//! A remote engine's cache of the shim's answers about which nodes fit a class of pods.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::NodeName;
use crate::si::{DryRunChange, FitClass, Request, Scope};

/// After this many round trips for one class, asking about every node costs about as much as has been spent.
const TRIPS_BEFORE_PREFETCH: u32 = 8;
/// The most nodes that are added to a question. Even with the longest names, it stays under gRPC's usual limit.
const MAX_PREFETCH: usize = 8192;
/// The shim does not say when a class is no longer in use, so the cache is cleared once it has this many answers.
const MAX_ANSWERS: usize = 1 << 20;

/// Saves round trips to the shim, by reusing an answer about fit until something that it depends on changes.
///
/// It keeps only answers about classes that are [inert](crate::State::is_inert). Most pods of a burst are, and placing
/// them changes no answer. Any other change clears the cache. If a cached "yes" goes stale all the same, the shim
/// releases the allocation, which clears the cache too.
#[derive(Default)]
pub struct FitCache {
    nodes: BTreeSet<NodeName>,
    classes: BTreeMap<FitClass, Known>,
    answers: usize,
}

#[derive(Default)]
struct Known {
    admits: BTreeMap<NodeName, bool>,
    trips: u32,
}

impl FitCache {
    /// To be called with every request that the engine gets.
    pub fn observe(&mut self, request: &Request) {
        match request {
            Request::CreateNode { node, .. } => drop(self.nodes.insert(node.clone())),
            Request::RemoveNode(node) => drop(self.nodes.remove(node)),
            _ => {}
        }
        match request {
            Request::AddApplication(_) | Request::GangTimedOut { .. } => {}
            Request::Allocate(ask) if ask.node.is_none() => {}
            Request::Reconsider(Scope::Class(class)) => drop(self.classes.remove(class)),
            _ => self.clear(),
        }
    }

    /// Answers as [`Fit::admitting`](crate::si::Fit::admitting) does. `ask` puts the same question to the shim for the
    /// nodes that it is given. It returns whether each of them admits the class, and whether the class is inert.
    pub fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        supposing: &[DryRunChange],
        ask: impl FnOnce(&[NodeName]) -> (Vec<bool>, bool),
    ) -> Vec<NodeName> {
        if self.answers > MAX_ANSWERS {
            self.clear();
        }
        // A dry run neither reads the cache nor adds to it.
        let is_real = supposing.is_empty();
        let missing = if is_real { self.missing(class, nodes) } else { nodes.to_vec() };
        let mut known = is_real.then(|| self.classes.remove(&class)).flatten().unwrap_or_default();
        let mut may_keep = is_real;
        if !missing.is_empty() {
            let (admits, is_inert) = ask(&missing);
            // The engine may now place a pod that keeps others away.
            if !is_inert && admits.contains(&true) {
                self.clear();
            }
            may_keep &= is_inert;
            self.answers += if may_keep { missing.len() } else { 0 };
            known.admits.extend(missing.into_iter().zip(admits));
            known.trips += 1;
        }
        let admitting = nodes.iter().filter(|node| known.admits.get(*node) == Some(&true));
        let admitting = admitting.cloned().collect();
        if may_keep && !known.admits.is_empty() {
            self.classes.insert(class, known);
        }
        admitting
    }

    fn clear(&mut self) {
        self.classes.clear();
        self.answers = 0;
    }

    /// The nodes to ask about, so that all of `wanted` are known afterwards.
    fn missing(&self, class: FitClass, wanted: &[NodeName]) -> Vec<NodeName> {
        let Some(known) = self.classes.get(&class) else { return wanted.to_vec() };
        let is_unknown = |node: &&NodeName| !known.admits.contains_key(*node);
        let mut missing: BTreeSet<_> = wanted.iter().filter(is_unknown).collect();
        if !missing.is_empty() && known.trips >= TRIPS_BEFORE_PREFETCH {
            missing.extend(self.nodes.iter().filter(is_unknown).take(MAX_PREFETCH));
        }
        missing.into_iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Resources;
    use crate::si::{Allocation, AllocationKey, Release};

    const INERT: FitClass = FitClass(1);
    const ANTI_AFFINE: FitClass = FitClass(2);

    fn name(number: usize) -> NodeName {
        format!("n{number}").into()
    }

    fn key() -> AllocationKey {
        AllocationKey { pod: "p".into(), round: 0 }
    }

    /// Asks about one node, of a shim whose nodes admit if their name ends in 0. Returns how many round trips it took.
    fn trips(
        cache: &mut FitCache,
        class: FitClass,
        node: usize,
        supposing: &[DryRunChange],
    ) -> usize {
        let mut trips = 0;
        let admitting = cache.admitting(class, &[name(node)], supposing, |nodes| {
            trips += 1;
            (nodes.iter().map(|node| node.as_str().ends_with('0')).collect(), class == INERT)
        });
        assert_eq!(admitting, Vec::from_iter(node.is_multiple_of(10).then(|| name(node))));
        trips
    }

    #[test]
    fn a_pass_over_all_nodes_takes_a_few_round_trips() {
        let mut cache = FitCache::default();
        for number in 0..1000 {
            cache.observe(&Request::CreateNode {
                node: name(number),
                capacity: Resources::default(),
            });
        }
        let total: usize = (0..5000).map(|turn| trips(&mut cache, INERT, turn % 1000, &[])).sum();
        assert_eq!(total, 9);
    }

    #[test]
    fn only_an_ask_or_a_hint_about_another_class_keeps_an_answer() {
        let ask = Allocation::new(key(), Resources::default());
        let mut running = ask.clone();
        running.node = Some(name(1));
        for (request, expected) in [
            (Request::Allocate(Arc::new(ask)), 0),
            (Request::Reconsider(Scope::Class(ANTI_AFFINE)), 0),
            (Request::Reconsider(Scope::Class(INERT)), 1),
            (Request::Reconsider(Scope::Node(name(0))), 1),
            (Request::Allocate(Arc::new(running)), 1),
            (Request::Release(Release::stopped(key(), None)), 1),
            (Request::OpenNode(name(0)), 1),
        ] {
            let mut cache = FitCache::default();
            trips(&mut cache, INERT, 0, &[]);
            cache.observe(&request);
            assert_eq!(trips(&mut cache, INERT, 0, &[]), expected, "{request:?}");
        }
    }

    #[test]
    fn a_pod_that_may_keep_others_away_is_always_asked_about_and_its_placement_clears_the_cache() {
        let mut cache = FitCache::default();
        let turns = [
            (INERT, 0),
            (ANTI_AFFINE, 1),
            (ANTI_AFFINE, 1),
            (INERT, 0),
            (ANTI_AFFINE, 0),
            (INERT, 0),
        ];
        assert_eq!(
            turns.map(|(class, node)| trips(&mut cache, class, node, &[])),
            [1, 1, 1, 0, 1, 1]
        );
    }

    #[test]
    fn a_dry_run_bypasses_the_cache() {
        let mut cache = FitCache::default();
        let supposing = [DryRunChange::Removed { key: key() }];
        let turns = [&supposing[..], &[], &supposing, &[]];
        assert_eq!(turns.map(|supposing| trips(&mut cache, INERT, 0, supposing)), [1, 1, 1, 0]);
    }
}
