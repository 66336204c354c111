//! A node, an application and an allocation in `si.v1`, field by field and tag by tag.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::{ApplicationId, NodeName, Resources, UnixSeconds, User};
use alicorn_core::si::{
    Allocation, Application, FitClass, GangRef, Placeholders, PodState, Reply, Request,
};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    PARTITION, RequestItem, read_key, read_resources, text_or_empty, unless_empty, write_resources,
};
use crate::grpc::proto::si::node_info::ActionFromRm as Action;
use crate::grpc::proto::si::{self, NodeInfo};

const NODE_PARTITION: &str = "si/node-partition";

const FORCED: &str = "application.create.force";
const APPLICATION_CREATED: &str = "yunikorn.apache.org/creationTime";

const CREATED: &str = "creationTime";
const FOREIGN: &str = "foreign";
const NAMESPACE: &str = "kubernetes.io/meta/namespace";
const POD_NAME: &str = "kubernetes.io/meta/podName";
const LABEL_PREFIX: &str = "kubernetes.io/label/";
const REQUIRED_NODE: &str = "yunikorn.apache.org/requiredNode";
const CLASS: &str = "alicorn.v1/class";
const TOLERATES_DRAIN: &str = "alicorn.v1/toleratesDrain";
const GANG: &str = "alicorn.v1/gang";
const GANG_SIZE: &str = "alicorn.v1/gangSize";
const MEMBER_OF: &str = "alicorn.v1/memberOf";
const MEMBER_OF_SIZE: &str = "alicorn.v1/memberOfSize";
const OWNER: &str = "alicorn.v1/owner";
const BOUND_AT: &str = "alicorn.v1/boundAt";
const ACTIVE_DEADLINE: &str = "alicorn.v1/activeDeadline";
const MIN_RESOURCES: &str = "alicorn.v1/minResources";
const STATE: &str = "alicorn.v1/state";

const STATES: [(PodState, &str); 4] = [
    (PodState::Permanent, "Permanent"),
    (PodState::Terminating, "Terminating"),
    (PodState::Orphan, "Orphan"),
    (PodState::Nominated, "Nominated"),
];
const HARD: &str = "Hard";

pub(super) fn write_node(id: &NodeName, action: Action, capacity: Option<&Resources>) -> NodeInfo {
    NodeInfo {
        node_id: id.to_string(),
        action: action.into(),
        attributes: [(NODE_PARTITION.into(), PARTITION.into())].into(),
        schedulable_resource: capacity.and_then(write_resources),
    }
}

pub(super) fn read_node(info: NodeInfo) -> RequestItem {
    let node = NodeName::from(info.node_id.as_str());
    let partition = info.attributes.get(NODE_PARTITION).map_or("", String::as_str);
    let refuse = |node, reason: String| RequestItem::Refused {
        reply: Reply::NodeRejected { node, reason: reason.into() },
        application: None,
    };
    if let Some(reason) = flaw("nodeID", &info.node_id, partition) {
        return refuse(node, reason);
    }
    let (action, has_capacity) = (info.action(), info.schedulable_resource.is_some());
    let capacity = read_resources(info.schedulable_resource);
    RequestItem::Plain(match action {
        Action::Create => return RequestItem::CreateOpenNode { node, capacity },
        Action::CreateDrain => Request::CreateNode { node, capacity },
        Action::Update if has_capacity => Request::ResizeNode { node, capacity },
        Action::Update => return RequestItem::Nothing,
        Action::DrainNode => Request::DrainNode(node),
        Action::DrainToSchedulable => Request::OpenNode(node),
        Action::Decomission => Request::RemoveNode(node),
        Action::UnknownActionFromRm => {
            return refuse(node, format!("unknown action {}", info.action));
        }
    })
}

pub(super) fn write_application(application: &Application) -> si::AddApplicationRequest {
    let Application { id, queue, user, tags, created, forced, placeholders, .. } = application;
    let tags = tags.iter().map(|(key, value)| (key.to_string(), value.to_string()));
    let more = [(FORCED, forced.to_string()), (APPLICATION_CREATED, created.0.to_string())];
    si::AddApplicationRequest {
        application_id: id.to_string(),
        queue_name: queue.to_string(),
        partition_name: PARTITION.into(),
        ugi: Some(si::UserGroupInformation {
            user: user.name.to_string(),
            groups: user.groups.iter().map(ToString::to_string).collect(),
        }),
        tags: tags.chain(more.map(|(key, value)| (key.into(), value))).collect(),
        placeholder_ask: placeholders.as_ref().and_then(|it| write_resources(&it.total)),
        execution_timeout_milli_seconds: (placeholders.as_ref())
            .map_or(0, |it| it.timeout.as_millis().try_into().unwrap_or(i64::MAX)),
        gang_scheduling_style: text_or_empty(
            placeholders.as_ref().map(|it| if it.is_hard { &HARD } else { &"Soft" }),
        ),
    }
}

