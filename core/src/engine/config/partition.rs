//! The partition: its placement rules and its node order.

use std::collections::BTreeMap;

use serde_saphyr::Spanned;

use super::document::{self, Document, Filter, NodeSortPolicy, Partition};
use super::policy::{Acl, NodeOrder, Policy, Preemption, QueuePolicy, Rule, RuleSource};
use super::yaml::{refuse_unless, value};
use super::{ConfigError, queues, values};

/// What an empty file means.
pub(super) fn queue_per_namespace() -> Policy {
    let submitters = Acl { everyone: true, ..Acl::default() };
    let root = QueuePolicy { is_parent: true, submitters, ..QueuePolicy::default() };
    Policy {
        queues: BTreeMap::from([(queues::ROOT.into(), root)]),
        rules: vec![Rule { source: RuleSource::Tag("namespace".into()), create: true }],
        node_order: default_node_order(),
        preemption: Preemption::default(),
    }
}

pub(super) fn policy(document: &Document) -> Result<Policy, ConfigError> {
    let Spanned { value: partition, referenced, .. } = default_partition(document)?;
    refuse_unsupported(partition)?;
    let Some(top) = value(&partition.queues) else {
        return Err(ConfigError::new(referenced.line(), "the partition has no `queues`"));
    };
    let listed = value(&partition.placementrules).into_iter().flatten();
    let mut rules = listed.map(rule).collect::<Result<Vec<_>, _>>()?;
    if rules.is_empty() {
        rules.push(Rule { source: RuleSource::Provided, create: false });
    }
    let node_order =
        value(&partition.nodesortpolicy).map_or_else(|| Ok(default_node_order()), node_order)?;
    Ok(Policy { queues: queues::tree(top)?, rules, node_order, preemption: Preemption::default() })
}

fn default_partition(document: &Document) -> Result<&Spanned<Partition>, ConfigError> {
    let mut found = None;
    for partition in value(&document.partitions).into_iter().flatten() {
        if let Some(name) = &partition.value.name
            && !(name.value.is_empty() || name.value.eq_ignore_ascii_case("default"))
        {
            let what = format!("a partition other than `default` (`{}`)", name.value);
            return Err(ConfigError::unsupported(name.line, what));
        }
        if found.replace(partition).is_some() {
            let line = partition.referenced.line();
            return Err(ConfigError::new(line, "partition `default` is listed twice"));
        }
    }
    let line = document.partitions.as_ref().map_or(1, |partitions| partitions.line);
    found.ok_or_else(|| ConfigError::new(line, "`partitions` must list the partition `default`"))
}

fn refuse_unsupported(partition: &Partition) -> Result<(), ConfigError> {
    refuse_unless(&partition.limits, Vec::is_empty)?;
    refuse_unless(&partition.usergroupresolver, |resolver| {
        value(&resolver.r#type).is_none_or(String::is_empty)
    })?;
    let switches = value(&partition.preemption)
        .into_iter()
        .flat_map(|preemption| [&preemption.enabled, &preemption.quotapreemptionenabled]);
    match switches.flatten().find(|switch| switch.value) {
        Some(on) => {
            Err(ConfigError::unsupported(on.line, format!("`preemption.{}: true`", on.key)))
        }
        None => Ok(()),
    }
}

fn rule(listed: &Spanned<document::Rule>) -> Result<Rule, ConfigError> {
    let rule = &listed.value;
    let Some(name) = &rule.name else {
        return Err(ConfigError::new(listed.referenced.line(), "a placement rule needs a `name`"));
    };
    let source = match name.value.to_ascii_lowercase().as_str() {
        "provided" => RuleSource::Provided,
        "tag" => match value(&rule.value).map(|tag| tag.trim()) {
            None | Some("") => return Err(name.error("the `tag` rule needs a `value`")),
            Some(tag) => RuleSource::Tag(tag.to_ascii_lowercase().into()),
        },
        known @ ("user" | "fixed") => {
            return Err(ConfigError::unsupported(name.line, format!("the `{known}` rule")));
        }
        _ => {
            return Err(name.error(format!(
                "unknown placement rule `{}`; use `provided` or `tag`",
                name.value
            )));
        }
    };
    if let Some(parent) = rule.parent.as_ref().filter(|parent| !is_blank(&parent.value)) {
        return Err(ConfigError::unsupported(parent.line, "a placement rule's `parent`"));
    }
    refuse_unless(&rule.filter, allows_all)?;
    Ok(Rule { source, create: value(&rule.create) == Some(&true) })
}

fn is_blank(rule: &document::Rule) -> bool {
    matches!(
        rule,
        document::Rule { name: None, create: None, value: None, parent: None, filter: None }
    )
}

fn allows_all(filter: &Filter) -> bool {
    value(&filter.r#type).is_none_or(|kind| kind.is_empty() || kind.eq_ignore_ascii_case("allow"))
        && value(&filter.users).is_none_or(Vec::is_empty)
        && value(&filter.groups).is_none_or(Vec::is_empty)
}

fn default_node_order() -> NodeOrder {
    NodeOrder { packs: false, weights: [("vcore".into(), 1.0), ("memory".into(), 1.0)].into() }
}

fn node_order(listed: &NodeSortPolicy) -> Result<NodeOrder, ConfigError> {
    let mut order = default_node_order();
    if let Some(kind) = &listed.r#type {
        order.packs = match kind.value.as_str() {
            "" | "fair" => false,
            "binpacking" => true,
            other => {
                return Err(kind.error(format!(
                    "unknown node sort policy `{other}`; use `fair` or `binpacking`"
                )));
            }
        };
    }
    if let Some(weights) = value(&listed.resourceweights).filter(|weights| !weights.0.is_empty()) {
        let read =
            weights.0.iter().map(|entry| Ok((entry.key.as_str().into(), values::weight(entry)?)));
        order.weights = read.collect::<Result<_, _>>()?;
    }
    Ok(order)
}
