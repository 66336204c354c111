//! The link to the engine: what it has been sent, what it should hold, and what its replies mean.
//!
//! A reply may be late, repeated or wrong, so each is held against the present state. A new connection starts from
//! nothing, and ordinary reconciliation then sends everything again.

mod allocations;
mod applications;
mod nodes;
mod quirks;
mod role;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::cache::Cache;
use super::gangs::{GangView, Gangs, PodGroups};
use super::pods::{Input, Phase, PodChange, PodInfo, Pods, RemovalReason};
use super::work::{Change, Outbox};
use crate::effect::EventReason;
use crate::event::Kind;
use crate::model::{self, ApplicationId, Instant, Node, NodeName, Pod, TaskMetadata, Text};
use crate::si::ApplicationState::{Completed, Failed};
use crate::si::Termination::{PlaceholderReplaced, Preempted, StoppedByShim, Timeout};
use crate::si::{self, AllocationKey, GangRef, PodState, Release, Reply, Request};
use allocations::{Allocations, EngineView, Place, Victim};
use applications::{Applications, Wanted};
#[cfg(fuzzing)]
pub use nodes::properties as node_properties;
use nodes::{Answer, NodeFacts, Nodes};
pub use quirks::Quirks;
pub use role::{Readiness, Role};

const GIVEN_UP: &str = "the engine gave up the pod before it was bound";

/// What a reply means for a pod, if anything.
type PodNews = Option<(Arc<PodInfo>, Input)>;

#[derive(Clone, Default)]
pub struct Link {
    quirks: Quirks,
    role: Role,
    is_connected: bool,
    is_shutting_down: bool,
    nodes: Nodes,
    applications: Applications,
    allocations: Allocations,
}

/// The parts that the link reads.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub pods: &'a Pods,
    pub cache: &'a Cache,
    pub gangs: &'a Gangs,
    pub pod_groups: &'a PodGroups,
}

impl Parts<'_> {
    /// The gang for which the pod holds room itself, while that has too few pods with a node.
    pub fn awaited_gang(&self, pod: &Pod) -> Option<GangRef> {
        let own = pod.submission.as_ref().filter(|it| !it.is_placeholder)?;
        match own.is_in_task_group() {
            true => self.gangs.placing_members(&own.application),
            false => self.pod_groups.reserving(pod).cloned(),
        }
    }

    fn gang_of(&self, pod: &Pod, own: &TaskMetadata) -> Option<GangRef> {
        match own.is_in_task_group() {
            true => self.gangs.reference(&own.application),
            false => self.pod_groups.reference(pod).cloned(),
        }
    }
}

impl Link {
    pub fn with(quirks: Quirks) -> Self {
        Self { quirks, ..Self::default() }
    }

