//! The ledger: nodes, queues, applications, allocations, and their totals. Only [`Ledger::apply`] changes it.
//!
//! It decides nothing, and knows nothing of the order in which asks are tried.

mod allocations;
mod applications;
mod dynamic;
mod limits;
mod nodes;
mod op;
mod past_usage;
mod pod_groups;
mod priority;
mod queues;
mod saved;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet, Vector};

use super::config::Config;
use super::config::policy::{Options, Policy, prefixes};
use crate::bug::{Checked, OrBug};
use crate::model::{ApplicationId, Instant, NodeName, QueuePath, Resources, Text};
use crate::si::ApplicationState::{Completed, Completing, Running};
use crate::si::{Allocation, AllocationKey, GangRef, PendingReason, Termination};
use crate::sign::{Sign, edit, replace};
use AllocationState::{ForeignNominee, Nominated, Orphan, Pending, Placed, ReplacingPlaceholder};
pub use allocations::{Age, AllocationState, Owner, PlacedState, Record};
use applications::{ApplicationRecord, COMPLETING, RunState};
pub use limits::{Limit, LimitChain, LimitReached, Tracker};
pub use nodes::NodeRecord;
pub use op::{Change, Changes, NodeChange, Op, QueueChange, Timer};
use past_usage::PastUsage;
use pod_groups::StartedGroups;
pub use priority::PriorityOffset;
pub use queues::{Origin, Queue, Queues, ROOT};
use saved::Restored;
pub use saved::SavedQueues;

/// A victim that is still there after this long, as on a dead node, is no longer waited for.
const VICTIM_TIMEOUT: Duration = Duration::from_secs(600);
/// How many of an application's records one [`Op::UpdateLimits`] moves.
const MOVED_AT_ONCE: usize = 64;

#[derive(Clone, Default)]
pub struct Ledger {
    now: Instant,
    config: Config,
    nodes: OrdMap<NodeName, NodeRecord>,
    /// Of all nodes.
    capacity: Resources,
    /// The same as a limit, once there has been a node, and what is on the nodes.
    cluster_limit: Option<Limit>,
    cluster_usage: Tracker,
    queues: Queues,
    /// Of the queues whose parent has a half-life. It outlasts a queue that goes with its last application.
    past_usage: OrdMap<QueuePath, PastUsage>,
    has_half_lives: bool,
    restored: Option<Restored>,
    /// Of the limits under which anything is in use.
    trackers: OrdMap<Limit, Tracker>,
    applications: OrdMap<ApplicationId, ApplicationRecord>,
    allocations: OrdMap<AllocationKey, Arc<Record>>,
    /// How many members of each gang hold a place in it.
    members: OrdMap<Text, usize>,
    /// Those of them that are evicted if a preemption leaves their gang short.
    go_with_gang: OrdMap<Text, OrdSet<AllocationKey>>,
    started_groups: StartedGroups,
    /// The times of the latest evictions, as many as the rate limit allows in a minute.
    evictions: Vector<Instant>,
    timers: OrdSet<(Instant, Timer)>,
    /// Each with the delay that its queue had when it was set.
    quota_timers: OrdMap<QueuePath, (Instant, Duration)>,
    /// Counts applications and asks, to keep those of one second in their order of arrival.
    arrivals: u64,
    /// The caller's list, while an operation is applied. Empty at all other times.
    changes: Changes,
}

impl Ledger {
    pub fn new(config: Config) -> Self {
        let (queues, has_half_lives) = (Queues::new(&config), has_half_lives(&config));
        Self { queues, has_half_lives, config, ..Self::default() }
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn policy(&self) -> &Policy {
        self.config.policy()
    }

    pub fn nodes(&self) -> &OrdMap<NodeName, NodeRecord> {
        &self.nodes
    }

    pub fn capacity(&self) -> &Resources {
        &self.capacity
    }

    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    pub fn restored(&self) -> Option<&Restored> {
        self.restored.as_ref()
    }

    pub fn tracker(&self, limit: &Limit) -> Option<&Tracker> {
        let of_cluster = || (self.cluster_limit() == Some(limit)).then_some(&self.cluster_usage);
        self.trackers.get(limit).or_else(of_cluster)
    }

    pub fn cluster_limit(&self) -> Option<&Limit> {
        self.cluster_limit.as_ref()
    }

    pub fn past_usage(&self) -> &OrdMap<QueuePath, PastUsage> {
        &self.past_usage
    }

    pub fn started_groups(&self) -> &StartedGroups {
        &self.started_groups
    }

    pub fn going_with(&self, gang: &Text) -> impl Iterator<Item = &Arc<Record>> + use<'_> {
        self.go_with_gang.get(gang).into_iter().flatten().filter_map(|it| self.allocations.get(it))
    }

