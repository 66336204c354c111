//! Quota preemption: brings a queue that stays over its max down to it, as after a reload that lowers the max.

use im::Vector;

use super::rate_limit::{EvictionRateLimit, MINUTE};
use super::victims::{self, Candidate, QueueUsage};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, Decisions, PreemptionReason, VictimReason, Victims};
use crate::engine::filters::Filters;
use crate::engine::ledger::{Ledger, Op};
use crate::engine::pending::{Share, Update};
use crate::meter::Visit;
use crate::model::{QueuePath, ResourceName};
use crate::si::AllocationKey;

const VICTIMS_AT_ONCE: usize = 64;

/// Chooses all the victims, and preempts the first few.
pub fn down_to_max(ledger: &Ledger, queue: QueuePath, fit: &mut Filters<'_>) -> Checked<Decisions> {
    let limited = ledger.queues().get(&queue).or_bug()?;
    let mut maxima = limited.policy.max.resources.iter();
    let measure = maxima.find(|(resource, max)| limited.expected(resource) > **max);
    let candidates = measure.map(|(it, _)| in_proportion(ledger, &queue, it, fit)).transpose()?;
    let victims = within_excess(ledger, &queue, candidates.unwrap_or_default())?;
    let victims = victims.iter().map(|it| it.allocation.key.clone()).collect();
    preempt_over_max(ledger, queue, victims)
}

/// Preempts the next few of those that were chosen, as far as they are still needed.
pub fn preempt_over_max(
    ledger: &Ledger,
    queue: QueuePath,
    mut chosen: Vector<AllocationKey>,
) -> Checked<Decisions> {
    if ledger.queues().get(&queue).is_none() {
        return Ok(Decisions::new());
    }
    let later = chosen.split_off(chosen.len().min(VICTIMS_AT_ONCE));
    let next =
        chosen.iter().filter_map(|key| Candidate::of(ledger.allocations().get(key)?, ledger));
    let victims = within_excess(
        ledger,
        &queue,
        next.map(|it| it.guarded_by(guarded(ledger, &it.chain.queue, &queue))),
    )?;
    let mut victims = Victims::from_iter(
        victims.iter().map(|it| (it.allocation.clone(), VictimReason::ShareOfExcess)),
    );
    let rest = (!later.is_empty()).then(|| Update::OverMaxPaused(queue.clone(), later).into());
    let reason = PreemptionReason::OverMax(queue.clone());
    let mut resumes_at = None;
    for allowed in 0..victims.len() {
        resumes_at = Some(match EvictionRateLimit::for_more(allowed + 1, ledger) {
            EvictionRateLimit::Allows => continue,
            EvictionRateLimit::NotBefore(until) => until,
            EvictionRateLimit::Never(0) => {
                return Ok([Decision::WouldPreempt(victims, reason, 0)]
                    .into_iter()
                    .chain(rest)
                    .collect());
            }
            // Those before it use up this minute.
            EvictionRateLimit::Never(_) => ledger.now() + MINUTE,
        });
        victims.truncate(allowed);
        break;
    }
    let preemption = (!victims.is_empty()).then_some(Decision::Preempt(victims, reason));
    let last = rest
        .filter(|_| resumes_at.is_none())
        .unwrap_or(Op::SetQuotaTimer(queue, resumes_at).into());
    Ok(preemption.into_iter().chain([last]).collect())
}

/// Those of the candidates, in turn, that together are no more than the excess.
fn within_excess<'a>(
    ledger: &'a Ledger,
    path: &QueuePath,
    candidates: impl IntoIterator<Item = Candidate<'a>>,
) -> Checked<Vec<Candidate<'a>>> {
    let maxima = &ledger.queues().get(path).or_bug()?.policy.max.resources;
    let (mut usage, mut victims) = (QueueUsage::new(ledger.queues()), Vec::new());
    for victim in candidates {
        let over = maxima.iter().map(|(it, max)| (it.clone(), usage.get(path, it) - max));
        let (contended, excess): (Vec<_>, Vec<_>) = over.filter(|(_, over)| *over > 0).unzip();
        let size = &victim.allocation.resources;
        if contended.is_empty() {
            break;
        } else if contended.iter().any(|resource| size.get(resource) > 0)
            && contended.iter().zip(excess).all(|(resource, over)| size.get(resource) <= over)
            && usage.can_spare(&victim, &contended)
        {
            usage.free(&victim.chain.queue, size);
            victims.push(victim);
        }
    }
    Ok(victims)
}

/// Every queue from the leaf up to `top` keeps its guarantee.
fn guarded(ledger: &Ledger, leaf: &QueuePath, top: &QueuePath) -> usize {
    1 + ledger.queues().lineage(leaf).take_while(|(it, _)| *it != top).count()
}

/// The subtree's candidates, mixed so that each leaf gives in proportion to what it has above its guarantee.
fn in_proportion<'a>(
    ledger: &'a Ledger,
    top: &QueuePath,
    measure: &ResourceName,
    fit: &mut Filters<'_>,
) -> Checked<Vec<Candidate<'a>>> {
    let mut all = Vec::new();
    for (path, leaf) in ledger.queues().subtree(top) {
        let surplus = leaf.expected(measure) - leaf.policy.guaranteed.get(measure).unwrap_or(&0);
        let guarded = guarded(ledger, path, top);
        let (mut candidates, mut given) = (Candidate::all_in(path, ledger)?, 0);
        fit.slice.charge(Visit::Pod, candidates.len());
        victims::sort(&mut candidates, fit);
        for candidate in candidates {
            let size = candidate.allocation.resources.get(measure);
            all.push((Share::of(given + size / 2, surplus), candidate.guarded_by(guarded)));
            given += size;
        }
    }
    all.sort_by_cached_key(|(share, candidate)| {
        let cost = candidate.cost_alone();
        (cost.protection(), cost.pods, *share)
    });
    Ok(all.into_iter().map(|(_, candidate)| candidate).collect())
}
