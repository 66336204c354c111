//! The ledger: nodes, queues, applications, allocations, and their totals. Only [`Ledger::apply`] changes it.
//!
//! It decides nothing, and knows nothing of the order in which asks are tried.

mod allocations;
mod applications;
mod dynamic;
mod limits;
mod nodes;
mod op;
mod priority;
mod queues;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet, Vector};

use super::config::Config;
use crate::bug::{Checked, OrBug};
use crate::model::{ApplicationId, Instant, NodeName, QueuePath, Resources};
use crate::si::{Allocation, AllocationKey, ApplicationState, PendingReason, Termination};
use crate::sign::{Sign, replace};
use AllocationState::{Nominated, Pending, Placed, ReplacingPlaceholder};
pub use allocations::{Age, AllocationState, Owner, PlacedState, Record};
pub use applications::{ApplicationRecord, RunState};
pub use limits::{Limit, LimitChain, Tracker};
pub use nodes::NodeRecord;
pub use op::{Change, NodeChange, Op, QueueChange, Timer};
pub use priority::PriorityOffset;
pub use queues::{Origin, Queue, Queues, ROOT};

/// A victim that is still there after this long, as on a dead node, is no longer waited for.
const VICTIM_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub struct Ledger {
    now: Instant,
    config: Config,
    nodes: OrdMap<NodeName, NodeRecord>,
    /// Of all nodes.
    capacity: Resources,
    queues: Queues,
    /// Of the limits under which anything is in use.
    trackers: OrdMap<Limit, Tracker>,
    applications: OrdMap<ApplicationId, ApplicationRecord>,
    allocations: OrdMap<AllocationKey, Arc<Record>>,
    /// The times of the latest evictions, as many as the rate limit allows in a minute.
    evictions: Vector<Instant>,
    timers: OrdSet<(Instant, Timer)>,
    quota_timers: OrdMap<QueuePath, Instant>,
    /// Counts applications and asks, to keep those of one second in their order of arrival.
    arrivals: u64,
}

impl Ledger {
    pub fn new(config: Config) -> Self {
        let mut queues = Queues::default();
        queues.configure(config.policy());
        Self { config, queues, ..Self::default() }
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn config(&self) -> &Config {
        &self.config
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

    pub fn tracker(&self, limit: &Limit) -> Option<&Tracker> {
        self.trackers.get(limit)
    }

    pub fn applications(&self) -> &OrdMap<ApplicationId, ApplicationRecord> {
        &self.applications
    }

    pub fn allocations(&self) -> &OrdMap<AllocationKey, Arc<Record>> {
        &self.allocations
    }

    pub fn evictions(&self) -> &Vector<Instant> {
        &self.evictions
    }

    pub fn next_timer(&self) -> Option<&(Instant, Timer)> {
        self.timers.get_min()
    }

    /// The placeholders that the ask could replace.
    pub fn placeholders_for(&self, ask: &Allocation) -> impl Iterator<Item = &Record> + use<'_> {
        let id =
            ask.application.as_ref().filter(|_| !ask.is_placeholder && !ask.task_group.is_empty());
        let group = id.and_then(|id| self.applications.get(id)?.placeholders.get(&ask.task_group));
        group.into_iter().flat_map(OrdMap::values).map(Arc::as_ref)
    }

    /// Each limit that the request would exceed, from the leaf up. `taken` says what counts as in use.
    pub fn refusals<'a>(
        &'a self,
        chain: &'a LimitChain,
        request: &'a Resources,
        taken: fn(&Tracker) -> Resources,
    ) -> impl Iterator<Item = (&'a Limit, PendingReason)> {
        chain.limits.iter().filter_map(move |limit| {
            let (running, taken) =
                self.tracker(limit).map(|it| (it.running, taken(it))).unwrap_or_default();
            Some((limit, limit.refusal(request, chain.waits_to_start.then_some(running), &taken)?))
        })
    }

