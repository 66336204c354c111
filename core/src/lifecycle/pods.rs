//! The table of pods. Every change goes through [`Lifecycle::put`], which keeps all indexes in step with it.

use std::sync::Arc;

use im::OrdMap;
use smallvec::SmallVec;

use super::Lifecycle;
use super::agenda::{Group, Task};
use super::applications::Membership;
use super::backoff::Backoff;
use super::conditions::Reported;
use super::dismissal::Dismissal;
use super::phase::{Hold, Phase};
use crate::fit::VolumePlan;
use crate::model::{NamespaceName, NodeName, Pod, PodName, PodUid};
use crate::si::PendingReason;

/// A short stand-in for a UID. Keys grow in the order in which pods are first seen.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PodKey(u64);

impl PodKey {
    pub const FIRST: Self = Self(0);

    pub fn successor(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    pub pod: Arc<Pod>,
    pub phase: Phase,
    pub backoff: Backoff,
    pub reported: Reported,
    pub dismissal: Option<Dismissal>,
}

#[derive(Clone, Default)]
pub(super) struct Pods {
    entries: OrdMap<PodKey, Arc<Entry>>,
    by_uid: OrdMap<PodUid, PodKey>,
    by_name: OrdMap<(PodName, NamespaceName), PodUid>,
    next_key: PodKey,
}

impl Pods {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.by_uid.is_empty() && self.by_name.is_empty()
    }

    pub fn get(&self, key: PodKey) -> Option<&Entry> {
        self.entries.get(&key).map(Arc::as_ref)
    }

