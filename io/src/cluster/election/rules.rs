//! The election, with no I/O and no clock of its own.
//!
//! A holder acts for two thirds of the lease's duration, from when it *sent* its last successful write. The others wait
//! the whole duration, from when they first *saw* that write. So tenures cannot overlap, whatever the delays, and no
//! machine's time is ever compared with another's. Each write names the version that was read, so one bid wins.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holder {
    /// Unique to one process.
    pub identity: String,
    /// Where it serves REST.
    pub address: Option<SocketAddr>,
}

/// What the Lease says.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Record {
    pub version: String,
    pub holder: Option<Holder>,
    pub duration: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Claim {
    Ours { until: Instant },
    Theirs(Option<Holder>),
}

pub(super) struct Election {
    pub us: Holder,
    pub duration: Duration,
    /// The last record, and when it was first seen. Deleting the Lease does not end its holder's tenure, so it stays.
    seen: Option<(Record, Instant)>,
    is_absent: bool,
    tenure: Option<Instant>,
}

impl Election {
    pub fn new(us: Holder, duration: Duration) -> Self {
        Self { us, duration, seen: None, is_absent: false, tenure: None }
    }

    /// Between two rounds. A tenure has time for five.
    pub fn pause(&self) -> Duration {
        self.duration * 2 / 15
    }

    /// Takes a consistent read, and the time of its answer.
    pub fn observe(&mut self, record: Option<Record>, now: Instant) {
        let was_absent = std::mem::replace(&mut self.is_absent, record.is_none());
        match (record, &mut self.seen) {
            (Some(record), Some((last, _))) if record == *last => {}
            (Some(record), seen) => *seen = Some((record, now)),
            // It may have been renewed between our last look and its deletion.
            (None, Some((_, since))) if !was_absent => *since = now,
            (None, _) => {}
        }
        if !self.names_us() {
            self.tenure = None;
        }
    }

    /// Whether to write ourselves over what was last observed.
    pub fn should_bid(&self, now: Instant) -> bool {
        let is_free = |(record, since): &(Record, Instant)| {
            record.holder.is_none() || now.duration_since(*since) >= record.duration
        };
        self.names_us() || self.seen.as_ref().is_none_or(is_free)
    }

    /// The bid that left at `sent` has become `record`.
    pub fn win(&mut self, record: Record, sent: Instant) {
        self.observe(Some(record), sent);
        self.tenure = Some(sent + self.duration * 2 / 3);
    }

    pub fn names_us(&self) -> bool {
        self.holder().is_some_and(|holder| holder.identity == self.us.identity)
    }

    pub fn claim(&self) -> Claim {
        match self.tenure {
            Some(until) => Claim::Ours { until },
            // A bid of ours can land without our hearing of it.
            None => Claim::Theirs(self.holder().filter(|_| !self.names_us()).cloned()),
        }
    }

    fn holder(&self) -> Option<&Holder> {
        self.seen.as_ref()?.0.holder.as_ref()
    }
}
