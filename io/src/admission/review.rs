//! An AdmissionReview: the little of it that is read, and the answer.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) type Strings = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Review<T> {
    request: Request<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<T> {
    uid: String,
    pub kind: Kind,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub user_info: Requester,
    pub object: T,
    /// Present in an update.
    pub old_object: Option<T>,
}

#[derive(Deserialize)]
pub(super) struct Kind {
    pub kind: String,
}

/// Whom the API server authenticated.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requester {
    pub username: String,
    pub groups: Vec<String>,
}

/// A pod, a workload or a template within one.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Object {
    pub metadata: Option<Metadata>,
    pub spec: Spec,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub labels: Strings,
    pub annotations: Strings,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub priority_class_name: String,
    pub template: Option<Box<Object>>,
    pub job_template: Option<Box<Object>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// The warnings are shown to whoever made the request.
    Allow {
        warnings: Vec<String>,
    },
    /// Allow, with each value added at its JSON pointer.
    Change(Vec<(String, Value)>),
    Deny(String),
}

impl Verdict {
    pub const ALLOW: Self = Self::Allow { warnings: Vec::new() };
}

/// Fails only if the body is no review. An object that cannot be read is denied: an error would let it pass unchecked.
pub(super) fn answer<T: DeserializeOwned>(
    body: &[u8],
    decide: impl FnOnce(&Request<T>) -> Verdict,
) -> serde_json::Result<Value> {
    let (uid, verdict) = match serde_json::from_slice::<Review<T>>(body) {
        Ok(Review { request }) => (request.uid.clone(), decide(&request)),
        Err(cause) => (
            serde_json::from_slice::<Review<IgnoredAny>>(body)?.request.uid,
            Verdict::Deny(format!("the object cannot be read: {cause}")),
        ),
    };
    let response = match verdict {
        Verdict::Allow { warnings } => json!({ "uid": uid, "allowed": true, "warnings": warnings }),
        Verdict::Change(additions) => {
            let add = |(path, value)| json!({ "op": "add", "path": path, "value": value });
            let patch =
                ByteString(Value::from_iter(additions.into_iter().map(add)).to_string().into());
            json!({ "uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch })
        }
        Verdict::Deny(cause) => {
            json!({ "uid": uid, "allowed": false, "status": { "code": 400, "message": cause } })
        }
    };
    let version = "admission.k8s.io/v1";
    Ok(json!({ "apiVersion": version, "kind": "AdmissionReview", "response": response }))
}
