//! What Kubernetes shows: every object but pods, what the pods take of each node, and how each list stands.
//!
//! Pods are the one source of applications that scheduling needs. Every running pod is charged from that alone, so
//! another source can fail, or return, at any time and in any order. That only concerns the gangs that depend on it.

mod lists;
mod policies;

use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet};

use super::pods::{Phase, PodChange, PodInfo, Pods};
use super::work::{Change, Outbox, Task};
use crate::bug::{Checked, OrBug};
use crate::event::Kind;
use crate::fit::{
    Cluster, DeviceFilterReason, FilterReason, PlanState, Unsettled, VolumeFilterReason,
};
use crate::meter::Meter;
use crate::model::{
    ClaimId, DraId, DraObject, Namespace, NamespaceName, Node, NodeName, Pod, PodUid, Policy,
    Request, ResourceVersion, StorageId, StorageObject, Text, WorkloadId, WorkloadStatus,
};
use crate::si::Scope;
use crate::sign::{Sign, replace};
use lists::Lists;
pub use lists::{ObjectId, SourceState};
use policies::Policies;

/// How long the claim controller may take to free the devices of a pod that has gone. Until then they count as free.
const RELEASE_TIME: Duration = Duration::from_secs(30);

/// `None` if the object is gone.
type Seen<T> = Option<Arc<T>>;

#[derive(Clone, Default)]
pub struct Cache {
    lists: Lists,
    cluster: Cluster,
    workloads: OrdMap<WorkloadId, WorkloadStatus>,
    policies: Policies,
}

