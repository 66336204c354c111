//! A restart is never worse than running on.

use alicorn_lab::{Daemon, PATIENCE, User};
use serde_json::{Value, json};

use crate::harness::{Cluster, Engine, Manifest, PROGRAM, eventually, node, pod, queues, series};

const SAVED: &str = "/api/v1/namespaces/yunikorn/configmaps/alicorn-last-good";
const CONFIGS: &str = "/api/v1/namespaces/yunikorn/configmaps/yunikorn-configs";
const SMALL: &str = "{name: small, resources: {max: {vcore: 2}}}";

fn file(leaves: &str) -> String {
    format!("partitions: [{{queues: [{{name: root, submitacl: '*', queues: [{leaves}]}}]}}]")
}

/// `root.small` is full, and an application that has no running pod waits there.
fn full_queue() -> Cluster {
    let mut settings = queues(&file(SMALL));
    settings.0["data"]["service.clusterId"] = "east".into();
    let pods = [pod("runs", "2").on("n1"), pod("waits", "1")].map(|it| it.in_queue("root.small"));
    Cluster::on(Engine::BuiltIn, [settings, node("n1", "16")].into_iter().chain(pods))
}

fn wait_for_saves(alicorn: &mut Daemon, count: usize) {
    eventually(count, || alicorn.log().matches("saved the configuration").count());
}

fn status(cluster: &mut Cluster, queue: &str) -> Value {
    let (_, body) =
        cluster.alicorn().get(&format!("/ws/v1/partition/default/queue/{queue}")).unwrap();
    serde_json::from_str::<Value>(&body).unwrap()["status"].take()
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_start_after_a_refused_edit_goes_by_the_last_good_configuration() {
    let mut cluster = full_queue().started();
    wait_for_saves(cluster.alicorn(), 1);
    let edit = json!({"data": {"queues.yaml": file("{nme: small}"), "service.clusterId": "west"}});
    cluster.api().patch(CONFIGS, &edit).unwrap();
    cluster.alicorn().wait_for_log(&["ERROR", "stays in force"]).unwrap();

    cluster.kill_alicorn();
    cluster.create(pod("later", "1").in_queue("root.small"));
    cluster.start_alicorn();

    cluster.assert_waits("later", "QuotaExceeded", &["root.small"]);
    let alicorn = cluster.alicorn();
    alicorn.wait_for_log(&["ERROR", "last good configuration", "`nme`"]).unwrap();
    assert_eq!(series(alicorn)["alicorn_configuration_rejected"], 1.0);
    assert!(alicorn.get("/ws/v1/partitions").unwrap().1.contains("east"));

    cluster.edit_queues(&file("{name: small}"));
    cluster.node_of("later");
    assert_eq!(series(cluster.alicorn())["alicorn_configuration_rejected"], 0.0);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_removed_queue_keeps_its_limits_through_a_failover_and_a_restart() {
    let mut cluster = full_queue();
    cluster.lab.start_kubelet();
    let flags = ["--leader-elect", "--lease-duration=30"];
    let kubeconfig = cluster.lab.kubeconfig(User::Scheduler, &cluster.lab.url()).unwrap();
    let mut leader = Daemon::spawn(&cluster.lab, PROGRAM.as_ref(), &kubeconfig, &flags).unwrap();
    wait_for_saves(&mut leader, 1);
    cluster.edit_queues(&file("{name: other}"));
    wait_for_saves(&mut leader, 2);

    let assert_drains = |cluster: &mut Cluster, newcomer: &str| {
        cluster.alicorn().wait_for_log(&["every running pod is charged"]).unwrap();
        cluster.create(pod(newcomer, "1").in_queue("root.small"));
        cluster.assert_waits(newcomer, "ApplicationRejected", &["root.small is draining"]);
        cluster.assert_waits("waits", "QuotaExceeded", &["root.small"]);
        assert_eq!(cluster.queue_cpu("root.small", "pendingResource"), 1000);
        assert_eq!(status(cluster, "root.small"), "Draining");
    };
    cluster.spawn_alicorn_with_flags(&flags).wait_until_ready().unwrap();
    leader.terminate().unwrap();
    assert_drains(&mut cluster, "after-failover");
    cluster.kill_alicorn();
    cluster.start_alicorn();
    assert_drains(&mut cluster, "after-restart");

    cluster.end("runs", "Succeeded");
    cluster.node_of("waits");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn without_the_right_a_start_needs_valid_config_maps_and_a_later_format_is_left_alone() {
    let mut cluster = full_queue();
    let role = "/apis/rbac.authorization.k8s.io/v1/namespaces/yunikorn/roles/alicorn";
    let rules = cluster.api().get::<Value>(role).unwrap()["rules"].take();
    let others =
        rules.as_array().unwrap().iter().filter(|it| !it.to_string().contains("last-good"));
    cluster.api().patch(role, &json!({"rules": Vec::from_iter(others)})).unwrap();
    cluster.start_alicorn();
    cluster.alicorn().wait_for_log(&["WARN", "cannot save the configuration"]).unwrap();
    cluster.assert_waits("waits", "QuotaExceeded", &["root.small"]);
    cluster.kill_alicorn();
    cluster.edit_queues("{");
    assert_eq!(cluster.spawn_alicorn().wait_for_exit(PATIENCE).unwrap().code(), Some(1));
    cluster.kill_alicorn();

    cluster.api().patch(role, &json!({"rules": rules})).unwrap();
    let Manifest(mut newer) = queues("").metadata("name", "alicorn-last-good");
    newer["data"] = json!({"version": "2"});
    let newer = cluster.api().create(&newer).unwrap();
    cluster.edit_queues(&file("{name: other}"));
    cluster.start_alicorn();
    cluster.alicorn().wait_for_log(&["WARN", "a later release"]).unwrap();
    cluster.alicorn().wait_for_log(&["WARN", "root.@recovery@", "runs"]).unwrap();
    cluster.assert_waits("waits", "ApplicationRejected", &["does not exist"]);
    assert_eq!(cluster.api().get::<Value>(SAVED).unwrap(), newer);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_queue_is_stopped_and_started_by_its_property() {
    let in_state = |state| file(&format!("{{name: a, properties: {{alicorn.state: {state}}}}}"));
    let mut cluster = Cluster::start([
        queues(&in_state("stopped")),
        node("n1", "1"),
        pod("p", "1").in_queue("a"),
    ]);
    cluster.assert_waits("p", "QuotaExceeded", &["queue root.a is stopped"]);
    assert_eq!(cluster.rest("queue/root.a")["status"], "Stopped");

    cluster.edit_queues(&in_state("draining"));
    cluster.node_of("p");
    assert_eq!(cluster.rest("queue/root.a")["status"], "Draining");
}
