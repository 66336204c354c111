//! What is left to reconcile. Work on many pods is a cursor into a set of them, so that a step can stop anywhere.

use im::{OrdMap, OrdSet};

use crate::model::{
    ApplicationId, ClaimId, NamespaceName, NodeName, PodUid, PriorityClassName, WorkloadId,
};
use crate::sign::{Sign, replace};

/// A short stand-in for a UID. Keys grow in the order in which pods are first seen.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodKey(u64);

impl PodKey {
    pub fn successor(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    Pod(PodKey),
    Node(NodeName),
    /// Before its application, which is added with what the gang needs.
    Gang(ApplicationId),
    PodGroup(WorkloadId),
    Application(ApplicationId),
    ForgetDisruption(PodKey),
    RefreshSummaries,
    ExpireSummaries,
    WriteClaim(ClaimId),
    ForgetDeparture(ClaimId, PodUid),
    EndTakeover,
}

/// Pods that one change can concern together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodSet {
    OnNode(NodeName),
    InApplication(ApplicationId),
    InWorkload(WorkloadId),
    /// Those that wait for the namespace to be seen.
    InUnseenNamespace(NamespaceName),
    /// Own pods that are gated or waiting.
    Unasked,
    /// Those that name the claim, and wait for their volumes or have a fit class.
    UsingClaim(ClaimId),
    /// The same, for any storage object.
    UsingStorage,
    /// The live pods that name the ResourceClaim.
    UsingResourceClaim(ClaimId),
    /// The same, for any.
    UsingDevices,
    /// Those that have been given a device which is about to be free.
    AwaitingRelease,
    /// Own pods that name the class.
    InPriorityClass(PriorityClassName),
    /// Those that have a fit class: asked, assumed or binding. After the above, so that one pass serves all their labels.
    Classified,
    /// Last, because reconciling these only changes what users read.
    Unschedulable,
}

#[derive(Clone, Default)]
pub struct WorkQueue {
    sets: OrdMap<PodSet, OrdSet<PodKey>>,
    /// For each set that is enqueued, the first key that is still to come.
    cursors: OrdMap<PodSet, PodKey>,
    /// Nodes, gangs and applications. `None` without an engine, since a new one is sent everything anyway.
    objects: Option<OrdSet<Task>>,
}

impl WorkQueue {
    pub fn is_empty(&self) -> bool {
        self.sets.is_empty() && self.cursors.is_empty() && !self.has_objects()
    }

    pub fn size(&self, set: &PodSet) -> usize {
        self.sets.get(set).map_or(0, OrdSet::len)
    }

    pub fn members(&self, set: &PodSet) -> OrdSet<PodKey> {
        self.sets.get(set).cloned().unwrap_or_default()
    }

    pub fn move_pod(&mut self, key: PodKey, from: &[PodSet], to: &[PodSet]) {
        for (sets, others, sign) in [(from, to, Sign::Removed), (to, from, Sign::Added)] {
            let moves = sets.iter().filter(|set| !others.contains(set));
            moves.for_each(|set| sign.link(&mut self.sets, set, &key));
        }
    }

    pub fn enqueue_all(&mut self, set: PodSet) {
        if self.sets.contains_key(&set) {
            self.cursors.insert(set, PodKey::default());
        }
    }

    pub fn enqueue_each(&mut self, is_concerned: fn(&PodSet) -> bool) {
        let concerned = self.sets.keys().filter(|set| is_concerned(set));
        self.cursors.extend(concerned.map(|set| (set.clone(), PodKey::default())));
    }

    pub fn enqueue(&mut self, tasks: impl IntoIterator<Item = Task>) {
        if let Some(objects) = &mut self.objects {
            objects.extend(tasks);
        }
    }

    pub fn reset_objects(&mut self, is_connected: bool) {
        self.objects = is_connected.then(OrdSet::new);
    }

    pub fn has_objects(&self) -> bool {
        self.objects.as_ref().is_some_and(|objects| !objects.is_empty())
    }

    pub fn next_object(&mut self) -> Option<Task> {
        self.objects.as_mut()?.remove_min()
    }

    /// The set that [`Self::next_pod`] takes from.
    pub fn next_set(&self) -> Option<&PodSet> {
        self.cursors.get_min().map(|(set, _)| set)
    }

    /// `None` at the end of a set.
    pub fn next_pod(&mut self) -> Option<Task> {
        let (set, from) = self.cursors.get_min()?.clone();
        let next = self.sets.get(&set).and_then(|members| members.get_next(&from)).copied();
        replace(&mut self.cursors, &set, next.map(PodKey::successor));
        next.map(Task::Pod)
    }
}
