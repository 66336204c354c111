//! The named catalogue of invariants, and a checker for those that hold after every step.
//!
//! The checker keeps its own plain record of the events and effects, and recomputes from that. It never calls the logic
//! that it checks. The invariants that hold once faults stop need the whole cluster, so the simulation judges them.

mod application_states;
mod audit;
mod binds;
mod catalogue;
mod devices;
mod engine_totals;
mod filters;
mod gangs;
mod health;
mod pod_groups;
mod record;
pub mod reference;
mod reference_volumes;
mod victims;
mod volumes;
mod wire;

use std::fmt;

use crate::effect::{Effect, Effects, EventReason};
use crate::event::Event;
pub use crate::scheduler::{EngineUnit, step_observed};
use crate::scheduler::{State, step};
use crate::si::Request;
use binds::Binds;
pub use catalogue::Invariant;
use gangs::Gangs;
use pod_groups::PodGroups;
use record::Record;
use victims::Victims;
use wire::Wire;

/// A cluster of up to this many objects is audited in full after every step, and one of twice that after every second.
const OBJECTS_PER_STEP: usize = 64;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
    /// Counted from 1. In a large cluster this can be a step before the one that was just checked.
    pub step: u64,
    pub event: Box<Event>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.invariant, self.detail)
    }
}

impl std::error::Error for Violation {}

type Verdict = Result<(), (Invariant, String)>;

/// Returns from the function with a broken invariant unless the condition holds.
macro_rules! require {
    ($condition:expr, $invariant:ident, $($detail:tt)+) => {
        if !$condition {
            return Err(($crate::invariants::Invariant::$invariant, format!($($detail)+)));
        }
    };
}
use require;

/// Follows one process from its first event.
///
/// Each effect is judged in the step that emits it. An audit of the whole state visits every object, so in a large
/// cluster audits are spaced out, and one that fails goes back over the steps since the last to find the first bad one.
#[derive(Default)]
pub struct Checker {
    witness: Witness,
    unaudited: Option<Stretch>,
}

/// The steps since the last audit, with all that is needed to run them again.
struct Stretch {
    witness: Witness,
    state: State,
    events: Vec<Event>,
}

#[derive(Clone, Default)]
struct Witness {
    steps: u64,
    record: Record,
    binds: Binds,
    wire: Wire,
    victims: Victims,
    gangs: Gangs,
    pod_groups: PodGroups,
    /// The state before the step, kept only while pods are assumed that no bind has been sent for.
    before: Option<State>,
}

impl Checker {
    pub fn new() -> Self {
        Self::default()
    }

    /// To be called after every step, with its event and what it returned.
    pub fn check(
        &mut self,
        event: &Event,
        state: &State,
        effects: &Effects,
    ) -> Result<(), Violation> {
        self.witness.follow(event, state, effects)?;
        let spacing = self.witness.record.size() / OBJECTS_PER_STEP;
        match &mut self.unaudited {
            Some(stretch) => {
                stretch.events.push(event.clone());
                if stretch.events.len() <= spacing {
                    return Ok(());
                }
                self.catch_up(state)?;
            }
            None => self.witness.audit(event, state)?,
        }
        if spacing > 0 {
            self.unaudited = Some(Stretch {
                witness: self.witness.clone(),
                state: state.clone(),
                events: Vec::new(),
            });
        }
        Ok(())
    }

    /// The invariants that a run which ends in this state could have been found to break.
    pub(crate) fn judged(&self, state: &State) -> Vec<Invariant> {
        use Invariant::*;
        let mut judged = vec![
            TerminatedOrphanIsNeverAdopted,
            CountedOnce,
            NoStaleNode,
            NoBindFromAPartialPicture,
            EveryBindFits,
            AssumptionsAreExact,
            UnknownIsNotFailed,
            WritesNameAUid,
            TotalsAddUp,
            NoVolumeIsPromisedTwice,
            OnlyVictimsAreEvicted,
            GangsStartWhole,
            SlotsAreHeldOnce,
            NothingStartsAtShutdown,
            NoDeviceIsPromisedTwice,
            BoundClaimsAreReady,
        ];
        // What is said to the built-in engine never leaves the step.
        judged.extend(
            [ParentsFirst, VictimsKeepTheirRoom].iter().filter(|_| state.engine().is_none()),
        );
        judged.extend(state.engine().map(|_| ApplicationStatesAreTrue));
        judged.extend((self.witness.record.size() < OBJECTS_PER_STEP).then_some(FiltersAgree));
        judged
    }

    /// Audits the state after the latest step, if that was put off. To be called after the last.
    pub fn catch_up(&mut self, state: &State) -> Result<(), Violation> {
        let Some(Stretch { mut witness, state: mut earlier, events }) = self.unaudited.take()
        else {
            return Ok(());
        };
        let Some(Err(latest)) = events.last().map(|event| self.witness.audit(event, state)) else {
            return Ok(());
        };
        for event in events {
            let effects;
            (earlier, effects) = step(earlier, event.clone());
            witness.follow(&event, &earlier, &effects)?;
            witness.audit(&event, &earlier)?;
        }
        Err(latest)
    }
}

