//! Which `PodScheduled=False` conditions are still to be written, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{NodeName, PodRef, PodUid, ResourceVersion, SavedState, Text};
use crate::{Event, Kind, WaitReason};

/// Queues the conditions that [`Effect::MarkUnscheduled`](crate::Effect::MarkUnscheduled) asks for, one for each pod.
///
/// Each write names the resource version at which the watch last showed the pod, unbound. If the pod has changed since,
/// by a bind above all, the API server refuses the write, and the next one waits until the watch shows the change.
/// There is one entry for each of our pods that has no node, so the queue cannot outgrow the cluster.
#[derive(Default)]
pub struct PodConditions {
    pods: BTreeMap<PodUid, Entry>,
    queue: BTreeSet<(u64, PodUid)>,
    last_position: u64,
}

/// One of our pods that has no node, as the watch shows it.
pub struct UnboundPod {
    version: ResourceVersion,
    condition: Option<(Text, Text)>,
    nominated_node: Option<NodeName>,
    saved: Option<Arc<SavedState>>,
    /// A write on this version has failed, and may have landed all the same.
    may_be_outdated: bool,
}

impl UnboundPod {
    /// `condition` is the reason and the message of its `PodScheduled=False` condition, if it has one.
    pub fn new(version: ResourceVersion, condition: Option<(Text, Text)>) -> Self {
        Self { version, condition, nominated_node: None, saved: None, may_be_outdated: false }
    }

    /// With its `status.nominatedNodeName`.
    pub fn nominated_for(self, nominated_node: Option<NodeName>) -> Self {
        Self { nominated_node, ..self }
    }

    fn has(&self, wanted: &Wanted) -> bool {
        let is_known = !self.may_be_outdated
            && (&self.nominated_node, &self.saved) == (&wanted.nominated_node, &wanted.saved);
        self.condition.as_ref().filter(|_| is_known).is_some_and(|(reason, message)| {
            reason.as_str() == wanted.reason.as_str() && *message == wanted.message
        })
    }
}

/// Sets `PodScheduled=False`, with the pod's UID and `version` as preconditions.
#[non_exhaustive]
pub struct ConditionWrite {
    pub pod: PodRef,
    pub version: ResourceVersion,
    pub reason: WaitReason,
    pub message: Text,
    /// To be set with it, or cleared.
    pub nominated_node: Option<NodeName>,
    /// Likewise.
    pub saved: Option<Arc<SavedState>>,
    /// The status was not `False` before, so `lastTransitionTime` is to be set.
    pub is_transition: bool,
}

#[non_exhaustive]
pub enum ConditionOutcome {
    /// The pod now has this version. A write that changes nothing leaves the version as it was.
    Written(ResourceVersion),
    /// The API server refused it for this pod. It is tried again when the pod changes.
    Refused,
    /// Any other failure. It is tried again at once.
    Failed,
}

struct Entry {
    observed: UnboundPod,
    wanted: Option<Wanted>,
    /// The last condition that was set, even if the pod has it by now.
    last: Option<Wanted>,
    nominated_node: Option<NodeName>,
    /// `None` leaves the pod's saved state as it is.
    to_save: Option<Option<Arc<SavedState>>>,
    phase: Phase,
    is_listed: bool,
}

#[derive(Clone, PartialEq)]
struct Wanted {
    pod: PodRef,
    reason: WaitReason,
    message: Text,
    nominated_node: Option<NodeName>,
    saved: Option<Arc<SavedState>>,
}

impl Entry {
    fn saved(&self) -> Option<Arc<SavedState>> {
        self.to_save.as_ref().unwrap_or(&self.observed.saved).clone()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    /// At this position.
    Queued(u64),
    Writing,
    /// The pod has changed since the watch showed it, so nothing can be written until the watch catches up.
    Outdated,
}

impl PodConditions {
    /// Replaces any condition that still waits. A pod that is not known here has been bound or deleted, and gets none.
    pub fn set(&mut self, pod: PodRef, reason: WaitReason, message: Text) {
        self.edit(&pod.uid.clone(), |entry| {
            let (nominated_node, saved) = (entry.nominated_node.clone(), entry.saved());
            entry.last = Some(Wanted { pod, reason, message, nominated_node, saved });
            entry.wanted = entry.last.clone();
        });
    }

