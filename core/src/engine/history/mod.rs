//! What has happened in the engine, for readers of a snapshot. No decision depends on it, and all of it is bounded.
//!
//! An application is reported in the ledger's state, except after its gang has timed out. It is then `Failing` or
//! `Resuming` until that gang's placeholders have gone. `Failed` ends its history, though the ledger still has it. If it
//! has or gets further pods, they begin a new history.

mod applications;
mod counts;
mod events;
mod placeholders;
mod samples;
#[cfg(test)]
pub mod tests;

use im::{OrdMap, OrdSet};

use super::decision::{Decision, PreemptionReason};
use super::ledger::AllocationState::{ForeignNominee, Orphan, Placed};
use super::ledger::PlacedState::{Overdue, Preempted, ReplacedBy};
use super::ledger::{Change, Ledger, Queues, ROOT, Record};
use crate::model::{ApplicationId, Instant, QueuePath, Resources};
use crate::si::ApplicationState::{self, Accepted, Failed, Failing, Resuming};
use crate::si::{
    AllocationKey, Application, GangTimeOut, PendingReason, Release, Reply, Request, Termination,
};
use crate::sign::Sign;
use ApplicationStage::{New, State};
use applications::ApplicationHistories;
pub use applications::{ApplicationHistory, ApplicationStage};
use counts::Counters;
pub use counts::Counts;
pub use events::EventRecord;
use events::{EngineEvent, Events, LimitKind};
pub use placeholders::PlaceholderData;
use placeholders::Placeholders;
use samples::Samples;
pub use samples::UsageSample;

#[derive(Clone, Default)]
pub struct History {
    /// When the engine was first given the time.
    started: Option<Instant>,
    events: Events,
    applications: ApplicationHistories,
    /// Applications of the ledger that have failed, and have no live history.
    failed: OrdSet<ApplicationId>,
    /// Applications that `maxapplications` holds back.
    held_back: OrdMap<ApplicationId, LimitKind>,
    placeholders: Placeholders,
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

    /// Whether it holds nothing about a live application.
    pub fn is_vacant(&self) -> bool {
        self.applications.live().is_empty()
            && self.failed.is_empty()
            && self.held_back.is_empty()
            && self.placeholders.is_empty()
    }

