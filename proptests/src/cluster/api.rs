//! The API server, which holds the truth.

use std::collections::BTreeMap;
use std::sync::Arc;

use alicorn_core::model::{Namespace, Node, NodeName, Pod, PodRef, PodUid, SavedState};
use alicorn_core::{BindOutcome, Event, Kind, ReadOutcome, WaitReason};

use super::gangs::Sources;
use super::objects;
use super::preemption::Preemption;
use super::storage::Storage;
use super::watch::{News, Watch};
use crate::history::{NodeTrait, PodChange, PodTrait, Slot};
use crate::journal::{Journal, Situation};

#[derive(Clone, Debug, Default)]
pub(crate) struct ApiServer {
    pub pods: BTreeMap<Slot, Arc<Pod>>,
    pub nodes: BTreeMap<Slot, Arc<Node>>,
    pub namespaces: BTreeMap<Slot, Arc<Namespace>>,
    pub storage: Storage,
    pub preemption: Preemption,
    pub sources: Sources,
    /// The reason in each pod's `PodScheduled=False` condition.
    pub marks: BTreeMap<PodUid, WaitReason>,
    /// What the next condition or bind of each pod is to save on it.
    pub to_save: BTreeMap<PodUid, Option<Arc<SavedState>>>,
    /// Every version of every pod that there has been.
    pub past_pods: Vec<Arc<Pod>>,
    watches: BTreeMap<Kind, Watch>,
    serial: u32,
}

impl ApiServer {
    pub fn watch(&mut self, kind: Kind) -> &mut Watch {
        self.watches.entry(kind).or_default()
    }

    pub fn has_news(&self, kind: Kind) -> bool {
        self.watches.get(&kind).is_some_and(|watch| !watch.is_idle())
    }

    pub fn list(&mut self, kind: Kind, order: u8) {
        fn all<T>(
            objects: &BTreeMap<Slot, Arc<T>>,
            seen: fn(Arc<T>) -> Event,
        ) -> Vec<(Slot, Event)> {
            objects.iter().map(|(slot, object)| (*slot, seen(object.clone()))).collect()
        }
        let mut objects = match kind {
            Kind::Pods => all(&self.pods, Event::PodSeen),
            Kind::Nodes => all(&self.nodes, Event::NodeSeen),
            Kind::Namespaces => all(&self.namespaces, Event::NamespaceSeen),
            Kind::PriorityClasses | Kind::Budgets => self.preemption.list(kind),
            Kind::PodGroups | Kind::SparkApplications => return self.list_workloads(kind),
            _ => self.storage.list(kind),
        };
        fastrand::Rng::with_seed(order.into()).shuffle(&mut objects);
        self.watch(kind).list(kind, objects);
    }

    pub fn create_pod(&mut self, slot: Slot, traits: &[PodTrait]) {
        self.delete_pod(slot);
        let namespace = objects::namespace_of(slot);
        if !self.namespaces.contains_key(&namespace) {
            self.label_namespace(namespace, 0);
        }
        self.serial += 1;
        self.store_pod(slot, objects::pod(slot, self.serial, traits));
    }

    pub(super) fn replace_pod(&mut self, slot: Slot) {
        self.pods.get(&slot).cloned().into_iter().for_each(|old| self.store_successor(slot, &old));
    }

    pub(super) fn store_successor(&mut self, slot: Slot, model: &Pod) {
        self.delete_pod(slot);
        self.serial += 1;
        self.store_pod(slot, objects::successor(model, slot, self.serial));
    }

    pub fn change_pod(&mut self, slot: Slot, change: PodChange) {
        if let Some(mut pod) = self.pods.get(&slot).map(|pod| Pod::clone(pod)) {
            objects::change_pod(&mut pod, change);
            self.store_pod(slot, pod);
        }
    }

    pub fn delete_pod(&mut self, slot: Slot) {
        if let Some(pod) = self.pods.remove(&slot) {
            self.watch(Kind::Pods).push(News::Gone(slot), Event::PodGone(pod.uid.clone()));
        }
    }

    pub fn create_node(&mut self, slot: Slot, traits: &[NodeTrait]) {
        self.delete_node(slot);
        self.serial += 1;
        self.store_node(slot, objects::node(slot, self.serial, traits));
    }

    pub fn change_node(&mut self, slot: Slot, change: NodeTrait) {
        if let Some(mut node) = self.nodes.get(&slot).map(|node| Node::clone(node)) {
            objects::change_node(&mut node, change);
            self.store_node(slot, node);
        }
    }

