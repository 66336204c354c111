//! What can be done to the ledger, and what it reports of the result.

use std::sync::Arc;

use im::OrdSet;

use super::{AllocationState, LimitChain, Origin, Record, SavedQueues};
use crate::engine::config::Config;
use crate::engine::config::policy::QueuePolicy;
use crate::model::{ApplicationId, Instant, NodeName, QueuePath, Resources, Text};
use crate::si::{Allocation, AllocationKey, Application, ApplicationState, Termination};
use crate::sign::Sign;

/// An operation on a key that the shim has released, or a node that it has removed, does nothing.
#[derive(Clone)]
pub enum Op {
    SetTime(Instant),
    /// Applications stay in their queues, and under their old limits until [`Op::UpdateLimits`].
    Configure(Config),
    /// Comes before the first application.
    RestoreQueues(Arc<SavedQueues>),
    AddNode(NodeName, Resources),
    ResizeNode(NodeName, Resources),
    SetSchedulable(NodeName, bool),
    /// Releases what is on it.
    RemoveNode(NodeName),
    AddApplication(Arc<Application>, QueuePath),
    /// Its asks and allocations must have been released.
    RemoveApplication(ApplicationId),
    /// Works out again whether the application counts against `maxapplications`.
    UpdateRunState(ApplicationId),
    /// Moves the application to the limits that now apply. If that leaves some of its records behind, it is
    /// reported in [`Change::LimitsOutdated`].
    UpdateLimits(ApplicationId),
    /// The application's further asks get classes of their own.
    StopSharingClasses(ApplicationId),
    /// Takes the place of any record with the same key.
    Allocate(Arc<Allocation>, AllocationState),
    SetState(AllocationKey, AllocationState),
    /// The victim, and the ask that it makes room for.
    Preempt(AllocationKey, Option<AllocationKey>),
    /// Counts one eviction against the rate limit.
    CountEviction,
    Release(AllocationKey, Termination),
    SetTimer(Instant, Timer),
    /// Starts the quota preemption delay of each queue from this leaf up that is over its max, and ends the others'.
    WatchMax(QueuePath),
    SetQuotaTimer(QueuePath, Option<Instant>),
    /// Does what the timer was set for, as far as that takes no decision.
    Expire(Instant, Timer),
}

/// Each is cancelled when its cause ends, unless it is due within a minute.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Complete(ApplicationId),
    StopRunning(ApplicationId),
    VictimOverdue(AllocationKey),
    QuotaPreemption(QueuePath),
    /// A preemption has left this gang short at this time.
    BrokenGang(Text, Instant),
    ForgetUsage(QueuePath),
    /// Due at once, since the engine does no task until it has been sent every application.
    EndRecovery,
}

pub type Changes = Vec<Change>;

#[derive(Clone)]
pub enum Change {
    /// A record has entered the totals, or left them. A new state is one of each.
    Counted(Arc<Record>, Sign),
    /// An ask has come, or has got to a node.
    Arrived(Arc<Record>),
    /// With what its application held before.
    Released(Arc<Record>, Termination, Arc<Resources>),
    /// The victim is no longer waited for. This is its record from before.
    Overdue(Arc<Record>),
    /// An application under these limits has begun to count as running, or ceased to.
    Running(Arc<LimitChain>, Sign),
    /// An application's run state has changed, or its time is up.
    RunState(ApplicationId),
    /// The policy has changed for these applications.
    LimitsOutdated(OrdSet<ApplicationId>),
    /// The order of the nodes has another rule. [`Change::Configured`] follows.
    NodeOrder,
    Configured,
    Node(NodeName, NodeChange),
    Queue(QueuePath, QueueChange),
    PlaceholdersWhenNeeded(ApplicationId, bool),
    ApplicationAdded(Arc<Application>, QueuePath),
    ApplicationState(ApplicationId, ApplicationState),
    ApplicationRemoved(ApplicationId),
}

#[derive(Clone)]
pub enum NodeChange {
    Added(Arc<Resources>),
    Resized(Arc<Resources>),
    Schedulable(bool),
    Removed,
}

#[derive(Clone)]
pub enum QueueChange {
    Exists(Origin, Sign),
    Max(Arc<QueuePolicy>),
    Guaranteed(Arc<QueuePolicy>),
}