pub(super) fn read_application(mut new: si::AddApplicationRequest) -> RequestItem {
    let flaw = flaw("applicationID", &new.application_id, &new.partition_name);
    let id = ApplicationId::from(new.application_id);
    if let Some(reason) = flaw {
        let reply = Reply::ApplicationRejected { application: id, reason: reason.into() };
        return RequestItem::Refused { reply, application: None };
    }
    let mut application = Application::default();
    application.id = id;
    application.queue = new.queue_name.into();
    application.user = new.ugi.map_or_else(User::default, |ugi| User {
        name: ugi.user.into(),
        groups: ugi.groups.into_iter().map(Into::into).collect(),
    });
    application.forced = take_flag(&mut new.tags, FORCED);
    application.created = take_time(&mut new.tags, APPLICATION_CREATED);
    let total = read_resources(new.placeholder_ask);
    application.placeholders = (!total.is_zero()).then(|| Placeholders {
        total,
        timeout: Duration::from_millis(new.execution_timeout_milli_seconds.try_into().unwrap_or(0)),
        is_hard: new.gang_scheduling_style == HARD,
    });
    application.tags = new.tags.into_iter().collect();
    RequestItem::Plain(Request::AddApplication(Arc::new(application)))
}

pub(super) fn write_allocation(allocation: &Allocation) -> si::Allocation {
    let origin = if allocation.is_static { "static" } else { "default" };
    let tags = [
        (CREATED, Some(allocation.created.0.to_string())),
        (NAMESPACE, Some(allocation.namespace.to_string())),
        (POD_NAME, Some(allocation.pod_name.to_string())),
        (FOREIGN, allocation.application.is_none().then(|| origin.into())),
        (REQUIRED_NODE, allocation.required_node.as_ref().map(ToString::to_string)),
        (CLASS, allocation.class.map(|class| class.0.to_string())),
        (TOLERATES_DRAIN, allocation.tolerates_drain.then(|| true.to_string())),
        (GANG, allocation.gang.as_ref().map(|gang| gang.name.to_string())),
        (GANG_SIZE, allocation.gang.as_ref().map(|gang| gang.size.to_string())),
        (OWNER, (!allocation.owner.is_empty()).then(|| allocation.owner.to_string())),
        (BOUND_AT, allocation.bound_at.map(|it| json!(it).to_string())),
        (ACTIVE_DEADLINE, allocation.active_deadline.map(|it| json!(it).to_string())),
        (MIN_RESOURCES, allocation.min_resources.as_ref().map(|it| json!(it).to_string())),
        (MEMBER_OF, allocation.member_of.as_ref().map(|gang| gang.name.to_string())),
        (MEMBER_OF_SIZE, allocation.member_of.as_ref().map(|gang| gang.size.to_string())),
        (
            STATE,
            STATES.iter().find(|(it, _)| *it == allocation.state).map(|(_, name)| (*name).into()),
        ),
    ];
    let tags = tags.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    let labels = allocation.labels.iter();
    let labels = labels.map(|(key, value)| (format!("{LABEL_PREFIX}{key}"), value.to_string()));
    si::Allocation {
        allocation_key: allocation.key.to_string(),
        allocation_tags: tags.chain(labels).collect(),
        resource_per_alloc: write_resources(&allocation.resources),
        priority: allocation.priority,
        node_id: text_or_empty(allocation.node.as_ref()),
        application_id: text_or_empty(allocation.application.as_ref()),
        partition_name: PARTITION.into(),
        originator: allocation.is_originator,
        preemption_policy: Some(si::PreemptionPolicy {
            allow_preempt_self: allocation.allows_preemption,
            allow_preempt_other: allocation.may_preempt,
        }),
        task_group_name: allocation.task_group.to_string(),
        placeholder: allocation.is_placeholder,
    }
}

