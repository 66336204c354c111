//! A pod's soft constraints.

use super::constraints::{of_any_effect, pod_term, spread};
use super::raw::{Affinity, Pod, WeightedNodeTerm, WeightedPodTerm};
use super::selector::{node_term, sorted};
use crate::model::{NodeTerm, PodTerm, Preferences};

pub(super) const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";

/// What bears on other pods once this one has a node. A term that cannot be parsed bears on none.
pub(super) fn of_bound(pod: &Pod<'_>) -> Option<Box<Preferences>> {
    let pods = pod_terms(pod).flatten().collect();
    unless_empty(Preferences { pods, required: required(pod), ..Preferences::default() })
}

pub(super) fn of_pending(pod: &Pod<'_>) -> Result<Option<Box<Preferences>>, String> {
    let spec = &pod.spec;
    let nodes = spec.affinity.node_affinity.preferred.iter().filter_map(weighted_node_term);
    let spreads = (spec.topology_spread_constraints.iter())
        .filter(|it| it.when_unsatisfiable == "ScheduleAnyway")
        .map(|it| spread(pod, it).map_err(|cause| format!("topologySpreadConstraints: {cause}")));
    let tolerations = spec.tolerations.iter().filter(|it| it.effect == PREFER_NO_SCHEDULE);
    Ok(unless_empty(Preferences {
        nodes: nodes.collect::<Result<_, _>>()?,
        pods: pod_terms(pod).collect::<Result<_, _>>()?,
        required: required(pod),
        spread: spreads.collect::<Result<_, _>>()?,
        tolerations: sorted(tolerations.filter_map(of_any_effect)),
    }))
}

fn unless_empty(preferences: Preferences) -> Option<Box<Preferences>> {
    (preferences != Preferences::default()).then(|| preferences.into())
}

fn required(pod: &Pod<'_>) -> Vec<PodTerm> {
    let terms = pod.spec.affinity.pod_affinity.required.iter();
    terms.filter_map(|term| pod_term(pod, term).ok()).collect()
}

fn pod_terms<'a>(pod: &'a Pod<'_>) -> impl Iterator<Item = Result<(i32, PodTerm), String>> + 'a {
    let Affinity { pod_affinity, pod_anti_affinity, .. } = &pod.spec.affinity;
    let fields = [("podAffinity", 1, pod_affinity), ("podAntiAffinity", -1, pod_anti_affinity)];
    fields.into_iter().flat_map(move |(field, sign, listed)| {
        listed.preferred.iter().map(move |WeightedPodTerm { weight, pod_affinity_term }| {
            let read = || Ok((sign * checked(*weight)?, pod_term(pod, pod_affinity_term)?));
            read().map_err(|cause: String| format!("{field}: {cause}"))
        })
    })
}

/// `None` for an empty term, which Kubernetes passes over.
fn weighted_node_term(listed: &WeightedNodeTerm<'_>) -> Option<Result<(i32, NodeTerm), String>> {
    let WeightedNodeTerm { weight, preference } = listed;
    let unreadable = "a preferred term has an operator that does not go with its key or values";
    let read = || Ok((checked(*weight)?, node_term(preference).ok_or(unreadable)?));
    let is_empty = preference.match_expressions.is_empty() && preference.match_fields.is_empty();
    (!is_empty).then(|| read().map_err(|cause: String| format!("nodeAffinity: {cause}")))
}

fn checked(weight: i32) -> Result<i32, String> {
    let fault = || format!("the weight {weight} is not between 1 and 100");
    (1..=100).contains(&weight).then_some(weight).ok_or_else(fault)
}
