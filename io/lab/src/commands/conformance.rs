//! `cargo lab conformance`

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many clusters to generate. Each gives 1,800 verdicts
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u64).range(1..))]
    clusters: u64,
    /// The first cluster's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// The comparison needs Alicorn's core, which the lab does not link. So it is a test, and this runs it at length.
pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let mut test = cargo::workspace("test");
    test.args(["--test", "e2e", "--", "--ignored", "--nocapture", "conformance::"]);
    test.env("ALICORN_CLUSTERS", options.clusters.to_string());
    test.env("ALICORN_SEED", options.seed.to_string());
    let status = test.status().context("cannot start cargo")?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
