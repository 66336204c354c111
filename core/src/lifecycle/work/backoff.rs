//! How long to wait before trying again.

use std::time::Duration;

/// Counts failures. The wait doubles with each, from one second to a minute.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Backoff(u32);

impl Backoff {
    pub const LONGEST: Duration = Duration::from_secs(60);

    pub fn next_delay(&mut self) -> Duration {
        let delay = Duration::from_secs(1 << self.0.min(6)).min(Self::LONGEST);
        self.0 = self.0.saturating_add(1);
        delay
    }

    /// The time, doubled for each failure.
    pub fn doubled(self, time: Duration) -> Duration {
        time.saturating_mul(2u32.saturating_pow(self.0))
    }

    pub fn has_begun(self) -> bool {
        self.0 > 0
    }
}
