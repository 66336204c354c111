//! What waits, in which order, and what is to be tried next. [`Pending::follow`] derives it from the ledger's changes.
//!
//! Nothing here polls. A class that gets stuck is retried soon after, and from then on only if the ledger has changed.

mod amounts;
mod backlog;
mod candidates;
mod class;
mod gangs;
mod held;
mod node_score;
mod nodes;
mod order;
mod over_max;
mod preemptions;
mod reservations;
mod retries;
mod scale_up;
mod task;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet, Vector};

use super::ledger::AllocationState::{
    self, ChoosingPlaceholder, ForeignNominee, Nominated, Placed,
};
use super::ledger::{Change, Ledger, NodeChange, QueueChange, Record};
use super::slice::Progress;
use super::victim_cost::VictimCost;
use crate::bug::{Checked, OrBug};
use crate::meter::{Meter, Visit};
use crate::model::{ApplicationId, Instant, QueuePath, Text};
use crate::si::{Scope, Termination};
use crate::sign::{Sign, take_first};
use backlog::Backlog;
pub use candidates::{CandidateGroup, CandidateIndex, NodeCandidates, Premise, Source};
use class::Activity::{Asleep, Ready, Reporting};
pub use class::{AskClass, AskRank, Asks, Reported, Requirements, Share};
pub use gangs::{Gang, GangState, Gangs};
use nodes::SortedNodes;
pub use nodes::{NodeSearch, all_admitting, first_admitting};
use order::Orders;
pub use order::{PlaceInLine, share_of};
pub use over_max::{OverMax, VictimRank};
use preemptions::Preemptions;
use reservations::Reservations;
pub use reservations::{Demand, Grant, Holder, Place, Reservation};
use retries::Retries;
use scale_up::ScaleUpHeadroom;
pub use task::{Task, Update};

/// How long a class that was just served waits before it reserves again. YuniKorn waits as long.
pub const RESERVATION_DELAY: Duration = Duration::from_secs(2);
/// An application's change of rank moves each class that it shares, so it shares no more than this many.
const MOST_SHARED_CLASSES: usize = 8;

#[derive(Clone, Default)]
pub struct Pending {
    backlog: Backlog,
    nodes: SortedNodes,
    orders: Orders,
    gangs: Gangs,
    reservations: Reservations,
    scale_up: ScaleUpHeadroom,
    /// Applications whose limits come from a policy that has changed since.
    outdated: Vector<OrdSet<ApplicationId>>,
    /// The asks that have yet to be given a placeholder to replace, in their order of arrival.
    replacements: OrdMap<u64, Arc<Record>>,
    preemptions: Preemptions,
    candidates: CandidateIndex,
    /// The least that victims can cost for the next ask of this class, at this instant.
    least_cost: Option<(AskClass, Instant, VictimCost)>,
    retries: Retries,
    paused_placement: Option<(AskClass, Progress)>,
    paused_over_max: Option<Box<OverMax>>,
    /// Whose totals have changed, so that their places in the orders must. Empty between units of work.
    changed_applications: BTreeSet<ApplicationId>,
    changed_gangs: BTreeSet<Text>,
    changed_queues: BTreeSet<QueuePath>,
}

