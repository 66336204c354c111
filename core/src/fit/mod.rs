//! May this pod run on this node? Kubernetes' filters, and the indexes that make them cheap to ask.

mod by_selector;
mod classes;
mod domain_counts;
mod filters;
mod node_filters;
mod node_info;
mod topology;
mod volumes;

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::bug::{Checked, OrBug};
use crate::model::{Constraints, Namespace, NamespaceName, Node, NodeName, Pod};
use crate::si::{FitClass, Scope};
use crate::sign::{Sign, replace};
use classes::{Classes, Profile};
pub(crate) use filters::FilterReason;
pub(crate) use node_info::NodeInfo;
use topology::{Helped, Topology};
use volumes::Storage;
pub(crate) use volumes::{
    AssumedVolume, StorageObjects, UnusableClaimReason, VolumeFilterReason, VolumePlan,
};

pub(crate) type NodeInfos = OrdMap<NodeName, NodeInfo>;
type Namespaces = OrdMap<NamespaceName, Arc<Namespace>>;

/// The nodes, and every pod that is on one or is assumed to be.
///
/// Pods are held by node *name*, whether or not such a node is known. A node therefore counts its pods from the moment
/// it appears, and inherits nothing from an earlier node of that name but the pods that still exist.
#[derive(Clone, Default)]
pub(crate) struct Cluster {
    node_infos: NodeInfos,
    namespaces: Namespaces,
    classes: Classes,
    topology: Topology,
    storage: Storage,
    /// The nodes and fit classes for which a filter may have begun to pass since the last [`Self::take_openings`].
    openings: OrdSet<Scope>,
}

impl Cluster {
    pub fn node_infos(&self) -> &NodeInfos {
        &self.node_infos
    }

    pub fn node(&self, name: &NodeName) -> Option<&Arc<Node>> {
        self.node_infos.get(name)?.node()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.node_infos.values().filter_map(NodeInfo::node)
    }

    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    pub fn is_empty(&self) -> bool {
        self.node_infos.is_empty()
            && self.namespaces.is_empty()
            && self.classes.is_empty()
            && self.topology.is_empty()
            && self.storage.is_empty()
    }

    pub fn set_node(&mut self, name: &NodeName, node: Option<Arc<Node>>) {
        let mut info = self.node_infos.remove(name).unwrap_or_default();
        let old = info.known.take();
        let [was, is] = [old.as_ref().map(|(old, _)| old), node.as_ref()].map(|node| {
            // Every field is named, so that the compiler asks whether the filters read a new one.
            let Node {
                labels,
                taints,
                cordoned,
                features,
                uid: _,
                name: _,
                allocatable: _,
                warnings: _,
            } = &**node?;
            Some((labels, taints, cordoned, features))
        });
        if was == is {
            info.known = node.zip(old.map(|(_, slot)| slot));
        } else {
            if let Some((old, slot)) = old {
                self.classes.remove_node(slot);
                let helped = self.topology.count_node(&old, &info, -1, &self.namespaces);
                self.note(helped);
            }
            if let Some(node) = node {
                let helped = self.topology.count_node(&node, &info, 1, &self.namespaces);
                self.note(helped);
                let slot = self.classes.add_node(&node);
                info.known = Some((node, slot));
                self.open_node(name);
            }
        }
        if !info.is_empty() {
            self.node_infos.insert(name.clone(), info);
        }
    }

    pub fn set_namespace(&mut self, name: &NamespaceName, namespace: Option<Arc<Namespace>>) {
        let labels = namespace.as_ref().map(|namespace| namespace.labels.clone());
        let old = replace(&mut self.namespaces, name, namespace);
        if old.map(|old| old.labels.clone()) != labels {
            let helped = self.topology.recount_by_namespace(&self.node_infos, &self.namespaces);
            self.note(helped);
        }
    }

