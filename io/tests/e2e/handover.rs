//! Taking a cluster over from YuniKorn, with its settings and its dashboards.

use alicorn_lab::{List, objects};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, Engine, Manifest, eventually, foreign_pod, node, pod, queues, series,
};

const QUEUES: &str = "\
partitions:
  - name: default
    placementrules: [{name: user, create: true}]
    queues: [{name: root, submitacl: '*'}]
";
const CONFIGS: &str = "/api/v1/namespaces/yunikorn/configmaps/yunikorn-configs";
const OUR_PODS: &str = "/api/v1/namespaces/yunikorn/pods";
const ALERTS: &str = include_str!("../../chart/files/alerts.yaml");

/// With the labels of YuniKorn's chart.
fn system_pod(name: &str, component: &str) -> Manifest {
    let pod = foreign_pod(name, "0").on("n1").metadata("namespace", "yunikorn");
    pod.label("app", "yunikorn").label("component", component)
}

fn remove_system_pod(cluster: &Cluster, name: &str) {
    cluster.api().remove(&cluster.api().get(&format!("{OUR_PODS}/{name}")).unwrap()).unwrap();
}

fn versions(cluster: &Cluster, path: &str) -> Vec<Value> {
    let objects = cluster.api().get::<List<Value>>(path).unwrap().items;
    objects.iter().map(|object| object["metadata"]["resourceVersion"].clone()).collect()
}