impl Witness {
    fn follow(&mut self, event: &Event, state: &State, effects: &Effects) -> Result<(), Violation> {
        self.steps += 1;
        self.record.note(event);
        self.binds.note(event, &self.record);
        self.wire.note(event);
        self.victims.note(event, &self.wire);
        self.gangs.note(event, &self.record, &self.binds);
        self.gangs.note_held_room(state, self.record.now);
        self.pod_groups.note(event, &self.binds, self.before.as_ref(), state, effects);
        let judged =
            effects.iter().try_for_each(|effect| self.judge(effect, event, state, effects));
        self.record.note_pruning(state);
        if !state.is_busy() {
            self.gangs.forget(event, &self.record);
            self.pod_groups.forget(event, &self.record);
        }
        self.before = state.lifecycle.has_pods_in_line().then(|| state.clone());
        judged.map_err(|broken| self.violation(event, broken))
    }

    fn judge(&mut self, effect: &Effect, event: &Event, state: &State, all: &[Effect]) -> Verdict {
        let is_report = matches!(
            effect,
            Effect::MarkUnscheduled { .. }
                | Effect::Nominate { .. }
                | Effect::Save { .. }
                | Effect::Announce { .. }
                | Effect::Warn(_)
                | Effect::PodGroupTimedOut(_)
                | Effect::SetPodGroupStatus { .. }
                | Effect::Engine(_)
        );
        require!(
            is_report || !self.record.is_shutting_down,
            NothingStartsAtShutdown,
            "{effect:?} is sent during a shutdown"
        );
        match effect {
            Effect::Bind { attempt, pod, node } => {
                self.record.check_picture()?;
                require!(
                    state.engine().is_some() || self.wire.is_connected(),
                    NoBindFromAPartialPicture,
                    "{pod} is bound with no engine"
                );
                self.victims.check_bind(pod)?;
                if let Some(pod) =
                    self.record.pods.get(&pod.uid).filter(|_| self.binds.node(&pod.uid).is_none())
                {
                    self.gangs.check_bind(pod, &self.record)?;
                    self.pod_groups.check_bind(pod)?;
                }
                let perhaps =
                    || binds::assumed(self.before.as_ref(), event, state, all, &self.record);
                self.binds.bind(attempt, pod, node, &self.record, perhaps)
            }
            Effect::ReadPod { attempt, pod } => {
                self.binds.read(attempt, &self.record);
                self.record.check_target(pod)
            }
            Effect::WriteVolume { attempt, write } => {
                volumes::check_write(attempt, write, &self.record)
            }
            Effect::WriteClaim(write) => devices::check_write(write, &self.record),
            Effect::CreatePlaceholder { placeholder, .. } => {
                self.gangs.check_creation(placeholder, &self.record)
            }
            Effect::FailPod { pod, .. } => self.gangs.check_failure(pod, &self.record, &self.binds),
            Effect::DeletePod { pod, .. }
                if let Event::PlaceholderNameTaken { holder, .. } = event
                    && holder.reference() == *pod
                    // A placeholder that the watch shows may go for other reasons in the same step.
                    && (holder.finished || !self.record.pods.get(&pod.uid).is_some_and(|it| it.is_placeholder())) =>
            {
                let is_finished = holder.is_placeholder() && holder.finished;
                require!(
                    is_finished,
                    OnlyVictimsAreEvicted,
                    "{pod} is deleted for its name, and is no finished placeholder"
                );
                self.record.check_picture()
            }
            Effect::DeletePod { pod, .. }
                if self.record.pods.get(&pod.uid).is_some_and(|pod| pod.is_placeholder()) =>
            {
                self.record.check_picture().and_then(|()| self.record.check_target(pod))
            }
            Effect::MarkDisrupted { attempt, pod, .. } | Effect::DeletePod { attempt, pod } => {
                self.victims.check_write(attempt, pod, state, &self.record)
            }
            Effect::MarkUnscheduled { pod, .. }
            | Effect::Nominate { pod, .. }
            | Effect::Save { pod, .. } => {
                let is_bound = self.record.pods.get(&pod.uid).is_some_and(|pod| pod.node.is_some());
                require!(
                    !is_bound,
                    WritesNameAUid,
                    "{pod} is marked unscheduled, though it has a node"
                );
                self.record.check_target(pod)
            }
            Effect::Announce { pod, reason: EventReason::TaskCompleted, .. } => {
                self.record.check_ended(pod)
            }
            Effect::Announce { pod, .. } => self.record.check_target(pod),
            Effect::Warn(_) | Effect::PodGroupTimedOut(_) | Effect::SetPodGroupStatus { .. } => {
                Ok(())
            }
            Effect::Engine(request) => {
                if let Request::Release(release) = request {
                    self.victims.release(release, &self.record, &self.binds)?;
                }
                self.wire.judge(request, &self.record)
            }
        }
    }

    fn audit(&self, event: &Event, state: &State) -> Result<(), Violation> {
        // The naive filters cost nodes times pods, so only a small cluster can afford them at every step.
        let compare_filters = || match self.record.size() < OBJECTS_PER_STEP {
            true => filters::check(state, &self.record, self.steps as usize),
            false => Ok(()),
        };
        let check_states = |engine| application_states::audit(engine, &self.gangs, self.record.now);
        audit::audit(state, &self.record, &self.binds, &self.wire)
            .and_then(|()| state.engine().map_or(Ok(()), check_states))
            .and_then(|()| compare_filters())
            .map_err(|broken| self.violation(event, broken))
    }

    fn violation(&self, event: &Event, (invariant, detail): (Invariant, String)) -> Violation {
        Violation { invariant, detail, step: self.steps, event: Box::new(event.clone()) }
    }
}