    pub fn add_pod(&mut self, pod: &Arc<Pod>, node: &NodeName) {
        self.count_volumes(pod, node, 1);
        let info = self.node_infos.entry(node.clone()).or_default();
        info.add(pod);
        let known = info.node().map(Arc::as_ref);
        let helped = self.topology.count_pod(pod, node, known, 1, &self.namespaces);
        self.note(helped);
        let terms = &pod.constraints.anti_affinity;
        if !terms.is_empty() {
            self.topology.watch(terms.iter().flat_map(|it| it.pods.label_keys()), &self.node_infos);
        }
    }

    pub fn remove_pod(&mut self, pod: &Pod, node: &NodeName) -> Checked {
        self.uncount_pod(pod, node).map(|helped| self.note(helped))
    }

    /// For a pod that stays on its node. Most updates, such as its bind, change no count and cause no retry.
    pub fn update_pod(&mut self, old: &Pod, new: &Arc<Pod>, node: &NodeName) -> Checked {
        let [was, is] =
            [old, new].map(|Pod { labels, terminating, request, constraints, .. }| {
                let Constraints { host_ports, anti_affinity, volumes, .. } = constraints.as_ref();
                (labels, terminating, request, host_ports, anti_affinity, volumes)
            });
        if let Some(info) = self.node_infos.get_mut(node).filter(|_| was == is) {
            info.refresh(new);
            return Ok(());
        }
        self.remove_pod(old, node).map(|()| self.add_pod(new, node))
    }

    fn uncount_pod(&mut self, pod: &Pod, node: &NodeName) -> Checked<Helped> {
        self.count_volumes(pod, node, -1);
        let info = self.node_infos.get_mut(node).or_bug()?;
        info.remove(pod);
        let helped =
            self.topology.count_pod(pod, node, info.node().map(Arc::as_ref), -1, &self.namespaces);
        if info.is_empty() {
            self.node_infos.remove(node);
        } else if !pod.constraints.host_ports.is_empty() {
            self.open_node(node);
        }
        Ok(helped)
    }

    /// The pod's class. One that does not exist yet gets this number from [`Self::hold_class`].
    pub fn class_of(&self, pod: &Pod) -> FitClass {
        self.classes.find(&self.topology.profile(pod))
    }

    /// A class lives for as long as a pod holds it.
    pub fn hold_class(&mut self, class: FitClass, pod: &Pod) {
        if self.classes.hold(class) {
            return;
        }
        self.topology.watch_constraints(&pod.constraints, &self.node_infos);
        let queries = self.classes.create(self.topology.profile(pod), &self.node_infos);
        self.storage.subscribe(class, &pod.constraints.volumes, Sign::Added);
        for query in queries.iter() {
            self.topology.subscribe(class, query, &self.node_infos, &self.namespaces);
        }
    }

    pub fn release_class(&mut self, class: FitClass) -> Checked {
        if let Some(ended) = self.classes.release(class)? {
            self.storage.subscribe(class, &ended.profile.constraints.volumes, Sign::Removed);
            ended.queries.iter().for_each(|query| self.topology.unsubscribe(class, query));
        }
        Ok(())
    }

    /// Whether no filter that applies to its pods depends on other pods. Such pods also keep no other pod off a node.
    /// A class that has gone passes nowhere, whatever is placed, and so counts as inert.
    pub fn is_inert(&self, class: FitClass) -> bool {
        self.classes.get(class).is_none_or(|(class, _)| {
            let Constraints { node: _, host_ports, affinity, anti_affinity, spread, volumes } =
                class.profile.constraints.as_ref();
            host_ports.is_empty()
                && affinity.is_empty()
                && anti_affinity.is_empty()
                && spread.is_empty()
                && volumes.is_empty()
        })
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

    fn note(&mut self, helped: Helped) {
        self.openings.extend(helped.classes.into_iter().map(Scope::Class));
        for term in helped.anti_affinities {
            let matches =
                |it: &Profile| term.pods.matches(&it.namespace, &it.labels, &self.namespaces);
            let kept_away = self.classes.profiles().filter(|(profile, _)| matches(profile));
            self.openings.extend(kept_away.map(|(_, class)| Scope::Class(class)));
        }
    }
}
