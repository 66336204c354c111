//! `alicorn simulate`: the real scheduler, in a cluster that exists only in memory and never fails.
//!
//! [`input`] reads the files. [`workloads`], [`webhook`] and [`defaults`] do what controllers and the API server would
//! do to them. [`cluster`] runs the scheduler on the result, and [`report`] and [`text`] say how things stand at the end.

mod claims;
mod cluster;
mod daemon_sets;
mod defaults;
mod input;
mod report;
mod storage;
mod store;
mod text;
mod webhook;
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
use self::webhook::WebhookOptions;
use crate::documents::read_file;
use crate::findings::{self, Findings, counted};
use crate::scheduler_maps::{self, USUAL_NAMESPACE};
use crate::{SchedulerNames, validate};

/// Schedule manifests or a dump of a cluster, with no cluster
#[derive(Parser)]
pub struct SimulateOptions {
    /// Manifests, Helm values, or what `kubectl get -o yaml` or `-o json` printed; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Queues or settings, in any form that `alicorn validate` takes, in place of those among the FILEs
    #[arg(long, value_name = "FILE")]
    queues: Option<PathBuf>,

    /// The scheduler's namespace [default: the only one that has its ConfigMaps, or else yunikorn]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,

    #[command(flatten)]
    scheduler_names: SchedulerNames,

    #[command(flatten)]
    webhook: WebhookOptions,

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

pub fn simulate(options: &SimulateOptions) -> Result<()> {
    let paths = options.files.iter().chain(&options.queues);
    ensure!(paths.filter(|path| *path == "-").count() <= 1, "standard input can be read only once");
    let load = |path| validate::load(path, options.namespace.as_deref());
    let (overrides, _) = options.queues.as_deref().map(load).transpose()?.unwrap_or_default();

    let (mut input, mut findings) = (Input::default(), Findings::default());
    for path in &options.files {
        let (name, text) = read_file(path)?;
        input.read(&name, &text, &mut findings);
    }
    if input.is_empty() && findings.faults.is_empty() {
        bail!("the input holds no object");
    }
    let namespace = match &options.namespace {
        Some(given) => given.clone(),
        None => infer_namespace(&input, &mut findings)?,
    };
    let maps = scheduler_maps::read(input.maps, &namespace, &mut findings);
    findings.warnings.extend(scheduler_maps::check_keys(&Vec::from_iter(&maps)).warnings);
    let maps = Vec::from_iter(overrides.maps.iter().chain(&maps));
    let webhook = options.webhook.start(&maps, &namespace, &input.objects, &mut findings);
    let store = ObjectStore::new(
        input.objects,
        &maps,
        overrides.queues,
        webhook,
        &options.scheduler_names,
        &mut findings,
    );
    findings::print("warning", findings.warnings)?;
    if let count @ 1.. = findings.faults.len() {
        findings::print("error", findings.faults)?;
        bail!("the input cannot be simulated: {}", counted(count, "fault"));
    }

    let mut cluster = Cluster::start(store);
    cluster.run_for(Duration::from_secs(options.seconds))?;
    let report = Report::new(&cluster, input.skipped);
    findings::print("warning", cluster.warnings)?;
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

/// Where the scheduler runs, if no flag says so.
fn infer_namespace(input: &Input, findings: &mut Findings) -> Result<String> {
    let namespace = scheduler_maps::infer_namespace(&input.maps).map_err(anyhow::Error::msg)?;
    if namespace != USUAL_NAMESPACE {
        let warning =
            format!("the ConfigMaps in namespace {namespace} are taken for the scheduler's");
        findings.warnings.push(warning + " (see --namespace)");
    }
    Ok(namespace)
}
