use std::sync::Arc;

use expect_test::expect;
use serde_json::{Value, json};

use super::{manifest, merge, pod};
use crate::manifest::Decoder;
use crate::model::{Namespace, Node, Pod, Request, UnixSeconds};

fn running() -> Value {
    json!({
        "metadata": {"creationTimestamp": "2024-02-29T12:00:01Z", "labels": {"queue": "a", "x": "é\n"}},
        "spec": {
            "nodeName": "n1",
            "priority": -5,
            "containers": [{"name": "c", "resources": {"requests": {"cpu": "1"}}}],
        },
        "status": {"phase": "Running"},
    })
}

fn changed(mut object: Value, changes: Value) -> Value {
    merge(&mut object, changes);
    object
}

fn node(changes: Value) -> Node {
    let node = json!({
        "metadata": {"uid": "u1", "name": "n1", "labels": {"zone": "a"}},
        "status": {"allocatable": {"cpu": "3500m", "memory": "1Ki", "pods": "110", "a.b/gpu": "0"}},
    });
    Decoder::default().node(&changed(node, changes).to_string()).unwrap()
}

fn namespace(annotations: &[(&str, &str)]) -> Namespace {
    let annotations =
        annotations.iter().map(|(key, value)| (format!("yunikorn.apache.org/{key}"), *value));
    let metadata = json!({"name": "ns", "labels": {"team": "a"}, "annotations": Value::from_iter(annotations)});
    Decoder::default().namespace(&json!({"metadata": metadata}).to_string()).unwrap()
}

#[test]
fn a_pod() {
    let pod = pod(running());
    assert_eq!(pod.created, UnixSeconds(1_709_208_001));
    expect![[r#"{"uid":"u1","namespace":"ns","name":"p","created":1709208001,"labels":{"queue":"a","x":"é\n"},"node":"n1","finished":false,"terminating":false,"is_static":false,"priority":-5,"request":{"Exact":{"vcore":1000,"pods":1}},"constraints":{"node":{"selector":[]}},"submission":{"application":"yunikorn-ns-autogen","queue":"a","user":{"name":"nobody","groups":[]}}}"#]].assert_eq(&serde_json::to_string(&pod).unwrap());
}

#[test]
fn the_states_of_a_pod() {
    let states =
        |pod: Pod| [pod.finished, pod.terminating, pod.is_static, pod.submission.is_none()];
    for (changes, state) in [
        (json!({"status": {"phase": "Unknown"}}), None),
        (
            json!({"metadata": {"deletionTimestamp": null, "ownerReferences": [{"kind": "Job"}]}}),
            None,
        ),
        (json!({"status": {"phase": "Succeeded"}}), Some(0)),
        (json!({"status": {"phase": "Failed"}}), Some(0)),
        (json!({"metadata": {"deletionTimestamp": "2024-01-01T00:00:00Z"}}), Some(1)),
        (json!({"metadata": {"ownerReferences": [{"kind": "Node"}]}}), Some(2)),
        (json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}}), Some(2)),
        (json!({"spec": {"schedulerName": "default-scheduler"}}), Some(3)),
    ] {
        assert_eq!(
            states(pod(changes.clone())),
            [0, 1, 2, 3].map(|n| state == Some(n)),
            "{changes}"
        );
    }
}

#[test]
fn what_is_not_read_makes_no_difference() {
    let noise = json!({
        "kind": "Pod",
        "metadata": {"resourceVersion": "99", "annotations": {"note": "x"}, "managedFields": [{}]},
        "spec": {
            "containers": [{
                "name": "c",
                "env": [{"name": "TOKEN", "value": "hunter2"}],
                "resources": {"requests": {"cpu": "1000m"}, "limits": {"cpu": "2"}},
                "ports": null,
            }],
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
            "overhead": null,
        },
        "status": {
            "phase": "Pending",
            "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}],
            "containerStatuses": [{"name": "c", "restartCount": 3, "resources": {"requests": {"cpu": "1"}}}],
        },
    });
    let waiting = changed(running(), json!({"spec": {"nodeName": ""}}));
    let undecodable = changed(running(), json!({"spec": {"priority": "high"}}));
    for plain in [running(), waiting, undecodable] {
        assert_eq!(pod(changed(plain.clone(), noise.clone())), pod(plain));
    }
    let heartbeat =
        json!({"status": {"conditions": [{"type": "Ready"}], "capacity": {"cpu": "4"}}});
    assert_eq!(node(heartbeat), node(json!({})));
}

