//! Histories that have broken other schedulers.

use alicorn_lab::{Change, Link, List, User};
use serde_json::{Value, json};

use crate::harness::{Cluster, Ledger, Manifest, foreign_pod, node, pod};

/// YUNIKORN-3381
#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn f1_an_orphan_that_has_ended_is_not_adopted() {
    let mut cluster = Cluster::start([
        foreign_pod("lives", "1").on("late"),
        foreign_pod("succeeds", "2").on("late"),
        foreign_pod("fails", "4").on("late"),
    ]);

    cluster.end("succeeds", "Succeeded");
    cluster.end("fails", "Failed");
    // Pods share one watch: a condition on this one shows that the endings have been seen.
    cluster.create(pod("rest", "7"));
    cluster.assert_waits("rest", "Unschedulable", &[]);
    cluster.create(node("late", "8"));

    assert_eq!(cluster.node_of("rest"), "late");
    cluster.assert_ledger("late", Ledger { capacity: 8000, own: 7000, foreign: 1000 });

    // What was never charged is never given back.
    cluster.delete_pod("succeeds");
    cluster.delete_pod("fails");
    cluster.create(pod("extra", "1m"));
    cluster.assert_waits("extra", "Unschedulable", &["Insufficient cpu"]);
    cluster.assert_ledger("late", Ledger { capacity: 8000, own: 7000, foreign: 1000 });
}

/// YUNIKORN-3317
#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn f2_a_foreign_pod_is_charged_once_however_it_is_first_seen() {
    let (mut cluster, link) = start_behind_a_link([
        node("n1", "8"),
        foreign_pod("watched", "1"),
        foreign_pod("reborn", "2"),
    ]);

    // An update in which the requests stay the same.
    cluster.try_to_bind("watched", "n1", "").unwrap();
    cluster.assert_ledger("n1", Ledger { capacity: 8000, own: 0, foreign: 1000 });

    unseen(&mut cluster, &link, |cluster| {
        cluster.delete_pod("reborn");
        for (name, cpu) in [("reborn", "2"), ("sudden", "4")] {
            cluster.create(foreign_pod(name, cpu));
            cluster.try_to_bind(name, "n1", "").unwrap();
        }
    });
    cluster.assert_ledger("n1", Ledger { capacity: 8000, own: 0, foreign: 7000 });

    cluster.patch_pod("sudden", json!({"metadata": {"labels": {"seen": "again"}}}));
    cluster.create(pod("too-large", "1001m"));
    cluster.assert_waits("too-large", "Unschedulable", &["Insufficient cpu"]);
    cluster.create(pod("rest", "1"));
    assert_eq!(cluster.node_of("rest"), "n1");
}

/// YUNIKORN-282
#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn f3_a_node_replaced_under_its_name_keeps_nothing_stale() {
    let old = node("n1", "4").label("age", "old").spec("unschedulable", true);
    let (mut cluster, link) = start_behind_a_link([
        old.spec("taints", json!([{"key": "worn", "effect": "NoSchedule"}])),
        pod("goes", "2").on("n1"),
        pod("stays", "500m").on("n1"),
        foreign_pod("stays-too", "500m").on("n1"),
    ]);
    cluster.assert_ledger("n1", Ledger { capacity: 4000, own: 2500, foreign: 500 });

    unseen(&mut cluster, &link, |cluster| {
        cluster.api().delete("/api/v1/nodes/n1").unwrap();
        cluster.api().remove(&cluster.pod("goes")).unwrap();
        cluster.create(node("n1", "8").label("age", "new"));
    });
    cluster.assert_ledger("n1", Ledger { capacity: 8000, own: 500, foreign: 500 });

    cluster.create(pod("wants-old", "1").selecting("age", "old"));
    cluster.assert_waits("wants-old", "Unschedulable", &["affinity/selector"]);
    cluster.create(pod("wants-new", "7").selecting("age", "new"));
    assert_eq!(cluster.node_of("wants-new"), "n1");
}

fn start_behind_a_link(objects: impl IntoIterator<Item = Manifest>) -> (Cluster, Link) {
    let mut cluster = Cluster::without_alicorn(objects);
    let link = cluster.lab.link().unwrap();
    let kubeconfig = cluster.lab.kubeconfig(User::Scheduler, &link.url()).unwrap();
    cluster.spawn_alicorn_with(&kubeconfig).wait_until_ready().unwrap();
    (cluster, link)
}

/// Makes changes of which Alicorn can only ever see the sum: it is cut off meanwhile, and the API
/// server then forgets its history, so that Alicorn has to list again.
fn unseen(cluster: &mut Cluster, link: &Link, change: impl FnOnce(&Cluster)) {
    link.cut();
    let before: List<Value> = cluster.api().get("/api/v1/nodes").unwrap();
    change(cluster);
    cluster.lab.start_api_server().unwrap();

    for collection in ["/api/v1/pods", "/api/v1/nodes"] {
        let first = cluster.api().watch::<Value>(collection, before.version(), 10).unwrap().next();
        assert!(matches!(first, Some(Ok(Change::Error { code: 410 }))), "{collection}: {first:?}");
    }
    link.mend();
}
