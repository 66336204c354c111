//! The cap on evictions a minute, for all kinds of preemption together.

use std::time::Duration;

use crate::engine::ledger::Ledger;
use crate::model::Instant;

pub const MINUTE: Duration = Duration::from_secs(60);

/// What the cap says to some number of evictions at once.
pub enum EvictionRateLimit {
    Allows,
    NotBefore(Instant),
    /// They are more than this, which is all that a minute ever allows.
    Never(usize),
}

impl EvictionRateLimit {
    pub fn for_more(evictions: usize, ledger: &Ledger) -> Self {
        let per_minute = ledger.policy().preemption.evictions_per_minute;
        let Some(cap) = per_minute.filter(|_| evictions > 0) else { return Self::Allows };
        let Some(others) = cap.checked_sub(evictions) else { return Self::Never(cap) };
        let frees_at = ledger.evictions().iter().rev().nth(others).map(|evicted| *evicted + MINUTE);
        frees_at.filter(|due| *due > ledger.now()).map_or(Self::Allows, Self::NotBefore)
    }
}

/// The most victims that one ask may have. A cap of 0 is there to show what preemption would do, so it limits no search.
pub fn most_at_once(ledger: &Ledger) -> Option<usize> {
    ledger.policy().preemption.evictions_per_minute.filter(|cap| *cap > 0)
}
