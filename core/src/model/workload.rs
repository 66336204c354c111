//! Objects other than pods that describe or end an application.
//!
//! This is all that a source of applications has to supply: a pod names a [`WorkloadId`], and the object of that name
//! gives a [`WorkloadStatus`]. Only pods create applications.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NamespaceName, Resources, Text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WorkloadId {
    /// Of `scheduling.x-k8s.io`.
    PodGroup(NamespaceName, Text),
    SparkApplication(NamespaceName, Text),
    /// Of `scheduling.volcano.sh`.
    VolcanoPodGroup(NamespaceName, Text),
    /// Of `scheduling.k8s.io`.
    KubernetesPodGroup(NamespaceName, Text),
}

impl WorkloadId {
    pub(crate) fn is_pod_group(&self) -> bool {
        !matches!(self, Self::SparkApplication(..))
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PodGroup(namespace, name) => write!(f, "PodGroup {namespace}/{name}"),
            Self::VolcanoPodGroup(namespace, name) => {
                write!(f, "Volcano PodGroup {namespace}/{name}")
            }
            Self::KubernetesPodGroup(namespace, name) => {
                write!(f, "Kubernetes PodGroup {namespace}/{name}")
            }
            Self::SparkApplication(namespace, name) => {
                write!(f, "SparkApplication {namespace}/{name}")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WorkloadStatus {
    Nothing,
    /// None of its pods is bound until `size` of them have a place.
    Gang {
        size: u32,
        timeout: Duration,
    },
    /// This run of it is over for good.
    Ended {
        run: Text,
    },
    Invalid {
        cause: Text,
    },
    /// Like `Gang` or `Nothing`, and the object also gets a [`PodGroupStatus`].
    PodGroup(Arc<PodGroupSpec>),
}

/// What a PodGroup of any dialect asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodGroupSpec {
    pub(crate) min_member: u32,
    pub(crate) timeout: Duration,
    pub(crate) min_resources: Resources,
    pub(crate) min_task_member: BTreeMap<Text, u32>,
    /// For the applications of its pods that name none. It may be empty, as may the next.
    pub(crate) queue: Text,
    pub(crate) priority_class: Text,
    /// A field for which its pods wait.
    pub(crate) unsupported: Option<Text>,
}

/// How a PodGroup stands. Each dialect has its own words for this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PodGroupStatus {
    pub phase: PodGroupPhase,
    /// Its pods that have a node, and have not finished.
    pub running: usize,
    pub succeeded: usize,
    pub failed: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum PodGroupPhase {
    /// No node is sought for its pods, for this reason.
    Pending(Text),
    Scheduling,
    Running,
    /// This and the next: all its pods have ended.
    Finished,
    Failed,
}

impl WorkloadStatus {
    /// Its `minMember` and its time-out, if it is a gang.
    pub(crate) fn gang(&self) -> Option<(u32, Duration)> {
        match self {
            Self::Gang { size, timeout } => Some((*size, *timeout)),
            Self::PodGroup(it) if it.min_member > 1 => Some((it.min_member, it.timeout)),
            _ => None,
        }
    }

    pub(crate) fn spec(&self) -> Option<&PodGroupSpec> {
        if let Self::PodGroup(spec) = self { Some(spec) } else { None }
    }
}
