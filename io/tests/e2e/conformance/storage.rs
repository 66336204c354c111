//! Generates storage objects, and pods' uses of them. No volume controller runs, so everything stays as it is made.

use alicorn_lab::Api;
use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{HOST, NAMESPACES, ZONE, ZONES, node_name};
use super::probes::{namespace, push};
use super::{NODES, one_in, pick};

const DRIVER: &str = "disk.example.com";
/// Publishes no capacity, and has no limit.
const OTHER_DRIVER: &str = "files.example.com";
const STORAGE: &str = "storage.k8s.io/v1";
/// In each namespace.
const BOUND_CLAIMS: usize = 8;
const FREE_VOLUMES: usize = 14;

pub fn create(api: &Api, rng: &mut Rng) {
    let late = "WaitForFirstConsumer";
    let in_zone = json!([{"matchLabelExpressions": [{"key": ZONE, "values": [ZONES[0], pick(rng, &ZONES[1..])]}]}]);
    let class = |name, provisioner, mode, topologies: &Value| {
        object(
            STORAGE,
            "StorageClass",
            name,
            json!({"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": topologies}),
        )
    };
    let mut objects = vec![
        class("local", "kubernetes.io/no-provisioner", late, &Value::Null),
        class("counted", DRIVER, late, &Value::Null),
        class("zonal", OTHER_DRIVER, late, &in_zone),
        class("immediate", DRIVER, "Immediate", &Value::Null),
        object(STORAGE, "CSIDriver", DRIVER, json!({"spec": {"storageCapacity": true}})),
    ];
    for zone in ZONES {
        let mut capacity = object(
            STORAGE,
            "CSIStorageCapacity",
            zone,
            json!({
                "storageClassName": "counted",
                "nodeTopology": if one_in(rng, 8) { Value::Null } else { json!({"matchLabels": {ZONE: zone}}) },
                "capacity": pick(rng, &["4Gi", "10Gi", "100Gi"]),
                "maximumVolumeSize": pick(rng, &[None, None, Some("6Gi")]),
            }),
        );
        capacity["metadata"]["namespace"] = json!("default");
        objects.push(capacity);
    }
    for node in (0..NODES).map(|number| format!("n{number}")) {
        let allocatable = (!one_in(rng, 4)).then(|| json!({"count": rng.usize(1..4)}));
        let drivers = json!([{"name": DRIVER, "nodeID": node, "allocatable": allocatable}]);
        objects.extend(
            (!one_in(rng, 6))
                .then(|| object(STORAGE, "CSINode", &node, json!({"spec": {"drivers": drivers}}))),
        );
    }
    for namespace in NAMESPACES {
        (0..BOUND_CLAIMS).for_each(|number| objects.extend(bound_pair(rng, namespace, number)));
    }
    api.create_all(&objects).unwrap();
    (0..FREE_VOLUMES).for_each(|number| create_free_volume(api, rng, number));
}

pub fn inline_disk(_: &Api, rng: &mut Rng, pod: &mut Value) {
    let read_only = rng.bool();
    let monitors = pick(rng, &[&["m1"][..], &["m2"], &["m2", "m1"]]);
    match rng.bool() {
        true => mount(
            pod,
            "iscsi",
            json!({"targetPortal": "127.0.0.1", "iqn": "iqn.2026-01.com.example:a", "lun": 0, "readOnly": read_only}),
        ),
        false => {
            mount(pod, "rbd", json!({"monitors": monitors, "image": "a", "readOnly": read_only}))
        }
    }
}

pub fn bound_claim(_: &Api, rng: &mut Rng, pod: &mut Value) {
    for _ in 0..pick(rng, &[1, 1, 2]) {
        mount(
            pod,
            "persistentVolumeClaim",
            json!({"claimName": format!("bound-{}", rng.usize(..BOUND_CLAIMS))}),
        );
    }
}

pub fn static_claim(api: &Api, rng: &mut Rng, pod: &mut Value) {
    for _ in 0..pick(rng, &[1, 1, 2]) {
        let mut claim = mount_new_claim(rng, pod, "local");
        match rng.usize(..8) {
            0 => claim["spec"]["selector"] = json!({"matchLabels": {"tier": "fast"}}),
            1 => claim["spec"]["accessModes"] = json!(["ReadWriteMany"]),
            2 => claim["spec"]["volumeMode"] = json!("Block"),
            3 => {
                let name = format!("for-{}", claim["metadata"]["name"].as_str().unwrap());
                let mut reserved = volume(&name, "local", pick(rng, &[2, 50]));
                reserved["spec"]["claimRef"] =
                    json!({"namespace": namespace(pod), "name": claim["metadata"]["name"]});
                reserved["spec"]["nodeAffinity"] = affinity(rng);
                api.create(&reserved).unwrap();
            }
            _ => {}
        }
        api.create(&claim).unwrap();
    }
}

pub fn provisioned_claim(api: &Api, rng: &mut Rng, pod: &mut Value) {
    for _ in 0..pick(rng, &[1, 1, 2]) {
        let class = pick(rng, &["counted", "counted", "zonal"]);
        let mut claim = mount_new_claim(rng, pod, class);
        if one_in(rng, 4) {
            claim["metadata"]["annotations"] =
                json!({"volume.kubernetes.io/selected-node": node_name(rng)});
        }
        api.create(&claim).unwrap();
    }
}

