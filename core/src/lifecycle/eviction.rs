//! Gets rid of a pod that the engine has released: mark it, delete it, and confirm once it has left.
//!
//! An eviction belongs to the key that was released. It ends when that key is retracted, for whatever reason, or the
//! engine is lost. If the pod still runs then, it is told under a new key, and the engine may choose again.
//!
//! Only a pod that is seen on its node is deleted. While its bind may land, the eviction waits for the outcome, so a
//! delete and a bind of ours never race.
//!
//! A placeholder that is released is also dismissed, and is deleted for that. Its eviction only waits to confirm.

use im::{OrdMap, OrdSet};

use super::agenda::Task;
use super::backoff::Backoff;
use super::phase::Phase;
use super::pods::{Entry, PodKey};
use super::{Lifecycle, Readiness};
use crate::effect::{Effect, EventReason};
use crate::event::{Attempt, WriteOutcome};
use crate::model::{Instant, Pod, Text};
use crate::scheduler::Limits;
use crate::si::{Release, Termination};

/// The condition keeps a Job from counting the pod as its own failure. It is worth a few seconds, and no more.
const MOST_MARKS: u8 = 3;

#[derive(Clone, Default)]
pub(super) struct Evictions {
    open: OrdMap<PodKey, Eviction>,
    line: OrdSet<PodKey>,
    /// By serial number. A request counts until it is answered, even if its eviction has ended.
    in_flight: OrdSet<u64>,
    serials: u64,
}

#[derive(Clone)]
struct Eviction {
    termination: Termination,
    /// [`Told::node_removals`](super::Told) when it began.
    node_removals: u64,
    message: Text,
    write: Write,
    turn: Turn,
    backoff: Backoff,
}

#[derive(Clone, Copy)]
enum Write {
    Mark { failures: u8 },
    Delete,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    From(Instant),
    Sent { serial: u64 },
}

impl Evictions {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.line.is_empty() && self.in_flight.is_empty()
    }

    pub fn has(&self, key: PodKey) -> bool {
        self.open.contains_key(&key)
    }

    pub fn has_capacity(&self, limits: Limits) -> bool {
        self.in_flight.len() < limits.binds_in_flight
    }

    pub fn launch(&mut self, pod: &Pod) -> Attempt {
        self.serials += 1;
        self.in_flight.insert(self.serials);
        Attempt { pod: pod.uid.clone(), serial: self.serials }
    }
}

impl Lifecycle {
    /// The engine has released an application's pod under its present key, and holds its room until we confirm.
    pub(super) fn start_eviction(&mut self, key: PodKey, mut entry: Entry, release: &Release) {
        if self.evictions.has(key) {
            return;
        }
        let (reason, unexplained) = match release.termination {
            Termination::Preempted => (EventReason::Preempted, "preempted by the engine"),
            _ => (EventReason::TimedOut, "timed out by the engine"),
        };
        let message = match release.message.as_str() {
            "" => unexplained.into(),
            message => Text::message(message),
        };
        if entry.pod.is_placeholder() {
            self.mark_dismissed(&mut entry, None);
        }
        if !entry.pod.terminating && release.termination != Termination::PlaceholderReplaced {
            let (pod, message) = (entry.pod.reference(), message.clone());
            self.outbox.push(Effect::Announce { pod, reason, message });
        }
        let eviction = Eviction {
            termination: release.termination,
            node_removals: self.told.node_removals,
            message,
            write: Write::Mark { failures: 0 },
            turn: Turn::From(self.now),
            backoff: Backoff::default(),
        };
        self.evictions.open.insert(key, eviction);
        if entry.phase.is_running() {
            self.settle(key, entry);
        } else {
            self.give_up_unbound(key, entry);
        }
    }

    /// Has the pod in line exactly if its next write is due.
    pub(super) fn pursue_eviction(&mut self, key: PodKey, entry: &Entry) {
        let Some(eviction) = self.evictions.open.get(&key) else { return };
        let is_due = matches!(eviction.turn, Turn::From(from) if from <= self.now);
        let is_ours_to_delete = entry.dismissal.is_none() && !eviction.is_swap();
        self.evictions.line.remove(&key);
        if entry.pod.terminating {
            self.note_departure(key);
        } else if matches!(entry.phase, Phase::Bound { .. }) && is_ours_to_delete {
            self.note_casualty(key, &entry.pod);
            self.evictions.line.extend(is_due.then_some(key));
        }
    }