    /// It goes with the pod's condition, if that has been set, and with its bind.
    pub fn save(&mut self, pod: &PodUid, state: Option<Arc<SavedState>>) {
        self.edit(pod, |entry| {
            entry.last.iter_mut().for_each(|last| last.saved = state.clone());
            (entry.wanted, entry.to_save) = (entry.last.clone(), Some(state));
        });
    }

    /// The value of [`SavedState::ANNOTATION`] for the pod's bind. That cannot remove an annotation, so it may be empty.
    pub fn annotation(&self, pod: &PodUid) -> Option<String> {
        let entry = self.pods.get(pod)?;
        let value = entry.saved().map(|state| state.annotation(pod));
        value.or_else(|| entry.observed.saved.as_ref().map(|_| String::new()))
    }

    /// The pod's further conditions are written with this `nominatedNodeName`.
    pub fn nominate(&mut self, pod: &PodUid, node: Option<NodeName>) {
        self.edit(pod, |entry| entry.nominated_node = node);
    }

    /// The pod is about to be bound, so its condition is no longer wanted.
    pub fn withdraw(&mut self, pod: &PodUid) {
        self.edit(pod, |entry| {
            (entry.wanted, entry.last, entry.nominated_node) = (None, None, None)
        });
    }

    /// Takes each event of the pod watch before [`step`](crate::step) does. `unbound` goes with an [`Event::PodSeen`]
    /// of a pod that may need a condition.
    pub fn observe(&mut self, event: &Event, unbound: Option<UnboundPod>) {
        match (event, unbound) {
            (Event::PodSeen(pod), Some(observed)) => {
                self.update(&pod.uid, UnboundPod { saved: pod.saved.clone(), ..observed })
            }
            (Event::PodSeen(pod), None) => self.remove(&pod.uid),
            (Event::PodGone(pod), _) => self.remove(pod),
            (Event::ListStarted(Kind::Pods), _) => {
                self.pods.values_mut().for_each(|entry| entry.is_listed = false);
            }
            (Event::ListFinished(Kind::Pods), _) => {
                self.pods.retain(|_, entry| entry.is_listed);
                self.queue.retain(|(_, pod)| self.pods.contains_key(pod));
            }
            _ => {}
        }
    }

    pub fn has_work(&self) -> bool {
        !self.queue.is_empty()
    }

    /// The write that has waited longest. Its pod gets no other until it is passed to [`Self::finish`].
    pub fn take(&mut self) -> Option<ConditionWrite> {
        let (_, uid) = self.queue.pop_first()?;
        let entry = self.pods.get_mut(&uid)?;
        let Wanted { pod, reason, message, nominated_node, saved } = entry.wanted.clone()?;
        entry.phase = Phase::Writing;
        let version = entry.observed.version.clone();
        let is_transition = entry.observed.condition.is_none();
        Some(ConditionWrite { pod, version, reason, message, nominated_node, saved, is_transition })
    }

    pub fn finish(&mut self, write: ConditionWrite, outcome: ConditionOutcome) {
        let ConditionWrite { pod, version, reason, message, nominated_node, saved, .. } = write;
        let (is_written, has_changed) = match outcome {
            ConditionOutcome::Written(new_version) => (true, new_version != version),
            ConditionOutcome::Refused => (false, true),
            ConditionOutcome::Failed => (false, false),
        };
        let sent = Wanted { pod, reason, message, nominated_node, saved };
        self.edit(&sent.pod.uid, |entry| {
            entry.wanted.take_if(|wanted| is_written && *wanted == sent);
            if entry.phase == Phase::Writing {
                let is_unchanged = entry.observed.version == version;
                entry.observed.may_be_outdated = is_unchanged && !is_written;
                entry.phase =
                    if has_changed && is_unchanged { Phase::Outdated } else { Phase::Idle };
            }
        });
    }

    fn update(&mut self, pod: &PodUid, observed: UnboundPod) {
        if !self.pods.contains_key(pod) {
            let entry = Entry {
                observed,
                wanted: None,
                last: None,
                to_save: None,
                nominated_node: None,
                phase: Phase::Idle,
                is_listed: true,
            };
            self.pods.insert(pod.clone(), entry);
            return;
        }
        self.edit(pod, |entry| {
            entry.is_listed = true;
            if entry.observed.version != observed.version {
                entry.observed = observed;
                if entry.phase == Phase::Outdated {
                    entry.phase = Phase::Idle;
                }
            }
        });
    }

    fn remove(&mut self, pod: &PodUid) {
        self.withdraw(pod);
        self.pods.remove(pod);
    }

