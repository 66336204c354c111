//! The writes that get rid of a pod. Each goes out at once, and gets exactly one answer.

use alicorn_core::model::{PodRef, Text};
use alicorn_core::{Attempt, Event, WriteOutcome};
use k8s_openapi::jiff::Timestamp;
use kube::core::params::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::json;
use tracing::debug;

use super::api::{Api, Request, briefly_answered, pods_in};
use super::api_health::Right;
use super::failure::Failure;
use crate::daemon::{Inbox, Input};

const MARK: Right = Right::new("patch", "pods/status");
const DELETE: Right = Right::new("delete", "pods");

#[derive(Clone)]
pub(crate) struct Evictions {
    pub api: Api,
    pub inbox: Inbox,
}

impl Evictions {
    /// A strategic merge goes by `type`, so other conditions stay. The UID protects a newer pod of that name.
    pub fn mark(&self, attempt: Attempt, pod: PodRef, message: &Text) {
        let patch = Patch::Strategic(json!({
            "metadata": { "uid": pod.uid },
            "status": { "conditions": [{
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "PreemptionByScheduler",
                "message": message,
                "lastTransitionTime": format!("{:.0}", Timestamp::now()),
            }] },
        }));
        let (pods, params) = (pods_in(&pod.namespace), PatchParams::default());
        let request = pods.patch_subresource("status", pod.name.as_str(), &params, &patch);
        self.send(attempt, pod, MARK, request);
    }

    pub fn delete(&self, attempt: Attempt, pod: PodRef) {
        self.send(attempt, pod.clone(), DELETE, deletion(&pod));
    }

    /// Only a JSON patch can depend on the pod having no node. A missing field tests equal to null.
    pub fn fail(&self, attempt: Attempt, pod: PodRef, message: &Text) {
        let patch = json!([
            { "op": "test", "path": "/metadata/uid", "value": pod.uid },
            { "op": "test", "path": "/spec/nodeName", "value": null },
            { "op": "add", "path": "/status/phase", "value": "Failed" },
            { "op": "add", "path": "/status/reason", "value": "ResourceReservationTimeout" },
            { "op": "add", "path": "/status/message", "value": message },
        ]);
        let path = format!("{}/{}/status", pods_in(&pod.namespace).url_path, pod.name);
        let request = http::Request::patch(path)
            .header(http::header::CONTENT_TYPE, "application/json-patch+json")
            .body(patch.to_string().into())
            .map_err(kube::core::request::Error::BuildRequest);
        self.send(attempt, pod, MARK, request);
    }

    fn send(&self, attempt: Attempt, pod: PodRef, right: Right, request: Request) {
        let Self { api, inbox } = self.clone();
        let urgent = api.urgent.begin();
        tokio::spawn(async move {
            let outcome = match api.call_and_report(&right, briefly_answered(request)).await {
                Err(cause) if !is_gone(&pod, &cause) => {
                    WriteOutcome::Failed(cause.to_string().into())
                }
                _ => WriteOutcome::Written,
            };
            debug!("{right} for the eviction of {pod}: {outcome:?}");
            inbox.send(Input::Event(Event::EvictionAnswered { attempt, outcome })).await;
            drop(urgent);
        });
    }
}

/// Naming no grace period gives the pod its own.
fn deletion(pod: &PodRef) -> Request {
    let uid = Preconditions { uid: Some(pod.uid.to_string()), resource_version: None };
    pods_in(&pod.namespace).delete(pod.name.as_str(), &DeleteParams::default().preconditions(uid))
}

fn is_gone(pod: &PodRef, failure: &Failure) -> bool {
    failure.says(404, &format!("\"{}\" not found", pod.name))
        || failure.says(409, "UID in the precondition")
}
