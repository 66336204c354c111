//! `step` alone. Each measurement is a process of its own, built from `io/examples/time_step`.

use std::path::Path;
use std::process::{Command, Stdio};

use alicorn_lab::{Pattern, Shape, Workload};
use anyhow::{Result, ensure};
use serde::Deserialize;

use super::contender::{ALICORN, BASELINE};
use super::figures::Figures;
use super::figures::Measure::{BytesPerPod, LongestStepMs, PodsPerSecond, StepsMs};

type Dimension = fn(&mut Workload) -> &mut usize;

pub(super) const BASE: &str = "step, base";
pub(super) const TEN_TIMES_THE_PODS: &str = "step, 10 × pods";
pub(super) const GROWTHS: [(&str, Dimension); 4] = [
    ("step, 10 × nodes", |it| &mut it.nodes),
    (TEN_TIMES_THE_PODS, |it| &mut it.pods),
    ("step, 10 × applications", |it| &mut it.applications),
    ("step, 10 × queues", |it| &mut it.queues),
];

pub(super) fn case(pattern: Pattern) -> String {
    format!("step, {}", pattern.name())
}

pub(super) fn measure(
    program: &Path,
    baseline: Option<&Path>,
    workloads: &[Workload],
    base: Workload,
    out: &mut Figures,
) -> Result<()> {
    // So that each of ten times as many queues still has an application.
    let base = Workload { queues: base.queues / 2, ..base };
    let grown = GROWTHS.map(|(case, dimension)| {
        let mut grown = base;
        *dimension(&mut grown) *= 10;
        (case.to_owned(), grown)
    });
    let named = workloads.iter().map(|workload| (case(workload.pattern), *workload));
    for (case, workload) in named.chain([(BASE.into(), base)]).chain(grown) {
        let (argument, pods) = (serde_json::to_string(&workload)?, workload.pods as f64);
        let Cost { seconds, longest, mib } = time(program, &[&argument])?;
        let sample = [
            (PodsPerSecond, pods / seconds),
            (BytesPerPod, mib * 1_048_576.0 / pods),
            (LongestStepMs, longest * 1e3),
        ];
        out.record(&case, ALICORN, &sample);
        if let Some(baseline) = baseline.filter(|_| workloads.contains(&workload)) {
            let Cost { seconds, .. } = time(baseline, &[&argument])?;
            out.record(&case, BASELINE, &[(PodsPerSecond, pods / seconds)]);
        }
    }
    Ok(())
}

/// Of a [`Shape`].
pub(super) const SCALES: [&str; 2] = ["1", "10"];
pub(super) const LARGEST: &str = "largest";

pub(super) fn shape_case(shape: &Shape, scale: &str) -> String {
    format!("{}, × {scale}", shape.name)
}

pub(super) fn measure_growth(program: &Path, scales: &[&str], out: &mut Figures) -> Result<()> {
    for shape in Shape::ALL {
        for scale in scales {
            let Cost { seconds, longest, .. } = time(program, &[shape.name, scale])?;
            let sample = [(StepsMs, seconds * 1e3), (LongestStepMs, longest * 1e3)];
            out.record(&shape_case(shape, scale), ALICORN, &sample);
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct Cost {
    seconds: f64,
    /// An early baseline does not say.
    #[serde(default)]
    longest: f64,
    mib: f64,
}

fn time(program: &Path, arguments: &[&str]) -> Result<Cost> {
    let mut timer = Command::new(program);
    let output = timer.args(arguments).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{arguments:?} was not scheduled");
    Ok(serde_json::from_slice(&output.stdout)?)
}
