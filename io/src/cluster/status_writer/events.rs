//! The Kubernetes Events that are still to be written.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, LazyLock};

use alicorn_core::EventReason;
use alicorn_core::model::{NamespaceName, PodRef, Text};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::core::params::PostParams;
use serde_json::json;
use tracing::{debug, warn};

use super::Backlog;
use crate::cluster::api::{Request, Response, briefly_answered};
use crate::cluster::api_health::Right;

const CAPACITY: usize = 200_000;
/// Warnings mostly repeat what a pod's condition says. They are dropped first, to leave room for a `Scheduled` Event for
/// each pod of the largest cluster.
const CAPACITY_FOR_WARNINGS: usize = 50_000;
/// A warning is not written again for this long.
const QUIET_PERIOD: SignedDuration = SignedDuration::from_mins(5);

/// The server's limits, in bytes. An Event's name is the object's and a suffix, in at most 253.
const NOTE_LIMIT: usize = 1024;
const INSTANCE_LIMIT: usize = 128;
const NAME_STEM_LIMIT: usize = 230;

static INSTANCE: LazyLock<String> = LazyLock::new(|| {
    let host = hostname::get().unwrap_or_default();
    cut(&format!("alicorn-{}", host.display()), INSTANCE_LIMIT).into()
});

/// What an Event says, and about which object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KubeEvent {
    pub uid: Text,
    pub kind: &'static str,
    pub namespace: NamespaceName,
    pub name: Text,
    pub is_warning: bool,
    pub reason: &'static str,
    pub action: &'static str,
    pub note: Text,
}

