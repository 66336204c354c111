//! A pod's hard placement constraints, and those that Alicorn cannot honour.

use std::sync::Arc;

use super::raw::{self, Pod, PodSpec};
use super::selector::{all_equal, equals, label_selector, node_term, sorted};
use super::{preferences, volumes};
use crate::model::{
    Constraints, HostPort, NodeConstraints, PodMatcher, PodTerm, Selector, Spread, TaintEffect,
    Text, Toleration,
};

/// What restricts other pods once this one has a node. A term that cannot be parsed restricts nothing.
pub(super) fn of_bound(pod: &Pod<'_>, node: Arc<NodeConstraints>) -> Constraints {
    let terms = &pod.spec.affinity.pod_anti_affinity.required;
    Constraints {
        node,
        host_ports: host_ports(&pod.spec),
        volumes: volumes::of_pod(pod),
        affinity: Vec::new(),
        anti_affinity: sorted(terms.iter().filter_map(|term| pod_term(pod, term).ok())),
        spread: Vec::new(),
        topology: None,
        preferences: preferences::of_bound(pod),
    }
}

/// Adds what else decides where a pod without a node may go. Changes nothing if any of it is invalid.
pub(super) fn add_for_pending(pod: &Pod<'_>, constraints: &mut Constraints) -> Result<(), String> {
    let terms = |field: &str, affinity: &raw::PodAffinity<'_>| {
        all(field, affinity.required.iter().map(|term| pod_term(pod, term)))
    };
    let spreads = pod.spec.topology_spread_constraints.iter();
    let hard_spreads = spreads.filter(|spread| spread.when_unsatisfiable != "ScheduleAnyway");
    let Constraints { affinity, anti_affinity, spread: hard, preferences, .. } = constraints;
    (*affinity, *anti_affinity, *hard, *preferences) = (
        terms("podAffinity", &pod.spec.affinity.pod_affinity)?,
        terms("podAntiAffinity", &pod.spec.affinity.pod_anti_affinity)?,
        all("topologySpreadConstraints", hard_spreads.map(|listed| spread(pod, listed)))?,
        preferences::of_pending(pod)?,
    );
    Ok(())
}

pub(super) fn on_node(spec: &PodSpec<'_>) -> NodeConstraints {
    let required = spec.affinity.node_affinity.required.as_ref();
    NodeConstraints {
        selector: all_equal(&spec.node_selector),
        affinity: required.map(|any| sorted(any.node_selector_terms.iter().filter_map(node_term))),
        tolerations: sorted(spec.tolerations.iter().filter_map(toleration)),
        features: features(spec),
    }
}

/// The first thing that the pod needs and that no filter checks.
pub(super) fn unsupported_feature(spec: &PodSpec<'_>) -> Option<Text> {
    if spec.workload_ref.is_some() {
        return Some("workloadRef; name a PodGroup in schedulingGroup".into());
    }
    if spec.scheduling_group.as_ref().is_some_and(|it| it.pod_group_name.is_empty()) {
        return Some("a schedulingGroup without a podGroupName".into());
    }
    volumes::unsupported(&spec.volumes)
}

pub(super) fn taint_effect(effect: &str) -> Option<TaintEffect> {
    match effect {
        "NoSchedule" => Some(TaintEffect::NoSchedule),
        "NoExecute" => Some(TaintEffect::NoExecute),
        _ => None,
    }
}

fn all<T: Ord>(field: &str, it: impl Iterator<Item = Result<T, String>>) -> Result<Vec<T>, String> {
    it.collect::<Result<Vec<T>, _>>().map(sorted).map_err(|cause| format!("{field}: {cause}"))
}

/// `None` if it tolerates nothing that keeps pods away.
pub(super) fn toleration(listed: &raw::Toleration<'_>) -> Option<Toleration> {
    let effect = match listed.effect.given() {
        Some(effect) => Some(taint_effect(effect)?),
        None => None,
    };
    Some(Toleration { effect, ..of_any_effect(listed)? })
}

/// `None` if its operator is unknown.
pub(super) fn of_any_effect(listed: &raw::Toleration<'_>) -> Option<Toleration> {
    let value = match &*listed.operator {
        "" | "Equal" => Some(listed.value.text()),
        "Exists" => None,
        _ => return None,
    };
    Some(Toleration { key: listed.key.given().map(Text::from), value, effect: None })
}

fn features(spec: &PodSpec<'_>) -> Vec<Text> {
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let mut rules = containers.flat_map(|container| &container.restart_policy_rules);
    let restarts_all = rules.any(|rule| rule.action == "RestartAllContainers");
    let needs = [
        ("RestartAllContainersOnContainerExits", restarts_all),
        ("UserNamespacesHostNetworkSupport", spec.host_network && spec.host_users == Some(false)),
    ];
    needs.into_iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| name.into()).collect()
}

fn host_ports(spec: &PodSpec<'_>) -> Vec<HostPort> {
    let sidecars = spec.init_containers.iter().filter(|container| container.is_sidecar());
    let ports = spec.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
    sorted(ports.filter(|port| port.host_port > 0).map(|port| HostPort {
        port: port.host_port,
        protocol: port.protocol.given().unwrap_or("TCP").into(),
        address: port.host_ip.given().filter(|address| *address != "0.0.0.0").map(Text::from),
    }))
}

pub(super) fn pod_term(pod: &Pod<'_>, term: &raw::PodTerm<'_>) -> Result<PodTerm, String> {
    let mut namespaces = sorted(term.namespaces.iter().map(|name| name.text().into()));
    if namespaces.is_empty() && term.namespace_selector.is_none() {
        namespaces.push(pod.metadata.namespace.text().into());
    }
    let pods = PodMatcher {
        labels: term.label_selector.as_ref().map(label_selector).transpose()?,
        namespaces,
        namespace_selector: term.namespace_selector.as_ref().map(label_selector).transpose()?,
    };
    Ok(PodTerm { pods, topology_key: term.topology_key.given().ok_or("no topologyKey")?.into() })
}

pub(super) fn spread(pod: &Pod<'_>, listed: &raw::Spread<'_>) -> Result<Spread, String> {
    let (max_skew, min_domains) = (listed.max_skew, listed.min_domains.unwrap_or(1));
    if max_skew == 0 || min_domains == 0 {
        return Err("maxSkew and minDomains must be at least 1".into());
    }
    let own_labels = (listed.match_label_keys.iter())
        .filter_map(|key| pod.metadata.labels.get(key).map(|value| equals(key, value)));
    let selector = listed.label_selector.as_ref().map(label_selector).transpose()?;
    let labels = selector
        .map(|Selector(listed)| Selector(sorted(listed.into_iter().chain(own_labels))))
        // Here, unlike anywhere else, Kubernetes counts no pod for an empty selector.
        .filter(|selector| !selector.0.is_empty());
    Ok(Spread {
        labels,
        topology_key: listed.topology_key.given().ok_or("no topologyKey")?.into(),
        max_skew,
        min_domains,
        honours_affinity: listed.node_affinity_policy != "Ignore",
        honours_taints: listed.node_taints_policy == "Honor",
    })
}
