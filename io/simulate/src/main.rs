//! `alicorn simulate` as a program of its own, which builds in a fraction of the time.

use std::process::ExitCode;

use alicorn_simulate::{SimulateOptions, exit_code, simulate};
use clap::Parser;

fn main() -> ExitCode {
    exit_code(simulate(&SimulateOptions::parse()))
}
