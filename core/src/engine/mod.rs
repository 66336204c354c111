//! The built-in engine: chooses nodes for asks under queue policy.
//!
//! It knows nothing of pods or of the lifecycle. It takes [`Request`]s, gives [`Reply`]s, and asks a [`Fit`] about
//! everything but room.

mod accounts;
mod allocations;
mod applications;
mod backlog;
mod config;
mod dynamic;
mod gangs;
mod history;
mod lane;
mod nodes;
mod order;
mod placement;
mod preemption;
mod pressure;
mod queues;
mod report;
mod rules;
mod swaps;

use std::collections::BTreeSet;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::model::{ApplicationId, Instant, NodeName, QueuePath, Text};
use crate::si::{AllocationKey, Fit, Reply, Request, Scope};
use accounts::Accounts;
use allocations::Record;
use applications::ApplicationRecord;
use backlog::Backlog;
pub use config::{Config, ConfigError, Finding};
use gangs::Gangs;
use history::History;
pub use history::{ApplicationHistory, ApplicationStage, Counts, EventRecord, UsageSample};
use nodes::Nodes;
use preemption::Preemptions;
use pressure::Pressure;
use queues::Queues;
pub use report::{
    ApplicationDetail, ApplicationReport, AskReport, FilterReport, HealthCheck, NodeAllocation,
    NodeReport, PartitionSettings, QueueReport, QueueSettings, QueueUsage, RuleReport, UsageReport,
};
// Released names.
pub use {
    ApplicationHistory as Story, ApplicationStage as Milestone, NodeAllocation as Resident,
    UsageSample as Census,
};

/// Pass it requests as they come, and call [`Self::advance`] for as long as [`Self::wake_at`] is due.
#[derive(Clone)]
pub struct Engine {
    now: Instant,
    config: Config,
    nodes: Nodes,
    queues: Queues,
    accounts: Accounts,
    applications: OrdMap<ApplicationId, ApplicationRecord>,
    /// Applications that were filed under a policy which has changed since.
    outdated: OrdSet<ApplicationId>,
    allocations: OrdMap<AllocationKey, Arc<Record>>,
    backlog: Backlog,
    gangs: Gangs,
    /// The asks that have yet to choose a placeholder, in their order of arrival.
    heirs: OrdSet<(u64, AllocationKey)>,
    pressure: Pressure,
    preemptions: Preemptions,
    /// Each is cancelled when its cause ends.
    deadlines: OrdSet<(Instant, Duty)>,
    touched: Touched,
    history: History,
    /// Counts applications and asks, to keep those of one second in their order of arrival.
    arrivals: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    Complete(ApplicationId),
    FreeSlot(ApplicationId),
    StopWaitingFor(AllocationKey),
    Trim(QueuePath),
}

/// Whose totals have changed, so that their places in the orders are due to be. Empty between calls.
#[derive(Clone, Default)]
struct Touched {
    applications: BTreeSet<ApplicationId>,
    gangs: BTreeSet<Text>,
    queues: BTreeSet<QueuePath>,
}

impl Engine {
    pub fn new(config: Config) -> Self {
        let mut queues = Queues::default();
        queues.configure(config.policy());
        Self {
            now: Instant::default(),
            nodes: Nodes::new(config.policy().node_order.clone()),
            config,
            queues,
            accounts: Accounts::default(),
            applications: OrdMap::new(),
            outdated: OrdSet::new(),
            allocations: OrdMap::new(),
            backlog: Backlog::default(),
            gangs: Gangs::default(),
            heirs: OrdSet::new(),
            pressure: Pressure::default(),
            preemptions: Preemptions::default(),
            deadlines: OrdSet::new(),
            touched: Touched::default(),
            history: History::default(),
            arrivals: 0,
        }
    }

