//! What has happened in the engine, for readers of a snapshot. No decision depends on it, and all of it is bounded.

mod census;
mod counts;
mod events;
mod stories;
#[cfg(test)]
pub(super) mod tests;

use std::sync::Arc;

use super::Engine;
use super::allocations::{Fate, Record, Spot};
use super::config::policy::prefixes;
use super::queues::{Origin, Queues, ROOT};
use crate::model::{ApplicationId, Instant, QueuePath, Text};
use crate::si::{
    AllocationKey, Application, ApplicationState, Release, Reply, Request, Termination,
};
use census::Censuses;
pub use census::UsageSample;
pub use counts::Counts;
use counts::Tallies;
pub use events::EventRecord;
use events::{Events, Happening, Sign};
use stories::Stories;
pub use stories::{ApplicationHistory, ApplicationStage};

#[derive(Clone, Default)]
pub(super) struct History {
    /// When the engine was first told the time.
    started: Option<Instant>,
    events: Events,
    pub stories: Stories,
    censuses: Censuses,
    /// Applications' allocations that are on a node.
    placed: usize,
    pub tallies: Tallies,
}

impl Engine {
    pub fn started(&self) -> Instant {
        self.history.started.unwrap_or_default()
    }

    /// Call it before the clock is set.
    pub(super) fn note_time(&mut self, now: Instant) {
        if self.history.started.is_none() {
            self.history.started = Some(now);
            self.now = now;
            self.note_reload(&Queues::default());
        }
        self.take_census(now);
    }

    /// Call it before the request is handled.
    pub(super) fn note_request(&mut self, request: &Request) {
        let (node, happening) = match request {
            Request::CreateNode { node, .. } if self.nodes.records().contains_key(node) => {
                return self.history.tallies.all.rejected_nodes += 1;
            }
            Request::CreateNode { node, capacity } => {
                return self.log(Happening::NodeAdded(node.clone(), capacity.clone().into()));
            }
            Request::ResizeNode { node, capacity } => {
                (node, Happening::NodeResized(node.clone(), capacity.clone().into()))
            }
            Request::DrainNode(node) => (node, Happening::NodeOpen(node.clone(), false)),
            Request::OpenNode(node) => (node, Happening::NodeOpen(node.clone(), true)),
            Request::RemoveNode(node) => (node, Happening::NodeRemoved(node.clone())),
            _ => return,
        };
        if self.nodes.records().contains_key(node) {
            self.log(happening);
        }
    }

    /// What the engine has said of single asks and allocations.
    pub(super) fn note_replies(&mut self, replies: &[Reply]) {
        for reply in replies {
            let known = |key| self.allocations.get(key).map(|record| record.allocation.clone());
            let happening = match reply {
                Reply::Stuck { key, cause } => {
                    known(key).map(|ask| Happening::Stuck(ask, cause.clone().into()))
                }
                Reply::Spared { key, message } | Reply::Released(Release { key, message, .. }) => {
                    known(key).map(|victim| Happening::Remark(victim, message.clone()))
                }
                _ => None,
            };
            happening.into_iter().for_each(|happening| self.log(happening));
        }
    }

    /// An ask has come, or has got to a node.
    pub(super) fn note_arrival(&mut self, Record { allocation, spot, .. }: &Record) {
        let Spot::Placed(node, _) = spot else {
            return self.log(Happening::Ask(allocation.clone(), Sign::Added));
        };
        self.log(Happening::Resident(allocation.clone(), node.clone(), Sign::Added));
        if allocation.application.is_some() {
            self.history.placed += 1;
            self.log(Happening::Placed(allocation.clone()));
        }
    }

    /// Call it while the allocation is still in the totals.
    pub(super) fn note_departure(&mut self, key: &AllocationKey, termination: Termination) {
        let Some(record) = self.allocations.get(key).cloned() else { return };
        let Record { allocation, spot, since, .. } = record.as_ref();
        let Spot::Placed(node, fate) = spot else {
            return self.log(Happening::Ask(allocation.clone(), Sign::Removed));
        };
        self.log(Happening::Resident(allocation.clone(), node.clone(), Sign::Removed));
        let owner = allocation.application.as_ref().and_then(|id| self.applications.get(id));
        let Some(owner) = owner else { return };
        if let Some(story) = self.history.stories.live_mut(&owner.application.id) {
            let seconds = self.now.0.saturating_sub(since.0) / 1000;
            story.raise_peak(&owner.allocated);
            let was_preempted = matches!(fate, Fate::Leaving { .. } | Fate::Overdue);
            story.spend(&allocation.resources, seconds, was_preempted);
        }
        self.history.placed = self.history.placed.saturating_sub(1);
        self.log(Happening::Released(allocation.clone(), termination));
    }

