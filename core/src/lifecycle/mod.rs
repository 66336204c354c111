//! The shim: turns what Kubernetes shows into what the engine should hold, and placements into binds.
//!
//! An event only updates what is observed, or what the engine was sent, and wakes the pods, nodes and applications
//! that it concerns. Reconciling one of them reads the present state and emits the difference. No code here asks what
//! kind of change brought it there, so merged, repeated and missed events all take the same path, and so does recovery.
//!
//! This file only routes. Each part changes only itself and the [`Outbox`], and reads others through `&`.

mod cache;
mod claims;
mod gangs;
mod link;
mod pods;
mod removals;
mod status;
#[cfg(test)]
mod tests;
mod view;
mod wake;
mod work;

use std::sync::Arc;

use crate::bug::{Checked, OrBug};
use crate::effect::Effect;
use crate::event::{Attempt, Event, Kind};
use crate::fit::{Cluster, FilterReason, RoomCache};
use crate::meter::{Meter, Visit};
use crate::model::{
    ApplicationId, ClaimId, Instant, NamespaceName, NodeName, Pod, PodName, PodUid, Text,
    WorkloadId,
};
use crate::si::{AllocationKey, FitClass, LocalFit, PendingReason, Request};
use cache::Cache;
pub use cache::{ObjectId, SourceState};
use claims::{ClaimWrites, Refusal};
use gangs::{Creation, GangView, Gangs, PodGroups};
pub use link::Readiness;
use link::{Link, Parts, Quirks, Role};
pub use pods::SchedulingState;
use pods::{Input, Phase, PodChange, PodInfo, Pods, Ticket};
use removals::{Removals, Target};
pub use status::Explanation;
use status::Status;
use view::{PodFacts, View};
use work::{Change, Outbox, PodKey, PodSet, Task, WorkQueue};

/// Plays the bytes on the pod's and the node's state machine, and panics if one of their properties is broken.
#[cfg(fuzzing)]
pub fn check_transitions(bytes: &[u8]) {
    pods::properties::check(bytes);
    link::node_properties::check(bytes);
}

#[derive(Clone, Default)]
pub struct Lifecycle {
    out: Outbox,
    queue: WorkQueue,
    pods: Pods,
    cache: Cache,
    claims: ClaimWrites,
    gangs: Gangs,
    pod_groups: PodGroups,
    link: Link,
    removals: Removals,
    status: Status,
}

/// The kinds of work that go before the engine's, in their order.
pub enum Work {
    Prune(Kind),
    /// Pods come first, so that a node opens only after its pods are sent, and an application knows all its members.
    Pods,
    /// Placed pods are still to be counted for a new selector.
    Count,
    Objects,
    Timer,
    FinishRecovery,
    Bind((Ticket, PodKey)),
    WriteVolume(PodKey),
    WriteClaim(ClaimId),
    Remove(Target),
    CreatePlaceholder(ApplicationId),
}

/// Borrows field by field, so that the other fields can be written meanwhile.
macro_rules! parts {
    ($it:ident) => {
        Parts { pods: &$it.pods, cache: &$it.cache, gangs: &$it.gangs, pod_groups: &$it.pod_groups }
    };
}
macro_rules! view {
    ($it:ident) => {
        View { now: $it.out.now(), from: parts!($it), link: &$it.link }
    };
}

impl Lifecycle {
    /// The default is for a remote one.
    pub fn for_built_in_engine() -> Self {
        Self { link: Link::with(Quirks::BUILT_IN), ..Self::default() }
    }

    pub fn apply(&mut self, event: Event) {
        let result = self.route(event);
        self.finish(result);
    }

