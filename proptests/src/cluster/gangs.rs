//! Placeholders, and the objects of sources other than pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::manifest::{Decoder, PlaceholderSettings};
use alicorn_core::model::{
    NamespaceName, Placeholder, Pod, PodName, PodRef, Resources, TaskGroup, TaskGroups, WorkloadId,
    WorkloadStatus,
};
use alicorn_core::{Event, Kind, WriteOutcome};

use super::watch::News;
use super::{ApiServer, objects};
use crate::history::{GangMove, GangTrait, Health, PodChange, Slot};
use crate::journal::{Journal, Situation};

/// Above every slot that a move names.
const FIRST_PLACEHOLDER: Slot = 100;
const POD_GROUP_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub workloads: BTreeMap<WorkloadId, (Slot, WorkloadStatus)>,
    health: BTreeMap<Kind, Health>,
    /// Every name that a placeholder has had. Its position decides its slot.
    placeholder_names: Vec<PodName>,
}

impl Sources {
    pub fn health(&self, kind: Kind) -> Health {
        self.health.get(&kind).copied().unwrap_or_default()
    }
}

fn workload_id(kind: Kind, namespace: NamespaceName) -> WorkloadId {
    match kind {
        Kind::PodGroups => WorkloadId::PodGroup(namespace, "group".into()),
        _ => WorkloadId::SparkApplication(namespace, "spark".into()),
    }
}

pub(super) fn add_trait(pod: &mut Pod, addition: GangTrait) {
    let Some(submission) = pod.submission.as_mut().map(Arc::make_mut) else { return };
    let workload = |kind| Some(workload_id(kind, pod.namespace.clone()));
    match addition {
        GangTrait::Declares { sizes, seconds, is_hard } => {
            let mut plan = TaskGroups::default();
            (plan.timeout, plan.is_hard) = (Duration::from_secs(seconds.into()), is_hard);
            for (number, size) in [(0, sizes.0.max(1)), (1, sizes.1)] {
                let mut group = TaskGroup::default();
                (group.name, group.size) = (format!("g{number}").into(), size.into());
                group.resources =
                    Resources::from_iter([("vcore", 1000), ("memory", 4), ("pods", 1)]);
                plan.groups.extend((size > 0).then_some(group));
            }
            submission.task_groups = Some(Arc::new(plan));
        }
        GangTrait::InTaskGroup(number) => submission.task_group = format!("g{number}").into(),
        GangTrait::InPodGroup => submission.workload = workload(Kind::PodGroups),
        GangTrait::OfSparkRun(run) => {
            submission.workload = workload(Kind::SparkApplications);
            submission.run = run.to_string().into();
        }
    }
}

impl ApiServer {
    pub fn change_gangs(&mut self, change: GangMove) {
        match change {
            GangMove::SetPodGroup(namespace, size) => {
                let statement = size.map(|size| match size {
                    0 | 1 => WorkloadStatus::Nothing,
                    size => WorkloadStatus::Gang { size: size.into(), timeout: POD_GROUP_TIMEOUT },
                });
                self.set_workload(Kind::PodGroups, namespace, statement);
            }
            GangMove::EndSparkRun(namespace, run) => {
                let statement =
                    run.map(|run| WorkloadStatus::Ended { run: run.to_string().into() });
                self.set_workload(Kind::SparkApplications, namespace, statement);
            }
            GangMove::SetSource(kind, health) if SOURCES.contains(&kind) => {
                self.sources.health.insert(kind, health);
                if health == Health::Uninstalled {
                    self.sources.workloads.retain(|id, _| Kind::of_workload(id) != kind);
                }
                self.watch(kind).expire();
                self.list(kind, 0);
            }
            GangMove::SetSource(..) => {}
            GangMove::DeletePlaceholder(pick) | GangMove::FinishPlaceholder(pick) => {
                let slots = self.pods.range(FIRST_PLACEHOLDER..).map(|(slot, _)| *slot);
                match (slots.cycle().nth(pick.into()), change) {
                    (Some(slot), GangMove::DeletePlaceholder(_)) => self.delete_pod(slot),
                    (Some(slot), _) => self.change_pod(slot, PodChange::Finish),
                    (None, _) => {}
                }
            }
        }
    }

