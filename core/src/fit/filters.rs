//! Runs the filters, in kube-scheduler's order and with its words.

use std::fmt;

use smallvec::{SmallVec, smallvec};

use super::classes::{Class, Profile};
use super::devices::{self, DeviceFilterReason};
use super::domain_counts::DomainCounts;
use super::pools::Pool;
use super::topology::{Counts, Helped};
use super::volumes::{Needs, UnusableClaimReason, VolumeFilterReason};
use super::{Cluster, NodeInfo};
use crate::bug::Checked;
use crate::model::{
    Labels, Node, NodeConstraints, NodeName, Pod, PodTerm, Request, ResourceName, Resources, Taint,
    Text,
};
use crate::si::FitClass;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FilterReason {
    NoSuchNode,
    Unreadable,
    Cordoned,
    Taint,
    NodeAffinity,
    Ports,
    Insufficient(ResourceName),
    Volumes(VolumeFilterReason),
    SpreadLabel,
    Spread,
    Affinity,
    AntiAffinity,
    ExistingAntiAffinity,
    Features,
    Devices(DeviceFilterReason),
    /// This and the next: with the label of the gang's topology.
    TopologyLabel(Text),
    Topology(Text),
}

impl fmt::Display for FilterReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSuchNode => "node(s) no longer exist",
            Self::Unreadable => "the pod cannot be read",
            Self::Cordoned => "node(s) were unschedulable",
            Self::Taint => "node(s) had untolerated taint(s)",
            Self::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::Insufficient(resource) => match resource.as_str() {
                "pods" => "Too many pods",
                "vcore" => "Insufficient cpu",
                other => return write!(f, "Insufficient {other}"),
            },
            Self::Volumes(reason) => reason.as_str(),
            Self::SpreadLabel => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            Self::Spread => "node(s) didn't match pod topology spread constraints",
            Self::Affinity => "node(s) didn't match pod affinity rules",
            Self::AntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::ExistingAntiAffinity => {
                "node(s) didn't satisfy existing pods anti-affinity rules"
            }
            Self::Features => "node(s) didn't match Pod's required features",
            Self::Devices(reason) => return reason.fmt(f),
            Self::TopologyLabel(key) => {
                return write!(f, "node(s) lacked the label {key} of its gang's topology");
            }
            Self::Topology(key) => return write!(f, "node(s) had another {key} than its gang"),
        })
    }
}

/// Why one filter rejects a node. Only the resource and volume binding filters can give more than one reason.
type FilterReasons = SmallVec<[FilterReason; 1]>;

/// What is worked out once for a pod and then applied to each node.
pub(super) struct PreFilter<'a> {
    profile: &'a Profile,
    labels: &'a Labels,
    pool: &'a Pool,
    /// `None` for a pod without volumes.
    volumes: Option<Result<Needs<'a>, UnusableClaimReason>>,
    /// `None` for a pod without claims, or with devices assumed already. `Some(None)` if its claims cannot be used.
    devices: Option<Option<devices::Needs<'a>>>,
    all_devices: &'a devices::Devices,
    spread: Vec<&'a DomainCounts>,
    affinity: Vec<&'a DomainCounts>,
    anti_affinity: Vec<&'a DomainCounts>,
    /// Where the members are that it must share a domain with.
    gang: Option<&'a DomainCounts>,
    /// No placed pod matches its affinity terms, and it matches them itself. Kubernetes lets such a pod start.
    is_first_of_its_kind: bool,
    /// The topology keys and domains in which a pod's anti-affinity matches this one.
    kept_from: Vec<(&'a Text, &'a Counts)>,
}

impl Cluster {
    /// Those of `nodes` that pass every filter but room.
    pub fn admitting(&self, class: FitClass, nodes: &[NodeName]) -> Vec<NodeName> {
        let is_counted = |it: &Class| it.queries.iter().all(|it| self.topology.is_counted(it));
        let is_ready = self.is_counted() || self.classes.get(class).is_some_and(is_counted);
        let Some(prefilter) = self.prefilter(class, None).filter(|_| is_ready) else {
            return Vec::new();
        };
        let admits = |info: &NodeInfo| prefilter.reasons(info, &Resources::default()).is_empty();
        let admitting = nodes.iter().filter(|name| self.node_infos.get(*name).is_some_and(admits));
        admitting.cloned().collect()
    }

    /// Why a pod that is not counted on any node may not go to this one, room included.
    pub fn objection(&self, pod: &Pod, class: FitClass, node: &NodeName) -> Option<FilterReason> {
        self.objection_at(pod, class, self.node_infos.get(node))
    }

