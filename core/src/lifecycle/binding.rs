//! Binds: who is next, and what each outcome proves.

use std::time::Duration;

use im::{OrdMap, OrdSet};

use super::backoff::Backoff;
use super::phase::Phase;
use super::pods::{Entry, PodKey};
use super::{Lifecycle, Readiness};
use crate::effect::Effect;
use crate::event::{Attempt, BindOutcome, ReadOutcome};
use crate::model::{Instant, Text};

/// The API server gives up on a write after 34 s. With a margin, a read after this long shows whether it landed.
const SETTLING_TIME: Duration = Duration::from_secs(40);
/// Each unknown outcome puts off the settling, so a server that always answers 500 must not be asked for ever.
const MOST_UNKNOWNS: u32 = 4;

#[derive(Clone, Default)]
pub(super) struct Binds {
    line: OrdMap<Ticket, PodKey>,
    /// By serial number. A request counts until it is answered, even if its pod is gone.
    in_flight: OrdSet<u64>,
    serials: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

#[derive(Clone, PartialEq)]
pub(super) enum Progress {
    Sent {
        serial: u64,
        doubt: Option<Doubt>,
    },
    /// The server has the pod on a node. Only the watch ends this; time does not.
    Assigned,
    Pausing {
        doubt: Doubt,
        until: Instant,
    },
    /// In line to be sent again or, once the doubt can be settled, to be read.
    Due {
        doubt: Doubt,
        ticket: Ticket,
    },
    Reading {
        serial: u64,
        doubt: Doubt,
    },
}

/// An earlier bind may have landed, or may yet.
#[derive(Clone, PartialEq)]
pub(super) struct Doubt {
    settles: Instant,
    unknowns: u32,
    backoff: Backoff,
    pub cause: Text,
}

impl Doubt {
    fn renewed(earlier: Option<Self>, now: Instant, cause: Text) -> Self {
        let (unknowns, backoff) =
            earlier.map(|doubt| (doubt.unknowns, doubt.backoff)).unwrap_or_default();
        Self { settles: now + SETTLING_TIME, unknowns: unknowns + 1, backoff, cause }
    }

    fn pause(mut self, now: Instant) -> Progress {
        let retry = now + self.backoff.next_delay();
        let until = match self.settles {
            settles if settles <= now => retry,
            settles if self.unknowns >= MOST_UNKNOWNS => settles,
            settles => retry.min(settles),
        };
        Progress::Pausing { doubt: self, until }
    }
}

impl Binds {
    pub fn is_empty(&self) -> bool {
        self.line.is_empty() && self.in_flight.is_empty()
    }

    pub fn has_line(&self) -> bool {
        !self.line.is_empty()
    }

    pub fn next_ticket(&mut self) -> Ticket {
        self.serials += 1;
        Ticket(self.serials)
    }

    pub fn join_line(&mut self, ticket: Ticket, key: PodKey) {
        self.line.insert(ticket, key);
    }

    pub fn leave_line(&mut self, ticket: Ticket) {
        self.line.remove(&ticket);
    }

    pub fn resume(&mut self, progress: Progress, now: Instant) -> Progress {
        match progress {
            Progress::Pausing { doubt, until } if until <= now => {
                Progress::Due { doubt, ticket: self.next_ticket() }
            }
            progress => progress,
        }
    }

    fn launch(&mut self, entry: &Entry) -> Attempt {
        self.serials += 1;
        self.in_flight.insert(self.serials);
        Attempt { pod: entry.pod.uid.clone(), serial: self.serials }
    }
}

impl Lifecycle {
    pub(super) fn may_dispatch(&self) -> bool {
        self.binds.has_line()
            && self.binds.in_flight.len() < self.limits.binds_in_flight
            && self.readiness() == Readiness::Ready
    }

