//! `cargo lab packing`

use std::io::{BufWriter, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use alicorn_lab::output_of;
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
    /// How many orders of the pods to try
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// The cargo profile in which to build Alicorn
    #[arg(long, default_value = "release")]
    profile: String,
}

/// A node or a pod. A pod that asks for a share of a GPU counts it as a whole one.
#[derive(Deserialize)]
struct Row {
    #[serde(alias = "sn")]
    name: String,
    cpu_milli: u32,
    memory_mib: u32,
    #[serde(alias = "num_gpu")]
    gpu: u32,
}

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
    let capacity = gpus(&nodes);
    ensure!(
        (1..=gpus(&pods)).contains(&capacity),
        "the pods ask for {} GPUs, and the nodes have {capacity}",
        gpus(&pods)
    );
    let (program, mut sum) = (cargo::build_alicorn(&options.profile, &[])?, 0.0);
    for seed in 0..options.seeds {
        pods.sort_by_cached_key(|pod| {
            digest(&SHA256, format!("{seed} {}", pod.name).as_bytes()).as_ref().to_vec()
        });
        let mut asked = 0;
        let submitted = Vec::from_iter(pods.iter().take_while(|pod| {
            asked += u64::from(pod.gpu);
            asked - u64::from(pod.gpu) < capacity
        }));
        let percent = 100.0 * allocated(&program, &nodes, &submitted)? as f64 / capacity as f64;
        writeln!(stdout(), "seed {seed}: {percent:.2}% of {capacity} GPUs are allocated")?;
        sum += percent;
    }
    writeln!(stdout(), "mean: {:.2}%", sum / f64::from(options.seeds))?;
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path) -> Result<Vec<Row>> {
    let rows = csv::Reader::from_path(path).and_then(|it| it.into_deserialize().collect());
    rows.with_context(|| format!("cannot read {}", path.display()))
}

fn gpus<'a>(rows: impl IntoIterator<Item = &'a Row>) -> u64 {
    rows.into_iter().map(|row| u64::from(row.gpu)).sum()
}

fn resources(Row { cpu_milli, memory_mib, gpu, .. }: &Row) -> Value {
    json!({"cpu": format!("{cpu_milli}m"), "memory": format!("{memory_mib}Mi"), "nvidia.com/gpu": gpu})
}

/// By `alicorn simulate` with default settings, which takes the pods in this order.
fn allocated(program: &Path, nodes: &[Row], pods: &[&Row]) -> Result<u64> {
    let file = tempfile::NamedTempFile::new()?;
    let mut input = BufWriter::new(file.as_file());
    for node in nodes {
        let status = json!({"allocatable": resources(node)});
        writeln!(
            input,
            "{}",
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name}, "status": status})
        )?;
    }
    for (number, pod) in pods.iter().enumerate() {
        let container = json!({"name": "main", "resources": {"limits": resources(pod)}});
        let spec = json!({"schedulerName": "yunikorn", "containers": [container]});
        writeln!(
            input,
            "{}",
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("{number:09}")}, "spec": spec})
        )?;
    }
    input.flush()?;
    let output =
        output_of(Command::new(program).args(["simulate", "--output=json"]).arg(file.path()))?;
    let placed =
        serde_json::from_str::<Report>(&output)?.pods.into_iter().filter(|it| it.node.is_some());
    Ok(gpus(placed.filter_map(|it| pods.get(it.name.parse::<usize>().ok()?).copied())))
}
