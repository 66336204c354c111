//! The samples of a run, and their medians.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Measure {
    PodsPerSecond,
    SecondsToFirstBind,
    ProcessorMsPerPod,
    PeakMib,
    SecondsToLastEvent,
    EventsWrittenPercent,
    MsToBind,
    IdlePercent,
    ResidentMib,
    BytesPerPod,
    StepsMs,
    LongestStepMs,
}

impl Measure {
    fn heading(self) -> &'static str {
        match self {
            Self::PodsPerSecond => "Pods/s",
            Self::SecondsToFirstBind => "First bind, s",
            Self::ProcessorMsPerPod => "CPU per pod, ms",
            Self::PeakMib => "Peak, MiB",
            Self::SecondsToLastEvent => "Last Event, s",
            Self::EventsWrittenPercent => "Events, %",
            Self::MsToBind => "Creation to bind, ms",
            Self::IdlePercent => "Idle CPU, % of a core",
            Self::ResidentMib => "Resident, MiB",
            Self::BytesPerPod => "Bytes per pod",
            Self::StepsMs => "All steps, ms",
            Self::LongestStepMs => "Longest step, ms",
        }
    }
}

#[derive(Serialize)]
struct Row {
    case: String,
    contender: &'static str,
    /// Each in rising order.
    samples: BTreeMap<Measure, Vec<f64>>,
}

#[derive(Default, Serialize)]
pub(super) struct Figures(Vec<Row>);

impl Figures {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn record(&mut self, case: &str, contender: &'static str, sample: &[(Measure, f64)]) {
        let is_it = |row: &Row| row.case == case && row.contender == contender;
        if !self.0.iter().any(is_it) {
            self.0.push(Row { case: case.into(), contender, samples: BTreeMap::new() });
        }
        for row in self.0.iter_mut().filter(|row| is_it(row)) {
            for (measure, value) in sample {
                let samples = row.samples.entry(*measure).or_default();
                samples.insert(samples.partition_point(|other| other < value), *value);
            }
        }
    }

    pub fn median(&self, case: &str, contender: &str, measure: Measure) -> Option<f64> {
        median(self.samples(case, contender, measure)?)
    }

    /// Of the samples of all these cases. It varies less between runs than a median of so few.
    pub fn geometric_mean(&self, cases: &[&str], contender: &str, measure: Measure) -> Option<f64> {
        let all = cases.iter().map(|case| self.samples(case, contender, measure));
        let all = all.collect::<Option<Vec<_>>>()?.concat();
        Some((all.iter().map(|it| it.ln()).sum::<f64>() / all.len() as f64).exp())
    }

    /// The standard error of that mean for one case, as a share of it. `None` with fewer than two samples.
    pub fn relative_error(&self, case: &str, contender: &str, measure: Measure) -> Option<f64> {
        let samples = self.samples(case, contender, measure).filter(|it| it.len() > 1)?;
        let (mean, count) =
            (self.geometric_mean(&[case], contender, measure)?, samples.len() as f64);
        let squares: f64 = samples.iter().map(|it| (it / mean).ln().powi(2)).sum();
        Some((squares / (count - 1.0) / count).sqrt())
    }

    fn samples(&self, case: &str, contender: &str, measure: Measure) -> Option<&[f64]> {
        let row = self.0.iter().find(|row| row.case == case && row.contender == contender)?;
        Some(row.samples.get(&measure)?)
    }

    /// In Markdown, from this row on. A cell is a median, and then the least and the greatest sample.
    pub fn table(&self, first: usize) -> String {
        let rows = || self.0.iter().skip(first);
        let mut measures = Vec::from_iter(rows().flat_map(|row| row.samples.keys()));
        measures.sort();
        measures.dedup();
        let headings = ["Case", "By"].into_iter().chain(measures.iter().map(|it| it.heading()));
        let cells = |row: &Row| {
            let cell = |measure: &&Measure| row.samples.get(measure).and_then(|it| cell(it));
            let cells = measures.iter().map(cell).map(Option::unwrap_or_default);
            [row.case.clone(), row.contender.into()].into_iter().chain(cells).collect()
        };
        markdown(&Vec::from_iter(headings), rows().map(cells))
    }
}

pub(super) fn markdown(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let head = format!("| {} |\n|{}\n", headings.join(" | "), "---|".repeat(headings.len()));
    rows.fold(head, |table, cells| table + "| " + &cells.join(" | ") + " |\n")
}

/// With three significant digits, or all that come before the point.
pub(super) fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

fn cell(samples: &[f64]) -> Option<String> {
    let [median, least, greatest] =
        [median(samples)?, *samples.first()?, *samples.last()?].map(rounded);
    Some(if least == greatest { median } else { format!("{median} ({least}–{greatest})") })
}

fn median(sorted: &[f64]) -> Option<f64> {
    Some(sorted.get(sorted.len().checked_sub(1)? / 2)?.midpoint(*sorted.get(sorted.len() / 2)?))
}

#[cfg(test)]
mod tests {
    use super::Measure::{PeakMib, PodsPerSecond};
    use super::*;

    #[test]
    fn a_cell_is_the_median_and_the_spread() {
        let mut figures = Figures::default();
        for rate in [1500.4, 900.0, 1000.0, 1100.0] {
            figures.record("plain", "one", &[(PodsPerSecond, rate)]);
        }
        figures.record("plain", "other", &[(PeakMib, 12.345)]);
        assert_eq!(
            figures.table(0),
            "| Case | By | Pods/s | Peak, MiB |\n|---|---|---|---|\n\
             | plain | one | 1050 (900–1500) |  |\n| plain | other |  | 12.3 |\n"
        );
    }
}
