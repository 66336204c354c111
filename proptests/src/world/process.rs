//! One life of the scheduler: events in, checks, effects out.

use std::mem;

use alicorn_core::invariants::{Checker, EngineUnit, Invariant, step_observed};
use alicorn_core::model::{Instant, PodRef};
use alicorn_core::si::{Reply, Termination};
use alicorn_core::{Effect, Event, EventReason, Limits, State, step};

use super::witness::Witness;
use super::{Rigour, World, story};
use crate::cluster::Call;
use crate::failure::{Failure, Property, Verdict, demand};
use crate::history::{EngineMode, Setup};
use crate::journal::Situation;
use crate::oracle::{self, Decision, Referee};

pub(super) struct Process {
    pub state: State,
    /// Takes the place of `state` during a step. A clone would do, but then every step would copy what it changes.
    stand_in: Option<State>,
    checker: Checker,
    pub witness: Witness,
    /// The time of the last tick.
    pub clock: Option<Instant>,
    pub is_leading: bool,
    pub is_shutting_down: bool,
    /// Of the built-in engine.
    referee: Referee,
}

impl Process {
    pub fn new(setup: Setup) -> Self {
        let mut state = match setup.engine {
            EngineMode::BuiltIn => State::new(),
            EngineMode::Remote | EngineMode::Adversarial => State::with_remote_engine(),
        };
        if let Some((work, binds)) = setup.limits {
            state = state.with_limits(Limits::new(work.into(), binds.into()));
        }
        Self {
            stand_in: None,
            state,
            checker: Checker::new(),
            witness: Witness::default(),
            clock: None,
            is_leading: false,
            is_shutting_down: false,
            referee: Referee::default(),
        }
    }
}

impl World {
    /// Sends a tick first if the clock has moved.
    pub(super) fn send(&mut self, event: Event) -> Verdict {
        match event {
            Event::Tick(now) => self.process.clock = Some(now),
            _ => self.catch_up()?,
        }
        self.step(event)
    }

    /// Sends the tick that is owed, if any. Its effects belong to the time before whatever happens next.
    pub(super) fn catch_up(&mut self) -> Verdict {
        if self.process.clock == Some(self.now) { Ok(()) } else { self.send(Event::Tick(self.now)) }
    }

    fn step(&mut self, event: Event) -> Verdict {
        let (number, now) = (self.journal.stats.steps + 1, self.now);
        self.journal.note(|| story::describe_step(number, now, &event));
        if self.rigour == Rigour::Checked {
            self.witness_event(&event);
            self.witness_volumes(&event);
        }
        let Self { process, regime, journal, rigour, .. } = self;
        match event {
            Event::Lead | Event::Follow => process.referee = Referee::default(),
            Event::Configured(_) => process.referee.change_plan(),
            _ => {}
        }
        let stand_in = process.stand_in.take().unwrap_or_else(|| process.state.clone());
        let (state, mut verdict) = (mem::replace(&mut process.state, stand_in), Ok(()));
        let mut judge = |EngineUnit { before, after: state, replies, .. }: EngineUnit<'_>| {
            let Some(after) = state.engine().filter(|_| verdict.is_ok()) else { return };
            replies.iter().for_each(|reply| process.referee.hear(reply));
            let preempts = |it: &Reply| matches!(it, Reply::Released(it) if it.termination == Termination::Preempted);
            journal.reach_if(replies.iter().any(preempts), Situation::BuiltInEnginePreempts);
            let places = replies.iter().any(|it| matches!(it, Reply::Placed { .. }));
            journal.reach_if(
                places && process.is_shutting_down,
                Situation::PodIsPlacedDuringAShutdown,
            );
            verdict = process.referee.judge(
                &Decision { before, after, replies, now },
                regime,
                &mut state.fit(),
                journal,
            );
        };
        let (state, effects) = match rigour {
            Rigour::Checked => step_observed(state, event.clone(), &mut judge),
            Rigour::Unchecked => step(state, event.clone()),
        };
        process.stand_in = Some(mem::replace(&mut process.state, state));