    /// Serves the first pod in line. Whatever it waited for, it is held against the cluster as that looks now.
    pub(super) fn dispatch(&mut self) {
        let Some(&(_, key)) = self.binds.line.get_min() else { return };
        let Some(mut entry) = self.pods.get(key).cloned() else { return };
        let (class, node, doubt) = match entry.phase.clone() {
            Phase::Allocated { class, node, .. } => (class, node, None),
            Phase::Binding { class, node, progress: Progress::Due { doubt, .. } } => {
                (class, node, Some(doubt))
            }
            _ => return,
        };
        let refusal = self
            .unready_claims(&entry.pod)
            .or_else(|| self.cluster.refusal_of_assumed(&entry.pod, class, &node));
        let progress = match (doubt, refusal) {
            (Some(doubt), _) if doubt.settles <= self.now => {
                let attempt = self.binds.launch(&entry);
                self.outbox
                    .push(Effect::ReadPod { attempt: attempt.clone(), pod: entry.pod.reference() });
                Progress::Reading { serial: attempt.serial, doubt }
            }
            (None, Some(refusal)) => return self.hand_back(key, entry, &node, refusal),
            (Some(doubt), Some(_)) => Progress::Pausing { until: doubt.settles, doubt },
            (Some(doubt), None) if self.evictions.has(key) || entry.dismissal.is_some() => {
                Progress::Pausing { until: doubt.settles, doubt }
            }
            (doubt, None) => {
                let attempt = self.binds.launch(&entry);
                self.outbox.push(Effect::Bind {
                    attempt: attempt.clone(),
                    pod: entry.pod.reference(),
                    node: node.clone(),
                });
                entry.reported.supersede();
                Progress::Sent { serial: attempt.serial, doubt }
            }
        };
        entry.phase = Phase::Binding { class, node, progress };
        self.settle(key, entry);
    }

    pub(super) fn bind_answered(&mut self, attempt: &Attempt, outcome: BindOutcome) {
        let Some((key, entry, Progress::Sent { doubt, .. })) = self.awaiting(attempt) else {
            return;
        };
        let progress = match (outcome, doubt) {
            (BindOutcome::Assigned, _) => Progress::Assigned,
            (BindOutcome::Refused(cause), None) => {
                return self.back_off(
                    key,
                    entry,
                    Text::message(format_args!("the bind was refused: {cause}")),
                );
            }
            // This refusal says nothing about the earlier attempt.
            (BindOutcome::Refused(_), Some(doubt)) => doubt.pause(self.now),
            (BindOutcome::Unknown(cause), doubt) => {
                Doubt::renewed(doubt, self.now, cause).pause(self.now)
            }
        };
        self.proceed(key, entry, progress);
    }

    pub(super) fn read_answered(&mut self, attempt: &Attempt, outcome: ReadOutcome) {
        let Some((key, entry, Progress::Reading { doubt, .. })) = self.awaiting(attempt) else {
            return;
        };
        match outcome {
            ReadOutcome::Assigned => self.proceed(key, entry, Progress::Assigned),
            ReadOutcome::Failed(_) => self.proceed(key, entry, doubt.pause(self.now)),
            ReadOutcome::Unassigned | ReadOutcome::Gone => {
                self.back_off(
                    key,
                    entry,
                    Text::message(format_args!("the bind failed: {}", doubt.cause)),
                );
            }
        }
    }

    /// The pod that waits for this very answer, if it still does.
    fn awaiting(&mut self, attempt: &Attempt) -> Option<(PodKey, Entry, Progress)> {
        self.binds.in_flight.remove(&attempt.serial);
        let (key, entry) = self.pods.find(&attempt.pod)?;
        match &entry.phase {
            Phase::Binding {
                progress:
                    progress @ (Progress::Sent { serial, .. } | Progress::Reading { serial, .. }),
                ..
            } if *serial == attempt.serial => Some((key, entry.clone(), progress.clone())),
            _ => None,
        }
    }

    fn proceed(&mut self, key: PodKey, mut entry: Entry, next: Progress) {
        if let Phase::Binding { progress, .. } = &mut entry.phase {
            *progress = next;
        }
        self.settle(key, entry);
    }
}
