//! A second, naive implementation of Kubernetes' filters. It has no index or class, and shares no code with the first.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::Record;
use super::reference_volumes::Store;
use crate::model::{
    Amount, Constraints, HostPort, Labels, Namespace, Node, NodeConstraints, NodeName, NodeTerm,
    Operator, Pod, PodMatcher, PodTerm, Request, Selector, Spread, StorageObject, Taint,
    TaintEffect, Text,
};

/// A cluster, as lists.
pub struct Scene<'a> {
    nodes: BTreeMap<&'a NodeName, &'a Node>,
    namespaces: Vec<&'a Namespace>,
    placed: Vec<(&'a Pod, &'a NodeName)>,
    /// Pods that may or may not count. They are counted only where they help.
    perhaps: Vec<(&'a Pod, &'a NodeName)>,
    store: Store<'a>,
}

/// A pod and the name of its node.
type Placed<'a> = (&'a Pod, &'a NodeName);

impl Record {
    pub(super) fn scene<'a>(&'a self, placed: impl Iterator<Item = Placed<'a>>) -> Scene<'a> {
        let namespaces = self.namespaces.values().map(Arc::as_ref);
        Scene::new(self.nodes.values().map(Arc::as_ref), namespaces, placed)
    }
}

impl<'a> Scene<'a> {
    /// `placed` holds each pod that has not ended and is on a node, with that node's name.
    pub fn new(
        nodes: impl IntoIterator<Item = &'a Node>,
        namespaces: impl IntoIterator<Item = &'a Namespace>,
        placed: impl IntoIterator<Item = (&'a Pod, &'a NodeName)>,
    ) -> Self {
        Self {
            nodes: nodes.into_iter().map(|node| (&node.name, node)).collect(),
            namespaces: namespaces.into_iter().collect(),
            placed: placed.into_iter().collect(),
            perhaps: Vec::new(),
            store: Store::default(),
        }
    }

    /// Without this, the cluster has no claims, volumes or other storage objects.
    pub fn with_storage(self, objects: impl IntoIterator<Item = &'a StorageObject>) -> Self {
        Self { store: Store(objects.into_iter().collect()), ..self }
    }

    pub(super) fn perhaps_with(self, perhaps: impl Iterator<Item = Placed<'a>>) -> Self {
        Self { perhaps: perhaps.collect(), ..self }
    }

    /// Whether the pod's claims leave any node worth trying.
    pub fn has_usable_claims(&self, pod: &Pod) -> bool {
        pod.constraints.volumes.claims.iter().all(|used| self.store.usable(used).is_some())
    }

