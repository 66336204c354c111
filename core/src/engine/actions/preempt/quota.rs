//! Quota preemption: brings a queue that stays over its max down to it, as after a reload that lowers the max.

use std::cmp::Reverse;
use std::iter::from_fn;

use smallvec::smallvec;

use super::TIME_BETWEEN_ATTEMPTS;
use super::rate_limit::{EvictionRateLimit, MINUTE};
use super::victims::{self, Candidate, QueueUsage};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, Decisions, PreemptionReason, VictimReason, Victims};
use crate::engine::filters::Filters;
use crate::engine::ledger::{Ledger, Op, Queue};
use crate::engine::pending::{OverMax, Share, Update, VictimRank};
use crate::meter::Visit;
use crate::model::{QueuePath, ResourceName};
use crate::si::AllocationKey;
use crate::sign::take_first;

/// What one task lists and ranks, and what it takes.
const CANDIDATES_AT_ONCE: usize = 256;
const VICTIMS_AT_ONCE: usize = 64;

pub fn down_to_max(ledger: &Ledger, queue: QueuePath, fit: &mut Filters<'_>) -> Checked<Decisions> {
    let limited = ledger.queues().get(&queue).or_bug()?;
    let mut maxima = limited.policy.max.resources.iter();
    let Some((measure, _)) = maxima.find(|(it, max)| limited.expected(it) > **max) else {
        return Ok(smallvec![Op::SetQuotaTimer(queue, None).into()]);
    };
    let all = ledger.queues().subtree(&queue).map(|(_, it)| it.applications.clone());
    let applications = all.filter(|it| !it.is_empty()).collect();
    preempt_over_max(
        ledger,
        OverMax { queue, measure: measure.clone(), applications, ..OverMax::default() }.into(),
        fit,
    )
}

/// Goes on from where the last task stopped.
pub fn preempt_over_max(
    ledger: &Ledger,
    mut progress: Box<OverMax>,
    fit: &mut Filters<'_>,
) -> Checked<Decisions> {
    let queue = progress.queue.clone();
    let Some(limited) = ledger.queues().get(&queue) else { return Ok(Decisions::new()) };
    if !(list(&mut progress, ledger, fit) && rank(&mut progress, ledger, fit)?) {
        return Ok(smallvec![Update::OverMaxPaused(progress).into()]);
    }
    let taken = take(&mut progress, limited, ledger, fit);
    let mut victims = Victims::from_iter(
        taken.iter().map(|it| (it.allocation.clone(), VictimReason::ShareOfExcess)),
    );
    let (reason, mut resumes_at) = (PreemptionReason::OverMax(queue.clone()), None);
    let rest = |progress: Box<OverMax>| {
        (!progress.ranked.is_empty()).then(|| Update::OverMaxPaused(progress).into())
    };
    for allowed in 0..victims.len() {
        resumes_at = Some(match EvictionRateLimit::for_more(allowed + 1, ledger) {
            EvictionRateLimit::Allows => continue,
            EvictionRateLimit::NotBefore(until) => until,
            EvictionRateLimit::Never(0) => {
                for it in taken {
                    *progress.spared.entry(it.chain.queue.clone()).or_default() +=
                        &it.allocation.resources;
                }
                return Ok([Decision::WouldPreempt(victims, reason, 0)]
                    .into_iter()
                    .chain(rest(progress))
                    .collect());
            }
            // Those before it use up this minute.
            EvictionRateLimit::Never(_) => ledger.now() + MINUTE,
        });
        victims.truncate(allowed);
        break;
    }
    let preemption = (!victims.is_empty()).then_some(Decision::Preempt(victims, reason));
    let last = rest(progress).filter(|_| resumes_at.is_none());
    let resumes_at = resumes_at.or_else(|| {
        ledger.policy().protection_may_end.then(|| ledger.now() + TIME_BETWEEN_ATTEMPTS)
    });
    Ok(preemption
        .into_iter()
        .chain([last.unwrap_or(Op::SetQuotaTimer(queue, resumes_at).into())])
        .collect())
}

