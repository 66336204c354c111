//! Asks and allocations, as nodes and applications list them.

use std::collections::BTreeMap;

use alicorn_core::State;
use alicorn_core::engine::{AskReport, NodeAllocation};
use alicorn_core::model::{ApplicationId, NodeName, Resources, Text};
use alicorn_core::si::PendingReason::{Gang, Quota, SetAside};
use alicorn_core::si::{self, LimitOwner, PendingReason};

use super::shape::nanoseconds;

bodies! {
    Common {
        always { allocation_key: String, }
        allocation_tags: BTreeMap<String, String>,
        resource: Resources,
        priority: String,
        application_id: Option<ApplicationId>,
        request_time: i64,
        originator: bool,
        placeholder: bool,
        task_group_name: Text,
    }

    Allocation {
        always { #[serde(flatten)] common: Common, }
        node_id: NodeName,
        allocation_time: i64,
        allocation_delay: i64,
        preempted: bool,
        preemptable: bool,
        placeholder_used: bool,
    }

    Ask {
        always { #[serde(flatten)] common: Common, }
        required_node_id: Option<NodeName>,
        allocation_log: Vec<LogEntry>,
        triggered_preemption: bool,
        scheduling_attempted: bool,
        triggered_scale_up: bool,
    }

    LogEntry {
        always { message: String, last_occurrence: i64, count: u32, }
    }
}

pub(super) fn allocation(node: &NodeName, placed: &NodeAllocation) -> Allocation {
    let (common, allocation_time) = (common(&placed.allocation), nanoseconds(placed.since));
    let is_foreign = common.application_id.is_none();
    let delay = allocation_time.saturating_sub(common.request_time).max(0);
    Allocation {
        common,
        node_id: node.clone(),
        allocation_time,
        allocation_delay: if is_foreign { 0 } else { delay },
        preempted: placed.is_preempted,
        preemptable: is_foreign && !placed.allocation.is_static,
        placeholder_used: placed.has_replaced_a_placeholder,
    }
}

pub(super) fn ask(
    AskReport { allocation, shortage: reason, .. }: &AskReport,
    state: Option<&State>,
) -> Ask {
    let filters = state.and_then(|state| state.unschedulable_message(&allocation.key.pod));
    let log = reason.iter().map(|(at, reason)| LogEntry {
        message: match (reason, filters) {
            (PendingReason::Nodes, Some(filters)) => filters.to_string(),
            _ => format!("{}{reason}", heading(reason)),
        },
        last_occurrence: nanoseconds(*at),
        count: 1,
    });
    Ask {
        common: common(allocation),
        required_node_id: allocation.required_node.clone(),
        allocation_log: log.collect(),
        triggered_preemption: matches!(reason, Some((_, PendingReason::Victims { .. }))),
        scheduling_attempted: reason.is_some(),
        triggered_scale_up: matches!(reason, Some((_, PendingReason::Nodes))),
    }
}

/// Scripts look for YuniKorn's words.
fn heading(reason: &PendingReason) -> &'static str {
    let (Quota { holder, .. } | Gang { holder, .. } | SetAside { holder, .. }) = reason else {
        return "";
    };
    match holder {
        LimitOwner::Queue => "Not enough queue quota: ",
        LimitOwner::User(_) | LimitOwner::Group(_) => "Not enough user quota: ",
    }
}

fn common(allocation: &si::Allocation) -> Common {
    let labels = allocation.labels.iter();
    let mut tags: BTreeMap<_, _> = labels
        .map(|(key, value)| (format!("kubernetes.io/label/{key}"), value.to_string()))
        .collect();
    tags.insert("kubernetes.io/meta/namespace".into(), allocation.namespace.to_string());
    tags.insert("kubernetes.io/meta/podName".into(), allocation.pod_name.to_string());
    tags.insert("creationTime".into(), allocation.created.0.to_string());
    let is_foreign = allocation.application.is_none();
    if is_foreign {
        let kind = if allocation.is_static { "static" } else { "default" };
        tags.insert("foreign".into(), kind.into());
    }
    let created = allocation.created.0.saturating_mul(1_000_000_000);
    Common {
        allocation_key: allocation.key.to_string(),
        allocation_tags: tags,
        resource: allocation.resources.clone(),
        priority: allocation.priority.to_string(),
        application_id: allocation.application.clone(),
        request_time: if is_foreign { 0 } else { created },
        originator: allocation.is_originator,
        placeholder: allocation.is_placeholder,
        task_group_name: allocation.task_group.clone(),
    }
}
