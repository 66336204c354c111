//! May this pod run on this node? Kubernetes' filters, and the indexes that make them cheap to ask.

mod by_selector;
mod classes;
mod node_filters;
mod site;
mod tally;
mod topology;
mod verdict;
mod volumes;

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::model::{Constraints, Namespace, NamespaceName, Node, NodeName, Pod};
use crate::si::{FitClass, Scope};
use classes::Classes;
pub(crate) use site::NodeInfo;
use topology::{Relief, Topology};
pub(crate) use verdict::FilterReason;
use volumes::Storage;
pub(crate) use volumes::{
    AssumedVolume, StorageObjects, UnusableClaimReason, VolumeFilterReason, VolumePlan,
};

pub(crate) type NodeInfos = OrdMap<NodeName, NodeInfo>;
type Namespaces = OrdMap<NamespaceName, Arc<Namespace>>;

/// The nodes, and every pod that is on one or is assumed to be.
///
/// Pods are held by node *name*, whether or not such a node is known. A node therefore counts its pods from the moment
/// it appears, and keeps nothing of a namesake but the pods that still exist.
#[derive(Clone, Default)]
pub(crate) struct Cluster {
    sites: NodeInfos,
    namespaces: Namespaces,
    classes: Classes,
    topology: Topology,
    storage: Storage,
    /// Where a "no" may have become a "yes" since the last [`Self::take_openings`].
    openings: OrdSet<Scope>,
}

impl Cluster {
    pub fn sites(&self) -> &NodeInfos {
        &self.sites
    }

    pub fn node(&self, name: &NodeName) -> Option<&Arc<Node>> {
        self.sites.get(name)?.node()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.sites.values().filter_map(NodeInfo::node)
    }

    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    pub fn is_vacant(&self) -> bool {
        self.sites.is_empty()
            && self.namespaces.is_empty()
            && self.classes.is_empty()
            && self.topology.is_empty()
            && self.storage.is_empty()
    }

    pub fn set_node(&mut self, name: &NodeName, node: Option<Arc<Node>>) {
        let mut site = self.sites.remove(name).unwrap_or_default();
        let old = site.known.take();
        let same_to_filters = matches!((&old, &node), (Some((old, _)), Some(new))
            if (&old.labels, &old.taints, old.cordoned, &old.features) == (&new.labels, &new.taints, new.cordoned, &new.features));
        if same_to_filters {
            site.known = node.zip(old.map(|(_, slot)| slot));
        } else {
            if let Some((old, slot)) = old {
                self.classes.remove_node(slot);
                let moved = self.topology.count_node(&old, &site, -1, &self.namespaces);
                self.note(moved);
            }
            if let Some(node) = node {
                let moved = self.topology.count_node(&node, &site, 1, &self.namespaces);
                self.note(moved);
                let slot = self.classes.add_node(&node);
                site.known = Some((node, slot));
                self.open_node(name);
            }
        }
        if !site.is_empty() {
            self.sites.insert(name.clone(), site);
        }
    }

    pub fn set_namespace(&mut self, name: &NamespaceName, namespace: Option<Arc<Namespace>>) {
        let labels = namespace.as_ref().map(|namespace| namespace.labels.clone());
        let old = match namespace {
            Some(namespace) => self.namespaces.insert(name.clone(), namespace),
            None => self.namespaces.remove(name),
        };
        if old.map(|old| old.labels.clone()) != labels {
            let moved = self.topology.recount_by_namespace(&self.sites, &self.namespaces);
            self.note(moved);
        }
    }

    pub fn add_pod(&mut self, pod: &Arc<Pod>, node: &NodeName) {
        self.count_volumes(pod, node, 1);
        let site = self.sites.entry(node.clone()).or_default();
        site.add(pod);
        let moved =
            self.topology.count_pod(pod, node, site.node().map(Arc::as_ref), 1, &self.namespaces);
        self.note(moved);
        let keys = pod.constraints.anti_affinity.iter().flat_map(|term| term.pods.label_keys());
        self.topology.watch(keys, !pod.constraints.anti_affinity.is_empty(), &self.sites);
    }

