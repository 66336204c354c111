//! In a burst, answers are read a few at a time.
//!
//! Waking for each one costs more than handling it does, and takes the processor from whoever else needs it. With this
//! many requests in flight, each waits far longer at the API server than it does here.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const MANY_REQUESTS: usize = 24;
const PAUSE: Duration = Duration::from_millis(4);

/// Of the whole process, since the runtime is older than any client.
static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

/// Counts one request for as long as it lives.
pub(super) struct InFlight(());

impl InFlight {
    pub fn begin() -> Self {
        IN_FLIGHT.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        IN_FLIGHT.fetch_sub(1, Ordering::Relaxed);
    }
}

/// For the runtime's worker, when it has run out of work.
pub(crate) fn let_answers_gather() {
    if IN_FLIGHT.load(Ordering::Relaxed) >= MANY_REQUESTS {
        std::thread::sleep(PAUSE);
    }
}
