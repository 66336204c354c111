//! Reads and writes the `PodScheduled` condition. [`PodConditions`] decides what is written, and when.

use alicorn_core::model::{NodeName, SavedState, Text};
use alicorn_core::{ConditionOutcome, ConditionWrite, PodConditions, UnboundPod};
use k8s_openapi::jiff::Timestamp;
use kube::core::params::{Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;

use super::Backlog;
use crate::cluster::api::{Request, Response, pods_in};
use crate::cluster::api_health::Right;
use crate::cluster::watch::Metadata;

const POD_SCHEDULED: &str = "PodScheduled";

#[derive(Deserialize)]
struct Pod {
    metadata: Metadata,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    nominated_node_name: Option<NodeName>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Text,
    status: Text,
    reason: Text,
    message: Text,
}

pub(super) fn parse(json: &str) -> Option<UnboundPod> {
    let Pod { metadata, status } = serde_json::from_str(json).ok()?;
    let Status { nominated_node_name, conditions } = status.unwrap_or_default();
    let mut conditions = conditions.into_iter().flatten();
    let scheduled = conditions.find(|condition| condition.r#type.as_str() == POD_SCHEDULED);
    let unscheduled = scheduled.filter(|condition| condition.status.as_str() == "False");
    // An empty version would be no precondition at all.
    let version = Some(metadata.resource_version).filter(|version| !version.is_empty())?;
    Some(
        UnboundPod::new(version.into(), unscheduled.map(|it| (it.reason, it.message)))
            .nominated_for(nominated_node_name),
    )
}

impl Backlog for PodConditions {
    type Write = ConditionWrite;
    const RIGHT: Right = Right::new("patch", "pods/status");

    fn has_work(&self) -> bool {
        PodConditions::has_work(self)
    }

    fn take(&mut self) -> Option<ConditionWrite> {
        PodConditions::take(self)
    }

    /// A strategic merge goes by `type`, so other conditions stay, and so does a transition time that is not named.
    fn request(write: &ConditionWrite) -> Request {
        let ConditionWrite {
            pod,
            version,
            reason,
            message,
            nominated_node,
            saved,
            is_transition,
            ..
        } = write;
        let mut condition = json!({ "type": POD_SCHEDULED, "status": "False", "reason": reason.as_str(), "message": message });
        if *is_transition && let Some(fields) = condition.as_object_mut() {
            fields.insert("lastTransitionTime".into(), format!("{:.0}", Timestamp::now()).into());
        }
        let annotations =
            json!({ SavedState::ANNOTATION: saved.as_ref().map(|it| it.annotation(&pod.uid)) });
        let patch = Patch::Strategic(json!({
            "metadata": { "uid": pod.uid, "resourceVersion": version, "annotations": annotations },
            "status": { "conditions": [condition], "nominatedNodeName": nominated_node },
        }));
        let params = PatchParams::default();
        pods_in(&pod.namespace).patch_subresource("status", pod.name.as_str(), &params, &patch)
    }

    fn finish(&mut self, write: ConditionWrite, response: Response) {
        let outcome = match response.map(|success| Metadata::of(&success.body)) {
            Ok(Ok(pod)) => ConditionOutcome::Written(pod.resource_version.into()),
            Ok(Err(_)) => ConditionOutcome::Written(write.version.clone()),
            Err(failure) if failure.is_about_the_object() => ConditionOutcome::Refused,
            Err(_) => ConditionOutcome::Failed,
        };
        PodConditions::finish(self, write, outcome);
    }
}

#[cfg(test)]
mod tests {
    use alicorn_core::manifest::Decoder;
    use alicorn_core::{Event, WaitReason};
    use serde_json::Value;

    use super::*;
    use crate::cluster::api::Success;
    use crate::cluster::failure::Failure;

    /// Shows a pod at version 1 with this `PodScheduled` status and the message `a`, and asks for `message`.
    fn marked(status: Option<&str>, message: &str) -> PodConditions {
        let ours = status.map(|status| {
            json!({ "type": "PodScheduled", "status": status, "reason": "Unschedulable", "message": "a" })
        });
        let all =
            Vec::from_iter([json!({ "type": "Other", "status": "False" })].into_iter().chain(ours));
        let metadata =
            json!({ "namespace": "ns", "name": "p", "uid": "u", "resourceVersion": "1" });
        let json = json!({ "metadata": metadata, "status": { "conditions": all } }).to_string();
        let pod = Decoder::default().pod(&json).unwrap();
        let (mut conditions, reference) = (PodConditions::default(), pod.reference());
        conditions.observe(&Event::PodSeen(pod.into()), parse(&json));
        conditions.set(reference, WaitReason::Unschedulable, message.into());
        conditions
    }

    #[test]
    fn the_condition_that_a_pod_has_is_recognised() {
        assert!(!marked(Some("False"), "a").has_work());
        assert!(marked(Some("Unknown"), "a").has_work());
    }

    #[test]
    fn a_patch_has_preconditions_and_a_time_only_for_a_transition() {
        for (present, is_transition) in [(None, true), (Some("True"), true), (Some("False"), false)]
        {
            let request = PodConditions::request(&marked(present, "b").take().unwrap()).unwrap();
            let patch: Value = serde_json::from_slice(request.body()).unwrap();
            assert_eq!(
                [&patch["metadata"]["uid"], &patch["metadata"]["resourceVersion"]],
                ["u", "1"]
            );
            let time = patch["status"]["conditions"][0].get("lastTransitionTime");
            assert_eq!(time.is_some(), is_transition);
        }
    }

    #[test]
    fn the_next_write_waits_for_the_watch_only_if_the_response_shows_a_newer_pod() {
        let failed = |code| Err(Failure::Status { code, message: String::new() });
        let written = |version| {
            let body = json!({ "metadata": { "resourceVersion": version } }).to_string().into();
            Ok(Success { code: 200, body })
        };
        for (response, waits) in
            [(written("2"), true), (failed(409), true), (written("1"), false), (failed(500), false)]
        {
            let mut conditions = marked(None, "b");
            let write = conditions.take().unwrap();
            conditions.set(write.pod.clone(), WaitReason::Unschedulable, "c".into());
            Backlog::finish(&mut conditions, write, response);
            assert_eq!(conditions.has_work(), !waits);
        }
    }
}
