//! The table of pods, and their lines for binds and volume writes. [`next`] says which phase a pod is in.

mod bind;
#[cfg(any(test, fuzzing))]
mod cases;
mod devices;
mod next;
mod phase;
mod prebind;
#[cfg(any(test, fuzzing))]
pub mod properties;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use im::OrdMap;
use smallvec::{SmallVec, smallvec};

use super::work::{Backoff, Outbox, PodKey, PodSet, Serial, Task, Throttle};
use crate::bug::{Checked, OrBug};
use crate::effect::Effect;
use crate::event::Attempt;
use crate::model::{NamespaceName, Pod, PodName, PodUid, TaskMetadata, Text};
use crate::si::PendingReason;
use crate::sign::{Sign, replace};
pub use bind::{Bind, Ticket, WRITE_TIMEOUT};
pub use devices::AssumedDevices;
use next::{Action, Next};
pub use next::{Facts, Input, next};
pub use phase::{BlockReason, Phase, SchedulingState};
use prebind::WriteProgress::ToWrite;

#[derive(Clone, Default)]
pub struct Pods {
    table: OrdMap<PodKey, Arc<PodInfo>>,
    by_uid: OrdMap<PodUid, PodKey>,
    by_name: OrdMap<(PodName, NamespaceName), PodKey>,
    next_key: PodKey,
    /// Tickets are drawn from its serial numbers.
    binds: Throttle<(Ticket, PodKey)>,
    /// These have a throttle of their own, so that they never take a bind's place.
    volume_writes: Throttle<PodKey>,
}

#[derive(Clone)]
pub struct PodInfo {
    pub key: PodKey,
    pub pod: Arc<Pod>,
    pub phase: Phase,
    pub backoff: Backoff,
    /// This is final, since a write that was sent may land at any time. The pod is not asked for again, and counts
    /// for nothing in its gang. If it has room, it keeps that until it is gone.
    pub removal: Option<RemovalReason>,
    /// It is still there after its grace period, and counts as foreign.
    pub is_overdue: bool,
    pub devices: AssumedDevices,
}

#[derive(Clone)]
pub enum RemovalReason {
    /// It is deleted.
    UnwantedPlaceholder,
    /// A member of a Hard gang that has timed out. It is failed, with this message.
    GangFailed(Text),
}

/// One pod before and after. Every part derives what it keeps of the pod from this, so what the old one added is what
/// is taken back.
pub struct PodChange {
    pub key: PodKey,
    pub old: Option<Arc<PodInfo>>,
    pub new: Option<Arc<PodInfo>>,
    /// Why it has just backed off, if it has.
    pub backed_off: Option<Text>,
}

type Moves<T> = SmallVec<[(T, Sign); 2]>;

impl PodChange {
    /// One aspect of the pod, if that differs: the old one to be taken out, and then the new one to be added.
    #[inline]
    pub fn of<'a, T: PartialEq>(&'a self, aspect: impl Fn(&'a PodInfo) -> Option<T>) -> Moves<T> {
        let was = self.old.as_deref().and_then(&aspect);
        let is = self.new.as_deref().and_then(&aspect);
        match (was, is) {
            (Some(was), Some(is)) if was != is => [(was, Sign::Removed), (is, Sign::Added)].into(),
            (Some(was), None) => smallvec![(was, Sign::Removed)],
            (None, Some(is)) => smallvec![(is, Sign::Added)],
            _ => Moves::new(),
        }
    }
}

impl PodInfo {
    /// A member that has got a node after all is left to run, and so is a pod that is no placeholder any more.
    pub fn with(&self, pod: Arc<Pod>, removal: Option<RemovalReason>) -> Self {
        let removal = self.removal.clone().or(removal).filter(|reason| match reason {
            RemovalReason::UnwantedPlaceholder => pod.is_placeholder(),
            RemovalReason::GangFailed(_) => pod.node.is_none(),
        });
        Self { pod, removal, phase: self.phase.clone(), devices: self.devices.clone(), ..*self }
    }

