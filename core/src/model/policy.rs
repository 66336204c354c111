//! The objects that say which pods should be preempted last.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{BudgetName, NamespaceName, Pod, PodName, PriorityClassName, Selector, Text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Policy {
    PriorityClass { name: PriorityClassName, allows_preemption: bool },
    Budget(Arc<Budget>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PolicyId {
    PriorityClass(PriorityClassName),
    Budget(NamespaceName, BudgetName),
}

impl Policy {
    pub fn id(&self) -> PolicyId {
        match self {
            Self::PriorityClass { name, .. } => PolicyId::PriorityClass(name.clone()),
            Self::Budget(it) => PolicyId::Budget(it.namespace.clone(), it.name.clone()),
        }
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    pub namespace: NamespaceName,
    pub name: BudgetName,
    /// `None` matches no pod, and an empty one every pod of the namespace.
    pub selector: Option<Selector>,
    /// How many more of its pods may go. Zero while its status is about an earlier spec.
    pub allowed: u32,
    /// The pods whose eviction has been taken off `allowed` already.
    pub disrupted: BTreeSet<PodName>,
    /// Why part of it cannot be read.
    pub fault: Option<Text>,
}

impl Budget {
    /// Whether the pod's eviction would take one off `allowed`.
    pub fn is_charged_for(&self, pod: &Pod) -> bool {
        pod.namespace == self.namespace
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
            && !self.disrupted.contains(&pod.name)
    }
}
