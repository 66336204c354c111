//! The sources of applications: how each stands, and what its objects say.
//!
//! Pods are the one source that scheduling needs. Every running pod is charged from that alone, so another source can
//! fail, or return, at any time and in any order. That only reconciles the gangs that depend on it.

use im::{OrdMap, OrdSet};

use super::Lifecycle;
use super::agenda::Task;
use crate::event::Kind;
use crate::model::{ApplicationId, Instant, Text, WorkloadId, WorkloadStatus};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceState {
    Listing,
    Ready,
    /// Its CRD is not installed.
    Absent,
    /// It stays so while it is tried again.
    Failed {
        cause: Text,
        next_try: Instant,
    },
}

#[derive(Clone, Default)]
pub(super) struct Workloads {
    statements: OrdMap<WorkloadId, WorkloadStatus>,
    /// The applications whose gangs each can end.
    attached: OrdSet<(WorkloadId, ApplicationId)>,
}

type Run = (WorkloadId, Text);

impl Workloads {
    pub fn is_empty(&self) -> bool {
        self.statements.is_empty() && self.attached.is_empty()
    }

    pub fn get(&self, id: &WorkloadId) -> Option<&WorkloadStatus> {
        self.statements.get(id)
    }

    pub fn ids(&self, kind: Kind) -> OrdSet<WorkloadId> {
        self.statements.keys().filter(|id| Kind::of_workload(id) == kind).cloned().collect()
    }

    /// The watch may still show the end of an earlier run when the pods of the next are there.
    pub fn has_ended(&self, id: &WorkloadId, of: &Text) -> bool {
        matches!(self.get(id), Some(WorkloadStatus::Ended { run }) if run == of)
    }

    pub fn attach(&mut self, application: &ApplicationId, was: Option<&Run>, is: Option<&Run>) {
        if was != is {
            was.map(|(id, _)| self.attached.remove(&(id.clone(), application.clone())));
            self.attached.extend(is.map(|(id, _)| (id.clone(), application.clone())));
        }
    }
}

impl Lifecycle {
    pub fn source(&self, kind: Kind) -> SourceState {
        self.lists.state(kind)
    }

    pub(super) fn set_workload(&mut self, id: &WorkloadId, statement: Option<WorkloadStatus>) {
        self.lists.confirm_workload(id);
        match statement {
            Some(statement) => self.workloads.statements.insert(id.clone(), statement),
            None => self.workloads.statements.remove(id),
        };
        let attached = self.workloads.attached.clone();
        let attached = attached.range((id.clone(), ApplicationId::default())..);
        for (_, application) in attached.take_while(|(of, _)| of == id) {
            self.register(Task::Gang(application.clone()));
        }
        if self.pod_groups.contains_key(id) {
            self.register(Task::PodGroup(id.clone()));
        }
    }

    pub(super) fn source_failed(&mut self, kind: Kind, cause: &Text, next_try: Instant) {
        self.lists.set_back(kind, SourceState::Failed { cause: Text::message(cause), next_try });
        self.source_changed(kind);
    }

    /// Its objects have gone with its CRD.
    pub(super) fn source_is_absent(&mut self, kind: Kind) {
        if Kind::WORKLOADS.contains(&kind) {
            self.start_list(kind);
            self.lists.finish(kind);
            self.lists.set_back(kind, SourceState::Absent);
        }
    }

    pub(super) fn source_changed(&mut self, kind: Kind) {
        if kind == Kind::PodGroups {
            self.pod_groups.clone().keys().for_each(|id| self.register(Task::PodGroup(id.clone())));
        }
    }
}
