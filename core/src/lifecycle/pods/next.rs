//! The pod's state machine, all of it. It changes nothing, so a test can call it with any phase, input and facts.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::bind::Bind::{self, Assigned, InLine, Pausing, Reading, Sent};
use super::bind::{Ticket, UnknownOutcome};
use super::devices::{AssumedDevices, DeviceWait};
use super::phase::BlockReason::{self, *};
use super::phase::Phase::{self, *};
use super::prebind::PendingVolumes;
use super::prebind::WriteProgress::{AllWritten, ToWrite, Writing};
use crate::effect::VolumeWrite;
use crate::event::{BindOutcome, ReadOutcome, WriteOutcome};
use crate::fit::{Cluster, DeviceFilterReason, DevicePlan, FilterReason, PlanState};
use crate::lifecycle::work::{Backoff, Serial};
use crate::model::{Instant, NodeName, Pod, Request, Resources, Text};
use crate::si::{FitClass, PendingReason};
use Input::*;

/// A [`Serial`] is that of the request to be sent, or of the one that is answered.
#[derive(Clone)]
pub enum Input {
    /// The pod, or anything around it, may have changed.
    Reconcile,
    /// This and the next three come from the engine.
    Placed(NodeName),
    Pending(PendingReason),
    Dropped(Text),
    /// The room that it held for its gang has gone to another pod.
    GaveWay,
    /// Its gang has enough room, but the filters have come to object to its own.
    Unfit(FilterReason),
    /// It is first in line. The filters have just been run again, and may now object.
    BindTurn(Serial, Option<FilterReason>),
    BindAnswered(Serial, BindOutcome),
    ReadAnswered(Serial, ReadOutcome),
    VolumeTurn(Serial, Option<FilterReason>),
    VolumeAnswered(Serial, WriteOutcome),
    /// The API server has refused a write to one of its ResourceClaims.
    ClaimRefused(Text),
}

/// All that a transition may know, beyond the pod and its phase.
pub trait Facts {
    fn now(&self) -> Instant;
    fn cluster(&self) -> &Cluster;
    /// Whether the engine has accepted the node that now bears this name.
    fn is_accepted(&self, node: &NodeName) -> bool;
    /// Whether the engine holds exactly what it should for the pod in this phase.
    fn is_sent(&self, phase: &Phase) -> bool;
    /// Whether this keeps the pod from being asked for. It is asked of `Queue` and the reasons after it.
    fn is_blocked_by(&self, reason: BlockReason) -> bool;
    /// Whether its gang has no placeholders, and still has too few pods with a node.
    fn awaits_permit(&self) -> bool;
    /// Whether the engine has released it.
    fn is_victim(&self) -> bool;
    fn devices(&self) -> &AssumedDevices;
    fn next_ticket(&self) -> Ticket;
    fn next_backoff(&self) -> Duration;
}

/// What the table of pods has to do, as it stores the new phase.
pub enum Action {
    TakeTicket,
    /// With the reason, for the pod's condition.
    BackOff(Text),
    Bind(NodeName),
    ReadPod,
    WriteVolume(Arc<VolumeWrite>),
    AssumeDevices(Arc<DevicePlan>),
    /// Sets [`AssumedDevices::size`].
    AskForDevices(Option<Arc<Resources>>),
    /// Sets [`AssumedDevices::asks_itself`].
    AskForSharedClaims,
}

pub type Actions = SmallVec<[Action; 1]>;
pub type Next = (Phase, Actions);