    pub fn applications(&self) -> &OrdMap<ApplicationId, ApplicationRecord> {
        &self.applications
    }

    pub fn allocations(&self) -> &OrdMap<AllocationKey, Arc<Record>> {
        &self.allocations
    }

    /// Of a key that an index has given, so that it must be there.
    #[track_caller]
    pub fn record(&self, key: &AllocationKey) -> Checked<&Arc<Record>> {
        self.allocations.get(key).or_bug()
    }

    pub fn members_of(&self, gang: &Text) -> usize {
        self.members.get(gang).copied().unwrap_or(0)
    }

    /// No record or application that is here has a later number.
    pub fn arrivals(&self) -> u64 {
        self.arrivals
    }

    pub fn evictions(&self) -> &Vector<Instant> {
        &self.evictions
    }

    pub fn next_timer(&self) -> Option<&(Instant, Timer)> {
        self.timers.get_min()
    }

    /// The placeholders that the ask could replace.
    pub fn placeholders_for(&self, ask: &Allocation) -> impl Iterator<Item = &Record> + use<'_> {
        let is_member = !ask.is_placeholder && !ask.task_group.is_empty();
        let id = ask.application.as_ref().filter(|_| is_member);
        let group = id.and_then(|id| self.applications.get(id)?.placeholders.get(&ask.task_group));
        group.into_iter().flat_map(OrdMap::values).map(Arc::as_ref)
    }

    /// The placeholder that was released for the ask's pod, under an earlier key.
    pub fn released_for(&self, ask: &Allocation) -> Option<&Record> {
        let released =
            self.applications.get(ask.application.as_ref()?)?.replaced.get(&ask.key.pod)?;
        ask.resources.fits_in(&released.allocation.resources).then_some(released)
    }

    /// Each limit that the request would exceed, from the leaf up. `taken` says what counts as in use.
    pub fn refusals<'a>(
        &'a self,
        chain: &'a LimitChain,
        request: &'a Resources,
        taken: fn(&Tracker) -> Resources,
    ) -> impl Iterator<Item = (&'a Limit, PendingReason)> {
        chain.limits.iter().filter_map(move |limit| {
            let usage = self.tracker(limit).map(|it| (it.running, taken(it)));
            let (running, taken) = usage.unwrap_or_default();
            Some((limit, limit.refusal(request, chain.waits_to_start.then_some(running), &taken)?))
        })
    }

    /// Whether it holds nothing but its configuration, and counters.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
            && self.capacity.is_zero()
            && self.queues.are_unused()
            && self.restored.is_none()
            && self.trackers.is_empty()
            && self.applications.is_empty()
            && self.allocations.is_empty()
            && self.members.is_empty()
            && self.go_with_gang.is_empty()
            && self.started_groups.is_empty()
            && self.cluster_usage.is_empty()
            && self.past_usage.is_empty()
            && self.timers.is_empty()
            && self.quota_timers.is_empty()
    }

    /// Appends what has changed to `changes`, also if it meets a bug half-way.
    pub fn apply(&mut self, op: Op, changes: &mut Changes) -> Checked {
        std::mem::swap(&mut self.changes, changes);
        let applied = self.perform(op);
        std::mem::swap(&mut self.changes, changes);
        applied
    }

    fn perform(&mut self, op: Op) -> Checked {
        match op {
            Op::SetTime(now) => self.now = self.now.max(now),
            Op::Configure(config) => {
                let before = self.queues.clone();
                self.queues.configure(&config, &self.config);
                self.changes.extend(self.queues.changes_since(&before));
                let sorts_anew = config.policy().node_order != self.policy().node_order;
                self.changes.extend(sorts_anew.then_some(Change::NodeOrder));
                self.changes.push(Change::Configured);
                (self.has_half_lives, self.config) = (has_half_lives(&config), config);
                self.note_all_usage();
            }
            Op::RestoreQueues(saved) => {
                let before = self.queues.clone();
                for (path, usage) in saved.usage() {
                    let usage = self.half_life(path).map(|it| PastUsage::restored(usage, it));
                    self.set_past_usage(path, usage);
                }
                self.restored = Some(Restored::new(saved, &self.config, &mut self.queues));
                self.changes.extend(self.queues.changes_since(&before));
                self.move_timer(None, Some(self.now), Timer::EndRecovery);
            }
            Op::AddNode(name, capacity) => {
                self.set_capacity(self.capacity.plus(&capacity));
                let added = NodeChange::Added(capacity.clone().into());
                self.changes.push(Change::Node(name.clone(), added));
                self.nodes.insert(name, NodeRecord { capacity, ..NodeRecord::default() });
            }
            Op::ResizeNode(name, capacity) => {
                let Some(node) = self.nodes.get_mut(&name) else { return Ok(()) };
                let was = std::mem::replace(&mut node.capacity, capacity.clone());
                self.set_capacity(self.capacity.plus(&capacity).minus(&was));
                self.changes.push(Change::Node(name, NodeChange::Resized(capacity.into())));
            }
            Op::SetSchedulable(name, schedulable) => {
                let Some(node) = self.nodes.get_mut(&name) else { return Ok(()) };
                node.schedulable = schedulable;
                self.changes.push(Change::Node(name, NodeChange::Schedulable(schedulable)));
            }
            Op::RemoveNode(name) => {
                let Some(node) = self.nodes.get(&name).cloned() else { return Ok(()) };
                self.changes.push(Change::Node(name.clone(), NodeChange::Removed));
                node.nominated.keys().try_for_each(|key| self.set_state(key, Pending))?;
                let mut keys = node.allocations.keys().chain(node.foreign_nominees.keys());
                keys.try_for_each(|key| self.release(key, Termination::StoppedByShim))?;
                self.set_capacity(self.capacity.minus(&node.capacity));
                self.nodes.remove(&name);
            }
            Op::AddApplication(application, queue) => {
                self.queues.enter(&queue, &application, &mut self.changes);
                let chain = LimitChain::new(&self.queues, &queue, &application.user, false).into();
                let owner = Owner { chain, age: (application.created, self.next_arrival()) };
                if owner.chain.options.placeholders_when_needed == Some(true) {
                    self.changes.push(Change::PlaceholdersWhenNeeded(application.id.clone(), true));
                }
                self.changes.push(Change::ApplicationAdded(application.clone(), queue));
                let id = application.id.clone();
                self.applications.insert(id, ApplicationRecord::new(application, owner));
            }
            Op::RemoveApplication(id) => self.remove_application(id),
            Op::UpdateRunState(id) => self.update_run_state(id)?,
            Op::UpdateLimits(id) => self.update_limits(&id)?,
            Op::StopSharingClasses(id) => {
                self.applications.get_mut(&id).or_bug()?.shares_classes = false
            }
            Op::Allocate(allocation, state) => {
                let old = self.allocations.get(&allocation.key).cloned();
                let application = |id| self.applications.get(id).or_bug();
                let application = allocation.application.as_ref().map(application).transpose()?;
                let follows_originator = application.is_some_and(|it| {
                    it.originators.values().any(|first| allocation.may_depend_on(&first.allocation))
                });
                let owner = application.map(|it| it.owner.clone());
                let shares_class = application.is_none_or(|it| it.shares_classes);
                let arrival = old.as_ref().map_or_else(|| self.next_arrival(), |old| old.arrival);
                let new = Record {
                    allocation,
                    arrival,
                    since: self.now,
                    state,
                    owner,
                    follows_originator,
                    shares_class,
                };
                self.put(old, new, true)?;
            }
            Op::SetState(key, state) => self.set_state(&key, state)?,
            Op::Preempt(victim, preemptor) => {
                let state = PlacedState::Preempted(self.now + VICTIM_TIMEOUT, preemptor);
                let record = self.record(&victim)?.clone();
                if let Some(GangRef { name, size }) = &record.allocation.member_of
                    && record.holds_a_slot()
                    && self.members_of(name) == *size as usize
                    && self.go_with_gang.contains_key(name)
                {
                    self.timers.insert((self.now, Timer::BrokenGang(name.clone(), self.now)));
                }
                self.set_state(&victim, Placed(record.node().or_bug()?.clone(), state))?;
            }
            Op::CountEviction => {
                self.evictions.push_back(self.now);
                let kept = self.policy().preemption.evictions_per_minute.unwrap_or(0);
                while self.evictions.len() > kept {
                    self.evictions.pop_front();
                }
            }
            Op::Release(key, termination) => self.release(&key, termination)?,
            Op::SetTimer(due, timer) => self.move_timer(None, Some(due), timer),
            Op::WatchMax(leaf) => self.watch_max(&leaf),
            Op::SetQuotaTimer(path, due) => {
                let delay =
                    self.queues.get(&path).or_bug()?.policy.properties.quota_preemption_delay;
                self.set_quota_timer(path, due.zip(delay));
            }
            Op::Expire(due, timer) => self.expire(due, timer)?,
        }
        Ok(())
    }

    fn expire(&mut self, due: Instant, timer: Timer) -> Checked {
        self.move_timer(Some(due), None, timer.clone());
        match timer {
            Timer::Complete(id) => {
                self.changes.push(Change::ApplicationState(id.clone(), Completed));
                self.remove_application(id);
            }
            Timer::StopRunning(id) => self.changes.push(Change::RunState(id)),
            Timer::VictimOverdue(key) => {
                let victim = self.record(&key)?.clone();
                let overdue = Placed(victim.node().or_bug()?.clone(), PlacedState::Overdue);
                self.set_state(&key, overdue)?;
                self.changes.push(Change::Overdue(victim));
            }
            Timer::QuotaPreemption(queue) => self.set_quota_timer(queue, None),
            Timer::BrokenGang(..) => {}
            Timer::ForgetUsage(path) => self.set_past_usage(&path, None),
            Timer::EndRecovery => {
                self.note_all_usage();
                self.restored = None;
                self.queues.prune_all(&mut self.changes);
            }
        }
        Ok(())
    }

    fn set_state(&mut self, key: &AllocationKey, state: AllocationState) -> Checked {
        let old = self.record(key)?.clone();
        let new = Record { since: self.now, state, ..Record::clone(&old) };
        self.put(Some(old), new, false)
    }

    /// `is_sent`: the shim has just sent it.
    fn put(&mut self, old: Option<Arc<Record>>, mut new: Record, is_sent: bool) -> Checked {
        let placed_since = old.as_ref().filter(|old| old.node().is_some()).map(|old| old.since);
        let bound_at = new.allocation.bound_at;
        let is_bound_late = old.as_ref().is_some_and(|old| {
            old.allocation.bound_at != bound_at
                && bound_at.is_some_and(|it| it.roughly() > old.since)
        });
        new.since = placed_since.filter(|_| !is_bound_late).unwrap_or(new.since);
        let new = Arc::new(new);
        old.iter().try_for_each(|old| self.count(old, Sign::Removed))?;
        self.allocations.insert(new.key().clone(), new.clone());
        self.count(&new, Sign::Added)?;
        if placed_since.is_none() && (is_sent || new.node().is_some()) {
            self.changes.push(Change::Arrived(new.clone()));
            self.update_state(&new, Sign::Added)?;
        } else if is_sent && new.allocation.is_placeholder {
            // After a restart, the shim may learn the size of its gang only now.
            self.update_state(&new, Sign::Added)?;
        }
        Ok(())
    }

    fn release(&mut self, key: &AllocationKey, termination: Termination) -> Checked {
        let Some(record) = self.allocations.remove(key) else { return Ok(()) };
        let owner = record.allocation.application.as_ref().and_then(|id| self.applications.get(id));
        let held = Arc::new(owner.map(|it| it.allocated.clone()).unwrap_or_default());
        self.count(&record, Sign::Removed)?;
        if let (Placed(node, _), None) = (&record.state, &record.owner) {
            self.nodes.get_mut(node).or_bug()?.last_foreign_exit = self.arrivals;
        }
        self.changes.push(Change::Released(record.clone(), termination, held));
        if let Placed(node, PlacedState::ReplacedBy(by)) = &record.state
            && self.allocations.get(by).is_some_and(|ask| ask.state == ReplacingPlaceholder)
        {
            // Only the shim's word that the placeholder was replaced says that its room is free.
            let is_free = termination == Termination::PlaceholderReplaced;
            let state = if is_free { Placed(node.clone(), PlacedState::Active) } else { Pending };
            self.set_state(by, state)?;
        }
        self.update_state(&record, Sign::Removed)
    }

    /// The one place where a record is added to the totals and indexes, or taken out of them.
    fn count(&mut self, record: &Arc<Record>, sign: Sign) -> Checked {
        self.changes.push(Change::Counted(record.clone(), sign));
        let (Allocation { key, resources, member_of, .. }, state) =
            (&*record.allocation, &record.state);
        if let Some(Owner { chain, .. }) = &record.owner {
            self.queues.edit_totals(&chain.queue, |queue| queue.count(state, resources, sign));
            if self.has_half_lives && record.is_allocated() {
                prefixes(&chain.queue).for_each(|path| self.note_usage(&path.into()));
            }
        }
        if record.node().is_some() {
            self.cluster_usage.count_in_cluster(record, sign);
        }
        match state {
            Placed(node, _) | Nominated(node) | ForeignNominee(node) => {
                self.nodes.get_mut(node).or_bug()?.count(record, sign)
            }
            Orphan => {}
            _ => return Ok(()),
        }
        if let Placed(_, PlacedState::Preempted(until, _)) = state {
            sign.insert(&mut self.timers, &(*until, Timer::VictimOverdue(key.clone())));
        }
        let Some((id, Owner { chain, .. })) = record.application() else { return Ok(()) };
        if let Some(gang) = member_of.as_ref().filter(|_| record.holds_a_slot()) {
            sign.count(&mut self.members, &gang.name);
            if chain.options.evicts_whole_gangs == Some(true) {
                sign.link(&mut self.go_with_gang, &gang.name, key);
            }
        }
        self.started_groups.count(record, sign);
        self.applications.get_mut(id).or_bug()?.count(record, sign);
        self.track(chain, |tracker| tracker.count(record, sign));
        Ok(())
    }

    fn track(&mut self, chain: &LimitChain, change: impl Fn(&mut Tracker)) {
        chain
            .limits
            .iter()
            .for_each(|limit| edit(&mut self.trackers, limit, Tracker::is_empty, &change));
    }

    /// Of the record's application, now that the record has arrived or was released.
    fn update_state(&mut self, record: &Record, sign: Sign) -> Checked {
        let Some(id) = &record.allocation.application else { return Ok(()) };
        let owner = self.applications.get_mut(id).or_bug()?;
        sign.insert(&mut owner.keys, record.key());
        if let Some(state) =
            owner.next_state((sign == Sign::Added).then_some(record), &self.members)
        {
            let due = (state == Completing).then(|| self.now + COMPLETING);
            owner.state = Some(state);
            owner.has_run |= state == Running;
            let was_due = std::mem::replace(&mut owner.completes_at, due);
            self.move_timer(was_due, due, Timer::Complete(id.clone()));
            self.changes.push(Change::ApplicationState(id.clone(), state));
        }
        Ok(())
    }

    fn remove_application(&mut self, id: ApplicationId) {
        if let Some(ApplicationRecord { owner, completes_at, .. }) = self.applications.remove(&id) {
            self.move_timer(completes_at, None, Timer::Complete(id.clone()));
            self.changes.push(Change::ApplicationRemoved(id.clone()));
            self.queues.leave(&owner.chain.queue, &id, &mut self.changes);
        }
    }

    fn update_run_state(&mut self, id: ApplicationId) -> Checked {
        let record = self.applications.get(&id).or_bug()?;
        let (was, is) = (record.run_state, record.next_run_state(self.now));
        if was != is {
            if [was, is].contains(&RunState::NotRunning) {
                let sign = if was == RunState::NotRunning { Sign::Added } else { Sign::Removed };
                self.count_running(record.owner.chain.clone(), sign);
            }
            self.applications.get_mut(&id).or_bug()?.run_state = is;
            self.move_timer(was.deadline(), is.deadline(), Timer::StopRunning(id.clone()));
            self.changes.push(Change::RunState(id));
        }
        Ok(())
    }

    fn update_limits(&mut self, id: &ApplicationId) -> Checked {
        let record = self.applications.get(id).or_bug()?;
        let (old, is_running) = (&record.owner, record.is_running());
        let user = &record.application.user;
        let chain = LimitChain::new(&self.queues, &old.chain.queue, user, is_running);
        if chain != *old.chain {
            let (old, new) = (old.chain.clone(), Arc::new(chain));
            let [was, is] =
                [&old, &new].map(|it| it.options.placeholders_when_needed == Some(true));
            self.changes
                .extend((was != is).then(|| Change::PlaceholdersWhenNeeded(id.clone(), is)));
            if is_running {
                self.count_running(old, Sign::Removed);
                self.count_running(new.clone(), Sign::Added);
            }
            let record = self.applications.get_mut(id).or_bug()?;
            (record.owner.chain, record.under_old_limits) = (new, record.keys.clone());
        }
        let record = self.applications.get_mut(id).or_bug()?;
        let keys = Vec::from_iter(
            std::iter::from_fn(|| record.under_old_limits.remove_min()).take(MOVED_AT_ONCE),
        );
        let (owner, has_more) = (Some(record.owner.clone()), !record.under_old_limits.is_empty());
        let records =
            Vec::from_iter(keys.iter().filter_map(|key| self.allocations.get(key).cloned()));
        records.iter().try_for_each(|record| self.count(record, Sign::Removed))?;
        for record in records {
            let record = Arc::new(Record { owner: owner.clone(), ..Record::clone(&record) });
            self.allocations.insert(record.key().clone(), record.clone());
            self.count(&record, Sign::Added)?;
        }
        self.changes.extend(has_more.then(|| Change::LimitsOutdated(OrdSet::unit(id.clone()))));
        Ok(())
    }

    fn count_running(&mut self, chain: Arc<LimitChain>, sign: Sign) {
        self.track(&chain, |tracker| sign.add(&mut tracker.running, &1));
        self.queues.edit_totals(&chain.queue, |queue| sign.add(&mut queue.running, &1));
        self.changes.push(Change::Running(chain, sign));
    }

    fn set_capacity(&mut self, capacity: Resources) {
        (self.cluster_limit, self.capacity) = (Some(Limit::of_cluster(&capacity)), capacity);
    }

    /// For the queue's past usage. The queue need not exist.
    fn half_life(&self, path: &QueuePath) -> Option<Duration> {
        let (parent, _) = self.queues.nearest(&prefixes(path).nth(1)?.into())?;
        self.queues.options(parent).half_life.filter(|it| !it.is_zero())
    }

    fn note_all_usage(&mut self) {
        let (queues, past) = (self.queues.clone(), self.past_usage.clone());
        let in_use = queues.subtree(&ROOT.into()).filter(|(_, it)| !it.allocated.is_zero());
        in_use.map(|(path, _)| path).chain(past.keys()).for_each(|path| self.note_usage(path));
    }

    /// What the queue uses may have changed.
    fn note_usage(&mut self, path: &QueuePath) {
        let usage = self.half_life(path).map(|half_life| {
            let known = self.past_usage.get(path).cloned();
            let mut usage = known.unwrap_or_else(|| PastUsage::new(half_life, self.now));
            let using = self.queues.get(path).map(|it| it.allocated.clone());
            usage.set(using.unwrap_or_default(), half_life, self.now);
            usage
        });
        self.set_past_usage(path, usage);
    }

    fn set_past_usage(&mut self, path: &QueuePath, usage: Option<PastUsage>) {
        let due = usage.as_ref().and_then(PastUsage::forgotten_at);
        let was_due = replace(&mut self.past_usage, path, usage).and_then(|it| it.forgotten_at());
        self.move_timer(was_due, due, Timer::ForgetUsage(path.clone()));
    }

    fn watch_max(&mut self, leaf: &QueuePath) {
        let is_enabled = self.policy().preemption.over_quota;
        if !is_enabled && self.quota_timers.is_empty() {
            return;
        }
        let timer = |(path, queue): (&QueuePath, &Queue)| {
            // As in YuniKorn, a queue that a placement rule has made is exempt.
            let applies = is_enabled && queue.origin != Origin::Dynamic && queue.is_over_max();
            let delay = queue.policy.properties.quota_preemption_delay.filter(|_| applies);
            // A reload that changes the delay moves the deadline by the difference.
            let (due, was) =
                self.quota_timers.get(path).copied().unwrap_or((self.now, Duration::ZERO));
            let due = delay.map(|delay| ((due + delay).earlier_by(was), delay));
            (path.clone(), due)
        };
        let timers: Vec<_> = self.queues.lineage(leaf).map(timer).collect();
        timers.into_iter().for_each(|(queue, due)| self.set_quota_timer(queue, due));
    }

    fn set_quota_timer(&mut self, queue: QueuePath, timer: Option<(Instant, Duration)>) {
        let was = replace(&mut self.quota_timers, &queue, timer);
        self.move_timer(was.map(|it| it.0), timer.map(|it| it.0), Timer::QuotaPreemption(queue));
    }

    fn move_timer(&mut self, from: Option<Instant>, to: Option<Instant>, timer: Timer) {
        from.and_then(|due| self.timers.remove(&(due, timer.clone())));
        self.timers.extend(to.map(|due| (due, timer)));
    }

    fn next_arrival(&mut self) -> u64 {
        self.arrivals += 1;
        self.arrivals
    }
}

fn has_half_lives(config: &Config) -> bool {
    Options::in_queues(&config.policy().queues).any(|it| it.half_life.is_some())
}
