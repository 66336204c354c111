//! What users and groups have, against their limits.

use std::collections::BTreeMap;

use alicorn_core::engine::{Engine, UsageReport};
use alicorn_core::model::{ApplicationId, QueuePath, Resources, Text};
use alicorn_core::si::LimitOwner;

use super::common::{Answer, Failure, RestRequest, answer};
use super::shape::{Amounts, amounts};

bodies! {
    User {
        always { user_name: Text, }
        groups: BTreeMap<ApplicationId, Text>,
        queues: Option<Usage>,
    }

    Group {
        always { group_name: Text, }
        applications: Vec<ApplicationId>,
        queues: Option<Usage>,
    }

    Usage {
        always { queue_path: QueuePath, }
        resource_usage: Resources,
        running_applications: Vec<ApplicationId>,
        max_resources: Amounts,
        max_applications: Option<u64>,
        children: Vec<Usage>,
    }
}

pub(super) fn users(engine: &Engine, _: &RestRequest) -> Answer {
    answer(Vec::from_iter(engine.usage().into_iter().filter_map(as_user)))
}

pub(super) fn groups(engine: &Engine, _: &RestRequest) -> Answer {
    answer(Vec::from_iter(engine.usage().into_iter().filter_map(as_group)))
}

pub(super) fn user(engine: &Engine, request: &RestRequest) -> Answer {
    let owners = request.path.spellings("user").map(|name| LimitOwner::User(name.into()));
    answer(find(engine, owners).and_then(as_user).ok_or_else(|| Failure::not_found("User"))?)
}

pub(super) fn group(engine: &Engine, request: &RestRequest) -> Answer {
    let owners = request.path.spellings("group").map(|name| LimitOwner::Group(name.into()));
    answer(find(engine, owners).and_then(as_group).ok_or_else(|| Failure::not_found("Group"))?)
}

fn find(
    engine: &Engine,
    mut owners: impl Iterator<Item = LimitOwner>,
) -> Option<(LimitOwner, UsageReport)> {
    let mut usage = engine.usage();
    owners.find_map(|owner| usage.remove_entry(&owner))
}

fn as_user((owner, report): (LimitOwner, UsageReport)) -> Option<User> {
    let LimitOwner::User(user_name) = owner else { return None };
    let groups =
        report.applications.iter().filter_map(|(id, group)| Some((id.clone(), group.clone()?)));
    Some(User { user_name, groups: groups.collect(), queues: tree(report) })
}

fn as_group((owner, report): (LimitOwner, UsageReport)) -> Option<Group> {
    let LimitOwner::Group(group_name) = owner else { return None };
    let applications = report.applications.keys().cloned().collect();
    Some(Group { group_name, applications, queues: tree(report) })
}

/// A path sorts after its parent's, so from the last to the first each queue finds its children finished.
fn tree(report: UsageReport) -> Option<Usage> {
    let mut families = BTreeMap::<QueuePath, Vec<Usage>>::new();
    for (path, usage) in report.queues.into_iter().rev() {
        let mut children = families.remove(&path).unwrap_or_default();
        children.reverse();
        let parent = path.as_str().rsplit_once('.').map(|(parent, _)| parent.into());
        families.entry(parent.unwrap_or_default()).or_default().push(Usage {
            queue_path: path,
            resource_usage: usage.allocated,
            running_applications: usage.running.into_iter().collect(),
            max_resources: amounts(&usage.max),
            max_applications: usage.max_applications,
            children,
        });
    }
    families.into_values().flatten().next()
}