    /// What must be done before the engine's view, or a bind, can be trusted. `limit` is for requests in flight.
    pub fn next_work(&self, limit: usize) -> Option<Work> {
        let lists = self.cache.lists();
        if let Some(kind) = lists.pruning() {
            Some(Work::Prune(kind))
        } else if self.queue.next_set().is_some_and(|set| *set != PodSet::Unschedulable) {
            Some(Work::Pods)
        } else if !self.cluster().is_counted() {
            Some(Work::Count)
        } else if self.queue.has_objects() && self.may_register() {
            Some(Work::Objects)
        } else if self.out.next_timer().is_some_and(|due| due <= self.now()) {
            Some(Work::Timer)
        } else if self.link.role() == Role::Syncing {
            (self.may_register() && self.link.is_answered()).then_some(Work::FinishRecovery)
        } else {
            let volume = self.pods.volume_writes().first(limit);
            let volume = volume.filter(|_| lists.first_incomplete(Kind::STORAGE).is_none());
            (self.pods.binds().first(limit).map(Work::Bind))
                .or(volume.map(Work::WriteVolume))
                .or_else(|| {
                    let claim = self.claims.writes().first(limit);
                    claim.filter(|_| self.cache.unlisted_devices().is_none()).map(Work::WriteClaim)
                })
                .or_else(|| self.removals.writes().first(limit).map(Work::Remove))
                .or_else(|| {
                    // Gangs that have their placeholders go first, so that they start while later ones are being made.
                    let few = limit.div_ceil(16);
                    let is_quiet =
                        self.pods.binds().has_room(few) && self.removals.writes().has_room(few);
                    self.gangs
                        .creations()
                        .first(if is_quiet { limit } else { few })
                        .map(Work::CreatePlaceholder)
                })
                .filter(|_| self.link.may_write(&self.cache))
        }
    }

    /// What only changes what users read, and so can wait for the engine.
    pub fn next_status_work(&self) -> Option<Work> {
        self.queue.next_set().map(|_| Work::Pods)
    }

    pub fn work(&mut self, work: Work) {
        let result = self.route_work(work);
        self.finish(result);
    }

