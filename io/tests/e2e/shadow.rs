//! `alicorn run --shadow`, beside the real kube-scheduler and with the chart's account for it.

use std::fs;
use std::path::PathBuf;

use alicorn_lab::{Browser, Lab, User, helm, objects};
use serde_json::{Value, json};

use crate::gangs::{in_pool, member};
use crate::harness::{Cluster, eventually, node, pod, queues};
use crate::page::assert_shows;

const ACCOUNT: &str = "system:serviceaccount:yunikorn:alicorn-shadow";
const QUEUES: &str = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [
    {name: default}, {name: small, resources: {max: {vcore: 2}}},
    {name: owed, resources: {guaranteed: {vcore: 1}}, properties: {preemption.delay: 1s}}]}]}]";

/// Installs the chart's shadow, and returns a kubeconfig for its account.
fn install(cluster: &Cluster) -> PathBuf {
    let chart = helm(&["template", "alicorn-shadow", "--set=shadow.enabled=true"]).unwrap();
    for manifest in objects::from_yaml(&chart).unwrap() {
        assert_eq!(manifest["metadata"]["name"], "alicorn-shadow");
        cluster.api().create(&manifest).unwrap();
    }
    let tokens = "/api/v1/namespaces/yunikorn/serviceaccounts/alicorn-shadow/token";
    let answer = cluster.api().post(tokens, &json!({})).unwrap();
    let path = cluster.lab.kubeconfig(User::Guest, &cluster.lab.url()).unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    config["users"][0]["user"]["token"] = answer["status"]["token"].clone();
    fs::write(&path, config.to_string()).unwrap();
    path
}

/// How many binds it has judged, and each difference.
fn report(cluster: &mut Cluster) -> (u64, Vec<String>) {
    let report: Value =
        serde_json::from_str(&cluster.alicorn().get("/ws/v1/shadow").unwrap().1).unwrap();
    let line = |it: &Value| format!("{} {}", it["kind"], it["name"]).replace('"', "");
    let mut differences =
        Vec::from_iter(report["differences"].as_array().unwrap().iter().map(line));
    differences.sort();
    (report["bindsJudged"].as_u64().unwrap(), differences)
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn beside_kube_scheduler_only_a_quota_and_a_gang_make_a_difference_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let (policy, log) = (folder.path().join("policy.json"), folder.path().join("audit.log"));
    let rules = json!([{"level": "Metadata", "users": [ACCOUNT]}]);
    fs::write(
        &policy,
        json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}).to_string(),
    )
    .unwrap();
    let flags = [("policy-file", &policy), ("log-path", &log)]
        .map(|(flag, it)| format!("--audit-{flag}={}", it.display()));
    let nodes = (0..6).map(|it| {
        node(&format!("n{it}"), "10").label("zone", ["a", "b", "c"][it % 3]).label("pool", "any")
    });
    let mut cluster = Cluster::in_lab(
        Lab::start_with(flags.into()).unwrap(),
        nodes.chain([queues(QUEUES), in_pool("whole", 0, "2"), in_pool("wide", 0, "2")]),
    )
    .built_in();
    cluster.lab.start_kube_scheduler(json!({"profiles": [{"schedulerName": "yunikorn"}]})).unwrap();
    let kubeconfig = install(&cluster);
    cluster.spawn(&kubeconfig, &["--shadow"]).wait_until_ready().unwrap();

    let spread = json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}]);
    let plain = (0..40).map(|it| {
        match pod(&format!("plain-{it}"), ["500m", "1"][it % 2]).selecting("pool", "any") {
            pod if it < 20 => pod.0,
            pod => pod.spec("topologySpreadConstraints", spread.clone()).0,
        }
    });
    cluster.api().create_all(&Vec::from_iter(plain.chain([pod("huge", "11").0]))).unwrap();
    eventually((40, vec![]), || report(&mut cluster));

    for name in ["first", "second", "third"] {
        cluster.create(pod(name, "1").in_queue("root.small").selecting("pool", "any"));
        cluster.node_of(name);
    }
    // Its pool has no room for all of `wide`.
    for (name, size) in [("whole", 2), ("wide", 3)] {
        cluster.create(member(&format!("{name}-0"), name).declaring(&[("w", size)], ""));
    }
    cluster.create(member("whole-1", "whole"));
    let planted = ["WouldRefuse third", "WouldRefuse wide-0"];
    eventually((46, planted.map(String::from).into()), || report(&mut cluster));

    let browser = Browser::start(&cluster.lab).unwrap();
    browser.open(&format!("{}/ui/#view=decisions", cluster.alicorn().url().unwrap())).unwrap();
    assert_shows(
        &browser,
        "shadow",
        &["This is a shadow", "default/third", "under its max of 2", "placeholders"],
    );

    cluster.edit_queues("partitions: [{nam: x}]");
    cluster.alicorn().wait_for_log(&["the previous configuration stays in force"]).unwrap();
    let log = fs::read_to_string(log).unwrap();
    let verbs = log.lines().filter_map(|it| {
        Some(serde_json::from_str::<Value>(it).ok()?["verb"].as_str()?.to_owned())
    });
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(verbs)),
        ["get", "list", "watch"]
    );
    assert!(!log.contains(r#""code":403"#));
}

/// A second Alicorn serves YuniKorn's route. It is in charge of the pods that do not wait.
#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn it_finds_a_pod_that_could_start_its_victim_and_another_queue() {
    let owed = pod("owed", "1").in_queue("root.owed").spec("schedulerName", "idle");
    let running = [
        pod("old", "1").in_queue("root.default").on("n"),
        pod("moved", "1").in_queue("root.small").on("n"),
    ];
    let objects = [queues(QUEUES), node("n", "2"), owed].into_iter().chain(running);
    let mut cluster = Cluster::without_alicorn(objects).built_in();
    cluster.start_alicorn();
    let url = cluster.alicorn().url().unwrap();
    let in_charge = cluster.take_alicorn();
    // The application stays in its queue, and a new process would not put it there.
    cluster.edit_queues(&QUEUES.replace("default, queues", "default, placementrules: [{name: provided}, {name: fixed, value: root.default}], queues").replace("name: small", "name: renamed"));
    let kubeconfig = install(&cluster);
    cluster.spawn(&kubeconfig, &["--shadow", "--scheduler-name=idle", "--yunikorn-url", &url]);

    eventually(true, || report(&mut cluster).1.len() >= 3);
    let found = report(&mut cluster).1;
    assert!(
        matches!(&found[..], [queue, victim, start] if queue == "OtherQueue moved" && victim.starts_with("WouldEvict") && start == "WouldStart owed"),
        "{found:?}"
    );
    assert_eq!(cluster.api().pods().unwrap().iter().filter(|it| it.node().is_some()).count(), 2);
    drop(in_charge);
}
