//! A recording as a workload: its pods come when they came and run for as long as they ran, and are scheduled anew.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::Event;
use alicorn_core::engine::Config;
use alicorn_core::model::{Instant, Pod, PodUid};
use alicorn_core::recording::{MAX_LINE_BYTES, Replay};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::timeline::{Happening, Timeline};

#[derive(Default)]
pub(super) struct Recorded {
    /// The time of its first step.
    pub start: Option<Instant>,
    /// The first queues. Later ones are among `changes`.
    pub config: Option<Config>,
    changes: Vec<(Duration, Event)>,
    pods: Vec<RecordedPod>,
    places: BTreeMap<PodUid, usize>,
    now: Duration,
    /// Until the pods have been listed, whatever is seen counts as being there from the start.
    has_listed: bool,
}

struct RecordedPod {
    pod: Arc<Pod>,
    came: Duration,
    bound: Option<Duration>,
    gone: Option<Duration>,
}

#[derive(Deserialize)]
struct Line {
    event: Option<Event>,
}

impl Recorded {
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), "it is a folder; name one of its segments");
        let (mut file, mut recorded) = (BufReader::new(File::open(path)?), Self::default());
        for number in 1.. {
            let mut line = Vec::new();
            file.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
            ensure!(line.len() <= MAX_LINE_BYTES, "line {number} is too long");
            if number == 1 {
                Replay::new().line(&line)?;
            } else if !line.ends_with(b"\n") {
                // A recording may be cut off anywhere.
                break;
            } else if !line.trim_ascii().is_empty() {
                let line: Line = serde_json::from_slice(&line)
                    .with_context(|| format!("line {number} is damaged"))?;
                line.event.into_iter().for_each(|event| recorded.note(event));
            }
        }
        Ok(recorded)
    }

    /// `keeps_queues`: the recorded reloads take effect.
    pub fn add_to(&self, timeline: &mut Timeline, keeps_queues: bool) {
        let changes = self
            .changes
            .iter()
            .filter(|(_, it)| keeps_queues || !matches!(it, Event::Configured(_)));
        changes.for_each(|(at, event)| timeline.add(*at, Happening::Change(event.clone())));
        for RecordedPod { pod, came, bound, gone } in &self.pods {
            let run_time = bound.zip(*gone).map(|(bound, gone)| gone.saturating_sub(bound));
            timeline.add(*came, Happening::Arrival(pod.clone(), run_time));
            // Nothing tells how long it would have run. Its user took it back then, whatever had become of it.
            if let (None, Some(gone)) = (bound, gone) {
                timeline.add(*gone, Happening::Finish(pod.uid.clone()));
            }
        }
    }

    fn note(&mut self, event: Event) {
        use Event::*;
        let at = if self.has_listed { self.now } else { Duration::ZERO };
        if let Tick(now) = event {
            self.now = Duration::from_millis(now.0.saturating_sub(self.start.get_or_insert(now).0));
        } else if let ListFinished(alicorn_core::Kind::Pods) = event {
            self.has_listed = true;
        } else if let (Configured(config), None) = (&event, &self.config) {
            self.config = Some(config.clone());
        } else if let PodSeen(pod) = event {
            self.note_pod(pod, at);
        } else if let PodGone(uid) = &event {
            self.note_end(uid);
        } else if matches!(
            event,
            Configured(_)
                | NodeSeen(_)
                | NodeGone { .. }
                | NamespaceSeen(_)
                | NamespaceGone(_)
                | StorageSeen(_)
                | StorageGone(_)
                | PolicySeen(_)
                | PolicyGone(_)
                | WorkloadSeen(..)
                | WorkloadGone(_)
        ) {
            self.changes.push((at, event));
        }
    }

    fn note_pod(&mut self, pod: Arc<Pod>, at: Duration) {
        let is_gated = |pod: &Pod| pod.submission.as_ref().is_some_and(|it| !it.gates.is_empty());
        let is_nobodys = pod.submission.is_none() && pod.node.is_none();
        if pod.finished {
            self.note_end(&pod.uid);
        } else if let Some(known) = self.places.get(&pod.uid).and_then(|it| self.pods.get_mut(*it))
        {
            known.bound = known.bound.or(pod.node.as_ref().map(|_| at));
        } else if !(pod.is_placeholder() || is_gated(&pod) || is_nobodys || pod.terminating) {
            self.places.insert(pod.uid.clone(), self.pods.len());
            let bound = pod.node.as_ref().map(|_| at);
            self.pods.push(RecordedPod { pod, came: at, bound, gone: None });
        }
    }

    fn note_end(&mut self, uid: &PodUid) {
        if let Some(known) = self.places.get(uid).and_then(|it| self.pods.get_mut(*it)) {
            known.gone.get_or_insert(self.now);
        }
    }
}
