//! What is left to reconcile, now and later. Work on many pods is a cursor, so that a step can stop anywhere.

use im::{OrdMap, OrdSet};

use super::pods::PodKey;
use crate::model::{
    ApplicationId, ClaimId, Instant, NamespaceName, NodeName, PriorityClassName, WorkloadId,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    Pod(PodKey),
    Node(NodeName),
    /// Before its application, which is added with what the gang needs.
    Gang(ApplicationId),
    PodGroup(WorkloadId),
    Application(ApplicationId),
    ForgetCasualty(PodKey),
    RefreshSummaries,
    ExpireSummaries,
}

/// Pods that one change can concern together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Group {
    OnNode(NodeName),
    InApplication(ApplicationId),
    InWorkload(WorkloadId),
    /// Those that wait for the namespace to be seen.
    InUnseenNamespace(NamespaceName),
    /// Those that hold a class: asked, allocated or binding.
    Classified,
    /// Own pods that are gated or waiting.
    Unasked,
    /// Those that name the claim, and are held for their volumes or hold a class.
    UsingClaim(ClaimId),
    /// The same, for any storage object.
    UsingStorage,
    /// Own pods that name the class.
    InPriorityClass(PriorityClassName),
    /// Last, because sweeping it is only a chore.
    Unschedulable,
}

#[derive(Clone, Default)]
pub(super) struct Agenda {
    groups: OrdMap<Group, OrdSet<PodKey>>,
    /// For each group being swept, the first key that is still to come.
    sweeps: OrdMap<Group, PodKey>,
    /// Nodes, gangs and applications. They wait while the engine cannot be told about them.
    registrations: OrdSet<Task>,
    /// A deadline need not be cancelled: reconciling what needs none does nothing.
    deadlines: OrdSet<(Instant, Task)>,
}

impl Agenda {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
            && self.sweeps.is_empty()
            && self.registrations.is_empty()
            && self.deadlines.is_empty()
    }

    pub fn join(&mut self, group: Group, key: PodKey) {
        match self.groups.get_mut(&group) {
            Some(members) => drop(members.insert(key)),
            None => drop(self.groups.insert(group, OrdSet::unit(key))),
        }
    }

    pub fn quit(&mut self, group: &Group, key: PodKey) {
        if let Some(members) = self.groups.get_mut(group) {
            members.remove(&key);
            if members.is_empty() {
                self.groups.remove(group);
            }
        }
    }

    pub fn has_members(&self, group: &Group) -> bool {
        self.groups.contains_key(group)
    }

    pub fn size(&self, group: &Group) -> usize {
        self.groups.get(group).map_or(0, OrdSet::len)
    }

    pub fn sweep(&mut self, group: Group) {
        if self.has_members(&group) {
            self.sweeps.insert(group, PodKey::FIRST);
        }
    }

    pub fn sweep_each(&mut self, is_concerned: fn(&Group) -> bool) {
        let concerned = self.groups.keys().filter(|group| is_concerned(group));
        self.sweeps.extend(concerned.map(|group| (group.clone(), PodKey::FIRST)));
    }

    pub fn register(&mut self, task: Task) {
        self.registrations.insert(task);
    }

    pub fn clear_registrations(&mut self) {
        self.registrations.clear();
    }

    pub fn at(&mut self, due: Instant, task: Task) {
        self.deadlines.insert((due, task));
    }

    pub fn cancel(&mut self, due: Instant, task: Task) {
        self.deadlines.remove(&(due, task));
    }

    /// For a task that keeps one deadline, which may be too far off to be left to run out.
    pub fn reschedule(&mut self, was: Option<Instant>, is: Option<Instant>, task: Task) {
        if was != is {
            was.inspect(|due| self.cancel(*due, task.clone()));
            is.inspect(|due| self.at(*due, task));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.get_min().map(|(due, _)| *due)
    }

    pub fn has_urgent(&self, now: Instant, may_register: bool) -> bool {
        self.has_urgent_sweep()
            || (may_register && !self.registrations.is_empty())
            || self.next_deadline().is_some_and(|due| due <= now)
    }

    /// Pods come first, so that a node opens only after its pods are told, and an application knows all its members.
    pub fn next_urgent(&mut self, now: Instant, may_register: bool) -> Option<Task> {
        if self.has_urgent_sweep() {
            self.continue_sweep()
        } else if may_register && !self.registrations.is_empty() {
            self.registrations.remove_min()
        } else if self.next_deadline().is_some_and(|due| due <= now) {
            self.deadlines.remove_min().map(|(_, task)| task)
        } else {
            None
        }
    }

    pub fn has_chores(&self) -> bool {
        !self.sweeps.is_empty()
    }

    pub fn next_chore(&mut self) -> Option<Task> {
        self.continue_sweep()
    }

    fn has_urgent_sweep(&self) -> bool {
        self.sweeps.get_min().is_some_and(|(group, _)| *group != Group::Unschedulable)
    }

    fn continue_sweep(&mut self) -> Option<Task> {
        let (group, from) = self.sweeps.get_min()?.clone();
        let next = self.groups.get(&group).and_then(|members| members.get_next(&from)).copied();
        match next {
            Some(key) => self.sweeps.insert(group, key.successor()),
            None => self.sweeps.remove(&group),
        };
        next.map(Task::Pod)
    }
}
