//! The pods of a PodGroup keep their room unbound until enough of them have some.
//!
//! They are tied in the engine, which may then place them all at once. Nothing here depends on that.

use super::agenda::{Group, Task};
use super::backoff::Backoff;
use super::phase::{Hold, Phase};
use super::pods::Entry;
use super::{Lifecycle, SourceState};
use crate::event::Kind;
use crate::model::{Instant, Pod, Text, WorkloadId, WorkloadStatus};
use crate::si::GangRef;

/// The daemon looks for a missing CRD at least every 10 s. A pod waits this long in case that has just been installed.
const DISCOVERY_TIME: std::time::Duration = std::time::Duration::from_secs(15);

/// It exists for as long as a pod names it, whether or not the object does.
#[derive(Clone, Default)]
pub(super) struct PodGroup {
    stage: Stage,
    /// By [`Progress`].
    members: im::OrdMap<Progress, usize>,
    since: Instant,
    timeouts: Backoff,
    alarm: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    /// Something else keeps it from being asked for.
    Hindered,
    Ready,
    Gathered,
    Running,
}

#[derive(Clone, Default, PartialEq)]
enum Stage {
    #[default]
    New,
    Held(Text),
    /// Too few pods are ready.
    Short {
        size: u32,
    },
    /// The time runs from when the first pod has a place.
    Gathering {
        size: u32,
        until: Option<Instant>,
    },
    /// It has timed out, and lets others go first.
    Resting {
        why: Text,
        until: Instant,
    },
    /// Nothing makes a gang of it at present.
    Loose,
    /// It has been whole, so its pods are ordinary from now on, however few remain.
    Whole,
}

impl Pod {
    pub(super) fn pod_group(&self) -> Option<&WorkloadId> {
        let workload = self.submission.as_ref()?.workload.as_ref();
        workload.filter(|id| matches!(id, WorkloadId::PodGroup(..)))
    }
}

impl Entry {
    pub(super) fn part_in_pod_group(&self) -> Option<(&WorkloadId, Progress)> {
        let id = self.pod.pod_group().filter(|_| !self.pod.terminating)?;
        let progress = match &self.phase {
            Phase::Ended => return None,
            Phase::Gathered { .. } => Progress::Gathered,
            Phase::Waiting(Hold::PodGroup | Hold::Recovery | Hold::BackOff { .. }) => {
                Progress::Ready
            }
            Phase::Gated | Phase::Waiting(_) => Progress::Hindered,
            phase if phase.is_running() => Progress::Running,
            _ => Progress::Ready,
        };
        Some((id, progress))
    }
}

impl PodGroup {
    pub fn at_least(&self, progress: Progress) -> usize {
        self.members.range(progress..).map(|(_, count)| count).sum()
    }

    /// Its pods are then told nothing of the present stage.
    fn is_about_to_move_on(&self) -> bool {
        match self.stage {
            Stage::Short { size } => self.at_least(Progress::Ready) >= size as usize,
            Stage::Gathering { size, .. } => self.at_least(Progress::Gathered) >= size as usize,
            _ => false,
        }
    }
}

impl Lifecycle {
    pub(super) fn recast_in_pod_group(
        &mut self,
        was: Option<(&WorkloadId, Progress)>,
        is: Option<(&WorkloadId, Progress)>,
    ) {
        let left = was.and_then(|(id, _)| self.pod_groups.get(id));
        let was_moving_on = left.is_some_and(PodGroup::is_about_to_move_on);
        if let Some((id, progress)) = is {
            let new = || PodGroup { since: self.now, ..PodGroup::default() };
            let group = self.pod_groups.entry(id.clone()).or_insert_with(new);
            *group.members.entry(progress).or_default() += 1;
            self.register(Task::PodGroup(id.clone()));
        }
        let Some((id, progress)) = was else { return };
        let Some(group) = self.pod_groups.get_mut(id) else { return };
        *group.members.entry(progress).or_default() -= 1;
        if group.at_least(Progress::Hindered) == 0 {
            self.agenda.reschedule(group.alarm, None, Task::PodGroup(id.clone()));
            self.pod_groups.remove(id);
        } else if was_moving_on && !group.is_about_to_move_on() {
            self.agenda.sweep(Group::InWorkload(id.clone()));
        }
        self.register(Task::PodGroup(id.clone()));
    }

