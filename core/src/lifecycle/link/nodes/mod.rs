//! Keeps the engine's nodes equal to the cluster's: [`next`] gives a node's phase, and the difference is sent.

mod next;
#[cfg(any(test, fuzzing))]
pub mod properties;
#[cfg(test)]
mod tests;

use im::OrdMap;

use crate::fit::Cluster;
use crate::lifecycle::work::{Change, Outbox, Task};
use crate::model::{NodeName, Text};
use crate::si::Request;
use crate::sign::replace;
use next::NodePhase::{self, Accepted, Registering, Rejected, Unregistered};
pub use next::{Epoch, NodeFacts};
use next::{NodeInput, next};

/// The engine's answer to a registration, if that is what has come.
pub type Answer = Option<Result<(), Text>>;

#[derive(Clone, Default)]
pub struct Nodes {
    phases: OrdMap<NodeName, NodePhase>,
    unanswered: usize,
    last_epoch: Epoch,
    removals: u64,
}

impl Nodes {
    pub fn is_empty(&self) -> bool {
        self.phases.is_empty() && self.unanswered == 0
    }

    pub fn are_answered(&self) -> bool {
        self.unanswered == 0
    }

    /// How many nodes the engine has been told to remove.
    pub fn removals(&self) -> u64 {
        self.removals
    }

    pub fn accepted(&self) -> impl Iterator<Item = &NodeName> {
        self.phases.iter().filter(|(_, it)| matches!(it, Accepted { .. })).map(|(name, _)| name)
    }

    /// `Some` if the engine has accepted the node that now bears this name.
    pub fn epoch(&self, name: &NodeName, cluster: &Cluster) -> Option<Epoch> {
        let Accepted { uid, epoch, .. } = self.phases.get(name)? else { return None };
        (cluster.node(name)?.uid == *uid).then_some(*epoch)
    }

    pub fn sync(&mut self, name: NodeName, answer: Answer, facts: NodeFacts<'_>, out: &mut Outbox) {
        self.last_epoch.0 += 1;
        let input = match answer {
            None => NodeInput::Reconcile,
            Some(Ok(())) => NodeInput::Accepted(self.last_epoch),
            Some(Err(_)) => NodeInput::Rejected,
        };
        let (old, node) = (self.phases.get(&name).unwrap_or(&Unregistered), || name.clone());
        let new = next(old, input, &facts);
        if matches!((old, &new), (Accepted { .. }, Unregistered | Registering { .. })) {
            self.removals += 1;
            out.send(Request::RemoveNode(node()));
        }
        match (old, &new) {
            (Registering { .. }, Registering { .. }) => {}
            (_, Registering { capacity, .. }) => {
                self.unanswered += 1;
                out.send(Request::CreateNode { node: node(), capacity: capacity.clone() });
            }
            (Registering { .. }, Rejected { until, .. }) => {
                self.unanswered -= 1;
                let reason = Text::message(answer.and_then(Result::err).unwrap_or_default());
                out.warn(format_args!("the engine rejected node {name}: {reason}"));
                out.at(*until, Task::Node(node()));
                out.changed(Change::NodeRejected(node()));
            }
            (Registering { .. }, _) => {
                self.unanswered -= 1;
                out.changed(Change::NodeAccepted(node()));
            }
            (
                Accepted { capacity: was, is_open: was_open, .. },
                Accepted { capacity, is_open, .. },
            ) => {
                if was != capacity {
                    out.send(Request::ResizeNode { node: node(), capacity: capacity.clone() });
                }
                if was_open != is_open {
                    out.send(if *is_open { Request::OpenNode } else { Request::DrainNode }(node()));
                }
            }
            _ => {}
        }
        replace(&mut self.phases, &name, Some(new).filter(|new| *new != Unregistered));
    }
}
