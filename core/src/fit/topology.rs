//! The counts behind pod affinity, anti-affinity and spread, kept up to date one pod or node at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::by_selector::{BySelector, Selects};
use super::classes::Profile;
use super::domain_counts::{DomainCounts, Purpose, Query};
use super::label_groups::LabelGroups;
use super::{Namespaces, NodeInfo, NodeInfos};
use crate::meter::{Meter, Visit};
use crate::model::{Labels, Node, NodeName, Pod, PodTerm, Requirement, Text};
use crate::si::FitClass;
use crate::sign::add_count;

/// A number of pods for each topology domain.
pub(super) type Counts = OrdMap<Text, i64>;

#[derive(Clone, Default)]
pub(super) struct Topology {
    counts: BySelector<Arc<Query>, DomainCounts>,
    /// The anti-affinity terms of pods on nodes, with the number of such pods in each domain.
    anti_affinities: BySelector<PodTerm, Counts>,
    /// Their weighted terms, with the sum of the weights in each domain. These are held against a pod's own labels, so
    /// they need no groups.
    weighted_terms: BySelector<PodTerm, Counts>,
    /// `None` until the first selector is met, so that a cluster without any pays nothing.
    groups: Option<LabelGroups>,
    /// The queries that came while pods were being regrouped. Their counts are too low.
    uncounted: OrdSet<Arc<Query>>,
}

/// The fit classes that may pass a filter after a change, and so should be tried again.
#[derive(Default)]
#[must_use]
pub(super) struct Helped {
    pub classes: Vec<FitClass>,
    /// Terms that have left a domain: they help whichever classes they match.
    pub anti_affinities: Vec<PodTerm>,
}

