//! The ratios that Alicorn aims for. Each is taken within one run, and only if that measured both sides.

use std::collections::BTreeMap;

use alicorn_lab::{Pattern, Shape};
use clap::ValueEnum;
use serde::Serialize;

use self::Bound::{AtLeast, AtMost};
use super::case::Case;
use super::contender::{ALICORN, BASELINE, KUBE_SCHEDULER, KUEUE, LIMIT, YUNIKORN};
use super::figures::Measure::*;
use super::figures::{Figures, markdown, rounded};
use super::runs::{BACKLOG, DEVICES, EARLY_CHURN, LATE_CHURN, NO_BACKLOG, RESTART};
use super::step;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Serialize)]
pub(super) struct Ratio {
    name: String,
    value: f64,
    /// The standard error, of a rate to the limit's.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<f64>,
    target: Bound,
    holds: bool,
}

pub(super) fn judge(figures: &Figures) -> Vec<Ratio> {
    let mut ratios = Vec::new();
    let mut add = |name: &str, part: Option<f64>, whole: Option<f64>, target| {
        ratios.extend(part.zip(whole).map(|(part, whole)| {
            let value = part / whole;
            let holds = match target {
                AtLeast(least) => value >= least,
                AtMost(most) => value <= most,
            };
            Ratio { name: name.into(), value, error: None, target, holds }
        }));
    };
    let ours = |case: &str, measure| figures.median(case, ALICORN, measure);
    let kube = |case: &str, measure| figures.median(case, KUBE_SCHEDULER, measure);
    let rate = |case: &str, contender| figures.median(case, contender, PodsPerSecond);

    let mut errors = BTreeMap::new();
    for it in Case::value_variants() {
        let (case, sides) = (it.name(), [ALICORN, LIMIT]);
        let name = format!("{case}: rate to the limit's");
        let [own, limit] = sides.map(|by| figures.geometric_mean(&[case], by, PodsPerSecond));
        add(&name, own, limit, AtLeast(0.9));
        let [one, other] = sides.map(|by| figures.relative_error(case, by, PodsPerSecond));
        errors.extend(one.zip(other).map(|(one, other)| (name, one.hypot(other))));
        let most = AtMost(if *it == Case::Gangs { 0.25 } else { 0.08 });
        add(
            &format!("{case}: CPU to kube-scheduler's"),
            ours(case, ProcessorMsPerPod),
            kube(case, ProcessorMsPerPod),
            most,
        );
        if it.is_gang_without_placeholders() {
            let peers =
                [KUBE_SCHEDULER, KUEUE, YUNIKORN].into_iter().filter_map(|peer| rate(case, peer));
            add(
                &format!("{case}: rate to the fastest peer's"),
                own,
                peers.reduce(f64::max),
                AtLeast(3.0),
            );
        }
        if it.pattern() == Pattern::Gangs {
            let [gang, plain] = [case, Case::Plain.name()].map(|it| ours(it, SecondsToFirstBind));
            add(&format!("{case}: first bind to a plain pod's"), gang, plain, AtMost(3.0));
        }
    }
    let [own, theirs] = [ALICORN, KUBE_SCHEDULER].map(|it| rate(DEVICES, it));
    add("devices: rate to kube-scheduler's", own, theirs, AtLeast(3.0));
    let all = Pattern::ALL.map(Pattern::name);
    let each = all.iter().map(|case| (*case, std::slice::from_ref(case)));
    for (name, cases) in each.chain([("all workloads", all.as_slice())]) {
        let [own, theirs] =
            [ALICORN, BASELINE].map(|it| figures.geometric_mean(cases, it, PodsPerSecond));
        add(&format!("{name}: rate to the baseline's"), own, theirs, AtLeast(0.9));
    }
    for (name, measure, most) in [("memory", PeakMib, 0.14), ("time", SecondsToFirstBind, 0.5)] {
        let name = format!("restart: {name} to kube-scheduler's");
        add(&name, ours(RESTART, measure), kube(RESTART, measure), AtMost(most));
    }
    for pattern in Pattern::ALL {
        let (case, least) = (step::case(pattern), if pattern == Pattern::Plain { 50 } else { 20 });
        let (own, limit) = (rate(&case, ALICORN), rate(pattern.name(), LIMIT));
        add(&format!("{case}: rate to the limit's"), own, limit, AtLeast(least.into()));
        let least = AtLeast(if pattern == Pattern::Gangs { 4.0 } else { 2.0 });
        add(&format!("{case}: rate to the baseline's"), own, rate(&case, BASELINE), least);
    }
    for (case, _) in step::GROWTHS {
        let (base, grown) = (rate(step::BASE, ALICORN), rate(case, ALICORN));
        add(&format!("{case}: cost per pod to the base's"), base, grown, AtMost(2.0));
    }
    for shape in Shape::ALL {
        let [base, grown] =
            step::SCALES.map(|scale| ours(&step::shape_case(shape, scale), StepsMs));
        add(&format!("{}: cost of ten times as much", shape.name), grown, base, AtMost(15.0));
        let longest = ours(&step::shape_case(shape, step::LARGEST), LongestStepMs);
        add(&format!("{}: longest step to 50 ms", shape.name), longest, Some(50.0), AtMost(1.0));
    }
    let [grown, base] = [step::TEN_TIMES_THE_PODS, step::BASE].map(|it| ours(it, BytesPerPod));
    add("step, 10 × pods: memory per pod to the base's", grown, base, AtMost(1.0));
    add("backlog: idle share of a core", ours(BACKLOG, IdlePercent), Some(100.0), AtMost(0.01));
    let [behind, alone] = [BACKLOG, NO_BACKLOG].map(|case| ours(case, MsToBind));
    add("backlog: time to bind, to that with none", behind, alone, AtMost(2.0));
    let [late, early] = [LATE_CHURN, EARLY_CHURN].map(|case| ours(case, ResidentMib));
    add("endurance: memory in the last quarter to the second", late, early, AtMost(1.1));
    for ratio in &mut ratios {
        ratio.error = errors.get(&ratio.name).map(|share| share * ratio.value);
    }
    ratios
}

pub(super) fn table(ratios: &[Ratio]) -> String {
    let cells = |Ratio { name, value, error, target, holds }: &Ratio| {
        let target = match target {
            AtLeast(least) => format!("≥ {least}"),
            AtMost(most) => format!("≤ {most}"),
        };
        let error = error.map(|it| format!(" ± {it:.2}")).unwrap_or_default();
        vec![
            name.clone(),
            rounded(*value) + &error,
            target,
            if *holds { "yes" } else { "**no**" }.into(),
        ]
    };
    markdown(&["Ratio", "Measured", "Target", "Holds"], ratios.iter().map(cells))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_held_against_the_limit_with_its_error_and_a_gang_against_the_faster_peer() {
        let mut figures = Figures::default();
        let rates = [
            (ALICORN, 800.0),
            (ALICORN, 1250.0),
            (LIMIT, 1250.0),
            (LIMIT, 1250.0),
            (KUBE_SCHEDULER, 200.0),
            (YUNIKORN, 250.0),
        ];
        for (contender, rate) in rates {
            figures.record("PodGroups", contender, &[(PodsPerSecond, rate)]);
        }
        assert_eq!(
            Vec::from_iter(table(&judge(&figures)).lines().skip(2)),
            [
                "| PodGroups: rate to the limit's | 0.800 ± 0.18 | ≥ 0.9 | **no** |",
                "| PodGroups: rate to the fastest peer's | 4.00 | ≥ 3 | yes |",
            ]
        );
    }
}
