//! The election, with no I/O and no clock of its own.
//!
//! A holder acts for two thirds of the lease's duration, from when it *sent* its last successful write. The others wait
//! the whole duration, from when they first *saw* that write. So terms cannot overlap, whatever the delays, and no
//! machine's time is ever compared with another's. Each write names the version that was read, so only one succeeds.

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
pub(super) struct LeaseRecord {
    pub version: String,
    pub holder: Option<Holder>,
    pub duration: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LeaseState {
    Ours { until: Instant },
    Theirs(Option<Holder>),
}

pub(super) struct Election {
    pub us: Holder,
    pub duration: Duration,
    /// The last record, and when it was first seen. Deleting the Lease does not end its holder's term, so it stays.
    seen: Option<(LeaseRecord, Instant)>,
    is_absent: bool,
    leads_until: Option<Instant>,
}

impl Election {
    pub fn new(us: Holder, duration: Duration) -> Self {
        Self { us, duration, seen: None, is_absent: false, leads_until: None }
    }

    /// Between two rounds. A leader gets five tries at renewing before it must stop.
    pub fn pause(&self) -> Duration {
        self.duration * 2 / 15
    }

    /// Takes a consistent read, and the time of its answer.
    pub fn observe(&mut self, record: Option<LeaseRecord>, now: Instant) {
        let was_absent = std::mem::replace(&mut self.is_absent, record.is_none());
        match (record, &mut self.seen) {
            (Some(record), Some((last, _))) if record == *last => {}
            (Some(record), seen) => *seen = Some((record, now)),
            // It may have been renewed between our last look and its deletion.
            (None, Some((_, since))) if !was_absent => *since = now,
            (None, _) => {}
        }
        if !self.names_us() {
            self.leads_until = None;
        }
    }

    /// Whether to acquire or renew the Lease, given what was last observed.
    pub fn should_acquire(&self, now: Instant) -> bool {
        let is_free = |(record, since): &(LeaseRecord, Instant)| {
            record.holder.is_none() || now.duration_since(*since) >= record.duration
        };
        self.names_us() || self.seen.as_ref().is_none_or(is_free)
    }

    /// Our write, sent at `sent`, has succeeded and resulted in `record`.
    pub fn acquired(&mut self, record: LeaseRecord, sent: Instant) {
        self.observe(Some(record), sent);
        self.leads_until = Some(sent + self.duration * 2 / 3);
    }

    pub fn names_us(&self) -> bool {
        self.holder().is_some_and(|holder| holder.identity == self.us.identity)
    }

    pub fn lease_state(&self) -> LeaseState {
        match self.leads_until {
            Some(until) => LeaseState::Ours { until },
            // The Lease may name us after a write whose response was lost.
            None => LeaseState::Theirs(self.holder().filter(|_| !self.names_us()).cloned()),
        }
    }

    fn holder(&self) -> Option<&Holder> {
        self.seen.as_ref()?.0.holder.as_ref()
    }
}
