//! The report, for people.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::mem;

use alicorn_core::model::{Amount, ResourceName};

use super::report::{Outcome, PodOutcome, Queue, Report};
use crate::findings::counted;
use crate::printable;

const BAR: Amount = 10;

pub(super) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let with = |kind| report.pods.iter().filter(move |pod| pod.outcome == kind);
    let placed =
        with(Outcome::Placed).map(|pod| vec![name(pod), or_dash(&pod.queue), or_dash(&pod.node)]);
    table(out, ["PLACED", "QUEUE", "NODE"].map(String::from).into(), placed.collect())?;
    causes(out, "REMOVED", with(Outcome::Removed).collect())?;
    causes(out, "WAITING", with(Outcome::Waiting).collect())?;
    queues(out, &report.queues)?;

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
    table(out, vec![title.into(), "WHY".into()], rows.collect())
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
            let used = queue.allocated.get(resource);
            // Any use shows, and only a full queue has a full bar.
            let full = if used == 0 { 0 } else { (used * BAR / max.max(1)).clamp(1, BAR) };
            let bar = String::from_iter((0..BAR).map(|cell| if cell < full { '█' } else { '░' }));
            format!("{bar} {}/{}", amount(resource, used), amount(resource, max))
        });
        let name = "  ".repeat(depth) + path.rsplit('.').next().unwrap_or(path);
        [name].into_iter().chain(usage).collect()
    });
    let rows = rows.collect();
    let title = |it: &ResourceName| it.as_str().replace("vcore", "cpu").to_uppercase();
    table(out, ["QUEUE".into()].into_iter().chain(resources.iter().map(title)).collect(), rows)
}

fn amount(resource: &ResourceName, amount: Amount) -> String {
    let name = resource.as_str();
    let is_size = matches!(name, "memory" | "ephemeral-storage") || name.starts_with("hugepages-");
    let units = [(1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi"), (1 << 10, "Ki")];
    match units.into_iter().find(|(unit, _)| is_size && amount >= *unit) {
        Some((unit, suffix)) => {
            format!("{}{suffix}", (amount as f64 / unit as f64 * 10.0).round() / 10.0)
        }
        None if name == "vcore" => (amount as f64 / 1000.0).to_string(),
        None => amount.to_string(),
    }
}

/// Writes nothing if there are no rows.
fn table(out: &mut impl Write, header: Vec<String>, rows: Vec<Vec<String>>) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut widths = vec![0; header.len()];
    let lines = [header].into_iter().chain(rows);
    let lines =
        Vec::from_iter(lines.map(|cells| Vec::from_iter(cells.iter().map(|it| printable(it)))));
    for line in &lines {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = cell.chars().count().max(*width);
        }
    }
    for line in &lines {
        let padded = widths
            .iter()
            .zip(line)
            .map(|(width, cell)| cell.clone() + &" ".repeat(width + 3 - cell.chars().count()));
        writeln!(out, "{}", String::from_iter(padded).trim_end())?;
    }
    writeln!(out)
}
