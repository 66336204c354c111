//! Gets rid of pods: the engine's victims, placeholders that are not wanted, and the members of a failed gang.
//!
//! Each write is repeated until the watch shows its effect. A victim is deleted only once it is seen on its node. While
//! its bind may land, the removal waits for the outcome, so a delete and a bind of ours never race.

mod disruptions;

use std::cmp::Reverse;
use std::time::Duration;

use im::OrdMap;

use super::link::Link;
use super::pods::{Phase, PodChange, PodInfo, RemovalReason};
use super::work::{Backoff, Outbox, PodKey, Task, Throttle};
use crate::bug::{Checked, OrBug};
use crate::effect::Effect;
use crate::event::{Attempt, WriteOutcome};
use crate::model::{Instant, Text};
use crate::sign::Sign;
use disruptions::PendingDisruptions;

/// The condition keeps a Job from counting the pod as its own failure. It is worth a few seconds, and no more.
const MOST_MARKS: u8 = 3;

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
    Sent { serial: u64 },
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
        matches!(self.state, RetryState::DueAt(due) if due <= now)
            && *phase != Phase::Ended
            && !pod.terminating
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
            let mark = || {
                Removal::new(
                    Write::MarkDisrupted { message: victim.message.clone(), failures: 0 },
                    now,
                )
            };
            let is_due = self.open.entry(target).or_insert_with(mark).is_due(info, now);
            // A placeholder is deleted for its gang's sake.
            let is_ours = matches!(info.phase, Phase::Bound { .. })
                && info.removal.is_none()
                && !victim.is_replaced();
            self.writes
                .line_up(&target, if is_ours && is_due { Sign::Added } else { Sign::Removed });
            if info.pod.terminating {
                self.disruptions.depart(*key, out);
            } else if is_ours {
                self.disruptions.add(*key, &info.pod);
            }
        } else {
            self.end(target, out);
        }
        let target = Target::OfGang(Reverse(*key));
        let Some((info, reason)) = new.as_ref().and_then(|it| Some((it, it.removal.as_ref()?)))
        else {
            return self.end(target, out);
        };
        let write = match reason {
            RemovalReason::UnwantedPlaceholder => Write::Delete,
            RemovalReason::GangFailed(why) => Write::Fail(why.clone()),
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

    /// Sends the write whose turn it is. Returns whether the pod is to be reconciled.
    pub fn write(
        &mut self,
        target: Target,
        info: Option<&PodInfo>,
        out: &mut Outbox,
    ) -> Checked<bool> {
        self.writes.line_up(&target, Sign::Removed);
        let due =
            self.open.get_mut(&target).zip(info).filter(|(it, info)| it.is_due(info, out.now()));
        // A victim is in line exactly while its write is due. A gang's pod may have gone since it joined.
        let (removal, PodInfo { pod, .. }) = match (target, due) {
            (Target::OfGang(_), None) => return Ok(false),
            (_, due) => due.or_bug()?,
        };
        let (attempt, pod) = (self.writes.launch(&pod.uid), pod.reference());
        removal.state = RetryState::Sent { serial: attempt.serial };
        out.push(match removal.write.clone() {
            Write::MarkDisrupted { message, .. } => Effect::MarkDisrupted { attempt, pod, message },
            Write::Delete => Effect::DeletePod { attempt, pod },
            Write::Fail(message) => Effect::FailPod { attempt, pod, message },
        });
        Ok(matches!(target, Target::OfGang(_)))
    }

    /// Chooses the next write, and when it is due. Returns the pod if it is to be reconciled.
    pub fn answered<'a>(
        &mut self,
        attempt: &Attempt,
        outcome: WriteOutcome,
        info: Option<&'a PodInfo>,
        out: &mut Outbox,
    ) -> Option<&'a PodInfo> {
        self.writes.answered(attempt);
        let (info, sent) = (info?, RetryState::Sent { serial: attempt.serial });
        let targets = [Target::Victim(info.key), Target::OfGang(Reverse(info.key))];
        let target =
            targets.into_iter().find(|it| self.open.get(it).is_some_and(|it| it.state == sent))?;
        let (Removal { write, state, backoff }, pod) =
            (self.open.get_mut(&target)?, info.pod.reference());
        let mut warn_of_eviction = |what: String| {
            out.warn(format_args!("the eviction of pod {pod} {}", Text::message(what)))
        };
        let delay = match (&mut *write, outcome) {
            (Write::MarkDisrupted { failures, .. }, WriteOutcome::Failed(_))
                if *failures + 1 < MOST_MARKS =>
            {
                *failures += 1;
                backoff.next_delay()
            }
            (Write::MarkDisrupted { .. }, outcome) => {
                if let WriteOutcome::Failed(cause) = outcome {
                    warn_of_eviction(format!("goes on without its condition: {cause}"));
                }
                (*write, *backoff) = (Write::Delete, Backoff::default());
                Duration::ZERO
            }
            // Only the watch ends a removal, and it should long before this.
            (_, WriteOutcome::Written) => Backoff::LONGEST,
            (_, WriteOutcome::Failed(cause)) => {
                match target {
                    _ if backoff.has_begun() => {}
                    Target::Victim(_) => {
                        warn_of_eviction(format!("failed, and is being retried: {cause}"))
                    }
                    Target::OfGang(_) => out.warn(format_args!(
                        "pod {pod} cannot be removed from its gang yet: {}",
                        Text::message(cause)
                    )),
                }
                backoff.next_delay()
            }
        };
        *state = RetryState::DueAt(out.now() + delay);
        out.at(out.now() + delay, Task::Pod(info.key));
        matches!(target, Target::OfGang(_)).then_some(info)
    }

    fn end(&mut self, target: Target, out: &mut Outbox) {
        if let (Some(_), Target::Victim(key)) = (self.open.remove(&target), target) {
            self.writes.line_up(&target, Sign::Removed);
            self.disruptions.depart(key, out);
        }
    }
}
