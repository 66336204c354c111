//! What the events have shown of each application's task groups, and the judgement of what is done about them.
//!
//! The scheduler may learn of a thing some steps after the event. So this remembers all that has been true since the
//! gang's first pod, and lets an effect pass that any of it allows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::binds::Binds;
use super::record::{Record, is_live};
use super::{Verdict, require};
use crate::event::Event;
use crate::lifecycle::SchedulingState::{Allocated, Binding};
use crate::model::{
    ApplicationId, GangDeadline, Instant, Placeholder, Pod, PodRef, PodUid, TaskGroup, TaskGroups,
    Text,
};
use crate::scheduler::State;

#[derive(Clone, Default)]
pub(super) struct Gangs {
    by_application: BTreeMap<ApplicationId, Gang>,
    /// Pods that have outlived a Hard gang that timed out. A new label does not save them.
    doomed: BTreeSet<PodUid>,
    /// Members that have run, and are still there.
    finished: BTreeMap<PodUid, ApplicationId>,
}

#[derive(Clone, Default)]
struct Gang {
    /// Members and placeholders.
    pods: BTreeSet<PodUid>,
    declared: BTreeSet<Arc<TaskGroups>>,
    /// The placeholders that have been seen on a node, by task group.
    bound: BTreeMap<Text, BTreeSet<PodUid>>,
    /// A member has been seen on a node, or sent to one.
    has_started: bool,
    /// Its members have had room all at once, with no placeholders.
    was_placed: bool,
    /// When a placeholder was first seen or asked for, or a member first had room. No time-out runs before that.
    since: Option<Instant>,
    /// The earliest that an earlier process has saved on its pods.
    saved_deadline: Option<Instant>,
}

impl Gang {
    fn has_timed_out(&self, is_hard: bool, now: Instant) -> bool {
        let mut timeouts = self.declared.iter().filter(|plan| plan.is_hard == is_hard);
        timeouts.any(|plan| {
            self.since
                .map(|since| since + plan.timeout)
                .into_iter()
                .chain(self.saved_deadline)
                .any(|due| due <= now)
        })
    }

    fn was_satisfied(&self) -> bool {
        let bound = |group| self.bound.get(group).map_or(0, BTreeSet::len);
        let mut plans = self.declared.iter().filter(|plan| !plan.groups.is_empty());
        plans.any(|plan| plan.groups.iter().all(|group| bound(&group.name) >= group.size as usize))
    }

    /// Its real pods that are not on their way out.
    fn members<'a>(&self, id: &ApplicationId, record: &'a Record) -> Vec<&'a Arc<Pod>> {
        let pods = self.pods.iter().filter_map(|uid| record.pods.get(uid));
        let is_staying = |pod: &Pod| is_live(pod) && !pod.terminating && !pod.is_placeholder();
        pods.filter(|pod| gang_of(pod) == Some(id) && is_staying(pod)).collect()
    }
}

fn gang_of(pod: &Pod) -> Option<&ApplicationId> {
    pod.submission.as_ref().filter(|it| it.is_in_task_group()).map(|it| &it.application)
}

fn declares(pod: &Pod) -> bool {
    pod.submission.as_ref().is_some_and(|it| it.task_groups.is_some())
}

/// Whether the event can leave a gang without pods.
pub(super) fn may_end_pods(event: &Event) -> bool {
    match event {
        Event::PodSeen(pod) => pod.finished,
        event => matches!(event, Event::PodGone(_) | Event::ListFinished(_)),
    }
}

impl Gangs {
    pub fn note(&mut self, event: &Event, record: &Record, binds: &Binds) {
        let Event::PodSeen(pod) = event else { return };
        let Some(submission) = pod.submission.as_ref().filter(|it| it.is_in_task_group()) else {
            return;
        };
        let gang = self.by_application.entry(submission.application.clone()).or_default();
        gang.pods.insert(pod.uid.clone());
        if pod.finished && pod.node.is_some() && !submission.is_placeholder {
            self.finished.insert(pod.uid.clone(), submission.application.clone());
        }
        gang.has_started |= self.finished.values().any(|id| *id == submission.application);
        gang.declared.extend(submission.task_groups.clone());
        if let Some(GangDeadline::Reserving(due)) = pod.saved.as_ref().and_then(|it| it.deadline) {
            gang.saved_deadline = Some(gang.saved_deadline.map_or(due, |other| other.min(due)));
        }
        let runs = is_live(pod) && pod.node.is_some();
        if submission.is_placeholder {
            gang.since.get_or_insert(record.now);
            let bound = gang.bound.entry(submission.task_group.clone()).or_default();
            bound.extend(runs.then(|| pod.uid.clone()));
        } else {
            // A new label can bring in a pod whose bind is under way.
            gang.has_started |= runs || binds.node(&pod.uid).is_some();
        }
    }

