//! Ranks nodes by a pod's soft constraints, with the arithmetic of kube-scheduler's four plugins for those.
//!
//! Each plugin scales its values to 0..=100 over the nodes that are compared, so a score means nothing by itself.

use std::collections::BTreeSet;

use im::OrdSet;

use super::Cluster;
use super::domain_counts::DomainCounts;
use super::topology::Counts;
use crate::model::{Node, NodeName, NodeTerm, Pod, PodTerm, Spread, Text, Toleration};
use crate::si::{FitClass, Score};

const FULL: i64 = 100;
/// Of TaintToleration, NodeAffinity, InterPodAffinity and PodTopologySpread.
const WEIGHTS: [i64; 4] = [3, 2, 2, 2];

/// What is worked out once for a pod and then applied to each node.
struct PreScore<'a> {
    tolerations: Vec<&'a Toleration>,
    nodes: &'a [(i32, NodeTerm)],
    pods: Vec<(&'a (i32, PodTerm), &'a DomainCounts)>,
    /// The topology keys and domains in which placed pods' terms match this one.
    by_others: Vec<(&'a Text, &'a Counts)>,
    spread: Vec<(&'a Spread, &'a DomainCounts)>,
}

impl Cluster {
    /// `false` if no pod's place could be ranked by anything but its own preferences, and the class has none.
    pub fn may_prefer(&self, class: FitClass) -> bool {
        let profile = self.classes.get(class).map(|it| &it.profile);
        self.soft_taints > 0
            || !self.topology.weighted_terms().is_empty()
            || profile.is_some_and(|it| it.constraints.preferences.is_some())
            || self.devices.may_prefer(profile.and_then(|it| it.devices.as_deref()))
    }

    /// A node that meets all of the class's preferred node affinity is in one of these sets. `None` if any node might.
    pub fn preferred_nodes(&self, class: FitClass) -> Option<Vec<&OrdSet<NodeName>>> {
        let terms = &self.classes.get(class)?.profile.constraints.preferences.as_ref()?.nodes;
        self.pools.by_label().candidate_sets(terms.iter().flat_map(|(_, term)| &term.labels.0))
    }

    /// One for each of `nodes`, which should be those that have room for the pod and admit it.
    pub fn scores(&self, pod: &Pod, class: FitClass, nodes: &[NodeName]) -> Vec<Score> {
        let known = nodes.iter().map(|name| self.node(name).map(AsRef::as_ref));
        let mut scores = match self.prescore(pod, class).zip(known.collect::<Option<Vec<_>>>()) {
            Some((prescore, nodes)) => prescore.scores(&nodes),
            None => return vec![Score::EQUAL; nodes.len()],
        };
        let devices = self.classes.get(class).and_then(|it| it.profile.devices.as_deref());
        if self.devices.may_prefer(devices) {
            let infos = Vec::from_iter(nodes.iter().filter_map(|name| self.node_infos.get(name)));
            self.devices.add_scores(pod, devices, &infos, &mut scores);
        }
        scores
    }

    fn prescore<'a>(&'a self, pod: &'a Pod, class: FitClass) -> Option<PreScore<'a>> {
        let class = self.classes.get(class)?;
        let constraints = &class.profile.constraints;
        let own = constraints.preferences.as_deref();
        let (pods, spread) = own.map(|it| (&*it.pods, &*it.spread)).unwrap_or_default();
        let queries = class.queries.get(class.queries.len() - pods.len() - spread.len()..)?;
        let counts =
            queries.iter().map(|it| self.topology.counts(it)).collect::<Option<Vec<_>>>()?;
        let (of_pods, of_spread) = counts.split_at_checked(pods.len())?;
        let of_any_effect = constraints.node.tolerations.iter().filter(|it| it.effect.is_none());
        let by_others = (self.topology.weighted_terms().candidates(&pod.labels))
            .filter(|(term, _)| term.pods.matches(&pod.namespace, &pod.labels, &self.namespaces));
        Some(PreScore {
            tolerations: of_any_effect.chain(own.iter().flat_map(|it| &it.tolerations)).collect(),
            nodes: own.map_or(&[], |it| &it.nodes),
            pods: pods.iter().zip(of_pods.iter().copied()).collect(),
            by_others: by_others.map(|(term, sums)| (&term.topology_key, sums)).collect(),
            spread: spread.iter().zip(of_spread.iter().copied()).collect(),
        })
    }
}

