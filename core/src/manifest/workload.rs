//! PodGroups and SparkApplications, and the labels by which pods name them.

use serde::Deserialize;

use super::gang::{self, MOST_MEMBERS};
use super::json::{self, Str};
use super::raw::{Pod, objects};
use super::{Decoder, Unidentified, identifier};
use crate::model::{NamespaceName, Text, WorkloadId, WorkloadStatus};

const POD_GROUP: &str = "scheduling.x-k8s.io/pod-group";
const SPARK_APPLICATION: &str = "sparkoperator.k8s.io/app-name";
const SPARK_RUN: &str = "sparkoperator.k8s.io/submission-id";

type Decoded = Result<(WorkloadId, WorkloadStatus), Unidentified>;

objects! {
    PodGroup {
        metadata: Metadata<'a>,
        spec: PodGroupSpec,
    }

    SparkApplication {
        metadata: Metadata<'a>,
        status: SparkStatus<'a>,
    }

    Metadata {
        namespace: Str<'a>,
        name: Str<'a>,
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

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodGroupSpec {
    min_member: Option<u32>,
    schedule_timeout_seconds: Option<i64>,
}

impl Metadata<'_> {
    fn id(&self, kind: fn(NamespaceName, Text) -> WorkloadId) -> Result<WorkloadId, Unidentified> {
        let namespace = identifier("namespace", &self.namespace)?;
        Ok(kind(namespace.into(), identifier("name", &self.name)?.into()))
    }
}

impl Decoder {
    /// Of `scheduling.x-k8s.io/v1alpha1`. Needs its namespace and name.
    pub fn pod_group(&mut self, json: &str) -> Decoded {
        json::decode::<PodGroup<'_>, _>(json, |PodGroup { metadata, spec }, fault| {
            let timeout = gang::timeout(spec.schedule_timeout_seconds.unwrap_or(0));
            let status = match (fault, spec.min_member.unwrap_or(0)) {
                (Some(cause), _) => WorkloadStatus::Invalid { cause },
                (None, 0 | 1) => WorkloadStatus::Nothing,
                (None, size @ ..=MOST_MEMBERS) => WorkloadStatus::Gang { size, timeout },
                (None, size) => WorkloadStatus::Invalid {
                    cause: format!("minMember is {size}, and the limit is {MOST_MEMBERS}").into(),
                },
            };
            Ok((metadata.id(WorkloadId::PodGroup)?, status))
        })
    }

    /// Of `sparkoperator.k8s.io/v1beta2`. Needs its namespace and name. `FAILING` and the like may still be retried.
    pub fn spark_application(&mut self, json: &str) -> Decoded {
        json::decode::<SparkApplication<'_>, _>(json, |SparkApplication { metadata, status }, _| {
            let SparkStatus { submission_id: run, application_state } = status;
            let status = match &*application_state.state {
                "COMPLETED" | "FAILED" => WorkloadStatus::Ended { run: run.text() },
                _ => WorkloadStatus::Nothing,
            };
            Ok((metadata.id(WorkloadId::SparkApplication)?, status))
        })
    }

    /// A pod is in one gang at most, and task groups come first. Also gives the run that the pod belongs to.
    pub(super) fn workload(
        &mut self,
        pod: &Pod<'_>,
        has_task_group: bool,
    ) -> (Option<WorkloadId>, Text) {
        let mut label = |key| Some(self.names.share(pod.metadata.labels.get(key)?.given()?));
        let (kind, name, run): (fn(_, _) -> _, _, _) = match has_task_group {
            true => (WorkloadId::SparkApplication, label(SPARK_APPLICATION), label(SPARK_RUN)),
            false => (WorkloadId::PodGroup, label(POD_GROUP), None),
        };
        let id = name.map(|name| kind(self.names.share(&pod.metadata.namespace).into(), name));
        (id, run.unwrap_or_default())
    }
}
