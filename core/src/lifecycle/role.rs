//! Roles, and the way from one to the next. Start-up, failover and a new engine all pass through `Syncing`.

use std::fmt;

use super::agenda::{Group, Task};
use super::{Lifecycle, Told};
use crate::event::Kind;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    /// Observes, and neither writes nor talks to an engine.
    #[default]
    Following,
    /// Waits for fresh lists, and tells the engine what runs.
    Syncing,
    Leading,
}

/// Whether pods are being bound, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    Ready,
    Following,
    Listing(Kind),
    NoEngine,
    Recovering,
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("ready"),
            Self::Following => f.write_str("not leading"),
            Self::Listing(kind) => {
                write!(f, "waiting for the list of {}", format!("{kind:?}").to_lowercase())
            }
            Self::NoEngine => f.write_str("not connected to the engine"),
            Self::Recovering => f.write_str("charging the pods that already run"),
        }
    }
}

impl Lifecycle {
    pub fn readiness(&self) -> Readiness {
        match (self.role, self.lists.first_incomplete()) {
            (Role::Following, _) => Readiness::Following,
            (_, Some(kind)) => Readiness::Listing(kind),
            _ if !self.told.connected => Readiness::NoEngine,
            (Role::Syncing, None) => Readiness::Recovering,
            (Role::Leading, None) => Readiness::Ready,
        }
    }

    pub(super) fn lead(&mut self) {
        self.role = Role::Syncing;
        self.lists = Default::default();
        self.reset_engine(false);
    }

    pub(super) fn follow(&mut self) {
        self.role = Role::Following;
        self.reset_engine(false);
    }

    /// Forgets all that was told, so that ordinary reconciliation tells it again.
    pub(super) fn reset_engine(&mut self, connected: bool) {
        if self.role == Role::Leading {
            self.role = Role::Syncing;
        }
        self.told =
            Told { connected: connected && self.role != Role::Following, ..Told::default() };
        self.drop_evictions();
        self.agenda.sweep(Group::Classified);
        self.agenda.clear_registrations();
        if self.told.connected {
            self.cluster
                .nodes()
                .for_each(|node| self.agenda.register(Task::Node(node.name.clone())));
            self.members.keys().for_each(|id| self.agenda.register(Task::Application(id.clone())));
            self.gangs.keys().for_each(|id| self.agenda.register(Task::Gang(id.clone())));
            self.source_changed(Kind::PodGroups);
        }
    }

    /// Has a node or application reconciled. Without an engine there is no need: a new one is told everything.
    pub(super) fn register(&mut self, task: Task) {
        if self.told.connected {
            self.agenda.register(task);
        }
    }

    /// A partial list could show an application without its oldest pod, or a node that is long gone.
    pub(super) fn may_register(&self) -> bool {
        self.told.connected && self.lists.first_incomplete().is_none()
    }

    /// Only to be acted on when nothing urgent is left. A rejection is an answer too, so no one object can block this.
    pub(super) fn may_finish_recovery(&self) -> bool {
        self.role == Role::Syncing && self.may_register() && self.told.unanswered == 0
    }

    pub(super) fn finish_recovery(&mut self) {
        self.role = Role::Leading;
        for name in std::mem::take(&mut self.told.closed_for_recovery) {
            self.agenda.register(Task::Node(name));
        }
        self.agenda.sweep(Group::Unasked);
    }
}