    /// Call it before the queue is entered.
    pub(super) fn note_admission(&mut self, application: &Arc<Application>, queue: &QueuePath) {
        for path in self.missing_queues(queue).into_iter().rev() {
            self.log(Happening::Queue(path, Origin::Dynamic, Sign::Added));
        }
        self.history.stories.begin(ApplicationHistory::new(
            application.clone(),
            queue.clone(),
            self.now,
        ));
        self.log(Happening::Application(application.id.clone(), ApplicationStage::New));
        self.log(Happening::Member(queue.clone(), application.id.clone(), Sign::Added));
    }

    pub(super) fn note_rejection(&mut self, application: &Arc<Application>, reason: &Text) {
        let story = ApplicationHistory::new(
            application.clone(),
            application.queue.clone().into(),
            self.now,
        );
        if !self.history.stories.rejected.contains_key(&application.id) {
            let queue = QueuePath::parse(application.queue.as_str());
            let queue = queue.filter(|path| self.queues.get(path).is_some());
            self.count_in(queue, |counts| &mut counts.rejected_applications);
        }
        self.history.stories.reject(story, reason.clone(), self.now);
        self.log(Happening::Rejected(application.id.clone(), reason.clone()));
    }

    pub(super) fn note_state(&mut self, id: &ApplicationId, state: ApplicationState) {
        if let Some(story) = self.history.stories.live_mut(id) {
            story.reach(ApplicationStage::State(state), self.now);
            self.log(Happening::Application(id.clone(), ApplicationStage::State(state)));
        }
    }

    /// The application has left its queue. `lineage` is that queue's and its ancestors', as they were before.
    pub(super) fn note_removal(&mut self, id: &ApplicationId, lineage: Vec<(QueuePath, Origin)>) {
        self.history.stories.end(id);
        if let Some((queue, _)) = lineage.first() {
            self.log(Happening::Member(queue.clone(), id.clone(), Sign::Removed));
        }
        self.log(Happening::ApplicationRemoved(id.clone()));
        for (path, origin) in lineage {
            if self.queues.get(&path).is_none() {
                self.log(Happening::Queue(path, origin, Sign::Removed));
            }
        }
    }

    pub(super) fn origins(&self, leaf: &QueuePath) -> Vec<(QueuePath, Origin)> {
        self.queues.lineage(leaf).map(|(path, queue)| (path.clone(), queue.origin)).collect()
    }

    pub(super) fn note_reload(&mut self, before: &Queues) {
        let (root, after) = (QueuePath::from(ROOT), self.queues.clone());
        for (path, queue) in before.subtree(&root).filter(|(path, _)| after.get(path).is_none()) {
            self.log(Happening::Queue(path.clone(), queue.origin, Sign::Removed));
        }
        for (path, queue) in after.subtree(&root) {
            let Some(old) = before.get(path) else {
                self.log(Happening::Queue(path.clone(), queue.origin, Sign::Added));
                continue;
            };
            let (old, new) = (&old.policy, &queue.policy);
            if old.ceiling.resources != new.ceiling.resources {
                self.log(Happening::Max(path.clone(), new.clone()));
            }
            if old.guaranteed != new.guaranteed {
                self.log(Happening::Guaranteed(path.clone(), new.clone()));
            }
        }
    }

    fn missing_queues(&self, leaf: &QueuePath) -> Vec<QueuePath> {
        let paths = prefixes(leaf).map(QueuePath::from);
        paths.take_while(|path| self.queues.get(path).is_none()).collect()
    }

    /// Until it has been told the time, the engine has no history but the state that it starts from.
    fn log(&mut self, happening: Happening) {
        if self.history.started.is_some() {
            self.count(&happening);
            self.history.events.push(self.now, happening);
        }
    }
}
