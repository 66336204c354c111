//! Notices the situations that show in the events. Nothing here passes judgement.

use std::collections::{BTreeMap, BTreeSet};

use alicorn_core::model::{Node, NodeName, NodeUid, Pod, PodUid};
use alicorn_core::si::{Reply, Termination};
use alicorn_core::{Event, Kind, ReadOutcome, SchedulingState};

use super::World;
use crate::journal::Situation;

#[derive(Default)]
pub(super) struct Witness {
    nodes: BTreeMap<NodeName, NodeUid>,
    /// The nodes for which an orphan ended without seeing them.
    missed: BTreeSet<NodeName>,
    /// The known pods that the present list has not mentioned.
    unlisted: BTreeSet<PodUid>,
    /// The pods whose eviction has begun.
    pub victims: BTreeSet<PodUid>,
}

impl World {
    /// Call this before the scheduler has the event.
    pub(super) fn witness_event(&mut self, event: &Event) {
        match event {
            Event::Tick(now) if self.process.clock == Some(*now) => {
                let is_due = self.process.state.wake_at().is_some_and(|at| at <= *now);
                self.journal.reach_if(is_due && self.setup.limits.is_some(), Situation::StepYields);
            }
            Event::PodSeen(pod) => self.witness_pod(pod),
            Event::PodGone(uid) => self.witness_end(uid),
            Event::NodeSeen(node) => self.witness_node(node),
            Event::NodeGone { name, .. } => {
                self.process.witness.nodes.remove(name);
                self.journal.reach_if(self.is_binding(Some(name)), Situation::NodeGoesMidBind);
                self.journal.reach_if(self.is_evicting(Some(name)), Situation::NodeGoesMidEviction);
            }
            Event::ListStarted(Kind::Pods) => {
                let known = self.process.state.standings().map(|(pod, _)| pod.uid.clone());
                self.process.witness.unlisted = known.collect();
            }
            Event::ListFinished(Kind::Pods) => {
                let reveals = !self.process.witness.unlisted.is_empty();
                self.journal.reach_if(reveals, Situation::ListRevealsADeletion);
            }
            Event::BindAnswered { .. } => {
                let waits = self.any(|_, phase| matches!(phase, SchedulingState::Allocated(_)));
                self.journal.reach_if(waits, Situation::BindWaitsForTheWindow);
            }
            Event::ReadAnswered { outcome: ReadOutcome::Unassigned, .. } => {
                self.journal.reach(Situation::ReadSettlesABindAsUnassigned);
            }
            Event::Follow => {
                self.journal.reach_if(self.is_binding(None), Situation::LeadIsLostMidBind)
            }
            Event::EngineLost => {
                self.journal.reach_if(self.is_evicting(None), Situation::EngineIsLostMidEviction);
                self.journal.reach_if(self.is_binding(None), Situation::EngineIsLostMidBind)
            }
            Event::Configured(_) => {
                let is_loaded = self.any(|_, phase| matches!(phase, SchedulingState::Asked));
                self.journal.reach_if(is_loaded, Situation::QueuesChangeUnderLoad);
            }
            Event::EngineReplied(reply) => self.witness_reply(reply),
            _ => {}
        }
    }

    pub(super) fn witness_crash(&mut self) {
        self.journal.reach_if(self.is_binding(None), Situation::CrashMidBind);
        self.journal.reach_if(self.is_preparing(|_, _| true), Situation::CrashWhileClaimsAreBound);
        let is_mixed = self.any(|_, phase| matches!(phase, SchedulingState::Asked))
            && self.any(|_, phase| matches!(phase, SchedulingState::Bound(_)));
        self.journal.reach_if(is_mixed, Situation::RestartWithRunningAndWaitingPods);
    }

