//! The engine's reports in the shape of YuniKorn's REST API, which leaves out most fields when they are empty.

use std::collections::BTreeMap;

use alicorn_core::engine::{NodeReport, QueueReport, Resident};
use alicorn_core::model::{Amount, ApplicationId, NodeName, QueuePath, ResourceName, Resources};
use serde::Serialize;

pub(super) const PARTITION: &str = "default";
const RACK: &str = "/rack-default";

type Amounts = BTreeMap<ResourceName, i64>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Node {
    #[serde(rename = "nodeID")]
    node_id: NodeName,
    host_name: NodeName,
    rack_name: &'static str,
    attributes: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Resources::is_zero")]
    capacity: Resources,
    #[serde(skip_serializing_if = "Resources::is_zero")]
    allocated: Resources,
    #[serde(skip_serializing_if = "Resources::is_zero")]
    occupied: Resources,
    #[serde(skip_serializing_if = "Resources::is_zero")]
    available: Resources,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    utilized: Amounts,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    allocations: Vec<Allocation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    foreign_allocations: Vec<Allocation>,
    schedulable: bool,
    is_reserved: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Allocation {
    allocation_key: String,
    allocation_tags: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Resources::is_zero")]
    resource: Resources,
    priority: String,
    node_id: NodeName,
    allocation_time: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    application_id: Option<ApplicationId>,
    #[serde(skip_serializing_if = "is_default")]
    request_time: i64,
    #[serde(skip_serializing_if = "is_default")]
    allocation_delay: i64,
    #[serde(skip_serializing_if = "is_default")]
    preemptable: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Queue {
    queuename: QueuePath,
    status: &'static str,
    partition: &'static str,
    #[serde(skip_serializing_if = "Resources::is_zero")]
    pending_resource: Resources,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    max_resource: Amounts,
    #[serde(skip_serializing_if = "Resources::is_zero")]
    allocated_resource: Resources,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    abs_used_capacity: Amounts,
    is_leaf: bool,
    is_managed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<QueuePath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    child_names: Vec<QueuePath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<Queue>,
}

pub(super) fn nodes(reports: impl Iterator<Item = NodeReport>) -> Vec<Node> {
    reports.map(node).collect()
}

pub(super) fn root(report: QueueReport) -> Queue {
    Queue { partition: PARTITION, ..queue(report, None) }
}

fn node(report: NodeReport) -> Node {
    let residents = report.residents.iter().map(|resident| allocation(resident, &report.name));
    let (allocations, foreign_allocations) =
        residents.partition(|allocation| allocation.application_id.is_some());
    let attributes = [("si.io/hostname", report.name.to_string()), ("si.io/rackname", RACK.into())];
    Node {
        node_id: report.name.clone(),
        host_name: report.name,
        rack_name: RACK,
        attributes: attributes.into(),
        utilized: percentages(&report.allocated, report.capacity.iter()),
        capacity: report.capacity,
        allocated: report.allocated,
        occupied: report.occupied,
        available: report.available,
        allocations,
        foreign_allocations,
        schedulable: report.schedulable,
        is_reserved: false,
    }
}

fn allocation(Resident { allocation, since, .. }: &Resident, node: &NodeName) -> Allocation {
    let is_foreign = allocation.application.is_none();
    let labels = allocation.labels.iter();
    let mut tags: BTreeMap<_, _> = labels
        .map(|(key, value)| (format!("kubernetes.io/label/{key}"), value.to_string()))
        .collect();
    tags.insert("kubernetes.io/meta/namespace".into(), allocation.namespace.to_string());
    tags.insert("kubernetes.io/meta/podName".into(), allocation.pod_name.to_string());
    tags.insert("creationTime".into(), allocation.created.0.to_string());
    if is_foreign {
        let kind = if allocation.is_static { "static" } else { "default" };
        tags.insert("foreign".into(), kind.into());
    }

    let allocation_time = clamp(Amount::from(since.0) * 1_000_000);
    let request_time = allocation.created.0.saturating_mul(1_000_000_000);
    let if_own = |nanoseconds| if is_foreign { 0 } else { nanoseconds };
    Allocation {
        allocation_key: allocation.key.to_string(),
        allocation_tags: tags,
        resource: allocation.resources.clone(),
        priority: allocation.priority.to_string(),
        node_id: node.clone(),
        allocation_time,
        application_id: allocation.application.clone(),
        request_time: if_own(request_time),
        allocation_delay: if_own(allocation_time.saturating_sub(request_time).max(0)),
        preemptable: is_foreign && !allocation.is_static,
    }
}

fn queue(report: QueueReport, parent: Option<&QueuePath>) -> Queue {
    let limits = || report.max.iter().map(|(name, limit)| (name, *limit));
    let adopt = |child| queue(child, Some(&report.path));
    Queue {
        status: if report.is_draining { "Draining" } else { "Active" },
        partition: "",
        max_resource: limits().map(|(name, limit)| (name.clone(), clamp(limit))).collect(),
        abs_used_capacity: percentages(&report.allocated, limits()),
        pending_resource: report.pending,
        allocated_resource: report.allocated,
        is_leaf: report.is_leaf,
        is_managed: report.is_managed,
        parent: parent.cloned(),
        child_names: report.children.iter().map(|child| child.path.clone()).collect(),
        children: report.children.into_iter().map(adopt).collect(),
        queuename: report.path,
    }
}

/// For each limited resource that is in use. Any use of a limit of zero counts as 100.
fn percentages<'a>(
    used: &Resources,
    limits: impl Iterator<Item = (&'a ResourceName, Amount)>,
) -> Amounts {
    let share = |name, limit| used.get(name).saturating_mul(100).checked_div(limit).unwrap_or(100);
    let in_use = limits.filter(|(name, _)| used.get(name) != 0);
    in_use.map(|(name, limit)| (name.clone(), clamp(share(name, limit)))).collect()
}

fn clamp(amount: Amount) -> i64 {
    amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use alicorn_core::engine::Config;
    use alicorn_core::manifest::Decoder;
    use alicorn_core::model::Instant;
    use alicorn_core::{Event, Kind, State, step};
    use expect_test::expect_file;
    use serde_json::json;

    const QUEUES: &str =
        "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [
        {name: busy, resources: {max: {vcore: 2, gpu: 0}}}, {name: idle}]}]}]";

    fn pod(name: &str, scheduler: &str) -> Event {
        let pod = json!({
            "metadata": {
                "namespace": "ns", "name": name, "uid": name, "labels": { "queue": "root.busy" },
                "creationTimestamp": "1970-01-01T00:00:01Z",
            },
            "spec": {
                "schedulerName": scheduler, "nodeName": "n",
                "containers": [{ "name": "c", "resources": { "requests": { "cpu": "1" } } }],
            },
        });
        Event::PodSeen(Arc::new(Decoder::default().pod(&pod.to_string()).unwrap()))
    }

    #[test]
    fn nodes_and_queues_have_yunikorns_shape() {
        let mut decoder = Decoder::default();
        let namespace = decoder.namespace(r#"{"metadata":{"name":"ns","uid":"u"}}"#).unwrap();
        let node = r#"{"metadata":{"name":"n","uid":"u"},"status":{"allocatable":{"cpu":"4","pods":"10"}}}"#;
        let start = [
            Event::Tick(Instant(3000)),
            Event::Configured(Config::parse(QUEUES).unwrap()),
            Event::Lead,
        ];
        let lists = Kind::REQUIRED
            .iter()
            .flat_map(|kind| [Event::ListStarted(*kind), Event::ListFinished(*kind)]);
        let objects = [
            Event::NamespaceSeen(Arc::new(namespace)),
            Event::NodeSeen(Arc::new(decoder.node(node).unwrap())),
            pod("ours", "yunikorn"),
            pod("theirs", "other"),
        ];
        let events = start.into_iter().chain(lists).chain(objects);
        let state = events.fold(State::new(), |state, event| step(state, event).0);

        let engine = state.engine().unwrap();
        let views = (super::nodes(engine.nodes()), super::root(engine.queues()));

        expect_file!["views.json"]
            .assert_eq(&(serde_json::to_string_pretty(&views).unwrap() + "\n"));
    }
}