impl KubeEvent {
    pub fn about_pod(pod: PodRef, reason: EventReason, note: Text) -> Self {
        Self {
            uid: pod.uid.as_str().into(),
            kind: "Pod",
            namespace: pod.namespace,
            name: pod.name.as_str().into(),
            is_warning: reason.is_warning(),
            reason: reason.reason(),
            action: reason.as_str(),
            note,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Series {
    /// Unique in this process. It names the Event, so that a retry cannot make a second one.
    first: Timestamp,
    last: Timestamp,
    count: i32,
}

#[derive(Default)]
pub(super) struct Events {
    /// What is queued or in flight.
    unwritten: BTreeMap<Arc<KubeEvent>, Series>,
    queue: VecDeque<Arc<KubeEvent>>,
    /// The warnings written since `period_start`.
    written: BTreeSet<Arc<KubeEvent>>,
    period_start: Timestamp,
    latest: Timestamp,
    dropped: u64,
}

impl Events {
    pub fn add(&mut self, mut event: KubeEvent, now: Timestamp) {
        if event.note.as_str().len() > NOTE_LIMIT {
            event.note = cut(event.note.as_str(), NOTE_LIMIT).into();
        }
        if now.duration_since(self.period_start).abs() >= QUIET_PERIOD {
            self.period_start = now;
            self.written.clear();
        }
        let capacity = if event.is_warning { CAPACITY_FOR_WARNINGS } else { CAPACITY };
        if let Some(series) = self.unwritten.get_mut(&event) {
            series.last = now;
            series.count = series.count.saturating_add(1);
        } else if self.unwritten.len() >= capacity {
            self.dropped += 1;
            if self.dropped.is_power_of_two() {
                warn!("too many Events wait to be written; {} dropped so far", self.dropped);
            }
        } else if !self.written.contains(&event) {
            let next = self.latest.checked_add(SignedDuration::from_nanos(1));
            self.latest = now.max(next.unwrap_or(now));
            let event = Arc::new(event);
            let series = Series { first: self.latest, last: now, count: 1 };
            self.unwritten.insert(event.clone(), series);
            self.queue.push_back(event);
        }
    }
}

impl Backlog for Events {
    type Write = (Arc<KubeEvent>, Series);
    const RIGHT: Right = Right::new("create", "events.events.k8s.io");

    fn has_work(&self) -> bool {
        !self.queue.is_empty()
    }

    fn take(&mut self) -> Option<Self::Write> {
        let event = self.queue.pop_front()?;
        let series = *self.unwritten.get(&event)?;
        Some((event, series))
    }

    fn request((event, Series { first, last, count }): &Self::Write) -> Request {
        let KubeEvent { uid, kind, namespace, name, is_warning, reason, action, note } = &**event;
        let stem = cut(name.as_str(), NAME_STEM_LIMIT).trim_end_matches(['-', '.']);
        let series = json!({ "count": count, "lastObservedTime": format!("{last:.6}") });
        let body = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": { "name": format!("{stem}.{:x}", first.as_nanosecond()) },
            "regarding": { "apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name, "uid": uid },
            "type": if *is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "action": action,
            "note": note,
            "eventTime": format!("{first:.6}"),
            "series": (*count > 1).then_some(series),
            // By custom the scheduler name that pods ask for, and what existing filters look for.
            "reportingController": "yunikorn",
            "reportingInstance": *INSTANCE,
        });
        let events = kube::core::Request::new(format!(
            "/apis/events.k8s.io/v1/namespaces/{namespace}/events"
        ));
        briefly_answered(events.create(&PostParams::default(), body.to_string().into()))
    }

    fn finish(&mut self, (event, _): Self::Write, response: Response) {
        match response {
            Err(failure) if !failure.is_about_the_object() => return self.queue.push_back(event),
            // An earlier try has landed, or the namespace is being deleted, or policy forbids the Event.
            Err(failure) => debug!("giving up an Event for {}: {failure}", event.name),
            Ok(_) => {}
        }
        self.unwritten.remove(&event);
        if event.is_warning && self.written.len() < CAPACITY_FOR_WARNINGS {
            self.written.insert(event);
        }
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::cluster::api::Success;
    use crate::cluster::failure::Failure;

    fn event(name: &str, reason: EventReason, note: &str) -> KubeEvent {
        let pod = PodRef { namespace: "ns".into(), name: name.into(), uid: name.into() };
        KubeEvent::about_pod(pod, reason, note.into())
    }

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + seconds).unwrap()
    }

    fn write(events: &mut Events, code: u16) -> Value {
        let write = events.take().unwrap();
        let sent = serde_json::from_slice(Events::request(&write).unwrap().body()).unwrap();
        let response = match code {
            201 => Ok(Success { code, body: Vec::new() }),
            _ => Err(Failure::Status { code, message: String::new() }),
        };
        events.finish(write, response);
        sent
    }

    #[test]
    fn repeats_become_a_series_and_then_keep_quiet_for_a_while() {
        let mut events = Events::default();
        let warning = event("p", EventReason::FailedScheduling, "no room");
        (0..3).for_each(|second| events.add(warning.clone(), at(second)));
        assert_eq!(write(&mut events, 201)["series"]["count"], 3);
        events.add(warning.clone(), at(299));
        assert!(!events.has_work());
        events.add(warning, at(300));
        assert_eq!(write(&mut events, 201)["series"], Value::Null);
    }

    #[test]
    fn a_retry_keeps_its_name_and_two_events_never_share_one() {
        let mut events = Events::default();
        events.add(event("p", EventReason::Scheduled, "one"), at(0));
        events.add(event("p", EventReason::InvalidPod, "two"), at(0));
        let [first, second, retry] = [503, 201, 409].map(|code| write(&mut events, code));
        assert_eq!(first, retry);
        assert_ne!(first["metadata"], second["metadata"]);
        assert!(events.unwritten.is_empty() && !events.has_work());
    }

    #[test]
    fn long_names_and_notes_are_cut_to_what_the_server_takes() {
        let mut events = Events::default();
        let name = format!("{}-{}", "a".repeat(NAME_STEM_LIMIT - 1), "b".repeat(23));
        events.add(event(&name, EventReason::InvalidPod, &"€".repeat(400)), at(0));
        let sent = write(&mut events, 201);
        assert_eq!(sent["note"], "€".repeat(341));
        let name = sent["metadata"]["name"].as_str().unwrap();
        assert!(name.len() <= 253 && name.contains("a."), "{name}");
    }

    #[test]
    fn a_flood_of_warnings_leaves_room_for_scheduled_events() {
        let mut events = Events::default();
        for pod in 0..CAPACITY_FOR_WARNINGS + 5 {
            events.add(event(&pod.to_string(), EventReason::FailedScheduling, ""), at(0));
        }
        events.add(event("p", EventReason::Scheduled, ""), at(0));
        assert_eq!((events.queue.len(), events.dropped), (CAPACITY_FOR_WARNINGS + 1, 5));
    }
}
