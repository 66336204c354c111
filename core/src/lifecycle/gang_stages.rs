//! Moves a gang from stage to stage, by the pods that it has and the time.
//!
//! Time-outs are kept here and not in the engine, so that they hold with any engine and outlast its restarts. A new
//! process knows only the pods: a gang with a running member has been whole, and any other starts its wait afresh.

use std::sync::Arc;
use std::time::Duration;

use super::Lifecycle;
use super::agenda::{Group, Task};
use super::gangs::{Footing, Gang};
use super::phase::Phase;
use super::pods::{Entry, PodKey};
use crate::effect::{Effect, EventReason};
use crate::model::{ApplicationId, Instant, TaskGroups, Text};

/// How long placeholders wait for a further pod after the last member has ended, as in YuniKorn.
const LINGER: Duration = Duration::from_secs(30);
/// Long enough for an engine that does complete an unconfirmed swap to have said so.
const SWAP_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq)]
pub(super) enum Stage {
    /// No placeholders are wanted: there is no originator, or it cannot run.
    Idle { why: Option<Text> },
    /// Placeholders are created and placed. The time runs from when the first has a node.
    Reserving { plan: Arc<TaskGroups>, until: Option<Instant> },
    /// Members take the places of placeholders.
    Whole { plan: Arc<TaskGroups>, until: Instant, deserted_until: Option<Instant> },
    /// Members are ordinary pods.
    Open,
    /// A Hard gang has timed out. Once its members are dismissed, later ones make a new attempt.
    Failing { why: Text },
}

impl Default for Stage {
    fn default() -> Self {
        Self::Idle { why: None }
    }
}

impl Lifecycle {
    /// Does one thing that the gang needs. Whatever that changes brings it back here.
    pub(super) fn reconcile_gang(&mut self, id: &ApplicationId) {
        if !self.may_register() {
            return self.register(Task::Gang(id.clone()));
        }
        let Some(mut gang) = self.gangs.get(id).cloned() else { return };
        if let Some(submission) = self.originator(&gang).and_then(|it| it.pod.submission.as_ref()) {
            let run = submission.workload.clone().map(|it| (it, submission.run.clone()));
            self.workloads.attach(id, gang.run.as_ref(), run.as_ref());
            gang.run = run;
        }
        let stage = self.next_stage(id, &gang);
        if stage != gang.stage {
            self.announce_stage(id, &gang, &stage);
            gang.stage = stage;
            self.agenda.sweep(Group::InApplication(id.clone()));
            self.register(Task::Gang(id.clone()));
            self.register(Task::Application(id.clone()));
            return self.store_gang(id, gang);
        }
        self.order_placeholders(id, &mut gang);
        let unwanted = gang.unwanted();
        let is_due = |due: &mut Instant| *due <= self.now && gang.leaving == 0;
        let stranded = gang.ask_again_at.take_if(is_due).map(|_| gang.members.clone());
        self.store_gang(id, gang);
        if let Some((key, failure)) = unwanted {
            self.dismiss(key, failure);
        }
        stranded.into_iter().flatten().for_each(|key| self.ask_again(key));
    }

    /// Apache's core never places the ask of a swap that is not confirmed, and does not say which ask that is.
    pub(super) fn doubt_swap(&mut self, id: &ApplicationId) {
        if let Some(gang) = self.gangs.get_mut(id) {
            gang.ask_again_at = Some(self.now + SWAP_PATIENCE);
            self.register(Task::Gang(id.clone()));
        }
    }

    pub(super) fn originator(&self, gang: &Gang) -> Option<&Entry> {
        self.pods.get(gang.originator()?)
    }

    pub(super) fn tell_originator(&mut self, gang: &Gang, reason: EventReason, message: Text) {
        let pod = self.originator(gang).map(|entry| entry.pod.reference());
        self.outbox.extend(pod.map(|pod| Effect::Announce { pod, reason, message }));
    }

    fn next_stage(&self, id: &ApplicationId, gang: &Gang) -> Stage {
        let is_past = |due: Option<Instant>| due.is_some_and(|due| due <= self.now);
        let whole = |plan: Arc<TaskGroups>| Stage::Whole {
            until: self.now + plan.timeout,
            plan,
            deserted_until: None,
        };
        let is_deserted = gang.members.is_empty();
        let open = if is_deserted { Stage::default() } else { Stage::Open };
        let (plan, until) = match (&gang.stage, self.plan(gang)) {
            (Stage::Whole { plan, until, deserted_until }, _) => {
                let deserted_until =
                    is_deserted.then(|| deserted_until.unwrap_or(self.now + LINGER));
                let is_over = is_past(Some(*until)) || is_past(deserted_until);
                return match is_over || gang.footing().is_none() || self.has_ended(gang) {
                    true => open,
                    false => Stage::Whole { plan: plan.clone(), until: *until, deserted_until },
                };
            }
            (Stage::Open, _) => return open,
            (_, plan) if gang.has_started() => return plan.map_or(open, whole),
            (Stage::Failing { .. }, _) if !is_deserted => return gang.stage.clone(),
            (_, Err(why)) => return Stage::Idle { why },
            // A new originator may bring other task groups, with a time-out of their own.
            (Stage::Reserving { plan: old, until }, Ok(plan)) if *old == plan => (plan, *until),
            (_, Ok(plan)) => (plan, None),
        };
        if gang.fills(&plan, |slots| slots.bound) {
            return whole(plan);
        }
        let has_room = gang.footing().is_some_and(|footing| footing <= Footing::Placed);
        let until = until.or(has_room.then(|| self.now + plan.timeout));
        match is_past(until) || is_past(gang.round.hopeless_at(&plan)) {
            false => Stage::Reserving { plan, until },
            true if plan.is_hard => Stage::Failing { why: time_out(id, gang, &plan) },
            true => Stage::Open,
        }
    }

