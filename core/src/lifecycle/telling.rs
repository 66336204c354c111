//! What the engine should hold for a pod, and the requests that get it there from what it was told.

use std::sync::Arc;

use super::agenda::Task;
use super::backoff::Backoff;
use super::phase::Phase;
use super::pods::{Entry, PodKey};
use super::{Epoch, Lifecycle};
use crate::model::{self, ApplicationId, Instant, NodeName, Pod, PodUid, Resources};
use crate::si::{Allocation, AllocationKey, FitClass, Release, Request};

#[derive(Clone, Default)]
pub(super) struct Telling {
    /// Of the key that is held, or else of the next one.
    pub round: u32,
    pub held: Option<Holding>,
    /// Set when the engine would not keep a running pod, so that it is not pressed in a tight loop.
    quiet_until: Instant,
    backoff: Backoff,
}

#[derive(Clone, PartialEq)]
pub(super) struct Holding {
    /// `None` if it is held as foreign.
    pub application: Option<(ApplicationId, Epoch)>,
    pub place: Place,
    pub resources: Resources,
}

#[derive(Clone, PartialEq)]
pub(super) enum Place {
    Wanted(FitClass),
    On(NodeName, Epoch),
}

impl Lifecycle {
    /// Whether the engine holds exactly what it should for a pod in this phase.
    pub(super) fn is_told(&self, key: PodKey, pod: &Pod, phase: &Phase) -> bool {
        self.holding(key).is_some_and(|held| Some(held) == self.due(pod, phase).as_ref())
    }

    pub(super) fn holding(&self, key: PodKey) -> Option<&Holding> {
        self.told.pods.get(&key)?.held.as_ref()
    }

    pub(super) fn tell(&mut self, key: PodKey, entry: &Entry) {
        let due = self.due(&entry.pod, &entry.phase);
        match (self.holding(key), &due) {
            (held, due) if held == due.as_ref() => return,
            // A running pod is resized under its key. A changed ask is a new ask, which has to pass the quota afresh.
            (Some(held), Some(due @ Holding { place: Place::On(..), .. }))
                if (&held.application, &held.place) == (&due.application, &due.place) => {}
            _ => self.retract(key, &entry.pod.uid),
        }
        let Some(due) = due else { return };
        let telling = self.told.pods.entry(key).or_default();
        if telling.quiet_until <= self.now || matches!(due.place, Place::Wanted(_)) {
            let allocation = allocation(&entry.pod, telling.round, &due);
            telling.held = Some(due);
            self.send(Request::Allocate(Arc::new(allocation)));
        }
    }

    /// Releases whatever the engine holds for the pod, and retires its key.
    ///
    /// This is sent even when the engine has said that it dropped the key: a resize on its way may bring it back.
    pub(super) fn retract(&mut self, key: PodKey, uid: &PodUid) {
        let Some(telling) = self.told.pods.get_mut(&key) else { return };
        let Some(held) = telling.held.take() else { return };
        let key = AllocationKey { pod: uid.clone(), round: telling.round };
        telling.round = telling.round.wrapping_add(1);
        let application = held.application.map(|(id, _)| id);
        self.send(Request::Release(Release::stopped(key, application)));
    }

    /// Delays telling a running pod again, unless this is the first time that the engine has let go of it.
    pub(super) fn quieten(&mut self, key: PodKey) {
        if let Some(telling) = self.told.pods.get_mut(&key) {
            let is_repeat = telling.backoff.has_begun();
            let until = self.now + telling.backoff.next_delay();
            if is_repeat {
                telling.quiet_until = until;
                self.agenda.at(until, Task::Pod(key));
            }
        }
    }

    /// What the engine should hold. Nothing is due before the engine has accepted its node and application.
    fn due(&self, pod: &Pod, phase: &Phase) -> Option<Holding> {
        let place = match phase {
            Phase::Asked { class, .. } => Place::Wanted(*class),
            _ => phase
                .node()
                .and_then(|node| Some(Place::On(node.clone(), self.node_epoch(node)?)))?,
        };
        let application = match pod.submission.as_ref().map(|submission| &submission.application) {
            None => None,
            Some(id) => match self.application_epoch(id) {
                Some(epoch) => Some((id.clone(), epoch)),
                // Its node's room is taken all the same.
                None if phase.is_running() && self.is_application_in_trouble(id) => None,
                None => return None,
            },
        };
        let resources = match &pod.request {
            model::Request::Exact(resources) => resources.clone(),
            model::Request::Unreadable { .. } => {
                self.cluster.node(phase.node()?)?.allocatable.clone()
            }
        };
        (!resources.is_zero()).then_some(Holding { application, place, resources })
    }
}

fn allocation(pod: &Pod, round: u32, holding: &Holding) -> Allocation {
    let (class, node) = match &holding.place {
        Place::Wanted(class) => (Some(*class), None),
        Place::On(node, _) => (None, Some(node.clone())),
    };
    Allocation {
        key: AllocationKey { pod: pod.uid.clone(), round },
        application: holding.application.as_ref().map(|(id, _)| id.clone()),
        node,
        resources: holding.resources.clone(),
        priority: pod.priority,
        class,
        tolerates_drain: pod.constraints.node.tolerate_cordon(),
        required_node: None,
        is_originator: false,
        allows_preemption: true,
        may_preempt: true,
        created: pod.created,
        namespace: pod.namespace.clone(),
        pod_name: pod.name.clone(),
        labels: pod.labels.clone(),
        is_static: pod.is_static,
    }
}
