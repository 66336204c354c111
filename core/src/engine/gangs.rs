//! Gangs: asks that are placed all at once or not at all.
//!
//! Their asks wait in lanes like any others, so a gang has its turn by the usual order. It is then tried whole, on a
//! fork. If that fails it may still *gather* room piece by piece, but only while no gang that is senior to it competes
//! for the same nodes. So two gangs never each hold what the other needs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use im::OrdMap;

use super::Engine;
use super::accounts::{Account, Counting, Gate, count_in, count_out};
use super::allocations::{Record, Spot};
use super::lane::{LaneKey, Rank, Status};
use super::nodes::Search;
use crate::model::{NodeName, Resources, Text, narrow};
use crate::si::{AllocationKey, DryRunChange, Fit, FitClass, PendingReason, Reply};

#[derive(Clone, Default)]
pub(super) struct Gangs {
    by_name: OrdMap<Text, Gang>,
    /// Those that have all their asks, and have not been whole.
    contenders: OrdMap<Seniority, Text>,
}

#[derive(Clone, Default)]
struct Gang {
    size: usize,
    /// The largest first, since they are the hardest to fit into what others leave.
    asks: OrdMap<(Reverse<Resources>, Rank), AllocationKey>,
    lanes: OrdMap<LaneKey, usize>,
    /// The sum of its asks behind each gate.
    wanted: OrdMap<Arc<Gate>, Resources>,
    /// Its members that are placed, or have claimed a node.
    holdings: usize,
    stage: Stage,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    /// Some of its asks have not come.
    #[default]
    Forming,
    Contending(Seniority),
    /// For good: members that end do not undo this, and further ones are ordinary asks.
    Whole,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Seniority {
    /// It holds room. The first to have taken any comes first.
    Gathering {
        since: u64,
    },
    Waiting {
        clout: Reverse<i32>,
        rank: Rank,
    },
}

impl Gangs {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty() && self.contenders.is_empty()
    }

    /// The lane's gang, unless that has been whole.
    fn of(&self, lane: &LaneKey) -> Option<&Gang> {
        self.by_name.get(lane.gang.as_ref()?).filter(|gang| gang.stage != Stage::Whole)
    }
}

impl Gang {
    fn missing(&self) -> usize {
        self.size.saturating_sub(self.holdings)
    }

    /// Of its asks behind the gate, as large a part as it needs of all of them.
    fn needs(&self, gate: &Gate) -> Resources {
        let (part, whole) = (self.missing().min(self.asks.len()) as i128, self.asks.len() as i128);
        let wanted = self.wanted.get(gate).into_iter().flat_map(Resources::iter);
        let share = |amount: i128| narrow(amount.saturating_mul(part) / whole.max(1));
        wanted.map(|(resource, amount)| (resource.clone(), share(amount))).collect()
    }
}

impl Engine {
    /// Adds a record to its gang, or with `joins` false takes it out.
    pub(super) fn tie(&mut self, record: &Record, joins: bool) {
        let (Some(tie), Some(owner)) = (&record.allocation.gang, self.owner(&record.allocation))
        else {
            return;
        };
        let (lane, (_, rank)) = record.filing(owner);
        let (gang, size) =
            (self.gangs.by_name.entry(tie.name.clone()).or_default(), &lane.need.resources);
        gang.size = if joins { tie.size as usize } else { gang.size };
        match (&record.spot, joins) {
            (Spot::Pending, true) => {
                gang.asks.insert((Reverse(size.clone()), rank), record.allocation.key.clone());
                *gang.wanted.entry(lane.gate.clone()).or_default() += size;
                count_in(&mut gang.lanes, lane);
            }
            (Spot::Pending, false) => {
                gang.asks.remove(&(Reverse(size.clone()), rank));
                let left = gang.wanted.remove(&lane.gate).unwrap_or_default().minus(size);
                gang.wanted.extend((!left.is_zero()).then(|| (lane.gate.clone(), left)));
                count_out(&mut gang.lanes, &lane);
            }
            (_, true) => gang.holdings += 1,
            (_, false) => gang.holdings -= 1,
        }
        self.touched.gangs.insert(tie.name.clone());
    }

    pub(super) fn update_gang(&mut self, name: &Text) {
        let arrival = self.next_arrival();
        let Gangs { by_name, contenders } = &mut self.gangs;
        let Some(gang) = by_name.get_mut(name) else { return };
        let first = gang.asks.get_min().map(|((_, rank), _)| *rank);
        let clout = Reverse(gang.lanes.get_min().map_or(0, |(lane, _)| lane.need.clout));
        let stage = match (gang.stage, first) {
            (Stage::Whole, _) => Stage::Whole,
            _ if gang.missing() == 0 => Stage::Whole,
            (Stage::Contending(Seniority::Gathering { .. }), _) if gang.holdings > 0 => gang.stage,
            _ if gang.holdings > 0 => Stage::Contending(Seniority::Gathering { since: arrival }),
            (_, Some(rank)) if gang.asks.len() >= gang.size => {
                Stage::Contending(Seniority::Waiting { clout, rank })
            }
            _ => Stage::Forming,
        };
        let was = std::mem::replace(&mut gang.stage, stage);
        if was != stage {
            if let Stage::Contending(seniority) = was {
                contenders.remove(&seniority);
            }
            if let Stage::Contending(seniority) = stage {
                contenders.insert(seniority, name.clone());
            }
            if stage != Stage::Forming {
                self.backlog.wake(gang.lanes.keys().cloned().collect());
            }
        }
        if gang.holdings == 0 && gang.asks.is_empty() {
            by_name.remove(name);
        }
    }

