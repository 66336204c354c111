//! Brings a queue that stays over its max down to it, as after a reload that lowers the max.

use super::victims::{self, Candidate, Outlook};
use super::{Brake, spare};
use crate::engine::order::Share;
use crate::engine::queues::Queue;
use crate::engine::{Duty, Engine};
use crate::model::{Amount, Instant, QueuePath, ResourceName};
use crate::si::{AllocationKey, Fit, Reply};

impl Engine {
    /// Starts the delay of each queue above `leaf` that is over its max, and ends that of each that is not.
    pub(in crate::engine) fn watch_for_excess(&mut self, leaf: &QueuePath) {
        let is_enabled = self.config.policy().preemption.over_quota;
        let change = |(path, queue): (&QueuePath, &Queue)| {
            let is_over = || !excess(&Outlook::new(self), path, queue).is_empty();
            let delay = queue.policy.conduct.quota_preemption_delay;
            let due = delay.filter(|_| is_enabled && is_over()).map(|delay| self.now + delay);
            // A reload that shortens the delay counts at once.
            let due = due.map(|due| queue.trim_at.map_or(due, |earlier| earlier.min(due)));
            (due != queue.trim_at).then(|| (path.clone(), due))
        };
        let changes: Vec<_> = self.queues.lineage(leaf).filter_map(change).collect();
        changes.into_iter().for_each(|(path, due)| self.set_trim(&path, due));
    }

    pub(in crate::engine) fn trim(
        &mut self,
        path: &QueuePath,
        fit: &mut impl Fit,
        replies: &mut Vec<Reply>,
    ) {
        self.set_trim(path, None);
        let victims = self.over_quota(path, fit);
        let cause = format!("to bring queue {path} down to its max");
        for (position, victim) in victims.chunks(1).enumerate() {
            match self.brake(1) {
                Brake::Off => self.evict(victim, None, &cause, replies),
                Brake::Until(until) => return self.set_trim(path, Some(until)),
                Brake::On { cap } => {
                    return spare(
                        victims.get(position..).unwrap_or_default(),
                        &cause,
                        cap,
                        replies,
                    );
                }
            }
        }
    }

    fn set_trim(&mut self, path: &QueuePath, due: Option<Instant>) {
        let Some(queue) = self.queues.get_mut(path) else { return };
        if let Some(old) = std::mem::replace(&mut queue.trim_at, due) {
            self.deadlines.remove(&(old, Duty::Trim(path.clone())));
        }
        self.deadlines.extend(due.map(|due| (due, Duty::Trim(path.clone()))));
    }

    /// Victims that together are no more than the excess.
    fn over_quota(&self, path: &QueuePath, fit: &mut impl Fit) -> Vec<AllocationKey> {
        let Some(queue) = self.queues.get(path) else { return Vec::new() };
        let mut outlook = Outlook::new(self);
        let Some((measure, _)) = excess(&outlook, path, queue).into_iter().next() else {
            return Vec::new();
        };
        let mut victims = Vec::new();
        for victim in self.in_proportion(path, measure, fit) {
            let (size, excess) = (&victim.allocation.resources, excess(&outlook, path, queue));
            let contended: Vec<_> =
                excess.iter().map(|(resource, _)| (*resource).clone()).collect();
            if excess.iter().any(|(resource, _)| size.get(resource) > 0)
                && excess.iter().all(|(resource, over)| size.get(resource) <= *over)
                && outlook.can_spare(&victim, &contended)
            {
                outlook.free(victim.leaf, size);
                victims.push(victim.allocation.key.clone());
            }
        }
        victims
    }

    /// The subtree's candidates, mixed so that each leaf gives in proportion to what it has above its guarantee.
    fn in_proportion(
        &self,
        top: &QueuePath,
        measure: &ResourceName,
        fit: &mut impl Fit,
    ) -> Vec<Candidate<'_>> {
        let mut all = Vec::new();
        for (path, leaf) in self.queues.subtree(top) {
            let surplus =
                leaf.expected(measure) - leaf.policy.guaranteed.get(measure).unwrap_or(&0);
            let guarded = 1 + self.queues.lineage(path).take_while(|(it, _)| *it != top).count();
            let mut candidates: Vec<_> = self.candidates_in(path).collect();
            victims::sort(&mut candidates, fit);
            let mut given = 0;
            for mut candidate in candidates {
                candidate.guarded = guarded;
                let size = candidate.allocation.resources.get(measure);
                all.push((Share::of(given + size / 2, surplus), candidate));
                given += size;
            }
        }
        all.sort_by_key(|(share, candidate)| (candidate.harm, *share));
        all.into_iter().map(|(_, candidate)| candidate).collect()
    }
}

/// By how much the queue would be over its max, in each resource in which it would be.
fn excess<'a>(
    outlook: &Outlook<'_>,
    path: &QueuePath,
    queue: &'a Queue,
) -> Vec<(&'a ResourceName, Amount)> {
    let maxima = queue.policy.ceiling.resources.iter();
    let excess = maxima.map(|(resource, max)| (resource, outlook.usage(path, resource) - max));
    excess.filter(|(_, over)| *over > 0).collect()
}
