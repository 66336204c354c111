//! Starting and stopping, also when the surroundings are wrong.

use alicorn_lab::{PATIENCE, User};
use serde_json::json;

use crate::harness::{Cluster, Manifest, node, pod};

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn sigterm_is_a_clean_exit() {
    let mut cluster = Cluster::start_needing(&[], [node("n1", "1"), pod("p", "1")]);
    cluster.node_of("p");
    let alicorn = cluster.alicorn();
    assert_eq!(alicorn.get("/healthz").unwrap().0, 200);

    alicorn.terminate().unwrap();

    assert_eq!(alicorn.wait_for_exit(PATIENCE).unwrap().code(), Some(0));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_missing_kubeconfig_is_named() {
    let mut cluster = Cluster::without_alicorn([]);
    let directory = tempfile::tempdir().unwrap();
    let missing = directory.path().join("absent.yaml");

    let alicorn = cluster.spawn_alicorn_with(&missing);

    assert_eq!(alicorn.wait_for_exit(PATIENCE).unwrap().code(), Some(1));
    alicorn.wait_for_log(&["kubeconfig", missing.to_str().unwrap()]).unwrap();
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn an_unreachable_server_is_named_and_waited_for() {
    let mut cluster = Cluster::without_alicorn([node("n1", "1"), pod("p", "1")]);
    let url = cluster.lab.url();
    cluster.lab.kill_api_server();

    let alicorn = cluster.spawn_alicorn();
    alicorn.wait_for_log(&["WARN", &url]).unwrap();
    assert_eq!(alicorn.get("/healthz").unwrap().0, 200);
    assert_eq!(alicorn.get("/readyz").unwrap().0, 503);

    cluster.lab.start_api_server().unwrap();
    cluster.alicorn().wait_until_ready().unwrap();
    assert_eq!(cluster.node_of("p"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn sigterm_is_a_clean_exit_even_with_no_server() {
    let mut cluster = Cluster::without_alicorn([]);
    cluster.lab.kill_api_server();
    let alicorn = cluster.spawn_alicorn();
    assert_eq!(alicorn.get("/readyz").unwrap().0, 503);

    alicorn.terminate().unwrap();

    assert_eq!(alicorn.wait_for_exit(PATIENCE).unwrap().code(), Some(0));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_missing_right_is_named_and_waited_for() {
    let mut cluster = Cluster::without_alicorn([node("n1", "1"), pod("p", "1")]);
    grant_to_guest(
        &cluster,
        "most",
        &["pods", "pods/status", "namespaces", "configmaps", "events"],
    );
    let kubeconfig = cluster.lab.kubeconfig(User::Guest, &cluster.lab.url()).unwrap();

    let alicorn = cluster.spawn_alicorn_with(&kubeconfig);
    alicorn.wait_for_log(&["WARN", "list", "nodes"]).unwrap();
    let (status, cause) = alicorn.get("/readyz").unwrap();
    assert!(status == 503 && cause.contains("nodes"), "{status} {cause}");

    grant_to_guest(&cluster, "nodes", &["nodes"]);
    cluster.assert_waits("p", "SchedulerError", &["create", "pods/binding"]);

    grant_to_guest(&cluster, "binding", &["pods/binding"]);
    assert_eq!(cluster.node_of("p"), "n1");
    cluster.alicorn().wait_until_ready().unwrap();

    // Scheduling has not waited for these.
    let optional = ["priorityclasses", "poddisruptionbudgets"];
    for resource in optional {
        cluster.alicorn().wait_for_log(&["WARN", "RBAC right to `list`", resource]).unwrap();
    }
    grant_to_guest(&cluster, "policies", &optional);
    for resource in optional {
        cluster.alicorn().wait_for_log(&[&format!("can list {resource} again")]).unwrap();
    }
}

fn grant_to_guest(cluster: &Cluster, role: &str, resources: &[&str]) {
    const RBAC: &str = "rbac.authorization.k8s.io";
    cluster.create(Manifest(json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRole",
        "metadata": {"name": role},
        "rules": [{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}],
    })));
    cluster.create(Manifest(json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": role},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": User::Guest.name()}],
    })));
}
