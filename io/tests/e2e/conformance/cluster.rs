//! Generates namespaces, nodes, and the pods that already run.

use alicorn_lab::{Api, objects};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{NODES, one_in, pick, probes, storage};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONES: &[&str] = &["a", "b", "c"];
pub const NAMESPACES: &[&str] = &["north", "south"];
const RUNNING: usize = 30;

pub fn node_name(rng: &mut Rng) -> String {
    format!("n{}", rng.usize(..NODES))
}

pub fn create(api: &Api, rng: &mut Rng) {
    for name in NAMESPACES {
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": name}}})).unwrap();
    }
    api.create_all(&Vec::from_iter((0..NODES).map(|number| node(rng, number)))).unwrap();
    storage::create(api, rng);
    (0..RUNNING).for_each(|number| run_pod(api, rng, number));
}

fn node(rng: &mut Rng, number: usize) -> Value {
    let mut node = objects::node(&format!("n{number}"), pick(rng, &["2", "4", "8"]), "8Gi");
    for list in ["capacity", "allocatable"] {
        node["status"][list]["pods"] = json!(if number == 0 { "2" } else { "110" });
        node["status"][list]["example.com/gpu"] = json!((number % 3).to_string());
    }
    let labels = &mut node["metadata"]["labels"];
    for (key, values) in
        [(ZONE, ZONES), ("rack", &["1", "2", "10", "top"]), ("disk", &["ssd", "hdd"])]
    {
        if !one_in(rng, 6) {
            labels[key] = json!(pick(rng, values));
        }
    }
    node["spec"]["unschedulable"] = json!(one_in(rng, 10));
    if one_in(rng, 4) {
        let effect = pick(rng, &["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        node["spec"]["taints"] =
            json!([{"key": "pool", "value": pick(rng, &["", "gpu"]), "effect": effect}]);
    }
    node
}

fn run_pod(api: &Api, rng: &mut Rng, number: usize) {
    let mut pod = probes::plain(rng, &format!("running-{number}"));
    pod["spec"]["nodeName"] = json!(if one_in(rng, 20) { "gone".into() } else { node_name(rng) });
    pod["spec"]["schedulerName"] = json!(pick(rng, &["yunikorn", "other"]));
    let features: [(usize, probes::Feature); 5] = [
        (2, probes::requests),
        (4, probes::host_port),
        (10, probes::anti_affinity),
        (4, storage::inline_disk),
        (2, storage::bound_claim),
    ];
    for (odds, add) in features {
        if one_in(rng, odds) {
            add(api, rng, &mut pod);
        }
    }
    api.create(&pod).unwrap();
    let path = format!("/api/v1/namespaces/{}/pods/running-{number}", probes::namespace(&pod));
    // With no kubelet, a deleted pod stays as terminating.
    match rng.usize(..8) {
        0 => api.delete(&path).unwrap(),
        1 => drop(
            api.patch(&format!("{path}/status"), &json!({"status": {"phase": "Succeeded"}}))
                .unwrap(),
        ),
        _ => {}
    }
}
