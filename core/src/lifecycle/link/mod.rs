//! The link to the engine: what it has been sent, what it should hold, and what its replies mean.
//!
//! A reply may be late, repeated or wrong, so each is held against the present state. A new connection starts from
//! nothing, and ordinary reconciliation then sends everything again.

mod allocations;
mod applications;
mod nodes;
mod quirks;
mod role;

use std::sync::Arc;

use super::cache::Cache;
use super::gangs::{Gangs, PodGroups};
use super::pods::{Input, Phase, PodChange, PodInfo, Pods, RemovalReason};
use super::work::{Change, Outbox};
use crate::bug::Checked;
use crate::effect::EventReason;
use crate::event::Kind;
use crate::model::{self, ApplicationId, NodeName, Text};
use crate::si::{
    AllocationKey, ApplicationState, GangRef, Release, Reply, Request, Termination,
    UNKNOWN_APPLICATION,
};
use allocations::{Allocations, EngineView, Place, Victim, note_unconfirmed};
use applications::Applications;
use nodes::Nodes;
pub use quirks::Quirks;
pub use role::{Readiness, Role};

const GIVEN_UP: &str = "the engine gave up the pod before it was bound";

#[derive(Clone, Default)]
pub struct Link {
    quirks: Quirks,
    role: Role,
    is_connected: bool,
    nodes: Nodes,
    applications: Applications,
    allocations: Allocations,
}

/// The parts that the link reads.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub pods: &'a Pods,
    pub cache: &'a Cache,
    pub gangs: &'a Gangs,
    pub pod_groups: &'a PodGroups,
}

impl Link {
    #[cfg(test)]
    pub fn with_quirks(edit: fn(&mut Quirks)) -> Self {
        let mut link = Self::default();
        edit(&mut link.quirks);
        link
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
        out.changed(Change::EngineReset { is_connected: self.is_connected });
    }

    pub fn finish_recovery(&mut self, out: &mut Outbox) {
        self.role = Role::Leading;
        out.changed(Change::Recovered);
    }

    pub fn retry_rejected_applications(&mut self, out: &mut Outbox) {
        self.applications.retry_rejected(out);
    }

    pub fn update_node(
        &mut self,
        name: NodeName,
        answer: Option<Result<(), Text>>,
        cache: &Cache,
        out: &mut Outbox,
    ) {
        self.nodes.update(name, answer, self.role == Role::Leading, cache.cluster(), out);
    }

    pub fn reconcile_application(
        &mut self,
        id: &ApplicationId,
        from: Sources<'_>,
        out: &mut Outbox,
    ) -> Checked {
        let wanted = self.applications.describe(id, from.pods, from.cache, from.gangs)?;
        self.applications.reconcile(id, wanted, self.quirks, out);
        Ok(())
    }

    /// Whether the engine holds exactly what it should for the pod in this phase.
    pub fn is_sent(&self, info: &PodInfo, phase: &Phase, from: Sources<'_>) -> bool {
        let held = self.allocations.held(info.key);
        held.is_some() && held == self.due(info, phase, held, from).as_ref()
    }

