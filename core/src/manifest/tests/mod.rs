mod constraints;
mod gangs;
mod objects;
mod quantities;
mod requests;
mod task_metadata;

use serde_json::{Value, json};

use super::Decoder;
use crate::model::Pod;

/// An own pod that waits, with `changes` merged in.
fn manifest(changes: Value) -> String {
    let mut pod = json!({
        "metadata": {"uid": "u1", "namespace": "ns", "name": "p"},
        "spec": {"schedulerName": "yunikorn"},
    });
    merge(&mut pod, changes);
    pod.to_string()
}

fn merge(target: &mut Value, changes: Value) {
    match changes {
        Value::Object(changes) if target.is_object() => {
            changes.into_iter().for_each(|(key, change)| merge(&mut target[key], change));
        }
        other => *target = other,
    }
}

fn pod(changes: Value) -> Pod {
    Decoder::default().pod(&manifest(changes)).unwrap()
}
