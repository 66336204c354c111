//! Creates the placeholders that a gang lacks.
//!
//! A placeholder's name follows from its application, group and number, so to create one twice is harmless, whether
//! this process or another sent the first request. No outcome needs to be known: a batch asks for all that are
//! missing, and if the watch then still shows too few, another follows.

use std::time::Duration;

use im::OrdSet;

use crate::event::WriteOutcome;
use crate::lifecycle::pods::Pods;
use crate::lifecycle::work::{Backoff, Serial};
use crate::model::{ApplicationId, Instant, Pod, PodName, Text, fnv};

/// The watch has this long to show what a batch has created.
const PAUSE: Duration = Duration::from_secs(5);

/// One placeholder of a gang: its task group, and its number in that.
pub type Slot = (Text, u32);

/// How a request for a placeholder has ended.
pub enum Creation {
    Done,
    /// A finished placeholder has the name. It is to be deleted, and the next batch asks again.
    Postponed(Text),
    Failed(Text),
}

impl Creation {
    /// `holder` has the name already.
    pub fn against(holder: &Pod) -> Self {
        let name = &holder.name;
        match (holder.is_placeholder(), holder.finished) {
            (true, false) => Self::Done,
            (true, true) => Self::Postponed(format!("a finished one has the name {name}").into()),
            (false, _) => Self::Failed(format!("another pod has the name {name}").into()),
        }
    }
}

impl From<WriteOutcome> for Creation {
    fn from(outcome: WriteOutcome) -> Self {
        if let WriteOutcome::Failed(cause) = outcome { Self::Failed(cause) } else { Self::Done }
    }
}

/// A policy of the namespace that treats placeholders in a way which the gang's owner may not expect.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    QuotaIsUsedUp,
    QuotaNeedsAResource,
    LimitRange,
}

impl Policy {
    /// The API server gives all of them the same code and reason, so only its words tell.
    fn behind(cause: &Text) -> Option<Self> {
        let phrases = [
            ("exceeded quota: ", Self::QuotaIsUsedUp),
            (": must specify ", Self::QuotaNeedsAResource),
            (" usage per ", Self::LimitRange),
            (" limit to request ratio per ", Self::LimitRange),
        ];
        phrases.into_iter().find(|(it, _)| cause.as_str().contains(it)).map(|(_, policy)| policy)
    }

    fn advice(self) -> &'static str {
        match self {
            Self::QuotaIsUsedUp => {
                "the ResourceQuota must hold the gang's placeholders as well as its waiting pods, so up to twice the gang"
            }
            Self::QuotaNeedsAResource => {
                "a placeholder has only its task group's minResource, so add what the ResourceQuota requires there"
            }
            Self::LimitRange => {
                "a placeholder has its task group's minResource in one container, and the LimitRange must allow that"
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct CreationBatch {
    unsent: OrdSet<Slot>,
    unanswered: OrdSet<Serial>,
    has_failed: bool,
    /// When the next batch may start. `None` before the first.
    next: Option<Instant>,
    backoff: Backoff,
    /// Since when every batch has failed, and why.
    failing: Option<(Instant, Text)>,
    /// The cause is kept while this stays the same. Its amounts and names can differ with each request.
    policy: Option<Policy>,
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

    pub fn start(&mut self, missing: OrdSet<Slot>, now: Instant) {
        (self.unsent, self.has_failed, self.next) = (missing, false, Some(now + PAUSE));
    }

    pub fn take_unsent(&mut self) -> Option<Slot> {
        self.unsent.remove_min()
    }

    pub fn sent(&mut self, serial: Serial) {
        self.unanswered.insert(serial);
    }

    /// Nothing more is missing.
    pub fn succeed(&mut self) {
        (self.unsent, self.backoff, self.failing) = Default::default();
    }

    /// `counts`: a failure counts towards the time-out. `None` if the request is of an earlier batch.
    pub fn answered(
        &mut self,
        serial: Serial,
        outcome: Creation,
        counts: bool,
        now: Instant,
    ) -> Option<()> {
        self.unanswered.remove(&serial)?;
        if let Creation::Failed(_) = outcome {
            // The rest would most likely fare the same.
            self.unsent.clear();
        }
        if let Creation::Failed(cause) | Creation::Postponed(cause) = outcome {
            let policy = Policy::behind(&cause);
            let is_news = self.failing.is_none() || (policy.is_some() && policy != self.policy);
            if counts && is_news {
                let why = Text::message(format_args!("a placeholder cannot be created: {cause}"));
                let why = policy.map_or(why.clone(), |it| format!("{why}; {}", it.advice()).into());
                let since = self.failure().map_or(now, |(since, _)| *since);
                (self.failing, self.policy) = (Some((since, why)), policy);
            }
            self.has_failed = true;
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

/// The name for a placeholder of the originator `of`, unless it exists. Any other holder of the name is left for the
/// API server to complain of.
pub fn free_name(id: &ApplicationId, slot: &Slot, of: &Pod, pods: &Pods) -> Option<PodName> {
    let (group, number) = slot;
    let valid = |it: char| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '-' };
    let clean = |text: &str, length| String::from_iter(text.chars().take(length).map(valid));
    // At most 63 characters that are valid in any name. The hash tells apart what cutting and cleaning would confuse.
    let hash = fnv(format!("{id}\n{group}").as_bytes()) >> 24;
    let (id, group) = (clean(id.as_str(), 26), clean(group.as_str(), 16));
    let name = format!("tg-{id}-{group}-{hash:010x}-{number}").into();
    let holder = pods.named(&of.namespace, &name);
    holder.is_none_or(|it| !it.pod.is_placeholder() || it.pod.finished).then_some(name)
}
