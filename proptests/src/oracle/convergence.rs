//! Once faults stop, what the shim and the engine hold depends only on the cluster's objects.

use std::collections::BTreeMap;

use alicorn_core::SchedulingState;
use alicorn_core::invariants::Invariant::Convergence;
use alicorn_core::model::{NodeName, Pod, Resources};

use super::{Scene, has_room, is_live, size};
use crate::cluster::RECOVERY_QUEUE;
use crate::engines::{NodeAccount, is_within};
use crate::failure::{Verdict, demand};
use crate::journal::{Journal, Situation};

impl Scene<'_> {
    pub fn check_convergence(&self, journal: &mut Journal) -> Verdict {
        self.check_standings()?;
        self.check_nodes()?;
        self.check_allocations()?;
        self.check_queues()?;
        for uid in &self.ledger.victims {
            let is_leaving = self.pods().any(|pod| pod.uid == *uid && pod.terminating);
            demand!(is_leaving, Convergence, "the engine waits for {uid}, which is not leaving");
        }
        let gathers =
            self.state.standings().any(|(_, it)| matches!(it, SchedulingState::Allocated(_)));
        journal.reach_if(gathers, Situation::PodGroupGathers);
        let none = Resources::default();
        let is_over =
            self.nodes().any(|node| !has_room(&self.charge(node), &none, &node.allocatable));
        journal.reach_if(is_over, Situation::NodeIsOvercommitted);
        let recovers =
            self.ledger.applications.values().any(|(queue, _)| queue.as_str() == RECOVERY_QUEUE);
        journal.reach_if(recovers, Situation::ApplicationIsInTheRecoveryQueue);
        Ok(())
    }

    fn check_standings(&self) -> Verdict {
        for (known, phase) in self.state.standings() {
            let actual = self.pods().find(|pod| pod.uid == known.uid);
            demand!(
                actual == Some(known),
                Convergence,
                "{} is known as {known:?}, but is {actual:?}",
                known.uid
            );
            demand!(
                self.befits(known, &phase),
                Convergence,
                "{} has come to rest as {phase:?}",
                known.uid
            );
        }
        for pod in self
            .pods()
            .filter(|pod| is_live(pod) && (pod.submission.is_some() || pod.node.is_some()))
        {
            let count = self.state.standings().filter(|(known, _)| known.uid == pod.uid).count();
            demand!(count == 1, Convergence, "the scheduler knows {} {count} times", pod.uid);
        }
        Ok(())
    }

    fn befits(&self, pod: &Pod, phase: &SchedulingState) -> bool {
        let exists = |name: &NodeName| self.nodes().any(|node| node.name == *name);
        let is_gated =
            pod.submission.as_ref().is_some_and(|submission| !submission.gates.is_empty());
        match (&pod.node, phase) {
            _ if !is_live(pod) => matches!(phase, SchedulingState::Ended),
            (Some(name), SchedulingState::Bound(node)) => name == node && exists(name),
            (Some(name), SchedulingState::Orphan(node)) => name == node && !exists(name),
            (None, SchedulingState::Gated) => is_gated,
            (None, SchedulingState::Allocated(node)) => exists(node) && self.awaits_permit(pod),
            (None, SchedulingState::Waiting) => !is_gated,
            (None, SchedulingState::Asked) => !is_gated && pod.submission.is_some(),
            _ => false,
        }
    }

    fn check_nodes(&self) -> Verdict {
        let expected: BTreeMap<_, _> =
            self.nodes().map(|node| (node.name.clone(), self.charge(node))).collect();
        let charges = self.state.charges();
        demand!(
            charges == expected,
            Convergence,
            "the scheduler charges {charges:?}, not {expected:?}"
        );

        let accounts = self.nodes().map(|node| {
            let (capacity, used) = (node.allocatable.clone(), self.charge(node));
            (node.name.clone(), NodeAccount { capacity, used, is_open: !node.cordoned })
        });
        let (expected, held) = (accounts.collect::<BTreeMap<_, _>>(), &self.ledger.nodes);
        demand!(*held == expected, Convergence, "the engine holds {held:?}, not {expected:?}");
        Ok(())
    }

    /// Each running pod is one allocation, in its own application, and each pod that was asked for is one ask.
    fn check_allocations(&self) -> Verdict {
        let mut expected = Vec::new();
        for node in self.nodes() {
            expected.extend(self.running_on(node).map(|(pod, size)| {
                (&pod.uid, &node.name, pod.submission.as_ref().map(|it| &it.application), size)
            }));
        }
        let residents = self.ledger.residents.iter();
        let mut held: Vec<_> = residents
            .map(|(node, it)| (&it.key.pod, node, it.application.as_ref(), it.resources.clone()))
            .collect();
        expected.sort();
        held.sort();
        demand!(
            held == expected,
            Convergence,
            "the engine's allocations are {held:?}, not {expected:?}"
        );

        let asked =
            self.state.standings().filter(|(_, phase)| matches!(phase, SchedulingState::Asked));
        let mut expected: Vec<_> = asked.map(|(pod, _)| &pod.uid).collect();
        let mut held: Vec<_> = self.ledger.asks.iter().collect();
        expected.sort();
        held.sort();
        demand!(held == expected, Convergence, "the engine's asks are {held:?}, not {expected:?}");
        Ok(())
    }

    fn check_queues(&self) -> Verdict {
        for queue in &self.ledger.queues {
            let path = queue.path.as_str();
            let (held, expected) = (&queue.allocated, self.ledger.usage(path));
            demand!(*held == expected, Convergence, "{path} is charged {held:?}, not {expected:?}");

            let mut expected = Resources::default();
            for (pod, submission) in
                self.pending().filter(|(pod, _)| self.ledger.asks.contains(&pod.uid))
            {
                let leaf = self.ledger.queue_of(&submission.application);
                if let Some(size) =
                    size(pod).filter(|_| leaf.is_some_and(|leaf| is_within(leaf, path)))
                {
                    expected += size;
                }
            }
            let held = &queue.pending;
            demand!(
                *held == expected,
                Convergence,
                "{path} has {held:?} pending, not {expected:?}"
            );
        }
        for (id, (leaf, _)) in &self.ledger.applications {
            let exists = self.ledger.queues.iter().any(|queue| queue.path == *leaf);
            demand!(exists, Convergence, "{id} is in {leaf}, which does not exist");
            let mut members =
                self.pods().filter(|pod| is_live(pod)).filter_map(|pod| pod.submission.as_ref());
            demand!(members.any(|it| it.application == *id), Convergence, "{id} outlives its pods");
        }
        Ok(())
    }
}
