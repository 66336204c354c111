//! Why an ask waits.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{NodeName, QueuePath, ResourceName, Resources, Text, narrow};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PendingReason {
    /// No node takes it, and its queues have headroom for it: one more node would help.
    Nodes,
    /// A limit has no headroom for it.
    Quota { queue: QueuePath, holder: LimitOwner, resource: ResourceName, max: i64, lacking: i64 },
    /// A limit has no headroom for all of its gang at once. `size` is what the gang still needs.
    Gang { queue: QueuePath, holder: LimitOwner, resource: ResourceName, max: i64, size: i64 },
    /// Its application has not started, and as many run as a limit allows.
    Applications { queue: QueuePath, holder: LimitOwner, max: u64 },
    /// Its room on the node is kept for it, until the allocations that were preempted for it have gone.
    Victims { node: NodeName },
    /// A limit has headroom for it, but that is set aside for `pod`, which waits too.
    SetAside { queue: QueuePath, holder: LimitOwner, pod: Text },
    /// Its queues have headroom for its PodGroup's `minResources`, and all nodes together have less than that free.
    MinResources { resource: ResourceName, size: i64 },
}

impl PendingReason {
    /// The same reason, for a limit that stands for all nodes.
    pub(crate) fn in_cluster(self) -> Self {
        let Self::Gang { resource, size, .. } = self else { return self };
        Self::MinResources { resource, size }
    }

    /// The same reason, said of a gang that needs this much at once.
    pub(crate) fn for_gang(self, needed: &Resources) -> Self {
        let Self::Quota { queue, holder, resource, max, .. } = self else { return self };
        Self::Gang { queue, holder, size: narrow(needed.get(&resource)), resource, max }
    }
}

impl fmt::Display for PendingReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = |queue, holder: &LimitOwner| match holder {
            LimitOwner::Queue => format!("queue {queue}"),
            LimitOwner::User(user) => format!("user {user} in queue {queue}"),
            LimitOwner::Group(group) => format!("group {group} in queue {queue}"),
        };
        match self {
            Self::Nodes => f.write_str("no node takes this pod"),
            Self::Quota { queue, holder: LimitOwner::Queue, resource, max: 0, .. }
            | Self::Gang { queue, holder: LimitOwner::Queue, resource, max: 0, .. }
                if resource.as_str() == "pods" =>
            {
                write!(f, "queue {queue} is stopped, and starts no pods")
            }
            Self::Quota { queue, holder, resource, max, lacking } => {
                let (max, lacking) = (resource.quantity(*max), resource.quantity(*lacking));
                let subject = subject(queue, holder);
                write!(
                    f,
                    "{subject} is {lacking} {resource} short for this pod, under its max of {max}"
                )
            }
            Self::Gang { queue, holder, resource, max, size } => {
                let verdict =
                    if size > max { "can never have that" } else { "has less than that left" };
                let (max, size) = (resource.quantity(*max), resource.quantity(*size));
                let subject = subject(queue, holder);
                write!(
                    f,
                    "the gang needs {size} {resource} at once, and {subject} {verdict} under its max of {max}"
                )
            }
            Self::Applications { queue, holder, max } => {
                write!(f, "{} has reached its maxapplications of {max}", subject(queue, holder))
            }
            Self::SetAside { queue, holder, pod } => {
                let subject = subject(queue, holder);
                write!(
                    f,
                    "the quota that {subject} has left is set aside for {pod}, which is ahead of this pod"
                )
            }
            Self::MinResources { resource, size } => {
                let size = resource.quantity(*size);
                write!(
                    f,
                    "its PodGroup's minResources need {size} {resource}, and the nodes have less than that free"
                )
            }
            Self::Victims { node } => {
                write!(f, "waiting for preempted pods to leave, to run on node {node}")
            }
        }
    }
}

/// Whose limit it is, within a queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LimitOwner {
    Queue,
    User(Text),
    Group(Text),
}
