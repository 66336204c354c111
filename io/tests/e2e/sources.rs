//! PodGroups and SparkApplications, with CRDs that take any object and with no operator.

use serde_json::{Value, json};

use crate::gangs::{in_pool, member, placeholders};
use crate::harness::{Cluster, Manifest, eventually, node, pod};

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/alicorn";
pub const POD_GROUPS: (&str, &str, &str) = ("scheduling.x-k8s.io", "v1alpha1", "PodGroup");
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

pub fn crd((group, version, kind): (&str, &str, &str)) -> Manifest {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    Manifest(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    }))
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