    pub(super) fn reconcile_pod_group(&mut self, id: &WorkloadId) {
        if !self.may_register() {
            return self.register(Task::PodGroup(id.clone()));
        }
        let Some(mut group) = self.pod_groups.get(id).cloned() else { return };
        let stage = self.next_pod_group_stage(id, &mut group);
        let alarm = match stage {
            Stage::Gathering { until, .. } => until,
            Stage::Resting { until, .. } => Some(until),
            Stage::Held(_) => Some(group.since + DISCOVERY_TIME).filter(|due| *due > self.now),
            _ => None,
        };
        self.agenda.reschedule(group.alarm, alarm, Task::PodGroup(id.clone()));
        if stage != group.stage {
            self.agenda.sweep(Group::InWorkload(id.clone()));
        }
        self.pod_groups.insert(id.clone(), PodGroup { stage, alarm, ..group });
    }

    pub(super) fn pod_group_hold(&self, pod: &Pod) -> Option<Hold> {
        let stage = self.pod_groups.get(pod.pod_group()?).map(|group| &group.stage);
        let may_ask = matches!(stage, Some(Stage::Gathering { .. } | Stage::Loose | Stage::Whole));
        (!may_ask).then_some(Hold::PodGroup)
    }

    /// `Some` while the pod's group gathers.
    pub(super) fn pod_group_tie(&self, pod: &Pod) -> Option<GangRef> {
        let id = pod.pod_group()?;
        let Stage::Gathering { size, .. } = self.pod_groups.get(id)?.stage else { return None };
        Some(GangRef { name: id.to_string().into(), size })
    }

    /// Why the pod is held or not yet bound, unless its group is about to move on.
    pub(super) fn describe_pod_group(&self, pod: &Pod) -> Option<Text> {
        let id = pod.pod_group()?;
        let group = self.pod_groups.get(id).filter(|group| !group.is_about_to_move_on())?;
        match &group.stage {
            Stage::Held(why) | Stage::Resting { why, .. } => Some(why.clone()),
            Stage::Short { size } => Some(Text::message(format_args!(
                "{id} waits until {size} of its pods can be scheduled"
            ))),
            // Pods that are placed in one go have nothing to report.
            Stage::Gathering { size, until: Some(_) } => Some(Text::message(format_args!(
                "this pod has room, and is bound once {size} pods of {id} have"
            ))),
            _ => None,
        }
    }

    fn next_pod_group_stage(&self, id: &WorkloadId, group: &mut PodGroup) -> Stage {
        if group.stage == Stage::Whole || group.at_least(Progress::Running) > 0 {
            return Stage::Whole;
        }
        let held = |why: &str| Stage::Held(Text::message(format_args!("{id} {why}")));
        let (size, timeout) = match (self.source(Kind::PodGroups), self.workloads.get(id)) {
            (SourceState::Listing, _) => return held("is not known until PodGroups are listed"),
            (SourceState::Failed { cause, .. }, _) => {
                return held(&format!("is not known: {cause}"));
            }
            (SourceState::Absent, _) if group.since + DISCOVERY_TIME <= self.now => {
                return Stage::Loose;
            }
            (SourceState::Absent, _) => {
                return held("has no CRD, and is ignored unless that appears");
            }
            (SourceState::Ready, None) => return held("does not exist"),
            (_, Some(WorkloadStatus::Invalid { cause })) => {
                return held(&format!("is invalid: {cause}"));
            }
            (_, Some(WorkloadStatus::Gang { size, timeout })) => (*size, *timeout),
            (_, Some(_)) => return Stage::Loose,
        };
        let gathered = group.at_least(Progress::Gathered);
        match group.stage {
            _ if gathered >= size as usize => Stage::Whole,
            _ if group.at_least(Progress::Ready) < size as usize => Stage::Short { size },
            Stage::Resting { until, .. } if until > self.now => group.stage.clone(),
            _ if gathered == 0 => Stage::Gathering { size, until: None },
            Stage::Gathering { until: Some(until), .. } if until <= self.now => Stage::Resting {
                why: Text::message(format_args!(
                    "{id} gave up its room: after {} s, {gathered} of {size} pods had some",
                    timeout.as_secs()
                )),
                until: self.now + group.timeouts.next_delay(),
            },
            Stage::Gathering { until: until @ Some(_), .. } => Stage::Gathering { size, until },
            _ => Stage::Gathering { size, until: Some(self.now + timeout) },
        }
    }
}
