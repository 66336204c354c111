//! How much ran at each full minute of the last day. No timer is needed: the counts cannot change while time stands.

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
#[derive(Clone, Default)]
pub struct Samples(pub(super) im::Vector<UsageSample>);

impl Samples {
    /// One for each full minute from `start` up to the time of `present`.
    pub fn since(&self, start: Instant, present: UsageSample) -> impl Iterator<Item = UsageSample> {
        let (last, mut taken) = (present.at.0 / MINUTE, self.0.iter().peekable());
        let first = (start.0 / MINUTE).max(last.saturating_sub(MINUTES_KEPT)) + 1;
        (first..=last).map(move |minute| {
            let at = Instant(minute * MINUTE);
            while taken.next_if(|sample| sample.at < at).is_some() {}
            UsageSample { at, ..**taken.peek().unwrap_or(&&present) }
        })
    }

    /// Whether the clock passes a full minute as it moves on from `was` to `now`.
    pub fn is_due(was: Instant, now: Instant) -> bool {
        now.0 / MINUTE > was.0 / MINUTE
    }

    pub fn push(&mut self, sample: UsageSample) {
        self.0.push_back(sample);
        if self.0.len() as u64 > MINUTES_KEPT {
            self.0.pop_front();
        }
    }
}
