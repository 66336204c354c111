//! `cargo lab test`

use std::fs;
use std::process::ExitCode;

use alicorn_lab::find_program;
use anyhow::{Context, Result};

use crate::cargo;

/// The simulation needs an optimised core. Core's own tests would take far longer to optimise than to run.
const UNOPTIMISED: &str = "--config=profile.test.package.alicorn-core.opt-level=0";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The engine for each end-to-end test whose needs it meets. `si-only` is `grpc` without alicorn.v1
    #[arg(long, env = "ALICORN_ENGINE", default_value = "built-in", value_parser = ["built-in", "grpc", "si-only"])]
    engine: String,
    /// Passed to the test programs: a part of a test's name, `--nocapture`, ...
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    // If these cannot be had, say so once now, not once for each test after a long build.
    for program in [
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "grpcurl",
        "helm",
        "prometheus",
        "runc",
        "umoci",
    ] {
        find_program(program)?;
    }
    // Every run selects the whole workspace, so that all of them share one build of the dependencies.
    let [mut libraries, mut documentation, mut others] = ["test"; 3].map(cargo::workspace);
    libraries.args([UNOPTIMISED, "--lib", "--exclude=alicorn-fuzz", "--exclude=alicorn-proptests"]);
    for entry in fs::read_dir(cargo::root().join("core/tests"))? {
        libraries.arg("--test").arg(entry?.path().file_stem().unwrap_or_default());
    }
    documentation.arg("--doc");
    others.args(["--exclude=alicorn-core", "--bins", "--test=*"]);

    let mut have_passed = true;
    for mut tests in [libraries, others, documentation] {
        tests.args(["--no-fail-fast", "--", "--include-ignored"]).args(&options.arguments);
        tests.env("ALICORN_ENGINE", &options.engine);
        have_passed &= tests.status().context("cannot start cargo")?.success();
    }
    Ok(if have_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
