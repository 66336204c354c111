//! The `alicorn` command: watches in, effects out. Every scheduling rule lives in `alicorn-core`.

// The core's enums will grow. A variant that is not handled here must fail the lints, not vanish into a `_`.
#![deny(clippy::wildcard_enum_match_arm)]

mod admission;
mod answers;
mod cli;
mod client;
mod cluster;
mod daemon;
mod grpc;
mod listener;
mod live_metrics;
mod logging;
mod recording;
mod tls;
mod web;

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use alicorn_simulate::{exit_code, simulate, validate};
use clap::Parser;

use crate::cli::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    tls::install();
    match Command::parse() {
        Command::Run(it) => logging::around(it.log_format, || daemon::run(it.options)),
        Command::Engine(it) => {
            logging::around(it.log_format, || daemon::on_runtime(grpc::serve_engine(it.options)))
        }
        Command::Admission(it) => {
            logging::around(it.log_format, || daemon::on_runtime(admission::serve(it.options)))
        }
        Command::Simulate(options) => exit_code(simulate(&options)),
        Command::Validate(options) => exit_code(validate(&options)),
        Command::Explain(options) => exit_code(client::explain(options)),
        Command::Top(options) => exit_code(client::top(options)),
        Command::Replay(options) => exit_code(recording::replay(options)),
    }
}

/// Ignores poisoning: no lock here guards data that a panic could leave half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
