//! What the engine has been sent for each pod, and the requests that get it from there to what it should hold.
//!
//! When the engine releases a pod, it keeps the pod's room until we confirm. That release belongs to one key. If the
//! key is withdrawn first, or the engine is lost, a pod that still runs is sent under a new key, and may be chosen
//! again.

use std::sync::Arc;

use im::OrdMap;

use super::nodes::Epoch;
use crate::lifecycle::pods::PodInfo;
use crate::lifecycle::work::{Backoff, Outbox, PodKey, Task};
use crate::model::{
    ActiveDeadline, ApplicationId, Instant, NodeName, Pod, Resources, Text, UnixSeconds,
};
use crate::si::{
    Allocation, AllocationKey, FitClass, GangRef, MinResources, PodState, Release, Request,
    Termination,
};
use crate::sign::{edit, never};

#[derive(Clone, Default)]
pub struct Allocations {
    sent: OrdMap<PodKey, SentAllocation>,
    victims: OrdMap<PodKey, Victim>,
}

#[derive(Clone, Default)]
struct SentAllocation {
    /// Of the key that is held, or else of the next one.
    round: u32,
    held: Option<Arc<EngineView>>,
    /// Set when the engine would not keep a running pod, so that it is not sent in a tight loop.
    not_before: Instant,
    backoff: Backoff,
}

/// A pod as the engine sees it. If any of this but the last six changes, the pod needs a new key.
#[derive(Clone, PartialEq)]
pub struct EngineView {
    /// `None` if it is held as foreign.
    pub application: Option<(ApplicationId, Epoch)>,
    pub place: Place,
    pub allows_preemption: bool,
    pub gang: Option<GangRef>,
    pub task_group: Text,
    pub is_placeholder: bool,
    pub resources: Resources,
    pub member_of: Option<GangRef>,
    pub state: PodState,
    pub min_resources: Option<Arc<MinResources>>,
    pub active_deadline: Option<ActiveDeadline>,
    /// The engine takes a pod to be bound as soon as it has placed it, until it hears otherwise.
    pub bound_at: Option<UnixSeconds>,
}

impl EngineView {
    /// The time of a bind is news only if the pod has waited on its node, as for its gang or its volumes.
    pub fn bound_at(held: Option<&Self>, pod: &Pod) -> Option<UnixSeconds> {
        let is_close =
            |known: &UnixSeconds| pod.bound_at.is_none_or(|it| it.0 <= known.0.saturating_add(1));
        held.and_then(|it| it.bound_at).filter(is_close).or(pod.bound_at)
    }

    /// Whether a pod on a node gets from the one to the other under its key.
    pub fn can_become(&self, other: &Self) -> bool {
        let Self { resources, member_of, state, min_resources, active_deadline, bound_at, .. } =
            other.clone();
        matches!(other.place, Place::On(..))
            && Self {
                resources,
                member_of,
                state,
                min_resources,
                active_deadline,
                bound_at,
                ..self.clone()
            } == *other
    }
}

#[derive(Clone, PartialEq)]
pub enum Place {
    Wanted(FitClass),
    On(NodeName, Epoch),
    /// On a node that is not known.
    Away(NodeName),
    Nominated(NodeName, Epoch),
}

/// A release by the engine that is still to be confirmed.
#[derive(Clone)]
pub struct Victim {
    pub termination: Termination,
    pub message: Text,
    /// How many nodes had been removed when it came.
    pub node_removals: u64,
}

impl Victim {
    pub fn is_replaced(&self) -> bool {
        self.termination == Termination::PlaceholderReplaced
    }
}

impl Allocations {
    pub fn is_empty(&self) -> bool {
        self.sent.is_empty() && self.victims.is_empty()
    }

    pub fn held(&self, key: PodKey) -> Option<&EngineView> {
        self.sent.get(&key)?.held.as_deref()
    }

    /// What the engine holds for the pod, if it does so under the key of this round.
    pub fn held_in(&self, key: PodKey, round: u32) -> Option<&EngineView> {
        self.sent.get(&key).filter(|sent| sent.round == round)?.held.as_deref()
    }

