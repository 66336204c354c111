//! Each decision of the real engine, judged on the ledger as it stands right after.

use std::time::Duration;

use alicorn_core::engine::Engine;
use alicorn_core::invariants::Invariant::{GuaranteesHold, LimitsHold, PreemptorsFit};
use alicorn_core::model::{Amount, ApplicationId, Instant, NodeName, Resources};
use alicorn_core::si::{
    Allocation, AllocationKey, DryRunChange, Fit, PendingReason, Release, Reply, Termination,
};

use super::has_room;
use super::limits::Books;
use super::queues::cores;
use crate::cluster::{QueuePlan, Regime, Shelter, millicores};
use crate::engines::{Ledger, is_within};
use crate::failure::{Verdict, demand};
use crate::journal::{Journal, Situation};

/// What one unit of the engine's work did.
pub(crate) struct Decision<'a> {
    pub before: &'a Engine,
    pub after: &'a Engine,
    pub replies: &'a [Reply],
    pub now: Instant,
}

/// Follows one engine.
#[derive(Default)]
pub(crate) struct Referee {
    evictions: Vec<Instant>,
    /// Placeholders that were released for a real ask. Their room stays with their queue.
    replaced: Vec<AllocationKey>,
}

impl Referee {
    pub fn change_plan(&mut self) {
        self.evictions.clear();
    }

    pub fn hear(&mut self, reply: &Reply) {
        let Reply::Released(Release { key, termination, .. }) = reply else { return };
        match termination {
            Termination::PlaceholderReplaced | Termination::Timeout => {
                self.replaced.push(key.clone())
            }
            // The ask that it was released for has gone, and another has been promised its room.
            Termination::Preempted => self.replaced.retain(|it| it != key),
            _ => {}
        }
    }

    pub fn judge(
        &mut self,
        decision: &Decision<'_>,
        regime: &Regime,
        fit: &mut impl Fit,
        journal: &mut Journal,
    ) -> Verdict {
        // Each preemptor follows its victims. Victims without one are taken for a quota, or move with their gang.
        let (mut placed, mut preemptions, mut victims) = (Vec::new(), Vec::new(), Vec::new());
        for reply in decision.replies {
            match reply {
                Reply::Placed { key, .. } => placed.push(key),
                Reply::Stuck { key, cause: PendingReason::Victims { node } } => {
                    preemptions.push((Some((key, node)), std::mem::take(&mut victims)));
                }
                Reply::Released(it) if it.termination == Termination::Preempted => {
                    victims.push(&it.key);
                }
                Reply::Spared { .. } => journal.reach(Situation::VictimIsSpared),
                _ => {}
            }
        }
        preemptions.extend((!victims.is_empty()).then_some((None, victims)));
        if placed.is_empty() && preemptions.is_empty() {
            return Ok(());
        }
        decision.check_starts(journal)?;
        let mut ledger = Ledger::of(decision.after);
        let replaced = ledger.residents.iter().filter(|(_, it)| self.replaced.contains(&it.key));
        let replaced = Vec::from_iter(replaced.map(|(_, it)| it.key.pod.clone()));
        ledger.victims.retain(|uid| !replaced.contains(uid));
        let books = Books { regime, ledger: &ledger };
        let preemptors =
            preemptions.iter().filter_map(|(preemptor, _)| Some(preemptor.as_ref()?.0));
        let chosen =
            placed.iter().copied().chain(preemptors).filter_map(|key| ledger.allocation(key));
        for owner in chosen.filter_map(|it| it.application.as_ref()) {
            if decision.before.applications().any(|it| it.id == *owner && !it.is_running) {
                books.check_start(owner)?;
            }
        }
        placed.iter().try_for_each(|key| books.check_placement(&key.pod))?;
        let asks = Vec::from_iter(decision.before.applications().flat_map(|it| it.pending));
        let waiting = Vec::from_iter(asks.iter().filter_map(|ask| Some(&ask.gang.as_ref()?.name)));
        for (preemptor, victims) in preemptions {
            let mut victims =
                Vec::from_iter(victims.into_iter().filter_map(|key| ledger.allocation(key)));
            // A member of a gang that still waits does not run, so to take its room is no eviction.
            victims.retain(|it| it.gang.as_ref().is_none_or(|gang| !waiting.contains(&&gang.name)));
            self.check_pace(victims.len(), decision.now, regime)?;
            let wronged =
                victims.iter().find(|it| it.application.is_none() || it.required_node.is_some());
            demand!(wronged.is_none(), GuaranteesHold, "{wronged:?} may never be a victim");
            match preemptor.and_then(|(key, node)| Some((ledger.allocation(key)?, node))) {
                Some((ask, node)) => {
                    books.check_fit(ask, node, fit)?;
                    let lacks_cores = books.lacks_cores(ask, node, &victims);
                    victims.iter().try_for_each(|victim| {
                        books.check_right(ask, victim, lacks_cores, journal)
                    })?
                }
                None => victims.iter().try_for_each(|victim| books.check_trim(victim, journal))?,
            }
        }
        Ok(())
    }

