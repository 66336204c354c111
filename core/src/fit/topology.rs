//! The counts behind pod affinity, anti-affinity and spread, kept up to date one pod or node at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::by_selector::BySelector;
use super::classes::Profile;
use super::tally::{Query, Tally};
use super::{Namespaces, NodeInfo, NodeInfos};
use crate::model::{Constraints, Labels, NamespaceName, Node, NodeName, Pod, PodTerm, Text};
use crate::si::FitClass;

#[derive(Clone, Default)]
pub(super) struct Topology {
    tallies: BySelector<Arc<Query>, Tally>,
    /// The anti-affinity terms of pods on nodes, with the number of such pods in each domain.
    repellents: BySelector<PodTerm, OrdMap<Text, i64>>,
    /// `None` until the first selector is met, so that a cluster without any pays nothing.
    census: Option<Census>,
    split: bool,
}

/// The pods on nodes, grouped by all that any selector reads, so that a new tally visits groups and not pods.
#[derive(Clone, Default)]
struct Census {
    keys: OrdSet<Text>,
    cohorts: OrdMap<Cohort, OrdMap<NodeName, i64>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Cohort {
    namespace: NamespaceName,
    labels: Labels,
    terminating: bool,
}

/// Who may be helped by a change.
#[derive(Default)]
#[must_use]
pub(super) struct Relief {
    pub classes: Vec<FitClass>,
    /// Terms that have left a domain: they help whichever classes they match.
    pub repellents: Vec<PodTerm>,
}

impl Census {
    fn project(&self, labels: &Labels) -> Labels {
        labels
            .iter()
            .filter(|(key, _)| self.keys.contains(*key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    fn count(&mut self, pod: &Pod, node: &NodeName, change: i64) {
        let cohort = Cohort {
            namespace: pod.namespace.clone(),
            labels: self.project(&pod.labels),
            terminating: pod.terminating,
        };
        add_nested(&mut self.cohorts, &cohort, node, change);
    }
}

impl Topology {
    pub fn is_empty(&self) -> bool {
        self.tallies.is_empty() && self.repellents.is_empty() && self.census.is_none()
    }

    pub fn tally(&self, query: &Arc<Query>) -> Option<&Tally> {
        self.tallies.get(query)
    }

    /// Those that may match a pod with these labels.
    pub fn repellents(
        &self,
        labels: &Labels,
    ) -> impl Iterator<Item = (&PodTerm, &OrdMap<Text, i64>)> {
        self.repellents.candidates(labels)
    }

    pub fn profile(&self, pod: &Pod) -> Profile {
        let labels =
            self.census.as_ref().map(|census| census.project(&pod.labels)).unwrap_or_default();
        Profile { namespace: pod.namespace.clone(), labels, constraints: pod.constraints.clone() }
    }

    pub fn watch_constraints(&mut self, constraints: &Constraints, sites: &NodeInfos) {
        let Constraints { affinity, anti_affinity, spread, .. } = constraints;
        let of_terms = affinity.iter().chain(anti_affinity).flat_map(|term| term.pods.label_keys());
        let of_spread =
            spread.iter().flat_map(|spread| &spread.labels).flat_map(|selector| &selector.0);
        let has_selectors = !(affinity.is_empty() && anti_affinity.is_empty() && spread.is_empty());
        self.watch(
            of_terms.chain(of_spread.map(|requirement| &requirement.key)),
            has_selectors,
            sites,
        );
    }

    /// Makes these label keys count. The first use of a key is the one occasion on which all placed pods are visited.
    pub fn watch<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a Text>,
        has_selectors: bool,
        sites: &NodeInfos,
    ) {
        if !has_selectors {
            return;
        }
        let known = self.census.as_ref().map(|census| &census.keys);
        let new: Vec<_> =
            keys.filter(|key| known.is_none_or(|known| !known.contains(*key))).cloned().collect();
        if new.is_empty() && known.is_some() {
            return;
        }
        let mut census =
            Census { keys: known.cloned().unwrap_or_default(), cohorts: OrdMap::new() };
        census.keys.extend(new);
        for (name, site) in sites {
            site.residents().for_each(|pod| census.count(pod, name, 1));
        }
        self.census = Some(census);
        self.split = true;
    }

    pub fn take_split(&mut self) -> bool {
        std::mem::take(&mut self.split)
    }

    pub fn subscribe(
        &mut self,
        class: FitClass,
        query: &Arc<Query>,
        sites: &NodeInfos,
        namespaces: &Namespaces,
    ) {
        if self.tallies.get(query).is_none() {
            *self.tallies.entry(query) = self.count_afresh(query, sites, namespaces);
        }
        self.tallies.entry(query).subscribers.insert(class);
    }

    pub fn unsubscribe(&mut self, class: FitClass, query: &Arc<Query>) {
        let subscribers = &mut self.tallies.entry(query).subscribers;
        subscribers.remove(&class);
        if subscribers.is_empty() {
            self.tallies.remove(query);
        }
    }

    pub fn count_pod(
        &mut self,
        pod: &Pod,
        name: &NodeName,
        node: Option<&Node>,
        change: i64,
        namespaces: &Namespaces,
    ) -> Relief {
        let mut relief = Relief::default();
        if let Some(census) = &mut self.census {
            census.count(pod, name, change);
        }
        if let Some(node) = node {
            self.count_in_domains(pod, node, change, namespaces, &mut relief);
        }
        relief
    }

    /// Counts a node in or out, together with its pods.
    pub fn count_node(
        &mut self,
        node: &Node,
        site: &NodeInfo,
        change: i64,
        namespaces: &Namespaces,
    ) -> Relief {
        let mut relief = Relief::default();
        let spreads = self.tallies.iter().map(|(query, _)| query).filter(|query| query.is_spread());
        self.add_to(spreads.cloned().collect(), node, change, 0, &mut relief);
        site.residents()
            .for_each(|pod| self.count_in_domains(pod, node, change, namespaces, &mut relief));
        relief
    }

    /// To be called when a namespace's labels have changed.
    pub fn recount_by_namespace(&mut self, sites: &NodeInfos, namespaces: &Namespaces) -> Relief {
        let mut relief = Relief::default();
        for (query, old) in self.tallies.clone().iter() {
            if query.pods.iter().any(|pods| pods.namespace_selector.is_some()) {
                let mut tally = self.count_afresh(query, sites, namespaces);
                tally.subscribers = old.subscribers.clone();
                relief.classes.extend(&tally.subscribers);
                *self.tallies.entry(query) = tally;
            }
        }
        // A term may have ceased to match a class, so ask who would be matched in any namespace.
        for (term, _) in
            self.repellents.iter().filter(|(term, _)| term.pods.namespace_selector.is_some())
        {
            let mut anywhere = term.clone();
            anywhere.pods.namespace_selector = Some(Default::default());
            relief.repellents.push(anywhere);
        }
        relief
    }

    pub fn count_in_domains(
        &mut self,
        pod: &Pod,
        node: &Node,
        change: i64,
        namespaces: &Namespaces,
        relief: &mut Relief,
    ) {
        let counting = (self.tallies.candidates(&pod.labels).map(|(query, _)| query))
            .filter(|query| query.counts(&pod.namespace, &pod.labels, pod.terminating, namespaces));
        self.add_to(counting.cloned().collect(), node, 0, change, relief);
        for term in &pod.constraints.anti_affinity {
            let Some(domain) = node.labels.get(term.topology_key.as_str()) else { continue };
            let domains = self.repellents.entry(term);
            if add_count(domains, domain, change) == 0 {
                relief.repellents.push(term.clone());
            }
            if domains.is_empty() {
                self.repellents.remove(term);
            }
        }
    }

    fn add_to(
        &mut self,
        queries: Vec<Arc<Query>>,
        node: &Node,
        nodes: i64,
        pods: i64,
        relief: &mut Relief,
    ) {
        for query in queries {
            let tally = self.tallies.entry(&query);
            if query
                .domain(node)
                .is_some_and(|domain| tally.add(&query.purpose, domain, nodes, pods))
            {
                relief.classes.extend(&tally.subscribers);
            }
        }
    }

    fn count_afresh(&self, query: &Query, sites: &NodeInfos, namespaces: &Namespaces) -> Tally {
        let mut tally = Tally::default();
        if query.is_spread() {
            let mut sizes = BTreeMap::<&Text, i64>::new();
            for domain in sites.values().filter_map(|site| query.domain(site.node()?)) {
                *sizes.entry(domain).or_default() += 1;
            }
            for (domain, nodes) in sizes {
                tally.add(&query.purpose, domain, nodes, 0);
            }
        }
        for (cohort, nodes) in self.census.iter().flat_map(|census| &census.cohorts) {
            if query.counts(&cohort.namespace, &cohort.labels, cohort.terminating, namespaces) {
                for (name, pods) in nodes {
                    if let Some(domain) =
                        sites.get(name).and_then(|site| query.domain(site.node()?))
                    {
                        tally.add(&query.purpose, domain, 0, *pods);
                    }
                }
            }
        }
        tally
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