    pub fn take_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.out.take_effects()
    }

    /// The work since the last call.
    pub fn take_meter(&mut self) -> Meter {
        let mut meter = self.cache.take_meter();
        meter += std::mem::take(self.out.meter());
        meter
    }

    fn route(&mut self, event: Event) -> Checked {
        use Event::*;
        let Self { out, pods, cache, link, removals, .. } = self;
        match event {
            Tick(now) => out.set_time(now),
            Configured(_) => link.retry_rejected_applications(out),
            QueuesRestored(_) => {}
            ShuttingDown => link.shut_down(),
            Lead | Follow | EngineConnected | EngineLost => {
                if event == Lead {
                    cache.forget_lists();
                    self.claims.lead(out.now());
                }
                let stays_leader = event != Follow && link.role() != Role::Following;
                link.reset(event == Lead || stays_leader, event == EngineConnected, out);
                removals.forget_victims(out);
            }
            EngineReplied(reply) => {
                if let Some((info, input)) = self.link.hear(reply, parts!(self), &mut self.out) {
                    self.update_pod(&info, input)?;
                }
            }

            ListStarted(kind) => cache.start_list(kind, pods, out),
            ListFinished(kind) => cache.finish_list(kind),
            SourceFailed { kind, cause, next_try_in } => {
                let (cause, next_try) = (Text::message(cause), out.now() + next_try_in);
                cache.fail_list(kind, SourceState::Failed { cause, next_try }, out);
            }
            // Its objects have gone with its CRD.
            SourceAbsent(kind)
                if Kind::WORKLOADS.contains(&kind) || Kind::DEVICES.contains(&kind) =>
            {
                cache.start_list(kind, pods, out);
                cache.finish_list(kind);
                cache.fail_list(kind, SourceState::Absent, out);
            }
            SourceAbsent(_) => {}
            PodSeen(pod) => self.see_pod(pod)?,
            PodGone(uid) => self.forget(ObjectId::Pod(uid))?,
            NodeSeen(node) => cache.set_node(node.name.clone(), Some(node), out),
            NodeGone { name, uid } => {
                if cache.cluster().node(&name).is_some_and(|node| node.uid == uid) {
                    cache.set_node(name, None, out);
                }
            }
            NamespaceSeen(it) => cache.set_namespace(it.name.clone(), Some(it), out),
            NamespaceGone(name) => cache.set_namespace(name, None, out),
            StorageSeen(object) => cache.set_storage(object.id(), Some(object), out),
            StorageGone(id) => cache.set_storage(id, None, out),
            DraSeen(object) => cache.set_dra_object(object.id(), Some(object), out),
            DraGone(id) => cache.set_dra_object(id, None, out),
            PolicySeen(it) => cache.see_policy(it, removals.disruptions().departures(), out),
            PolicyGone(id) => cache.forget(ObjectId::Policy(id), out),
            WorkloadSeen(id, status) => cache.set_workload(id, Some(status), out),
            WorkloadGone(id) => cache.set_workload(id, None, out),

            BindAnswered { attempt, outcome } => {
                self.answer(&attempt, Input::BindAnswered(attempt.serial, outcome))?
            }
            ReadAnswered { attempt, outcome } => {
                self.answer(&attempt, Input::ReadAnswered(attempt.serial, outcome))?
            }
            WriteAnswered { attempt, outcome } => {
                self.answer(&attempt, Input::VolumeAnswered(attempt.serial, outcome))?
            }
            ClaimAnswered { claim, serial, outcome } => {
                let refusal = self.claims.answered(claim.clone(), serial, outcome, out);
                refusal.map_or(Ok(()), |refusal| self.claim_refused(&claim, refusal))?
            }
            EvictionAnswered { attempt, outcome } => {
                let info = removals.answered(&attempt, outcome, pods, out);
                self.update_if_any(info, Input::Reconcile)?
            }
            CreationAnswered { attempt, outcome } => {
                let may_write = link.may_write(cache);
                self.gangs.creation_answered(&attempt, outcome.into(), may_write, pods, out);
            }
            PlaceholderNameTaken { attempt, holder } => {
                let (outcome, may_write) = (Creation::against(&holder), link.may_write(cache));
                if may_write && matches!(outcome, Creation::Postponed(_)) {
                    removals.delete_finished(&holder, out);
                }
                self.gangs.creation_answered(&attempt, outcome, may_write, pods, out);
            }
        }
        Ok(())
    }

    fn route_work(&mut self, work: Work) -> Checked {
        let Self { out, queue, pods, cache, .. } = self;
        match work {
            Work::Prune(kind) => cache.prune(kind, out).map_or(Ok(()), |id| self.forget(id))?,
            Work::Pods => queue.next_pod().map_or(Ok(()), |task| self.reconcile(task))?,
            Work::Count => cache.catch_up(),
            Work::Objects => queue.next_object().map_or(Ok(()), |task| self.reconcile(task))?,
            Work::Timer => out.take_timer().map_or(Ok(()), |task| self.reconcile(task))?,
            Work::FinishRecovery => self.link.finish_recovery(out),
            // Whatever a pod has waited for, it is held against the cluster as that looks now.
            Work::Bind(turn) => {
                let (info, serial) = pods.take_bind_turn(turn)?;
                let objection = cache.objection(&info)?;
                self.update_pod(&info, Input::BindTurn(serial, objection))?.or_bug()?;
            }
            Work::WriteVolume(key) => {
                let (info, serial) = pods.take_volume_turn(key)?;
                let objection = cache.objection(&info)?;
                self.update_pod(&info, Input::VolumeTurn(serial, objection))?.or_bug()?;
            }
            Work::WriteClaim(id) => {
                let risk = self.claims.write(id, pods, cache, out);
                risk.into_iter().for_each(|(id, risk)| cache.set_unsettled(&id, risk));
            }
            Work::Remove(target) => {
                let info = self.removals.write(target, pods, out)?;
                self.update_if_any(info, Input::Reconcile)?
            }
            Work::CreatePlaceholder(id) => self.gangs.create(id, pods, out),
        }
        Ok(())
    }

    fn reconcile(&mut self, task: Task) -> Checked {
        match task {
            // A timer may outlive its pod.
            Task::Pod(key) => self.update_if_any(self.pods.get(key).cloned(), Input::Reconcile)?,
            Task::ForgetDisruption(key) => self.removals.forget_disruption(key, self.out.now()),
            Task::RefreshSummaries => self.status.refresh_summaries(&mut self.out),
            Task::ExpireSummaries => self.status.expire_summaries(),
            Task::WriteClaim(id) => self.claims.reconsider(&id, &self.cache),
            Task::ForgetDeparture(claim, pod) => self.cache.forget_departure(&claim, &pod),
            Task::EndTakeover => self.claims.end_takeover(self.out.now()),
            _ if !self.may_register() => self.queue.enqueue([task]),
            Task::Node(name) => self.link.sync_node(name, None, &self.cache, &mut self.out),
            Task::Application(id) => {
                let wanted =
                    self.link.applications().describe(&id, parts!(self), self.link.quirks())?;
                self.link.sync_application(&id, wanted, &mut self.out)
            }
            Task::PodGroup(id) => self.reconcile_pod_group(id)?,
            Task::Gang(id) => self.reconcile_gang(&id)?,
        }
        Ok(())
    }

    /// Before the first member of a gang is bound, or one that failed the filters later would split the gang.
    fn filter_again(&mut self, members: &PodSet) -> Checked {
        for key in self.queue.members(members) {
            self.out.meter().charge(Visit::Pod, 1);
            let info = self.pods.get(key).or_bug()?.clone();
            if matches!(info.phase, Phase::WaitingOnPermit(..))
                && let Some(why) = self.cache.objection(&info)?
            {
                self.update_pod(&info, Input::Unfit(why))?;
            }
        }
        Ok(())
    }

    fn reconcile_pod_group(&mut self, id: WorkloadId) -> Checked {
        if self.pod_groups.has_enough_room(&id) {
            self.filter_again(&PodSet::InWorkload(id.clone()))?;
        }
        self.pod_groups.reconcile(id, &self.cache, &mut self.out);
        Ok(())
    }

    fn reconcile_gang(&mut self, id: &ApplicationId) -> Checked {
        if self.gangs.has_placed_members(id) {
            self.filter_again(&PodSet::InApplication(id.clone()))?;
        }
        let GangView { is_accepted, may_do_without, .. } = self.link.gang_view(id, parts!(self));
        let view =
            GangView { id, is_accepted, may_do_without, pods: &self.pods, cache: &self.cache };
        let decision = self.gangs.reconcile(view, &mut self.out);
        if let Some((key, reason)) = decision.remove {
            let info = self.pods.get(key).or_bug()?;
            self.update_pod(&info.with(info.pod.clone(), Some(reason)), Input::Reconcile)?;
        }
        for key in decision.ask_again {
            let info = self.pods.get(key).or_bug()?.clone();
            if matches!(info.phase, Phase::Asked(..)) {
                self.link.release(&info, true, &mut self.out);
                self.update_pod(&info, Input::Reconcile)?;
            }
        }
        Ok(())
    }

    fn see_pod(&mut self, pod: Arc<Pod>) -> Checked {
        let known = self.pods.find(&pod.uid);
        self.cache.see_pod(&pod, known.map(|it| it.pod.as_ref()), &mut self.out);
        let takes_no_room =
            pod.submission.is_none() && pod.node.is_none() && pod.nominated_node.is_none();
        let info = match known {
            Some(_) if takes_no_room => return self.forget(ObjectId::Pod(pod.uid.clone())),
            Some(known) if known.pod == pod => return Ok(()),
            Some(known) => known.with(pod, None),
            None => {
                // A name has one holder at a time, so the last one's deletion was merged into this event.
                if let Some(namesake) = self.pods.named(&pod.namespace, &pod.name) {
                    self.forget(ObjectId::Pod(namesake.pod.uid.clone()))?;
                }
                if takes_no_room {
                    return Ok(());
                }
                self.pods.first_seen(pod)
            }
        };
        self.update_pod(&info, Input::Reconcile).map(drop)
    }

    fn forget(&mut self, id: ObjectId) -> Checked {
        let pod = if let ObjectId::Pod(uid) = &id { self.pods.uids().get(uid) } else { None };
        self.cache.forget(id, &mut self.out);
        let change = pod.copied().map(|key| self.pods.remove(key, &mut self.out));
        change.map_or(Ok(()), |change| self.follow(&change))
    }

    fn answer(&mut self, attempt: &Attempt, input: Input) -> Checked {
        let info = self.pods.answered(attempt, &input);
        self.update_if_any(info, input)
    }

    fn claim_refused(
        &mut self,
        claim: &ClaimId,
        Refusal { why, pods, settled }: Refusal,
    ) -> Checked {
        settled.inspect(|version| self.cache.settle(claim, version));
        let mut input = |pod| {
            self.update_if_any(self.pods.find(pod).cloned(), Input::ClaimRefused(why.clone()))
        };
        pods.iter().try_for_each(&mut input)
    }

    fn update_if_any(&mut self, info: Option<Arc<PodInfo>>, input: Input) -> Checked {
        info.map_or(Ok(()), |info| self.update_pod(&info, input).map(drop))
    }

    /// `None` if the input means nothing to the pod.
    fn update_pod(&mut self, info: &PodInfo, input: Input) -> Checked<Option<()>> {
        let next = pods::next(&info.pod, &info.phase, input, &PodFacts(view!(self), info));
        let change = next.map(|next| self.pods.commit(info, next, &mut self.out));
        change.map(|change| self.follow(&change)).transpose()
    }

    /// Hands a pod's change to every part.
    fn follow(&mut self, change: &PodChange) -> Checked {
        self.out.meter().charge(Visit::Change, 1);
        status::announce_bound(change, view!(self), &mut self.out);
        let charged = self.cache.charge(change, &self.pods, &mut self.out);
        self.claims.sync(change, &self.cache, self.link.role() == Role::Leading);
        self.gangs.count(change, &mut self.out);
        self.pod_groups.count(change, &mut self.out);
        self.link.sync(change, parts!(self), &mut self.out);
        self.removals.sync(change, &self.link, &mut self.out);
        self.status.report(change, view!(self), &mut self.out);
        // The pod itself has just been reconciled, so it joins its new sets only after they are woken.
        self.wake();
        let (mut was, mut is) = Default::default();
        change.old.as_ref().inspect(|old| old.add_sets(&mut was));
        change.new.as_ref().inspect(|new| new.add_sets(&mut is));
        self.queue.move_pod(change.key, &was, &is);
        charged
    }

    fn wake(&mut self) {
        while let Some(change) = self.out.take_change() {
            match &change {
                Change::ReplacementUnconfirmed(id, due) => self.gangs.ask_again_at(id, *due),
                Change::Listed(_) => {
                    let risks = self.claims.fence(&self.pods, &self.cache, &mut self.out);
                    risks.into_iter().for_each(|(id, risk)| self.cache.set_unsettled(&id, risk));
                }
                Change::ResourceClaim(id) => self.claims.reconsider(id, &self.cache),
                _ => {}
            }
            self.status.follow(&change, &self.queue, &mut self.out);
            wake::wake(change, view!(self), &mut self.queue);
        }
    }

    /// Ends an event or a unit of work. Whatever may have opened a node to a waiting pod reaches the engine from here.
    fn finish(&mut self, result: Checked) {
        let openings = self.cache.take_openings(&mut self.out);
        if self.link.is_connected() {
            openings.into_iter().for_each(|scope| self.out.send(Request::Reconsider(scope)));
        }
        self.wake();
        result.unwrap_or_else(|bug| bug.report(|message| self.out.warn(message)));
    }

    /// A partial list could show an application without its oldest pod, or a node that is long gone.
    fn may_register(&self) -> bool {
        matches!(self.readiness(), Readiness::Recovering | Readiness::Ready)
    }

    pub fn now(&self) -> Instant {
        self.out.now()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.out.next_timer()
    }

    pub fn readiness(&self) -> Readiness {
        self.link.readiness(&self.cache)
    }

    pub fn source(&self, kind: Kind) -> SourceState {
        self.cache.lists().state(kind)
    }

    pub fn cluster(&self) -> &Cluster {
        self.cache.cluster()
    }

    pub fn fit(&self) -> impl LocalFit {
        view::fit(view!(self), &self.removals)
    }

    pub fn pod(&self, uid: &PodUid) -> Option<(&Arc<Pod>, SchedulingState)> {
        self.pods.find(uid).map(|it| (&it.pod, it.phase.for_readers()))
    }

    pub fn pods(&self) -> impl Iterator<Item = (&Arc<Pod>, SchedulingState)> {
        self.pods.iter().map(|it| (&it.pod, it.phase.for_readers()))
    }

    pub fn time_out(&self, pod: &Pod) -> Option<Instant> {
        let application = &pod.submission.as_ref()?.application;
        self.pod_groups.time_out(pod).or_else(|| self.gangs.time_out(application))
    }

    pub fn summary(&self, uid: &PodUid) -> Option<&Text> {
        self.status.summary(self.pods.find(uid)?.key)
    }

    /// The pods that the engine is finding a node for.
    pub fn asks(&self) -> impl Iterator<Item = (&Arc<Pod>, FitClass)> {
        let asked = self.pods.iter().filter(|it| matches!(it.phase, Phase::Asked(..)));
        asked.filter_map(|it| Some((&it.pod, it.phase.class()?)))
    }

    /// Whether the pod seeks or holds room for a gang that does not have enough yet.
    pub fn lacks_permit(&self, uid: &PodUid) -> bool {
        let info = self
            .pods
            .find(uid)
            .filter(|it| matches!(it.phase, Phase::Asked(..) | Phase::WaitingOnPermit(..)));
        info.is_some_and(|it| parts!(self).awaited_gang(&it.pod).is_some())
    }

    /// What the engine last said that the pod lacks.
    pub fn pending_reason(&self, uid: &PodUid) -> Option<&PendingReason> {
        if let Phase::Asked(_, reason) = &self.pods.find(uid)?.phase {
            reason.as_ref()
        } else {
            None
        }
    }

    /// The pods that have a node, and wait there for their volumes or devices.
    pub fn awaiting_claims(&self) -> impl Iterator<Item = (&Arc<Pod>, &NodeName)> {
        let all = self
            .pods
            .iter()
            .filter(|it| matches!(it.phase, Phase::PreBind(..) | Phase::Allocating(..)));
        all.filter_map(|it| Some((&it.pod, it.phase.node()?)))
    }

    /// Runs the filters for a pod that has not been seen.
    pub fn objection_to_newcomer(&mut self, pod: &Pod, node: &NodeName) -> Option<FilterReason> {
        let objection = self.cache.objection_to_newcomer(pod, node);
        let found = objection.as_ref().ok().cloned().flatten();
        self.finish(objection.map(drop));
        found
    }

    /// Whether pods may be waiting for their turn to be bound.
    pub fn has_pods_in_line(&self) -> bool {
        let has_binds = self.pods.binds().first(usize::MAX).is_some() || !self.claims.is_empty();
        has_binds || !self.cluster().plans().is_empty() || self.pod_groups.ids().next().is_some()
    }

    pub fn explain(
        &self,
        namespace: &NamespaceName,
        name: &PodName,
        rooms: &mut RoomCache,
        live: impl FnOnce(&AllocationKey) -> Option<PendingReason>,
    ) -> Option<Explanation> {
        let info = PodInfo::clone(self.pods.named(namespace, name)?);
        let reported = self.status.message(info.key);
        Some(status::explain(info, reported, view!(self), rooms, live))
    }

    pub fn is_empty(&self) -> bool {
        let Self { out, queue, pods, cache, claims, gangs, pod_groups, link, removals, status } =
            self;
        let is_idle = queue.is_empty()
            && claims.is_empty()
            && out.next_timer().is_none()
            && removals.is_empty();
        let has_no_gangs = gangs.is_empty() && pod_groups.is_empty();
        let has_no_objects = pods.is_empty() && cache.is_empty();
        is_idle && has_no_gangs && has_no_objects && link.is_empty() && status.is_empty()
    }
}
