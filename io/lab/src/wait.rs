//! Waiting on a condition.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long to wait for something that should take a moment. It only decides when to give up, so
/// it is generous enough for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `probe` until it yields a value. An error from `probe` ends the wait at once.
pub fn wait_for<T>(
    what: &str,
    limit: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        let waited = start.elapsed();
        if waited > limit {
            bail!("gave up after {} s of waiting for {what}", limit.as_secs());
        }
        // Long waits poll less often, leaving the processor to whatever is awaited.
        sleep((waited / 10).clamp(Duration::from_millis(20), Duration::from_secs(1)));
    }
}
