//! Pending asks, arranged so that the next one to try is at hand and those that cannot fit cost nothing.
//!
//! A [lane](super::lane) sleeps as a whole, until a node improves or the account that holds it gains headroom.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::accounts::Account;
use super::lane::{Clocks, Lane, LaneKey, Need, Rank, Status, Turn};
use super::nodes::{Nodes, Search, Stamp};
use crate::model::{Instant, NodeName, QueuePath};
use crate::si::{AllocationKey, Fit, FitClass};

/// Bounds [`Backlog::shelved`], which nothing else empties.
const MOST_SHELVED: usize = 256;

/// Lanes by some time of theirs, and then by their first ask.
pub(super) type Timetable = OrdMap<(Instant, Rank), LaneKey>;

#[derive(Clone)]
struct Demand {
    search: Search,
    lanes: OrdSet<LaneKey>,
}

#[derive(Clone, Default)]
pub(super) struct Backlog {
    lanes: OrdMap<LaneKey, Lane>,
    demands: OrdMap<Arc<Need>, Demand>,
    /// The searches of needs that have no ask now. Asks mostly come one by one, each placed before the next.
    shelved: OrdMap<Arc<Need>, Search>,
    ready: OrdMap<QueuePath, OrdMap<Turn, LaneKey>>,
    reporting: OrdMap<Rank, LaneKey>,
    /// By [`Clocks::stuck_since`].
    asleep: Timetable,
    /// By [`Clocks::due`].
    due: Timetable,
    held: OrdMap<Account, OrdSet<LaneKey>>,
    /// Needs that no node takes.
    homeless: OrdSet<Arc<Need>>,
    /// Lanes to be made ready, one per unit of work.
    waking: im::Vector<OrdSet<LaneKey>>,
    /// The node improvement that the latest pass over `homeless` covers, and where that pass stands.
    reviewed: Stamp,
    review: Option<Arc<Need>>,
    /// Queues that have gained their first ready lane, or lost their last.
    stirred_queues: Vec<QueuePath>,
}

/// All that the indexes go by, of a lane that has an ask.
#[derive(PartialEq)]
struct Filing {
    turn: Turn,
    status: Status,
    held_by: Option<Account>,
    clocks: Clocks,
}

