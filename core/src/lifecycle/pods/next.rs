//! The pod's state machine, all of it. It changes nothing, so a test can call it with any phase, input and facts.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::bind::{Bind, Ticket, UnknownOutcome};
use super::phase::{BlockReason, Phase};
use super::prebind::{NextWrite, PreBind};
use crate::effect::VolumeWrite;
use crate::event::{BindOutcome, ReadOutcome, WriteOutcome};
use crate::fit::{Cluster, FilterReason};
use crate::model::{Instant, NodeName, Pod, Request, Text};
use crate::si::{FitClass, PendingReason};
use Phase::{Asked, Assumed, Binding, Waiting, WaitingOnPermit};

/// A `serial` is that of the request to be sent, or of the one that is answered.
#[derive(Clone)]
pub enum Input {
    /// The pod, or anything around it, may have changed.
    Reconcile,
    /// This and the next two come from the engine.
    Placed(NodeName),
    Pending(PendingReason),
    Dropped(Text),
    /// It is first in line. The filters have just been run again, and may now object.
    BindTurn {
        serial: u64,
        objection: Option<FilterReason>,
    },
    BindAnswered {
        serial: u64,
        outcome: BindOutcome,
    },
    ReadAnswered {
        serial: u64,
        outcome: ReadOutcome,
    },
    VolumeTurn {
        serial: u64,
        objection: Option<FilterReason>,
    },
    VolumeAnswered {
        serial: u64,
        outcome: WriteOutcome,
    },
}

/// All that a transition may know, beyond the pod and its phase.
pub trait Facts {
    fn now(&self) -> Instant;
    fn cluster(&self) -> &Cluster;
    /// Whether the engine has accepted the node that now bears this name.
    fn is_accepted(&self, node: &NodeName) -> bool;
    /// Whether the engine holds exactly what it should for the pod in this phase.
    fn is_sent(&self, phase: &Phase) -> bool;
    /// Whether this keeps the pod from being asked for. It is asked of `Application` and the reasons after it.
    fn is_blocked_by(&self, reason: BlockReason) -> bool;
    /// Whether its PodGroup still has too few pods with a node.
    fn awaits_permit(&self) -> bool;
    /// Whether the engine has released it.
    fn is_victim(&self) -> bool;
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
}

pub type Actions = SmallVec<[Action; 1]>;

