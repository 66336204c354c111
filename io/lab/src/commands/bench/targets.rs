//! The ratios that Alicorn aims for. Each is taken within one run, and only if that measured both sides.

use alicorn_lab::{Pattern, Shape};
use serde::Serialize;

use self::Bound::{AtLeast, AtMost};
use super::contender::{ALICORN, BASELINE, KUBE_SCHEDULER, LIMIT, YUNIKORN};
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
            Ratio { name: name.into(), value, target, holds }
        }));
    };
    let ours = |case: &str, measure| figures.median(case, ALICORN, measure);
    let kube = |case: &str, measure| figures.median(case, KUBE_SCHEDULER, measure);
    let rate = |case: &str, contender| figures.median(case, contender, PodsPerSecond);

    for case in Pattern::ALL.into_iter().filter(|it| *it != Pattern::Gangs).map(Pattern::name) {
        let (own, limit) = (rate(case, ALICORN), rate(case, LIMIT));
        let peers = [KUBE_SCHEDULER, YUNIKORN].into_iter().filter_map(|peer| rate(case, peer));
        let peer = peers.reduce(f64::max);
        // Where the limit leaves no room to double the peer's rate, coming closer to the limit will do.
        let doubles_peer = own.zip(peer).is_some_and(|(own, peer)| own >= 2.0 * peer);
        let share = AtLeast(if doubles_peer { 0.8 } else { 0.9 });
        add(&format!("{case}: rate to the limit's"), own, limit, share);
        let (own, theirs) = (ours(case, ProcessorMsPerPod), kube(case, ProcessorMsPerPod));
        add(&format!("{case}: CPU to kube-scheduler's"), own, theirs, AtMost(0.125));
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
    for (name, measure, most) in [("memory", PeakMib, 0.25), ("time", SecondsToFirstBind, 1.0)] {
        let name = format!("restart: {name} to kube-scheduler's");
        add(&name, ours(RESTART, measure), kube(RESTART, measure), AtMost(most));
    }
    for pattern in Pattern::ALL {
        let (case, least) = (step::case(pattern), if pattern == Pattern::Plain { 50 } else { 20 });
        let (own, limit) = (rate(&case, ALICORN), rate(pattern.name(), LIMIT));
        add(&format!("{case}: rate to the limit's"), own, limit, AtLeast(least.into()));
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
    ratios
}

pub(super) fn table(ratios: &[Ratio]) -> String {
    let cells = |Ratio { name, value, target, holds }: &Ratio| {
        let target = match target {
            AtLeast(least) => format!("≥ {least}"),
            AtMost(most) => format!("≤ {most}"),
        };
        vec![name.clone(), rounded(*value), target, if *holds { "yes" } else { "**no**" }.into()]
    };
    markdown(&["Ratio", "Measured", "Target", "Holds"], ratios.iter().map(cells))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_needs_more_of_the_limit_unless_it_doubles_the_faster_peer() {
        for (yunikorn, expected) in [(400.0, "0.850 | ≥ 0.8 | yes"), (500.0, "≥ 0.9 | **no**")]
        {
            let mut figures = Figures::default();
            let rates =
                [(ALICORN, 850.0), (LIMIT, 1000.0), (KUBE_SCHEDULER, 300.0), (YUNIKORN, yunikorn)];
            for (contender, rate) in rates {
                figures.record("plain", contender, &[(PodsPerSecond, rate)]);
            }
            let table = table(&judge(&figures));
            assert!(table.contains(expected) && table.lines().count() == 3, "{table}");
        }
    }
}
