//! The queue tree and its totals.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::AllocationState::{self, Nominated, Orphan, Placed};
use super::PlacedState::{Overdue, Preempted};
use super::{Change, Changes, PriorityOffset, QueueChange, dynamic};
use crate::engine::config::Config;
use crate::engine::config::policy::{Options, QueuePolicy, QueueState, RECOVERY, prefixes};
use crate::model::{Amount, ApplicationId, QueuePath, ResourceName, Resources};
use crate::si::Application;
use crate::sign::Sign;

pub const ROOT: &str = "root";

#[derive(Clone, Default)]
pub struct Queues {
    by_path: OrdMap<QueuePath, Queue>,
}

type NamedQueue<'a> = (&'a QueuePath, &'a Queue);

/// Its totals cover its whole subtree.
#[derive(Clone, Default)]
pub struct Queue {
    pub parent: Option<QueuePath>,
    pub children: OrdSet<QueuePath>,
    pub policy: Arc<QueuePolicy>,
    pub origin: Origin,
    /// The last file that listed it, if the one in force does not.
    pub removed_from: Option<Config>,
    /// Its own.
    pub applications: OrdSet<ApplicationId>,
    pub running: u64,
    pub allocated: Resources,
    /// The part of `allocated` that has been preempted.
    pub preempting: Resources,
    pub pending: Resources,
    /// The part of `pending` that has room kept for it.
    pub nominated: Resources,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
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
        self.allocated.get(resource) + self.nominated.get(resource) - self.preempting.get(resource)
    }

    pub fn is_over_max(&self) -> bool {
        self.policy.max.resources.iter().any(|(resource, max)| self.expected(resource) > *max)
    }

    /// A queue whose guarantee covers all that it uses gives no victims, whatever else its pods ask for.
    pub fn has_surplus(&self) -> bool {
        let mut guaranteed = self.policy.guaranteed.iter();
        let is_covered = guaranteed.clone().any(|(resource, _)| self.expected(resource) > 0)
            && guaranteed.all(|(resource, guarantee)| self.expected(resource) <= *guarantee);
        !self.allocated.is_zero() && !is_covered
    }

    /// What a priority within it is to its parent.
    pub fn priority_outside(&self, priority: i32) -> i32 {
        PriorityOffset::NONE.after(&self.policy.properties).apply(priority)
    }

    pub fn count(&mut self, state: &AllocationState, size: &Resources, sign: Sign) {
        let Self { allocated, preempting, pending, nominated, .. } = self;
        let totals: &mut [&mut Resources] = match state {
            Placed(_, Preempted(..) | Overdue) => &mut [allocated, preempting],
            Placed(..) | Orphan => &mut [allocated],
            Nominated(_) => &mut [pending, nominated],
            _ => &mut [pending],
        };
        totals.iter_mut().for_each(|total| sign.add(*total, size));
    }

    /// Whether the configuration, an application or a child keeps it in existence.
    fn is_kept(&self) -> bool {
        self.origin == Origin::Configured
            || !(self.applications.is_empty() && self.children.is_empty())
    }

    fn is_unused(&self) -> bool {
        let Self { allocated, preempting, pending, nominated, .. } = self;
        self.origin == Origin::Configured
            && self.applications.is_empty()
            && self.running == 0
            && [allocated, preempting, pending, nominated].iter().all(|it| it.is_zero())
    }
}

impl Queues {
    pub fn new(config: &Config) -> Self {
        let mut queues = Self::default();
        queues.configure(config, config);
        queues
    }

    pub fn root(&self) -> Option<&QueuePath> {
        self.by_path.get_min().map(|(path, _)| path)
    }

    pub fn get(&self, path: &QueuePath) -> Option<&Queue> {
        self.by_path.get(path)
    }

    /// The queue and its ancestors, up to the root.
    pub fn lineage(&self, path: &QueuePath) -> impl Iterator<Item = NamedQueue<'_>> + use<'_> {
        let parent =
            |(_, queue): &NamedQueue<'_>| self.by_path.get_key_value(queue.parent.as_ref()?);
        std::iter::successors(self.by_path.get_key_value(path), parent)
    }