    /// The key that the engine holds the pod under, or else the next one.
    pub fn key(&self, info: &PodInfo) -> Option<AllocationKey> {
        Some(AllocationKey { pod: info.pod.uid.clone(), round: self.sent.get(&info.key)?.round })
    }

    /// Whether it was sent as a member of a gang that has not started.
    pub fn awaits_gang(&self, key: PodKey) -> bool {
        self.held(key).is_some_and(|it| it.gang.is_some())
    }

    pub fn victim(&self, key: PodKey) -> Option<&Victim> {
        self.victims.get(&key)
    }

    pub fn add_victim(&mut self, key: PodKey, victim: Victim) {
        self.victims.insert(key, victim);
    }

    /// The engine has placed an ask.
    pub fn set_place(&mut self, key: PodKey, place: Place, now: Instant) {
        if let Some(held) = self.sent.get_mut(&key).and_then(|sent| sent.held.as_mut()) {
            let held = Arc::make_mut(held);
            (held.place, held.bound_at) = (place, Some(UnixSeconds::at(now)));
        }
    }

    /// Any other key of the pod must have been released.
    pub fn send(&mut self, info: &PodInfo, view: EngineView, is_oldest: bool, out: &mut Outbox) {
        edit(&mut self.sent, &info.key, never, |sent| sent.send(&info.pod, view, is_oldest, out));
    }

    /// Retires the pod's key, if the engine holds that. Returns our release of it, and the engine's if there is one.
    pub fn retire(&mut self, info: &PodInfo) -> Option<(Release, Option<Victim>)> {
        let sent = self.sent.get_mut(&info.key)?;
        let application = sent.held.take()?.application.clone().map(|(id, _)| id);
        let retired = AllocationKey { pod: info.pod.uid.clone(), round: sent.round };
        sent.round = sent.round.wrapping_add(1);
        Some((Release::stopped(retired, application), self.victims.remove(&info.key)))
    }

    /// Delays sending a running pod again, unless this is the first time that the engine has let go of it.
    pub fn back_off(&mut self, key: PodKey, out: &mut Outbox) {
        let sent = self.sent.entry(key).or_default();
        let (is_repeat, until) = (sent.backoff.has_begun(), out.now() + sent.backoff.next_delay());
        if is_repeat {
            sent.not_before = until;
            out.at(until, Task::Pod(key));
        }
    }

    pub fn forget(&mut self, key: PodKey) {
        self.sent.remove(&key);
    }
}

impl SentAllocation {
    fn send(&mut self, pod: &Pod, view: EngineView, is_oldest: bool, out: &mut Outbox) {
        let (class, node) = match &view.place {
            Place::Wanted(class) => (Some(*class), None),
            _ if self.not_before > out.now() => return,
            Place::On(node, _) | Place::Away(node) | Place::Nominated(node, _) => {
                (None, Some(node.clone()))
            }
        };
        let own = pod.submission.as_ref();
        out.send(Request::Allocate(Arc::new(Allocation {
            key: AllocationKey { pod: pod.uid.clone(), round: self.round },
            application: view.application.as_ref().map(|(id, _)| id.clone()),
            node,
            resources: view.resources.clone(),
            priority: pod.priority,
            class,
            tolerates_drain: pod.constraints.node.tolerate_cordon(),
            required_node: own.and_then(|it| it.required_node.clone()),
            is_originator: is_oldest,
            allows_preemption: view.allows_preemption,
            may_preempt: own.is_some_and(|it| !it.never_preempts),
            gang: view.gang.clone(),
            task_group: view.task_group.clone(),
            is_placeholder: view.is_placeholder,
            created: pod.created,
            namespace: pod.namespace.clone(),
            pod_name: pod.name.clone(),
            labels: pod.real_labels(),
            is_static: pod.is_static,
            member_of: view.member_of.clone(),
            state: view.state,
            owner: pod.owner.clone(),
            bound_at: pod.bound_at,
            active_deadline: view.active_deadline,
            min_resources: view.min_resources.clone(),
        })));
        self.held = Some(view.into());
    }
}
