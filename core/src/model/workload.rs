//! Objects other than pods that describe or end an application.
//!
//! This is all that a source of applications has to supply: a pod names a [`WorkloadId`], and the object of that name
//! gives a [`WorkloadStatus`]. Only pods create applications.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NamespaceName, Text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WorkloadId {
    PodGroup(NamespaceName, Text),
    SparkApplication(NamespaceName, Text),
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PodGroup(namespace, name) => write!(f, "PodGroup {namespace}/{name}"),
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
}
