//! The scheduler as a whole: its one partition, its last day, its health, and all of it at once.

use std::collections::BTreeMap;

use alicorn_core::engine::{Engine, HealthCheck, UsageSample};
use alicorn_core::model::{ResourceName, Resources};
use serde_json::{Value, json};

use super::common::{Answer, RestRequest, answer};
use super::shape::{Amounts, PARTITION, amounts, nanoseconds, percentages};
use super::{applications, config, nodes, queues};

/// Of what fails one health check.
const EXCEPTIONS_SHOWN: usize = 20;

bodies! {
    Partition {
        always {
            cluster_id: String,
            name: &'static str,
            capacity: Capacity,
            node_sorting_policy: NodeSortingPolicy,
            preemption_enabled: bool,
            quota_preemption_enabled: bool,
        }
        total_nodes: usize,
        applications: BTreeMap<String, usize>,
        total_containers: usize,
        state: &'static str,
        last_state_transition_time: i64,
    }

    Capacity {
        always {}
        capacity: Amounts,
        used_capacity: Resources,
        utilization: Amounts,
    }

    NodeSortingPolicy {
        always { r#type: &'static str, resource_weights: BTreeMap<ResourceName, f64>, }
    }

    Nodes {
        always { partition_name: &'static str, }
        nodes_info: Vec<nodes::Node>,
    }

    Dump {
        always { timestamp: i64, }
        partitions: Vec<Partition>,
        applications: Vec<applications::Application>,
        app_history: Vec<Value>,
        container_history: Vec<Value>,
        nodes: Vec<Nodes>,
        cluster_info: Value,
        queues: Vec<queues::Queue>,
        config: Value,
        placement_rules: Value,
    }
}

pub(super) fn application_history(engine: &Engine, request: &RestRequest) -> Answer {
    answer(Vec::from_iter(engine.censuses(request.now).map(applications_then)))
}

pub(super) fn container_history(engine: &Engine, request: &RestRequest) -> Answer {
    answer(Vec::from_iter(engine.censuses(request.now).map(containers_then)))
}

/// One entry of the health report.
pub(in crate::web) struct Check {
    name: &'static str,
    claim: &'static str,
    exceptions: Vec<String>,
}

impl Check {
    pub fn new(
        name: &'static str,
        claim: &'static str,
        exceptions: impl IntoIterator<Item = String>,
    ) -> Self {
        Self { name, claim, exceptions: exceptions.into_iter().collect() }
    }
}

impl From<HealthCheck> for Check {
    fn from(HealthCheck { name, claim, exceptions, .. }: HealthCheck) -> Self {
        Self { name, claim, exceptions }
    }
}

pub(super) fn health(engine: &Engine, _: &RestRequest) -> Answer {
    health_report(engine.health().into_iter().map(Check::from))
}

pub(in crate::web) fn health_report(checks: impl Iterator<Item = Check>) -> Answer {
    let checks = Vec::from_iter(checks);
    let bodies = checks.iter().map(|Check { name, claim, exceptions }| {
        let shown = Vec::from_iter(exceptions.iter().take(EXCEPTIONS_SHOWN));
        json!({
            "Name": name,
            "Succeeded": exceptions.is_empty(),
            "Description": claim,
            "DiagnosisMessage": format!("{} exception(s): {shown:?}", exceptions.len()),
        })
    });
    let is_healthy = checks.iter().all(|check| check.exceptions.is_empty());
    answer(json!({ "Healthy": is_healthy, "HealthChecks": Vec::from_iter(bodies) }))
}

pub(super) fn dump(engine: &Engine, request: &RestRequest) -> Answer {
    let now = request.now;
    answer(Dump {
        timestamp: nanoseconds(now),
        partitions: vec![partition(engine, request)],
        applications: applications::all(engine, request),
        app_history: engine.censuses(now).map(applications_then).collect(),
        container_history: engine.censuses(now).map(containers_then).collect(),
        nodes: vec![Nodes { partition_name: PARTITION, nodes_info: nodes::all(engine) }],
        cluster_info: info(engine, request),
        queues: vec![queues::root(engine)],
        config: config::with_go_names(engine.config()),
        placement_rules: json!([{ "partition": PARTITION, "rules": queues::placement_rules(engine) }]),
    })
}

pub(super) fn info(engine: &Engine, request: &RestRequest) -> Value {
    let build = json!({ "rmId": request.cluster_id, "buildVersion": concat!("alicorn ", env!("CARGO_PKG_VERSION")) });
    json!([{
        "startTime": nanoseconds(engine.started()),
        "rmBuildInformation": [build],
        "partition": PARTITION,
        "clusterName": "kubernetes",
    }])
}

pub(super) fn partition(engine: &Engine, request: &RestRequest) -> Partition {
    let (root, settings) = (engine.queues(), engine.settings());
    let mut applications = BTreeMap::from([("total".to_owned(), engine.stories().count())]);
    for history in engine.stories() {
        *applications.entry(history.state().to_string()).or_default() += 1;
    }
    let limits = root.max.iter().map(|(resource, max)| (resource, *max));
    Partition {
        cluster_id: request.cluster_id.clone(),
        name: PARTITION,
        capacity: Capacity {
            capacity: amounts(&root.max),
            utilization: percentages(&root.allocated, limits),
            used_capacity: root.allocated,
        },
        node_sorting_policy: NodeSortingPolicy {
            r#type: if settings.packs_nodes { "binpacking" } else { "fair" },
            resource_weights: settings.resource_weights,
        },
        preemption_enabled: settings.preempts_between_queues,
        quota_preemption_enabled: settings.preempts_over_quota,
        total_nodes: engine.nodes().count(),
        applications,
        total_containers: engine.census(request.now).allocations,
        state: "Active",
        last_state_transition_time: nanoseconds(engine.started()),
    }
}

fn applications_then(UsageSample { at, running_applications, .. }: UsageSample) -> Value {
    json!({ "timestamp": nanoseconds(at), "totalApplications": running_applications.to_string() })
}

fn containers_then(UsageSample { at, allocations, .. }: UsageSample) -> Value {
    json!({ "timestamp": nanoseconds(at), "totalContainers": allocations.to_string() })
}
