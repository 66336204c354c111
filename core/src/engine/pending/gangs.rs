//! How many members each gang has and lacks, and which gang is senior to which.

use std::cmp::Reverse;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::class::{AskClass, AskRank};
use crate::bug::{Checked, OrBug};
use crate::engine::ledger::{AllocationState, Ledger, LimitChain, LimitReached, Record};
use crate::model::{Resources, Text, narrow};
use crate::si::{AllocationKey, GangRef};
use crate::sign::{Sign, edit};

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
    HoldsRoom(u64),
    /// By effective priority, and then by the rank of its first ask.
    Waiting(Reverse<i32>, AskRank),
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
    pub fn limit_reached(&self, ledger: &Ledger) -> Option<LimitReached> {
        self.wanted.keys().filter(|_| self.placed == 0).find_map(|chain| {
            let needs = self.needs(chain);
            let (limit, reason) = ledger.limit_reached(chain, &needs)?;
            Some((limit, reason.for_gang(&needs)))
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

    pub fn count(&mut self, of: &GangRef, record: &Record, sign: Sign) -> Checked {
        let gang = self.by_name.entry(of.name.clone()).or_default();
        if sign == Sign::Added {
            gang.size = of.size as usize;
        }
        if record.state != AllocationState::Pending {
            sign.add(&mut gang.placed, &1);
            return Ok(());
        }
        let ((class, rank), size) = (AskClass::of(record).or_bug()?, &record.allocation.resources);
        sign.put(&mut gang.asks, &(Reverse(size.clone()), rank), record.key());
        sign.count(&mut gang.classes, &class);
        edit(&mut gang.wanted, &class.chain, Resources::is_zero, |sum| sign.add(sum, size));
        Ok(())
    }

    /// Moves the gang to the state that its counts call for. Returns the classes that this gives a new chance.
    pub fn update(&mut self, name: &Text) -> Option<OrdSet<AskClass>> {
        use GangState::{Contending, Incomplete, Satisfied};
        let gang = self.by_name.get_mut(name)?;
        let was = gang.state;
        gang.state = match (was, gang.asks.get_min().zip(gang.classes.get_min())) {
            _ if was == Satisfied || gang.missing() == 0 => Satisfied,
            (Contending(Seniority::HoldsRoom(_)), _) if gang.placed > 0 => was,
            _ if gang.placed > 0 => {
                self.starts += 1;
                Contending(Seniority::HoldsRoom(self.starts))
            }
            (_, Some((((_, rank), _), (class, _)))) if gang.asks.len() >= gang.size => {
                Contending(Seniority::Waiting(Reverse(class.needs.effective_priority), *rank))
            }
            _ => Incomplete,
        };
        let has_moved = gang.state != was;
        for (state, sign) in [(was, Sign::Removed), (gang.state, Sign::Added)] {
            if has_moved && let Contending(seniority) = state {
                sign.put(&mut self.contending, &seniority, name);
            }
        }
        let wakes = has_moved && gang.state != Incomplete;
        let woken = wakes.then(|| gang.classes.keys().cloned().collect());
        if gang.placed == 0 && gang.asks.is_empty() {
            self.by_name.remove(name);
        }
        woken
    }
}
