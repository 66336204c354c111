//! `alicorn simulate`: the real scheduler, in a cluster that exists only in memory and never fails.
//!
//! [`input`] reads the files. [`workloads`], [`webhook`] and [`defaults`] do what controllers and the API server would
//! do to them. [`cluster`] runs the scheduler on the result, and [`report`] and [`text`] say how things stand at the end.
//! If time passes, [`timeline`] has what is yet to happen, and [`lives`] what has.

mod claims;
mod cluster;
mod daemon_sets;
mod defaults;
mod html;
mod input;
mod lives;
mod owners;
mod recorded;
mod report;
mod storage;
mod store;
mod summary;
mod text;
mod timeline;
mod times;
mod webhook;
mod workloads;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};

use self::cluster::Cluster;
use self::input::Input;
use self::recorded::Recorded;
use self::report::Report;
use self::store::ObjectStore;
use self::webhook::WebhookOptions;
use crate::documents::read_file;
use crate::findings::{self, Findings, counted};
use crate::scheduler_maps::{self, USUAL_NAMESPACE};
use crate::table::duration;
use crate::{ConfigMap, SchedulerNames, validate};

/// If no pod says when it comes or ends.
const USUAL_TIME: Duration = Duration::from_secs(300);
/// In real time.
const BETWEEN_REPORTS: Duration = Duration::from_secs(5);

/// Schedule manifests or a dump of a cluster, with no cluster
#[derive(Parser)]
pub struct SimulateOptions {
    /// Manifests, Helm values, or what `kubectl get -o yaml` or `-o json` printed; `-` is standard input
    #[arg(value_name = "FILE", required_unless_present = "recording")]
    files: Vec<PathBuf>,

    /// Take nodes, queues and pods from what `alicorn run --record` wrote, and schedule those pods anew
    #[arg(long, value_name = "FILE")]
    recording: Option<PathBuf>,

    /// Queues or settings, in any form that `alicorn validate` takes, in place of those among the FILEs
    #[arg(long, value_name = "FILE")]
    queues: Option<PathBuf>,

    /// Run a second time with these queues or settings, and show both runs side by side
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,

    /// Also write the outcome as a web page, with a timeline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// The scheduler's namespace [default: the only one that has its ConfigMaps, or else yunikorn]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,

    #[command(flatten)]
    scheduler_names: SchedulerNames,

    #[command(flatten)]
    webhook: WebhookOptions,

    /// How much time passes in the simulated cluster [default: 300, or until nothing more happens if pods come and end]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=timeline::MOST_SECONDS))]
    seconds: Option<u64>,

