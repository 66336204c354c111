//! What `alicorn explain`, `alicorn top` and the web page show. As JSON, these types are a contract with scripts.

mod decisions;
mod shadow;
mod subject;
mod top;

use alicorn_core::State;
use alicorn_core::model::{Instant, UnixSeconds};

pub(crate) use self::decisions::{Decision, Decisions};
pub(crate) use self::shadow::ShadowReport;
pub(crate) use self::subject::{Answer, Subject};
pub(crate) use self::top::{ApplicationRow, NodeRow, QueueRow, Table, Top, shown_resources};

/// All that an answer is worked out from.
pub(crate) struct Snapshot {
    pub state: State,
    pub decisions: Decisions,
    pub now: Instant,
}

impl Snapshot {
    pub fn seconds_since(&self, then: Instant) -> u64 {
        self.now.0.saturating_sub(then.0) / 1000
    }

    fn seconds_until(&self, then: Instant) -> u64 {
        then.0.saturating_sub(self.now.0).div_ceil(1000)
    }

    fn age(&self, created: UnixSeconds) -> u64 {
        (self.now.0 / 1000).saturating_sub(u64::try_from(created.0).unwrap_or(0))
    }
}
