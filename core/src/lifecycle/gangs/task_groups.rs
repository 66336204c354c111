//! A gang of task groups: the facts for its state machine, and the placeholders that each phase calls for.
//!
//! A new process knows only the pods. A gang with a running or finished member has been satisfied.

use std::sync::Arc;
use std::time::Duration;

use im::OrdSet;

use super::deadline::Deadline;
use super::members::{Members, PlaceholderState};
use super::next::GangPhase::{self, BackingOff, Failing, Idle, Ordinary, Reserving, Satisfied};
use super::next::{GangFacts, HeldRoom, IdleReason, Wanted, next};
use super::placeholders::{CreationBatch, Slot, free_name};
use crate::effect::EventReason::*;
use crate::lifecycle::cache::Cache;
use crate::lifecycle::pods::{PodInfo, Pods, RemovalReason};
use crate::lifecycle::work::{Outbox, PodKey};
use crate::model::{ApplicationId, Instant, Pod, TaskGroups, Text, WorkloadId, WorkloadStatus};
use crate::si::GangTimeOut;

/// A controller creates a job's pods in a burst. After a pause this long, the rest are taken to come only later.
const ARRIVAL_TIME: Duration = Duration::from_secs(2);

/// It exists for as long as it has a member or a placeholder.
#[derive(Clone, Default)]
pub struct Gang {
    /// As the engine knows it.
    pub name: Text,
    /// How many members it needs, from when it reserves room and for as long as it runs as a gang.
    pub size: Option<u32>,
    pub phase: GangPhase,
    pub deadline: Deadline,
    /// From then on its members are ordinary pods to the engine: it is winding down, and not short of members.
    pub has_succeeded_member: bool,
    pub members: Members,
    pub last_arrival: Instant,
    pub batch: CreationBatch,
    /// The workload that its last originator named, and the run.
    pub run: Option<(WorkloadId, Text)>,
    /// Set after a replacement that could not be confirmed.
    pub ask_again_at: Option<Instant>,
    pub timer: Option<Instant>,
    /// Its latest time-out, until the engine has its application and can be told.
    pub unsent_time_out: Option<GangTimeOut>,
}

/// What a gang reads when it is reconciled.
#[derive(Clone, Copy)]
pub struct GangView<'a> {
    pub id: &'a ApplicationId,
    /// Whether the engine has accepted its application.
    pub is_accepted: bool,
    /// Whether its queue wants placeholders only when they are needed.
    pub may_do_without: bool,
    pub pods: &'a Pods,
    pub cache: &'a Cache,
}

