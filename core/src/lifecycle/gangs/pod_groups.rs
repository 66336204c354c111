//! The pods of a PodGroup keep their room unbound until enough of them have some.
//!
//! Their asks carry the gang's name and size, so the engine may place them all at once. Nothing here depends on that.

use std::sync::Arc;
use std::time::Duration;

use im::OrdMap;

use super::deadline::Deadline;
use super::finished::FinishedMembers;
use super::first_members::FirstMembers;
use super::next::GangPhase::{self, BackingOff, Idle, Ordinary, Reserving};
use super::next::IdleReason::{self, Blocked, NoGang, TooFewPods};
use super::next::{GangFacts, HeldRoom, Wanted, next};
use crate::effect::Effect;
use crate::event::Kind;
use crate::lifecycle::cache::Cache;
use crate::lifecycle::cache::SourceState::{Absent, Failed, Listing, Ready};
use crate::lifecycle::pods::{BlockReason, Phase, PodChange, PodInfo};
use crate::lifecycle::work::{Backoff, Change, Outbox, Task};
use crate::model::WorkloadStatus::{self, Invalid};
use crate::model::{
    GangDeadline, Instant, Pod, PodGroupPhase, PodGroupSpec, PodGroupStatus, Text, WorkloadId,
};
use crate::si::{GangRef, MinResources};
use crate::sign::Sign;

/// The daemon looks for a missing CRD at least every 10 s. A pod waits this long in case that has just been installed.
const DISCOVERY_TIME: Duration = Duration::from_secs(15);

/// Each exists for as long as a pod names it, whether or not the object does.
#[derive(Clone, Default)]
pub struct PodGroups {
    by_id: OrdMap<WorkloadId, PodGroup>,
    finished: FinishedMembers<WorkloadId>,
}

#[derive(Clone, Default)]
struct PodGroup {
    phase: GangPhase,
    deadline: Deadline,
    members: OrdMap<MemberState, usize>,
    /// The same for each task, of the members that name one.
    tasks: OrdMap<(Text, MemberState), usize>,
    first_members: FirstMembers,
    /// Its object, as it was last read.
    spec: Option<Arc<PodGroupSpec>>,
    /// Like `reference`, also if it is no gang.
    min_resources: Option<Arc<MinResources>>,
    /// What was last reported.
    status: Option<Arc<PodGroupStatus>>,
    /// How many members each run has.
    runs: OrdMap<Text, usize>,
    /// `None` unless its object makes a gang of it, and once a member has succeeded: it is then winding down, and
    /// not short of members.
    reference: Option<GangRef>,
    has_succeeded_member: bool,
    since: Instant,
    timeouts: Backoff,
    timer: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MemberState {
    /// Something else keeps it from being asked for.
    Blocked,
    Ready,
    WaitingOnPermit,
    Running,
}

impl PodGroups {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.finished.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = &WorkloadId> {
        self.by_id.keys()
    }

    pub fn contains(&self, id: &WorkloadId) -> bool {
        self.by_id.contains_key(id)
    }

    pub fn blocks(&self, pod: &Pod) -> bool {
        let Some(id) = pod.pod_group() else { return false };
        self.by_id.get(id).is_none_or(|group| match group.phase {
            Reserving { .. } => group.first_members.is_spare(pod),
            Idle(NoGang) | Ordinary => false,
            _ => true,
        })
    }

    /// Whether the pod's application is to take its queue from a PodGroup that is not known yet.
    pub fn withholds_queue(&self, pod: &Pod) -> bool {
        let Some(id @ WorkloadId::VolcanoPodGroup(..)) = pod.pod_group() else { return false };
        let phase = self.by_id.get(id).map(|group| &group.phase);
        pod.submission.as_ref().is_some_and(|it| it.queue.is_empty())
            && matches!(phase, None | Some(Idle(IdleReason::Unknown | Blocked(_))))
    }

    pub fn min_resources(&self, pod: &Pod) -> Option<&Arc<MinResources>> {
        self.by_id.get(pod.pod_group()?)?.min_resources.as_ref()
    }

    pub fn time_out(&self, pod: &Pod) -> Option<Instant> {
        self.by_id.get(pod.pod_group()?)?.phase.time_out()
    }

