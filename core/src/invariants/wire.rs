//! What a remote engine has been sent, and the judgement of each new request.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::{Record, is_live};
use super::{Verdict, require};
use crate::event::{Event, Kind};
use crate::model::{ApplicationId, NodeName, NodeUid, PodUid};
use crate::si::{Allocation, AllocationKey, Reply, Request};

#[derive(Clone, Default)]
pub(super) struct Wire {
    connected: bool,
    /// With the UID that the name had when the node was created.
    nodes: BTreeMap<NodeName, (Answer, Option<NodeUid>)>,
    applications: BTreeMap<ApplicationId, Answer>,
    /// Sent and not released.
    allocations: BTreeMap<PodUid, Arc<Allocation>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Awaited,
    Accepted,
    Rejected,
}

impl Answer {
    fn settle(&mut self, answer: Self) {
        if *self == Self::Awaited {
            *self = answer;
        }
    }
}

impl Wire {
    pub fn is_connected(&self) -> bool {
        self.connected
    }

    pub fn allocations(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.allocations.values()
    }

    pub fn held(&self, key: &AllocationKey) -> Option<&Arc<Allocation>> {
        self.allocations.get(&key.pod).filter(|held| held.key == *key)
    }

    pub fn accepted_nodes(&self) -> impl Iterator<Item = (&NodeName, Option<&NodeUid>)> {
        self.nodes
            .iter()
            .filter(|(_, (answer, _))| *answer == Answer::Accepted)
            .map(|(name, (_, uid))| (name, uid.as_ref()))
    }

    pub fn note(&mut self, event: &Event) {
        let (node, application, answer) = match event {
            Event::EngineConnected => return *self = Self { connected: true, ..Self::default() },
            Event::EngineLost | Event::Lead | Event::Follow => return *self = Self::default(),
            Event::EngineReplied(Reply::NodeAccepted(node)) => (Some(node), None, Answer::Accepted),
            Event::EngineReplied(Reply::NodeRejected { node, .. }) => {
                (Some(node), None, Answer::Rejected)
            }
            Event::EngineReplied(Reply::ApplicationAccepted(application)) => {
                (None, Some(application), Answer::Accepted)
            }
            Event::EngineReplied(Reply::ApplicationRejected { application, .. }) => {
                (None, Some(application), Answer::Rejected)
            }
            _ => return,
        };
        let node = node.and_then(|node| self.nodes.get_mut(node)).map(|(awaited, _)| awaited);
        if let Some(awaited) =
            node.or(application.and_then(|application| self.applications.get_mut(application)))
        {
            awaited.settle(answer);
        }
    }

    pub fn judge(&mut self, request: &Request, record: &Record) -> Verdict {
        require!(self.connected, ParentsFirst, "{request:?} is sent with no engine connected");
        match request {
            Request::CreateNode { node, .. } => {
                let earlier = self.nodes.insert(
                    node.clone(),
                    (Answer::Awaited, record.nodes.get(node).map(|node| node.uid.clone())),
                );
                require!(
                    earlier.is_none_or(|(answer, _)| answer == Answer::Rejected),
                    NoStaleNode,
                    "node {node} is created twice"
                );
                let stale =
                    self.allocations().find(|allocation| allocation.node.as_ref() == Some(node));
                require!(
                    stale.is_none(),
                    NoStaleNode,
                    "{stale:?} is still held from an earlier node {node}"
                );
            }
            Request::ResizeNode { node, .. }
            | Request::DrainNode(node)
            | Request::OpenNode(node) => self.check_node(node)?,
            Request::RemoveNode(node) => {
                self.check_node(node)?;
                self.nodes.remove(node);
            }
            Request::AddApplication(application) => {
                let earlier = self.applications.insert(application.id.clone(), Answer::Awaited);
                require!(
                    earlier.is_none_or(|answer| answer == Answer::Rejected),
                    CountedOnce,
                    "application {} is added twice",
                    application.id
                );
            }
            Request::RemoveApplication(application) => drop(self.applications.remove(application)),
            Request::Allocate(allocation) => self.allocate(allocation, record)?,
            Request::Release(release) => {
                if self.held(&release.key).is_some() {
                    self.allocations.remove(&release.key.pod);
                }
            }
            Request::Reconsider(_) => {}
        }
        Ok(())
    }

    fn allocate(&mut self, allocation: &Arc<Allocation>, record: &Record) -> Verdict {
        let key = &allocation.key;
        let may_live =
            record.pods.get(&key.pod).map_or(record.is_pruning(Kind::Pods), |pod| is_live(pod));
        require!(
            may_live,
            TerminatedOrphanIsNeverAdopted,
            "{key} is sent to the engine, though its pod has ended"
        );
        allocation.node.iter().try_for_each(|node| self.check_node(node))?;
        let has_parent = allocation
            .application
            .iter()
            .all(|id| self.applications.get(id) == Some(&Answer::Accepted));
        require!(has_parent, ParentsFirst, "{key} is sent before its application is accepted");
        let earlier = self.allocations.insert(key.pod.clone(), allocation.clone());
        require!(
            earlier.is_none_or(|earlier| earlier.key == *key),
            CountedOnce,
            "{key} is sent while its pod has another key"
        );
        Ok(())
    }

    fn check_node(&self, node: &NodeName) -> Verdict {
        require!(
            matches!(self.nodes.get(node), Some((Answer::Accepted, _))),
            ParentsFirst,
            "node {node} is used before it is accepted"
        );
        Ok(())
    }
}
