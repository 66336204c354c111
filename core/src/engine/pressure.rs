//! What a lane does when it stays stuck: it preempts if it may, and otherwise reserves a node.
//!
//! Nothing here polls. A lane is pressed soon after it gets stuck, and after that only if the ledger has changed.

use std::time::Duration;

use im::OrdMap;

use super::Engine;
use super::accounts::{Account, Counting};
use super::backlog::Timetable;
use super::lane::{Clocks, LaneKey, Status};
use super::preemption::Attempt;
use crate::model::{Instant, NodeName};
use crate::si::{Fit, Reply};

/// As in YuniKorn.
const RESERVATION_DELAY: Duration = Duration::from_secs(2);
const TIME_BETWEEN_HUNTS: Duration = Duration::from_secs(15);
/// Shorter than [`RESERVATION_DELAY`], so that a lane which was just served does not get its node back first.
const ROUND_DELAY: Duration = Duration::from_secs(1);
/// Pressing a lane may visit every node, so many lanes have their rounds more seldom.
const ROUND_DELAY_PER_LANE: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub(super) struct Pressure {
    reservations: OrdMap<LaneKey, NodeName>,
    /// When every sleeping lane is to be pressed again.
    next_round: Option<Instant>,
    /// The lanes that the present round has yet to press.
    round: Timetable,
}

impl Pressure {
    pub fn is_empty(&self) -> bool {
        self.reservations.is_empty() && self.next_round.is_none() && self.round.is_empty()
    }
}

impl Engine {
    pub(super) fn put_to_sleep(&mut self, key: &LaneKey, held_by: Option<Account>) {
        let delay = self.preemption_delay(key).unwrap_or(RESERVATION_DELAY).min(RESERVATION_DELAY);
        let (now, due) = (self.now, self.now + delay);
        self.backlog.edit(key, |lane| {
            (lane.status, lane.held_by) = (Status::Asleep, held_by);
            if lane.clocks.stuck_since.is_none() {
                lane.clocks.stuck_since = Some(now);
                lane.clocks.due = Some(lane.clocks.due.map_or(due, |earlier| earlier.min(due)));
            }
        });
    }

    /// One of the lane's asks has got a node, so its wait starts afresh.
    pub(super) fn relieve(&mut self, key: &LaneKey) {
        if self.backlog.lane(key).is_some_and(|lane| lane.clocks.stuck_since.is_some()) {
            self.backlog.edit(key, |lane| {
                (lane.status, lane.held_by, lane.clocks.stuck_since) = (Status::Ready, None, None)
            });
            self.unreserve(key);
        }
    }

    /// Something has happened that may give a stuck lane or a preemptor a new chance.
    pub(super) fn note_change(&mut self) {
        let waiting = self.backlog.sleepers().len() + self.preemptions.claimants.len();
        if self.pressure.next_round.is_none() && (waiting > 0 || self.backlog.has_lanes_to_serve())
        {
            let delay = ROUND_DELAY_PER_LANE.saturating_mul(waiting.try_into().unwrap_or(u32::MAX));
            self.pressure.next_round = Some(self.now + delay.max(ROUND_DELAY));
        }
    }

    pub(super) fn next_press(&self) -> Option<Instant> {
        let under_way = (!self.pressure.round.is_empty()).then_some(self.now);
        let due = self.backlog.first_due().map(|(due, _)| due);
        [under_way, self.pressure.next_round, due].into_iter().flatten().min()
    }

    /// Only to be called when every lane sleeps.
    pub(super) fn press_next(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        if let Some((first, lane)) = self.pressure.round.get_min().cloned() {
            self.pressure.round.remove(&first);
            self.press(&lane, fit, replies);
        } else if self.pressure.next_round.take_if(|due| *due <= self.now).is_some() {
            self.pressure.round = self.backlog.sleepers().clone();
            self.preemptions.examine_all();
        } else if let Some((due, lane)) = self.backlog.first_due()
            && due <= self.now
        {
            self.press(&lane.clone(), fit, replies);
        }
    }

    pub(super) fn unreserve(&mut self, lane: &LaneKey) {
        if let Some(node) = self.pressure.reservations.remove(lane) {
            self.nodes.reserve(&node, None);
            self.note_change();
        }
    }

    fn press(&mut self, key: &LaneKey, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        let Some(Clocks { stuck_since, mut hunts_from, .. }) =
            self.backlog.lane(key).map(|lane| lane.clocks)
        else {
            return;
        };
        if key.gang.is_some() {
            // It may wait for other gangs, or for room for its other members. No node's change would wake it.
            self.backlog.set_status(key, Status::Ready, None);
        }
        if !self.may_gather(key, fit) {
            self.backlog.edit(key, |lane| lane.clocks.due = None);
            return self.unreserve(key);
        }
        let asked = self.head(key).and_then(|ask| Some(self.allocations.get(&ask)?.since));
        let ripe = asked.zip(self.preemption_delay(key)).map(|(asked, delay)| asked + delay);
        let mut preempts_at = ripe.map(|ripe| ripe.max(hunts_from));
        if preempts_at.take_if(|due| *due <= self.now).is_some() {
            match self.preempt(key, fit, replies) {
                // The next ask in the lane has its turn at once.
                Attempt::Made => preempts_at = Some(self.now),
                Attempt::Paced { until } => preempts_at = Some(until),
                Attempt::NotEntitled => {}
                Attempt::InVain => hunts_from = self.now + TIME_BETWEEN_HUNTS,
            }
        }
        let mut reserves_at = stuck_since.map(|since| since + RESERVATION_DELAY);
        if preempts_at != Some(self.now) && reserves_at.take_if(|due| *due <= self.now).is_some() {
            self.reserve(key, fit);
        }
        let due = preempts_at.into_iter().chain(reserves_at).min();
        self.backlog.edit(key, |lane| lane.clocks = Clocks { due, hunts_from, ..lane.clocks });
    }

    /// Gives the lane a reservation that can come true, if there is one to be had, and takes any other away.
    fn reserve(&mut self, lane: &LaneKey, fit: &mut impl Fit) {
        if self.limit_reached(lane, Counting::Kept).is_some() {
            return self.unreserve(lane);
        }
        if let Some(node) = self.pressure.reservations.get(lane) {
            if self.nodes.could_take(node, &lane.need, fit) {
                return;
            }
            self.unreserve(lane);
        }
        // Asks that may never fit must not shut small ones out of the whole cluster.
        let is_allowed = self.pressure.reservations.len() < self.nodes.records().len().div_ceil(2)
            || lane.need.required_node.is_some();
        if is_allowed && let Some(node) = self.nodes.nearest_to_taking(&lane.need, fit) {
            let record = self.nodes.records().get(&node);
            if let Some(rival) = record.and_then(|record| record.reserved_for.clone()) {
                self.unreserve(&rival);
            }
            self.nodes.reserve(&node, Some(lane.clone()));
            self.pressure.reservations.insert(lane.clone(), node);
        }
    }
}
