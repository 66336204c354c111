//! Spares round trips, by reusing answers about fit for as long as nothing that they depend on has changed.
//!
//! Only answers about *inert* classes are kept: placing such pods, which is most of a burst, changes none of them. Any
//! other change forgets everything. Should a kept "yes" go stale all the same, the shim hands the placement back, and
//! that is such a change.

use std::collections::{BTreeMap, BTreeSet};

use alicorn_core::model::NodeName;
use alicorn_core::si::{AllocationKey, Disruption, DryRunChange, Fit, FitClass, Request, Scope};

use crate::grpc::wire::{Answer, Question};

/// After this many round trips for one class, asking about every node costs about as much as has been spent.
const TRIPS_BEFORE_WIDENING: u32 = 8;
/// The most nodes that are added to a question. Even with the longest names, it stays under gRPC's usual limit.
const WIDEST: usize = 8192;
/// Nothing says when a class has died, so everything is forgotten once this many verdicts are kept.
const MOST_VERDICTS: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Memo {
    nodes: BTreeSet<NodeName>,
    classes: BTreeMap<FitClass, Known>,
    verdicts: usize,
}

#[derive(Default)]
struct Known {
    admits: BTreeMap<NodeName, bool>,
    trips: u32,
}

/// A [`Fit`] that asks only what the memo does not know.
pub(super) struct Asking<'a, F> {
    memo: &'a mut Memo,
    ask: F,
}

impl Memo {
    pub fn asking<F: FnMut(Question) -> Answer>(&mut self, ask: F) -> Asking<'_, F> {
        Asking { memo: self, ask }
    }

    /// To be called with every request that the engine gets.
    pub fn note(&mut self, request: &Request) {
        if let Request::CreateNode { node, .. } = request {
            self.nodes.insert(node.clone());
        } else if let Request::RemoveNode(node) = request {
            self.nodes.remove(node);
        }
        let is_ask = matches!(request, Request::Allocate(allocation) if allocation.node.is_none());
        if let Request::Reconsider(Scope::Class(class)) = request {
            self.classes.remove(class);
        } else if !is_ask && !matches!(request, Request::AddApplication(_)) {
            self.forget();
        }
    }

    fn forget(&mut self) {
        self.classes.clear();
        self.verdicts = 0;
    }

    /// The nodes to ask about, so that all of `wanted` are known afterwards.
    fn gaps(&self, class: FitClass, wanted: &[NodeName]) -> Vec<NodeName> {
        let Some(known) = self.classes.get(&class) else { return wanted.to_vec() };
        let is_unknown = |node: &&NodeName| !known.admits.contains_key(*node);
        let mut gaps: BTreeSet<_> = wanted.iter().filter(is_unknown).collect();
        if !gaps.is_empty() && known.trips >= TRIPS_BEFORE_WIDENING {
            gaps.extend(self.nodes.iter().filter(is_unknown).take(WIDEST));
        }
        gaps.into_iter().cloned().collect()
    }
}

