//! What the events have shown of each PodGroup, and the judgement of its first bind.

use std::collections::{BTreeMap, BTreeSet};

use super::claims::Claims;
use super::gangs::may_end_pods;
use super::record::{Record, is_live};
use super::{Verdict, require};
use crate::effect::{Effect, WaitReason};
use crate::event::{Event, Kind};
use crate::lifecycle::SchedulingState;
use crate::model::{Pod, PodUid, WorkloadId, WorkloadStatus};
use crate::scheduler::State;

#[derive(Clone, Default)]
pub(super) struct PodGroups {
    /// How many pods each object wants together.
    sizes: BTreeMap<WorkloadId, usize>,
    has_no_crd: bool,
    groups: BTreeMap<WorkloadId, Group>,
}

#[derive(Clone, Default)]
struct Group {
    pods: BTreeSet<PodUid>,
    /// Enough of its pods have had a place at once, or one has been seen on a node or sent to one.
    has_been_whole: bool,
}

fn group_of(pod: &Pod) -> Option<&WorkloadId> {
    let workload = pod.submission.as_ref()?.workload.as_ref();
    workload.filter(|id| Kind::of_workload(id) == Kind::PodGroups)
}

impl PodGroups {
    pub fn note(
        &mut self,
        event: &Event,
        claims: &Claims,
        before: Option<&State>,
        after: &State,
        effects: &[Effect],
    ) {
        match event {
            Event::WorkloadSeen(id @ WorkloadId::PodGroup(..), statement) => {
                let size = match statement {
                    WorkloadStatus::Gang { size, .. } => *size as usize,
                    WorkloadStatus::Invalid { .. } => usize::MAX,
                    WorkloadStatus::Nothing | WorkloadStatus::Ended { .. } => 1,
                };
                self.sizes.insert(id.clone(), size);
            }
            Event::WorkloadGone(id) => drop(self.sizes.remove(id)),
            Event::SourceAbsent(Kind::PodGroups) => self.has_no_crd = true,
            Event::ListFinished(Kind::PodGroups) => self.has_no_crd = false,
            Event::PodSeen(pod) => {
                if let Some(id) = group_of(pod) {
                    let group = self.groups.entry(id.clone()).or_default();
                    group.pods.insert(pod.uid.clone());
                    group.has_been_whole |=
                        is_live(pod) && pod.node.as_ref().or(claims.node(&pod.uid)).is_some();
                }
            }
            _ => {}
        }
        // Within one step a pod can get a place, and hand it back when its turn to be bound comes.
        let handed_back = BTreeSet::from_iter(effects.iter().filter_map(|effect| match effect {
            Effect::MarkUnscheduled { pod, reason: WaitReason::SchedulerError, .. } => {
                Some(&pod.uid)
            }
            _ => None,
        }));
        let had_a_place = |uid: &&PodUid| {
            let mut standings = before
                .into_iter()
                .chain([after])
                .map(|it| it.lifecycle.pod(uid).map(|(_, state)| state));
            handed_back.contains(uid)
                || standings.any(|it| {
                    matches!(it, Some(SchedulingState::Allocated(_) | SchedulingState::Binding(_)))
                })
        };
        for (id, group) in self.groups.iter_mut().filter(|(_, group)| !group.has_been_whole) {
            let placed = group.pods.iter().filter(had_a_place).count();
            let size = if self.has_no_crd { Some(&1) } else { self.sizes.get(id) };
            group.has_been_whole = size.is_some_and(|size| placed >= *size);
        }
    }

    pub fn forget(&mut self, event: &Event, record: &Record) {
        if may_end_pods(event) {
            self.groups.retain(|id, group| {
                let mut pods = group.pods.iter().filter_map(|uid| record.pods.get(uid));
                pods.any(|pod| is_live(pod) && group_of(pod) == Some(id))
            });
        }
    }

    pub fn check_bind(&self, pod: &Pod) -> Verdict {
        let Some(id) = group_of(pod) else { return Ok(()) };
        require!(
            self.groups.get(id).is_some_and(|group| group.has_been_whole),
            GangsStartWhole,
            "{} is bound, though {id} has not been whole",
            pod.uid
        );
        Ok(())
    }
}
