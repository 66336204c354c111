//! May this pod run on this node? Kubernetes' filters, and the indexes that make them cheap to ask.

mod by_label;
mod by_selector;
mod classes;
mod devices;
mod domain_counts;
mod filters;
mod label_groups;
mod node_filters;
mod node_info;
mod pools;
mod scores;
mod summary;
mod topology;
mod volumes;

use std::collections::BTreeSet;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::bug::{Checked, OrBug};
use crate::meter::{Meter, Visit};
use crate::model::{
    Constraints, DraId, DraObject, Labels, Namespace, NamespaceName, Node, NodeName, Operator, Pod,
    Request, Requirement, ResourceName, Resources, Text,
};
use crate::si::{FitClass, Scope};
use crate::sign::{Sign, replace};
pub(crate) use by_label::ByLabel;
pub(crate) use by_selector::{BySelector, Selects};
use classes::{Class, Classes, Profile};
pub(crate) use devices::{
    ClaimState, DeviceFilterReason, DevicePlan, Devices, PlanState, Unsettled,
};
use domain_counts::{Purpose, Query};
pub(crate) use filters::FilterReason;
pub(crate) use node_info::NodeInfo;
use pools::{Pool, Pools};
pub(crate) use summary::{RoomCache, Summary};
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
    pools: Pools,
    topology: Topology,
    storage: Storage,
    devices: Devices,
    /// How many `PreferNoSchedule` taints the nodes have.
    soft_taints: usize,
    /// The nodes and fit classes for which a filter may have begun to pass since the last [`Self::take_openings`].
    openings: OrdSet<Scope>,
    /// A selector has begun to read another label key, so pods of one fit class may now differ.
    split: bool,
    /// Goes up when a node, or what is taken of one, changes.
    version: u64,
    meter: Meter,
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
            && self.pools.is_empty()
            && self.topology.is_empty()
            && self.storage.is_empty()
            && self.devices.is_empty()
    }

    pub fn set_node(&mut self, name: &NodeName, node: Option<Arc<Node>>) {
        self.version += 1;
        let mut info = self.node_infos.remove(name).unwrap_or_default();
        let old = info.known.take();
        self.soft_taints += node.as_ref().map_or(0, |it| it.soft_taints.len());
        self.soft_taints -= old.as_ref().map_or(0, |(it, _)| it.soft_taints.len());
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
                soft_taints: _,
            } = &**node?;
            Some((labels, taints, cordoned, features))
        });
        if was == is {
            info.known = node.zip(old.map(|(_, slot)| slot));
        } else {
            if let Some((old, slot)) = old {
                self.pools.remove_node(&old, slot, &mut self.meter);
                let helped = self.topology.count_node(&old, &info, -1, &self.namespaces);
                self.note(helped);
            }
            if let Some(node) = node {
                let helped = self.topology.count_node(&node, &info, 1, &self.namespaces);
                self.note(helped);
                let slot = self.pools.add_node(&node, &mut self.meter);
                info.known = Some((node, slot));
                self.open_node(name);
            }
        }
        if !info.is_empty() {
            self.node_infos.insert(name.clone(), info);
        }
    }

    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    pub fn devices_mut(&mut self) -> &mut Devices {
        &mut self.devices
    }

    pub fn set_dra_object(&mut self, id: &DraId, new: Option<DraObject>) {
        self.devices.set(id, new, &mut self.meter);
    }

    /// For a pod that is not counted on any node. `asked` is what its devices count as. `None` if it can get none there.
    pub fn plan_devices(&self, pod: &Pod, node: &NodeName, asked: Resources) -> Option<DevicePlan> {
        let info = self.node_infos.get(node).filter(|_| !pod.resource_claims().is_empty())?;
        let (node, Request::Exact(request)) = (info.node()?, &pod.request) else { return None };
        let left = node.allocatable.minus(&info.charged(node)).minus(request);
        self.devices.plan(pod, node, devices::cores_and_memory(&left), asked)
    }

    pub fn state_of(&self, plan: &DevicePlan, pod: &Pod, node: &NodeName) -> PlanState {
        match self.node(node) {
            Some(node) => self.devices.state_of(plan, pod, node),
            None => PlanState::Failed(format!("node {node} has gone").into()),
        }
    }

    /// [`Devices::resources_beside`], without those that a device plugin provides on this node.
    pub fn device_resources(&self, node: &NodeName, demand: &Resources) -> BTreeSet<ResourceName> {
        let is_of_plugin = |name| self.node(node).is_some_and(|it| it.allocatable.get(name) > 0);
        self.devices().resources_beside(demand).filter(|it| !is_of_plugin(it)).cloned().collect()
    }

    /// Whether the devices that the class would get on the node come to more than `asked`.
    pub fn takes_more(&self, class: FitClass, node: &NodeName, asked: &Resources) -> bool {
        let profile = self.classes.get(class).and_then(|it| it.profile.devices.as_ref());
        let needs = profile.and_then(|it| self.devices.needs(&it.claims));
        needs.zip(self.node(node)).is_some_and(|(it, node)| it.takes_more(node, asked))
    }

    pub fn set_namespace(&mut self, name: &NamespaceName, namespace: Option<Arc<Namespace>>) {
        let labels = namespace.as_ref().map(|namespace| namespace.labels.clone());
        let old = replace(&mut self.namespaces, name, namespace);
        if old.map(|old| old.labels.clone()) != labels {
            let helped = self.topology.recount_by_namespace(
                &self.node_infos,
                &self.namespaces,
                &mut self.meter,
            );
            self.note(helped);
        }
    }

    pub fn add_pod(&mut self, pod: &Arc<Pod>, node: &NodeName) {
        self.version += 1;
        self.count_volumes(pod, node, 1);
        let info = self.node_infos.entry(node.clone()).or_default();
        info.add(pod);
        let known = info.node().map(Arc::as_ref);
        let helped = self.topology.count_pod(pod, node, known, 1, &self.namespaces);
        self.note(helped);
        let terms = &pod.constraints.anti_affinity;
        if !terms.is_empty() {
            self.watch(terms.iter().flat_map(Selects::requirements));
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
        let weighs_the_same = old.constraints.weighted_terms().eq(new.constraints.weighted_terms());
        if let Some(info) = self.node_infos.get_mut(node).filter(|_| was == is && weighs_the_same) {
            info.refresh(new);
            return Ok(());
        }
        self.remove_pod(old, node).map(|()| self.add_pod(new, node))
    }

    fn uncount_pod(&mut self, pod: &Pod, node: &NodeName) -> Checked<Helped> {
        self.version += 1;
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
        self.classes.find(&self.profile(pod))
    }

    /// A class lives for as long as a pod holds it.
    pub fn hold_class(&mut self, class: FitClass, pod: &Pod) {
        if self.classes.hold(class) {
            return;
        }
        let Constraints { node, volumes, .. } = pod.constraints.as_ref();
        let queries = Query::all_of(&self.profile(pod));
        if !queries.is_empty() {
            self.watch(queries.iter().flat_map(Selects::requirements));
        }
        self.pools.hold(node, &self.node_infos, &mut self.meter);
        self.storage.subscribe(class, volumes, Sign::Added);
        self.devices.subscribe(class, self.profile(pod).devices.as_deref(), Sign::Added);
        self.classes.create(self.profile(pod), queries.clone());
        for query in queries.iter() {
            self.topology.subscribe(
                class,
                query,
                &self.node_infos,
                &self.namespaces,
                &mut self.meter,
            );
        }
    }

    /// Of a pod that holds a class.
    pub fn count_labels(&mut self, labels: &Labels, sign: Sign) {
        self.classes.count_labels(labels, sign);
    }

    pub fn release_class(&mut self, class: FitClass) -> Checked {
        if let Some(ended) = self.classes.release(class)? {
            self.pools.release(&ended.profile.constraints.node)?;
            self.storage.subscribe(class, &ended.profile.constraints.volumes, Sign::Removed);
            self.devices.subscribe(class, ended.profile.devices.as_deref(), Sign::Removed);
            ended.queries.iter().for_each(|query| self.topology.unsubscribe(class, query));
        }
        Ok(())
    }

    /// Whether no filter that applies to its pods depends on other pods. Such pods also keep no other pod off a node.
    /// A class that has gone passes nowhere, whatever is placed, and so counts as inert.
    pub fn is_inert(&self, class: FitClass) -> bool {
        self.classes.get(class).is_none_or(|class| {
            let Constraints {
                node: _,
                host_ports,
                affinity,
                anti_affinity,
                spread,
                volumes,
                topology,
                preferences: _,
            } = class.profile.constraints.as_ref();
            host_ports.is_empty()
                && class.profile.devices.is_none()
                && affinity.is_empty()
                && anti_affinity.is_empty()
                && spread.is_empty()
                && volumes.is_empty()
                && topology.as_ref().is_none_or(|it| it.required().is_none())
        })
    }

    /// Whether no pod, wherever it is or may be placed, bears on which nodes admit the class.
    pub fn is_unaffected(&self, class: FitClass) -> bool {
        let is_shunned = |it: &Class| self.topology.is_shunned(&it.profile, &self.namespaces);
        self.is_inert(class) && !self.classes.get(class).is_some_and(is_shunned)
    }

    /// Whether the pod's place bears on which nodes admit the class, or may bear on their scores.
    pub fn affects(&self, pod: &Pod, class: FitClass) -> bool {
        self.classes.get(class).is_some_and(|Class { profile, queries, .. }| {
            let (ours, theirs, namespaces) =
                (&profile.constraints, &pod.constraints, &self.namespaces);
            !(ours.host_ports.is_empty() || theirs.host_ports.is_empty())
                || !(ours.volumes.is_empty() || theirs.volumes.is_empty())
                || (pod.devices.is_some() && profile.devices.is_some())
                || theirs.weighted_terms().next().is_some()
                || queries
                    .iter()
                    .any(|it| it.counts(&pod.namespace, &pod.labels, pod.terminating, namespaces))
                || theirs
                    .anti_affinity
                    .iter()
                    .any(|it| it.pods.matches(&profile.namespace, &profile.labels, namespaces))
        })
    }

    pub fn is_affected_on(&self, class: FitClass, node: &NodeName) -> bool {
        self.node_infos.get(node).is_some_and(|it| it.pods().any(|pod| self.affects(pod, class)))
    }

    /// The nodes in the domains that hold a pod which one of its affinity terms matches, if there are at most `most`.
    pub fn near(&self, class: FitClass, most: usize) -> Option<BTreeSet<NodeName>> {
        let queries = self.classes.get(class)?.queries.iter();
        let queries = queries.filter(|it| matches!(it.purpose, Purpose::Affinity | Purpose::Gang));
        let near = queries.filter_map(|query| {
            // With no such pod anywhere, it may be the first of its kind.
            let counts =
                self.topology.counts(query).filter(|it| (1..=most).contains(&it.domains()))?;
            let (key, operator) =
                (query.topology_key.clone(), Operator::In(counts.names().cloned().collect()));
            let domains = [Requirement { key, operator }];
            let nodes = self.pools.by_label().candidates(domains.iter())?.take(most + 1);
            Some(BTreeSet::from_iter(nodes.cloned())).filter(|it| it.len() <= most)
        });
        near.min_by_key(BTreeSet::len)
    }

    pub fn topology_levels(&self, class: FitClass) -> Vec<Text> {
        let topology =
            self.classes.get(class).and_then(|it| it.profile.constraints.topology.as_ref());
        topology.into_iter().flat_map(|it| it.levels()).cloned().collect()
    }

    /// The nodes of the class's pool, if there are at most `most`.
    pub fn pool(&self, class: FitClass, most: usize) -> Option<BTreeSet<NodeName>> {
        let (_, pool) = self.class(class).filter(|(_, pool)| pool.size() <= most)?;
        Some(self.pools.nodes_in(pool).cloned().collect())
    }

    pub fn is_in_pool(&self, class: FitClass, node: &NodeName) -> bool {
        let slot = self.node_infos.get(node).and_then(|info| info.known.as_ref());
        self.class(class).zip(slot).is_some_and(|((_, pool), (_, slot))| pool.contains(*slot))
    }

    /// Until it is, classes with a new selector pass nowhere. [`Self::catch_up`] gets it there.
    pub fn is_counted(&self) -> bool {
        self.topology.is_complete()
    }

    pub fn catch_up(&mut self) {
        let helped = self.topology.catch_up(&self.node_infos, &self.namespaces, &mut self.meter);
        self.note(helped);
    }

    pub fn take_meter(&mut self) -> Meter {
        std::mem::take(&mut self.meter)
    }

    pub fn take_openings(&mut self) -> OrdSet<Scope> {
        self.openings.extend(self.devices.take_openings());
        std::mem::take(&mut self.openings)
    }

    /// Whether a label has begun to matter since the last call, so that pods of one class may now differ.
    pub fn take_split(&mut self) -> bool {
        std::mem::take(&mut self.split)
    }

    /// To be called when no pod is left, and so no label matters any more.
    pub fn forget_labels(&mut self) {
        self.topology = Topology::default();
    }

    fn profile(&self, pod: &Pod) -> Profile {
        Profile {
            namespace: pod.namespace.clone(),
            labels: self.topology.labels_of(pod),
            constraints: pod.constraints.clone(),
            devices: self.devices.profile(pod),
        }
    }

    fn class(&self, class: FitClass) -> Option<(&Class, &Pool)> {
        let class = self.classes.get(class)?;
        Some((class, self.pools.get(&class.profile.constraints.node)?))
    }

    fn watch<'a>(&mut self, requirements: impl Iterator<Item = &'a Requirement>) {
        let new = self.topology.watch(requirements, &self.node_infos, &mut self.meter);
        self.split |= new.into_iter().any(|key| self.classes.may_split_by(key));
    }

    fn open_node(&mut self, name: &NodeName) {
        if !self.classes.is_empty() {
            self.openings.insert(Scope::Node(name.clone()));
        }
    }

    fn note(&mut self, helped: Helped) {
        self.openings.extend(helped.classes.into_iter().map(Scope::Class));
        for term in helped.anti_affinities {
            let candidates = self.classes.candidates(&term.pods);
            self.meter.charge(Visit::Node, candidates.len());
            let matches = |Class { profile, .. }: &Class| {
                term.pods.matches(&profile.namespace, &profile.labels, &self.namespaces)
            };
            let kept_away =
                candidates.into_iter().filter(|it| self.classes.get(*it).is_some_and(matches));
            self.openings.extend(kept_away.map(Scope::Class));
        }
    }
}
