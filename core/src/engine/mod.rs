//! The built-in engine: chooses nodes for asks under queue policy.
//!
//! It knows nothing of pods or of the lifecycle. It takes [`Request`]s, gives [`Reply`]s, and asks a [`Fit`] about
//! everything but room. This file only routes: a request or a task goes to an action, the action's decisions go to the
//! partition, and the changes that those make go to the history.

mod actions;
mod config;
mod decision;
mod dry_run;
mod filters;
mod history;
mod ledger;
mod partition;
mod pending;
mod report;
mod room;
mod set_aside;
mod slice;
mod victim_cost;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::smallvec;

use crate::bug::Checked;
use crate::meter::{Meter, Visit};
use crate::model::{ApplicationId, Instant, NodeName, QueuePath, Text};
use crate::si::{AllocationKey, Fit, LimitOwner, LocalFit, PendingReason, Reply, Request};
pub use config::{Config, ConfigError, Finding};
use decision::{Decision, Decisions};
use filters::{Filters, Remote};
use history::History;
pub use history::{
    ApplicationHistory, ApplicationStage, Counts, EventRecord, PlaceholderData, UsageSample,
};
pub use ledger::SavedQueues;
use ledger::{Change, Ledger, Op};
use partition::Partition;
pub use report::{
    ApplicationDetail, ApplicationReport, AskReport, FilterReport, HealthCheck, InLine,
    NodeAllocation, NodeReport, PartitionSettings, QueueReport, QueueSettings, QueueUsage,
    RuleReport, UsageReport,
};
use slice::Slice;
// Released names.
pub use {
    ApplicationHistory as Story, ApplicationStage as Milestone, NodeAllocation as Resident,
    UsageSample as Census,
};

/// Pass it requests as they come, and call [`Self::advance`] for as long as [`Self::wake_at`] is due.
#[derive(Clone)]
pub struct Engine {
    partition: Partition,
    history: History,
    /// Replies that have yet to go out. Between calls, these can only be warnings of a bug.
    unsent: Vec<Reply>,
    meter: Meter,
}

/// The length of a slice of [`Engine::advance`], in units of work.
const SLICE: usize = 128;

impl Engine {
    pub fn new(config: Config) -> Self {
        let partition = Partition::new(Ledger::new(config));
        Self { partition, history: History::default(), unsent: Vec::new(), meter: Meter::default() }
    }

    /// Applications stay in their queues.
    pub fn configure(&mut self, config: Config) {
        self.carry_out(Ok(smallvec![Op::Configure(config).into()]));
    }

    pub(crate) fn restore_queues(&mut self, saved: Arc<SavedQueues>) {
        self.carry_out(Ok(smallvec![Op::RestoreQueues(saved).into()]));
    }

    /// `None` until the restored queues have their applications back.
    pub(crate) fn saved_queues(&self) -> Option<SavedQueues> {
        let ledger = self.ledger();
        let would_move = |id: &_, path: &_| actions::would_move(id, path, ledger);
        ledger.restored().is_none().then(|| SavedQueues::of(ledger, would_move))
    }

    pub fn set_time(&mut self, now: Instant) {
        let was = self.ledger().now();
        if now > was {
            self.carry_out(Ok(smallvec![Op::SetTime(now).into()]));
        }
        self.history.note_time(was, self.partition.ledger());
    }

    pub fn handle(&mut self, request: Request, replies: &mut Vec<Reply>) {
        self.history.note_request(&request, self.partition.ledger());
        self.carry_out(actions::answer(request, &self.partition));
        replies.append(&mut self.unsent);
    }

    /// Does one task, which makes at most one decision. A long search pauses, and goes on at a later call.
    pub fn advance(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        self.advance_for(Meter::of_units(SLICE), &mut Remote(fit), replies);
    }

    /// Not generic, so that the engine is compiled once.
    pub(crate) fn advance_for(
        &mut self,
        mut length: Meter,
        fit: &mut dyn LocalFit,
        replies: &mut Vec<Reply>,
    ) {
        loop {
            let (mut slice, mut meter) = (Slice::new(length), Meter::default());
            let decisions = self.partition.next_task(&mut meter).and_then(|task| {
                let decide = |task| {
                    actions::decide(
                        task,
                        &self.partition,
                        &mut Filters::new(fit, &mut slice),
                        &mut meter,
                    )
                };
                task.map_or(Ok(Decisions::new()), decide)
            });
            let is_paused =
                decisions.as_ref().is_ok_and(|all| all.last().is_some_and(Decision::is_pause));
            self.carry_out(decisions);
            meter += slice.meter();
            self.meter += meter;
            length = length - meter;
            // A task also pauses to have the index of candidates brought up to date, which mostly takes no time.
            if !is_paused || length == Meter::default() {
                return replies.append(&mut self.unsent);
            }
        }
    }

    /// The work since the last call.
    pub(crate) fn take_meter(&mut self) -> Meter {
        std::mem::take(&mut self.meter)
    }

    /// When [`Self::advance`] next has something to do.
    pub fn wake_at(&self) -> Option<Instant> {
        self.partition.pending().wake_at(self.ledger())
    }

