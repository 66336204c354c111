//! The policy in force.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::config::policy::{ApplicationOrder, PreemptionPolicy, QueuePolicy, RECOVERY};
use crate::engine::config::policy::{Filter, Names, Pattern, Rule, RuleSource, is_qualified};
use crate::engine::ledger::Ledger;
use crate::model::{Amount, QueuePath, ResourceName, Text};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PartitionSettings {
    pub packs_nodes: bool,
    pub resource_weights: BTreeMap<ResourceName, f64>,
    pub preempts_between_queues: bool,
    pub preempts_over_quota: bool,
    /// The last is the one for running applications that no other places.
    pub rules: Vec<RuleReport>,
}

/// It has YuniKorn's names for the rule and its parameters.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RuleReport {
    pub name: &'static str,
    pub parameters: BTreeMap<&'static str, String>,
    pub filter: Option<FilterReport>,
    pub parent: Option<Box<RuleReport>>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FilterReport {
    pub denies: bool,
    pub users: Vec<Text>,
    pub groups: Vec<Text>,
    pub user_pattern: Option<Text>,
    pub group_pattern: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct QueueSettings {
    pub max: BTreeMap<ResourceName, Amount>,
    pub guaranteed: BTreeMap<ResourceName, Amount>,
    pub max_applications: Option<u64>,
    pub properties: BTreeMap<Text, Text>,
    pub is_fair: bool,
    pub priority_first: bool,
    pub is_priority_fence: bool,
    pub priority_offset: i32,
    /// Other queues may take victims in it.
    pub is_preemptable: bool,
    pub is_preemption_fence: bool,
    pub preemption_delay: Duration,
    pub quota_preemption_delay: Option<Duration>,
    /// For a parent, the one that a leaf created under it gets.
    pub template: Option<Box<QueueSettings>>,
}

pub fn settings(ledger: &Ledger) -> PartitionSettings {
    let policy = ledger.policy();
    let parameters = [("queue", RECOVERY.into())].into();
    let recovery = RuleReport { name: "recovery", parameters, ..RuleReport::default() };
    PartitionSettings {
        packs_nodes: policy.node_order.packs,
        resource_weights: policy.node_order.weights.clone(),
        preempts_between_queues: policy.preemption.between_queues,
        preempts_over_quota: policy.preemption.over_quota,
        rules: policy.rules.iter().map(rule).chain([recovery]).collect(),
    }
}

pub fn queue_settings(ledger: &Ledger, path: &QueuePath) -> Option<QueueSettings> {
    let policy = &ledger.queues().get(path)?.policy;
    let template = ledger.queues().lineage(path).find_map(|(_, it)| it.policy.template.as_ref());
    let template = template.filter(|_| policy.is_parent).map(|template| queue(template).into());
    Some(QueueSettings { template, ..queue(policy) })
}

fn queue(policy: &QueuePolicy) -> QueueSettings {
    let QueuePolicy { max, guaranteed, property_map, properties, is_parent, .. } = policy;
    QueueSettings {
        max: max.resources.clone(),
        guaranteed: guaranteed.clone(),
        max_applications: max.applications,
        properties: property_map.clone(),
        is_fair: *is_parent || properties.application_order == ApplicationOrder::Fair,
        priority_first: properties.priority_first,
        is_priority_fence: properties.is_priority_fence,
        priority_offset: properties.priority_offset,
        is_preemptable: properties.preemption != PreemptionPolicy::Disabled,
        is_preemption_fence: properties.preemption == PreemptionPolicy::Fence,
        preemption_delay: properties.preemption_delay,
        quota_preemption_delay: properties.quota_preemption_delay,
        template: None,
    }
}

fn rule(Rule { source, create, parent, filter }: &Rule) -> RuleReport {
    let (name, own) = match source {
        RuleSource::Provided => ("provided", vec![]),
        RuleSource::User => ("user", vec![]),
        RuleSource::Tag(tag) => ("tag", vec![("tagName", tag.to_string())]),
        RuleSource::Fixed(queue) => {
            let qualified = is_qualified(queue.as_str()).to_string();
            ("fixed", vec![("queue", queue.to_string()), ("qualified", qualified)])
        }
    };
    let split = |names: &Names| match names {
        Names::Listed(names) => (names.iter().cloned().collect(), None),
        Names::Matching(Pattern(regex)) => (Vec::new(), Some(regex.as_str().into())),
    };
    let (users, user_pattern) = split(&filter.users);
    let (groups, group_pattern) = split(&filter.groups);
    let report = FilterReport { denies: filter.denies, users, groups, user_pattern, group_pattern };
    RuleReport {
        name,
        parameters: own.into_iter().chain([("create", create.to_string())]).collect(),
        filter: (*filter != Filter::default()).then_some(report),
        parent: parent.as_ref().map(|parent| rule(parent).into()),
    }
}
