//! Who goes first: queues by priority and share, and applications by priority and then age or share.
//!
//! Only what has a ready lane is in an order, so the next ask is found in one walk down from the root. A placement
//! moves one application and its queues.

use std::cmp::Reverse;

use im::{OrdMap, OrdSet};
use smallvec::SmallVec;

use super::Engine;
use super::config::policy::{ApplicationOrder, Properties};
use super::lane::{Age, LaneKey};
use super::queues::{Queue, Queues};
use crate::model::{Amount, ApplicationId, QueuePath, ResourceName, Resources};

/// A ratio that is not negative. Such floats are ordered as their bits are.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Share(u64);

impl Share {
    /// Any use of what there is none of counts as all of it.
    pub fn of(used: Amount, whole: Amount) -> Self {
        Self(if whole > 0 { used.max(0) as f64 / whole as f64 } else { 1.0 }.to_bits())
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ApplicationRank {
    priority_before: Reverse<i32>,
    /// The largest first. Empty in a FIFO queue.
    shares: SmallVec<[Share; 3]>,
    priority_after: Reverse<i32>,
    age: Age,
}

impl ApplicationRank {
    pub fn of_newcomer(age: Age) -> Self {
        Self { age, ..Self::default() }
    }

    pub fn age(&self) -> Age {
        self.age
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct QueueRank {
    priority_before: Reverse<i32>,
    share: Share,
    priority_after: Reverse<i32>,
    pending: Reverse<Resources>,
    path: QueuePath,
}

/// A queue's part in the orders.
#[derive(Clone, Default)]
pub(super) struct QueueSortState {
    /// Of its own applications' pending asks.
    pub asks: OrdMap<i32, usize>,
    /// What its children show it.
    child_priorities: OrdSet<(i32, QueuePath)>,
    /// What it shows its parent, if anything in it is pending.
    pub priority: Option<i32>,
    ready_children: OrdSet<QueueRank>,
    /// As it stands among its parent's ready children.
    rank: Option<QueueRank>,
}

/// What becomes of a priority on its way up through queues.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lift {
    By(i64),
    To(i32),
}

impl Lift {
    pub const NONE: Self = Self::By(0);

    /// A queue that does not sort by priority hides the priorities in it, too.
    pub fn to_root(queues: &Queues, leaf: &QueuePath) -> Self {
        let lineage: Vec<_> =
            queues.lineage(leaf).map(|(_, queue)| &queue.policy.conduct).collect();
        lineage.into_iter().rev().fold(Self::NONE, |lift, conduct| match conduct.priority_first {
            true => lift.after(conduct),
            false => Self::To(lift.after(conduct).apply(0)),
        })
    }

    /// This lift, for priorities that first pass through one more queue.
    pub fn after(self, below: &Properties) -> Self {
        match self {
            Self::By(_) if below.is_priority_fence => Self::To(self.apply(below.priority_offset)),
            Self::By(offset) => Self::By(offset + i64::from(below.priority_offset)),
            Self::To(_) => self,
        }
    }

    pub fn apply(self, priority: i32) -> i32 {
        match self {
            Self::By(offset) => {
                (i64::from(priority) + offset).clamp(i32::MIN.into(), i32::MAX.into()) as i32
            }
            Self::To(priority) => priority,
        }
    }
}

impl Engine {
    pub(super) fn first_ready_lane(&self) -> Option<LaneKey> {
        let mut path = self.queues.root()?;
        loop {
            // A reload can give children to a leaf that has applications.
            if let Some(lane) = self.backlog.first_ready_in(path) {
                return Some(lane.clone());
            }
            path = &self.queues.get(path)?.standing.ready_children.get_min()?.path;
        }
    }

    pub(super) fn rerank_application(&mut self, id: &ApplicationId) {
        let Some(record) = self.applications.get_mut(id) else { return };
        let Some((priority, _)) = record.priorities.get_max() else { return };
        let Some(Queue { policy, .. }) = self.queues.get(&record.gate.queue) else { return };
        let mut rank = ApplicationRank::of_newcomer(record.rank.age);
        if policy.conduct.priority_first {
            rank.priority_before = Reverse(*priority);
        }
        if policy.conduct.application_order == ApplicationOrder::Fair {
            let share = |(resource, used)| {
                Share::of(used, policy.guaranteed.get(resource).map_or(1, |whole| 1.max(*whole)))
            };
            rank.shares = record.allocated.iter().map(share).collect();
            rank.shares.sort_by_key(|share| Reverse(*share));
            rank.priority_after = Reverse(*priority);
        }
        if rank != record.rank {
            for lane in record.lanes.keys() {
                self.backlog.edit(lane, |lane| lane.rerank(&record.rank, rank.clone()));
            }
            record.rank = rank;
        }
    }

    /// Moves the leaf and each queue above it to its place among its siblings.
    pub(super) fn rerank_queues(&mut self, leaf: &QueuePath) {
        let mut next = Some(leaf.clone());
        while let Some(path) = next {
            let Some(queue) = self.queues.get(&path) else { return };
            let QueueSortState { asks, child_priorities, ready_children, .. } = &queue.standing;
            let highest = (asks.get_max().map(|(priority, _)| *priority))
                .max(child_priorities.get_max().map(|(priority, _)| *priority));
            let priority = highest.map(|it| Lift::NONE.after(&queue.policy.conduct).apply(it));
            let is_ready =
                !ready_children.is_empty() || self.backlog.first_ready_in(&path).is_some();
            let rank = priority.filter(|_| is_ready).and_then(|it| self.rank(&path, queue, it));
            next = queue.parent.clone();
            if (priority, &rank) != (queue.standing.priority, &queue.standing.rank) {
                self.move_queue(&path, next.as_ref(), priority, rank);
            }
        }
    }

    fn move_queue(
        &mut self,
        path: &QueuePath,
        parent: Option<&QueuePath>,
        priority: Option<i32>,
        rank: Option<QueueRank>,
    ) {
        let Some(Queue { standing, .. }) = self.queues.get_mut(path) else { return };
        let old_priority = std::mem::replace(&mut standing.priority, priority);
        let old_rank = std::mem::replace(&mut standing.rank, rank.clone());
        let Some(Queue { standing, .. }) = parent.and_then(|it| self.queues.get_mut(it)) else {
            return;
        };
        if old_priority != priority {
            old_priority.and_then(|old| standing.child_priorities.remove(&(old, path.clone())));
            standing.child_priorities.extend(priority.map(|priority| (priority, path.clone())));
        }
        old_rank.and_then(|old| standing.ready_children.remove(&old));
        standing.ready_children.extend(rank);
    }

    /// The root has none.
    fn rank(&self, path: &QueuePath, queue: &Queue, priority: i32) -> Option<QueueRank> {
        let parent = self.queues.get(queue.parent.as_ref()?)?;
        let whole = |resource: &ResourceName| {
            let mut maxima = (self.queues.lineage(path))
                .filter_map(|(_, queue)| queue.policy.ceiling.resources.get(resource));
            let configured = queue.policy.guaranteed.get(resource).or_else(|| maxima.next());
            configured.copied().unwrap_or_else(|| self.nodes.capacity().get(resource))
        };
        let mut used = queue.allocated.clone();
        used += &queue.kept;
        let shares = used.iter().map(|(resource, used)| Share::of(used, whole(resource)));
        Some(QueueRank {
            priority_before: Reverse(if parent.policy.conduct.priority_first {
                priority
            } else {
                0
            }),
            share: shares.max().unwrap_or_default(),
            priority_after: Reverse(priority),
            pending: Reverse(queue.pending.clone()),
            path: path.clone(),
        })
    }
}
