//! Pods get bound where there is room, and get conditions and Events that say what happened.

use alicorn_lab::{PATIENCE, wait_for};
use serde_json::json;

use crate::harness::{Cluster, Ledger, Manifest, eventually, foreign_pod, node, pod};

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn own_pods_are_bound_and_others_are_left_alone() {
    let mut cluster = Cluster::start_needing(&[], [node("n1", "4")]);

    cluster.create(foreign_pod("theirs", "1"));
    cluster.create(pod("ours", "1"));

    assert_eq!(cluster.node_of("ours"), "n1");
    cluster.assert_event("ours", "Normal", "Scheduled", &["n1"]);
    cluster.assert_ledger("n1", Ledger { capacity: 4000, own: 1000, foreign: 0 });
    eventually(1000, || cluster.queue_cpu("root.default", "allocatedResource"));
    let theirs = cluster.pod("theirs");
    assert!(theirs.node().is_none() && theirs.scheduled().is_none(), "{theirs:?}");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_pod_waits_until_a_node_has_room() {
    let cluster = Cluster::start([node("n1", "2"), foreign_pod("tenant", "1500m").on("n1")]);
    let full = ["0/1 nodes are available: 1 Insufficient cpu."];

    cluster.create(pod("first", "1"));
    cluster.assert_waits("first", "Unschedulable", &full);
    cluster.assert_event("first", "Warning", "FailedScheduling", &full);
    cluster.delete_pod("tenant");
    assert_eq!(cluster.node_of("first"), "n1");

    cluster.create(pod("second", "1001m"));
    cluster.assert_waits("second", "Unschedulable", &full);
    cluster.patch_node("n1/status", json!({"status": {"allocatable": {"cpu": "2001m"}}}));
    assert_eq!(cluster.node_of("second"), "n1");

    cluster.create(pod("third", "1"));
    cluster.assert_waits("third", "Unschedulable", &full);
    cluster.create(node("n2", "1"));
    assert_eq!(cluster.node_of("third"), "n2");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_gated_pod_takes_no_room_until_its_gates_are_gone() {
    let mut cluster = Cluster::start([node("n1", "2")]);

    cluster
        .create(pod("gated", "1").spec("schedulingGates", json!([{"name": "example.com/hold"}])));
    cluster.create(pod("free", "2"));
    assert_eq!(cluster.node_of("free"), "n1");
    cluster.end("free", "Succeeded");
    cluster.assert_ledger("n1", Ledger { capacity: 2000, own: 0, foreign: 0 });
    cluster.assert_waits("gated", "SchedulingGated", &[]);

    cluster.patch_pod("gated", json!({"spec": {"schedulingGates": null}}));
    assert_eq!(cluster.node_of("gated"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn sidecars_init_containers_and_overhead_are_charged() {
    let sandbox = Manifest(json!({
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "sandbox"},
        "handler": "sandbox",
        "overhead": {"podFixed": {"cpu": "50m"}},
    }));
    let mut cluster = Cluster::start([sandbox, node("n1", "2549m")]);
    let requests = |cpu| json!({"requests": {"cpu": cpu}});
    let init_containers = json!([
        {"name": "sidecar", "image": "none", "resources": requests("500m"), "restartPolicy": "Always"},
        {"name": "init", "image": "none", "resources": requests("2")},
    ]);

    // At its peak it runs `init` beside the sidecar, in the sandbox: 2000 + 500 + 50.
    cluster.create(
        pod("layered", "1")
            .spec("initContainers", init_containers)
            .spec("runtimeClassName", "sandbox"),
    );
    cluster.assert_waits("layered", "Unschedulable", &["Insufficient cpu"]);

    cluster.create(node("n2", "2550m"));
    assert_eq!(cluster.node_of("layered"), "n2");
    cluster.assert_ledger("n2", Ledger { capacity: 2550, own: 2550, foreign: 0 });
}

/// Room appears while the pods' Unschedulable conditions are being written, so that those writes race
/// with the binds.
#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_bound_pod_is_never_left_marked_as_unscheduled() {
    let names: Vec<_> = (0..100).map(|number| format!("p{number:02}")).collect();
    let mut cluster = Cluster::without_alicorn(names.iter().map(|name| pod(name, "1")));
    cluster.start_alicorn();

    wait_for("a first condition", PATIENCE, || {
        Ok(cluster.api().pods()?.into_iter().find(|pod| pod.scheduled().is_some()))
    })
    .unwrap();
    cluster.create(node("n1", "100"));
    for name in &names {
        cluster.assert_event(name, "Normal", "Scheduled", &["n1"]);
    }
    cluster.alicorn().terminate().unwrap();
    cluster.alicorn().wait_for_exit(PATIENCE).unwrap();

    for pod in cluster.api().pods().unwrap() {
        assert_eq!(pod.scheduled().unwrap().status, "True", "{pod:?}");
    }
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_refused_bind_starves_nobody_and_succeeds_once_allowed() {
    let [policy, enforcement] = policy_against_binding("barred");
    let mut cluster =
        Cluster::without_alicorn([policy, enforcement, node("n1", "1"), pod("barred", "1")]);
    wait_for("the policy to take effect", PATIENCE, || {
        let refusal = cluster.try_to_bind("barred", "n1", "?dryRun=All").err();
        Ok(refusal.filter(|error| error.to_string().contains("not today")))
    })
    .unwrap();

    cluster.start_alicorn();
    cluster.assert_waits("barred", "SchedulerError", &["not today"]);
    cluster.create(pod("later", "1"));
    assert_eq!(cluster.node_of("later"), "n1");

    let enforcements = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
    cluster.api().delete(&format!("{enforcements}/bar")).unwrap();
    cluster.end("later", "Succeeded");
    assert_eq!(cluster.node_of("barred"), "n1");
    cluster.assert_ledger("n1", Ledger { capacity: 1000, own: 1000, foreign: 0 });
}

fn policy_against_binding(pod: &str) -> [Manifest; 2] {
    let object = |kind, spec| {
        let version = "admissionregistration.k8s.io/v1";
        Manifest(
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "bar"}, "spec": spec}),
        )
    };
    let binds = json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods/binding"],
    });
    let rule = json!({"expression": format!("request.name != '{pod}'"), "message": "not today"});
    [
        object(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [binds]}, "validations": [rule]}),
        ),
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "bar", "validationActions": ["Deny"]}),
        ),
    ]
}
