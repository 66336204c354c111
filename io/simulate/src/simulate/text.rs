//! The report, for people.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::mem;

use alicorn_core::model::ResourceName;

use super::report::{Outcome, PodOutcome, Queue, Report};
use super::summary;
use super::times::Times;
use crate::findings::counted;
use crate::printable;
use crate::table::{self, duration, resource_title};

pub(super) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let with = |kind| report.pods.iter().filter(move |pod| pod.outcome == kind);
    let placed = with(Outcome::Placed).map(|pod| {
        let times = pod
            .times
            .iter()
            .flat_map(|it| [it.arrived_seconds, it.waited_seconds, it.ended_seconds]);
        let cells = [name(pod), or_dash(&pod.queue), or_dash(&pod.node)];
        cells.into_iter().chain(times.map(|it| or_dash(&it.map(duration)))).collect()
    });
    let times = report.time.iter().flat_map(|_| ["ARRIVED", "WAITED", "ENDED"]);
    let header = ["PLACED", "QUEUE", "NODE"].into_iter().chain(times).map(String::from);
    table::write(out, header.collect(), placed.collect())?;
    causes(out, "REMOVED", with(Outcome::Removed).collect())?;
    causes(out, "WAITING", with(Outcome::Waiting).collect())?;
    match &report.time {
        Some(times) => waits(out, times)?,
        None => queues(out, &report.queues)?,
    }

    let [placed, waiting, running, removed, ignored] =
        [Outcome::Placed, Outcome::Waiting, Outcome::Running, Outcome::Removed, Outcome::Ignored]
            .map(|it| with(it).count());
    let (placed, nodes) = (counted(placed, "pod"), counted(report.nodes.len(), "node"));
    writeln!(
        out,
        "{placed} placed, {waiting} waiting, {running} already running and {removed} removed, on {nodes}."
    )?;
    if report.nodes.is_empty() {
        writeln!(out, "To add a cluster's nodes, give a file of `kubectl get nodes -o yaml` too.")?;
    }
    if ignored > 0 {
        writeln!(out, "Ignored {} without `schedulerName: yunikorn`.", counted(ignored, "pod"))?;
    }
    if !report.skipped.is_empty() {
        let kinds =
            Vec::from_iter(report.skipped.iter().map(|(kind, count)| format!("{count} {kind}")));
        writeln!(out, "Skipped {}.", printable(&kinds.join(", ")))?;
    }
    Ok(())
}

/// Side by side, with a mark on each row in which they differ.
pub(super) fn compare(out: &mut impl Write, runs: &[(String, Report)]) -> io::Result<()> {
    let mut rows = summary::rows(&Vec::from_iter(runs.iter().map(|(_, it)| it)));
    rows.iter_mut().filter(|it| it.get(1) != it.get(2)).for_each(|it| it.push("*".into()));
    let names = runs.iter().map(|(name, _)| name.clone());
    table::write(
        out,
        [String::new()].into_iter().chain(names).chain([String::new()]).collect(),
        rows,
    )
}

fn waits(out: &mut impl Write, times: &Times) -> io::Result<()> {
    let rows = times.queues.iter().map(|it| {
        let counts = [it.started, it.waiting, it.preempted].map(|it| it.to_string());
        let waits = [
            it.mean_wait_seconds,
            it.median_wait_seconds,
            it.p95_wait_seconds,
            it.longest_wait_seconds,
        ];
        [it.name.to_string()].into_iter().chain(counts).chain(waits.map(duration)).collect()
    });
    let header =
        ["QUEUE", "STARTED", "WAITING", "PREEMPTED", "MEAN WAIT", "MEDIAN", "95%", "LONGEST"];
    table::write(out, header.map(String::from).into(), rows.collect())?;
    let parts = times
        .utilisation
        .iter()
        .map(|(it, part)| format!("{} {:.1}%", resource_title(it), 100.0 * part));
    if !times.utilisation.is_empty() {
        writeln!(out, "Utilisation: {}.", printable(&Vec::from_iter(parts).join(", ")))?;
    }
    let preemptions = counted(times.preemptions, "preemption");
    match times.seconds_to_finish {
        Some(seconds) => {
            writeln!(out, "The last pod finished after {}, with {preemptions}.", duration(seconds))
        }
        None => writeln!(
            out,
            "Not all pods had finished after {}, with {preemptions}.",
            duration(times.seconds)
        ),
    }
}

fn name(pod: &PodOutcome) -> String {
    format!("{}/{}", pod.namespace, pod.name)
}

fn or_dash(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or("-".into(), ToString::to_string)
}

/// Pods of one application that have the same cause share it. Each sentence gets a line.
fn causes(out: &mut impl Write, title: &str, pods: Vec<&PodOutcome>) -> io::Result<()> {
    let mut groups = BTreeMap::new();
    for (position, pod) in pods.into_iter().enumerate() {
        let key = (&pod.application, &pod.reason, &pod.message);
        groups.entry(key).and_modify(|(_, _, more)| *more += 1).or_insert((position, pod, 0));
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|(position, ..)| *position);
    let rows = groups.into_iter().flat_map(|(_, pod, more)| {
        let more = if more == 0 { String::new() } else { format!(" and {more} more") };
        let cause = format!("{}: {}", or_dash(&pod.reason), or_dash(&pod.message));
        let mut label = name(pod) + &more;
        let row = |sentence: &str| vec![mem::take(&mut label), sentence.into()];
        Vec::from_iter(cause.split_inclusive(". ").map(row))
    });
    table::write(out, vec![title.into(), "WHY".into()], rows.collect())
}

/// A bar shows what a queue holds of the tightest maximum on the way to the root.
fn queues(out: &mut impl Write, queues: &[Queue]) -> io::Result<()> {
    let used =
        queues.iter().take(1).flat_map(|root| root.allocated.iter().chain(root.pending.iter()));
    let others =
        used.map(|(name, _)| name).filter(|it| !matches!(it.as_str(), "vcore" | "memory" | "pods"));
    let others = BTreeSet::from_iter(others.cloned());
    let resources =
        Vec::from_iter(["vcore", "memory"].map(ResourceName::from).into_iter().chain(others));

    let mut lineage = Vec::new();
    let rows = queues.iter().map(|queue| {
        let path = queue.name.as_str();
        let depth = path.matches('.').count();
        lineage.truncate(depth);
        lineage.push(queue);
        let usage = resources.iter().map(|resource| {
            let max =
                lineage.iter().filter_map(|it| it.max.get(resource).copied()).min().unwrap_or(0);
            table::usage(resource, queue.allocated.get(resource), max)
        });
        let name = "  ".repeat(depth) + path.rsplit('.').next().unwrap_or(path);
        [name].into_iter().chain(usage).collect()
    });
    let rows = rows.collect();
    let title = |it: &ResourceName| resource_title(it).to_uppercase();
    table::write(
        out,
        ["QUEUE".into()].into_iter().chain(resources.iter().map(title)).collect(),
        rows,
    )
}