    /// It is saved on the pods that hold room, whose conditions are written just then anyway.
    pub fn deadline_to_save(
        &self,
        pod: &Pod,
        phase: &Phase,
        saved: Option<GangDeadline>,
    ) -> Option<GangDeadline> {
        match self.by_id.get(pod.pod_group()?)?.deadline {
            Deadline::Saved(_) => saved,
            Deadline::Own(deadline) => {
                deadline.filter(|_| matches!(phase, Phase::WaitingOnPermit(..)))
            }
        }
    }

    /// The pod's group and its `minMember`.
    pub fn reference(&self, pod: &Pod) -> Option<&GangRef> {
        self.by_id.get(pod.pod_group()?)?.reference.as_ref()
    }

    /// The same, while that has too few pods with a node.
    pub fn reserving(&self, pod: &Pod) -> Option<&GangRef> {
        let group = self.by_id.get(pod.pod_group()?)?;
        group.reference.as_ref().filter(|_| matches!(group.phase, Reserving { .. }))
    }

    pub fn has_enough_room(&self, id: &WorkloadId) -> bool {
        self.by_id
            .get(id)
            .is_some_and(|it| matches!(it.phase, Reserving { .. }) && it.is_about_to_move_on())
    }

    /// Why the pod is blocked or not yet bound, unless its group is about to move on.
    pub fn describe(&self, pod: &Pod) -> Option<Text> {
        let id = pod.pod_group()?;
        let group = self.by_id.get(id).filter(|it| !it.is_about_to_move_on())?;
        Some(Text::message(match &group.phase {
            Idle(Blocked(why)) | BackingOff { why, .. } => return Some(why.clone()),
            Idle(TooFewPods(_))
                if let Some((task, least)) = group.short_task(MemberState::Ready) =>
            {
                format!("{id} waits until {least} of the pods of its task {task} can be scheduled")
            }
            Idle(TooFewPods(size)) => {
                format!("{id} waits until {size} of its pods can be scheduled")
            }
            Reserving { .. } if group.first_members.is_spare(pod) => {
                format!("{id} starts with its oldest pods of each task, and this one follows them")
            }
            // Pods that are placed in one go have nothing to report.
            Reserving { wanted, until: Some(_) } => {
                format!("this pod has room, and is bound once {} pods of {id} have", wanted.size())
            }
            _ => return None,
        }))
    }

    pub fn count(&mut self, change: &PodChange, out: &mut Outbox) {
        let finished = self.finished.count(change, Pod::pod_group).filter(|id| self.contains(id));
        finished.into_iter().for_each(|id| out.changed(Change::PodGroupMembers(id)));
        let moves = change.of(member_state);
        let left =
            moves.first().filter(|(_, sign)| *sign == Sign::Removed).map(|((id, ..), _)| *id);
        let is_moving_on = |all: &Self| all.by_id.get(left?).map(PodGroup::is_about_to_move_on);
        let was_moving_on = is_moving_on(self);
        // The new state is counted first, so that a group's only pod does not end it by changing.
        for ((id, run, task, state), sign) in moves.iter().rev() {
            let new = || PodGroup { since: out.now(), ..PodGroup::default() };
            let group = self.by_id.entry((*id).clone()).or_insert_with(new);
            sign.count(&mut group.members, state);
            sign.count(&mut group.runs, run);
            if !task.is_empty() {
                sign.count(&mut group.tasks, &((*task).clone(), *state));
            }
            change
                .new
                .iter()
                .filter(|_| *sign == Sign::Added)
                .for_each(|it| group.deadline.read(&it.pod));
            if group.members.is_empty() {
                out.move_timer(group.timer, None, Task::PodGroup((*id).clone()));
                // Only a process that has reported on it before, since no later reconciliation will.
                if group.status.is_some() {
                    group.report(id, &self.finished, out);
                }
                self.by_id.remove(*id);
            }
            out.changed(Change::PodGroupMembers((*id).clone()));
        }
        for ((id, task), sign) in change.of(ready_with_task) {
            let pod = change.new.as_ref().or(change.old.as_ref()).map(|it| &it.pod);
            if let Some((group, pod)) = self.by_id.get_mut(id).zip(pod) {
                group.first_members.count(pod, task, sign);
            }
        }
        if let (Some(id), Some(true), Some(false)) = (left, was_moving_on, is_moving_on(self)) {
            out.changed(Change::PodGroupPhase(id.clone()));
        }
    }