    fn check_pace(&mut self, victims: usize, now: Instant, regime: &Regime) -> Verdict {
        self.evictions.retain(|evicted| *evicted + Duration::from_secs(60) > now);
        self.evictions.extend(std::iter::repeat_n(now, victims));
        let (count, cap) = (self.evictions.len(), regime.plan.evictions_per_minute);
        let is_within = cap.is_none_or(|cap| count <= cap.into());
        demand!(is_within, LimitsHold, "{count} evictions in a minute, under a cap of {cap:?}");
        Ok(())
    }
}

impl Books<'_> {
    /// What will be on the nodes once every victim has gone and every preemptor has come.
    fn future(&self) -> impl Iterator<Item = (&NodeName, &Allocation)> {
        let Ledger { residents, claimants, victims, .. } = self.ledger;
        let staying = residents.iter().filter(|(_, it)| !victims.contains(&it.key.pod));
        staying.chain(claimants).map(|(node, allocation)| (node, allocation.as_ref()))
    }

    fn future_cores(&self, queue: &str) -> Amount {
        let all =
            self.future().map(|(_, it)| it).chain(self.ledger.orphans.iter().map(AsRef::as_ref));
        all.filter(|it| self.holds(queue, it)).map(|it| cores(&it.resources)).sum()
    }

    fn holds(&self, queue: &str, allocation: &Allocation) -> bool {
        let leaf = allocation.application.as_ref().and_then(|id| self.ledger.queue_of(id));
        leaf.is_some_and(|leaf| is_within(leaf, queue))
    }

    fn above(&self, allocation: &Allocation) -> Vec<&QueuePlan> {
        self.lineage(allocation.application.as_ref().unwrap_or(&ApplicationId::default()))
    }

    fn check_fit(&self, ask: &Allocation, node: &NodeName, fit: &mut impl Fit) -> Verdict {
        let others = || self.future().filter(|(_, other)| other.key != ask.key);
        let mut used = Resources::default();
        others().filter(|(on, _)| *on == node).for_each(|(_, other)| used += &other.resources);
        let capacity = self.ledger.nodes.get(node).map(|node| &node.capacity);
        let fits = capacity.is_some_and(|capacity| has_room(&ask.resources, &used, capacity));
        demand!(fits, PreemptorsFit, "{} will find {used:?} of {node} taken", ask.key);
        for queue in self.above(ask).iter().filter(|_| cores(&ask.resources) > 0) {
            let used = self.future_cores(queue.path);
            let fits = queue.max.cores.is_none_or(|max| used <= millicores(max));
            demand!(fits, PreemptorsFit, "{} will take {} to {used}", ask.key, queue.path);
        }
        // `FiltersAgree` compares the shim's answers in a dry run with the naive filters.
        let key = |allocation: &Allocation| -> AllocationKey { allocation.key.clone() };
        let gone = (self.ledger.residents.iter())
            .filter(|(_, it)| self.ledger.victims.contains(&it.key.pod))
            .map(|(_, it)| DryRunChange::Removed { key: key(it) });
        let come = (self.ledger.claimants.iter().filter(|(_, it)| it.key != ask.key))
            .map(|(node, it)| DryRunChange::Placed { key: key(it), node: node.clone() });
        let (nodes, supposing) = ([node.clone()], Vec::from_iter(gone.chain(come)));
        let is_admitted = ask.class.is_none_or(|it| fit.admitting(it, &nodes, &supposing) == nodes);
        demand!(is_admitted, PreemptorsFit, "the filters will keep {} off {node}", ask.key);
        Ok(())
    }

    /// Whether the node certainly had too few cores for the ask, before these victims were chosen.
    fn lacks_cores(&self, ask: &Allocation, node: &NodeName, victims: &[&Allocation]) -> bool {
        let stayed =
            |it: &Allocation| !self.ledger.victims.contains(&it.key.pod) || victims.contains(&it);
        let others = self.ledger.residents.iter().filter(|(on, it)| on == node && stayed(it));
        let used: Amount = others.map(|(_, it)| cores(&it.resources)).sum();
        let capacity = self.ledger.nodes.get(node).map_or(0, |node| cores(&node.capacity));
        cores(&ask.resources) > 0 && used + cores(&ask.resources) > capacity
    }

    fn check_right(
        &self,
        ask: &Allocation,
        victim: &Allocation,
        lacks_cores: bool,
        journal: &mut Journal,
    ) -> Verdict {
        let (theirs, ours) = (&victim.key, &ask.key);
        demand!(ask.may_preempt, GuaranteesHold, "{ours} never preempts, yet takes {theirs}");
        let is_own = ask.gang.iter().zip(&victim.gang).any(|(it, other)| it.name == other.name);
        demand!(!is_own, GuaranteesHold, "{ours} takes {theirs} from its own gang");
        if ask.required_node.is_some() {
            journal.reach(Situation::DaemonPreempts);
            demand!(victim.priority <= ask.priority, GuaranteesHold, "{theirs} outranks {ours}");
            return Ok(());
        }
        journal.reach(Situation::QueuePreempts);
        let side = |of: &Allocation, other: &Allocation| {
            Vec::from_iter(self.above(of).into_iter().filter(|it| !self.holds(it.path, other)))
        };
        let (gaining, losing) = (side(ask, victim), side(victim, ask));
        self.check_guarantees(victim, &losing)?;
        let own_gang = ask.gang.as_ref().map(|it| &it.name);
        let is_only_held =
            |it: &&Allocation| it.gang.as_ref().is_some_and(|it| Some(&it.name) != own_gang);
        let is_within = |queue: &&QueuePlan| {
            let held = self.future().map(|(_, it)| it).filter(is_only_held);
            let held = held.filter(|it| self.holds(queue.path, it)).map(|it| cores(&it.resources));
            Some(
                self.future_cores(queue.path) - held.sum::<Amount>()
                    <= millicores(queue.guarantee?),
            )
        };
        let guarantees = Vec::from_iter(gaining.iter().filter_map(is_within));
        // Only what it lacks counts against a guarantee.
        let is_entitled =
            guarantees.contains(&true) && !(lacks_cores && guarantees.contains(&false));
        demand!(is_entitled, GuaranteesHold, "{ours} takes {theirs} beyond its guarantee");
        let leaf = losing.first().filter(|it| {
            victim.application.as_ref().and_then(|id| self.ledger.queue_of(id)) == Some(it.path)
        });
        let is_sheltered = gaining.iter().any(|queue| queue.shelter == Shelter::Fence)
            || leaf.is_some_and(|leaf| leaf.shelter == Shelter::Disabled);
        demand!(!is_sheltered, GuaranteesHold, "{ours} takes {theirs} against a queue's policy");
        let lifted = |priority: i32, queues: &[&QueuePlan]| {
            queues.iter().fold(priority, |priority, queue| {
                i32::from(queue.priority_offset)
                    + if queue.is_priority_fence { 0 } else { priority }
            })
        };
        let is_outranked = lifted(victim.priority, &losing) > lifted(ask.priority, &gaining);
        demand!(!is_outranked, GuaranteesHold, "{theirs} outranks {ours}");
        Ok(())
    }

    /// Some queue above the victim is still at its max, if not over it.
    fn check_trim(&self, victim: &Allocation, journal: &mut Journal) -> Verdict {
        journal.reach(Situation::QueueIsTrimmed);
        let above = self.above(victim);
        let is_full = |queue: &&QueuePlan| {
            queue.max.cores.is_some_and(|max| self.future_cores(queue.path) >= millicores(max))
        };
        let full = above.iter().position(is_full);
        demand!(full.is_some(), GuaranteesHold, "{} is taken from below every max", victim.key);
        self.check_guarantees(victim, above.get(..=full.unwrap_or_default()).unwrap_or_default())
    }

    fn check_guarantees(&self, victim: &Allocation, queues: &[&QueuePlan]) -> Verdict {
        for QueuePlan { path, guarantee, .. } in
            queues.iter().filter(|_| cores(&victim.resources) > 0)
        {
            let left = self.future_cores(path);
            let is_kept = guarantee.is_none_or(|cores| left >= millicores(cores));
            demand!(is_kept, GuaranteesHold, "without {}, {path} has only {left}", victim.key);
        }
        Ok(())
    }
}
