//! Binds that were sent and may have landed, and the judgement of each new one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::record::{Record, is_live};
use super::reference::Scene;
use super::{Verdict, require};
use crate::effect::Effect;
use crate::event::{Attempt, BindOutcome, Event, ReadOutcome};
use crate::lifecycle::SchedulingState;
use crate::model::{Instant, NodeName, Pod, PodRef, PodUid};
use crate::scheduler::State;
use crate::si::Reply;

/// How long the API server works on a write.
const SERVER_LIMIT: Duration = Duration::from_secs(34);

#[derive(Clone, Default)]
pub(super) struct Claims(BTreeMap<PodUid, Claim>);

#[derive(Clone)]
struct Claim {
    node: NodeName,
    bind_in_flight: Option<u64>,
    /// Set once some bind's outcome was unknown.
    may_land_until: Option<Instant>,
    /// A read that was sent late enough to be believed.
    settling_read: Option<u64>,
}

impl Claims {
    pub fn node(&self, pod: &PodUid) -> Option<&NodeName> {
        self.0.get(pod).map(|claim| &claim.node)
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
                let Some(claim) = self
                    .0
                    .get_mut(&attempt.pod)
                    .filter(|claim| claim.bind_in_flight == Some(attempt.serial))
                else {
                    return;
                };
                claim.bind_in_flight = None;
                match outcome {
                    BindOutcome::Unknown(_) => {
                        claim.may_land_until = Some(record.now + SERVER_LIMIT)
                    }
                    BindOutcome::Refused(_) if claim.may_land_until.is_none() => {
                        drop(self.0.remove(&attempt.pod))
                    }
                    BindOutcome::Refused(_) | BindOutcome::Assigned => {}
                }
            }
            Event::ReadAnswered {
                attempt,
                outcome: ReadOutcome::Unassigned | ReadOutcome::Gone,
            } => {
                self.0.retain(|uid, claim| {
                    (uid, claim.settling_read) != (&attempt.pod, Some(attempt.serial))
                });
            }
            _ => {}
        }
    }

    pub fn read(&mut self, attempt: &Attempt, record: &Record) {
        if let Some(claim) = self.0.get_mut(&attempt.pod) {
            let is_late_enough = claim.bind_in_flight.is_none()
                && claim.may_land_until.is_none_or(|until| until <= record.now);
            claim.settling_read = is_late_enough.then_some(attempt.serial);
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
            return Err((
                super::Invariant::WritesNameAUid,
                format!("{target} is bound, though its UID {} is gone", target.uid),
            ));
        };
        require!(
            is_live(pod),
            TerminatedOrphanIsNeverAdopted,
            "{target} is bound, though it has ended"
        );
        require!(pod.node.is_none(), CountedOnce, "{target} is bound, though it has a node");
        let is_held =
            pod.submission.as_ref().is_some_and(|it| !it.gates.is_empty() || it.obstacle.is_some());
        require!(
            !is_held || self.0.contains_key(&pod.uid),
            EveryBindFits,
            "{target} is bound, though it is gated or unsupported"
        );
        let earlier = self.0.get(&pod.uid).cloned();
        let clash = earlier
            .as_ref()
            .filter(|earlier| earlier.node != *node || earlier.bind_in_flight.is_some());
        require!(
            clash.is_none(),
            UnknownIsNotFailed,
            "{target} is sent to {node} while an earlier bind may land"
        );

        super::volumes::check_bind(pod, record)?;
        let cares_for_company = !pod.constraints.affinity.is_empty()
            || !pod.constraints.spread.is_empty()
            || !pod.constraints.volumes.is_empty();
        let assumed = if cares_for_company { assumed() } else { Vec::new() };
        let live = record.pods.values().filter(|other| is_live(other));
        let placed = live.filter_map(|other| {
            Some((other.as_ref(), other.node.as_ref().or_else(|| self.node(&other.uid))?))
        });
        let scene = Scene::new(
            record.nodes.values().map(Arc::as_ref),
            record.namespaces.values().map(Arc::as_ref),
            placed,
        )
        .with_storage(record.storage.values().filter(|_| !pod.constraints.volumes.is_empty()))
        .perhaps_with(assumed.iter().map(|(pod, node)| (pod.as_ref(), node)));
        let objection = record
            .nodes
            .get(node)
            .map_or(Some("the node is not known"), |node| scene.objection(pod, node));
        require!(
            objection.is_none(),
            EveryBindFits,
            "{target} is bound to {node}, despite {}",
            objection.unwrap_or_default()
        );

        let may_land_until = earlier.and_then(|earlier| earlier.may_land_until);
        self.0.insert(
            pod.uid.clone(),
            Claim {
                node: node.clone(),
                bind_in_flight: Some(attempt.serial),
                may_land_until,
                settling_read: None,
            },
        );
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
    let standings = before.into_iter().chain([after]).flat_map(State::standings);
    let mut assumed: BTreeMap<_, _> = standings
        .filter_map(|(pod, standing)| {
            if let SchedulingState::Allocated(node) = standing {
                Some((&pod.uid, node))
            } else {
                None
            }
        })
        .collect();
    // A gang is placed in one order and bound in another.
    for effect in effects {
        if let Effect::Bind { pod, node, .. } = effect {
            assumed.entry(&pod.uid).or_insert(node.clone());
        }
    }
    if let Event::EngineReplied(Reply::Placed { key, node, .. }) = event {
        assumed.entry(&key.pod).or_insert(node.clone());
    }
    assumed
        .into_iter()
        .filter_map(|(uid, node)| Some((record.pods.get(uid)?.clone(), node)))
        .collect()
}
