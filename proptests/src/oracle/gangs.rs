//! Which placeholders may exist, and when a gang is a reason to wait.

use std::collections::BTreeSet;
use std::time::Duration;

use alicorn_core::invariants::Invariant::{
    NoPlaceholderOutlivesItsApplication, Progress, SlotsAreHeldOnce,
};
use alicorn_core::model::{
    ApplicationId, Pod, Resources, TaskGroups, TaskMetadata, WorkloadId, WorkloadStatus,
};
use alicorn_core::{Kind, WaitReason};

use super::queues::cores;
use super::{Scene, has_room, is_live, size};
use crate::cluster::millicores;
use crate::failure::{Verdict, demand};
use crate::history::Health;
use crate::journal::{Journal, Situation};

/// A cluster has been at rest for longer than this.
const SHORT_TIMEOUT: Duration = Duration::from_secs(60);

type Own<'a> = (&'a Pod, &'a TaskMetadata);

pub(super) fn pod_group(submission: &TaskMetadata) -> Option<&WorkloadId> {
    submission.workload.as_ref().filter(|id| Kind::of_workload(id) == Kind::PodGroups)
}

impl Scene<'_> {
    pub fn check_placeholders(&self, journal: &mut Journal) -> Verdict {
        for (pod, TaskMetadata { application, task_group, .. }) in
            self.staying().filter(|(_, it)| it.is_placeholder)
        {
            let uid = &pod.uid;
            demand!(
                self.members(application).next().is_some()
                    && !self.pasts(application).all(|it| self.has_ended(it)),
                NoPlaceholderOutlivesItsApplication,
                "{uid} is left of {application}"
            );
            // Which declaration counts depends on the order in which pods came and went.
            let plans = || self.pasts(application).filter_map(|it| it.task_groups.as_deref());
            let groups = plans().flat_map(|plan| &plan.groups).filter(|it| it.name == *task_group);
            let slots = groups.map(|group| group.size as usize).max().unwrap_or(0);
            let holders = self.staying().filter(|(pod, it)| {
                (&it.application, &it.task_group) == (application, task_group)
                    && (it.is_placeholder || pod.node.is_some())
            });
            let holders = Vec::from_iter(holders.map(|(pod, _)| &pod.uid));
            demand!(holders.len() <= slots, SlotsAreHeldOnce, "{holders:?} hold {slots} slots");
            demand!(
                pod.node.is_none() || plans().any(|plan| plan.timeout > SHORT_TIMEOUT),
                Progress,
                "{uid} has outlasted its time-out"
            );
            journal.reach_if(
                holders.len() > 1 && self.has_started(application),
                Situation::GangIsHalfSwapped,
            );
        }
        Ok(())
    }

    /// The reasons that its gang may truly give for a pod's wait.
    pub(super) fn gang_causes(
        &self,
        submission: &TaskMetadata,
        journal: &mut Journal,
    ) -> Vec<WaitReason> {
        let application = &submission.application;
        if self.is_too_large(application) {
            journal.reach(Situation::GangIsTooLargeForItsQueue);
            return vec![WaitReason::ApplicationRejected];
        }
        if submission.is_placeholder {
            let fellows = self
                .pending()
                .filter(|(_, it)| it.is_placeholder && it.application == *application);
            return self.causes_for_gang(&Vec::from_iter(fellows), journal);
        }
        let mut causes = self.pod_group_causes(submission, journal);
        causes.extend(
            self.may_be_held_by_task_groups(application).then_some(WaitReason::WaitingForGang),
        );
        causes
    }

    fn pod_group_causes(
        &self,
        submission: &TaskMetadata,
        journal: &mut Journal,
    ) -> Vec<WaitReason> {
        let Some(id) = pod_group(submission) else { return Vec::new() };
        let fellows = || self.staying().filter(|(_, it)| pod_group(it) == Some(id));
        let ready = Vec::from_iter(fellows().filter(|(pod, it)| {
            is_fit_to_schedule((pod, it))
                && (self.regime.is_none() || self.ledger.queue_of(&it.application).is_some())
        }));
        let mut surely_ready = ready.clone();
        surely_ready.retain(|(_, it)| !self.may_be_held_by_task_groups(&it.application));
        let sources = &self.api.sources;
        let size = match (sources.health(Kind::PodGroups), sources.workloads.get(id)) {
            _ if fellows().any(|(pod, _)| pod.node.is_some()) => return Vec::new(),
            (Health::Forbidden, _) => {
                journal.reach(Situation::PodWaitsForItsSource);
                usize::MAX
            }
            (Health::Listable, None) => usize::MAX,
            (_, Some((_, WorkloadStatus::Gang { size, .. }))) => *size as usize,
            _ => return Vec::new(),
        };
        let mut causes =
            if ready.len() < size { Vec::new() } else { self.causes_for_gang(&ready, journal) };
        causes.extend(
            (surely_ready.len() < size || !causes.is_empty()).then_some(WaitReason::WaitingForGang),
        );
        causes
    }

    /// Whether too few pods of its PodGroup have a place for this one to be bound.
    pub(super) fn awaits_permit(&self, pod: &Pod) -> bool {
        let id = pod.submission.as_deref().and_then(pod_group);
        let placed =
            self.staying().filter(|(pod, it)| pod_group(it) == id && self.place_of(pod).is_some());
        let statement = id.and_then(|id| self.api.sources.workloads.get(id));
        matches!(statement, Some((_, WorkloadStatus::Gang { size, .. })) if placed.count() < *size as usize)
    }

    /// Packing is hard, so a gang's wait is wrong only if one node plainly takes all its pods, and no other gang waits.
    fn causes_for_gang(&self, members: &[Own<'_>], journal: &mut Journal) -> Vec<WaitReason> {
        let mut total = Resources::default();
        members.iter().filter_map(|(pod, _)| size(pod)).for_each(|size| total += size);
        let gangs = self.staying().filter(|(pod, _)| pod.node.is_none()).filter_map(|(_, it)| {
            let placeholders = it.is_placeholder.then_some(&it.application);
            Some((placeholders, pod_group(it))).filter(|gang| *gang != (None, None))
        });
        let is_unhindered = |(pod, it): &Own<'_>| {
            *pod.constraints == Default::default()
                && self.books().is_none_or(|books| {
                    self.ledger.queue_of(&it.application).is_some()
                        && books.limits(&it.application).is_empty()
                })
        };
        let fits = BTreeSet::from_iter(gangs).len() == 1
            && (self.ledger.reservations.is_empty() || self.ledger.asks.len() <= members.len())
            && members.iter().all(is_unhindered)
            && self.nodes().any(|node| {
                has_room(&total, &self.charge(node), &node.allocatable)
                    && members.iter().all(|(pod, _)| self.admits(pod, node))
            })
            && self.pods().all(|pod| pod.constraints.anti_affinity.is_empty());
        journal.reach_if(!fits, Situation::GangWaitsForRoom);
        if fits { Vec::new() } else { vec![WaitReason::Unschedulable, WaitReason::QuotaExceeded] }
    }

    /// A gang does not wait if a member that has since gone was running, which the objects no longer show.
    fn may_be_held_by_task_groups(&self, application: &ApplicationId) -> bool {
        let Some((originator, _)) = self.originator(application) else { return false };
        let has_ended = self.pasts(application).any(|it| self.may_seem_ended(it));
        let lacks_room =
            self.pending().any(|(_, it)| it.is_placeholder && it.application == *application);
        !self.has_started(application)
            && (lacks_room || has_ended || !is_fit_to_schedule(originator))
    }

    fn is_too_large(&self, application: &ApplicationId) -> bool {
        let (Some((_, plan)), Some(regime)) = (self.originator(application), self.regime) else {
            return false;
        };
        let total: i128 =
            plan.groups.iter().map(|it| cores(&it.resources) * i128::from(it.size)).sum();
        let caps = regime.plan.queues.iter().flat_map(|queue| {
            queue.users.iter().chain(&queue.groups).map(|(_, cap)| cap).chain([&queue.max])
        });
        self.ledger.queue_of(application).is_none()
            && caps.filter_map(|cap| cap.cores).any(|cores| millicores(cores) < total)
    }

    fn has_ended(&self, submission: &TaskMetadata) -> bool {
        let sources = &self.api.sources;
        let statement = submission.workload.as_ref().and_then(|id| sources.workloads.get(id));
        sources.health(Kind::SparkApplications) == Health::Listable
            && matches!(statement, Some((_, WorkloadStatus::Ended { run })) if *run == submission.run)
    }

    /// What was last heard of a source that has failed still counts.
    fn may_seem_ended(&self, submission: &TaskMetadata) -> bool {
        let is_out = self.api.sources.health(Kind::SparkApplications) == Health::Forbidden;
        self.has_ended(submission) || (is_out && submission.workload.is_some())
    }

    fn has_started(&self, application: &ApplicationId) -> bool {
        self.members(application).any(|(pod, _)| pod.node.is_some())
    }

    fn originator(&self, application: &ApplicationId) -> Option<(Own<'_>, &TaskGroups)> {
        let declarers = self
            .members(application)
            .filter_map(|(pod, it)| Some(((pod, it), it.task_groups.as_deref()?)));
        declarers.min_by_key(|((pod, _), _)| pod.created)
    }

    fn members(&self, application: &ApplicationId) -> impl Iterator<Item = Own<'_>> {
        self.staying().filter(move |(_, it)| {
            it.application == *application && it.is_in_task_group() && !it.is_placeholder
        })
    }

    /// Every declaration that the application has had.
    fn pasts(&self, application: &ApplicationId) -> impl Iterator<Item = &TaskMetadata> {
        let pasts = self.api.past_pods.iter().filter_map(|pod| pod.submission.as_deref());
        pasts.filter(move |it| it.application == *application && it.task_groups.is_some())
    }

    /// Own pods that are not on their way out.
    fn staying(&self) -> impl Iterator<Item = Own<'_>> {
        let pods = self.pods().filter(|pod| is_live(pod) && !pod.terminating);
        pods.filter_map(|pod| Some((pod, pod.submission.as_deref()?)))
    }
}

fn is_fit_to_schedule((pod, submission): Own<'_>) -> bool {
    submission.gates.is_empty() && submission.obstacle.is_none() && size(pod).is_some()
}
