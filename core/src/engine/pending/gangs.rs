//! The gangs that have not started: how many members each has, and what it still needs.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::class::{AskClass, AskRank};
use super::reservations::Demand;
use crate::bug::{Checked, OrBug};
use crate::engine::ledger::{Age, AllocationState, Limit, LimitChain, Record};
use crate::model::{Amount, NodeName, ResourceName, Resources, Text, narrow};
use crate::si::{AllocationKey, GangRef};
use crate::sign::{Sign, edit, never};

/// A move changes what others reserve, and can so undo its own plan. That must not go on for ever.
const MOST_MOVES: usize = 4;

#[derive(Clone, Default)]
pub struct Gangs {
    by_name: OrdMap<Text, Gang>,
    /// Those that have both members on nodes and asks.
    partial: OrdSet<Text>,
    /// How often each has moved since a pod last ended, or a node changed.
    moves: OrdMap<Text, usize>,
}

#[derive(Clone, Default)]
pub struct Gang {
    size: usize,
    /// The largest first, since they are the hardest to fit into what others leave.
    pub asks: OrdMap<(Reverse<Resources>, AskRank), AllocationKey>,
    pub classes: OrdMap<AskClass, usize>,
    /// The sum of its asks under each chain of limits.
    wanted: OrdMap<Arc<LimitChain>, Resources>,
    /// Its applications that wait to start, with how many asks each has.
    starting: OrdMap<(Arc<LimitChain>, Age), usize>,
    /// Its members that are on a node.
    pub placed: OrdMap<AllocationKey, Arc<Record>>,
    pub nominated: usize,
    pub state: GangState,
    /// It was tried and got no nodes reserved, so it has no claim to the room of its members either.
    pub gives_way: bool,
    /// It has given up its members' room for a plan, which counted on the reservations that it passed with them.
    pub has_moved: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum GangState {
    /// Some of its asks have not come.
    #[default]
    Incomplete,
    Contending,
    /// Members that end do not undo this, and its remaining asks are ordinary ones.
    Satisfied,
}

impl Gang {
    pub fn missing(&self) -> usize {
        self.size.saturating_sub(self.placed.len() + self.nominated)
    }

    /// How many of its asks it can do without.
    pub fn spare(&self) -> usize {
        self.asks.len().saturating_sub(self.missing())
    }

    /// The class that stands for it in the order.
    pub fn first_class(&self) -> Option<&AskClass> {
        self.classes.get_min().map(|(class, _)| class)
    }

    pub fn limits(&self) -> BTreeSet<&Limit> {
        self.wanted.keys().flat_map(|chain| &chain.limits).collect()
    }

    /// What it still needs under each of its limits, from the leaves up.
    pub fn demands(&self) -> Vec<(&Limit, Demand)> {
        let demand = |limit| {
            let starting = self.starting.keys().filter(|(chain, _)| chain.limits.contains(limit));
            let applications = starting.take(if self.spare() > 0 { 1 } else { usize::MAX }).count();
            let resources = self.least(|chain| chain.limits.contains(limit));
            (limit, Demand { resources, applications: applications as u64 })
        };
        let mut demands = Vec::from_iter(self.limits().into_iter().map(demand));
        demands.sort_by_key(|(limit, _)| Reverse(limit.queue.as_str().len()));
        demands
    }

    /// The least of each resource that any choice of the missing members needs under the chains that `count`.
    pub fn least(&self, counts: impl Fn(&LimitChain) -> bool) -> Resources {
        let mut total = Resources::default();
        self.wanted.iter().filter(|(chain, _)| counts(chain)).for_each(|(_, sum)| total += sum);
        if self.spare() == 0 {
            return total;
        }
        let largest = |resource: &ResourceName| -> Amount {
            let classes = self.classes.iter().filter(|(class, _)| counts(&class.chain));
            let mut sizes =
                Vec::from_iter(classes.map(|(it, n)| (it.needs.resources.get(resource), *n)));
            sizes.sort_by_key(|size| Reverse(*size));
            let each = sizes.into_iter().flat_map(|(size, count)| std::iter::repeat_n(size, count));
            each.take(self.spare()).sum()
        };
        total.iter().map(|(it, sum)| (it.clone(), narrow(sum - largest(it)))).collect()
    }
}

impl Gangs {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty() && self.partial.is_empty()
    }

