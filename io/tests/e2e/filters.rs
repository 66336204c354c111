//! A pod goes only where its constraints allow.

use serde_json::json;

use crate::harness::{Cluster, foreign_pod, node, pod};

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_cordoned_node_takes_no_pods() {
    let cluster = Cluster::start([node("n1", "4").spec("unschedulable", true)]);

    cluster.create(pod("p", "1"));
    cluster.assert_waits("p", "Unschedulable", &["1 node(s) were unschedulable"]);

    cluster.patch_node("n1", json!({"spec": {"unschedulable": false}}));
    assert_eq!(cluster.node_of("p"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_tainted_node_takes_only_pods_that_tolerate_it() {
    let taint = json!([{"key": "team", "value": "red", "effect": "NoSchedule"}]);
    let cluster = Cluster::start([node("n1", "4").spec("taints", taint)]);

    for team in ["red", "blue"] {
        cluster.create(pod(team, "1").spec("tolerations", json!([{"key": "team", "value": team}])));
    }
    assert_eq!(cluster.node_of("red"), "n1");
    cluster.assert_waits("blue", "Unschedulable", &["untolerated taint"]);

    cluster.patch_node("n1", json!({"spec": {"taints": null}}));
    assert_eq!(cluster.node_of("blue"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn selectors_and_affinity_follow_node_labels() {
    let zones = ["a", "b", "c"].map(|zone| node(&format!("in-{zone}"), "4").label("zone", zone));
    let cluster = Cluster::start(zones);
    let rule = json!({"key": "zone", "operator": "NotIn", "values": ["a", "b"]});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [rule]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});

    cluster.create(pod("avoids-a-and-b", "1").spec("affinity", affinity));
    assert_eq!(cluster.node_of("avoids-a-and-b"), "in-c");
    cluster.create(pod("selects-b", "1").selecting("zone", "b"));
    assert_eq!(cluster.node_of("selects-b"), "in-b");

    cluster.create(pod("selects-ssd", "1").selecting("disk", "ssd"));
    let mismatch = "3 node(s) didn't match Pod's node affinity/selector";
    cluster.assert_waits("selects-ssd", "Unschedulable", &[mismatch]);
    cluster.patch_node("in-c", json!({"metadata": {"labels": {"disk": "ssd"}}}));
    assert_eq!(cluster.node_of("selects-ssd"), "in-c");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_host_port_has_one_user_on_each_node() {
    let port = |protocol| json!([{"containerPort": 80, "hostPort": 8080, "protocol": protocol}]);
    let tenant = foreign_pod("tenant", "1").container("ports", port("TCP")).on("n1");
    let cluster = Cluster::start([node("n1", "4"), node("n2", "4"), tenant]);

    cluster.create(pod("first", "1").container("ports", port("TCP")));
    assert_eq!(cluster.node_of("first"), "n2");
    cluster.create(pod("second", "1").container("ports", port("TCP")));
    cluster.assert_waits("second", "Unschedulable", &["2 node(s) didn't have free ports"]);
    cluster.create(pod("datagrams", "1").container("ports", port("UDP")));
    cluster.node_of("datagrams");

    cluster.end("tenant", "Failed");
    assert_eq!(cluster.node_of("second"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_pod_with_an_unsupported_constraint_waits_and_says_so() {
    let cluster = Cluster::start([node("n1", "1")]);
    let volumes = json!([{"name": "disk", "cinder": {"volumeID": "v"}}]);

    cluster.create(pod("claimant", "1").spec("volumes", volumes));
    cluster.assert_waits("claimant", "Unsupported", &["cinder"]);

    cluster.create(pod("plain", "1"));
    assert_eq!(cluster.node_of("plain"), "n1");
}
