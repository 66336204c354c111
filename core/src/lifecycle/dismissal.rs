//! Gets rid of a pod that its gang has no use for: deletes a placeholder, or fails a member of a Hard gang.
//!
//! A dismissal is part of the pod's entry and is final, since a write that was sent may land at any time. The pod is
//! not asked for again, and counts for nothing in its gang. If it has room, it keeps that until it is gone.

use im::OrdSet;

use super::agenda::Task;
use super::backoff::Backoff;
use super::eviction::Turn;
use super::phase::Phase;
use super::pods::{Entry, PodKey};
use super::{Lifecycle, Readiness};
use crate::effect::Effect;
use crate::event::{Attempt, WriteOutcome};
use crate::model::{Pod, Text};

#[derive(Clone, Default)]
pub(super) struct Dismissals {
    line: OrdSet<PodKey>,
}

#[derive(Clone)]
pub(super) struct Dismissal {
    /// Why a member fails. A placeholder is deleted.
    pub failure: Option<Text>,
    turn: Turn,
    backoff: Backoff,
}

impl Dismissals {
    pub fn is_empty(&self) -> bool {
        self.line.is_empty()
    }
}

impl Dismissal {
    /// A member that has got a node after all is left to run, and so is a pod that is no placeholder any more.
    pub fn is_void(&self, pod: &Pod) -> bool {
        if self.failure.is_some() { pod.node.is_some() } else { !pod.is_placeholder() }
    }
}

impl Lifecycle {
    pub(super) fn dismiss(&mut self, key: PodKey, failure: Option<Text>) {
        let Some(mut entry) = self.pods.get(key).cloned() else { return };
        self.mark_dismissed(&mut entry, failure);
        self.settle(key, entry);
    }

    /// The entry must be settled next.
    pub(super) fn mark_dismissed(&self, entry: &mut Entry, failure: Option<Text>) {
        let (turn, backoff) = (Turn::From(self.now), Backoff::default());
        entry.dismissal.get_or_insert(Dismissal { failure, turn, backoff });
    }

    pub(super) fn pursue_dismissal(&mut self, key: PodKey, entry: &Entry) {
        self.dismissals.line.extend(self.is_write_due(entry).then_some(key));
    }

    pub(super) fn may_dismiss(&self) -> bool {
        !self.dismissals.line.is_empty()
            && self.evictions.has_capacity(self.limits)
            && self.readiness() == Readiness::Ready
    }

    /// Serves the newest pod in line. The originator thus fails last, and no restart finds its members without it.
    pub(super) fn write_dismissal(&mut self) {
        let Some(key) = self.dismissals.line.remove_max() else { return };
        let Some(mut entry) = self.pods.get(key).filter(|it| self.is_write_due(it)).cloned() else {
            return;
        };
        let Some(dismissal) = &mut entry.dismissal else { return };
        let (attempt, pod) = (self.evictions.launch(&entry.pod), entry.pod.reference());
        dismissal.turn = Turn::Sent { serial: attempt.serial };
        self.outbox.push(match dismissal.failure.clone() {
            Some(message) => Effect::FailPod { attempt, pod, message },
            None => Effect::DeletePod { attempt, pod },
        });
        self.settle(key, entry);
    }

    pub(super) fn dismissal_answered(&mut self, attempt: &Attempt, outcome: &WriteOutcome) {
        let Some((key, entry)) = self.pods.find(&attempt.pod) else { return };
        let (mut entry, sent) = (entry.clone(), Turn::Sent { serial: attempt.serial });
        let Some(dismissal) = entry.dismissal.as_mut().filter(|it| it.turn == sent) else { return };
        let from = match outcome {
            // Only the watch ends a dismissal, and it should long before this.
            WriteOutcome::Written => self.now + Backoff::LONGEST,
            WriteOutcome::Failed(cause) => {
                if !dismissal.backoff.has_begun() {
                    let (pod, cause) = (entry.pod.reference(), Text::message(cause));
                    self.warn(format_args!(
                        "pod {pod} cannot be removed from its gang yet: {cause}"
                    ));
                }
                self.now + dismissal.backoff.next_delay()
            }
        };
        dismissal.turn = Turn::From(from);
        self.agenda.at(from, Task::Pod(key));
        self.settle(key, entry);
    }

    fn is_write_due(&self, Entry { pod, phase, dismissal, .. }: &Entry) -> bool {
        dismissal.as_ref().is_some_and(|it| matches!(it.turn, Turn::From(from) if from <= self.now))
            && *phase != Phase::Ended
            && !pod.terminating
    }
}
