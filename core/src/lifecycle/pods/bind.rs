//! How far a bind has come, and how long an unknown outcome is waited out.

use std::time::Duration;

use crate::lifecycle::work::{Backoff, Serial};
use crate::model::{Instant, Text};

/// The API server gives up on a write after 34 s. With a margin, a read after this long shows whether it landed.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(40);
/// Each unknown outcome puts off the read, so a server that always answers 500 must not be asked for ever.
const MOST_UNKNOWNS: u32 = 4;

/// A place in the line for binds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Clone, PartialEq)]
pub enum Bind {
    /// With the outcome of an earlier attempt, if there was one.
    Sent(Serial, Option<UnknownOutcome>),
    /// The server has the pod on a node. Only the watch ends this; time does not.
    Assigned,
    Pausing(UnknownOutcome, Instant),
    /// To be sent again or, once a read would be conclusive, to be read.
    InLine(UnknownOutcome, Ticket),
    Reading(Serial, UnknownOutcome),
}

/// An earlier bind may have landed, or may yet.
#[derive(Clone, PartialEq)]
pub struct UnknownOutcome {
    /// From then on, a read shows for certain whether it has.
    pub readable_at: Instant,
    pub cause: Text,
    count: u32,
    backoff: Backoff,
}

impl UnknownOutcome {
    pub fn after(earlier: Option<&Self>, now: Instant, cause: Text) -> Self {
        let (count, backoff) = earlier.map(|it| (it.count, it.backoff)).unwrap_or_default();
        Self { readable_at: now + WRITE_TIMEOUT, cause, count: count + 1, backoff }
    }

    pub fn pause(&self, now: Instant) -> Bind {
        let mut paused = self.clone();
        let retry = now + paused.backoff.next_delay();
        let until = match self.readable_at {
            readable if readable <= now => retry,
            readable if self.count >= MOST_UNKNOWNS => readable,
            readable => retry.min(readable),
        };
        Bind::Pausing(paused, until)
    }
}
