//! What is yet to happen in a simulation in which time passes, and the annotations that say so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::Event;
use alicorn_core::model::{Pod, PodUid};
use serde_json::Value;

use crate::json::{Manifest, dotted};

const ARRIVE: &str = "/metadata/annotations/alicorn~1arrive-seconds";
const RUN: &str = "/metadata/annotations/alicorn~1run-seconds";
/// A year.
pub(super) const MOST_SECONDS: u64 = 365 * 86_400;

pub(super) enum Happening {
    /// The manifest of a pod.
    Creation(Value),
    /// A pod of a recording, with its run time.
    Arrival(Arc<Pod>, Option<Duration>),
    Finish(PodUid),
    /// Any other change in a recording.
    Change(Event),
}

/// By the time since the start, and then in the order of their coming up.
#[derive(Default)]
pub(super) struct Timeline {
    ahead: BTreeMap<(Duration, u64), Happening>,
    added: u64,
}

impl Timeline {
    pub fn add(&mut self, at: Duration, happening: Happening) {
        self.added += 1;
        self.ahead.insert((at, self.added), happening);
    }

    pub fn next_at(&self) -> Option<Duration> {
        Some(self.ahead.first_key_value()?.0.0)
    }

    pub fn take_due(&mut self, now: Duration) -> Option<Happening> {
        Some(self.ahead.first_entry().filter(|it| it.key().0 <= now)?.remove())
    }
}

/// Whether the pod or pod template has either annotation.
pub(super) fn is_timed(pod: &Value) -> bool {
    pod.at(ARRIVE).or(pod.at(RUN)).is_some()
}

pub(super) fn arrival(pod: &Value) -> Result<Option<Duration>, String> {
    seconds(pod, ARRIVE)
}

/// The kubelet ends a pod at its `activeDeadlineSeconds`.
pub(super) fn run_time(pod: &Value) -> Result<Option<Duration>, String> {
    let deadline = pod.at("/spec/activeDeadlineSeconds").and_then(Value::as_u64);
    let deadline = deadline.map(|it| Duration::from_secs(it.min(MOST_SECONDS)));
    Ok(seconds(pod, RUN)?.into_iter().chain(deadline).min())
}

fn seconds(pod: &Value, path: &str) -> Result<Option<Duration>, String> {
    let read = |value: &Value| {
        let number = value.as_str().and_then(|it| it.trim().parse::<f64>().ok());
        let number = number.filter(|it| (0.0..=MOST_SECONDS as f64).contains(it));
        number.map(|it| Duration::from_millis((it * 1000.0).round() as u64)).ok_or_else(|| {
            format!(
                "{}: {value} is not a quoted number of seconds, from 0 to {MOST_SECONDS}",
                dotted(path)
            )
        })
    };
    pod.at(path).map(read).transpose()
}
