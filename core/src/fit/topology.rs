//! The counts behind pod affinity, anti-affinity and spread, kept up to date one pod or node at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::by_selector::BySelector;
use super::classes::Profile;
use super::domain_counts::{DomainCounts, Query};
use super::{Namespaces, NodeInfo, NodeInfos};
use crate::model::{Constraints, Labels, NamespaceName, Node, NodeName, Pod, PodTerm, Text};
use crate::si::FitClass;

/// A number of pods for each topology domain.
pub(super) type Counts = OrdMap<Text, i64>;

#[derive(Clone, Default)]
pub(super) struct Topology {
    counts: BySelector<Arc<Query>, DomainCounts>,
    /// The anti-affinity terms of pods on nodes, with the number of such pods in each domain.
    anti_affinities: BySelector<PodTerm, Counts>,
    /// `None` until the first selector is met, so that a cluster without any pays nothing.
    by_labels: Option<PodsByLabels>,
    /// A selector has begun to read another label key, so pods of one fit class may now differ.
    split: bool,
}

/// The pods on nodes, grouped by the labels that any selector reads, so that a new query visits groups and not pods.
#[derive(Clone, Default)]
struct PodsByLabels {
    keys: OrdSet<Text>,
    groups: OrdMap<LabelGroup, OrdMap<NodeName, i64>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct LabelGroup {
    namespace: NamespaceName,
    labels: Labels,
    terminating: bool,
}

/// The fit classes that may pass a filter after a change, and so should be tried again.
#[derive(Default)]
#[must_use]
pub(super) struct Helped {
    pub classes: Vec<FitClass>,
    /// Terms that have left a domain: they help whichever classes they match.
    pub anti_affinities: Vec<PodTerm>,
}

impl PodsByLabels {
    fn project(&self, labels: &Labels) -> Labels {
        let read = labels.iter().filter(|(key, _)| self.keys.contains(*key));
        read.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    fn count(&mut self, pod: &Pod, node: &NodeName, change: i64) {
        let (namespace, labels) = (pod.namespace.clone(), self.project(&pod.labels));
        let group = LabelGroup { namespace, labels, terminating: pod.terminating };
        add_nested(&mut self.groups, &group, node, change);
    }
}

impl Topology {
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty() && self.anti_affinities.is_empty() && self.by_labels.is_none()
    }

    pub fn counts(&self, query: &Arc<Query>) -> Option<&DomainCounts> {
        self.counts.get(query)
    }

    /// The anti-affinity terms of placed pods that may match a pod with these labels.
    pub fn anti_affinities(&self, labels: &Labels) -> impl Iterator<Item = (&PodTerm, &Counts)> {
        self.anti_affinities.candidates(labels)
    }

    pub fn profile(&self, pod: &Pod) -> Profile {
        let labels = self.by_labels.as_ref().map(|it| it.project(&pod.labels)).unwrap_or_default();
        Profile { namespace: pod.namespace.clone(), labels, constraints: pod.constraints.clone() }
    }

    pub fn watch_constraints(&mut self, constraints: &Constraints, node_infos: &NodeInfos) {
        let Constraints { affinity, anti_affinity, spread, .. } = constraints;
        let of_terms = affinity.iter().chain(anti_affinity).flat_map(|term| term.pods.label_keys());
        let of_spread = spread.iter().flat_map(|it| &it.labels).flat_map(|selector| &selector.0);
        if !(affinity.is_empty() && anti_affinity.is_empty() && spread.is_empty()) {
            self.watch(of_terms.chain(of_spread.map(|requirement| &requirement.key)), node_infos);
        }
    }

    /// Starts to group pods by these label keys. Only the first use of a key visits all placed pods.
    pub fn watch<'a>(&mut self, keys: impl Iterator<Item = &'a Text>, node_infos: &NodeInfos) {
        let known = self.by_labels.as_ref().map(|by_labels| &by_labels.keys);
        let is_new = |key: &&Text| known.is_none_or(|known| !known.contains(*key));
        let new: Vec<_> = keys.filter(is_new).cloned().collect();
        if new.is_empty() && known.is_some() {
            return;
        }
        let mut by_labels =
            PodsByLabels { keys: known.cloned().unwrap_or_default(), groups: OrdMap::new() };
        by_labels.keys.extend(new);
        for (name, info) in node_infos {
            info.pods().for_each(|pod| by_labels.count(pod, name, 1));
        }
        self.by_labels = Some(by_labels);
        self.split = true;
    }

    pub fn take_split(&mut self) -> bool {
        std::mem::take(&mut self.split)
    }

    pub fn subscribe(
        &mut self,
        class: FitClass,
        query: &Arc<Query>,
        node_infos: &NodeInfos,
        namespaces: &Namespaces,
    ) {
        if self.counts.get(query).is_none() {
            *self.counts.entry(query) = self.count_afresh(query, node_infos, namespaces);
        }
        self.counts.entry(query).subscribers.insert(class);
    }

    pub fn unsubscribe(&mut self, class: FitClass, query: &Arc<Query>) {
        let subscribers = &mut self.counts.entry(query).subscribers;
        subscribers.remove(&class);
        if subscribers.is_empty() {
            self.counts.remove(query);
        }
    }

