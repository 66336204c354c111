//! What waits, in which order, and what is to be tried next. [`Pending::follow`] derives it from the ledger's changes.
//!
//! Nothing here polls. A class that gets stuck is retried soon after, and from then on only if the ledger has changed.

mod backlog;
mod class;
mod gangs;
mod nodes;
mod order;
mod reservations;
mod scale_up;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet, Vector};

use super::ledger::AllocationState::{
    self, ChoosingPlaceholder, ForeignNominee, Nominated, Placed,
};
use super::ledger::{Change, Ledger, Limit, NodeChange, PlacedState, QueueChange, Record, Timer};
use super::victim_cost::VictimCost;
use crate::bug::{Checked, OrBug};
use crate::model::{ApplicationId, Instant, NodeName, QueuePath, Text};
use crate::si::{AllocationKey, Scope};
use crate::sign::Sign;
use backlog::Backlog;
use class::Activity::{Asleep, Ready, Reporting};
pub use class::{AskClass, AskRank, Asks, Reported, Requirements, Share};
pub use gangs::{Gang, GangState, Gangs};
use nodes::SortedNodes;
pub use nodes::{NodeSearch, all_admitting, first_admitting};
use order::Orders;
pub use order::PlaceInLine;
use reservations::Reservations;
pub use reservations::{Demand, Grant, Holder, Place, Reservation};
use scale_up::ScaleUpHeadroom;

/// How long a class that was just served waits before it reserves again. YuniKorn waits as long.
pub const RESERVATION_DELAY: Duration = Duration::from_secs(2);
/// Shorter than [`RESERVATION_DELAY`], so that a class which was just served does not get its node back first.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A retry may visit every node, so many classes are retried more seldom.
const RETRY_DELAY_PER_CLASS: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct Pending {
    backlog: Backlog,
    nodes: SortedNodes,
    orders: Orders,
    gangs: Gangs,
    reservations: Reservations,
    scale_up: ScaleUpHeadroom,
    /// Applications whose limits come from a policy that has changed since.
    outdated: OrdSet<ApplicationId>,
    /// The asks that have yet to be given a placeholder to replace, in their order of arrival.
    replacements: OrdMap<u64, Arc<Record>>,
    nominated: OrdMap<AllocationKey, NodeName>,
    /// Nominated asks that may fit by now, or never.
    nominations_to_check: OrdSet<AllocationKey>,
    /// The victims that are still waited for.
    preempted: OrdSet<AllocationKey>,
    /// The next search for victims starts here, past the nodes that had nothing to give.
    last_nominated_node: NodeName,
    /// The least that victims can cost for the next ask of this class, at this instant.
    least_cost: Option<(AskClass, Instant, VictimCost)>,
    /// When every sleeping class is to be retried, and those that the present pass has not reached.
    retry_all_at: Option<Instant>,
    to_retry: Vector<AskClass>,
    /// Whose totals have changed, so that their places in the orders must. Empty between units of work.
    changed_applications: BTreeSet<ApplicationId>,
    changed_gangs: BTreeSet<Text>,
    changed_queues: BTreeSet<QueuePath>,
}

/// One unit of work, in the order of precedence.
pub enum Task {
    UpdateLimits(ApplicationId),
    CheckNomination(AllocationKey),
    ReplacePlaceholder(Arc<Record>),
    /// No node met these requirements, and some node has improved since.
    Recheck(Arc<Requirements>),
    Place(AskClass),
    /// A limit no longer has headroom for this ask, which was reported as unschedulable.
    WithdrawScaleUp(AllocationKey),
    Report(AskClass),
    Expire(Instant, Timer),
    /// The class is stuck, and may preempt or reserve.
    Retry(AskClass),
}