pub fn odd_claim(api: &Api, rng: &mut Rng, pod: &mut Value) {
    match rng.usize(..8) {
        0 => drop(mount_new_claim(rng, pod, "never created")),
        1 => drop(api.create(&mount_new_claim(rng, pod, "immediate")).unwrap()),
        2 => drop(api.create(&mount_new_claim(rng, pod, "unknown")).unwrap()),
        3 => {
            // Its finalizer keeps it, as terminating.
            let claim = api.create(&mount_new_claim(rng, pod, "zonal")).unwrap();
            let name = claim["metadata"]["name"].as_str().unwrap();
            api.delete(&format!(
                "/api/v1/namespaces/{}/persistentvolumeclaims/{name}",
                namespace(pod)
            ))
            .unwrap();
        }
        _ => {
            let template = claim("", "", pick(rng, &["counted", "local"]), 3);
            mount(pod, "ephemeral", json!({"volumeClaimTemplate": {"spec": template["spec"]}}));
        }
    }
}

/// Does the ephemeral volume controller's work, and now and then gets it wrong.
pub fn create_ephemeral_claims(api: &Api, rng: &mut Rng, pod: &Value) {
    let volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    for volume in volumes.filter(|volume| volume["ephemeral"].is_object()) {
        let name = format!(
            "{}-{}",
            pod["metadata"]["name"].as_str().unwrap(),
            volume["name"].as_str().unwrap()
        );
        let mut claim = claim(&namespace(pod), &name, "", 0);
        claim["spec"] = volume["ephemeral"]["volumeClaimTemplate"]["spec"].clone();
        let uid = if one_in(rng, 5) { &json!("another") } else { &pod["metadata"]["uid"] };
        claim["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": uid, "controller": true}]);
        api.create(&claim).unwrap();
    }
}

fn bound_pair(rng: &mut Rng, namespace: &str, number: usize) -> Vec<Value> {
    let name = format!("{namespace}-{number}");
    let mut claim = claim(namespace, &format!("bound-{number}"), "immediate", 1);
    claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    claim["spec"]["volumeName"] = json!(name);
    let mut volume = volume(&name, "immediate", 1);
    volume["spec"]["claimRef"] = json!({"namespace": namespace, "name": claim["metadata"]["name"]});
    match number {
        0 | 1 => claim["spec"]["accessModes"] = json!(["ReadWriteOncePod"]),
        2 | 3 => volume["spec"]["nodeAffinity"] = affinity(rng),
        4 | 5 => {
            let key = pick(rng, &[ZONE, "failure-domain.beta.kubernetes.io/zone"]);
            volume["metadata"]["labels"] = json!({key: pick(rng, &["a", "b__c"])});
        }
        6 if one_in(rng, 3) => return vec![claim],
        _ => {}
    }
    let spec = json!({"attacher": DRIVER, "nodeName": node_name(rng), "source": {"persistentVolumeName": name}});
    let attachment =
        one_in(rng, 3).then(|| object(STORAGE, "VolumeAttachment", &name, json!({"spec": spec})));
    [claim, volume].into_iter().chain(attachment).collect()
}

/// No two have the same size, since kube-scheduler breaks ties at random.
fn create_free_volume(api: &Api, rng: &mut Rng, number: usize) {
    let name = format!("free-{number}");
    let mut volume = volume(&name, "local", number + 1);
    volume["spec"]["nodeAffinity"] = affinity(rng);
    match rng.usize(..6) {
        0 => volume["metadata"]["labels"] = json!({"tier": "fast"}),
        1 => volume["spec"]["accessModes"] = json!(["ReadWriteOnce", "ReadWriteMany"]),
        2 => volume["spec"]["volumeMode"] = json!("Block"),
        _ => {}
    }
    api.create(&volume).unwrap();
    let path = format!("/api/v1/persistentvolumes/{name}");
    api.patch(
        &format!("{path}/status"),
        &json!({"status": {"phase": if one_in(rng, 8) { "Released" } else { "Available" }}}),
    )
    .unwrap();
    if one_in(rng, 10) {
        api.delete(&path).unwrap();
    }
}

fn affinity(rng: &mut Rng) -> Value {
    let (key, value) =
        if rng.bool() { (HOST, node_name(rng)) } else { (ZONE, pick(rng, ZONES).into()) };
    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}})
}

fn mount(pod: &mut Value, kind: &str, source: Value) {
    let name = format!("v{}", pod["spec"]["volumes"].as_array().map_or(0, Vec::len));
    push(&mut pod["spec"]["volumes"], json!({"name": name, kind: source}));
}

/// Returns the claim, which is yet to be created.
fn mount_new_claim(rng: &mut Rng, pod: &mut Value, class: &str) -> Value {
    let name = format!("claim-{}", rng.u64(..));
    mount(pod, "persistentVolumeClaim", json!({"claimName": name}));
    claim(&namespace(pod), &name, class, rng.usize(1..12))
}

fn claim(namespace: &str, name: &str, class: &str, gibibytes: usize) -> Value {
    let resources = json!({"requests": {"storage": format!("{gibibytes}Gi")}});
    let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": resources});
    let mut claim = object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}));
    claim["metadata"]["namespace"] = json!(namespace);
    claim
}

fn volume(name: &str, class: &str, gibibytes: usize) -> Value {
    let spec = json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": format!("{gibibytes}Gi")},
        "csi": {"driver": DRIVER, "volumeHandle": name},
    });
    object("v1", "PersistentVolume", name, json!({"spec": spec}))
}

fn object(version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!(version);
    body["kind"] = json!(kind);
    body["metadata"] = json!({"name": name});
    body
}
