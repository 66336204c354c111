//! The shim: turns what Kubernetes shows into what the engine should hold, and placements into binds.
//!
//! An event only updates what is *observed*, or what the engine was *told*, and marks the pods, nodes and applications
//! that it touches. Reconciling one of them reads the present state and emits the difference. No code here asks what
//! kind of change brought it there, so merged, repeated and missed events all take the same path, and so does recovery.

mod agenda;
mod applications;
mod backoff;
mod binding;
mod conditions;
mod dismissal;
mod eviction;
mod explain;
mod gang_stages;
mod gangs;
mod listing;
mod nodes;
mod observe;
mod phase;
mod placeholders;
mod pod_groups;
mod pods;
mod policies;
mod replies;
mod role;
mod sources;
mod storage;
mod telling;
mod transition;
mod view;
mod volumes;

use im::{OrdMap, OrdSet};

use crate::effect::Effect;
use crate::event::Event;
use crate::fit::Cluster;
use crate::model::{ApplicationId, Instant, NodeName, WorkloadId};
use crate::scheduler::Limits;
use crate::si::Request;
use agenda::{Agenda, Group, Task};
use applications::{Members, ToldApplication};
use binding::Binds;
use conditions::Summaries;
use dismissal::Dismissals;
use eviction::Evictions;
pub use explain::Explanation;
use gangs::Gang;
use listing::Lists;
use nodes::ToldNode;
pub use phase::SchedulingState;
use placeholders::Creations;
use pod_groups::PodGroup;
use pods::{PodKey, Pods};
use policies::Policies;
pub use role::Readiness;
use role::Role;
pub use sources::SourceState;
use sources::Workloads;
use telling::Telling;
use volumes::Writes;

#[derive(Clone, Default)]
pub(crate) struct Lifecycle {
    now: Instant,
    pub limits: Limits,
    role: Role,
    lists: Lists,
    cluster: Cluster,
    pods: Pods,
    members: OrdMap<ApplicationId, Members>,
    gangs: OrdMap<ApplicationId, Gang>,
    pod_groups: OrdMap<WorkloadId, PodGroup>,
    workloads: Workloads,
    told: Told,
    binds: Binds,
    writes: Writes,
    evictions: Evictions,
    creations: Creations,
    dismissals: Dismissals,
    policies: Policies,
    agenda: Agenda,
    summaries: Summaries,
    /// Empty between steps.
    outbox: Vec<Effect>,
}

/// What the present engine has been sent. A new connection starts from the default.
#[derive(Clone, Default)]
struct Told {
    connected: bool,
    nodes: OrdMap<NodeName, ToldNode>,
    applications: OrdMap<ApplicationId, ToldApplication>,
    pods: OrdMap<PodKey, Telling>,
    /// Nodes and applications that await acceptance or rejection.
    unanswered: usize,
    /// Nodes that stay drained until recovery is over.
    closed_for_recovery: OrdSet<NodeName>,
    epochs: u64,
    node_removals: u64,
}

/// Tells one acceptance of a node or application from the next under the same name.
#[derive(Clone, Copy, PartialEq)]
struct Epoch(u64);

impl Told {
    fn next_epoch(&mut self) -> Epoch {
        self.epochs += 1;
        Epoch(self.epochs)
    }
}

