//! Quota preemption: brings a queue that stays over its max down to it, as after a reload that lowers the max.

use smallvec::smallvec;

use super::rate_limit::{EvictionRateLimit, MINUTE};
use super::victims::{self, Candidate, QueueUsage};
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, Decisions, PreemptionReason, VictimReason, Victims};
use crate::engine::ledger::{Ledger, Op};
use crate::engine::pending::Share;
use crate::model::{QueuePath, ResourceName};
use crate::si::Fit;

pub fn down_to_max(ledger: &Ledger, queue: QueuePath, fit: &mut dyn Fit) -> Checked<Decisions> {
    let mut victims = over_max(ledger, &queue, fit)?;
    let reason = PreemptionReason::OverMax(queue.clone());
    let mut resumes_at = None;
    for allowed in 0..victims.len() {
        resumes_at = Some(match EvictionRateLimit::for_more(allowed + 1, ledger) {
            EvictionRateLimit::Allows => continue,
            EvictionRateLimit::NotBefore(until) => until,
            EvictionRateLimit::Never(0) => {
                return Ok(smallvec![Decision::WouldPreempt(victims, reason, 0)]);
            }
            // Those before it use up this minute.
            EvictionRateLimit::Never(_) => ledger.now() + MINUTE,
        });
        victims.truncate(allowed);
        break;
    }
    let preemption = (!victims.is_empty()).then_some(Decision::Preempt(victims, reason));
    Ok(preemption.into_iter().chain([Op::SetQuotaTimer(queue, resumes_at).into()]).collect())
}

/// Victims that together are no more than the excess.
fn over_max(ledger: &Ledger, path: &QueuePath, fit: &mut dyn Fit) -> Checked<Victims> {
    let maxima = &ledger.queues().get(path).or_bug()?.policy.max.resources;
    let excess = |usage: &QueueUsage<'_>| -> Vec<_> {
        let over = maxima.iter().map(|(it, max)| (it.clone(), usage.get(path, it) - max));
        over.filter(|(_, over)| *over > 0).collect()
    };
    let (mut usage, mut victims) = (QueueUsage::new(ledger.queues()), Vec::new());
    let Some((measure, _)) = excess(&usage).into_iter().next() else { return Ok(victims) };
    for victim in in_proportion(ledger, path, &measure, fit)? {
        let (size, excess) = (&victim.allocation.resources, excess(&usage));
        let contended: Vec<_> = excess.iter().map(|(resource, _)| resource.clone()).collect();
        if contended.iter().any(|resource| size.get(resource) > 0)
            && excess.iter().all(|(resource, over)| size.get(resource) <= *over)
            && usage.can_spare(&victim, &contended)
        {
            usage.free(&victim.chain.queue, size);
            victims.push((victim.allocation.clone(), VictimReason::ShareOfExcess));
        }
    }
    Ok(victims)
}

/// The subtree's candidates, mixed so that each leaf gives in proportion to what it has above its guarantee.
fn in_proportion<'a>(
    ledger: &'a Ledger,
    top: &QueuePath,
    measure: &ResourceName,
    fit: &mut dyn Fit,
) -> Checked<Vec<Candidate<'a>>> {
    let mut all = Vec::new();
    for (path, leaf) in ledger.queues().subtree(top) {
        let surplus = leaf.expected(measure) - leaf.policy.guaranteed.get(measure).unwrap_or(&0);
        let guarded = 1 + ledger.queues().lineage(path).take_while(|(it, _)| *it != top).count();
        let (mut candidates, mut given) = (Candidate::all_in(path, ledger)?, 0);
        victims::sort(&mut candidates, fit);
        for candidate in candidates {
            let size = candidate.allocation.resources.get(measure);
            all.push((Share::of(given + size / 2, surplus), candidate.guarded_by(guarded)));
            given += size;
        }
    }
    all.sort_by_key(|(share, candidate)| {
        let cost = candidate.cost_alone();
        (cost.protection(), cost.pods, *share)
    });
    Ok(all.into_iter().map(|(_, candidate)| candidate).collect())
}
