//! What the ledger keeps for one ask or allocation.

use std::sync::Arc;

use super::{Limit, LimitChain};
use crate::model::{ApplicationId, Instant, NodeName, Text, UnixSeconds};
use crate::si::{Allocation, AllocationKey, PodState};

/// The time of creation, and then the order of arrival.
pub type Age = (UnixSeconds, u64);

/// It never changes. A new record takes its place.
#[derive(Clone)]
pub struct Record {
    pub allocation: Arc<Allocation>,
    pub arrival: u64,
    /// When it was placed, or bound after a wait. For an ask, when its state last changed.
    pub since: Instant,
    pub state: AllocationState,
    /// `None` for a foreign allocation.
    pub owner: Option<Owner>,
    /// It may depend on its application's first pod, which was on a node when it came.
    pub follows_originator: bool,
    /// As an ask, it shares its class with those of other applications.
    pub shares_class: bool,
}

/// What a record has from its application.
#[derive(Clone)]
pub struct Owner {
    pub chain: Arc<LimitChain>,
    pub age: Age,
}

#[derive(Clone, PartialEq)]
pub enum AllocationState {
    Pending,
    /// A preemptor. The node and the quota are kept for it until its victims have gone.
    Nominated(NodeName),
    /// Its task group has a placeholder, and none has been chosen for it yet.
    ChoosingPlaceholder,
    /// It waits for the placeholder that was released for it to go.
    ReplacingPlaceholder,
    Placed(NodeName, PlacedState),
    /// It runs on a node that is not known.
    Orphan,
    /// Another scheduler's pod, which that has nominated for the node.
    ForeignNominee(NodeName),
}

#[derive(Clone, PartialEq)]
pub enum PlacedState {
    Active,
    /// Preemptors count on its room until this time. With the ask that it was preempted for.
    Preempted(Instant, Option<AllocationKey>),
    /// Preempted long ago, and still there.
    Overdue,
    /// A placeholder that was released for a real ask.
    ReplacedBy(AllocationKey),
}

impl Record {
    pub fn key(&self) -> &AllocationKey {
        &self.allocation.key
    }

    /// `None` for a foreign allocation.
    pub fn application(&self) -> Option<(&ApplicationId, &Owner)> {
        self.allocation.application.as_ref().zip(self.owner.as_ref())
    }

    pub fn is_under(&self, limit: &Limit) -> bool {
        self.owner.as_ref().is_some_and(|it| it.chain.limits.contains(limit))
    }

    /// Where it is placed.
    pub fn node(&self) -> Option<&NodeName> {
        if let AllocationState::Placed(node, _) = &self.state { Some(node) } else { None }
    }

    /// Whether it is placed, and the engine has not released it.
    pub fn is_active(&self) -> bool {
        matches!(self.state, AllocationState::Placed(_, PlacedState::Active))
    }

    /// When it was placed, by this process or an earlier one.
    pub fn placed_at(&self) -> Instant {
        self.allocation.bound_at.map_or(self.since, |bound| bound.roughly().min(self.since))
    }

    /// Until when it may run, if it has a deadline and is not leaving already.
    pub fn ends_at(&self) -> Option<Instant> {
        let deadline = self.allocation.active_deadline.filter(|_| self.holds_a_slot())?;
        Some(self.placed_at() + deadline.limit())
    }

    /// Whether it counts as allocated in its queue.
    pub fn is_allocated(&self) -> bool {
        matches!(self.state, AllocationState::Placed(..) | AllocationState::Orphan)
    }

    /// Whether it holds a place in its gang. A placeholder does until the member that replaces it has come.
    pub fn holds_a_slot(&self) -> bool {
        use PlacedState::{Active, ReplacedBy};
        matches!(self.state, AllocationState::Placed(_, Active | ReplacedBy(_)))
            && self.allocation.state != PodState::Terminating
    }

    /// Its task group, if it is a placeholder that a real ask could replace.
    pub fn replaceable_in(&self) -> Option<&Text> {
        let Allocation { is_placeholder, task_group, .. } = self.allocation.as_ref();
        (*is_placeholder && self.is_active() && !task_group.is_empty()).then_some(task_group)
    }
}