    fn carry_out(&mut self, decisions: Checked<Decisions>) {
        let Self { partition, history, unsent, meter } = self;
        let result = decisions.and_then(|decisions| {
            for decision in decisions {
                history.note_preemption(&decision, partition.ledger());
                history.note_decision(&decision, partition.ledger());
                partition.apply(decision)?;
            }
            partition.rerank()
        });
        if result.is_err() {
            partition.recover();
        }
        let (changes, replies, ledger) = partition.drain();
        for change in changes {
            meter.charge(Visit::Change, matches!(change, Change::Counted(..)).into());
            history.note_change(change, ledger);
        }
        unsent.extend(replies.inspect(|reply| history.note_reply(reply, ledger)));
        result.unwrap_or_else(|bug| bug.report(|message| unsent.push(Reply::Warning(message))));
    }

    fn ledger(&self) -> &Ledger {
        self.partition.ledger()
    }

    pub fn config(&self) -> &Config {
        self.ledger().config()
    }

    /// Whether it holds nothing but its configuration, counters and history of a fixed size.
    pub fn is_vacant(&self) -> bool {
        self.ledger().is_empty() && self.partition.pending().is_empty() && self.history.is_vacant()
    }

    /// What holds an ask at this moment, or `None` if it is no ask.
    #[doc(alias = "pending_reason")]
    pub fn shortage(&self, key: &AllocationKey) -> Option<PendingReason> {
        Some(report::pending_reason(&self.partition, self.ledger().allocations().get(key)?)?.0)
    }

    /// For an ask that waits: who has what it lacks, what is ahead of it, and why it does not preempt.
    pub(crate) fn circumstances(&self, key: &AllocationKey, fit: &dyn LocalFit) -> Vec<Text> {
        report::circumstances(&self.partition, key, fit).unwrap_or_default()
    }

    /// The applications that wait, the next to be served first. It visits each, and so belongs on a snapshot.
    pub fn line(&self) -> Vec<InLine> {
        report::line(&self.partition)
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeReport> {
        self.ledger().nodes().keys().filter_map(|name| self.node(name))
    }

    pub fn node(&self, name: &NodeName) -> Option<NodeReport> {
        report::node(&self.partition, &self.history, name)
    }

    /// The node that is kept for each ask that has one, by a reservation or a nomination.
    pub fn reservations(&self) -> BTreeMap<AllocationKey, NodeName> {
        report::reservations(&self.partition)
    }

    /// The whole tree, from `root` down.
    pub fn queues(&self) -> QueueReport {
        report::queues(&self.partition)
    }

    pub fn applications(&self) -> impl Iterator<Item = ApplicationReport> {
        report::applications(self.ledger())
    }

    pub fn application_ids(&self) -> impl Iterator<Item = &ApplicationId> {
        self.ledger().applications().keys()
    }

    /// Its own, without those of the queues below it. `None` if there is no such queue.
    pub fn application_ids_in(
        &self,
        queue: &QueuePath,
    ) -> Option<impl Iterator<Item = &ApplicationId> + use<'_>> {
        Some(self.ledger().queues().get(queue)?.applications.iter())
    }

    /// Of a live application. One that has failed is not live, until it has a pod again.
    pub fn application(&self, id: &ApplicationId) -> Option<ApplicationDetail> {
        report::application(&self.partition, &self.history, id)
    }

    /// Of a live application.
    pub fn queue_of(&self, id: &ApplicationId) -> Option<&QueuePath> {
        Some(&self.ledger().applications().get(id)?.owner.chain.queue)
    }

    /// Of users and groups. A group has only the applications that count against a limit of its own.
    pub fn usage(&self) -> BTreeMap<LimitOwner, UsageReport> {
        report::usage(self.ledger())
    }

    pub fn settings(&self) -> PartitionSettings {
        report::settings(self.ledger())
    }

    pub fn queue_settings(&self, path: &QueuePath) -> Option<QueueSettings> {
        report::queue_settings(self.ledger(), path)
    }

    /// It visits everything, and so belongs on a snapshot.
    pub fn health(&self) -> Vec<HealthCheck> {
        report::health(&self.partition, self.counts().rejected_nodes)
    }

    pub fn started(&self) -> Instant {
        self.history.started().unwrap_or_default()
    }

    /// The live applications, and then the latest that have completed or were rejected.
    #[doc(alias = "application_histories")]
    pub fn stories(&self) -> impl Iterator<Item = &ApplicationHistory> {
        self.history.applications().iter()
    }

    pub fn counts(&self) -> Counts {
        self.history.counters().all()
    }

    pub fn queue_counts(&self) -> impl Iterator<Item = (&QueuePath, &Counts)> {
        self.history.counters().by_queue().iter()
    }

    /// Of the events that are still kept. Ids count from 0, with no gaps.
    pub fn event_ids(&self) -> Range<u64> {
        self.history.events().ids()
    }

    /// Gives nothing if the event `first` is not kept.
    pub fn events(&self, first: u64) -> impl Iterator<Item = EventRecord> {
        self.history.events().since(first)
    }

    /// One for each full minute up to `now`, which may be long after the engine last had something to do.
    #[doc(alias = "usage_samples")]
    pub fn censuses(&self, now: Instant) -> impl Iterator<Item = UsageSample> {
        self.history.samples(now, self.ledger())
    }

    #[doc(alias = "usage_sample")]
    pub fn census(&self, at: Instant) -> UsageSample {
        self.history.sample(at, self.ledger())
    }
}
