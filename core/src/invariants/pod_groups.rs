//! What the events have shown of each PodGroup, and the check on its first bind.

use std::collections::{BTreeMap, BTreeSet};

use super::binds::Binds;
use super::gangs::may_end_pods;
use super::record::{Record, is_live};
use super::{Verdict, require};
use crate::effect::Effect;
use crate::effect::WaitReason::SchedulerError;
use crate::event::{Event, Kind};
use crate::lifecycle::SchedulingState::{Allocated, Binding};
use crate::model::{Pod, PodUid, WorkloadId, WorkloadStatus};
use crate::scheduler::State;

#[derive(Clone, Default)]
pub(super) struct PodGroups {
    /// The `minMember` of each PodGroup.
    sizes: BTreeMap<WorkloadId, usize>,
    without_crd: BTreeSet<Kind>,
    groups: BTreeMap<WorkloadId, Group>,
    /// Members that have run, and are still there.
    finished: BTreeMap<PodUid, WorkloadId>,
}

#[derive(Clone, Default)]
struct Group {
    pods: BTreeSet<PodUid>,
    /// Enough of its pods have had a place at once, or one has been seen on a node or sent to one.
    was_satisfied: bool,
}

fn group_of(pod: &Pod) -> Option<&WorkloadId> {
    let workload = pod.submission.as_ref()?.workload.as_ref();
    workload.filter(|id| Kind::of_workload(id) != Kind::SparkApplications)
}

impl PodGroups {
    pub fn note(
        &mut self,
        event: &Event,
        binds: &Binds,
        before: Option<&State>,
        after: &State,
        effects: &[Effect],
    ) {
        match event {
            Event::WorkloadSeen(id, status) => {
                let size = match status {
                    WorkloadStatus::Gang { size, .. } => *size as usize,
                    WorkloadStatus::PodGroup(it) if it.unsupported.is_some() => usize::MAX,
                    WorkloadStatus::PodGroup(it) => it.min_member.max(1) as usize,
                    WorkloadStatus::Invalid { .. } => usize::MAX,
                    WorkloadStatus::Nothing | WorkloadStatus::Ended { .. } => 1,
                };
                self.sizes.insert(id.clone(), size);
            }
            Event::WorkloadGone(id) => drop(self.sizes.remove(id)),
            Event::SourceAbsent(kind) => drop(self.without_crd.insert(*kind)),
            Event::ListFinished(kind) => drop(self.without_crd.remove(kind)),
            Event::PodSeen(pod) => {
                if let Some(id) = group_of(pod) {
                    let group = self.groups.entry(id.clone()).or_default();
                    group.pods.insert(pod.uid.clone());
                    if pod.finished && pod.node.is_some() {
                        self.finished.insert(pod.uid.clone(), id.clone());
                    }
                    group.was_satisfied |= self.finished.values().any(|it| it == id);
                    group.was_satisfied |=
                        is_live(pod) && pod.node.as_ref().or(binds.node(&pod.uid)).is_some();
                }
            }
            _ => {}
        }
        // Within one step a pod can be assumed on a node, and lose it again at the check just before its bind.
        let handed_back = BTreeSet::from_iter(effects.iter().filter_map(|effect| match effect {
            Effect::MarkUnscheduled { pod, reason: SchedulerError, .. } => Some(&pod.uid),
            _ => None,
        }));
        let had_a_place = |uid: &&PodUid| {
            let mut seen = before.into_iter().chain([after]).filter_map(|it| it.lifecycle.pod(uid));
            handed_back.contains(uid) || seen.any(|it| matches!(it, (_, Allocated(_) | Binding(_))))
        };
        for (id, group) in self.groups.iter_mut().filter(|(_, group)| !group.was_satisfied) {
            let placed = group.pods.iter().filter(had_a_place).count();
            let has_no_crd = self.without_crd.contains(&Kind::of_workload(id));
            let size = if has_no_crd { Some(&1) } else { self.sizes.get(id) };
            group.was_satisfied = size.is_some_and(|size| placed >= *size);
        }
    }

    pub fn forget(&mut self, event: &Event, record: &Record) {
        if may_end_pods(event) {
            self.finished.retain(|uid, _| record.pods.contains_key(uid));
            self.groups.retain(|id, group| {
                let mut pods = group.pods.iter().filter_map(|uid| record.pods.get(uid));
                pods.any(|pod| is_live(pod) && group_of(pod) == Some(id))
            });
        }
    }

    pub fn check_bind(&self, pod: &Pod) -> Verdict {
        let Some(id) = group_of(pod) else { return Ok(()) };
        let (uid, may_start) = (&pod.uid, self.groups.get(id).is_some_and(|it| it.was_satisfied));
        require!(may_start, GangsStartWhole, "{uid} is bound, though {id} has not been satisfied");
        Ok(())
    }
}
