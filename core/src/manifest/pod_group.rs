//! The PodGroups of scheduler-plugins, of Volcano and of Kubernetes. No field means two things among them, so one
//! reader serves all three.

use serde::de::IgnoredAny;

use super::gang::{self, MOST_MEMBERS};
use super::json::{self, Map, Str};
use super::quantity::{self, model_name};
use super::raw::{Presence, ResourceList, objects};
use super::topology::{PREFERRED, REQUIRED};
use super::workload::{Decoded, Metadata};
use super::{Decoder, Unidentified};
use crate::event::Kind;
use crate::model::{PodGroupSpec, Resources, Text, WorkloadStatus};

/// Volcano's controllers add a ResourceQuota's names for the same amounts to `minResources`.
const QUOTA_PREFIXES: [&str; 3] = ["count/", "limits.", "requests."];

objects! {
    PodGroup {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
    }
    Spec {
        min_member: u32,
        min_resources: ResourceList<'a>,
        schedule_timeout_seconds: i64,
        // Volcano's.
        min_task_member: Map<'a, u32>,
        queue: Str<'a>,
        priority_class_name: Str<'a>,
        network_topology: Presence,
        device_topology: Presence,
        sub_group_policy: Vec<IgnoredAny>,
        // Kubernetes'.
        scheduling_policy: SchedulingPolicy,
        scheduling_constraints: SchedulingConstraints,
        resource_claims: Vec<IgnoredAny>,
        disruption_mode: Option<serde_json::Value>,
        parent_composite_pod_group_name: Str<'a>,
    }
}

#[derive(Default, serde::Deserialize)]
pub(super) struct SchedulingPolicy {
    gang: Option<Gang>,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gang {
    min_count: u32,
}

#[derive(Default, serde::Deserialize)]
pub(super) struct SchedulingConstraints {
    topology: Option<Vec<IgnoredAny>>,
}

impl Decoder {
    /// `kind` says which dialect it is. Needs its namespace and name.
    pub fn pod_group_of(&mut self, kind: Kind, json: &str) -> Decoded {
        if kind == Kind::SparkApplications {
            return Err(Unidentified::new("a SparkApplication is no PodGroup"));
        }
        json::decode::<PodGroup<'_>, _>(json, |PodGroup { metadata, spec }, fault| {
            let status =
                match fault.map_or_else(|| spec.read(&metadata).map_err(Text::message), Err) {
                    Ok(spec) => WorkloadStatus::PodGroup(spec.into()),
                    Err(cause) => WorkloadStatus::Invalid { cause },
                };
            Ok((metadata.id(kind)?, status))
        })
    }

    /// Only the size and the time-out of one of `scheduling.x-k8s.io`. [`Self::pod_group_of`] reads all of it.
    pub fn pod_group(&mut self, json: &str) -> Decoded {
        let (id, status) = self.pod_group_of(Kind::PodGroups, json)?;
        Ok(match (status.gang(), status) {
            (Some((size, timeout)), _) => (id, WorkloadStatus::Gang { size, timeout }),
            (None, WorkloadStatus::PodGroup(_)) => (id, WorkloadStatus::Nothing),
            (None, invalid) => (id, invalid),
        })
    }
}

impl Spec<'_> {
    fn read(&self, metadata: &Metadata<'_>) -> Result<PodGroupSpec, String> {
        let (field, min_member) = match &self.scheduling_policy.gang {
            Some(gang) => ("minCount", gang.min_count),
            None => ("minMember", self.min_member),
        };
        if min_member > MOST_MEMBERS {
            return Err(format!("{field} is {min_member}, and the limit is {MOST_MEMBERS}"));
        }
        // As in Volcano, the tasks count only if `minMember` covers them all.
        let of_tasks: u64 = self.min_task_member.values().map(|it| u64::from(*it)).sum();
        let tasks = self.min_task_member.iter().filter(|_| of_tasks <= min_member.into());
        Ok(PodGroupSpec {
            min_member,
            timeout: gang::timeout(self.schedule_timeout_seconds),
            min_resources: self
                .min_resources()
                .map_err(|cause| format!("minResources: {cause}"))?,
            min_task_member: tasks.map(|(task, least)| (task.text(), *least)).collect(),
            queue: self.queue.text(),
            priority_class: self.priority_class_name.text(),
            unsupported: self.unsupported(metadata).map(Text::from),
        })
    }

    fn min_resources(&self) -> Result<Resources, String> {
        let all = &self.min_resources;
        let amounts = all.iter().filter_map(|(name, amount)| {
            let requested = name.strip_prefix("requests.").filter(|it| !all.contains_key(*it));
            let is_of_quota = QUOTA_PREFIXES.iter().any(|it| name.starts_with(it));
            let name = requested.or((!is_of_quota).then_some(name))?;
            Some(quantity::read(name, amount.as_str()).map(|(_, sum)| (model_name(name), sum)))
        });
        amounts.collect()
    }

    fn unsupported(&self, metadata: &Metadata<'_>) -> Option<&'static str> {
        // A string in Kubernetes 1.36, and an object from 1.37 on.
        let is_evicted_whole = (self.disruption_mode.as_ref())
            .is_some_and(|it| it == "PodGroup" || it.get("all").is_some_and(|it| !it.is_null()));
        let fields = [
            (
                self.network_topology.is_some(),
                "networkTopology; use kueue.x-k8s.io/podset-required-topology on its pods",
            ),
            (
                self.scheduling_constraints.topology.as_ref().is_some_and(|it| !it.is_empty()),
                "schedulingConstraints; use kueue.x-k8s.io/podset-required-topology on its pods",
            ),
            (
                [REQUIRED, PREFERRED].iter().any(|it| metadata.annotations.contains_key(*it)),
                "Kueue's topology annotation; put that on its pods",
            ),
            (is_evicted_whole, "disruptionMode; set alicorn.preemption.whole.gang on its queue"),
            (self.device_topology.is_some(), "deviceTopology"),
            (!self.sub_group_policy.is_empty(), "subGroupPolicy"),
            (!self.resource_claims.is_empty(), "resourceClaims"),
            (!self.parent_composite_pod_group_name.is_empty(), "parentCompositePodGroupName"),
        ];
        fields.into_iter().find(|(is_set, _)| *is_set).map(|(_, field)| field)
    }
}
