//! A gang's deadline across restarts. It is saved on the gang's pods, and a new process goes on from there.

use super::next::GangPhase;
use crate::model::{GangDeadline, Pod};

#[derive(Clone, Copy)]
pub enum Deadline {
    /// The latest that its pods have. This process has not set one yet.
    Saved(Option<GangDeadline>),
    Own(Option<GangDeadline>),
}

impl Default for Deadline {
    fn default() -> Self {
        Self::Saved(None)
    }
}

impl Deadline {
    pub fn saved(self) -> Option<GangDeadline> {
        if let Self::Saved(deadline) = self { deadline } else { None }
    }

    pub fn to_save(self) -> Option<GangDeadline> {
        let (Self::Saved(deadline) | Self::Own(deadline)) = self;
        deadline
    }

    pub fn read(&mut self, member: &Pod) {
        if let Self::Saved(deadline) = self {
            *deadline = member.saved_deadline().max(*deadline);
        }
    }

    /// Its members have gone, and later ones are a new attempt.
    pub fn forget_saved(&mut self) {
        if let Self::Saved(deadline) = self {
            *deadline = None;
        }
    }

    pub fn follow(&mut self, phase: &GangPhase) {
        *self = match (*self, phase) {
            (_, GangPhase::Reserving { until: Some(until), .. }) => {
                Self::Own(Some(GangDeadline::Reserving(*until)))
            }
            (_, GangPhase::Satisfied { until, .. }) => {
                Self::Own(Some(GangDeadline::Satisfied(*until)))
            }
            // A gang that has timed out must not wait again after a restart.
            (_, GangPhase::Ordinary | GangPhase::Failing { .. }) => Self::Own(self.to_save()),
            (Self::Saved(_), GangPhase::Idle(_) | GangPhase::Reserving { .. }) => *self,
            _ => Self::Own(None),
        };
    }
}
