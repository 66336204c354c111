//! An object that Alicorn cannot read harms that object alone.

use crate::harness::{Cluster, foreign_pod, node, pod};

/// Kubernetes accepts this many CPUs, though no 64-bit integer holds them as millicores.
const OVERFLOWING: &str = "9E";

const HOSTNAME: &str = "kubernetes.io/hostname";

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_waiting_pod_with_an_overflowing_request_is_told_so() {
    let cluster = Cluster::start_needing(&[], [node("n1", "1"), pod("huge", OVERFLOWING)]);

    cluster.assert_waits("huge", "InvalidPod", &["cpu", OVERFLOWING]);

    cluster.create(pod("plain", "1"));
    assert_eq!(cluster.node_of("plain"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_running_pod_with_an_overflowing_request_fills_its_node() {
    let mut cluster = Cluster::start([
        node("n1", "4"),
        node("n2", "4"),
        node("n3", "1"),
        foreign_pod("theirs", OVERFLOWING).on("n1"),
        pod("ours", OVERFLOWING).on("n2"),
    ]);
    cluster.create(pod("anywhere", "1"));
    assert_eq!(cluster.node_of("anywhere"), "n3");

    for (huge, node) in [("theirs", "n1"), ("ours", "n2")] {
        cluster.alicorn().wait_for_log(&[&format!("/{huge} "), "cpu", OVERFLOWING]).unwrap();
        let neighbour = format!("beside-{huge}");
        cluster.create(pod(&neighbour, "1m").selecting(HOSTNAME, node));
        cluster.assert_waits(&neighbour, "Unschedulable", &[]);

        cluster.end(huge, "Succeeded");
        assert_eq!(cluster.node_of(&neighbour), node);
    }
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_node_with_an_overflowing_capacity_is_named_and_the_others_are_used() {
    let mut cluster =
        Cluster::start_needing(&[], [node("boundless", OVERFLOWING), node("n1", "1")]);

    cluster.alicorn().wait_for_log(&["boundless", OVERFLOWING]).unwrap();

    cluster.create(pod("p", "1").selecting(HOSTNAME, "n1"));
    assert_eq!(cluster.node_of("p"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_malformed_user_annotation_is_reported_and_the_pod_still_runs() {
    let cluster = Cluster::start_needing(&[], [node("n1", "1")]);

    cluster.create(pod("garbled", "1").user_info(r#"{"user": "alice"#));

    cluster.assert_event("garbled", "Warning", "InvalidPod", &["user.info"]);
    assert_eq!(cluster.node_of("garbled"), "n1");
}
