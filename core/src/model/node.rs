//! Nodes and namespaces.

use serde::{Deserialize, Serialize};

use super::{Labels, NamespaceName, NodeName, NodeUid, Resources, Taint, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Node {
    pub uid: NodeUid,
    pub name: NodeName,
    pub labels: Labels,
    pub allocatable: Resources,
    pub cordoned: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// The keys and values of its `PreferNoSchedule` taints.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) soft_taints: Vec<(Text, Text)>,
    /// `status.declaredFeatures`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<Text>,
    /// What could not be read. Whatever that was offers no room.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Namespace {
    pub name: NamespaceName,
    pub labels: Labels,
    /// The tags that its annotations give to applications, such as `namespace.parentqueue`.
    pub application_tags: Labels,
    /// Annotations that were malformed, and so left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Text>,
}
