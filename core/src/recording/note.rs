//! A step's decisions, in words.

use serde::{Deserialize, Serialize};

use crate::model::{Instant, PodRef, Text};
use crate::{Effect, EventReason};

/// What was decided for a pod. The text follows the pod's name in a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    pub pod: PodRef,
    pub text: Text,
    /// Only in a checkpoint. Any other note is of the time of its step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Instant>,
}

impl Note {
    pub(super) fn of(effect: &Effect) -> Option<Self> {
        let (pod, text) = match effect {
            Effect::Bind { pod, node, .. } => (pod, format!("gets a bind to node {node}")),
            Effect::MarkUnscheduled { pod, reason, message } => {
                (pod, format!("waits, {}: {message}", reason.as_str()))
            }
            // That repeats the condition.
            Effect::Announce { reason: EventReason::FailedScheduling, .. } => return None,
            Effect::Announce { pod, reason, message } => {
                (pod, format!("{}: {message}", reason.as_str()))
            }
            Effect::FailPod { pod, message, .. } => (pod, format!("is failed: {message}")),
            Effect::DeletePod { pod, .. } => (pod, "gets a delete".into()),
            _ => return None,
        };
        Some(Self { pod: pod.clone(), text: text.into(), at: None })
    }
}
