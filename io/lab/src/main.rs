//! `cargo lab`: the project's chores, each of which does its own set-up.

mod cargo;
mod commands;

use std::process::ExitCode;

use clap::Parser;

/// Runs Alicorn against a real Kubernetes control plane on this machine.
#[derive(Parser)]
#[command(name = "cargo lab", bin_name = "cargo lab")]
enum Command {
    /// Measure Alicorn against kube-scheduler and against what the API server can take
    Bench(commands::bench::Options),
    /// Run generated histories until they add up to a number of steps, going on where the last run stopped
    Campaign(commands::campaign::Options),
    /// Run real Spark and the real KubeRay operator against Alicorn, with the manual's recipes
    Clients(commands::clients::Options),
    /// Schedule an example workload, and show where each pod went and why any waits
    Demo(commands::demo::Options),
    /// Build a release archive: a static program, the chart, the Containerfile and the manual
    Dist(commands::dist::Options),
    /// Compare how fast a backlog drains over gRPC and with the built-in engine
    Engines(commands::engines::Options),
    /// Fuzz the simulated cluster and the parsers, and keep what fails as a regression
    Fuzz(commands::fuzz::Options),
    /// Build the image as an OCI archive, with no container daemon
    Image(commands::dist::Options),
    /// Install from the release archive, the image and a git URL, outside the checkout, and see each bind a pod
    Install(commands::install::Options),
    /// Put known faults back into a copy of the source, and show that generated histories catch each
    Mutants(commands::mutants::Options),
    /// Measure how many of the GPUs are allocated when a trace has asked for all of them
    Packing(commands::packing::Options),
    /// Run every test, end-to-end tests included
    Test(commands::test::Options),
    /// Compare the nodes that Alicorn and kube-scheduler find for generated pods, and how they rank them
    Conformance(commands::conformance::Options),
}

fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Bench(options) => commands::bench::run(&options),
        Command::Campaign(options) => commands::campaign::run(&options),
        Command::Clients(options) => commands::clients::run(&options),
        Command::Demo(options) => commands::demo::run(&options),
        Command::Dist(options) => commands::dist::run(&options),
        Command::Engines(options) => commands::engines::run(&options),
        Command::Fuzz(options) => commands::fuzz::run(&options),
        Command::Image(options) => commands::image::run(&options),
        Command::Install(options) => commands::install::run(&options),
        Command::Mutants(options) => commands::mutants::run(&options),
        Command::Packing(options) => commands::packing::run(&options),
        Command::Test(options) => commands::test::run(&options),
        Command::Conformance(options) => commands::conformance::run(&options),
    }
}
