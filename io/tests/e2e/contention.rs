//! What Alicorn reads from pods, and writes to them, about room that is held or not yet free.

use serde_json::{Value, json};

use crate::harness::{Cluster, Engine, Manifest, eventually, foreign_pod, node, pod, queues};
use crate::sources::{POD_GROUPS, crd, create};

fn in_group(name: &str, cpu: &str) -> Manifest {
    pod(name, cpu).label("scheduling.x-k8s.io/pod-group", "trio")
}

fn with_trio(objects: impl IntoIterator<Item = Manifest>) -> Cluster {
    let cluster = Cluster::without_alicorn([crd(POD_GROUPS)].into_iter().chain(objects));
    create(&cluster, POD_GROUPS, "trio", json!({"spec": {"minMember": 3}}));
    cluster.started()
}

fn nominated_node(cluster: &Cluster, name: &str) -> String {
    let pod: Value = cluster.api().get(&cluster.pod(name).path()).unwrap();
    pod["status"]["nominatedNodeName"].as_str().unwrap_or("none").into()
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_gang_shows_the_room_that_it_holds_and_gives_it_to_a_pod_that_can_run() {
    let members = ["a", "b", "c"];
    let nodes = [node("n1", "4"), node("n2", "4")];
    let cluster = with_trio(nodes.into_iter().chain(members.map(|name| in_group(name, "4"))));
    let held = || {
        let mut nodes = members.map(|name| nominated_node(&cluster, name));
        nodes.sort();
        nodes.join(" ")
    };
    eventually("n1 n2 none".to_owned(), held);

    cluster.create(pod("small", "1").alone());
    let other = if cluster.node_of("small") == "n1" { "n2" } else { "n1" };
    eventually(format!("{other} none none"), held);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_retry_of_a_gang_that_has_finished_runs_alone_after_a_restart() {
    let members = ["a", "b", "c"];
    let mut cluster =
        with_trio(members.map(|it| in_group(it, "1")).into_iter().chain([node("n1", "4")]));
    for (name, phase) in members.into_iter().zip(["Succeeded", "Succeeded", "Failed"]) {
        cluster.node_of(name);
        cluster.end(name, phase);
    }
    cluster.kill_alicorn();
    cluster.create(in_group("retry", "1"));
    cluster.start_alicorn();
    assert_eq!(cluster.node_of("retry"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_room_of_another_schedulers_nominated_pod_stays_free() {
    let cluster = Cluster::without_alicorn([node("n1", "4"), foreign_pod("critical", "2")]);
    let status = format!("{}/status", cluster.pod("critical").path());
    cluster.api().patch(&status, &json!({"status": {"nominatedNodeName": "n1"}})).unwrap();
    cluster.create(pod("batch", "3"));
    let cluster = cluster.started();
    cluster.assert_waits("batch", "Unschedulable", &[]);
    cluster.delete_pod("critical");
    assert_eq!(cluster.node_of("batch"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_pod_counts_in_its_queue_while_its_node_is_away_and_not_past_its_grace_period() {
    let leaf = json!({"name": "a", "resources": {"max": {"vcore": 2}}});
    let root = json!({"name": "root", "submitacl": "*", "queues": [leaf]});
    let mut first = pod("first", "2").in_queue("a").on("gone");
    first.0["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let settings = queues(&json!({"partitions": [{"queues": [root]}]}).to_string());
    let objects = [settings, node("n1", "4"), first, pod("retry", "2").in_queue("a")];
    let cluster = Cluster::on(Engine::BuiltIn, objects).started();
    cluster.assert_waits("retry", "QuotaExceeded", &["root.a"]);
    cluster.delete_pod("first");
    assert_eq!(cluster.node_of("retry"), "n1");
    assert_eq!(cluster.pod("first").node(), Some("gone"));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_restart_keeps_the_queue_of_a_first_pod_that_has_gone_and_the_deadline_of_a_gang() {
    let root =
        json!({"name": "root", "submitacl": "*", "queues": [{"name": "a"}, {"name": "default"}]});
    let settings = queues(&json!({"partitions": [{"queues": [root]}]}).to_string());
    let driver = pod("driver", "1").in_queue("a");
    let mut cluster = with_trio([settings, node("n1", "4"), driver]);
    cluster.node_of("driver");
    cluster.create(pod("executor", "1").label("applicationId", "driver"));
    cluster.node_of("executor");
    cluster.delete_pod("driver");
    ["a", "b", "c"].into_iter().for_each(|name| cluster.create(in_group(name, "2")));
    let deadlines = |cluster: &Cluster| {
        let saved = ["a", "b", "c"].into_iter().filter_map(|name| {
            let pod: Value = cluster.api().get(&cluster.pod(name).path()).unwrap();
            let saved: Value = serde_json::from_str(
                pod["metadata"]["annotations"]["alicorn/saved-state"].as_str()?,
            )
            .unwrap();
            saved["deadline"]["reserving"].as_u64()
        });
        Vec::from_iter(saved)
    };
    eventually(1, || deadlines(&cluster).len());
    let deadline = deadlines(&cluster)[0];

    cluster.kill_alicorn();
    cluster.create(node("n2", "2"));
    cluster.start_alicorn();
    eventually(vec![deadline; 2], || deadlines(&cluster));
    eventually(1000, || cluster.queue_cpu("root.a", "allocatedResource"));
}
