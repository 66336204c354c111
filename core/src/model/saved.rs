//! What a new process could not work out from the objects alone, and so finds in an annotation of a pod.

use serde::{Deserialize, Serialize};

use super::{ApplicationId, Instant, NamespaceName, Pod, Text, User};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SavedState {
    /// It says nothing once the pod has moved to another application.
    pub application: ApplicationId,
    /// Only if the pod itself says otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_pod: Option<FirstPod>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<GangDeadline>,
}

/// All that the placement rules read of the pod with which an application was added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FirstPod {
    pub namespace: NamespaceName,
    /// As that pod spelt it.
    pub queue: Text,
    pub user: User,
}

/// When a gang times out, in each phase that has a time-out. A later phase is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum GangDeadline {
    Reserving(Instant),
    Satisfied(Instant),
}

impl FirstPod {
    /// `None` for a foreign pod.
    pub(crate) fn of(pod: &Pod) -> Option<Self> {
        let own = pod.submission.as_ref()?;
        Some(Self {
            namespace: pod.namespace.clone(),
            queue: own.queue.clone(),
            user: own.user.clone(),
        })
    }

    pub(crate) fn is_like(&self, pod: &Pod) -> bool {
        let is_same = |queue, user| (&self.queue, &self.user) == (queue, user);
        self.namespace == pod.namespace
            && pod.submission.as_ref().is_some_and(|it| is_same(&it.queue, &it.user))
    }
}

impl Pod {
    pub(crate) fn saved_first_pod(&self) -> Option<&FirstPod> {
        self.saved_in_application()?.first_pod.as_ref()
    }

    pub(crate) fn saved_deadline(&self) -> Option<GangDeadline> {
        self.saved_in_application()?.deadline
    }

    fn saved_in_application(&self) -> Option<&SavedState> {
        let saved = self.saved.as_deref()?;
        (saved.application == self.submission.as_ref()?.application).then_some(saved)
    }
}
