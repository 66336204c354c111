//! Keeps the engine's nodes equal to the cluster's.

use super::agenda::{Group, Task};
use super::backoff::Backoff;
use super::role::Role;
use super::{Epoch, Lifecycle};
use crate::model::{Instant, Node, NodeName, NodeUid, Resources, Text};
use crate::si::Request;

#[derive(Clone)]
pub(super) struct ToldNode {
    uid: NodeUid,
    capacity: Resources,
    status: Status,
    backoff: Backoff,
}

#[derive(Clone, Copy)]
enum Status {
    /// Nothing more is sent under this name until the answer is in, so that the answer cannot be mistaken.
    Creating,
    Accepted {
        epoch: Epoch,
        open: bool,
    },
    Rejected {
        until: Instant,
    },
}

impl Lifecycle {
    /// `Some` if the engine has accepted the node that now bears this name.
    pub(super) fn node_epoch(&self, name: &NodeName) -> Option<Epoch> {
        let told = self.told.nodes.get(name)?;
        match told.status {
            Status::Accepted { epoch, .. } if self.cluster.node(name)?.uid == told.uid => {
                Some(epoch)
            }
            _ => None,
        }
    }

    pub(super) fn reconcile_node(&mut self, name: &NodeName) {
        if !self.may_register() {
            return self.register(Task::Node(name.clone()));
        }
        let node = self.cluster.node(name).cloned();
        let Some(told) = self.told.nodes.get(name).cloned() else {
            return node.iter().for_each(|node| self.create_node(node, Backoff::default()));
        };
        match (told.status, node.filter(|node| node.uid == told.uid)) {
            (Status::Creating, _) => {}
            (Status::Accepted { epoch, open }, Some(node)) => {
                self.update_node(&node, told, epoch, open)
            }
            (Status::Rejected { until }, Some(node)) if until <= self.now => {
                self.create_node(&node, told.backoff)
            }
            (Status::Rejected { .. }, Some(_)) => {}
            // Gone, or replaced by a namesake, which is then a node like any new one.
            (status, None) => {
                if matches!(status, Status::Accepted { .. }) {
                    self.told.node_removals += 1;
                    self.send(Request::RemoveNode(name.clone()));
                }
                self.told.nodes.remove(name);
                self.told.closed_for_recovery.remove(name);
                self.reconcile_node(name);
            }
        }
    }

    pub(super) fn node_answered(&mut self, name: &NodeName, answer: Result<(), Text>) {
        let epoch = self.told.next_epoch();
        let Some(told @ ToldNode { status: Status::Creating, .. }) = self.told.nodes.get_mut(name)
        else {
            return;
        };
        self.told.unanswered -= 1;
        match answer {
            Ok(()) => {
                told.status = Status::Accepted { epoch, open: false };
                self.agenda.sweep(Group::OnNode(name.clone()));
            }
            Err(reason) => {
                let until = self.now + told.backoff.next_delay();
                told.status = Status::Rejected { until };
                self.agenda.at(until, Task::Node(name.clone()));
                self.warn(format_args!(
                    "the engine rejected node {name}: {}",
                    Text::message(reason)
                ));
            }
        }
        self.register(Task::Node(name.clone()));
    }

    fn create_node(&mut self, node: &Node, backoff: Backoff) {
        let told = ToldNode {
            uid: node.uid.clone(),
            capacity: node.allocatable.clone(),
            status: Status::Creating,
            backoff,
        };
        self.told.nodes.insert(node.name.clone(), told);
        self.told.unanswered += 1;
        self.send(Request::CreateNode {
            node: node.name.clone(),
            capacity: node.allocatable.clone(),
        });
    }

    fn update_node(&mut self, node: &Node, told: ToldNode, epoch: Epoch, was_open: bool) {
        let name = || node.name.clone();
        if told.capacity != node.allocatable {
            self.send(Request::ResizeNode { node: name(), capacity: node.allocatable.clone() });
        }
        if self.role != Role::Leading {
            self.told.closed_for_recovery.insert(name());
        }
        let open = self.role == Role::Leading && !node.cordoned;
        if open != was_open {
            self.send(if open { Request::OpenNode(name()) } else { Request::DrainNode(name()) });
        }
        let told = ToldNode {
            capacity: node.allocatable.clone(),
            status: Status::Accepted { epoch, open },
            ..told
        };
        self.told.nodes.insert(name(), told);
    }
}