impl Cache {
    pub fn lists(&self) -> &Lists {
        &self.lists
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    pub fn workload(&self, id: &WorkloadId) -> Option<&WorkloadStatus> {
        self.workloads.get(id)
    }

    pub fn is_empty(&self) -> bool {
        let has_objects = !self.workloads.is_empty() || self.policies.ids().next().is_some();
        self.lists.is_empty() && self.cluster.is_empty() && !has_objects
    }

    /// An incomplete list of storage holds back only the pods that read it.
    pub fn unlisted_storage_for(&self, pod: &Pod) -> Option<Kind> {
        let reads_storage = pod.constraints.volumes.depend_on_storage();
        reads_storage.then(|| self.lists.first_incomplete(Kind::STORAGE))?
    }

    /// The same for devices. With how that list stands.
    pub fn unlisted_devices(&self) -> Option<(Kind, SourceState)> {
        let mut states = Kind::DEVICES.iter().map(|kind| (*kind, self.lists.state(*kind)));
        states.find(|(_, state)| *state != SourceState::Ready)
    }

    /// Runs the filters again for a pod that is assumed on a node. It leaves the cache as it found it.
    pub fn objection(&mut self, info: &PodInfo) -> Checked<Option<FilterReason>> {
        let PodInfo { pod, phase, .. } = info;
        let (volumes, seen) = (&pod.constraints.volumes, self.cluster.storage_objects());
        let mut claims = volumes.claims.iter().map(|claim| seen.claim(&claim.id)?.bound_volume());
        // The filters pass a claim that could be bound. A bind needs one that is.
        if !matches!(phase, Phase::PreBind(..) | Phase::WaitingOnPermit(..))
            && (self.unlisted_storage_for(pod).is_some() || claims.any(|it| it.is_none()))
        {
            return Ok(Some(FilterReason::Volumes(VolumeFilterReason::NotReady)));
        }
        if let Some((plan, node)) = info.devices.plan.as_ref().zip(phase.node()) {
            let holds = match (self.cluster.state_of(plan, pod, node), phase) {
                (PlanState::Failed(_), _) => false,
                (_, Phase::PreBind(..) | Phase::WaitingOnPermit(..)) => true,
                (state, _) => state == PlanState::Written && self.unlisted_devices().is_none(),
            };
            if !holds {
                return Ok(Some(FilterReason::Devices(DeviceFilterReason::NotReady)));
            }
        }
        self.cluster.objection_to_assumed(pod, phase.class().or_bug()?, phase.node().or_bug()?)
    }

    /// The same for a pod that holds no fit class. Only the indexes that the filters have needed stay.
    pub fn objection_to_newcomer(
        &mut self,
        pod: &Pod,
        node: &NodeName,
    ) -> Checked<Option<FilterReason>> {
        let class = self.cluster.class_of(pod);
        self.cluster.hold_class(class, pod);
        while !self.cluster.is_counted() {
            self.cluster.catch_up();
        }
        let objection = self.cluster.objection(pod, class, node);
        self.cluster.release_class(class).map(|()| objection)
    }

    /// Only lists that start after this count.
    pub fn forget_lists(&mut self) {
        self.lists = Lists::default();
    }

    pub fn start_list(&mut self, kind: Kind, pods: &Pods, out: &mut Outbox) {
        use Kind::*;
        let Self { cluster, policies, workloads, .. } = self;
        let known: OrdSet<ObjectId> = match kind {
            Pods => OrdSet::new(),
            Nodes => cluster.nodes().map(|it| ObjectId::Node(it.name.clone())).collect(),
            Namespaces => cluster.namespaces().keys().cloned().map(ObjectId::Namespace).collect(),
            PriorityClasses | Budgets => {
                let ids = policies.ids().filter(|id| Kind::of_policy(id) == kind);
                ids.map(ObjectId::Policy).collect()
            }
            PodGroups | SparkApplications | VolcanoPodGroups | KubernetesPodGroups => {
                let ids = workloads.keys().filter(|id| Kind::of_workload(id) == kind);
                ids.cloned().map(ObjectId::Workload).collect()
            }
            DeviceClasses | ResourceSlices | ResourceClaims => cluster
                .devices()
                .ids()
                .filter(|id| Kind::of_dra(id) == kind)
                .map(ObjectId::Dra)
                .collect(),
            Claims | Volumes | StorageClasses | CsiNodes | CsiDrivers | StorageCapacities
            | VolumeAttachments => {
                cluster.storage_objects().ids(kind).cloned().map(ObjectId::Storage).collect()
            }
        };
        self.lists.start(kind, known, pods.uids());
        out.changed(Change::Source(kind));
    }

    pub fn finish_list(&mut self, kind: Kind) {
        self.lists.finish(kind);
    }

    pub fn fail_list(&mut self, kind: Kind, state: SourceState, out: &mut Outbox) {
        self.lists.fail(kind, state);
        out.changed(Change::Source(kind));
    }

    /// An object that the list of this kind has left out, to be forgotten next.
    pub fn prune(&mut self, kind: Kind, out: &mut Outbox) -> Option<ObjectId> {
        self.lists.prune(kind).or_else(|| {
            out.changed(Change::Listed(kind));
            if kind == Kind::PriorityClasses {
                self.policies.finish_listing_classes(out);
            }
            None
        })
    }

    pub fn forget(&mut self, id: ObjectId, out: &mut Outbox) {
        self.lists.see(&id);
        match id {
            ObjectId::Pod(_) => {}
            ObjectId::Node(name) => self.set_node(name, None, out),
            ObjectId::Namespace(name) => self.set_namespace(name, None, out),
            ObjectId::Storage(id) => self.set_storage(id, None, out),
            ObjectId::Dra(id) => self.set_dra_object(id, None, out),
            ObjectId::Policy(id) => self.policies.forget(id, out),
            ObjectId::Workload(id) => self.set_workload(id, None, out),
        }
    }

    /// `old` is the same pod as it was last seen.
    pub fn see_pod(&mut self, pod: &Pod, old: Option<&Pod>, out: &mut Outbox) {
        self.lists.see(&ObjectId::Pod(pod.uid.clone()));
        if let (Request::Unreadable { cause }, Some(node)) = (&pod.request, &pod.node)
            && !pod.finished
            && old.is_none_or(|old| (&old.request, &old.node) != (&pod.request, &pod.node))
        {
            let pod = pod.reference();
            let fault = format!("pod {pod} cannot be read, so it is charged all of node {node}");
            out.warn(format_args!("{fault}: {cause}"));
        }
    }

    pub fn see_policy(&mut self, policy: Policy, departures: u64, out: &mut Outbox) {
        self.lists.see(&ObjectId::Policy(policy.id()));
        self.policies.see(policy, departures, out);
    }

    pub fn set_node(&mut self, name: NodeName, node: Seen<Node>, out: &mut Outbox) {
        self.lists.see(&ObjectId::Node(name.clone()));
        let (old, new) = (self.cluster.node(&name), node.as_ref());
        if old != new {
            let [was, is] = [old, new].map(|node| node.map_or(&[][..], |it| &it.warnings));
            warn_of_new(format_args!("node {name}"), was, is, out);
            let [was, is] = [old, new].map(|node| node.map(|it| (&it.uid, &it.allocatable)));
            if was != is {
                out.changed(Change::NodeReplacedOrResized(name.clone()));
            }
            self.cluster.set_node(&name, node);
            out.changed(Change::Node(name));
        }
    }

    pub fn set_namespace(&mut self, name: NamespaceName, new: Seen<Namespace>, out: &mut Outbox) {
        self.lists.see(&ObjectId::Namespace(name.clone()));
        let versions = [self.cluster.namespaces().get(&name), new.as_ref()];
        let [was, is] = versions.map(|namespace| namespace.map_or(&[][..], |it| &it.warnings));
        warn_of_new(format_args!("namespace {name}"), was, is, out);
        self.cluster.set_namespace(&name, new);
        out.changed(Change::Namespace(name));
    }

    pub fn set_storage(&mut self, id: StorageId, new: Option<StorageObject>, out: &mut Outbox) {
        self.lists.see(&ObjectId::Storage(id.clone()));
        let old = self.cluster.storage_objects().get(&id);
        if old != new.as_ref() {
            let fault = new.as_ref().and_then(StorageObject::fault);
            if let Some(cause) = fault.filter(|_| fault != old.and_then(StorageObject::fault)) {
                out.warn(Text::message(format_args!("{id} cannot be read: {cause}")));
            }
            out.changed(Change::Storage(self.cluster.set_storage(&id, new)));
        }
    }

    pub fn set_dra_object(&mut self, id: DraId, new: Option<DraObject>, out: &mut Outbox) {
        self.lists.see(&ObjectId::Dra(id.clone()));
        let old = self.cluster.devices().get(&id);
        if old != new {
            let fault = new.as_ref().and_then(DraObject::fault);
            if let Some(cause) = fault.filter(|_| fault != old.as_ref().and_then(DraObject::fault))
            {
                out.warn(Text::message(format_args!("{id} has a fault: {cause}")));
            }
            self.cluster.set_dra_object(&id, new);
        }
    }

    pub fn set_unsettled(&mut self, claim: &ClaimId, unsettled: Option<Unsettled>) {
        self.cluster.devices_mut().set_unsettled(claim, unsettled);
    }

    /// No write to this version of the claim can land any more.
    pub fn settle(&mut self, claim: &ClaimId, version: &ResourceVersion) {
        let seen = self.cluster.devices().claim(claim).and_then(|it| it.seen.as_ref());
        if seen.is_some_and(|it| it.version == *version) {
            self.set_unsettled(claim, None);
        }
    }

    pub fn forget_departure(&mut self, claim: &ClaimId, pod: &PodUid) {
        self.cluster.devices_mut().forget_departure(claim, pod);
    }

    pub fn set_workload(&mut self, id: WorkloadId, new: Option<WorkloadStatus>, out: &mut Outbox) {
        self.lists.see(&ObjectId::Workload(id.clone()));
        replace(&mut self.workloads, &id, new);
        out.changed(Change::Workload(id));
    }

    /// Moves what a pod takes of its node, its volumes, its devices and its fit class.
    pub fn charge(&mut self, change: &PodChange, pods: &Pods, out: &mut Outbox) -> Checked {
        // The class comes first: making it may change which labels the filters count.
        let classes = change.of(|it| it.phase.class());
        if let (Some((class, Sign::Added)), Some(new)) = (classes.last(), &change.new) {
            self.cluster.hold_class(*class, &new.pod);
        }
        for (labels, sign) in change.of(|it| it.phase.class().map(|_| &it.pod.labels)) {
            self.cluster.count_labels(labels, sign);
        }
        match change.of(|it| Some((&it.pod, it.phase.node()?))).as_slice() {
            [((was, from), _), ((is, to), _)] if from == to => {
                self.cluster.update_pod(was, is, to)?
            }
            moves => {
                for ((pod, node), sign) in moves {
                    match sign {
                        Sign::Added => self.cluster.add_pod(pod, node),
                        Sign::Removed => self.cluster.remove_pod(pod, node)?,
                    }
                }
            }
        }
        for ((pod, plan), sign) in change.of(|it| Some((&it.pod.uid, &it.phase.volumes()?.plan))) {
            self.cluster.set_plan(pod, (sign == Sign::Added).then(|| plan.clone()));
        }
        if change.old.iter().chain(&change.new).any(|it| !it.pod.resource_claims().is_empty()) {
            self.charge_devices(change, out);
        }
        if let Some((class, Sign::Removed)) = classes.first() {
            self.cluster.release_class(*class)?;
        }
        if pods.uids().is_empty() {
            self.cluster.forget_labels();
        }
        Ok(())
    }

    fn charge_devices(
        &mut self,
        change @ PodChange { old, new, .. }: &PodChange,
        out: &mut Outbox,
    ) {
        let devices = self.cluster.devices_mut();
        let is_waiting = |it: &PodInfo| it.metadata().is_some() && it.pod.node.is_none();
        for ((pod, asks_itself), sign) in
            change.of(|it| is_waiting(it).then_some((&it.pod, it.devices.asks_itself)))
        {
            devices.count_waiting(pod, asks_itself, sign);
        }
        let [left, placed] =
            [old, new].map(|info| info.as_ref().filter(|it| it.phase.node().is_some()));
        let stays = |old: &PodInfo| {
            placed.is_some_and(|it| it.pod.resource_claims() == old.pod.resource_claims())
        };
        if let Some(PodInfo { pod, .. }) = left.map(Arc::as_ref).filter(|old| !stays(old)) {
            devices.release(pod);
            for claim in pod.resource_claims() {
                out.at(
                    out.now() + RELEASE_TIME,
                    Task::ForgetDeparture(claim.id.clone(), pod.uid.clone()),
                );
            }
        }
        placed.inspect(|it| devices.hold(&it.pod, it.devices.plan.clone()));
        let is_live = new.as_ref().is_some_and(|it| it.metadata().is_some());
        new.as_ref().or(old.as_ref()).inspect(|it| devices.set_shape(&it.pod, is_live));
    }

    pub fn catch_up(&mut self) {
        self.cluster.catch_up();
    }

    pub fn take_meter(&mut self) -> Meter {
        self.cluster.take_meter()
    }

    /// Where the filters may have turned a "no" into a "yes" since the last call.
    pub fn take_openings(&mut self, out: &mut Outbox) -> OrdSet<Scope> {
        if self.cluster.take_split() {
            out.changed(Change::ClassesSplit);
        }
        let news = self.cluster.devices_mut().take_news();
        let nodes = if news.nodes.all {
            vec![None]
        } else {
            news.nodes.named.into_iter().map(Some).collect()
        };
        let changes = (news.claims.into_iter().map(Change::ResourceClaim))
            .chain(nodes.into_iter().map(Change::DevicesOfNode))
            .chain(news.all_claims.then_some(Change::DeviceClasses))
            .chain(news.has_release_ended.then_some(Change::ReleaseEnded));
        changes.for_each(|change| out.changed(change));
        self.cluster.take_openings()
    }
}

fn warn_of_new(object: std::fmt::Arguments<'_>, old: &[Text], new: &[Text], out: &mut Outbox) {
    for warning in new.iter().filter(|warning| !old.contains(warning)) {
        out.warn(format_args!("{object}: {warning}"));
    }
}
