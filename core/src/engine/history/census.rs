//! How much ran at each full minute of the last day. No timer is needed: the counts cannot change while time stands.

use super::super::Engine;
use crate::model::Instant;

const MINUTE: u64 = 60_000;
const MINUTES_KEPT: u64 = 24 * 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UsageSample {
    pub at: Instant,
    pub running_applications: u64,
    /// Of applications, on nodes.
    pub allocations: usize,
}

/// Each also stands for the minutes since the one before it.
pub(super) type Censuses = im::Vector<UsageSample>;

impl Engine {
    /// One for each full minute up to `now`, which may be long after the engine last had something to do.
    pub fn censuses(&self, now: Instant) -> impl Iterator<Item = UsageSample> {
        let last = now.0 / MINUTE;
        let first = self.history.started.map_or(last, |started| started.0 / MINUTE);
        let mut taken = self.history.censuses.iter().peekable();
        (first.max(last.saturating_sub(MINUTES_KEPT)) + 1..=last).map(move |minute| {
            let at = Instant(minute * MINUTE);
            while taken.next_if(|census| census.at < at).is_some() {}
            taken.peek().map_or_else(|| self.census(at), |census| UsageSample { at, ..**census })
        })
    }

    pub fn census(&self, at: Instant) -> UsageSample {
        let root = self.queues.root().and_then(|root| self.queues.get(root));
        let running_applications = root.map_or(0, |root| root.running);
        UsageSample { at, running_applications, allocations: self.history.placed }
    }

    pub(super) fn take_census(&mut self, now: Instant) {
        if now.0 / MINUTE > self.now.0 / MINUTE {
            self.history.censuses.push_back(self.census(now));
            if self.history.censuses.len() as u64 > MINUTES_KEPT {
                self.history.censuses.pop_front();
            }
        }
    }
}
