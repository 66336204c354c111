//! An *ask class* is the asks that share all that decides whether they fit. If its first ask does not fit, none does.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use im::OrdMap;
use smallvec::SmallVec;

use super::reservations::Grant;
use crate::bug::{Checked, OrBug};
use crate::engine::filters::{Filters, Pool};
use crate::engine::ledger::{Age, Ledger, Limit, LimitChain, NodeRecord, Record};
use crate::model::{ActiveDeadline, Amount, Instant, NodeName, Resources, Text, UnixSeconds};
use crate::si::{AllocationKey, FitClass, MinResources, PendingReason};
use crate::sign::Sign;

/// No queue sets this. It only keeps a nomination that is withdrawn from being made again in the same instant.
const REQUIRED_NODE_DELAY: Duration = Duration::from_secs(1);

/// All that decides which nodes take an ask.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirements {
    pub class: Option<FitClass>,
    pub required_node: Option<NodeName>,
    pub tolerates_drain: bool,
    pub resources: Resources,
    /// Its priority as the root sees it, past all offsets and fences.
    pub effective_priority: i32,
}

impl Requirements {
    pub fn passes_drains(&self) -> bool {
        self.tolerates_drain || self.required_node.is_some()
    }

    pub fn may_use(&self, name: &NodeName, node: &NodeRecord) -> bool {
        (node.schedulable || self.passes_drains())
            && self.required_node.as_ref().is_none_or(|it| it == name)
    }

    /// If it has at most `most` nodes.
    pub fn pool(&self, most: usize, fit: &mut Filters<'_>) -> Pool {
        match &self.required_node {
            Some(node) => Pool::of([node.clone()]),
            None => fit.pool(self.class, most),
        }
    }