    pub fn remove_pod(&mut self, pod: &Pod, node: &NodeName) {
        let moved = self.uncount_pod(pod, node);
        self.note(moved);
    }

    /// For a pod that stays on its node. Most news of one, such as that it is bound, changes no count and wakes nobody.
    pub fn update_pod(&mut self, old: &Pod, new: &Arc<Pod>, node: &NodeName) {
        let [was, is] =
            [old, new].map(|Pod { labels, terminating, request, constraints, .. }| {
                let Constraints { host_ports, anti_affinity, volumes, .. } = constraints.as_ref();
                (labels, terminating, request, host_ports, anti_affinity, volumes)
            });
        if let Some(site) = self.sites.get_mut(node).filter(|_| was == is) {
            return site.refresh(new);
        }
        self.remove_pod(old, node);
        self.add_pod(new, node);
    }

    fn uncount_pod(&mut self, pod: &Pod, node: &NodeName) -> Relief {
        self.count_volumes(pod, node, -1);
        let Some(site) = self.sites.get_mut(node) else { return Relief::default() };
        site.remove(pod);
        let moved =
            self.topology.count_pod(pod, node, site.node().map(Arc::as_ref), -1, &self.namespaces);
        if site.is_empty() {
            self.sites.remove(node);
        } else if !pod.constraints.host_ports.is_empty() {
            self.open_node(node);
        }
        moved
    }

    /// The pod's class, which lives for as long as someone holds it: call [`Self::hold`] next.
    pub fn classify(&mut self, pod: &Pod) -> FitClass {
        self.topology.watch_constraints(&pod.constraints, &self.sites);
        let profile = self.topology.profile(pod);
        if let Some(class) = self.classes.find(&profile) {
            return class;
        }
        let (class, queries) = self.classes.create(profile, &self.sites);
        self.storage.subscribe(class, &pod.constraints.volumes);
        for query in queries.iter() {
            self.topology.subscribe(class, query, &self.sites, &self.namespaces);
        }
        class
    }

    /// Whether its pods have no constraint that reads other pods. Then they also keep none away.
    pub fn is_inert(&self, class: FitClass) -> bool {
        self.classes.get(class).is_some_and(|(class, _)| {
            let Constraints { node: _, host_ports, affinity, anti_affinity, spread, volumes } =
                class.profile.constraints.as_ref();
            host_ports.is_empty()
                && affinity.is_empty()
                && anti_affinity.is_empty()
                && spread.is_empty()
                && volumes.is_empty()
        })
    }

    pub fn hold(&mut self, class: FitClass) {
        self.classes.hold(class);
    }

    pub fn let_go(&mut self, class: FitClass) {
        let Some(ended) = self.classes.let_go(class) else { return };
        self.storage.unsubscribe(class, &ended.profile.constraints.volumes);
        for query in ended.queries.iter() {
            self.topology.unsubscribe(class, query);
        }
    }

    pub fn take_openings(&mut self) -> OrdSet<Scope> {
        std::mem::take(&mut self.openings)
    }

    /// Whether a label has begun to matter since the last call, so that pods of one class may now differ.
    pub fn take_split(&mut self) -> bool {
        self.topology.take_split()
    }

    /// To be called when no pod is left, and so no label matters any more.
    pub fn forget_labels(&mut self) {
        self.topology = Topology::default();
    }

    fn open_node(&mut self, name: &NodeName) {
        if !self.classes.is_empty() {
            self.openings.insert(Scope::Node(name.clone()));
        }
    }

    fn note(&mut self, moved: Relief) {
        self.openings.extend(moved.classes.into_iter().map(Scope::Class));
        for term in moved.repellents {
            let repelled = self
                .classes
                .profiles()
                .filter(|(profile, _)| profile.is_matched_by(&term.pods, &self.namespaces));
            self.openings.extend(repelled.map(|(_, class)| Scope::Class(class)));
        }
    }
}
