//! 5,000 pods that fill 1,000 nodes exactly. Room that leaks leaves a pod waiting, and room that is
//! given out twice over-commits a node.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use alicorn_lab::{Arrivals, List, PATIENCE, Pod, wait_for};
use serde_json::Value;

use crate::harness::{Cluster, Engine, Ledger, eventually, node, pod};
use crate::recording::{EVENTS, assert_replay, scheduled_events, shut_down};

const NODES: usize = 1000;
const PODS: usize = 5000;
const POD_PATH: &str = "/api/v1/pods";

/// Only a scheduler that is stuck takes this long.
const BURST_LIMIT: Duration = Duration::from_secs(300);

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_burst_is_bound_and_announced_and_its_recording_replays() {
    let mut cluster = cluster_of_nodes();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("burst.jsonl");
    let flags = ["--record", path.to_str().unwrap()];
    cluster.spawn_alicorn_with_flags(&flags).wait_until_ready().unwrap();

    submit_pods(&cluster);

    let all_announced = || {
        // Counting them is cheap only without a selector, so that comes second.
        let page: Value = cluster.api().get(&format!("{EVENTS}?limit=1"))?;
        let are_enough = page["metadata"]["remainingItemCount"].as_u64() >= Some(PODS as u64 - 1);
        Ok((are_enough && scheduled_events(&cluster) == PODS).then_some(()))
    };
    wait_for("an Event for each bind", 2 * BURST_LIMIT, all_announced).unwrap();
    assert_filled_exactly(&mut cluster);
    shut_down(cluster.alicorn());
    assert_eq!(fs::read_to_string(&path).unwrap().matches("BindAnswered").count(), PODS);
    assert_replay(&path, 0, &["identical effects", "because Alicorn shut down"]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_burst_is_bound_though_alicorn_is_killed() {
    let mut cluster = cluster_in_mid_burst();

    cluster.kill_alicorn();
    wait_until_pods_stop_changing(&cluster);
    assert_some_still_wait(&cluster);
    cluster.start_alicorn();

    assert_filled_exactly(&mut cluster);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_burst_is_bound_though_the_api_server_restarts() {
    let mut cluster = cluster_in_mid_burst();

    cluster.lab.start_api_server().unwrap();
    assert_some_still_wait(&cluster);

    assert_filled_exactly(&mut cluster);
}

/// Each node's name and CPUs: from 3 to 7, and 5 on average. Every pod asks for one.
fn node_sizes() -> impl Iterator<Item = (String, i64)> {
    (0..NODES).map(|number| format!("n{number:04}")).zip((3..=7).cycle())
}

fn cluster_of_nodes() -> Cluster {
    let cluster = Cluster::on(Engine::with(&[]), []);
    let nodes: Vec<_> = node_sizes().map(|(name, cpus)| node(&name, &cpus.to_string()).0).collect();
    cluster.api().create_all(&nodes).unwrap();
    cluster
}

fn submit_pods(cluster: &Cluster) {
    let member = |number: usize| {
        pod(&format!("p{number:04}"), "1").label("applicationId", &format!("app{}", number % 50)).0
    };
    cluster.api().create_all(&(0..PODS).map(member).collect::<Vec<_>>()).unwrap();
}

/// Returns as soon as a fifth of the pods are bound. They all exist before Alicorn starts, so it is
/// then binding as fast as it can.
fn cluster_in_mid_burst() -> Cluster {
    let mut cluster = cluster_of_nodes();
    submit_pods(&cluster);
    let mut binds =
        Arrivals::of_binds(cluster.api()).unwrap().giving_up_after(BURST_LIMIT.as_secs());

    cluster.start_alicorn();

    binds.wait_for(PODS / 5 + 1).expect("the burst never got going");
    cluster
}

fn present_version(cluster: &Cluster) -> String {
    let page: List<Value> = cluster.api().get(&format!("{POD_PATH}?limit=1")).unwrap();
    page.version().to_owned()
}

/// Binds that a dead process had sent may still land.
fn wait_until_pods_stop_changing(cluster: &Cluster) {
    wait_for("the last writes to land", PATIENCE, || {
        let mut changes = cluster.api().watch::<Pod>(POD_PATH, &present_version(cluster), 3)?;
        Ok(changes.next().is_none().then_some(()))
    })
    .unwrap();
}

fn unbound_pods(cluster: &Cluster, at_most: usize) -> usize {
    let path = format!("{POD_PATH}?fieldSelector=spec.nodeName%3D&limit={at_most}");
    cluster.api().get::<List<Pod>>(&path).unwrap().items.len()
}

#[track_caller]
fn assert_some_still_wait(cluster: &Cluster) {
    assert_eq!(unbound_pods(cluster, 100), 100, "the fault came too late to be in mid-burst");
}

fn assert_filled_exactly(cluster: &mut Cluster) {
    let all_bound = || Ok((unbound_pods(cluster, 1) == 0).then_some(()));
    let _ = wait_for("every pod to be bound", BURST_LIMIT, all_bound);

    let pods = cluster.api().pods().unwrap();
    assert_eq!(pods.len(), PODS);
    let mut load = BTreeMap::new();
    for pod in &pods {
        let node = pod.node().unwrap_or_else(|| panic!("never bound: {pod:?}"));
        assert_eq!(pod.scheduled().unwrap().status, "True", "{pod:?}");
        *load.entry(node).or_insert(0) += 1;
    }
    for (name, cpus) in node_sizes() {
        assert_eq!(load.get(name.as_str()), Some(&cpus), "pods on {name}");
    }

    // Alicorn's own accounting must come to agree with the API server's.
    eventually(None, || {
        let ledgers = cluster.ledgers();
        node_sizes().find_map(|(name, cpus)| {
            let full = Ledger { capacity: cpus * 1000, own: cpus * 1000, foreign: 0 };
            let found = ledgers.get(&name).copied();
            (found != Some(full)).then_some((name, found))
        })
    });
}
