//! The parts of the chart's pod that decide how its container runs.
//!
//! A field that the lab cannot honour is refused, so that no test passes with less than the chart asks for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub service_account_name: String,
    pub automount_service_account_token: Option<bool>,
    #[serde(default)]
    pub security_context: Security,
    #[serde(default)]
    pub volumes: Vec<Volume>,
    #[serde(default)]
    init_containers: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Volume {
    pub name: String,
    pub empty_dir: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ContainerSpec {
    pub command: Option<Vec<String>>,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub ports: Vec<ContainerPort>,
    pub volume_mounts: Vec<VolumeMount>,
    pub security_context: Security,
    pub startup_probe: Option<Probe>,
    pub liveness_probe: Option<Probe>,
    pub readiness_probe: Option<Probe>,
    name: IgnoredAny,
    image: IgnoredAny,
    image_pull_policy: IgnoredAny,
    resources: IgnoredAny,
    termination_message_policy: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Variable {
    pub name: String,
    #[serde(default)]
    pub value: String,
    pub value_from: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ContainerPort {
    pub name: Option<String>,
    pub container_port: u16,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VolumeMount {
    pub name: String,
    pub mount_path: String,
}

/// Of a pod or of a container.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Security {
    pub run_as_user: Option<u32>,
    pub run_as_group: Option<u32>,
    pub run_as_non_root: Option<bool>,
    pub read_only_root_filesystem: bool,
    pub allow_privilege_escalation: Option<bool>,
    pub capabilities: BTreeMap<String, Vec<String>>,
    /// `RuntimeDefault` is a container engine's profile, and runc has none.
    seccomp_profile: IgnoredAny,
    /// No volume here has an owner to change.
    fs_group: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Probe {
    pub http_get: HttpGet,
    pub timeout_seconds: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct HttpGet {
    pub path: String,
    /// A number or a name.
    pub port: Value,
    pub scheme: Option<String>,
}

/// The pod and the container that run `alicorn run`, among a chart's manifests.
pub(super) fn scheduler(manifests: &[Value]) -> Result<(PodSpec, ContainerSpec)> {
    let deployments =
        manifests.iter().filter(|it| it.get("kind").is_some_and(|it| it == "Deployment"));
    let mut pods = deployments.filter_map(|it| it.pointer("/spec/template/spec"));
    let found = pods.find_map(|pod| {
        let mut containers = pod.get("containers")?.as_array()?.iter();
        Some((pod, containers.find(|it| it.pointer("/args/0").is_some_and(|it| it == "run"))?))
    });
    let (pod, container) = found.context("no Deployment of the chart runs `alicorn run`")?;
    let unknown = "the lab cannot run the chart's pod";
    let pod = PodSpec::deserialize(without_nulls(pod)).context(unknown)?;
    ensure!(pod.init_containers.is_empty(), "{unknown}: it has init containers");
    Ok((pod, ContainerSpec::deserialize(without_nulls(container)).context(unknown)?))
}

/// A template leaves null where it has no items to list.
fn without_nulls(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.map(|(name, value)| (name.clone(), value.clone())).collect()
}
