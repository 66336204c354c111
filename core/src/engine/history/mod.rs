//! What has happened in the engine, for readers of a snapshot. No decision depends on it, and all of it is bounded.

mod applications;
mod counts;
mod events;
mod samples;
#[cfg(test)]
pub mod tests;

use super::decision::{Decision, PreemptionReason, VictimReason};
use super::ledger::PlacedState::{Overdue, Preempted};
use super::ledger::{AllocationState, Change, Ledger, NodeChange, Queues};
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
    /// When the engine was first given the time.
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
        self.samples.since(self.started.unwrap_or(now), self.sample(now, ledger))
    }

    pub fn sample(&self, at: Instant, ledger: &Ledger) -> UsageSample {
        let root = ledger.queues().root().and_then(|root| ledger.queues().get(root));
        let running_applications = root.map_or(0, |root| root.running);
        UsageSample { at, running_applications, allocations: self.placed }
    }

    /// The ledger's clock has just been set, and showed `was` before.
    pub fn note_time(&mut self, was: Instant, ledger: &Ledger) {
        let now = ledger.now();
        if self.started.is_none() {
            self.started = Some(now);
            let queues = ledger.queues().changes_since(&Queues::default());
            queues.into_iter().for_each(|change| self.note_change(change, ledger));
        } else if Samples::is_due(was, now) {
            self.samples.push(self.sample(now, ledger));
        }
    }

    /// A rejection changes nothing in the ledger.
    pub fn note_rejection(&mut self, decision: &Decision, ledger: &Ledger) {
        use Decision::{RejectAllocation, RejectApplication, RejectNode};
        let (now, queues, counters) = (ledger.now(), ledger.queues(), &mut self.counters);
        match decision {
            RejectNode(..) => counters.count(|it| &mut it.rejected_nodes, None, queues),
            RejectAllocation(..) => counters.count(|it| &mut it.rejected_allocations, None, queues),
            RejectApplication(application, reason) => {
                if self.applications.reject(application, reason.clone(), now) {
                    let queue = QueuePath::parse(application.queue.as_str());
                    let queue = queue.as_ref().filter(|it| queues.get(it).is_some());
                    counters.count(|it| &mut it.rejected_applications, queue, queues);
                }
                self.log(EngineEvent::Rejected(application.id.clone(), reason.clone()), ledger);
            }
            _ => {}
        }
    }

    /// The ledger hears who the victims are, but not why.
    pub fn note_preemption(&mut self, decision: &Decision, ledger: &Ledger) {
        use PreemptionReason::{ForAsk, OverMax, ToMove};
        if let Decision::ForGang(decisions) = decision {
            decisions.iter().for_each(|it| self.note_preemption(it, ledger));
        }
        let Decision::Preempt(victims, reason) = decision else { return };
        for (victim, why) in victims {
            let counter: Counter = match (reason, why) {
                (ToMove(_), _) | (_, VictimReason::GivesWay) => |it| &mut it.gave_way,
                (OverMax(_), _) => |it| &mut it.preempted_over_max,
                (ForAsk(ask, ..), _) if ask.required_node.is_some() => {
                    |it| &mut it.preempted_for_daemon_set
                }
                (ForAsk(..), _) => |it| &mut it.preempted_for_guarantee,
            };
            let owner = victim.application.as_ref().and_then(|id| self.applications.live().get(id));
            self.counters.count(counter, owner.map(|it| &it.queue), ledger.queues());
        }
    }

    pub fn note_change(&mut self, change: Change, ledger: &Ledger) {
        let now = ledger.now();
        match change {
            Change::Node(node, change) => self.log(EngineEvent::Node(node, change), ledger),
            Change::Queue(path, change) => self.log(EngineEvent::Queue(path, change), ledger),
            Change::Arrived(record) | Change::Released(record, ..)
                if matches!(
                    record.state,
                    AllocationState::Orphan | AllocationState::ForeignNominee(_)
                ) => {}
            Change::Arrived(record) => {
                let it = record.allocation.clone();
                let Some(node) = record.node() else {
                    return self.log(EngineEvent::Ask(it, Sign::Added), ledger);
                };
                self.log(EngineEvent::OnNode(it, node.clone(), Sign::Added), ledger);
                if record.owner.is_some() {
                    self.placed += 1;
                    self.log(EngineEvent::Placed(record.allocation.clone()), ledger);
                }
            }
            Change::Released(record, termination, held) => {
                let it = &record.allocation;
                let AllocationState::Placed(node, state) = &record.state else {
                    return self.log(EngineEvent::Ask(it.clone(), Sign::Removed), ledger);
                };
                self.log(EngineEvent::OnNode(it.clone(), node.clone(), Sign::Removed), ledger);
                let owner = it.application.as_ref().and_then(|id| self.applications.live_mut(id));
                let Some(history) = owner else { return };
                let seconds = now.0.saturating_sub(record.since.0) / 1000;
                history.raise_peak(&held);
                history.spend(&it.resources, seconds, matches!(state, Preempted(..) | Overdue));
                self.placed = self.placed.saturating_sub(1);
                self.log(EngineEvent::Released(it.clone(), termination), ledger);
            }
            Change::ApplicationAdded(application, queue) => {
                let id = application.id.clone();
                self.applications.begin(ApplicationHistory::new(application, queue.clone(), now));
                self.log(EngineEvent::Application(id.clone(), ApplicationStage::New), ledger);
                self.log(EngineEvent::InQueue(queue, id, Sign::Added), ledger);
            }
            Change::ApplicationState(id, state) => {
                let stage = ApplicationStage::State(state);
                self.applications.live_mut(&id).into_iter().for_each(|it| it.reach(stage, now));
                self.log(EngineEvent::Application(id, stage), ledger);
            }
            Change::ApplicationRemoved(id, queue) => {
                self.applications.end(&id);
                self.log(EngineEvent::InQueue(queue, id.clone(), Sign::Removed), ledger);
                self.log(EngineEvent::ApplicationRemoved(id), ledger);
            }
            _ => {}
        }
    }

    /// What the engine has said of an ask or allocation that it still holds.
    pub fn note_reply(&mut self, reply: &Reply, ledger: &Ledger) {
        let known = |key| ledger.allocations().get(key).map(|record| record.allocation.clone());
        let event = match reply {
            Reply::Stuck { key, cause } => {
                known(key).map(|it| EngineEvent::Waits(it, cause.clone().into()))
            }
            Reply::Spared { key, message } | Reply::Released(Release { key, message, .. }) => {
                known(key).map(|victim| EngineEvent::Remark(victim, message.clone()))
            }
            _ => None,
        };
        event.into_iter().for_each(|event| self.log(event, ledger));
    }

    /// Until it has been given the time, the engine has no history but the state that it starts from.
    fn log(&mut self, event: EngineEvent, ledger: &Ledger) {
        if self.started.is_none() {
            return;
        }
        if let Some((application, counter)) = counter_of(&event) {
            let history = application.and_then(|id| self.applications.live().get(id));
            self.counters.count(counter, history.map(|it| &it.queue), ledger.queues());
        }
        self.events.push(ledger.now(), event);
    }
}

/// With the application in whose queue it counts.
fn counter_of(event: &EngineEvent) -> Option<(Option<&ApplicationId>, Counter)> {
    use ApplicationStage::{New, State};
    use ApplicationState::{Accepted, Completed, Failed};
    use EngineEvent::{Application, Node, Placed, Released};
    Some(match event {
        Placed(it) => (it.application.as_ref(), |it| &mut it.allocated),
        Released(it, _) => (it.application.as_ref(), |it| &mut it.released),
        Node(_, NodeChange::Removed) => (None, |it| &mut it.removed_nodes),
        Application(id, New) => (Some(id), |it| &mut it.new_applications),
        Application(id, State(Accepted)) => (Some(id), |it| &mut it.accepted_applications),
        Application(id, State(Completed)) => (Some(id), |it| &mut it.completed_applications),
        Application(id, State(Failed)) => (Some(id), |it| &mut it.failed_applications),
        _ => return None,
    })
}