    /// `None` for a pod that is foreign, has ended or is overdue.
    pub fn metadata(&self) -> Option<&Arc<TaskMetadata>> {
        self.pod.submission.as_ref().filter(|_| self.phase != Phase::Ended && !self.is_overdue)
    }

    /// The sets that the pod is in. They are too large to be returned for free.
    pub fn add_sets(&self, sets: &mut SmallVec<[PodSet; 4]>) {
        use {BlockReason::*, PodSet::*};
        let Self { pod, phase, .. } = self;
        let node = if let Phase::Nominated(node) = phase { Some(node) } else { phase.node() };
        node.inspect(|node| sets.push(OnNode((*node).clone())));
        if let Some(own) = self.metadata() {
            sets.push(InApplication(own.application.clone()));
            own.priority_class.as_ref().inspect(|it| sets.push(InPriorityClass((*it).clone())));
            let group = pod.pod_group().filter(|_| !pod.terminating);
            group.inspect(|it| sets.push(InWorkload((*it).clone())));
        }
        match phase {
            Phase::Gated | Phase::Waiting(_) => sets.push(Unasked),
            _ if phase.class().is_some() => sets.push(Classified),
            _ => {}
        }
        let volumes = &pod.constraints.volumes;
        let may_use = || phase.class().is_some() || *phase == Phase::Waiting(Storage);
        if volumes.depend_on_storage() && may_use() {
            sets.push(UsingStorage);
            sets.extend(volumes.claims.iter().map(|claim| UsingClaim(claim.id.clone())));
        }
        if pod.needs_resource_claims() && *phase != Phase::Ended {
            sets.push(UsingDevices);
            sets.extend(pod.resource_claims().iter().map(|it| UsingResourceClaim(it.id.clone())));
        }
        match phase {
            Phase::Allocating(.., wait) if wait.awaits_release => sets.push(AwaitingRelease),
            Phase::Waiting(Namespace) => sets.push(InUnseenNamespace(pod.namespace.clone())),
            Phase::Asked(_, Some(PendingReason::Nodes)) => sets.push(Unschedulable),
            _ => {}
        }
    }
}

impl Pods {
    pub fn is_empty(&self) -> bool {
        let is_vacant = self.table.is_empty() && self.by_uid.is_empty() && self.by_name.is_empty();
        is_vacant && self.binds.is_empty() && self.volume_writes.is_empty()
    }

    pub fn get(&self, key: PodKey) -> Option<&Arc<PodInfo>> {
        self.table.get(&key)
    }

    pub fn find(&self, uid: &PodUid) -> Option<&Arc<PodInfo>> {
        self.get(*self.by_uid.get(uid)?)
    }