pub(super) fn read_allocation(new: si::Allocation) -> RequestItem {
    let mut tags = new.allocation_tags;
    let key = read_key(&new.allocation_key);
    let origin = tags.remove(FOREIGN);
    let application = origin.is_none().then(|| new.application_id.into());
    let class = tags.remove(CLASS).map(|class| class.parse().map(FitClass)).transpose();
    let gang = take_gang(&mut tags, GANG, GANG_SIZE);
    let member_of = take_gang(&mut tags, MEMBER_OF, MEMBER_OF_SIZE);
    let bound_at = take_json(&mut tags, BOUND_AT);
    let deadline = take_json(&mut tags, ACTIVE_DEADLINE);
    let min_resources = take_json(&mut tags, MIN_RESOURCES);
    let is_groupless = new.placeholder && new.task_group_name.is_empty();
    let flaw = flaw("allocationKey", &new.allocation_key, &new.partition_name)
        .or(is_groupless.then(|| "a placeholder needs a taskGroupName".into()))
        .or(gang.as_ref().and(member_of.as_ref()).err().cloned())
        .or(bound_at.as_ref().and(deadline.as_ref()).and(min_resources.as_ref()).err().cloned())
        .or(class.is_err().then(|| format!("the tag {CLASS} is not a number")));
    if let Some(reason) = flaw {
        let reply = Reply::AllocationRejected { key, reason: reason.into() };
        return RequestItem::Refused { reply, application };
    }
    let policy = new.preemption_policy.unwrap_or_default();
    let mut allocation = Allocation::new(key, read_resources(new.resource_per_alloc));
    allocation.application = application;
    allocation.node = unless_empty(new.node_id);
    allocation.priority = new.priority;
    allocation.class = class.unwrap_or_default();
    allocation.tolerates_drain = take_flag(&mut tags, TOLERATES_DRAIN);
    allocation.required_node = tags.remove(REQUIRED_NODE).and_then(unless_empty);
    allocation.is_originator = new.originator;
    allocation.allows_preemption = policy.allow_preempt_self;
    allocation.may_preempt = policy.allow_preempt_other;
    allocation.gang = gang.unwrap_or_default();
    allocation.member_of = member_of.unwrap_or_default();
    let state = tags.remove(STATE).and_then(|name| STATES.into_iter().find(|(_, it)| *it == name));
    allocation.state = state.map(|(state, _)| state).unwrap_or_default();
    allocation.owner = tags.remove(OWNER).unwrap_or_default().into();
    allocation.bound_at = bound_at.unwrap_or_default();
    allocation.active_deadline = deadline.unwrap_or_default();
    allocation.min_resources = min_resources.unwrap_or_default();
    allocation.task_group = new.task_group_name.into();
    allocation.is_placeholder = new.placeholder;
    allocation.created = take_time(&mut tags, CREATED);
    allocation.namespace = tags.remove(NAMESPACE).unwrap_or_default().into();
    allocation.pod_name = tags.remove(POD_NAME).unwrap_or_default().into();
    allocation.is_static = origin.as_deref() == Some("static");
    let labels =
        tags.iter().filter_map(|(tag, value)| Some((tag.strip_prefix(LABEL_PREFIX)?, &**value)));
    allocation.labels = labels.collect();
    RequestItem::Plain(Request::Allocate(Arc::new(allocation)))
}

/// Why the engine cannot take an item with this id, in this partition.
fn flaw(field: &str, id: &str, partition: &str) -> Option<String> {
    if id.is_empty() {
        Some(format!("{field} is empty"))
    } else {
        (!is_ours(partition)).then(|| format!("the only partition is {PARTITION}, not {partition}"))
    }
}

/// YuniKorn also spells a partition with its shim in front, as in `[shim]default`.
pub(super) fn is_ours(partition: &str) -> bool {
    let name = partition.rsplit_once(']').map_or(partition, |(_, name)| name);
    name.is_empty() || name.eq_ignore_ascii_case(PARTITION)
}

fn take_gang(
    tags: &mut BTreeMap<String, String>,
    name: &str,
    size: &str,
) -> Result<Option<GangRef>, String> {
    let Some(name) = tags.remove(name) else { return Ok(None) };
    let number = tags.remove(size).and_then(|size| size.parse().ok());
    let size = number.ok_or_else(|| format!("the tag {size} is missing or not a number"))?;
    Ok(Some(GangRef { name: name.into(), size }))
}

fn take_json<T: DeserializeOwned>(
    tags: &mut BTreeMap<String, String>,
    tag: &str,
) -> Result<Option<T>, String> {
    let value = tags.remove(tag).map(|json| serde_json::from_str(&json)).transpose();
    value.map_err(|cause| format!("the tag {tag} cannot be read: {cause}"))
}

fn take_flag(tags: &mut BTreeMap<String, String>, tag: &str) -> bool {
    tags.remove(tag).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn take_time(tags: &mut BTreeMap<String, String>, tag: &str) -> UnixSeconds {
    UnixSeconds(tags.remove(tag).and_then(|value| value.parse().ok()).unwrap_or_default())
}
