//! Claims and volumes, with the real volume controller. The tests themselves play the provisioner.

use alicorn_lab::{PATIENCE, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, Ledger, Manifest, node, pod};

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const IDLE: Ledger = Ledger { capacity: 4000, own: 0, foreign: 0 };

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_local_volume_draws_its_pod_and_goes_to_one_claim() {
    let cluster =
        start([volume("small", "local", "1Gi", "n1"), volume("large", "local", "9Gi", "n2")]);

    cluster.create(user("first", "a"));
    cluster.assert_waits("first", "WaitingForVolumes", &[r#"persistentvolumeclaim "a" not found"#]);
    cluster.create(claim("a", "local", "5Gi"));
    assert_eq!(cluster.node_of("first"), "n2");
    assert_eq!(get(&cluster, CLAIMS, "a")["spec"]["volumeName"], "large");

    cluster.create(claim("b", "local", "5Gi"));
    cluster.create(user("second", "b"));
    let summary =
        "0/2 nodes are available: 2 node(s) didn't find available persistent volumes to bind.";
    cluster.assert_waits("second", "Unschedulable", &[summary]);
    cluster.create(volume("late", "local", "5Gi", "n1"));
    assert_eq!(cluster.node_of("second"), "n1");
    assert_eq!(get(&cluster, CLAIMS, "b")["spec"]["volumeName"], "late");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_pod_is_bound_once_its_ephemeral_volume_is_provisioned_and_others_do_not_wait() {
    let template = json!({"spec": claim("", "made", "1Gi").0["spec"]});
    let scratch = json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]);
    let cluster = start([pod("p", "1").spec("volumes", scratch)]);

    let selected = selected_node(&cluster, "p-scratch");
    cluster.create(pod("other", "1"));
    cluster.node_of("other");
    cluster.assert_waits("p", "BindingVolumes", &[&selected, "p-scratch"]);

    provision(&cluster, "p-scratch", &selected);
    assert_eq!(cluster.node_of("p"), selected);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_provisioner_can_send_a_pod_elsewhere() {
    let mut cluster = start([claim("c", "made", "1Gi"), user("p", "c")]);
    let first = selected_node(&cluster, "c");

    cluster.patch_node(&first, json!({"spec": {"unschedulable": true}}));
    let signal = json!({"metadata": {"annotations": {SELECTED_NODE: null}}});
    cluster.api().patch(&format!("{CLAIMS}/c"), &signal).unwrap();

    let second = selected_node(&cluster, "c");
    assert_ne!(second, first);
    cluster.assert_ledger(&first, IDLE);
    provision(&cluster, "c", &second);
    assert_eq!(cluster.node_of("p"), second);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn f4_a_refused_volume_write_frees_the_node_and_the_volume() {
    let mut cluster = start([volume("only", "local", "1Gi", "n1")]);
    let rules = cluster.withhold("persistentvolumes", "patch");

    cluster.create(claim("a", "local", "1Gi"));
    cluster.create(user("refused", "a"));
    cluster.assert_waits("refused", "SchedulerError", &["volume write failed", "forbidden"]);
    cluster.assert_ledger("n1", IDLE);
    assert_eq!(get(&cluster, VOLUMES, "only")["spec"]["claimRef"], Value::Null);

    cluster.delete_pod("refused");
    cluster.create(claim("b", "local", "1Gi"));
    cluster.create(user("next", "b"));
    cluster.assert_waits("next", "SchedulerError", &["volume write failed"]);
    cluster.restore(&rules);
    assert_eq!(cluster.node_of("next"), "n1");
    assert_eq!(get(&cluster, CLAIMS, "b")["spec"]["volumeName"], "only");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn f4_a_refused_bind_frees_the_node_and_the_bound_volume_keeps_the_pod() {
    let mut cluster =
        start([volume("v1", "local", "1Gi", "n1"), volume("v2", "local", "1Gi", "n2")]);
    let rules = cluster.withhold("pods/binding", "create");

    cluster.create(claim("c", "local", "1Gi"));
    cluster.create(user("p", "c"));
    cluster.assert_waits("p", "SchedulerError", &["the bind was refused"]);
    let bound = get(&cluster, CLAIMS, "c")["spec"]["volumeName"].as_str().unwrap().to_owned();
    let (home, spare) = if bound == "v1" { ("n1", "v2") } else { ("n2", "v1") };
    cluster.assert_ledger(home, IDLE);

    cluster.restore(&rules);
    assert_eq!(cluster.node_of("p"), home);
    assert_eq!(get(&cluster, VOLUMES, spare)["spec"]["claimRef"], Value::Null);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_restart_during_the_wait_keeps_the_selected_node() {
    let mut cluster = start([claim("c", "made", "1Gi"), user("p", "c")]);
    let selected = selected_node(&cluster, "c");

    cluster.kill_alicorn();
    // Left to itself, a new process would now prefer the other node.
    cluster.create(pod("ballast", "2").on(&selected));
    cluster.start_alicorn();
    cluster.assert_ledger(&selected, Ledger { own: 3000, ..IDLE });
    assert_eq!(cluster.pod("p").node(), None);

    provision(&cluster, "c", &selected);
    assert_eq!(cluster.node_of("p"), selected);
}

/// Two nodes, a class `local` that provisions nothing, a class `made` that does, and the controllers.
fn start(objects: impl IntoIterator<Item = Manifest>) -> Cluster {
    let classes =
        [class("local", "kubernetes.io/no-provisioner"), class("made", "csi.example.com")];
    let base = [node("n1", "4"), node("n2", "4")].into_iter().chain(classes);
    let mut cluster = Cluster::start(base.chain(objects));
    let controllers = ["persistentvolume-binder-controller", "ephemeral-volume-controller"];
    cluster.lab.start_controllers(&controllers).unwrap();
    cluster
}

fn class(name: &str, provisioner: &str) -> Manifest {
    Manifest(json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
    }))
}

fn volume(name: &str, class: &str, size: &str, node: &str) -> Manifest {
    let host = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    Manifest(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "storageClassName": class,
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}},
        },
    }))
}

fn claim(name: &str, class: &str, size: &str) -> Manifest {
    Manifest(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": size}},
        },
    }))
}

fn user(name: &str, claim: &str) -> Manifest {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    pod(name, "1").spec("volumes", volumes)
}

fn get(cluster: &Cluster, collection: &str, name: &str) -> Value {
    cluster.api().get(&format!("{collection}/{name}")).unwrap()
}

/// Waits until the claim exists and has one.
fn selected_node(cluster: &Cluster, claim: &str) -> String {
    let selected = || {
        let claim: Value = cluster.api().get(&format!("{CLAIMS}/{claim}")).ok()?;
        claim["metadata"]["annotations"][SELECTED_NODE].as_str().map(str::to_owned)
    };
    wait_for("a selected node", PATIENCE, || Ok(selected())).unwrap()
}

fn provision(cluster: &Cluster, claim: &str, node: &str) {
    let uid = &get(cluster, CLAIMS, claim)["metadata"]["uid"];
    let holder = json!({"namespace": "default", "name": claim, "uid": uid});
    cluster.create(volume(&format!("for-{claim}"), "made", "1Gi", node).spec("claimRef", holder));
}
