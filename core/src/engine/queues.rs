//! The queue tree and its totals.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::backlog::Rank;
use super::config::policy::{Policy, QueuePolicy};
use crate::model::{QueuePath, ResourceName, Resources};
use crate::si::AllocationKey;

pub(super) const ROOT: &str = "root";

#[derive(Clone, Default)]
pub(super) struct Queues {
    by_path: OrdMap<QueuePath, Queue>,
    /// Queues whose allocations and promises together may have passed their max.
    strained: OrdSet<QueuePath>,
}

/// Its totals cover its whole subtree.
#[derive(Clone)]
pub(super) struct Queue {
    pub parent: Option<QueuePath>,
    pub children: OrdSet<QueuePath>,
    pub policy: Arc<QueuePolicy>,
    pub origin: Origin,
    applications: usize,
    pub allocated: Resources,
    pub pending: Resources,
    /// The asks that were reported as short of nodes only. An autoscaler buys nodes for each, so together they must
    /// stay within the headroom.
    promises: OrdMap<Rank, (AllocationKey, Resources)>,
    promised: Resources,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Configured,
    /// Dropped from the configuration. It goes when it is empty.
    Draining,
    /// Made by a placement rule. It goes when it is empty.
    Dynamic,
}

/// What counts against a queue's max.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counting {
    Allocations,
    AllocationsAndPromises,
}

impl Queue {
    fn short_of(&self, request: &Resources, counting: Counting) -> Option<&ResourceName> {
        let taken = |resource| {
            self.allocated.get(resource)
                + if counting == Counting::Allocations { 0 } else { self.promised.get(resource) }
        };
        let mut limits = self.policy.ceiling.resources.iter();
        limits
            .find(|(resource, max)| {
                request.get(resource) > 0 && taken(resource) + request.get(resource) > **max
            })
            .map(|(resource, _)| resource)
    }

    /// Its max of the resource, and what is allocated or promised of it.
    pub fn bound(&self, resource: &ResourceName) -> (i128, i128) {
        let max = self.policy.ceiling.resources.get(resource).copied().unwrap_or_default();
        (max, self.allocated.get(resource) + self.promised.get(resource))
    }

    fn overpromised(&self) -> Option<&ResourceName> {
        let is_exceeded = |resource, max| {
            self.promised.get(resource) > 0
                && self.allocated.get(resource) + self.promised.get(resource) > max
        };
        self.policy
            .ceiling
            .resources
            .iter()
            .find(|(resource, max)| is_exceeded(resource, **max))
            .map(|(resource, _)| resource)
    }

    /// The last promise in order that adds to an excess.
    fn broken_promise(&self) -> Option<&AllocationKey> {
        let resource = self.overpromised()?;
        self.promises
            .values()
            .rev()
            .find(|(_, request)| request.get(resource) > 0)
            .map(|(key, _)| key)
    }
}

impl Queues {
    pub fn get(&self, path: &QueuePath) -> Option<&Queue> {
        self.by_path.get(path)
    }

