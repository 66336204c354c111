//! The headroom that is set aside for asks which were reported as unschedulable.
//!
//! An autoscaler buys nodes for each of them, so together they must stay within every limit.

use im::{OrdMap, OrdSet};

use super::class::{AskClass, AskRank};
use crate::engine::ledger::{Age, Ledger, Limit, LimitChain, LimitReached, Tracker};
use crate::model::Resources;
use crate::si::AllocationKey;
use crate::sign::{Sign, replace};

#[derive(Clone, Default)]
pub struct ScaleUpHeadroom {
    by_limit: OrdMap<Limit, SetAside>,
    /// Limits that may no longer have room for all that is set aside.
    to_check: OrdSet<Limit>,
}

#[derive(Clone, Default)]
struct SetAside {
    asks: OrdMap<AskRank, (AllocationKey, Resources)>,
    total: Resources,
    /// The applications that wait to start, with how many of these asks each has.
    starting: OrdMap<Age, usize>,
}

impl SetAside {
    /// With these asks counted as placed: how many applications would run, and what would be taken.
    fn usage(&self, tracker: Option<&Tracker>) -> (u64, Resources) {
        let (running, taken) = tracker.map(|it| (it.running, it.taken())).unwrap_or_default();
        (running + self.starting.len() as u64, taken.plus(&self.total))
    }

    /// The last ask in order that adds to an excess.
    fn excess_ask(&self, limit: &Limit, ledger: &Ledger) -> Option<&AllocationKey> {
        let (running, taken) = self.usage(ledger.tracker(limit));
        let (mut asks, mut maxima) = (self.asks.iter().rev(), limit.max.resources.iter());
        let exceeded = maxima.find(|(it, max)| self.total.get(it) > 0 && taken.get(it) > **max);
        let (_, (key, _)) = if let Some((resource, _)) = exceeded {
            asks.find(|(_, (_, request))| request.get(resource) > 0)?
        } else {
            let are_too_many = limit.max.applications.is_some_and(|max| running > max);
            let (youngest, _) = self.starting.get_max().filter(|_| are_too_many)?;
            asks.find(|(rank, _)| rank.application == *youngest)?
        };
        Some(key)
    }
}

impl ScaleUpHeadroom {
    pub fn is_empty(&self) -> bool {
        self.by_limit.is_empty() && self.to_check.is_empty()
    }

    pub fn needs_checking(&self) -> bool {
        !self.to_check.is_empty()
    }

    /// The lowest limit that has no headroom for one more ask, beyond what is set aside.
    pub fn limit_reached(
        &self,
        class: &AskClass,
        rank: AskRank,
        ledger: &Ledger,
    ) -> Option<LimitReached> {
        let nothing = SetAside::default();
        class.chain.limits.iter().find_map(|limit| {
            let set_aside = self.by_limit.get(limit).unwrap_or(&nothing);
            let (running, taken) = set_aside.usage(ledger.tracker(limit));
            let others = running - u64::from(set_aside.starting.contains_key(&rank.application));
            let running = class.chain.waits_to_start.then_some(others);
            let reason = limit.refusal(&class.needs.resources, running, &taken)?;
            let first =
                set_aside.asks.get_min().and_then(|(_, (ask, _))| ledger.allocations().get(ask));
            let reason = first.map_or(reason, |ask| limit.set_aside_for(ask.allocation.pod()));
            Some((limit.clone(), reason))
        })
    }

    /// Sets headroom aside for the ask of this rank or, with `None`, gives it back.
    pub fn count(&mut self, class: &AskClass, rank: AskRank, ask: Option<&AllocationKey>) {
        let sign = if ask.is_some() { Sign::Added } else { Sign::Removed };
        let size = &class.needs.resources;
        for limit in &class.chain.limits {
            let set_aside = self.by_limit.entry(limit.clone()).or_default();
            replace(&mut set_aside.asks, &rank, ask.map(|ask| (ask.clone(), size.clone())));
            sign.add(&mut set_aside.total, size);
            if class.chain.waits_to_start {
                sign.count(&mut set_aside.starting, &rank.application);
            }
            if set_aside.asks.is_empty() {
                self.by_limit.remove(limit);
            }
        }
    }

    /// More may be in use under these limits than before.
    pub fn note_usage(&mut self, chain: &LimitChain, ledger: &Ledger) {
        for limit in &chain.limits {
            if self.by_limit.get(limit).is_some_and(|it| it.excess_ask(limit, ledger).is_some()) {
                self.to_check.insert(limit.clone());
            }
        }
    }

    /// An ask that the first limit to be checked no longer has room for. If there is none, that limit is done.
    pub fn next_excess_ask(&mut self, ledger: &Ledger) -> Option<AllocationKey> {
        let limit = self.to_check.get_min()?;
        let ask = self.by_limit.get(limit).and_then(|it| it.excess_ask(limit, ledger)).cloned();
        if ask.is_none() {
            self.to_check.remove_min();
        }
        ask
    }
}