    pub fn reconcile(&mut self, id: WorkloadId, cache: &Cache, out: &mut Outbox) {
        let Some(group) = self.by_id.get_mut(&id) else { return };
        let has_finished = group.runs.keys().any(|run| self.finished.has(&id, run));
        group.has_succeeded_member |=
            group.runs.keys().any(|run| self.finished.has_succeeded(&id, run));
        let object = cache.workload(&id);
        let spec = if let Some(WorkloadStatus::PodGroup(it)) = object { Some(it) } else { None };
        if spec != group.spec.as_ref() {
            (group.spec, group.status) = (spec.cloned(), None);
            group.first_members.forget_choice();
            out.changed(Change::PodGroupPhase(id.clone()));
        }
        let phase = group.next_phase(&id, has_finished, cache, out.now());
        let wanted = object.filter(|_| !group.has_succeeded_member);
        let size = wanted.and_then(WorkloadStatus::gang).map(|(size, _)| size);
        let least =
            wanted.and_then(|it| Some(&it.spec()?.min_resources)).filter(|it| !it.is_zero());
        if least != group.min_resources.as_ref().map(|it| &it.resources) {
            let name = || id.to_string().into();
            group.min_resources =
                least.map(|it| MinResources { group: name(), resources: it.clone() }.into());
            out.changed(Change::PodGroupPhase(id.clone()));
        }
        if size != group.reference.as_ref().map(|it| it.size) {
            group.reference = size.map(|size| GangRef { name: id.to_string().into(), size });
            out.changed(Change::PodGroupPhase(id.clone()));
        }
        let spec = spec.filter(|_| matches!(phase, Reserving { .. }));
        if spec.is_some_and(|spec| group.first_members.choose(spec)) {
            out.changed(Change::PodGroupPhase(id.clone()));
        }
        let timer = match phase {
            Idle(Blocked(_)) => Some(group.since + DISCOVERY_TIME).filter(|due| *due > out.now()),
            _ => phase.timer(),
        };
        out.move_timer(group.timer, timer, Task::PodGroup(id.clone()));
        group.timer = timer;
        if phase != group.phase {
            if let BackingOff { why, .. } = &phase {
                out.push(Effect::PodGroupTimedOut(why.clone()));
                group.timeouts.next_delay();
            }
            group.deadline.follow(&phase);
            group.phase = phase;
            out.changed(Change::PodGroupPhase(id.clone()));
        }
        if group.spec.is_some() {
            group.report(&id, &self.finished, out);
        }
    }
}

/// With its group, run and task.
fn member_state(info: &PodInfo) -> Option<(&WorkloadId, &Text, &Text, MemberState)> {
    use BlockReason::{BackOff, PodGroup, Queue, Recovery};
    let PodInfo { pod, phase, .. } = info;
    let id = pod.pod_group().filter(|_| !pod.terminating)?;
    let state = match phase {
        Phase::Ended => return None,
        Phase::WaitingOnPermit(..) => MemberState::WaitingOnPermit,
        Phase::Waiting(PodGroup | Queue | Recovery | BackOff(_)) => MemberState::Ready,
        Phase::Gated | Phase::Waiting(_) => MemberState::Blocked,
        _ if phase.is_running() => MemberState::Running,
        _ => MemberState::Ready,
    };
    Some((id, pod.run(), &pod.submission.as_ref()?.task, state))
}

/// Only Volcano's PodGroup has tasks.
fn ready_with_task(info: &PodInfo) -> Option<(&WorkloadId, &Text)> {
    let (id, _, task, state) = member_state(info)?;
    (matches!(id, WorkloadId::VolcanoPodGroup(..)) && state >= MemberState::Ready)
        .then_some((id, task))
}

impl PodGroup {
    fn at_least(&self, state: MemberState) -> usize {
        self.members.range(state..).map(|(_, count)| count).sum()
    }

    /// A task that has fewer pods in this state or a later one than it needs.
    fn short_task(&self, state: MemberState) -> Option<(&Text, &u32)> {
        self.spec.as_ref()?.min_task_member.iter().find(|(task, least)| {
            let states = ((*task).clone(), state)..=((*task).clone(), MemberState::Running);
            self.tasks.range(states).map(|(_, count)| count).sum::<usize>() < **least as usize
        })
    }

    fn has(&self, size: u32, state: MemberState) -> bool {
        self.at_least(state) >= size as usize && self.short_task(state).is_none()
    }

