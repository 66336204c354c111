//! Gangs. [`Gangs`] has those of task groups, and [`PodGroups`] has the others.
//!
//! Both go through the one state machine in [`next`].

mod deadline;
mod finished;
mod first_members;
mod members;
mod next;
mod placeholders;
mod pod_groups;
mod task_groups;

use std::sync::Arc;

use im::{OrdMap, OrdSet};
use smallvec::SmallVec;

use super::pods::{PodChange, Pods, RemovalReason};
use super::work::{Change, Outbox, PodKey, Serial, Task, Throttle};
use crate::effect::Effect;
use crate::effect::EventReason::{CreatingPlaceholders, PlaceholderCreateFailed};
use crate::event::Attempt;
use crate::model::{
    ApplicationId, GangDeadline, Instant, Placeholder, Pod, TaskGroups, TaskMetadata, Text,
    WorkloadId,
};
use crate::si::{GangRef, Request};
use crate::sign::{Sign, edit, never};
use finished::FinishedMembers;
use members::Membership;
use next::GangPhase::{Idle, Ordinary, Reserving, Satisfied};
use next::{IdleReason, Wanted};
pub use placeholders::Creation;
use placeholders::{CreationBatch, free_name};
pub use pod_groups::PodGroups;
use task_groups::Gang;
pub use task_groups::GangView;

type ByWorkload = OrdMap<WorkloadId, OrdSet<ApplicationId>>;

#[derive(Clone, Default)]
pub struct Gangs {
    by_application: OrdMap<ApplicationId, Gang>,
    /// The applications whose gangs each workload can end.
    by_workload: ByWorkload,
    finished: FinishedMembers<ApplicationId>,
    creations: Throttle<ApplicationId>,
    /// The gang of each creation in flight.
    creating: OrdMap<Serial, ApplicationId>,
}

/// What a gang wants done to its pods.
#[derive(Default)]
pub struct GangDecision {
    pub remove: Option<(PodKey, RemovalReason)>,
    pub ask_again: OrdSet<PodKey>,
}

impl Gangs {
    pub fn is_empty(&self) -> bool {
        let is_creating = !(self.creations.is_empty() && self.creating.is_empty());
        self.by_application.is_empty()
            && self.by_workload.is_empty()
            && self.finished.is_empty()
            && !is_creating
    }

    pub fn ids(&self) -> impl Iterator<Item = &ApplicationId> {
        self.by_application.keys()
    }

    pub fn contains(&self, id: &ApplicationId) -> bool {
        self.by_application.contains_key(id)
    }

    pub fn ended_by(&self, workload: &WorkloadId) -> impl Iterator<Item = &ApplicationId> {
        self.by_workload.get(workload).into_iter().flatten()
    }

    pub fn creations(&self) -> &Throttle<ApplicationId> {
        &self.creations
    }

    /// The task groups that the application's placeholders are reserving room for.
    pub fn reserving(&self, id: &ApplicationId) -> Option<&Arc<TaskGroups>> {
        self.by_application.get(id)?.reserving()
    }

    /// The same gang, as the asks of its placeholders carry it.
    pub fn reserving_as(&self, id: &ApplicationId) -> Option<GangRef> {
        let gang = self.by_application.get(id)?;
        Some(GangRef { size: gang.reserving()?.size(), name: gang.name.clone() })
    }

    /// The gang whose members hold room themselves, as their asks carry it.
    pub fn placing_members(&self, id: &ApplicationId) -> Option<GangRef> {
        let gang = self.by_application.get(id)?;
        Some(GangRef { size: gang.placing_members()?.size(), name: gang.name.clone() })
    }

    /// Whether enough of those have some.
    pub fn has_placed_members(&self, id: &ApplicationId) -> bool {
        self.by_application.get(id).is_some_and(|gang| {
            gang.placing_members().is_some_and(|it| gang.members.fill(it, |group| group.placed))
        })
    }

