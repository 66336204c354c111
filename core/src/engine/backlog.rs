//! Pending asks, arranged so that the next one to try is at hand and those that cannot fit cost nothing.
//!
//! Asks with the same need in the same queue form a *lane*. If a lane's first ask does not fit, none does, so the lane
//! as a whole sleeps until a node improves or its queue gains headroom.

use std::cmp::Reverse;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::nodes::{Nodes, Search, Stamp};
use crate::model::{NodeName, QueuePath, Resources, UnixSeconds};
use crate::si::{AllocationKey, Fit, FitClass};

/// Bounds [`Backlog::shelved`], which nothing else empties.
const MOST_SHELVED: usize = 256;

/// All that decides which nodes take an ask.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need {
    pub class: Option<FitClass>,
    pub tolerates_drain: bool,
    pub resources: Resources,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneKey {
    pub need: Arc<Need>,
    pub queue: QueuePath,
}

/// Priority first, then the older application, then the older ask. No two asks have the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub priority: Reverse<i32>,
    pub application: (UnixSeconds, u64),
    pub ask: (UnixSeconds, u64),
}

/// What the shim was last told about why an ask waits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Told {
    Nothing,
    ShortOfNodes,
    ShortOfQuota,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Status {
    #[default]
    Ready,
    /// It does not fit, and the shim is being told so.
    Reporting,
    Asleep,
}

#[derive(Clone, Default)]
struct Lane {
    asks: OrdMap<(Told, Rank), AllocationKey>,
    status: Status,
    /// The queue whose headroom it waits for.
    held_by: Option<QueuePath>,
}

#[derive(Clone)]
struct Demand {
    search: Search,
    queues: OrdSet<QueuePath>,
}

#[derive(Clone, Default)]
pub(super) struct Backlog {
    lanes: OrdMap<LaneKey, Lane>,
    demands: OrdMap<Arc<Need>, Demand>,
    /// The searches of needs that have no ask now. Asks mostly come one by one, each placed before the next.
    shelved: OrdMap<Arc<Need>, Search>,
    /// Lanes by their first ask, for each of the two states that mean work.
    ready: OrdMap<Rank, LaneKey>,
    reporting: OrdMap<Rank, LaneKey>,
    held: OrdMap<QueuePath, OrdSet<LaneKey>>,
    /// Needs that no node takes.
    homeless: OrdSet<Arc<Need>>,
    /// Lanes to be made ready, one per unit of work.
    waking: im::Vector<OrdSet<LaneKey>>,
    /// The node improvement that the latest pass over `homeless` covers, and where that pass stands.
    reviewed: Stamp,
    review: Option<Arc<Need>>,
}

impl Lane {
    fn first(&self, among: &[Told]) -> Option<(Rank, Told, &AllocationKey)> {
        let earliest = Rank {
            priority: Reverse(i32::MAX),
            application: (UnixSeconds(i64::MIN), 0),
            ask: (UnixSeconds(i64::MIN), 0),
        };
        let first_of = |told: &Told| {
            self.asks.get_next(&(*told, earliest)).filter(|((found, _), _)| found == told)
        };
        among
            .iter()
            .filter_map(first_of)
            .map(|((told, rank), key)| (*rank, *told, key))
            .min_by_key(|(rank, ..)| *rank)
    }

