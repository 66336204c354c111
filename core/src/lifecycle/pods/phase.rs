//! The states of a pod. [`super::next`] moves it between them.

use super::bind::{Bind, Ticket};
use super::prebind::PreBind;
use crate::model::{Instant, NodeName};
use crate::si::{FitClass, PendingReason};

#[derive(Clone, PartialEq)]
pub enum Phase {
    Gated,
    Waiting(BlockReason),
    /// The engine is looking for a node, and may have said what is lacking.
    Asked {
        class: FitClass,
        reason: Option<PendingReason>,
    },
    /// Assumed on the node that the engine chose, until enough pods of its PodGroup are.
    WaitingOnPermit {
        class: FitClass,
        node: NodeName,
    },
    /// Assumed on the node that the engine chose, with volumes assumed for its claims, until those are bound.
    PreBind {
        class: FitClass,
        volumes: PreBind,
    },
    /// Assumed on the node that the engine chose, and in line to be bound.
    Assumed {
        class: FitClass,
        node: NodeName,
        ticket: Ticket,
    },
    /// A bind has been sent, so the pod may be on the node whatever else happens. It keeps its room there.
    Binding {
        class: FitClass,
        node: NodeName,
        bind: Bind,
    },
    Bound {
        node: NodeName,
    },
    /// Bound to a node that is not known.
    Orphan {
        node: NodeName,
    },
    Ended,
}

/// Why the engine is not being asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockReason {
    /// Something in the pod is unsupported or unreadable.
    Ineligible,
    /// Its namespace may set its application's tags, and has not been seen.
    Namespace,
    BackOff {
        until: Instant,
    },
    /// The engine has not accepted its application.
    Application,
    Recovery,
    /// Its claims are not ready, or storage has not been listed.
    Storage,
    /// Its application's gang is not satisfied. A placeholder waits while that reserves no room.
    Gang,
    PodGroup,
    /// It is being deleted or failed.
    Removal,
}

impl Phase {
    /// The node whose room the pod takes.
    pub fn node(&self) -> Option<&NodeName> {
        match self {
            Self::WaitingOnPermit { node, .. }
            | Self::Assumed { node, .. }
            | Self::Binding { node, .. }
            | Self::Bound { node }
            | Self::Orphan { node } => Some(node),
            Self::PreBind { volumes, .. } => Some(&volumes.plan.node),
            Self::Gated | Self::Waiting(_) | Self::Asked { .. } | Self::Ended => None,
        }
    }

    pub fn class(&self) -> Option<FitClass> {
        match self {
            Self::Asked { class, .. }
            | Self::WaitingOnPermit { class, .. }
            | Self::PreBind { class, .. }
            | Self::Assumed { class, .. }
            | Self::Binding { class, .. } => Some(*class),
            _ => None,
        }
    }

    pub fn prebind(&self) -> Option<&PreBind> {
        if let Self::PreBind { volumes, .. } = self { Some(volumes) } else { None }
    }

    /// Its place in line for a bind or a read.
    pub fn ticket(&self) -> Option<Ticket> {
        match self {
            Self::Assumed { ticket, .. } | Self::Binding { bind: Bind::InLine(_, ticket), .. } => {
                Some(*ticket)
            }
            _ => None,
        }
    }

    /// When time alone moves the pod on.
    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Waiting(BlockReason::BackOff { until })
            | Self::Binding { bind: Bind::Pausing(_, until), .. } => Some(*until),
            _ => self.prebind().map(|volumes| volumes.until),
        }
    }

    /// Whether the pod is, or may already be, on a node for good.
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Binding { .. } | Self::Bound { .. } | Self::Orphan { .. })
    }

    /// Whether an own pod in this phase needs its application to exist.
    pub fn needs_application(&self) -> bool {
        use BlockReason::{Ineligible, Namespace, Removal};
        !matches!(self, Self::Gated | Self::Waiting(Ineligible | Namespace | Removal) | Self::Ended)
    }

    pub fn for_readers(&self) -> SchedulingState {
        match (self, self.node().cloned()) {
            (Self::Binding { .. }, Some(node)) => SchedulingState::Binding(node),
            (Self::Bound { .. }, Some(node)) => SchedulingState::Bound(node),
            (Self::Orphan { .. }, Some(node)) => SchedulingState::Orphan(node),
            (_, Some(node)) => SchedulingState::Allocated(node),
            (Self::Gated, None) => SchedulingState::Gated,
            (Self::Asked { .. }, None) => SchedulingState::Asked,
            (Self::Ended, None) => SchedulingState::Ended,
            (_, None) => SchedulingState::Waiting,
        }
    }
}

/// A pod's phase, for readers of a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SchedulingState {
    Gated,
    /// The engine is not being asked for it.
    Waiting,
    Asked,
    /// It has a node, and no bind has been sent. It may be waiting for its volumes, or for the rest of its PodGroup.
    Allocated(NodeName),
    /// A bind has been sent, and the pod has not been seen on a node.
    Binding(NodeName),
    Bound(NodeName),
    /// It is bound to a node that is not known.
    Orphan(NodeName),
    Ended,
}
