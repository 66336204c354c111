//! The states of a pod. [`super::next`] moves it between them.

use super::bind::{Bind, Ticket};
use super::devices::DeviceWait;
use super::prebind::{PendingVolumes, WriteProgress};
use crate::lifecycle::work::Serial;
use crate::model::{Instant, NodeName};
use crate::si::{FitClass, PendingReason};
use Phase::*;

#[derive(Clone, PartialEq)]
pub enum Phase {
    Gated,
    Waiting(BlockReason),
    /// The engine is looking for a node, and may have said what is lacking.
    Asked(FitClass, Option<PendingReason>),
    /// Assumed on the node that the engine chose, until enough pods of its gang are.
    WaitingOnPermit(FitClass, NodeName),
    /// Assumed on the node that the engine chose, with volumes assumed for its claims, until those are bound.
    PreBind(FitClass, PendingVolumes, WriteProgress),
    /// Assumed on the node that the engine chose, until its ResourceClaims are seen to be allocated and reserved for it.
    Allocating(FitClass, NodeName, DeviceWait),
    /// Assumed on the node that the engine chose, and in line to be bound.
    Assumed(FitClass, NodeName, Ticket),
    /// A member of a gang whose bind has failed. It keeps its room, and is bound again at this time.
    BindBackOff(FitClass, NodeName, Instant),
    /// A bind has been sent, so the pod may be on the node whatever else happens. It keeps its room there.
    Binding(FitClass, NodeName, Bind),
    Bound(NodeName),
    /// Bound to a node that is not known.
    Orphan(NodeName),
    /// A foreign pod for which its scheduler is making room on this node.
    Nominated(NodeName),
    Ended,
}

/// Why the engine is not being asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockReason {
    /// Something in the pod is unsupported or unreadable.
    Ineligible,
    /// Its namespace may set its application's tags, and has not been seen.
    Namespace,
    /// It has given up a place, and waits until this time.
    BackOff(Instant),
    /// Its PodGroup is to give its application's queue, and is not known.
    Queue,
    /// The engine has not accepted its application.
    Application,
    Recovery,
    /// Its claims are not ready, or storage has not been listed.
    Storage,
    /// The same for its ResourceClaims, and devices.
    Devices,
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
            WaitingOnPermit(_, node) | Assumed(_, node, _) | Binding(_, node, _) => Some(node),
            Allocating(_, node, _) | BindBackOff(_, node, _) | Bound(node) | Orphan(node) => {
                Some(node)
            }
            PreBind(_, volumes, _) => Some(&volumes.plan.node),
            Gated | Waiting(_) | Asked(..) | Nominated(_) | Ended => None,
        }
    }

    pub fn class(&self) -> Option<FitClass> {
        match self {
            Asked(class, _) | WaitingOnPermit(class, _) | BindBackOff(class, ..) => Some(*class),
            PreBind(class, ..)
            | Allocating(class, ..)
            | Assumed(class, ..)
            | Binding(class, ..) => Some(*class),
            Gated | Waiting(_) | Bound(_) | Orphan(_) | Nominated(_) | Ended => None,
        }
    }

    pub fn volumes(&self) -> Option<&PendingVolumes> {
        if let PreBind(_, volumes, _) = self { Some(volumes) } else { None }
    }

    /// Its place in line for a bind or a read.
    pub fn ticket(&self) -> Option<Ticket> {
        match self {
            Assumed(.., ticket) | Binding(.., Bind::InLine(_, ticket)) => Some(*ticket),
            _ => None,
        }
    }

    /// Whether the pod waits for the answer to the request with this number.
    pub fn awaits(&self, serial: Serial) -> bool {
        match self {
            Binding(.., Bind::Sent(sent, _) | Bind::Reading(sent, _)) => *sent == serial,
            PreBind(.., WriteProgress::Writing(_, sent)) => *sent == serial,
            _ => false,
        }
    }

    /// When time alone moves the pod on.
    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Waiting(BlockReason::BackOff(due)) | Binding(.., Bind::Pausing(_, due)) => Some(*due),
            BindBackOff(.., due) | Allocating(.., DeviceWait { until: due, .. }) => Some(*due),
            _ => self.volumes().map(|volumes| volumes.until),
        }
    }

    /// Whether the pod is, or may already be, on a node for good.
    pub fn is_running(&self) -> bool {
        matches!(self, Binding(..) | Bound(_) | Orphan(_))
    }

    /// Whether an own pod in this phase needs its application to exist.
    pub fn needs_application(&self) -> bool {
        use BlockReason::{Ineligible, Namespace, Queue, Removal};
        !matches!(self, Gated | Waiting(Ineligible | Namespace | Queue | Removal) | Ended)
    }

    pub fn for_readers(&self) -> SchedulingState {
        match (self, self.node().cloned()) {
            (Binding(..), Some(node)) => SchedulingState::Binding(node),
            (Bound(_), Some(node)) => SchedulingState::Bound(node),
            (Orphan(_), Some(node)) => SchedulingState::Orphan(node),
            (_, Some(node)) => SchedulingState::Allocated(node),
            (Gated, None) => SchedulingState::Gated,
            (Asked(..), None) => SchedulingState::Asked,
            (Nominated(node), None) => SchedulingState::Nominated(node.clone()),
            (Ended, None) => SchedulingState::Ended,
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
    /// It has a node, and no bind has been sent. It may be waiting for its volumes or devices, or for the rest of its PodGroup.
    Allocated(NodeName),
    /// A bind has been sent, and the pod has not been seen on a node.
    Binding(NodeName),
    Bound(NodeName),
    /// It is bound to a node that is not known.
    Orphan(NodeName),
    Ended,
    /// It is foreign, and its scheduler is making room for it on this node.
    Nominated(NodeName),
}
