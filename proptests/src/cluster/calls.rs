//! The scheduler's calls to the API server, from sending to answer, and the writes that outlive their callers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::{Instant, NodeName, Placeholder, PodRef, PodUid};
use alicorn_core::{Attempt, BindOutcome, Event, ReadOutcome, VolumeWrite, WriteOutcome};

use super::ApiServer;
use crate::history::Fate;
use crate::journal::{Journal, Situation};

/// No write lands later than this after it was sent.
const SERVER_LIMIT: Duration = Duration::from_secs(34);

#[derive(Clone, Debug)]
pub(crate) enum Call {
    Bind(PodRef, NodeName),
    Read(PodRef),
    Write(Arc<VolumeWrite>),
    MarkDisrupted,
    Delete(PodRef),
    Fail(PodRef),
    Create(Arc<Placeholder>),
}

#[derive(Debug)]
struct Sent {
    call: Call,
    at: Instant,
    /// `None` once the process that sent it has died.
    attempt: Option<Attempt>,
}

#[derive(Debug, Default)]
pub(crate) struct Calls {
    travelling: VecDeque<Sent>,
    /// Writes whose callers have given up, and when they will land.
    late: Vec<(Instant, Sent)>,
    pub answers: VecDeque<Event>,
    pub fates: VecDeque<Fate>,
    /// How many have been sent in all.
    pub count: u64,
}

impl Calls {
    pub fn send(&mut self, attempt: Attempt, call: Call, now: Instant) {
        self.count += 1;
        self.travelling.push_back(Sent { call, at: now, attempt: Some(attempt) });
    }

    pub fn is_idle(&self) -> bool {
        self.travelling.is_empty()
    }

    pub fn overtake(&mut self) {
        self.travelling.rotate_left(self.travelling.len().min(1));
    }

    pub fn lose_caller(&mut self) {
        self.answers.clear();
        let late = self.late.iter_mut().map(|(_, sent)| sent);
        self.travelling.iter_mut().chain(late).for_each(|sent| sent.attempt = None);
    }

    /// The nodes to which the living process's binds of this pod may yet take it.
    pub fn destinations(&self, uid: &PodUid) -> impl Iterator<Item = &NodeName> {
        let all = self.travelling.iter().chain(self.late.iter().map(|(_, sent)| sent));
        all.filter_map(move |sent| match &sent.call {
            Call::Bind(pod, node) if pod.uid == *uid && sent.attempt.is_some() => Some(node),
            _ => None,
        })
    }

