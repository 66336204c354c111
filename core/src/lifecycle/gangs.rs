//! Who is in each application's gang, and what that means for one pod. [`super::gang_stages`] moves a gang along.
//!
//! A *member* is a real pod that declares task groups or names one. The oldest that declares them is the *originator*.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::Lifecycle;
use super::agenda::{Group, Task};
use super::gang_stages::Stage;
use super::phase::{Hold, Phase};
use super::placeholders::Round;
use super::pods::{Entry, PodKey};
use crate::model::{
    ApplicationId, Instant, TaskGroups, TaskMetadata, Text, UnixSeconds, WorkloadId,
};
use crate::si::{GangRef, Placeholders};

/// It exists for as long as it has a member or a placeholder.
#[derive(Clone, Default)]
pub(super) struct Gang {
    pub stage: Stage,
    pub members: OrdSet<PodKey>,
    declarers: OrdSet<(UnixSeconds, PodKey)>,
    /// By task group.
    pub slots: OrdMap<Text, Slots>,
    /// Placeholders on their way out.
    pub leaving: usize,
    pub round: Round,
    /// The workload that its last originator named, and the run.
    pub run: Option<(WorkloadId, Text)>,
    /// Set after a swap that could not be confirmed.
    pub ask_again_at: Option<Instant>,
    pub alarm: Option<Instant>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Slots {
    pub placeholders: OrdSet<(Footing, PodKey)>,
    pub bound: usize,
    /// Members that are on a node, or may be.
    pub running: usize,
}

/// Of a placeholder, from the most useful to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Footing {
    Bound,
    Placed,
    Unplaced,
    Orphaned,
}

/// What a pod contributes to its application's gang.
#[derive(PartialEq)]
pub(super) struct Part {
    submission: Arc<TaskMetadata>,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Member { created: UnixSeconds, is_active: bool, is_running: bool },
    Placeholder(Footing),
    Leaving,
}

impl Entry {
    /// A member that is on its way out plays no part, so a job that is submitted again gathers a gang of its own.
    pub(super) fn part_in_gang(&self) -> Option<Part> {
        let submission = self.pod.submission.as_ref().filter(|_| self.phase != Phase::Ended)?;
        let is_leaving = self.pod.terminating || self.dismissal.is_some();
        let role = match submission.is_placeholder {
            true if is_leaving => Role::Leaving,
            true => Role::Placeholder(match &self.phase {
                Phase::Bound { .. } => Footing::Bound,
                Phase::Orphan { .. } => Footing::Orphaned,
                phase if phase.node().is_some() => Footing::Placed,
                _ => Footing::Unplaced,
            }),
            false if is_leaving || !submission.is_in_task_group() => return None,
            false => Role::Member {
                created: self.pod.created,
                is_active: self.phase.needs_application(),
                is_running: self.phase.is_running(),
            },
        };
        Some(Part { submission: submission.clone(), role })
    }
}

impl Gang {
    pub fn originator(&self) -> Option<PodKey> {
        self.declarers.get_min().map(|(_, key)| *key)
    }

    pub fn has_started(&self) -> bool {
        self.slots.values().any(|slots| slots.running > 0)
    }

    /// The best footing that any placeholder has.
    pub fn footing(&self) -> Option<Footing> {
        self.slots.values().filter_map(|slots| Some(slots.placeholders.get_min()?.0)).min()
    }

    /// Whether `count` gives at least its size for every group.
    pub fn fills(&self, plan: &TaskGroups, count: fn(&Slots) -> usize) -> bool {
        let count = |group| self.slots.get(group).map_or(0, count);
        plan.groups.iter().all(|group| count(&group.name) >= group.size as usize)
    }

    /// The whole application waits, since Apache's core panics if a gang times out beside any other ask.
    fn holds_pods_back(&self) -> bool {
        match self.stage {
            Stage::Idle { .. } | Stage::Reserving { .. } => !self.declarers.is_empty(),
            Stage::Failing { .. } => true,
            Stage::Whole { .. } | Stage::Open => false,
        }
    }