        journal.count_step(&effects);
        effects.iter().for_each(|effect| journal.note(|| story::describe_effect(effect)));
        if *rigour == Rigour::Checked {
            verdict?;
            process.checker.check(&event, &process.state, &effects)?;
        }
        if let Some(connection) = &mut self.connection {
            connection.nudge();
        }
        effects.into_iter().try_for_each(|effect| self.perform(effect))
    }

    fn perform(&mut self, effect: Effect) -> Verdict {
        match effect {
            Effect::Bind { attempt, pod, node } => {
                self.check_write(&pod)?;
                let elsewhere = self.calls.destinations(&pod.uid).find(|other| **other != node);
                demand!(
                    elsewhere.is_none(),
                    Invariant::UnknownIsNotFailed,
                    "{} is sent to {node} while its bind to {elsewhere:?} may yet land",
                    pod.uid
                );
                self.journal.stats.binds += 1;
                self.calls.send(attempt, Call::Bind(pod, node), self.now);
            }
            Effect::ReadPod { attempt, pod } => self.calls.send(attempt, Call::Read(pod), self.now),
            Effect::WriteVolume { attempt, write } => {
                self.calls.send(attempt, Call::Write(write), self.now)
            }
            Effect::MarkDisrupted { attempt, pod, .. } => {
                self.check_write(&pod)?;
                self.process.witness.victims.insert(pod.uid);
                self.calls.send(attempt, Call::MarkDisrupted, self.now);
            }
            Effect::DeletePod { attempt, pod } => {
                self.check_write(&pod)?;
                self.calls.send(attempt, Call::Delete(pod), self.now);
            }
            Effect::FailPod { attempt, pod, .. } => {
                self.check_write(&pod)?;
                self.calls.send(attempt, Call::Fail(pod), self.now);
            }
            Effect::CreatePlaceholder { attempt, placeholder } => {
                self.calls.send(attempt, Call::Create(placeholder), self.now)
            }
            Effect::Announce { reason: EventReason::GangReservationComplete, .. } => {
                self.journal.reach(Situation::GangBecomesWhole)
            }
            Effect::Announce { reason: EventReason::GangSchedulingFailed, .. } => {
                self.journal.reach(Situation::SoftGangTimesOut)
            }
            Effect::Announce { pod, reason: EventReason::PlaceholderTimeOut, message }
                if self.rigour == Rigour::Checked
                    && message.as_str().ends_with("its pods fail") =>
            {
                let state = &self.process.state;
                let own = state.pod(&pod.uid).and_then(|pod| pod.submission.as_ref());
                if let Some((engine, own)) = state.engine().zip(own) {
                    oracle::check_failure(engine, &own.application, self.now, &mut self.journal)?;
                }
            }
            Effect::MarkUnscheduled { pod, reason, message } => {
                let gave_up = message.as_str().starts_with("gave up after");
                self.journal.reach_if(gave_up, Situation::WaitForClaimsTimesOut);
                self.check_write(&pod)?;
                self.api.marks.insert(pod.uid.clone(), reason);
                self.api.save(&pod);
            }
            Effect::Save { pod, state } => {
                self.check_write(&pod)?;
                self.api.to_save.insert(pod.uid.clone(), state);
                self.api.save(&pod);
            }
            Effect::Nominate { pod, .. } => self.check_write(&pod)?,
            // A release build warns where a test build would panic.
            Effect::Warn(message) if message.as_str().starts_with("a bug in Alicorn") => {
                return Err(Failure::new(Property::NothingPanics, message.to_string()));
            }
            Effect::Announce { .. } | Effect::Warn(_) | Effect::PodGroupTimedOut(_) => {}
            Effect::Engine(request) => match &mut self.connection {
                Some(connection) => connection.send(request),
                None => {
                    return Err(Failure::new(
                        Invariant::ParentsFirst,
                        format!("no engine is there for {request:?}"),
                    ));
                }
            },
            other => {
                return Err(Failure::new(
                    Property::WorldIsSound,
                    format!("{other:?} is not simulated"),
                ));
            }
        }
        Ok(())
    }

    fn check_write(&self, target: &PodRef) -> Verdict {
        let is_leading = self.process.is_leading;
        demand!(
            is_leading,
            Invariant::NoBindFromAPartialPicture,
            "a follower writes to {}",
            target.uid
        );
        let is_ours = self.api.past_pods.iter().any(|pod| {
            pod.uid == target.uid && pod.submission.is_some() && pod.reference() == *target
        });
        demand!(is_ours, Invariant::WritesNameAUid, "{target:?} was never a pod of ours");
        Ok(())
    }
}
