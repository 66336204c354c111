//! The preemptions under way, and the nominations that are to be looked at again.

use im::{OrdMap, OrdSet};

use crate::engine::ledger::AllocationState::{Nominated, Placed};
use crate::engine::ledger::{Ledger, PlacedState, Record};
use crate::model::NodeName;
use crate::si::AllocationKey;
use crate::sign::Sign;

#[derive(Clone, Default)]
pub struct Preemptions {
    nominated: OrdMap<AllocationKey, NodeName>,
    /// The victims that are still waited for.
    preempted: OrdSet<AllocationKey>,
    /// The next search for victims starts here.
    last_node: NodeName,
    to_check: OrdMap<AllocationKey, Check>,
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
        self.nominated.is_empty() && self.preempted.is_empty()
    }

    pub fn nominated(&self) -> &OrdMap<AllocationKey, NodeName> {
        &self.nominated
    }

    pub fn preempted(&self) -> &OrdSet<AllocationKey> {
        &self.preempted
    }

    pub fn last_node(&self) -> &NodeName {
        &self.last_node
    }

    pub fn needs_checking(&self) -> bool {
        !self.to_check.is_empty()
    }

    pub fn count(&mut self, record: &Record, sign: Sign) {
        match &record.state {
            Nominated(node) => sign.put(&mut self.nominated, record.key(), node),
            Placed(_, PlacedState::Preempted(..)) => sign.insert(&mut self.preempted, record.key()),
            _ => {}
        }
    }

    pub fn note_nomination(&mut self, ask: AllocationKey, node: NodeName) {
        self.to_check.insert(ask, Check::InAnyCase);
        self.last_node = node;
    }

    /// Returns how many there are.
    pub fn check_all(&mut self) -> usize {
        self.to_check = self.nominated.keys().map(|ask| (ask.clone(), Check::InAnyCase)).collect();
        self.to_check.len()
    }

    /// The record has left its node, or is no longer expected to.
    pub fn check_after(&mut self, record: &Record, has_left: bool, ledger: &Ledger) {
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
        None
    }
}