    pub fn count_pod(
        &mut self,
        pod: &Pod,
        name: &NodeName,
        node: Option<&Node>,
        change: i64,
        namespaces: &Namespaces,
    ) -> Helped {
        let mut helped = Helped::default();
        if let Some(by_labels) = &mut self.by_labels {
            by_labels.count(pod, name, change);
        }
        if let Some(node) = node {
            self.count_in_domains(pod, node, change, namespaces, &mut helped);
        }
        helped
    }

    /// Counts a node in or out, together with its pods.
    pub fn count_node(
        &mut self,
        node: &Node,
        info: &NodeInfo,
        change: i64,
        namespaces: &Namespaces,
    ) -> Helped {
        let mut helped = Helped::default();
        let spreads = self.counts.iter().map(|(query, _)| query).filter(|query| query.is_spread());
        self.add_to(spreads.cloned().collect(), node, change, 0, &mut helped);
        for pod in info.pods() {
            self.count_in_domains(pod, node, change, namespaces, &mut helped);
        }
        helped
    }

    /// To be called when a namespace's labels have changed.
    pub fn recount_by_namespace(
        &mut self,
        node_infos: &NodeInfos,
        namespaces: &Namespaces,
    ) -> Helped {
        let mut helped = Helped::default();
        for (query, old) in self.counts.clone().iter() {
            if query.pods.iter().any(|pods| pods.namespace_selector.is_some()) {
                let mut counts = self.count_afresh(query, node_infos, namespaces);
                counts.subscribers = old.subscribers.clone();
                helped.classes.extend(&counts.subscribers);
                *self.counts.entry(query) = counts;
            }
        }
        // A term may have ceased to match a class, so ask who would be matched in any namespace.
        let terms = self.anti_affinities.iter().map(|(term, _)| term);
        for term in terms.filter(|term| term.pods.namespace_selector.is_some()) {
            let mut anywhere = term.clone();
            anywhere.pods.namespace_selector = Some(Default::default());
            helped.anti_affinities.push(anywhere);
        }
        helped
    }

    pub fn count_in_domains(
        &mut self,
        pod: &Pod,
        node: &Node,
        change: i64,
        namespaces: &Namespaces,
        helped: &mut Helped,
    ) {
        let counting = (self.counts.candidates(&pod.labels).map(|(query, _)| query))
            .filter(|query| query.counts(&pod.namespace, &pod.labels, pod.terminating, namespaces));
        self.add_to(counting.cloned().collect(), node, 0, change, helped);
        for term in &pod.constraints.anti_affinity {
            let Some(domain) = node.labels.get(term.topology_key.as_str()) else { continue };
            let domains = self.anti_affinities.entry(term);
            if add_count(domains, domain, change) == 0 {
                helped.anti_affinities.push(term.clone());
            }
            if domains.is_empty() {
                self.anti_affinities.remove(term);
            }
        }
    }

    fn add_to(
        &mut self,
        queries: Vec<Arc<Query>>,
        node: &Node,
        nodes: i64,
        pods: i64,
        helped: &mut Helped,
    ) {
        for query in queries {
            let counts = self.counts.entry(&query);
            if query.domain(node).is_some_and(|it| counts.add(&query.purpose, it, nodes, pods)) {
                helped.classes.extend(&counts.subscribers);
            }
        }
    }

    fn count_afresh(
        &self,
        query: &Query,
        node_infos: &NodeInfos,
        namespaces: &Namespaces,
    ) -> DomainCounts {
        let mut counts = DomainCounts::default();
        let domain_of = |info| query.domain(NodeInfo::node(info)?);
        if query.is_spread() {
            let mut sizes = BTreeMap::<&Text, i64>::new();
            for domain in node_infos.values().filter_map(domain_of) {
                *sizes.entry(domain).or_default() += 1;
            }
            for (domain, nodes) in sizes {
                counts.add(&query.purpose, domain, nodes, 0);
            }
        }
        for (group, nodes) in self.by_labels.iter().flat_map(|by_labels| &by_labels.groups) {
            if query.counts(&group.namespace, &group.labels, group.terminating, namespaces) {
                for (name, pods) in nodes {
                    if let Some(domain) = node_infos.get(name).and_then(domain_of) {
                        counts.add(&query.purpose, domain, 0, *pods);
                    }
                }
            }
        }
        counts
    }
}

/// Adds to a count in a map of maps that keeps no zero, and returns the new count.
pub(super) fn add_nested<K: Ord + Clone, L: Ord + Clone>(
    map: &mut OrdMap<K, OrdMap<L, i64>>,
    outer: &K,
    inner: &L,
    change: i64,
) -> i64 {
    let counts = map.entry(outer.clone()).or_default();
    let count = add_count(counts, inner, change);
    if counts.is_empty() {
        map.remove(outer);
    }
    count
}

fn add_count<K: Ord + Clone>(counts: &mut OrdMap<K, i64>, key: &K, change: i64) -> i64 {
    let count = counts.entry(key.clone()).or_default();
    *count += change;
    let count = *count;
    if count == 0 {
        counts.remove(key);
    }
    count
}
