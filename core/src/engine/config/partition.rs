//! The partitions of a file, and their own settings.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::Findings;
use super::node::{ABSENT, Node};
use super::policy::{Acl, NodeOrder, Options, Policy, Preemption, QueuePolicy, Rule, RuleSource};
use super::queues::{self, ROOT, Totals};
use super::{properties, rules, values};

const DEFAULT: &str = "default";

/// What an empty file means.
pub(super) fn queue_per_namespace() -> Policy {
    let submitters = Acl { everyone: true, ..Acl::default() };
    let root = QueuePolicy { is_parent: true, submitters, ..QueuePolicy::default() };
    Policy {
        queues: BTreeMap::from([(ROOT.into(), root)]),
        rules: vec![Rule::new(RuleSource::Tag("namespace".into()), true)],
        node_order: node_order(&ABSENT, &mut Findings::default()),
        preemption: Preemption::default(),
        protection_may_end: false,
    }
}

/// Checks every partition, and gives the one that pods can reach. `None` if the file is empty or at fault.
pub(super) fn policy(file: &Node, findings: &mut Findings) -> Option<Policy> {
    // YuniKorn recomputes the checksum, whatever the file says.
    let [partitions, _] = file.fields(["partitions", "checksum"], findings)?;
    let (mut names, mut reachable) = (BTreeSet::new(), None);
    let mut totals = Totals::default();
    for listed in partitions.items(findings) {
        let name = listed.peek("name").text(findings).filter(|name| !name.is_empty());
        let name = name.unwrap_or(DEFAULT).to_lowercase();
        let policy = partition(listed, name == DEFAULT, &mut totals, findings);
        if names.contains(&name) {
            let cause = format!("partition `{name}` is listed twice (names ignore case)");
            findings.fault(listed.line, cause);
        } else if name == DEFAULT {
            reachable = policy;
        } else {
            let why = "all nodes and pods are in `default`";
            findings.warn(listed.line, format!("partition `{name}` has no effect: {why}"));
        }
        names.insert(name);
    }
    if !file.is_null() && !names.contains(DEFAULT) {
        findings.fault(partitions.line, "`partitions` must list the partition `default`");
    }
    reachable
}

fn partition(
    listed: &Node,
    is_default: bool,
    totals: &mut Totals,
    findings: &mut Findings,
) -> Option<Policy> {
    let keys = [
        "name",
        "queues",
        "placementrules",
        "limits",
        "preemption",
        "nodesortpolicy",
        "usergroupresolver",
    ];
    let [_, top, placement, limits, switches, node_sort, resolver] =
        listed.fields(keys, findings)?;
    if top.is_null() {
        findings.fault(listed.line, "the partition has no `queues`");
    }
    let reader = queues::Reader {
        is_default_partition: is_default,
        partition_limits: limits,
        totals,
        findings,
        tree: Default::default(),
    };
    let tree = reader.read(top);
    check_resolver(resolver, findings);
    let root = tree.queues.get(&ROOT.into());
    let evictions_per_minute =
        root.and_then(|root| properties::evictions_per_minute(&root.property_map));
    let protection_may_end = Options::in_queues(&tree.queues).any(|it| it.protects_for_a_while());
    Some(Policy {
        protection_may_end,
        rules: rules::read(placement, &tree, &mut totals.rules, findings),
        node_order: node_order(node_sort, findings),
        preemption: Preemption { evictions_per_minute, ..preemption(switches, findings) },
        queues: tree.queues,
    })
}

fn check_resolver(listed: &Node, findings: &mut Findings) {
    let Some([kind]) = listed.fields(["type"], findings) else { return };
    match kind.text(findings).unwrap_or_default() {
        "" => {}
        name if matches!(name.to_ascii_lowercase().as_str(), "os" | "ldap") => findings.fault(
            kind.line,
            format!("the `{name}` group resolver is not supported; name the groups in each pod's `user.info` annotation"),
        ),
        name => findings.warn(kind.line, format!("the group resolver `{name}` is unknown, and has no effect")),
    }
}

fn preemption(listed: &Node, findings: &mut Findings) -> Preemption {
    let [enabled, quota] =
        listed.fields(["enabled", "quotapreemptionenabled"], findings).unwrap_or([&ABSENT; 2]);
    let default = Preemption::default();
    let over_quota = values::switch(quota, findings).unwrap_or(default.over_quota);
    if over_quota {
        let cause = "quota preemption takes opted-out pods and an application's first pod last; YuniKorn takes them first";
        findings.warn(quota.line, cause);
    }
    let between_queues = values::switch(enabled, findings).unwrap_or(default.between_queues);
    Preemption { between_queues, over_quota, ..default }
}

fn node_order(listed: &Node, findings: &mut Findings) -> NodeOrder {
    let [kind, weights] =
        listed.fields(["type", "resourceweights"], findings).unwrap_or([&ABSENT; 2]);
    let name = kind.text(findings).unwrap_or_default();
    if !matches!(name, "" | "fair" | "binpacking") {
        let cause = format!("unknown node sort policy `{name}`; use `fair` or `binpacking`");
        findings.fault(kind.line, cause);
    }
    let weights = match weights.entries(findings).unwrap_or_default() {
        [] => [("vcore".into(), 1.0), ("memory".into(), 1.0)].into(),
        entries => entries
            .iter()
            .filter_map(|entry| Some((entry.key.as_str().into(), values::weight(entry, findings)?)))
            .collect(),
    };
    NodeOrder { packs: name == "binpacking", packs_extended: name.is_empty(), weights }
}
