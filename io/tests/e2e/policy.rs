//! Fair shares, limits and preemption.

use alicorn_lab::{List, Pod};
use serde_json::{Value, json};

use crate::harness::{Cluster, Manifest, eventually, node, pod, queues};

/// `leaves` are the children of the root.
fn file(leaves: Value) -> String {
    let root = json!({"name": "root", "submitacl": "*", "queues": leaves});
    let partition = json!({"preemption": {"quotapreemptionenabled": true}, "queues": [root]});
    json!({"partitions": [partition]}).to_string()
}

/// Pods of one core and one application, named `QUEUE-0` and so on.
fn members(queue: &str, count: usize) -> impl Iterator<Item = Manifest> {
    (0..count).map(move |number| {
        pod(&format!("{queue}-{number}"), "1").label("applicationId", queue).label("queue", queue)
    })
}

/// Of the queue's pods: how many exist, and how many of those have a node.
fn census(cluster: &Cluster, queue: &str) -> (usize, usize) {
    let path = format!("/api/v1/namespaces/default/pods?labelSelector=queue={queue}");
    let pods = cluster.api().get::<List<Pod>>(&path).unwrap().items;
    (pods.len(), pods.iter().filter(|pod| pod.node().is_some()).count())
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn queues_share_by_guarantee_through_a_reload_and_a_restart_without_one() {
    let leaf = |name, cores| {
        let properties = json!({"preemption.policy": "disabled"});
        json!({"name": name, "resources": {"guaranteed": {"vcore": cores}}, "properties": properties})
    };
    let settings = queues(&file(json!([leaf("a", 1), leaf("b", 3)])));
    let waiting = members("a", 16).chain(members("b", 16));
    let mut cluster = Cluster::start([settings, node("n1", "8")].into_iter().chain(waiting));
    let bound = |cluster: &Cluster| (census(cluster, "a").1, census(cluster, "b").1);
    eventually((2, 6), || bound(&cluster));

    cluster.edit_queues(&file(json!([leaf("a", 3), leaf("b", 3)])));
    eventually(3000, || cluster.queue_cpu("root.a", "guaranteedResource"));
    cluster.create(node("n2", "6"));
    eventually((7, 7), || bound(&cluster));

    cluster.kill_alicorn();
    cluster.edit_queues(&file(json!([leaf("b", 3)])));
    cluster.start_alicorn();
    eventually(7000, || cluster.queue_cpu("root.a", "allocatedResource"));
    cluster.assert_waits("b-15", "Unschedulable", &["2 Insufficient cpu"]);
    assert_eq!((census(&cluster, "a"), census(&cluster, "b")), ((16, 7), (16, 7)));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_guarantee_a_daemon_and_a_lowered_max_each_preempt() {
    let leaves = |max: u8| {
        let resources = json!({"guaranteed": {"vcore": 1}, "max": {"vcore": max}});
        let delays = json!({"preemption.delay": "1s", "quota.preemption.delay": "1s"});
        let leaf = |name| json!({"name": name, "resources": resources, "properties": delays});
        file(json!([leaf("hog"), leaf("owed"), {"name": "system"}]))
    };
    let mut hogs = members("hog", 5).map(|hog| hog.on("n1"));
    let objects = [queues(&leaves(5)), node("n1", "5")].into_iter().chain(hogs.by_ref().take(4));
    let cluster = Cluster::start(objects);
    // The newest pod is the first victim. A finalizer keeps it there to be looked at.
    let mut victim = hogs.next().unwrap();
    victim.0["metadata"]["finalizers"] = json!(["example.com/hold"]);
    cluster.create(victim);

    members("owed", 2).for_each(|member| cluster.create(member));
    cluster.assert_waits("owed-0", "Preempting", &["n1"]);
    cluster.assert_event("hog-4", "Normal", "Preempted", &["default/owed-0", "root.owed"]);
    eventually((true, true), || {
        let victim: Value = cluster.api().get(&cluster.pod("hog-4").path()).unwrap();
        let mut conditions = victim["status"]["conditions"].as_array().into_iter().flatten();
        let is_marked = conditions.any(|condition| condition["type"] == "DisruptionTarget");
        (is_marked, victim["metadata"]["deletionTimestamp"].is_string())
    });
    assert_eq!(census(&cluster, "owed"), (2, 0));
    cluster.patch_pod("hog-4", json!({"metadata": {"finalizers": null}}));
    cluster.node_of("owed-0");
    assert_eq!((census(&cluster, "hog"), census(&cluster, "owed")), ((4, 4), (2, 1)));

    let on_n1 =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]});
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_n1]}});
    let mut agent =
        pod("agent", "1").in_queue("system").spec("affinity", json!({"nodeAffinity": required}));
    agent.0["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}]);
    cluster.create(agent);
    cluster.node_of("agent");
    assert_eq!(census(&cluster, "hog"), (3, 3));

    cluster.edit_queues(&leaves(1));
    eventually((1, 1), || census(&cluster, "hog"));
    assert!(cluster.pod("hog-0").node().is_some(), "the first pod is the one that stays");
    cluster.assert_waits("owed-1", "QuotaExceeded", &["root.owed", "1 vcore short"]);
}
