//! Time as data. Nothing here reads a clock.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A reading of the caller's monotonic clock, in milliseconds. The daemon anchors it to the Unix epoch at start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Instant(pub u64);

impl Instant {
    pub(crate) fn earlier_by(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(u64::try_from(time.as_millis()).unwrap_or(u64::MAX)))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, delay: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(delay.as_millis()).unwrap_or(u64::MAX)))
    }
}

/// A time written by the API server. It orders objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnixSeconds(pub i64);

impl UnixSeconds {
    pub(crate) fn at(time: Instant) -> Self {
        Self(i64::try_from(time.0 / 1000).unwrap_or(i64::MAX))
    }

    /// The two clocks can differ by some seconds, so this serves only for deadlines that allow for that.
    pub(crate) fn roughly(self) -> Instant {
        Instant(u64::try_from(self.0).unwrap_or(0).saturating_mul(1000))
    }
}