impl Pending {
    /// All that follows from the ledger alone. Reservations, reports and waiting times start afresh.
    pub fn rebuilt(ledger: &Ledger) -> Checked<Self> {
        let mut new = Self::default();
        for node in ledger.nodes().keys() {
            new.nodes.update(node, true, ledger);
            new.candidates.set_node(node, Sign::Added);
        }
        new.outdate_all_limits(ledger);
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

    pub fn preemptions(&self) -> &Preemptions {
        &self.preemptions
    }

    pub fn candidates(&self) -> &CandidateIndex {
        &self.candidates
    }

    pub fn may_share_more_classes(&self, id: &ApplicationId) -> bool {
        self.orders.shared_classes(id) < MOST_SHARED_CLASSES
    }

    pub fn is_empty(&self) -> bool {
        self.backlog.is_empty()
            && self.nodes.is_empty()
            && self.orders.is_empty()
            && self.gangs.is_empty()
            && self.reservations.is_empty()
            && self.scale_up.is_empty()
            && self.preemptions.is_empty()
            && self.candidates.is_empty()
            && self.retries.wake_at(Instant::default(), &self.preemptions).is_none()
            && self.paused_placement.is_none()
            && !self.is_busy()
    }

    /// When [`Self::next_task`] next has something to do.
    pub fn wake_at(&self, ledger: &Ledger) -> Option<Instant> {
        if self.is_busy() {
            return Some(ledger.now());
        }
        let timer = ledger.next_timer().map(|(due, _)| *due);
        let retry = self.backlog.first_retry().map(|(due, _)| due);
        [timer, retry, self.retries.wake_at(ledger.now(), &self.preemptions)]
            .into_iter()
            .flatten()
            .min()
    }

    fn is_busy(&self) -> bool {
        !self.outdated.is_empty()
            || self.preemptions.needs_checking()
            || !self.replacements.is_empty()
            || self.backlog.is_waking(self.nodes.latest_improvement())
            || self.backlog.has_awake_classes()
            || self.scale_up.needs_checking()
            || self.paused_over_max.is_some()
    }

    /// `None` if this unit of work needs no decision.
    pub fn next_task(&mut self, ledger: &Ledger, meter: &mut Meter) -> Checked<Option<Task>> {
        let is_due = |due: Instant| due <= ledger.now();
        Ok(if let Some(id) = self.take_outdated(ledger) {
            Some(Task::UpdateLimits(id))
        } else if let Some(ask) = self.preemptions.next_to_check(ledger) {
            Some(Task::CheckNomination(ask))
        } else if let Some((_, ask)) = self.replacements.get_min() {
            Some(Task::ReplacePlaceholder(ask.clone()))
        } else if self.backlog.is_waking(self.nodes.latest_improvement()) {
            self.backlog.wake_next(&self.nodes, meter).map(Task::Recheck)
        } else if !self.backlog.ready().is_empty() {
            let replacement = self.backlog.first_replacement(ledger);
            let first = self.orders.first_ready(ledger, &self.backlog).or_bug()?;
            let goes_first =
                |it: &AskClass| it.needs.effective_priority >= first.needs.effective_priority;
            let class = replacement.filter(goes_first).unwrap_or_else(|| first.clone());
            let progress = self.take_paused_placement(&class).unwrap_or_default();
            Some(Task::Place(class, progress))
        } else if self.scale_up.needs_checking() {
            self.scale_up.next_excess_ask(ledger).map(Task::WithdrawScaleUp)
        } else if let Some(class) = self.backlog.first_reporting() {
            Some(Task::Report(class.clone()))
        } else if let Some(progress) = self.paused_over_max.take() {
            Some(Task::PreemptOverMax(progress))
        } else if let Some((due, timer)) = ledger.next_timer().filter(|(due, _)| is_due(*due)) {
            Some(Task::Expire(*due, timer.clone()))
        } else if let Some((class, progress)) = self.retries.take_next(&self.preemptions) {
            self.backlog.asks(&class).map(|_| Task::Retry(class, progress))
        } else if self.retries.is_ranking() || self.begin_retries(ledger, meter) {
            self.retries.rank_some(|class| self.orders.place_in_line(class, ledger, &self.backlog));
            None
        } else {
            let retry = self.backlog.first_retry().filter(|(due, _)| is_due(*due));
            retry.map(|(_, class)| Task::Retry(class.clone(), Progress::default()))
        })
    }

    /// The engine's table of what wakes what. `ledger` is as the whole operation has left it.
    pub fn follow(&mut self, change: &Change, ledger: &Ledger) -> Checked {
        use {NodeChange::Schedulable, QueueChange::Exists};
        self.preemptions.note_change();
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
            Change::Released(record, termination, _) => {
                if *termination == Termination::StoppedByShim && record.node().is_some() {
                    self.gangs.forget_moves();
                }
                self.preemptions.check_after(record, true, ledger);
            }
            Change::Overdue(victim) => {
                self.preemptions.check_after(victim, false, ledger);
                self.retry_soon(ledger);
            }
            Change::Running(chain, Sign::Added) => self.scale_up.note_usage(chain, ledger),
            Change::Running(chain, Sign::Removed) => {
                self.backlog.wake_held_by(&chain.limits, ledger)
            }
            Change::RunState(id) => drop(self.changed_applications.insert(id.clone())),
            Change::LimitsOutdated(ids) => {
                self.outdated.push_back(ids.clone());
                self.retry_soon(ledger);
            }
            Change::NodeOrder => {
                ledger.nodes().keys().for_each(|node| self.nodes.update(node, false, ledger));
                self.backlog.restart_searches(None)?;
            }
            Change::Configured => {
                self.outdate_all_limits(ledger);
                self.candidates.outdate_all();
                self.paused_over_max = None;
                self.retry_soon(ledger);
            }
            Change::Node(name, Schedulable(opens)) => self.nodes.update(name, *opens, ledger),
            Change::Node(name, change) => {
                self.gangs.forget_moves();
                let is_gone = matches!(change, NodeChange::Removed);
                let holders = self.reservations.at(&Place::Node(name.clone())).filter(|_| is_gone);
                for holder in Vec::from_iter(holders.map(|(holder, _)| holder.clone())) {
                    self.unreserve(&holder, ledger);
                }
                self.nodes.update(name, !is_gone, ledger);
                self.candidates.set_node(name, if is_gone { Sign::Removed } else { Sign::Added });
                // Shares are measured against the cluster's capacity.
                self.changed_queues.extend(self.backlog.ready().keys().cloned());
            }
            Change::Queue(path, Exists(_, Sign::Removed)) => self.orders.forget_queue(path),
            Change::ApplicationAdded(_, queue) => {
                // Its namespace may have given the queue another guarantee.
                self.candidates.check_surplus(queue, ledger);
                self.changed_queues.insert(queue.clone());
            }
            Change::ApplicationRemoved(id) => self.orders.forget_application(id),
            Change::Queue(..)
            | Change::ApplicationState(..)
            | Change::PlaceholdersWhenNeeded(..) => {}
        }
        Ok(())
    }