    /// The queue, or else the nearest one above where it would be.
    pub fn nearest(&self, path: &QueuePath) -> Option<NamedQueue<'_>> {
        prefixes(path).find_map(|prefix| self.by_path.get_key_value(&QueuePath::from(prefix)))
    }

    pub fn options(&self, path: &QueuePath) -> Options {
        let all = self.lineage(path).map(|(_, queue)| queue.policy.properties.options);
        all.fold(Options::default(), Options::or)
    }

    /// Whether the file gives this state to the queue, or to one above it.
    pub fn has_state(&self, path: &QueuePath, state: QueueState) -> bool {
        self.lineage(path).any(|(_, queue)| queue.policy.properties.state == state)
    }

    /// Whether a queue of this path takes no new applications, or would not if it were created.
    pub fn is_draining(&self, path: &QueuePath) -> bool {
        self.nearest(path).is_some_and(|(path, _)| {
            self.has_state(path, QueueState::Draining)
                || self.lineage(path).any(|(_, queue)| queue.origin == Origin::Draining)
        })
    }

    /// The queue and all below it, parents first.
    pub fn subtree(&self, path: &QueuePath) -> impl Iterator<Item = NamedQueue<'_>> + use<'_> {
        // In ASCII, `/` follows `.`.
        let below = QueuePath::from(format!("{path}."))..QueuePath::from(format!("{path}/"));
        self.by_path.get_key_value(path).into_iter().chain(self.by_path.range(below))
    }

    pub fn changes_since(&self, before: &Self) -> Changes {
        let root = QueuePath::from(ROOT);
        let mut changes = Vec::new();
        let mut note = |path: &QueuePath, change| changes.push(Change::Queue(path.clone(), change));
        for (path, queue) in before.subtree(&root).filter(|(path, _)| self.get(path).is_none()) {
            note(path, QueueChange::Exists(queue.origin, Sign::Removed));
        }
        for (path, Queue { policy, origin, .. }) in self.subtree(&root) {
            let Some(Queue { policy: old, .. }) = before.get(path) else {
                note(path, QueueChange::Exists(*origin, Sign::Added));
                continue;
            };
            if old.max.resources != policy.max.resources {
                note(path, QueueChange::Max(policy.clone()));
            }
            if old.guaranteed != policy.guaranteed {
                note(path, QueueChange::Guaranteed(policy.clone()));
            }
        }
        changes
    }

    pub fn are_unused(&self) -> bool {
        self.by_path.values().all(Queue::is_unused)
    }

    pub fn configure(&mut self, config: &Config, previous: &Config) {
        let listed = &config.policy().queues;
        for (path, settings) in listed {
            let queue = self.ensure(path, QueuePolicy::default, &mut Vec::new());
            queue.policy = Arc::new(settings.clone());
            (queue.origin, queue.removed_from) = (Origin::Configured, None);
        }
        for path in self.by_path.clone().keys().filter(|path| !listed.contains_key(*path)) {
            let dropped = self.by_path.get_mut(path).filter(|it| it.origin == Origin::Configured);
            if let Some(queue) = dropped {
                (queue.origin, queue.removed_from) = (Origin::Draining, Some(previous.clone()));
            }
            self.prune(path, &mut Vec::new());
        }
    }

    /// Brings back a queue of an earlier file, to drain. It stays, even if it is empty, until [`Self::prune_all`].
    pub fn restore(&mut self, path: &QueuePath, file: &Config) {
        let has_parent = prefixes(path).nth(1).is_some_and(|it| self.get(&it.into()).is_some());
        let policy = file.policy().queues.get(path);
        if let Some(policy) = policy.filter(|_| has_parent && self.get(path).is_none()) {
            let queue = self.ensure(path, || policy.clone(), &mut Vec::new());
            (queue.origin, queue.removed_from) = (Origin::Draining, Some(file.clone()));
        }
    }

    pub fn prune_all(&mut self, changes: &mut Changes) {
        self.by_path.clone().keys().for_each(|path| self.prune(path, changes));
    }

    /// Adds an application to a leaf, creating it and its parents where they are missing.
    pub fn enter(&mut self, leaf: &QueuePath, application: &Application, changes: &mut Changes) {
        let (name, mut template) = (leaf.as_str(), None);
        for parent in name.match_indices('.').filter_map(|(dot, _)| name.get(..dot)) {
            let new = || QueuePolicy { is_parent: true, ..QueuePolicy::default() };
            let parent = self.ensure(&parent.into(), new, changes);
            template = parent.policy.template.clone().or(template);
        }
        let is_recovery = name == RECOVERY;
        let template = template.filter(|_| !is_recovery);
        let queue = self.ensure(leaf, || template.as_deref().cloned().unwrap_or_default(), changes);
        if queue.origin == Origin::Dynamic
            && !is_recovery
            && let Some(policy) = dynamic::overridden(&queue.policy, &application.tags)
        {
            queue.policy = Arc::new(policy);
            let outdated = Some(queue.applications.clone()).filter(|it| !it.is_empty());
            changes.extend(outdated.map(Change::LimitsOutdated));
        }
        queue.applications.insert(application.id.clone());
    }

    pub fn leave(&mut self, leaf: &QueuePath, id: &ApplicationId, changes: &mut Changes) {
        if let Some(queue) = self.by_path.get_mut(leaf) {
            queue.applications.remove(id);
        }
        self.prune(leaf, changes);
    }

    pub fn edit_totals(&mut self, leaf: &QueuePath, edit: impl Fn(&mut Queue)) {
        let mut next = Some(leaf.clone());
        while let Some(queue) = next.and_then(|path| self.by_path.get_mut(&path)) {
            edit(queue);
            next = queue.parent.clone();
        }
    }

    fn ensure(
        &mut self,
        path: &QueuePath,
        policy: impl FnOnce() -> QueuePolicy,
        changes: &mut Changes,
    ) -> &mut Queue {
        let parent = path.as_str().rsplit_once('.').map(|(parent, _)| QueuePath::from(parent));
        if let Some(parent) = parent.as_ref().and_then(|parent| self.by_path.get_mut(parent)) {
            parent.children.insert(path.clone());
        }
        self.by_path.entry(path.clone()).or_insert_with(|| {
            let added = QueueChange::Exists(Origin::Dynamic, Sign::Added);
            changes.push(Change::Queue(path.clone(), added));
            Queue { parent, policy: Arc::new(policy()), ..Queue::default() }
        })
    }

    /// Removes the queue if nothing keeps it, and then its parents likewise.
    fn prune(&mut self, path: &QueuePath, changes: &mut Changes) {
        let mut next = Some(path.clone());
        while let Some(path) = next.filter(|path| self.get(path).is_some_and(|it| !it.is_kept())) {
            let Queue { parent, origin, .. } = self.by_path.remove(&path).unwrap_or_default();
            if let Some(parent) = parent.as_ref().and_then(|parent| self.by_path.get_mut(parent)) {
                parent.children.remove(&path);
            }
            changes.push(Change::Queue(path, QueueChange::Exists(origin, Sign::Removed)));
            next = parent;
        }
    }
}