    /// For one of those. Members that are placed in one go have nothing to report.
    pub fn describe_held_room(&self, id: &ApplicationId) -> Option<Text> {
        let gang = self.by_application.get(id).filter(|_| !self.has_placed_members(id))?;
        let size = gang.placing_members().filter(|_| gang.phase.timer().is_some())?.size();
        Some(Text::message(format_args!(
            "this pod has room, and is bound once {size} pods of application {id} have"
        )))
    }

    /// The gang that its members count towards, unless they run one by one after a time-out, or one has succeeded.
    pub fn reference(&self, id: &ApplicationId) -> Option<GangRef> {
        let gang = self.by_application.get(id).filter(|it| !it.has_succeeded_member)?;
        Some(GangRef { size: gang.size?, name: gang.name.clone() })
    }

    pub fn originator<'a>(&self, id: &ApplicationId, pods: &'a Pods) -> Option<&'a Pod> {
        Some(&self.by_application.get(id)?.originator(pods)?.pod)
    }

    /// The task groups that count for the application.
    pub fn declared<'a>(&'a self, id: &ApplicationId, pods: &'a Pods) -> Option<&'a TaskGroups> {
        match &self.by_application.get(id)?.phase {
            Satisfied { wanted, .. } => Some(wanted),
            _ => self.originator(id, pods)?.submission.as_ref()?.task_groups.as_deref(),
        }
    }

    /// One of the placeholders of the member's task group.
    pub fn placeholder_for<'a>(&self, member: &TaskMetadata, pods: &'a Pods) -> Option<&'a Pod> {
        let groups = self.by_application.get(&member.application)?.members.by_group();
        let (_, key) = groups.get(&member.task_group)?.placeholders.get_min()?;
        Some(&pods.get(*key)?.pod)
    }

    pub fn time_out(&self, id: &ApplicationId) -> Option<Instant> {
        self.by_application.get(id)?.phase.time_out()
    }

    /// One pod is enough to save it on, and the originator stays for as long as the placeholders do.
    pub fn deadline_to_save(&self, id: &ApplicationId, pod: PodKey) -> Option<GangDeadline> {
        let gang = self.by_application.get(id).filter(|it| it.members.originator() == Some(pod))?;
        gang.deadline.to_save()
    }

    /// `blocks_all`: also the application's pods that are no members wait for its gang.
    pub fn blocks(&self, own: &TaskMetadata, blocks_all: bool) -> bool {
        let gang = self.by_application.get(&own.application);
        match gang.map(|gang| &gang.phase) {
            _ if own.is_placeholder => gang.and_then(Gang::reserving).is_none(),
            Some(Satisfied { .. } | Ordinary | Reserving { wanted: Wanted::Members(_), .. }) => {
                false
            }
            // A new pod is counted only once its phase is known.
            _ if own.task_groups.is_some() => true,
            _ => (blocks_all || own.is_in_task_group()) && gang.is_some_and(Gang::holds_pods_back),
        }
    }

    /// Why a real pod is blocked, once that has been worked out.
    pub fn describe(&self, view: GangView<'_>) -> Option<Text> {
        let GangView { id, pods, cache, .. } = view;
        let gang = self.by_application.get(id)?;
        match &gang.phase {
            Idle(IdleReason::Blocked(why)) => {
                gang.wanted(pods, cache).is_err().then(|| why.clone())
            }
            Idle(IdleReason::TooFewPods(size))
                if gang.members.total(|it| it.active) < *size as usize =>
            {
                Some(Text::message(format_args!(
                    "application {id} waits a moment for all {size} of its pods, to need no placeholders"
                )))
            }
            Reserving { .. } if gang.may_do_without(view) => None,
            Reserving { .. } if let Some((_, why)) = gang.batch.failure() => Some(why.clone()),
            Reserving { wanted, .. } => Some(Text::message(format_args!(
                "application {id} waits until all {} of its placeholders are bound",
                wanted.size()
            ))),
            _ => None,
        }
    }

    pub fn count(&mut self, change: &PodChange, out: &mut Outbox) {
        let finished = self.finished.count(change, |pod| {
            pod.submission.as_ref().filter(|it| it.is_in_task_group()).map(|it| &it.application)
        });
        finished.into_iter().for_each(|id| out.changed(Change::Gang(id)));
        let moves = change.of(Membership::of);
        let ids = moves.iter().map(|((own, _), _)| &own.application);
        let before = SmallVec::<[_; 2]>::from_iter(ids.map(|id| (id, self.holds_pods_back(id))));
        for ((own, membership), sign) in &moves {
            edit(&mut self.by_application, &own.application, never, |gang| {
                gang.members.count(change.key, own, *membership, *sign);
                if moves.len() == 1 && *sign == Sign::Added {
                    gang.last_arrival = out.now();
                }
                change
                    .new
                    .iter()
                    .filter(|_| *sign == Sign::Added)
                    .for_each(|it| gang.deadline.read(&it.pod));
            });
        }
        for (id, did_hold) in before {
            match self.by_application.get(id) {
                // The pod has changed within one gang, which the first turn of this loop has forgotten.
                None => continue,
                Some(gang) if gang.members.is_empty() => {
                    out.move_timer(gang.timer, None, Task::Gang(id.clone()));
                    link(&mut self.by_workload, id, gang, Sign::Removed);
                    self.by_application.remove(id);
                }
                Some(_) => out.changed(Change::Gang(id.clone())),
            }
            if self.holds_pods_back(id) != did_hold {
                out.changed(Change::GangBlock(id.clone()));
            }
        }
    }

    pub fn ask_again_at(&mut self, id: &ApplicationId, due: Instant) {
        self.by_application.get_mut(id).into_iter().for_each(|gang| gang.ask_again_at = Some(due));
    }

    /// Does one thing that the gang needs. Whatever that changes brings it back here.
    pub fn reconcile(&mut self, view: GangView<'_>, out: &mut Outbox) -> GangDecision {
        let GangView { id, pods, .. } = view;
        let (now, mut decision) = (out.now(), GangDecision::default());
        let Some(gang) = self.by_application.get_mut(id) else { return decision };
        if gang.name.is_empty() {
            gang.name = format!("application {id}").into();
        }
        let originator = gang.originator(pods);
        if let Some(own) = originator.and_then(|it| it.pod.submission.as_ref()) {
            let run = own.workload.clone().map(|workload| (workload, own.run.clone()));
            if run != gang.run {
                link(&mut self.by_workload, id, gang, Sign::Removed);
                gang.run = run;
                link(&mut self.by_workload, id, gang, Sign::Added);
            }
        }
        let has_started = gang.members.has_started()
            || originator.is_some_and(|it| self.finished.has(id, it.pod.run()));
        let member = gang.members.all().get_min().and_then(|key| pods.get(*key));
        if member.is_none() {
            gang.deadline.forget_saved();
            gang.has_succeeded_member = false;
        } else if !gang.has_succeeded_member
            && member.is_some_and(|it| self.finished.has_succeeded(id, it.pod.run()))
        {
            gang.has_succeeded_member = true;
            out.changed(Change::GangBlock(id.clone()));
        }
        let phase = gang.next_phase(view, has_started, now);
        if phase != gang.phase {
            gang.announce_phase(&phase, view, has_started, out);
            // After a restart, a Hard gang can have failed its members before the engine has its application.
            let earlier = gang.unsent_time_out.filter(|_| matches!(phase, Idle(_)));
            gang.unsent_time_out = gang.time_out(&phase, has_started, now).or(earlier);
            gang.deadline.follow(&phase);
            gang.size = match (&gang.phase, &phase) {
                (_, Reserving { wanted, .. }) => Some(wanted.size()),
                (_, Satisfied { wanted, .. }) => Some(wanted.size()),
                (Satisfied { .. }, Ordinary) => gang.size,
                _ => None,
            };
            gang.phase = phase;
            out.changed(Change::GangPhase(id.clone()));
        } else {
            Self::start_batch(&mut self.creations, gang, view, out);
            decision.remove = gang.unwanted();
            let is_quiet = !gang.members.has_leaving_placeholders();
            if gang.ask_again_at.take_if(|due| *due <= now && is_quiet).is_some() {
                decision.ask_again = gang.members.all().clone();
            }
        }
        if let Some(kind) = gang.unsent_time_out.take_if(|_| view.is_accepted) {
            out.send(Request::GangTimedOut { application: id.clone(), kind });
        }
        let timer = gang.next_timer(now);
        out.move_timer(std::mem::replace(&mut gang.timer, timer), timer, Task::Gang(id.clone()));
        decision
    }

    /// Sends the next creation of the gang whose turn it is, or ends its turn.
    pub fn create(&mut self, id: ApplicationId, pods: &Pods, out: &mut Outbox) {
        let gang = self.by_application.get_mut(&id);
        let Some((slot, gang)) = gang.and_then(|it| Some((it.batch.take_unsent()?, it))) else {
            return self.creations.line_up(&id, Sign::Removed);
        };
        out.changed(Change::Gang(id.clone()));
        // Since the batch started, the gang may have moved on, or the placeholder may have appeared.
        if let Some(originator) = gang.originator(pods).map(|it| it.pod.clone())
            && let Some(wanted) = gang.reserving()
            && let Some(group) = wanted.groups.iter().find(|it| it.name == slot.0)
            && let Some(name) = free_name(&id, &slot, &originator, pods)
        {
            let attempt = self.creations.launch(&originator.uid);
            let placeholder = Arc::new(Placeholder { name, originator, group: group.clone() });
            gang.batch.sent(attempt.serial);
            self.creating.insert(attempt.serial, id);
            out.push(Effect::CreatePlaceholder { attempt, placeholder });
        }
    }

    /// Unless the scheduler `may_write`, a failure says nothing about the gang.
    pub fn creation_answered(
        &mut self,
        attempt: &Attempt,
        outcome: Creation,
        may_write: bool,
        pods: &Pods,
        out: &mut Outbox,
    ) -> Option<()> {
        self.creations.answered(attempt);
        let id = self.creating.remove(&attempt.serial)?;
        let gang = self.by_application.get_mut(&id)?;
        let earlier = gang.batch.failure().cloned();
        gang.batch.answered(attempt.serial, outcome, may_write, out.now())?;
        if gang.batch.failure() != earlier.as_ref() {
            if let Some(((_, why), originator)) = gang.batch.failure().zip(gang.originator(pods)) {
                out.announce(&originator.pod, PlaceholderCreateFailed, why.clone());
            }
            out.changed(Change::GangBlock(id.clone()));
        }
        out.changed(Change::Gang(id));
        Some(())
    }

    /// If one is due.
    fn start_batch(
        creations: &mut Throttle<ApplicationId>,
        gang: &mut Gang,
        view: GangView<'_>,
        out: &mut Outbox,
    ) {
        let GangView { id, is_accepted, pods, .. } = view;
        let Some(wanted) = gang.reserving() else { return gang.batch = CreationBatch::default() };
        if gang.members.fill(wanted, |group| group.placeholders.len()) {
            gang.batch.failure().inspect(|_| out.changed(Change::GangBlock(id.clone())));
            return gang.batch.succeed();
        }
        let next_at = gang.batch.next_at();
        let is_due = gang.batch.is_over() && next_at.is_none_or(|it| it <= out.now());
        let originator = gang.originator(pods).filter(|_| is_due && is_accepted);
        let Some(originator) = originator else { return };
        if next_at.is_none() {
            let message = format!("application {id} gets {} placeholders", wanted.size());
            out.announce(&originator.pod, CreatingPlaceholders, Text::message(message));
            if gang.prefers_no_placeholders(view) {
                out.changed(Change::GangBlock(id.clone()));
            }
        }
        creations.line_up(id, Sign::Added);
        gang.batch.start(gang.missing_placeholders(&originator.pod, view), out.now());
    }

    fn holds_pods_back(&self, id: &ApplicationId) -> bool {
        self.by_application.get(id).is_some_and(Gang::holds_pods_back)
    }
}

fn link(index: &mut ByWorkload, id: &ApplicationId, gang: &Gang, sign: Sign) {
    gang.run.as_ref().inspect(|(workload, _)| sign.link(index, workload, id));
}