/// `None` if the input means nothing in this phase, as a late answer does.
pub fn next(
    pod: &Pod,
    phase: &Phase,
    input: Input,
    facts: &impl Facts,
) -> Option<(Phase, Actions)> {
    let (now, cluster, mut actions) = (facts.now(), facts.cluster(), Actions::new());
    let binding =
        |bind| Some(Ok(Binding { class: phase.class()?, node: phase.node()?.clone(), bind }));
    let prebind = |write| {
        Some(Ok(Phase::PreBind { class: phase.class()?, volumes: phase.prebind()?.with(write) }))
    };
    let unfit = |node: &NodeName, why: &dyn Display| {
        Err(format!("node {node} was chosen, but does not fit: {why}"))
    };

    // First the input. An `Err` says why the pod gives up its place.
    let moved: Result<Phase, String> = match (phase, input) {
        (_, Input::Reconcile) => Ok(phase.clone()),

        (Asked { class, .. }, Input::Placed(node)) => match cluster.objection(pod, *class, &node) {
            Some(objection) => unfit(&node, &objection),
            None if !facts.is_accepted(&node) => unfit(&node, &"the node has been replaced"),
            None => Ok(placed(pod, *class, node, facts, &mut actions)),
        },
        (Asked { class, .. }, Input::Pending(reason)) => {
            Ok(Asked { class: *class, reason: Some(reason) })
        }
        (_, Input::Dropped(_)) if phase.is_running() => Ok(phase.clone()),
        (_, Input::Dropped(why)) if phase.class().is_some() => Err(why.to_string()),

        (Phase::PreBind { volumes, .. }, Input::VolumeTurn { serial, objection }) => {
            match (volumes.write, objection) {
                (NextWrite::InLine { .. }, Some(objection)) => {
                    unfit(&volumes.plan.node, &objection)
                }
                (NextWrite::InLine { index }, None) => {
                    actions.push(Action::WriteVolume(volumes.write(index)?.into()));
                    prebind(NextWrite::Sent { index, serial })?
                }
                _ => return None,
            }
        }
        (
            Phase::PreBind {
                volumes: it @ PreBind { write: NextWrite::Sent { index, serial: sent }, .. },
                ..
            },
            Input::VolumeAnswered { serial, outcome },
        ) if serial == *sent => match outcome {
            // Whatever the answer, the watch may have shown the write already: ours, or that of a pod with the same claim.
            WriteOutcome::Failed(cause) if it.first_unwritten(*index, cluster) == Some(*index) => {
                Err(format!("the volume write failed: {cause}"))
            }
            _ => prebind(NextWrite::InLine { index: index + 1 })?,
        },

        (Assumed { node, .. }, Input::BindTurn { objection: Some(it), .. }) => unfit(node, &it),
        (Assumed { node, .. }, Input::BindTurn { serial, objection: None }) => {
            actions.push(Action::Bind(node.clone()));
            binding(Bind::Sent { serial, earlier: None })?
        }
        (Binding { node, bind, .. }, input) => match (bind.clone(), input) {
            (Bind::InLine(earlier, _), Input::BindTurn { serial, objection }) => {
                let is_unwanted = facts.is_victim() || facts.is_blocked_by(BlockReason::Removal);
                let readable_at = earlier.readable_at;
                binding(if readable_at <= now {
                    actions.push(Action::ReadPod);
                    Bind::Reading { serial, earlier }
                } else if objection.is_some() || is_unwanted {
                    Bind::Pausing(earlier, readable_at)
                } else {
                    actions.push(Action::Bind(node.clone()));
                    Bind::Sent { serial, earlier: Some(earlier) }
                })?
            }
            (Bind::Sent { serial: sent, earlier }, Input::BindAnswered { serial, outcome })
                if serial == sent =>
            {
                match (outcome, earlier) {
                    (BindOutcome::Assigned, _) => binding(Bind::Assigned)?,
                    (BindOutcome::Refused(cause), None) => {
                        Err(format!("the bind was refused: {cause}"))
                    }
                    // This refusal says nothing about the earlier attempt.
                    (BindOutcome::Refused(_), Some(earlier)) => binding(earlier.pause(now))?,
                    (BindOutcome::Unknown(cause), earlier) => {
                        binding(UnknownOutcome::after(earlier.as_ref(), now, cause).pause(now))?
                    }
                }
            }
            (Bind::Reading { serial: sent, earlier }, Input::ReadAnswered { serial, outcome })
                if serial == sent =>
            {
                match outcome {
                    ReadOutcome::Assigned => binding(Bind::Assigned)?,
                    ReadOutcome::Failed(_) => binding(earlier.pause(now))?,
                    ReadOutcome::Unassigned | ReadOutcome::Gone => {
                        Err(format!("the bind failed: {}", earlier.cause))
                    }
                }
            }
            _ => return None,
        },
        _ => return None,
    };

    let unbound = moved.as_ref().ok().filter(|_| pod.node.is_none() && !pod.has_ended());
    let failure = unbound.and_then(|phase| phase.prebind()?.failure(pod, cluster, now));
    let moved = failure.map_or(moved.map_err(Text::message), Err).unwrap_or_else(|why| {
        actions.push(Action::BackOff(why));
        Waiting(BlockReason::BackOff { until: now + facts.next_backoff() })
    });
    // Then the pod and the facts as they are now, which have the last word.
    Some((reconciled(pod, moved, facts, &mut actions), actions))
}

