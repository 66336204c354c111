//! A pod's placement constraints, and its preferences.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{NamespaceName, Operator, PodVolumes, Requirement, Selector, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Constraints {
    pub node: Arc<NodeConstraints>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_ports: Vec<HostPort>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub affinity: Vec<PodTerm>,
    /// Once the pod has a node, these also keep matching newcomers away, so they are read for foreign pods too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub anti_affinity: Vec<PodTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spread: Vec<Spread>,
    /// Read for foreign pods too.
    #[serde(skip_serializing_if = "PodVolumes::is_empty")]
    pub volumes: PodVolumes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<Box<GangTopology>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) preferences: Option<Box<Preferences>>,
}

/// What ranks the nodes that pass the filters. A term that is listed twice counts twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Preferences {
    /// Preferred node affinity, with weights.
    pub nodes: Vec<(i32, NodeTerm)>,
    /// Preferred pod affinity, with weights that are negative for anti-affinity. Read for foreign pods too.
    pub pods: Vec<(i32, PodTerm)>,
    /// Required pod affinity. Read for foreign pods too.
    pub required: Vec<PodTerm>,
    /// The `ScheduleAnyway` constraints.
    pub spread: Vec<Spread>,
    /// Those of the effect `PreferNoSchedule`, which is left out of them.
    pub tolerations: Vec<Toleration>,
}

/// How close to the other members of its gang a pod must be, and would like to be.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GangTopology {
    /// It matches the members that require the same, by a label that the decoder gives them.
    required: Option<PodTerm>,
    /// Node labels, with the narrowest first.
    preferred: Vec<Text>,
}

impl GangTopology {
    /// No real label can have this key.
    pub(crate) const LABEL: &str = "gang topology";

    /// `required` is a node label, and a name for the pods that must share a domain of it.
    pub(crate) fn new(required: Option<(Text, Text)>, preferred: Vec<Text>) -> Self {
        let required = required.map(|(topology_key, gang)| {
            let is_member =
                Requirement { key: Self::LABEL.into(), operator: Operator::In(vec![gang]) };
            let (labels, anywhere) = (Some(Selector(vec![is_member])), Some(Selector::default()));
            let pods = PodMatcher { labels, namespaces: Vec::new(), namespace_selector: anywhere };
            PodTerm { pods, topology_key }
        });
        Self { required, preferred }
    }

    pub(crate) fn required(&self) -> Option<&PodTerm> {
        self.required.as_ref()
    }

    pub(crate) fn preferred(&self) -> Option<&Text> {
        self.preferred.first()
    }

    /// The node labels in one of whose domains it would be, with the narrowest first.
    pub(crate) fn levels(&self) -> impl Iterator<Item = &Text> {
        self.preferred.iter().chain(self.required().map(|it| &it.topology_key))
    }

    /// The label that the pod must have, for the other members to find it.
    pub(crate) fn gang_label(&self) -> Option<(&Text, &Text)> {
        let Requirement { key, operator } = self.required()?.pods.labels.as_ref()?.0.first()?;
        if let Operator::In(values) = operator { Some((key, values.first()?)) } else { None }
    }
}

impl Constraints {
    /// The terms by which the pod, once it is on a node, makes its domain better or worse for those that they match.
    pub(crate) fn weighted_terms(&self) -> impl Iterator<Item = (i32, &PodTerm)> {
        /// kube-scheduler's `hardPodAffinityWeight`.
        const OF_REQUIRED: i32 = 1;
        self.preferences.iter().flat_map(|it| {
            let preferred = it.pods.iter().map(|(weight, term)| (*weight, term));
            preferred.chain(it.required.iter().map(|term| (OF_REQUIRED, term)))
        })
    }

    pub(crate) fn required_topology(&self) -> Option<&PodTerm> {
        self.topology.as_ref()?.required()
    }
}

/// The constraints that a node object alone decides, whatever runs on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeConstraints {
    /// `spec.nodeSelector`.
    pub selector: Selector,
    /// Required node affinity: one term must match. Empty and unparsable terms match nothing, and are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Vec<NodeTerm>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// What the node must list in `status.declaredFeatures`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeTerm {
    /// `matchExpressions`.
    pub labels: Selector,
    /// `matchFields`, which can only test `metadata.name`.
    pub name: Vec<Operator>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: TaintEffect,
}

/// The effects that keep pods away. `PreferNoSchedule` does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TaintEffect {
    NoSchedule,
    NoExecute,
}

/// In each field, `None` matches any taint.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Toleration {
    pub key: Option<Text>,
    pub value: Option<Text>,
    pub effect: Option<TaintEffect>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Text,
    /// `None` stands for `0.0.0.0`, which clashes with every address.
    pub address: Option<Text>,
}

/// A pod affinity or anti-affinity term.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PodTerm {
    pub pods: PodMatcher,
    pub topology_key: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PodMatcher {
    /// `None` matches no pod.
    pub labels: Option<Selector>,
    /// Holds the owner's namespace if the term names none and has no namespace selector.
    pub namespaces: Vec<NamespaceName>,
    pub namespace_selector: Option<Selector>,
}

/// A topology spread constraint. It counts pods of the owner's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spread {
    /// With `matchLabelKeys` folded in. `None` matches no pod.
    pub labels: Option<Selector>,
    pub topology_key: Text,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}
