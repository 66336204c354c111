//! An API server that throttles, falls silent, or wants other credentials.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use alicorn_lab::{Arrivals, User};
use serde_json::{Value, json};

use crate::harness::{Cluster, Manifest, eventually, node, pod, series};
use crate::sources::{POD_GROUPS, crd, create};

/// Lets Alicorn have one such request at a time. The others get a 429.
fn throttle(verb: &str, resource: &str) -> [Manifest; 2] {
    let object = |kind, spec| {
        let version = "flowcontrol.apiserver.k8s.io/v1";
        Manifest(
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "tight"}, "spec": spec}),
        )
    };
    let limited = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let rule = json!({
        "subjects": [{"kind": "User", "user": {"name": User::Scheduler.name()}}],
        "resourceRules": [{"verbs": [verb], "apiGroups": ["*"], "resources": [resource], "namespaces": ["*"], "clusterScope": true}],
    });
    let schema = json!({"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": "tight"}, "rules": [rule]});
    [
        object("PriorityLevelConfiguration", json!({"type": "Limited", "limited": limited})),
        object("FlowSchema", schema),
    ]
}

/// Waits until the API server has taken the FlowSchema into account.
fn throttled(objects: impl IntoIterator<Item = Manifest>, verb: &str, resource: &str) -> Cluster {
    let cluster = Cluster::without_alicorn(objects.into_iter().chain(throttle(verb, resource)));
    let path = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/tight";
    eventually(json!("False"), || {
        cluster.api().get::<Value>(path).unwrap()["status"]["conditions"][0]["status"].clone()
    });
    cluster
}

fn throttlings(cluster: &mut Cluster) -> f64 {
    series(cluster.alicorn())["alicorn_throttled_requests_total"]
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn throttled_binds_keep_their_room_so_priorities_hold_and_a_gang_starts_whole() {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000});
    let nodes = (0..4).map(|n| node(&format!("n{n}"), "40"));
    let mut cluster =
        throttled(nodes.chain([Manifest(class), crd(POD_GROUPS)]), "create", "pods/binding");
    create(&cluster, POD_GROUPS, "sixty", json!({"spec": {"minMember": 60}}));
    let pods = (0..260).map(|n| match n {
        ..100 => pod(&format!("idle{n}"), "1"),
        100..200 => pod(&format!("urgent{n}"), "1").spec("priorityClassName", "urgent"),
        _ => pod(&format!("member{n}"), "1")
            .spec("priorityClassName", "urgent")
            .label("scheduling.x-k8s.io/pod-group", "sixty"),
    });
    cluster.api().create_all(&Vec::from_iter(pods.map(|it| it.0))).unwrap();
    let mut binds = Arrivals::of_binds(cluster.api()).unwrap();

    cluster.start_alicorn();
    binds.wait_for(160).unwrap();

    let pods = cluster.api().pods().unwrap();
    let wrong = pods.iter().filter(|pod| pod.node().is_some() == pod.name().starts_with("idle"));
    assert_eq!(Vec::from_iter(wrong.map(|pod| pod.name())), [""; 0]);
    assert!(throttlings(&mut cluster) >= 10.0);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn throttled_lists_are_waited_for() {
    let mut cluster = throttled([node("n1", "1"), pod("p", "1")], "list", "*");
    cluster.start_alicorn();
    assert_eq!(cluster.node_of("p"), "n1");
    assert!(throttlings(&mut cluster) > 0.0);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn silent_connections_are_replaced_before_the_lease_runs_out() {
    let mut cluster = Cluster::without_alicorn([node("n1", "2"), pod("before", "1")]);
    let link = cluster.lab.link().unwrap();
    let kubeconfig = cluster.lab.kubeconfig(User::Scheduler, &link.url()).unwrap();
    cluster.spawn(&kubeconfig, &["--leader-elect"]);
    cluster.node_of("before");

    link.silence();
    cluster.create(pod("after", "1"));

    assert_eq!(cluster.node_of("after"), "n1");
    let log = cluster.alicorn().log();
    assert!(log.contains("cannot watch pods") && !log.contains("no answer in 70 s"), "{log}");
    assert!(
        !log.split_once("every running pod is charged").unwrap().1.contains("standing by"),
        "{log}"
    );
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_frozen_api_server_shows_in_readyz_and_not_in_healthz() {
    let mut cluster = Cluster::start_needing(&[], [node("n1", "1")]);

    cluster.lab.freeze_api_server().unwrap();
    eventually(503, || cluster.alicorn().get("/readyz").unwrap().0);
    assert!(!cluster.alicorn().log().contains("no answer in 70 s"));
    assert_eq!(cluster.alicorn().get("/healthz").unwrap().0, 200);

    cluster.lab.thaw_api_server().unwrap();
    cluster.create(pod("p", "1"));
    assert_eq!(cluster.node_of("p"), "n1");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn credentials_are_renewed_after_a_401_and_when_their_file_changes() {
    let mut cluster = Cluster::without_alicorn([node("n1", "2")]);
    let kubeconfig_of = |user| cluster.lab.kubeconfig(user, &cluster.lab.url()).unwrap();
    let [mut kubeconfig, guest] = [User::Scheduler, User::Guest].map(|user| {
        serde_json::from_slice::<Value>(&fs::read(kubeconfig_of(user)).unwrap()).unwrap()
    });
    let [good, without_rights] = [&kubeconfig, &guest]
        .map(|it| it["users"][0]["user"]["token"].as_str().unwrap().to_owned());
    let directory = tempfile::tempdir().unwrap();
    let [token, plugin, path] =
        ["token", "plugin", "kubeconfig"].map(|it| directory.path().join(it));
    let version = "client.authentication.k8s.io/v1";
    let answer =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}});
    fs::write(&plugin, format!("#!/bin/sh\nprintf '{answer}' $(cat {})\n", token.display()))
        .unwrap();
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o700)).unwrap();
    let exec =
        json!({"exec": {"apiVersion": version, "command": plugin, "interactiveMode": "Never"}});

    for (name, user, first, status) in [
        ("plugin", exec, "stale", "HTTP 401"),
        ("file", json!({"tokenFile": token}), &without_rights, "HTTP 403"),
    ] {
        kubeconfig["users"][0]["user"] = user;
        fs::write(&path, kubeconfig.to_string()).unwrap();
        fs::write(&token, format!("{first}\n")).unwrap();
        cluster.create(pod(name, "1"));
        cluster.spawn_alicorn_with(&path).wait_for_log(&[status]).unwrap();

        fs::write(&token, format!("{good}\r\n")).unwrap();

        assert_eq!(cluster.node_of(name), "n1");
        cluster.kill_alicorn();
    }
}
