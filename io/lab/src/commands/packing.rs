//! `cargo lab packing`

use std::io::{BufWriter, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use alicorn_lab::{devices, output_of};
use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The CSV files of Alibaba's GPU cluster trace of 2023
    folder: PathBuf,
    /// The pods are those of openb_pod_list_NAME.csv
    #[arg(long, value_name = "NAME", default_value = "multigpu50")]
    list: String,
    /// Ask for GPUs by ResourceClaim, and for shares of one as consumable capacity. Otherwise a share takes a whole GPU
    #[arg(long)]
    shares: bool,
    /// How many orders of the pods to try
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// The cargo profile in which to build Alicorn
    #[arg(long, default_value = "release")]
    profile: String,
}

/// A node or a pod.
#[derive(Deserialize)]
struct Row {
    #[serde(alias = "sn")]
    name: String,
    cpu_milli: u32,
    memory_mib: u32,
    #[serde(alias = "num_gpu")]
    gpu: u32,
    /// The thousandths that a pod wants of each of its GPUs.
    gpu_milli: Option<u32>,
}

/// Thousandths of a GPU.
const WHOLE: u32 = 1000;

#[derive(Deserialize)]
struct Report {
    pods: Vec<Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    name: String,
    node: Option<String>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let nodes = read(&options.folder.join("openb_node_list_gpu_node.csv"))?;
    let mut pods = read(&options.folder.join(format!("openb_pod_list_{}.csv", options.list)))?;
    if !options.shares {
        pods.iter_mut().for_each(|pod| pod.gpu_milli = None);
    }
    let capacity = thousandths(&nodes);
    ensure!(capacity > 0 && thousandths(&pods) > 0, "the nodes or the pods have no GPUs");
    let (program, mut sum) = (cargo::build_alicorn(&options.profile, &[])?, 0.0);
    for seed in 0..options.seeds {
        let mut asked = 0;
        let submitted = Vec::from_iter(shuffled(&pods, seed).take_while(|pod| {
            asked += thousandths([*pod]);
            asked - thousandths([*pod]) < capacity
        }));
        let allocated = allocated(&program, &nodes, &submitted, options.shares)?;
        let (percent, gpus) =
            (100.0 * allocated as f64 / capacity as f64, capacity / u64::from(WHOLE));
        writeln!(stdout(), "seed {seed}: {percent:.2}% of {gpus} GPUs are allocated")?;
        sum += percent;
    }
    writeln!(stdout(), "mean: {:.2}%", sum / f64::from(options.seeds))?;
    Ok(ExitCode::SUCCESS)
}

/// Each pod once, and then again in ever new orders, for a list that is too short to fill the cluster.
fn shuffled(pods: &[Row], seed: u32) -> impl Iterator<Item = &Row> {
    (1..).flat_map(move |round| {
        let mut pods = Vec::from_iter(pods);
        pods.sort_by_cached_key(|pod| {
            let key = format!("{seed} {}", pod.name).repeat(round);
            digest(&SHA256, key.as_bytes()).as_ref().to_vec()
        });
        pods
    })
}

fn read(path: &Path) -> Result<Vec<Row>> {
    let rows = csv::Reader::from_path(path).and_then(|it| it.into_deserialize().collect());
    rows.with_context(|| format!("cannot read {}", path.display()))
}

fn thousandths<'a>(rows: impl IntoIterator<Item = &'a Row>) -> u64 {
    rows.into_iter().map(|it| u64::from(it.gpu) * u64::from(it.gpu_milli.unwrap_or(WHOLE))).sum()
}

fn resources(Row { cpu_milli, memory_mib, gpu, .. }: &Row, shares: bool) -> Value {
    let gpu = if shares { 0 } else { *gpu };
    json!({"cpu": format!("{cpu_milli}m"), "memory": format!("{memory_mib}Mi"), "nvidia.com/gpu": gpu})
}

fn node_objects(node: &Row, shares: bool) -> impl Iterator<Item = Value> {
    let status = json!({"allocatable": resources(node, shares)});
    let shareable =
        json!({"allowMultipleAllocations": true, "capacity": {"milli": {"value": WHOLE}}});
    let slice =
        shares.then(|| devices::slice(&node.name, &devices::gpus(node.gpu as usize, &shareable)));
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name}, "status": status});
    slice.into_iter().chain([node])
}

fn pod_objects(name: &str, row: &Row, shares: bool) -> Vec<Value> {
    let container = json!({"name": "main", "resources": {"limits": resources(row, shares)}});
    let spec = json!({"schedulerName": "yunikorn", "containers": [container]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    if !shares || row.gpu == 0 {
        return vec![pod];
    }
    let request = json!({"count": row.gpu, "capacity": {"requests": {"milli": row.gpu_milli}}});
    vec![devices::claim(name, &request), devices::claiming(pod, name)]
}

/// By `alicorn simulate` with default settings, which takes the pods in this order.
fn allocated(program: &Path, nodes: &[Row], pods: &[&Row], shares: bool) -> Result<u64> {
    let file = tempfile::NamedTempFile::new()?;
    let mut input = BufWriter::new(file.as_file());
    let numbered = pods.iter().enumerate();
    let objects = (shares.then(devices::class).into_iter())
        .chain(nodes.iter().flat_map(|node| node_objects(node, shares)))
        .chain(
            numbered.flat_map(|(number, pod)| pod_objects(&format!("{number:09}"), pod, shares)),
        );
    for object in objects {
        writeln!(input, "{object}")?;
    }
    input.flush()?;
    let output =
        output_of(Command::new(program).args(["simulate", "--output=json"]).arg(file.path()))?;
    let placed =
        serde_json::from_str::<Report>(&output)?.pods.into_iter().filter(|it| it.node.is_some());
    Ok(thousandths(placed.filter_map(|it| pods.get(it.name.parse::<usize>().ok()?).copied())))
}
