//! How many members each gang has and lacks, and which gang is senior to which.

use std::cmp::Reverse;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::class::{AskClass, AskRank};
use crate::engine::ledger::{AllocationState, Ledger, Limit, LimitChain, Record, Tracker};
use crate::model::{Resources, Text, narrow};
use crate::si::{AllocationKey, GangRef, PendingReason};
use crate::sign::Sign;

#[derive(Clone, Default)]
pub struct Gangs {
    by_name: OrdMap<Text, Gang>,
    /// Those that have all their asks, and have not been satisfied.
    contending: OrdMap<Seniority, Text>,
    /// Counts the gangs that have begun to hold room.
    starts: u64,
}

#[derive(Clone, Default)]
pub struct Gang {
    size: usize,
    /// The largest first, since they are the hardest to fit into what others leave.
    pub asks: OrdMap<(Reverse<Resources>, AskRank), AllocationKey>,
    pub classes: OrdMap<AskClass, usize>,
    /// The sum of its asks under each chain of limits.
    wanted: OrdMap<Arc<LimitChain>, Resources>,
    /// Its members that are placed or nominated.
    pub placed: usize,
    pub state: GangState,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum GangState {
    /// Some of its asks have not come.
    #[default]
    Incomplete,
    Contending(Seniority),
    /// For good: members that end do not undo this, and further ones are ordinary asks.
    Satisfied,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seniority {
    /// The first gang to have taken any room comes first.
    HoldsRoom {
        since: u64,
    },
    Waiting {
        effective_priority: Reverse<i32>,
        rank: AskRank,
    },
}

impl Gang {
    pub fn missing(&self) -> usize {
        self.size.saturating_sub(self.placed)
    }

    /// Of its asks under these limits, as large a part as it needs of all of them.
    pub fn needs(&self, limits: &LimitChain) -> Resources {
        let (part, whole) = (self.missing().min(self.asks.len()) as i128, self.asks.len() as i128);
        let wanted = self.wanted.get(limits).into_iter().flat_map(Resources::iter);
        let share = |amount: i128| narrow(amount.saturating_mul(part) / whole.max(1));
        wanted.map(|(resource, amount)| (resource.clone(), share(amount))).collect()
    }

    /// A gang that holds nothing takes nothing until its limits have headroom for all of it.
    pub fn limit_reached(&self, ledger: &Ledger) -> Option<(Limit, PendingReason)> {
        self.wanted.keys().filter(|_| self.placed == 0).find_map(|chain| {
            let needs = self.needs(chain);
            let (limit, reason) = ledger.refusals(chain, &needs, Tracker::taken).next()?;
            Some((limit.clone(), reason.for_gang(&needs)))
        })
    }
}

impl Gangs {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty() && self.contending.is_empty()
    }

    /// The class's gang, unless that has been satisfied.
    pub fn of(&self, class: &AskClass) -> Option<&Gang> {
        self.by_name.get(class.gang.as_ref()?).filter(|gang| gang.state != GangState::Satisfied)
    }

    pub fn senior_to(&self, seniority: Seniority) -> impl Iterator<Item = Option<&Gang>> {
        self.contending.range(..seniority).map(|(_, name)| self.by_name.get(name))
    }

    pub fn count(
        &mut self,
        GangRef { name, size }: &GangRef,
        record: &Record,
        (class, rank): &(AskClass, AskRank),
        sign: Sign,
    ) {
        let (gang, resources) =
            (self.by_name.entry(name.clone()).or_default(), &class.needs.resources);
        if sign == Sign::Added {
            gang.size = *size as usize;
        }
        if record.state != AllocationState::Pending {
            return sign.add(&mut gang.placed, &1);
        }
        sign.put(&mut gang.asks, &(Reverse(resources.clone()), *rank), record.key());
        sign.count(&mut gang.classes, class);
        let wanted = gang.wanted.entry(class.limits.clone()).or_default();
        sign.add(wanted, resources);
        if wanted.is_zero() {
            gang.wanted.remove(&class.limits);
        }
    }

    /// Moves the gang to the state that its counts call for. Returns the classes that this gives a new chance.
    pub fn update(&mut self, name: &Text) -> Option<OrdSet<AskClass>> {
        let gang = self.by_name.get_mut(name)?;
        let state = match (gang.state, gang.asks.get_min().zip(gang.classes.get_min())) {
            (GangState::Satisfied, _) => GangState::Satisfied,
            _ if gang.missing() == 0 => GangState::Satisfied,
            (GangState::Contending(Seniority::HoldsRoom { .. }), _) if gang.placed > 0 => {
                gang.state
            }
            _ if gang.placed > 0 => {
                self.starts += 1;
                GangState::Contending(Seniority::HoldsRoom { since: self.starts })
            }
            (_, Some((((_, rank), _), (class, _)))) if gang.asks.len() >= gang.size => {
                let effective_priority = Reverse(class.needs.effective_priority);
                GangState::Contending(Seniority::Waiting { effective_priority, rank: *rank })
            }
            _ => GangState::Incomplete,
        };
        let was = std::mem::replace(&mut gang.state, state);
        for (state, sign) in
            [(was, Sign::Removed), (state, Sign::Added)].into_iter().filter(|_| was != state)
        {
            if let GangState::Contending(seniority) = state {
                sign.put(&mut self.contending, &seniority, name);
            }
        }
        let woken = (was != state && state != GangState::Incomplete)
            .then(|| gang.classes.keys().cloned().collect());
        if gang.placed == 0 && gang.asks.is_empty() {
            self.by_name.remove(name);
        }
        woken
    }
}