/// What an action has found out about waiting asks. None of it changes the ledger.
#[derive(Clone)]
pub enum Update {
    /// How far the search for a node has come, and whether it has found one.
    Searched(Arc<Requirements>, NodeSearch, bool),
    /// The class does not fit, and the shim is to hear why. The limit, if any, is the one that must wake it.
    Blocked(AskClass, Option<Limit>),
    /// All is said.
    Asleep(AskClass, Option<Limit>),
    Ready(AskClass),
    /// One of its asks has got a node, so its wait starts afresh.
    Served(AskClass),
    Reported(AskClass, AskRank, AllocationKey, Reported),
    /// When the class is next retried, and the earliest time for its next search for victims.
    RetryAt(AskClass, Option<Instant>, Instant),
    /// Takes the place of any that the holder has.
    Reserve(Holder, Arc<Reservation>),
    /// The reservation with this grant has kept the class out.
    WaitsBehind(AskClass, Grant),
    LeastCost(AskClass, VictimCost),
    Nominated(AllocationKey, NodeName),
    Reconsider(Scope),
    /// Something has happened that may give a stuck class or a preemptor a new chance.
    RetrySoon,
}

impl Pending {
    /// All that follows from the ledger alone. Reservations, reports and waiting times start afresh.
    pub fn rebuilt(ledger: &Ledger) -> Checked<Self> {
        let mut new = Self::default();
        ledger.nodes().keys().for_each(|node| new.nodes.update(node, true, ledger));
        new.outdated = ledger.applications().keys().cloned().collect();
        ledger.allocations().values().try_for_each(|it| new.count(it, Sign::Added, ledger))?;
        new.retry_soon(ledger);
        Ok(new)
    }

    pub fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    pub fn nodes(&self) -> &SortedNodes {
        &self.nodes
    }

    pub fn gangs(&self) -> &Gangs {
        &self.gangs
    }

    pub fn scale_up(&self) -> &ScaleUpHeadroom {
        &self.scale_up
    }

    pub fn reservations(&self) -> &Reservations {
        &self.reservations
    }

    /// The class that stands for the holder in the order.
    pub fn class_of<'a>(&'a self, holder: &'a Holder) -> Option<&'a AskClass> {
        match holder {
            Holder::Class(class) => Some(class),
            Holder::Gang(name) => self.gangs.named(name)?.first_class(),
        }
    }

