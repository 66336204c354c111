//! PriorityClasses and PodDisruptionBudgets. Both only bear on the choice of victims, so no bind waits for their lists.

use std::sync::Arc;

use im::OrdMap;

use crate::fit::{BySelector, Selects};
use crate::lifecycle::work::{Change, Outbox};
use crate::model::{
    Budget, BudgetName, NamespaceName, Pod, Policy, PolicyId, PriorityClassName, Requirement,
    Selector, Text,
};
use crate::sign::{edit, replace};

#[derive(Clone, Default)]
pub struct Policies {
    /// Whether each allows preemption.
    classes: OrdMap<PriorityClassName, bool>,
    has_listed_classes: bool,
    /// Each with the number of our victims that had left when it last changed.
    budgets: OrdMap<(NamespaceName, BudgetName), (Arc<Budget>, u64)>,
    selectors: OrdMap<NamespaceName, BySelector<(BudgetName, Selector), ()>>,
    /// How often a budget that allowed no disruption has changed or gone.
    budget_changes: u64,
}

impl Selects for (BudgetName, Selector) {
    fn requirements(&self) -> impl Iterator<Item = &Requirement> + Clone {
        self.1.0.iter()
    }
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
        let selectors = self.selectors.get(&pod.namespace).into_iter();
        (selectors.flat_map(|it| it.candidates(&pod.labels)))
            .filter_map(|((name, _), ())| self.budgets.get(&(pod.namespace.clone(), name.clone())))
            .filter(|(budget, _)| budget.is_charged_for(pod))
    }

    pub fn has_budgets(&self) -> bool {
        !self.selectors.is_empty()
    }

    pub fn budget_changes(&self) -> u64 {
        self.budget_changes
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
            self.set_budget(id, Some((budget, departures)));
        }
    }

    pub fn forget(&mut self, id: PolicyId, out: &mut Outbox) {
        match id {
            PolicyId::PriorityClass(name) => {
                self.classes.remove(&name);
                out.changed(Change::PriorityClass(name));
            }
            PolicyId::Budget(of, name) => self.set_budget((of, name), None),
        }
    }

    pub fn finish_listing_classes(&mut self, out: &mut Outbox) {
        if !std::mem::replace(&mut self.has_listed_classes, true) {
            out.changed(Change::PriorityClassesListed);
        }
    }

    fn set_budget(&mut self, id: (NamespaceName, BudgetName), new: Option<(Arc<Budget>, u64)>) {
        let key = |(it, _): &(Arc<Budget>, u64)| Some((it.name.clone(), it.selector.clone()?));
        let (added, old) = (new.as_ref().and_then(key), replace(&mut self.budgets, &id, new));
        self.budget_changes += u64::from(old.as_ref().is_some_and(|(it, _)| it.allowed == 0));
        edit(&mut self.selectors, &id.0, BySelector::is_empty, |selectors| {
            old.as_ref().and_then(key).inspect(|it| selectors.remove(it));
            added.inspect(|it| *selectors.entry(it) = ());
        });
    }
}
