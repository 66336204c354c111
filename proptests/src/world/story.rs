//! One line for each event and effect. A pod's constraints are left to the move that created it.

use alicorn_core::model::{Instant, NodeName, Request as PodRequest, StorageObject};
use alicorn_core::si::Request;
use alicorn_core::{Effect, Event};

use super::START;

pub(super) fn describe_step(number: u64, now: Instant, event: &Event) -> String {
    let seconds = (now.0 - START.0) as f64 / 1000.0;
    format!("  step {number} at {seconds} s: {}", describe_event(event))
}

fn describe_event(event: &Event) -> String {
    match event {
        Event::Tick(_) => "Tick".into(),
        Event::Configured(_) => "Configured".into(),
        Event::PodSeen(pod) => {
            let size = match &pod.request {
                PodRequest::Exact(resources) => format!("{resources:?}"),
                PodRequest::Unreadable { .. } => "unreadable".into(),
            };
            let finished = if pod.finished { ", finished" } else { "" };
            let terminating = if pod.terminating { ", terminating" } else { "" };
            format!("PodSeen {}{} {size}{finished}{terminating}", pod.uid, on(pod.node.as_ref()))
        }
        Event::NodeSeen(node) => format!("NodeSeen {} {:?}", node.uid, node.allocatable),
        Event::NamespaceSeen(namespace) => {
            format!("NamespaceSeen {} {:?}", namespace.name, namespace.labels)
        }
        Event::StorageSeen(StorageObject::Claim(it)) => format!(
            "ClaimSeen {} version {}, node {:?}, volume {:?}",
            it.uid, it.version, it.selected_node, it.volume
        ),
        Event::StorageSeen(StorageObject::Volume(it)) => {
            format!("VolumeSeen {} version {}, for {:?}", it.uid, it.version, it.claim)
        }
        Event::EngineReplied(reply) => format!("{reply:?}"),
        other => format!("{other:?}"),
    }
}

pub(super) fn describe_effect(effect: &Effect) -> String {
    let text = match effect {
        Effect::Bind { attempt, pod, node } => {
            format!("Bind {} to {node}, attempt {}", pod.uid, attempt.serial)
        }
        Effect::ReadPod { attempt, pod } => {
            format!("ReadPod {}, attempt {}", pod.uid, attempt.serial)
        }
        Effect::MarkUnscheduled { pod, reason, message } => {
            format!("Mark {} {reason:?}: {message}", pod.uid)
        }
        Effect::Announce { pod, reason, .. } => format!("Announce {} {reason:?}", pod.uid),
        Effect::CreatePlaceholder { placeholder, .. } => format!("Create {}", placeholder.name),
        Effect::Engine(request) => describe_request(request),
        other => format!("{other:?}"),
    };
    format!("      -> {text}")
}

pub(crate) fn describe_request(request: &Request) -> String {
    match request {
        Request::Allocate(it) => {
            let owner = it.application.as_ref().map_or("nobody", |id| id.as_str());
            let gang =
                it.gang.as_ref().map(|gang| format!(", one of {}", gang.size)).unwrap_or_default();
            format!(
                "Allocate {} of {owner}{} {:?}{gang}",
                it.key,
                on(it.node.as_ref()),
                it.resources
            )
        }
        Request::AddApplication(it) => {
            let forced = if it.forced { ", forced" } else { "" };
            format!("AddApplication {} of {} in {:?}{forced}", it.id, it.user.name, it.queue)
        }
        Request::Release(it) => format!("Release {} {:?}", it.key, it.termination),
        other => format!("{other:?}"),
    }
}

fn on(node: Option<&NodeName>) -> String {
    node.map(|node| format!(" on {node}")).unwrap_or_default()
}
