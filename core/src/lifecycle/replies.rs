//! What the engine says. A reply may be late, repeated or wrong, so each is held against the present state.

use super::Lifecycle;
use super::phase::Phase;
use super::pods::{Entry, PodKey};
use super::telling::{Holding, Place};
use crate::effect::{Effect, EventReason};
use crate::model::{ApplicationId, NodeName, Text};
use crate::si::{
    AllocationKey, ApplicationState, PendingReason, Release, Reply, Request, Termination,
    UNKNOWN_APPLICATION,
};

impl Lifecycle {
    pub(super) fn hear(&mut self, reply: Reply) {
        if !self.told.connected {
            return;
        }
        match reply {
            Reply::NodeAccepted(node) => self.node_answered(&node, Ok(())),
            Reply::NodeRejected { node, reason } => self.node_answered(&node, Err(reason)),
            Reply::ApplicationAccepted(application) => {
                self.application_answered(&application, Ok(()))
            }
            Reply::ApplicationRejected { application, reason } => {
                self.application_answered(&application, Err(reason))
            }
            Reply::ApplicationUpdated {
                application,
                state: ApplicationState::Completed | ApplicationState::Failed,
            } => {
                self.application_ended(&application);
            }
            Reply::ApplicationUpdated { .. } => {}
            Reply::Warning(message) => self.outbox.push(Effect::Warn(Text::message(message))),
            Reply::Spared { key, message } => self.spared(&key, &message),
            Reply::Placed { key, application, node } => self.placed(key, application, node),
            Reply::Released(release) => self.released(release),
            Reply::AllocationRejected { key, reason } => self.rejected(&key, &reason),
            Reply::Stuck { key, cause } => self.stuck(&key, cause),
        }
    }

    /// The pod, if this is the key under which the engine should hold it now.
    fn current(&self, allocation: &AllocationKey) -> Option<(PodKey, Entry, Holding)> {
        let (key, entry) = self.pods.find(&allocation.pod)?;
        let telling =
            self.told.pods.get(&key).filter(|telling| telling.round == allocation.round)?;
        Some((key, entry.clone(), telling.held.as_deref()?.clone()))
    }

    fn placed(&mut self, allocation: AllocationKey, application: ApplicationId, node: NodeName) {
        let Some((key, entry, held)) = self.current(&allocation) else {
            // Our release may have crossed it, and Apache's core can still have made the allocation.
            return self.send(Request::Release(Release::stopped(allocation, Some(application))));
        };
        match (&entry.phase, &held.place) {
            (Phase::Asked { class, .. }, Place::Wanted(_)) => {
                match self.cluster.refusal(&entry.pod, *class, &node) {
                    None => self.assume(key, entry, held, node),
                    Some(refusal) => self.hand_back(key, entry, &node, refusal),
                }
            }
            (_, Place::On(told, _)) if *told == node => {}
            _ => self.lose_allocation(key, entry),
        }
    }

    fn assume(&mut self, key: PodKey, mut entry: Entry, held: Holding, node: NodeName) {
        let (Some(epoch), Some(class), Some(telling)) =
            (self.node_epoch(&node), entry.phase.class(), self.told.pods.get_mut(&key))
        else {
            return self.hand_back(key, entry, &node, "the node has been replaced");
        };
        telling.held = Some(Holding { place: Place::On(node.clone(), epoch), ..held }.into());
        entry.phase = self.gathered_phase(&entry.pod, class, node);
        self.settle(key, entry);
    }

    pub(super) fn hand_back(
        &mut self,
        key: PodKey,
        entry: Entry,
        node: &NodeName,
        why: impl std::fmt::Display,
    ) {
        self.back_off(
            key,
            entry,
            Text::message(format_args!("node {node} was chosen, but does not fit: {why}")),
        );
    }

    fn released(&mut self, release: Release) {
        let current = self.current(&release.key);
        if release.termination == Termination::PlaceholderReplaced {
            match current {
                Some((key, entry, Holding { is_placeholder: true, .. })) => {
                    if self.evictions.has(key) && !self.is_being_swapped(key) {
                        release.application.iter().for_each(|id| self.doubt_swap(id));
                    }
                    return self.start_eviction(key, entry, &release);
                }
                // A repeat, or one that our release has crossed. Confirming it would crash Apache's core.
                _ => release.application.iter().for_each(|id| self.doubt_swap(id)),
            }
        } else if matches!(release.termination, Termination::Timeout | Termination::Preempted) {
            if let Some((key, entry, Holding { application: Some(_), .. })) = current {
                return self.start_eviction(key, entry, &release);
            }
            // A retired key, or a foreign pod. It is confirmed all the same, so that the engine lets go.
            self.send(Request::Release(Release { message: Text::default(), ..release }));
        }
        if let Some((key, entry, _)) = current {
            self.lose_allocation(key, entry);
        }
    }

    fn spared(&mut self, allocation: &AllocationKey, message: &Text) {
        if let Some((_, entry, Holding { application: Some(_), .. })) = self.current(allocation) {
            let (pod, message) = (entry.pod.reference(), Text::message(message));
            self.outbox.push(Effect::Announce { pod, reason: EventReason::Spared, message });
        }
    }

    fn rejected(&mut self, allocation: &AllocationKey, reason: &Text) {
        let Some((key, entry, held)) = self.current(allocation) else { return };
        match held.application {
            Some((id, epoch)) if reason.as_str().contains(UNKNOWN_APPLICATION) => {
                if self.application_epoch(&id) == Some(epoch) {
                    self.application_ended(&id);
                }
                self.reconcile_pod(key);
            }
            _ if entry.phase.is_running() => {
                self.warn(format_args!(
                    "the engine rejected the running pod {}: {}",
                    entry.pod.reference(),
                    Text::message(reason)
                ));
                self.lose_allocation(key, entry);
            }
            _ => self.back_off(
                key,
                entry,
                Text::message(format_args!("the engine rejected the pod: {reason}")),
            ),
        }
    }

    /// The engine does not hold what it should under the pod's key.
    fn lose_allocation(&mut self, key: PodKey, entry: Entry) {
        self.retract(key, &entry.pod.uid);
        if entry.phase.is_running() {
            self.quieten(key);
            self.settle(key, entry);
        } else {
            self.give_up_unbound(key, entry);
        }
    }

    pub(super) fn give_up_unbound(&mut self, key: PodKey, entry: Entry) {
        self.back_off(key, entry, "the engine gave up the pod before it was bound".into());
    }

    fn stuck(&mut self, allocation: &AllocationKey, cause: PendingReason) {
        if let Some((key, mut entry, _)) = self.current(allocation)
            && let Phase::Asked { shortage, .. } = &mut entry.phase
        {
            *shortage = Some(cause);
            self.settle(key, entry);
        }
    }
}
