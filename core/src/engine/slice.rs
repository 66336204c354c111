//! A long task is done in *slices*, so that no step takes long.
//!
//! A task that pauses decides nothing. It is later run again from its start, on the cluster as that is by then, and
//! each of its searches recalls how far it had come. So what it decides in the end is never out of date.

use im::OrdSet;
use smallvec::SmallVec;

use crate::bug::Bug;
use crate::meter::{Meter, Visit};
use crate::model::NodeName;
use crate::si::AllocationKey;

pub enum Halt {
    Pause,
    Bug(Bug),
}

pub type Pausable<T = ()> = Result<T, Halt>;

/// What a task has found out in its earlier slices.
#[derive(Clone, Default)]
pub struct Progress {
    indexing: Indexing,
    /// In the order in which the task makes them.
    searches: Vec<Search>,
}

/// A task brings the index of candidates up to date once, so that a busy cluster cannot keep it at that.
#[derive(Clone, Default, PartialEq)]
pub enum Indexing {
    #[default]
    NotBegun,
    From(NodeName),
    Done,
}

#[derive(Clone)]
pub enum Search {
    ForVictims(AllocationKey, VictimProgress),
    /// `None` if it is to be made again, because it found nodes or cost little.
    ForGang(Option<GangFailure>),
}

#[derive(Clone, Default)]
pub struct VictimProgress {
    pub best: Option<NodeName>,
    pub visited: OrdSet<NodeName>,
    /// How much it has spent on trying to do better than a plan that it had.
    pub spent: usize,
    pub is_done: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum GangFailure {
    Impossible,
    GaveUp,
}

/// Each stands for one list of changes that is assumed.
pub type Serials = SmallVec<[usize; 4]>;

/// One run of a task.
pub struct Slice {
    meter: Meter,
    length: Meter,
    /// The part of `meter` that only repeated earlier slices.
    repeated: Meter,
    /// A slice that has found out nothing may not pause, or the task would never end.
    has_advanced: bool,
    progress: Progress,
    next_search: usize,
    serial: usize,
    /// What the last dry run assumed.
    assumed: Serials,
}

impl From<Bug> for Halt {
    fn from(bug: Bug) -> Self {
        Self::Bug(bug)
    }
}

impl Slice {
    pub fn new(length: Meter) -> Self {
        let (meter, repeated, progress, assumed) = Default::default();
        Self {
            meter,
            length,
            repeated,
            has_advanced: false,
            progress,
            next_search: 0,
            serial: 0,
            assumed,
        }
    }

    pub fn resume(&mut self, progress: Progress) {
        self.progress = progress;
    }

    pub fn take_progress(&mut self) -> Progress {
        std::mem::take(&mut self.progress)
    }

    pub fn meter(&self) -> Meter {
        self.meter
    }

    pub fn charge(&mut self, visit: Visit, count: usize) {
        self.meter.charge(visit, count);
    }

    /// Whether it would be worth remembering the outcome of the work since `start`.
    pub fn was_costly(&self, start: Meter) -> bool {
        self.meter - start >= self.length.half().half()
    }

    pub fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    pub fn swap_assumed(&mut self, serials: Serials) -> Serials {
        std::mem::replace(&mut self.assumed, serials)
    }

    pub fn note_advance(&mut self) {
        self.has_advanced = true;
    }

    /// It goes on for at least as long as it took to get back here, so repeating at most doubles a task's cost.
    pub fn pause_if_over(&self) -> Pausable {
        let is_over = self.meter - self.repeated >= self.length.max(self.repeated);
        if is_over && self.has_advanced { Err(Halt::Pause) } else { Ok(()) }
    }

    pub fn indexing(&self) -> &Indexing {
        &self.progress.indexing
    }

    pub fn set_indexing(&mut self, indexing: Indexing) {
        self.progress.indexing = indexing;
    }

    /// What the search that begins now had come to, if an earlier slice has reached it.
    pub fn recall(&mut self) -> Option<Search> {
        self.progress
            .searches
            .get(self.next_search)
            .cloned()
            .inspect(|_| self.repeated = self.meter)
    }

    /// Ends that search, or this slice of it.
    pub fn remember(&mut self, search: Search) {
        match self.progress.searches.get_mut(self.next_search) {
            Some(earlier) => *earlier = search,
            None => self.progress.searches.push(search),
        }
        self.next_search += 1;
    }
}
