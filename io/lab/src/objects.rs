//! Manifests, as JSON values.

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// A ready node with room for 110 pods, labelled with its host name.
pub fn node(name: &str, cpu: &str, memory: &str) -> Value {
    let room = json!({"cpu": cpu, "memory": memory, "pods": "110"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// The ConfigMap from which a [`Daemon`](crate::Daemon) reads its queues.
pub fn queue_config(name: &str, queues_yaml: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": crate::daemon::NAMESPACE},
        "data": {"queues.yaml": queues_yaml},
    })
}

/// The definition of a namespaced kind that takes any object.
pub fn crd(group: &str, version: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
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
    })
}

/// The documents of a YAML file.
pub fn from_yaml(text: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(text)?)
}

/// Where to post a manifest. One of a namespaced kind must name its namespace.
pub(crate) fn collection_path(manifest: &Value) -> Result<String> {
    let field = |pointer| manifest.pointer(pointer).and_then(Value::as_str);
    let version = field("/apiVersion").context("the manifest has no apiVersion")?;
    let kind = field("/kind").context("the manifest has no kind")?.to_lowercase();
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = field("/metadata/namespace").map(|name| format!("namespaces/{name}/"));
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    Ok(format!("/{root}/{version}/{}{plural}", scope.unwrap_or_default()))
}
