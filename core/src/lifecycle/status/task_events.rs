//! The Events with which YuniKorn follows a pod from its arrival to its end, in its words.
//!
//! They cost several writes for each pod, so only a pod with `has_all_events` gets them.

use im::OrdMap;

use crate::effect::EventReason::*;
use crate::effect::WaitReason;
use crate::lifecycle::link::Parts;
use crate::lifecycle::pods::{Phase, PodChange, PodInfo, RemovalReason};
use crate::lifecycle::work::{Outbox, PodKey};
use crate::model::{Pod, TaskMetadata, Text};

#[derive(Clone, Default)]
pub struct TaskEvents(OrdMap<PodKey, Announced>);

/// How far a pod has been said to have come. It may go back, and nothing is said twice.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Announced {
    Gated,
    Queued,
    Failed,
}

impl TaskEvents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(&mut self, key: PodKey) {
        self.0.remove(&key);
    }

    pub fn report(&mut self, PodInfo { key, pod, phase, removal, .. }: &PodInfo, out: &mut Outbox) {
        let Some(own) = wanting(pod) else { return };
        let mut is_news = |stage| {
            let is_news = self.0.get(key).is_none_or(|earlier| *earlier < stage);
            is_news.then(|| self.0.insert(*key, stage)).is_some()
        };
        let mut announce =
            |reason, message: String| out.announce(pod, reason, Text::message(message));
        match (phase, removal) {
            (_, Some(RemovalReason::GangFailed(_))) if is_news(Announced::Failed) => {
                let id = &own.application;
                let message = format!(
                    "Application {id} scheduling failed, reason: ResourceReservationTimeout"
                );
                announce(ApplicationFailed, message);
            }
            (Phase::Gated, _) if is_news(Announced::Gated) => {
                let gates = Vec::from_iter(own.gates.iter().map(Text::as_str)).join(",");
                announce(Scheduling, format!("waiting for scheduling gates: {gates}"));
            }
            (Phase::Asked(..), _) if is_news(Announced::Queued) => {
                announce(
                    Scheduling,
                    format!("{} is queued and waiting for allocation", pod.reference()),
                );
                if let Some(group) = Some(&own.task_group).filter(|it| !it.is_empty()) {
                    let message = format!(
                        "Pod belongs to the taskGroup {group}, it will be scheduled as a gang member"
                    );
                    announce(TaskGroupMatch, message);
                }
            }
            _ => {}
        }
    }
}

/// The pod's condition has just been given this reason.
pub fn announce_wait(pod: &Pod, reason: WaitReason, out: &mut Outbox) {
    let why = match reason {
        _ if wanting(pod).is_none() => return,
        WaitReason::Unschedulable => "is pending for the requested resources become available",
        WaitReason::QuotaExceeded => {
            "is skipped from scheduling because the queue quota has been exceed"
        }
        _ => return,
    };
    out.announce(pod, PodUnschedulable, format!("Task {} {why}", pod.reference()).into());
}

/// Our bind has landed.
pub fn announce_bound(pod: &Pod, from: Parts<'_>, out: &mut Outbox) {
    let Some((own, node)) = wanting(pod).zip(pod.node.as_ref()) else { return };
    let (id, message) =
        (&own.application, format!("Pod {} is successfully bound to node {node}", pod.reference()));
    out.announce(pod, PodBindSuccessful, message.into());
    if let Some(originator) = from.gangs.originator(id, from.pods).filter(|_| own.is_placeholder) {
        let message =
            Text::message(format_args!("Application {id} placeholder has been allocated."));
        out.announce(originator, PlaceholderAllocated, message);
    }
}

pub fn announce_end(PodChange { old, new, .. }: &PodChange, out: &mut Outbox) {
    let Some(old) = old.as_ref().filter(|it| wanting(&it.pod).is_some()) else { return };
    if !old.pod.has_ended() && new.as_ref().is_none_or(|it| it.pod.has_ended()) {
        out.announce(
            &old.pod,
            TaskCompleted,
            format!("Task {} is completed", old.pod.reference()).into(),
        );
    }
}

fn wanting(pod: &Pod) -> Option<&TaskMetadata> {
    pod.submission.as_deref().filter(|it| it.has_all_events)
}