    pub fn update(&mut self, update: Update, ledger: &Ledger) -> Checked {
        match update {
            Update::Searched(needs, search, has_found) => {
                self.backlog.record_search(&needs, search, has_found)?
            }
            Update::Blocked(class, limit) => {
                self.take_paused_placement(&class);
                self.backlog.set_activity(&class, Reporting, limit);
            }
            Update::Ready(class) => self.backlog.set_activity(&class, Ready, None),
            Update::Asleep(class, limit) => {
                self.take_paused_placement(&class);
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
            Update::Overtaken(holder) => self.reservations.note_overtaken(holder, ledger),
            Update::LeastCost(class, cost) => self.least_cost = Some((class, ledger.now(), cost)),
            Update::Nominated(ask, node) => self.preemptions.note_nomination(ask, node),
            Update::NominatedShortOf(ask, limit) => self.preemptions.note_shortage(&ask, &limit),
            Update::WaitsForNominations(class) => {
                self.retries.put_off(self.backlog.first_place(&class).or_bug()?.1, class)
            }
            Update::GangMoved(name) => self.gangs.note_move(&name),
            Update::InVain(class, priority) => self.preemptions.note_in_vain(class, priority),
            Update::Described(node, candidates, premises) => {
                self.candidates.describe(node, candidates, premises)
            }
            Update::DropPremise(premise) => self.candidates.drop_premise(&premise),
            Update::BudgetChanges(changes) => self.candidates.set_budget_changes(changes),
            Update::PlacementPaused(class, progress) => {
                self.paused_placement = Some((class, progress))
            }
            Update::OverMaxPaused(progress) => self.paused_over_max = Some(progress),
            Update::RetryPaused(class, progress) => self.retries.pause(class, progress),
            Update::Reconsider(Scope::Node(node)) if !ledger.nodes().contains_key(&node) => {}
            Update::Reconsider(Scope::Node(node)) => self.nodes.update(&node, true, ledger),
            Update::Reconsider(Scope::Class(it)) => self.backlog.restart_searches(Some(it))?,
            Update::RetrySoon => self.retry_soon(ledger),
        }
        Ok(())
    }

    pub fn take_outdated(&mut self, ledger: &Ledger) -> Option<ApplicationId> {
        let mut ids = std::iter::from_fn(|| take_first(&mut self.outdated));
        ids.find(|id| ledger.applications().contains_key(id))
            .inspect(|id| self.changed_applications.extend([id.clone()]))
    }

    pub fn take_changed_application(&mut self) -> Option<ApplicationId> {
        self.changed_applications.pop_first()
    }

    pub fn rerank_application(&mut self, id: &ApplicationId, ledger: &Ledger) -> Checked {
        let moved = self.orders.rerank(id, ledger)?;
        let Some((was, is, classes)) = moved else { return Ok(()) };
        self.backlog.rerank_own_classes(&is);
        let rerank = |asks: &mut Asks| asks.rerank(&was, is.clone());
        classes.keys().try_for_each(|class| self.backlog.edit(class, rerank).flatten().or_bug())
    }

    pub fn rerank_gangs(&mut self, ledger: &Ledger) {
        while let Some(name) = self.changed_gangs.pop_first() {
            let was_partial = self.gangs.is_partial(&name);
            self.gangs.update(&name).into_iter().for_each(|classes| self.backlog.wake(classes));
            if was_partial != self.gangs.is_partial(&name) {
                self.gangs.nodes_of(&name).for_each(|node| self.candidates.outdate(node));
            }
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
            self.candidates.outdate(node);
            let cluster = ledger.cluster_limit().filter(|_| sign == Sign::Removed);
            cluster.inspect(|it| self.backlog.wake_held_by(std::slice::from_ref(it), ledger));
        }
        self.candidates.check_premises(record, sign, ledger);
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
            _ => self.preemptions.count(record, sign),
        }
        match sign {
            Sign::Added => self.scale_up.note_usage(&owner.chain, ledger),
            Sign::Removed => self.backlog.wake_held_by(&owner.chain.limits, ledger),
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
        let reported = self.backlog.remove(&class, place).or_bug()?;
        if reported == Reported::Unschedulable {
            self.withdraw_scale_up(&class, rank, ledger);
        }
        if self.backlog.asks(&class).is_none() {
            self.take_paused_placement(&class);
            self.unreserve(&Holder::Class(class), ledger);
        }
        Ok(())
    }

    fn withdraw_scale_up(&mut self, class: &AskClass, rank: AskRank, ledger: &Ledger) {
        self.scale_up.count(class, rank, None);
        self.scale_up.note_usage(&class.chain, ledger);
        // A smaller ask may fit in what this one leaves.
        self.backlog.wake_held_by(&class.chain.limits, ledger);
    }

    fn outdate_all_limits(&mut self, ledger: &Ledger) {
        let all = ledger.queues().root().into_iter().flat_map(|root| ledger.queues().subtree(root));
        self.outdated.clear();
        for (path, leaf) in all.filter(|(_, it)| !it.applications.is_empty()) {
            self.outdated.push_back(leaf.applications.clone());
            self.changed_queues.insert(path.clone());
        }
    }

    fn take_paused_placement(&mut self, class: &AskClass) -> Option<Progress> {
        self.paused_placement.take_if(|(of, _)| of == class).map(|(_, progress)| progress)
    }

    /// Returns whether a pass was due.
    fn begin_retries(&mut self, ledger: &Ledger, meter: &mut Meter) -> bool {
        let is_due = self.retries.begin(self.backlog.asleep(), ledger.now());
        meter.charge(Visit::Node, if is_due { self.preemptions.check_all() } else { 0 });
        is_due
    }

    fn reserve(&mut self, holder: &Holder, reservation: Arc<Reservation>, ledger: &Ledger) {
        for place in self.reservations.set(holder, reservation) {
            let is_reserved = self.reservations.at(&place).next().is_some();
            match place {
                Place::Limit(limit) => self.backlog.wake_held_by(&[limit], ledger),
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
        self.preemptions.note_change();
        let waiting = self.backlog.asleep().len() + self.preemptions.nominated().len();
        if waiting > 0 || self.backlog.has_awake_classes() {
            self.retries.schedule(waiting, ledger.now());
        }
    }
}
