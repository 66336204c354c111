//! An application's life in the engine, from its placement in a queue to its completion.

use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet};

use super::{AllocationState, Owner, PlacedState, Record};
use crate::model::{Instant, PodUid, Resources, Text};
use crate::si::{AllocationKey, Application, ApplicationState};
use crate::sign::Sign;

/// How long an application outlives its last allocation, as in YuniKorn.
pub const COMPLETING: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct ApplicationRecord {
    pub application: Arc<Application>,
    pub owner: Owner,
    /// Its asks and allocations.
    pub keys: OrdSet<AllocationKey>,
    /// Those of them that have yet to be moved to its present limits.
    pub under_old_limits: OrdSet<AllocationKey>,
    /// Those that are placed and not released, by task group.
    pub placeholders: OrdMap<Text, OrdMap<AllocationKey, Arc<Record>>>,
    /// The placeholders that were released for a real pod, by that pod.
    pub replaced: OrdMap<PodUid, Arc<Record>>,
    /// Its allocations that are marked as its first pod.
    pub originators: OrdMap<AllocationKey, Arc<Record>>,
    pub allocated: Resources,
    pub nominated: Resources,
    /// `None` before its first ask.
    pub state: Option<ApplicationState>,
    /// It has been `Running` at some time.
    pub has_run: bool,
    pub completes_at: Option<Instant>,
    pub run_state: RunState,
    /// Whether its new asks share their classes with those of other applications.
    pub shares_classes: bool,
}

/// Whether an application counts against `maxapplications`.
#[derive(Clone, Copy, PartialEq)]
pub enum RunState {
    NotRunning,
    Running,
    /// It has asks and nothing else. It still counts between two pods, but not for long if it can start none.
    IdleUntil(Instant),
}

impl RunState {
    pub fn deadline(self) -> Option<Instant> {
        if let Self::IdleUntil(until) = self { Some(until) } else { None }
    }
}

impl ApplicationRecord {
    pub fn new(application: Arc<Application>, owner: Owner) -> Self {
        Self {
            application,
            owner,
            keys: OrdSet::new(),
            under_old_limits: OrdSet::new(),
            placeholders: OrdMap::new(),
            replaced: OrdMap::new(),
            originators: OrdMap::new(),
            allocated: Resources::default(),
            nominated: Resources::default(),
            state: None,
            has_run: false,
            completes_at: None,
            run_state: RunState::NotRunning,
            shares_classes: true,
        }
    }

    /// For a record that is allocated or nominated.
    pub fn count(&mut self, record: &Arc<Record>, sign: Sign) {
        let size = &record.allocation.resources;
        if !record.is_allocated() {
            return sign.add(&mut self.nominated, size);
        }
        sign.add(&mut self.allocated, size);
        if record.allocation.is_originator {
            sign.put(&mut self.originators, record.key(), record);
        }
        if let Some(group) = record.replaceable_in() {
            sign.put_within(&mut self.placeholders, group, record.key(), record);
        } else if let AllocationState::Placed(_, PlacedState::ReplacedBy(ask)) = &record.state {
            sign.put(&mut self.replaced, &ask.pod, record);
        }
    }

    pub fn is_running(&self) -> bool {
        self.run_state != RunState::NotRunning
    }

    /// Its new state, if one of its keys has come or was placed (`arrived`), or else was released. `members` says how
    /// many hold a place in each gang.
    pub fn next_state(
        &self,
        arrived: Option<&Record>,
        members: &OrdMap<Text, usize>,
    ) -> Option<ApplicationState> {
        use ApplicationState::{Accepted, Completing, Running};
        match (arrived, self.state) {
            (None, _) => self.keys.is_empty().then_some(Completing),
            (Some(_), Some(Running)) => None,
            (Some(it), _) if self.is_started_by(it, members) => Some(Running),
            (Some(it), Some(Completing)) if self.has_run && !it.allocation.is_placeholder => {
                Some(Running)
            }
            (Some(_), state) => (state != Some(Accepted)).then_some(Accepted),
        }
    }

    /// Placeholders start it only once all of them are placed. Another shim gives their total, and names no gang.
    fn is_started_by(&self, record: &Record, members: &OrdMap<Text, usize>) -> bool {
        let is_satisfied = || match (&record.allocation.member_of, &self.application.placeholders) {
            (Some(gang), _) => members.get(&gang.name).is_some_and(|it| *it >= gang.size as usize),
            (None, wanted) => wanted.as_ref().is_some_and(|it| it.total.fits_in(&self.allocated)),
        };
        record.is_allocated() && (!record.allocation.is_placeholder || is_satisfied())
    }

    pub fn next_run_state(&self, now: Instant) -> RunState {
        match self.run_state {
            _ if !(self.allocated.is_zero() && self.nominated.is_zero()) => RunState::Running,
            _ if self.keys.is_empty() => RunState::NotRunning,
            RunState::Running => RunState::IdleUntil(now + COMPLETING),
            RunState::IdleUntil(until) if until > now => self.run_state,
            RunState::IdleUntil(_) | RunState::NotRunning => RunState::NotRunning,
        }
    }
}