    pub fn find(&self, uid: &PodUid) -> Option<(PodKey, &Entry)> {
        let key = *self.by_uid.get(uid)?;
        Some((key, self.get(key)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = (PodKey, &Entry)> {
        self.entries.iter().map(|(key, entry)| (*key, entry.as_ref()))
    }

    pub fn uids(&self) -> &OrdMap<PodUid, PodKey> {
        &self.by_uid
    }

    pub fn holder_of_name(&self, pod: &Pod) -> Option<&PodUid> {
        self.named(&pod.namespace, &pod.name)
    }

    pub fn named(&self, namespace: &NamespaceName, name: &PodName) -> Option<&PodUid> {
        self.by_name.get(&(name.clone(), namespace.clone()))
    }

    pub fn reported_mut(&mut self, key: PodKey) -> Option<&mut Reported> {
        self.entries.get_mut(&key).map(|entry| &mut Arc::make_mut(entry).reported)
    }

    /// Gives a new pod its key. Its entry must be put next.
    pub fn enrol(&mut self, pod: &Pod) -> PodKey {
        let key = self.next_key;
        self.next_key = key.successor();
        self.by_uid.insert(pod.uid.clone(), key);
        self.by_name.insert((pod.name.clone(), pod.namespace.clone()), pod.uid.clone());
        key
    }
}

impl Entry {
    pub fn new(pod: Arc<Pod>) -> Self {
        Self {
            pod,
            phase: Phase::Waiting(Hold::Recovery),
            backoff: Backoff::default(),
            reported: Reported::default(),
            dismissal: None,
        }
    }

    fn residence(&self) -> Option<(&Arc<Pod>, &NodeName)> {
        Some((&self.pod, self.phase.node()?))
    }

    fn plan(&self) -> Option<(&PodUid, &VolumePlan)> {
        Some((&self.pod.uid, &self.phase.preparation()?.plan))
    }

    fn membership(&self) -> Option<Membership<'_>> {
        let submission = self.pod.submission.as_ref().filter(|_| self.phase != Phase::Ended)?;
        Some(Membership {
            submission,
            created: self.pod.created,
            is_active: self.phase.needs_application(),
            is_running: self.phase.is_running(),
        })
    }

    fn groups(&self) -> SmallVec<[Group; 4]> {
        let mut groups = SmallVec::new();
        groups.extend(self.phase.node().cloned().map(Group::OnNode));
        if let Some(Membership { submission, .. }) = self.membership() {
            groups.push(Group::InApplication(submission.application.clone()));
            groups.extend(submission.priority_class.clone().map(Group::InPriorityClass));
        }
        groups.extend(self.part_in_pod_group().map(|(id, _)| Group::InWorkload(id.clone())));
        groups.extend(self.phase.class().map(|_| Group::Classified));
        groups.extend(
            matches!(self.phase, Phase::Gated | Phase::Waiting(_)).then_some(Group::Unasked),
        );
        let volumes = &self.pod.constraints.volumes;
        if volumes.depend_on_storage()
            && (self.phase.class().is_some() || self.phase == Phase::Waiting(Hold::Storage))
        {
            groups.push(Group::UsingStorage);
            groups.extend(volumes.claims.iter().map(|claim| Group::UsingClaim(claim.id.clone())));
        }
        groups.extend(match self.phase {
            Phase::Waiting(Hold::Namespace) => {
                Some(Group::InUnseenNamespace(self.pod.namespace.clone()))
            }
            Phase::Asked { shortage: Some(PendingReason::Nodes), .. } => Some(Group::Unschedulable),
            _ => None,
        });
        groups
    }
}

impl Lifecycle {
    /// Stores a pod's entry, or with `None` forgets the pod. What the old entry added anywhere is what is taken back.
    pub(super) fn put(&mut self, key: PodKey, new: Option<&Arc<Entry>>) {
        let old = match new {
            Some(new) => self.pods.entries.insert(key, new.clone()),
            None => self.pods.entries.remove(&key),
        };
        let (old, new) = (old.as_deref(), new.map(Arc::as_ref));

        match changed(old, new, Entry::residence).unwrap_or_default() {
            (Some((was, from)), Some((is, to))) if from == to => {
                self.cluster.update_pod(was, is, to)
            }
            (was, is) => {
                was.inspect(|(pod, node)| self.cluster.remove_pod(pod, node));
                is.inspect(|(pod, node)| self.cluster.add_pod(pod, node));
            }
        }
        if let Some((was, is)) = changed(old, new, Entry::plan) {
            was.inspect(|(pod, _)| self.cluster.set_plan(pod, None));
            is.inspect(|(pod, plan)| self.cluster.set_plan(pod, Some((*plan).clone())));
        }
        if let Some((_, is)) =
            changed(old, new, |entry| entry.phase.preparation()?.is_due().then_some(()))
        {
            self.writes.set_in_line(key, is.is_some());
        }
        if let Some((was, is)) = changed(old, new, |entry| entry.phase.class()) {
            is.inspect(|class| self.cluster.hold(*class));
            was.inspect(|class| self.cluster.let_go(*class));
        }
        if let Some((was, is)) = changed(old, new, |entry| entry.phase.ticket()) {
            was.inspect(|ticket| self.binds.leave_line(*ticket));
            is.inspect(|ticket| self.binds.join_line(*ticket, key));
        }
        if let Some((was, is)) = changed(old, new, Entry::membership) {
            was.inspect(|membership| self.quit_application(key, membership));
            is.inspect(|membership| self.join_application(key, membership));
        }
        if let Some((was, is)) = changed(old, new, Entry::part_in_gang) {
            self.recast_in_gang(key, was, is);
        }
        if let Some((was, is)) = changed(old, new, Entry::part_in_pod_group) {
            self.recast_in_pod_group(was, is);
        }
        // The one deadline that is too far off to be left to run out.
        if let Some((Some(due), _)) =
            changed(old, new, |entry| Some(entry.phase.preparation()?.until))
        {
            self.agenda.cancel(due, Task::Pod(key));
        }
        if let Some((_, Some(due))) = changed(old, new, Entry::deadline) {
            self.agenda.at(due, Task::Pod(key));
        }
        let (was, is) = (
            old.map(Entry::groups).unwrap_or_default(),
            new.map(Entry::groups).unwrap_or_default(),
        );
        was.iter()
            .filter(|group| !is.contains(group))
            .for_each(|group| self.agenda.quit(group, key));
        is.iter()
            .filter(|group| !was.contains(group))
            .for_each(|group| self.agenda.join(group.clone(), key));

        if let (Some(old), None) = (old, new) {
            self.pods.by_uid.remove(&old.pod.uid);
            self.pods.by_name.remove(&(old.pod.name.clone(), old.pod.namespace.clone()));
            if self.pods.entries.is_empty() {
                self.cluster.forget_labels();
            }
        }
    }
}

/// An aspect of the entry before and after, if it differs.
fn changed<'a, T: PartialEq>(
    old: Option<&'a Entry>,
    new: Option<&'a Entry>,
    aspect: impl Fn(&'a Entry) -> Option<T>,
) -> Option<(Option<T>, Option<T>)> {
    let (was, is) = (old.and_then(&aspect), new.and_then(&aspect));
    (was != is).then_some((was, is))
}
