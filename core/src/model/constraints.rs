//! A pod's hard placement constraints. Preferences are not kept, since they have no effect.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{NamespaceName, Operator, PodVolumes, Selector, Text};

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

/// A required pod affinity or anti-affinity term.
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

/// A `DoNotSchedule` topology spread constraint. It counts pods of the owner's namespace.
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
