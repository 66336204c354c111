//! Each application's past: kept while it lives, and for the latest that have completed, failed or were rejected.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use im::{OrdMap, OrdSet, Vector};

use super::PlaceholderData;
use crate::model::{Amount, ApplicationId, Instant, QueuePath, ResourceName, Resources, Text};
use crate::si::{Allocation, Application, ApplicationState};

/// Of the completed, and again of the rejected.
pub(super) const ENDED_KEPT: usize = 1000;
/// One application can go between `Running` and `Completing` for ever.
pub(super) const STAGES_KEPT: usize = 16;
/// As many as one gang can have. An application can have one gang after another.
const TASK_GROUPS_KEPT: usize = 256;

/// It prints as YuniKorn's name for the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApplicationStage {
    New,
    Rejected,
    State(ApplicationState),
}

impl fmt::Display for ApplicationStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::State(state) => write!(f, "{state:?}"),
            Self::New | Self::Rejected => write!(f, "{self:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApplicationHistory {
    pub application: Arc<Application>,
    /// For a rejected application, the one that it asked for.
    pub queue: QueuePath,
    /// When its oldest pod was created, as far as that is known.
    pub submitted: Instant,
    /// When it first ran.
    pub started: Option<Instant>,
    /// The latest, oldest first.
    pub milestones: Vec<(Instant, ApplicationStage)>,
    pub rejection: Option<Text>,
    /// The most that it has held of each resource.
    pub peak: BTreeMap<ResourceName, Amount>,
    /// Amounts times seconds, of the allocations that have ended.
    pub spent: BTreeMap<ResourceName, Amount>,
    /// The part of `spent` that ended in preemption.
    pub preempted: BTreeMap<ResourceName, Amount>,
    /// The part of `spent` that placeholders held, unless they were preempted.
    pub reserved: BTreeMap<ResourceName, Amount>,
    /// By task group.
    pub placeholders: BTreeMap<Text, PlaceholderData>,
}

impl ApplicationHistory {
    pub(super) fn new(application: Arc<Application>, queue: QueuePath, now: Instant) -> Self {
        Self {
            application,
            queue,
            submitted: now,
            started: None,
            milestones: Vec::new(),
            rejection: None,
            peak: BTreeMap::new(),
            spent: BTreeMap::new(),
            preempted: BTreeMap::new(),
            reserved: BTreeMap::new(),
            placeholders: BTreeMap::new(),
        }
    }

    pub fn state(&self) -> ApplicationStage {
        self.milestones.last().map_or(ApplicationStage::New, |(_, stage)| *stage)
    }

    pub fn finished(&self) -> Option<Instant> {
        use ApplicationStage::{Rejected, State};
        use ApplicationState::{Completed, Failed};
        let (at, stage) = self.milestones.last()?;
        matches!(stage, Rejected | State(Completed | Failed)).then_some(*at)
    }

    pub(super) fn reach(&mut self, stage: ApplicationStage, now: Instant) {
        if stage == ApplicationStage::State(ApplicationState::Running) {
            self.started.get_or_insert(now);
        }
        if self.milestones.len() == STAGES_KEPT {
            self.milestones.remove(0);
        }
        self.milestones.push((now, stage));
    }

    /// A peak lasts until a release or a reading, so a placement need not come here.
    pub(in crate::engine) fn raise_peak(&mut self, held: &Resources) {
        for (resource, amount) in held.iter() {
            let peak = self.peak.entry(resource.clone()).or_default();
            *peak = amount.max(*peak);
        }
    }

    pub(super) fn spend(&mut self, ended: &Allocation, seconds: u64, was_preempted: bool) {
        let part = (was_preempted.then_some(&mut self.preempted))
            .or(ended.is_placeholder.then_some(&mut self.reserved));
        for sums in std::iter::once(&mut self.spent).chain(part) {
            for (resource, amount) in ended.resources.iter() {
                let sum = sums.entry(resource.clone()).or_default();
                *sum = sum.saturating_add(amount.saturating_mul(seconds.into()));
            }
        }
    }

