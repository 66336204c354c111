//! etcd, the API server, and whatever else a test asks for.

use std::ffi::OsString;
use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::api::Api;
use crate::cleanup::Cleanup;
use crate::credentials::{Credentials, User};
use crate::daemon::NAMESPACE;
use crate::kubelet::Kubelet;
use crate::link::Link;
use crate::port::Port;
use crate::process::Process;
use crate::{chart, programs};

/// A control plane of its own, with RBAC on. Nothing of it is left once it is dropped or this
/// process dies.
pub struct Lab {
    // Fields are dropped in this order: clients before servers, and their ports and files last.
    kubelet: Option<Kubelet>,
    controllers: Option<Process>,
    kube_scheduler: Option<Process>,
    api_server: Option<Process>,
    etcd: Option<Process>,
    api: Api,
    credentials: Credentials,
    api_server_flags: Vec<String>,
    api_port: Port,
    etcd_port: Port,
    etcd_peer_port: Port,
    directory: PathBuf,
    files: AtomicU32,
    _cleanup: Cleanup,
}

impl Lab {
    /// Starts etcd and the API server, and creates the chart's accounts and their rights.
    pub fn start() -> Result<Self> {
        Self::start_with(Vec::new())
    }

    /// The same, with more flags for the API server. The other programs get its `--feature-gates` too.
    pub fn start_with(api_server_flags: Vec<String>) -> Result<Self> {
        let (cleanup, directory) = Cleanup::with_directory()?;
        let credentials = Credentials::generate(&directory)?;
        let api_port = Port::reserve()?;
        let certificate = fs::read(&credentials.certificate)?;
        let url = format!("https://{}", api_port.address);
        let mut lab = Self {
            kubelet: None,
            controllers: None,
            kube_scheduler: None,
            api_server: None,
            etcd: None,
            api: Api::new(url, &certificate, credentials.token(User::Admin))?,
            credentials,
            api_server_flags,
            api_port,
            etcd_port: Port::reserve()?,
            etcd_peer_port: Port::reserve()?,
            directory,
            files: AtomicU32::new(1),
            _cleanup: cleanup,
        };
        lab.start_etcd()?;
        lab.start_api_server()?;
        lab.api.post("/api/v1/namespaces", &json!({"metadata": {"name": NAMESPACE}}))?;
        lab.api.create_all(chart::rights()?)?;
        lab.issue_token(User::Scheduler)?;
        lab.issue_token(User::Webhook)?;
        Ok(lab)
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The API server's URL. It stays the same across restarts.
    pub fn url(&self) -> String {
        format!("https://{}", self.api_port.address)
    }

    /// Opens a second way to the API server, which can be cut.
    pub fn link(&self) -> Result<Link> {
        Link::to(self.api_port.address)
    }

    /// Writes a kubeconfig for `user`. `url` is [`Lab::url`] or [`Link::url`].
    pub fn kubeconfig(&self, user: User, url: &str) -> Result<PathBuf> {
        let path = self.new_file(user.short_name(), "kubeconfig");
        fs::write(&path, self.credentials.kubeconfig(user, url).to_string())?;
        Ok(path)
    }

    /// A client with the rights of `user`.
    pub fn api_as(&self, user: User) -> Result<Api> {
        let certificate = fs::read(&self.credentials.certificate)?;
        Api::new(self.url(), &certificate, self.credentials.token(user))
    }

    /// The address of the API server, and the file with the certificate to trust.
    pub(crate) fn endpoint(&self) -> (SocketAddr, &Path) {
        (self.api_port.address, &self.credentials.certificate)
    }

    /// Once, at the start, so that a kubeconfig can be written while the API server is down.
    fn issue_token(&mut self, user: User) -> Result<()> {
        let account =
            format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{}", user.short_name());
        let request = json!({"spec": {"expirationSeconds": 365 * 24 * 60 * 60}});
        let answer = self.api.post(&format!("{account}/token"), &request)?;
        let token = answer.pointer("/status/token").and_then(Value::as_str);
        self.credentials.secrets.insert(user, token.context("no token was issued")?.into());
        Ok(())
    }

    /// From now on a bound pod runs, and a deleted one goes at once. A pod with the annotation
    /// `alicorn-lab/run-seconds` succeeds after that long.
    pub fn start_kubelet(&mut self) {
        self.kubelet = Some(Kubelet::start(self.api.clone()));
    }

    /// Runs kube-controller-manager with the named controllers only, such as `job-controller`.
    pub fn start_controllers(&mut self, names: &[&str]) -> Result<()> {
        let mut command = server_command("kube-controller-manager")?;
        command
            .arg(path_flag("--kubeconfig", &self.kubeconfig(User::Admin, &self.url())?))
            .arg(format!("--controllers={}", names.join(",")))
            .args(self.feature_gates())
            .args(["--secure-port=0", "--leader-elect=false", "--v=1"]);
        let log = self.new_file("kube-controller-manager", "log");
        let mut process = Process::spawn(&mut command, log)?;
        process.wait_for("its controllers had started", |it| {
            (it.log().matches("Started controller").count() >= names.len()).then_some(())
        })?;
        self.controllers = Some(process);
        Ok(())
    }

    /// Runs kube-scheduler, with these fields of a `KubeSchedulerConfiguration`.
    pub fn start_kube_scheduler(&mut self, config: Value) -> Result<()> {
        let mut command = self.kube_scheduler_command(config)?;
        let mut process = Process::spawn(&mut command, self.new_file("kube-scheduler", "log"))?;
        process.wait_for("it had started", |it| {
            it.log().contains("Starting Kubernetes Scheduler").then_some(())
        })?;
        self.kube_scheduler = Some(process);
        Ok(())
    }

    pub(crate) fn kube_scheduler_command(&self, mut config: Value) -> Result<Command> {
        let kubeconfig = self.kubeconfig(User::Admin, &self.url())?;
        config.as_object_mut().context("the configuration is not an object")?.extend([
            ("apiVersion".into(), json!("kubescheduler.config.k8s.io/v1")),
            ("kind".into(), json!("KubeSchedulerConfiguration")),
            ("clientConnection".into(), json!({"kubeconfig": kubeconfig, "qps": -1})),
            ("leaderElection".into(), json!({"leaderElect": false})),
        ]);
        let path = self.new_file("kube-scheduler", "json");
        fs::write(&path, config.to_string())?;
        let mut command = server_command("kube-scheduler")?;
        command.arg(path_flag("--config", &path)).arg("--secure-port=0").args(self.feature_gates());
        Ok(command)
    }

    fn feature_gates(&self) -> impl Iterator<Item = &String> {
        self.api_server_flags.iter().filter(|flag| flag.starts_with("--feature-gates="))
    }

    /// Crashes the API server. Its objects survive in etcd; the history that it keeps for watches
    /// does not.
    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    /// Stops the API server dead, with its connections open, until [`Lab::thaw_api_server`].
    pub fn freeze_api_server(&mut self) -> Result<()> {
        self.api_server.iter_mut().try_for_each(|server| server.signal(Signal::STOP))
    }

    pub fn thaw_api_server(&mut self) -> Result<()> {
        self.api_server.iter_mut().try_for_each(|server| server.signal(Signal::CONT))
    }

    /// Starts the API server on its usual port, killing it first if it runs, and waits until it
    /// is ready.
    pub fn start_api_server(&mut self) -> Result<()> {
        self.kill_api_server();
        let Credentials { certificate, key, tokens, .. } = &self.credentials;
        let mut command = server_command("kube-apiserver")?;
        command
            .arg(format!("--etcd-servers=http://{}", self.etcd_port.address))
            .arg(format!("--secure-port={}", self.api_port.address.port()))
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"])
            // The default reconciler refuses to publish a loopback address.
            .arg("--endpoint-reconciler-type=none")
            .arg("--service-cluster-ip-range=10.0.0.0/24")
            .arg(path_flag("--tls-cert-file", certificate))
            .arg(path_flag("--tls-private-key-file", key))
            .arg(path_flag("--token-auth-file", tokens))
            .arg("--authorization-mode=RBAC")
            .args(&self.api_server_flags)
            .arg(format!("--service-account-issuer={}", self.url()))
            .arg(path_flag("--service-account-key-file", certificate))
            .arg(path_flag("--service-account-signing-key-file", key))
            // Both leave work for controllers that do not run here.
            .arg("--disable-admission-plugins=ServiceAccount,TaintNodesByCondition");
        let mut process = Process::spawn(&mut command, self.new_file("kube-apiserver", "log"))?;
        // `default` is created in the background, a moment after the server says that it is ready.
        let has_default = || self.api.get::<Value>("/api/v1/namespaces/default").is_ok();
        process
            .wait_for("it was ready", |_| (self.api.is_ready() && has_default()).then_some(()))?;
        self.api_server = Some(process);
        Ok(())
    }

    fn start_etcd(&mut self) -> Result<()> {
        let clients = format!("http://{}", self.etcd_port.address);
        let peers = format!("http://{}", self.etcd_peer_port.address);
        let mut command = server_command("etcd")?;
        command
            .arg(path_flag("--data-dir", &self.directory.join("etcd")))
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
            .arg(format!("--initial-cluster=default={peers}"))
            // The data need not survive the machine, and a lone member need not wait to be elected.
            .args(["--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100"]);
        let mut process = Process::spawn(&mut command, self.new_file("etcd", "log"))?;
        process.wait_for("it listened", |_| TcpStream::connect(self.etcd_port.address).ok())?;
        self.etcd = Some(process);
        Ok(())
    }

    /// A path in the lab's directory that has not been given out before.
    pub(crate) fn new_file(&self, stem: &str, extension: &str) -> PathBuf {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        self.directory.join(format!("{stem}-{number}.{extension}"))
    }
}

fn server_command(program: &str) -> Result<Command> {
    let mut command = Command::new(programs::find(program)?);
    // `ETCD_*`, `KUBERNETES_*` and proxy variables meant for a real cluster must not reach these.
    // Collecting garbage less often trades some memory for much of their processor time.
    command.env_clear().env("GOGC", "300");
    Ok(command)
}

fn path_flag(name: &str, path: &Path) -> OsString {
    [name.as_ref(), "=".as_ref(), path.as_os_str()].into_iter().collect()
}
