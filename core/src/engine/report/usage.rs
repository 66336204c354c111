//! What each user and group has, against their limits.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::config::policy::{ANYONE, QueuePolicy};
use crate::engine::ledger::{Ledger, ROOT};
use crate::model::{Amount, ApplicationId, QueuePath, ResourceName, Resources, Text};
use crate::si::LimitOwner;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct UsageReport {
    /// Those that run, each with the group that it counts against.
    pub applications: BTreeMap<ApplicationId, Option<Text>>,
    /// Each queue in which the owner runs something or is named in a limit, and its ancestors.
    pub queues: BTreeMap<QueuePath, QueueUsage>,
}

/// It covers the queue's subtree.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct QueueUsage {
    pub allocated: Resources,
    pub running: BTreeSet<ApplicationId>,
    pub max: BTreeMap<ResourceName, Amount>,
    pub max_applications: Option<u64>,
}

pub fn usage(ledger: &Ledger) -> BTreeMap<LimitOwner, UsageReport> {
    let mut all = BTreeMap::<LimitOwner, UsageReport>::new();
    for (path, queue) in ledger.queues().subtree(&ROOT.into()) {
        let users = queue.policy.user_limits.keys().filter(|user| user.as_str() != ANYONE);
        let groups = queue.policy.group_limits.iter().map(|(group, _)| group.clone());
        for owner in users.cloned().map(LimitOwner::User).chain(groups.map(LimitOwner::Group)) {
            let queues = &mut all.entry(owner.clone()).or_default().queues;
            for (path, queue) in ledger.queues().lineage(path) {
                queues.entry(path.clone()).or_insert_with(|| unused(&owner, &queue.policy));
            }
        }
    }
    for (id, record) in ledger.applications().iter().filter(|(_, record)| record.is_running()) {
        let group = record.owner.chain.limits.iter().find_map(|limit| match &limit.owner {
            LimitOwner::Group(group) => Some(group.clone()),
            LimitOwner::Queue | LimitOwner::User(_) => None,
        });
        let user = LimitOwner::User(record.application.user.name.clone());
        for owner in group.clone().map(LimitOwner::Group).into_iter().chain([user]) {
            let report = all.entry(owner.clone()).or_default();
            report.applications.insert(id.clone(), group.clone());
            for (path, queue) in ledger.queues().lineage(&record.owner.chain.queue) {
                let usage = report.queues.entry(path.clone());
                let usage = usage.or_insert_with(|| unused(&owner, &queue.policy));
                usage.allocated += &record.allocated;
                usage.running.insert(id.clone());
            }
        }
    }
    all
}

fn unused(owner: &LimitOwner, policy: &QueuePolicy) -> QueueUsage {
    let limit = match owner {
        LimitOwner::User(user) => policy.limit_of_user(user),
        LimitOwner::Group(group) => {
            policy.group_limits.iter().find(|it| it.0 == *group).map(|it| &it.1)
        }
        LimitOwner::Queue => None,
    };
    QueueUsage {
        max: limit.map(|limit| limit.resources.clone()).unwrap_or_default(),
        max_applications: limit.and_then(|limit| limit.applications),
        ..QueueUsage::default()
    }
}
