//! The lists of jobs, and the story of one job or queue.

use alicorn_simulate::table::resource_title;
use maud::{Markup, html};

use super::parts::{self, applications, bar, is_found, link, seconds, section, tag};
use crate::answers::{Snapshot, Subject};

const MOST_ROWS: usize = 50;

pub(super) fn all(snapshot: &Snapshot, search: &str) -> Markup {
    let tallies = snapshot.tallies(|pod, queue| is_found(pod, queue, search));
    let (waiting, running): (Vec<_>, Vec<_>) =
        tallies.into_iter().partition(|it| it.row.waiting > 0);
    let resources = parts::resources(&snapshot.queues());
    html! {
        h1.hidden { "Jobs" }
        @for (title, none, tallies) in [("Waiting", "Nothing is waiting.", waiting), ("Running", "Nothing else is running.", running)] {
            @let (count, rows) = (tallies.len(), snapshot.explained(tallies.into_iter().take(MOST_ROWS)));
            (section(title, rows.len(), count, none, applications(&rows, &resources)))
        }
    }
}

pub(super) fn one(snapshot: &Snapshot, text: &str) -> Markup {
    let subject = Subject::parse(text, None).ok_or_else(|| format!("{text} is no job or queue"));
    let (answer, subject) = match subject.and_then(|it| Ok((snapshot.answer(&it)?, it))) {
        Ok(both) => both,
        Err(why) => return html! { h1 { (text) } p.empty { (why) } },
    };
    let only = answer
        .applications
        .first()
        .filter(|_| answer.queue.is_none() && answer.applications.len() == 1);
    let resources = parts::resources(&snapshot.queues());
    let figures = [
        ("Pods running", Some(answer.running.to_string())),
        ("Pods waiting", Some(answer.waiting.to_string())),
        ("Place in line", only.and_then(|it| it.place_in_line).map(|it| it.to_string())),
        ("Has waited", only.and_then(|it| it.waited_seconds).map(seconds)),
        ("Expected start in", only.and_then(|it| it.seconds_to_expected_start).map(seconds)),
        ("Times out in", answer.seconds_to_time_out.map(seconds)),
    ];
    let decisions = snapshot.decisions(MOST_ROWS, |pod, queue, _| subject.includes(pod, queue));
    let history = only
        .and_then(|it| snapshot.state.engine()?.application(&it.id))
        .map(|it| it.story.milestones);
    html! {
        h1 { (answer.subject) }
        @if let Some(row) = only {
            p.byline { "By " (row.user) @if let Some(it) = &row.queue { ", in " (link("queue", it.as_str(), it.as_str())) } }
        }
        .tiles {
            @for (title, value) in figures { @if let Some(value) = value { .tile { h2 { (title) } p { (value) } } } }
            @if let Some(queue) = &answer.queue {
                @for it in &resources { .tile { h2 { (resource_title(it)) } (bar(it, queue)) } }
            }
        }
        @if answer.queue.is_some() {
            (section("Who holds it", answer.holders.len(), 0, "Nothing is running.", applications(&answer.holders, &resources)))
        } @else if !answer.causes.is_empty() {
            section {
                h2 { "Why it waits" }
                @for cause in &answer.causes {
                    p { (tag(cause.reason.as_str())) " " (cause.pod) }
                    ul { @for sentence in cause.message.as_str().split_inclusive(". ") { li { (sentence) } } }
                }
            }
        }
        @if only.is_none() {
            (section("Applications", answer.applications.len(), 0, "Nothing is waiting.", applications(&answer.applications, &resources)))
        }
        @if let Some(stages) = history {
            section {
                h2 { "States" }
                ol.stages { @for (at, stage) in stages { li { strong { (stage) } small { (seconds(snapshot.seconds_since(at))) " ago" } } } }
            }
        }
        (section("Recent decisions", decisions.len(), 0, "There are none.", parts::decisions(&decisions)))
    }
}