    pub fn named(&self, namespace: &NamespaceName, name: &PodName) -> Option<&Arc<PodInfo>> {
        self.get(*self.by_name.get(&(name.clone(), namespace.clone()))?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<PodInfo>> {
        self.table.values()
    }

    pub fn uids(&self) -> &OrdMap<PodUid, PodKey> {
        &self.by_uid
    }

    pub fn binds(&self) -> &Throttle<(Ticket, PodKey)> {
        &self.binds
    }

    pub fn volume_writes(&self) -> &Throttle<PodKey> {
        &self.volume_writes
    }

    /// For a pod that is not in the table. It gets there by [`Self::commit`].
    pub fn first_seen(&self, pod: Arc<Pod>) -> PodInfo {
        let phase = Phase::Waiting(BlockReason::Recovery);
        PodInfo {
            key: self.next_key,
            pod,
            phase,
            backoff: Backoff::default(),
            removal: None,
            is_overdue: false,
            devices: AssumedDevices::default(),
        }
    }

    /// The pod leaves the line before anything else is tried, so that no bug can keep it first for ever.
    pub fn take_bind_turn(&mut self, turn: (Ticket, PodKey)) -> Checked<(Arc<PodInfo>, Serial)> {
        self.binds.line_up(&turn, Sign::Removed);
        Ok((self.get(turn.1).or_bug()?.clone(), self.binds.next_serial()))
    }

    pub fn take_volume_turn(&mut self, key: PodKey) -> Checked<(Arc<PodInfo>, Serial)> {
        self.volume_writes.line_up(&key, Sign::Removed);
        Ok((self.get(key).or_bug()?.clone(), self.volume_writes.next_serial()))
    }

    /// Frees the request's place in its throttle. Returns its pod, unless that is gone.
    pub fn answered(&mut self, attempt: &Attempt, input: &Input) -> Option<Arc<PodInfo>> {
        match input {
            Input::VolumeAnswered(..) => self.volume_writes.answered(attempt),
            _ => self.binds.answered(attempt),
        }
        self.find(&attempt.pod).cloned()
    }

    /// Stores what [`next`] has returned for the pod.
    pub fn commit(&mut self, info: &PodInfo, next: Next, out: &mut Outbox) -> PodChange {
        let (PodInfo { key, pod, removal, .. }, (phase, actions)) = (info, next);
        let (mut backoff, mut backed_off) = (info.backoff, None);
        let mut devices = info.devices.clone();
        for action in actions {
            match action {
                Action::AssumeDevices(plan) => devices.plan = Some(plan),
                Action::AskForDevices(size) => devices.size = size,
                Action::AskForSharedClaims => devices.asks_itself = true,
                Action::TakeTicket => self.binds.skip_serial(),
                Action::BackOff(why) => {
                    backoff.next_delay();
                    backed_off = Some(why);
                }
                Action::Bind(node) => {
                    let attempt = self.binds.launch(&pod.uid);
                    out.push(Effect::Bind { attempt, pod: pod.reference(), node });
                }
                Action::ReadPod => {
                    let attempt = self.binds.launch(&pod.uid);
                    out.push(Effect::ReadPod { attempt, pod: pod.reference() });
                }
                Action::WriteVolume(write) => {
                    let attempt = self.volume_writes.launch(&pod.uid);
                    out.push(Effect::WriteVolume { attempt, write });
                }
            }
        }
        devices.plan.take_if(|_| phase.node().is_none() || phase.class().is_none());
        devices.size.take_if(|_| phase.class().is_none());
        let is_overdue = pod.overdue_at().is_some_and(|due| due <= out.now());
        let new = PodInfo {
            key: *key,
            pod: pod.clone(),
            phase,
            backoff,
            removal: removal.clone(),
            is_overdue,
            devices,
        };
        PodChange { backed_off, ..self.put(*key, Some(new.into()), out) }
    }

    pub fn remove(&mut self, key: PodKey, out: &mut Outbox) -> PodChange {
        self.put(key, None, out)
    }

    fn put(&mut self, key: PodKey, new: Option<Arc<PodInfo>>, out: &mut Outbox) -> PodChange {
        let old = replace(&mut self.table, &key, new.clone());
        let change = PodChange { key, old, new, backed_off: None };
        self.next_key = self.next_key.max(key.successor());
        let names = change.of(|PodInfo { pod, .. }| Some((&pod.uid, &pod.name, &pod.namespace)));
        for ((uid, name, namespace), sign) in names {
            sign.put(&mut self.by_uid, uid, &key);
            sign.put(&mut self.by_name, &(name.clone(), namespace.clone()), &key);
        }
        for (ticket, sign) in change.of(|it| it.phase.ticket()) {
            self.binds.line_up(&(ticket, key), sign);
        }
        let has_write = |it: &PodInfo| matches!(it.phase, Phase::PreBind(.., ToWrite(_)));
        for (key, sign) in change.of(|it| has_write(it).then_some(key)) {
            self.volume_writes.line_up(&key, sign);
        }
        let deadlines = change.of(|it| match it.pod.overdue_at().filter(|_| !it.is_overdue) {
            Some(due) => Some((due, true)),
            None => Some((
                it.phase.deadline()?,
                matches!(it.phase, Phase::PreBind(..) | Phase::Allocating(..)),
            )),
        });
        for ((due, is_far_off), sign) in deadlines {
            match sign {
                Sign::Added => out.at(due, Task::Pod(key)),
                Sign::Removed => out.move_timer(is_far_off.then_some(due), None, Task::Pod(key)),
            }
        }
        change
    }
}