/// First the input moves the pod. Then the pod and the facts as they are now have the last word.
///
/// `None` if the input means nothing in this phase, as a late answer does.
pub fn next(pod: &Pod, phase: &Phase, input: Input, facts: &impl Facts) -> Option<Next> {
    let (now, devices) = (facts.now(), facts.devices().plan.clone());
    let mut this = Transition { pod, facts, devices, actions: Actions::new() };
    let binding = |bind| Some(Binding(phase.class()?, phase.node()?.clone(), bind));
    let prebind = |write| Some(PreBind(phase.class()?, phase.volumes()?.clone(), write));

    let moved = match (phase, input) {
        (_, Reconcile) => phase.clone(),
        (_, BindAnswered(serial, _) | ReadAnswered(serial, _) | VolumeAnswered(serial, _))
            if !phase.awaits(serial) =>
        {
            return None;
        }

        (Asked(class, _), Placed(node)) => match facts.cluster().objection(pod, *class, &node) {
            Some(objection) => this.unfit(&node, objection),
            None if !facts.is_accepted(&node) => this.unfit(&node, "the node has been replaced"),
            None if pod.needs_resource_claims() => this.assume_devices(*class, node),
            None => this.assume(*class, node),
        },
        (Asked(..), Pending(PendingReason::Nodes)) if facts.devices().size.is_some() => {
            this.give_up("the devices that were chosen for it are not to be had")
        }
        (Asked(class, _), Pending(reason)) => Asked(*class, Some(reason)),
        (WaitingOnPermit(class, _), GaveWay) => Asked(*class, None),
        (WaitingOnPermit(_, node), Unfit(why)) => this.unfit(node, why),
        (_, Dropped(_)) if phase.is_running() => phase.clone(),
        (_, Dropped(why)) if phase.class().is_some() => this.give_up(why),

        (PreBind(.., ToWrite(_)), VolumeTurn(_, Some(why))) => this.unfit(phase.node()?, why),
        (PreBind(_, volumes, ToWrite(index)), VolumeTurn(serial, None)) => {
            this.actions.push(Action::WriteVolume(volumes.write(*index)?.into()));
            prebind(Writing(*index, serial))?
        }
        // Whatever the answer, the watch may have shown the write already: ours, or that of a pod with the same claim.
        (PreBind(_, volumes, Writing(index, _)), VolumeAnswered(_, WriteOutcome::Failed(why)))
            if volumes.first_unwritten(*index, facts.cluster()) == Some(*index) =>
        {
            this.give_up(format_args!("the volume write failed: {why}"))
        }
        (PreBind(.., Writing(index, _)), VolumeAnswered(..)) => prebind(ToWrite(index + 1))?,

        (Allocating(..), ClaimRefused(why)) => this.bind_failed(phase, why)?,

        (Assumed(_, node, _), BindTurn(_, Some(why))) => this.unfit(node, why),
        (Assumed(_, node, _), BindTurn(serial, None)) => binding(this.bind(node, serial, None))?,
        (Binding(.., InLine(earlier, _)), BindTurn(serial, _)) if earlier.readable_at <= now => {
            this.actions.push(Action::ReadPod);
            binding(Reading(serial, earlier.clone()))?
        }
        (Binding(_, node, InLine(earlier, _)), BindTurn(serial, None)) if this.is_wanted() => {
            binding(this.bind(node, serial, Some(earlier.clone())))?
        }
        (Binding(.., InLine(earlier, _)), BindTurn(..)) => {
            binding(Pausing(earlier.clone(), earlier.readable_at))?
        }
        (Binding(.., Sent(_, earlier)), BindAnswered(_, outcome)) => match outcome {
            BindOutcome::Assigned => binding(Assigned)?,
            // This refusal says nothing about the earlier attempt.
            BindOutcome::Refused(_) if let Some(earlier) = earlier => binding(earlier.pause(now))?,
            BindOutcome::Refused(why) => {
                this.bind_failed(phase, format_args!("the bind was refused: {why}"))?
            }
            BindOutcome::Unknown(why) => {
                binding(UnknownOutcome::after(earlier.as_ref(), now, why).pause(now))?
            }
        },
        (Binding(.., Reading(_, earlier)), ReadAnswered(_, outcome)) => match outcome {
            ReadOutcome::Assigned => binding(Assigned)?,
            ReadOutcome::Failed(_) => binding(earlier.pause(now))?,
            ReadOutcome::Unassigned | ReadOutcome::Gone => {
                this.bind_failed(phase, format_args!("the bind failed: {}", earlier.cause))?
            }
        },
        _ => return None,
    };
    Some((this.reconcile(moved), this.actions))
}

/// What one call of [`next`] reads, and the actions that it has collected.
struct Transition<'a, F> {
    pod: &'a Pod,
    facts: &'a F,
    /// Those that are assumed for the pod, or have just been.
    devices: Option<Arc<DevicePlan>>,
    actions: Actions,
}

