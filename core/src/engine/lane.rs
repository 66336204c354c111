//! A *lane* holds asks that share all that decides whether they fit. If its first ask does not fit, none does.

use std::cmp::Reverse;
use std::sync::Arc;

use im::OrdMap;

use super::accounts::{Account, Gate};
use super::order::ApplicationRank;
use crate::model::{Instant, NodeName, Resources, Text, UnixSeconds};
use crate::si::{AllocationKey, FitClass};

/// All that decides which nodes take an ask.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need {
    pub class: Option<FitClass>,
    pub required_node: Option<NodeName>,
    pub tolerates_drain: bool,
    pub resources: Resources,
    /// Its priority as the root sees it, past all offsets and fences.
    pub clout: i32,
}

impl Need {
    pub fn passes_drains(&self) -> bool {
        self.tolerates_drain || self.required_node.is_some()
    }

    /// A reservation keeps out only what could starve its holder by being smaller. Among the rest, the usual order
    /// decides, so reservations do not bend priorities, or the shares of queues whose pods are alike.
    pub fn passes_reservation_of(&self, holder: &Self) -> bool {
        match (&self.required_node, &holder.required_node) {
            (Some(_), _) => true,
            (None, Some(_)) => false,
            (None, None) => self.clout > holder.clout || holder.resources.fits_in(&self.resources),
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneKey {
    pub need: Arc<Need>,
    pub gate: Arc<Gate>,
    pub may_preempt: bool,
    pub gang: Option<Text>,
}

/// Priority first, then the older application, then the older ask. No two asks have the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub priority: Reverse<i32>,
    pub application: Age,
    pub ask: Age,
}

/// The time of creation, and then the order of arrival.
pub(super) type Age = (UnixSeconds, u64);

/// An ask's place within its queue.
pub(super) type Turn = (ApplicationRank, Rank);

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
pub(super) struct Lane {
    /// By application, so that one whose rank changes takes all its asks along in one move.
    turns: OrdMap<ApplicationRank, OrdMap<Rank, AllocationKey>>,
    reports: OrdMap<(Told, Rank), AllocationKey>,
    pub status: Status,
    /// The account whose headroom it waits for.
    pub held_by: Option<Account>,
    pub clocks: Clocks,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Clocks {
    /// When it first fell asleep after its last placement.
    pub stuck_since: Option<Instant>,
    /// When it may next reserve or preempt.
    pub due: Option<Instant>,
    /// A search for victims that found none is not repeated before this.
    pub hunts_from: Instant,
}

impl Lane {
    pub fn head(&self) -> Option<(Turn, &AllocationKey)> {
        let (application, asks) = self.turns.get_min()?;
        asks.get_min().map(|(rank, key)| ((application.clone(), *rank), key))
    }

    /// The first ask of which the shim was last told one of these things.
    pub fn first(&self, among: &[Told]) -> Option<(Rank, Told, AllocationKey)> {
        let oldest = (UnixSeconds(i64::MIN), 0);
        let earliest = Rank { priority: Reverse(i32::MAX), application: oldest, ask: oldest };
        let first_of = |told: &Told| {
            self.reports.get_next(&(*told, earliest)).filter(|((found, _), _)| found == told)
        };
        let first = among.iter().filter_map(first_of).min_by_key(|((_, rank), _)| *rank);
        first.map(|((told, rank), key)| (*rank, *told, key.clone()))
    }

    pub fn told(&self, rank: Rank) -> Option<Told> {
        let mut kinds = [Told::Nothing, Told::ShortOfNodes, Told::ShortOfQuota].into_iter();
        kinds.find(|told| self.reports.contains_key(&(*told, rank)))
    }

    pub fn add(&mut self, (application, rank): Turn, ask: AllocationKey) {
        self.turns.entry(application).or_default().insert(rank, ask.clone());
        self.reports.insert((Told::Nothing, rank), ask);
        self.status = Status::Ready;
    }

    pub fn remove(&mut self, (application, rank): &Turn) -> Option<Told> {
        let asks = self.turns.get_mut(application)?;
        asks.remove(rank);
        if asks.is_empty() {
            self.turns.remove(application);
        }
        let told = self.told(*rank)?;
        self.reports.remove(&(told, *rank));
        Some(told)
    }

    pub fn retell(&mut self, rank: Rank, was: Told, now: Told) {
        if let Some(ask) = self.reports.remove(&(was, rank)) {
            self.reports.insert((now, rank), ask);
        }
    }

    pub fn rerank(&mut self, was: &ApplicationRank, now: ApplicationRank) {
        if let Some(asks) = self.turns.remove(was) {
            self.turns.insert(now, asks);
        }
    }
}
