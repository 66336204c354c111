//! What an action decides. A decision is a value, which can be carried out for real or in a dry run.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::ledger::Op;
use super::pending::{AskClass, AskRank, Update};
use crate::model::{NodeName, QueuePath, Text};
use crate::si::{Allocation, AllocationKey, Application, PendingReason, Release};

/// To be carried out in this order.
pub type Decisions = SmallVec<[Decision; 2]>;

pub type Victims = Vec<Arc<Allocation>>;

#[derive(Clone)]
pub enum Decision {
    /// A fact, or something that follows from one by a fixed rule.
    Record(Op),
    Update(Update),
    RejectNode(NodeName, Text),
    RejectApplication(Arc<Application>, Text),
    RejectAllocation(AllocationKey, Text),
    Place(AllocationKey, NodeName, PlacementReason),
    /// All these placements, in one unit of work.
    PlaceGang(Vec<Decision>),
    /// The ask has to wait, and the shim is to hear why.
    Wait(AllocationKey, AskClass, AskRank, PendingReason),
    Preempt(Victims, PreemptionReason),
    /// The rate limit, of this many evictions a minute, would never allow the preemption.
    WouldPreempt(Victims, PreemptionReason, usize),
    /// The ask goes back to its class, and waits out the preemption delay again.
    WithdrawNomination(AllocationKey),
    /// The ask is to get the room of a placeholder on this node. The release names that one, and says why it goes.
    ReplacePlaceholder(AllocationKey, NodeName, Release),
}

#[derive(Clone)]
pub enum PlacementReason {
    /// It is the first ask of this class, whose turn it is.
    InOrder(AskClass),
    /// It has preempted, and fits by now.
    Nominated,
}

#[derive(Clone)]
pub enum PreemptionReason {
    /// To make room for the ask of this queue on the node, for which it is then nominated.
    ForAsk(Arc<Allocation>, QueuePath, NodeName),
    OverMax(QueuePath),
}

impl fmt::Display for PreemptionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ForAsk(ask, queue, _) => {
                write!(f, "by {}/{} of queue {queue}", ask.namespace, ask.pod_name)
            }
            Self::OverMax(queue) => write!(f, "to bring queue {queue} down to its max"),
        }
    }
}

impl From<Update> for Decision {
    fn from(update: Update) -> Self {
        Self::Update(update)
    }
}

impl From<Op> for Decision {
    fn from(op: Op) -> Self {
        Self::Record(op)
    }
}
