//! What the views have in common.

use alicorn_core::model::{Amount, Pod, QueuePath, ResourceName};
use alicorn_simulate::table::{amount, duration, resource_title};
use maud::{Markup, html};

use crate::answers::{ApplicationRow, Decision, QueueRow, shown_resources};
use crate::client::query;

pub(super) fn address<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    format!("#{}", query(pairs))
}

/// To the view of one application or queue.
pub(super) fn link(kind: &str, name: &str, text: &str) -> Markup {
    html! { a href=(address([("subject", format!("{kind}/{name}").as_str())])) { (text) } }
}

pub(super) fn seconds(count: u64) -> String {
    duration(count as f64)
}

pub(super) fn contains(text: &str, search: &str) -> bool {
    search.is_empty() || text.to_lowercase().contains(&search.to_lowercase())
}

/// By its name, namespace, application, user or queue.
pub(super) fn is_found(pod: &Pod, queue: Option<&QueuePath>, search: &str) -> bool {
    let own = pod.submission.iter().flat_map(|it| [it.application.as_str(), it.user.name.as_str()]);
    let mut names = [pod.name.as_str(), pod.namespace.as_str()]
        .into_iter()
        .chain(own)
        .chain(queue.map(QueuePath::as_str));
    names.any(|it| contains(it, search))
}

/// Those that some node has.
pub(super) fn resources(queues: &[QueueRow]) -> Vec<ResourceName> {
    let capacity = queues.first().into_iter().flat_map(|root| &root.max);
    shown_resources(capacity.filter(|(_, it)| **it > 0).map(|(it, _)| it))
}

pub(super) fn percent(part: Amount, whole: Amount) -> Amount {
    (100 * part / whole.max(1)).clamp((part > 0).into(), 100)
}

/// A mark shows the guarantee.
pub(super) fn bar(resource: &ResourceName, queue: &QueueRow) -> Markup {
    let (used, max) =
        (queue.allocated.get(resource), queue.max.get(resource).copied().unwrap_or(0));
    let guaranteed = queue.guaranteed.get(resource).copied();
    html! {
        .bar.full[used > 0 && used >= max] aria-hidden="true" {
            b style={ "width:" (percent(used, max)) "%" } {}
            @if let Some(it) = guaranteed { i style={ "left:" (percent(it, max)) "%" } {} }
        }
        small {
            strong { (amount(resource, used)) } " of " (amount(resource, max))
            @if let Some(it) = guaranteed { ", " (amount(resource, it)) " guaranteed" }
        }
    }
}

pub(super) fn section(
    title: &str,
    shown: usize,
    of: usize,
    if_none: &str,
    content: Markup,
) -> Markup {
    html! {
        section {
            h2 { (title) @if shown < of { " " small { (shown) " of " (of) "; search to find others" } } }
            @if shown == 0 { p.empty { (if_none) } } @else { .scroll { (content) } }
        }
    }
}

pub(super) fn applications(rows: &[ApplicationRow], resources: &[ResourceName]) -> Markup {
    let some_wait = rows.iter().any(|it| it.reason.is_some());
    html! {
        table {
            thead { tr {
                @if some_wait { th.number { "In line" } }
                th { "Application" } th { "Queue" } th { "User" } th.number { "Running" }
                @if some_wait { th.number { "Waited" } th { "Cause" } }
                @else { @for it in resources { th.number { (resource_title(it)) } } }
            } }
            @for row in rows {
                tr {
                    @if some_wait { td.number { @if let Some(place) = row.place_in_line { (place) } } }
                    td { (link("application", row.id.as_str(), row.id.as_str())) }
                    td { @if let Some(it) = &row.queue { (link("queue", it.as_str(), it.as_str())) } }
                    td { (row.user) }
                    td.number { (row.running) " of " (row.running + row.waiting) }
                    @if some_wait {
                        td.number { @if let Some(it) = row.waited_seconds { (seconds(it)) } }
                        td.cause { @if let Some((reason, message)) = row.reason.as_ref().zip(row.message.as_ref()) {
                            (tag(reason.as_str())) " " (message.as_str().split_inclusive(". ").next().unwrap_or_default())
                        } }
                    } @else {
                        @for it in resources { td.number { (amount(it, row.allocated.get(it))) } }
                    }
                }
            }
        }
    }
}

pub(super) fn decisions(all: &[Decision]) -> Markup {
    html! {
        table { @for it in all {
            tr {
                td.number { (seconds(it.seconds_ago)) " ago" }
                td { (tag(it.reason.as_str())) }
                td { @if let Some(id) = &it.application {
                    (link("application", id.as_str(), &format!("{}/{}", it.namespace, it.name)))
                } }
                td.cause { (it.message) }
            }
        } }
    }
}

pub(super) fn tag(reason: &str) -> Markup {
    html! { span.tag data-reason=(reason) { (reason) } }
}
