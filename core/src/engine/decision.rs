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

pub type Victims = Vec<(Arc<Allocation>, VictimReason)>;

#[derive(Clone)]
pub enum Decision {
    /// A fact, or something that follows from one by a fixed rule.
    Record(Op),
    Update(Update),
    RejectNode(NodeName, Text),
    /// With its queue, if the rules got as far as choosing one.
    RejectApplication(Arc<Application>, Option<QueuePath>, Text),
    RejectAllocation(AllocationKey, Text),
    Place(AllocationKey, NodeName, PlacementReason),
    /// Decisions for the members of a gang, all in one unit of work.
    ForGang(Vec<Decision>),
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
    InGang,
}

/// The rule by which a victim was chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum VictimReason {
    /// It only holds room for a gang that has not started, so this is no eviction.
    GivesWay,
    Terminating,
    GangIsShort,
    LowestPriority,
    /// It opts out, is over its budget, or is a first pod that others depend on.
    LastResort,
    ShareOfExcess,
}

impl fmt::Display for VictimReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GivesWay => "it only held room for a gang that cannot start yet",
            Self::Terminating => "it was terminating already",
            Self::GangIsShort => "its gang is short of members even with it",
            Self::LowestPriority => "no unprotected pods of a lower priority would do",
            Self::LastResort => "only protected pods would make room",
            Self::ShareOfExcess => "its queue uses more than its guarantee",
        })
    }
}

#[derive(Clone)]
pub enum PreemptionReason {
    /// To make room for the ask of this queue on the node, for which it is then nominated.
    ForAsk(Arc<Allocation>, QueuePath, NodeName),
    OverMax(QueuePath),
    /// The gang of this name can only start if its members move.
    ToMove(Text),
    /// An earlier preemption has left the gang of this name short.
    BrokenGang(Text),
}

impl fmt::Display for PreemptionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ForAsk(ask, queue, _) => {
                write!(f, "by {}/{} of queue {queue}", ask.namespace, ask.pod_name)
            }
            Self::OverMax(queue) => write!(f, "to bring queue {queue} down to its max"),
            Self::BrokenGang(gang) => write!(f, "with the rest of {gang}"),
            Self::ToMove(gang) => write!(f, "to move {gang} to other nodes"),
        }
    }
}

impl Decision {
    pub fn victims(&self) -> &[(Arc<Allocation>, VictimReason)] {
        if let Self::Preempt(victims, _) = self { victims } else { &[] }
    }

    pub fn is_pause(&self) -> bool {
        matches!(self, Self::Update(Update::PlacementPaused(..) | Update::RetryPaused(..)))
    }

    pub fn evictions(&self) -> usize {
        self.victims().iter().filter(|(_, why)| *why != VictimReason::GivesWay).count()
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