impl Filing {
    fn of(lane: &Lane) -> Option<Self> {
        let Lane { status, clocks, .. } = *lane;
        Some(Self { turn: lane.head()?.0, status, held_by: lane.held_by.clone(), clocks })
    }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
            && self.demands.is_empty()
            && self.held.is_empty()
            && self.homeless.is_empty()
            && self.asleep.is_empty()
            && self.due.is_empty()
    }

    pub fn lane(&self, key: &LaneKey) -> Option<&Lane> {
        self.lanes.get(key)
    }

    pub fn add(&mut self, key: &LaneKey, turn: Turn, ask: AllocationKey) {
        if !self.lanes.contains_key(key) {
            self.lanes.insert(key.clone(), Lane::default());
            let demand = self.demands.entry(key.need.clone()).or_insert_with(|| Demand {
                search: self.shelved.remove(&key.need).unwrap_or_default(),
                lanes: OrdSet::new(),
            });
            demand.lanes.insert(key.clone());
        }
        self.edit(key, |lane| lane.add(turn, ask));
    }

    /// Changes a lane, and keeps every index of lanes in step. A lane that is left with no ask is dropped.
    pub fn edit<T>(&mut self, key: &LaneKey, edit: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        let lane = self.lanes.get_mut(key)?;
        let was = Filing::of(lane);
        let result = edit(lane);
        let is = Filing::of(lane);
        if is.is_none() {
            self.drop_lane(key);
        }
        if was != is {
            was.into_iter().for_each(|was| self.unfile(key, was));
            is.into_iter().for_each(|is| self.file(key, is));
        }
        Some(result)
    }

    pub fn set_status(&mut self, key: &LaneKey, status: Status, held_by: Option<Account>) {
        self.edit(key, |lane| (lane.status, lane.held_by) = (status, held_by));
    }

    pub fn first_ready_in(&self, queue: &QueuePath) -> Option<&LaneKey> {
        self.ready.get(queue)?.get_min().map(|(_, key)| key)
    }

    pub fn queues_with_ready_lanes(&self) -> impl Iterator<Item = &QueuePath> {
        self.ready.keys()
    }

    pub fn take_stirred_queues(&mut self) -> Vec<QueuePath> {
        std::mem::take(&mut self.stirred_queues)
    }

    pub fn first_reporting(&self) -> Option<LaneKey> {
        self.reporting.get_min().map(|(_, key)| key.clone())
    }

    /// The longest stuck first.
    pub fn sleepers(&self) -> &Timetable {
        &self.asleep
    }

    pub fn first_due(&self) -> Option<(Instant, &LaneKey)> {
        self.due.get_min().map(|((due, _), key)| (*due, key))
    }

    pub fn find_node(
        &mut self,
        need: &Arc<Need>,
        nodes: &Nodes,
        fit: &mut impl Fit,
    ) -> Option<NodeName> {
        let demand = self.demands.get_mut(need)?;
        let found = nodes.find(need, &mut demand.search, fit);
        match found {
            Some(_) => self.wake_homeless(need),
            None => drop(self.homeless.insert(need.clone())),
        }
        found
    }

    /// How far the search for the need has come.
    pub fn search_for(&self, need: &Need) -> Option<Search> {
        self.demands.get(need).map(|demand| demand.search.clone())
    }

    pub fn wake(&mut self, lanes: OrdSet<LaneKey>) {
        self.waking.push_back(lanes);
    }

    /// The accounts have gained headroom.
    pub fn loosen(&mut self, accounts: &[Account]) {
        self.waking.extend(accounts.iter().filter_map(|account| self.held.remove(account)));
    }

    pub fn restart_class(&mut self, class: FitClass) {
        for need in needs_of(class, &self.shelved) {
            self.shelved.remove(&need);
        }
        needs_of(class, &self.demands).iter().for_each(|need| self.restart(need));
    }

    pub fn restart_all(&mut self) {
        self.shelved.clear();
        self.demands.clone().keys().for_each(|need| self.restart(need));
    }

    /// Whether some lane may have to be woken. That comes before any placement, or a lesser ask would get there first.
    pub fn is_stirring(&self, nodes: &Nodes) -> bool {
        !self.waking.is_empty()
            || self.review.is_some()
            || (self.reviewed < nodes.latest_improvement() && !self.homeless.is_empty())
    }

    pub fn has_lanes_to_serve(&self) -> bool {
        !self.ready.is_empty() || !self.reporting.is_empty()
    }

    /// Wakes one lane, or holds one homeless need against the nodes that have improved.
    pub fn stir(&mut self, nodes: &Nodes, fit: &mut impl Fit) {
        if let Some(lanes) = self.waking.front_mut() {
            let lane = lanes.remove_min();
            if lanes.is_empty() {
                self.waking.pop_front();
            }
            lane.iter().for_each(|lane| self.set_status(lane, Status::Ready, None));
        } else if let Some(need) = self.review.take() {
            self.find_node(&need, nodes, fit);
            self.review = self.homeless.range((Excluded(need), Unbounded)).next().cloned();
        } else {
            self.reviewed = nodes.latest_improvement();
            self.review = self.homeless.get_min().cloned();
        }
    }

    fn restart(&mut self, need: &Arc<Need>) {
        if let Some(demand) = self.demands.get_mut(need) {
            demand.search = Search::default();
        }
        self.wake_homeless(need);
    }

    fn wake_homeless(&mut self, need: &Arc<Need>) {
        if self.homeless.remove(need).is_some()
            && let Some(demand) = self.demands.get(need)
        {
            self.waking.push_back(demand.lanes.clone());
        }
    }

    fn file(&mut self, key: &LaneKey, Filing { turn, status, held_by, clocks }: Filing) {
        let (queue, rank) = (&key.gate.queue, turn.1);
        match status {
            Status::Ready => {
                let ready = self.ready.entry(queue.clone()).or_default();
                self.stirred_queues.extend(ready.is_empty().then(|| queue.clone()));
                ready.insert(turn, key.clone());
            }
            Status::Reporting => drop(self.reporting.insert(rank, key.clone())),
            Status::Asleep => {
                self.asleep.insert((clocks.stuck_since.unwrap_or_default(), rank), key.clone());
            }
        }
        self.due.extend(clocks.due.map(|due| ((due, rank), key.clone())));
        if let Some(account) = held_by {
            self.held.entry(account).or_default().insert(key.clone());
        }
    }

    fn unfile(&mut self, key: &LaneKey, Filing { turn, status, held_by, clocks }: Filing) {
        let (queue, rank) = (&key.gate.queue, turn.1);
        match status {
            Status::Ready => {
                if let Some(ready) = self.ready.get_mut(queue) {
                    ready.remove(&turn);
                    if ready.is_empty() {
                        self.ready.remove(queue);
                        self.stirred_queues.push(queue.clone());
                    }
                }
            }
            Status::Reporting => drop(self.reporting.remove(&rank)),
            Status::Asleep => {
                self.asleep.remove(&(clocks.stuck_since.unwrap_or_default(), rank));
            }
        }
        clocks.due.and_then(|due| self.due.remove(&(due, rank)));
        if let Some(account) = held_by
            && let Some(lanes) = self.held.get_mut(&account)
        {
            lanes.remove(key);
            if lanes.is_empty() {
                self.held.remove(&account);
            }
        }
    }

    fn drop_lane(&mut self, key: &LaneKey) {
        self.lanes.remove(key);
        if let Some(demand) = self.demands.get_mut(&key.need) {
            demand.lanes.remove(key);
            if demand.lanes.is_empty() {
                if self.shelved.len() >= MOST_SHELVED {
                    self.shelved.clear();
                }
                self.shelved.insert(key.need.clone(), std::mem::take(&mut demand.search));
                self.demands.remove(&key.need);
                self.homeless.remove(&key.need);
            }
        }
    }
}

fn needs_of<T>(class: FitClass, among: &OrdMap<Arc<Need>, T>) -> Vec<Arc<Need>> {
    let least = Arc::new(Need { class: Some(class), ..Need::default() });
    let needs = among.range(least..).map(|(need, _)| need);
    needs.take_while(|need| need.class == Some(class)).cloned().collect()
}
