//! Every pod that still waits has a cause, and its condition names that cause.

use alicorn_core::WaitReason;
use alicorn_core::invariants::Invariant::Progress;
use alicorn_core::invariants::reference;
use alicorn_core::model::{Amount, Node, Obstacle, Pod, Resources, Submission};

use super::queues::cores;
use super::{Scene, has_room, is_live, size};
use crate::engines::is_within;
use crate::failure::{Verdict, demand};
use crate::journal::{Journal, Situation};

impl Scene<'_> {
    pub fn check_progress(&self, journal: &mut Journal) -> Verdict {
        for (pod, submission) in
            self.pending().filter(|(_, submission)| submission.gates.is_empty())
        {
            let causes = self.causes(pod, submission, journal);
            demand!(!causes.is_empty(), Progress, "{} waits for no reason", pod.uid);
            // Only the real engine says why an ask waits.
            if self.plan.is_some() {
                let mark = self.api.marks.get(&pod.uid);
                let is_true = mark.is_some_and(|mark| causes.contains(mark));
                demand!(
                    is_true,
                    Progress,
                    "{} is marked {mark:?}, but waits as {causes:?}",
                    pod.uid
                );
            }
        }
        // An autoscaler adds nodes for these pods, so their queues must be able to take them all.
        for (queue, headroom) in self.headrooms() {
            let promised = self.unschedulable_in(queue);
            demand!(
                promised <= headroom.max(0),
                Progress,
                "{promised} millicores are marked Unschedulable in {queue}, which has room for {headroom}"
            );
        }
        Ok(())
    }

    /// The reasons that may truly be given for a pod's wait.
    fn causes(&self, pod: &Pod, submission: &Submission, journal: &mut Journal) -> Vec<WaitReason> {
        let flaw = submission.obstacle.as_ref().map(|obstacle| match obstacle {
            Obstacle::Unsupported { .. } => WaitReason::Unsupported,
            _ => WaitReason::InvalidPod,
        });
        let Some(size) = size(pod).filter(|_| flaw.is_none()) else {
            return flaw
                .into_iter()
                .chain(size(pod).is_none().then_some(WaitReason::InvalidPod))
                .collect();
        };
        let leaf = self.ledger.queue_of(&submission.application);
        if leaf.is_none() && self.is_rejected(submission) {
            journal.reach(Situation::PodWaitsForItsApplication);
            return vec![WaitReason::ApplicationRejected];
        }
        if !self.reference().has_usable_claims(pod) {
            journal.reach(Situation::PodWaitsForItsClaims);
            return vec![WaitReason::WaitingForVolumes];
        }
        let limits: Vec<_> = (self.headrooms())
            .filter(|(queue, _)| cores(size) > 0 && leaf.is_some_and(|leaf| is_within(leaf, queue)))
            .collect();
        if limits.iter().any(|(_, headroom)| cores(size) > *headroom) {
            journal.reach(Situation::PodWaitsForQuota);
            return vec![WaitReason::QuotaExceeded];
        }
        if self.fits_somewhere(pod, size, journal) {
            return Vec::new();
        }
        let is_behind_others = self.api.marks.get(&pod.uid) == Some(&WaitReason::QuotaExceeded)
            && limits
                .iter()
                .any(|(queue, headroom)| self.unschedulable_in(queue) + cores(size) > *headroom);
        journal.reach_if(is_behind_others, Situation::PodWaitsForQuotaBehindOthers);
        vec![if is_behind_others { WaitReason::QuotaExceeded } else { WaitReason::Unschedulable }]
    }

    /// An application goes by its oldest pod, and cannot be rejected while one runs.
    fn is_rejected(&self, submission: &Submission) -> bool {
        let members = || {
            self.pods().filter(|pod| {
                is_live(pod)
                    && pod
                        .submission
                        .as_ref()
                        .is_some_and(|it| it.application == submission.application)
            })
        };
        let runs =
            members().any(|pod| self.nodes().any(|node| pod.node.as_ref() == Some(&node.name)));
        let draining = self.ledger.queues.iter().filter(|queue| queue.is_draining);
        let draining: Vec<_> = draining.map(|queue| queue.path.as_str()).collect();
        let oldest = members().min_by_key(|pod| pod.created);
        !runs
            && self.plan.zip(oldest).is_some_and(|(plan, pod)| plan.place(pod, &draining).is_none())
    }

    fn fits_somewhere(&self, pod: &Pod, size: &Resources, journal: &mut Journal) -> bool {
        let roomy: Vec<_> = self
            .nodes()
            .filter(|node| has_room(size, &self.charge(node), &node.allocatable))
            .collect();
        journal.reach(if roomy.is_empty() {
            Situation::PodWaitsForRoom
        } else {
            Situation::PodWaitsForFilters
        });
        roomy.into_iter().any(|node| self.admits(pod, node))
    }

    fn admits(&self, pod: &Pod, node: &Node) -> bool {
        self.reference().objection(pod, node).is_none()
    }

    fn reference(&self) -> reference::Scene<'_> {
        let namespaces = self.api.namespaces.values().map(AsRef::as_ref);
        let placed = self
            .pods()
            .filter(|pod| is_live(pod))
            .filter_map(|pod| Some((pod, pod.node.as_ref()?)));
        reference::Scene::new(self.nodes(), namespaces, placed)
            .with_storage(self.api.storage.objects.values())
    }

    /// The millicores that each limited queue has left. One that the plan has dropped keeps the limit that it had.
    fn headrooms(&self) -> impl Iterator<Item = (&str, Amount)> {
        let planned = self.plan.into_iter().flat_map(|plan| plan.quotas());
        let dropped = self.ledger.queues.iter().filter(|queue| queue.is_draining);
        let dropped = dropped
            .filter_map(|queue| Some((queue.path.as_str(), *queue.max.get(&"vcore".into())?)));
        let limits = planned.map(|(queue, max)| (queue as &str, max)).chain(dropped);
        limits.map(|(queue, max)| (queue, max - cores(&self.ledger.usage(queue))))
    }

    fn unschedulable_in(&self, queue: &str) -> Amount {
        let marked = self.pending().filter(|(pod, submission)| {
            self.api.marks.get(&pod.uid) == Some(&WaitReason::Unschedulable)
                && self
                    .ledger
                    .queue_of(&submission.application)
                    .is_some_and(|leaf| is_within(leaf, queue))
        });
        marked.filter_map(|(pod, _)| size(pod)).map(cores).sum()
    }
}
