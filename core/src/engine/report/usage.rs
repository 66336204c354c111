//! What each user and group has, against their limits.

use std::collections::{BTreeMap, BTreeSet};

use super::super::Engine;
use super::super::config::policy::{ANYONE, QueuePolicy};
use super::super::queues::ROOT;
use crate::model::{Amount, ApplicationId, QueuePath, ResourceName, Resources, Text};
use crate::si::LimitOwner;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct UsageReport {
    /// Those that run, each with the group that it counts against.
    pub applications: BTreeMap<ApplicationId, Option<Text>>,
    /// Each queue in which the holder runs something or is named in a limit, and its ancestors.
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

impl Engine {
    /// Of users and groups. A group has only the applications that count against a limit of its own.
    pub fn usage(&self) -> BTreeMap<LimitOwner, UsageReport> {
        let mut all = BTreeMap::<LimitOwner, UsageReport>::new();
        for (path, queue) in self.queues.subtree(&ROOT.into()) {
            let users = queue.policy.user_limits.keys().filter(|user| user.as_str() != ANYONE);
            let groups = queue.policy.group_limits.iter().map(|(group, _)| group.clone());
            for holder in users.cloned().map(LimitOwner::User).chain(groups.map(LimitOwner::Group))
            {
                self.edit_usage(all.entry(holder.clone()).or_default(), &holder, path, |_| {});
            }
        }
        for (id, record) in self.applications.iter().filter(|(_, record)| record.is_running()) {
            let group = record.gate.accounts.iter().find_map(|account| match &account.holder {
                LimitOwner::Group(group) => Some(group.clone()),
                LimitOwner::Queue | LimitOwner::User(_) => None,
            });
            let user = LimitOwner::User(record.application.user.name.clone());
            for holder in group.clone().map(LimitOwner::Group).into_iter().chain([user]) {
                let report = all.entry(holder.clone()).or_default();
                report.applications.insert(id.clone(), group.clone());
                self.edit_usage(report, &holder, &record.gate.queue, |usage| {
                    usage.allocated += &record.allocated;
                    usage.running.insert(id.clone());
                });
            }
        }
        all
    }

    fn edit_usage(
        &self,
        report: &mut UsageReport,
        holder: &LimitOwner,
        leaf: &QueuePath,
        edit: impl Fn(&mut QueueUsage),
    ) {
        for (path, queue) in self.queues.lineage(leaf) {
            edit(
                report.queues.entry(path.clone()).or_insert_with(|| unused(holder, &queue.policy)),
            );
        }
    }
}

fn unused(
    holder: &LimitOwner,
    QueuePolicy { user_limits, group_limits, .. }: &QueuePolicy,
) -> QueueUsage {
    let limit = match holder {
        LimitOwner::User(user) => user_limits.get(user).or_else(|| user_limits.get(&ANYONE.into())),
        LimitOwner::Group(group) => {
            group_limits.iter().find(|(name, _)| name == group).map(|(_, limit)| limit)
        }
        LimitOwner::Queue => None,
    };
    QueueUsage {
        max: limit.map(|limit| limit.resources.clone()).unwrap_or_default(),
        max_applications: limit.and_then(|limit| limit.applications),
        ..QueueUsage::default()
    }
}