fn reconciled(pod: &Pod, phase: Phase, facts: &impl Facts, actions: &mut Actions) -> Phase {
    let cluster = facts.cluster();
    match (phase, pod.node.clone(), &pod.submission) {
        // This comes first, so a terminated orphan is never adopted.
        _ if pod.has_ended() => Phase::Ended,
        (_, Some(node), _) if cluster.node(&node).is_some() => Phase::Bound { node },
        (_, Some(node), _) => Phase::Orphan { node },
        // A bind may land whatever else has changed, so the pod keeps its room.
        (Binding { node, bind, .. }, None, _) => {
            let bind = match bind {
                Bind::Pausing(earlier, until) if until <= facts.now() => {
                    Bind::InLine(earlier, ticket(facts, actions))
                }
                bind => bind,
            };
            Binding { class: cluster.class_of(pod), node, bind }
        }
        // A foreign pod without a node is never stored.
        (_, None, None) => Phase::Ended,
        (_, None, Some(own)) if !own.gates.is_empty() => Phase::Gated,
        (phase, ..) if let Some(reason) = block_reason(pod, &phase, facts) => Waiting(reason),
        (phase, ..) => {
            let class = cluster.class_of(pod);
            let kept = match phase {
                Asked { reason, .. } => Asked { class, reason },
                WaitingOnPermit { node, .. } => placed(pod, class, node, facts, actions),
                Phase::PreBind { volumes, .. } if volumes.is_done(cluster) => {
                    Assumed { class, node: volumes.plan.node, ticket: ticket(facts, actions) }
                }
                Phase::PreBind { mut volumes, .. } => {
                    if let NextWrite::InLine { index } = volumes.write {
                        let unwritten = volumes.first_unwritten(index, cluster);
                        volumes.write =
                            unwritten.map_or(NextWrite::None, |index| NextWrite::InLine { index });
                    }
                    Phase::PreBind { class, volumes }
                }
                Assumed { node, ticket, .. } => Assumed { class, node, ticket },
                _ => return Asked { class, reason: None },
            };
            // A placement or a reason holds only for the very pod, node and application that the engine had in mind.
            if facts.is_sent(&kept) { kept } else { Asked { class, reason: None } }
        }
    }
}

fn block_reason(pod: &Pod, phase: &Phase, facts: &impl Facts) -> Option<BlockReason> {
    use BlockReason::{
        Application, BackOff, Gang, Ineligible, Namespace, PodGroup, Recovery, Removal, Storage,
    };
    let is_ineligible = pod.submission.as_ref().is_some_and(|own| own.obstacle.is_some());
    match phase {
        _ if facts.is_blocked_by(Removal) => Some(Removal),
        _ if is_ineligible || matches!(pod.request, Request::Unreadable { .. }) => Some(Ineligible),
        _ if !facts.cluster().namespaces().contains_key(&pod.namespace) => Some(Namespace),
        Waiting(reason @ BackOff { until }) if *until > facts.now() => Some(*reason),
        // A pod that has assumed volumes is judged by how those fare.
        Phase::PreBind { .. } => {
            [Application, Recovery, Gang, PodGroup].into_iter().find(|it| facts.is_blocked_by(*it))
        }
        _ => [Application, Recovery, Storage, Gang, PodGroup]
            .into_iter()
            .find(|it| facts.is_blocked_by(*it)),
    }
}

/// The phase of a pod that has a node, and fits there.
fn placed(
    pod: &Pod,
    class: FitClass,
    node: NodeName,
    facts: &impl Facts,
    actions: &mut Actions,
) -> Phase {
    if facts.awaits_permit() {
        WaitingOnPermit { class, node }
    } else if facts.is_blocked_by(BlockReason::Storage) {
        // A list may have started since the engine was asked.
        Waiting(BlockReason::Storage)
    } else if let Some(plan) = facts.cluster().plan(pod, &node) {
        Phase::PreBind { class, volumes: PreBind::new(plan, facts.now()) }
    } else {
        Assumed { class, node, ticket: ticket(facts, actions) }
    }
}

fn ticket(facts: &impl Facts, actions: &mut Actions) -> Ticket {
    actions.push(Action::TakeTicket);
    facts.next_ticket()
}
