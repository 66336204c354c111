//! The binds that were sent and may have taken effect, and the checks on each new bind.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::record::{Record, is_live};
use super::{Invariant, Verdict, require};
use crate::effect::Effect;
use crate::event::BindOutcome::{Assigned, Refused, Unknown};
use crate::event::ReadOutcome::{Gone, Unassigned};
use crate::event::{Attempt, Event};
use crate::lifecycle::SchedulingState::Allocated;
use crate::model::{Constraints, Instant, NodeName, Pod, PodRef, PodUid};
use crate::scheduler::State;
use crate::si::Reply;

/// How long the API server works on a write.
const SERVER_LIMIT: Duration = Duration::from_secs(34);

#[derive(Clone, Default)]
pub(super) struct Binds(BTreeMap<PodUid, OpenBind>);

#[derive(Clone)]
struct OpenBind {
    node: NodeName,
    in_flight: Option<u64>,
    /// Set once some bind's outcome was unknown.
    may_land_until: Option<Instant>,
    /// A read of the pod that was sent after the last moment at which a bind could still take effect.
    deciding_read: Option<u64>,
}

impl Binds {
    pub fn node(&self, pod: &PodUid) -> Option<&NodeName> {
        self.0.get(pod).map(|bind| &bind.node)
    }

    pub fn note(&mut self, event: &Event, record: &Record) {
        let is_open = |uid: &PodUid| {
            record.pods.get(uid).is_some_and(|pod| is_live(pod) && pod.node.is_none())
        };
        match event {
            Event::PodSeen(_) | Event::PodGone(_) | Event::ListFinished(_) => {
                self.0.retain(|uid, _| is_open(uid))
            }
            Event::BindAnswered { attempt, outcome } => {
                let bind = self.0.get_mut(&attempt.pod);
                let Some(bind) = bind.filter(|it| it.in_flight == Some(attempt.serial)) else {
                    return;
                };
                bind.in_flight = None;
                match outcome {
                    Unknown(_) => bind.may_land_until = Some(record.now + SERVER_LIMIT),
                    Refused(_) if bind.may_land_until.is_none() => {
                        drop(self.0.remove(&attempt.pod))
                    }
                    Refused(_) | Assigned => {}
                }
            }
            Event::ReadAnswered {
                attempt: Attempt { pod, serial },
                outcome: Unassigned | Gone,
            } => {
                self.0.retain(|uid, bind| (uid, bind.deciding_read) != (pod, Some(*serial)));
            }
            _ => {}
        }
    }

    pub fn read(&mut self, attempt: &Attempt, record: &Record) {
        if let Some(bind) = self.0.get_mut(&attempt.pod) {
            let is_late_enough = bind.in_flight.is_none()
                && bind.may_land_until.is_none_or(|until| until <= record.now);
            bind.deciding_read = is_late_enough.then_some(attempt.serial);
        }
    }

    pub fn bind(
        &mut self,
        attempt: &Attempt,
        target: &PodRef,
        node: &NodeName,
        record: &Record,
        assumed: impl FnOnce() -> Vec<(Arc<Pod>, NodeName)>,
    ) -> Verdict {
        record.check_target(target)?;
        let Some(pod) = record.pods.get(&target.uid).filter(|_| attempt.pod == target.uid) else {
            let detail = format!("{target} is bound, though its UID {} is gone", target.uid);
            return Err((Invariant::WritesNameAUid, detail));
        };
        let lives = is_live(pod);
        require!(lives, TerminatedOrphanIsNeverAdopted, "{target} is bound, though it has ended");
        require!(pod.node.is_none(), CountedOnce, "{target} is bound, though it has a node");
        let is_held =
            pod.submission.as_ref().is_some_and(|it| !it.gates.is_empty() || it.obstacle.is_some());
        let earlier = self.0.get(&pod.uid);
        let may_bind = !is_held || earlier.is_some();
        require!(may_bind, EveryBindFits, "{target} is bound, though it is gated or unsupported");
        require!(
            earlier.is_none_or(|earlier| earlier.node == *node && earlier.in_flight.is_none()),
            UnknownIsNotFailed,
            "{target} is sent to {node} while an earlier bind may land"
        );

        super::volumes::check_bind(pod, record)?;
        super::devices::check_bind(pod, node, record)?;
        let Constraints { affinity, spread, volumes, .. } = pod.constraints.as_ref();
        let others_can_help = !affinity.is_empty() || !spread.is_empty() || !volumes.is_empty();
        let assumed = if others_can_help { assumed() } else { Vec::new() };
        let live = record.pods.values().filter(|other| is_live(other));
        let placed = live.filter_map(|other| {
            Some((other.as_ref(), other.node.as_ref().or_else(|| self.node(&other.uid))?))
        });
        let scene = record
            .scene(placed)
            .with_storage(record.storage.values().filter(|_| !volumes.is_empty()))
            .perhaps_with(assumed.iter().map(|(pod, node)| (pod.as_ref(), node)));
        let known = record.nodes.get(node);
        let why = known.map_or(Some("the node is not known"), |it| scene.objection(pod, it));
        if let Some(why) = why {
            let detail = format!("{target} is bound to {node}, despite {why}");
            return Err((Invariant::EveryBindFits, detail));
        }

        let may_land_until = earlier.and_then(|earlier| earlier.may_land_until);
        let (node, in_flight) = (node.clone(), Some(attempt.serial));
        let bind = OpenBind { node, in_flight, may_land_until, deciding_read: None };
        self.0.insert(pod.uid.clone(), bind);
        Ok(())
    }
}

/// The pods that may have been assumed on a node, with no bind sent, at some moment of the step.
pub(super) fn assumed(
    before: Option<&State>,
    event: &Event,
    after: &State,
    effects: &[Effect],
    record: &Record,
) -> Vec<(Arc<Pod>, NodeName)> {
    let mut assumed = BTreeMap::new();
    for (pod, phase) in before.into_iter().chain([after]).flat_map(State::standings) {
        if let Allocated(node) = phase {
            assumed.insert(&pod.uid, node);
        }
    }
    // A gang is placed in one order and bound in another.
    for effect in effects {
        if let Effect::Bind { pod, node, .. } = effect {
            assumed.entry(&pod.uid).or_insert(node.clone());
        }
    }
    if let Event::EngineReplied(Reply::Placed { key, node, .. }) = event {
        assumed.entry(&key.pod).or_insert(node.clone());
    }
    let assumed = assumed.into_iter();
    assumed.filter_map(|(uid, node)| Some((record.pods.get(uid)?.clone(), node))).collect()
}
