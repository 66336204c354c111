//! The nodes on which a DaemonSet lacks a pod, and the pod that its controller would make for each.

use std::collections::BTreeSet;

use alicorn_core::Kind;
use alicorn_core::manifest::Decoder;
use alicorn_core::model::Node;
use serde_json::{Value, json};

use super::defaults::Defaults;
use super::input::Object;
use super::workloads::{instance, is_live};
use crate::json::Manifest;

const TERMS: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
/// The taints below `node.kubernetes.io/` that the controller makes every pod tolerate.
const TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

pub(super) struct DaemonSets {
    nodes: Vec<Node>,
    /// The namespace, DaemonSet and node of each pod that exists.
    served: BTreeSet<[String; 3]>,
}

impl DaemonSets {
    pub fn new(objects: &[Object], defaults: &Defaults) -> Self {
        let is_needed = objects.iter().any(|it| it.json.text("/kind") == "DaemonSet");
        let objects = if is_needed { objects } else { &[] };
        let mut decoder = Decoder::default();
        // A node that cannot be read is reported when it is created.
        let nodes = objects.iter().filter(|it| it.is(Kind::Nodes)).filter_map(|node| {
            let mut json = node.json.clone();
            if !node.is_stored() {
                defaults.apply(Kind::Nodes, &mut json).ok()?;
                json.set("/metadata/uid", "new");
            }
            decoder.node(&json.to_string()).ok()
        });
        let pods = objects.iter().filter(|it| it.is(Kind::Pods) && is_live(&it.json));
        let served = pods.filter_map(|pod| {
            Some([pod.namespace(), owner(&pod.json)?, node_of(&pod.json)?].map(str::to_owned))
        });
        Self { nodes: nodes.collect(), served: served.collect() }
    }

    pub fn lacking(&self, set: &Object, template: &Value) -> Result<Vec<&str>, String> {
        let mut pod = instance(template, set.namespace(), set.name());
        tolerate(&mut pod);
        let pinned = pod.text("/spec/nodeName").to_owned();
        // The constraints are read only from a pod that waits for Alicorn.
        pod.set("/metadata/uid", "new");
        pod.set("/spec/schedulerName", "yunikorn");
        pod.set("/spec/nodeName", "");
        let pod = Decoder::default().pod(&pod.to_string()).map_err(|cause| cause.to_string())?;
        let suitable = self.nodes.iter().filter(|it| pod.constraints.node.select_and_tolerate(it));
        let is_lacking = |node: &&str| {
            (pinned.is_empty() || pinned == *node)
                && !self.served.contains(&[set.namespace(), set.name(), node].map(str::to_owned))
        };
        Ok(suitable.map(|node| node.name.as_str()).filter(is_lacking).collect())
    }
}

/// Makes a new pod the one that `set` has on `node`.
pub(super) fn assign(pod: &mut Value, set: &Object, node: &str) {
    tolerate(pod);
    let field = json!({ "key": "metadata.name", "operator": "In", "values": [node] });
    pod.set(TERMS, json!([{ "matchFields": [field] }]));
    let uid = format!("{}/{}", set.namespace(), set.name());
    let owner = json!({ "kind": "DaemonSet", "name": set.name(), "uid": uid });
    pod.push("/metadata/ownerReferences", owner);
}

/// The node that a DaemonSet's pod is on, or is meant for.
pub(super) fn node_of(pod: &Value) -> Option<&str> {
    owner(pod)?;
    let nodes =
        [pod.text("/spec/nodeName"), pod.text(&format!("{TERMS}/0/matchFields/0/values/0"))];
    nodes.into_iter().find(|node| !node.is_empty())
}

fn owner(pod: &Value) -> Option<&str> {
    let mut owners = pod.list("/metadata/ownerReferences").iter();
    owners.find(|it| it.text("/kind") == "DaemonSet").map(|it| it.text("/name"))
}

fn tolerate(pod: &mut Value) {
    let shares_network = pod.at("/spec/hostNetwork") == Some(&Value::Bool(true));
    let network = shares_network.then_some(("network-unavailable", "NoSchedule"));
    for (name, effect) in TOLERATED.into_iter().chain(network) {
        let key = format!("node.kubernetes.io/{name}");
        pod.push(
            "/spec/tolerations",
            json!({ "key": key, "operator": "Exists", "effect": effect }),
        );
    }
}