impl Gang {
    pub fn originator<'a>(&self, pods: &'a Pods) -> Option<&'a Arc<PodInfo>> {
        pods.get(self.members.originator()?)
    }

    pub fn reserving(&self) -> Option<&Arc<TaskGroups>> {
        if let Reserving { wanted: Wanted::TaskGroups(wanted), .. } = &self.phase {
            Some(wanted)
        } else {
            None
        }
    }

    /// The same, if its members hold the room.
    pub fn placing_members(&self) -> Option<&TaskGroups> {
        if let Reserving { wanted: Wanted::Members(wanted), .. } = &self.phase {
            Some(wanted)
        } else {
            None
        }
    }

    /// Only a member itself can show that a node has the devices for it.
    pub fn prefers_no_placeholders(&self, view: GangView<'_>) -> bool {
        view.may_do_without || (view.is_accepted && self.members.have_claims())
    }

    /// Once it has asked for a placeholder, it keeps to those.
    pub fn may_do_without(&self, view: GangView<'_>) -> bool {
        self.prefers_no_placeholders(view)
            && self.batch.next_at().is_none()
            && self.members.best_placeholder().is_none()
    }

    pub fn holds_pods_back(&self) -> bool {
        match self.phase {
            Reserving { wanted: Wanted::Members(_), .. } => false,
            Idle(_) | Reserving { .. } | BackingOff { .. } => self.members.originator().is_some(),
            Failing { .. } => true,
            Satisfied { .. } | Ordinary => false,
        }
    }

    /// The task groups to reserve room for, or why the members wait without that.
    pub fn wanted(&self, pods: &Pods, cache: &Cache) -> Result<Arc<TaskGroups>, IdleReason> {
        let PodInfo { pod, phase, .. } = self.originator(pods).ok_or(IdleReason::Unknown)?.as_ref();
        let why = match self.ended_workload(cache) {
            Some(workload) => format!("{workload} has ended"),
            None if !phase.needs_application() => {
                format!("pod {}, which declares the gang, cannot be scheduled yet", pod.reference())
            }
            None => {
                return pod
                    .submission
                    .as_ref()
                    .and_then(|it| it.task_groups.clone())
                    .ok_or(IdleReason::Unknown);
            }
        };
        Err(IdleReason::Blocked(Text::message(why)))
    }

    pub fn next_phase(&self, view: GangView<'_>, has_started: bool, now: Instant) -> GangPhase {
        let (wanted, best) = (self.wanted(view.pods, view.cache), self.members.best_placeholder());
        let creation_deadline = wanted.as_ref().ok().and_then(|it| self.creation_timeout(it));
        let wanted = wanted.and_then(|groups| match self.may_do_without(view) && !has_started {
            true if self.members.are_enough_for(&groups) => Ok(Wanted::Members(groups)),
            true if now < self.last_arrival + ARRIVAL_TIME => {
                Err(IdleReason::TooFewPods(groups.size()))
            }
            _ => Ok(Wanted::TaskGroups(groups)),
        });
        let room = match &wanted {
            Ok(Wanted::Members(it)) if self.members.fill(it, |group| group.placed) => HeldRoom::All,
            Ok(Wanted::Members(_)) if self.members.total(|group| group.placed) > 0 => {
                HeldRoom::Some
            }
            Ok(Wanted::TaskGroups(it)) if self.members.fill(it, |group| group.bound) => {
                HeldRoom::All
            }
            _ if best.is_some_and(|best| best <= PlaceholderState::Placed) => HeldRoom::Some,
            _ => HeldRoom::None,
        };
        let facts = GangFacts {
            now,
            has_members: !self.members.all().is_empty(),
            has_started,
            has_ended: self.ended_workload(view.cache).is_some(),
            room,
            has_placeholders: best.is_some(),
            creation_deadline,
            wanted,
            saved: self.deadline.saved(),
            backoff: Default::default(),
            describe_timeout: &|wanted| self.describe_timeout(view.id, wanted),
        };
        next(&self.phase, &facts)
    }

    /// The time-out that leads to the next phase, if one does. After a restart it may have passed long ago.
    pub fn time_out(
        &self,
        next: &GangPhase,
        has_started: bool,
        now: Instant,
    ) -> Option<GangTimeOut> {
        match (&self.phase, next) {
            (_, Failing { .. }) => Some(GangTimeOut::Hard),
            (Idle(_) | Reserving { .. }, Ordinary) if !has_started => Some(GangTimeOut::Soft),
            (Satisfied { until, .. }, _) if *until <= now => Some(GangTimeOut::Unused),
            _ => None,
        }
    }

    pub fn announce_phase(
        &self,
        next: &GangPhase,
        view: GangView<'_>,
        has_started: bool,
        out: &mut Outbox,
    ) {
        let GangView { id, pods, .. } = view;
        let (reason, message) = match (&self.phase, next) {
            (Reserving { .. }, _) if has_started => return,
            (Reserving { wanted: Wanted::TaskGroups(_), .. }, Satisfied { wanted, .. }) => (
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
    pub fn missing_placeholders(&self, originator: &Pod, view: GangView<'_>) -> OrdSet<Slot> {
        let is_free = |slot: &Slot| free_name(view.id, slot, originator, view.pods).is_some();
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
            Reserving { wanted: Wanted::TaskGroups(wanted), .. } => {
                (wanted.groups.as_slice(), PlaceholderState::Unplaced)
            }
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
        let creation =
            self.reserving().map(|wanted| [self.creation_timeout(wanted), self.batch.next_at()]);
        let awaits_pods = matches!(self.phase, Idle(IdleReason::TooFewPods(_)));
        let arrivals = awaits_pods.then(|| self.last_arrival + ARRIVAL_TIME);
        let all =
            creation.into_iter().flatten().chain([self.phase.timer(), self.ask_again_at, arrivals]);
        all.flatten().filter(|due| *due > now).min()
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

    fn describe_timeout(&self, id: &ApplicationId, wanted: &Wanted) -> Text {
        let [bound, placed] =
            [self.members.total(|it| it.bound), self.members.total(|it| it.placed)];
        let failure = self.batch.failure().map_or(String::new(), |(_, why)| format!(", and {why}"));
        let (seconds, size) = (wanted.timeout().as_secs(), wanted.size());
        if let Wanted::Members(_) = wanted {
            let share = format!("{placed} of the {size} members of application {id}");
            return Text::message(format_args!("after {seconds} s, {share} had room"));
        }
        let share = format!("{bound} of the {size} placeholders of application {id}");
        Text::message(format_args!("after {seconds} s, {share} were bound{failure}"))
    }
}
