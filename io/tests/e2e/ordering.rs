//! Which pod goes first, and to which node.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Cluster, Manifest, foreign_pod, node, pod, queues};

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_pods_of_an_application_go_by_priority_then_age() {
    assert_priority_then_age(|pod| pod.label("applicationId", "shared"));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_applications_of_a_queue_go_by_priority_then_age() {
    assert_priority_then_age(Manifest::alone);
}

fn assert_priority_then_age(assign_application: fn(Manifest) -> Manifest) {
    let high = Manifest(json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "high"},
        "value": 1000,
        "preemptionPolicy": "Never",
    }));
    let cluster = Cluster::start([high, node("n1", "1"), foreign_pod("tenant", "1").on("n1")]);
    // In neither alphabetical order nor its reverse.
    for name in ["old", "recent", "new"] {
        cluster.create(assign_application(pod(name, "1")));
        // Kubernetes records creation times in whole seconds.
        sleep(Duration::from_secs(1));
    }
    cluster.create(assign_application(pod("priority", "1").spec("priorityClassName", "high")));
    cluster.assert_waits("priority", "Unschedulable", &["Insufficient cpu"]);

    let mut holder = "tenant";
    for next in ["priority", "old", "recent", "new"] {
        cluster.end(holder, "Succeeded");
        assert_eq!(cluster.node_of(next), "n1");
        holder = next;
    }
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn fair_fills_the_emptiest_node() {
    assert_eq!(nodes_chosen_by("fair"), ["empty", "empty", "light"]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn binpacking_fills_the_fullest_node() {
    assert_eq!(nodes_chosen_by("binpacking"), ["heavy", "light", "light"]);
}

/// Where three pods of 1 CPU go, one by one, among nodes with 0, 1.5 and 3 of 4 CPUs in use.
fn nodes_chosen_by(policy: &str) -> [String; 3] {
    let cluster = Cluster::start_needing(
        &[],
        [
            queues(&format!(
                "partitions:
  - name: default
    nodesortpolicy: {{type: {policy}}}
    placementrules: [{{name: tag, value: namespace, create: true}}]
    queues: [{{name: root, submitacl: '*'}}]"
            )),
            node("empty", "4"),
            node("light", "4"),
            node("heavy", "4"),
            foreign_pod("small", "1500m").on("light"),
            foreign_pod("large", "3").on("heavy"),
        ],
    );
    ["p1", "p2", "p3"].map(|name| {
        cluster.create(pod(name, "1"));
        cluster.node_of(name)
    })
}