    fn report(
        &mut self,
        id: &WorkloadId,
        finished: &FinishedMembers<WorkloadId>,
        out: &mut Outbox,
    ) {
        let [succeeded, failed] = [true, false].map(|it| finished.number(id, it));
        let needed = self.spec.as_ref().map_or(0, |it| it.min_member as usize).max(1);
        let pending = |why: &str| PodGroupPhase::Pending(why.into());
        let phase = match &self.phase {
            _ if !self.members.is_empty() && self.phase == Ordinary => PodGroupPhase::Running,
            _ if self.members.is_empty() && failed > 0 && succeeded < needed => {
                PodGroupPhase::Failed
            }
            _ if self.members.is_empty() && succeeded > 0 => PodGroupPhase::Finished,
            _ if self.members.is_empty() => pending("it has no pods"),
            Idle(Blocked(why)) => pending(why.as_str()),
            Idle(TooFewPods(_)) => pending("too few of its pods can be scheduled"),
            _ => PodGroupPhase::Scheduling,
        };
        let running = self.at_least(MemberState::Running);
        let status = Arc::new(PodGroupStatus { phase, running, succeeded, failed });
        if self.status.replace(status.clone()).as_ref() != Some(&status) {
            out.push(Effect::SetPodGroupStatus { group: id.clone(), status });
        }
    }

    /// Its pods then hear nothing of the present phase.
    fn is_about_to_move_on(&self) -> bool {
        match &self.phase {
            Idle(TooFewPods(size)) => self.has(*size, MemberState::Ready),
            Reserving { wanted, .. } => self.has(wanted.size(), MemberState::WaitingOnPermit),
            _ => false,
        }
    }

    fn wanted(&self, id: &WorkloadId, cache: &Cache, now: Instant) -> Result<Wanted, IdleReason> {
        let blocked = |why: &str| Blocked(Text::message(format_args!("{id} {why}")));
        Err(match (cache.lists().state(Kind::of_workload(id)), cache.workload(id)) {
            (Listing, _) => blocked("is not known until PodGroups are listed"),
            (Failed { cause, .. }, _) => blocked(&format!("is not known: {cause}")),
            (Absent, _) if self.since + DISCOVERY_TIME <= now => NoGang,
            (Absent, _) => blocked("has no CRD, and is ignored unless that appears"),
            (Ready, None) => blocked("does not exist"),
            (_, Some(Invalid { cause })) => blocked(&format!("is invalid: {cause}")),
            (_, Some(it)) if let Some(field) = it.spec().and_then(|it| it.unsupported.as_ref()) => {
                blocked(&format!("has a field that Alicorn does not support: {field}"))
            }
            (_, Some(it)) if let Some((size, timeout)) = it.gang() => {
                // Each attempt has twice the time of the last, or it would starve where room frees more slowly.
                let wanted = Wanted::PodGroup { size, timeout: self.timeouts.doubled(timeout) };
                return self
                    .has(size, MemberState::Ready)
                    .then_some(wanted)
                    .ok_or(TooFewPods(size));
            }
            (_, Some(_)) => NoGang,
        })
    }

    fn next_phase(
        &self,
        id: &WorkloadId,
        has_finished: bool,
        cache: &Cache,
        now: Instant,
    ) -> GangPhase {
        let (wanted, placed) =
            (self.wanted(id, cache, now), self.at_least(MemberState::WaitingOnPermit));
        let describe_timeout = |wanted: &Wanted| {
            let (seconds, size) = (wanted.timeout().as_secs(), wanted.size());
            Text::message(format_args!(
                "{id} gave up its room: after {seconds} s, {placed} of {size} pods had some"
            ))
        };
        let facts = GangFacts {
            now,
            has_members: true,
            has_started: has_finished || self.at_least(MemberState::Running) > 0,
            has_ended: false,
            room: match &wanted {
                Ok(wanted) if self.has(wanted.size(), MemberState::WaitingOnPermit) => {
                    HeldRoom::All
                }
                _ if placed > 0 => HeldRoom::Some,
                _ => HeldRoom::None,
            },
            wanted,
            has_placeholders: false,
            creation_deadline: None,
            saved: self.deadline.saved(),
            backoff: self.timeouts,
            describe_timeout: &describe_timeout,
        };
        next(&self.phase, &facts)
    }
}
