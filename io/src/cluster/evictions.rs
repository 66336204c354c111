//! The two writes of an eviction. Each goes out at once, and gets exactly one answer.

use alicorn_core::model::{PodRef, Text};
use alicorn_core::{Attempt, Event, WriteOutcome};
use k8s_openapi::jiff::Timestamp;
use kube::core::params::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::json;
use tracing::debug;

use super::api::{Api, Request, WRITE_LIMIT, pods_in};
use super::failure::Failure;
use super::troubles::{Impact, Right};
use crate::daemon::{Inbox, Input};

const MARK: Right = Right::new("patch", "pods/status");
const DELETE: Right = Right::new("delete", "pods");

#[derive(Clone)]
pub(crate) struct Evictions {
    api: Api,
    inbox: Inbox,
}

impl Evictions {
    pub fn new(api: Api, inbox: Inbox) -> Self {
        Self { api, inbox }
    }

    /// A strategic merge goes by `type`, so other conditions stay. The UID keeps it off a namesake.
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

    /// Naming no grace period gives the pod its own.
    pub fn delete(&self, attempt: Attempt, pod: PodRef) {
        let uid = Preconditions { uid: Some(pod.uid.to_string()), resource_version: None };
        let params = DeleteParams::default().preconditions(uid);
        let request = pods_in(&pod.namespace).delete(pod.name.as_str(), &params);
        self.send(attempt, pod, DELETE, request);
    }

    fn send(&self, attempt: Attempt, pod: PodRef, right: Right, request: Request) {
        let Self { api, inbox } = self.clone();
        tokio::spawn(async move {
            let outcome = match api.call(&right, request, WRITE_LIMIT).await {
                Err(failure) if !is_gone(&pod, &failure) => {
                    if !failure.is_about_the_object() {
                        api.troubles.failed(&right, &failure, Impact::Tolerable);
                    }
                    WriteOutcome::Failed(failure.to_string().into())
                }
                _ => WriteOutcome::Written,
            };
            debug!("{right} for the eviction of {pod}: {outcome:?}");
            inbox.send(Input::Event(Event::EvictionAnswered { attempt, outcome })).await;
        });
    }
}

fn is_gone(pod: &PodRef, failure: &Failure) -> bool {
    failure.says(404, &format!("\"{}\" not found", pod.name))
        || failure.says(409, "UID in the precondition")
}