    pub fn is_admitted_to(&self, node: &NodeName, fit: &mut Filters<'_>) -> bool {
        let nodes = std::slice::from_ref(node);
        self.class.is_none_or(|class| !fit.admitting(class, nodes).is_empty())
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AskClass {
    pub needs: Arc<Requirements>,
    pub chain: Arc<LimitChain>,
    pub may_preempt: bool,
    pub gang: Option<Text>,
    /// The name and size of a gang that has started, which they would join.
    pub joins: Option<(Text, usize)>,
    pub follows_originator: bool,
    pub active_deadline: Option<ActiveDeadline>,
    pub min_resources: Option<Arc<MinResources>>,
    /// The one application that has asks in it, unless applications share it.
    pub application: Option<Age>,
}

impl AskClass {
    /// With the ask's rank. `None` for a foreign allocation.
    pub fn of(record: &Record) -> Option<(Self, AskRank)> {
        let &Record { allocation: ref ask, ref owner, follows_originator, .. } = record;
        let (chain, application) = owner.as_ref().map(|it| (it.chain.clone(), it.age))?;
        let needs = Arc::new(Requirements {
            class: ask.class,
            required_node: ask.required_node.clone(),
            tolerates_drain: ask.tolerates_drain,
            resources: ask.resources.clone(),
            effective_priority: chain.priority_offset.apply(ask.priority),
        });
        let gang = ask.gang.as_ref().map(|gang| gang.name.clone());
        let rank = AskRank::of(record, application);
        let joins = ask.member_of.as_ref().filter(|_| gang.is_none());
        let joins = joins.map(|gang| (gang.name.clone(), gang.size as usize));
        let (may_preempt, application) =
            (ask.may_preempt, (!record.shares_class).then_some(application));
        Some((
            Self {
                needs,
                chain,
                may_preempt,
                gang,
                joins,
                follows_originator,
                active_deadline: ask.active_deadline,
                min_resources: ask.min_resources.clone(),
                application,
            },
            rank,
        ))
    }

    /// Of an ask that an index has given, so that it must be there.
    #[track_caller]
    pub fn of_ask(ask: &AllocationKey, ledger: &Ledger) -> Checked<(Self, AskRank)> {
        Self::of(ledger.record(ask)?).or_bug()
    }

    /// Whether its asks replace members that a running gang has lost.
    pub fn is_replacement(&self, ledger: &Ledger) -> bool {
        self.joins
            .as_ref()
            .is_some_and(|(gang, size)| (1..*size).contains(&ledger.members_of(gang)))
    }

    /// How long its asks wait before they preempt, if they ever do.
    pub fn preemption_delay(&self, ledger: &Ledger) -> Option<Duration> {
        if self.needs.required_node.is_some() {
            return self.may_preempt.then_some(REQUIRED_NODE_DELAY);
        }
        let (leaf, queues) = (&self.chain.queue, ledger.queues());
        let is_possible = self.may_preempt
            && ledger.policy().preemption.between_queues
            && (self.chain.options.preempts_within_queue == Some(true)
                || queues.lineage(leaf).any(|(_, queue)| !queue.policy.guaranteed.is_empty()));
        Some(queues.get(leaf).filter(|_| is_possible)?.policy.properties.preemption_delay)
    }
}

/// A ratio that is not negative. Such floats are ordered as their bits are.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(u64);

impl Share {
    /// Any use of what there is none of counts as all of it.
    pub fn of(used: Amount, whole: Amount) -> Self {
        Self(if whole > 0 { used.max(0) as f64 / whole as f64 } else { 1.0 }.to_bits())
    }

    pub fn ratio(self) -> f64 {
        f64::from_bits(self.0)
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApplicationRank {
    pub priority_before: Reverse<i32>,
    /// The largest first. Empty in a FIFO queue.
    pub shares: SmallVec<[Share; 3]>,
    pub priority_after: Reverse<i32>,
    pub age: Age,
}

/// Priority first, then the older application, then the older ask. No two asks have the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AskRank {
    pub priority: Reverse<i32>,
    pub application: Age,
    pub ask: Age,
}

impl AskRank {
    pub fn of(Record { allocation, arrival, .. }: &Record, application: Age) -> Self {
        Self {
            priority: Reverse(allocation.priority),
            application,
            ask: (allocation.created, *arrival),
        }
    }
}

/// An ask's place within its queue.
pub type SortKey = (ApplicationRank, AskRank);

/// What the shim last heard about why an ask waits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reported {
    Nothing,
    Unschedulable,
    QuotaExceeded,
}

impl Reported {
    const ALL: [Self; 3] = [Self::Nothing, Self::Unschedulable, Self::QuotaExceeded];

    pub fn of(reason: &PendingReason) -> Self {
        if *reason == PendingReason::Nodes { Self::Unschedulable } else { Self::QuotaExceeded }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct ClassStatus {
    pub activity: Activity,
    /// The limit whose headroom the class waits for.
    pub held_by: Option<Limit>,
    /// When it first fell asleep after its last placement.
    pub stuck_since: Option<Instant>,
    /// An ask of it has got a node after it was stuck. It then reserves only after a delay, so that others get a turn.
    pub was_served: bool,
    /// The latest reservation that has kept it out. It passes none up to that one, whatever becomes of the order.
    pub waits_behind: Grant,
    /// When it may next reserve or preempt.
    pub retry_at: Option<Instant>,
    /// A search for victims that found none is not repeated before this.
    pub next_preemption_attempt: Instant,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Activity {
    #[default]
    Ready,
    /// It does not fit, and the shim is being told why, one ask at a time.
    Reporting,
    Asleep,
}

/// The asks of one class.
#[derive(Clone, Default)]
pub struct Asks {
    /// By application, so that one whose rank changes takes all its asks along in one move.
    in_order: OrdMap<ApplicationRank, OrdMap<AskRank, AllocationKey>>,
    reports: OrdMap<(Reported, AskRank), AllocationKey>,
    pub status: ClassStatus,
}

impl Asks {
    pub fn head(&self) -> Option<(SortKey, &AllocationKey)> {
        let (application, asks) = self.in_order.get_min()?;
        asks.get_min().map(|(rank, key)| ((application.clone(), *rank), key))
    }

    pub fn in_order(&self) -> impl Iterator<Item = &AllocationKey> {
        self.in_order.values().flat_map(OrdMap::values)
    }

    /// The first ask of which the shim last heard one of these things.
    pub fn first(&self, among: &[Reported]) -> Option<(AskRank, &AllocationKey)> {
        let oldest = (UnixSeconds(i64::MIN), 0);
        let earliest = AskRank { priority: Reverse(i32::MAX), application: oldest, ask: oldest };
        let first_of = |wanted: &Reported| {
            let ((found, rank), key) = self.reports.get_next(&(*wanted, earliest))?;
            (found == wanted).then_some((*rank, key))
        };
        among.iter().filter_map(first_of).min()
    }

    pub fn reported(&self, rank: AskRank) -> Option<Reported> {
        Reported::ALL.into_iter().find(|reported| self.reports.contains_key(&(*reported, rank)))
    }

    pub fn add(&mut self, (application, rank): SortKey, ask: AllocationKey) {
        Sign::Added.put_within(&mut self.in_order, &application, &rank, &ask);
        self.reports.insert((Reported::Nothing, rank), ask);
        self.status.activity = Activity::Ready;
    }

    pub fn remove(&mut self, (application, rank): &SortKey) -> Option<Reported> {
        let asks = self.in_order.get_mut(application)?;
        asks.remove(rank);
        if asks.is_empty() {
            self.in_order.remove(application);
        }
        Reported::ALL
            .into_iter()
            .find(|reported| self.reports.remove(&(*reported, *rank)).is_some())
    }

    /// Returns what was reported before.
    pub fn set_reported(&mut self, rank: AskRank, reported: Reported) -> Option<Reported> {
        let was = self.reported(rank)?;
        let ask = self.reports.remove(&(was, rank))?;
        self.reports.insert((reported, rank), ask);
        Some(was)
    }

    pub fn rerank(&mut self, was: &ApplicationRank, is: ApplicationRank) -> Option<()> {
        self.in_order.remove(was).map(|asks| drop(self.in_order.insert(is, asks)))
    }
}
