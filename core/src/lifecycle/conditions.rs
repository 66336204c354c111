//! Tells users why a pod waits.

use std::time::Duration;

use im::OrdMap;

use super::Lifecycle;
use super::agenda::{Group, Task};
use super::phase::Phase;
use super::pods::{Entry, PodKey};
use super::role::Role;
use crate::effect::{Effect, EventReason, WaitReason};
use crate::model::{Request, Resources, Text};
use crate::si::{FitClass, PendingReason};

/// A summary visits every node, so pods that get stuck together share one for this long.
const SUMMARY_LIFE: Duration = Duration::from_secs(1);
/// Nodes often change in bursts. Waiting pods' summaries follow after this long, once for the whole burst.
const REFRESH_DELAY: Duration = Duration::from_secs(5);
/// A refresh may rewrite every summary, so a large backlog is refreshed more seldom: 20 writes a second at most.
const REFRESH_DELAY_PER_POD: Duration = Duration::from_millis(50);

/// What has been written about a pod, so that nothing is written twice.
#[derive(Clone, Default)]
pub(super) struct Reported {
    condition: Option<(WaitReason, Text)>,
    /// The [`Summaries::edition`] that an `Unschedulable` condition belongs to.
    edition: u64,
    warnings: Vec<Text>,
}

impl Reported {
    pub fn message(&self) -> Option<&Text> {
        self.condition.as_ref().map(|(_, message)| message)
    }

    /// A bind replaces the condition, and cancels one that is still to be written.
    pub fn supersede(&mut self) {
        self.condition = None;
    }
}

#[derive(Clone, Default)]
pub(super) struct Summaries {
    recent: OrdMap<(FitClass, Resources), Text>,
    edition: u64,
    refresh_is_due: bool,
}

impl Summaries {
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty()
    }

    pub fn expire(&mut self) {
        self.recent.clear();
    }
}

impl Lifecycle {
    pub(super) fn report(&mut self, key: PodKey, entry: &Entry) {
        let Some(submission) = entry.pod.submission.as_ref().filter(|_| self.role == Role::Leading)
        else {
            return;
        };
        if entry.pod.node.is_none()
            && entry.phase != Phase::Ended
            && entry.reported.warnings != submission.warnings
        {
            for message in submission
                .warnings
                .iter()
                .filter(|warning| !entry.reported.warnings.contains(warning))
                .cloned()
            {
                self.outbox.push(Effect::Announce {
                    pod: entry.pod.reference(),
                    reason: EventReason::InvalidPod,
                    message,
                });
            }
            if let Some(reported) = self.pods.reported_mut(key) {
                reported.warnings.clone_from(&submission.warnings);
            }
        }
        let cause = match (&entry.phase, &entry.pod.request) {
            (
                Phase::Asked { shortage: Some(PendingReason::Nodes), class },
                Request::Exact(request),
            ) => {
                let is_current =
                    matches!(entry.reported.condition, Some((WaitReason::Unschedulable, _)))
                        && entry.reported.edition == self.summaries.edition;
                (!is_current).then(|| (WaitReason::Unschedulable, self.summary(*class, request)))
            }
            // A new ask may be stuck for the same reason and on other grounds.
            (Phase::Asked { shortage: None, .. }, _) if entry.reported.condition.is_some() => {
                self.pods
                    .reported_mut(key)
                    .into_iter()
                    .for_each(|reported| reported.edition = u64::MAX);
                None
            }
            _ => self.cause(entry),
        };
        if let Some((reason, message)) = cause {
            self.mark(key, reason, message);
        }
    }

    pub(super) fn mark(&mut self, key: PodKey, reason: WaitReason, message: Text) {
        let Some(pod) = self
            .pods
            .get(key)
            .filter(|_| self.role != Role::Following)
            .map(|entry| entry.pod.reference())
        else {
            return;
        };
        let Some(reported) = self.pods.reported_mut(key) else { return };
        reported.edition = self.summaries.edition;
        let condition = Some((reason, message.clone()));
        if reported.condition != condition {
            reported.condition = condition;
            let announcement = match reason {
                WaitReason::InvalidPod => EventReason::InvalidPod,
                WaitReason::BindingVolumes => EventReason::BindingVolumes,
                _ => EventReason::FailedScheduling,
            };
            self.outbox.push(Effect::MarkUnscheduled {
                pod: pod.clone(),
                reason,
                message: message.clone(),
            });
            self.outbox.push(Effect::Announce { pod, reason: announcement, message });
        }
    }

    /// To be called when a node changes.
    pub(super) fn outdate_summaries(&mut self) {
        self.summaries.expire();
        let pods = u32::try_from(self.agenda.size(&Group::Unschedulable)).unwrap_or(u32::MAX);
        if pods > 0 && !std::mem::replace(&mut self.summaries.refresh_is_due, true) {
            let delay = REFRESH_DELAY.max(REFRESH_DELAY_PER_POD * pods);
            self.agenda.at(self.now + delay, Task::RefreshSummaries);
        }
    }

    pub(super) fn refresh_summaries(&mut self) {
        self.summaries.refresh_is_due = false;
        self.summaries.edition += 1;
        self.agenda.sweep(Group::Unschedulable);
    }

    fn summary(&mut self, class: FitClass, request: &Resources) -> Text {
        if self.summaries.is_empty() {
            self.agenda.at(self.now + SUMMARY_LIFE, Task::ExpireSummaries);
        }
        self.summaries
            .recent
            .entry((class, request.clone()))
            .or_insert_with(|| self.cluster.summary(class, request))
            .clone()
    }
}
