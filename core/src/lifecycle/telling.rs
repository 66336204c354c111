//! What the engine should hold for a pod, and the requests that get it there from what it was told.

use std::sync::Arc;

use super::agenda::Task;
use super::backoff::Backoff;
use super::phase::Phase;
use super::pods::{Entry, PodKey};
use super::{Epoch, Lifecycle};
use crate::model::{self, ApplicationId, Instant, NodeName, Pod, PodUid, Resources, Text};
use crate::si::{Allocation, AllocationKey, FitClass, GangRef, Release, Request, Termination};

#[derive(Clone, Default)]
pub(super) struct Telling {
    /// Of the key that is held, or else of the next one.
    pub round: u32,
    pub held: Option<Arc<Holding>>,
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
    pub allows_preemption: bool,
    pub tie: Option<GangRef>,
    pub task_group: Text,
    pub is_placeholder: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Place {
    Wanted(FitClass),
    On(NodeName, Epoch),
}

impl Lifecycle {
    /// Whether the engine holds exactly what it should for a pod in this phase.
    pub(super) fn is_told(&self, key: PodKey, pod: &Pod, phase: &Phase) -> bool {
        let held = self.holding(key);
        held.is_some() && held == self.due(key, pod, phase, held).as_ref()
    }

    pub(super) fn holding(&self, key: PodKey) -> Option<&Holding> {
        self.told.pods.get(&key)?.held.as_deref()
    }

    pub(super) fn tell(&mut self, key: PodKey, entry: &Entry) {
        let held = self.holding(key);
        let due = self.due(key, &entry.pod, &entry.phase, held);
        match (held, &due) {
            (held, due) if held == due.as_ref() => return,
            // A running pod is resized under its key. A changed ask is a new ask, which has to pass the quota afresh.
            // Of a known key an engine changes nothing but the size.
            (Some(held), Some(due @ Holding { place: Place::On(..), .. }))
                if Holding { resources: due.resources.clone(), ..held.clone() } == *due => {}
            _ => self.retract(key, &entry.pod.uid),
        }
        let Some(due) = due else { return };
        // Not part of what is held: a pod is not told again because it has outlived the older ones.
        let is_originator =
            due.application.as_ref().is_some_and(|(id, _)| self.is_oldest_of(id, key));
        let telling = self.told.pods.entry(key).or_default();
        if telling.quiet_until <= self.now || matches!(due.place, Place::Wanted(_)) {
            let allocation =
                Allocation { is_originator, ..allocation(&entry.pod, telling.round, &due) };
            telling.held = Some(due.into());
            self.send(Request::Allocate(Arc::new(allocation)));
        }
    }

    /// Releases whatever the engine holds for the pod, and retires its key.
    ///
    /// This is sent even when the engine has said that it dropped the key: a resize on its way may bring it back.
    pub(super) fn retract(&mut self, key: PodKey, uid: &PodUid) {
        let Some(telling) = self.told.pods.get_mut(&key) else { return };
        let Some(held) = telling.held.take() else { return };
        let retired = AllocationKey { pod: uid.clone(), round: telling.round };
        telling.round = telling.round.wrapping_add(1);
        let stopped = Release::stopped(retired, held.application.clone().map(|(id, _)| id));
        let was_swap = self.is_being_swapped(key);
        let confirmation = self.end_eviction(key);
        if was_swap && confirmation.is_none() {
            stopped.application.iter().for_each(|id| self.doubt_swap(id));
        }
        if let Some(termination) = confirmation {
            self.send(Request::Release(Release { termination, ..stopped.clone() }));
        }
        // Apache's core keeps the key of a confirmed time-out.
        if matches!(confirmation, None | Some(Termination::Timeout)) {
            self.send(Request::Release(stopped));
        }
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
    fn due(
        &self,
        key: PodKey,
        pod: &Pod,
        phase: &Phase,
        held: Option<&Holding>,
    ) -> Option<Holding> {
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
        // A pod that is leaving is not worth a new key, which would end its eviction.
        let is_leaving = pod.terminating || self.evictions.has(key);
        let allows_preemption = (held.filter(|_| is_leaving))
            .map_or_else(|| self.policies.allow_preemption(pod), |held| held.allows_preemption);
        let (task_group, is_placeholder, tie) = match (&application, &pod.submission) {
            (Some((id, _)), Some(it)) if it.is_placeholder => {
                (it.task_group.clone(), true, self.placeholders_tie(id))
            }
            (Some(_), Some(it)) => (it.task_group.clone(), false, self.pod_group_tie(pod)),
            _ => Default::default(),
        };
        // What is placed is not told again because its gang has become whole, nor what is leaving for any tie.
        let tie = match held.filter(|held| held.place == place && phase.node().is_some()) {
            Some(held) if tie.is_none() || is_leaving => held.tie.clone(),
            _ => tie,
        };
        (!resources.is_zero()).then_some(Holding {
            tie,
            task_group,
            is_placeholder,
            application,
            place,
            resources,
            allows_preemption,
        })
    }
}

fn allocation(pod: &Pod, round: u32, holding: &Holding) -> Allocation {
    let (class, node) = match &holding.place {
        Place::Wanted(class) => (Some(*class), None),
        Place::On(node, _) => (None, Some(node.clone())),
    };
    let submission = pod.submission.as_ref();
    Allocation {
        key: AllocationKey { pod: pod.uid.clone(), round },
        application: holding.application.as_ref().map(|(id, _)| id.clone()),
        node,
        resources: holding.resources.clone(),
        priority: pod.priority,
        class,
        tolerates_drain: pod.constraints.node.tolerate_cordon(),
        required_node: submission.and_then(|it| it.required_node.clone()),
        is_originator: false,
        allows_preemption: holding.allows_preemption,
        may_preempt: submission.is_some_and(|it| !it.never_preempts),
        gang: holding.tie.clone(),
        task_group: holding.task_group.clone(),
        is_placeholder: holding.is_placeholder,
        created: pod.created,
        namespace: pod.namespace.clone(),
        pod_name: pod.name.clone(),
        labels: pod.labels.clone(),
        is_static: pod.is_static,
    }
}
