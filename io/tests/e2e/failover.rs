//! Two replicas on one Lease, while pods fill their nodes exactly.

use std::collections::BTreeMap;
use std::path::Path;

use alicorn_lab::{Arrivals, Daemon, PATIENCE, User, wait_for};
use serde_json::Value;

use crate::harness::{Cluster, Engine, PROGRAM, eventually, node, pod, series};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/yunikorn/leases/alicorn";
const SHORT: &str = "4";
/// No test waits this long.
const ENDLESS: &str = "3600";

const NODES: usize = 20;
/// Each node takes ten pods, and no more.
const WAVE: usize = NODES * 10;

fn replica(cluster: &Cluster, lease_seconds: &str) -> Daemon {
    let kubeconfig = cluster.lab.kubeconfig(User::Scheduler, &cluster.lab.url()).unwrap();
    let mut flags = cluster.engine_flags();
    flags.extend(["--leader-elect", "--lease-duration", lease_seconds]);
    Daemon::spawn(&cluster.lab, Path::new(PROGRAM), &kubeconfig, &flags).unwrap()
}

fn leads(replica: &mut Daemon) -> bool {
    series(replica)["alicorn_leader"] == 1.0
}

fn stands_by(replica: &mut Daemon) -> bool {
    let (status, text) = replica.get("/readyz").unwrap();
    status == 200 && text.starts_with("ok: standing by;") && text.ends_with(" leads\n")
}

/// Puts the leader first. On a loaded machine a short lease can change hands at any time.
fn sort(replicas: &mut [Daemon; 2]) {
    eventually(true, || {
        replicas.swap(0, 1);
        leads(&mut replicas[0]) && stands_by(&mut replicas[1])
    });
}

/// Returns once the leader is binding a wave that it got all at once, by way of new nodes for pods that wait.
fn start_wave(cluster: &Cluster, wave: &str) {
    let pods = (0..WAVE).map(|it| pod(&format!("{wave}{it}"), "1").selecting("wave", wave).0);
    cluster.api().create_all(&Vec::from_iter(pods)).unwrap();
    let mut binds = Arrivals::of_binds(cluster.api()).unwrap();
    let nodes = (0..NODES).map(|it| node(&format!("{wave}{it}"), "10").label("wave", wave).0);
    cluster.api().create_all(&Vec::from_iter(nodes)).unwrap();
    binds.wait_for(1).unwrap();
}

#[track_caller]
fn assert_filled_exactly(cluster: &Cluster) {
    let all_bound = || {
        let pods = cluster.api().pods()?;
        Ok(pods.iter().all(|pod| pod.node().is_some()).then_some(pods))
    };
    let mut loads = BTreeMap::new();
    for pod in wait_for("every bind", PATIENCE, all_bound).unwrap() {
        *loads.entry(pod.node().unwrap().to_owned()).or_insert(0) += 1;
    }
    assert!(loads.values().all(|load| *load == 10), "{loads:?}");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_standby_takes_over_from_a_frozen_and_from_a_killed_leader() {
    let cluster = Cluster::without_alicorn([]);
    let mut replicas = [(); 2].map(|()| replica(&cluster, SHORT));
    sort(&mut replicas);

    start_wave(&cluster, "a");
    sort(&mut replicas);
    replicas[0].freeze().unwrap();
    eventually(true, || leads(&mut replicas[1]));
    assert_filled_exactly(&cluster);
    // What it sees first on waking would have it bind this pod, if it still took itself for the leader.
    replicas[1].freeze().unwrap();
    cluster.create(node("spare", "10"));
    (0..10).for_each(|it| cluster.create(pod(&format!("late{it}"), "1")));
    let transitions =
        || cluster.api().get::<Value>(LEASE).unwrap()["spec"]["leaseTransitions"].take();
    let before = transitions();
    replicas[0].thaw().unwrap();
    wait_for("the first bind", PATIENCE, || {
        Ok(cluster.api().pods()?.iter().any(|pod| pod.node() == Some("spare")).then_some(()))
    })
    .unwrap();
    assert_ne!(transitions(), before, "it bound a pod without winning the Lease back");
    replicas[1].thaw().unwrap();
    assert_filled_exactly(&cluster);

    sort(&mut replicas);
    start_wave(&cluster, "b");
    let is_first = leads(&mut replicas[0]);
    replicas.swap(0, usize::from(!is_first));
    let [leader, mut standby] = replicas;
    drop(leader);
    eventually(true, || leads(&mut standby));
    assert_filled_exactly(&cluster);
    assert!(!standby.log().contains("panicked at"));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_standby_relays_rest_leaves_the_engine_alone_and_follows_a_clean_shutdown_at_once() {
    let mut cluster = Cluster::on(Engine::Grpc, [node("n1", "4"), pod("first", "1")]);
    let mut leader = replica(&cluster, ENDLESS);
    cluster.node_of("first");
    let mut standby = replica(&cluster, SHORT);
    eventually(true, || stands_by(&mut standby));

    let explanation = "/ws/v1/explain/default/first";
    assert_eq!(standby.get(explanation).unwrap().0, 200);
    assert_eq!(standby.get(explanation).unwrap(), leader.get(explanation).unwrap());
    let (_, report) = standby.get("/ws/v1/scheduler/healthcheck").unwrap();
    assert!(report.contains(r#""Healthy":true"#), "{report}");
    assert!(!leads(&mut standby) && !series(&mut standby).contains_key("alicorn_waiting_pods"));
    assert_eq!(series(cluster.engine_host())[r#"yunikorn_scheduler_node{state="active"}"#], 1.0);
    assert!(!standby.log().contains("the engine at") && !leader.log().contains("lost the engine"));

    leader.terminate().unwrap();
    assert_eq!(leader.wait_for_exit(PATIENCE).unwrap().code(), Some(0));
    cluster.create(pod("second", "1"));

    assert_eq!(cluster.node_of("second"), "n1");
    eventually(2000, || cluster.queue_cpu("root.default", "allocatedResource"));
}
