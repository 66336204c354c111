//! Who goes first: queues by priority and share, and applications by priority and then age or share.
//!
//! Only what has a ready class is in an order, so the next ask is found in one walk down from the root. A placement
//! moves one application and its queues.

use std::cmp::Reverse;

use im::{OrdMap, OrdSet};

use super::backlog::Backlog;
use super::class::{ApplicationRank, AskClass, AskRank, Share, SortKey};
use super::reservations::Grant;
use crate::bug::{Checked, OrBug};
use crate::engine::config::policy::ApplicationOrder;
use crate::engine::ledger::{Ledger, Queue};
use crate::model::{ApplicationId, QueuePath, ResourceName, Resources};
use crate::sign::{Sign, edit, never};

/// A queue remembers at most this many of the reservations that have kept its asks out.
const MOST_KEPT_OUT: usize = 8;

#[derive(Clone, Default)]
pub struct Orders {
    applications: OrdMap<ApplicationId, ApplicationSortState>,
    queues: OrdMap<QueuePath, QueueSortState>,
    /// Counts the allocations that have come to a node.
    placements: u64,
}

#[derive(Clone, Default)]
struct ApplicationSortState {
    /// As the backlog has its asks.
    rank: ApplicationRank,
    /// How many of its pending asks are in each class that it shares, and have each priority.
    classes: OrdMap<AskClass, usize>,
    priorities: OrdMap<i32, usize>,
}

#[derive(Clone, Default)]
struct QueueSortState {
    /// Of its own applications' pending asks.
    priorities: OrdMap<i32, usize>,
    /// What its children show it.
    child_priorities: OrdSet<(i32, QueuePath)>,
    ready_children: OrdSet<QueueRank>,
    /// The number of the latest placement in it.
    last_served: u64,
    /// Of its own applications' asks.
    last_placed: Option<AskRank>,
    place: QueuePlace,
    /// The latest reservations that have kept its own asks out, each under the first such ask. A later ask is listed
    /// only for a later reservation.
    kept_out: OrdMap<AskRank, Grant>,
}

/// What a queue shows its parent.
#[derive(Clone, Default, PartialEq)]
struct QueuePlace {
    /// If anything in it is pending.
    priority: Option<i32>,
    /// Among its parent's ready children.
    rank: Option<QueueRank>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct QueueRank {
    priority_before: Reverse<i32>,
    share: Share,
    priority_after: Reverse<i32>,
    /// With more queues than room, many tie at a share of 0. They take turns.
    last_served: u64,
    pending: Reverse<Resources>,
    path: QueuePath,
}

/// Where a class stands among all that wait, ready or not. The least goes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PlaceInLine {
    priority: Reverse<i32>,
    is_replacement: Reverse<bool>,
    /// From the root down.
    queues: Vec<Option<QueueRank>>,
    within_leaf: SortKey,
}

/// An application's old and new rank, and the classes that it shares.
pub type Reranked = (ApplicationRank, ApplicationRank, OrdMap<AskClass, usize>);

impl Orders {
    pub fn is_empty(&self) -> bool {
        self.applications.is_empty() && self.queues.values().all(|it| it.place.priority.is_none())
    }

    pub fn priority_of(&self, queue: &QueuePath) -> Option<i32> {
        self.queues.get(queue)?.place.priority
    }

    pub fn shared_classes(&self, id: &ApplicationId) -> usize {
        self.applications.get(id).map_or(0, |it| it.classes.len())
    }

