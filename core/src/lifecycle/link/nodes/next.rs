//! The node's state machine, all of it: what the engine is to know under one node name.

use crate::lifecycle::work::Backoff;
use crate::model::{Instant, Node, NodeUid, Resources};
use NodePhase::{Accepted, Registering, Rejected, Unregistered};

/// Tells one acceptance of a node or application from the next under the same name.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Epoch(pub u64);

#[derive(Clone, PartialEq)]
pub enum NodePhase {
    /// The engine knows no node of this name.
    Unregistered,
    /// Nothing more is sent under this name until the answer is in, so that the answer cannot be mistaken.
    Registering { uid: NodeUid, capacity: Resources, backoff: Backoff },
    /// It is drained unless it is open.
    Accepted { uid: NodeUid, capacity: Resources, epoch: Epoch, is_open: bool },
    /// It is registered again after the back-off.
    Rejected { uid: NodeUid, until: Instant, backoff: Backoff },
}

#[derive(Clone, Copy)]
pub enum NodeInput {
    Reconcile,
    Accepted(Epoch),
    Rejected,
}

pub struct NodeFacts<'a> {
    /// The node that now bears the name.
    pub node: Option<&'a Node>,
    /// Until then, nodes stay drained: the engine does not know all that runs on them.
    pub has_recovered: bool,
    pub now: Instant,
}

pub fn next(phase: &NodePhase, input: NodeInput, facts: &NodeFacts<'_>) -> NodePhase {
    let register = |node: &Node, backoff| {
        let (uid, capacity) = (node.uid.clone(), node.allocatable.clone());
        Registering { uid, capacity, backoff }
    };
    match (phase.clone(), input, facts.node) {
        (Registering { uid, capacity, .. }, NodeInput::Accepted(epoch), _) => {
            Accepted { uid, capacity, epoch, is_open: false }
        }
        (Registering { uid, mut backoff, .. }, NodeInput::Rejected, _) => {
            Rejected { uid, until: facts.now + backoff.next_delay(), backoff }
        }
        (same @ Registering { .. }, ..)
        | (same, NodeInput::Accepted(_) | NodeInput::Rejected, _) => same,
        (Accepted { uid, epoch, .. }, _, Some(node)) if node.uid == uid => {
            let is_open = facts.has_recovered && !node.cordoned;
            Accepted { uid, capacity: node.allocatable.clone(), epoch, is_open }
        }
        (Rejected { uid, until, backoff }, _, Some(node)) if node.uid == uid => {
            if until <= facts.now { register(node, backoff) } else { phase.clone() }
        }
        // A node that has replaced another under its name is a node like any new one.
        (_, _, Some(node)) => register(node, Backoff::default()),
        (_, _, None) => Unregistered,
    }
}