    /// The ask that stands for the holder.
    pub fn ask_of<'a>(&self, holder: &Holder, ledger: &'a Ledger) -> Option<&'a Record> {
        let ask = self.backlog.head(self.class_of(holder)?)?;
        ledger.allocations().get(ask).map(Arc::as_ref)
    }

    pub fn place_in_line(&self, class: &AskClass, ledger: &Ledger) -> Option<PlaceInLine> {
        self.orders.place_in_line(class, ledger, &self.backlog)
    }

    /// The class passes no reservation up to this one. That has kept it out, or an earlier ask of its queue.
    pub fn waited_behind(&self, class: &AskClass) -> Option<Grant> {
        let asks = self.backlog.asks(class)?;
        self.orders
            .kept_out_before(&class.chain.queue, asks.head()?.0.1)
            .max(Some(asks.status.waits_behind))
    }

    /// Whether the latest placement in its queue was of an ask that came after its first.
    pub fn was_overtaken(&self, class: &AskClass) -> bool {
        let first = self.backlog.asks(class).and_then(|asks| Some(asks.head()?.0.1));
        first.is_some() && first < self.orders.last_placed_in(&class.chain.queue)
    }

    pub fn least_cost(&self, class: &AskClass, now: Instant) -> VictimCost {
        let known = self.least_cost.as_ref().filter(|(of, at, _)| (of, *at) == (class, now));
        known.map(|(.., cost)| *cost).unwrap_or_default()
    }

    pub fn priority_of(&self, queue: &QueuePath) -> Option<i32> {
        self.orders.priority_of(queue)
    }

    pub fn nominated(&self) -> &OrdMap<AllocationKey, NodeName> {
        &self.nominated
    }

    pub fn preempted(&self) -> &OrdSet<AllocationKey> {
        &self.preempted
    }

    pub fn last_nominated_node(&self) -> &NodeName {
        &self.last_nominated_node
    }

    pub fn is_empty(&self) -> bool {
        self.backlog.is_empty()
            && self.nodes.is_empty()
            && self.orders.is_empty()
            && self.gangs.is_empty()
            && self.reservations.is_empty()
            && self.scale_up.is_empty()
            && self.nominated.is_empty()
            && self.preempted.is_empty()
            && self.retry_all_at.is_none()
            && !self.is_busy()
    }

    /// When [`Self::next_task`] next has something to do.
    pub fn wake_at(&self, ledger: &Ledger) -> Option<Instant> {
        if self.is_busy() {
            return Some(ledger.now());
        }
        let timer = ledger.next_timer().map(|(due, _)| *due);
        let retry = self.backlog.first_retry().map(|(due, _)| due);
        let pass = (!self.to_retry.is_empty()).then_some(ledger.now());
        [timer, retry, pass, self.retry_all_at].into_iter().flatten().min()
    }

    fn is_busy(&self) -> bool {
        !self.outdated.is_empty()
            || !self.nominations_to_check.is_empty()
            || !self.replacements.is_empty()
            || self.backlog.is_waking(self.nodes.latest_improvement())
            || self.backlog.has_awake_classes()
            || self.scale_up.needs_checking()
    }

    /// `None` if this unit of work needs no decision.
    pub fn next_task(&mut self, ledger: &Ledger) -> Checked<Option<Task>> {
        let is_due = |due: Instant| due <= ledger.now();
        Ok(if let Some(id) = self.outdated.remove_min() {
            let is_live = ledger.applications().contains_key(&id);
            self.changed_applications.extend(is_live.then(|| id.clone()));
            is_live.then_some(Task::UpdateLimits(id))
        } else if let Some(ask) = self.nominations_to_check.remove_min() {
            self.nominated.contains_key(&ask).then_some(Task::CheckNomination(ask))
        } else if let Some((_, ask)) = self.replacements.get_min() {
            Some(Task::ReplacePlaceholder(ask.clone()))
        } else if self.backlog.is_waking(self.nodes.latest_improvement()) {
            self.backlog.wake_next(self.nodes.latest_improvement()).map(Task::Recheck)
        } else if !self.backlog.ready().is_empty() {
            let replacement = self.backlog.first_replacement(ledger);
            let first = self.orders.first_ready(ledger, &self.backlog).or_bug()?;
            let goes_first =
                |it: &AskClass| it.needs.effective_priority >= first.needs.effective_priority;
            Some(Task::Place(replacement.filter(goes_first).unwrap_or_else(|| first.clone())))
        } else if self.scale_up.needs_checking() {
            self.scale_up.next_excess_ask(ledger).map(Task::WithdrawScaleUp)
        } else if let Some(class) = self.backlog.first_reporting() {
            Some(Task::Report(class.clone()))
        } else if let Some((due, timer)) = ledger.next_timer().filter(|(due, _)| is_due(*due)) {
            Some(Task::Expire(*due, timer.clone()))
        } else if let Some(class) = self.to_retry.pop_front() {
            self.backlog.asks(&class).map(|_| Task::Retry(class))
        } else if self.retry_all_at.take_if(|due| is_due(*due)).is_some() {
            let mut asleep = Vec::from_iter(self.backlog.asleep().values());
            asleep.sort_by_cached_key(|class| self.place_in_line(class, ledger));
            self.to_retry = asleep.into_iter().cloned().collect();
            self.nominations_to_check = self.nominated.keys().cloned().collect();
            None
        } else {
            let retry = self.backlog.first_retry().filter(|(due, _)| is_due(*due));
            retry.map(|(_, class)| Task::Retry(class.clone()))
        })
    }

    /// The engine's table of what wakes what. `ledger` is as the whole operation has left it.
    pub fn follow(&mut self, change: &Change, ledger: &Ledger) -> Checked {
        use {NodeChange::Schedulable, QueueChange::Exists};
        match change {
            Change::Counted(record, sign) => self.count(record, *sign, ledger)?,
            Change::Arrived(record) if record.node().is_some() => {
                record.owner.as_ref().inspect(|it| {
                    self.orders.note_placement(&it.chain.queue, AskRank::of(record, it.age))
                });
                self.retry_soon(ledger);
            }
            Change::Arrived(ask) => {
                ask.allocation.gang.iter().for_each(|it| self.gangs.reopen(&it.name))
            }
            Change::Released(record, ..) => self.check_nominations_after(record, ledger),
            Change::Overdue(victim) => {
                self.check_nominations_after(victim, ledger);
                self.retry_soon(ledger);
            }
            Change::Running(chain, Sign::Added) => self.scale_up.note_usage(chain, ledger),
            Change::Running(chain, Sign::Removed) => self.backlog.wake_held_by(&chain.limits),
            Change::RunState(id) => drop(self.changed_applications.insert(id.clone())),
            Change::LimitsOutdated(ids) => {
                self.outdated.extend(ids.clone());
                self.retry_soon(ledger);
            }
            Change::NodeOrder => {
                ledger.nodes().keys().for_each(|node| self.nodes.update(node, false, ledger));
                self.backlog.restart_searches(None)?;
            }
            Change::Configured => {
                self.outdated = ledger.applications().keys().cloned().collect();
                let leaves = ledger.applications().values().map(|it| it.owner.chain.queue.clone());
                self.changed_queues.extend(leaves);
                self.retry_soon(ledger);
            }
            Change::Node(name, Schedulable(opens)) => self.nodes.update(name, *opens, ledger),
            Change::Node(name, change) => {
                let is_gone = matches!(change, NodeChange::Removed);
                let holders = self.reservations.at(&Place::Node(name.clone())).filter(|_| is_gone);
                for holder in Vec::from_iter(holders.map(|(holder, _)| holder.clone())) {
                    self.unreserve(&holder, ledger);
                }
                self.nodes.update(name, !is_gone, ledger);
                // Shares are measured against the cluster's capacity.
                self.changed_queues.extend(self.backlog.ready().keys().cloned());
            }
            Change::Queue(path, Exists(_, Sign::Removed)) => self.orders.forget_queue(path),
            Change::ApplicationAdded(_, queue) => drop(self.changed_queues.insert(queue.clone())),
            Change::ApplicationRemoved(id, _) => self.orders.forget_application(id),
            Change::Queue(..) | Change::ApplicationState(..) => {}
        }
        Ok(())
    }

    pub fn update(&mut self, update: Update, ledger: &Ledger) -> Checked {
        match update {
            Update::Searched(needs, search, has_found) => {
                self.backlog.record_search(&needs, search, has_found)?
            }
            Update::Blocked(class, limit) => self.backlog.set_activity(&class, Reporting, limit),
            Update::Ready(class) => self.backlog.set_activity(&class, Ready, None),
            Update::Asleep(class, limit) => {
                let delay = class.preemption_delay(ledger).unwrap_or(RESERVATION_DELAY);
                let due = ledger.now() + delay.min(RESERVATION_DELAY);
                let sleep = |Asks { status, .. }: &mut Asks| {
                    (status.activity, status.held_by) = (Asleep, limit);
                    if status.stuck_since.is_none() {
                        status.stuck_since = Some(ledger.now());
                        status.retry_at = Some(status.retry_at.map_or(due, |set| set.min(due)));
                    }
                };
                self.backlog.edit(&class, sleep).or_bug()?;
            }
            Update::Served(class) => {
                if self.backlog.asks(&class).or_bug()?.status.stuck_since.is_some() {
                    self.backlog.edit(&class, |Asks { status, .. }| {
                        (status.activity, status.held_by) = (Ready, None);
                        (status.stuck_since, status.was_served) = (None, true);
                    });
                }
                self.unreserve(&Holder::Class(class), ledger);
            }
            Update::Reported(class, rank, ask, reported) => {
                let was = self.backlog.edit(&class, |asks| asks.set_reported(rank, reported));
                let was = was.flatten().or_bug()?;
                if reported == Reported::Unschedulable {
                    self.scale_up.count(&class, rank, Some(&ask));
                    self.scale_up.note_usage(&class.chain, ledger);
                } else if was == Reported::Unschedulable {
                    self.backlog.set_activity(&class, Ready, None);
                    self.withdraw_scale_up(&class, rank, ledger);
                }
            }
            // A preemption may have taken the class's last ask.
            Update::RetryAt(class, due, next_attempt) => {
                self.backlog.edit(&class, |Asks { status, .. }| {
                    (status.retry_at, status.next_preemption_attempt) = (due, next_attempt)
                });
            }
            Update::Reserve(holder, reservation) => {
                if let Holder::Gang(name) = &holder {
                    self.gangs.set_gives_way(name, reservation.nodes().next().is_none());
                }
                self.reserve(&holder, reservation, ledger);
            }
            Update::WaitsBehind(class, grant) => {
                let first = self.backlog.edit(&class, |asks| {
                    asks.status.waits_behind = grant;
                    Some(asks.head()?.0.1)
                });
                first
                    .flatten()
                    .inspect(|ask| self.orders.note_kept_out(&class.chain.queue, *ask, grant));
            }
            Update::LeastCost(class, cost) => self.least_cost = Some((class, ledger.now(), cost)),
            Update::Nominated(ask, node) => {
                self.nominations_to_check.insert(ask);
                self.last_nominated_node = node;
            }
            Update::Reconsider(Scope::Node(node)) if !ledger.nodes().contains_key(&node) => {}
            Update::Reconsider(Scope::Node(node)) => self.nodes.update(&node, true, ledger),
            Update::Reconsider(Scope::Class(it)) => self.backlog.restart_searches(Some(it))?,
            Update::RetrySoon => self.retry_soon(ledger),
        }
        Ok(())
    }

    pub fn take_changed_application(&mut self) -> Option<ApplicationId> {
        self.changed_applications.pop_first()
    }

    pub fn rerank_application(&mut self, id: &ApplicationId, ledger: &Ledger) -> Checked {
        let moved = self.orders.rerank(id, ledger)?;
        let Some((was, is, classes)) = moved else { return Ok(()) };
        let rerank = |asks: &mut Asks| asks.rerank(&was, is.clone());
        classes.keys().try_for_each(|class| self.backlog.edit(class, rerank).flatten().or_bug())
    }

    pub fn rerank_gangs(&mut self, ledger: &Ledger) {
        while let Some(name) = self.changed_gangs.pop_first() {
            self.gangs.update(&name).into_iter().for_each(|classes| self.backlog.wake(classes));
            if self
                .gangs
                .named(&name)
                .is_none_or(|gang| gang.asks.is_empty() || gang.missing() == 0)
            {
                self.unreserve(&Holder::Gang(name), ledger);
            }
        }
    }

    /// Moves a leaf that has changed, and the queues above it. Returns the leaf.
    pub fn rerank_next_queue(&mut self, ledger: &Ledger) -> Option<QueuePath> {
        self.changed_queues.extend(self.backlog.take_changed_queues());
        let leaf = self.changed_queues.pop_first();
        leaf.inspect(|leaf| self.orders.rerank_queues(leaf, ledger, &self.backlog))
    }

    fn count(&mut self, record: &Arc<Record>, sign: Sign, ledger: &Ledger) -> Checked {
        if let Placed(node, _) | Nominated(node) | ForeignNominee(node) = &record.state {
            self.nodes.update(node, sign == Sign::Removed, ledger);
        }
        let Some((id, owner)) = record.application() else { return Ok(()) };
        self.changed_applications.insert(id.clone());
        self.changed_queues.insert(owner.chain.queue.clone());
        if let Some(gang) = &record.allocation.gang {
            self.gangs.count(gang, record, sign)?;
            self.changed_gangs.insert(gang.name.clone());
        }
        match &record.state {
            AllocationState::Pending => return self.count_ask(record, sign, ledger),
            ChoosingPlaceholder => sign.put(&mut self.replacements, &record.arrival, record),
            Nominated(node) => sign.put(&mut self.nominated, record.key(), node),
            Placed(_, PlacedState::Preempted(..)) => sign.insert(&mut self.preempted, record.key()),
            _ => {}
        }
        match sign {
            Sign::Added => self.scale_up.note_usage(&owner.chain, ledger),
            Sign::Removed => self.backlog.wake_held_by(&owner.chain.limits),
        }
        Ok(())
    }

    fn count_ask(&mut self, record: &Record, sign: Sign, ledger: &Ledger) -> Checked {
        let ((id, _), ask) = record.application().zip(AskClass::of(record)).or_bug()?;
        let (place, (class, rank)) = (self.orders.count(id, &ask, sign), ask);
        if sign == Sign::Added {
            self.backlog.add(&class, place, record.key().clone());
            return Ok(());
        }
        let reported = self.backlog.edit(&class, |asks| asks.remove(&place)).flatten().or_bug()?;
        if reported == Reported::Unschedulable {
            self.withdraw_scale_up(&class, rank, ledger);
        }
        if self.backlog.asks(&class).is_none() {
            self.unreserve(&Holder::Class(class), ledger);
        }
        Ok(())
    }

    fn withdraw_scale_up(&mut self, class: &AskClass, rank: AskRank, ledger: &Ledger) {
        self.scale_up.count(class, rank, None);
        self.scale_up.note_usage(&class.chain, ledger);
        // A smaller ask may fit in what this one leaves.
        self.backlog.wake_held_by(&class.chain.limits);
    }

    /// The record has left its node, or is no longer expected to.
    fn check_nominations_after(&mut self, record: &Record, ledger: &Ledger) {
        let node = record.node().filter(|_| !self.nominated.is_empty());
        if let Some(node) = node.and_then(|name| ledger.nodes().get(name)) {
            self.nominations_to_check.extend(node.nominated.keys().cloned());
        }
        if let Placed(_, PlacedState::Preempted(_, preemptor)) = &record.state {
            self.nominations_to_check.extend(preemptor.clone());
        }
    }

    fn reserve(&mut self, holder: &Holder, reservation: Arc<Reservation>, ledger: &Ledger) {
        for place in self.reservations.set(holder, reservation) {
            let is_reserved = self.reservations.at(&place).next().is_some();
            match place {
                Place::Limit(limit) => self.backlog.wake_held_by(&[limit]),
                Place::Node(node) => self.nodes.set_reserved(&node, is_reserved, ledger),
            }
            self.retry_soon(ledger);
        }
    }

    fn unreserve(&mut self, holder: &Holder, ledger: &Ledger) {
        if self.reservations.of(holder).is_some() {
            self.reserve(holder, Arc::default(), ledger);
        }
    }

    fn retry_soon(&mut self, ledger: &Ledger) {
        let waiting = self.backlog.asleep().len() + self.nominated.len();
        if self.retry_all_at.is_none() && (waiting > 0 || self.backlog.has_awake_classes()) {
            let waiting = waiting.try_into().unwrap_or(u32::MAX);
            let delay = RETRY_DELAY_PER_CLASS.saturating_mul(waiting).max(RETRY_DELAY);
            self.retry_all_at = Some(ledger.now() + delay);
        }
    }
}
