//! What is to be done next about waiting asks, and what comes of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidates::{NodeCandidates, Premise};
use super::class::{AskClass, AskRank, Reported, Requirements};
use super::nodes::NodeSearch;
use super::over_max::OverMax;
use super::reservations::{Grant, Holder, Reservation};
use crate::engine::ledger::{Limit, Record, Timer};
use crate::engine::slice::Progress;
use crate::engine::victim_cost::VictimCost;
use crate::model::{ApplicationId, Instant, NodeName, Text};
use crate::si::{AllocationKey, Scope};

/// One unit of work, in the order of precedence.
pub enum Task {
    UpdateLimits(ApplicationId),
    CheckNomination(AllocationKey),
    ReplacePlaceholder(Arc<Record>),
    /// No node met these requirements, and some node has improved since.
    Recheck(Arc<Requirements>),
    Place(AskClass, Progress),
    /// A limit no longer has headroom for this ask, which was reported as unschedulable.
    WithdrawScaleUp(AllocationKey),
    Report(AskClass),
    PreemptOverMax(Box<OverMax>),
    Expire(Instant, Timer),
    /// The class is stuck, and may preempt or reserve.
    Retry(AskClass, Progress),
}

/// What an action has found out about waiting asks. None of it changes the ledger.
#[derive(Clone)]
pub enum Update {
    /// How far the search for a node has come, and whether it has found one.
    Searched(Arc<Requirements>, NodeSearch, bool),
    /// The class does not fit, and the shim is to hear why. The limit, if any, is the one that must wake it.
    Blocked(AskClass, Option<Limit>),
    /// All is said.
    Asleep(AskClass, Option<Limit>),
    Ready(AskClass),
    /// One of its asks has got a node, so its wait starts afresh.
    Served(AskClass),
    Reported(AskClass, AskRank, AllocationKey, Reported),
    /// When the class is next retried, and the earliest time for its next search for victims.
    RetryAt(AskClass, Option<Instant>, Instant),
    /// Takes the place of any that the holder has.
    Reserve(Holder, Arc<Reservation>),
    /// The reservation with this grant has kept the class out.
    WaitsBehind(AskClass, Grant),
    /// A preemptor has taken quota that was set aside for this holder, by a guarantee that both have.
    Overtaken(Holder),
    LeastCost(AskClass, VictimCost),
    Nominated(AllocationKey, NodeName),
    NominatedShortOf(AllocationKey, Limit),
    /// The class is to be retried as soon as fewer asks are nominated.
    WaitsForNominations(AskClass),
    GangMoved(Text),
    /// A search for victims for an ask of this class and priority has failed, and would for any larger ask.
    InVain(AskClass, i32),
    Described(NodeName, Arc<NodeCandidates>, BTreeSet<Premise>),
    DropPremise(Premise),
    BudgetChanges(u64),
    PlacementPaused(AskClass, Progress),
    RetryPaused(AskClass, Progress),
    OverMaxPaused(Box<OverMax>),
    Reconsider(Scope),
    /// Something has happened that may give a stuck class or a preemptor a new chance.
    RetrySoon,
}
