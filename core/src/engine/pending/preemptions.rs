//! The preemptions under way, and the nominations that are to be looked at again.

use im::{OrdMap, OrdSet};

use super::class::{AskClass, Requirements};
use crate::engine::ledger::AllocationState::{Nominated, Placed};
use crate::engine::ledger::{Ledger, Limit, PlacedState, Record};
use crate::model::NodeName;
use crate::si::AllocationKey;
use crate::sign::Sign;

const MANY_NOMINATED: usize = 512;
const MOST_IN_VAIN: usize = 16;

#[derive(Clone, Default)]
pub struct Preemptions {
    nominated: OrdMap<AllocationKey, NodeName>,
    /// The victims that are still waited for.
    preempted: OrdSet<AllocationKey>,
    /// The next search for victims starts here.
    last_node: NodeName,
    to_check: OrdMap<AllocationKey, Check>,
    /// The nominated asks that lack headroom under a limit. It may come from the victim of another, on any node.
    short_of: OrdMap<Limit, OrdSet<AllocationKey>>,
    /// Those of these limits that may have headroom by now.
    freed: OrdSet<Limit>,
    /// The latest searches that have failed since anything changed, each with its ask's priority.
    in_vain: Vec<(AskClass, i32)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// Another's victim has left its node, which can do it no harm.
    IfItHasRoom,
    /// It may fit by now, or never.
    InAnyCase,
}

impl Preemptions {
    pub fn is_empty(&self) -> bool {
        self.nominated.is_empty() && self.preempted.is_empty() && self.short_of.is_empty()
    }

    pub fn nominated(&self) -> &OrdMap<AllocationKey, NodeName> {
        &self.nominated
    }

    /// An ask whose filters look at other pods has to assume them all, so it does not search meanwhile.
    pub fn are_many(&self) -> bool {
        self.nominated.len() >= MANY_NOMINATED
    }

    pub fn preempted(&self) -> &OrdSet<AllocationKey> {
        &self.preempted
    }

    pub fn last_node(&self) -> &NodeName {
        &self.last_node
    }

    pub fn needs_checking(&self) -> bool {
        !self.to_check.is_empty() || !self.freed.is_empty()
    }

    pub fn count(&mut self, record: &Record, sign: Sign) {
        match &record.state {
            Nominated(node) => {
                sign.put(&mut self.nominated, record.key(), node);
                for limit in limits_of(record).filter(|_| sign == Sign::Removed) {
                    sign.link(&mut self.short_of, limit, record.key());
                }
            }
            Placed(_, PlacedState::Preempted(..)) => sign.insert(&mut self.preempted, record.key()),
            _ => {}
        }
    }

    pub fn note_nomination(&mut self, ask: AllocationKey, node: NodeName) {
        self.to_check.insert(ask, Check::InAnyCase);
        self.last_node = node;
    }

    /// Whether a search has just failed for an ask that was no larger, and had no less of a right.
    pub fn is_in_vain(&self, class: &AskClass, priority: i32) -> bool {
        let rest = |it: &AskClass| {
            let Requirements { class, required_node, tolerates_drain, resources, .. } =
                it.needs.as_ref();
            let names = Vec::from_iter(resources.iter().map(|(name, _)| name.clone()));
            (
                *class,
                required_node.clone(),
                *tolerates_drain,
                names,
                it.chain.clone(),
                it.joins.clone(),
            )
        };
        self.in_vain.iter().any(|(other, theirs)| {
            priority <= *theirs
                && other.needs.resources.fits_in(&class.needs.resources)
                && rest(other) == rest(class)
        })
    }

    pub fn note_in_vain(&mut self, class: AskClass, priority: i32) {
        self.in_vain.truncate(MOST_IN_VAIN - 1);
        self.in_vain.insert(0, (class, priority));
    }

    pub fn note_change(&mut self) {
        self.in_vain.clear();
    }

    pub fn note_shortage(&mut self, ask: &AllocationKey, limit: &Limit) {
        Sign::Added.link(&mut self.short_of, limit, ask);
    }

    /// Returns how many there are.
    pub fn check_all(&mut self) -> usize {
        self.to_check = self.nominated.keys().map(|ask| (ask.clone(), Check::InAnyCase)).collect();
        self.to_check.len()
    }

    /// The record has left its node, or is no longer expected to.
    pub fn check_after(&mut self, record: &Record, has_left: bool, ledger: &Ledger) {
        self.freed.extend(limits_of(record).filter(|it| self.short_of.contains_key(*it)).cloned());
        let mut is_harmless = false;
        if let Placed(_, PlacedState::Preempted(_, preemptor)) = &record.state {
            self.to_check.extend(preemptor.clone().map(|ask| (ask, Check::InAnyCase)));
            is_harmless = has_left;
        }
        let node = record.node().filter(|_| !self.nominated.is_empty());
        for ask in node
            .and_then(|it| ledger.nodes().get(it))
            .into_iter()
            .flat_map(|it| it.nominated.keys())
        {
            let check = self.to_check.entry(ask.clone()).or_insert(Check::IfItHasRoom);
            if !is_harmless {
                *check = Check::InAnyCase;
            }
        }
    }

    pub fn next_to_check(&mut self, ledger: &Ledger) -> Option<AllocationKey> {
        let has_room = |ask: &AllocationKey, node: &NodeName| {
            let found = ledger.allocations().get(ask).zip(ledger.nodes().get(node));
            found.is_some_and(|(ask, node)| ask.allocation.resources.fits_in(&node.available()))
        };
        while let Some((ask, check)) = self.to_check.get_min().cloned() {
            self.to_check.remove(&ask);
            if self
                .nominated
                .get(&ask)
                .is_some_and(|it| check == Check::InAnyCase || has_room(&ask, it))
            {
                return Some(ask);
            }
        }
        while let Some(limit) = self.freed.get_min() {
            let first =
                self.short_of.get(limit).and_then(|asks| ledger.allocations().get(asks.get_min()?));
            let used = ledger.tracker(limit).map(|it| it.allocated.clone()).unwrap_or_default();
            if let Some(ask) =
                first.filter(|it| limit.refusal(&it.allocation.resources, None, &used).is_none())
            {
                Sign::Removed.link(&mut self.short_of, limit, ask.key());
                return Some(ask.key().clone());
            }
            self.freed.remove_min();
        }
        None
    }
}

fn limits_of(record: &Record) -> impl Iterator<Item = &Limit> {
    record.owner.iter().flat_map(|it| &it.chain.limits)
}