    /// Nothing is tried or reported for a gang that is still forming.
    pub(super) fn awaits_members(&self, lane: &LaneKey) -> bool {
        self.gangs.of(lane).is_some_and(|gang| gang.stage == Stage::Forming)
    }

    /// What the lane's gang has yet to get under the lane's limits. For any other lane, one ask.
    pub(super) fn remainder(&self, lane: &LaneKey) -> Resources {
        self.gangs.of(lane).map_or_else(|| lane.need.resources.clone(), |it| it.needs(&lane.gate))
    }

    /// How many more members the lane's gang needs, and the asks that it has for that.
    pub(super) fn unplaced_members(
        &self,
        lane: &LaneKey,
    ) -> Option<(usize, impl ExactSizeIterator<Item = &AllocationKey>)> {
        self.gangs.of(lane).map(|gang| (gang.missing(), gang.asks.values()))
    }

    /// A gang that holds nothing takes nothing until its limits have headroom for all of it.
    pub(super) fn limit_on_gang(&self, lane: &LaneKey) -> Option<(Account, PendingReason)> {
        let gang = self.gangs.of(lane).filter(|gang| gang.holdings == 0)?;
        gang.wanted.keys().find_map(|gate| {
            let needs = gang.needs(gate);
            let (account, shortage) =
                self.accounts.shortages(gate, &needs, Counting::Kept).next()?;
            let shortage = match shortage {
                PendingReason::Quota { queue, holder, resource, max, .. } => PendingReason::Gang {
                    queue,
                    holder,
                    size: narrow(needs.get(&resource)),
                    resource,
                    max,
                },
                other => other,
            };
            Some((account.clone(), shortage))
        })
    }

    /// Has the lane's gang placed whole, or its lane wait. Returns false if the lane is to be tried ask by ask.
    pub(super) fn try_gang(
        &mut self,
        lane: &LaneKey,
        fit: &mut impl Fit,
        replies: &mut Vec<Reply>,
    ) -> bool {
        let Some(gang) = self.gangs.of(lane) else { return false };
        if gang.holdings > 0 && self.may_gather(lane, fit) {
            return false;
        }
        if let Some((fork, placements)) = self.with_whole(gang, fit) {
            *self = fork;
            replies.extend(placements);
        } else if gang.holdings == 0 && self.may_gather(lane, fit) {
            return false;
        } else {
            self.unreserve(lane);
            self.backlog.set_status(lane, Status::Reporting, None);
        }
        true
    }

    /// Whether the lane may take room for one ask at a time, by placement, reservation or preemption.
    pub(super) fn may_gather(&self, lane: &LaneKey, fit: &mut impl Fit) -> bool {
        let Some(gang) = self.gangs.of(lane) else { return true };
        let Stage::Contending(seniority) = gang.stage else { return false };
        let seniors = self.gangs.contenders.range(..seniority);
        let mut seniors = seniors.filter_map(|(_, name)| self.gangs.by_name.get(name));
        !seniors.any(|senior| {
            let is_held_back =
                senior.lanes.keys().take(1).any(|it| self.limit_on_gang(it).is_some());
            let mut pairs = senior
                .lanes
                .keys()
                .flat_map(|theirs| gang.lanes.keys().map(move |ours| (theirs, ours)));
            !is_held_back
                && pairs.any(|(theirs, ours)| self.nodes.are_rivals(&theirs.need, &ours.need, fit))
        })
    }

    /// The engine with enough of the gang's asks placed, if they all fit.
    fn with_whole(&self, gang: &Gang, fit: &mut impl Fit) -> Option<(Self, Vec<Reply>)> {
        let mut may_skip = gang.asks.len().checked_sub(gang.missing())?;
        let (mut fork, mut replies) = (self.clone(), Vec::new());
        let mut fit = Supposing { fit, placed: Vec::new() };
        let mut searches = BTreeMap::new();
        for key in gang.asks.values() {
            let record = fork.allocations.get(key)?;
            let (lane, _) = record.filing(fork.owner(&record.allocation)?);
            let search = searches
                .entry(lane.need.clone())
                .or_insert_with(|| self.backlog.search_for(&lane.need).unwrap_or_default());
            let has_headroom = fork
                .accounts
                .shortages(&lane.gate, &lane.need.resources, Counting::Kept)
                .next()
                .is_none();
            let found = fork.nodes.find(&lane.need, search, &mut fit).or_else(|| {
                // An earlier member may have opened a node that refused, by affinity or spread.
                *search = Search::default();
                (!fit.placed.is_empty()).then(|| fork.nodes.find(&lane.need, search, &mut fit))?
            });
            let Some(node) = found.filter(|_| has_headroom) else {
                may_skip = may_skip.checked_sub(1)?;
                continue;
            };
            fork.relieve(&lane);
            fork.place(key, node.clone(), &mut replies);
            fork.settle();
            fit.placed.push(DryRunChange::Placed { key: key.clone(), node });
            if fit.placed.len() == gang.missing() {
                break;
            }
        }
        Some((fork, replies))
    }
}

/// Counts the members that a trial has placed so far, of which the shim knows nothing.
struct Supposing<'a, F> {
    fit: &'a mut F,
    placed: Vec<DryRunChange>,
}

impl<F: Fit> Fit for Supposing<'_, F> {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        _: &[DryRunChange],
    ) -> Vec<NodeName> {
        self.fit.admitting(class, nodes, &self.placed)
    }
}