impl<F: Facts> Transition<'_, F> {
    /// The first row that applies decides.
    fn reconcile(&mut self, phase: Phase) -> Phase {
        let (pod, cluster, now) = (self.pod, self.facts.cluster(), self.facts.now());
        match (phase, &pod.node, &pod.submission) {
            // This comes first, so a terminated orphan is never adopted.
            _ if pod.has_ended() => Ended,
            (_, Some(node), _) if cluster.node(node).is_some() => Bound(node.clone()),
            (_, Some(node), _) => Orphan(node.clone()),
            // A bind may land whatever else has changed, so the pod keeps its room.
            (Binding(_, node, Pausing(earlier, until)), ..) if until <= now => {
                Binding(cluster.class_of(pod), node, InLine(earlier, self.ticket()))
            }
            (Binding(_, node, bind), ..) => Binding(cluster.class_of(pod), node, bind),
            (PreBind(_, volumes, _), ..) if let Some(why) = volumes.failure(pod, cluster, now) => {
                let waiting = self.back_off(why);
                self.reconcile(waiting)
            }
            // A foreign pod without a node is stored only while it is nominated.
            (.., None) => pod.nominated_node.clone().map_or(Ended, Nominated),
            (.., Some(own)) if !own.gates.is_empty() => Gated,
            (phase, ..) if let Some(reason) = self.block_reason(&phase) => Waiting(reason),
            (phase, ..) => self.advance(phase),
        }
    }

    fn block_reason(&self, phase: &Phase) -> Option<BlockReason> {
        let Self { pod, facts, .. } = self;
        let first_of = |all: &[_]| all.iter().copied().find(|it| facts.is_blocked_by(*it));
        let is_ineligible = pod.submission.as_ref().is_some_and(|own| own.obstacle.is_some())
            || matches!(pod.request, Request::Unreadable { .. });
        match phase {
            _ if facts.is_blocked_by(Removal) => Some(Removal),
            _ if is_ineligible => Some(Ineligible),
            _ if !facts.cluster().namespaces().contains_key(&pod.namespace) => Some(Namespace),
            Waiting(BackOff(until)) if *until > facts.now() => Some(BackOff(*until)),
            // A pod that has assumed volumes is judged by how those fare.
            PreBind(..) => first_of(&[Queue, Application, Recovery, Gang, PodGroup]),
            // And so is one that has assumed devices.
            _ if phase.node().is_some() => {
                first_of(&[Queue, Application, Recovery, Storage, Gang, PodGroup])
            }
            _ => first_of(&[Queue, Application, Recovery, Storage, Devices, Gang, PodGroup]),
        }
    }

    /// For a pod that nothing blocks.
    fn advance(&mut self, phase: Phase) -> Phase {
        let cluster = self.facts.cluster();
        let class = cluster.class_of(self.pod);
        let kept = match phase {
            Asked(_, reason) => Asked(class, reason),
            BindBackOff(_, node, until) if until > self.facts.now() => {
                BindBackOff(class, node, until)
            }
            WaitingOnPermit(_, node) | BindBackOff(_, node, _) => self.assume(class, node),
            PreBind(_, volumes, _) if volumes.is_done(cluster) => {
                self.allocate(class, volumes.plan.node, None)
            }
            PreBind(_, volumes, ToWrite(index)) => {
                let write = volumes.first_unwritten(index, cluster).map_or(AllWritten, ToWrite);
                PreBind(class, volumes, write)
            }
            PreBind(_, volumes, write) => PreBind(class, volumes, write),
            Allocating(_, node, wait) => self.allocate(class, node, Some(wait)),
            Assumed(_, node, ticket) => Assumed(class, node, ticket),
            _ => return Asked(class, None),
        };
        // A placement or a reason holds only for the very pod, node and application that the engine had in mind.
        if matches!(kept, Waiting(BackOff(_))) || self.facts.is_sent(&kept) {
            kept
        } else {
            Asked(class, None)
        }
    }

    /// The phase of a pod that has a node, and fits there.
    fn assume(&mut self, class: FitClass, node: NodeName) -> Phase {
        if self.facts.awaits_permit() {
            WaitingOnPermit(class, node)
        } else if self.facts.is_blocked_by(Storage) {
            // A list may have started since the engine was asked.
            Waiting(Storage)
        } else if let Some(plan) = self.facts.cluster().plan(self.pod, &node) {
            // Another pod with the same claim may have made the first writes.
            let volumes = PendingVolumes::new(plan, self.facts.now());
            let write =
                volumes.first_unwritten(0, self.facts.cluster()).map_or(AllWritten, ToWrite);
            PreBind(class, volumes, write)
        } else {
            self.allocate(class, node, None)
        }
    }

    /// The same for a pod with ResourceClaims, when the engine has just placed it.
    fn assume_devices(&mut self, class: FitClass, node: NodeName) -> Phase {
        let (cluster, assumed) = (self.facts.cluster(), self.facts.devices());
        if self.facts.is_blocked_by(Devices) {
            return Waiting(Devices);
        }
        match cluster.plan_devices(self.pod, &node, assumed.resources(self.pod, cluster)) {
            None => self.unfit(&node, DeviceFilterReason::NoDevices),
            Some(plan) if plan.taken.fits_in(&plan.asked) => {
                self.actions.push(Action::AssumeDevices(self.devices.insert(plan.into()).clone()));
                self.assume(class, node)
            }
            // It only ever asks for more, so this has an end.
            Some(DevicePlan { taken, .. })
                if assumed.size.as_ref().is_none_or(|it| it.fits_in(&taken)) =>
            {
                self.actions.push(Action::AskForDevices(Some(taken.into())));
                Asked(class, None)
            }
            Some(_) => self.unfit(&node, "it has other devices than the quota was checked for"),
        }
    }

    /// The last step before the line for binds.
    fn allocate(&mut self, class: FitClass, node: NodeName, wait: Option<DeviceWait>) -> Phase {
        let (now, cluster) = (self.facts.now(), self.facts.cluster());
        let state = self.devices.as_ref().map(|plan| cluster.state_of(plan, self.pod, &node));
        let wait = wait.unwrap_or_else(|| DeviceWait::new(now));
        match state {
            None | Some(PlanState::Written) => Assumed(class, node, self.ticket()),
            Some(PlanState::Failed(why)) => self.back_off(why),
            Some(PlanState::Uncounted) => {
                self.actions.push(Action::AskForSharedClaims);
                self.give_up("it has to get the quota for a resourceclaim that its gang shares")
            }
            Some(_) if wait.until <= now => {
                self.give_up("its resourceclaims were not written in 10 minutes")
            }
            Some(state) => Allocating(
                class,
                node,
                DeviceWait { awaits_release: state == PlanState::AwaitsRelease, ..wait },
            ),
        }
    }

    fn is_wanted(&self) -> bool {
        !self.facts.is_victim() && !self.facts.is_blocked_by(Removal)
    }

    fn ticket(&mut self) -> Ticket {
        self.actions.push(Action::TakeTicket);
        self.facts.next_ticket()
    }

    fn bind(&mut self, node: &NodeName, serial: Serial, earlier: Option<UnknownOutcome>) -> Bind {
        self.actions.push(Action::Bind(node.clone()));
        Sent(serial, earlier)
    }

    fn unfit(&mut self, node: &NodeName, why: impl Display) -> Phase {
        self.give_up(format_args!("node {node} was chosen, but does not fit: {why}"))
    }

    /// A gang must not run by half, so a member keeps its room until its binds have failed for about a minute.
    fn bind_failed(&mut self, phase: &Phase, why: impl Display) -> Option<Phase> {
        let keeps_room = self.pod.is_in_gang() && self.facts.next_backoff() < Backoff::LONGEST;
        Some(match self.give_up(why) {
            Waiting(BackOff(until)) if keeps_room && self.is_wanted() => {
                BindBackOff(phase.class()?, phase.node()?.clone(), until)
            }
            waiting => waiting,
        })
    }

    fn give_up(&mut self, why: impl Display) -> Phase {
        self.back_off(Text::message(why))
    }

    fn back_off(&mut self, why: Text) -> Phase {
        self.actions.push(Action::BackOff(why));
        Waiting(BackOff(self.facts.now() + self.facts.next_backoff()))
    }
}
