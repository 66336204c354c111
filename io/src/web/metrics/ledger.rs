//! YuniKorn's series, from a snapshot of the engine.

use std::collections::BTreeMap;

use alicorn_core::engine::{ApplicationStage, Engine, QueueReport};
use alicorn_core::model::{Amount, QueuePath, ResourceName};

use super::Sheet;
use crate::web::rest::nodes_by_tenths;

const LIVE_STATES: [&str; 6] = ["new", "accepted", "running", "resuming", "failing", "completing"];

/// Live applications, by queue and state.
type Census<'a> = BTreeMap<(&'a QueuePath, String), f64>;

pub(in crate::web) fn of_engine(engine: &Engine) -> Sheet {
    let mut census = Census::new();
    for story in engine.stories().filter(|story| story.finished().is_none()) {
        *census.entry((&story.queue, lower_case(story.state()))).or_default() += 1.0;
    }
    let mut sheet = Sheet::default();
    totals(&mut sheet, engine, &census);
    nodes(&mut sheet, engine);
    queue(&mut sheet, &engine.queues(), &census);
    for (path, counts) in engine.queue_counts() {
        queue_counts(&mut sheet, path, *counts);
    }
    sheet
}

fn lower_case(state: ApplicationStage) -> String {
    state.to_string().to_lowercase()
}

fn totals(sheet: &mut Sheet, engine: &Engine, census: &Census<'_>) {
    let counts = engine.counts();
    let attempts =
        sheet.counter("yunikorn_scheduler_container_allocation_attempt_total", "Allocations");
    for (state, count) in [
        ("allocated", counts.allocated),
        ("released", counts.released),
        ("rejected", counts.rejected_allocations),
    ] {
        attempts.add(&[("state", state)], count as f64);
    }
    let submissions =
        sheet.counter("yunikorn_scheduler_application_submission_total", "Applications submitted");
    for (result, count) in [
        ("new", counts.new_applications),
        ("accepted", counts.accepted_applications),
        ("rejected", counts.rejected_applications),
    ] {
        submissions.add(&[("result", result)], count as f64);
    }
    let applications = sheet.gauge("yunikorn_scheduler_application_total", "Applications");
    for state in ["running", "resuming", "failing", "completing"] {
        let in_state = census.iter().filter(|((_, other), _)| other == state);
        applications.add(&[("state", state)], in_state.map(|(_, count)| count).sum());
    }
    applications.add(&[("state", "completed")], counts.completed_applications as f64);
    applications.add(&[("state", "failed")], counts.failed_applications as f64);
}

fn nodes(sheet: &mut Sheet, engine: &Engine) {
    let (reports, counts) = (Vec::from_iter(engine.nodes()), engine.counts());
    let nodes = sheet.gauge("yunikorn_scheduler_node", "Nodes");
    for (state, count) in [
        ("active", reports.len() as u64),
        ("draining", reports.iter().filter(|node| !node.schedulable).count() as u64),
        ("decommissioned", counts.removed_nodes),
        ("failed", counts.rejected_nodes),
    ] {
        nodes.add(&[("state", state)], count as f64);
    }
    for (resource, tenths) in nodes_by_tenths(reports) {
        let name = format!("yunikorn_scheduler_{resource}_node_usage_total");
        let usage = sheet.gauge(&name, "Nodes, by the share of the resource that is allocated");
        for (tenth, nodes) in tenths.iter().enumerate() {
            let range = match tenth {
                0 => "[0,10%]".into(),
                _ => format!("({}%,{}%]", tenth * 10, tenth * 10 + 10),
            };
            usage.add(&[("range", &range)], nodes.len() as f64);
        }
    }
}

fn queue(sheet: &mut Sheet, report: &QueueReport, census: &Census<'_>) {
    let path = report.path.as_str();
    let family = sheet.gauge("yunikorn_queue_resource", "A queue's limits and use");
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
        let applications = sheet.gauge("yunikorn_queue_app", "A queue's applications");
        for state in LIVE_STATES {
            let count = census.get(&(&report.path, state.into())).copied().unwrap_or(0.0);
            applications.add(&[("queue", path), ("state", state)], count);
        }
        queue_counts(sheet, &report.path, Default::default());
    }
    report.children.iter().for_each(|child| queue(sheet, child, census));
}

fn queue_counts(sheet: &mut Sheet, path: &QueuePath, counts: alicorn_core::engine::Counts) {
    let ended = sheet.counter("yunikorn_queue_app_total", "A queue's applications that have ended");
    for (state, count) in [
        ("completed", counts.completed_applications),
        ("failed", counts.failed_applications),
        ("rejected", counts.rejected_applications),
    ] {
        ended.add(&[("queue", path.as_str()), ("state", state)], count as f64);
    }
    let allocations =
        sheet.counter(&format!("yunikorn_{path}_queue_container"), "A queue's allocations");
    allocations.add(&[("state", "allocated")], counts.allocated as f64);
    allocations.add(&[("state", "released")], counts.released as f64);
}
