//! What an engine does that the scheduler interface does not ask for, and that the link has to work around.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Quirks {
    /// It removes a completed application in the background, by id. That could hit a successor added within this time.
    pub removal_time: Duration,
    /// It panics if a gang times out beside any other ask, so all of an application's pods wait for its gang.
    pub needs_gang_alone: bool,
    /// It keeps the key of a time-out that was confirmed, so that key is released once more.
    pub keeps_timed_out_keys: bool,
    /// It panics if a replacement is confirmed twice, or late, or after the real pod has lost its node. We do not learn
    /// which node that is, so no replacement is confirmed if any node has been removed since it began.
    pub panics_at_stale_replacement: bool,
    /// It never places the ask of a replacement that is not confirmed, and does not say which ask that is. So the
    /// gang's asks are sent again after this long, by when an engine that does place it has said so.
    pub loses_unconfirmed_replacement: Option<Duration>,
    /// It rejects an allocation on a node that it does not have, so an orphan counts in no queue.
    pub rejects_orphans: bool,
}

impl Quirks {
    pub const BUILT_IN: Self = Self {
        // It has nothing to wait for, but this also paces an application that is added again and again.
        removal_time: Duration::from_secs(1),
        needs_gang_alone: false,
        keeps_timed_out_keys: false,
        panics_at_stale_replacement: false,
        loses_unconfirmed_replacement: None,
        rejects_orphans: false,
    };
}

impl Default for Quirks {
    /// Those of Apache's core. Any remote engine is treated as if it had them.
    fn default() -> Self {
        Self {
            removal_time: Duration::from_secs(1),
            needs_gang_alone: true,
            keeps_timed_out_keys: true,
            panics_at_stale_replacement: true,
            loses_unconfirmed_replacement: Some(Duration::from_secs(10)),
            rejects_orphans: true,
        }
    }
}
