//! `alicorn simulate`: the real scheduler, in a cluster that exists only in memory and never fails.
//!
//! [`input`] reads the files. [`workloads`] and [`defaults`] do what controllers and the API server would do to them.
//! [`cluster`] runs the scheduler on the result, and [`report`] and [`text`] say how things stand at the end.

mod cluster;
mod defaults;
mod input;
mod json;
mod report;
mod storage;
mod store;
mod text;
mod workloads;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Parser, ValueEnum};

use self::cluster::Cluster;
use self::input::Input;
use self::report::Report;
use self::store::ObjectStore;
use crate::validate::{self, counted, print_findings};

const FILE_LIMIT: usize = 512 << 20;

/// Schedule manifests or a dump of a cluster, with no cluster
#[derive(Parser)]
pub struct SimulateOptions {
    /// Manifests, or what `kubectl get -o yaml` or `-o json` printed; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// A queues.yaml, or a manifest of the ConfigMap that holds one [default: YuniKorn's ConfigMaps among the FILEs]
    #[arg(long, value_name = "FILE")]
    queues: Option<PathBuf>,

    /// How much time passes in the simulated cluster
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u64).range(..=86_400))]
    seconds: u64,

    /// How to print the outcome
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What is amiss with the input. A fault stops the simulation.
#[derive(Default)]
struct Findings {
    faults: Vec<String>,
    warnings: Vec<String>,
}

pub fn simulate(options: &SimulateOptions) -> Result<()> {
    let paths = options.files.iter().chain(&options.queues);
    ensure!(paths.filter(|path| *path == "-").count() <= 1, "standard input can be read only once");
    let queues = options.queues.as_deref().map(validate::load).transpose()?;

    let (mut input, mut findings) = (Input::default(), Findings::default());
    for path in &options.files {
        let (name, text) = validate::read_file(path, FILE_LIMIT)?;
        input.read(&name, &text, &mut findings);
    }
    if input.objects.is_empty() && input.skipped.is_empty() && findings.faults.is_empty() {
        bail!("the input holds no object");
    }
    let store = ObjectStore::new(input.objects, queues, &mut findings);
    print_findings("warning", findings.warnings)?;
    if let count @ 1.. = findings.faults.len() {
        print_findings("error", findings.faults)?;
        bail!("the input cannot be simulated: {}", counted(count, "fault"));
    }

    let mut cluster = Cluster::start(store);
    cluster.run_for(Duration::from_secs(options.seconds))?;
    let report = Report::new(&cluster, input.skipped);
    print_findings("warning", cluster.warnings)?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = match options.output {
        Format::Text => text::write(&mut out, &report),
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?),
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