    /// The queue and its ancestors, up to the root.
    pub fn lineage<'a>(
        &'a self,
        path: &QueuePath,
    ) -> impl Iterator<Item = (&'a QueuePath, &'a Queue)> + use<'a> {
        let first = self.by_path.get_key_value(path);
        std::iter::successors(first, |(_, queue)| {
            self.by_path.get_key_value(queue.parent.as_ref()?)
        })
    }

    pub fn is_vacant(&self) -> bool {
        self.by_path.values().all(|queue| {
            let totals = [&queue.allocated, &queue.pending, &queue.promised];
            queue.origin == Origin::Configured
                && queue.applications == 0
                && totals.iter().all(|total| total.is_zero())
        })
    }

    pub fn configure(&mut self, policy: &Policy) {
        for (path, settings) in &policy.queues {
            let queue = self.ensure(path, Origin::Configured, settings.is_parent);
            queue.policy = Arc::new(settings.clone());
            queue.origin = Origin::Configured;
            if !queue.promises.is_empty() {
                self.strained.insert(path.clone());
            }
        }
        for path in self.by_path.clone().keys().filter(|path| !policy.queues.contains_key(*path)) {
            if let Some(queue) =
                self.by_path.get_mut(path).filter(|queue| queue.origin == Origin::Configured)
            {
                queue.origin = Origin::Draining;
            }
            self.prune(path);
        }
    }

    /// Adds an application to a leaf, creating it and its parents where they are missing.
    pub fn enter(&mut self, leaf: &QueuePath) {
        let parents =
            leaf.as_str().match_indices('.').filter_map(|(dot, _)| leaf.as_str().get(..dot));
        for parent in parents {
            self.ensure(&parent.into(), Origin::Dynamic, true);
        }
        self.ensure(leaf, Origin::Dynamic, false).applications += 1;
    }

    pub fn leave(&mut self, leaf: &QueuePath) {
        if let Some(queue) = self.by_path.get_mut(leaf) {
            queue.applications -= 1;
        }
        self.prune(leaf);
    }

    /// The lowest queue, from `leaf` up, that has no headroom for `request`.
    pub fn shortfall(
        &self,
        leaf: &QueuePath,
        request: &Resources,
        counting: Counting,
    ) -> Option<(QueuePath, ResourceName)> {
        self.lineage(leaf).find_map(|(path, queue)| {
            Some((path.clone(), queue.short_of(request, counting)?.clone()))
        })
    }

    pub fn edit_totals(&mut self, leaf: &QueuePath, edit: impl Fn(&mut Queue)) {
        let mut next = Some(leaf.clone());
        while let Some(path) = next {
            let Some(queue) = self.by_path.get_mut(&path) else { return };
            edit(queue);
            next = queue.parent.clone();
            if queue.overpromised().is_some() {
                self.strained.insert(path);
            }
        }
    }

    pub fn promise(
        &mut self,
        leaf: &QueuePath,
        rank: Rank,
        key: &AllocationKey,
        request: &Resources,
    ) {
        self.edit_totals(leaf, |queue| {
            queue.promises.insert(rank, (key.clone(), request.clone()));
            queue.promised += request;
        });
    }

    pub fn withdraw(&mut self, leaf: &QueuePath, rank: Rank) {
        self.edit_totals(leaf, |queue| {
            if let Some((_, request)) = queue.promises.remove(&rank) {
                queue.promised -= &request;
            }
        });
    }

    pub fn is_strained(&self) -> bool {
        !self.strained.is_empty()
    }

    /// A promise that its queue can no longer keep.
    pub fn next_broken_promise(&mut self) -> Option<AllocationKey> {
        let path = self.strained.get_min()?;
        let broken = self.by_path.get(path).and_then(Queue::broken_promise).cloned();
        if broken.is_none() {
            self.strained.remove_min();
        }
        broken
    }

    fn ensure(&mut self, path: &QueuePath, origin: Origin, is_parent: bool) -> &mut Queue {
        let parent = path.as_str().rsplit_once('.').map(|(parent, _)| QueuePath::from(parent));
        if let Some(parent) = parent.as_ref().and_then(|parent| self.by_path.get_mut(parent)) {
            parent.children.insert(path.clone());
        }
        self.by_path.entry(path.clone()).or_insert_with(|| Queue {
            parent,
            children: OrdSet::new(),
            policy: Arc::new(QueuePolicy { is_parent, ..QueuePolicy::default() }),
            origin,
            applications: 0,
            allocated: Resources::default(),
            pending: Resources::default(),
            promises: OrdMap::new(),
            promised: Resources::default(),
        })
    }

    /// Removes the queue if nothing keeps it, and then its parents likewise.
    fn prune(&mut self, path: &QueuePath) {
        let is_kept = |queue: &Queue| {
            queue.origin == Origin::Configured
                || queue.applications > 0
                || !queue.children.is_empty()
        };
        let mut path = path.clone();
        while self.by_path.get(&path).is_some_and(|queue| !is_kept(queue)) {
            let Some(parent) = self.by_path.remove(&path).and_then(|queue| queue.parent) else {
                return;
            };
            if let Some(parent) = self.by_path.get_mut(&parent) {
                parent.children.remove(&path);
            }
            path = parent;
        }
    }
}