    fn head(&self) -> Option<(Rank, Told, &AllocationKey)> {
        self.first(&[Told::Nothing, Told::ShortOfNodes, Told::ShortOfQuota])
    }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
            && self.demands.is_empty()
            && self.held.is_empty()
            && self.homeless.is_empty()
    }

    pub fn add(&mut self, key: &LaneKey, rank: Rank, ask: AllocationKey) {
        if !self.lanes.contains_key(key) {
            self.lanes.insert(key.clone(), Lane::default());
            let demand = self.demands.entry(key.need.clone()).or_insert_with(|| Demand {
                search: self.shelved.remove(&key.need).unwrap_or_default(),
                queues: OrdSet::new(),
            });
            demand.queues.insert(key.queue.clone());
        }
        self.edit(key, |lane| {
            lane.asks.insert((Told::Nothing, rank), ask);
            lane.status = Status::Ready;
        });
    }

    pub fn remove(&mut self, key: &LaneKey, rank: Rank) -> Option<Told> {
        let mut kinds = [Told::Nothing, Told::ShortOfNodes, Told::ShortOfQuota].into_iter();
        self.edit(key, |lane| kinds.find(|told| lane.asks.remove(&(*told, rank)).is_some()))
            .flatten()
    }

    pub fn retell(&mut self, key: &LaneKey, rank: Rank, was: Told, now: Told) {
        self.edit(key, |lane| {
            lane.asks.remove(&(was, rank)).map(|ask| lane.asks.insert((now, rank), ask))
        });
    }

    pub fn set_status(&mut self, key: &LaneKey, status: Status, held_by: Option<QueuePath>) {
        self.edit(key, |lane| (lane.status, lane.held_by) = (status, held_by));
    }

    pub fn first_ready(&self) -> Option<(LaneKey, AllocationKey)> {
        let (_, key) = self.ready.get_min()?;
        Some((key.clone(), self.lanes.get(key)?.head()?.2.clone()))
    }

    pub fn first_reporting(&self) -> Option<LaneKey> {
        self.reporting.get_min().map(|(_, key)| key.clone())
    }

    pub fn first_ask(&self, key: &LaneKey, among: &[Told]) -> Option<(Rank, Told, AllocationKey)> {
        self.lanes.get(key)?.first(among).map(|(rank, told, ask)| (rank, told, ask.clone()))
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

    /// The queue has gained headroom.
    pub fn loosen(&mut self, queue: &QueuePath) {
        self.waking.extend(self.held.remove(queue));
    }

    pub fn loosen_all(&mut self) {
        self.waking.extend(std::mem::take(&mut self.held).into_iter().map(|(_, lanes)| lanes));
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
            self.waking.push_back(
                demand
                    .queues
                    .iter()
                    .map(|queue| LaneKey { need: need.clone(), queue: queue.clone() })
                    .collect(),
            );
        }
    }

    /// Changes a lane, and keeps every index of lanes in step.
    fn edit<T>(&mut self, key: &LaneKey, edit: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        let lane = self.lanes.get_mut(key)?;
        let place = |lane: &Lane| lane.head().map(|(rank, ..)| (lane.status, rank));
        let (was, was_held_by) = (place(lane), lane.held_by.clone());
        let result = edit(lane);
        let (is, is_held_by) =
            (place(lane), lane.held_by.clone().filter(|_| !lane.asks.is_empty()));
        if was != is {
            was.and_then(|(status, rank)| self.index_of(status)?.remove(&rank));
            is.and_then(|(status, rank)| self.index_of(status)?.insert(rank, key.clone()));
        }
        if let Some(queue) = was_held_by.filter(|queue| Some(queue) != is_held_by.as_ref())
            && let Some(lanes) = self.held.get_mut(&queue)
        {
            lanes.remove(key);
            if lanes.is_empty() {
                self.held.remove(&queue);
            }
        }
        if let Some(queue) = is_held_by {
            self.held.entry(queue).or_default().insert(key.clone());
        }
        if is.is_none() {
            self.drop_lane(key);
        }
        Some(result)
    }

    fn index_of(&mut self, status: Status) -> Option<&mut OrdMap<Rank, LaneKey>> {
        match status {
            Status::Ready => Some(&mut self.ready),
            Status::Reporting => Some(&mut self.reporting),
            Status::Asleep => None,
        }
    }

    fn drop_lane(&mut self, key: &LaneKey) {
        self.lanes.remove(key);
        if let Some(demand) = self.demands.get_mut(&key.need) {
            demand.queues.remove(&key.queue);
            if demand.queues.is_empty() {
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
