//! `cargo lab test`

use std::process::ExitCode;

use alicorn_lab::find_program;
use anyhow::{Context, Result};

use crate::cargo;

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
    for program in ["etcd", "kube-apiserver", "kube-controller-manager", "grpcurl", "helm"] {
        find_program(program)?;
    }
    let mut core = cargo::command("test");
    // The simulation needs an optimised core. Its own tests would take far longer to optimise than to run.
    core.args(["--package=alicorn-core", "--config=profile.dev.package.alicorn-core.opt-level=0"]);
    let mut others = cargo::workspace("test");
    others.arg("--exclude=alicorn-core");

    let mut have_passed = true;
    for mut tests in [core, others] {
        tests.args(["--no-fail-fast", "--", "--include-ignored"]).args(&options.arguments);
        tests.env("ALICORN_ENGINE", &options.engine);
        have_passed &= tests.status().context("cannot start cargo")?.success();
    }
    Ok(if have_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
