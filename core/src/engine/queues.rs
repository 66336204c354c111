//! The queue tree and its totals.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::config::policy::{Policy, QueuePolicy, RECOVERY};
use super::dynamic;
use super::order::QueueSortState;
use crate::model::{Amount, ApplicationId, Instant, QueuePath, ResourceName, Resources};
use crate::si::Application;

pub(super) const ROOT: &str = "root";

#[derive(Clone, Default)]
pub(super) struct Queues {
    by_path: OrdMap<QueuePath, Queue>,
}

/// Its totals cover its whole subtree.
#[derive(Clone, Default)]
pub(super) struct Queue {
    pub parent: Option<QueuePath>,
    pub children: OrdSet<QueuePath>,
    pub policy: Arc<QueuePolicy>,
    pub origin: Origin,
    /// Its own.
    pub applications: OrdSet<ApplicationId>,
    pub running: u64,
    pub allocated: Resources,
    /// The part of `allocated` that has been preempted.
    pub leaving: Resources,
    /// The part of `leaving` that no preemptor may count on.
    pub overdue: Resources,
    pub pending: Resources,
    /// The part of `pending` that has room kept for it.
    pub kept: Resources,
    pub standing: QueueSortState,
    /// When it is to be brought down to its max.
    pub trim_at: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Origin {
    Configured,
    /// Dropped from the configuration. It goes when it is empty.
    Draining,
    /// Made by a placement rule. It goes when it is empty.
    #[default]
    Dynamic,
}

impl Queue {
    /// What it will use once the preemptions under way are over.
    pub fn expected(&self, resource: &ResourceName) -> Amount {
        self.allocated.get(resource) + self.kept.get(resource) - self.leaving.get(resource)
    }
}

impl Queues {
    pub fn root(&self) -> Option<&QueuePath> {
        self.by_path.get_min().map(|(path, _)| path)
    }

    pub fn get(&self, path: &QueuePath) -> Option<&Queue> {
        self.by_path.get(path)
    }

    pub fn get_mut(&mut self, path: &QueuePath) -> Option<&mut Queue> {
        self.by_path.get_mut(path)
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

    /// The queue and all below it, parents first.
    pub fn subtree<'a>(
        &'a self,
        path: &QueuePath,
    ) -> impl Iterator<Item = (&'a QueuePath, &'a Queue)> + use<'a> {
        // In ASCII, `/` follows `.`.
        let below = QueuePath::from(format!("{path}."))..QueuePath::from(format!("{path}/"));
        self.by_path.get_key_value(path).into_iter().chain(self.by_path.range(below))
    }

    pub fn is_vacant(&self) -> bool {
        self.by_path.values().all(|queue| {
            let totals =
                [&queue.allocated, &queue.leaving, &queue.overdue, &queue.pending, &queue.kept];
            queue.origin == Origin::Configured
                && queue.applications.is_empty()
                && (queue.running, queue.standing.priority, queue.trim_at) == (0, None, None)
                && totals.iter().all(|total| total.is_zero())
        })
    }

    pub fn configure(&mut self, policy: &Policy) {
        for (path, settings) in &policy.queues {
            let queue = self.ensure(path, QueuePolicy::default);
            queue.policy = Arc::new(settings.clone());
            queue.origin = Origin::Configured;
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
    ///
    /// Returns the applications that were there before, if the newcomer's tags have changed the leaf's policy.
    pub fn enter(&mut self, leaf: &QueuePath, application: &Application) -> OrdSet<ApplicationId> {
        let parents =
            leaf.as_str().match_indices('.').filter_map(|(dot, _)| leaf.as_str().get(..dot));
        let mut template = None;
        for parent in parents {
            let new = || QueuePolicy { is_parent: true, ..QueuePolicy::default() };
            template = self.ensure(&parent.into(), new).policy.template.clone().or(template);
        }
        let is_recovery = leaf.as_str() == RECOVERY;
        let template = template.filter(|_| !is_recovery);
        let queue = self.ensure(leaf, || template.as_deref().cloned().unwrap_or_default());
        let mut outdated = OrdSet::new();
        if queue.origin == Origin::Dynamic
            && !is_recovery
            && let Some(policy) = dynamic::overridden(&queue.policy, &application.tags)
        {
            queue.policy = Arc::new(policy);
            outdated = queue.applications.clone();
        }
        queue.applications.insert(application.id.clone());
        outdated
    }

    pub fn leave(&mut self, leaf: &QueuePath, application: &ApplicationId) {
        if let Some(queue) = self.by_path.get_mut(leaf) {
            queue.applications.remove(application);
        }
        self.prune(leaf);
    }

    pub fn edit_totals(&mut self, leaf: &QueuePath, edit: impl Fn(&mut Queue)) {
        let mut next = Some(leaf.clone());
        while let Some(queue) = next.and_then(|path| self.by_path.get_mut(&path)) {
            edit(queue);
            next = queue.parent.clone();
        }
    }

    fn ensure(&mut self, path: &QueuePath, policy: impl FnOnce() -> QueuePolicy) -> &mut Queue {
        let parent = path.as_str().rsplit_once('.').map(|(parent, _)| QueuePath::from(parent));
        if let Some(parent) = parent.as_ref().and_then(|parent| self.by_path.get_mut(parent)) {
            parent.children.insert(path.clone());
        }
        let new = || Queue { parent, policy: Arc::new(policy()), ..Queue::default() };
        self.by_path.entry(path.clone()).or_insert_with(new)
    }

    /// Removes the queue if nothing keeps it, and then its parents likewise.
    fn prune(&mut self, path: &QueuePath) {
        let is_kept = |queue: &Queue| {
            queue.origin == Origin::Configured
                || !queue.applications.is_empty()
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
