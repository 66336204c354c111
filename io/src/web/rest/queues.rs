//! Queues, and the rules that choose among them.

use std::collections::BTreeMap;
use std::time::Duration;

use alicorn_core::engine::{Engine, QueueReport, QueueSettings, RuleReport};
use alicorn_core::model::{Amount, QueuePath, ResourceName, Resources, Text};

use super::common::{Answer, Failure, RestRequest, answer};
use super::shape::{Amounts, PARTITION, amounts, percentages};

bodies! {
    Queue {
        always {
            queuename: QueuePath,
            status: &'static str,
            partition: &'static str,
            is_leaf: bool,
            is_managed: bool,
            current_priority: i32,
            priority_sorting: bool,
            preemption_enabled: bool,
            is_preemption_fence: bool,
            is_priority_fence: bool,
        }
        parent: Option<QueuePath>,
        max_resource: Amounts,
        guaranteed_resource: Amounts,
        allocated_resource: Resources,
        pending_resource: Resources,
        preempting_resource: Resources,
        headroom: Amounts,
        abs_used_capacity: Amounts,
        max_running_apps: Option<u64>,
        running_apps: u64,
        properties: BTreeMap<Text, Text>,
        template: Option<Template>,
        sorting_policy: &'static str,
        priority_offset: i32,
        preemption_delay: String,
        quota_preemption_delay: String,
        child_names: Vec<QueuePath>,
        children: Vec<Queue>,
    }

    Template {
        always {}
        max_applications: Option<u64>,
        max_resource: Amounts,
        guaranteed_resource: Amounts,
        properties: BTreeMap<Text, Text>,
    }

    Rule {
        always { name: &'static str, }
        parameters: BTreeMap<&'static str, String>,
        filter: Option<Filter>,
        parent_rule: Option<Box<Rule>>,
    }

    Filter {
        always { r#type: &'static str, }
        user_list: Vec<Text>,
        group_list: Vec<Text>,
        user_exp: Option<Text>,
        group_exp: Option<Text>,
    }
}

type Headroom = BTreeMap<ResourceName, Amount>;

pub(super) fn one(engine: &Engine, request: &RestRequest) -> Answer {
    let path = request.queue()?.unwrap_or_default();
    let leads_there = |queue: &&QueueReport| {
        let rest = path.as_str().strip_prefix(queue.path.as_str());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let (root, mut above) = (engine.queues(), Headroom::new());
    let mut report = &root;
    while report.path != path {
        above = headroom(report, &above);
        report =
            report.children.iter().find(leads_there).ok_or_else(|| Failure::not_found("Queue"))?;
    }
    answer(queue(engine, report, &above, request.query.get("subtree").is_some()))
}

pub(super) fn root(engine: &Engine) -> Queue {
    Queue { partition: PARTITION, ..queue(engine, &engine.queues(), &Headroom::new(), true) }
}

pub(super) fn placement_rules(engine: &Engine) -> Vec<Rule> {
    engine.settings().rules.into_iter().map(rule).collect()
}

fn queue(engine: &Engine, report: &QueueReport, above: &Headroom, with_children: bool) -> Queue {
    let settings = engine.queue_settings(&report.path).unwrap_or_default();
    let headroom = headroom(report, above);
    let children = report.children.iter().filter(|_| with_children);
    let limits = report.max.iter().map(|(resource, max)| (resource, *max));
    Queue {
        queuename: report.path.clone(),
        status: match (report.is_stopped, report.is_draining) {
            (true, _) => "Stopped",
            (false, true) => "Draining",
            (false, false) => "Active",
        },
        partition: "",
        is_leaf: report.is_leaf,
        is_managed: report.is_managed,
        current_priority: report.priority.unwrap_or(i32::MIN),
        priority_sorting: settings.priority_first,
        preemption_enabled: settings.is_preemptable,
        is_preemption_fence: settings.is_preemption_fence,
        is_priority_fence: settings.is_priority_fence,
        parent: report.path.as_str().rsplit_once('.').map(|(parent, _)| parent.into()),
        max_resource: amounts(&report.max),
        guaranteed_resource: amounts(&report.guaranteed),
        allocated_resource: report.allocated.clone(),
        pending_resource: report.pending.clone(),
        preempting_resource: report.preempting.clone(),
        headroom: amounts(&headroom),
        abs_used_capacity: percentages(&report.allocated, limits),
        max_running_apps: report.max_applications,
        running_apps: report.running_applications,
        properties: settings.properties,
        template: settings.template.map(|settings| template(*settings)),
        sorting_policy: if settings.is_fair { "fair" } else { "fifo" },
        priority_offset: settings.priority_offset,
        preemption_delay: duration(settings.preemption_delay),
        quota_preemption_delay: duration(settings.quota_preemption_delay.unwrap_or_default()),
        child_names: report.children.iter().map(|child| child.path.clone()).collect(),
        children: children.map(|child| queue(engine, child, &headroom, true)).collect(),
    }
}

/// For each resource, the least that is left under a max from this queue up.
fn headroom(queue: &QueueReport, above: &Headroom) -> Headroom {
    let mut headroom = above.clone();
    for (resource, max) in &queue.max {
        let left = max - queue.allocated.get(resource);
        headroom
            .insert(resource.clone(), above.get(resource).map_or(left, |above| left.min(*above)));
    }
    headroom
}

fn template(settings: QueueSettings) -> Template {
    Template {
        max_applications: settings.max_applications,
        max_resource: amounts(&settings.max),
        guaranteed_resource: amounts(&settings.guaranteed),
        properties: settings.properties,
    }
}

fn rule(RuleReport { name, parameters, filter, parent, .. }: RuleReport) -> Rule {
    let filter = filter.map(|report| Filter {
        r#type: if report.denies { "deny" } else { "allow" },
        user_list: report.users,
        group_list: report.groups,
        user_exp: report.user_pattern,
        group_exp: report.group_pattern,
    });
    Rule { name, parameters, filter, parent_rule: parent.map(|parent| rule(*parent).into()) }
}

/// As Go writes it: `1m30s`, `1h0m0s`, `250ms`.
fn duration(duration: Duration) -> String {
    let (hours, minutes) = (duration.as_secs() / 3600, duration.as_secs() / 60 % 60);
    let seconds = Duration::new(duration.as_secs() % 60, duration.subsec_nanos());
    match (hours, minutes) {
        (0, 0) if !duration.is_zero() => format!("{seconds:?}"),
        (0, 0) => "0s".into(),
        (0, _) => format!("{minutes}m{}s", seconds.as_secs_f64()),
        _ => format!("{hours}h{minutes}m{}s", seconds.as_secs_f64()),
    }
}
