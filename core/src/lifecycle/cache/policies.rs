//! PriorityClasses and PodDisruptionBudgets. Both only order the victims, so nothing waits for their lists.

use std::sync::Arc;

use im::OrdMap;

use crate::lifecycle::work::{Change, Outbox};
use crate::model::{
    Budget, BudgetName, NamespaceName, Pod, Policy, PolicyId, PriorityClassName, Text,
};

#[derive(Clone, Default)]
pub struct Policies {
    /// Whether each allows preemption.
    classes: OrdMap<PriorityClassName, bool>,
    has_listed_classes: bool,
    /// Each with the number of our victims that had left when it last changed.
    budgets: OrdMap<(NamespaceName, BudgetName), (Arc<Budget>, u64)>,
}

impl Policies {
    pub fn ids(&self) -> impl Iterator<Item = PolicyId> {
        let budgets = self.budgets.keys().cloned().map(|(of, name)| PolicyId::Budget(of, name));
        self.classes.keys().cloned().map(PolicyId::PriorityClass).chain(budgets)
    }

    /// Until the classes have been listed, a pod whose class is not known may have opted out, and is taken to have.
    pub fn allow_preemption(&self, pod: &Pod) -> bool {
        let Some(own) = &pod.submission else { return false };
        let by_class = |name| self.classes.get(name).copied().unwrap_or(self.has_listed_classes);
        own.allows_preemption.or(own.priority_class.as_ref().map(by_class)) != Some(false)
    }

    pub fn budgets_charged_for(&self, pod: &Pod) -> impl Iterator<Item = &(Arc<Budget>, u64)> {
        (self.budgets.range((pod.namespace.clone(), BudgetName::default())..))
            .take_while(|((namespace, _), _)| *namespace == pod.namespace)
            .map(|(_, known)| known)
            .filter(|(budget, _)| budget.is_charged_for(pod))
    }

    pub fn see(&mut self, policy: Policy, departures: u64, out: &mut Outbox) {
        let budget = match policy {
            Policy::Budget(budget) => budget,
            Policy::PriorityClass { name, allows_preemption: allows } => {
                if self.classes.insert(name.clone(), allows) != Some(allows) {
                    out.changed(Change::PriorityClass(name));
                }
                return;
            }
        };
        let id = (budget.namespace.clone(), budget.name.clone());
        let old = self.budgets.get(&id).map(|(old, _)| old);
        let is_news = old.is_none_or(|it| it.fault != budget.fault);
        if let Some(fault) = budget.fault.as_ref().filter(|_| is_news) {
            let budget = Text::message(format_args!("{}/{}", id.0, id.1));
            out.warn(format_args!("PodDisruptionBudget {budget} cannot be read in full: {fault}"));
        }
        if old != Some(&budget) {
            self.budgets.insert(id, (budget, departures));
        }
    }

    pub fn forget(&mut self, id: PolicyId, out: &mut Outbox) {
        match id {
            PolicyId::PriorityClass(name) => {
                self.classes.remove(&name);
                out.changed(Change::PriorityClass(name));
            }
            PolicyId::Budget(of, name) => drop(self.budgets.remove(&(of, name))),
        }
    }

    pub fn finish_listing_classes(&mut self, out: &mut Outbox) {
        if !std::mem::replace(&mut self.has_listed_classes, true) {
            out.changed(Change::PriorityClassesListed);
        }
    }
}
