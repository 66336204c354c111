//! Moves a gang of task groups from phase to phase, by the pods that it has and the time.
//!
//! Time-outs are kept here and not in the engine, so that they hold with any engine and outlast its restarts. A new
//! process knows only the pods: a gang with a running or finished member has been satisfied, and any other starts its
//! wait afresh.

use std::sync::Arc;
use std::time::Duration;

use im::OrdSet;

use super::members::{Members, PlaceholderState};
use super::placeholders::{CreationBatch, Slot, free_name};
use crate::effect::EventReason::*;
use crate::lifecycle::cache::Cache;
use crate::lifecycle::pods::{PodInfo, Pods, RemovalReason};
use crate::lifecycle::work::{Outbox, PodKey};
use crate::model::{ApplicationId, Instant, Pod, TaskGroups, Text, WorkloadId, WorkloadStatus};

/// How long placeholders wait for a further pod after the last member has ended, as in YuniKorn.
const LINGER: Duration = Duration::from_secs(30);

/// It exists for as long as it has a member or a placeholder.
#[derive(Clone, Default)]
pub struct Gang {
    /// As the engine knows it.
    pub name: Text,
    /// How many members it needs, from when it reserves room and for as long as it runs as a gang.
    pub size: Option<u32>,
    pub phase: GangPhase,
    pub members: Members,
    pub batch: CreationBatch,
    /// The workload that its last originator named, and the run.
    pub run: Option<(WorkloadId, Text)>,
    /// Set after a replacement that could not be confirmed.
    pub ask_again_at: Option<Instant>,
    pub timer: Option<Instant>,
}

#[derive(Clone, PartialEq)]
pub enum GangPhase {
    /// No placeholders are wanted: there is no originator, or it cannot run.
    Idle { why: Option<Text> },
    /// Placeholders are created and placed. The time runs from when the first has a node.
    Reserving { wanted: Arc<TaskGroups>, until: Option<Instant> },
    /// Members replace placeholders. `empty_until` is set while there is no member.
    Satisfied { wanted: Arc<TaskGroups>, until: Instant, empty_until: Option<Instant> },
    /// Members are ordinary pods.
    Ordinary,
    /// A Hard gang has timed out. Once its members have been failed, later ones make a new attempt.
    Failing { why: Text },
}
use GangPhase::{Failing, Idle, Ordinary, Reserving, Satisfied};

impl Default for GangPhase {
    fn default() -> Self {
        Idle { why: None }
    }
}

/// What a gang reads when it is reconciled.
#[derive(Clone, Copy)]
pub struct GangFacts<'a> {
    pub id: &'a ApplicationId,
    /// Whether the engine has accepted its application.
    pub is_accepted: bool,
    pub pods: &'a Pods,
    pub cache: &'a Cache,
}