    /// The first call reaches the server, and meets the next fate if there is one.
    pub fn arrive(&mut self, api: &mut ApiServer, journal: &mut Journal) {
        let Some(sent) = self.travelling.pop_front() else { return };
        let fate = self.fates.pop_front();
        let answer = match (fate, &sent.call) {
            (None, _) => serve(&sent, api, journal),
            (Some(Fate::Refused), Call::Bind(..)) => sent.attempt.clone().map(|attempt| {
                Event::BindAnswered { attempt, outcome: BindOutcome::Refused("throttled".into()) }
            }),
            (Some(Fate::Unanswered), Call::Bind(..)) => {
                journal.reach(Situation::BindLandsUnanswered);
                serve(&sent, api, journal);
                time_out(&sent)
            }
            (Some(Fate::Unanswered), Call::Write(_)) => {
                journal.reach(Situation::VolumeWriteLandsUnanswered);
                serve(&sent, api, journal);
                time_out(&sent)
            }
            (Some(Fate::Unanswered), Call::Delete(_) | Call::Fail(_) | Call::Create(_)) => {
                serve(&sent, api, journal);
                time_out(&sent)
            }
            (Some(_), _) => time_out(&sent),
        };
        self.answers.extend(answer);
        let is_mark = matches!(sent.call, Call::MarkDisrupted);
        journal.reach_if(is_mark && fate.is_some(), Situation::VictimsConditionFails);
        if let Some(Fate::Late { seconds }) = fate
            && !matches!(sent.call, Call::Read(_) | Call::MarkDisrupted)
        {
            self.late.push((sent.at + Duration::from_secs(seconds.into()).min(SERVER_LIMIT), sent));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let limits = self.travelling.iter().map(|sent| sent.at + SERVER_LIMIT);
        limits.chain(self.late.iter().map(|(lands, _)| *lands)).min()
    }

    /// Lands the late writes that are due, and gives up on calls that have travelled too long.
    pub fn pass_time(&mut self, now: Instant, api: &mut ApiServer, journal: &mut Journal) {
        for (_, sent) in self.late.extract_if(.., |(lands, _)| *lands <= now) {
            journal.reach_if(matches!(sent.call, Call::Bind(..)), Situation::BindLandsLate);
            journal.reach_if(matches!(sent.call, Call::Delete(_)), Situation::DeleteLandsLate);
            journal.reach_if(matches!(sent.call, Call::Create(_)), Situation::CreationLandsLate);
            serve(&sent, api, journal);
        }
        self.travelling.retain(|sent| {
            let is_overdue = sent.at + SERVER_LIMIT <= now;
            self.answers.extend(is_overdue.then(|| time_out(sent)).flatten());
            !is_overdue
        });
    }
}

fn serve(sent: &Sent, api: &mut ApiServer, journal: &mut Journal) -> Option<Event> {
    match &sent.call {
        Call::Bind(pod, node) => {
            let outcome = api.bind(pod, node, journal);
            journal.note(|| {
                format!("  the server handles the bind of {} to {node}: {outcome:?}", pod.uid)
            });
            let is_posthumous = sent.attempt.is_none() && outcome == BindOutcome::Assigned;
            journal.reach_if(is_posthumous, Situation::BindOutlivesItsProcess);
            Some(Event::BindAnswered { attempt: sent.attempt.clone()?, outcome })
        }
        Call::Write(write) => {
            let outcome = api.write(write, journal);
            journal.note(|| format!("  the server handles {write:?}: {outcome:?}"));
            Some(Event::WriteAnswered { attempt: sent.attempt.clone()?, outcome })
        }
        Call::MarkDisrupted => Some(Event::EvictionAnswered {
            attempt: sent.attempt.clone()?,
            outcome: WriteOutcome::Written,
        }),
        Call::Delete(pod) => {
            let outcome = api.evict(pod, journal);
            journal.note(|| format!("  the server handles the delete of {}", pod.uid));
            Some(Event::EvictionAnswered { attempt: sent.attempt.clone()?, outcome })
        }
        Call::Fail(pod) => {
            let outcome = api.fail(pod, journal);
            Some(Event::EvictionAnswered { attempt: sent.attempt.clone()?, outcome })
        }
        Call::Create(placeholder) => {
            let outcome = api.create_placeholder(placeholder, journal);
            journal.note(|| format!("  the server handles the creation of {}", placeholder.name));
            let attempt = sent.attempt.clone()?;
            Some(match outcome {
                Ok(outcome) => Event::CreationAnswered { attempt, outcome },
                Err(holder) => Event::PlaceholderNameTaken { attempt, holder },
            })
        }
        Call::Read(pod) => {
            Some(Event::ReadAnswered { attempt: sent.attempt.clone()?, outcome: api.read(pod) })
        }
    }
}

fn time_out(sent: &Sent) -> Option<Event> {
    let (attempt, cause) = (sent.attempt.clone()?, "timed out".into());
    Some(match sent.call {
        Call::Bind(..) => Event::BindAnswered { attempt, outcome: BindOutcome::Unknown(cause) },
        Call::Write(_) => Event::WriteAnswered { attempt, outcome: WriteOutcome::Failed(cause) },
        Call::Create(_) => {
            Event::CreationAnswered { attempt, outcome: WriteOutcome::Failed(cause) }
        }
        Call::MarkDisrupted | Call::Delete(_) | Call::Fail(_) => {
            Event::EvictionAnswered { attempt, outcome: WriteOutcome::Failed(cause) }
        }
        Call::Read(_) => Event::ReadAnswered { attempt, outcome: ReadOutcome::Failed(cause) },
    })
}