    pub fn has_replaced_a_placeholder(&self, key: &AllocationKey) -> bool {
        self.placeholders.is_replacement(key)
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

    /// What the changes of the ledger do not show of a decision.
    pub fn note_decision(&mut self, decision: &Decision, ledger: &Ledger) {
        use Decision::{Preempt, RejectAllocation, RejectApplication, RejectNode};
        let (now, queues, counters) = (ledger.now(), ledger.queues(), &mut self.counters);
        match decision {
            RejectNode(..) => counters.count(|it| &mut it.rejected_nodes, None, queues),
            RejectAllocation(..) => counters.count(|it| &mut it.rejected_allocations, None, queues),
            RejectApplication(application, queue, reason) => {
                if self.applications.reject(application, reason.clone(), now) {
                    let queue = queue.clone().or_else(|| named_queue(application, queues));
                    let queue = queue.as_ref().filter(|it| queues.get(it).is_some());
                    counters.count(|it| &mut it.rejected_applications, queue, queues);
                }
                self.log(EngineEvent::Rejected(application.id.clone(), reason.clone()), ledger);
            }
            Preempt(victims, PreemptionReason::OverMax(path))
                if let Some(queue) = queues.get(path) =>
            {
                let (path, policy) = (path.clone(), queue.policy.clone());
                self.log(EngineEvent::QuotaPreemption(path, policy, victims.len()), ledger);
            }
            _ => {}
        }
    }

    /// The ledger hears who the victims are, but not why.
    pub fn note_preemption(&mut self, decision: &Decision, ledger: &Ledger) {
        if let Decision::ForGang(decisions) = decision {
            decisions.iter().for_each(|it| self.note_preemption(it, ledger));
        }
        let Decision::Preempt(victims, reason) = decision else { return };
        for (victim, why) in victims {
            let owner = victim.application.as_ref().and_then(|id| self.applications.live().get(id));
            let leaf = owner.map(|it| &it.queue);
            self.counters.count(counts::of_victim(reason, why, leaf), leaf, ledger.queues());
        }
    }

    pub fn note_change(&mut self, change: Change, ledger: &Ledger) {
        match change {
            Change::Node(node, change) => self.log(EngineEvent::Node(node, change), ledger),
            Change::Queue(path, change) => self.log(EngineEvent::Queue(path, change), ledger),
            Change::Arrived(record) => self.note_arrival(&record, ledger),
            Change::Released(record, how, held) => self.note_release(&record, how, &held, ledger),
            Change::ApplicationAdded(application, queue) => {
                // Unlike the present time, this is the same after a restart.
                let created = Some(application.created.roughly()).filter(|it| it.0 > 0);
                let submitted = created.map_or(ledger.now(), |it| it.min(ledger.now()));
                self.begin(ApplicationHistory::new(application, queue, submitted), ledger);
            }
            Change::ApplicationState(id, state) => self.follow(&id, state, ledger),
            Change::RunState(id) if self.held_back.contains_key(&id) => {
                if ledger.applications().get(&id).is_some_and(|it| it.is_running())
                    && let Some(kind) = self.held_back.remove(&id)
                {
                    self.log(EngineEvent::HeldBack(id, kind, Sign::Removed), ledger);
                }
            }
            Change::ApplicationRemoved(id) => {
                self.failed.remove(&id);
                self.held_back.remove(&id);
                self.end(&id, ledger);
            }
            _ => {}
        }
    }

    /// What the engine has said of an ask or allocation that it still holds.
    pub fn note_reply(&mut self, reply: &Reply, ledger: &Ledger) {
        let known = |key| ledger.allocations().get(key).map(|record| record.allocation.clone());
        let event = match reply {
            Reply::Stuck { key, cause } => {
                let Some(ask) = known(key) else { return };
                if let (PendingReason::Applications { holder, .. }, Some(id)) =
                    (cause, &ask.application)
                {
                    let kind = LimitKind::of(holder);
                    if self.held_back.insert(id.clone(), kind) != Some(kind) {
                        self.log(EngineEvent::HeldBack(id.clone(), kind, Sign::Added), ledger);
                    }
                }
                Some(EngineEvent::Waits(ask, cause.clone().into()))
            }
            Reply::Spared { key, message } | Reply::Released(Release { key, message, .. }) => {
                known(key).map(|victim| EngineEvent::Remark(victim, message.clone()))
            }
            _ => None,
        };
        event.into_iter().for_each(|event| self.log(event, ledger));
    }

    fn note_arrival(&mut self, record: &Record, ledger: &Ledger) {
        let it = &record.allocation;
        if let Some(id) = &it.application {
            self.begin_again(id, ledger);
            if it.is_placeholder && self.placeholders.add(id, &it.key) {
                // It belongs to a new attempt.
                self.end_time_out(id, ledger);
                self.applications.live_mut(id).into_iter().for_each(|all| all.add_placeholder(it));
            }
        }
        match &record.state {
            Orphan | ForeignNominee(_) => {}
            Placed(node, _) => {
                self.log(EngineEvent::OnNode(it.clone(), node.clone(), Sign::Added), ledger);
                if record.owner.is_some() {
                    self.placed += 1;
                    self.log(EngineEvent::Placed(it.clone()), ledger);
                }
            }
            _ => self.log(EngineEvent::Ask(it.clone(), Sign::Added), ledger),
        }
    }

    /// `held` is what its application had before.
    fn note_release(
        &mut self,
        record: &Record,
        how: Termination,
        held: &Resources,
        ledger: &Ledger,
    ) {
        let it = &record.allocation;
        let has_timed_out = self.count_end(record, how, ledger);
        match &record.state {
            Orphan | ForeignNominee(_) => {}
            Placed(node, state) => {
                self.log(EngineEvent::OnNode(it.clone(), node.clone(), Sign::Removed), ledger);
                let owner = it.application.as_ref().and_then(|id| self.applications.live_mut(id));
                let Some(history) = owner else { return };
                let seconds = ledger.now().0.saturating_sub(record.since.0) / 1000;
                history.raise_peak(held);
                history.spend(it, seconds, matches!(state, Preempted(..) | Overdue));
                self.placed = self.placed.saturating_sub(1);
                let how = if has_timed_out { Termination::Timeout } else { how };
                self.log(EngineEvent::Released(it.clone(), how), ledger);
            }
            _ if has_timed_out => self.log(EngineEvent::AskTimedOut(it.clone()), ledger),
            _ => self.log(EngineEvent::Ask(it.clone(), Sign::Removed), ledger),
        }
        let ended = it.application.as_ref().filter(|_| has_timed_out);
        if let Some(id) = ended.filter(|id| !self.placeholders.has_timed_out_ones(id)) {
            self.end_time_out(id, ledger);
        }
    }

    /// A gang's time-out changes nothing in the ledger.
    pub fn note_request(&mut self, request: &Request, ledger: &Ledger) {
        let Request::GangTimedOut { application: id, kind } = request else { return };
        let Some(record) = ledger.applications().get(id) else { return };
        let runs_a_pod = || {
            let mut records = record.keys.iter().filter_map(|key| ledger.allocations().get(key));
            records.any(|it| it.is_allocated() && !it.allocation.is_placeholder)
        };
        self.placeholders.time_out(id);
        self.applications.live_mut(id).into_iter().for_each(|it| it.time_out_placeholders());
        let state = match kind {
            GangTimeOut::Unused => return,
            _ if runs_a_pod() => return,
            GangTimeOut::Hard => Failing,
            GangTimeOut::Soft => Resuming,
        };
        self.begin_again(id, ledger);
        self.follow(id, state, ledger);
        if !self.placeholders.has_timed_out_ones(id) {
            self.end_time_out(id, ledger);
        }
    }

    /// Counts what has become of a placeholder. Returns whether it is one that had timed out, and was counted then.
    fn count_end(&mut self, record: &Record, how: Termination, ledger: &Ledger) -> bool {
        let it = &record.allocation;
        if !it.task_group.is_empty() {
            self.placeholders.set_replacement(&it.key, Sign::Removed);
        }
        let Some(id) = it.application.as_ref().filter(|_| it.is_placeholder) else { return false };
        if self.placeholders.remove(id, &it.key) {
            return true;
        }
        let is_replaced = how == Termination::PlaceholderReplaced;
        if let Placed(_, ReplacedBy(member)) = &record.state
            && let Some(member) = ledger.allocations().get(member).filter(|_| is_replaced)
            && member.node().is_some()
        {
            self.placeholders.set_replacement(member.key(), Sign::Added);
        }
        let history = self.applications.live_mut(id);
        history.into_iter().for_each(|all| all.end_placeholder(&it.task_group, is_replaced));
        false
    }

    /// The placeholders that timed out have gone, or new ones have come.
    fn end_time_out(&mut self, id: &ApplicationId, ledger: &Ledger) {
        let record = ledger.applications().get(id);
        match self.applications.stage(id) {
            Some(State(Failing)) => {
                self.reach(id, Failed, ledger);
                self.end(id, ledger);
                self.failed.insert(id.clone());
                if record.is_some_and(|it| !it.keys.is_empty()) {
                    self.begin_again(id, ledger);
                }
            }
            Some(State(Resuming)) => {
                self.reach(id, Accepted, ledger);
                record.and_then(|it| it.state).inspect(|state| self.follow(id, *state, ledger));
            }
            _ => {}
        }
    }

    /// If the application has failed.
    fn begin_again(&mut self, id: &ApplicationId, ledger: &Ledger) {
        if self.failed.contains(id)
            && let Some(record) = ledger.applications().get(id)
        {
            self.failed.remove(id);
            let (application, queue) =
                (record.application.clone(), record.owner.chain.queue.clone());
            self.begin(ApplicationHistory::new(application, queue, ledger.now()), ledger);
            let state = record.state.filter(|_| !record.keys.is_empty());
            state.inspect(|state| self.follow(id, *state, ledger));
        }
    }

    /// Takes the ledger's state, unless a time-out is being reported.
    fn follow(&mut self, id: &ApplicationId, state: ApplicationState, ledger: &Ledger) {
        if !matches!(self.applications.stage(id), Some(State(Failing | Resuming))) {
            self.reach(id, state, ledger);
        }
    }

    fn begin(&mut self, history: ApplicationHistory, ledger: &Ledger) {
        let (id, queue) = (history.application.id.clone(), history.queue.clone());
        self.applications.begin(history);
        self.log(EngineEvent::Application(id.clone(), New), ledger);
        self.log(EngineEvent::InQueue(queue, id, Sign::Added), ledger);
    }

    fn end(&mut self, id: &ApplicationId, ledger: &Ledger) {
        if let Some(queue) = self.applications.end(id) {
            self.log(EngineEvent::InQueue(queue, id.clone(), Sign::Removed), ledger);
            self.log(EngineEvent::ApplicationRemoved(id.clone()), ledger);
        }
    }

    fn reach(&mut self, id: &ApplicationId, state: ApplicationState, ledger: &Ledger) {
        let history = self.applications.live_mut(id).filter(|it| it.state() != State(state));
        let Some(history) = history else { return };
        history.reach(State(state), ledger.now());
        self.log(EngineEvent::Application(id.clone(), State(state)), ledger);
    }

    /// Until it has been given the time, the engine has no history but the state that it starts from.
    fn log(&mut self, event: EngineEvent, ledger: &Ledger) {
        if self.started.is_none() {
            return;
        }
        if let Some((application, counter)) = counts::of_event(&event) {
            let history = application.and_then(|id| self.applications.live().get(id));
            self.counters.count(counter, history.map(|it| &it.queue), ledger.queues());
        }
        self.events.push(ledger.now(), event);
    }
}

/// The one that the application names, with or without `root.`, if that exists.
fn named_queue(application: &Application, queues: &Queues) -> Option<QueuePath> {
    let name = application.queue.as_str();
    let paths = [name, &format!("{ROOT}.{name}")].map(QueuePath::parse);
    paths.into_iter().flatten().find(|path| queues.get(path).is_some())
}
