//! The limits on an application, read from the plan, and what the ledger has under each.

use std::collections::BTreeSet;

use alicorn_core::invariants::Invariant::LimitsHold;
use alicorn_core::model::{Amount, ApplicationId, PodUid};
use alicorn_core::si::{Allocation, LimitOwner};

use super::queues::cores;
use crate::cluster::{Cap, QueuePlan, Regime, millicores};
use crate::engines::{Ledger, is_within};
use crate::failure::{Verdict, demand};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Limit {
    pub queue: &'static str,
    pub holder: LimitOwner,
    pub cap: Cap,
}

/// An engine's ledger, under the rules that it was given.
#[derive(Clone, Copy)]
pub(crate) struct Books<'a> {
    pub regime: &'a Regime,
    pub ledger: &'a Ledger,
}

impl<'a> Books<'a> {
    /// The application's queue and those above it, the lowest first. A queue that a rule made has no settings.
    pub(super) fn lineage(self, application: &ApplicationId) -> Vec<&'a QueuePlan> {
        let leaf = self.ledger.queue_of(application).unwrap_or_default();
        let is_draining = |path: &str| {
            self.ledger.queues.iter().any(|queue| queue.path.as_str() == path && queue.is_draining)
        };
        let above = self.regime.last_said.values().rev().filter(|it| is_within(leaf, it.path));
        above.filter(|it| self.regime.plan.has(it.path) || is_draining(it.path)).collect()
    }

    pub(super) fn limits(self, application: &ApplicationId) -> Vec<Limit> {
        let Some((_, user)) = self.ledger.applications.get(application) else { return Vec::new() };
        let lineage = self.lineage(application);
        let is_in = |group: &str| group == "*" || user.groups.iter().any(|it| it.as_str() == group);
        let group = lineage.iter().flat_map(|queue| &queue.groups).find(|(name, _)| is_in(name));
        let mut limits = Vec::new();
        for QueuePlan { path, max, users, groups, .. } in lineage.iter().copied() {
            let limit = |holder, cap: &Cap| Limit { queue: path, holder, cap: *cap };
            let of_user = users.iter().find(|(name, _)| [user.name.as_str(), "*"].contains(name));
            let of_group = groups.iter().find(|(name, _)| group.is_some_and(|it| it.0 == *name));
            limits.push(limit(LimitOwner::Queue, max));
            limits.extend(of_user.map(|(_, cap)| limit(LimitOwner::User(user.name.clone()), cap)));
            limits
                .extend(of_group.map(|(name, cap)| limit(LimitOwner::Group((*name).into()), cap)));
        }
        limits.retain(|limit| limit.cap != Cap::default());
        limits
    }

    pub(super) fn all_limits(self) -> BTreeSet<Limit> {
        self.ledger.applications.keys().flat_map(|id| self.limits(id)).collect()
    }

    pub(super) fn covers(self, limit: &Limit, application: &ApplicationId) -> bool {
        self.limits(application).contains(limit)
    }

    /// The millicores that the limit has left, if it counts them.
    pub(super) fn headroom(self, limit: &Limit) -> Option<Amount> {
        let used: Amount = self.under(limit).map(|(_, it)| cores(&it.resources)).sum();
        Some(millicores(limit.cap.cores?) - used)
    }

    /// The applications under the limit that have an allocation.
    pub(super) fn running(self, limit: &Limit) -> BTreeSet<&'a ApplicationId> {
        self.under(limit).map(|(application, _)| application).collect()
    }

    /// A pod that the engine has just placed takes nothing past a `max` or a limit.
    pub fn check_placement(self, pod: &PodUid) -> Verdict {
        let placed = self.ledger.residents.iter().map(|(_, allocation)| allocation);
        let mut placed = placed.filter(|it| it.node.is_none() && cores(&it.resources) > 0);
        let owner = placed.find(|it| it.key.pod == *pod).and_then(|it| it.application.as_ref());
        for limit in owner.into_iter().flat_map(|owner| self.limits(owner)) {
            let headroom = self.headroom(&limit).unwrap_or_default();
            demand!(headroom >= 0, LimitsHold, "{pod} leaves {limit:?} {headroom} millicores");
        }
        Ok(())
    }

    /// Nor does an application that the engine has just started.
    pub(super) fn check_start(self, application: &ApplicationId) -> Verdict {
        for limit in self.limits(application) {
            let mut running = self.running(&limit);
            running.insert(application);
            let is_within = limit.cap.applications.is_none_or(|max| running.len() <= max.into());
            demand!(is_within, LimitsHold, "{application} starts, and {limit:?} has {running:?}");
        }
        Ok(())
    }

    fn under(self, limit: &Limit) -> impl Iterator<Item = (&'a ApplicationId, &'a Allocation)> {
        let covered: BTreeSet<_> =
            self.ledger.applications.keys().filter(|id| self.covers(limit, id)).collect();
        self.ledger
            .allocated()
            .filter_map(move |it| Some((*covered.get(it.application.as_ref()?)?, it)))
    }
}
