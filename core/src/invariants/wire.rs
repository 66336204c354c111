//! What a remote engine has been sent, and the checks on each new request.

use std::collections::BTreeMap;
use std::sync::Arc;

use self::Answer::{Accepted, Awaited, Rejected};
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
        let accepted = self.nodes.iter().filter(|(_, (answer, _))| *answer == Accepted);
        accepted.map(|(name, (_, uid))| (name, uid.as_ref()))
    }

    pub fn note(&mut self, event: &Event) {
        match event {
            Event::EngineConnected => *self = Self { connected: true, ..Self::default() },
            Event::EngineLost | Event::Lead | Event::Follow => *self = Self::default(),
            Event::EngineReplied(reply) => self.note_reply(reply),
            _ => {}
        }
    }

    /// Only the first answer counts.
    fn note_reply(&mut self, reply: &Reply) {
        let Self { nodes, applications, .. } = self;
        let (known, answer) = match reply {
            Reply::NodeAccepted(node) => (nodes.get_mut(node).map(|it| &mut it.0), Accepted),
            Reply::NodeRejected { node, .. } => (nodes.get_mut(node).map(|it| &mut it.0), Rejected),
            Reply::ApplicationAccepted(id) => (applications.get_mut(id), Accepted),
            Reply::ApplicationRejected { application: id, .. } => {
                (applications.get_mut(id), Rejected)
            }
            _ => return,
        };
        if let Some(known @ Awaited) = known {
            *known = answer;
        }
    }

    pub fn judge(&mut self, request: &Request, record: &Record) -> Verdict {
        require!(self.connected, ParentsFirst, "{request:?} is sent with no engine connected");
        match request {
            Request::CreateNode { node, .. } => {
                let uid = record.nodes.get(node).map(|node| node.uid.clone());
                let earlier = self.nodes.insert(node.clone(), (Awaited, uid));
                let is_new = earlier.is_none_or(|(answer, _)| answer == Rejected);
                require!(is_new, NoStaleNode, "node {node} is created twice");
                let stale = self.allocations().find(|it| it.node.as_ref() == Some(node));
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
                let earlier = self.applications.insert(application.id.clone(), Awaited);
                let is_new = earlier.is_none_or(|answer| answer == Rejected);
                require!(is_new, CountedOnce, "application {} is added twice", application.id);
            }
            Request::RemoveApplication(application) => drop(self.applications.remove(application)),
            Request::Allocate(allocation) => self.allocate(allocation, record)?,
            Request::Release(release) => {
                if self.held(&release.key).is_some() {
                    self.allocations.remove(&release.key.pod);
                }
            }
            Request::GangTimedOut { application, .. } => {
                let is_accepted = self.applications.get(application) == Some(&Accepted);
                require!(
                    is_accepted,
                    ParentsFirst,
                    "{request:?} is sent before its application is accepted"
                );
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
        let is_accepted = |id| self.applications.get(id) == Some(&Accepted);
        let has_parent = allocation.application.iter().all(is_accepted);
        require!(has_parent, ParentsFirst, "{key} is sent before its application is accepted");
        let earlier = self.allocations.insert(key.pod.clone(), allocation.clone());
        let is_only_key = earlier.is_none_or(|earlier| earlier.key == *key);
        require!(is_only_key, CountedOnce, "{key} is sent while its pod has another key");
        Ok(())
    }

    fn check_node(&self, node: &NodeName) -> Verdict {
        let is_accepted = matches!(self.nodes.get(node), Some((Accepted, _)));
        require!(is_accepted, ParentsFirst, "node {node} is used before it is accepted");
        Ok(())
    }
}
