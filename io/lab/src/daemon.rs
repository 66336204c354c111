//! Alicorn itself, seen from outside: a process, a log and an HTTP port.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::Value;
use ureq::Agent;

use crate::control_plane::Lab;
use crate::credentials::User;
use crate::process::Process;
use crate::usage::Usage;
use crate::wait::{PATIENCE, wait_for};

/// Where the daemon looks for its ConfigMaps.
pub(crate) const NAMESPACE: &str = "yunikorn";

/// A running `alicorn run`, `engine` or `admission`, or a scheduler to compare it with. Dropping it is a crash: the process gets SIGKILL.
pub struct Daemon {
    process: Process,
    agent: Agent,
}

impl Daemon {
    /// Starts `program` without waiting for anything. Its log is kept in the lab's directory.
    pub fn spawn(lab: &Lab, program: &Path, kubeconfig: &Path, flags: &[&str]) -> Result<Self> {
        Self::spawn_with(lab, program, kubeconfig, &[&["run"], flags].concat())
    }

    /// The same for `alicorn admission`, under its own account. It speaks HTTPS, to the API server.
    pub fn spawn_webhook(lab: &Lab, program: &Path) -> Result<Self> {
        Self::spawn_with(lab, program, &lab.kubeconfig(User::Webhook, &lab.url())?, &["admission"])
    }

    /// kube-scheduler as it is shipped, with these fields of a `KubeSchedulerConfiguration`. It has no HTTP port.
    pub fn spawn_kube_scheduler(lab: &Lab, config: Value) -> Result<Self> {
        let mut command = lab.kube_scheduler_command(config)?;
        Self::of(command.env_remove("GOGC"), lab.new_file("kube-scheduler", "log"))
    }

    /// The same, with each attempt and each node's score in its log.
    pub fn spawn_kube_scheduler_logging_scores(lab: &Lab, config: Value) -> Result<Self> {
        let mut command = lab.kube_scheduler_command(config)?;
        Self::of(command.arg("--vmodule=schedule_one=10"), lab.new_file("kube-scheduler", "log"))
    }

    /// Apache YuniKorn's shim, which listens on port 9080 of every address.
    pub fn spawn_yunikorn(lab: &Lab, program: &Path, kubeconfig: &Path) -> Result<Self> {
        let mut command = Command::new(program);
        command.env_clear().env("KUBECONFIG", kubeconfig).env("NAMESPACE", NAMESPACE);
        Self::of(&mut command, lab.new_file("yunikorn", "log"))
    }

    /// Another program to compare with. The command must keep it on loopback.
    pub fn spawn_peer(lab: &Lab, command: &mut Command) -> Result<Self> {
        Self::of(command, lab.new_file("peer", "log"))
    }

    /// Starts any command of `program` that takes `--namespace`, `--listen` and `--kubeconfig`.
    pub fn spawn_with(
        lab: &Lab,
        program: &Path,
        kubeconfig: &Path,
        words: &[&str],
    ) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(words).args(["--namespace", NAMESPACE, "--listen", "127.0.0.1:0"]);
        command.arg("--kubeconfig").arg(kubeconfig);
        Self::of(&mut command, lab.new_file("alicorn", "log"))
    }

    pub(crate) fn of(command: &mut Command, log: PathBuf) -> Result<Self> {
        // Its port is read from an info line, and its server must not be sought through a proxy.
        command.env("RUST_LOG", "info").env("NO_COLOR", "1");
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        let process = Process::spawn(command, log)?;
        let config = Agent::config_builder().proxy(None).http_status_as_error(false);
        Ok(Self { process, agent: config.timeout_global(Some(PATIENCE)).build().into() })
    }

    pub(crate) fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The base URL of its HTTP server, once it listens.
    pub fn url(&mut self) -> Result<String> {
        let address = self.process.wait_for("it listened", |it| listening_address(&it.log()))?;
        Ok(format!("http://{address}"))
    }

    /// The status and body that it answers for `path`.
    pub fn get(&mut self, path: &str) -> Result<(u16, String)> {
        let url = self.url()? + path;
        get(&self.agent, &url)
    }

    /// Waits until it has recovered the cluster's state and is scheduling.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        let url = self.url()? + "/readyz";
        let is_ready = |_: &_| matches!(get(&self.agent, &url), Ok((200, _))).then_some(());
        self.process.wait_for("it was ready", is_ready)
    }

    /// Waits for a line of its log that holds all of `words`, and returns that line.
    pub fn wait_for_log(&mut self, words: &[&str]) -> Result<String> {
        let matches = |line: &&str| words.iter().all(|word| line.contains(word));
        self.process.wait_for(&format!("it logged {words:?}"), |it| {
            it.log().lines().find(matches).map(str::to_owned)
        })
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.process.id())
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.process.id()))?.count())
    }

    /// Sends it SIGTERM.
    pub fn terminate(&mut self) -> Result<()> {
        self.process.signal(Signal::TERM)
    }

    /// Stops it dead, with its connections open, until [`Daemon::thaw`].
    pub fn freeze(&mut self) -> Result<()> {
        self.process.signal(Signal::STOP)
    }

    pub fn thaw(&mut self) -> Result<()> {
        self.process.signal(Signal::CONT)
    }

    pub fn wait_for_exit(&mut self, limit: Duration) -> Result<ExitStatus> {
        wait_for("Alicorn to exit", limit, || self.process.exit_status())
    }
}

fn get(agent: &Agent, url: &str) -> Result<(u16, String)> {
    let (head, body) = agent.get(url).call().with_context(|| format!("GET {url}"))?.into_parts();
    Ok((head.status.as_u16(), body.into_with_config().read_to_string()?))
}

fn listening_address(log: &str) -> Option<SocketAddr> {
    let (_, rest) = log.split_once("listening on ")?;
    // Without the character after it, the port might be only half written.
    let (address, _) = rest.split_once(|c: char| !matches!(c, '0'..='9' | '.' | ':'))?;
    address.parse().ok()
}
