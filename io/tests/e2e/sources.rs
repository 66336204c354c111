//! PodGroups and SparkApplications, with CRDs that take any object and with no operator.

use serde_json::{Value, json};

use crate::gangs::{in_pool, member, placeholders};
use crate::harness::{Cluster, Engine, Manifest, eventually, node, pod, queues};

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/alicorn";
pub const POD_GROUPS: (&str, &str, &str) = ("scheduling.x-k8s.io", "v1alpha1", "PodGroup");
const VOLCANO: (&str, &str, &str) = ("scheduling.volcano.sh", "v1beta1", "PodGroup");
const SPARK: (&str, &str, &str) = ("sparkoperator.k8s.io", "v1beta2", "SparkApplication");

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn each_source_joins_when_it_can_and_stops_no_other() {
    let in_group = |name, group| pod(name, "1").label("scheduling.x-k8s.io/pod-group", group);
    let mut cluster = Cluster::without_alicorn([
        crd(POD_GROUPS),
        node("n1", "4"),
        in_group("running", "earlier").on("n1"),
        in_group("a", "trio"),
        in_group("b", "trio"),
        pod("plain", "1"),
    ]);
    create(&cluster, POD_GROUPS, "trio", json!({"spec": {"minMember": 3}}));
    let rules = cluster.api().get::<Value>(ROLE).unwrap()["rules"].take();
    let others =
        rules.as_array().unwrap().iter().filter(|rule| rule["resources"][0] != "podgroups");
    cluster.api().patch(ROLE, &json!({"rules": Vec::from_iter(others)})).unwrap();
    cluster = cluster.started();

    cluster.node_of("plain");
    cluster.assert_waits("a", "WaitingForGang", &["cannot list podgroups", "forbidden"]);
    eventually(2000, || cluster.ledgers()["n1"].own);
    assert_health(&mut cluster, false, "1 exception(s): [\"PodGroups failed, next try within");
    assert!(!cluster.alicorn().log().contains("sparkapplications"));

    cluster.api().patch(ROLE, &json!({"rules": rules})).unwrap();
    cluster.create(crd(SPARK));
    cluster.assert_waits("a", "WaitingForGang", &["until 3 of its pods"]);
    assert_health(&mut cluster, true, "0 exception(s)");

    // Two fit, and wait for the third.
    cluster.create(in_group("c", "trio"));
    cluster.assert_waits("c", "Unschedulable", &["Insufficient cpu"]);
    cluster.assert_waits("a", "WaitingForGang", &["has room"]);
    cluster.end("plain", "Succeeded");
    assert_eq!(["a", "b", "c"].map(|name| cluster.node_of(name)), ["n1"; 3]);

    // The driver stays, and the time-out is 15 minutes, so nothing else removes the placeholders.
    cluster.create(in_pool("pi", 0, "3"));
    let driver = member("driver", "pi").declaring(&[("w", 3)], "");
    let driver = driver.label("sparkoperator.k8s.io/app-name", "pi");
    cluster.create(driver.label("sparkoperator.k8s.io/submission-id", "first"));
    cluster.node_of("driver");
    assert_eq!(placeholders(&cluster, "pi").len(), 2);
    let status = json!({"submissionID": "first", "applicationState": {"state": "FAILED"}});
    create(&cluster, SPARK, "pi", json!({"status": status}));
    eventually(0, || placeholders(&cluster, "pi").len());
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_volcano_pod_group_is_admitted_before_it_has_pods_and_gives_them_its_queue() {
    let file = "partitions: [{name: default, placementrules: [{name: provided}], queues: [{name: root, submitacl: '*', queues: [{name: research}]}]}]";
    let mut cluster = Cluster::on(Engine::BuiltIn, [crd(VOLCANO), node("n1", "2"), queues(file)]);
    cluster.lab.start_kubelet();
    cluster.spawn_alicorn_with_flags(&["--scheduler-name=volcano"]);
    create(&cluster, VOLCANO, "pair", json!({"spec": {"minMember": 2, "queue": "research"}}));
    let path = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups/pair";
    let phase = || cluster.api().get::<Value>(path).unwrap()["status"]["phase"].take();
    eventually(json!("Inqueue"), phase);

    let member = |name| {
        let mut member = pod(name, "1").spec("schedulerName", "volcano");
        member.0["metadata"]["labels"] = json!({});
        member.0["metadata"]["annotations"] = json!({"scheduling.k8s.io/group-name": "pair"});
        member
    };
    cluster.create(member("a"));
    cluster.assert_waits("a", "WaitingForGang", &["until 2 of its pods"]);
    cluster.create(member("b"));
    eventually(json!("Running"), phase);
    assert_eq!(cluster.rest("queue/root.research")["allocatedResource"]["pods"], 2);
}

pub fn crd((group, version, kind): (&str, &str, &str)) -> Manifest {
    Manifest(alicorn_lab::objects::crd(group, version, kind))
}

/// A new CRD takes a moment to be served.
pub fn create(
    cluster: &Cluster,
    (group, version, kind): (&str, &str, &str),
    name: &str,
    mut object: Value,
) {
    object["apiVersion"] = format!("{group}/{version}").into();
    object["kind"] = kind.into();
    object["metadata"] = json!({"name": name, "namespace": "default"});
    eventually(Ok(()), || cluster.api().create(&object).map(drop).map_err(|it| it.to_string()));
}

#[track_caller]
fn assert_health(cluster: &mut Cluster, succeeded: bool, words: &str) {
    eventually(Ok(()), || {
        let (_, body) = cluster.alicorn().get("/ws/v1/scheduler/healthcheck").unwrap();
        let report: Value = serde_json::from_str(&body).unwrap();
        let mut checks = report["HealthChecks"].as_array().unwrap().iter();
        let check = checks.find(|check| check["Name"] == "Application sources").unwrap();
        let says_so = check["DiagnosisMessage"].as_str().unwrap().contains(words);
        let is_counted = succeeded || report["Healthy"] == false;
        if says_so && is_counted && check["Succeeded"] == succeeded { Ok(()) } else { Err(body) }
    });
}
