//! `cargo lab clients`

use std::process::ExitCode;

use alicorn_lab::Client;
use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The clients to run. All of them by default
    clients: Vec<Client>,
    /// The cargo profile with which to build Alicorn
    #[arg(long, default_value = "dev")]
    profile: String,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let program = cargo::build_alicorn(&options.profile, &[])?;
    let all = Client::value_variants();
    for client in if options.clients.is_empty() { all } else { &options.clients } {
        let outcome = client.run(&program).with_context(|| format!("{client:?} failed"))?;
        println!("{client:?}: {outcome}");
    }
    Ok(ExitCode::SUCCESS)
}