    /// What keeps the pod off the node, if anything does. The pod itself is left out of every count.
    pub fn objection(&self, pod: &Pod, node: &Node) -> Option<&'static str> {
        let here = self.placed.iter().filter(|(it, at)| **at == node.name && it.uid != pod.uid);
        let neighbours: Vec<_> = here.map(|(other, _)| *other).collect();
        let Constraints { node: own, host_ports, spread, .. } = pod.constraints.as_ref();
        let cordon = Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            value: "".into(),
            effect: TaintEffect::NoSchedule,
        };
        let taken = || neighbours.iter().flat_map(|other| &other.constraints.host_ports);
        let filters = [
            ("its cordon", !node.cordoned || tolerates(own, &cordon)),
            ("its taints", node.taints.iter().all(|taint| tolerates(own, taint))),
            ("node affinity", selects(own, node)),
            ("declared features", own.features.iter().all(|it| node.features.contains(it))),
            ("host ports", host_ports.iter().all(|port| !taken().any(|taken| clash(port, taken)))),
            ("a lack of room", has_room(pod, node, &neighbours)),
            ("topology spread", spread.iter().all(|spread| self.is_even(pod, spread, node))),
            ("pod affinity", self.has_company(pod, node)),
            ("its gang's topology", self.is_with_its_gang(pod, node)),
            ("anti-affinity", !self.is_repelled(pod, node)),
        ];
        let failed = filters.into_iter().find(|(_, passes)| !passes);
        failed.map(|(objection, _)| objection).or_else(|| {
            // A volume that a neighbour uses does not count against a limit.
            let with_all = [self.placed.as_slice(), &self.perhaps].concat();
            let by_volumes = |placed| self.store.objection(pod, node, placed);
            by_volumes(&with_all).and(by_volumes(&self.placed))
        })
    }

    /// The pods other than `pod` that are on known nodes.
    fn others(&self, pods: &[Placed<'a>], pod: &Pod) -> impl Iterator<Item = (&'a Pod, &'a Node)> {
        let others = pods.iter().filter(|(other, _)| other.uid != pod.uid);
        others.filter_map(|(other, at)| Some((*other, *self.nodes.get(at)?)))
    }

    fn is_even(&self, pod: &Pod, spread: &Spread, node: &Node) -> bool {
        let Some(domain) = label(node, &spread.topology_key) else { return false };
        let own = &pod.constraints.node;
        let is_eligible = |node: &Node| {
            pod.constraints.spread.iter().all(|spread| label(node, &spread.topology_key).is_some())
                && (!spread.honours_affinity || selects(own, node))
                && (!spread.honours_taints || node.taints.iter().all(|taint| tolerates(own, taint)))
        };
        let is_selected =
            |it: &Pod| spread.labels.iter().any(|labels| satisfies(&it.labels, labels));
        let count = |pods: &[(&'a Pod, &'a NodeName)]| {
            let eligible = self.nodes.values().filter(|node| is_eligible(node));
            let mut counts: BTreeMap<_, i64> =
                eligible.map(|node| (label(node, &spread.topology_key), 0)).collect();
            for (other, at) in self.others(pods, pod) {
                let is_peer = other.namespace == pod.namespace && !other.terminating;
                if is_eligible(at) && is_peer && is_selected(other) {
                    *counts.entry(label(at, &spread.topology_key)).or_default() += 1;
                }
            }
            counts
        };
        let here = count(&self.placed).get(&Some(domain)).copied().unwrap_or(0);
        let at_most = count(&[self.placed.as_slice(), &self.perhaps].concat());
        let has_enough_domains = at_most.len() >= spread.min_domains as usize;
        let least = at_most.values().min().filter(|_| has_enough_domains).unwrap_or(&0);
        here + i64::from(is_selected(pod)) - least <= spread.max_skew.into()
    }

    fn is_with_its_gang(&self, pod: &Pod, node: &Node) -> bool {
        let Some(topology) = &pod.constraints.topology else { return true };
        let is_near = |term: &PodTerm| {
            let members = |pods| {
                let all =
                    self.others(pods, pod).filter(|(other, _)| self.matches(&term.pods, other));
                all.filter(|(_, at)| label(at, &term.topology_key).is_some())
            };
            let mut all = members(&self.placed).chain(members(&self.perhaps));
            let is_orphan = |(other, at): &Placed<'_>| {
                other.uid != pod.uid
                    && !self.nodes.contains_key(at)
                    && self.matches(&term.pods, other)
            };
            let is_first =
                members(&self.placed).next().is_none() && !self.placed.iter().any(is_orphan);
            label(node, &term.topology_key).is_some()
                && (is_first || all.any(|(_, at)| share_domain(node, at, term)))
        };
        topology.preferred().is_none_or(|key| label(node, key).is_some())
            && topology.required().is_none_or(is_near)
    }

    fn has_company(&self, pod: &Pod, node: &Node) -> bool {
        let terms = &pod.constraints.affinity;
        let is_wanted = |other: &Pod| terms.iter().all(|term| self.matches(&term.pods, other));
        let is_first = || {
            let counts = |(other, at): (&Pod, &Node)| {
                is_wanted(other) && terms.iter().any(|term| label(at, &term.topology_key).is_some())
            };
            is_wanted(pod) && !self.others(&self.placed, pod).any(counts)
        };
        let is_met = |term: &PodTerm| {
            let mut all = self.others(&self.placed, pod).chain(self.others(&self.perhaps, pod));
            all.any(|(other, at)| is_wanted(other) && share_domain(node, at, term))
        };
        terms.iter().all(|term| label(node, &term.topology_key).is_some())
            && (terms.iter().all(is_met) || is_first())
    }

    fn is_repelled(&self, pod: &Pod, node: &Node) -> bool {
        self.placed.iter().any(|(other, at)| {
            let repels = |owner: &Pod, target: &Pod| {
                let is_near =
                    |term| self.nodes.get(at).is_some_and(|at| share_domain(node, at, term));
                let mut terms = owner.constraints.anti_affinity.iter();
                terms.any(|term| self.matches(&term.pods, target) && is_near(term))
            };
            (repels(pod, other) || repels(other, pod)) && other.uid != pod.uid
        })
    }

    fn matches(&self, matcher: &PodMatcher, pod: &Pod) -> bool {
        let namespace = self.namespaces.iter().find(|namespace| namespace.name == pod.namespace);
        let labels = namespace.map(|namespace| namespace.labels.clone()).unwrap_or_default();
        let is_selected = matcher.namespace_selector.iter().any(|it| satisfies(&labels, it));
        (is_selected || matcher.namespaces.contains(&pod.namespace))
            && matcher.labels.as_ref().is_some_and(|selector| satisfies(&pod.labels, selector))
    }
}