#[test]
fn an_undecodable_pod_keeps_every_field_that_can_be_read() {
    let ended = changed(running(), json!({"status": {"phase": "Failed"}}));
    let flaws = [
        json!({"metadata": {"ownerReferences": 3}}),
        json!({"spec": {"containers": [{"ports": [{"hostPort": 70000}]}]}}),
        json!({"spec": {"affinity": "near"}}),
        json!({"status": {"conditions": {}}}),
    ];
    let causes = flaws.map(|flaw| {
        let flawed = pod(changed(ended.clone(), flaw));
        assert_eq!(flawed, Pod { request: flawed.request.clone(), ..pod(ended.clone()) });
        format!("{:?}\n", flawed.request)
    });
    expect![[r#"
        Unreadable { cause: "metadata.ownerReferences: invalid type: integer `3`, expected a sequence" }
        Unreadable { cause: "spec.containers: invalid value: integer `70000`, expected u16" }
        Unreadable { cause: "spec.affinity: invalid type: string \"near\", expected an object" }
        Unreadable { cause: "status.conditions: invalid type: map, expected a sequence" }
    "#]].assert_eq(&causes.concat());

    for flaw in [json!({"status": 7}), json!({"metadata": {"creationTimestamp": "today"}})] {
        let flawed = pod(changed(running(), flaw));
        assert!(matches!(flawed.request, Request::Unreadable { .. }) && flawed.node.is_some());
    }
}

#[test]
fn nesting_of_any_depth_is_survived() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let with = |field: &str| {
        let json = manifest(json!({"spec": {field: "DEEP"}})).replace("\"DEEP\"", &deep);
        Decoder::default().pod(&json).unwrap().request
    };
    assert_eq!(with("unknown"), Request::default());
    assert!(matches!(with("containers"), Request::Unreadable { .. }));
}

#[test]
fn an_object_without_an_identity_is_refused() {
    let mut decoder = Decoder::default();
    let errors = [
        decoder.pod("").unwrap_err(),
        decoder.pod(r#"{"metadata": {"uid": "u1""#).unwrap_err(),
        decoder.pod(&manifest(json!({"metadata": {"uid": 7}}))).unwrap_err(),
        decoder.pod(&manifest(json!({"metadata": {"namespace": null}}))).unwrap_err(),
        decoder.node(r#"{"metadata": {"uid": "u1"}}"#).unwrap_err(),
        decoder.namespace("7").unwrap_err(),
    ];
    expect![[r#"
        the object cannot be identified: not valid JSON (EOF while parsing a value)
        the object cannot be identified: not valid JSON (EOF while parsing an object)
        the object cannot be identified: it has no readable metadata.uid
        the object cannot be identified: it has no readable metadata.namespace
        the object cannot be identified: it has no readable metadata.name
        the object cannot be identified: invalid type: integer `7`, expected a map
    "#]]
    .assert_eq(&errors.map(|error| format!("{error}\n")).concat());
}

#[test]
fn pods_share_what_they_have_in_common() {
    let mut decoder = Decoder::default();
    let mut decode = |uid: &str, port: u16| {
        let spec =
            json!({"nodeSelector": {"a": "b"}, "containers": [{"ports": [{"hostPort": port}]}]});
        let metadata = json!({"uid": uid, "labels": {"queue": "a"}});
        decoder.pod(&manifest(json!({"metadata": metadata, "spec": spec}))).unwrap()
    };
    let (first, twin, other) = (decode("1", 80), decode("2", 80), decode("3", 81));
    assert!(Arc::ptr_eq(&first.constraints, &twin.constraints));
    assert!(Arc::ptr_eq(&first.constraints.node, &other.constraints.node));
    assert!(Arc::ptr_eq(first.submission.as_ref().unwrap(), other.submission.as_ref().unwrap()));
    assert!(std::ptr::eq(first.labels.get("queue").unwrap(), other.labels.get("queue").unwrap()));
    assert!(std::ptr::eq(first.namespace.as_str(), other.namespace.as_str()));
}

#[test]
fn nodes() {
    let taints = json!([
        {"key": "b", "effect": "NoExecute"},
        {"key": "soft", "effect": "PreferNoSchedule"},
        {"key": "a", "value": "1", "effect": "NoSchedule"},
    ]);
    let changes = [
        json!({"spec": {"unschedulable": true, "taints": taints}, "status": {"declaredFeatures": ["B", "A"]}}),
        json!({"status": {"allocatable": {"memory": "1e19"}}}),
        json!({"spec": {"taints": [{"key": 7}]}}),
    ];
    let lines = changes.map(|changes| serde_json::to_string(&node(changes)).unwrap() + "\n");
    expect![[r#"
        {"uid":"u1","name":"n1","labels":{"zone":"a"},"allocatable":{"vcore":3500,"memory":1024,"pods":110},"cordoned":true,"taints":[{"key":"b","value":"","effect":"NoExecute"},{"key":"a","value":"1","effect":"NoSchedule"}],"soft_taints":[["soft",""]],"features":["A","B"]}
        {"uid":"u1","name":"n1","labels":{"zone":"a"},"allocatable":{"vcore":3500,"pods":110},"cordoned":false,"warnings":["status.allocatable: memory `1e19` is too large, so the node offers none of it"]}
        {"uid":"u1","name":"n1","labels":{"zone":"a"},"allocatable":{},"cordoned":false,"warnings":["the node cannot be read, so it offers no room: spec.taints: invalid type: integer `7`, expected a string"]}
    "#]].assert_eq(&lines.concat());
}

#[test]
fn namespace_annotations_become_application_tags() {
    assert_eq!(namespace(&[]).labels.get("team"), Some(&"a".into()));
    let cases: [&[(&str, &str)]; 7] = [
        &[("namespace.quota", r#"{"cpu": "1.5", "a.b/gpu": 0}"#), ("namespace.max.memory", "1")],
        &[("namespace.max.cpu", "2"), ("namespace.max.memory", "1Ki")],
        &[("namespace.guaranteed", r#"{"memory": "1k"}"#), ("namespace.quota", r#"{"cpu": "0"}"#)],
        &[("namespace.maxApps", "0"), ("parentqueue", "root.teams")],
        &[("namespace.quota", "cpu=1"), ("namespace.max.cpu", "1"), ("parentqueue", "root.a")],
        &[("namespace.max.cpu", "lots"), ("namespace.guaranteed", r#"{"cpu": "-1"}"#)],
        &[("namespace.maxApps", "-1")],
    ];
    let mut lines = String::new();
    for Namespace { application_tags, warnings, .. } in cases.map(namespace) {
        lines.extend(application_tags.iter().map(|(tag, value)| format!("{tag} = {value}\n")));
        lines.extend(warnings.iter().map(|warning| format!("warning: {warning}\n")));
        lines.push_str("--\n");
    }
    expect![[r#"
        namespace.resourcequota = {"resources":{"a.b/gpu":{"value":0},"vcore":{"value":1500}}}
        --
        namespace.resourcequota = {"resources":{"memory":{"value":1024},"vcore":{"value":2000}}}
        --
        namespace.resourceguaranteed = {"resources":{"memory":{"value":1000}}}
        --
        namespace.parentqueue = root.teams
        namespace.resourcemaxapps = 0
        --
        namespace.parentqueue = root.a
        warning: yunikorn.apache.org/namespace.quota is ignored: not valid JSON (expected value)
        --
        warning: yunikorn.apache.org/namespace.max.* is ignored: cpu `lots` is not a quantity
        warning: yunikorn.apache.org/namespace.guaranteed is ignored: cpu `-1` is negative
        --
        warning: yunikorn.apache.org/namespace.maxApps is ignored: `-1` is not a whole number, 0 or more
        --
    "#]].assert_eq(&lines);
}
