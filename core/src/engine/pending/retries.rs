//! The pass in which every sleeping class is retried, in order, some time after a change.

use std::time::Duration;

use im::OrdMap;

use super::class::{AskClass, AskRank};
use super::order::PlaceInLine;
use super::preemptions::Preemptions;
use crate::engine::slice::Progress;
use crate::model::Instant;

/// Shorter than the reservation delay, so that a class which was just served does not get its node back first.
const DELAY: Duration = Duration::from_secs(1);
/// A retry may visit every node, so many classes are retried more seldom.
const DELAY_PER_CLASS: Duration = Duration::from_millis(5);
const RANKED_IN_ONE_UNIT: usize = 8;

#[derive(Clone, Default)]
pub struct Retries {
    next_pass: Option<Instant>,
    /// The classes that the present pass has not reached. It retries none before all are ranked.
    unranked: OrdMap<AskRank, AskClass>,
    ranked: OrdMap<(Option<PlaceInLine>, AskRank), AskClass>,
    paused: Option<(AskClass, Progress)>,
    /// These wait until fewer asks are nominated.
    put_off: OrdMap<AskRank, AskClass>,
}

impl Retries {
    pub fn wake_at(&self, now: Instant, preemptions: &Preemptions) -> Option<Instant> {
        let is_under_way = self.paused.is_some()
            || !(self.put_off.is_empty() || preemptions.are_many())
            || self.is_ranking()
            || !self.ranked.is_empty();
        is_under_way.then_some(now).or(self.next_pass)
    }

    /// Unless a pass is due already.
    pub fn schedule(&mut self, waiting: usize, now: Instant) {
        let delay = || DELAY_PER_CLASS.saturating_mul(waiting.try_into().unwrap_or(u32::MAX));
        self.next_pass.get_or_insert_with(|| now + delay().max(DELAY));
    }

    /// Returns whether a pass was due.
    pub fn begin(&mut self, asleep: &OrdMap<AskRank, AskClass>, now: Instant) -> bool {
        let is_due = !self.is_ranking() && self.next_pass.take_if(|due| *due <= now).is_some();
        if is_due {
            self.unranked = asleep.clone();
        }
        is_due
    }

    pub fn is_ranking(&self) -> bool {
        !self.unranked.is_empty()
    }

    pub fn rank_some(&mut self, place_in_line: impl Fn(&AskClass) -> Option<PlaceInLine>) {
        for _ in 0..RANKED_IN_ONE_UNIT {
            let Some((rank, class)) = self.unranked.get_min().cloned() else { return };
            self.unranked.remove(&rank);
            self.ranked.insert((place_in_line(&class), rank), class);
        }
    }

    pub fn pause(&mut self, class: AskClass, progress: Progress) {
        self.paused = Some((class, progress));
    }

    pub fn put_off(&mut self, rank: AskRank, class: AskClass) {
        self.put_off.insert(rank, class);
    }

    pub fn take_next(&mut self, preemptions: &Preemptions) -> Option<(AskClass, Progress)> {
        if self.paused.is_some() {
            return self.paused.take();
        }
        let class =
            if let Some(&(rank, _)) = self.put_off.get_min().filter(|_| !preemptions.are_many()) {
                self.put_off.remove(&rank)
            } else {
                let (place, _) = self.ranked.get_min().filter(|_| !self.is_ranking())?.clone();
                self.ranked.remove(&place)
            };
        Some((class?, Progress::default()))
    }
}
