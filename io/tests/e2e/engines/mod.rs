//! The gRPC boundary. These tests bring their own engines, whichever is chosen for the rest of the suite.

mod faults;
mod foreign_engine;
mod foreign_shim;

use std::fs;
use std::path::Path;
use std::process::Command;

use alicorn_lab::{EngineServer, KeyPair, List, PATIENCE};
use serde_json::{Value, json};

use crate::harness::{Cluster, Engine, PROGRAM, Remote, eventually, node, pod, queues};

fn with_queues(queues: &str) -> String {
    format!(
        "partitions: [{{name: default, placementrules: [{{name: provided}}], \
         queues: [{{name: root, submitacl: '*', queues: [{queues}]}}]}}]"
    )
}

/// An engine that shows the first pair's certificate, and admits only the second's.
fn engine_with_tls(own: &KeyPair, shim: &KeyPair) -> EngineServer {
    let files = [("cert", &own.certificate), ("key", &own.key), ("client-ca", &shim.certificate)];
    let flags = files.map(|(flag, file)| format!("--tls-{flag}={}", file.display()));
    EngineServer::start(Path::new(PROGRAM), &flags.each_ref().map(String::as_str)).unwrap()
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn fit_causes_and_reloads_cross_mutual_tls_and_the_run_replays() {
    const MAIN: &str = "{name: main}, {name: small, resources: {max: {vcore: 1}}}";
    let directory = tempfile::tempdir().unwrap();
    let recording = directory.path().join("run.jsonl");
    let [own, shim] =
        ["engine", "shim"].map(|name| KeyPair::generate(directory.path(), name).unwrap());
    let files = [
        ("engine-ca", &own.certificate),
        ("engine-cert", &shim.certificate),
        ("engine-key", &shim.key),
        ("record", &recording),
    ];
    let server = engine_with_tls(&own, &shim);
    let mut flags = Vec::from(files.map(|(flag, file)| format!("--{flag}={}", file.display())));
    flags.push(format!("--engine=https://{}", server.address()));

    // Packing sends each pod to the same node, unless the answer about it counts the placement before.
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"kind": "loner"}}},
    ]}});
    let packing = |queues| {
        with_queues(queues)
            .replace("name: default,", "name: default, nodesortpolicy: {type: binpacking},")
    };
    let loners = (0..8).map(|number| {
        pod(&format!("loner{number}"), "1")
            .in_queue("root.main")
            .label("kind", "loner")
            .spec("affinity", apart.clone())
    });
    let nodes = (0..8).map(|number| node(&format!("n{number}"), "8"));
    let objects = nodes.chain(loners).chain([queues(&packing(MAIN))]);
    let mut cluster =
        Cluster::on(Engine::BuiltIn, objects).using(Remote::of(server, flags)).started();

    let mut homes: Vec<_> =
        (0..8).map(|number| cluster.node_of(&format!("loner{number}"))).collect();
    homes.sort();
    homes.dedup();
    assert_eq!(homes.len(), 8);

    cluster.create(pod("choosy", "1").in_queue("root.main").selecting("disk", "ssd"));
    cluster.assert_waits(
        "choosy",
        "Unschedulable",
        &["8 node(s) didn't match Pod's node affinity"],
    );
    cluster.patch_node("n5", json!({"metadata": {"labels": {"disk": "ssd"}}}));
    assert_eq!(cluster.node_of("choosy"), "n5");

    cluster.create(pod("large", "2").in_queue("root.small"));
    cluster.create(pod("stray", "1").in_queue("root.new"));
    cluster.assert_waits("large", "QuotaExceeded", &["root.small"]);
    cluster.assert_waits("stray", "ApplicationRejected", &[]);
    cluster.edit_queues(&packing("{name: main}, {name: small}, {name: new}"));
    cluster.node_of("large");
    cluster.node_of("stray");

    eventually(9000, || cluster.queue_cpu("root.main", "allocatedResource"));
    let (status, body) = cluster.alicorn().get("/ws/v1/partition/default/queues").unwrap();
    assert!(status == 501 && body.contains("--http"), "{status} {body}");

    cluster.alicorn().terminate().unwrap();
    assert!(cluster.alicorn().wait_for_exit(PATIENCE).unwrap().success());
    // No loner was handed back, or called unschedulable while its nodes were yet to open.
    let events: List<Value> =
        cluster.api().get("/apis/events.k8s.io/v1/namespaces/default/events").unwrap();
    let about_loners =
        events.items.iter().filter(|it| it["regarding"]["name"].to_string().contains("loner"));
    assert_eq!(
        about_loners.map(|it| it["reason"].as_str().unwrap()).collect::<Vec<_>>(),
        ["Scheduled"; 8]
    );

    assert!(fs::read_to_string(&recording).unwrap().contains("EngineReplied"));
    let replay = Command::new(PROGRAM).arg("replay").arg(&recording).output().unwrap();
    assert!(replay.status.success(), "{}", String::from_utf8_lossy(&replay.stderr));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn without_the_companion_a_placement_that_does_not_fit_is_handed_back() {
    let choosy = pod("choosy", "1").selecting("disk", "ssd");
    let mut cluster =
        Cluster::on(Engine::SiOnly, [node("n1", "4"), pod("plain", "1"), choosy]).started();

    assert_eq!(cluster.node_of("plain"), "n1");
    cluster.assert_waits("choosy", "SchedulerError", &["n1 was chosen", "node affinity/selector"]);

    cluster.engine().restart().unwrap();
    cluster.patch_node("n1", json!({"metadata": {"labels": {"disk": "ssd"}}}));
    cluster.create(pod("later", "1"));
    assert_eq!([cluster.node_of("choosy"), cluster.node_of("later")], ["n1", "n1"]);
    let log = cluster.alicorn().log();
    assert!(log.matches("registered with the engine").count() > 1, "{log}");
    assert_eq!(log.matches("lacks the alicorn.v1 service").count(), 1, "{log}");
}