    pub fn quirks(&self) -> &Quirks {
        &self.quirks
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn applications(&self) -> &Applications {
        &self.applications
    }

    pub fn allocations(&self) -> &Allocations {
        &self.allocations
    }

    pub fn gang_view<'a>(&self, id: &'a ApplicationId, from: Parts<'a>) -> GangView<'a> {
        let is_accepted = self.applications.epoch(id).is_some();
        let may_do_without = is_accepted && self.applications.has_placeholders_when_needed(id);
        GangView { id, is_accepted, may_do_without, pods: from.pods, cache: from.cache }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.applications.is_empty() && self.allocations.is_empty()
    }

    pub fn readiness(&self, cache: &Cache) -> Readiness {
        match (self.role, cache.lists().first_incomplete(Kind::REQUIRED)) {
            (Role::Following, _) => Readiness::Following,
            (_, Some(kind)) => Readiness::Listing(kind),
            _ if !self.is_connected => Readiness::NoEngine,
            (Role::Syncing, None) => Readiness::Recovering,
            (Role::Leading, None) => Readiness::Ready,
        }
    }

    /// Whether a request may be started. At a shutdown it would serve a pod that this process is not going to bind.
    pub fn may_write(&self, cache: &Cache) -> bool {
        !self.is_shutting_down && self.readiness(cache) == Readiness::Ready
    }

    pub fn shut_down(&mut self) {
        self.is_shutting_down = true;
    }

    /// A rejection is an answer too, so no one object can block recovery.
    pub fn is_answered(&self) -> bool {
        self.nodes.are_answered() && self.applications.are_answered()
    }

    /// Forgets all that was sent.
    pub fn reset(&mut self, is_leader: bool, is_connected: bool, out: &mut Outbox) {
        self.role = if is_leader { Role::Syncing } else { Role::Following };
        self.is_connected = is_leader && is_connected;
        (self.nodes, self.allocations) = Default::default();
        self.applications.forget_sent();
        out.changed(if self.is_connected { Change::EngineConnected } else { Change::EngineLost });
    }

    pub fn finish_recovery(&mut self, out: &mut Outbox) {
        self.role = Role::Leading;
        out.changed(Change::Recovered);
    }

    pub fn retry_rejected_applications(&mut self, out: &mut Outbox) {
        self.applications.retry_rejected(out);
    }

    pub fn sync_node(&mut self, name: NodeName, answer: Answer, cache: &Cache, out: &mut Outbox) {
        let (cluster, node) = (cache.cluster(), cache.cluster().node(&name));
        let devices = node.map(|it| cluster.devices().resources_on(it)).filter(|it| !it.is_zero());
        let with_devices = node.zip(devices).map(|(node, devices)| Node {
            allocatable: node.allocatable.plus(&devices),
            ..Node::clone(node)
        });
        let node = with_devices.as_ref().or(node.map(AsRef::as_ref));
        let facts = NodeFacts { node, has_recovered: self.role == Role::Leading, now: out.now() };
        self.nodes.sync(name, answer, facts, out);
    }

    pub fn sync_application(&mut self, id: &ApplicationId, wanted: Wanted, out: &mut Outbox) {
        self.applications.update(id, wanted, self.quirks, out);
    }

    /// Whether the engine holds exactly what it should for the pod in this phase.
    pub fn is_sent(&self, info: &PodInfo, phase: &Phase, from: Parts<'_>) -> bool {
        let held = self.allocations.held(info.key);
        held.is_some() && held == self.due(info, phase, held, from).as_ref()
    }

    /// Sends the difference between what the engine holds for the pod and what it should.
    pub fn sync(&mut self, change: &PodChange, from: Parts<'_>, out: &mut Outbox) {
        let PodChange { key, old, new, .. } = change;
        self.applications.count(change, out);
        let Some(info) = new else {
            old.iter().for_each(|old| self.release(old, true, out));
            return self.allocations.forget(*key);
        };
        let held = self.allocations.held(*key);
        let due = self.due(info, &info.phase, held, from);
        match (held, &due) {
            (held, due) if held == due.as_ref() => return,
            (None, _) => {}
            // A running pod is resized under its key. A changed ask is a new ask, which has to pass the quota afresh.
            (Some(held), Some(due)) if held.can_become(due) => {}
            _ => self.release(info, !info.phase.is_running(), out),
        }
        if let Some(due) = due {
            // Not part of the view: a pod is not sent again because it has outlived the older ones.
            let application = due.application.as_ref();
            let oldest = application.and_then(|(id, _)| self.applications.oldest_pod(id));
            self.allocations.send(info, due, oldest == Some(*key), out);
        }
    }

    /// Releases whatever the engine holds for the pod, and retires its key. A victim that has left is confirmed.
    ///
    /// This is sent even when the engine has said that it dropped the key: a resize on its way may bring it back.
    pub fn release(&mut self, info: &PodInfo, has_left: bool, out: &mut Outbox) {
        let Some((stopped, victim)) = self.allocations.retire(info) else { return };
        if let Some(victim @ Victim { termination, .. }) = victim {
            let is_stale = victim.is_replaced() && victim.node_removals != self.nodes.removals();
            if has_left && !(is_stale && self.quirks.panics_at_stale_replacement) {
                out.send(Request::Release(Release { termination, ..stopped.clone() }));
                if !(termination == Timeout && self.quirks.keeps_timed_out_keys) {
                    return;
                }
            } else if victim.is_replaced() {
                self.note_unconfirmed(&stopped, out);
            }
        }
        out.send(Request::Release(stopped));
    }

    pub fn hear(&mut self, reply: Reply, from: Parts<'_>, out: &mut Outbox) -> PodNews {
        use Reply::*;
        let (Parts { pods, cache, .. }, quirks) = (from, self.quirks);
        match reply {
            _ if !self.is_connected => {}
            NodeAccepted(node) => self.sync_node(node, Some(Ok(())), cache, out),
            NodeRejected { node, reason } => self.sync_node(node, Some(Err(reason)), cache, out),
            ApplicationAccepted(id) => self.applications.hear(id, Ok(()), quirks, out),
            ApplicationRejected { application, reason } => {
                self.applications.hear(application, Err(reason), quirks, out)
            }
            ApplicationUpdated { application, state: Completed | Failed } => {
                self.applications.ended(&application, quirks, out)
            }
            ApplicationUpdated { .. } => {}
            PlaceholdersWhenNeeded(id, is) => self.applications.set_placeholders(id, is, out),
            Warning(message) => out.warn(Text::message(message)),
            Spared { key, message } => {
                let (info, held) = self.current(&key, pods)?;
                if held.application.is_some() {
                    out.announce(&info.pod, EventReason::Spared, Text::message(message));
                }
            }
            Stuck { key, cause } => {
                return Some((self.current(&key, pods)?.0, Input::Pending(cause)));
            }
            Placed { key, application, node } => match self.current(&key, pods) {
                // Our release may have crossed it, and the engine can still have made the allocation.
                None => out.send(Request::Release(Release::stopped(key, Some(application)))),
                Some((info, held)) => match &held.place {
                    Place::Wanted(_) => return self.placed(info, node, cache, out.now()),
                    Place::On(sent, _) if *sent != node => return self.lost(info, out),
                    Place::On(..) | Place::Away(_) | Place::Nominated(..) => {}
                },
            },
            Released(release) => return self.released(release, pods, out),
            AllocationRejected { key, reason } => return self.refused(key, reason, pods, out),
        }
        None
    }

    /// The pod, if this is the key under which the engine should hold it now.
    fn current(&self, key: &AllocationKey, pods: &Pods) -> Option<(Arc<PodInfo>, &EngineView)> {
        let info = pods.find(&key.pod)?;
        self.allocations.held_in(info.key, key.round).map(|held| (info.clone(), held))
    }

    fn placed(
        &mut self,
        info: Arc<PodInfo>,
        node: NodeName,
        cache: &Cache,
        now: Instant,
    ) -> PodNews {
        if let Some(epoch) = self.nodes.epoch(&node, cache.cluster()) {
            self.allocations.set_place(info.key, Place::On(node.clone(), epoch), now);
        }
        Some((info, Input::Placed(node)))
    }

    fn released(&mut self, release: Release, pods: &Pods, out: &mut Outbox) -> PodNews {
        let is_replacement = release.termination == PlaceholderReplaced;
        let current = self.current(&release.key, pods);
        let may_evict = current.as_ref().is_some_and(|(_, held)| {
            held.application.is_some() && (held.is_placeholder || !is_replacement)
        });
        let info = current.map(|(info, _)| info);
        match &info {
            _ if release.termination == StoppedByShim => {}
            Some(info) if may_evict => return self.evict(info, release, out),
            _ if is_replacement && self.quirks.panics_at_stale_replacement => {
                self.note_unconfirmed(&release, out)
            }
            // A retired key, or a foreign pod. It is confirmed all the same, so that the engine lets go.
            _ => out.send(Request::Release(Release { message: Text::default(), ..release })),
        }
        self.lost(info?, out)
    }

    fn evict(&mut self, info: &PodInfo, release: Release, out: &mut Outbox) -> PodNews {
        let Release { termination, ref message, .. } = release;
        let is_replacement = termination == PlaceholderReplaced;
        if let Some(earlier) = self.allocations.victim(info.key) {
            if is_replacement && !earlier.is_replaced() {
                self.note_unconfirmed(&release, out);
            }
            return None;
        }
        let (reason, unexplained) = match termination {
            Preempted => (EventReason::Preempted, "preempted by the engine"),
            _ if message.as_str().starts_with(si::UNUSABLE_PLACEHOLDER) => {
                (EventReason::PlaceholderUnusable, "")
            }
            _ => (EventReason::TimedOut, "timed out by the engine"),
        };
        let message = if message.is_empty() { unexplained.into() } else { Text::message(message) };
        if !info.pod.terminating && !is_replacement {
            out.announce(&info.pod, reason, message.clone());
        }
        let node_removals = self.nodes.removals();
        self.allocations.add_victim(info.key, Victim { termination, message, node_removals });
        // A placeholder that is released goes for good, whatever becomes of its key.
        let removal = info.pod.is_placeholder().then_some(RemovalReason::UnwantedPlaceholder);
        let gives_way =
            termination == Preempted && matches!(info.phase, Phase::WaitingOnPermit(..));
        let input = if gives_way { Input::GaveWay } else { Input::Dropped(GIVEN_UP.into()) };
        Some((info.with(info.pod.clone(), removal).into(), input))
    }

    /// The replacement of this placeholder will not be confirmed.
    fn note_unconfirmed(&self, placeholder: &Release, out: &mut Outbox) {
        let wait = self.quirks.loses_unconfirmed_replacement;
        if let Some((id, wait)) = placeholder.application.clone().zip(wait) {
            out.changed(Change::ReplacementUnconfirmed(id, out.now() + wait));
        }
    }

    fn refused(&mut self, key: AllocationKey, why: Text, pods: &Pods, out: &mut Outbox) -> PodNews {
        let (info, held) = self.current(&key, pods)?;
        match held.application.clone() {
            Some((id, epoch)) if why.as_str().contains(si::UNKNOWN_APPLICATION) => {
                if self.applications.epoch(&id) == Some(epoch) {
                    self.applications.ended(&id, self.quirks, out);
                }
                Some((info, Input::Reconcile))
            }
            _ if info.phase.is_running() => {
                let (pod, why) = (info.pod.reference(), Text::message(why));
                out.warn(format_args!("the engine rejected the running pod {pod}: {why}"));
                self.lost(info, out)
            }
            _ => Some((info, Input::Dropped(format!("the engine rejected the pod: {why}").into()))),
        }
    }

    /// The engine does not hold what it should under the pod's key.
    fn lost(&mut self, info: Arc<PodInfo>, out: &mut Outbox) -> PodNews {
        self.release(&info, !info.phase.is_running(), out);
        if info.phase.is_running() {
            self.allocations.back_off(info.key, out);
        }
        Some((info, Input::Dropped(GIVEN_UP.into())))
    }

    /// What the engine should hold. Nothing is due before the engine has accepted the pod's node and application.
    fn due(
        &self,
        PodInfo { key, pod, is_overdue, devices, .. }: &PodInfo,
        phase: &Phase,
        held: Option<&EngineView>,
        from: Parts<'_>,
    ) -> Option<EngineView> {
        let cluster = from.cache.cluster();
        let place = match (phase, phase.node()) {
            (Phase::Asked(class, _), _) => Place::Wanted(*class),
            (Phase::Nominated(node), _) => {
                Place::Nominated(node.clone(), self.nodes.epoch(node, cluster)?)
            }
            (Phase::Orphan(node), _) if !self.quirks.rejects_orphans => Place::Away(node.clone()),
            (_, node) => Place::On(node?.clone(), self.nodes.epoch(node?, cluster)?),
        };
        let application = match pod.submission.as_ref().map(|own| &own.application) {
            None => None,
            // As with a ResourceQuota, a pod that is stuck terminating counts on its node alone.
            Some(_) if *is_overdue => None,
            Some(id) if let Some(epoch) = self.applications.epoch(id) => Some((id.clone(), epoch)),
            // It is held as foreign, since its node's room is taken all the same.
            Some(id) if phase.is_running() && self.applications.is_missing(id) => None,
            Some(_) => return None,
        };
        let resources = match &pod.request {
            model::Request::Exact(resources) if pod.devices.is_none() => resources.clone(),
            model::Request::Exact(resources) => resources.plus(&devices.resources(pod, cluster)),
            model::Request::Unreadable { .. } => cluster.node(phase.node()?)?.allocatable.clone(),
        };
        let own = pod.submission.as_deref().filter(|_| application.is_some());
        let (task_group, is_placeholder) =
            own.map(|it| (it.task_group.clone(), it.is_placeholder)).unwrap_or_default();
        let gang = own.and_then(|TaskMetadata { application: id, .. }| match is_placeholder {
            true => from.gangs.reserving_as(id),
            false => from.awaited_gang(pod),
        });
        // A pod that is leaving is not worth a new key, which would end its eviction.
        let is_victim = self.allocations.victim(*key).is_some();
        let is_leaving = pod.terminating || is_victim;
        let allows_preemption = (held.filter(|_| is_leaving))
            .map_or_else(|| from.cache.policies().allow_preemption(pod), |it| it.allows_preemption);
        // Nor is a placed pod sent again because its gang has been satisfied.
        let gang = match held.filter(|held| held.place == place && phase.node().is_some()) {
            Some(held) if gang.is_none() || is_leaving => held.gang.clone(),
            _ => gang,
        };
        let state = match place {
            Place::Away(_) => application.as_ref().map(|_| PodState::Orphan)?,
            Place::Nominated(..) => PodState::Nominated,
            _ if *is_overdue || (pod.is_daemon && own.is_none()) => PodState::Permanent,
            _ if pod.terminating && own.is_some() && !is_placeholder => PodState::Terminating,
            _ => PodState::Ordinary,
        };
        // News of these three is not worth a placement, and means nothing for a victim or a placeholder.
        let is_settled = is_victim
            || (is_placeholder && held.is_some_and(|it| it.member_of.is_some()))
            || (!phase.is_running() && phase.node().is_some());
        let stays = |held: &&EngineView| held.place == place && held.gang == gang;
        let (member_of, state, min_resources) =
            match held.filter(|held| is_settled && stays(held) && !is_overdue) {
                Some(held) => (held.member_of.clone(), held.state, held.min_resources.clone()),
                None => (
                    own.and_then(|own| from.gang_of(pod, own)),
                    state,
                    own.and_then(|_| from.pod_groups.min_resources(pod)).cloned(),
                ),
            };
        (!resources.is_zero()).then_some(EngineView {
            member_of,
            state,
            min_resources,
            active_deadline: own.and_then(|it| it.active_deadline),
            bound_at: EngineView::bound_at(held.filter(|it| it.place == place), pod),
            application,
            place,
            resources,
            allows_preemption,
            gang,
            task_group,
            is_placeholder,
        })
    }
}
