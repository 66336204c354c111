//! One line of the log for each decision that an operator may be asked about.

use std::collections::BTreeMap;

use alicorn_core::model::{ApplicationId, PodRef, PodUid, QueuePath, Text};
use alicorn_core::{Effect, EventReason, Readiness, State, WaitReason};
use tracing::{info, warn};

/// With more rejections than this in mind, all are forgotten, and may be logged again.
const MOST_REJECTIONS: usize = 10_000;
const RECOVERY_QUEUE: &str = "root.@recovery@";
/// Of the applications in that queue.
const NAMED: usize = 10;

#[derive(Default)]
pub(super) struct DecisionLog {
    /// Every pod of a rejected application is told, and each time that it is tried again. A rejection is news again once
    /// the pod with which it was logged has gone.
    rejections: BTreeMap<(ApplicationId, Text), PodUid>,
    was_ready: bool,
}

impl DecisionLog {
    /// `state` is as the effect's step has left it.
    pub fn note(&mut self, effect: &Effect, state: &State) {
        if let Effect::MarkUnscheduled { pod, reason: WaitReason::ApplicationRejected, message } =
            effect
        {
            let (application, _) = application_and_queue(pod, state);
            if self.rejections.len() >= MOST_REJECTIONS {
                self.rejections.clear();
            }
            let key = (application.clone(), message.clone());
            if self.rejections.get(&key).is_none_or(|uid| state.pod(uid).is_none()) {
                self.rejections.insert(key, pod.uid.clone());
                warn!(event = %"rejection", %pod, %application, "{message}");
            }
        } else if let Effect::Announce { pod, reason, message } = effect {
            use EventReason::{GangSchedulingFailed, PlaceholderTimeOut, Preempted};
            if *reason == Preempted {
                let (application, queue) = application_and_queue(pod, state);
                info!(event = %"preemption", %pod, %application, %queue, "{message}");
            } else if matches!(reason, GangSchedulingFailed | PlaceholderTimeOut) {
                let (application, queue) = application_and_queue(pod, state);
                warn!(event = %"gang-timeout", %pod, %application, %queue, "{message}");
            }
        }
    }

    pub fn note_readiness(&mut self, state: &State) {
        let is_ready = state.readiness() == Readiness::Ready;
        if std::mem::replace(&mut self.was_ready, is_ready) || !is_ready {
            return;
        }
        let running = state.standings().filter(|(pod, _)| pod.node.is_some()).count();
        info!(event = %"recovery", running, "every running pod is charged; scheduling");
        let ids = state.engine().and_then(|it| it.application_ids_in(&RECOVERY_QUEUE.into()));
        let ids = Vec::from_iter(ids.into_iter().flatten().map(ApplicationId::as_str));
        if !ids.is_empty() {
            let named = Vec::from_iter(ids.iter().copied().take(NAMED)).join(", ");
            warn!(
                event = %"recovery",
                applications = ids.len(),
                "no placement rule takes these running applications, so they are in {RECOVERY_QUEUE}, under no quota: {named}"
            );
        }
    }
}

/// Each is empty if it is not known. A remote engine does not tell the queue.
fn application_and_queue(pod: &PodRef, state: &State) -> (ApplicationId, QueuePath) {
    let pod = state.pod(&pod.uid);
    let id = pod.and_then(|pod| Some(&pod.submission.as_ref()?.application));
    let queue = pod.and_then(|pod| state.queue_of(pod));
    (id.cloned().unwrap_or_default(), queue.cloned().unwrap_or_default())
}
