//! The image under runc, as the chart's pod would run it.

mod bundle;
mod pod_spec;

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use ureq::Agent;

use self::pod_spec::{ContainerSpec, Probe};
use crate::cleanup::Cleanup;
use crate::control_plane::Lab;
use crate::port::Port;
use crate::process::Process;
use crate::programs;
use crate::wait::{PATIENCE, wait_for};

/// The scheduler's container. It is killed when dropped.
pub struct Container {
    // The container does not end with runc, so it has a clean-up of its own.
    cleanup: Option<Cleanup>,
    runtime: Process,
    pid: u32,
    spec: ContainerSpec,
    /// Where each port of the pod has been moved.
    ports: BTreeMap<u16, Port>,
}

impl Container {
    /// Runs `image` as the rendered chart in `manifests` says, but listening on loopback.
    ///
    /// The files of `borrowed` are mounted from this machine, for a program that is not statically linked.
    pub fn start(
        lab: &Lab,
        image: &Path,
        manifests: &[Value],
        borrowed: &[PathBuf],
    ) -> Result<Self> {
        let (pod, mut spec) = pod_spec::scheduler(manifests)?;
        let ports = move_to_loopback(&mut spec.args)?;
        let directory = lab.new_file("container", "bundle");
        fs::create_dir(&directory)?;
        bundle::write(&directory, lab, image, (&pod, &spec), borrowed)?;

        let mut runc = Command::new(programs::find("runc")?);
        runc.arg("--root").arg(directory.join("state")).args(["run", "--pid-file=pid"]);
        // It names the container's cgroup, so it must be the only one on this machine.
        let id = ports.values().map(|port| format!("-{}", port.address.port()));
        runc.arg("alicorn-lab".to_owned() + &String::from_iter(id)).current_dir(&directory);
        let mut runtime = Process::spawn(&mut runc, lab.new_file("container", "log"))?;
        let pid = runtime.wait_for("the container had started", |_| {
            fs::read_to_string(directory.join("pid")).ok()?.trim().parse().ok()
        })?;
        Ok(Self { cleanup: Some(Cleanup::killing(pid)?), runtime, pid, spec, ports })
    }

    /// Of its program, as this machine numbers it.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits until each of its probes has succeeded.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        let ContainerSpec { startup_probe, liveness_probe, readiness_probe, .. } = &self.spec;
        let readiness_probe = readiness_probe.as_ref().context("the pod has no readiness probe")?;
        for probe in startup_probe.iter().chain(liveness_probe).chain([readiness_probe]) {
            let url = self.url_of(probe)?;
            let limit = Duration::from_secs(probe.timeout_seconds.unwrap_or(1));
            let agent = Agent::from(
                Agent::config_builder().proxy(None).timeout_global(Some(limit)).build(),
            );
            self.runtime.wait_for(&format!("{url} succeeded"), |_| agent.get(&url).call().ok())?;
        }
        Ok(())
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        self.runtime.log()
    }

    /// Sends it SIGTERM, and waits for its end.
    pub fn stop(&mut self) -> Result<ExitStatus> {
        self.runtime.signal(Signal::TERM)?;
        wait_for("the container to end", PATIENCE, || self.runtime.exit_status())
    }

    fn url_of(&self, Probe { http_get, .. }: &Probe) -> Result<String> {
        ensure!(http_get.scheme.as_deref() != Some("HTTPS"), "the lab sends no probe over HTTPS");
        let mut declared = self.spec.ports.iter();
        let named =
            declared.find(|it| it.name.as_deref().is_some_and(|name| http_get.port == name));
        let number = named.map(|it| it.container_port);
        let number = number.or_else(|| http_get.port.as_u64()?.try_into().ok());
        let port = number.and_then(|number| self.ports.get(&number));
        let port = port.with_context(|| format!("no argument opens the port {}", http_get.port))?;
        Ok(format!("http://{}{}", port.address, http_get.path))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // Once runc has ended, the process id may belong to a stranger.
        let has_ended = matches!(self.runtime.exit_status(), Ok(Some(_)));
        if let Some(mut cleanup) = self.cleanup.take().filter(|_| has_ended) {
            cleanup.cancel();
        }
        // It removes the cgroup.
        let _ = wait_for("runc to end", PATIENCE, || self.runtime.exit_status());
    }
}

/// Gives a free port on loopback to each argument of the form `--flag=ADDRESS:PORT`.
fn move_to_loopback(arguments: &mut [String]) -> Result<BTreeMap<u16, Port>> {
    let mut ports = BTreeMap::new();
    for argument in arguments {
        if let Some((flag, value)) = argument.split_once('=')
            && let Ok(address) = value.parse::<SocketAddr>()
        {
            let port = Port::reserve()?;
            *argument = format!("{flag}={}", port.address);
            ports.insert(address.port(), port);
        }
    }
    ensure!(
        !ports.is_empty(),
        "no argument says where to listen, so it cannot be kept to loopback"
    );
    Ok(ports)
}
