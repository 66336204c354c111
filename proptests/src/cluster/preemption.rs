//! Deletes, the kubelet that finishes them, and the objects that protect pods from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alicorn_core::model::{Budget, Operator, PodRef, PodUid, Policy};
use alicorn_core::{Event, Kind, WriteOutcome};

use super::ApiServer;
use super::objects::{self, COLOUR, PRIORITY_CLASS};
use super::watch::News;
use crate::history::{PodChange, Slot};
use crate::journal::{Journal, Situation};

#[derive(Clone, Debug, Default)]
pub(crate) struct Preemption {
    policies: BTreeMap<(Kind, Slot), Policy>,
    /// The pods that the scheduler has deleted. Any other that terminates is stuck until a move ends it.
    stopping: BTreeSet<PodUid>,
    pub replaces_victims: bool,
}

impl Preemption {
    pub(super) fn list(&self, kind: Kind) -> Vec<(Slot, Event)> {
        let policies = self.policies.iter().filter(|((of, _), _)| *of == kind);
        policies.map(|((_, slot), policy)| (*slot, Event::PolicySeen(policy.clone()))).collect()
    }
}

impl ApiServer {
    pub fn set_priority_class(&mut self, allows_preemption: Option<bool>) {
        let name = PRIORITY_CLASS.into();
        let class = allows_preemption
            .map(|allows_preemption| Policy::PriorityClass { name, allows_preemption });
        self.set_policy(Kind::PriorityClasses, 0, class);
    }

    pub fn set_budget(&mut self, namespace: Slot, allowed: Option<u8>) {
        let budget = allowed.map(|allowed| {
            let mut budget = Budget::default();
            (budget.namespace, budget.name) = (objects::namespace_name(namespace), "budget".into());
            budget.selector = Some(objects::select(COLOUR, Operator::In, 0));
            budget.allowed = allowed.into();
            Policy::Budget(Arc::new(budget))
        });
        self.set_policy(Kind::Budgets, namespace, budget);
    }

    pub(super) fn delete_policies(&mut self) {
        for (kind, slot) in Vec::from_iter(self.preemption.policies.keys().copied()) {
            self.set_policy(kind, slot, None);
        }
    }

    pub(super) fn evict(&mut self, target: &PodRef, journal: &mut Journal) -> WriteOutcome {
        match self.named(target) {
            Some((slot, pod)) if pod.uid == target.uid => {
                self.preemption.stopping.insert(target.uid.clone());
                self.change_pod(slot, PodChange::Terminate);
            }
            namesake => journal.reach_if(namesake.is_some(), Situation::DeleteMeetsNamesake),
        }
        WriteOutcome::Written
    }

    pub fn kubelet_has_work(&self) -> bool {
        !self.preemption.stopping.is_empty()
    }

    /// A pod first fails, and is then removed.
    pub fn run_kubelet(&mut self, journal: &mut Journal) {
        let Some(uid) = self.preemption.stopping.pop_first() else { return };
        let Some((&slot, pod)) = self.pods.iter().find(|(_, pod)| pod.uid == uid) else { return };
        if pod.finished && self.preemption.replaces_victims && !pod.is_placeholder() {
            journal.reach(Situation::VictimIsReplaced);
            return self.replace_pod(slot);
        } else if pod.finished {
            return self.delete_pod(slot);
        }
        journal.reach(Situation::VictimIsStopped);
        self.change_pod(slot, PodChange::Finish);
        self.preemption.stopping.insert(uid);
    }

    fn set_policy(&mut self, kind: Kind, slot: Slot, policy: Option<Policy>) {
        let old = self.preemption.policies.remove(&(kind, slot));
        if let Some(policy) = policy {
            self.preemption.policies.insert((kind, slot), policy.clone());
            self.watch(kind).push(News::Seen(slot), Event::PolicySeen(policy));
        } else if let Some(old) = old {
            self.watch(kind).push(News::Gone(slot), Event::PolicyGone(old.id()));
        }
    }
}