fn has_room(pod: &Pod, node: &Node, neighbours: &[&Pod]) -> bool {
    let Request::Exact(request) = &pod.request else { return false };
    request.iter().all(|(resource, amount)| {
        let taken = neighbours.iter().map(|other| match &other.request {
            Request::Exact(request) => request.get(resource),
            Request::Unreadable { .. } => node.allocatable.get(resource),
        });
        taken.sum::<Amount>() + amount <= node.allocatable.get(resource)
    })
}

fn label<'a>(node: &'a Node, key: &Text) -> Option<&'a Text> {
    node.labels.get(key.as_str())
}

fn share_domain(one: &Node, other: &Node, term: &PodTerm) -> bool {
    let key = &term.topology_key;
    label(one, key).is_some_and(|domain| Some(domain) == label(other, key))
}

fn clash(one: &HostPort, other: &HostPort) -> bool {
    let on_other_addresses =
        matches!((&one.address, &other.address), (Some(one), Some(other)) if one != other);
    one.port == other.port && one.protocol == other.protocol && !on_other_addresses
}

fn tolerates(constraints: &NodeConstraints, taint: &Taint) -> bool {
    constraints.tolerations.iter().any(|toleration| {
        [None, Some(&taint.key)].contains(&toleration.key.as_ref())
            && [None, Some(&taint.value)].contains(&toleration.value.as_ref())
            && [None, Some(taint.effect)].contains(&toleration.effect)
    })
}

fn selects(constraints: &NodeConstraints, node: &Node) -> bool {
    let name = Text::from(node.name.as_str());
    let is_met = |term: &NodeTerm| {
        satisfies(&node.labels, &term.labels)
            && term.name.iter().all(|test| passes(Some(&name), test))
    };
    satisfies(&node.labels, &constraints.selector)
        && constraints.affinity.iter().all(|terms| terms.iter().any(is_met))
}

pub(super) fn satisfies(labels: &Labels, selector: &Selector) -> bool {
    selector.0.iter().all(|it| passes(labels.get(it.key.as_str()), &it.operator))
}

fn passes(value: Option<&Text>, test: &Operator) -> bool {
    let number = |value: &Text| value.as_str().parse::<i64>();
    match (test, value) {
        (Operator::NotIn(_) | Operator::DoesNotExist, None) | (Operator::Exists, Some(_)) => true,
        (_, None) | (Operator::DoesNotExist, Some(_)) => false,
        (Operator::In(values), Some(value)) => values.contains(value),
        (Operator::NotIn(values), Some(value)) => !values.contains(value),
        (Operator::Gt(bound), Some(value)) => number(value).is_ok_and(|number| number > *bound),
        (Operator::Lt(bound), Some(value)) => number(value).is_ok_and(|number| number < *bound),
    }
}
