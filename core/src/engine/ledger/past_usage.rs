//! What a queue has used, as an average over time in which each moment counts half as much after a half-life.
//!
//! It is exact without a tick, since it is brought up to date whenever the usage changes.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Amount, Instant, ResourceName, Resources};

/// After so many half-lives without use, less than a thousandth is left.
const HALF_LIVES_KEPT: u32 = 10;
/// The order goes by the average as it will be this part of a half-life from now. Otherwise a placement would change
/// nothing at first, and one of two equal queues would get all of a burst.
const LOOK_AHEAD: f64 = 0.1;

#[derive(Clone)]
pub struct PastUsage {
    half_life: Duration,
    at: Instant,
    average: BTreeMap<ResourceName, f64>,
    /// Since `at`.
    using: Resources,
}

/// docs/operating.md gives the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedUsage {
    at: Instant,
    /// Whole numbers, so that they are read as they were written.
    thousandths: BTreeMap<ResourceName, u64>,
    using: Resources,
}

impl PastUsage {
    pub fn new(half_life: Duration, at: Instant) -> Self {
        Self { half_life, at, average: BTreeMap::new(), using: Resources::default() }
    }

    pub fn restored(saved: &SavedUsage, half_life: Duration) -> Self {
        let average = saved.thousandths.iter().map(|(it, n)| (it.clone(), *n as f64 / 1000.0));
        Self { half_life, at: saved.at, average: average.collect(), using: saved.using.clone() }
    }

    pub fn saved(&self) -> SavedUsage {
        let thousandths = self.average.iter().map(|(it, n)| (it.clone(), (n * 1000.0) as u64));
        SavedUsage { at: self.at, thousandths: thousandths.collect(), using: self.using.clone() }
    }

    pub fn set(&mut self, using: Resources, half_life: Duration, now: Instant) {
        let average = self.average_at(now);
        *self = Self { half_life, at: now, average, using };
    }

    /// In thousandths, if the queue goes on using this much.
    pub fn outlook(&self, using: &Resources, now: Instant) -> Vec<(ResourceName, Amount)> {
        let average = after(LOOK_AHEAD, self.average_at(now), using).into_iter();
        average.map(|(resource, amount)| (resource, (amount * 1000.0) as Amount)).collect()
    }

    pub fn forgotten_at(&self) -> Option<Instant> {
        self.using.is_zero().then(|| self.at + self.half_life.saturating_mul(HALF_LIVES_KEPT))
    }

    fn average_at(&self, now: Instant) -> BTreeMap<ResourceName, f64> {
        let seconds = now.0.saturating_sub(self.at.0) as f64 / 1000.0;
        after(seconds / self.half_life.as_secs_f64(), self.average.clone(), &self.using)
    }
}

fn after(
    half_lives: f64,
    mut average: BTreeMap<ResourceName, f64>,
    using: &Resources,
) -> BTreeMap<ResourceName, f64> {
    let kept = libm::exp2(-half_lives);
    average.values_mut().for_each(|amount| *amount *= kept);
    for (resource, amount) in using.iter() {
        *average.entry(resource.clone()).or_default() += amount as f64 * (1.0 - kept);
    }
    average
}
