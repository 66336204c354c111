//! Manifests for dynamic resource allocation. The driver and its DeviceClass have one name.

use serde_json::{Value, json};

pub const DRIVER: &str = "gpu.example.com";
const VERSION: &str = "resource.k8s.io/v1";

pub fn class() -> Value {
    let selectors = selectors(&format!("device.driver == '{DRIVER}'"));
    json!({"apiVersion": VERSION, "kind": "DeviceClass", "metadata": {"name": DRIVER}, "spec": {"selectors": selectors}})
}

pub fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// `gpu-0`, `gpu-1` and so on, each with these fields.
pub fn gpus(count: usize, fields: &Value) -> Vec<Value> {
    let gpu = |number| merged(json!({"name": format!("gpu-{number}")}), fields);
    (0..count).map(gpu).collect()
}

/// The whole pool of one node.
pub fn slice(node: &str, devices: &[Value]) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices});
    json!({"apiVersion": VERSION, "kind": "ResourceSlice", "metadata": {"name": node}, "spec": spec})
}

/// In the namespace `default`. Its one request is for one GPU, unless `fields` says otherwise.
pub fn claim(name: &str, fields: &Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": VERSION, "kind": "ResourceClaim", "metadata": metadata, "spec": claim_spec(fields)})
}

/// For claims like [`claim`]'s.
pub fn template(name: &str, fields: &Value) -> Value {
    let (metadata, spec) = (json!({"name": name, "namespace": "default"}), claim_spec(fields));
    json!({"apiVersion": VERSION, "kind": "ResourceClaimTemplate", "metadata": metadata, "spec": {"spec": spec}})
}

fn claim_spec(fields: &Value) -> Value {
    let exactly = merged(json!({"deviceClassName": DRIVER}), fields);
    json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}})
}

/// The pod, with one claim that exists already.
pub fn claiming(pod: Value, claim: &str) -> Value {
    merged(pod, &json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}}))
}

/// The object, after a merge patch.
pub fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}
