//! The report as one page that needs no other file and runs no script.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use alicorn_core::model::{QueuePath, ResourceName};
use maud::{Markup, PreEscaped, html};

use super::report::{PodOutcome, Report};
use super::summary;
use super::times::Times;
use crate::table::{amount, duration, resource_title};

/// In the units of the drawings. The chart of use has a column for each.
const WIDTH: usize = 720;
const HEIGHT: f64 = 120.0;
const LABELS: usize = 200;
const ROW: usize = 18;
/// Those that waited longest.
const MOST_APPLICATIONS: usize = 200;

/// When a pod came, started and ended.
type Span = [f64; 3];

pub(super) fn page(runs: &[(String, Report)]) -> Markup {
    // The runs share their colours and their scale.
    let times = || runs.iter().filter_map(|(_, it)| it.time.as_ref());
    let queues = BTreeSet::from_iter(times().flat_map(|it| &it.queues).map(|it| &it.name));
    let colours = (0..).map(|at| format!("hsl({} 62% 54%)", (250 + 137 * at) % 360));
    let seconds = times().map(|it| it.seconds).fold(1.0, f64::max);
    let chart = Chart { seconds, colours: queues.into_iter().zip(colours).collect() };
    html! {
        (PreEscaped(include_str!("report.html")))
        table {
            tr { td {} @for (name, _) in runs { th scope="col" { (name) } } }
            @for row in summary::rows(&Vec::from_iter(runs.iter().map(|(_, it)| it))) {
                tr { @for cell in row { td { (cell) } } }
            }
        }
        @for (name, report) in runs {
            @if let Some(times) = &report.time {
                h2 { (name) }
                ul { @for (queue, colour) in &chart.colours { li { i style={ "background:" (colour) } {} (queue) } } }
                @for resource in times.utilisation.keys() { (chart.use_of(resource, report, times)) }
                (chart.applications(report, times))
            }
        }
    }
}

struct Chart<'a> {
    seconds: f64,
    colours: BTreeMap<&'a QueuePath, String>,
}

impl Chart<'_> {
    fn x(&self, seconds: f64) -> f64 {
        (seconds / self.seconds * WIDTH as f64 * 100.0).round() / 100.0
    }

    fn colour(&self, queue: Option<&QueuePath>) -> &str {
        queue.and_then(|it| self.colours.get(it)).map_or("gray", String::as_str)
    }

    fn frame(&self, label: &str, height: f64, content: &Markup) -> Markup {
        let view = format!("-{LABELS} -8 {} {}", LABELS + WIDTH + 30, height + 28.0);
        html! {
            h3 { (label) }
            svg role="img" aria-label=(label) viewBox=(view) {
                @for at in (0..=4).map(|it| self.seconds * f64::from(it) / 4.0) {
                    path.grid d={ "M" (self.x(at)) " 0V" (height) } {}
                    text x=(self.x(at)) y=(height + 15.0) text-anchor="middle" { (duration(at)) }
                }
                (content)
            }
        }
    }

    /// The queues lie on top of each other.
    fn use_of(&self, resource: &ResourceName, report: &Report, times: &Times) -> Markup {
        let capacity =
            report.queues.first().and_then(|root| root.max.get(resource)).copied().unwrap_or(1);
        let mut floor = vec![HEIGHT; WIDTH];
        let bands = self.use_by_queue(resource, report, times).into_iter().map(|(queue, used)| {
            let below = floor
                .iter()
                .enumerate()
                .rev()
                .map(|(x, y)| format!("{},{y:.1} {x},{y:.1} ", x + 1));
            let below = String::from_iter(below);
            floor
                .iter_mut()
                .zip(used)
                .for_each(|(y, it)| *y -= HEIGHT * it / capacity.max(1) as f64);
            let above =
                floor.iter().enumerate().map(|(x, y)| format!("{x},{y:.1} {},{y:.1} ", x + 1));
            (queue, String::from_iter(above) + &below)
        });
        let content = html! {
            path.grid d={ "M0 0H" (WIDTH) } {}
            text x="-8" y="4" text-anchor="end" { (amount(resource, capacity)) }
            @for (queue, points) in bands {
                polygon fill=(self.colour(queue)) points=(points) {
                    title { (queue.map_or("other schedulers", QueuePath::as_str)) }
                }
            }
        };
        self.frame(&format!("Use of {}", resource_title(resource)), HEIGHT, &content)
    }

    /// The mean in each column.
    fn use_by_queue<'r>(
        &self,
        resource: &ResourceName,
        report: &'r Report,
        times: &Times,
    ) -> BTreeMap<Option<&'r QueuePath>, Vec<f64>> {
        let mut all = BTreeMap::new();
        for (pod, [_, started, ended]) in spans(report, times) {
            let (size, from, to) = (pod.size.get(resource) as f64, self.x(started), self.x(ended));
            let columns = all.entry(pod.queue.as_ref()).or_insert_with(|| vec![0.0; WIDTH]);
            for (x, used) in
                columns.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
            {
                *used += size * (to.min(x as f64 + 1.0) - from.max(x as f64));
            }
        }
        all
    }

    fn applications(&self, report: &Report, times: &Times) -> Markup {
        let mut all = BTreeMap::<_, Span>::new();
        for (pod, span @ [came, started, ended]) in spans(report, times) {
            let Some(id) = &pod.application else { continue };
            let [first, start, end] = all.entry((id, pod.queue.as_ref())).or_insert(span);
            (*first, *start, *end) = (first.min(came), start.min(started), end.max(ended));
        }
        let (count, mut all) = (all.len(), Vec::from_iter(all));
        all.sort_by_key(|(_, [came, started, _])| Reverse((started - came) as u64));
        all.truncate(MOST_APPLICATIONS);
        all.sort_by_key(|(_, span)| span.map(|it| it as u64));
        let which = match all.len() {
            shown if shown < count => {
                format!("The {shown} of {count} applications that waited longest")
            }
            _ => "Applications".into(),
        };
        let content = html! {
            @for (((id, queue), span @ [came, started, _]), y) in all.iter().zip((0..).step_by(ROW)) {
                @let (colour, [from, start, end]) = (self.colour(*queue), span.map(|it| self.x(it)));
                g transform={ "translate(0 " (y) ")" } {
                    title { (id) " waited " (duration(started - came)) }
                    text x="-8" y="13" text-anchor="end" { (format!("{:.28}", id.as_str())) }
                    path stroke=(colour) d={ "M" (from) " 9H" (start) } {}
                    rect fill=(colour) x=(start) y="3" width=(end - start) height="12" rx="2" {}
                }
            }
        };
        self.frame(
            &format!("{which}: a line while waiting, a bar while running"),
            (all.len() * ROW) as f64,
            &content,
        )
    }
}

fn spans<'a>(report: &'a Report, times: &Times) -> impl Iterator<Item = (&'a PodOutcome, Span)> {
    report.pods.iter().filter_map(|pod| {
        let own = pod.times.as_ref()?;
        let ended = own.ended_seconds.unwrap_or(times.seconds);
        let started = if pod.node.is_some() { own.started_seconds.unwrap_or(0.0) } else { ended };
        Some((pod, [own.arrived_seconds.unwrap_or(0.0), started, ended]))
    })
}