    /// Changes a pod's entry, and then queues it exactly if it can and must be written.
    fn edit(&mut self, pod: &PodUid, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.pods.get_mut(pod) else { return };
        change(entry);
        if matches!(entry.phase, Phase::Idle | Phase::Queued(_)) {
            entry.wanted.take_if(|wanted| entry.observed.has(wanted));
        }
        match (entry.phase, &entry.wanted) {
            (Phase::Idle, Some(_)) => {
                self.last_position += 1;
                entry.phase = Phase::Queued(self.last_position);
                self.queue.insert((self.last_position, pod.clone()));
            }
            (Phase::Queued(position), None) => {
                entry.phase = Phase::Idle;
                self.queue.remove(&(position, pod.clone()));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ConditionOutcome::{Failed, Refused};
    use super::*;

    fn uid() -> PodUid {
        "u".into()
    }

    impl PodConditions {
        fn show(&mut self, version: &str, message: Option<&str>) {
            let condition = message.map(|message| ("Unschedulable".into(), message.into()));
            self.update(&uid(), UnboundPod::new(version.into(), condition));
        }

        fn mark(&mut self, message: &str) {
            let pod = PodRef { namespace: "ns".into(), name: "p".into(), uid: uid() };
            self.set(pod, WaitReason::Unschedulable, message.into());
        }

        /// Makes the next write, and returns its version and message.
        fn write(&mut self, outcome: ConditionOutcome) -> Option<String> {
            let write = self.take()?;
            let summary = format!("{} {}", write.version, write.message);
            self.finish(write, outcome);
            Some(summary)
        }
    }

    fn written(version: &str) -> ConditionOutcome {
        ConditionOutcome::Written(version.into())
    }

    fn waiting_pod(message: Option<&str>) -> PodConditions {
        let mut conditions = PodConditions::default();
        conditions.show("1", message);
        conditions
    }

    #[test]
    fn the_latest_condition_wins_and_is_retried() {
        let mut conditions = waiting_pod(None);
        conditions.mark("a");
        conditions.mark("b");
        assert_eq!(conditions.write(Failed).unwrap(), "1 b");
        assert_eq!(conditions.write(written("2")).unwrap(), "1 b");
        conditions.show("2", Some("b"));
        assert!(!conditions.has_work());
    }

    #[test]
    fn a_condition_that_the_pod_has_is_not_written() {
        let mut conditions = waiting_pod(Some("a"));
        conditions.mark("a");
        assert!(!conditions.has_work());
    }

    #[test]
    fn a_change_back_is_written_although_the_watch_lags() {
        let mut conditions = waiting_pod(Some("a"));
        conditions.mark("b");
        conditions.write(written("2"));
        conditions.mark("a");
        assert!(!conditions.has_work());
        conditions.show("2", Some("b"));
        assert_eq!(conditions.write(written("3")).unwrap(), "2 a");
    }

    #[test]
    fn a_conflict_waits_for_a_newer_version() {
        let mut conditions = waiting_pod(None);
        conditions.mark("a");
        conditions.write(Refused);
        conditions.show("1", None);
        assert!(!conditions.has_work());
        conditions.show("2", None);
        assert_eq!(conditions.write(written("3")).unwrap(), "2 a");
    }

    #[test]
    fn a_write_that_alters_nothing_does_not_block_the_next() {
        let mut conditions = waiting_pod(None);
        conditions.mark("a");
        conditions.write(written("1"));
        conditions.mark("b");
        assert_eq!(conditions.write(written("2")).unwrap(), "1 b");
    }

    #[test]
    fn a_bind_ends_the_retries() {
        let mut conditions = waiting_pod(None);
        conditions.mark("a");
        let write = conditions.take().unwrap();
        conditions.withdraw(&uid());
        conditions.finish(write, Failed);
        assert!(!conditions.has_work());
    }

    #[test]
    fn nothing_is_kept_of_a_pod_that_is_gone() {
        let vanish = |conditions: &mut PodConditions| {
            conditions.observe(&Event::ListStarted(Kind::Pods), None);
            conditions.observe(&Event::ListFinished(Kind::Pods), None);
        };
        for leave in [vanish, |conditions: &mut PodConditions| {
            conditions.observe(&Event::PodGone(uid()), None)
        }] {
            let mut conditions = waiting_pod(None);
            conditions.mark("a");
            leave(&mut conditions);
            conditions.mark("b");
            assert!(conditions.pods.is_empty() && !conditions.has_work());
        }
    }
}
