//! `cargo lab bench`

mod case;
mod chart;
mod contender;
mod figures;
mod kueue;
mod limit;
mod runs;
mod step;
mod targets;

use std::env::consts::ARCH;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use alicorn_lab::{Pattern, Workload};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use procfs::{CpuInfo, Current, Meminfo};
use serde_json::json;

use self::case::{Backlog, Case};
use self::contender::Contender;
use self::figures::Figures;
use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What to measure; by default, all
    #[arg(value_enum)]
    suites: Vec<Suite>,
    /// Which workloads `drain` and `step` run; by default, all
    #[arg(long, value_enum, value_delimiter = ',')]
    workloads: Vec<Case>,
    /// How often to take each measurement
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// In how many of those rounds `drain` runs the other schedulers, which take the longest; by default, in all
    #[arg(long, value_name = "ROUNDS")]
    peer_rounds: Option<usize>,
    /// Use tiny clusters and an unoptimised build, only to show that the benchmark works
    #[arg(long)]
    tiny: bool,
    /// Also run this build of Apache YuniKorn's shim. It listens on every address, so this needs a network with only loopback
    #[arg(long, value_name = "PATH")]
    yunikorn: Option<PathBuf>,
    /// Also run Kueue on the PodGroups and the many queues. The folder has its source, and its program in bin/manager
    #[arg(long, value_name = "FOLDER", conflicts_with = "baseline")]
    kueue: Option<PathBuf>,
    /// Compare with this other build of `alicorn`, in place of kube-scheduler and the limit
    #[arg(long, value_name = "PATH", conflicts_with = "yunikorn")]
    baseline: Option<PathBuf>,
    /// In `step`, also time this other build of the example `time_step`
    #[arg(long, value_name = "PATH")]
    step_baseline: Option<PathBuf>,
    /// Where to write every sample and ratio. The chart goes beside it, as an SVG file
    #[arg(long, value_name = "FILE", default_value = "target/bench.json")]
    json: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// A backlog of each workload
    Drain,
    /// A backlog of pods with a ResourceClaim each
    Devices,
    /// Pods that come and go behind others that cannot fit
    Churn,
    /// A start, and a failover, on a large cluster that is full of running pods
    Restart,
    /// Alicorn with very many pods that cannot fit
    Backlog,
    /// Alicorn's memory while very many pods come and go
    Endurance,
    /// The step function alone, and how its cost grows
    Step,
    /// The step function on clusters that are made to be costly, and on ten times each
    Growth,
    /// The longest step on each of those, at 5,000 nodes or 150,000 pods
    Longest,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let profile = if options.tiny { "test" } else { "release" };
    let program = cargo::build_alicorn(profile, &["--bin=alicorn-lab", "--example=time_step"])?;
    let programs = program.parent().context("no target directory")?;
    if cfg!(debug_assertions) && !options.tiny {
        // An unoptimised client would lower the limit, and take processor time from every contender.
        let mut optimised = std::process::Command::new(programs.join("alicorn-lab"));
        let status = optimised.args(env::args_os().skip(1)).status()?;
        return Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let timer = programs.join("examples/time_step");
    let alicorn = Contender::Alicorn(program.clone());
    let peer = options.baseline.clone().map_or(Contender::KubeScheduler, Contender::Baseline);
    let mut schedulers = vec![alicorn.clone(), peer];
    if let Some(path) = &options.yunikorn {
        ensure!(
            procfs::net::dev_status()?.keys().all(|interface| interface == "lo"),
            "YuniKorn opens port 9080 on every address; run this in a network namespace of its own, as docs/performance.md shows"
        );
        schedulers.push(Contender::YuniKorn(path.clone()));
    }
    let sized = |pattern, nodes: usize, pods: usize| match options.tiny {
        true => Workload::new(pattern, 20, 40),
        false => Workload::new(pattern, nodes, pods),
    };
    let rounds = options.rounds as usize;
    let turns = vec![schedulers.clone(); rounds].concat();

    let cases =
        if options.workloads.is_empty() { Case::value_variants() } else { &options.workloads };

    let (mut figures, machine) = (Figures::default(), machine()?);
    let suites = if options.suites.is_empty() { Suite::value_variants() } else { &options.suites };
    for suite in suites {
        let first = figures.len();
        match suite {
            Suite::Drain => {
                let limit = options.baseline.is_none().then_some(Contender::Limit);
                let mut contenders = [&schedulers[..], limit.as_slice()].concat();
                contenders.extend(options.kueue.clone().map(Contender::Kueue));
                // Round by round, and back and forth, so that a drift in the machine's speed favours no contender.
                for round in 0..rounds {
                    if options.peer_rounds == Some(round) {
                        contenders.retain(|it| {
                            matches!(
                                it,
                                Contender::Alicorn(_) | Contender::Baseline(_) | Contender::Limit
                            )
                        });
                    }
                    for case in cases {
                        let backlog = Backlog::new(*case, sized(case.pattern(), 1000, 5000));
                        // It sees every kind of gang as the same pod group.
                        let is_for_kueue = matches!(case, Case::PodGroups | Case::Queues);
                        let mut turns = contenders
                            .iter()
                            .filter(|it| is_for_kueue || !matches!(it, Contender::Kueue(_)));
                        turns.try_for_each(|it| runs::drain(backlog, it, &mut figures))?;
                    }
                    contenders.reverse();
                    save(&figures, &machine, &options.json)?;
                }
            }
            Suite::Devices => {
                // The other peers do not allocate devices.
                let can_allocate = |it: &&Contender| {
                    matches!(it, Contender::Alicorn(_) | Contender::KubeScheduler)
                };
                for contender in turns.iter().filter(can_allocate) {
                    runs::drain_claims(sized(Pattern::Plain, 250, 2000), contender, &mut figures)?;
                }
            }
            Suite::Churn => {
                for contender in &turns {
                    runs::churn(sized(Pattern::Plain, 1000, 5000), contender, &mut figures)?;
                }
            }
            Suite::Restart => {
                runs::restart(sized(Pattern::Plain, 5000, 50_000), &turns, &mut figures)?;
            }
            Suite::Backlog => {
                runs::backlog(sized(Pattern::Plain, 1000, 50_000), &alicorn, &mut figures)?;
            }
            Suite::Endurance => {
                runs::endurance(sized(Pattern::Plain, 1000, 200_000), &alicorn, &mut figures)?;
            }
            Suite::Growth => {
                let scales = if options.tiny { &step::SCALES[..1] } else { &step::SCALES };
                (0..rounds).try_for_each(|_| step::measure_growth(&timer, scales, &mut figures))?;
            }
            Suite::Longest => {
                let scales = if options.tiny { &[][..] } else { &[step::LARGEST] };
                step::measure_growth(&timer, scales, &mut figures)?;
            }
            Suite::Step => {
                let patterns = Pattern::ALL
                    .into_iter()
                    .filter(|it| cases.iter().any(|case| case.pattern() == *it));
                let workloads = Vec::from_iter(patterns.map(|it| sized(it, 5000, 150_000)));
                let base = sized(Pattern::Queues, 500, 15_000);
                for _ in 0..rounds {
                    step::measure(
                        &timer,
                        options.step_baseline.as_deref(),
                        &workloads,
                        base,
                        &mut figures,
                    )?;
                }
            }
        }
        writeln!(stdout(), "\n{}", figures.table(first))?;
        // Also after each round of a drain, so that a later failure loses little.
        save(&figures, &machine, &options.json)?;
    }
    writeln!(stdout(), "{}\nOn {machine}.", targets::table(&targets::judge(&figures)))?;
    Ok(ExitCode::SUCCESS)
}

fn save(figures: &Figures, machine: &str, json: &Path) -> Result<()> {
    let report = json!({"machine": machine, "figures": figures, "ratios": targets::judge(figures)});
    write(json, &format!("{report:#}\n"))?;
    chart::svg(figures).map_or(Ok(()), |chart| write(&json.with_extension("svg"), &chart))
}

fn machine() -> Result<String> {
    let (processors, gib) = (CpuInfo::current()?, Meminfo::current()?.mem_total >> 30);
    let (cores, model) = (processors.num_cores(), processors.model_name(0).unwrap_or(ARCH));
    Ok(format!("{cores} cores of {model} with {gib} GiB"))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
