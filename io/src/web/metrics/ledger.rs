//! YuniKorn's series, from a snapshot of the engine.

use std::collections::BTreeMap;

use alicorn_core::engine::{ApplicationStage, Engine, QueueReport};
use alicorn_core::model::{Amount, QueuePath, ResourceName};

use super::Scrape;
use crate::web::rest::nodes_by_tenths;

const LIVE_STATES: [&str; 6] = ["new", "accepted", "running", "resuming", "failing", "completing"];

/// Live applications, by queue and state.
type ApplicationCounts<'a> = BTreeMap<(&'a QueuePath, String), f64>;

pub(in crate::web) fn of_engine(engine: &Engine) -> Scrape {
    let mut live = ApplicationCounts::new();
    for history in engine.stories().filter(|history| history.finished().is_none()) {
        *live.entry((&history.queue, lower_case(history.state()))).or_default() += 1.0;
    }
    let mut scrape = Scrape::default();
    totals(&mut scrape, engine, &live);
    nodes(&mut scrape, engine);
    queue(&mut scrape, &engine.queues(), &live);
    for (path, counts) in engine.queue_counts() {
        queue_counts(&mut scrape, path, *counts);
    }
    scrape
}

fn lower_case(state: ApplicationStage) -> String {
    state.to_string().to_lowercase()
}

fn totals(scrape: &mut Scrape, engine: &Engine, live: &ApplicationCounts<'_>) {
    let counts = engine.counts();
    let attempts =
        scrape.counter("yunikorn_scheduler_container_allocation_attempt_total", "Allocations");
    attempts.add(&[("state", "allocated")], counts.allocated as f64);
    attempts.add(&[("state", "released")], counts.released as f64);
    attempts.add(&[("state", "rejected")], counts.rejected_allocations as f64);
    let submissions =
        scrape.counter("yunikorn_scheduler_application_submission_total", "Applications submitted");
    submissions.add(&[("result", "new")], counts.new_applications as f64);
    submissions.add(&[("result", "accepted")], counts.accepted_applications as f64);
    submissions.add(&[("result", "rejected")], counts.rejected_applications as f64);
    let applications = scrape.gauge("yunikorn_scheduler_application_total", "Applications");
    for state in ["running", "resuming", "failing", "completing"] {
        let in_state = live.iter().filter(|((_, other), _)| other == state);
        applications.add(&[("state", state)], in_state.map(|(_, count)| count).sum());
    }
    applications.add(&[("state", "completed")], counts.completed_applications as f64);
    applications.add(&[("state", "failed")], counts.failed_applications as f64);
}

fn nodes(scrape: &mut Scrape, engine: &Engine) {
    let (reports, counts) = (Vec::from_iter(engine.nodes()), engine.counts());
    let nodes = scrape.gauge("yunikorn_scheduler_node", "Nodes");
    let draining = reports.iter().filter(|node| !node.schedulable);
    nodes.add(&[("state", "active")], reports.len() as f64);
    nodes.add(&[("state", "draining")], draining.count() as f64);
    nodes.add(&[("state", "decommissioned")], counts.removed_nodes as f64);
    nodes.add(&[("state", "failed")], counts.rejected_nodes as f64);
    for (resource, tenths) in nodes_by_tenths(reports) {
        let name = format!("yunikorn_scheduler_{resource}_node_usage_total");
        let usage = scrape.gauge(&name, "Nodes, by the share of the resource that is allocated");
        for (tenth, nodes) in tenths.iter().enumerate() {
            let range = match tenth {
                0 => "[0,10%]".into(),
                _ => format!("({}%,{}%]", tenth * 10, tenth * 10 + 10),
            };
            usage.add(&[("range", &range)], nodes.len() as f64);
        }
    }
}

fn queue(scrape: &mut Scrape, report: &QueueReport, live: &ApplicationCounts<'_>) {
    let path = report.path.as_str();
    let family = scrape.gauge("yunikorn_queue_resource", "A queue's limits and use");
    let mut add = |state, resource: &str, amount: Amount| {
        family.add(&[("queue", path), ("resource", resource), ("state", state)], amount as f64);
    };
    add("maxRunningApps", "apps", report.max_applications.unwrap_or(0).into());
    let uses = [
        ("allocated", &report.allocated),
        ("pending", &report.pending),
        ("preempting", &report.preempting),
    ];
    for (state, limits) in [("guaranteed", &report.guaranteed), ("max", &report.max)] {
        limits.iter().for_each(|(resource, amount)| add(state, resource.as_str(), *amount));
    }
    for (state, used) in uses {
        // A graph should fall to zero, and not break off.
        let limited = report.max.keys().chain(report.guaranteed.keys()).map(ResourceName::as_str);
        limited.chain(["vcore", "memory"]).for_each(|resource| add(state, resource, 0));
        used.iter().for_each(|(resource, amount)| add(state, resource.as_str(), amount));
    }
    if report.is_leaf {
        let applications = scrape.gauge("yunikorn_queue_app", "A queue's applications");
        for state in LIVE_STATES {
            let count = live.get(&(&report.path, state.into())).copied().unwrap_or(0.0);
            applications.add(&[("queue", path), ("state", state)], count);
        }
        queue_counts(scrape, &report.path, Default::default());
    }
    report.children.iter().for_each(|child| queue(scrape, child, live));
}

fn queue_counts(scrape: &mut Scrape, path: &QueuePath, counts: alicorn_core::engine::Counts) {
    let queue = ("queue", path.as_str());
    for (state, count) in [
        ("completed", counts.completed_applications),
        ("failed", counts.failed_applications),
        ("rejected", counts.rejected_applications),
    ] {
        let labels = [queue, ("state", state)];
        let help = "A queue's applications that have ended";
        scrape.counter("yunikorn_queue_app_total", help).add(&labels, count as f64);
        scrape.gauge("yunikorn_queue_app", "A queue's applications").add(&labels, count as f64);
    }
    let victims = scrape.counter("alicorn_preemptions_total", "Victims, by their own queue");
    for (reason, count) in [
        ("guarantee", counts.preempted_for_guarantee),
        ("daemonset", counts.preempted_for_daemon_set),
        ("quota", counts.preempted_over_max),
        ("gang", counts.gave_way),
        ("priority", counts.preempted_within_queue),
        ("survivor", counts.preempted_with_gang),
    ] {
        victims.add(&[queue, ("reason", reason)], count as f64);
    }
    let allocations =
        scrape.counter(&format!("yunikorn_{path}_queue_container"), "A queue's allocations");
    allocations.add(&[("state", "allocated")], counts.allocated as f64);
    allocations.add(&[("state", "released")], counts.released as f64);
}
