//! Pods, our own and foreign.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    ApplicationId, Constraints, Instant, Labels, NamespaceName, NodeName, PodClaim, PodDevices,
    PodName, PodUid, PriorityClassName, Resources, SavedState, TaskGroups, Text, UnixSeconds,
    WorkloadId,
};

/// What a kubelet may need after a grace period to have the pod removed, and what clocks may differ by.
const TIME_TO_REPORT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pod {
    pub uid: PodUid,
    pub namespace: NamespaceName,
    pub name: PodName,
    pub created: UnixSeconds,
    pub labels: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    /// Its phase is `Succeeded` or `Failed`.
    pub finished: bool,
    /// Its phase is `Succeeded`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub succeeded: bool,
    /// It has a deletion timestamp. On a node, it holds its room until it has finished or is gone.
    pub terminating: bool,
    /// That timestamp, which is when its grace period ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<UnixSeconds>,
    /// When an own pod got its node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bound_at: Option<UnixSeconds>,
    /// Where another scheduler is making room for it. Only a foreign pod without a node has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominated_node: Option<NodeName>,
    /// The UID of an own pod's owner, or empty.
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub owner: Text,
    /// A DaemonSet owns it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_daemon: bool,
    /// It is the mirror of a kubelet's static pod.
    pub is_static: bool,
    pub priority: i32,
    pub request: Request,
    pub constraints: Arc<Constraints>,
    /// Present exactly if the pod is ours to schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submission: Option<Arc<TaskMetadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved: Option<Arc<SavedState>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) devices: Option<Arc<PodDevices>>,
    /// Only in a shadow: it counts for its application, and is not asked for.
    #[serde(skip)]
    pub(crate) is_withheld: bool,
}

impl Pod {
    /// Its ResourceClaims, as far as they have names.
    pub(crate) fn resource_claims(&self) -> &[PodClaim] {
        self.devices.as_ref().map_or(&[], |it| &it.claims)
    }

    pub(crate) fn needs_resource_claims(&self) -> bool {
        self.devices.as_ref().is_some_and(|it| !it.claims.is_empty() || it.awaited.is_some())
    }

    /// Without the one by which the members of its gang find it.
    pub(crate) fn real_labels(&self) -> Labels {
        if self.constraints.required_topology().is_none() {
            return self.labels.clone();
        }
        let real = self.labels.iter().filter(|(key, _)| key.as_str() != super::GangTopology::LABEL);
        real.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// It runs nowhere and never will again. The API server refuses to bind a pod that is being deleted.
    pub(crate) fn has_ended(&self) -> bool {
        self.finished || (self.terminating && self.node.is_none())
    }

    pub fn is_placeholder(&self) -> bool {
        self.submission.as_ref().is_some_and(|task| task.is_placeholder)
    }

    /// It has run as a member of a gang, and so tells that the gang has started. No other finished pod matters.
    pub fn is_finished_member(&self) -> bool {
        let has_run = self.finished && self.node.is_some() && !self.terminating;
        has_run && self.is_in_gang() && !self.is_placeholder()
    }

    /// Tells one run of a gang from the next: a SparkApplication's submission, or else the owner.
    pub(crate) fn run(&self) -> &Text {
        self.submission
            .as_ref()
            .map(|it| &it.run)
            .filter(|run| !run.is_empty())
            .unwrap_or(&self.owner)
    }

    pub(crate) fn is_in_gang(&self) -> bool {
        self.pod_group().is_some()
            || self.submission.as_ref().is_some_and(|it| it.is_in_task_group())
    }

    /// From when it counts as stuck, if it is still on its node by then.
    pub(crate) fn overdue_at(&self) -> Option<Instant> {
        let deadline = self.deleted_at.filter(|_| self.node.is_some() && !self.finished)?;
        Some(deadline.roughly() + TIME_TO_REPORT)
    }

    pub(crate) fn pod_group(&self) -> Option<&WorkloadId> {
        let workload = self.submission.as_ref()?.workload.as_ref();
        workload.filter(|id| id.is_pod_group())
    }

    pub fn reference(&self) -> PodRef {
        PodRef { namespace: self.namespace.clone(), name: self.name.clone(), uid: self.uid.clone() }
    }
}

/// What a pod takes of its node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Request {
    /// Includes one of `pods`.
    Exact(Resources),
    /// Such a pod is never bound. If it already runs, it is charged its whole node.
    Unreadable { cause: Text },
}

impl Default for Request {
    fn default() -> Self {
        Self::Exact(Resources::from_iter([("pods", 1)]))
    }
}

/// What an own pod says about how it is to be scheduled.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskMetadata {
    pub application: ApplicationId,
    /// As the pod spells it. Empty leaves the choice to the placement rules.
    pub queue: Text,
    pub user: User,
    /// The tags that it gives its application if it is the first pod, such as `imagePullSecrets`.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub application_tags: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<IneligibleReason>,
    /// The one node that a DaemonSet made it for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_node: Option<NodeName>,
    /// What its own annotation says. Without that, its PriorityClass decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allows_preemption: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<PriorityClassName>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub never_preempts: bool,
    /// The gang that it declares for its application.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_groups: Option<Arc<TaskGroups>>,
    /// The task group that it belongs to, or empty.
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub task_group: Text,
    /// A placeholder names a task group, and declares none.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_placeholder: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadId>,
    /// Which run of its workload it belongs to.
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub run: Text,
    /// Flaws that do not stop the pod, such as a malformed user annotation. Each becomes an Event.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Text>,
    /// It also gets the Events with which YuniKorn follows each pod from its arrival to its end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_all_events: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) active_deadline: Option<ActiveDeadline>,
    /// Its task in a PodGroup of Volcano's, or empty.
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub(crate) task: Text,
    /// Its own constraints keep it to the nodes that a placeholder of its task group could have.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_constraints_of_group: bool,
}

/// A pod's `activeDeadlineSeconds`, after which the kubelet ends it, with its grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ActiveDeadline {
    pub(crate) seconds: u32,
    pub(crate) grace_seconds: u32,
}

impl ActiveDeadline {
    /// How long it may run.
    pub(crate) fn limit(self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    /// By when its room is free again, from the moment of its placement.
    pub(crate) fn longest_stay(self) -> Duration {
        self.limit() + Duration::from_secs(self.grace_seconds.into()) + TIME_TO_REPORT
    }
}

impl TaskMetadata {
    /// Whether it declares task groups or names one.
    pub fn is_in_task_group(&self) -> bool {
        self.task_groups.is_some() || !self.task_group.is_empty()
    }
}

/// Something in a pod that rules out binding it, since any node would be a guess.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum IneligibleReason {
    /// A hard constraint that Alicorn does not implement, named as in "Alicorn does not support {feature}".
    Unsupported {
        feature: Text,
    },
    Invalid {
        cause: Text,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct User {
    pub name: Text,
    pub groups: Vec<Text>,
}

impl Default for User {
    fn default() -> Self {
        Self { name: "nobody".into(), groups: Vec::new() }
    }
}

/// Addresses a write: the name finds the pod, and the UID keeps the write off a later pod of that name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PodRef {
    pub namespace: NamespaceName,
    pub name: PodName,
    pub uid: PodUid,
}

impl fmt::Display for PodRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
