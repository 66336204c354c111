//! Bounds how many requests of one kind are in flight to the API server. The rest wait in line.

use im::OrdSet;

use crate::event::Attempt;
use crate::model::PodUid;
use crate::sign::Sign;

/// Numbers the requests of one throttle.
pub type Serial = u64;

/// The least `K` goes first.
///
/// Recordings hold the serial numbers, so each kind of request must keep a throttle of its own.
#[derive(Clone)]
pub struct Throttle<K> {
    line: OrdSet<K>,
    /// A request counts until it is answered, even if nothing waits for the answer any more.
    in_flight: OrdSet<Serial>,
    serials: Serial,
}

impl<K> Default for Throttle<K> {
    fn default() -> Self {
        Self { line: OrdSet::new(), in_flight: OrdSet::new(), serials: 0 }
    }
}

impl<K: Ord + Clone> Throttle<K> {
    pub fn is_empty(&self) -> bool {
        self.line.is_empty() && self.in_flight.is_empty()
    }

    pub fn has_room(&self, most: usize) -> bool {
        self.in_flight.len() < most
    }

    /// Whose turn it is, unless `most` requests are in flight.
    pub fn first(&self, most: usize) -> Option<K> {
        self.line.get_min().filter(|_| self.has_room(most)).cloned()
    }

    pub fn line_up(&mut self, item: &K, sign: Sign) {
        sign.insert(&mut self.line, item);
    }

    pub fn next_serial(&self) -> Serial {
        self.serials + 1
    }

    pub fn skip_serial(&mut self) {
        self.serials += 1;
    }

    pub fn launch(&mut self, pod: &PodUid) -> Attempt {
        Attempt { pod: pod.clone(), serial: self.start() }
    }

    pub fn answered(&mut self, attempt: &Attempt) {
        self.end(attempt.serial);
    }

    /// This and the next are for a request that is no one pod's.
    pub fn start(&mut self) -> Serial {
        self.serials += 1;
        self.in_flight.insert(self.serials);
        self.serials
    }

    pub fn end(&mut self, serial: Serial) {
        self.in_flight.remove(&serial);
    }
}
