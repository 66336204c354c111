//! Whom an ask may take, where it lacks certain resources.

use std::collections::BTreeSet;

use super::node::Quota;
use super::ranking::{FreeRoom, Ranking};
use super::scope::VictimScope;
use super::victims::{self, Candidate, QueueUsage};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::VictimReason;
use crate::engine::filters::{Filters, Pool};
use crate::engine::ledger::Record;
use crate::engine::pending::{CandidateGroup, Holder, NodeCandidates, Source};
use crate::engine::room::Room;
use crate::meter::Visit;
use crate::model::{NodeName, ResourceName, Text};
use crate::si::{Allocation, AllocationKey};
use crate::sign::Sign;

/// An ask that lacks quota chooses among this many of the cheapest pods on any node, or as many as it takes.
const FEW_CANDIDATES: usize = 64;

/// On what grounds the ask takes room.
#[derive(Clone, Copy, PartialEq)]
pub enum Grounds {
    /// It takes only from gangs that give way to it.
    Order,
    /// It has waited for its delay, and may also evict: within its guarantee, or as a DaemonSet's pod.
    Right,
    /// The same for a member of a gang that evicts in any case. No reservation is in its way.
    Eviction,
    /// It has waited for its delay, and may evict lower priorities in its own queue.
    Priority,
    /// As with a right, but whatever the eviction rate limit allows. Such a plan is only reported.
    Report,
}

/// What the plan for a whole gang has settled beforehand.
#[derive(Default)]
pub struct Hints {
    /// Gangs that are taken to be short of members already.
    pub short: BTreeSet<Text>,
    /// No others are taken.
    pub victims: Option<BTreeSet<AllocationKey>>,
}

#[derive(Clone, Copy)]
pub struct Preemptor<'a, 'b> {
    pub room: &'b Room<'a>,
    pub ask: &'b Allocation,
    pub grounds: Grounds,
    pub hints: &'b Hints,
}

pub struct Rights<'a, 'b> {
    of: Preemptor<'a, 'b>,
    pub contended: Vec<ResourceName>,
    pub scope: Option<VictimScope<'a>>,
    usage: QueueUsage<'a>,
}

impl<'a, 'b> Rights<'a, 'b> {
    pub fn new(of: Preemptor<'a, 'b>, contended: Vec<ResourceName>) -> Self {
        let (Preemptor { room, ask, grounds, .. }, lacking) = (of, &contended);
        let scope = match grounds {
            Grounds::Order => None,
            Grounds::Priority => VictimScope::within_queue(room, ask.priority),
            Grounds::Right | Grounds::Eviction | Grounds::Report => {
                VictimScope::of(room, ask.priority, &ask.resources, lacking)
            }
        };
        Self { of, scope, contended, usage: QueueUsage::new(room.ledger().queues()) }
    }

    /// If it may take the pod, and the pod's queues can spare that.
    pub fn candidate(&self, record: &'a Record) -> Option<Candidate<'a>> {
        let (Preemptor { room, ask, hints, .. }, pod) = (self.of, &record.allocation);
        hints.victims.as_ref().is_none_or(|only| only.contains(record.key())).then_some(())?;
        if pod.gang.as_ref().is_some_and(|gang| self.displaces(&gang.name)) {
            return Some(Candidate::of(record, room.ledger())?.free(VictimReason::GivesWay));
        }
        // Taking a member of the ask's own gang would bring that no nearer to being whole.
        let is_own = ask
            .member_of
            .as_ref()
            .zip(pod.member_of.as_ref())
            .is_some_and(|(a, b)| a.name == b.name);
        let scope = self.scope.as_ref().filter(|_| !is_own && !pod.is_in_gang(&room.class.gang))?;
        let guarded = scope.guarded(&record.owner.as_ref()?.chain.queue, pod.priority)?;
        let candidate = Candidate::to_evict(record, room.ledger())?.guarded_by(guarded);
        let candidate = candidate.given_that(|gang| hints.short.contains(gang));
        self.usage.can_spare(&candidate, &self.contended).then_some(candidate)
    }

    /// Those that may hold a candidate, with the cheapest first.
    pub fn groups<'c>(
        &self,
        node: &'c NodeCandidates,
    ) -> impl Iterator<Item = &'c (CandidateGroup, Source)> {
        self.of.room.charge(Visit::Node, node.groups.len());
        node.groups.iter().filter(|(group, source)| match source {
            Source::Gang(name) => self.displaces(name),
            Source::Leaf(leaf, priority) => {
                let guarded = self.scope.as_ref().and_then(|it| it.guarded(leaf, *priority));
                guarded.is_some_and(|it| {
                    self.usage.may_spare(leaf, it, &group.smallest, &self.contended)
                })
            }
        })
    }

    /// The candidates on any node that would free some of the quota, in order.
    pub fn everywhere(
        &self,
        quota: &Quota<'a>,
        start: &NodeName,
        fit: &mut Filters<'_>,
    ) -> Checked<Vec<Candidate<'a>>> {
        let (ledger, index) =
            (self.of.room.ledger(), self.of.room.partition.pending().candidates());
        let helps = |it: &Candidate<'_>| quota.is_shared_with(it);
        let mut all = Vec::new();
        if let Some(only) = &self.of.hints.victims {
            let records = only.iter().filter_map(|key| ledger.allocations().get(key));
            all.extend(records.filter_map(|it| self.candidate(it)).filter(helps));
        } else {
            let cheapest = |node: &NodeCandidates| {
                let mut groups = self.groups(node).filter(|(_, source)| match source {
                    Source::Leaf(leaf, _) => quota.is_short_above(leaf, ledger.queues()),
                    Source::Gang(_) => true,
                });
                groups.next().map(|(group, _)| group.alone)
            };
            let mut nodes = Ranking::new(index, &Pool::default(), start, FreeRoom::Nowhere, |it| {
                Some(it.groups.first()?.0.alone)
            });
            let (mut left, mut usage) = (quota.clone(), self.usage.clone());
            while (all.len() < FEW_CANDIDATES || left.is_short())
                && let Some((_, node)) = nodes.next(None, cheapest)
            {
                let pods = &ledger.nodes().get(node).or_bug()?.allocations;
                fit.slice.charge(Visit::Pod, pods.len());
                for it in pods.values().filter_map(|it| self.candidate(it)).filter(helps) {
                    if left.is_short() && usage.can_spare(&it, &self.contended) {
                        usage.free(&it.chain.queue, &it.allocation.resources);
                        left.free(&it, Sign::Added);
                    }
                    all.push(it);
                }
            }
            fit.slice.charge(Visit::Node, nodes.take_visited());
        }
        victims::sort(&mut all, fit);
        all.retain(Candidate::is_allowed);
        Ok(all)
    }

    fn displaces(&self, name: &Text) -> bool {
        let (room, gangs) = (self.of.room, self.of.room.partition.pending().gangs());
        gangs.is_partial(name).then(|| gangs.named(name)).flatten().is_some_and(|gang| {
            let leaf = gang.first_class().map(|class| &class.chain.queue);
            let prevails = self
                .scope
                .as_ref()
                .zip(leaf)
                .is_some_and(|(it, leaf)| it.prevails_over(leaf, room.ledger().queues()));
            room.is_rival_of(name, gang)
                && (prevails || room.may_displace(&Holder::Gang(name.clone()), gang))
        })
    }
}
