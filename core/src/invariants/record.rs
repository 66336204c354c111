//! The cluster as the events have shown it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Verdict, require};
use crate::event::{Event, Kind};
use crate::lifecycle::Readiness;
use crate::model::{
    DraId, DraObject, Instant, Namespace, NamespaceName, Node, NodeName, Pod, PodName, PodRef,
    PodUid, StorageId, StorageObject,
};
use crate::scheduler::State;

#[derive(Clone, Default)]
pub(super) struct Record {
    pub now: Instant,
    pub is_shutting_down: bool,
    pub pods: BTreeMap<PodUid, Arc<Pod>>,
    pub nodes: BTreeMap<NodeName, Arc<Node>>,
    pub namespaces: BTreeMap<NamespaceName, Arc<Namespace>>,
    pub storage: BTreeMap<StorageId, StorageObject>,
    pub devices: BTreeMap<DraId, DraObject>,
    names: BTreeMap<(NamespaceName, PodName), PodUid>,
    is_leading: bool,
    /// For each list under way, the UIDs or names that it has shown.
    listing: BTreeMap<Kind, BTreeSet<String>>,
    listed: BTreeSet<Kind>,
    /// Kinds of which the state may still hold objects that a list left out: forgetting them takes several steps.
    pruning: BTreeSet<Kind>,
}

pub(super) fn is_live(pod: &Pod) -> bool {
    !pod.finished && (pod.node.is_some() || !pod.terminating)
}

impl Record {
    pub fn size(&self) -> usize {
        self.pods.len() + self.nodes.len() + self.storage.len() + self.devices.len()
    }

    pub fn is_pruning(&self, kind: Kind) -> bool {
        self.pruning.contains(&kind)
    }

    pub fn note(&mut self, event: &Event) {
        match event {
            Event::Tick(now) => self.now = self.now.max(*now),
            Event::Lead => {
                (self.is_leading, self.listing, self.listed) =
                    (true, BTreeMap::new(), BTreeSet::new())
            }
            Event::ShuttingDown => self.is_shutting_down = true,
            Event::Follow => self.is_leading = false,
            Event::ListStarted(kind) => {
                self.listed.remove(kind);
                self.listing.insert(*kind, BTreeSet::new());
            }
            Event::ListFinished(kind) => self.finish_list(*kind),
            Event::PodSeen(pod) => {
                self.show(Kind::Pods, pod.uid.as_str());
                if let Some(namesake) =
                    self.names.insert((pod.namespace.clone(), pod.name.clone()), pod.uid.clone())
                {
                    self.pods.remove(&namesake);
                }
                self.pods.insert(pod.uid.clone(), pod.clone());
            }
            Event::PodGone(uid) => {
                if let Some(pod) = self.pods.remove(uid) {
                    self.names.remove(&(pod.namespace.clone(), pod.name.clone()));
                }
            }
            Event::NodeSeen(node) => {
                self.show(Kind::Nodes, node.name.as_str());
                self.nodes.insert(node.name.clone(), node.clone());
            }
            Event::NodeGone { name, uid }
                if self.nodes.get(name).is_some_and(|node| node.uid == *uid) =>
            {
                drop(self.nodes.remove(name))
            }
            Event::NamespaceSeen(namespace) => {
                self.show(Kind::Namespaces, namespace.name.as_str());
                self.namespaces.insert(namespace.name.clone(), namespace.clone());
            }
            Event::NamespaceGone(name) => drop(self.namespaces.remove(name)),
            Event::StorageSeen(object) => {
                let id = object.id();
                self.show(Kind::of(&id), &format!("{id:?}"));
                self.storage.insert(id, object.clone());
            }
            Event::DraSeen(object) => {
                let id = object.id();
                self.show(Kind::of_dra(&id), &format!("{id:?}"));
                self.devices.insert(id, object.clone());
            }
            Event::DraGone(id) => drop(self.devices.remove(id)),
            Event::StorageGone(id) => drop(self.storage.remove(id)),
            _ => {}
        }
    }

    /// Once the scheduler is idle or ready after a complete list, it has had its time to forget.
    pub fn note_pruning(&mut self, state: &State) {
        if !self.pruning.is_empty() && (!state.is_busy() || state.readiness() == Readiness::Ready) {
            self.pruning.retain(|kind| !self.listed.contains(kind));
        }
    }

    pub fn check_picture(&self) -> Verdict {
        self.check_lists(Kind::REQUIRED)
    }

    pub fn check_lists(&self, kinds: &[Kind]) -> Verdict {
        let missing = kinds.iter().find(|kind| !self.listed.contains(kind));
        require!(
            missing.is_none(),
            NoBindFromAPartialPicture,
            "a bind is sent before the list of {missing:?} is complete"
        );
        Ok(())
    }

    /// For the one Event that may follow a pod's deletion.
    pub fn check_ended(&self, target: &PodRef) -> Verdict {
        require!(self.is_leading, NoBindFromAPartialPicture, "a follower writes to {target}");
        let lives =
            self.pods.get(&target.uid).is_some_and(|it| is_live(it) && it.submission.is_some());
        require!(!lives, WritesNameAUid, "{target} is said to have ended, and has not");
        Ok(())
    }

    pub fn check_target(&self, target: &PodRef) -> Verdict {
        require!(self.is_leading, NoBindFromAPartialPicture, "a follower writes to {target}");
        let is_right = match self.pods.get(&target.uid) {
            Some(pod) => {
                pod.submission.is_some()
                    && (&pod.namespace, &pod.name) == (&target.namespace, &target.name)
            }
            None => self.is_pruning(Kind::Pods),
        };
        require!(is_right, WritesNameAUid, "{target:?} is not a pod of ours");
        Ok(())
    }

    fn show(&mut self, kind: Kind, id: &str) {
        if let Some(shown) = self.listing.get_mut(&kind) {
            shown.insert(id.into());
        }
    }

    fn finish_list(&mut self, kind: Kind) {
        let Some(shown) = self.listing.remove(&kind) else { return };
        self.listed.insert(kind);
        self.pruning.insert(kind);
        match kind {
            Kind::Pods => {
                self.pods.retain(|uid, _| shown.contains(uid.as_str()));
                self.names.retain(|_, uid| shown.contains(uid.as_str()));
            }
            Kind::Nodes => self.nodes.retain(|name, _| shown.contains(name.as_str())),
            Kind::Namespaces => self.namespaces.retain(|name, _| shown.contains(name.as_str())),
            _ if Kind::DEVICES.contains(&kind) => self
                .devices
                .retain(|id, _| Kind::of_dra(id) != kind || shown.contains(&format!("{id:?}"))),
            _ => self
                .storage
                .retain(|id, _| Kind::of(id) != kind || shown.contains(&format!("{id:?}"))),
        }
    }
}
