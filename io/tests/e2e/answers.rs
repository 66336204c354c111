//! `alicorn explain` for jobs and queues, `alicorn top`, and what `alicorn replay` tells.

use std::fs;
use std::time::SystemTime;

use alicorn_lab::PATIENCE;
use axum::Router;
use axum::extract::Request;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Cluster, Manifest, eventually, node, pod, queues, run};
use crate::sources::{POD_GROUPS, crd, create};

const QUEUES: &str = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [
    {name: guest}, {name: small, resources: {max: {vcore: 2}}},
    {name: owed, resources: {guaranteed: {vcore: 1}}, properties: {preemption.delay: 1s}}]}]}]";

fn of_job(job: &str, number: u32, cores: &str, queue: &str) -> Manifest {
    let labelled =
        pod(&format!("{job}-{number}"), cores).label("batch.kubernetes.io/job-name", job);
    labelled.label("applicationId", job).label("queue", queue)
}

/// What it prints, whether or not it succeeds.
fn alicorn(arguments: &[&str]) -> String {
    let (errors, output, _) = run(arguments, b"");
    errors + &output
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    let squeezed = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(words.iter().all(|it| squeezed.contains(it)), "expected {words:?} in\n{text}");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_job_is_told_its_cause_its_place_and_its_start_and_a_queue_its_holders() {
    let mut cluster = Cluster::start([crd(POD_GROUPS), queues(QUEUES), node("n1", "5")]);
    cluster.create(of_job("etl", 0, "2", "root.small").spec("activeDeadlineSeconds", 3600));
    cluster.node_of("etl-0");
    cluster.create(of_job("next", 0, "2", "root.small"));
    cluster.assert_waits("next-0", "QuotaExceeded", &[]);
    create(
        &cluster,
        POD_GROUPS,
        "pair",
        json!({"spec": {"minMember": 2, "scheduleTimeoutSeconds": 600}}),
    );
    for number in 0..2 {
        cluster.create(
            of_job("train", number, "2", "root.guest")
                .label("scheduling.x-k8s.io/pod-group", "pair"),
        );
    }
    let server = cluster.alicorn().url().unwrap();
    let ask = |arguments: &[&str]| alicorn(&[arguments, &["--server", &server]].concat());
    let json = |arguments: &[&str]| {
        serde_json::from_str::<Value>(&ask(&[arguments, &["-o", "json"]].concat()))
            .unwrap_or_default()
    };

    eventually(true, || {
        json(&["explain", "podgroup/pair"])["secondsToTimeOut"]
            .as_u64()
            .is_some_and(|it| (400..=600).contains(&it))
    });
    eventually(true, || {
        json(&["explain", "job/next"])["applications"][0]["secondsToExpectedStart"]
            .as_u64()
            .is_some_and(|it| (3400..3700).contains(&it))
    });
    assert_has(
        &ask(&["explain", "job/next"]),
        &[
            "0 running, 1 waiting",
            "In line: number",
            "QuotaExceeded",
            "used by etl in root.small",
            "Starts: in about",
        ],
    );
    assert_has(
        &ask(&["explain", "queue/small"]),
        &["queue/root.small", "HOLDER", "etl root.small nobody 1/1", "next root.small nobody 0/1"],
    );
    assert_has(&ask(&["explain", "job/next", "-n", "other"]), &["error: job/other/next not found"]);
    assert_has(
        &ask(&["top"]),
        &["root.small 1 1 ██████████ 2/2", "train root.guest nobody 0/2", "nobody 3 1 3", "n1"],
    );
    let top = json(&["top", "applications", "--limit", "2"]);
    let places =
        Vec::from_iter(top["applications"].as_array().unwrap().iter().map(|it| &it["placeInLine"]));
    assert_eq!((places, top.get("nodes")), (vec![&json!(1), &json!(2)], None));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_victim_learns_who_preempted_it_also_from_the_recording() {
    let directory = tempfile::tempdir().unwrap();
    let recording = directory.path().join("r.jsonl").display().to_string();
    let mut cluster = Cluster::without_alicorn([
        queues(QUEUES),
        node("n1", "1"),
        of_job("loan", 0, "1", "root.guest"),
    ]);
    cluster.lab.start_kubelet();
    let server = cluster.spawn_alicorn_with_flags(&["--record", &recording]).url().unwrap();
    cluster.node_of("loan-0");
    eventually(true, || {
        alicorn(&["explain", "default/loan-0", "--server", &server]).contains("Bound")
    });
    let before = Timestamp::try_from(SystemTime::now()).unwrap().to_string();
    cluster.create(of_job("urgent", 0, "1", "root.owed"));
    cluster.node_of("urgent-0");

    let why = "Preempted by default/urgent-0";
    assert_has(
        &alicorn(&["explain", "job/loan", "--server", &server]),
        &["0 running", "PREEMPTED", why],
    );
    cluster.alicorn().terminate().unwrap();
    cluster.alicorn().wait_for_exit(PATIENCE).unwrap();
    assert_has(
        &alicorn(&["replay", &recording, "--pod", "default/loan-0"]),
        &["gets a bind to node n1", why, "is gone", "identical effects"],
    );
    assert_has(
        &alicorn(&["replay", &recording, "--at", &before]),
        &["loan root.guest nobody 1/1", "root.owed 0 "],
    );
    assert_has(
        &alicorn(&["replay", &recording, "--at", "2001-01-01T00:00:00Z"]),
        &["error: the replay covers 20"],
    );
    assert_has(
        &alicorn(&["replay", &recording, "--pod", "default/none"]),
        &["error: the replay shows no pod default/none"],
    );
}

/// A real API server refuses to be a proxy for a loopback address, so this one only says what it was asked.
#[test]
fn without_an_address_the_request_goes_to_the_service_through_the_api_server() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    let echo = async |request: Request| {
        let message = format!("{} {:?}", request.uri(), request.headers().get("x-alicorn-token"));
        (http::StatusCode::FORBIDDEN, axum::Json(json!({"kind": "Status", "message": message})))
    };
    runtime.spawn(axum::serve(listener, Router::new().fallback(echo)).into_future());
    let directory = tempfile::tempdir().unwrap();
    let [kubeconfig, token] =
        ["kubeconfig", "token"].map(|it| directory.path().join(it).display().to_string());
    let context = json!([{"name": "c", "context": {"cluster": "c"}}]);
    fs::write(&kubeconfig, json!({"clusters": [{"name": "c", "cluster": cluster}], "contexts": context, "current-context": "c"}).to_string()).unwrap();
    fs::write(&token, "secret\r\n").unwrap();

    assert_has(
        &alicorn(&["top", "nodes", "--kubeconfig", &kubeconfig]),
        &[
            "/api/v1/namespaces/yunikorn/services/http:yunikorn-service:yunikorn-core/proxy/ws/v1/top?table=nodes&limit=20 None",
        ],
    );
    assert_has(
        &alicorn(&[
            "explain",
            "app/a b",
            "--kubeconfig",
            &kubeconfig,
            "--scheduler-namespace",
            "batch",
            "--token-file",
            &token,
        ]),
        &["namespaces/batch/services/https:", r#"subject=application%2Fa+b Some("secret")"#],
    );
}