    /// The same, for a pod that is already assumed on the node. It leaves the cluster as it found it.
    pub fn objection_to_assumed(
        &mut self,
        pod: &Pod,
        class: FitClass,
        node: &NodeName,
    ) -> Checked<Option<FilterReason>> {
        if !pod.constraints.volumes.is_empty() {
            let mut dry_run = self.clone();
            return dry_run.uncount_pod(pod, node).map(|_| dry_run.objection(pod, class, node));
        }
        // Subtracting the pod and adding it again costs a third of a clone. If no filter reads the counts, skip it.
        let info = self.node_infos.get(node).map(|info| info.without(pod));
        let counted_on = info.as_ref().and_then(NodeInfo::node).filter(|_| !self.is_inert(class));
        let count = |cluster: &mut Self, change| {
            if let Some(node) = counted_on {
                let ignored = &mut Helped::default();
                cluster.topology.count_in_domains(pod, node, change, &cluster.namespaces, ignored);
            }
        };
        count(self, -1);
        let objection = self.objection_at(pod, class, info.as_ref());
        count(self, 1);
        Ok(objection)
    }

    fn objection_at(
        &self,
        pod: &Pod,
        class: FitClass,
        info: Option<&NodeInfo>,
    ) -> Option<FilterReason> {
        let prefilter = self.prefilter(class, Some(&pod.labels));
        let (Request::Exact(request), Some(mut prefilter)) = (&pod.request, prefilter) else {
            return Some(FilterReason::Unreadable);
        };
        let Some(info) = info else { return Some(FilterReason::NoSuchNode) };
        prefilter.devices.take_if(|_| self.devices.plan_of(&pod.uid).is_some());
        prefilter.reasons(info, request).into_iter().next()
    }

    /// A pod's own `labels` are exact even while its class is out of date.
    pub(super) fn prefilter<'a>(
        &'a self,
        class: FitClass,
        labels: Option<&'a Labels>,
    ) -> Option<PreFilter<'a>> {
        let (class, pool) = self.class(class)?;
        let profile = &class.profile;
        let constraints = &profile.constraints;
        let labels = labels.unwrap_or(&profile.labels);
        let mut counts = class.queries.iter().map(|query| self.topology.counts(query));
        let mut take = |count| counts.by_ref().take(count).collect::<Option<Vec<_>>>();
        let spread = take(constraints.spread.len())?;
        let affinity = take(constraints.affinity.len())?;
        let anti_affinity = take(constraints.anti_affinity.len())?;
        let gang = take(constraints.required_topology().iter().len())?.pop();
        let matches = |it: &PodTerm| it.pods.matches(&profile.namespace, labels, &self.namespaces);
        let is_first_of_its_kind = affinity.iter().all(|counts| counts.domains() == 0)
            && constraints.affinity.iter().all(matches);
        let matching = self.topology.anti_affinities(labels).filter(|(term, _)| matches(term));
        let kept_from = matching.map(|(term, counts)| (&term.topology_key, counts)).collect();
        let volumes = &constraints.volumes;
        let claims = profile.devices.as_ref().filter(|_| profile.has_claims());
        Some(PreFilter {
            profile,
            labels,
            pool,
            volumes: (!volumes.is_empty()).then(|| self.storage.needs(volumes)),
            all_devices: &self.devices,
            devices: claims.map(|it| self.devices.needs(&it.claims)),
            spread,
            affinity,
            anti_affinity,
            gang,
            is_first_of_its_kind,
            kept_from,
        })
    }
}