    pub fn note_held_room(&mut self, state: &State, now: Instant) {
        let waiting = self.by_application.values_mut();
        for gang in waiting.filter(|it| !it.has_started && !it.was_placed && it.bound.is_empty()) {
            let pods = gang.pods.iter().filter_map(|uid| state.lifecycle.pod(uid));
            let placed = pods.filter(|(_, it)| matches!(it, Allocated(_) | Binding(_)));
            let groups = Vec::from_iter(
                placed.filter_map(|(pod, _)| Some(&pod.submission.as_ref()?.task_group)),
            );
            let is_filled = |it: &TaskGroup| {
                groups.iter().filter(|name| ***name == it.name).count() >= it.size as usize
            };
            let mut plans = gang.declared.iter().filter(|plan| !plan.groups.is_empty());
            gang.was_placed = plans.any(|plan| plan.groups.iter().all(is_filled));
            gang.since = gang.since.or((!groups.is_empty()).then_some(now));
        }
    }

    pub fn forget(&mut self, event: &Event, record: &Record) {
        if may_end_pods(event) {
            self.by_application.retain(|id, gang| {
                let mut pods = gang.pods.iter().filter_map(|uid| record.pods.get(uid));
                let lives = pods.any(|pod| is_live(pod) && gang_of(pod) == Some(id));
                if !lives && gang.has_timed_out(true, record.now) {
                    self.doomed.append(&mut gang.pods);
                }
                lives
            });
            self.finished.retain(|uid, _| record.pods.contains_key(uid));
            self.doomed.retain(|uid| record.pods.contains_key(uid));
        }
    }

    pub fn may_have_timed_out(&self, id: &ApplicationId, is_hard: bool, now: Instant) -> bool {
        self.by_application.get(id).is_some_and(|gang| gang.has_timed_out(is_hard, now))
    }

    pub fn check_bind(&mut self, pod: &Pod, record: &Record) -> Verdict {
        let Some(id) = gang_of(pod).filter(|_| !pod.is_placeholder()) else { return Ok(()) };
        let Some(gang) = self.by_application.get_mut(id).filter(|gang| !gang.has_started) else {
            return Ok(());
        };
        // Once a Hard gang's members have been failed, a newcomer that declares nothing has no gang.
        let has_no_gang = !declares(pod)
            && (gang.has_timed_out(true, record.now)
                || !gang.members(id, record).into_iter().any(|member| declares(member)));
        require!(
            has_no_gang
                || gang.was_placed
                || gang.was_satisfied()
                || gang.has_timed_out(false, record.now),
            GangsStartWhole,
            "{} is bound, though the gang of {id} has not been satisfied",
            pod.uid
        );
        gang.has_started = true;
        Ok(())
    }

    pub fn check_creation(&mut self, placeholder: &Placeholder, record: &Record) -> Verdict {
        let Placeholder { name, originator, .. } = placeholder;
        record.check_picture()?;
        record.check_target(&originator.reference())?;
        let gang = gang_of(originator).and_then(|id| Some((id, self.by_application.get_mut(id)?)));
        let Some((id, gang)) = gang.filter(|_| declares(originator)) else {
            return Err((super::Invariant::SlotsAreHeldOnce, format!("no gang wants {name}")));
        };
        gang.since.get_or_insert(record.now);
        let members = || gang.members(id, record).into_iter();
        require!(
            !gang.has_started || members().all(|member| member.node.is_none()),
            SlotsAreHeldOnce,
            "{name} is created, though a member of {id} runs"
        );
        Ok(())
    }

    pub fn check_failure(&self, target: &PodRef, record: &Record, binds: &Binds) -> Verdict {
        record.check_picture()?;
        record.check_target(target)?;
        let waits = record.pods.get(&target.uid).is_some_and(|pod| pod.node.is_none());
        require!(
            waits && binds.node(&target.uid).is_none(),
            OnlyVictimsAreEvicted,
            "{target} is failed, though it may run"
        );
        let mut gangs = self.by_application.values().filter(|gang| gang.pods.contains(&target.uid));
        require!(
            self.doomed.contains(&target.uid)
                || gangs.any(|gang| gang.has_timed_out(true, record.now)),
            OnlyVictimsAreEvicted,
            "{target} is failed, though it was in no Hard gang that has timed out"
        );
        Ok(())
    }
}
