//! The core's time: monotonic, and anchored to the Unix epoch at start.

use std::time::{Duration, SystemTime};

use alicorn_core::model::Instant;

pub(crate) struct Clock {
    started: std::time::Instant,
    anchor: Instant,
}

impl Clock {
    pub fn start() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started: std::time::Instant::now(), anchor: Instant(0) + since_epoch }
    }

    pub fn now(&self) -> Instant {
        self.anchor + self.started.elapsed()
    }

    /// Sleeps until `deadline`, or for ever without one. A deadline that has passed costs no trip through the timer.
    pub async fn reach(&self, deadline: Option<Instant>) {
        match deadline.map(|deadline| deadline.0.saturating_sub(self.now().0)) {
            None => std::future::pending().await,
            Some(0) => tokio::task::yield_now().await,
            Some(millis) => tokio::time::sleep(Duration::from_millis(millis)).await,
        }
    }
}
