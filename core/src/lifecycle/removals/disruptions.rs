//! Our victims that a PodDisruptionBudget's status may not show yet, and what the budgets leave beyond them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use im::OrdMap;

use crate::fit::ByLabel;
use crate::lifecycle::cache::Cache;
use crate::lifecycle::work::{Outbox, PodKey, Task};
use crate::model::{Budget, Instant, Pod};
use crate::si::Disruption;
use crate::sign::Sign;

/// A budget that has not changed this long after a pod left had either counted it before, or never will.
const STATUS_LAG: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct PendingDisruptions {
    /// The departure is `None` while the pod is still to be deleted.
    pods: OrdMap<PodKey, (Arc<Pod>, Option<Departure>)>,
    by_label: ByLabel<PodKey>,
    departures: u64,
}

#[derive(Clone, Copy)]
struct Departure {
    number: u64,
    forgotten_at: Instant,
}

impl PendingDisruptions {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.by_label.is_empty()
    }

    pub fn departures(&self) -> u64 {
        self.departures
    }

    /// What evicting each pod would mean, if those before it are evicted too. `None` is one that is leaving already.
    pub fn weigh<'a>(
        &self,
        victims: impl ExactSizeIterator<Item = Option<&'a Pod>>,
        cache: &Cache,
    ) -> Vec<Disruption> {
        let (mut left, most) = (BTreeMap::new(), self.pods.len() + victims.len());
        let weigh = |victim: Option<&'a Pod>| {
            let Some(pod) = victim else { return Disruption::Underway };
            let mut disruption = Disruption::Allowed;
            // No budget has counted a pod without a node as healthy.
            let budgets = cache.policies().budgets_charged_for(pod).filter(|_| pod.node.is_some());
            for (budget, departures) in budgets.filter(|(it, _)| (it.allowed as usize) < most) {
                let id = (&budget.namespace, &budget.name);
                let left = left.entry(id).or_insert_with(|| self.left_of(budget, *departures));
                match left.checked_sub(1) {
                    Some(rest) => *left = rest,
                    None => disruption = Disruption::OverBudget,
                }
            }
            disruption
        };
        victims.map(weigh).collect()
    }

    /// What the budget allows, less our victims that had not left when it last changed.
    fn left_of(&self, budget: &Budget, departures: u64) -> usize {
        let is_unshown = |(pod, departure): &&(Arc<Pod>, Option<Departure>)| {
            departure.is_none_or(|it| it.number > departures) && budget.is_charged_for(pod)
        };
        let allowed = budget.allowed as usize;
        allowed
            - match self.by_label.candidates(budget.selector.iter().flat_map(|it| &it.0)) {
                Some(keys) => keys
                    .filter_map(|key| self.pods.get(key))
                    .filter(is_unshown)
                    .take(allowed)
                    .count(),
                None => self.pods.values().filter(is_unshown).take(allowed).count(),
            }
    }

    /// The pod is going to be deleted.
    pub fn add(&mut self, key: PodKey, pod: &Arc<Pod>) {
        self.remove(key);
        self.by_label.link(&pod.labels, &key, Sign::Added);
        self.pods.insert(key, (pod.clone(), None));
    }

    /// The pod is leaving, or no more deletes will be sent for it. One that was sent may still land.
    pub fn depart(&mut self, key: PodKey, out: &mut Outbox) {
        if let Some((_, departure @ None)) = self.pods.get_mut(&key) {
            self.departures += 1;
            let forgotten_at = out.now() + STATUS_LAG;
            *departure = Some(Departure { number: self.departures, forgotten_at });
            out.at(forgotten_at, Task::ForgetDisruption(key));
        }
    }

    pub fn forget(&mut self, key: PodKey, now: Instant) {
        if self.pods.get(&key).and_then(|(_, it)| *it).is_some_and(|it| it.forgotten_at <= now) {
            self.remove(key);
        }
    }

    fn remove(&mut self, key: PodKey) {
        self.pods
            .remove(&key)
            .inspect(|(pod, _)| self.by_label.link(&pod.labels, &key, Sign::Removed));
    }
}
