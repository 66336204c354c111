//! The writes that get a claim bound. Each goes out at once, and gets exactly one answer.

use std::sync::Arc;

use alicorn_core::{Attempt, Event, VolumeWrite, WriteOutcome};
use kube::core::params::{Patch, PatchParams};
use serde_json::json;
use tracing::debug;

use super::api::{Api, Request};
use super::api_health::Right;
use crate::daemon::{Inbox, Input};

const SET_ASIDE: Right = Right::new("patch", "persistentvolumes");
const SELECT_NODE: Right = Right::new("patch", "persistentvolumeclaims");

#[derive(Clone)]
pub(crate) struct VolumeWrites {
    pub api: Api,
    pub inbox: Inbox,
}

impl VolumeWrites {
    pub fn send(&self, attempt: Attempt, write: Arc<VolumeWrite>) {
        let Self { api, inbox } = self.clone();
        tokio::spawn(async move {
            let (right, request) = request(&write);
            let outcome = match api.call_and_report(&right, request).await {
                Ok(_) => WriteOutcome::Written,
                Err(failure) => WriteOutcome::Failed(failure.to_string().into()),
            };
            debug!("{write:?}: {outcome:?}");
            inbox.send(Input::Event(Event::WriteAnswered { attempt, outcome })).await;
        });
    }
}

/// A UID and a resource version in a patch are preconditions.
fn request(write: &VolumeWrite) -> (Right, Request) {
    let (right, collection, name, patch) = match write {
        VolumeWrite::SetAside { volume, uid, version, claim, claim_uid, was_free } => {
            let mut metadata = json!({ "uid": uid, "resourceVersion": version });
            if let Some(metadata) = metadata.as_object_mut().filter(|_| *was_free) {
                let annotations = json!({ "pv.kubernetes.io/bound-by-controller": "yes" });
                metadata.insert("annotations".into(), annotations);
            }
            let claim = json!({
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": claim.namespace,
                "name": claim.name,
                "uid": claim_uid,
            });
            let patch = json!({ "metadata": metadata, "spec": { "claimRef": claim } });
            (SET_ASIDE, "/api/v1/persistentvolumes".to_owned(), volume.as_str(), patch)
        }
        VolumeWrite::SelectNode { claim, uid, version, node } => {
            let patch = json!({ "metadata": {
                "uid": uid,
                "resourceVersion": version,
                "annotations": { "volume.kubernetes.io/selected-node": node },
            }});
            let claims = format!("/api/v1/namespaces/{}/persistentvolumeclaims", claim.namespace);
            (SELECT_NODE, claims, claim.name.as_str(), patch)
        }
    };
    let collection = kube::core::Request::new(collection);
    (right, collection.patch(name, &PatchParams::default(), &Patch::Merge(patch)))
}

#[cfg(test)]
mod tests {
    use alicorn_core::model::ClaimId;
    use serde_json::Value;

    use super::*;

    #[test]
    fn every_write_has_preconditions_and_only_a_free_volume_is_marked_as_the_controllers() {
        let claim = || ClaimId { namespace: "ns".into(), name: "c".into() };
        let set_aside = |was_free| VolumeWrite::SetAside {
            volume: "v".into(),
            uid: "u".into(),
            version: "7".into(),
            claim: claim(),
            claim_uid: "c-uid".into(),
            was_free,
        };
        let (uid, version, node) = ("u".into(), "7".into(), "n".into());
        let select = VolumeWrite::SelectNode { claim: claim(), uid, version, node };
        for (write, annotations) in [
            (set_aside(true), json!({ "pv.kubernetes.io/bound-by-controller": "yes" })),
            (set_aside(false), Value::Null),
            (select, json!({ "volume.kubernetes.io/selected-node": "n" })),
        ] {
            let patch: Value = serde_json::from_slice(request(&write).1.unwrap().body()).unwrap();
            assert_eq!(patch["metadata"]["uid"], "u");
            assert_eq!(patch["metadata"]["resourceVersion"], "7");
            assert_eq!(patch["metadata"]["annotations"], annotations);
        }
    }
}
