//! Counts work by what it visits, so that a step ends in time without reading a clock.

use std::ops::{AddAssign, Sub};

/// Each value is a rough cost, in glances of about 15 ns.
#[derive(Clone, Copy)]
pub enum Visit {
    /// An entry of an index, compared in passing.
    Glance = 1,
    /// A node or a reservation that is looked up, or put through the filters.
    Node = 16,
    /// A pod that is weighed as a victim, or counted for a selector.
    Pod = 48,
    /// A record that changes, or a message between the lifecycle and the engine.
    Change = 256,
}

/// An amount of work.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Meter(usize);

/// What an ordinary unit of work comes to, such as placing one pod.
const UNIT: usize = 1024;

impl Meter {
    pub fn of_units(units: usize) -> Self {
        Self(units.saturating_mul(UNIT))
    }

    pub fn charge(&mut self, visit: Visit, count: usize) {
        self.0 += visit as usize * count;
    }

    /// Rounded down.
    pub fn units(self) -> usize {
        self.0 / UNIT
    }

    pub fn half(self) -> Self {
        Self(self.0 / 2)
    }
}

impl AddAssign for Meter {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Meter {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}
