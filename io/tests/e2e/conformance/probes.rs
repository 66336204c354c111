//! Generates the pending pods that both schedulers judge.

use alicorn_lab::Api;
use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{HOST, NAMESPACES, ZONE, ZONES, node_name};
use super::{one_in, pick, storage};

/// Adds something to a pod's manifest, and creates whatever objects that needs.
pub type Feature = fn(&Api, &mut Rng, &mut Value);

pub const FEATURES: &[(&str, Feature)] = &[
    ("requests", requests),
    ("tolerations", tolerations),
    ("node selector", node_selector),
    ("node affinity", node_affinity),
    ("host port", host_port),
    ("spread", spread),
    ("pod affinity", affinity),
    ("pod anti-affinity", anti_affinity),
    ("inline disk", storage::inline_disk),
    ("bound claim", storage::bound_claim),
    ("claim for a static volume", storage::static_claim),
    ("claim to provision", storage::provisioned_claim),
    ("ephemeral or unusable claim", storage::odd_claim),
];

const APPS: &[&str] = &["web", "db", "cache", "rare"];

pub struct Probe {
    pub name: String,
    pub features: Vec<&'static str>,
    pub manifest: Value,
}

pub fn create(api: &Api, rng: &mut Rng, number: usize) -> Probe {
    let name = format!("probe-{number}");
    let mut manifest = plain(rng, &name);
    let mut features = Vec::new();
    for (feature, add) in (0..rng.usize(1..=3)).map(|_| pick(rng, FEATURES)).collect::<Vec<_>>() {
        if !features.contains(&feature) {
            add(api, rng, &mut manifest);
            features.push(feature);
        }
    }
    let stored = api.create(&manifest).unwrap();
    storage::create_ephemeral_claims(api, rng, &stored);
    Probe { name, features, manifest }
}

pub fn plain(rng: &mut Rng, name: &str) -> Value {
    let app = pick(rng, if name.starts_with("probe") { APPS } else { &APPS[..3] });
    let labels = json!({"app": app, "revision": pick(rng, &["1", "2"])});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": pick(rng, NAMESPACES), "labels": labels},
        "spec": {"schedulerName": "yunikorn", "containers": [{"name": "main", "image": "pause"}]},
    })
}

pub fn namespace(pod: &Value) -> String {
    pod["metadata"]["namespace"].as_str().unwrap().to_owned()
}

pub fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

pub fn requests(_: &Api, rng: &mut Rng, pod: &mut Value) {
    let cpu = |rng: &mut Rng| json!({"requests": {"cpu": pick(rng, &["0", "100m", "0.5", "1", "1500m", "2"])}});
    let spec = &mut pod["spec"];
    spec["containers"][0]["resources"] = cpu(rng);
    spec["containers"][0]["resources"]["requests"]["memory"] =
        json!(pick(rng, &["0", "1.5Gi", "3G", "4Gi"]));
    if one_in(rng, 4) {
        spec["containers"][0]["resources"]["limits"] = json!({"example.com/gpu": "1"});
    }
    for number in 0..rng.usize(..3) {
        let policy = rng.bool().then_some("Always");
        let container = json!({"name": format!("init-{number}"), "image": "pause", "restartPolicy": policy, "resources": cpu(rng)});
        push(&mut spec["initContainers"], container);
    }
    if one_in(rng, 8) {
        spec["resources"] = json!({"requests": {"cpu": "6"}});
    }
}

pub fn tolerations(_: &Api, rng: &mut Rng, pod: &mut Value) {
    let effect = pick(rng, &["", "NoSchedule", "NoExecute"]);
    let toleration = match rng.usize(..4) {
        0 => json!({"operator": "Exists", "effect": effect}),
        1 => json!({"key": "pool", "operator": "Exists", "effect": effect}),
        2 => json!({"key": "pool", "value": pick(rng, &["", "gpu"]), "effect": effect}),
        _ => json!({"key": "node.kubernetes.io/unschedulable", "effect": effect}),
    };
    pod["spec"]["tolerations"] = json!([toleration]);
}

pub fn node_selector(_: &Api, rng: &mut Rng, pod: &mut Value) {
    pod["spec"]["nodeSelector"] =
        if rng.bool() { json!({"disk": "ssd"}) } else { json!({ZONE: pick(rng, ZONES)}) };
}

