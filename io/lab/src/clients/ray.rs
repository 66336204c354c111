//! The KubeRay operator. Ray itself does not run: a stand-in answers for its dashboard.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::site::Site;
use crate::process::Process;
use crate::programs::{self, KUBERAY, go_module};
use crate::{Lab, PATIENCE, User, objects, output_of, recipe, wait_for};

/// A head and two workers.
const CLUSTER: usize = 3;

/// The values of the operator's `--batch-scheduler`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Yunikorn,
    Volcano,
    SchedulerPlugins,
}

impl Mode {
    /// The flag's value, and the scheduler that the pods then name.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Yunikorn => ("yunikorn", "yunikorn"),
            Self::Volcano => ("volcano", "volcano"),
            Self::SchedulerPlugins => ("scheduler-plugins", "scheduler-plugins-scheduler"),
        }
    }

    /// The group and version of its PodGroup.
    fn pod_group(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Yunikorn => None,
            Self::Volcano => Some(("scheduling.volcano.sh", "v1beta1")),
            Self::SchedulerPlugins => Some(("scheduling.x-k8s.io", "v1alpha1")),
        }
    }

    /// The recipe as a user of that mode writes it, and the queue that it then runs in.
    fn manifest(self) -> Result<(Value, &'static str)> {
        let mut job = objects::from_yaml(recipe("RayJob")?)?.pop().context("an empty recipe")?;
        let gang = "ray.io/gang-scheduling-enabled";
        let (patch, queue) = match self {
            Self::Yunikorn => (json!({}), "root.ray"),
            Self::Volcano => {
                (json!({"metadata": {"labels": {"volcano.sh/queue-name": "ray"}}}), "root.ray")
            }
            // This mode knows no RayJob, and no queue.
            Self::SchedulerPlugins => {
                let metadata = json!({"name": "ray", "labels": {gang: "true"}});
                let spec = job.pointer("/spec/rayClusterSpec");
                job = json!({"apiVersion": "ray.io/v1", "metadata": metadata, "spec": spec});
                (json!({"kind": "RayCluster"}), "root.default")
            }
        };
        json_patch::merge(&mut job, &patch);
        json_patch::merge(&mut job, &json!({"metadata": {"namespace": "default"}}));
        Ok((job, queue))
    }
}

pub(super) fn run(alicorn: &Path, mode: Mode) -> Result<String> {
    let (program, (batch_scheduler, scheduler)) = (programs::find("ray-operator")?, mode.names());
    let mut site = Site::start(alicorn, &["--scheduler-name", scheduler])?;
    let kubeconfig = site.lab.kubeconfig(User::Admin, &site.lab.url())?;
    let mut crds = vec![go_module(KUBERAY)?.join("config/crd/bases")];
    if mode == Mode::SchedulerPlugins {
        let folder = go_module("sigs.k8s.io/scheduler-plugins@v0.31.8")?;
        crds.push(folder.join("config/crd/bases/scheduling.x-k8s.io_podgroups.yaml"));
    } else if let Some((group, version)) = mode.pod_group() {
        site.lab.api().create(&objects::crd(group, version, "PodGroup"))?;
    }
    install(&crds, &kubeconfig)?;
    let mut command = Command::new(program);
    command.env_clear().env("HTTP_PROXY", format!("http://{}", dashboard()?));
    command.arg("--kubeconfig").arg(kubeconfig).args(["--batch-scheduler", batch_scheduler]);
    command.args(["--metrics-addr=0", "--health-probe-bind-address=0"]);
    command.arg("--enable-leader-election=false");
    let operator = Process::spawn(&mut command, site.lab.new_file("ray-operator", "log"))?;

    let (manifest, queue) = mode.manifest()?;
    site.lab.api().create(&manifest)?;
    site.hold_back(CLUSTER).with_context(|| operator.log_tail())?;
    let (pods, objects, field, wanted) = match mode {
        Mode::SchedulerPlugins => (CLUSTER, "rayclusters", "state", "ready"),
        Mode::Yunikorn | Mode::Volcano => (CLUSTER + 1, "rayjobs", "jobStatus", "RUNNING"),
    };
    site.wait_for_running(queue, pods).with_context(|| operator.log_tail())?;
    wait_for_status(&site.lab, "ray.io/v1", objects, (field, wanted))
        .with_context(|| operator.log_tail())?;
    if let Some((group, version)) = mode.pod_group() {
        wait_for_status(
            &site.lab,
            &format!("{group}/{version}"),
            "podgroups",
            ("phase", "Running"),
        )?;
    }
    Ok(format!("{pods} pods ran as a gang in {queue}, and the operator's {field} is {wanted}"))
}

fn install(crds: &[PathBuf], kubeconfig: &Path) -> Result<()> {
    for verb in [["apply", "--server-side"], ["wait", "--for=condition=Established"]] {
        let mut kubectl = Command::new(programs::find("kubectl")?);
        kubectl.env_clear().env("KUBECONFIG", kubeconfig).args(verb).arg("--cache-dir=");
        for file in crds {
            kubectl.arg("--filename").arg(file);
        }
        output_of(&mut kubectl)?;
    }
    Ok(())
}

fn wait_for_status(
    lab: &Lab,
    api: &str,
    objects: &str,
    (field, value): (&str, &str),
) -> Result<()> {
    wait_for(&format!("{objects} to have the {field} {value}"), PATIENCE, || {
        let list: Value = lab.api().get(&format!("/apis/{api}/{objects}"))?;
        let found = list.pointer(&format!("/items/0/status/{field}"));
        Ok(found.is_some_and(|it| it == value).then_some(()))
    })
}

/// A proxy that answers each request itself, by saying that the job runs.
fn dashboard() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\n\r\n{\"status\": \"RUNNING\"}");
        }
    });
    Ok(address)
}
