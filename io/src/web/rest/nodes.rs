//! Nodes, and how full they are.

use std::collections::BTreeMap;

use alicorn_core::engine::{Engine, NodeAllocation, NodeReport};
use alicorn_core::model::{NodeName, ResourceName, Resources};
use alicorn_core::si;
use serde_json::json;

use super::allocations::{Allocation, allocation};
use super::common::{Answer, Failure, RestRequest, answer};
use super::shape::{Amounts, PARTITION, percentages};

const RACK: &str = "/rack-default";
const BUCKETS: usize = 10;

bodies! {
    Node {
        always { #[serde(rename = "nodeID")] node_id: NodeName, schedulable: bool, is_reserved: bool, }
        host_name: NodeName,
        rack_name: &'static str,
        attributes: BTreeMap<&'static str, String>,
        capacity: Resources,
        allocated: Resources,
        occupied: Resources,
        available: Resources,
        utilized: Amounts,
        allocations: Vec<Allocation>,
        foreign_allocations: Vec<Allocation>,
        reservations: Vec<String>,
    }

    Bucket {
        always { bucket_name: String, }
        num_of_nodes: usize,
        node_names: Vec<NodeName>,
    }
}

pub(super) fn one(engine: &Engine, request: &RestRequest) -> Answer {
    let report = request.path.get("node").and_then(|name| engine.node(&name.into()));
    answer(node(report.ok_or_else(|| Failure::not_found("Node"))?))
}

/// A node is in the bucket `10-20%` of a resource if it has more than 10% allocated, and at most 20%.
pub(in crate::web) fn nodes_by_tenths(
    nodes: impl IntoIterator<Item = NodeReport>,
) -> BTreeMap<ResourceName, [Vec<NodeName>; BUCKETS]> {
    let mut all = BTreeMap::<ResourceName, [Vec<NodeName>; BUCKETS]>::new();
    for NodeReport { name, allocated, capacity, .. } in nodes {
        let used = percentages(&allocated, capacity.iter());
        for (resource, _) in capacity.iter() {
            let tenths =
                used.get(resource).and_then(|percent| usize::try_from((percent - 1) / 10).ok());
            let buckets = all.entry(resource.clone()).or_default();
            let bucket = buckets.get_mut(tenths.unwrap_or(0).min(BUCKETS - 1));
            bucket.into_iter().for_each(|bucket| bucket.push(name.clone()));
        }
    }
    all
}

pub(super) fn utilizations(engine: &Engine, request: &RestRequest) -> Answer {
    let all = nodes_by_tenths(engine.nodes());
    let bucket = |(index, node_names): (usize, Vec<NodeName>)| Bucket {
        bucket_name: format!("{}-{}%", index * 10, index * 10 + 10),
        num_of_nodes: node_names.len(),
        node_names,
    };
    let utilizations = Vec::from_iter(all.into_iter().map(|(resource, buckets)| {
        json!({ "type": resource, "utilization": Vec::from_iter(buckets.into_iter().enumerate().map(bucket)) })
    }));
    answer([
        json!({ "clusterId": request.cluster_id, "partition": PARTITION, "utilizations": utilizations }),
    ])
}

pub(super) fn all(engine: &Engine) -> Vec<Node> {
    engine.nodes().map(node).collect()
}

fn node(report: NodeReport) -> Node {
    let residents = |are_foreign: bool| {
        let is_chosen = |it: &&NodeAllocation| it.allocation.application.is_none() == are_foreign;
        report.residents.iter().filter(is_chosen).map(|it| allocation(&report.name, it)).collect()
    };
    let reservation = |ask: &si::Allocation| {
        format!("{}|{}", ask.application.clone().unwrap_or_default(), ask.key)
    };
    let kept_for = report.reserved_for.iter().chain(&report.claimants);
    let reservations = Vec::from_iter(kept_for.map(|ask| reservation(ask)));
    Node {
        allocations: residents(false),
        foreign_allocations: residents(true),
        attributes: [("si.io/hostname", report.name.to_string()), ("si.io/rackname", RACK.into())]
            .into(),
        node_id: report.name.clone(),
        host_name: report.name,
        rack_name: RACK,
        utilized: percentages(&report.allocated, report.capacity.iter()),
        capacity: report.capacity,
        allocated: report.allocated,
        occupied: report.occupied,
        available: report.available,
        schedulable: report.schedulable,
        is_reserved: !reservations.is_empty(),
        reservations,
    }
}
