//! What PriorityClasses and PodDisruptionBudgets say about a pod as a victim. Both only order the victims, so nothing
//! waits for their lists.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use im::OrdMap;

use super::Lifecycle;
use super::agenda::{Group, Task};
use super::pods::PodKey;
use crate::event::Kind;
use crate::model::{
    Budget, BudgetName, Instant, NamespaceName, Pod, Policy, PolicyId, PriorityClassName, Text,
};
use crate::si::{AllocationKey, Disruption};

/// A budget that has not changed this long after a pod left had either counted it before, or never will.
const STATUS_LAG: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub(super) struct Policies {
    /// Whether each allows preemption.
    classes: OrdMap<PriorityClassName, bool>,
    has_listed_classes: bool,
    /// Each with the number of departures that preceded its last change.
    budgets: OrdMap<(NamespaceName, BudgetName), (Arc<Budget>, u64)>,
    /// Our victims that a budget's status may not show yet.
    casualties: OrdMap<PodKey, Casualty>,
    departures: u64,
}

#[derive(Clone)]
struct Casualty {
    pod: Arc<Pod>,
    /// `None` while it is still to be deleted.
    departure: Option<Departure>,
}

#[derive(Clone, Copy)]
struct Departure {
    number: u64,
    forgotten_at: Instant,
}

impl Policies {
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty() && self.budgets.is_empty() && self.casualties.is_empty()
    }

    pub fn ids(&self, kind: Kind) -> impl Iterator<Item = PolicyId> {
        let classes = self.classes.keys().cloned().map(PolicyId::PriorityClass);
        let budgets = self.budgets.keys().cloned().map(|(of, name)| PolicyId::Budget(of, name));
        classes.chain(budgets).filter(move |id| Kind::of_policy(id) == kind)
    }

    /// Until the classes have been listed, a pod whose class is not known may have opted out, and is taken to have.
    pub fn allow_preemption(&self, pod: &Pod) -> bool {
        let Some(submission) = &pod.submission else { return false };
        let by_class = |name| self.classes.get(name).copied().unwrap_or(self.has_listed_classes);
        submission.allows_preemption.or(submission.priority_class.as_ref().map(by_class))
            != Some(false)
    }

    fn budgets_charged_for(&self, pod: &Pod) -> impl Iterator<Item = &(Arc<Budget>, u64)> {
        (self.budgets.range((pod.namespace.clone(), BudgetName::default())..))
            .take_while(|((namespace, _), _)| *namespace == pod.namespace)
            .map(|(_, known)| known)
            .filter(|(budget, _)| budget.is_charged_for(pod))
    }

    /// What the budget allows, less our victims that had not left when it last changed.
    fn left_of(&self, budget: &Budget, departures: u64) -> usize {
        let unshown = self.casualties.values().filter(|casualty| {
            casualty.departure.is_none_or(|departure| departure.number > departures)
                && budget.is_charged_for(&casualty.pod)
        });
        (budget.allowed as usize).saturating_sub(unshown.count())
    }
}

impl Lifecycle {
    pub(super) fn see_policy(&mut self, policy: Policy) {
        self.lists.confirm_policy(&policy.id());
        match policy {
            Policy::PriorityClass { name, allows_preemption } => {
                let old = self.policies.classes.insert(name.clone(), allows_preemption);
                if old != Some(allows_preemption) {
                    self.agenda.sweep(Group::InPriorityClass(name));
                }
            }
            Policy::Budget(budget) => self.see_budget(budget),
        }
    }

    pub(super) fn lose_policy(&mut self, id: &PolicyId) {
        self.lists.confirm_policy(id);
        match id.clone() {
            PolicyId::PriorityClass(name) => {
                self.policies.classes.remove(&name);
                self.agenda.sweep(Group::InPriorityClass(name));
            }
            PolicyId::Budget(of, name) => drop(self.policies.budgets.remove(&(of, name))),
        }
    }

    pub(super) fn finish_listing_classes(&mut self) {
        if !std::mem::replace(&mut self.policies.has_listed_classes, true) {
            self.agenda.sweep_each(|group| matches!(group, Group::InPriorityClass(_)));
        }
    }

    /// The pod is going to be deleted.
    pub(super) fn note_casualty(&mut self, key: PodKey, pod: &Arc<Pod>) {
        self.policies.casualties.insert(key, Casualty { pod: pod.clone(), departure: None });
    }

    /// The pod is leaving, or no more deletes will be sent for it. One that was sent may still land.
    pub(super) fn note_departure(&mut self, key: PodKey) {
        let Policies { casualties, departures, .. } = &mut self.policies;
        if let Some(Casualty { departure: departure @ None, .. }) = casualties.get_mut(&key) {
            *departures += 1;
            let forgotten_at = self.now + STATUS_LAG;
            *departure = Some(Departure { number: *departures, forgotten_at });
            self.agenda.at(forgotten_at, Task::ForgetCasualty(key));
        }
    }

    pub(super) fn forget_casualty(&mut self, key: PodKey) {
        let departure = self.policies.casualties.get(&key).and_then(|it| it.departure);
        if departure.is_some_and(|departure| departure.forgotten_at <= self.now) {
            self.policies.casualties.remove(&key);
        }
    }

    /// See [`Fit::disruptions`](crate::si::Fit::disruptions).
    pub(super) fn weigh_victims(&self, victims: &[AllocationKey]) -> Vec<Disruption> {
        let mut left = BTreeMap::new();
        let weigh = |victim: &AllocationKey| {
            let Some((key, entry)) = self.pods.find(&victim.pod) else {
                return Disruption::Underway;
            };
            let pod = &entry.pod;
            if pod.terminating
                || pod.finished
                || self.evictions.has(key)
                || entry.dismissal.is_some()
            {
                return Disruption::Underway;
            }
            // No budget has counted it as healthy.
            if pod.node.is_none() {
                return Disruption::Allowed;
            }
            let mut disruption = Disruption::Allowed;
            for (budget, departures) in self.policies.budgets_charged_for(pod) {
                let left = (left.entry((&budget.namespace, &budget.name)))
                    .or_insert_with(|| self.policies.left_of(budget, *departures));
                match left.checked_sub(1) {
                    Some(rest) => *left = rest,
                    None => disruption = Disruption::OverBudget,
                }
            }
            disruption
        };
        victims.iter().map(weigh).collect()
    }

    fn see_budget(&mut self, budget: Arc<Budget>) {
        let id = (budget.namespace.clone(), budget.name.clone());
        let old = self.policies.budgets.get(&id).map(|(old, _)| old.clone());
        if old.as_ref() == Some(&budget) {
            return;
        }
        let is_new = |fault: &&_| old.as_ref().is_none_or(|old| old.fault.as_ref() != Some(*fault));
        if let Some(fault) = budget.fault.as_ref().filter(is_new) {
            let budget = Text::message(format_args!("{}/{}", id.0, id.1));
            self.warn(format_args!("PodDisruptionBudget {budget} cannot be read in full: {fault}"));
        }
        self.policies.budgets.insert(id, (budget, self.policies.departures));
    }
}
