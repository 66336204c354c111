//! Gets rid of pods: the engine's victims, placeholders that are not wanted, and the members of a failed gang.
//!
//! Each write is repeated until the watch shows its effect. A victim is deleted only once it is seen on its node. While
//! its bind may land, the removal waits for the outcome, so a delete and a bind of ours never race.

mod disruptions;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use im::OrdMap;

use super::link::Link;
use super::pods::{Phase, PodChange, PodInfo, Pods, RemovalReason};
use super::work::{Backoff, Outbox, PodKey, Serial, Task, Throttle};
use crate::bug::{Checked, OrBug};
use crate::effect::Effect;
use crate::event::Attempt;
use crate::event::WriteOutcome::{self, Failed, Written};
use crate::model::{Instant, Pod, Text};
use crate::sign::Sign;
use Write::{Delete, Fail, MarkDisrupted};
use disruptions::PendingDisruptions;

/// The condition keeps a Job from counting the pod as its own failure. It is worth a few seconds, and no more.
const MOST_MARKS: u8 = 3;
/// With this many writes in flight, a finished placeholder is left for later.
const MOST_IN_FLIGHT: usize = 128;

/// The pod, if it is to be reconciled.
type Woken = Option<Arc<PodInfo>>;

#[derive(Clone, Default)]
pub struct Removals {
    open: OrdMap<Target, Removal>,
    writes: Throttle<Target>,
    disruptions: PendingDisruptions,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Victim(PodKey),
    /// The newest goes first. The originator thus fails last, and no restart finds its members without it.
    OfGang(Reverse<PodKey>),
}

#[derive(Clone)]
struct Removal {
    write: Write,
    state: RetryState,
    backoff: Backoff,
}

#[derive(Clone)]
enum Write {
    MarkDisrupted { message: Text, failures: u8 },
    Delete,
    Fail(Text),
}

#[derive(Clone, Copy, PartialEq)]
enum RetryState {
    DueAt(Instant),
    Sent(Serial),
}

impl Target {
    pub fn key(self) -> PodKey {
        let (Self::Victim(key) | Self::OfGang(Reverse(key))) = self;
        key
    }
}

impl Removal {
    fn new(write: Write, now: Instant) -> Self {
        Self { write, state: RetryState::DueAt(now), backoff: Backoff::default() }
    }

    fn is_due(&self, PodInfo { pod, phase, .. }: &PodInfo, now: Instant) -> bool {
        let is_leaving = *phase == Phase::Ended || pod.terminating;
        !is_leaving && matches!(self.state, RetryState::DueAt(due) if due <= now)
    }
}

