//! `cargo lab engines`

use std::io::{Write, stdout};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use alicorn_lab::{Arrivals, Burst, Daemon, EngineServer, Lab, User};
use anyhow::{Context, Result};

use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many pods to drain. There is a node for every five
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..))]
    pods: u32,
    /// How often to run each pair
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The cargo profile in which to build Alicorn
    #[arg(long, default_value = "release")]
    profile: String,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let program = cargo::build_alicorn(&options.profile, &[])?;
    let mut out = stdout();
    writeln!(out, "Pods bound per second, from Alicorn's start to the last bind")?;
    writeln!(out, "{:<24}{:>10}{:>10}{:>8}", "workload", "built in", "gRPC", "ratio")?;
    for (workload, one_node_in) in [("plain", 1), ("one node in twenty", 20)] {
        let burst = Burst { pods: options.pods as usize, one_node_in };
        let mut ratios = Vec::new();
        for round in 0..options.rounds {
            // They take turns to go first, so that a drift in the machine's speed favours neither.
            let is_remote_first = round % 2 == 1;
            let first = drain(&program, burst, is_remote_first)?;
            let second = drain(&program, burst, !is_remote_first)?;
            let (built_in, remote) =
                if is_remote_first { (second, first) } else { (first, second) };
            let ratio = remote / built_in;
            writeln!(out, "{workload:<24}{built_in:>10.0}{remote:>10.0}{ratio:>8.2}")?;
            ratios.push(ratio);
        }
        ratios.sort_by(f64::total_cmp);
        if let Some(median) = ratios.get((ratios.len() - 1) / 2) {
            writeln!(out, "{:<44}{median:>8.2}", "  median")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The rate on a fresh control plane that already holds the backlog.
fn drain(program: &Path, burst: Burst, is_remote: bool) -> Result<f64> {
    let lab = Lab::start()?;
    burst.create(lab.api())?;
    let engine = is_remote.then(|| EngineServer::start(program, &[])).transpose()?;
    let flag = engine.as_ref().map(|engine| format!("--engine=http://{}", engine.address()));
    let kubeconfig = lab.kubeconfig(User::Scheduler, &lab.url())?;
    let mut binds = Arrivals::of_binds(lab.api())?;

    let start = Instant::now();
    let alicorn = Daemon::spawn(&lab, program, &kubeconfig, flag.as_deref().as_slice())?;
    binds.wait_for(burst.pods).with_context(|| format!("Alicorn's log:\n{}", alicorn.log()))?;
    Ok(burst.pods as f64 / start.elapsed().as_secs_f64())
}
