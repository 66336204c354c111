mod mutation;
mod validation;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::review::{Request, Submitted, Verdict, answer};
use crate::ConfigMap;

fn request<T: DeserializeOwned>(
    kind: &str,
    namespace: &str,
    user: &str,
    object: Value,
    old: Value,
) -> Request<T> {
    let request = json!({
        "uid": "1",
        "kind": {"kind": kind},
        "namespace": namespace,
        "userInfo": {"username": user, "groups": [format!("{user}s")]},
        "object": object,
        "oldObject": old,
    });
    serde_json::from_value(request).unwrap()
}

fn config_map(data: Value) -> ConfigMap {
    serde_json::from_value(json!({"metadata": {"name": "other"}, "data": data})).unwrap()
}

#[test]
fn an_unreadable_object_is_denied_and_depth_does_not_make_one() {
    let review = |metadata: &str| {
        let body = format!(
            r#"{{"request":{{"uid":"7","kind":{{"kind":"Pod"}},"object":{{"metadata":{metadata}}}}}}}"#
        );
        answer::<Submitted>(body.as_bytes(), |_| Verdict::ALLOW).unwrap()["response"].take()
    };
    let denial = review(r#"{"labels": 3}"#);
    assert_eq!((&denial["uid"], &denial["allowed"]), (&json!("7"), &json!(false)));
    let deep = format!(r#"{{"managedFields":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    assert_eq!(review(&deep)["allowed"], true);
    assert!(answer::<Submitted>(b"{}", |_| Verdict::ALLOW).is_err());
}