/// Creates a pod that fits and one that does not, and sees that Alicorn knows of both and writes about neither.
#[track_caller]
fn assert_waits_for_yunikorn(cluster: &mut Cluster, yunikorn: &str) {
    let words = format!("YuniKorn's scheduler runs in the pod yunikorn/{yunikorn}");
    cluster.alicorn().wait_for_log(&["WARN", &words]).unwrap();
    let steps =
        |cluster: &mut Cluster| series(cluster.alicorn())["alicorn_step_duration_seconds_count"];
    let before = steps(cluster);
    for (name, cpu) in [("fits", "1"), ("huge", "99")] {
        cluster.create(pod(&format!("{name}-{yunikorn}"), cpu));
    }
    eventually(true, || steps(cluster) >= before + 3.0);
    let pods = "/api/v1/namespaces/default/pods";
    let list = cluster.api().get::<List<Value>>(pods).unwrap();
    assert_eq!(cluster.api().watch::<Value>(pods, list.version(), 1).unwrap().count(), 0);
    for name in ["fits", "huge"] {
        let pod = cluster.pod(&format!("{name}-{yunikorn}"));
        assert!(pod.node().is_none() && pod.scheduled().is_none(), "{pod:?}");
    }

    for (path, status) in
        [("/readyz", 200), ("/ws/v1/scheduler/healthcheck", 200), ("/ws/v1/partitions", 503)]
    {
        let answer = cluster.alicorn().get(path).unwrap();
        assert!(answer.0 == status && answer.1.contains(&words), "{path}: {answer:?}");
    }
    let series = series(cluster.alicorn());
    assert_eq!((series["alicorn_waiting_for_yunikorn"], series["alicorn_leader"]), (1.0, 0.0));
    assert!(!series.keys().any(|name| name.starts_with("yunikorn_queue")));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn nothing_is_written_while_yunikorn_runs_and_what_it_left_stays_in_its_queue() {
    let running = |name| pod(name, "2").on("n1").alone();
    let mut cluster = Cluster::on(
        Engine::BuiltIn,
        [
            queues(QUEUES),
            node("n1", "8"),
            running("labelled").label("yunikorn.apache.org/username", "bob"),
            running("annotated").user_info(r#"{"user":"ann"}"#),
            system_pod("old", "yunikorn-scheduler"),
            system_pod("webhook", "yunikorn-admission-controller"),
            system_pod("ours", "yunikorn-scheduler").label("app.kubernetes.io/name", "alicorn"),
        ],
    );
    let left_running = |cluster: &Cluster| {
        versions(cluster, "/api/v1/namespaces/default/pods?labelSelector=applicationId")
    };
    let before = left_running(&cluster);
    cluster.start_alicorn();
    assert_waits_for_yunikorn(&mut cluster, "old");
    assert_eq!(versions(&cluster, "/apis/events.k8s.io/v1/namespaces/default/events").len(), 0);

    remove_system_pod(&cluster, "old");
    cluster.node_of("fits-old");
    cluster.assert_waits("huge-old", "Unschedulable", &[]);
    for queue in ["root.ann", "root.bob"] {
        assert_eq!(cluster.queue_cpu(queue, "allocatedResource"), 2000, "{queue}");
    }

    cluster.create(system_pod("back", "yunikorn-scheduler"));
    assert_waits_for_yunikorn(&mut cluster, "back");
    remove_system_pod(&cluster, "back");
    cluster.node_of("fits-back");
    assert_eq!((left_running(&cluster), before.len()), (before.clone(), 2));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn settings_work_or_are_reported_once_and_the_alerts_series_are_exported() {
    let mut configs = queues(QUEUES);
    for (key, value) in [
        ("service.clusterId", "east"),
        ("admissionController.filtering.generateUniqueAppId", "true"),
        ("kubernetes.qps", "50"),
    ] {
        configs.0["data"][key] = value.into();
    }
    let objects = [configs, node("n1", "2"), pod("p", "1"), foreign_pod("orphan", "1").on("gone")];
    let mut cluster = Cluster::on(Engine::BuiltIn, objects).started();
    let edit =
        |cluster: &Cluster, data| cluster.api().patch(CONFIGS, &json!({ "data": data })).unwrap();
    let rejected =
        |cluster: &mut Cluster| series(cluster.alicorn())["alicorn_configuration_rejected"];
    cluster.node_of("p");
    cluster.rest(&format!("application/default-{}", cluster.pod("p").uid()));
    assert!(
        cluster.alicorn().get("/ws/v1/partitions").unwrap().1.contains(r#""clusterId":"east""#)
    );

    edit(&cluster, json!({ "log.level": "DEBUG", "service.enableConfigHotRefresh": "no" }));
    eventually(1.0, || rejected(&mut cluster));
    let (_, report) = cluster.alicorn().get("/ws/v1/scheduler/healthcheck").unwrap();
    assert!(report.contains(r#""Healthy":false"#) && report.contains("`no` is not"), "{report}");
    edit(&cluster, json!({ "service.enableConfigHotRefresh": "false" }));
    eventually(0.0, || rejected(&mut cluster));
    cluster.create(pod("huge", "9"));
    cluster.alicorn().wait_for_log(&["DEBUG", "default/huge waits"]).unwrap();
    edit(&cluster, json!({ "queues.yaml": "broken" }));
    cluster.alicorn().wait_for_log(&["WARN", "edits wait for the next start"]).unwrap();
    assert_eq!(cluster.alicorn().log().matches("kubernetes.qps has no effect").count(), 1);

    eventually(true, || series(cluster.alicorn())["alicorn_oldest_waiting_pod_age_seconds"] > 0.0);
    let series = series(cluster.alicorn());
    for (name, value) in [
        ("alicorn_leader", 1.0),
        ("alicorn_configuration_rejected", 0.0),
        ("alicorn_waiting_pods", 1.0),
        ("alicorn_orphan_pods", 1.0),
        ("alicorn_bind_duration_seconds_count", 1.0),
        (r#"alicorn_bind_errors_total{outcome="refused"}"#, 0.0),
        (r#"alicorn_source_up{resource="pods"}"#, 1.0),
        ("yunikorn_scheduler_scheduling_latency_milliseconds_count", 1.0),
        (r#"yunikorn_root_nobody_queue_container{state="allocated"}"#, 1.0),
        (r#"yunikorn_queue_resource{queue="root",resource="vcore",state="pending"}"#, 9000.0),
    ] {
        assert_eq!(series.get(name), Some(&value), "{name}");
    }
    assert!(series.contains_key(r#"alicorn_watch_age_seconds{resource="nodes"}"#));
    assert!(cluster.alicorn().get("/ws/v1/metrics").unwrap().1.contains("alicorn_leader 1"));

    let file = objects::from_yaml(ALERTS).unwrap();
    let rules = file[0]["groups"][0]["rules"].as_array().unwrap();
    assert_eq!(rules.len(), 3);
    for expression in rules.iter().map(|rule| rule["expr"].as_str().unwrap()) {
        let words = expression.split(|it: char| !it.is_alphabetic() && it != '_');
        let names = Vec::from_iter(words.filter(|it| !["", "max", "or", "absent"].contains(it)));
        let are_exported = names.iter().all(|name| series.contains_key(*name));
        assert!(are_exported && !names.is_empty(), "{expression}");
    }
}
