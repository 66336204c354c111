//! The writes that a pod's start waits for: binds, evictions and placeholders. Conditions and Events give way to them.

use tokio::sync::watch;

/// With this many in flight, the others wait.
const BUSY: usize = 8;

#[derive(Clone, Default)]
pub(super) struct UrgentWrites(watch::Sender<usize>);

/// It counts as in flight for as long as this lives.
pub(super) struct UrgentWrite(UrgentWrites);

impl UrgentWrites {
    pub fn begin(&self) -> UrgentWrite {
        self.count(|in_flight| in_flight + 1);
        UrgentWrite(self.clone())
    }

    pub async fn until_few(&self) {
        let _ = self.0.subscribe().wait_for(|in_flight| *in_flight < BUSY).await;
    }

    fn count(&self, change: fn(usize) -> usize) {
        self.0.send_if_modified(|in_flight| {
            *in_flight = change(*in_flight);
            *in_flight < BUSY
        });
    }
}

impl Drop for UrgentWrite {
    fn drop(&mut self) {
        self.0.count(|in_flight| in_flight - 1);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn others_wait_only_while_many_are_in_flight() {
        let urgent = UrgentWrites::default();
        let mut writes = Vec::from_iter((0..BUSY).map(|_| urgent.begin()));
        let mut waiting = Box::pin(urgent.until_few());
        assert!((&mut waiting).now_or_never().is_none());
        writes.pop();
        assert!(waiting.now_or_never().is_some());
    }
}
