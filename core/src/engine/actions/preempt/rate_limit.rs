//! The cap on evictions a minute, for all kinds of preemption together.

use std::time::Duration;

use crate::engine::ledger::Ledger;
use crate::model::Instant;

pub const MINUTE: Duration = Duration::from_secs(60);

/// What the cap says to some number of evictions at once.
pub enum EvictionRateLimit {
    Allows,
    NotBefore(Instant),
    /// They are more than a minute ever allows.
    Never {
        per_minute: usize,
    },
}

impl EvictionRateLimit {
    pub fn for_more(evictions: usize, ledger: &Ledger) -> Self {
        let cap = ledger.config().policy().preemption.evictions_per_minute;
        let Some(per_minute) = cap.filter(|_| evictions > 0) else { return Self::Allows };
        let Some(others) = per_minute.checked_sub(evictions) else {
            return Self::Never { per_minute };
        };
        let frees_at = ledger.evictions().iter().rev().nth(others).map(|evicted| *evicted + MINUTE);
        frees_at.filter(|due| *due > ledger.now()).map_or(Self::Allows, Self::NotBefore)
    }
}