    pub(super) fn add_placeholder(&mut self, placeholder: &Allocation) {
        let Allocation { key, task_group, resources, .. } = placeholder;
        if self.placeholders.len() < TASK_GROUPS_KEPT {
            self.placeholders.entry(task_group.clone()).or_default();
        }
        let Some(data) = self.placeholders.get_mut(task_group) else { return };
        data.resources = resources.clone();
        // The shim sends a pod again by releasing it, and then using its next key.
        if key.round > 0 && data.timed_out > 0 {
            data.timed_out -= 1;
        } else {
            data.count += 1;
        }
    }

    pub(super) fn end_placeholder(&mut self, task_group: &Text, is_replaced: bool) {
        if let Some(data) = self.placeholders.get_mut(task_group) {
            *if is_replaced { &mut data.replaced } else { &mut data.timed_out } += 1;
        }
    }

    pub(super) fn time_out_placeholders(&mut self) {
        for data in self.placeholders.values_mut() {
            data.timed_out = data.count.saturating_sub(data.replaced);
        }
    }
}

#[derive(Clone, Default)]
pub struct ApplicationHistories {
    live: OrdMap<ApplicationId, Arc<ApplicationHistory>>,
    completed: Vector<Arc<ApplicationHistory>>,
    /// The shim keeps trying, so each appears once, and only until it is accepted.
    rejected: OrdMap<ApplicationId, Arc<ApplicationHistory>>,
    rejections: OrdSet<(Instant, ApplicationId)>,
}

impl ApplicationHistories {
    /// The live applications, and then the latest that have completed or were rejected.
    pub fn iter(&self) -> impl Iterator<Item = &ApplicationHistory> {
        self.live.values().chain(&self.completed).chain(self.rejected.values()).map(Arc::as_ref)
    }

    pub fn live(&self) -> &OrdMap<ApplicationId, Arc<ApplicationHistory>> {
        &self.live
    }

    pub(super) fn stage(&self, id: &ApplicationId) -> Option<ApplicationStage> {
        Some(self.live.get(id)?.state())
    }

    pub(super) fn live_mut(&mut self, id: &ApplicationId) -> Option<&mut ApplicationHistory> {
        self.live.get_mut(id).map(Arc::make_mut)
    }

    pub(super) fn begin(&mut self, history: ApplicationHistory) {
        self.forget_rejection(&history.application.id);
        self.live.insert(history.application.id.clone(), history.into());
    }

    /// One that the shim has removed before its end is forgotten, as in YuniKorn. Returns its queue.
    pub(super) fn end(&mut self, id: &ApplicationId) -> Option<QueuePath> {
        let history = self.live.remove(id)?;
        let queue = history.queue.clone();
        self.completed.extend(history.finished().map(|_| history));
        if self.completed.len() > ENDED_KEPT {
            self.completed.pop_front();
        }
        Some(queue)
    }

    /// Returns whether this is news.
    pub fn reject(&mut self, application: &Arc<Application>, reason: Text, now: Instant) -> bool {
        let (id, queue) = (application.id.clone(), application.queue.clone().into());
        let mut history = ApplicationHistory::new(application.clone(), queue, now);
        let is_news = !self.rejected.contains_key(&id);
        history.rejection = Some(reason);
        history.reach(ApplicationStage::Rejected, now);
        self.forget_rejection(&id);
        if self.rejected.len() == ENDED_KEPT
            && let Some((_, oldest)) = self.rejections.remove_min()
        {
            self.rejected.remove(&oldest);
        }
        self.rejections.insert((history.submitted, id.clone()));
        self.rejected.insert(id, history.into());
        is_news
    }

    fn forget_rejection(&mut self, id: &ApplicationId) {
        if let Some(history) = self.rejected.remove(id) {
            self.rejections.remove(&(history.submitted, id.clone()));
        }
    }
}
