//! An AdmissionReview: the little of it that is read, and the answer.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub type Strings = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Review<T> {
    request: Request<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<T> {
    pub(crate) uid: String,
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
pub struct Kind {
    pub kind: String,
}

/// Whom the API server authenticated.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requester {
    pub username: String,
    pub groups: Vec<String>,
}

/// A pod or workload under review.
#[derive(Deserialize)]
#[serde(try_from = "Box<RawValue>")]
pub struct Submitted {
    pub fields: Object,
    json: Box<RawValue>,
}

impl TryFrom<Box<RawValue>> for Submitted {
    type Error = serde_json::Error;

    fn try_from(json: Box<RawValue>) -> Result<Self, Self::Error> {
        Ok(Self { fields: serde_json::from_str(json.get())?, json })
    }
}

impl Submitted {
    /// The JSON of the part at this pointer.
    pub(super) fn json_at(&self, pointer: &str) -> Option<&str> {
        pointer.split('/').skip(1).try_fold(self.json.get(), |json, key| {
            let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?;
            Some(fields.get(key)?.get())
        })
    }
}

/// A pod, a workload or a template within one.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Object {
    pub metadata: Option<Metadata>,
    pub spec: Spec,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Metadata {
    pub labels: Strings,
    pub annotations: Strings,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub scheduler_name: String,
    pub priority_class_name: String,
    pub template: Option<Box<Object>>,
    pub job_template: Option<Box<Object>>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The warnings are shown to whoever made the request.
    Allow {
        warnings: Vec<String>,
    },
    /// Allow, with each value added at its JSON pointer.
    Change {
        additions: Vec<(String, Value)>,
        warnings: Vec<String>,
    },
    Deny(String),
}

impl Verdict {
    pub const ALLOW: Self = Self::Allow { warnings: Vec::new() };
}

/// Fails only if the body is no review. An object that cannot be read is denied: an error would let it pass unchecked.
pub fn answer<T: DeserializeOwned>(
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
        Verdict::Change { additions, warnings } => {
            let add = |(path, value)| json!({ "op": "add", "path": path, "value": value });
            let patch = Value::from_iter(additions.into_iter().map(add)).to_string();
            json!({
                "uid": uid,
                "allowed": true,
                "warnings": warnings,
                "patchType": "JSONPatch",
                "patch": BASE64_STANDARD.encode(patch),
            })
        }
        Verdict::Deny(cause) => {
            json!({ "uid": uid, "allowed": false, "status": { "code": 400, "message": cause } })
        }
    };
    let version = "admission.k8s.io/v1";
    Ok(json!({ "apiVersion": version, "kind": "AdmissionReview", "response": response }))
}