    pub(super) fn list_workloads(&mut self, kind: Kind) {
        let ending = match self.sources.health(kind) {
            Health::Listable => {
                let all =
                    self.sources.workloads.iter().filter(|(id, _)| Kind::of_workload(id) == kind);
                let seen = all
                    .map(|(id, (slot, it))| (*slot, Event::WorkloadSeen(id.clone(), it.clone())));
                let seen = seen.collect();
                return self.watch(kind).list(kind, seen);
            }
            Health::Uninstalled => Event::SourceAbsent(kind),
            Health::Forbidden => {
                Event::SourceFailed { kind, cause: "forbidden".into(), next_try_in: Duration::ZERO }
            }
        };
        self.watch(kind).list_ending_in(kind, Vec::new(), ending);
    }

    pub(super) fn delete_workloads(&mut self) {
        for (id, (slot, _)) in self.sources.workloads.clone() {
            self.set_workload(Kind::of_workload(&id), slot, None);
        }
    }

    /// From the real manifest, so that what the scheduler sees is what it would make of its own pod.
    ///
    /// An `Err` is the pod that has the name.
    pub(super) fn create_placeholder(
        &mut self,
        wanted: &Placeholder,
        journal: &mut Journal,
    ) -> Result<WriteOutcome, Arc<Pod>> {
        let Some((&namespace, _)) =
            self.namespaces.iter().find(|(_, it)| it.name == wanted.originator.namespace)
        else {
            return Ok(WriteOutcome::Failed("no such namespace".into()));
        };
        let names = &mut self.sources.placeholder_names;
        names.extend((!names.contains(&wanted.name)).then(|| wanted.name.clone()));
        let position = names.iter().position(|name| *name == wanted.name).unwrap_or_default();
        let slot = FIRST_PLACEHOLDER + 2 * position as Slot + namespace;
        if let Some(holder) = self.pods.get(&slot) {
            journal.reach(if holder.finished {
                Situation::FinishedPlaceholderHasTheName
            } else {
                Situation::PlaceholderIsCreatedTwice
            });
            return Err(holder.clone());
        }
        let manifest = PlaceholderSettings::default().manifest(wanted);
        let manifest = manifest.replacen(r#""metadata":{"#, r#""metadata":{"uid":"new","#, 1);
        match Decoder::default().pod(&manifest) {
            Ok(pod) => self.store_successor(slot, &pod),
            Err(error) => return Ok(WriteOutcome::Failed(error.to_string().into())),
        }
        Ok(WriteOutcome::Written)
    }

    pub(super) fn fail(&mut self, target: &PodRef, journal: &mut Journal) -> WriteOutcome {
        match self.named(target).filter(|(_, pod)| pod.uid == target.uid) {
            Some((_, pod)) if pod.node.is_some() => {
                return WriteOutcome::Failed("it has a node".into());
            }
            Some((slot, _)) => self.change_pod(slot, PodChange::Finish),
            None => {}
        }
        journal.reach(Situation::HardGangFails);
        WriteOutcome::Written
    }

    fn set_workload(&mut self, kind: Kind, namespace: Slot, statement: Option<WorkloadStatus>) {
        let (id, health) =
            (workload_id(kind, objects::namespace_name(namespace)), self.sources.health(kind));
        self.sources.workloads.remove(&id);
        let (news, event) = match statement.filter(|_| health != Health::Uninstalled) {
            Some(statement) => {
                self.sources.workloads.insert(id.clone(), (namespace, statement.clone()));
                (News::Seen(namespace), Event::WorkloadSeen(id, statement))
            }
            None => (News::Gone(namespace), Event::WorkloadGone(id)),
        };
        if health == Health::Listable {
            self.watch(kind).push(news, event);
        }
    }
}

/// The other dialects of PodGroup are in the world of the contention test.
pub(crate) const SOURCES: &[Kind] = &[Kind::PodGroups, Kind::SparkApplications];