    /// For a key that is being retracted. Returns what to confirm, if it was released and its pod has left.
    pub(super) fn end_eviction(&mut self, key: PodKey) -> Option<Termination> {
        let eviction = self.evictions.open.remove(&key)?;
        self.evictions.line.remove(&key);
        self.note_departure(key);
        let has_left = self.pods.get(key).is_none_or(|entry| !entry.phase.is_running());
        // Apache's core panics at a swap whose real pod has lost its node, and we are not told which node that is.
        let is_unsafe = eviction.is_swap() && eviction.node_removals != self.told.node_removals;
        (has_left && !is_unsafe).then_some(eviction.termination)
    }

    pub(super) fn is_being_swapped(&self, key: PodKey) -> bool {
        self.evictions.open.get(&key).is_some_and(Eviction::is_swap)
    }

    pub(super) fn drop_evictions(&mut self) {
        for key in self.evictions.open.clone().keys() {
            self.end_eviction(*key);
        }
    }

    pub(super) fn may_evict(&self) -> bool {
        !self.evictions.line.is_empty()
            && self.evictions.has_capacity(self.limits)
            && self.readiness() == Readiness::Ready
    }

    /// Serves the first pod in line.
    pub(super) fn evict(&mut self) {
        let Some(key) = self.evictions.line.remove_min() else { return };
        let Some(entry) = self.pods.get(key).filter(|_| self.evictions.has(key)) else { return };
        let (attempt, pod) = (self.evictions.launch(&entry.pod), entry.pod.reference());
        let Some(eviction) = self.evictions.open.get_mut(&key) else { return };
        eviction.turn = Turn::Sent { serial: attempt.serial };
        self.outbox.push(match eviction.write {
            Write::Mark { .. } => {
                Effect::MarkDisrupted { attempt, pod, message: eviction.message.clone() }
            }
            Write::Delete => Effect::DeletePod { attempt, pod },
        });
    }

    pub(super) fn eviction_answered(&mut self, attempt: &Attempt, outcome: WriteOutcome) {
        self.evictions.in_flight.remove(&attempt.serial);
        let Some((key, entry)) = self.pods.find(&attempt.pod) else { return };
        let (pod, sent) = (entry.pod.reference(), Turn::Sent { serial: attempt.serial });
        let Some(eviction) = self.evictions.open.get_mut(&key).filter(|it| it.turn == sent) else {
            return;
        };
        let (from, complaint) = eviction.proceed(outcome, self.now);
        eviction.turn = Turn::From(from);
        self.agenda.at(from, Task::Pod(key));
        if let Some(complaint) = complaint {
            self.warn(format_args!("the eviction of pod {pod} {complaint}"));
        }
    }
}

impl Eviction {
    fn is_swap(&self) -> bool {
        self.termination == Termination::PlaceholderReplaced
    }

    /// Chooses the next write. Returns when it is due, and anything that an operator should hear of.
    fn proceed(&mut self, outcome: WriteOutcome, now: Instant) -> (Instant, Option<Text>) {
        match (self.write, outcome) {
            (Write::Mark { failures }, WriteOutcome::Failed(_)) if failures + 1 < MOST_MARKS => {
                self.write = Write::Mark { failures: failures + 1 };
                (now + self.backoff.next_delay(), None)
            }
            (Write::Mark { .. }, outcome) => {
                (self.write, self.backoff) = (Write::Delete, Backoff::default());
                let WriteOutcome::Failed(cause) = outcome else { return (now, None) };
                let complaint = format_args!("goes on without its condition: {cause}");
                (now, Some(Text::message(complaint)))
            }
            // Only the watch ends an eviction, and it should long before this.
            (Write::Delete, WriteOutcome::Written) => (now + Backoff::LONGEST, None),
            (Write::Delete, WriteOutcome::Failed(cause)) => {
                let complaint = (!self.backoff.has_begun())
                    .then(|| Text::message(format_args!("failed, and is being retried: {cause}")));
                (now + self.backoff.next_delay(), complaint)
            }
        }
    }
}