    /// The task groups to reserve room for, or why the members wait without that.
    pub(super) fn plan(&self, gang: &Gang) -> Result<Arc<TaskGroups>, Option<Text>> {
        let Entry { pod, phase, .. } = self.originator(gang).ok_or(None)?;
        let why = match &gang.run {
            Some((workload, _)) if self.has_ended(gang) => format!("{workload} has ended"),
            _ if !phase.needs_application() => {
                format!("pod {}, which declares the gang, cannot be scheduled yet", pod.reference())
            }
            _ => return pod.submission.as_ref().and_then(|it| it.task_groups.clone()).ok_or(None),
        };
        Err(Some(Text::message(why)))
    }

    fn has_ended(&self, gang: &Gang) -> bool {
        gang.run.as_ref().is_some_and(|(workload, run)| self.workloads.has_ended(workload, run))
    }

    fn announce_stage(&mut self, id: &ApplicationId, gang: &Gang, next: &Stage) {
        let (reason, message) = match (&gang.stage, next) {
            (Stage::Reserving { .. }, Stage::Whole { plan, .. }) if !gang.has_started() => (
                EventReason::GangReservationComplete,
                format!("all {} placeholders of application {id} are bound", plan.size()),
            ),
            (Stage::Reserving { plan, .. }, Stage::Open) if !gang.has_started() => (
                EventReason::GangSchedulingFailed,
                format!("{}; its pods are scheduled one by one", time_out(id, gang, plan)),
            ),
            (Stage::Whole { until, .. }, Stage::Open) if *until <= self.now => (
                EventReason::PlaceholderTimeOut,
                format!("the placeholders that application {id} has not used are removed"),
            ),
            (_, Stage::Failing { why }) => {
                (EventReason::PlaceholderTimeOut, format!("{why}; its pods fail"))
            }
            _ => return,
        };
        self.tell_originator(gang, reason, Text::message(message));
    }

    fn store_gang(&mut self, id: &ApplicationId, mut gang: Gang) {
        let deadlines = match &gang.stage {
            Stage::Reserving { plan, until } => {
                [*until, gang.round.hopeless_at(plan), gang.round.resumes_at()]
            }
            Stage::Whole { until, deserted_until, .. } => [Some(*until), *deserted_until, None],
            _ => [None; 3],
        };
        let deadlines = deadlines.into_iter().flatten().chain(gang.ask_again_at);
        let alarm = deadlines.filter(|due| *due > self.now).min();
        self.agenda.reschedule(gang.alarm, alarm, Task::Gang(id.clone()));
        gang.alarm = alarm;
        self.gangs.insert(id.clone(), gang);
    }

    fn ask_again(&mut self, key: PodKey) {
        if let Some(entry @ Entry { phase: Phase::Asked { .. }, .. }) = self.pods.get(key).cloned()
        {
            self.retract(key, &entry.pod.uid);
            self.settle(key, entry);
        }
    }
}

impl Gang {
    /// A pod to get rid of: a placeholder, or a member with the reason why it fails.
    fn unwanted(&self) -> Option<(PodKey, Option<Text>)> {
        let (groups, worst) = match &self.stage {
            Stage::Reserving { plan, .. } => (plan.groups.as_slice(), Footing::Unplaced),
            Stage::Whole { plan, .. } => (plan.groups.as_slice(), Footing::Bound),
            _ => ([].as_slice(), Footing::Bound),
        };
        let placeholder = self.slots.iter().find_map(|(name, slots)| {
            let (footing, key) = *slots.placeholders.get_max()?;
            let size = groups.iter().find(|group| group.name == *name).map_or(0, |it| it.size);
            let is_surplus = slots.placeholders.len() + slots.running > size as usize;
            (is_surplus || footing > worst).then_some((key, None))
        });
        placeholder.or_else(|| match &self.stage {
            Stage::Failing { why } => Some((*self.members.get_max()?, Some(why.clone()))),
            _ => None,
        })
    }
}

fn time_out(id: &ApplicationId, gang: &Gang, plan: &TaskGroups) -> Text {
    let bound: usize = gang.slots.values().map(|slots| slots.bound).sum();
    let refusal = gang.round.refusal().map(|why| format!(", and {why}")).unwrap_or_default();
    Text::message(format_args!(
        "after {} s, {bound} of the {} placeholders of application {id} were bound{refusal}",
        plan.timeout.as_secs(),
        plan.size()
    ))
}
