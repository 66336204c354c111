//! What has happened in the engine, for readers of a snapshot. No decision depends on it, and all of it is bounded.

mod applications;
mod counts;
mod events;
mod samples;
#[cfg(test)]
pub mod tests;

use super::decision::Decision;
use super::ledger::{AllocationState, Change, Ledger, NodeChange, PlacedState, Queues};
use crate::model::{ApplicationId, Instant, QueuePath};
use crate::si::{ApplicationState, Release, Reply};
use crate::sign::Sign;
use applications::ApplicationHistories;
pub use applications::{ApplicationHistory, ApplicationStage};
pub use counts::Counts;
use counts::{Counter, Counters};
pub use events::EventRecord;
use events::{EngineEvent, Events};
use samples::Samples;
pub use samples::UsageSample;

#[derive(Clone, Default)]
pub struct History {
    /// When the engine was first told the time.
    started: Option<Instant>,
    events: Events,
    applications: ApplicationHistories,
    samples: Samples,
    /// Applications' allocations that are on a node.
    placed: usize,
    counters: Counters,
}

impl History {
    pub fn started(&self) -> Option<Instant> {
        self.started
    }

    pub fn events(&self) -> &Events {
        &self.events
    }

    pub fn applications(&self) -> &ApplicationHistories {
        &self.applications
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn samples(&self, now: Instant, ledger: &Ledger) -> impl Iterator<Item = UsageSample> {
        self.samples.since(self.started.unwrap_or(now), sample(now, ledger, self.placed))
    }

    pub fn sample(&self, at: Instant, ledger: &Ledger) -> UsageSample {
        sample(at, ledger, self.placed)
    }

    /// The ledger's clock has just been set, and showed `was` before.
    pub fn note_time(&mut self, was: Instant, ledger: &Ledger) {
        if self.started.is_some() {
            return self
                .samples
                .take(was, ledger.now(), || sample(ledger.now(), ledger, self.placed));
        }
        self.started = Some(ledger.now());
        ledger
            .queues()
            .changes_since(&Queues::default())
            .into_iter()
            .for_each(|it| self.note_change(it, ledger));
    }

    /// A rejection changes nothing in the ledger.
    pub fn note_rejection(&mut self, decision: &Decision, ledger: &Ledger) {
        let (now, queues) = (ledger.now(), ledger.queues());
        match decision {
            Decision::RejectNode { .. } => {
                self.counters.count(|it| &mut it.rejected_nodes, None, queues)
            }
            Decision::RejectAllocation { .. } => {
                self.counters.count(|it| &mut it.rejected_allocations, None, queues)
            }
            Decision::RejectApplication { application, reason } => {
                let history = ApplicationHistory::new(
                    application.clone(),
                    application.queue.clone().into(),
                    now,
                );
                if self.applications.reject(history, reason.clone(), now) {
                    let queue = QueuePath::parse(application.queue.as_str())
                        .filter(|it| queues.get(it).is_some());
                    self.counters.count(|it| &mut it.rejected_applications, queue.as_ref(), queues);
                }
                self.log(EngineEvent::Rejected(application.id.clone(), reason.clone()), ledger);
            }
            _ => {}
        }
    }

    pub fn note_change(&mut self, change: Change, ledger: &Ledger) {
        let now = ledger.now();
        let events = match change {
            Change::Node(node, change) => [Some(EngineEvent::Node(node, change)), None],
            Change::Queue(path, change) => [Some(EngineEvent::Queue(path, change)), None],
            Change::Arrived(record) => match (record.allocation.clone(), record.node()) {
                (ask, None) => [Some(EngineEvent::Ask(ask, Sign::Added)), None],
                (it, Some(node)) => {
                    self.placed += usize::from(record.owner.is_some());
                    let placed = record.owner.as_ref().map(|_| EngineEvent::Placed(it.clone()));
                    [Some(EngineEvent::OnNode(it, node.clone(), Sign::Added)), placed]
                }
            },
            Change::Released { record, termination, held } => {
                match (record.allocation.clone(), &record.state) {
                    (it, AllocationState::Placed(node, state)) => {
                        let owner =
                            it.application.as_ref().and_then(|id| self.applications.live_mut(id));
                        let released = owner.map(|history| {
                            let was_preempted = matches!(
                                state,
                                PlacedState::Preempted { .. } | PlacedState::Overdue
                            );
                            history.raise_peak(&held);
                            history.spend(
                                &it.resources,
                                now.0.saturating_sub(record.since.0) / 1000,
                                was_preempted,
                            );
                            self.placed = self.placed.saturating_sub(1);
                            EngineEvent::Released(it.clone(), termination)
                        });
                        [Some(EngineEvent::OnNode(it, node.clone(), Sign::Removed)), released]
                    }
                    (ask, _) => [Some(EngineEvent::Ask(ask, Sign::Removed)), None],
                }
            }
            Change::ApplicationAdded(application, queue) => {
                let id = application.id.clone();
                self.applications.begin(ApplicationHistory::new(application, queue.clone(), now));
                [
                    EngineEvent::Application(id.clone(), ApplicationStage::New),
                    EngineEvent::InQueue(queue, id, Sign::Added),
                ]
                .map(Some)
            }
            Change::ApplicationState(id, state) => {
                let stage = ApplicationStage::State(state);
                self.applications
                    .live_mut(&id)
                    .into_iter()
                    .for_each(|history| history.reach(stage, now));
                [Some(EngineEvent::Application(id, stage)), None]
            }
            Change::ApplicationRemoved(id, queue) => {
                self.applications.end(&id);
                [
                    EngineEvent::InQueue(queue, id.clone(), Sign::Removed),
                    EngineEvent::ApplicationRemoved(id),
                ]
                .map(Some)
            }
            _ => return,
        };
        events.into_iter().flatten().for_each(|event| self.log(event, ledger));
    }

    /// What the engine has said of an ask or allocation that it still holds.
    pub fn note_reply(&mut self, reply: &Reply, ledger: &Ledger) {
        let known = |key| ledger.allocations().get(key).map(|record| record.allocation.clone());
        let event = match reply {
            Reply::Stuck { key, cause } => {
                known(key).map(|ask| EngineEvent::Waits(ask, cause.clone().into()))
            }
            Reply::Spared { key, message } | Reply::Released(Release { key, message, .. }) => {
                known(key).map(|victim| EngineEvent::Remark(victim, message.clone()))
            }
            _ => None,
        };
        event.into_iter().for_each(|event| self.log(event, ledger));
    }

    /// Until it has been told the time, the engine has no history but the state that it starts from.
    fn log(&mut self, event: EngineEvent, ledger: &Ledger) {
        if self.started.is_some() {
            if let Some((application, counter)) = counter_of(&event) {
                let history = application.and_then(|id| self.applications.live().get(id));
                self.counters.count(counter, history.map(|it| &it.queue), ledger.queues());
            }
            self.events.push(ledger.now(), event);
        }
    }
}

fn sample(at: Instant, ledger: &Ledger, allocations: usize) -> UsageSample {
    let root = ledger.queues().root().and_then(|root| ledger.queues().get(root));
    UsageSample { at, running_applications: root.map_or(0, |root| root.running), allocations }
}

/// With the application in whose queue it counts.
fn counter_of(event: &EngineEvent) -> Option<(Option<&ApplicationId>, Counter)> {
    Some(match event {
        EngineEvent::Placed(it) => (it.application.as_ref(), |it| &mut it.allocated),
        EngineEvent::Released(it, _) => (it.application.as_ref(), |it| &mut it.released),
        EngineEvent::Node(_, NodeChange::Removed) => (None, |it| &mut it.removed_nodes),
        EngineEvent::Application(id, ApplicationStage::New) => {
            (Some(id), |it| &mut it.new_applications)
        }
        EngineEvent::Application(id, ApplicationStage::State(state)) => match state {
            ApplicationState::Accepted => (Some(id), |it| &mut it.accepted_applications),
            ApplicationState::Completed => (Some(id), |it| &mut it.completed_applications),
            ApplicationState::Failed => (Some(id), |it| &mut it.failed_applications),
            _ => return None,
        },
        _ => return None,
    })
}
