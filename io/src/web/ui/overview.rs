//! The first view, with the queue tree, and the view of recent decisions.

use alicorn_core::EventReason;
use alicorn_simulate::table::resource_title;
use maud::{Markup, html};

use super::parts::{self, bar, contains, is_found, link, section};
use crate::answers::{QueueRow, Snapshot};

const MOST_QUEUES: usize = 200;
const FEW_ROWS: usize = 8;
const MOST_DECISIONS: usize = 200;

pub(super) fn page(snapshot: &Snapshot, search: &str) -> Markup {
    let queues = snapshot.queues();
    let resources = parts::resources(&queues);
    let found = Vec::from_iter(queues.iter().filter(|it| contains(it.name.as_str(), search)));
    let pods =
        |queue: &QueueRow| [&queue.allocated, &queue.pending].map(|it| it.get(&"pods".into()));
    let mut waiting = snapshot.tallies(|pod, queue| is_found(pod, queue, search));
    waiting.retain(|it| it.row.waiting > 0);
    let (count, waiting) = (waiting.len(), snapshot.explained(waiting.into_iter().take(FEW_ROWS)));
    let preempted = snapshot.decisions(FEW_ROWS, |pod, queue, why| {
        why == EventReason::Preempted && is_found(pod, queue, search)
    });
    let tree = html! {
        table.queues {
            thead { tr {
                th { "Queue" } th.number { "Running" } th.number { "Waiting" }
                @for it in &resources { th { (resource_title(it)) } }
            } }
            @for queue in found.iter().take(MOST_QUEUES) {
                @let path = queue.name.as_str();
                @let (depth, name) = match path.rsplit_once('.').filter(|_| search.is_empty()) {
                    Some((_, name)) => (path.matches('.').count(), name),
                    None => (0, path),
                };
                tr {
                    td style={ "--depth:" (depth) } { (link("queue", path, name)) }
                    @for count in pods(queue) { td.number.zero[count == 0] { (count) } }
                    @for it in &resources { td { (bar(it, queue)) } }
                }
            }
        }
    };
    html! {
        h1.hidden { "Overview" }
        @if let Some(root) = queues.first() {
            .tiles {
                @for it in &resources {
                    .tile {
                        h2 { (resource_title(it)) }
                        p { (parts::percent(root.allocated.get(it), root.max.get(it).copied().unwrap_or(0))) "%" }
                        (bar(it, root))
                    }
                }
                @for (title, count) in ["Pods running", "Pods waiting"].into_iter().zip(pods(root)) {
                    .tile { h2 { (title) } p { (count) } }
                }
            }
        }
        (section("Queues", found.len().min(MOST_QUEUES), found.len(), "No queue is found.", tree))
        (section("Waiting", waiting.len(), count, "Nothing is waiting.", parts::applications(&waiting, &resources)))
        (section("Recent preemptions", preempted.len(), 0, "Nothing has been preempted.", parts::decisions(&preempted)))
    }
}

pub(super) fn decisions(snapshot: &Snapshot, search: &str) -> Markup {
    let all = snapshot.decisions(MOST_DECISIONS, |pod, queue, why| {
        is_found(pod, queue, search) || contains(why.as_str(), search)
    });
    html! {
        h1.hidden { "Decisions" }
        (section("Recent decisions", all.len(), 0, "No decision is found.", parts::decisions(&all)))
    }
}
