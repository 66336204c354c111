//! How far a quota preemption has come. Its candidates are listed, then ranked, then taken, a few at a time.

use std::cmp::Reverse;

use im::{OrdMap, OrdSet, Vector};

use super::class::Share;
use crate::engine::ledger::Age;
use crate::engine::victim_cost::VictimCost;
use crate::model::{Amount, ApplicationId, QueuePath, ResourceName, Resources};
use crate::si::AllocationKey;

#[derive(Clone, Default)]
pub struct OverMax {
    pub queue: QueuePath,
    /// The leaves give in proportion to their surplus of this.
    pub measure: ResourceName,
    /// What is still to be listed.
    pub applications: Vector<OrdSet<ApplicationId>>,
    pub keys: Vector<OrdSet<AllocationKey>>,
    /// Within each leaf, the cheapest first, and then the newest.
    pub listed: OrdSet<(QueuePath, VictimCost, Reverse<Age>, AllocationKey)>,
    /// How much of `measure` the ranked candidates of each leaf have.
    pub given: OrdMap<QueuePath, Amount>,
    pub ranked: OrdSet<(VictimRank, AllocationKey)>,
    /// What each leaf would have lost so far, if the rate limit allowed any eviction.
    pub spared: OrdMap<QueuePath, Resources>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimRank {
    pub protection: VictimCost,
    /// `false` if it is terminating already.
    pub is_evicted: bool,
    /// Of its leaf's surplus, with those before it.
    pub share: Share,
    pub number: usize,
}