impl PreFilter<'_> {
    pub(super) fn reasons(&self, info: &NodeInfo, request: &Resources) -> FilterReasons {
        let Some((node, slot)) = &info.known else { return smallvec![FilterReason::NoSuchNode] };
        let constraints = &self.profile.constraints;
        let in_pool = self.pool.contains(*slot);
        if !in_pool && let Some(reason) = self.by_node_object(node) {
            return smallvec![reason];
        }
        if let Some(reason) = self.by_topology(node) {
            return smallvec![reason];
        }
        if !info.has_free(&constraints.host_ports) {
            return smallvec![FilterReason::Ports];
        }
        let room = node.allocatable.minus(&info.charged(node));
        if !request.fits_in(&room) {
            let short = request.iter().filter(|(name, amount)| *amount > room.get(name));
            return short.map(|(name, _)| FilterReason::Insufficient(name.clone())).collect();
        }
        let mut from_plugins = self.profile.devices.iter().flat_map(|it| &it.from_plugins);
        if let Some((resource, _)) = from_plugins
            .find(|(it, amount)| self.all_devices.lacks_from_plugin(node, &room, it, *amount))
        {
            return smallvec![FilterReason::Insufficient(resource.clone())];
        }
        let by_volumes = match &self.volumes {
            None => FilterReasons::new(),
            Some(Ok(needs)) => needs.reasons(node).into_iter().map(FilterReason::Volumes).collect(),
            Some(Err(_)) => smallvec![FilterReason::Volumes(VolumeFilterReason::NotReady)],
        };
        if !by_volumes.is_empty() {
            return by_volumes;
        }
        // A node outside the pool that passed `by_node_object` lacks a feature, which kube-scheduler checks last.
        let by_pods = self.by_spread(node).or_else(|| self.by_affinity(node));
        let reason = by_pods.or_else(|| self.by_devices(node).map(FilterReason::Devices));
        reason.or((!in_pool).then_some(FilterReason::Features)).into_iter().collect()
    }

    fn by_devices(&self, node: &Node) -> Option<DeviceFilterReason> {
        self.devices
            .as_ref()?
            .as_ref()
            .map_or(Some(DeviceFilterReason::NotReady), |it| it.reason(node))
    }

    fn by_node_object(&self, node: &Node) -> Option<FilterReason> {
        let constraints = &self.profile.constraints.node;
        let by_labels = || (!constraints.select(node)).then_some(FilterReason::NodeAffinity);
        by_taints(constraints, node.cordoned, &node.taints).or_else(by_labels)
    }

    fn by_topology(&self, node: &Node) -> Option<FilterReason> {
        let topology = self.profile.constraints.topology.as_ref()?;
        let (required, domain) = (topology.required().map(|it| &it.topology_key), |key: &Text| {
            node.labels.get(key.as_str())
        });
        if let Some(key) =
            required.into_iter().chain(topology.preferred()).find(|key| domain(key).is_none())
        {
            return Some(FilterReason::TopologyLabel(key.clone()));
        }
        let (key, members) = required.zip(self.gang.filter(|it| it.domains() > 0))?;
        (members.pods_in(domain(key)?) == 0).then(|| FilterReason::Topology(key.clone()))
    }

    fn by_spread(&self, node: &Node) -> Option<FilterReason> {
        self.profile.constraints.spread.iter().zip(&self.spread).find_map(|(spread, counts)| {
            let Some(domain) = node.labels.get(spread.topology_key.as_str()) else {
                return Some(FilterReason::SpreadLabel);
            };
            let has_too_few_domains = counts.domains() < spread.min_domains as usize;
            let least = if has_too_few_domains { 0 } else { counts.least() };
            let itself = spread.labels.as_ref().is_some_and(|it| it.matches(self.labels));
            let skew = counts.pods_in(domain) + i64::from(itself) - least;
            (skew > spread.max_skew.into()).then_some(FilterReason::Spread)
        })
    }

    fn by_affinity(&self, node: &Node) -> Option<FilterReason> {
        let constraints = &self.profile.constraints;
        let domain = |key: &Text| node.labels.get(key.as_str());
        // `None` if the node is in no domain of the term.
        let has_match = |(term, counts): (&PodTerm, &&DomainCounts)| {
            domain(&term.topology_key).map(|domain| counts.pods_in(domain) > 0)
        };
        let mut wanted = constraints.affinity.iter().zip(&self.affinity).map(has_match);
        let mut shunned = constraints.anti_affinity.iter().zip(&self.anti_affinity).map(has_match);
        let mut kept_from = self.kept_from.iter();
        if !wanted.all(|it| it.is_some_and(|has_match| has_match || self.is_first_of_its_kind)) {
            Some(FilterReason::Affinity)
        } else if shunned.any(|has_match| has_match == Some(true)) {
            Some(FilterReason::AntiAffinity)
        } else {
            let is_kept =
                kept_from.any(|(key, it)| domain(key).is_some_and(|at| it.contains_key(at)));
            is_kept.then_some(FilterReason::ExistingAntiAffinity)
        }
    }
}

pub(super) fn by_taints(
    constraints: &NodeConstraints,
    is_cordoned: bool,
    taints: &[Taint],
) -> Option<FilterReason> {
    if is_cordoned && !constraints.tolerate_cordon() {
        return Some(FilterReason::Cordoned);
    }
    (!constraints.tolerate_taints(taints)).then_some(FilterReason::Taint)
}
