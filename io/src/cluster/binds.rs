//! Binds, and the reads that find out whether a bind took effect. Each is sent at once, and gets exactly one answer.

use std::time::{Duration, Instant};

use alicorn_core::model::{NodeName, PodRef, SavedState};
use alicorn_core::{Attempt, BindOutcome, Event, ReadOutcome, SchedulingState, State};
use kube::core::params::{GetParams, PostParams};
use serde_json::{Value, json};
use tracing::debug;

use super::api::{Api, READ_LIMIT, Success, WRITE_LIMIT, pods_in};
use super::api_health::{Impact, Right};
use super::failure::Failure;
use crate::daemon::{Inbox, Input};

const BIND: Right = Right::new("create", "pods/binding");
const READ: Right = Right::new("get", "pods");

/// How often a shutdown checks whether the outcome of its last binds is known.
const CLOSING_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Binds {
    api: Api,
    inbox: Inbox,
}

impl Binds {
    pub fn new(api: Api, inbox: Inbox) -> Self {
        Self { api, inbox }
    }

    pub fn bind(&self, attempt: Attempt, pod: PodRef, node: NodeName, saved: Option<String>) {
        let (binds, urgent) = (self.clone(), self.api.urgent.begin());
        tokio::spawn(async move {
            let sent = Instant::now();
            let outcome = bind_outcome(binds.post(&pod, &node, saved).await);
            binds.api.metrics.observe_bind(sent.elapsed(), &outcome);
            debug!("bind of {pod} to {node}: {outcome:?}");
            binds.inbox.send(Input::Event(Event::BindAnswered { attempt, outcome })).await;
            drop(urgent);
        });
    }

    pub fn read(&self, attempt: Attempt, pod: PodRef) {
        let Self { api, inbox, .. } = self.clone();
        tokio::spawn(async move {
            // Naming no resource version makes the read consistent.
            let request = pods_in(&pod.namespace).get(pod.name.as_str(), &GetParams::default());
            let response = api.call(&READ, request, READ_LIMIT).await;
            let outcome = read_outcome(&pod, response).unwrap_or_else(|failure| {
                api.health.failed(&READ, &failure, Impact::Tolerable);
                ReadOutcome::Failed(failure.to_string().into())
            });
            inbox.send(Input::Event(Event::ReadAnswered { attempt, outcome })).await;
        });
    }

    /// Has the core send no more requests, and waits until it has seen what became of the earlier binds.
    pub async fn close(&self) {
        self.inbox.send(Input::Event(Event::ShuttingDown)).await;
        let is_binding = |state: State| {
            state.standings().any(|(_, it)| matches!(it, SchedulingState::Binding(_)))
        };
        while self.inbox.snapshot().await.is_some_and(is_binding) {
            tokio::time::sleep(CLOSING_INTERVAL).await;
        }
    }

    async fn post(
        &self,
        pod: &PodRef,
        node: &NodeName,
        saved: Option<String>,
    ) -> Result<Success, Failure> {
        // The API server copies a binding's annotations to the pod.
        let annotations = saved.map(|value| json!({ SavedState::ANNOTATION: value }));
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": { "namespace": pod.namespace, "name": pod.name, "uid": pod.uid, "annotations": annotations },
            "target": { "apiVersion": "v1", "kind": "Node", "name": node },
        });
        let request = pods_in(&pod.namespace).create_subresource(
            "binding",
            pod.name.as_str(),
            &PostParams::default(),
            binding.to_string().into(),
        );
        self.api.call(&BIND, request, WRITE_LIMIT).await.inspect_err(|failure| {
            if failure.is_missing_right() {
                self.api.health.failed(&BIND, failure, Impact::BlocksScheduling);
            } else if !failure.is_about_the_object() {
                self.api.health.failed(&BIND, failure, Impact::Tolerable);
            }
        })
    }
}

fn bind_outcome(response: Result<Success, Failure>) -> BindOutcome {
    match response {
        Ok(Success { code: 201, .. }) => BindOutcome::Assigned,
        Ok(Success { code, .. }) => BindOutcome::Unknown(format!("unexpected HTTP {code}").into()),
        Err(failure) if failure.says(409, "is already assigned to node") => BindOutcome::Assigned,
        Err(failure) if failure.did_nothing() => BindOutcome::Refused(failure.to_string().into()),
        Err(failure) => BindOutcome::Unknown(failure.to_string().into()),
    }
}

fn read_outcome(pod: &PodRef, response: Result<Success, Failure>) -> Result<ReadOutcome, Failure> {
    let found: Value = match response {
        // A proxy's 404, which names no pod, must not free the room.
        Err(failure) if failure.says(404, &format!("\"{}\" not found", pod.name)) => {
            return Ok(ReadOutcome::Gone);
        }
        response => serde_json::from_slice(&response?.body)?,
    };
    let text = |pointer| found.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    match (text("/metadata/uid"), text("/spec/nodeName")) {
        ("", _) => Err(Failure::Unanswered("the response is not a pod".into())),
        (uid, _) if uid != pod.uid.as_str() => Ok(ReadOutcome::Gone),
        (_, "") => Ok(ReadOutcome::Unassigned),
        _ => Ok(ReadOutcome::Assigned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::write_fence::Fenced;

    fn status(code: u16, message: &str) -> Result<Success, Failure> {
        Err(Failure::from_response(code, json!({ "message": message }).to_string().as_bytes()))
    }

    fn success(code: u16, body: Value) -> Result<Success, Failure> {
        Ok(Success { code, body: body.to_string().into() })
    }

    #[test]
    fn a_bind_is_refused_only_if_it_certainly_did_nothing() {
        for (response, expected) in [
            (success(201, json!({})), "Assigned"),
            (status(409, r#"pod p is already assigned to node "n""#), "Assigned"),
            (status(409, "Precondition failed: UID in precondition"), "Refused"),
            (status(404, r#"pods "p" not found"#), "Refused"),
            (Err(Failure::throttled(&http::HeaderMap::new())), "Refused"),
            (Err(Failure::Unsent("connection refused".into())), "Refused"),
            (Err(Fenced::BeforeSending.into()), "Refused"),
            (Err(Fenced::InFlight.into()), "Unknown"),
            (status(500, "is already assigned to node"), "Unknown"),
            (status(504, "Timeout"), "Unknown"),
            (status(302, "Found"), "Unknown"),
            (success(200, json!("please log in")), "Unknown"),
            (Err(Failure::silence(WRITE_LIMIT)), "Unknown"),
        ] {
            let outcome = format!("{:?}", bind_outcome(response));
            assert!(outcome.starts_with(expected), "{outcome} should be {expected}");
        }
    }

    #[test]
    fn a_read_speaks_only_of_the_pod_with_our_uid() {
        let pod = PodRef { namespace: "ns".into(), name: "p".into(), uid: "u".into() };
        let found = |uid, spec| success(200, json!({ "metadata": { "uid": uid }, "spec": spec }));
        for (response, expected) in [
            (found("u", json!({ "nodeName": "n" })), Some(ReadOutcome::Assigned)),
            (found("u", json!({})), Some(ReadOutcome::Unassigned)),
            (found("namesake", json!({ "nodeName": "n" })), Some(ReadOutcome::Gone)),
            (status(404, r#"pods "p" not found"#), Some(ReadOutcome::Gone)),
            (status(404, "no such route"), None),
            (success(200, json!({})), None),
        ] {
            assert_eq!(read_outcome(&pod, response).ok(), expected);
        }
    }
}