impl Gang {
    pub fn originator<'a>(&self, pods: &'a Pods) -> Option<&'a Arc<PodInfo>> {
        pods.get(self.members.originator()?)
    }

    pub fn reserving(&self) -> Option<&Arc<TaskGroups>> {
        if let Reserving { wanted, .. } = &self.phase { Some(wanted) } else { None }
    }

    pub fn holds_pods_back(&self) -> bool {
        match self.phase {
            Idle { .. } | Reserving { .. } => self.members.originator().is_some(),
            Failing { .. } => true,
            Satisfied { .. } | Ordinary => false,
        }
    }

    /// The task groups to reserve room for, or why the members wait without that.
    pub fn wanted(&self, pods: &Pods, cache: &Cache) -> Result<Arc<TaskGroups>, Option<Text>> {
        let PodInfo { pod, phase, .. } = self.originator(pods).ok_or(None)?.as_ref();
        let why = match self.ended_workload(cache) {
            Some(workload) => format!("{workload} has ended"),
            None if !phase.needs_application() => {
                format!("pod {}, which declares the gang, cannot be scheduled yet", pod.reference())
            }
            None => return pod.submission.as_ref().ok_or(None)?.task_groups.clone().ok_or(None),
        };
        Err(Some(Text::message(why)))
    }

    pub fn next_phase(&self, facts: GangFacts<'_>, has_started: bool, now: Instant) -> GangPhase {
        let GangFacts { id, pods, cache, .. } = facts;
        let is_past = |due: Option<Instant>| due.is_some_and(|due| due <= now);
        let satisfied = |wanted: Arc<TaskGroups>| {
            let until = now + wanted.timeout;
            Satisfied { wanted, until, empty_until: None }
        };
        let (is_empty, best) = (self.members.all().is_empty(), self.members.best_placeholder());
        let ordinary = if is_empty { GangPhase::default() } else { Ordinary };
        let (wanted, until) = match (&self.phase, self.wanted(pods, cache)) {
            (Satisfied { wanted, until, empty_until }, _) => {
                let empty_until = is_empty.then(|| empty_until.unwrap_or(now + LINGER));
                let is_over = *until <= now || is_past(empty_until) || best.is_none();
                let kept = Satisfied { wanted: wanted.clone(), until: *until, empty_until };
                let is_ended = self.ended_workload(cache).is_some();
                return if is_over || is_ended { ordinary } else { kept };
            }
            (Ordinary, _) => return ordinary,
            (_, wanted) if has_started => return wanted.map_or(ordinary, satisfied),
            (Failing { .. }, _) if !is_empty => return self.phase.clone(),
            (_, Err(why)) => return Idle { why },
            // A new originator may bring other task groups, with a time-out of their own.
            (Reserving { wanted: old, until }, Ok(wanted)) if *old == wanted => (wanted, *until),
            (_, Ok(wanted)) => (wanted, None),
        };
        if self.members.fill(&wanted, |group| group.bound) {
            return satisfied(wanted);
        }
        let has_room = best.is_some_and(|best| best <= PlaceholderState::Placed);
        let until = until.or(has_room.then(|| now + wanted.timeout));
        match is_past(until) || is_past(self.creation_timeout(&wanted)) {
            false => Reserving { wanted, until },
            true if wanted.is_hard => Failing { why: self.describe_timeout(id, &wanted) },
            true => Ordinary,
        }
    }

    pub fn announce_phase(
        &self,
        next: &GangPhase,
        facts: GangFacts<'_>,
        has_started: bool,
        out: &mut Outbox,
    ) {
        let GangFacts { id, pods, .. } = facts;
        let (reason, message) = match (&self.phase, next) {
            (Reserving { .. }, _) if has_started => return,
            (Reserving { .. }, Satisfied { wanted, .. }) => (
                GangReservationComplete,
                format!("all {} placeholders of application {id} are bound", wanted.size()),
            ),
            (Reserving { wanted, .. }, Ordinary) => (
                GangSchedulingFailed,
                format!("{}; its pods are scheduled one by one", self.describe_timeout(id, wanted)),
            ),
            (Satisfied { until, .. }, Ordinary) if *until <= out.now() => (
                PlaceholderTimeOut,
                format!("the placeholders that application {id} has not used are removed"),
            ),
            (_, Failing { why }) => (PlaceholderTimeOut, format!("{why}; its pods fail")),
            _ => return,
        };
        self.originator(pods).inspect(|it| out.announce(&it.pod, reason, Text::message(message)));
    }

    /// The placeholders that YuniKorn made count as present too, though their names are random.
    pub fn missing_placeholders(&self, originator: &Pod, facts: GangFacts<'_>) -> OrdSet<Slot> {
        let is_free = |slot: &Slot| free_name(facts.id, slot, originator, facts.pods).is_some();
        let mut missing = OrdSet::new();
        for group in self.reserving().into_iter().flat_map(|wanted| &wanted.groups) {
            let members = self.members.by_group().get(&group.name);
            let present = members.map_or(0, |it| it.placeholders.len());
            let free = (0..group.size).map(|number| (group.name.clone(), number)).filter(is_free);
            missing.extend(free.take((group.size as usize).saturating_sub(present)));
        }
        missing
    }

    /// A pod that the gang has no use for.
    pub fn unwanted(&self) -> Option<(PodKey, RemovalReason)> {
        let (groups, worst) = match &self.phase {
            Reserving { wanted, .. } => (wanted.groups.as_slice(), PlaceholderState::Unplaced),
            Satisfied { wanted, .. } => (wanted.groups.as_slice(), PlaceholderState::Bound),
            _ => ([].as_slice(), PlaceholderState::Bound),
        };
        let placeholder = self.members.by_group().iter().find_map(|(name, group)| {
            let (state, key) = *group.placeholders.get_max()?;
            let size = groups.iter().find(|it| it.name == *name).map_or(0, |it| it.size);
            let is_surplus = group.placeholders.len() + group.running > size as usize;
            (is_surplus || state > worst).then_some((key, RemovalReason::UnwantedPlaceholder))
        });
        let Failing { why } = &self.phase else { return placeholder };
        let newest = self.members.all().get_max();
        placeholder.or_else(|| Some((*newest?, RemovalReason::GangFailed(why.clone()))))
    }

    pub fn next_timer(&self, now: Instant) -> Option<Instant> {
        let deadlines = match &self.phase {
            Reserving { wanted, until } => {
                [*until, self.creation_timeout(wanted), self.batch.next_at()]
            }
            Satisfied { until, empty_until, .. } => [Some(*until), *empty_until, None],
            _ => [None; 3],
        };
        deadlines.into_iter().flatten().chain(self.ask_again_at).filter(|due| *due > now).min()
    }

    /// A gang that cannot get its placeholders times out like one that cannot get room for them.
    fn creation_timeout(&self, wanted: &TaskGroups) -> Option<Instant> {
        self.batch.failure().map(|(since, _)| *since + wanted.timeout)
    }

    /// The watch may still show the end of an earlier run when the pods of the next are there.
    fn ended_workload(&self, cache: &Cache) -> Option<&WorkloadId> {
        let (id, ours) = self.run.as_ref()?;
        matches!(cache.workload(id)?, WorkloadStatus::Ended { run } if run == ours).then_some(id)
    }

    fn describe_timeout(&self, id: &ApplicationId, wanted: &TaskGroups) -> Text {
        let bound: usize = self.members.by_group().values().map(|group| group.bound).sum();
        let failure = self.batch.failure().map_or(String::new(), |(_, why)| format!(", and {why}"));
        let (seconds, size) = (wanted.timeout.as_secs(), wanted.size());
        let share = format!("{bound} of the {size} placeholders of application {id}");
        Text::message(format_args!("after {seconds} s, {share} were bound{failure}"))
    }
}
