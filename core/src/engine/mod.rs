//! The built-in engine: chooses nodes for asks under queue policy.
//!
//! It knows nothing of pods or of the lifecycle. It takes [`Request`]s, gives [`Reply`]s, and asks a [`Fit`] about
//! everything but room.

mod allocations;
mod applications;
mod backlog;
mod config;
mod nodes;
mod placement;
mod queues;
mod report;
mod rules;

use im::{OrdMap, OrdSet};

use crate::model::{ApplicationId, Instant};
use crate::si::{AllocationKey, Fit, Reply, Request, Scope};
use allocations::Record;
use applications::ApplicationRecord;
use backlog::Backlog;
pub use config::{Config, ConfigError, Finding};
use nodes::Nodes;
use queues::Queues;
pub use report::{ApplicationReport, NodeReport, QueueReport, Resident};

/// Pass it requests as they come, and call [`Self::advance`] for as long as [`Self::wake_at`] is due.
#[derive(Clone)]
pub struct Engine {
    now: Instant,
    config: Config,
    nodes: Nodes,
    queues: Queues,
    applications: OrdMap<ApplicationId, ApplicationRecord>,
    completions: OrdSet<(Instant, ApplicationId)>,
    allocations: OrdMap<AllocationKey, Record>,
    backlog: Backlog,
    /// Counts applications and asks, to keep those of one second in their order of arrival.
    arrivals: u64,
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
            applications: OrdMap::new(),
            completions: OrdSet::new(),
            allocations: OrdMap::new(),
            backlog: Backlog::default(),
            arrivals: 0,
        }
    }

    /// Applications stay in their queues, and nothing is evicted.
    pub fn configure(&mut self, config: Config) {
        if config.policy().node_order != self.config.policy().node_order {
            self.nodes.reorder(config.policy().node_order.clone());
            self.backlog.restart_all();
        }
        self.queues.configure(config.policy());
        self.backlog.loosen_all();
        self.config = config;
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub fn set_time(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    pub fn handle(&mut self, request: Request, replies: &mut Vec<Reply>) {
        match request {
            Request::CreateNode { node, capacity } => {
                replies.push(match self.nodes.create(&node, capacity) {
                    true => Reply::NodeAccepted(node),
                    false => {
                        Reply::NodeRejected { node, reason: "a node of this name exists".into() }
                    }
                })
            }
            Request::ResizeNode { node, capacity } => self.nodes.resize(&node, capacity),
            Request::DrainNode(node) => self.nodes.set_open(&node, false),
            Request::OpenNode(node) => self.nodes.set_open(&node, true),
            Request::RemoveNode(node) => {
                self.nodes.residents(&node).iter().for_each(|key| self.release(key, replies));
                self.nodes.remove(&node);
            }
            Request::AddApplication(application) => self.add_application(application, replies),
            Request::RemoveApplication(application) => {
                self.remove_application(&application, replies)
            }
            Request::Allocate(allocation) => self.allocate(allocation, replies),
            Request::Release(release) => self.release(&release.key, replies),
            Request::Reconsider(Scope::Node(node)) => self.nodes.reconsider(&node),
            Request::Reconsider(Scope::Class(class)) => self.backlog.restart_class(class),
        }
    }

    /// Does one unit of work, which makes at most one placement.
    pub fn advance(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        if self.has_scheduling_to_do() {
            self.schedule(fit, replies);
        } else {
            self.complete_next_application(replies);
        }
    }

    /// When [`Self::advance`] next has something to do.
    pub fn wake_at(&self) -> Option<Instant> {
        if self.has_scheduling_to_do() {
            Some(self.now)
        } else {
            self.completions.get_min().map(|(due, _)| *due)
        }
    }

    /// Whether it holds nothing but its configuration and counters.
    pub fn is_vacant(&self) -> bool {
        self.nodes.is_empty()
            && self.applications.is_empty()
            && self.completions.is_empty()
            && self.allocations.is_empty()
            && self.backlog.is_empty()
            && self.queues.is_vacant()
    }

    fn next_arrival(&mut self) -> u64 {
        self.arrivals += 1;
        self.arrivals
    }
}