    /// Applications stay in their queues.
    pub fn configure(&mut self, config: Config) {
        if config.policy().node_order != self.config.policy().node_order {
            self.nodes.reorder(config.policy().node_order.clone());
            self.backlog.restart_all();
        }
        let before = self.queues.clone();
        self.queues.configure(config.policy());
        self.note_reload(&before);
        self.config = config;
        self.outdated = self.applications.keys().cloned().collect();
        self.touched.queues.extend(self.applications.values().map(|it| it.gate.queue.clone()));
        self.note_change();
        self.settle();
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn set_time(&mut self, now: Instant) {
        self.note_time(now);
        self.now = self.now.max(now);
    }

    pub fn handle(&mut self, request: Request, replies: &mut Vec<Reply>) {
        if !matches!(request, Request::AddApplication(_)) {
            self.note_change();
        }
        self.note_request(&request);
        match request {
            Request::CreateNode { node, capacity } => {
                self.note_capacity();
                replies.push(match self.nodes.create(&node, capacity) {
                    true => Reply::NodeAccepted(node),
                    false => {
                        Reply::NodeRejected { node, reason: "a node of this name exists".into() }
                    }
                })
            }
            Request::ResizeNode { node, capacity } => {
                self.note_capacity();
                self.nodes.resize(&node, capacity)
            }
            Request::DrainNode(node) => self.nodes.set_open(&node, false),
            Request::OpenNode(node) => self.nodes.set_open(&node, true),
            Request::RemoveNode(node) => self.remove_node(&node, replies),
            Request::AddApplication(application) => self.add_application(application, replies),
            Request::RemoveApplication(application) => {
                self.remove_application(&application, replies)
            }
            Request::Allocate(allocation) => self.allocate(allocation, replies),
            Request::Release(release) => self.release(&release.key, release.termination, replies),
            Request::Reconsider(Scope::Node(node)) => self.nodes.reconsider(&node),
            Request::Reconsider(Scope::Class(class)) => self.backlog.restart_class(class),
        }
        self.settle();
    }

    /// Does one unit of work, which makes at most one decision.
    pub fn advance(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        let earlier = replies.len();
        if let Some(id) = self.outdated.remove_min() {
            self.refile(&id);
        } else if self.preemptions.has_claims_to_examine() {
            self.examine_next_claim(fit, replies);
        } else if !self.heirs.is_empty() {
            self.start_next_swap(fit, replies);
        } else if self.has_scheduling_to_do() {
            self.schedule(fit, replies);
        } else if self.deadlines.get_min().is_some_and(|(due, _)| *due <= self.now) {
            self.do_next_duty(fit, replies);
        } else {
            self.press_next(fit, replies);
        }
        self.note_replies(replies.get(earlier..).unwrap_or_default());
        self.settle();
    }

    /// When [`Self::advance`] next has something to do.
    pub fn wake_at(&self) -> Option<Instant> {
        let is_busy = !self.outdated.is_empty()
            || self.preemptions.has_claims_to_examine()
            || !self.heirs.is_empty()
            || self.has_scheduling_to_do();
        if is_busy {
            return Some(self.now);
        }
        self.deadlines.get_min().map(|(due, _)| *due).into_iter().chain(self.next_press()).min()
    }

    /// Whether it holds nothing but its configuration, counters and history of a fixed size.
    pub fn is_vacant(&self) -> bool {
        self.nodes.is_empty()
            && self.applications.is_empty()
            && self.history.stories.live.is_empty()
            && self.outdated.is_empty()
            && self.deadlines.is_empty()
            && self.allocations.is_empty()
            && self.accounts.is_empty()
            && self.backlog.is_empty()
            && self.gangs.is_empty()
            && self.heirs.is_empty()
            && self.pressure.is_empty()
            && self.preemptions.is_empty()
            && self.queues.is_vacant()
    }

    fn do_next_duty(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        match self.deadlines.remove_min().map(|(_, duty)| duty) {
            Some(Duty::Complete(id)) => self.complete_application(id, replies),
            Some(Duty::FreeSlot(id)) => drop(self.touched.applications.insert(id)),
            Some(Duty::StopWaitingFor(victim)) => self.stop_waiting_for(&victim),
            Some(Duty::Trim(queue)) => self.trim(&queue, fit, replies),
            None => {}
        }
    }

    fn remove_node(&mut self, node: &NodeName, replies: &mut Vec<Reply>) {
        let Some(record) = self.nodes.records().get(node).cloned() else { return };
        record.claimants.iter().for_each(|key| self.withdraw_claim(key));
        record.reserved_for.iter().for_each(|lane| self.unreserve(lane));
        record.residents.iter().for_each(|key| self.stop(key, replies));
        self.note_capacity();
        self.nodes.remove(node);
    }

    /// Shares are measured against the cluster's capacity.
    fn note_capacity(&mut self) {
        self.touched.queues.extend(self.backlog.queues_with_ready_lanes().cloned());
    }

    /// Brings every order into line with the totals. However much a call changes, each entry moves once.
    fn settle(&mut self) {
        while let Some(id) = self.touched.applications.pop_first() {
            self.update_slot(&id);
            self.rerank_application(&id);
        }
        while let Some(name) = self.touched.gangs.pop_first() {
            self.update_gang(&name);
        }
        self.touched.queues.extend(self.backlog.take_stirred_queues());
        while let Some(leaf) = self.touched.queues.pop_first() {
            self.rerank_queues(&leaf);
            self.watch_for_excess(&leaf);
        }
    }

    fn next_arrival(&mut self) -> u64 {
        self.arrivals += 1;
        self.arrivals
    }
}