    /// How to print the outcome
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What every run starts from.
struct Setup {
    maps: Vec<ConfigMap>,
    namespace: String,
    recorded: Option<Recorded>,
    /// The warnings that have been printed.
    warned: BTreeSet<String>,
}

pub fn simulate(options: &SimulateOptions) -> Result<()> {
    let paths = options.files.iter().chain(&options.queues).chain(&options.compare);
    let target = options.html.as_ref().and_then(|it| it.canonicalize().ok());
    let mut inputs =
        paths.clone().chain(&options.recording).filter_map(|it| it.canonicalize().ok());
    ensure!(inputs.all(|it| Some(it) != target), "--html names an input, which it would overwrite");
    ensure!(paths.filter(|path| *path == "-").count() <= 1, "standard input can be read only once");
    let load = |path: &Option<PathBuf>| {
        let load =
            |path: &Path| validate::load(path, options.namespace.as_deref()).map(|(it, _)| it);
        path.as_deref().map(load).transpose()
    };
    let (first, second) = (load(&options.queues)?.unwrap_or_default(), load(&options.compare)?);

    let (mut input, mut findings) = (Input::default(), Findings::default());
    for path in &options.files {
        let (name, text) = read_file(path)?;
        input.read(&name, &text, &mut findings);
    }
    let read = |path: &Path| Recorded::read(path).with_context(|| path.display().to_string());
    let recorded = options.recording.as_deref().map(read).transpose()?;
    if input.is_empty() && recorded.is_none() && findings.faults.is_empty() {
        bail!("the input holds no object");
    }
    let namespace = match &options.namespace {
        Some(given) => given.clone(),
        None => infer_namespace(&input, &mut findings)?,
    };
    let maps = scheduler_maps::read(input.maps, &namespace, &mut findings);
    findings.warnings.extend(scheduler_maps::check_keys(&Vec::from_iter(&maps)).warnings);
    let mut setup = Setup { maps, namespace, recorded, warned: BTreeSet::new() };
    let name = |path: &Option<PathBuf>| {
        path.as_ref().map_or("the input".into(), |it| it.display().to_string())
    };
    let second = second.map(|it| (name(&options.compare), it, input.objects.clone()));
    let mut runs = Vec::new();
    for (name, queues, objects) in
        [(name(&options.queues), first, input.objects)].into_iter().chain(second)
    {
        let mut report = setup.run(options, queues, objects, std::mem::take(&mut findings))?;
        report.skipped.clone_from(&input.skipped);
        runs.push((name, report));
    }
    if let Some(path) = &options.html {
        let written = fs::write(path, html::page(&runs).into_string());
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = match (options.output, runs.as_slice()) {
        (Format::Text, [(_, report)]) => text::write(&mut out, report),
        (Format::Text, _) => text::compare(&mut out, &runs),
        (Format::Json, [(_, report)]) => writeln!(out, "{}", serde_json::to_string_pretty(report)?),
        (Format::Json, _) => {
            let reports = Vec::from_iter(runs.iter().map(|(_, it)| it));
            writeln!(out, "{}", serde_json::to_string_pretty(&reports)?)
        }
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

impl Setup {
    fn run(
        &mut self,
        options: &SimulateOptions,
        overrides: validate::Contents,
        objects: Vec<input::Object>,
        mut findings: Findings,
    ) -> Result<Report> {
        let maps = Vec::from_iter(overrides.maps.iter().chain(&self.maps));
        let webhook = options.webhook.start(&maps, &self.namespace, &objects, &mut findings);
        let has_queues = overrides.queues.is_some() || crate::queue_file::select(&maps).is_some();
        let recorded_queues =
            self.recorded.as_ref().and_then(|it| it.config.clone()).filter(|_| !has_queues);
        let (queues, names) = (overrides.queues.or(recorded_queues), &options.scheduler_names);
        let mut store = ObjectStore::new(objects, &maps, queues, webhook, names, &mut findings);
        self.warn(findings.warnings)?;
        if let count @ 1.. = findings.faults.len() {
            findings::print("error", findings.faults)?;
            bail!("the input cannot be simulated: {}", counted(count, "fault"));
        }
        self.recorded
            .iter()
            .for_each(|it| it.add_to(store.timeline.get_or_insert_default(), !has_queues));

        let time = options
            .seconds
            .map(Duration::from_secs)
            .or(store.timeline.is_none().then_some(USUAL_TIME));
        let start = self.recorded.as_ref().and_then(|it| it.start).unwrap_or(store.start());
        let (mut cluster, mut reported) = (Cluster::start(store, start)?, Instant::now());
        cluster.run_for(time, |cluster| {
            if cluster.store.timeline.is_some() && reported.elapsed() >= BETWEEN_REPORTS {
                reported = Instant::now();
                let (time, placed) =
                    (duration(cluster.elapsed().as_secs_f64()), cluster.placed.len());
                writeln!(
                    io::stderr(),
                    "progress: {time} simulated, {} placed",
                    counted(placed, "pod")
                )?;
            }
            Ok(())
        })?;
        let report = Report::new(&cluster, time);
        self.warn(cluster.warnings)?;
        Ok(report)
    }

    /// Leaves out what an earlier run has warned of.
    fn warn(&mut self, mut warnings: Vec<String>) -> io::Result<()> {
        warnings.retain(|it| !self.warned.contains(it));
        self.warned.extend(warnings.iter().cloned());
        findings::print("warning", warnings)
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
