//! The `drain` suite as a bar chart, in SVG.

use clap::ValueEnum;

use super::case::Case;
use super::contender::{ALICORN, KUBE_SCHEDULER, KUEUE, LIMIT, YUNIKORN};
use super::figures::{Figures, Measure, rounded};

/// Told apart also by the colour-blind.
const COLOURS: [(&str, &str); 5] = [
    (LIMIT, "#bbbbbb"),
    (ALICORN, "#aa3377"),
    (KUBE_SCHEDULER, "#4477aa"),
    (KUEUE, "#228833"),
    (YUNIKORN, "#ccbb44"),
];
const PANELS: [(Measure, &str); 2] = [
    (Measure::PodsPerSecond, "Pods bound per second"),
    (Measure::ProcessorMsPerPod, "CPU per pod, ms (less is better)"),
];

/// In pixels.
const LINE: usize = 16;
const NAMES: usize = 230;
const PANEL: usize = 300;
const LONGEST_BAR: f64 = 240.0;

/// A line for each workload and contender that has a rate. `None` if none has.
pub(super) fn svg(figures: &Figures) -> Option<String> {
    let lines = Case::value_variants().iter().map(|it| it.name()).map(|case| {
        let ran =
            |(by, _): &(&str, &str)| figures.median(case, by, Measure::PodsPerSecond).is_some();
        (case, Vec::from_iter(COLOURS.into_iter().filter(ran)))
    });
    let lines = Vec::from_iter(lines);
    let panels = PANELS.into_iter().zip((NAMES..).step_by(PANEL));
    let greatest = |measure| {
        let medians = |(case, _): &(&'static str, _)| {
            COLOURS.map(|(by, _)| figures.median(case, by, measure))
        };
        lines.iter().flat_map(medians).flatten().reduce(f64::max)
    };
    greatest(Measure::PodsPerSecond)?;

    let mut y = LINE / 2;
    let mut shapes = String::from_iter(panels.clone().map(|((_, title), x)| heading(x, y, title)));
    for (case, contenders) in lines.iter().filter(|(_, contenders)| !contenders.is_empty()) {
        y += LINE / 2;
        shapes += &heading(LINE / 2, y + LINE, case);
        for (by, colour) in contenders {
            y += LINE;
            shapes += &text(NAMES / 2 + LINE / 2, y, by);
            for ((measure, _), x) in panels.clone() {
                let Some(value) = figures.median(case, by, measure) else { continue };
                let width = LONGEST_BAR * value / greatest(measure)?;
                shapes += &bar(x, y, width.round() as usize, colour, value);
            }
        }
    }
    let (width, height) = (NAMES + PANELS.len() * PANEL, y + 2 * LINE);
    Some(format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n"
    ))
}

fn bar(x: usize, y: usize, width: usize, colour: &str, value: f64) -> String {
    let height = LINE - 2;
    format!("<rect x='{x}' y='{y}' width='{width}' height='{height}' fill='{colour}'/>\n")
        + &text(x + width + 4, y, &rounded(value))
}

fn heading(x: usize, y: usize, words: &str) -> String {
    text(x, y, &format!("<tspan font-weight='bold'>{words}</tspan>"))
}

/// `y` is its top.
fn text(x: usize, y: usize, markup: &str) -> String {
    format!("<text x='{x}' y='{}'>{markup}</text>\n", y + LINE - 5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_in_proportion_and_only_for_what_ran() {
        let mut figures = Figures::default();
        assert_eq!(svg(&figures), None);
        figures.record("plain", LIMIT, &[(Measure::PodsPerSecond, 1000.0)]);
        figures.record("gangs", ALICORN, &[(Measure::PodsPerSecond, 250.0)]);
        let chart = svg(&figures).unwrap();
        assert!(chart.contains("width='240' height='14' fill='#bbbbbb'"), "{chart}");
        assert!(chart.contains("width='60' height='14' fill='#aa3377'"), "{chart}");
        assert!(!chart.contains(KUBE_SCHEDULER) && !chart.contains("zone spread"), "{chart}");
    }
}
