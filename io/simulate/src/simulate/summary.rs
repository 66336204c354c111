//! The figures of one or two runs, as rows that a table or a page can show side by side.

use std::collections::{BTreeMap, BTreeSet};

use super::report::{Outcome, Report};
use super::times::{Times, Waits};
use crate::table::{duration, resource_title};

/// Each has a label, and then a cell for each run.
pub(super) fn rows(reports: &[&Report]) -> Vec<Vec<String>> {
    let figures = Vec::from_iter(reports.iter().map(|it| BTreeMap::from_iter(figures(it))));
    let labels = BTreeSet::from_iter(figures.iter().flat_map(BTreeMap::keys));
    let row = |key @ (_, _, label): &Key| {
        let cells = figures.iter().map(|it| it.get(key).cloned().unwrap_or("-".into()));
        [label.clone()].into_iter().chain(cells).collect()
    };
    labels.into_iter().map(row).collect()
}

/// The queue, if it is about one, a place among that queue's figures, and a label.
type Key = (String, usize, String);

fn figures(report: &Report) -> Vec<(Key, String)> {
    let mut all = Vec::new();
    let mut add = |queue: &str, place, label: &str, value: String| {
        let label = if queue.is_empty() { label.to_owned() } else { format!("{queue}: {label}") };
        all.push(((queue.to_owned(), place, label), value));
    };
    let outcomes =
        [(Outcome::Placed, "placed"), (Outcome::Waiting, "waiting"), (Outcome::Removed, "removed")];
    for (place, (outcome, word)) in outcomes.into_iter().enumerate() {
        let pods = || report.pods.iter().filter(|it| it.outcome == outcome);
        add("", place, &format!("Pods {word}"), pods().count().to_string());
        let mut by_reason = BTreeMap::<_, usize>::new();
        let reasons =
            pods().filter_map(|it| it.reason.as_ref()).filter(|_| outcome == Outcome::Waiting);
        reasons.for_each(|reason| *by_reason.entry(reason).or_default() += 1);
        for (reason, count) in by_reason {
            add("", place, &format!("Pods {word} as {reason}"), count.to_string());
        }
        let mut by_queue = BTreeMap::<_, usize>::new();
        let queues = pods().filter_map(|it| it.queue.as_ref()).filter(|_| report.time.is_none());
        queues.for_each(|queue| *by_queue.entry(queue).or_default() += 1);
        by_queue
            .into_iter()
            .for_each(|(it, count)| add(it.as_str(), place, word, count.to_string()));
    }
    let Some(Times { seconds_to_finish, preemptions, utilisation, queues, .. }) = &report.time
    else {
        return all;
    };
    add("", 3, "Preemptions", preemptions.to_string());
    add("", 4, "Time to finish", seconds_to_finish.map_or("unfinished".into(), duration));
    for (resource, part) in utilisation {
        add(
            "",
            5,
            &format!("Utilisation of {}", resource_title(resource)),
            format!("{:.1}%", 100.0 * part),
        );
    }
    for Waits { name, mean_wait_seconds, longest_wait_seconds, waiting, preempted, .. } in queues {
        add(name.as_str(), 0, "mean wait", duration(*mean_wait_seconds));
        add(name.as_str(), 1, "longest wait", duration(*longest_wait_seconds));
        add(name.as_str(), 2, "waiting", waiting.to_string());
        add(name.as_str(), 3, "preempted", preempted.to_string());
    }
    all
}