impl Removals {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.writes.is_empty() && self.disruptions.is_empty()
    }

    pub fn writes(&self) -> &Throttle<Target> {
        &self.writes
    }

    pub fn disruptions(&self) -> &PendingDisruptions {
        &self.disruptions
    }

    /// Starts and ends the pod's removals, and puts it in line if a write is due.
    pub fn sync(&mut self, PodChange { key, new, .. }: &PodChange, link: &Link, out: &mut Outbox) {
        let (now, target) = (out.now(), Target::Victim(*key));
        if let Some((info, victim)) = new.as_ref().zip(link.allocations().victim(*key)) {
            let mark = || MarkDisrupted { message: victim.message.clone(), failures: 0 };
            let removal = self.open.entry(target).or_insert_with(|| Removal::new(mark(), now));
            // A placeholder is deleted for its gang's sake.
            let is_for_gang = info.removal.is_some() || victim.is_replaced();
            let is_ours = matches!(info.phase, Phase::Bound(_)) && !is_for_gang;
            let is_due = is_ours && removal.is_due(info, now);
            self.writes.line_up(&target, if is_due { Sign::Added } else { Sign::Removed });
            if info.pod.terminating {
                self.disruptions.depart(*key, out);
            } else if is_ours {
                self.disruptions.add(*key, &info.pod);
            }
        } else {
            self.end(target, out);
        }
        let target = Target::OfGang(Reverse(*key));
        let Some(info) = new else { return self.end(target, out) };
        let write = match &info.removal {
            None => return self.end(target, out),
            Some(RemovalReason::UnwantedPlaceholder) => Delete,
            Some(RemovalReason::GangFailed(why)) => Fail(why.clone()),
        };
        if self.open.entry(target).or_insert(Removal::new(write, now)).is_due(info, now) {
            self.writes.line_up(&target, Sign::Added);
        }
    }

    /// The engine that chose them is gone.
    pub fn forget_victims(&mut self, out: &mut Outbox) {
        let open = self.open.clone();
        open.keys().filter(|it| matches!(it, Target::Victim(_))).for_each(|it| self.end(*it, out));
    }

    pub fn forget_disruption(&mut self, key: PodKey, now: Instant) {
        self.disruptions.forget(key, now);
    }

    /// Sends the write whose turn it is.
    pub fn write(&mut self, target: Target, pods: &Pods, out: &mut Outbox) -> Checked<Woken> {
        self.writes.line_up(&target, Sign::Removed);
        let open = self.open.get_mut(&target).zip(pods.get(target.key()));
        let due = open.filter(|(removal, info)| removal.is_due(info, out.now()));
        // A victim is in line exactly while its write is due. A gang's pod may have gone since it joined.
        let (removal, info) = match (target, due) {
            (Target::OfGang(_), None) => return Ok(None),
            (_, due) => due.or_bug()?,
        };
        let (attempt, pod) = (self.writes.launch(&info.pod.uid), info.pod.reference());
        removal.state = RetryState::Sent(attempt.serial);
        out.push(match removal.write.clone() {
            MarkDisrupted { message, .. } => Effect::MarkDisrupted { attempt, pod, message },
            Delete => Effect::DeletePod { attempt, pod },
            Fail(message) => Effect::FailPod { attempt, pod, message },
        });
        Ok(matches!(target, Target::OfGang(_)).then(|| info.clone()))
    }

    /// The daemon passes on no finished placeholder, so this is sent once at most. The next creation finds the pod again.
    pub fn delete_finished(&mut self, placeholder: &Pod, out: &mut Outbox) {
        if self.writes.has_room(MOST_IN_FLIGHT) {
            let attempt = self.writes.launch(&placeholder.uid);
            out.push(Effect::DeletePod { attempt, pod: placeholder.reference() });
        }
    }

    /// Chooses the next write, and when it is due.
    pub fn answered(
        &mut self,
        attempt: &Attempt,
        outcome: WriteOutcome,
        pods: &Pods,
        out: &mut Outbox,
    ) -> Woken {
        self.writes.answered(attempt);
        let (info, sent) = (pods.find(&attempt.pod)?, RetryState::Sent(attempt.serial));
        let targets = [Target::Victim(info.key), Target::OfGang(Reverse(info.key))];
        let is_answered = |it: &Target| self.open.get(it).is_some_and(|it| it.state == sent);
        let target = targets.into_iter().find(is_answered)?;
        let Removal { write, state, backoff } = self.open.get_mut(&target)?;
        let pod = info.pod.reference();
        let eviction = |what| format!("the eviction of pod {pod} {}", Text::message(what));
        let delay = match (&mut *write, outcome) {
            (MarkDisrupted { failures, .. }, Failed(_)) if *failures + 1 < MOST_MARKS => {
                *failures += 1;
                backoff.next_delay()
            }
            (MarkDisrupted { .. }, outcome) => {
                if let Failed(cause) = outcome {
                    out.warn(eviction(format!("goes on without its condition: {cause}")));
                }
                (*write, *backoff) = (Delete, Backoff::default());
                Duration::ZERO
            }
            // Only the watch ends a removal, and it should long before this.
            (_, Written) => Backoff::LONGEST,
            (_, Failed(_)) if backoff.has_begun() => backoff.next_delay(),
            (_, Failed(cause)) if matches!(target, Target::Victim(_)) => {
                out.warn(eviction(format!("failed, and is being retried: {cause}")));
                backoff.next_delay()
            }
            (_, Failed(cause)) => {
                let cause = Text::message(cause);
                out.warn(format_args!("pod {pod} cannot be removed from its gang yet: {cause}"));
                backoff.next_delay()
            }
        };
        *state = RetryState::DueAt(out.now() + delay);
        out.at(out.now() + delay, Task::Pod(info.key));
        matches!(target, Target::OfGang(_)).then(|| info.clone())
    }

    fn end(&mut self, target: Target, out: &mut Outbox) {
        if let (Some(_), Target::Victim(key)) = (self.open.remove(&target), target) {
            self.writes.line_up(&target, Sign::Removed);
            self.disruptions.depart(key, out);
        }
    }
}