    fn witness_pod(&mut self, new: &Pod) {
        let is_recovered =
            new.saved.as_ref().filter(|_| self.process.state.pod(&new.uid).is_none());
        self.journal.reach_if(
            is_recovered.is_some_and(|it| it.first_pod.is_some()),
            Situation::FirstPodIsRecovered,
        );
        self.journal.reach_if(
            is_recovered.is_some_and(|it| it.deadline.is_some()),
            Situation::DeadlineIsRecovered,
        );
        self.process.witness.unlisted.remove(&new.uid);
        let state = &self.process.state;
        let namesake = state
            .standings()
            .find(|(old, _)| old.name == new.name && old.namespace == new.namespace);
        let Some(old) = namesake.map(|(old, _)| old.clone()) else {
            let was_pending =
                || self.api.past_pods.iter().any(|it| it.uid == new.uid && it.node.is_none());
            let gains_node = new.submission.is_none() && new.node.is_some() && was_pending();
            return self.journal.reach_if(gains_node, Situation::ForeignPodGainsItsNodeInAnUpdate);
        };
        if old.uid != new.uid {
            self.journal.reach(Situation::PodIsReplacedInOneUpdate);
            let waits = self
                .any(|pod, it| pod.uid == old.uid && matches!(it, SchedulingState::Allocated(_)));
            self.journal.reach_if(waits, Situation::PodIsReplacedBeforeItsBindIsSent);
        } else if old.request != new.request {
            self.journal.reach_if(old.node.is_some(), Situation::RunningPodIsResized);
        }
        if old.uid != new.uid || new.finished {
            self.witness_end(&old.uid);
        }
    }

    fn witness_end(&mut self, uid: &PodUid) {
        match self.process.state.standings().find(|(pod, _)| pod.uid == *uid) {
            Some((_, SchedulingState::Orphan(node))) => {
                self.process.witness.missed.insert(node.clone());
            }
            Some((_, SchedulingState::Binding(_))) => self.journal.reach(Situation::PodEndsMidBind),
            _ => {}
        }
    }

    fn witness_node(&mut self, node: &Node) {
        let old = self.process.witness.nodes.insert(node.name.clone(), node.uid.clone());
        if old.is_some_and(|old| old != node.uid) {
            self.journal.reach(Situation::NodeIsReplacedInOneUpdate);
            self.journal
                .reach_if(self.is_binding(Some(&node.name)), Situation::NodeIsReplacedMidBind);
        }
        let was_missed = self.process.witness.missed.remove(&node.name);
        self.journal.reach_if(was_missed, Situation::OrphanEndsBeforeItsNodeAppears);
        let adopts =
            self.any(|_, it| matches!(it, SchedulingState::Orphan(name) if *name == node.name));
        self.journal.reach_if(adopts, Situation::OrphanIsAdopted);
    }

    fn witness_reply(&mut self, reply: &Reply) {
        match reply {
            Reply::Placed { key, node, .. } => {
                let lives =
                    self.any(|pod, it| pod.uid == key.pod && !matches!(it, SchedulingState::Ended));
                self.journal.reach_if(!lives, Situation::PlacementNamesAnEndedPod);
                let is_known = self.process.witness.nodes.contains_key(node);
                self.journal.reach_if(!is_known, Situation::PlacementNamesAMissingNode);
            }
            Reply::Released(release) if release.termination != Termination::StoppedByShim => {
                self.journal.reach(Situation::EngineStartsARelease);
                let mut standings = self.process.state.standings();
                let situation = match standings.find(|(pod, _)| pod.uid == release.key.pod) {
                    Some((_, SchedulingState::Allocated(_))) => Situation::VictimHasNoBindYet,
                    Some((_, SchedulingState::Binding(_))) => Situation::VictimIsMidBind,
                    Some((pod, _)) if pod.terminating => Situation::VictimIsTerminatingAlready,
                    _ => return,
                };
                self.journal.reach(situation);
            }
            _ => {}
        }
    }

    /// To this node, or to any.
    fn is_binding(&self, node: Option<&NodeName>) -> bool {
        self.any(
            |_, it| matches!(it, SchedulingState::Binding(name) if node.is_none_or(|node| node == name)),
        )
    }

    /// From this node, or from any.
    fn is_evicting(&self, node: Option<&NodeName>) -> bool {
        self.any(|pod, it| {
            self.process.witness.victims.contains(&pod.uid)
                && matches!(it, SchedulingState::Bound(name) if node.is_none_or(|node| node == name))
        })
    }

    fn any(&self, test: impl Fn(&Pod, &SchedulingState) -> bool) -> bool {
        self.process.state.standings().any(|(pod, phase)| test(pod, &phase))
    }
}