impl Lifecycle {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Tick(now) => self.now = self.now.max(now),
            Event::Lead => self.lead(),
            Event::Follow => self.follow(),
            Event::Configured(_) => self.retry_rejected_applications(),
            Event::ListStarted(kind) => self.start_list(kind),
            Event::ListFinished(kind) => self.lists.finish(kind),
            Event::SourceFailed { kind, cause, next_try_in } => {
                self.source_failed(kind, &cause, self.now + next_try_in)
            }
            Event::SourceAbsent(kind) => self.source_is_absent(kind),
            Event::PodSeen(pod) => self.see_pod(pod),
            Event::PodGone(uid) => self.lose_pod(&uid),
            Event::NodeSeen(node) => self.set_node(&node.name.clone(), Some(node)),
            Event::NodeGone { name, uid } => self.lose_node(&name, &uid),
            Event::NamespaceSeen(namespace) => {
                self.set_namespace(&namespace.name.clone(), Some(namespace))
            }
            Event::NamespaceGone(name) => self.set_namespace(&name, None),
            Event::StorageSeen(object) => self.set_storage(&object.id(), Some(object)),
            Event::StorageGone(id) => self.set_storage(&id, None),
            Event::PolicySeen(policy) => self.see_policy(policy),
            Event::PolicyGone(id) => self.lose_policy(&id),
            Event::WorkloadSeen(id, statement) => self.set_workload(&id, Some(statement)),
            Event::WorkloadGone(id) => self.set_workload(&id, None),
            Event::CreationAnswered { attempt, outcome } => {
                self.creation_answered(&attempt, outcome)
            }
            Event::EvictionAnswered { attempt, outcome } => {
                self.dismissal_answered(&attempt, &outcome);
                self.eviction_answered(&attempt, outcome)
            }
            Event::WriteAnswered { attempt, outcome } => self.write_answered(&attempt, outcome),
            Event::BindAnswered { attempt, outcome } => self.bind_answered(&attempt, outcome),
            Event::ReadAnswered { attempt, outcome } => self.read_answered(&attempt, outcome),
            Event::EngineConnected => self.reset_engine(true),
            Event::EngineLost => self.reset_engine(false),
            Event::EngineReplied(reply) => self.hear(reply),
        }
        self.pass_on_news();
    }

    /// Whether something must be reconciled before the engine's view, or a bind, can be trusted.
    pub fn is_busy(&self) -> bool {
        self.lists.has_vanished()
            || self.agenda.has_urgent(self.now, self.may_register())
            || self.may_finish_recovery()
            || self.may_dispatch()
            || self.may_write()
            || self.may_evict()
            || self.may_dismiss()
            || self.may_create()
    }

    /// Does one unit of the work that [`Self::is_busy`] speaks of.
    pub fn work(&mut self) {
        if self.lists.has_vanished() {
            self.forget_one_vanished();
        } else if self.agenda.has_urgent(self.now, self.may_register()) {
            if let Some(task) = self.agenda.next_urgent(self.now, self.may_register()) {
                self.perform(task);
            }
        } else if self.may_finish_recovery() {
            self.finish_recovery();
        } else if self.may_dispatch() {
            self.dispatch();
        } else if self.may_write() {
            self.write();
        } else if self.may_evict() {
            self.evict();
        } else if self.may_dismiss() {
            self.write_dismissal();
        } else if self.may_create() {
            self.create();
        }
        self.pass_on_news();
    }

    /// Whether there are chores that only change what users read, and so can wait for the engine.
    pub fn has_chores(&self) -> bool {
        self.agenda.has_chores()
    }

    pub fn do_chore(&mut self) {
        if let Some(task) = self.agenda.next_chore() {
            self.perform(task);
        }
        self.pass_on_news();
    }

    pub fn wake_at(&self) -> Option<Instant> {
        if self.is_busy() || self.has_chores() {
            Some(self.now)
        } else {
            self.agenda.next_deadline()
        }
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.outbox)
    }

    fn perform(&mut self, task: Task) {
        match task {
            Task::Pod(key) => self.reconcile_pod(key),
            Task::Node(name) => self.reconcile_node(&name),
            Task::Gang(id) => self.reconcile_gang(&id),
            Task::PodGroup(id) => self.reconcile_pod_group(&id),
            Task::Application(id) => self.reconcile_application(&id),
            Task::ForgetCasualty(key) => self.forget_casualty(key),
            Task::RefreshSummaries => self.refresh_summaries(),
            Task::ExpireSummaries => self.summaries.expire(),
        }
    }

    fn send(&mut self, request: Request) {
        if self.told.connected {
            self.outbox.push(Effect::Engine(request));
        }
    }

    /// Whatever may have opened a node to a waiting pod reaches the engine from here, whichever change caused it.
    fn pass_on_news(&mut self) {
        if self.cluster.take_split() {
            self.agenda.sweep(Group::Classified);
        }
        for scope in self.cluster.take_openings() {
            self.send(Request::Reconsider(scope));
        }
    }
}
