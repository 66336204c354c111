//! `cargo lab demo`

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use alicorn_lab::{Api, Daemon, Lab, List, PATIENCE, Pod, User, find_program, objects, wait_for};
use anyhow::{Result, bail};
use serde_json::Value;

use crate::cargo;

const NODES: &str = include_str!("../../demo/nodes.yaml");
const QUEUES: &str = include_str!("../../demo/queues.yaml");
const WORKLOAD: &str = include_str!("../../demo/workload.yaml");

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Stay up afterwards, and print a KUBECONFIG for kubectl
    #[arg(long)]
    keep: bool,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let out = &mut stdout();
    writeln!(out, "Building Alicorn")?;
    let program = cargo::build_alicorn("dev", &[])?;

    writeln!(out, "Starting etcd, kube-apiserver, the Job controller and a stand-in kubelet")?;
    let mut lab = Lab::start()?;
    lab.start_controllers(&["job-controller", "garbage-collector-controller"])?;
    lab.start_kubelet();
    lab.api().create_all(&objects::from_yaml(NODES)?)?;
    lab.api().create(&objects::queue_config("yunikorn-configs", QUEUES))?;

    writeln!(out, "Starting Alicorn with the queues of io/lab/demo/queues.yaml")?;
    let kubeconfig = lab.kubeconfig(User::Scheduler, &lab.url())?;
    let mut alicorn = Daemon::spawn(&lab, &program, &kubeconfig, &[])?;
    alicorn.wait_until_ready()?;

    writeln!(out, "Submitting the Jobs of io/lab/demo/workload.yaml\n")?;
    lab.api().create_all(&objects::from_yaml(WORKLOAD)?)?;
    let pods = follow(out, lab.api())?;

    writeln!(out, "\nWhere each pod went, and why any waits\n")?;
    show_pods(out, &pods)?;
    writeln!(out, "\nWhat the queues hold now\n")?;
    show_queues(out, &serde_json::from_str(&alicorn.get("/ws/v1/partition/default/queues")?.1)?)?;

    if options.keep {
        return keep(out, &lab, &mut alicorn);
    }
    writeln!(out, "\nTo look around with kubectl, run `cargo lab demo --keep`.")?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The scheduler has not yet said anything of it.
    New,
    Waiting,
    Running,
    Finished,
}

impl Stage {
    fn of(pod: &Pod) -> Self {
        match (pod.node(), pod.phase()) {
            (_, "Succeeded" | "Failed") => Self::Finished,
            (Some(_), _) => Self::Running,
            (None, _) if pod.scheduled().is_some() => Self::Waiting,
            (None, _) => Self::New,
        }
    }
}

/// Prints progress until nothing more will happen, and returns the pods as they are then.
fn follow(out: &mut impl Write, api: &Api) -> Result<Vec<Pod>> {
    let start = Instant::now();
    let mut shown = [0; 3];
    wait_for("the workload to settle", PATIENCE, || {
        let pods = api.pods()?;
        let count = |stage| pods.iter().filter(|pod| Stage::of(pod) == stage).count();
        let counts = [Stage::Finished, Stage::Running, Stage::Waiting].map(count);
        if counts != shown {
            shown = counts;
            let [finished, running, waiting] = counts;
            let bar = ["█".repeat(finished), "▒".repeat(running), "·".repeat(waiting)].concat();
            writeln!(
                out,
                "  {:4.1} s  {finished:2} finished  {running:2} running  {waiting:2} waiting  {bar}",
                start.elapsed().as_secs_f32(),
            )?;
        }
        let jobs: List<Value> = api.get("/apis/batch/v1/jobs")?;
        Ok(jobs.items.iter().all(|job| is_stable(job, &pods)).then_some(pods))
    })
}

/// Whether all of a Job's pods exist and have come to rest: finished if they ever do, and otherwise
/// running or with a condition that says why they wait.
fn is_stable(job: &Value, pods: &[Pod]) -> bool {
    let name = job.pointer("/metadata/name").and_then(Value::as_str);
    let finishes = job.pointer("/spec/template/metadata/annotations/alicorn-lab~1run-seconds");
    let is_at_rest = |pod: &Pod| match finishes {
        Some(_) => Stage::of(pod) == Stage::Finished,
        None => Stage::of(pod) == Stage::Waiting || pod.phase() == "Running",
    };
    let at_rest = pods.iter().filter(|pod| pod.label("job-name") == name && is_at_rest(pod));
    job.pointer("/spec/completions") == Some(&at_rest.count().into())
}

fn show_pods(out: &mut impl Write, pods: &[Pod]) -> Result<()> {
    let row = |pod: &Pod| {
        let outcome = match (pod.node(), pod.scheduled()) {
            (Some(node), _) if Stage::of(pod) == Stage::Finished => format!("finished on {node}"),
            (Some(node), _) => format!("runs on {node}"),
            (None, Some(why)) => format!("waits: {}", why.message),
            (None, None) => "waits".to_owned(),
        };
        let queue = pod.label("queue").unwrap_or_default();
        vec![queue.to_owned(), pod.name().to_owned(), outcome]
    };
    let mut rows: Vec<_> = pods.iter().map(row).collect();
    rows.sort();
    show_table(out, &["QUEUE", "POD", "OUTCOME"], &rows)
}

fn show_queues(out: &mut impl Write, root: &Value) -> Result<()> {
    let row = |queue: &Value| {
        let cpu = |field: &str| {
            let millicores = queue.pointer(&format!("/{field}/vcore")).and_then(Value::as_f64);
            (millicores.unwrap_or_default() / 1000.0).to_string()
        };
        let name = queue.get("queuename").and_then(Value::as_str).unwrap_or_default();
        vec![name.to_owned(), cpu("maxResource"), cpu("allocatedResource"), cpu("pendingResource")]
    };
    let queues = root.get("children").and_then(Value::as_array).into_iter().flatten();
    let rows: Vec<_> = queues.map(row).collect();
    show_table(out, &["QUEUE", "CPU QUOTA", "IN USE", "WAITING"], &rows)
}

fn show_table(out: &mut impl Write, header: &[&str], rows: &[Vec<String>]) -> Result<()> {
    let header = Vec::from_iter(header.iter().map(ToString::to_string));
    let lines = || std::iter::once(&header).chain(rows);
    let width = |column| lines().filter_map(|line| line.get(column).map(String::len)).max();
    for line in lines() {
        let pad = |(column, cell)| format!("  {cell:0$}", width(column).unwrap_or_default());
        writeln!(out, "{}", line.iter().enumerate().map(pad).collect::<String>().trim_end())?;
    }
    Ok(())
}

fn keep(out: &mut impl Write, lab: &Lab, alicorn: &mut Daemon) -> Result<ExitCode> {
    let kubeconfig = lab.kubeconfig(User::Admin, &lab.url())?;
    let kubectl = find_program("kubectl")?;
    let kubectl = kubectl.display();
    writeln!(out, "\nThe cluster stays up until you press Ctrl-C. In another terminal, try:\n")?;
    writeln!(out, "  export KUBECONFIG={}", kubeconfig.display())?;
    writeln!(out, "  {kubectl} get pods -o wide")?;
    writeln!(out, "  {kubectl} edit configmap -n yunikorn yunikorn-configs   # raise a quota")?;
    writeln!(out, "  open {}/ui/   # in a browser", alicorn.url()?)?;
    writeln!(out, "  curl {}/ws/v1/partition/default/queues", alicorn.url()?)?;
    let status = alicorn.wait_for_exit(Duration::MAX)?;
    bail!("Alicorn ended with {status}; its log:\n{}", alicorn.log())
}
