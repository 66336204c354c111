//! Task groups, and the placeholders that hold their room.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Pod, PodName, Resources, Text};

/// The gang that a pod declares for its application.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskGroups {
    /// Empty only for a Hard gang whose annotation is invalid. Its pod is then ineligible for scheduling.
    pub groups: Vec<TaskGroup>,
    pub timeout: Duration,
    /// Whether its pods fail at the time-out, instead of running one by one.
    pub is_hard: bool,
}

impl TaskGroups {
    pub(crate) fn size(&self) -> u32 {
        self.groups.iter().fold(0, |size, group| size.saturating_add(group.size))
    }

    pub(crate) fn total(&self) -> Resources {
        let amounts = self.groups.iter().flat_map(|group| {
            let all = |amount: i128| super::narrow(amount.saturating_mul(group.size.into()));
            group.resources.iter().map(move |(name, amount)| (name.clone(), all(amount)))
        });
        amounts.collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskGroup {
    pub name: Text,
    pub size: u32,
    /// Of one member. Includes one of `pods`.
    pub resources: Resources,
    /// The part of a placeholder's manifest that the group dictates, as JSON.
    pub template: Text,
    /// The template narrows the choice of nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_constrained: bool,
}

/// A pod to be created in the namespace of its originator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Placeholder {
    pub name: PodName,
    /// The oldest pod that declares the gang.
    pub originator: Arc<Pod>,
    pub group: TaskGroup,
}