/// Returns whether all are listed.
fn list(progress: &mut OverMax, ledger: &Ledger, fit: &mut Filters<'_>) -> bool {
    for _ in 0..CANDIDATES_AT_ONCE {
        if let Some(key) = take_first(&mut progress.keys) {
            progress.listed.extend(candidate(&key, ledger).map(|it| {
                (
                    it.chain.queue.clone(),
                    it.cost_alone(),
                    Reverse((it.allocation.created, it.arrival)),
                    key,
                )
            }));
        } else if let Some(id) = take_first(&mut progress.applications) {
            let keys = ledger.applications().get(&id).map(|it| it.keys.clone());
            progress.keys.extend(keys.filter(|it| !it.is_empty()));
        } else {
            return true;
        }
        fit.slice.charge(Visit::Pod, 2);
    }
    false
}

/// Mixes the leaves, so that each gives in proportion to what it has above its guarantee. Returns whether all are ranked.
fn rank(progress: &mut OverMax, ledger: &Ledger, fit: &mut Filters<'_>) -> Checked<bool> {
    let OverMax { measure, listed, given, ranked, .. } = progress;
    let next = from_fn(|| listed.remove_min()).take(CANDIDATES_AT_ONCE);
    let mut next = Vec::from_iter(next.filter_map(|(.., key)| candidate(&key, ledger)));
    fit.slice.charge(Visit::Pod, 3 * next.len());
    for in_leaf in next.chunk_by_mut(|a, b| a.chain.queue == b.chain.queue) {
        victims::sort(in_leaf, fit);
        for it in in_leaf {
            let (leaf, cost) = (ledger.queues().get(&it.chain.queue).or_bug()?, it.cost_alone());
            let surplus =
                leaf.expected(measure) - leaf.policy.guaranteed.get(measure).unwrap_or(&0);
            let (given, size) = (
                given.entry(it.chain.queue.clone()).or_default(),
                it.allocation.resources.get(measure),
            );
            let share = Share::of(*given + size / 2, surplus);
            *given += size;
            let rank = VictimRank {
                protection: cost.protection(),
                is_evicted: cost.pods > 0,
                share,
                number: ranked.len(),
            };
            ranked.insert((rank, it.allocation.key.clone()));
        }
    }
    Ok(listed.is_empty())
}

/// Of the next few, those that together are no more than the excess.
fn take<'a>(
    progress: &mut OverMax,
    limited: &Queue,
    ledger: &'a Ledger,
    fit: &mut Filters<'_>,
) -> Vec<Candidate<'a>> {
    let (OverMax { queue, ranked, spared, .. }, queues) = (progress, ledger.queues());
    let next = from_fn(|| ranked.remove_min()).take(VICTIMS_AT_ONCE);
    let (ranks, mut next): (Vec<_>, Vec<_>) =
        next.filter_map(|(rank, key)| Some((rank, candidate(&key, ledger)?))).unzip();
    victims::weigh(&mut next, fit);
    let (mut usage, mut victims) = (QueueUsage::new(queues), Vec::new());
    spared.iter().for_each(|(leaf, amount)| usage.free(leaf, amount));
    for (rank, victim) in ranks.into_iter().zip(next) {
        let over = limited
            .policy
            .max
            .resources
            .iter()
            .map(|(it, max)| (it.clone(), usage.get(queue, it) - max));
        let (contended, excess): (Vec<ResourceName>, Vec<_>) =
            over.filter(|(_, over)| *over > 0).unzip();
        // Every queue from its leaf up to the one that is over its max keeps its guarantee.
        let guarded =
            1 + queues.lineage(&victim.chain.queue).take_while(|(it, _)| *it != queue).count();
        let (size, protection) = (&victim.allocation.resources, victim.cost_alone().protection());
        if contended.is_empty() {
            ranked.clear();
        } else if protection > rank.protection {
            // Earlier victims have used up its budget.
            ranked.insert((VictimRank { protection, ..rank }, victim.allocation.key.clone()));
        } else if victim.is_allowed()
            && contended.iter().any(|resource| size.get(resource) > 0)
            && contended.iter().zip(excess).all(|(resource, over)| size.get(resource) <= over)
            && usage.can_spare(&victim.guarded_by(guarded), &contended)
        {
            usage.free(&victim.chain.queue, size);
            victims.push(victim);
        }
    }
    victims
}

fn candidate<'a>(key: &AllocationKey, ledger: &'a Ledger) -> Option<Candidate<'a>> {
    Candidate::to_evict(ledger.allocations().get(key)?, ledger)
}