impl<F: FnMut(Question) -> Answer> Fit for Asking<'_, F> {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        supposing: &[DryRunChange],
    ) -> Vec<NodeName> {
        let Self { memo, ask } = self;
        if memo.verdicts > MOST_VERDICTS {
            memo.forget();
        }
        // What holds under a supposition is neither taken from the memo nor kept in it.
        let is_real = supposing.is_empty();
        let gaps = if is_real { memo.gaps(class, nodes) } else { nodes.to_vec() };
        let mut known = is_real.then(|| memo.classes.remove(&class)).flatten().unwrap_or_default();
        let mut may_keep = is_real;
        if !gaps.is_empty() {
            let question =
                Question::Fit { class, nodes: gaps.clone(), supposing: supposing.to_vec() };
            let Answer::Fit { admits, is_inert } = ask(question) else { return Vec::new() };
            // The engine may now place a pod that keeps others away.
            if !is_inert && admits.contains(&true) {
                memo.forget();
            }
            may_keep &= is_inert;
            memo.verdicts += if may_keep { gaps.len() } else { 0 };
            known.admits.extend(gaps.into_iter().zip(admits));
            known.trips += 1;
        }
        let admitting = nodes.iter().filter(|node| known.admits.get(*node) == Some(&true));
        let admitting = admitting.cloned().collect();
        if may_keep && !known.admits.is_empty() {
            memo.classes.insert(class, known);
        }
        admitting
    }

    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        match (self.ask)(Question::Disruptions(victims.to_vec())) {
            Answer::Disruptions(disruptions) => disruptions,
            Answer::Fit { .. } | Answer::Unknown => vec![Disruption::OverBudget; victims.len()],
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use alicorn_core::model::Resources;
    use alicorn_core::si::{Allocation, Release};

    use super::*;

    const INERT: FitClass = FitClass(1);
    const REPELLENT: FitClass = FitClass(2);

    fn name(number: usize) -> NodeName {
        format!("n{number}").into()
    }

    fn key() -> AllocationKey {
        AllocationKey { pod: "p".into(), round: 0 }
    }

    /// Asks about one node, of a shim whose nodes admit if their name ends in 0. Returns how many round trips it took.
    fn trips(memo: &mut Memo, class: FitClass, node: usize, supposing: &[DryRunChange]) -> usize {
        let mut trips = 0;
        let shim = |question| {
            let Question::Fit { class, nodes, .. } = question else { panic!("{question:?}") };
            trips += 1;
            let admits = nodes.iter().map(|node| node.as_str().ends_with('0')).collect();
            Answer::Fit { admits, is_inert: class == INERT }
        };
        let admitting = memo.asking(shim).admitting(class, &[name(node)], supposing);
        assert_eq!(admitting, Vec::from_iter(node.is_multiple_of(10).then(|| name(node))));
        trips
    }

    #[test]
    fn a_pass_over_all_nodes_takes_a_few_round_trips() {
        let mut memo = Memo::default();
        for number in 0..1000 {
            memo.note(&Request::CreateNode { node: name(number), capacity: Resources::default() });
        }
        let total: usize = (0..5000).map(|turn| trips(&mut memo, INERT, turn % 1000, &[])).sum();
        assert_eq!(total, 9);
    }

    #[test]
    fn only_an_ask_or_news_of_another_class_leaves_an_answer_standing() {
        let ask = Allocation::new(key(), Resources::default());
        let mut running = ask.clone();
        running.node = Some(name(1));
        for (request, expected) in [
            (Request::Allocate(Arc::new(ask)), 0),
            (Request::Reconsider(Scope::Class(REPELLENT)), 0),
            (Request::Reconsider(Scope::Class(INERT)), 1),
            (Request::Reconsider(Scope::Node(name(0))), 1),
            (Request::Allocate(Arc::new(running)), 1),
            (Request::Release(Release::stopped(key(), None)), 1),
            (Request::OpenNode(name(0)), 1),
        ] {
            let mut memo = Memo::default();
            trips(&mut memo, INERT, 0, &[]);
            memo.note(&request);
            assert_eq!(trips(&mut memo, INERT, 0, &[]), expected, "{request:?}");
        }
    }

    #[test]
    fn a_pod_that_may_keep_others_away_is_always_asked_about_and_its_placement_voids_the_rest() {
        let mut memo = Memo::default();
        let turns =
            [(INERT, 0), (REPELLENT, 1), (REPELLENT, 1), (INERT, 0), (REPELLENT, 0), (INERT, 0)];
        assert_eq!(
            turns.map(|(class, node)| trips(&mut memo, class, node, &[])),
            [1, 1, 1, 0, 1, 1]
        );
    }

    #[test]
    fn a_supposition_passes_the_memo_by() {
        let mut memo = Memo::default();
        let supposing = [DryRunChange::Removed { key: key() }];
        let turns = [&supposing[..], &[], &supposing, &[]];
        assert_eq!(turns.map(|supposing| trips(&mut memo, INERT, 0, supposing)), [1, 1, 1, 0]);
    }
}
