//! An application's life in the engine, from its placement in a queue to its completion.

use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet};

use super::{Owner, Record};
use crate::model::{Instant, Resources, Text};
use crate::si::{AllocationKey, Application, ApplicationState};

/// How long an application outlives its last allocation, as in YuniKorn.
const COMPLETING: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct ApplicationRecord {
    pub application: Arc<Application>,
    pub owner: Owner,
    /// Its asks and allocations.
    pub keys: OrdSet<AllocationKey>,
    /// Those that are placed and not released, by task group.
    pub placeholders: OrdMap<Text, OrdMap<AllocationKey, Arc<Record>>>,
    pub allocated: Resources,
    pub nominated: Resources,
    /// `None` before its first ask.
    pub state: Option<ApplicationState>,
    pub completes_at: Option<Instant>,
    pub run_state: RunState,
}

/// Whether an application counts against `maxapplications`.
#[derive(Clone, Copy, PartialEq)]
pub enum RunState {
    NotRunning,
    Running,
    /// It has asks and nothing else. It still counts between two pods, but not for long if it can start none.
    Idle {
        until: Instant,
    },
}

impl RunState {
    pub fn deadline(self) -> Option<Instant> {
        if let Self::Idle { until } = self { Some(until) } else { None }
    }
}

impl ApplicationRecord {
    pub fn new(application: Arc<Application>, owner: Owner) -> Self {
        let (keys, placeholders, allocated, nominated, state, completes_at) = Default::default();
        let run_state = RunState::NotRunning;
        Self {
            application,
            owner,
            keys,
            placeholders,
            allocated,
            nominated,
            state,
            completes_at,
            run_state,
        }
    }

    pub fn is_running(&self) -> bool {
        self.run_state != RunState::NotRunning
    }

    /// Its new state, if one of its keys has come or was placed (`arrived`), or else was released.
    pub fn next_state(
        &self,
        arrived: Option<&Record>,
        now: Instant,
    ) -> Option<(ApplicationState, Option<Instant>)> {
        use ApplicationState::{Accepted, Completing, Running};
        match (arrived, self.state) {
            (None, _) => self.keys.is_empty().then(|| (Completing, Some(now + COMPLETING))),
            (Some(_), Some(Running)) => None,
            (Some(it), state) if it.node().is_some() || state == Some(Completing) => {
                Some((Running, None))
            }
            (Some(_), state) => state.is_none().then_some((Accepted, None)),
        }
    }

    pub fn next_run_state(&self, now: Instant) -> RunState {
        match self.run_state {
            _ if !(self.allocated.is_zero() && self.nominated.is_zero()) => RunState::Running,
            _ if self.keys.is_empty() => RunState::NotRunning,
            RunState::Running => RunState::Idle { until: now + COMPLETING },
            RunState::Idle { until } if until > now => self.run_state,
            RunState::Idle { .. } | RunState::NotRunning => RunState::NotRunning,
        }
    }
}