    /// Sends the difference between what the engine holds for the pod and what it should.
    pub fn sync(
        &mut self,
        change @ PodChange { key, old, new, .. }: &PodChange,
        from: Sources<'_>,
        out: &mut Outbox,
    ) {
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
            (Some(held), Some(due @ EngineView { place: Place::On(..), .. }))
                if EngineView { resources: due.resources.clone(), ..held.clone() } == *due => {}
            _ => self.release(info, !info.phase.is_running(), out),
        }
        if let Some(due) = due {
            // Not part of the view: a pod is not sent again because it has outlived the older ones.
            let oldest =
                due.application.as_ref().and_then(|(id, _)| self.applications.oldest_pod(id));
            self.allocations.send(*key, &info.pod, due, oldest == Some(*key), out);
        }
    }

    pub fn release(&mut self, info: &PodInfo, has_left: bool, out: &mut Outbox) {
        self.allocations.release(
            (info.key, &info.pod.uid),
            has_left,
            self.nodes.removals(),
            self.quirks,
            out,
        );
    }

    /// Returns what the reply means for a pod, if anything.
    pub fn hear(
        &mut self,
        reply: Reply,
        from: Sources<'_>,
        out: &mut Outbox,
    ) -> Option<(Arc<PodInfo>, Input)> {
        let quirks = self.quirks;
        match reply {
            _ if !self.is_connected => {}
            Reply::NodeAccepted(node) => self.update_node(node, Some(Ok(())), from.cache, out),
            Reply::NodeRejected { node, reason } => {
                self.update_node(node, Some(Err(reason)), from.cache, out)
            }
            Reply::ApplicationAccepted(id) => self.applications.answered(id, Ok(()), quirks, out),
            Reply::ApplicationRejected { application: id, reason } => {
                self.applications.answered(id, Err(reason), quirks, out)
            }
            Reply::ApplicationUpdated { application, state } => {
                if matches!(state, ApplicationState::Completed | ApplicationState::Failed) {
                    self.applications.ended(&application, quirks, out);
                }
            }
            Reply::Warning(message) => out.warn(Text::message(message)),
            Reply::Spared { key, message } => {
                let (info, _) =
                    self.current(&key, from).filter(|(_, held)| held.application.is_some())?;
                out.announce(&info.pod, EventReason::Spared, Text::message(message));
            }
            Reply::Stuck { key, cause } => {
                return Some((self.current(&key, from)?.0, Input::Pending(cause)));
            }
            Reply::Placed { key, application, node } => {
                return self.placed(key, application, node, from, out);
            }
            Reply::Released(release) => return self.released(release, from, out),
            Reply::AllocationRejected { key, reason } => {
                return self.rejected(&key, &reason, from, out);
            }
        }
        None
    }

    /// The pod, if this is the key under which the engine should hold it now.
    fn current(
        &self,
        key: &AllocationKey,
        from: Sources<'_>,
    ) -> Option<(Arc<PodInfo>, &EngineView)> {
        let info =
            from.pods.find(&key.pod).filter(|it| self.allocations.key(it).as_ref() == Some(key))?;
        Some((info.clone(), self.allocations.held(info.key)?))
    }

    fn placed(
        &mut self,
        key: AllocationKey,
        application: ApplicationId,
        node: NodeName,
        from: Sources<'_>,
        out: &mut Outbox,
    ) -> Option<(Arc<PodInfo>, Input)> {
        let Some((info, held)) = self.current(&key, from) else {
            // Our release may have crossed it, and the engine can still have made the allocation.
            out.send(Request::Release(Release::stopped(key, Some(application))));
            return None;
        };
        match &held.place {
            Place::Wanted(_) => {
                if let Some(epoch) = self.nodes.epoch(&node, from.cache.cluster()) {
                    self.allocations.set_place(info.key, Place::On(node.clone(), epoch));
                }
                Some((info, Input::Placed(node)))
            }
            Place::On(sent, _) => (*sent != node).then(|| self.lost(info, out)),
        }
    }

    fn released(
        &mut self,
        release: Release,
        from: Sources<'_>,
        out: &mut Outbox,
    ) -> Option<(Arc<PodInfo>, Input)> {
        let is_replacement = release.termination == Termination::PlaceholderReplaced;
        match self.current(&release.key, from) {
            _ if release.termination == Termination::StoppedByShim => {}
            Some((info, held))
                if held.application.is_some() && (held.is_placeholder || !is_replacement) =>
            {
                return self.evict(&info, release, out);
            }
            _ if is_replacement && self.quirks.panics_at_stale_replacement => {
                note_unconfirmed(&release, self.quirks, out)
            }
            // A retired key, or a foreign pod. It is confirmed all the same, so that the engine lets go.
            _ => {
                out.send(Request::Release(Release { message: Text::default(), ..release.clone() }))
            }
        }
        let (info, _) = self.current(&release.key, from)?;
        Some(self.lost(info, out))
    }

    fn evict(
        &mut self,
        info: &PodInfo,
        release: Release,
        out: &mut Outbox,
    ) -> Option<(Arc<PodInfo>, Input)> {
        let (reason, unexplained) = match release.termination {
            Termination::Preempted => (EventReason::Preempted, "preempted by the engine"),
            _ => (EventReason::TimedOut, "timed out by the engine"),
        };
        let message = if release.message.is_empty() {
            unexplained.into()
        } else {
            Text::message(&release.message)
        };
        let victim = Victim {
            termination: release.termination,
            message,
            node_removals: self.nodes.removals(),
        };
        if let Some(earlier) = self.allocations.victim(info.key) {
            if victim.is_replaced() && !earlier.is_replaced() {
                note_unconfirmed(&release, self.quirks, out);
            }
            return None;
        }
        if !info.pod.terminating && !victim.is_replaced() {
            out.announce(&info.pod, reason, victim.message.clone());
        }
        self.allocations.add_victim(info.key, victim);
        // A placeholder that is released goes for good, whatever becomes of its key.
        let removal = info.pod.is_placeholder().then_some(RemovalReason::UnwantedPlaceholder);
        Some((info.with(info.pod.clone(), removal).into(), Input::Dropped(GIVEN_UP.into())))
    }

    fn rejected(
        &mut self,
        key: &AllocationKey,
        reason: &Text,
        from: Sources<'_>,
        out: &mut Outbox,
    ) -> Option<(Arc<PodInfo>, Input)> {
        let (info, held) = self.current(key, from)?;
        Some(match held.application.clone() {
            Some((id, epoch)) if reason.as_str().contains(UNKNOWN_APPLICATION) => {
                if self.applications.epoch(&id) == Some(epoch) {
                    self.applications.ended(&id, self.quirks, out);
                }
                (info, Input::Reconcile)
            }
            _ if info.phase.is_running() => {
                let (pod, reason) = (info.pod.reference(), Text::message(reason));
                out.warn(format_args!("the engine rejected the running pod {pod}: {reason}"));
                self.lost(info, out)
            }
            _ => (info, Input::Dropped(format!("the engine rejected the pod: {reason}").into())),
        })
    }

    /// The engine does not hold what it should under the pod's key.
    fn lost(&mut self, info: Arc<PodInfo>, out: &mut Outbox) -> (Arc<PodInfo>, Input) {
        self.release(&info, !info.phase.is_running(), out);
        if info.phase.is_running() {
            self.allocations.back_off(info.key, out);
        }
        (info, Input::Dropped(GIVEN_UP.into()))
    }

    /// What the engine should hold. Nothing is due before the engine has accepted the pod's node and application.
    fn due(
        &self,
        PodInfo { key, pod, .. }: &PodInfo,
        phase: &Phase,
        held: Option<&EngineView>,
        from: Sources<'_>,
    ) -> Option<EngineView> {
        let cluster = from.cache.cluster();
        let place = match phase {
            Phase::Asked { class, .. } => Place::Wanted(*class),
            _ => phase
                .node()
                .and_then(|it| Some(Place::On(it.clone(), self.nodes.epoch(it, cluster)?)))?,
        };
        let application = match pod.submission.as_ref().map(|own| &own.application) {
            None => None,
            Some(id) if let Some(epoch) = self.applications.epoch(id) => Some((id.clone(), epoch)),
            // It is held as foreign, since its node's room is taken all the same.
            Some(id) if phase.is_running() && self.applications.is_missing(id) => None,
            Some(_) => return None,
        };
        let resources = match &pod.request {
            model::Request::Exact(resources) => resources.clone(),
            model::Request::Unreadable { .. } => cluster.node(phase.node()?)?.allocatable.clone(),
        };
        let own = pod.submission.as_ref().filter(|_| application.is_some());
        let (task_group, is_placeholder) =
            own.map(|it| (it.task_group.clone(), it.is_placeholder)).unwrap_or_default();
        let gang = own.and_then(|own| match &own.application {
            id if is_placeholder => {
                from.gangs.reserving(id).map(|it| (format!("application {id}"), it.size()))
            }
            _ => from.pod_groups.reserving(pod).map(|(id, size)| (id.to_string(), size)),
        });
        // A pod that is leaving is not worth a new key, which would end its eviction.
        let is_leaving = pod.terminating || self.allocations.victim(*key).is_some();
        let allows_preemption = (held.filter(|_| is_leaving))
            .map_or_else(|| from.cache.policies().allow_preemption(pod), |it| it.allows_preemption);
        // Nor is a placed pod sent again because its gang has been satisfied.
        let gang = match held.filter(|held| held.place == place && phase.node().is_some()) {
            Some(held) if gang.is_none() || is_leaving => held.gang.clone(),
            _ => gang.map(|(name, size)| GangRef { name: name.into(), size }),
        };
        let view = EngineView {
            application,
            place,
            resources,
            allows_preemption,
            gang,
            task_group,
            is_placeholder,
        };
        Some(view).filter(|view| !view.resources.is_zero())
    }
}
