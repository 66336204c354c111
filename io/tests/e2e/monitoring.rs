//! What an operator sees of a running scheduler: the log, the dashboard and the alerts.

use std::fs;
use std::io::Read;
use std::path::Path;

use alicorn_lab::{PATIENCE, Prometheus, objects, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, Engine, eventually, node, pod, queues, series};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/chart/files");
const QUEUES: &str = "partitions: [{queues: [{name: root, submitacl: '*', queues: [{name: hog}, \
    {name: owed, resources: {guaranteed: {vcore: 1}}, properties: {preemption.delay: 1s}}]}]}]";

/// One node, which the queue `hog` has filled.
fn full_cluster(flags: &[&str]) -> Cluster {
    let hogs = ["hog-0", "hog-1"].map(|name| pod(name, "1").in_queue("hog").on("n1"));
    let objects = [queues(QUEUES), node("n1", "2")].into_iter().chain(hogs);
    let mut cluster = Cluster::on(Engine::BuiltIn, objects);
    cluster.lab.start_kubelet();
    cluster.spawn_alicorn_with_flags(flags).wait_until_ready().unwrap();
    cluster
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn prometheus_has_data_for_the_dashboard_and_each_alert_fires_only_with_its_cause() {
    let (mut cluster, rules) = (full_cluster(&[]), Path::new(FILES).join("alerts.yaml"));
    let url = cluster.alicorn().url().unwrap();
    let prometheus = Prometheus::start(&cluster.lab, &url, &rules).unwrap();
    let has_data = |query: &str| prometheus.query(query).unwrap().iter().any(|it| !it.is_nan());
    // A rate needs a sample from before the event.
    cluster.create(pod("first", "0").in_queue("owed"));
    eventually(true, || has_data("alicorn_pod_wait_seconds_count"));
    cluster.create(pod("owed", "1").in_queue("owed"));
    cluster.node_of("owed");
    cluster.create(pod("huge", "9").in_queue("hog"));

    let dashboard = fs::read_to_string(Path::new(FILES).join("dashboard.json")).unwrap();
    let variables = [("$__rate_interval", "10m"), ("$queue", ".+"), ("$resource", "vcore")];
    let dashboard =
        variables.iter().fold(dashboard, |text, (name, value)| text.replace(name, value));
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter_map(|panel| panel["targets"].as_array()).flatten();
    let queries = Vec::from_iter(targets.map(|target| target["expr"].as_str().unwrap()));
    assert!(queries.len() >= 20);
    eventually(vec![], || Vec::from_iter(queries.iter().filter(|query| !has_data(query))));
    for (query, expected) in [
        (r#"alicorn_preemptions_total{queue="root.hog", reason="guarantee"}"#, 1.0),
        ("sum(alicorn_preemptions_total)", 1.0),
        (r#"alicorn_pod_wait_seconds_count{queue="root.owed"}"#, 2.0),
        (r#"alicorn_queue_waiting_pods{queue="root.hog"}"#, 1.0),
        ("yunikorn_scheduler_trypreemption_latency_milliseconds_count", 1.0),
    ] {
        eventually(vec![expected], || prometheus.query(query).unwrap());
    }

    let alerts = objects::from_yaml(&fs::read_to_string(&rules).unwrap()).unwrap().remove(0);
    let alerts = alerts["groups"][0]["rules"].as_array().unwrap();
    let hold = |wait: &str| {
        let holds =
            |alert: &&Value| has_data(&alert["expr"].as_str().unwrap().replace("3600", wait));
        Vec::from_iter(alerts.iter().filter(holds).map(|alert| alert["alert"].as_str().unwrap()))
    };
    assert_eq!((alerts.len(), hold("3600")), (3, vec![]));
    eventually(vec!["AlicornPodWaitsTooLong"], || hold("1"));
    cluster.edit_queues("{");
    eventually(vec!["AlicornRejectedItsConfiguration"], || hold("3600"));
    cluster.kill_alicorn();
    eventually(vec!["AlicornHasNoLeader"], || hold("3600"));
    eventually(true, || has_data(r#"ALERTS{alertname="AlicornHasNoLeader"}"#));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn each_decision_is_one_line_of_json_and_large_answers_are_compressed() {
    let mut cluster = full_cluster(&["--log-format=json"]);
    for name in ["lost-0", "lost-1"] {
        cluster.create(pod(name, "1").label("applicationId", "lost").label("queue", "typo"));
        cluster.assert_waits(name, "ApplicationRejected", &[]);
    }
    cluster.create(pod("owed", "1").in_queue("owed"));
    cluster.node_of("owed");
    let mut gang = pod("gang", "0").in_queue("hog");
    let groups = json!([{"name": "g", "minMember": 2, "minResource": {"memory": "40Gi"}}]);
    gang.0["metadata"]["annotations"] = json!({
        "yunikorn.apache.org/task-groups": groups.to_string(),
        "yunikorn.apache.org/task-group-name": "g",
        "yunikorn.apache.org/schedulingPolicyParameters": "placeholderTimeoutInSeconds=1",
    });
    cluster.create(gang);
    cluster.node_of("gang");
    cluster.edit_queues("partitions: [{\"forged\\n\": 1}]");
    let alicorn = cluster.alicorn();
    alicorn.wait_for_log(&["stays in force"]).unwrap();

    let whole = || Ok(Some(alicorn.log()).filter(|log| log.ends_with('\n')));
    let log = wait_for("a whole line", PATIENCE, whole).unwrap();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let decisions = lines.filter(|line| line["event"].is_string()).map(|line| {
        let fields = ["level", "event", "queue"].iter().filter_map(|field| line[field].as_str());
        Vec::from_iter(fields).join(" ")
    });
    let expected = [
        "INFO reload",
        "INFO recovery",
        "WARN rejection",
        "INFO preemption root.hog",
        "WARN gang-timeout root.hog",
        "ERROR reload",
    ];
    assert_eq!(Vec::from_iter(decisions), expected, "{log}");
    assert_eq!(series(alicorn)[r#"yunikorn_queue_app{queue="root.hog",state="rejected"}"#], 0.0);

    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let mut get = |path| {
        let request = agent.get(alicorn.url().unwrap() + path);
        request.header("Accept-Encoding", "gzip").call().unwrap().into_parts()
    };
    for path in ["/ws/v1/clusters", "/ws/v1/events/stream"] {
        assert_eq!(get(path).0.headers.get("Content-Encoding"), None, "{path}");
    }
    let ((head, body), mut text) = (get("/metrics"), String::new());
    assert_eq!(head.headers["Content-Encoding"], "gzip");
    flate2::read::GzDecoder::new(body.into_reader()).read_to_string(&mut text).unwrap();
    assert!(text.contains("alicorn_build_info"), "{text}");
}
