//! Lists: whether the picture is complete, and which objects a list shows to be gone.

use std::collections::BTreeMap;

use im::{OrdMap, OrdSet};

use crate::event::Kind;
use crate::lifecycle::work::PodKey;
use crate::model::{
    DraId, Instant, NamespaceName, NodeName, PodUid, PolicyId, StorageId, Text, WorkloadId,
};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceState {
    /// Its list is not complete yet.
    Listing,
    /// Its list is complete.
    Ready,
    /// Its CRD is not installed, or its API is not served.
    Absent,
    /// It stays so while it is tried again.
    Failed { cause: Text, next_try: Instant },
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectId {
    Pod(PodUid),
    Node(NodeName),
    Namespace(NamespaceName),
    Storage(StorageId),
    Dra(DraId),
    Policy(PolicyId),
    Workload(WorkloadId),
}

impl ObjectId {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Pod(_) => Kind::Pods,
            Self::Node(_) => Kind::Nodes,
            Self::Namespace(_) => Kind::Namespaces,
            Self::Storage(id) => Kind::of(id),
            Self::Dra(id) => Kind::of_dra(id),
            Self::Policy(id) => Kind::of_policy(id),
            Self::Workload(id) => Kind::of_workload(id),
        }
    }
}

#[derive(Clone, Default)]
pub struct Lists {
    /// A kind that is absent has no list that counts. Small, and walked before every unit of work.
    states: BTreeMap<Kind, ListState>,
    /// What was known when its kind's list started, and has not been seen since.
    unseen: OrdMap<Kind, OrdSet<ObjectId>>,
    /// The same for pods. It starts as a clone of their index, since there are too many to visit in one step.
    unseen_pods: OrdMap<PodUid, PodKey>,
    /// How a source's last list ended, unless it succeeded.
    failures: OrdMap<Kind, SourceState>,
}

#[derive(Clone, Copy, PartialEq)]
enum ListState {
    Started,
    /// The objects that the list left out are being forgotten.
    Pruning,
    Complete,
}

impl Lists {
    pub fn is_empty(&self) -> bool {
        self.unseen_pods.is_empty() && self.unseen.values().all(OrdSet::is_empty)
    }

    pub fn first_incomplete(&self, kinds: &[Kind]) -> Option<Kind> {
        kinds.iter().copied().find(|kind| self.states.get(kind) != Some(&ListState::Complete))
    }

    pub fn pruning(&self) -> Option<Kind> {
        self.states.iter().find(|(_, state)| **state == ListState::Pruning).map(|(kind, _)| *kind)
    }

    pub fn state(&self, kind: Kind) -> SourceState {
        let is_listed = self.first_incomplete(&[kind]).is_none();
        let state = if is_listed { SourceState::Ready } else { SourceState::Listing };
        self.failures.get(&kind).cloned().unwrap_or(state)
    }

    pub fn start(&mut self, kind: Kind, known: OrdSet<ObjectId>, pods: &OrdMap<PodUid, PodKey>) {
        self.states.insert(kind, ListState::Started);
        self.unseen.insert(kind, known);
        if kind == Kind::Pods {
            self.unseen_pods = pods.clone();
        }
    }

    pub fn finish(&mut self, kind: Kind) {
        if let Some(state @ ListState::Started) = self.states.get_mut(&kind) {
            *state = ListState::Pruning;
            self.failures.remove(&kind);
        }
    }

    pub fn fail(&mut self, kind: Kind, state: SourceState) {
        self.failures.insert(kind, state);
    }

    pub fn see(&mut self, id: &ObjectId) {
        match id {
            ObjectId::Pod(uid) => drop(self.unseen_pods.remove(uid)),
            _ => drop(self.unseen.get_mut(&id.kind()).map(|unseen| unseen.remove(id))),
        }
    }

    /// An object that the list left out. With the last one gone, the list is complete.
    pub fn prune(&mut self, kind: Kind) -> Option<ObjectId> {
        let pod = self.unseen_pods.get_min().filter(|_| kind == Kind::Pods);
        let next = pod.map(|(uid, _)| ObjectId::Pod(uid.clone()));
        let next = next.or_else(|| self.unseen.get(&kind)?.get_min().cloned());
        match &next {
            Some(id) => self.see(id),
            None => self.states.extend([(kind, ListState::Complete)]),
        }
        next
    }
}