    fn count(&mut self, key: PodKey, Part { submission, role }: &Part, joins: bool) {
        let tally = |count: &mut usize, counts: bool| match joins {
            true => *count += usize::from(counts),
            false => *count -= usize::from(counts),
        };
        let slots = self.slots.entry(submission.task_group.clone()).or_default();
        match *role {
            Role::Member { created, is_running, .. } => {
                set(&mut self.members, key, joins);
                set(&mut self.declarers, (created, key), joins && submission.task_groups.is_some());
                tally(&mut slots.running, is_running);
            }
            Role::Placeholder(footing) => {
                set(&mut slots.placeholders, (footing, key), joins);
                tally(&mut slots.bound, footing == Footing::Bound);
            }
            Role::Leaving => tally(&mut self.leaving, true),
        }
        if *slots == Slots::default() {
            self.slots.remove(&submission.task_group);
        }
    }
}

fn set<T: Ord + Clone>(set: &mut OrdSet<T>, item: T, is_in: bool) {
    if is_in {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}

impl Lifecycle {
    pub(super) fn recast_in_gang(&mut self, key: PodKey, was: Option<Part>, is: Option<Part>) {
        let ids = was.iter().chain(&is).map(|part| &part.submission.application);
        let held = |gang: Option<&Gang>| gang.is_some_and(Gang::holds_pods_back);
        let before: Vec<_> = ids.map(|id| (id.clone(), held(self.gangs.get(id)))).collect();
        for (part, joins) in [(was, false), (is, true)] {
            let Some(part) = part else { continue };
            let gang = self.gangs.entry(part.submission.application.clone()).or_default();
            gang.count(key, &part, joins);
        }
        for (id, did_hold) in before {
            let Some(gang) = self.gangs.get(&id) else { continue };
            if gang.members.is_empty() && gang.slots.is_empty() && gang.leaving == 0 {
                self.forget_gang(&id);
            } else {
                self.register(Task::Gang(id.clone()));
            }
            if held(self.gangs.get(&id)) != did_hold {
                self.agenda.sweep(Group::InApplication(id));
            }
        }
    }

    pub(super) fn gang_hold(&self, submission: &TaskMetadata) -> Option<Hold> {
        let gang = self.gangs.get(&submission.application);
        let is_held = match gang.map(|gang| &gang.stage) {
            stage if submission.is_placeholder => !matches!(stage, Some(Stage::Reserving { .. })),
            Some(Stage::Whole { .. } | Stage::Open) => false,
            // A new pod is counted only once its phase is known.
            _ => submission.task_groups.is_some() || gang.is_some_and(Gang::holds_pods_back),
        };
        is_held.then_some(Hold::Gang)
    }

    /// Why a real pod is held back, once that has been worked out.
    pub(super) fn describe_gang_hold(&self, id: &ApplicationId) -> Option<Text> {
        let gang = self.gangs.get(id)?;
        match (&gang.stage, gang.round.refusal()) {
            (Stage::Idle { why }, _) => why.clone().filter(|_| self.plan(gang).is_err()),
            (Stage::Reserving { .. }, Some(refusal)) => Some(refusal.clone()),
            (Stage::Reserving { plan, .. }, None) => Some(Text::message(format_args!(
                "application {id} waits until all {} of its placeholders are bound",
                plan.size()
            ))),
            _ => None,
        }
    }

    pub(super) fn placeholders_tie(&self, id: &ApplicationId) -> Option<GangRef> {
        let size = self.reserving(id)?.size();
        Some(GangRef { name: format!("application {id}").into(), size })
    }

    /// What the engine is to expect of an application that is being added.
    pub(super) fn expected_placeholders(&self, id: &ApplicationId) -> Option<Placeholders> {
        let plan = self.reserving(id)?;
        Some(Placeholders { total: plan.total(), timeout: plan.timeout, is_hard: plan.is_hard })
    }

    pub(super) fn reserving(&self, id: &ApplicationId) -> Option<&Arc<TaskGroups>> {
        if let Stage::Reserving { plan, .. } = &self.gangs.get(id)?.stage {
            Some(plan)
        } else {
            None
        }
    }

    fn forget_gang(&mut self, id: &ApplicationId) {
        let Some(gang) = self.gangs.remove(id) else { return };
        self.agenda.reschedule(gang.alarm, None, Task::Gang(id.clone()));
        self.workloads.attach(id, gang.run.as_ref(), None);
    }
}