impl Topology {
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
            && self.anti_affinities.is_empty()
            && self.weighted_terms.is_empty()
            && self.groups.is_none()
    }

    pub fn counts(&self, query: &Arc<Query>) -> Option<&DomainCounts> {
        self.counts.get(query)
    }

    /// The anti-affinity terms of placed pods that may match a pod with these labels.
    pub fn anti_affinities(&self, labels: &Labels) -> impl Iterator<Item = (&PodTerm, &Counts)> {
        self.anti_affinities.candidates(labels)
    }

    pub fn weighted_terms(&self) -> &BySelector<PodTerm, Counts> {
        &self.weighted_terms
    }

    /// Those that some selector reads.
    pub fn labels_of(&self, pod: &Pod) -> Labels {
        self.groups.as_ref().map(|it| it.project(&pod.labels)).unwrap_or_default()
    }

    /// Whether the anti-affinity of any pod, placed or waiting, matches such pods.
    pub fn is_shunned(
        &self,
        Profile { namespace, labels, .. }: &Profile,
        namespaces: &Namespaces,
    ) -> bool {
        self.anti_affinities(labels).any(|(it, _)| it.pods.matches(namespace, labels, namespaces))
            || self.counts.candidates(labels).any(|(it, _)| {
                it.purpose == Purpose::AntiAffinity
                    && it.counts(namespace, labels, false, namespaces)
            })
    }

    /// Starts to group pods by the label keys of these requirements. Returns the keys that are new.
    pub fn watch<'a>(
        &mut self,
        requirements: impl Iterator<Item = &'a Requirement>,
        node_infos: &NodeInfos,
        meter: &mut Meter,
    ) -> Vec<&'a Text> {
        let groups = self.groups.get_or_insert_default();
        let new = requirements.map(|it| &it.key).filter(|key| groups.watch(key)).collect();
        groups.regroup(node_infos, meter);
        new
    }

    pub fn is_counted(&self, query: &Query) -> bool {
        !self.uncounted.contains(query)
    }

    pub fn is_complete(&self) -> bool {
        self.uncounted.is_empty() && self.groups.as_ref().is_none_or(LabelGroups::is_complete)
    }

    /// Regroups some pods or, if that is done, counts for one query.
    pub fn catch_up(
        &mut self,
        node_infos: &NodeInfos,
        namespaces: &Namespaces,
        meter: &mut Meter,
    ) -> Helped {
        let mut helped = Helped::default();
        if let Some(groups) = self.groups.as_mut().filter(|it| !it.is_complete()) {
            groups.regroup(node_infos, meter);
        } else if let Some(query) = self.uncounted.remove_min() {
            self.recount(&query, node_infos, namespaces, meter);
            helped.classes.extend(&self.counts.entry(&query).subscribers);
        }
        helped
    }

    pub fn subscribe(
        &mut self,
        class: FitClass,
        query: &Arc<Query>,
        node_infos: &NodeInfos,
        namespaces: &Namespaces,
        meter: &mut Meter,
    ) {
        if self.counts.get(query).is_none() {
            self.recount(query, node_infos, namespaces, meter);
        }
        self.counts.entry(query).subscribers.insert(class);
    }

    pub fn unsubscribe(&mut self, class: FitClass, query: &Arc<Query>) {
        let subscribers = &mut self.counts.entry(query).subscribers;
        subscribers.remove(&class);
        if subscribers.is_empty() {
            self.counts.remove(query);
            self.uncounted.remove(query);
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
        if let Some(groups) = &mut self.groups {
            groups.count(pod, name, change);
        }
        match node {
            Some(node) => self.count_in_domains(pod, node, change, namespaces, &mut helped),
            None => self.count_orphan(pod, change, namespaces, &mut helped),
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
            self.count_orphan(pod, -change, namespaces, &mut helped);
        }
        helped
    }

    /// To be called when a namespace's labels have changed.
    pub fn recount_by_namespace(
        &mut self,
        node_infos: &NodeInfos,
        namespaces: &Namespaces,
        meter: &mut Meter,
    ) -> Helped {
        let mut helped = Helped::default();
        for (query, old) in self.counts.clone().iter() {
            if query.pods.iter().any(|pods| pods.namespace_selector.is_some()) {
                self.recount(query, node_infos, namespaces, meter);
                helped.classes.extend(&old.subscribers);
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
        for (weight, term) in pod.constraints.weighted_terms() {
            let Some(domain) = node.labels.get(term.topology_key.as_str()) else { continue };
            let domains = self.weighted_terms.entry(term);
            add_count(domains, domain, change * i64::from(weight));
            if domains.is_empty() {
                self.weighted_terms.remove(term);
            }
        }
    }

    fn count_orphan(
        &mut self,
        pod: &Pod,
        change: i64,
        namespaces: &Namespaces,
        helped: &mut Helped,
    ) {
        let counting = (self.counts.candidates(&pod.labels).map(|(query, _)| query))
            .filter(|query| query.counts(&pod.namespace, &pod.labels, pod.terminating, namespaces))
            .filter_map(|query| Some((query.clone(), query.domain_of_orphans()?)));
        for (query, domain) in Vec::from_iter(counting) {
            let counts = self.counts.entry(&query);
            if counts.add(&query.purpose, domain, 0, change) {
                helped.classes.extend(&counts.subscribers);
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

    fn recount(
        &mut self,
        query: &Arc<Query>,
        node_infos: &NodeInfos,
        namespaces: &Namespaces,
        meter: &mut Meter,
    ) {
        let counts = self.counts.entry(query);
        counts.clear();
        let Some(groups) = self.groups.as_ref().filter(|it| it.is_complete()) else {
            return drop(self.uncounted.insert(query.clone()));
        };
        let domain_of = |info| query.domain(NodeInfo::node(info)?);
        // For each domain, its nodes and its pods.
        let mut domains = BTreeMap::<&Text, (i64, i64)>::new();
        if query.is_spread() {
            meter.charge(Visit::Node, node_infos.len());
            node_infos
                .values()
                .filter_map(domain_of)
                .for_each(|it| domains.entry(it).or_default().0 += 1);
        }
        for (group, nodes) in groups.candidates(query.requirements()) {
            meter.charge(Visit::Node, 1);
            if query.counts(&group.namespace, &group.labels, group.terminating, namespaces) {
                meter.charge(Visit::Node, nodes.len());
                for (name, pods) in nodes {
                    let node = node_infos.get(name).and_then(NodeInfo::node);
                    if let Some(domain) =
                        node.map_or(query.domain_of_orphans(), |it| query.domain(it))
                    {
                        domains.entry(domain).or_default().1 += pods;
                    }
                }
            }
        }
        meter.charge(Visit::Node, domains.len());
        for (domain, (nodes, pods)) in domains {
            counts.add(&query.purpose, domain, nodes, pods);
        }
    }
}
