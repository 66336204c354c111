//! What a shadow shows in place of decisions.

use alicorn_core::shadow::Difference;
use maud::{Markup, html};

use super::parts::{contains, link, seconds, section, tag};
use crate::answers::{ShadowReport, Snapshot};

const MOST_OF_A_KIND: usize = 50;

pub(super) fn notice(report: &ShadowReport) -> Markup {
    html! {
        p.notice {
            "This is a shadow. It writes nothing, and shows what Alicorn would do if it took over now. "
            a href="#view=decisions" { "Differences: " (report.count()) }
        }
    }
}

pub(super) fn differences(report: &ShadowReport, snapshot: &Snapshot, search: &str) -> Markup {
    let is_found = |it: &Difference| {
        let queue = it.queue.clone().unwrap_or_default();
        contains(&format!("{:?} {} {} {queue}", it.kind, it.pod, it.application), search)
    };
    let answer = report.answer(snapshot, MOST_OF_A_KIND, is_found);
    let table = html! {
        table {
            thead { tr { th.number { "Since" } th { "Difference" } th { "Pod" } th { "Why" } } }
            @for it in &answer.differences {
                tr {
                    td.number { (seconds(it.seconds_ago)) " ago" }
                    td { (tag(&format!("{:?}", it.kind))) }
                    td { (link("application", it.application.as_str(), &format!("{}/{}", it.namespace, it.name))) }
                    td.cause {
                        (it.message)
                        @if let Some(ago) = it.ended_seconds_ago.filter(|ago| *ago != it.seconds_ago) {
                            " " small { "(until " (seconds(ago)) " ago)" }
                        }
                    }
                }
            }
        }
    };
    let none = format!("No difference is found. {} binds have been judged.", answer.binds_judged);
    html! {
        h1.hidden { "Differences" }
        (section("Where Alicorn would differ", answer.differences.len(), answer.counts.values().sum(), &none, table))
    }
}
