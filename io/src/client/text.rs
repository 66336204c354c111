//! The answers, for the terminal.

use std::io::{self, Write};

use alicorn_core::Explanation;
use alicorn_core::model::{ResourceName, Resources};
use alicorn_simulate::printable;
use alicorn_simulate::table::{self, amount, duration, resource_title, usage};

use crate::answers::{Answer, ApplicationRow, QueueRow, Top, shown_resources};

type Out = Vec<u8>;

pub(super) fn pod(out: &mut Out, it: &Explanation) -> io::Result<()> {
    let rows = [
        ("Pod", Some(it.pod.to_string())),
        ("Application", it.application.as_ref().map(ToString::to_string)),
        ("Queue", it.queue.as_ref().map(ToString::to_string)),
        ("Node", it.node.as_ref().map(ToString::to_string)),
        ("Reason", Some(it.reason.to_string())),
        ("Message", Some(it.message.to_string())),
    ];
    rows.into_iter().try_for_each(|(label, value)| field(out, label, value))
}

pub(super) fn answer(out: &mut Out, it: &Answer) -> io::Result<()> {
    field(out, "Subject", Some(it.subject.clone()))?;
    let only = it.applications.first().filter(|_| it.queue.is_none() && it.applications.len() == 1);
    field(out, "Application", only.map(|it| it.id.to_string()))?;
    field(out, "Queue", only.and_then(|it| Some(it.queue.as_ref()?.to_string())))?;
    field(out, "Pods", Some(format!("{} running, {} waiting", it.running, it.waiting)))?;
    field(out, "Waited", only.and_then(|it| it.waited_seconds).map(seconds))?;
    field(out, "In line", only.and_then(|it| it.place_in_line).map(|it| format!("number {it}")))?;
    field(out, "Times out", it.seconds_to_time_out.map(|it| format!("in {}", seconds(it))))?;
    let start = only.and_then(|it| it.seconds_to_expected_start);
    field(
        out,
        "Starts",
        start.map(|it| format!("in about {}, if running pods reach their deadlines", seconds(it))),
    )?;
    for cause in it.causes.iter().filter(|_| it.queue.is_none()) {
        field(out, "Cause", Some(format!("{}, for {}", cause.reason, cause.pod)))?;
        cause
            .message
            .as_str()
            .split_inclusive(". ")
            .try_for_each(|it| writeln!(out, "{:13}{}", "", printable(it.trim_end())))?;
    }
    writeln!(out)?;
    let used = it
        .applications
        .iter()
        .chain(&it.holders)
        .map(|it| &it.allocated)
        .chain(it.queue.iter().map(|it| &it.pending));
    let resources = shown_resources(used.flat_map(Resources::iter).map(|(it, _)| it));
    queues(out, it.queue.as_slice(), &resources)?;
    applications(out, "HOLDER", &it.holders, &resources)?;
    applications(out, "WAITING", if only.is_some() { &[] } else { &it.applications }, &resources)?;
    let rows = it.preemptions.iter().map(|it| {
        vec![
            format!("{}/{}", it.namespace, it.name),
            seconds(it.seconds_ago),
            it.message.to_string(),
        ]
    });
    table::write(out, header(&["PREEMPTED", "AGO", "WHY"], &[]), rows.collect())
}

pub(super) fn top(out: &mut Out, top: &Top) -> io::Result<()> {
    let resources =
        shown_resources(top.capacity.iter().filter(|(_, it)| **it > 0).map(|(it, _)| it));
    queues(out, top.queues.as_deref().unwrap_or_default(), &resources)?;
    applications(out, "APPLICATION", top.applications.as_deref().unwrap_or_default(), &resources)?;
    let users = top.users.iter().flatten().map(|it| {
        let counts = [it.applications, it.running, it.waiting].map(|it| it.to_string());
        [it.name.to_string()]
            .into_iter()
            .chain(counts)
            .chain(amounts(&it.allocated, &resources))
            .collect()
    });
    table::write(
        out,
        header(&["USER", "APPLICATIONS", "RUNNING", "WAITING"], &resources),
        users.collect(),
    )?;
    let nodes = top.nodes.iter().flatten().map(|node| {
        let state = match &node.reserved_for {
            _ if !node.schedulable => "cordoned".into(),
            Some(pod) => format!("reserved for {pod}"),
            None => "-".into(),
        };
        let used = resources.iter().map(|it| usage(it, node.used.get(it), node.capacity.get(it)));
        [node.name.to_string(), node.pods.to_string(), state].into_iter().chain(used).collect()
    });
    table::write(out, header(&["NODE", "PODS", "STATE"], &resources), nodes.collect())?;
    if out.is_empty() { writeln!(out, "There are none.") } else { Ok(()) }
}

fn queues(out: &mut Out, queues: &[QueueRow], resources: &[ResourceName]) -> io::Result<()> {
    let rows = queues.iter().map(|queue| {
        let cells = resources.iter().map(|it| {
            let guaranteed =
                queue.guaranteed.get(it).map(|sure| format!(" ({} guaranteed)", amount(it, *sure)));
            usage(it, queue.allocated.get(it), queue.max.get(it).copied().unwrap_or(0))
                + &guaranteed.unwrap_or_default()
        });
        let pods = [&queue.allocated, &queue.pending].map(|it| it.get(&"pods".into()).to_string());
        [queue.name.to_string()].into_iter().chain(pods).chain(cells).collect()
    });
    table::write(out, header(&["QUEUE", "RUNNING", "WAITING"], resources), rows.collect())
}

fn applications(
    out: &mut Out,
    title: &str,
    all: &[ApplicationRow],
    resources: &[ResourceName],
) -> io::Result<()> {
    let or_dash = |it: Option<String>| it.unwrap_or("-".into());
    let rows = all.iter().map(|it| {
        let cells = [
            it.id.to_string(),
            or_dash(it.queue.as_ref().map(ToString::to_string)),
            it.user.to_string(),
            format!("{}/{}", it.running, it.running + it.waiting),
            or_dash(it.place_in_line.map(|it| it.to_string())),
            or_dash(it.waited_seconds.map(seconds)),
            or_dash(it.reason.as_ref().map(ToString::to_string)),
        ];
        cells.into_iter().chain(amounts(&it.allocated, resources)).collect()
    });
    table::write(
        out,
        header(&[title, "QUEUE", "USER", "PODS", "IN LINE", "WAITED", "REASON"], resources),
        rows.collect(),
    )
}

fn header(titles: &[&str], resources: &[ResourceName]) -> Vec<String> {
    titles
        .iter()
        .copied()
        .chain(resources.iter().map(resource_title))
        .map(str::to_uppercase)
        .collect()
}

fn amounts(of: &Resources, resources: &[ResourceName]) -> impl Iterator<Item = String> {
    resources.iter().map(|it| amount(it, of.get(it)))
}

fn seconds(count: u64) -> String {
    duration(count as f64)
}

fn field(out: &mut Out, label: &str, value: Option<String>) -> io::Result<()> {
    value.iter().try_for_each(|it| writeln!(out, "{:13}{}", format!("{label}:"), printable(it)))
}