    /// Unless it has been satisfied.
    pub fn named(&self, name: &Text) -> Option<&Gang> {
        self.by_name.get(name).filter(|gang| gang.state != GangState::Satisfied)
    }

    pub fn of(&self, class: &AskClass) -> Option<&Gang> {
        self.named(class.gang.as_ref()?)
    }

    /// The gangs that hold room for some members, and wait for the others. None of those members is running.
    pub fn partial(&self) -> impl Iterator<Item = (&Text, &Gang)> {
        self.partial.iter().filter_map(|name| Some((name, self.named(name)?)))
    }

    pub fn is_partial(&self, name: &Text) -> bool {
        self.partial.contains(name)
    }

    pub fn nodes_of(&self, name: &Text) -> impl Iterator<Item = &NodeName> + use<'_> {
        self.by_name
            .get(name)
            .into_iter()
            .flat_map(|it| it.placed.values())
            .filter_map(|it| it.node())
    }

    pub fn may_move(&self, class: &AskClass) -> bool {
        class
            .gang
            .as_ref()
            .and_then(|it| self.moves.get(it))
            .is_none_or(|moves| *moves < MOST_MOVES)
    }

    pub fn forget_moves(&mut self) {
        if !self.moves.is_empty() {
            self.moves.clear();
        }
    }

    pub fn note_move(&mut self, name: &Text) {
        Sign::Added.count(&mut self.moves, name);
        self.by_name.get_mut(name).into_iter().for_each(|gang| gang.has_moved = true);
    }

    pub fn set_gives_way(&mut self, name: &Text, gives_way: bool) {
        self.by_name.get_mut(name).into_iter().for_each(|gang| gang.gives_way = gives_way);
    }

    /// A new ask says that its gang has not started after all, since the shim lost a member first.
    pub fn reopen(&mut self, name: &Text) {
        let is_member =
            |it: &Arc<Record>| it.allocation.member_of.as_ref().is_some_and(|it| it.name == *name);
        if let Some(gang) = self.by_name.get_mut(name)
            && gang.state == GangState::Satisfied
            && gang.placed.len() < gang.size
            && gang.placed.values().all(is_member)
        {
            gang.state = GangState::Incomplete;
        }
    }

    pub fn count(&mut self, of: &GangRef, record: &Arc<Record>, sign: Sign) -> Checked {
        edit(&mut self.by_name, &of.name, never, |gang| {
            if sign == Sign::Added {
                gang.size = of.size as usize;
            }
            if record.holds_a_slot() {
                sign.put(&mut gang.placed, record.key(), record);
            } else if let AllocationState::Nominated(_) = record.state {
                sign.add(&mut gang.nominated, &1);
            } else if record.state == AllocationState::Pending {
                let (class, rank) = AskClass::of(record).or_bug()?;
                let size = &record.allocation.resources;
                sign.put(&mut gang.asks, &(Reverse(size.clone()), rank), record.key());
                sign.count(&mut gang.classes, &class);
                edit(&mut gang.wanted, &class.chain, Resources::is_zero, |sum| sign.add(sum, size));
                if class.chain.waits_to_start {
                    sign.count(&mut gang.starting, &(class.chain, rank.application));
                }
            }
            Ok(())
        })
    }

    /// Moves the gang to the state that its counts call for. Returns the classes that this gives a new chance.
    pub fn update(&mut self, name: &Text) -> Option<OrdSet<AskClass>> {
        use GangState::{Contending, Incomplete, Satisfied};
        let gang = self.by_name.get_mut(name)?;
        let was = gang.state;
        gang.state = match was {
            _ if was == Satisfied || gang.placed.len() >= gang.size => Satisfied,
            _ if gang.asks.len() >= gang.missing() => Contending,
            _ => Incomplete,
        };
        let is_partial =
            gang.state != Satisfied && !gang.placed.is_empty() && !gang.asks.is_empty();
        (if is_partial { Sign::Added } else { Sign::Removed }).insert(&mut self.partial, name);
        let wakes = gang.state != was && gang.state != Incomplete;
        let woken = wakes.then(|| gang.classes.keys().cloned().collect());
        if gang.placed.is_empty() && gang.nominated == 0 && gang.asks.is_empty() {
            self.by_name.remove(name);
            self.moves.remove(name);
        }
        woken
    }
}
