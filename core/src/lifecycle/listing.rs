//! Lists: whether the picture is complete, and which objects a list shows to be gone.

use std::collections::BTreeMap;

use im::{OrdMap, OrdSet};

use super::agenda::Group;
use super::pods::PodKey;
use super::{Lifecycle, SourceState};
use crate::event::Kind;
use crate::model::{NamespaceName, NodeName, PodUid, PolicyId, StorageId, WorkloadId};

#[derive(Clone, Default)]
pub(super) struct Lists {
    /// A kind that is absent has no list that counts. Small, and walked before every unit of work.
    progress: BTreeMap<Kind, Progress>,
    /// What was known when its kind's list started, and has not been heard of since.
    unheard_pods: OrdMap<PodUid, PodKey>,
    unheard_nodes: OrdSet<NodeName>,
    unheard_namespaces: OrdSet<NamespaceName>,
    unheard_storage: OrdMap<Kind, OrdSet<StorageId>>,
    unheard_policies: OrdMap<Kind, OrdSet<PolicyId>>,
    unheard_workloads: OrdMap<Kind, OrdSet<WorkloadId>>,
    /// How a source's last list ended, unless it succeeded.
    setbacks: OrdMap<Kind, SourceState>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Started,
    /// The objects that the list left out are being forgotten.
    Pruning,
    Complete,
}

impl Lists {
    pub fn first_incomplete(&self) -> Option<Kind> {
        self.first_incomplete_of(Kind::REQUIRED)
    }

    pub fn first_incomplete_storage(&self) -> Option<Kind> {
        self.first_incomplete_of(Kind::STORAGE)
    }

    fn first_incomplete_of(&self, kinds: &[Kind]) -> Option<Kind> {
        kinds.iter().copied().find(|kind| self.progress.get(kind) != Some(&Progress::Complete))
    }

    pub fn is_empty(&self) -> bool {
        self.unheard_pods.is_empty()
            && self.unheard_nodes.is_empty()
            && self.unheard_namespaces.is_empty()
            && self.unheard_storage.values().all(OrdSet::is_empty)
            && self.unheard_policies.values().all(OrdSet::is_empty)
            && self.unheard_workloads.values().all(OrdSet::is_empty)
    }

    pub fn state(&self, kind: Kind) -> SourceState {
        match (self.setbacks.get(&kind), self.progress.get(&kind)) {
            (Some(setback), _) => setback.clone(),
            (None, Some(Progress::Complete)) => SourceState::Ready,
            (None, _) => SourceState::Listing,
        }
    }

    pub fn set_back(&mut self, kind: Kind, setback: SourceState) {
        self.setbacks.insert(kind, setback);
    }

    pub fn finish(&mut self, kind: Kind) {
        if let Some(progress @ Progress::Started) = self.progress.get_mut(&kind) {
            *progress = Progress::Pruning;
            self.setbacks.remove(&kind);
        }
    }

    pub fn has_vanished(&self) -> bool {
        self.pruning().is_some()
    }

    pub fn confirm_pod(&mut self, uid: &PodUid) {
        self.unheard_pods.remove(uid);
    }

    pub fn confirm_node(&mut self, name: &NodeName) {
        self.unheard_nodes.remove(name);
    }

    pub fn confirm_namespace(&mut self, name: &NamespaceName) {
        self.unheard_namespaces.remove(name);
    }

    pub fn confirm_storage(&mut self, id: &StorageId) {
        self.unheard_storage.get_mut(&Kind::of(id)).map(|unheard| unheard.remove(id));
    }

    pub fn confirm_policy(&mut self, id: &PolicyId) {
        self.unheard_policies.get_mut(&Kind::of_policy(id)).map(|unheard| unheard.remove(id));
    }

    pub fn confirm_workload(&mut self, id: &WorkloadId) {
        self.unheard_workloads.get_mut(&Kind::of_workload(id)).map(|unheard| unheard.remove(id));
    }

    fn pruning(&self) -> Option<Kind> {
        self.progress
            .iter()
            .find(|(_, progress)| **progress == Progress::Pruning)
            .map(|(kind, _)| *kind)
    }
}

impl Lifecycle {
    pub(super) fn start_list(&mut self, kind: Kind) {
        self.lists.progress.insert(kind, Progress::Started);
        match kind {
            Kind::Pods => self.lists.unheard_pods = self.pods.uids().clone(),
            Kind::Nodes => {
                self.lists.unheard_nodes =
                    self.cluster.nodes().map(|node| node.name.clone()).collect()
            }
            Kind::Namespaces => {
                self.lists.unheard_namespaces = self.cluster.namespaces().keys().cloned().collect()
            }
            Kind::PriorityClasses | Kind::Budgets => {
                self.lists.unheard_policies.insert(kind, self.policies.ids(kind).collect());
            }
            Kind::PodGroups | Kind::SparkApplications => {
                self.lists.unheard_workloads.insert(kind, self.workloads.ids(kind));
                self.source_changed(kind);
            }
            storage => {
                let known = self.cluster.catalogue().ids(storage).cloned().collect();
                self.lists.unheard_storage.insert(storage, known);
            }
        }
    }

    pub(super) fn forget_one_vanished(&mut self) {
        let Some(kind) = self.lists.pruning() else { return };
        let forgotten = match kind {
            Kind::Pods => {
                self.lists.unheard_pods.get_min().cloned().map(|(uid, _)| self.lose_pod(&uid))
            }
            Kind::Nodes => {
                self.lists.unheard_nodes.remove_min().map(|name| self.set_node(&name, None))
            }
            Kind::Namespaces => self
                .lists
                .unheard_namespaces
                .remove_min()
                .map(|name| self.set_namespace(&name, None)),
            Kind::PriorityClasses | Kind::Budgets => (self.lists.unheard_policies.get_mut(&kind))
                .and_then(OrdSet::remove_min)
                .map(|id| self.lose_policy(&id)),
            Kind::PodGroups | Kind::SparkApplications => {
                (self.lists.unheard_workloads.get_mut(&kind))
                    .and_then(OrdSet::remove_min)
                    .map(|id| self.set_workload(&id, None))
            }
            storage => (self.lists.unheard_storage.get_mut(&storage))
                .and_then(OrdSet::remove_min)
                .map(|id| self.set_storage(&id, None)),
        };
        if forgotten.is_none() {
            self.lists.progress.insert(kind, Progress::Complete);
            self.source_changed(kind);
            if Kind::STORAGE.contains(&kind) {
                self.agenda.sweep(Group::UsingStorage);
            } else if kind == Kind::PriorityClasses {
                self.finish_listing_classes();
            }
        }
    }
}
