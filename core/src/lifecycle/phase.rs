//! The states of a pod.

use super::binding::{Progress, Ticket};
use super::volumes::Preparation;
use crate::model::{Instant, NodeName};
use crate::si::{FitClass, PendingReason};

#[derive(Clone, PartialEq)]
pub(super) enum Phase {
    Gated,
    Waiting(Hold),
    /// The engine is looking for a node, and may have said what is lacking.
    Asked {
        class: FitClass,
        shortage: Option<PendingReason>,
    },
    /// Assumed on the node that the engine chose, until enough pods of its PodGroup are.
    Gathered {
        class: FitClass,
        node: NodeName,
    },
    /// Assumed on the node that the engine chose, with volumes assumed for its claims, until those are bound.
    Preparing {
        class: FitClass,
        preparation: Preparation,
    },
    /// Assumed on the node that the engine chose, and in line to be bound.
    Allocated {
        class: FitClass,
        node: NodeName,
        ticket: Ticket,
    },
    /// A bind has been sent, so the pod may be on the node whatever else happens. It keeps its room there.
    Binding {
        class: FitClass,
        node: NodeName,
        progress: Progress,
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
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    /// Something in the pod is unsupported or unreadable.
    Obstacle,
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
    /// Its application's gang is not whole. A placeholder is held while that reserves no room.
    Gang,
    PodGroup,
    /// It is being deleted or failed.
    Dismissed,
}

impl Phase {
    /// The node whose room the pod takes.
    pub fn node(&self) -> Option<&NodeName> {
        match self {
            Self::Gathered { node, .. }
            | Self::Allocated { node, .. }
            | Self::Binding { node, .. }
            | Self::Bound { node }
            | Self::Orphan { node } => Some(node),
            Self::Preparing { preparation, .. } => Some(&preparation.plan.node),
            Self::Gated | Self::Waiting(_) | Self::Asked { .. } | Self::Ended => None,
        }
    }

    pub fn class(&self) -> Option<FitClass> {
        match self {
            Self::Asked { class, .. }
            | Self::Gathered { class, .. }
            | Self::Preparing { class, .. }
            | Self::Allocated { class, .. }
            | Self::Binding { class, .. } => Some(*class),
            Self::Gated
            | Self::Waiting(_)
            | Self::Bound { .. }
            | Self::Orphan { .. }
            | Self::Ended => None,
        }
    }

    pub fn preparation(&self) -> Option<&Preparation> {
        if let Self::Preparing { preparation, .. } = self { Some(preparation) } else { None }
    }

    /// Its place in line for a request to the API server.
    pub fn ticket(&self) -> Option<Ticket> {
        match self {
            Self::Allocated { ticket, .. }
            | Self::Binding { progress: Progress::Due { ticket, .. }, .. } => Some(*ticket),
            _ => None,
        }
    }

    /// Whether the pod is, or may already be, on a node for good.
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Binding { .. } | Self::Bound { .. } | Self::Orphan { .. })
    }

    /// Whether an own pod in this phase needs its application to exist.
    pub fn needs_application(&self) -> bool {
        !matches!(
            self,
            Self::Gated
                | Self::Waiting(Hold::Obstacle | Hold::Namespace | Hold::Dismissed)
                | Self::Ended
        )
    }

    pub fn standing(&self) -> SchedulingState {
        match self {
            Self::Gated => SchedulingState::Gated,
            Self::Waiting(_) => SchedulingState::Waiting,
            Self::Asked { .. } => SchedulingState::Asked,
            Self::Preparing { preparation, .. } => {
                SchedulingState::Allocated(preparation.plan.node.clone())
            }
            Self::Gathered { node, .. } | Self::Allocated { node, .. } => {
                SchedulingState::Allocated(node.clone())
            }
            Self::Binding { node, .. } => SchedulingState::Binding(node.clone()),
            Self::Bound { node } => SchedulingState::Bound(node.clone()),
            Self::Orphan { node } => SchedulingState::Orphan(node.clone()),
            Self::Ended => SchedulingState::Ended,
        }
    }
}

/// Where a pod stands, for readers of a snapshot.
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
