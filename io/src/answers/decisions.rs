//! The latest binds, preemptions and time-outs. Their pods may be gone, so the state no longer tells of them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use alicorn_core::model::{ApplicationId, Instant, NamespaceName, Pod, PodName, QueuePath, Text};
use alicorn_core::{Effect, EventReason, State};
use serde::{Deserialize, Serialize};

use super::Snapshot;

/// Of binds, and again of the rest, so that a burst of binds pushes out no preemption.
const KEPT: usize = 1000;

#[derive(Clone, Default)]
pub(crate) struct Decisions(Arc<Mutex<[VecDeque<Arc<Entry>>; 2]>>);

struct Entry {
    at: Instant,
    pod: Arc<Pod>,
    queue: Option<QueuePath>,
    reason: EventReason,
    message: Text,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Decision {
    pub seconds_ago: u64,
    pub namespace: NamespaceName,
    pub name: PodName,
    pub application: Option<ApplicationId>,
    pub queue: Option<QueuePath>,
    /// That of the pod's Event.
    pub reason: Text,
    pub message: Text,
}

impl Decisions {
    /// `state` is as the effect's step has left it.
    pub fn note(&self, effect: &Effect, state: &State, at: Instant) {
        use EventReason::{
            GangSchedulingFailed, PlaceholderTimeOut, Preempted, Scheduled, TimedOut,
        };
        let Effect::Announce { pod, reason, message } = effect else { return };
        let is_kept = [Scheduled, Preempted, TimedOut, GangSchedulingFailed, PlaceholderTimeOut]
            .contains(reason);
        let Some(pod) = state.pod(&pod.uid).filter(|it| is_kept && !it.is_placeholder()) else {
            return;
        };
        let entry = Entry {
            at,
            pod: pod.clone(),
            queue: state.queue_of(pod).cloned(),
            reason: *reason,
            message: message.clone(),
        };
        let [binds, others] = &mut *crate::lock(&self.0);
        let list = if *reason == Scheduled { binds } else { others };
        list.truncate(KEPT - 1);
        list.push_front(entry.into());
    }
}

impl Snapshot {
    /// The latest first. `is_wanted` is given the pod, its queue and the reason.
    pub fn decisions(
        &self,
        most: usize,
        is_wanted: impl Fn(&Pod, Option<&QueuePath>, EventReason) -> bool,
    ) -> Vec<Decision> {
        let mut all = Vec::from_iter(crate::lock(&self.decisions.0).iter().flatten().cloned());
        all.retain(|it| is_wanted(&it.pod, it.queue.as_ref(), it.reason));
        all.sort_by_key(|it| std::cmp::Reverse(it.at));
        let describe = |it: Arc<Entry>| Decision {
            seconds_ago: self.seconds_since(it.at),
            namespace: it.pod.namespace.clone(),
            name: it.pod.name.clone(),
            application: it.pod.submission.as_ref().map(|it| it.application.clone()),
            queue: it.queue.clone(),
            reason: it.reason.as_str().into(),
            message: it.message.clone(),
        };
        all.into_iter().take(most).map(describe).collect()
    }
}
