//! `step` alone. Each measurement is a process of its own, built from `io/examples/time_step.rs`.

use std::path::Path;
use std::process::{Command, Stdio};

use alicorn_lab::{Pattern, Workload};
use anyhow::{Result, ensure};
use serde::Deserialize;

use super::contender::ALICORN;
use super::figures::Figures;
use super::figures::Measure::{BytesPerPod, PodsPerSecond};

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
    programs: &Path,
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
        let Cost { seconds, mib } = time(programs, workload)?;
        let pods = workload.pods as f64;
        let sample = [(PodsPerSecond, pods / seconds), (BytesPerPod, mib * 1_048_576.0 / pods)];
        out.record(&case, ALICORN, &sample);
    }
    Ok(())
}

#[derive(Deserialize)]
struct Cost {
    seconds: f64,
    mib: f64,
}

fn time(programs: &Path, workload: Workload) -> Result<Cost> {
    let mut timer = Command::new(programs.join("examples/time_step"));
    let output = timer.arg(serde_json::to_string(&workload)?).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{workload:?} was not scheduled");
    Ok(serde_json::from_slice(&output.stdout)?)
}