pub fn node_affinity(_: &Api, rng: &mut Rng, pod: &mut Value) {
    let mut terms = vec![json!({}); rng.usize(1..=2)];
    for term in &mut terms {
        for _ in 0..pick(rng, &[0, 1, 1, 1, 2, 2]) {
            let in_or_not = pick(rng, &["In", "NotIn"]);
            let (list, key, operator, values) = match rng.usize(..4) {
                0 => (
                    "matchExpressions",
                    ZONE,
                    in_or_not,
                    json!([pick(rng, ZONES), pick(rng, ZONES)]),
                ),
                1 => {
                    ("matchExpressions", "disk", pick(rng, &["Exists", "DoesNotExist"]), json!([]))
                }
                2 => (
                    "matchExpressions",
                    "rack",
                    pick(rng, &["Gt", "Lt"]),
                    json!([pick(rng, &["1", "2", "9", "many"])]),
                ),
                _ => ("matchFields", "metadata.name", in_or_not, json!([node_name(rng)])),
            };
            push(&mut term[list], json!({"key": key, "operator": operator, "values": values}));
        }
    }
    pod["spec"]["affinity"]["nodeAffinity"] =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
}

pub fn host_port(_: &Api, rng: &mut Rng, pod: &mut Value) {
    let address = pick(rng, &["", "0.0.0.0", "127.0.0.1", "127.0.0.2", "::"]);
    let ports = json!([{"containerPort": 80, "hostPort": 8080, "hostIP": address, "protocol": pick(rng, &["TCP", "TCP", "UDP"])}]);
    if one_in(rng, 3) {
        let policy = rng.bool().then_some("Always");
        push(
            &mut pod["spec"]["initContainers"],
            json!({"name": "proxy", "image": "pause", "restartPolicy": policy, "ports": ports}),
        );
    } else {
        pod["spec"]["containers"][0]["ports"] = ports;
    }
}

pub fn spread(_: &Api, rng: &mut Rng, pod: &mut Value) {
    let mut keys = [ZONE, HOST, "disk"];
    rng.shuffle(&mut keys);
    for key in &keys[..rng.usize(1..=2)] {
        let mut constraint = json!({
            "topologyKey": key,
            "maxSkew": pick(rng, &[1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": pod_selector(rng),
            "minDomains": pick(rng, &[None, None, Some(3), Some(20)]),
            "nodeAffinityPolicy": pick(rng, &[None, Some("Ignore")]),
            "nodeTaintsPolicy": pick(rng, &[None, Some("Honor")]),
        });
        if one_in(rng, 4) && !constraint["labelSelector"].is_null() {
            constraint["matchLabelKeys"] = json!(["revision"]);
        }
        push(&mut pod["spec"]["topologySpreadConstraints"], constraint);
    }
}

pub fn affinity(_: &Api, rng: &mut Rng, pod: &mut Value) {
    pod["spec"]["affinity"]["podAffinity"] = pod_terms(rng);
}

pub fn anti_affinity(_: &Api, rng: &mut Rng, pod: &mut Value) {
    pod["spec"]["affinity"]["podAntiAffinity"] = pod_terms(rng);
}

/// No namespace selector here matches an empty set of labels without matching every namespace. For such a selector
/// kube-scheduler 1.34 takes every namespace, against its documentation, and Alicorn does not.
fn pod_terms(rng: &mut Rng) -> Value {
    let mut terms = Value::Null;
    for _ in 0..pick(rng, &[1, 1, 2]) {
        let mut term = json!({"topologyKey": pick(rng, &[ZONE, HOST, HOST, "rack"]), "labelSelector": pod_selector(rng)});
        match rng.usize(..6) {
            0 => term["namespaces"] = json!([pick(rng, NAMESPACES)]),
            1 => term["namespaceSelector"] = json!({}),
            2 => {
                term["namespaceSelector"] = json!({"matchLabels": {"team": pick(rng, NAMESPACES)}})
            }
            3 if !term["labelSelector"].is_null() => {
                term[pick(rng, &["matchLabelKeys", "mismatchLabelKeys"])] = json!(["revision"])
            }
            _ => {}
        }
        push(&mut terms, term);
    }
    json!({"requiredDuringSchedulingIgnoredDuringExecution": terms})
}

fn pod_selector(rng: &mut Rng) -> Value {
    match rng.usize(..12) {
        0 => Value::Null,
        1 => json!({}),
        2..6 => {
            json!({"matchExpressions": [{"key": "app", "operator": pick(rng, &["In", "NotIn"]), "values": [pick(rng, APPS)]}]})
        }
        _ => json!({"matchLabels": {"app": pick(rng, APPS)}}),
    }
}
