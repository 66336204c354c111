//! A queue's max, a user's limit and a group's limit are all enforced alike, as a [`Limit`].

use std::sync::Arc;

use im::OrdMap;

use super::{AllocationState, PlacedState, PriorityOffset, Queues, ROOT, Record};
use crate::engine::config::policy::{ANYONE, Max, Options, QueueState, groups_of};
use crate::model::{ApplicationId, Instant, QueuePath, Resources, Text, User, narrow};
use crate::si::{AllocationKey, LimitOwner, PendingReason};
use crate::sign::Sign;

/// A new max makes a new limit, so that a reload needs no path of its own.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    pub queue: QueuePath,
    pub owner: LimitOwner,
    pub max: Arc<Max>,
}

/// A limit that has no headroom, and what it lacks.
pub type LimitReached = (Limit, PendingReason);

/// All that the policy puts between an application's asks and the nodes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LimitChain {
    pub queue: QueuePath,
    /// From the leaf up.
    pub limits: Vec<Limit>,
    /// The application does not run yet, and some limit says how many may.
    pub waits_to_start: bool,
    pub priority_offset: PriorityOffset,
    pub options: Options,
}

/// What is in use under one limit.
#[derive(Clone, Default)]
pub struct Tracker {
    pub allocated: Resources,
    /// The part of `allocated` that preemptors may count on.
    pub preempting: Resources,
    /// The part of `allocated` that is not expected to leave.
    pub permanent: Resources,
    /// How many of the other allocations have each size.
    pub sizes: OrdMap<Resources, usize>,
    /// The applications whose first pod is one of them, and what those pods take.
    pub originators: OrdMap<ApplicationId, usize>,
    pub of_originators: Resources,
    /// For preemptors whose victims are still there.
    pub nominated: Resources,
    pub running: u64,
    /// The allocations that have a deadline, by that.
    pub ends: OrdMap<(Instant, AllocationKey), Resources>,
}

impl LimitChain {
    pub fn new(queues: &Queues, leaf: &QueuePath, user: &User, is_running: bool) -> Self {
        let policies = || queues.lineage(leaf).map(|(path, queue)| (path, queue.policy.as_ref()));
        let is_member = |group| groups_of(user).contains(group);
        let mut groups = policies().flat_map(|(_, policy)| &policy.group_limits);
        let group = groups.find(|(group, _)| group.as_str() == ANYONE || is_member(group));
        let group = group.map(|(group, _)| group);
        let mut limits = Vec::new();
        for (path, policy) in policies() {
            let mut add = |owner, max: &Arc<Max>| {
                limits.push(Limit { queue: path.clone(), owner, max: max.clone() })
            };
            if policy.properties.state == QueueState::Stopped {
                add(LimitOwner::Queue, &no_pods().into());
            }
            if *policy.max != Max::default() {
                add(LimitOwner::Queue, &policy.max);
            }
            if let Some(max) = policy.limit_of_user(&user.name) {
                add(LimitOwner::User(user.name.clone()), max);
            }
            if let Some((name, max)) = policy.group_limits.iter().find(|it| Some(&it.0) == group) {
                add(LimitOwner::Group(name.clone()), max);
            }
        }
        let waits_to_start = !is_running && limits.iter().any(|it| it.max.applications.is_some());
        let priority_offset = PriorityOffset::to_root(queues, leaf);
        Self {
            queue: leaf.clone(),
            limits,
            waits_to_start,
            priority_offset,
            options: queues.options(leaf),
        }
    }
}

/// What a stopped queue may use. Every pod asks for one of these.
fn no_pods() -> Max {
    Max { resources: [("pods".into(), 0)].into(), applications: None }
}

impl Limit {
    /// As in YuniKorn, the max of the root queue is what all nodes have. No [`LimitChain`] lists it.
    pub fn of_cluster(capacity: &Resources) -> Self {
        let resources = capacity.iter().map(|(name, amount)| (name.clone(), amount)).collect();
        let max = Max { resources, applications: None }.into();
        Self { queue: ROOT.into(), owner: LimitOwner::Queue, max }
    }

    /// Whether it stands for a queue that is stopped.
    pub fn is_stop(&self) -> bool {
        self.owner == LimitOwner::Queue && *self.max == no_pods()
    }

    /// The reason of an ask that has to leave the headroom to this pod.
    pub fn set_aside_for(&self, pod: Text) -> PendingReason {
        PendingReason::SetAside { queue: self.queue.clone(), holder: self.owner.clone(), pod }
    }

    /// Why the request may not pass. `running` is `None` if its application runs already.
    pub fn refusal(
        &self,
        request: &Resources,
        running: Option<u64>,
        taken: &Resources,
    ) -> Option<PendingReason> {
        let subject = || (self.queue.clone(), self.owner.clone());
        if let Some(max) = self.max.applications.filter(|max| running >= Some(*max)) {
            let (queue, holder) = subject();
            return Some(PendingReason::Applications { queue, holder, max });
        }
        self.max.resources.iter().find_map(|(resource, max)| {
            let lacking = taken.get(resource) + request.get(resource) - max;
            (request.get(resource) > 0 && lacking > 0).then(|| {
                let ((queue, holder), resource) = (subject(), resource.clone());
                let (max, lacking) = (narrow(*max), narrow(lacking));
                PendingReason::Quota { queue, holder, resource, max, lacking }
            })
        })
    }
}

impl Tracker {
    pub fn taken(&self) -> Resources {
        self.allocated.plus(&self.nominated)
    }

    pub fn is_empty(&self) -> bool {
        self.running == 0 && self.allocated.is_zero() && self.nominated.is_zero()
    }

    /// For a record that is allocated or nominated.
    pub fn count(&mut self, record: &Arc<Record>, sign: Sign) {
        let size = &record.allocation.resources;
        if !record.is_allocated() {
            return sign.add(&mut self.nominated, size);
        }
        sign.add(&mut self.allocated, size);
        if let AllocationState::Placed(_, PlacedState::Preempted(..)) = record.state {
            sign.add(&mut self.preempting, size);
        }
        if record.allocation.is_permanent() {
            return sign.add(&mut self.permanent, size);
        }
        sign.count(&mut self.sizes, size);
        self.count_passing(record, sign);
    }

    /// For any record on a node. Foreign pods count as permanent, since they are mostly services.
    pub fn count_in_cluster(&mut self, record: &Record, sign: Sign) {
        let size = &record.allocation.resources;
        sign.add(&mut self.allocated, size);
        match record.owner.is_none() || record.allocation.is_permanent() {
            true => sign.add(&mut self.permanent, size),
            false => self.count_passing(record, sign),
        }
    }

    /// For one that is expected to leave.
    fn count_passing(&mut self, record: &Record, sign: Sign) {
        let size = &record.allocation.resources;
        if let Some(end) = record.ends_at() {
            sign.put(&mut self.ends, &(end, record.key().clone()), size);
        }
        if let Some((id, _)) = record.application().filter(|_| record.allocation.is_originator) {
            sign.count(&mut self.originators, id);
            sign.add(&mut self.of_originators, size);
        }
    }
}
