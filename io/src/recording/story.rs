//! What a recording says of one pod.

use std::collections::BTreeMap;

use alicorn_core::Event;
use alicorn_core::model::{Instant, NodeName, PodRef, PodUid};
use alicorn_core::recording::Note;

/// Of every pod that has had the name.
pub(super) struct Story {
    /// `NAMESPACE/NAME`.
    pod: String,
    /// Each with the node on which it was last seen.
    live: BTreeMap<PodUid, Option<NodeName>>,
    pub lines: Vec<(Instant, String)>,
}

impl Story {
    pub fn of(pod: String) -> Self {
        Self { pod, live: BTreeMap::new(), lines: Vec::new() }
    }

    pub fn note(&mut self, now: Instant, event: &Event, notes: &[Note]) {
        let seen = self.of_event(event).map(|line| (now, line));
        let own = notes.iter().filter(|it| self.is_it(&it.pod));
        let decided = Vec::from_iter(own.map(|it| (it.at.unwrap_or(now), it.text.to_string())));
        for (at, line) in seen.into_iter().chain(decided) {
            if self.lines.last().is_none_or(|(_, last)| *last != line) {
                self.lines.insert(self.lines.partition_point(|(then, _)| *then <= at), (at, line));
            }
        }
    }

    fn is_it(&self, pod: &PodRef) -> bool {
        self.pod.split_once('/') == Some((pod.namespace.as_str(), pod.name.as_str()))
    }

    fn of_event(&mut self, event: &Event) -> Option<String> {
        if let Event::PodGone(uid) = event {
            return self.live.remove(uid).map(|_| "is gone, or has finished".into());
        }
        let Event::PodSeen(pod) = event else { return None };
        self.is_it(&pod.reference()).then_some(())?;
        let was = self.live.insert(pod.uid.clone(), pod.node.clone());
        match &pod.node {
            _ if pod.finished => Some("has finished".into()),
            _ if pod.terminating => Some("is being deleted".into()),
            Some(node) => {
                (was != Some(pod.node.clone())).then(|| format!("is seen on node {node}"))
            }
            None => was.is_none().then(|| format!("is seen, with the UID {}", pod.uid)),
        }
    }
}
