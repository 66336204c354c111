//! Notices the situations in which pods wait for their volumes. Nothing here passes judgement.

use alicorn_core::model::{NodeName, PodUid};
use alicorn_core::{BindOutcome, Event, SchedulingState, WaitReason};

use super::World;
use crate::journal::Situation;

impl World {
    /// Call this before the scheduler has the event.
    pub(super) fn witness_volumes(&mut self, event: &Event) {
        let (reached, situation) = match event {
            Event::PodGone(uid) => {
                (self.is_preparing(|pod, _| pod == uid), Situation::PodGoesWhileItsClaimsAreBound)
            }
            Event::NodeGone { name, .. } => {
                (self.is_preparing(|_, node| node == name), Situation::NodeGoesWhileClaimsAreBound)
            }
            Event::BindAnswered { attempt, outcome: BindOutcome::Refused(_) } => (
                self.api.marks.get(&attempt.pod) == Some(&WaitReason::BindingVolumes),
                Situation::BindIsRefusedAfterClaimsWereBound,
            ),
            _ => return,
        };
        self.journal.reach_if(reached, situation);
    }

    pub(super) fn is_preparing(&self, test: impl Fn(&PodUid, &NodeName) -> bool) -> bool {
        self.process.state.standings().any(|(pod, phase)| {
            self.api.marks.get(&pod.uid) == Some(&WaitReason::BindingVolumes)
                && matches!(&phase, SchedulingState::Allocated(node) if test(&pod.uid, node))
        })
    }
}
