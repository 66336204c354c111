//! Either process dies, or the connection does, while pods are being bound.

use std::collections::BTreeMap;
use std::path::Path;

use alicorn_lab::{Arrivals, Burst, EngineServer, List, PATIENCE, Pod, wait_for};
use serde_json::Value;

use crate::harness::{Cluster, Engine, PROGRAM, Remote, eventually, pod};

const BURST: Burst = Burst { pods: 2000, one_node_in: 2 };

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_burst_is_bound_though_each_process_is_killed_and_the_connection_cut() {
    let server = EngineServer::start(Path::new(PROGRAM), &[]).unwrap();
    let link = server.link().unwrap();
    let flags = vec![format!("--engine=http://{}", link.address())];
    let mut cluster = Cluster::on(Engine::BuiltIn, []).using(Remote::of(server, flags));
    BURST.create(cluster.api()).unwrap();

    until_binds_flow(&mut cluster, |cluster| _ = cluster.spawn_alicorn());
    cluster.engine().kill();
    assert_binds_stop(&mut cluster);

    until_binds_flow(&mut cluster, |cluster| cluster.engine().restart().unwrap());
    link.cut();
    assert_binds_stop(&mut cluster);

    until_binds_flow(&mut cluster, |_| link.mend());
    cluster.kill_alicorn();
    assert_at_rest_with_pods_waiting(&cluster);

    cluster.start_alicorn();
    eventually(false, || has_waiting_pods(&cluster));
    assert_ledger_is_the_truth(&mut cluster);

    // With nothing to ask of it, only the heartbeat can show that the engine has stalled.
    cluster.engine().daemon().unwrap().freeze().unwrap();
    cluster.alicorn().wait_for_log(&["lost the engine", "stalled"]).unwrap();
    assert_not_ready(&mut cluster);
    cluster.create(pod("late", "1"));
    cluster.engine().daemon().unwrap().thaw().unwrap();
    cluster.node_of("late");
}

fn until_binds_flow(cluster: &mut Cluster, start: impl FnOnce(&mut Cluster)) {
    let mut binds = Arrivals::of_binds(cluster.api()).unwrap();
    start(cluster);
    binds.wait_for(1).unwrap();
}

fn assert_not_ready(cluster: &mut Cluster) {
    eventually((503, "not connected to the engine\n".into()), || {
        cluster.alicorn().get("/readyz").unwrap()
    });
}

fn assert_binds_stop(cluster: &mut Cluster) {
    assert_not_ready(cluster);
    assert_at_rest_with_pods_waiting(cluster);
}

fn assert_at_rest_with_pods_waiting(cluster: &Cluster) {
    wait_for("the binds in flight to land", PATIENCE, || {
        let page: List<Value> = cluster.api().get("/api/v1/pods?limit=1")?;
        let mut changes = cluster.api().watch::<Pod>("/api/v1/pods", page.version(), 2)?;
        Ok(changes.next().is_none().then_some(()))
    })
    .unwrap();
    assert!(has_waiting_pods(cluster), "binds went on, or the fault came too late");
}

fn has_waiting_pods(cluster: &Cluster) -> bool {
    let path = "/api/v1/pods?fieldSelector=spec.nodeName%3D&limit=1";
    !cluster.api().get::<List<Pod>>(path).unwrap().items.is_empty()
}

/// The engine holds each pod once, on the node that the API server names, and no node has too many.
fn assert_ledger_is_the_truth(cluster: &mut Cluster) {
    let mut truth = BTreeMap::<String, Vec<String>>::new();
    for pod in cluster.api().pods().unwrap() {
        truth.entry(pod.node().unwrap().into()).or_default().push(pod.name().into());
    }
    assert_eq!(truth.len(), BURST.pods / BURST.pods_per_node());
    assert!(truth.values().all(|pods| pods.len() == BURST.pods_per_node()), "{truth:?}");

    let residents = |node: &Value| {
        assert_eq!(node["foreignAllocations"], Value::Null);
        let name = |it: &Value| {
            it["allocationTags"]["kubernetes.io/meta/podName"].as_str().unwrap().to_owned()
        };
        let mut pods: Vec<_> = node["allocations"].as_array()?.iter().map(name).collect();
        pods.sort();
        Some((node["nodeID"].as_str()?.to_owned(), pods))
    };
    eventually(truth, || {
        cluster.rest("nodes").as_array().unwrap().iter().filter_map(residents).collect()
    });
    assert_eq!(cluster.queue_cpu("root.default", "allocatedResource"), BURST.pods as i64 * 1000);
    assert_eq!(cluster.queue_cpu("root.default", "pendingResource"), 0);
}
