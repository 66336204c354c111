//! Every pod that still waits has a cause, and its condition names that cause.

use std::collections::BTreeSet;
use std::iter::repeat;

use alicorn_core::WaitReason;
use alicorn_core::invariants::Invariant::Progress;
use alicorn_core::invariants::reference;
use alicorn_core::model::{
    Amount, ApplicationId, IneligibleReason, Node, Pod, Resources, TaskMetadata,
};
use alicorn_core::si::LimitOwner;

use super::limits::{Books, Limit};
use super::queues::{cores, first_pod};
use super::{Scene, has_room, is_live, size};
use crate::cluster::Cap;
use crate::engines::Ledger;
use crate::failure::{Verdict, demand};
use crate::journal::{Journal, Situation};

/// Of some pods that wait: their millicores, and their applications that do not run yet.
type SetAside<'a> = (Amount, BTreeSet<&'a ApplicationId>);

impl Scene<'_> {
    pub fn check_progress(&self, journal: &mut Journal) -> Verdict {
        for (pod, submission) in
            self.pending().filter(|(_, submission)| submission.gates.is_empty())
        {
            let mut causes = self.causes(pod, submission, journal);
            causes.extend(self.gang_causes(submission, journal));
            demand!(!causes.is_empty(), Progress, "{} waits for no reason", pod.uid);
            // Only the real engine says why an ask waits.
            if self.regime.is_some() {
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
        // An autoscaler adds nodes for these pods, so their limits must be able to take them all.
        let is_marked =
            |pod: &Pod| self.api.marks.get(&pod.uid) == Some(&WaitReason::Unschedulable);
        for (books, limit) in self.books().iter().flat_map(|it| repeat(*it).zip(it.all_limits())) {
            let (set_aside, starters) = self.set_aside(books, &limit, is_marked);
            let free_slots = limit.cap.applications.map(usize::from);
            let free_slots = free_slots.map(|max| max.saturating_sub(books.running(&limit).len()));
            demand!(
                books.headroom(&limit).is_none_or(|headroom| set_aside <= headroom.max(0))
                    && free_slots.is_none_or(|free| starters.len() <= free),
                Progress,
                "{set_aside} millicores, and {starters:?} to start, are Unschedulable under {limit:?}"
            );
        }
        let Ledger { claimants, reservations, .. } = self.ledger;
        demand!(claimants.is_empty(), Progress, "{claimants:?} wait for victims for ever");
        for (node, holder) in reservations {
            let is_waiting = self.pending().any(|(pod, _)| pod.uid == holder.key.pod);
            demand!(is_waiting, Progress, "{node} is reserved for {}, which is no ask", holder.key);
        }
        Ok(())
    }

    /// The reasons that may truly be given for a pod's wait.
    fn causes(
        &self,
        pod: &Pod,
        submission: &TaskMetadata,
        journal: &mut Journal,
    ) -> Vec<WaitReason> {
        let flaw = submission.obstacle.as_ref().map(|obstacle| match obstacle {
            IneligibleReason::Unsupported { .. } => WaitReason::Unsupported,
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
        let application = &submission.application;
        let limits =
            self.books().map(|books| Vec::from_iter(repeat(books).zip(books.limits(application))));
        let limits = limits.unwrap_or_default();
        // Whether the limit bars the pod, with these millicores and applications ahead of it.
        let bars = |books: Books<'_>, limit: &Limit, (ahead, starters): SetAside<'_>| {
            let mut others = books.running(limit);
            let is_starting = !others.contains(application);
            others.extend(starters);
            let lacks_slot = limit.cap.applications.is_some_and(|max| others.len() >= max.into());
            let lacks_cores = books.headroom(limit).is_some_and(|left| ahead + cores(size) > left);
            (is_starting && lacks_slot) || (cores(size) > 0 && lacks_cores)
        };
        if let Some((_, limit)) =
            limits.iter().find(|(books, it)| bars(*books, it, SetAside::default()))
        {
            journal.reach(match limit {
                Limit { cap: Cap { cores: None, .. }, .. } => Situation::PodWaitsForASlot,
                Limit { holder: LimitOwner::Queue, .. } => Situation::PodWaitsForQuota,
                _ => Situation::PodWaitsForAUserOrGroupLimit,
            });
            return vec![WaitReason::QuotaExceeded];
        }
        // Which of the other asks have quota set aside is for the histories of contention to judge.
        let is_behind_others = self.api.marks.get(&pod.uid) == Some(&WaitReason::QuotaExceeded)
            && limits.iter().any(|(books, it)| {
                bars(*books, it, self.set_aside(*books, it, |other| other.uid != pod.uid))
            });
        journal.reach_if(is_behind_others, Situation::PodWaitsForQuotaBehindOthers);
        match is_behind_others {
            true => vec![WaitReason::QuotaExceeded],
            false if self.fits_somewhere(pod, size, journal) => Vec::new(),
            false => vec![WaitReason::Unschedulable],
        }
    }

    /// An application goes by its first pod, and cannot be rejected while one runs.
    fn is_rejected(&self, submission: &TaskMetadata) -> bool {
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
        let oldest = first_pod(self.api, &submission.application);
        !runs
            && self
                .regime
                .zip(oldest)
                .is_some_and(|(it, pod)| it.plan.place(&pod, &draining).is_none())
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
        // The holder of a reservation is judged too, so it has a cause of its own to wait.
        let is_reserved = |node: &Node| {
            self.ledger.reservations.contains_key(&node.name) && self.ledger.asks.len() > 1
        };
        let (reserved, open): (Vec<_>, Vec<_>) =
            roomy.into_iter().filter(|node| self.admits(pod, node)).partition(|it| is_reserved(it));
        journal.reach_if(!reserved.is_empty(), Situation::PodWaitsBehindAReservation);
        !open.is_empty()
    }

    pub(super) fn admits(&self, pod: &Pod, node: &Node) -> bool {
        self.reference().objection(pod, node).is_none()
    }

    fn reference(&self) -> reference::Scene<'_> {
        let namespaces = self.api.namespaces.values().map(AsRef::as_ref);
        let gathered_on = |pod| {
            let place = self.place_of(pod)?;
            self.nodes().map(|node| &node.name).find(|name| **name == place)
        };
        let live = self.pods().filter(|pod| is_live(pod));
        let placed =
            live.filter_map(|pod| Some((pod, pod.node.as_ref().or_else(|| gathered_on(pod))?)));
        reference::Scene::new(self.nodes(), namespaces, placed)
            .with_storage(self.api.storage.objects.values())
    }

    pub(super) fn books(&self) -> Option<Books<'_>> {
        self.regime.map(|regime| Books { regime, ledger: self.ledger })
    }

    fn set_aside(
        &self,
        books: Books<'_>,
        limit: &Limit,
        counts: impl Fn(&Pod) -> bool,
    ) -> SetAside<'_> {
        let (running, mut set_aside) = (books.running(limit), SetAside::default());
        for (pod, TaskMetadata { application, .. }) in self.pending() {
            if counts(pod)
                && self.ledger.asks.contains(&pod.uid)
                && books.covers(limit, application)
            {
                set_aside.0 += size(pod).map_or(0, cores);
                set_aside.1.extend(Some(application).filter(|it| !running.contains(it)));
            }
        }
        set_aside
    }
}