    /// Whether it holds nothing but its configuration, and counters.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
            && self.capacity.is_zero()
            && self.queues.are_unused()
            && self.trackers.is_empty()
            && self.applications.is_empty()
            && self.allocations.is_empty()
            && self.timers.is_empty()
            && self.quota_timers.is_empty()
    }

    /// Appends what has changed to `changes`, also if it meets a bug half-way.
    pub fn apply(&mut self, op: Op, changes: &mut Vec<Change>) -> Checked {
        match op {
            Op::SetTime(now) => self.now = self.now.max(now),
            Op::Configure(config) => {
                let sorts_nodes_anew =
                    config.policy().node_order != self.config.policy().node_order;
                let before = self.queues.clone();
                self.queues.configure(config.policy());
                self.config = config;
                changes.extend(self.queues.changes_since(&before));
                changes.push(Change::Configured { sorts_nodes_anew });
            }
            Op::AddNode(name, capacity) => {
                self.capacity += &capacity;
                changes
                    .push(Change::Node(name.clone(), NodeChange::Added(capacity.clone().into())));
                self.nodes.insert(name, NodeRecord { capacity, ..NodeRecord::default() });
            }
            Op::ResizeNode(name, capacity) => {
                let Some(node) = self.nodes.get_mut(&name) else { return Ok(()) };
                self.capacity += &capacity.minus(&node.capacity);
                node.capacity = capacity.clone();
                changes.push(Change::Node(name, NodeChange::Resized(capacity.into())));
            }
            Op::SetSchedulable(name, schedulable) => {
                let Some(node) = self.nodes.get_mut(&name) else { return Ok(()) };
                node.schedulable = schedulable;
                changes.push(Change::Node(name, NodeChange::Schedulable(schedulable)));
            }
            Op::RemoveNode(name) => {
                let Some(node) = self.nodes.get(&name).cloned() else { return Ok(()) };
                changes.push(Change::Node(name.clone(), NodeChange::Removed));
                node.nominated.keys().try_for_each(|key| self.set_state(key, Pending, changes))?;
                for key in node.allocations.keys() {
                    self.release(key, Termination::StoppedByShim, changes)?;
                }
                self.capacity -= &node.capacity;
                self.nodes.remove(&name);
            }
            Op::AddApplication(application, queue) => {
                self.queues.enter(&queue, &application, changes);
                let limits = LimitChain::new(&self.queues, &queue, &application.user, false).into();
                let owner = Owner { limits, age: (application.created, self.next_arrival()) };
                changes.push(Change::ApplicationAdded(application.clone(), queue));
                self.applications
                    .insert(application.id.clone(), ApplicationRecord::new(application, owner));
            }
            Op::RemoveApplication(id) => self.remove_application(id, changes),
            Op::UpdateRunState(id) => self.update_run_state(id, changes)?,
            Op::UpdateLimits(id) => self.update_limits(&id, changes)?,
            Op::Allocate(allocation, state) => {
                let old = self.allocations.get(&allocation.key).cloned();
                let owner =
                    allocation.application.as_ref().map(|id| self.applications.get(id).or_bug());
                let owner = owner.transpose()?.map(|it| it.owner.clone());
                let arrival = old.as_ref().map_or_else(|| self.next_arrival(), |old| old.arrival);
                let new = Record { allocation, arrival, since: self.now, state, owner };
                self.put(old, new, true, changes)?;
            }
            Op::SetState(key, state) => self.set_state(&key, state, changes)?,
            Op::Preempt { victims, preemptor } => {
                let state = PlacedState::Preempted { until: self.now + VICTIM_TIMEOUT, preemptor };
                for key in &victims {
                    let node = self.allocations.get(key).and_then(|it| it.node()).or_bug()?;
                    self.set_state(key, Placed(node.clone(), state.clone()), changes)?;
                    self.evictions.push_back(self.now);
                }
                while self.evictions.len()
                    > self.config.policy().preemption.evictions_per_minute.unwrap_or(0)
                {
                    self.evictions.pop_front();
                }
            }
            Op::Release(key, termination) => self.release(&key, termination, changes)?,
            Op::WatchMax(leaf) => self.watch_max(&leaf),
            Op::SetQuotaTimer(queue, due) => self.set_quota_timer(queue, due),
            Op::Expire(due, timer) => self.expire(due, timer, changes)?,
        }
        Ok(())
    }

    fn expire(&mut self, due: Instant, timer: Timer, changes: &mut Vec<Change>) -> Checked {
        self.move_timer(Some(due), None, timer.clone());
        match timer {
            Timer::Complete(id) => {
                changes.push(Change::ApplicationState(id.clone(), ApplicationState::Completed));
                self.remove_application(id, changes);
            }
            Timer::StopRunning(id) => changes.push(Change::RunState(id)),
            Timer::VictimOverdue(key) => {
                let victim = self.allocations.get(&key).or_bug()?.clone();
                self.set_state(
                    &key,
                    Placed(victim.node().or_bug()?.clone(), PlacedState::Overdue),
                    changes,
                )?;
                changes.push(Change::Overdue(victim));
            }
            Timer::QuotaPreemption(queue) => self.set_quota_timer(queue, None),
        }
        Ok(())
    }

    fn set_state(
        &mut self,
        key: &AllocationKey,
        state: AllocationState,
        changes: &mut Vec<Change>,
    ) -> Checked {
        let old = self.allocations.get(key).or_bug()?.clone();
        let new = Record { since: self.now, state, ..Record::clone(&old) };
        self.put(Some(old), new, false, changes)
    }

    /// `is_sent`: the shim has just sent it.
    fn put(
        &mut self,
        old: Option<Arc<Record>>,
        mut new: Record,
        is_sent: bool,
        changes: &mut Vec<Change>,
    ) -> Checked {
        let placed_since = old.as_ref().filter(|old| old.node().is_some()).map(|old| old.since);
        new.since = placed_since.unwrap_or(new.since);
        let new = Arc::new(new);
        old.iter().try_for_each(|old| self.count(old, Sign::Removed, changes))?;
        self.allocations.insert(new.key().clone(), new.clone());
        self.count(&new, Sign::Added, changes)?;
        if placed_since.is_none() && (is_sent || new.node().is_some()) {
            changes.push(Change::Arrived(new.clone()));
            self.update_state(&new, Sign::Added, changes)?;
        }
        Ok(())
    }

    fn release(
        &mut self,
        key: &AllocationKey,
        termination: Termination,
        changes: &mut Vec<Change>,
    ) -> Checked {
        let Some(record) = self.allocations.remove(key) else { return Ok(()) };
        let owner = record.allocation.application.as_ref().and_then(|id| self.applications.get(id));
        let held = Arc::new(owner.map(|it| it.allocated.clone()).unwrap_or_default());
        self.count(&record, Sign::Removed, changes)?;
        changes.push(Change::Released { record: record.clone(), termination, held });
        if let Placed(node, PlacedState::Replaced { by }) = &record.state
            && self.allocations.get(by).is_some_and(|ask| ask.state == ReplacingPlaceholder)
        {
            // Only the shim's word that the placeholder was replaced says that its room is free.
            let is_free = termination == Termination::PlaceholderReplaced;
            self.set_state(
                by,
                if is_free { Placed(node.clone(), PlacedState::Active) } else { Pending },
                changes,
            )?;
        }
        self.update_state(&record, Sign::Removed, changes)
    }

    /// The one place where a record is added to the totals and indexes, or taken out of them.
    fn count(&mut self, record: &Arc<Record>, sign: Sign, changes: &mut Vec<Change>) -> Checked {
        changes.push(Change::Counted(record.clone(), sign));
        let (Allocation { key, resources, application, .. }, state) =
            (&*record.allocation, &record.state);
        if let Some(Owner { limits, .. }) = &record.owner {
            self.queues.edit_totals(&limits.queue, |queue| queue.count(state, resources, sign));
        }
        let (Placed(node, _) | Nominated(node)) = state else { return Ok(()) };
        let (node, is_placed) = (self.nodes.get_mut(node).or_bug()?, record.node().is_some());
        if is_placed {
            sign.put(&mut node.allocations, key, record);
            sign.add(
                if application.is_some() { &mut node.allocated } else { &mut node.occupied },
                resources,
            );
        } else {
            sign.put(&mut node.nominated, key, record);
        }
        if let Placed(_, PlacedState::Preempted { until, .. }) = state {
            sign.insert(&mut self.timers, &(*until, Timer::VictimOverdue(key.clone())));
        }
        let Some((id, Owner { limits, .. })) = application.as_ref().zip(record.owner.as_ref())
        else {
            return Ok(());
        };
        let owner = self.applications.get_mut(id).or_bug()?;
        sign.add(if is_placed { &mut owner.allocated } else { &mut owner.nominated }, resources);
        if let Some(group) = record.replaceable_in() {
            sign.put_within(&mut owner.placeholders, group, key, record);
        }
        self.track(limits, |it| {
            sign.add(if is_placed { &mut it.allocated } else { &mut it.nominated }, resources)
        });
        Ok(())
    }

    fn track(&mut self, chain: &LimitChain, edit: impl Fn(&mut Tracker)) {
        for limit in &chain.limits {
            let tracker = self.trackers.entry(limit.clone()).or_default();
            edit(tracker);
            if *tracker == Tracker::default() {
                self.trackers.remove(limit);
            }
        }
    }

    /// Of the record's application, now that the record has arrived or was released.
    fn update_state(&mut self, record: &Record, sign: Sign, changes: &mut Vec<Change>) -> Checked {
        let Some(id) = &record.allocation.application else { return Ok(()) };
        let owner = self.applications.get_mut(id).or_bug()?;
        sign.insert(&mut owner.keys, record.key());
        if let Some((state, due)) =
            owner.next_state((sign == Sign::Added).then_some(record), self.now)
        {
            owner.state = Some(state);
            let was_due = std::mem::replace(&mut owner.completes_at, due);
            self.move_timer(was_due, due, Timer::Complete(id.clone()));
            changes.push(Change::ApplicationState(id.clone(), state));
        }
        Ok(())
    }

    fn remove_application(&mut self, id: ApplicationId, changes: &mut Vec<Change>) {
        if let Some(ApplicationRecord { owner, completes_at, .. }) = self.applications.remove(&id) {
            self.move_timer(completes_at, None, Timer::Complete(id.clone()));
            changes.push(Change::ApplicationRemoved(id.clone(), owner.limits.queue.clone()));
            self.queues.leave(&owner.limits.queue, &id, changes);
        }
    }

    fn update_run_state(&mut self, id: ApplicationId, changes: &mut Vec<Change>) -> Checked {
        let record = self.applications.get(&id).or_bug()?;
        let (was, is) = (record.run_state, record.next_run_state(self.now));
        if was != is {
            if [was, is].contains(&RunState::NotRunning) {
                let sign = if was == RunState::NotRunning { Sign::Added } else { Sign::Removed };
                self.count_running(record.owner.limits.clone(), sign, changes);
            }
            self.applications.get_mut(&id).or_bug()?.run_state = is;
            self.move_timer(was.deadline(), is.deadline(), Timer::StopRunning(id.clone()));
            changes.push(Change::RunState(id));
        }
        Ok(())
    }

    fn update_limits(&mut self, id: &ApplicationId, changes: &mut Vec<Change>) -> Checked {
        let record = self.applications.get(id).or_bug()?;
        let (old, is_running) = (&record.owner, record.is_running());
        let limits =
            LimitChain::new(&self.queues, &old.limits.queue, &record.application.user, is_running);
        if limits == *old.limits {
            return Ok(());
        }
        let (old, new) = (old.clone(), Owner { limits: limits.into(), age: old.age });
        let records = record.keys.iter().map(|key| self.allocations.get(key).cloned().or_bug());
        let records = records.collect::<Checked<Vec<_>>>()?;
        records.iter().try_for_each(|record| self.count(record, Sign::Removed, changes))?;
        if is_running {
            self.count_running(old.limits, Sign::Removed, changes);
            self.count_running(new.limits.clone(), Sign::Added, changes);
        }
        for record in records {
            let record = Arc::new(Record { owner: Some(new.clone()), ..Record::clone(&record) });
            self.allocations.insert(record.key().clone(), record.clone());
            self.count(&record, Sign::Added, changes)?;
        }
        self.applications.get_mut(id).or_bug()?.owner = new;
        Ok(())
    }

    fn count_running(&mut self, chain: Arc<LimitChain>, sign: Sign, changes: &mut Vec<Change>) {
        self.track(&chain, |tracker| sign.add(&mut tracker.running, &1));
        self.queues.edit_totals(&chain.queue, |queue| sign.add(&mut queue.running, &1));
        changes.push(Change::Running(chain, sign));
    }

    fn watch_max(&mut self, leaf: &QueuePath) {
        let is_enabled = self.config.policy().preemption.over_quota;
        if !is_enabled && self.quota_timers.is_empty() {
            return;
        }
        let timer = |(path, queue): (&QueuePath, &Queue)| {
            let is_over =
                || queue.policy.max.resources.iter().any(|(it, max)| queue.expected(it) > *max);
            let delay = queue.policy.properties.quota_preemption_delay;
            let due = delay.filter(|_| is_enabled && is_over()).map(|delay| self.now + delay);
            // A reload that shortens the delay counts at once.
            (
                path.clone(),
                due.map(|due| self.quota_timers.get(path).map_or(due, |set| due.min(*set))),
            )
        };
        let timers: Vec<_> = self.queues.lineage(leaf).map(timer).collect();
        timers.into_iter().for_each(|(queue, due)| self.set_quota_timer(queue, due));
    }

    fn set_quota_timer(&mut self, queue: QueuePath, due: Option<Instant>) {
        let was_due = replace(&mut self.quota_timers, &queue, due);
        self.move_timer(was_due, due, Timer::QuotaPreemption(queue));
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
