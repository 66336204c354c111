//! Creates the placeholders that a gang lacks.
//!
//! A placeholder's name follows from its application, group and number, so to create one twice is harmless, whether
//! this process or another sent the first request. No outcome needs to be known: a batch asks for all that are
//! missing, and if the watch then still shows too few, another follows.

use std::time::Duration;

use im::OrdSet;

use crate::lifecycle::pods::Pods;
use crate::lifecycle::work::Backoff;
use crate::model::{ApplicationId, Instant, Pod, PodName, Text, fnv};

/// The watch has this long to show what a batch has created.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct CreationBatch {
    /// Each is a task group and a number.
    unsent: OrdSet<(Text, u32)>,
    unanswered: OrdSet<u64>,
    has_failed: bool,
    /// When the next batch may start. `None` before the first.
    next: Option<Instant>,
    backoff: Backoff,
    /// Since when every batch has failed, and how the first did.
    failing: Option<(Instant, Text)>,
}

impl CreationBatch {
    pub fn failure(&self) -> Option<&(Instant, Text)> {
        self.failing.as_ref()
    }

    pub fn next_at(&self) -> Option<Instant> {
        self.next
    }

    pub fn is_over(&self) -> bool {
        self.unsent.is_empty() && self.unanswered.is_empty()
    }

    pub fn start(&mut self, missing: OrdSet<(Text, u32)>, now: Instant) {
        (self.unsent, self.has_failed, self.next) = (missing, false, Some(now + PAUSE));
    }

    pub fn take_unsent(&mut self) -> Option<(Text, u32)> {
        self.unsent.remove_min()
    }

    pub fn sent(&mut self, serial: u64) {
        self.unanswered.insert(serial);
    }

    /// Nothing more is missing.
    pub fn succeed(&mut self) {
        (self.unsent, self.backoff, self.failing) = Default::default();
    }

    /// `None` if the request is of an earlier batch. A failure counts towards the time-out only if it has a reason.
    pub fn answered(
        &mut self,
        serial: u64,
        result: Result<(), Option<Text>>,
        now: Instant,
    ) -> Option<()> {
        self.unanswered.remove(&serial)?;
        if let Err(why) = result {
            // The rest would most likely fare the same.
            (self.unsent, self.has_failed) = (OrdSet::new(), true);
            self.failing = self.failing.take().or(why.map(|why| (now, why)));
        }
        if self.is_over() && self.has_failed {
            self.next = Some(now + self.backoff.next_delay());
        } else if self.is_over() {
            self.next = Some(now + PAUSE);
            self.succeed();
        }
        Some(())
    }
}

/// The name for a placeholder, unless it exists. Any other holder of the name is left for the API server to complain of.
pub fn name_if_missing(
    id: &ApplicationId,
    group: &Text,
    number: u32,
    originator: &Pod,
    pods: &Pods,
) -> Option<PodName> {
    let clean = |text: &str, length| -> String {
        let clean =
            |it: char| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '-' };
        text.chars().take(length).map(clean).collect()
    };
    // At most 63 characters that are valid in any name. The hash tells apart what cutting and cleaning would confuse.
    let hash = fnv(format!("{id}\n{group}").as_bytes()) >> 24;
    let (id, group) = (clean(id.as_str(), 26), clean(group.as_str(), 16));
    let name = format!("tg-{id}-{group}-{hash:010x}-{number}").into();
    let holder = pods.named(&originator.namespace, &name);
    holder.is_none_or(|it| !it.pod.is_placeholder() || it.pod.finished).then_some(name)
}