    pub fn first_ready<'a>(&self, ledger: &Ledger, backlog: &'a Backlog) -> Option<&'a AskClass> {
        let first_child =
            |path: &&QueuePath| Some(&self.queues.get(*path)?.ready_children.get_min()?.path);
        // A reload can give children to a leaf that has applications, so every level is looked at.
        let mut downwards = std::iter::successors(ledger.queues().root(), first_child);
        downwards.find_map(|path| Some(&backlog.ready().get(path)?.get_min()?.1))
    }

    pub fn place_in_line(
        &self,
        class: &AskClass,
        ledger: &Ledger,
        backlog: &Backlog,
    ) -> Option<PlaceInLine> {
        let within_leaf = backlog.first_place(class)?;
        let mut priority = within_leaf.1.priority.0;
        let ranks = ledger.queues().lineage(&class.chain.queue).map(|(path, queue)| {
            priority = queue.priority_outside(priority);
            rank(path, queue, priority, self.queues.get(path)?.last_served, ledger)
        });
        let mut queues = Vec::from_iter(ranks);
        queues.reverse();
        Some(PlaceInLine {
            priority: Reverse(class.needs.effective_priority),
            is_replacement: Reverse(class.is_replacement(ledger)),
            queues,
            within_leaf,
        })
    }

    /// Counts a pending ask. Returns its place within its queue.
    pub fn count(&mut self, id: &ApplicationId, ask: &(AskClass, AskRank), sign: Sign) -> SortKey {
        let (class, rank @ AskRank { priority: Reverse(priority), application: age, .. }) = ask;
        let leaf = &class.chain.queue;
        edit(&mut self.queues, leaf, never, |queue| sign.count(&mut queue.priorities, priority));
        edit(&mut self.applications, id, never, |application| {
            application.rank.age = *age;
            if class.application.is_none() {
                sign.count(&mut application.classes, class);
            }
            sign.count(&mut application.priorities, priority);
            (application.rank.clone(), *rank)
        })
    }

    pub fn note_placement(&mut self, leaf: &QueuePath, ask: AskRank) {
        self.placements += 1;
        edit(&mut self.queues, leaf, never, |queue| {
            (queue.last_served, queue.last_placed) = (self.placements, Some(ask))
        });
    }

    pub fn last_placed_in(&self, leaf: &QueuePath) -> Option<AskRank> {
        self.queues.get(leaf)?.last_placed
    }

    pub fn note_kept_out(&mut self, leaf: &QueuePath, ask: AskRank, by: Grant) {
        if self.kept_out_before(leaf, ask) >= Some(by) {
            return;
        }
        edit(&mut self.queues, leaf, never, |QueueSortState { kept_out, .. }| {
            let all = std::mem::take(kept_out).into_iter();
            *kept_out = all.filter(|(other, grant)| *other < ask || *grant > by).collect();
            kept_out.insert(ask, by);
            if kept_out.len() > MOST_KEPT_OUT {
                *kept_out = kept_out.without_min().1;
            }
        });
    }

    /// The latest reservation that has kept out an ask of the leaf that is no later than this one.
    pub fn kept_out_before(&self, leaf: &QueuePath, ask: AskRank) -> Option<Grant> {
        self.queues.get(leaf)?.kept_out.get_prev(&ask).map(|(_, grant)| *grant)
    }

    pub fn forget_application(&mut self, id: &ApplicationId) {
        self.applications.remove(id);
    }

    pub fn forget_queue(&mut self, path: &QueuePath) {
        self.queues.remove(path);
    }

    /// `None` if it stays where it is.
    pub fn rerank(&mut self, id: &ApplicationId, ledger: &Ledger) -> Checked<Option<Reranked>> {
        let Some(state) = self.applications.get_mut(id) else { return Ok(None) };
        let Some(&(priority, _)) = state.priorities.get_max() else { return Ok(None) };
        let record = ledger.applications().get(id).or_bug()?;
        let policy = &ledger.queues().get(&record.owner.chain.queue).or_bug()?.policy;
        let mut rank = ApplicationRank { age: state.rank.age, ..ApplicationRank::default() };
        if policy.properties.priority_first {
            rank.priority_before = Reverse(priority);
        }
        if policy.properties.application_order == ApplicationOrder::Fair {
            let whole = |resource| policy.guaranteed.get(resource).map_or(1, |whole| 1.max(*whole));
            rank.shares =
                record.allocated.iter().map(|(it, used)| Share::of(used, whole(it))).collect();
            rank.shares.sort_by_key(|share| Reverse(*share));
            rank.priority_after = Reverse(priority);
        }
        let moved = (rank != state.rank).then(|| std::mem::replace(&mut state.rank, rank.clone()));
        Ok(moved.map(|was| (was, rank, state.classes.clone())))
    }

    /// Moves the leaf and each queue above it to its place among its siblings.
    pub fn rerank_queues(&mut self, leaf: &QueuePath, ledger: &Ledger, backlog: &Backlog) {
        let (mut child, mut last_served) = (None, 0);
        for (path, queue) in ledger.queues().lineage(leaf) {
            child = edit(&mut self.queues, path, never, |state| {
                child.into_iter().for_each(|(path, was, is)| state.move_child(path, was, is));
                last_served = last_served.max(state.last_served);
                state.last_served = last_served;
                let own = state.priorities.get_max().map(|(priority, _)| *priority);
                let highest = own.max(state.child_priorities.get_max().map(|(it, _)| *it));
                let priority = highest.map(|it| queue.priority_outside(it));
                // An ask that is stuck lends its priority to no other, which could starve the other queues.
                let below = || Some(state.ready_children.get_min()?.priority_after.0);
                let next = backlog.next_priority(path).or_else(below);
                let rank = next.and_then(|it| {
                    rank(path, queue, queue.priority_outside(it), last_served, ledger)
                });
                let is = QueuePlace { priority, rank };
                (is != state.place)
                    .then(|| (path, std::mem::replace(&mut state.place, is.clone()), is))
            });
        }
    }
}

impl QueueSortState {
    fn move_child(&mut self, path: &QueuePath, was: QueuePlace, is: QueuePlace) {
        if was.priority != is.priority {
            was.priority.and_then(|old| self.child_priorities.remove(&(old, path.clone())));
            self.child_priorities.extend(is.priority.map(|new| (new, path.clone())));
        }
        was.rank.and_then(|old| self.ready_children.remove(&old));
        self.ready_children.extend(is.rank);
    }
}

/// The root has none.
fn rank(
    path: &QueuePath,
    queue: &Queue,
    priority: i32,
    last_served: u64,
    ledger: &Ledger,
) -> Option<QueueRank> {
    let queues = ledger.queues();
    let priority_first = queues.get(queue.parent.as_ref()?)?.policy.properties.priority_first;
    Some(QueueRank {
        priority_before: Reverse(if priority_first { priority } else { 0 }),
        share: share_of(path, queue, ledger),
        priority_after: Reverse(priority),
        last_served,
        pending: Reverse(queue.pending.clone()),
        path: path.clone(),
    })
}

/// By its past usage, where that is kept.
pub fn share_of(path: &QueuePath, queue: &Queue, ledger: &Ledger) -> Share {
    let whole = |resource: &ResourceName| {
        let max = || {
            ledger.queues().lineage(path).find_map(|(_, it)| it.policy.max.resources.get(resource))
        };
        let configured = queue.policy.guaranteed.get(resource).or_else(max);
        configured.copied().unwrap_or_else(|| ledger.capacity().get(resource))
    };
    let used = queue.allocated.plus(&queue.nominated);
    let largest = match ledger.past_usage().get(path) {
        Some(past) => {
            let outlook = past.outlook(&used, ledger.now()).into_iter();
            let known = outlook.filter(|(it, _)| whole(it) > 0 || used.get(it) > 0);
            known.map(|(it, used)| Share::of(used, whole(&it).saturating_mul(1000))).max()
        }
        None => used.iter().map(|(it, used)| Share::of(used, whole(it))).max(),
    };
    largest.unwrap_or_default()
}
