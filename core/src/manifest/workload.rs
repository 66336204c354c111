//! SparkApplications, and how a pod names one of those or a PodGroup.

use serde::de::IgnoredAny;

use super::json::{self, Map, Str};
use super::raw::{Pod, objects};
use super::{Decoder, Unidentified, identifier};
use crate::event::Kind;
use crate::model::{Text, WorkloadId, WorkloadStatus};

const POD_GROUP: &str = "scheduling.x-k8s.io/pod-group";
const SPARK_APPLICATION: &str = "sparkoperator.k8s.io/app-name";
const SPARK_RUN: &str = "sparkoperator.k8s.io/submission-id";

pub(super) type Decoded = Result<(WorkloadId, WorkloadStatus), Unidentified>;

objects! {
    SparkApplication {
        metadata: Metadata<'a>,
        status: SparkStatus<'a>,
    }

    Metadata {
        namespace: Str<'a>,
        name: Str<'a>,
        annotations: Map<'a, IgnoredAny>,
    }

    SparkStatus {
        #[serde(rename = "submissionID")]
        submission_id: Str<'a>,
        application_state: SparkState<'a>,
    }

    SparkState {
        state: Str<'a>,
    }
}

impl Metadata<'_> {
    pub fn id(&self, kind: Kind) -> Result<WorkloadId, Unidentified> {
        let (namespace, name) =
            (identifier("namespace", &self.namespace)?, identifier("name", &self.name)?);
        let id = kind.workload(namespace.into(), name.into());
        id.ok_or_else(|| Unidentified::new(format_args!("{kind:?} are no workloads")))
    }
}

impl Decoder {
    /// Of `sparkoperator.k8s.io/v1beta2`. Needs its namespace and name. `FAILING` and the like may still be retried.
    pub fn spark_application(&mut self, json: &str) -> Decoded {
        json::decode::<SparkApplication<'_>, _>(json, |SparkApplication { metadata, status }, _| {
            let SparkStatus { submission_id: run, application_state } = status;
            let status = match &*application_state.state {
                "COMPLETED" | "FAILED" => WorkloadStatus::Ended { run: run.text() },
                _ => WorkloadStatus::Nothing,
            };
            Ok((metadata.id(Kind::SparkApplications)?, status))
        })
    }

    /// A pod is in one gang at most, and task groups come first. Also gives the run that the pod belongs to.
    pub(super) fn workload(
        &mut self,
        pod: &Pod<'_>,
        has_task_group: bool,
    ) -> (Option<WorkloadId>, Text) {
        let label = |key| pod.metadata.labels.get(key)?.given();
        let native = pod.spec.scheduling_group.as_ref().and_then(|it| it.pod_group_name.given());
        let named: &[_] = match has_task_group {
            true => &[(Kind::SparkApplications, label(SPARK_APPLICATION))],
            false => &[
                (Kind::PodGroups, label(POD_GROUP)),
                (Kind::KubernetesPodGroups, native),
                (Kind::VolcanoPodGroups, pod.metadata.annotations.volcano_group.given()),
            ],
        };
        let id = named.iter().find_map(|(kind, name)| {
            let name = self.names.share((*name)?);
            kind.workload(self.names.share(&pod.metadata.namespace).into(), name)
        });
        let run = label(SPARK_RUN).filter(|_| has_task_group).map(|it| self.names.share(it));
        (id, run.unwrap_or_default())
    }
}