impl PreScore<'_> {
    fn scores(&self, nodes: &[&Node]) -> Vec<Score> {
        let values = |plugin: fn(&Self, &Node) -> i64| {
            Vec::from_iter(nodes.iter().map(|node| plugin(self, node)))
        };
        let [taints, by_node, by_pods] = [Self::taints, Self::by_node, Self::by_pods].map(values);
        let scaled = [
            of_largest(&taints).into_iter().map(|share| FULL - share).collect(),
            of_largest(&by_node),
            of_range(&by_pods),
            self.by_spread(nodes),
        ];
        let best = [0, self.nodes.iter().map(|(it, _)| i64::from(*it)).sum(), self.most_by_pods()];
        let score = |(at, node): (usize, &&Node)| Score {
            points: scaled.iter().zip(WEIGHTS).filter_map(|(it, by)| Some(it.get(at)? * by)).sum(),
            fragmentation: 0,
            is_ideal: [&taints, &by_node, &by_pods].map(|it| it.get(at).copied()) == best.map(Some)
                && self.spread.iter().all(|(spread, counts)| {
                    label(node, &spread.topology_key)
                        .is_some_and(|domain| counts.pods_in(domain) <= counts.least())
                }),
        };
        nodes.iter().enumerate().map(score).collect()
    }

    fn taints(&self, node: &Node) -> i64 {
        let is_tolerated = |(key, value): &&(Text, Text)| {
            self.tolerations.iter().any(|it| it.matches(key.as_str(), value.as_str()))
        };
        node.soft_taints.iter().filter(|taint| !is_tolerated(taint)).count() as i64
    }

    fn by_node(&self, node: &Node) -> i64 {
        let met = self.nodes.iter().filter(|(_, term)| term.matches(node));
        met.map(|(weight, _)| i64::from(*weight)).sum()
    }

    fn by_pods(&self, node: &Node) -> i64 {
        let own = self.pods.iter().filter_map(|((weight, term), counts)| {
            Some(i64::from(*weight) * counts.pods_in(label(node, &term.topology_key)?))
        });
        let others = self.by_others.iter().filter_map(|(key, sums)| sums.get(label(node, key)?));
        own.chain(others.copied()).sum()
    }

    /// No node has more of [`Self::by_pods`].
    fn most_by_pods(&self) -> i64 {
        let own = self.pods.iter().map(|((weight, _), counts)| i64::from(*weight) * counts.most());
        let others = self.by_others.iter().filter_map(|(_, sums)| sums.values().max().copied());
        own.chain(others).map(|most| most.max(0)).sum()
    }

    /// A node that lacks one of the topology keys gets nothing.
    fn by_spread(&self, nodes: &[&Node]) -> Vec<i64> {
        let has_keys =
            |node: &Node| self.spread.iter().all(|(it, _)| label(node, &it.topology_key).is_some());
        let mut values = Vec::from_iter(nodes.iter().map(|node| has_keys(node).then_some(0.0)));
        for (Spread { topology_key: key, max_skew, .. }, counts) in &self.spread {
            let domains = nodes.iter().filter(|it| has_keys(it)).map(|node| label(node, key));
            let per_pod = libm::log((BTreeSet::from_iter(domains).len() + 2) as f64);
            for (value, node) in values.iter_mut().zip(nodes) {
                if let Some((value, domain)) = value.as_mut().zip(label(node, key)) {
                    *value += counts.pods_in(domain) as f64 * per_pod + f64::from(*max_skew) - 1.0;
                }
            }
        }
        let values = values.into_iter().map(|it| it.map(|value| value.round() as i64));
        let [least, most] = bounds(values.clone().flatten());
        let scale = |value| if most == 0 { FULL } else { FULL * (most + least - value) / most };
        values.map(|it| it.map_or(0, scale)).collect()
    }
}

fn label<'a>(node: &'a Node, key: &Text) -> Option<&'a Text> {
    node.labels.get(key.as_str())
}

fn bounds(values: impl Iterator<Item = i64> + Clone) -> [i64; 2] {
    [values.clone().min(), values.max()].map(Option::unwrap_or_default)
}

fn of_largest(values: &[i64]) -> Vec<i64> {
    let [_, most] = bounds(values.iter().copied());
    values.iter().map(|value| FULL * value / most.max(1)).collect()
}

/// In floating point, since kube-scheduler's rounding shows in the result.
fn of_range(values: &[i64]) -> Vec<i64> {
    let [least, most] = bounds(values.iter().copied());
    let share = |value: i64| (value - least) as f64 / (most - least).max(1) as f64;
    values.iter().map(|value| (FULL as f64 * share(*value)) as i64).collect()
}