    /// Its pods stay, as they do until the garbage collector finds them.
    pub fn delete_node(&mut self, slot: Slot) {
        if let Some(node) = self.nodes.remove(&slot) {
            let gone = Event::NodeGone { name: node.name.clone(), uid: node.uid.clone() };
            self.watch(Kind::Nodes).push(News::Gone(slot), gone);
        }
    }

    pub fn label_namespace(&mut self, slot: Slot, team: u8) {
        let namespace = Arc::new(objects::namespace(slot, team));
        self.namespaces.insert(slot, namespace.clone());
        self.watch(Kind::Namespaces).push(News::Seen(slot), Event::NamespaceSeen(namespace));
    }

    pub fn delete_namespace(&mut self, slot: Slot) {
        for pod in slots(&self.pods).into_iter().filter(|pod| objects::namespace_of(*pod) == slot) {
            self.delete_pod(pod);
        }
        if let Some(namespace) = self.namespaces.remove(&slot) {
            let gone = Event::NamespaceGone(namespace.name.clone());
            self.watch(Kind::Namespaces).push(News::Gone(slot), gone);
        }
    }

    pub fn delete_everything(&mut self) {
        self.delete_storage();
        self.delete_policies();
        self.delete_workloads();
        slots(&self.nodes).into_iter().for_each(|slot| self.delete_node(slot));
        slots(&self.namespaces).into_iter().for_each(|slot| self.delete_namespace(slot));
    }

    /// Like the real one, this does not ask whether the node exists or has room.
    pub fn bind(&mut self, target: &PodRef, node: &NodeName, journal: &mut Journal) -> BindOutcome {
        let Some((slot, pod)) = self.named(target) else {
            return BindOutcome::Refused("not found".into());
        };
        if pod.uid != target.uid {
            journal.reach(Situation::BindMeetsNamesake);
            return BindOutcome::Refused("precondition failed".into());
        }
        if !objects::takes_a_bind(pod) {
            return BindOutcome::Refused("being deleted, or gated".into());
        }
        match &pod.node {
            Some(other) => journal.reach_if(other != node, Situation::BindLosesToRival),
            None => {
                let mut pod = Pod::clone(pod);
                pod.node = Some(node.clone());
                pod.saved = self.to_save.remove(&pod.uid).unwrap_or(pod.saved);
                self.store_pod(slot, pod);
            }
        }
        BindOutcome::Assigned
    }

    /// As a write of the pod's condition does.
    pub fn save(&mut self, target: &PodRef) {
        let is_marked = self.marks.contains_key(&target.uid);
        let found = self
            .named(target)
            .filter(|(_, pod)| is_marked && pod.uid == target.uid && pod.node.is_none());
        if let Some((slot, mut pod)) = found.map(|(slot, pod)| (slot, Pod::clone(pod)))
            && let Some(saved) = self.to_save.remove(&pod.uid)
        {
            pod.saved = saved;
            self.store_pod(slot, pod);
        }
    }

    pub fn read(&self, target: &PodRef) -> ReadOutcome {
        match self.named(target).filter(|(_, pod)| pod.uid == target.uid) {
            Some((_, pod)) if pod.node.is_some() => ReadOutcome::Assigned,
            Some(_) => ReadOutcome::Unassigned,
            None => ReadOutcome::Gone,
        }
    }

    pub(super) fn named(&self, target: &PodRef) -> Option<(Slot, &Arc<Pod>)> {
        let mut pods = self.pods.iter().map(|(slot, pod)| (*slot, pod));
        pods.find(|(_, pod)| pod.namespace == target.namespace && pod.name == target.name)
    }

    fn store_pod(&mut self, slot: Slot, pod: Pod) {
        let pod = Arc::new(pod);
        self.pods.insert(slot, pod.clone());
        self.past_pods.push(pod.clone());
        self.watch(Kind::Pods).push(News::Seen(slot), Event::PodSeen(pod));
    }

    fn store_node(&mut self, slot: Slot, node: Node) {
        let node = Arc::new(node);
        self.nodes.insert(slot, node.clone());
        self.watch(Kind::Nodes).push(News::Seen(slot), Event::NodeSeen(node));
    }
}

fn slots<T>(objects: &BTreeMap<Slot, T>) -> Vec<Slot> {
    objects.keys().copied().collect()
}
