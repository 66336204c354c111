//! The command line. Its spellings are a contract.

use std::path::PathBuf;

use alicorn_simulate::{SchedulerNames, SimulateOptions, ValidateOptions};
use clap::{Args, Parser, ValueEnum};
use k8s_openapi::jiff::Timestamp;

use crate::answers::{Subject, Table};

/// A Kubernetes batch scheduler with queues and quotas
#[derive(Parser)]
#[command(name = "alicorn", version)]
pub(crate) enum Command {
    /// Schedule the pods that have `schedulerName: yunikorn`
    Run(Logged<RunOptions>),
    /// Serve the built-in engine over gRPC, for `alicorn run --engine` or another shim
    Engine(Logged<EngineOptions>),
    /// Serve the admission webhook, which sends pods to the scheduler and says who submitted them
    Admission(Logged<AdmissionOptions>),
    /// Schedule manifests or a dump of a cluster, with no cluster
    Simulate(SimulateOptions),
    /// Check queues and settings, and report every fault with its cause
    Validate(ValidateOptions),
    /// Ask a running scheduler why a pod or job waits, or who holds a queue
    Explain(ExplainOptions),
    /// Show a running scheduler's queues, applications, users and nodes
    Top(TopOptions),
    /// Run a recording again, and check its effects and the invariants
    Replay(ReplayOptions),
}

#[derive(Args)]
pub(crate) struct Logged<T: Args> {
    #[command(flatten)]
    pub options: T,

    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub(crate) struct RunOptions {
    /// Credentials [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Where the yunikorn-defaults and yunikorn-configs ConfigMaps and the Lease are
    #[arg(long, value_name = "NS", env = "NAMESPACE", default_value = "default", value_parser = namespace)]
    pub namespace: String,

    /// Where to serve health checks, metrics and the REST API
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9080")]
    pub listen: String,

    #[command(flatten)]
    pub scheduler_names: SchedulerNames,

    /// Run as one of several replicas, of which the holder of the Lease `alicorn` schedules
    #[arg(long)]
    pub leader_elect: bool,

    /// How long a standby waits for a leader that has fallen silent
    #[arg(long, value_name = "SECONDS", default_value = "15", requires = "leader_elect", value_parser = clap::value_parser!(u64).range(2..=3600))]
    pub lease_duration: u64,

    /// Record everything that the scheduler sees, for `alicorn replay`. An earlier FILE is kept as FILE.1, FILE.2, ...
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,

    /// Keep only the latest part of the recording, in this folder, in segments that each replay alone
    #[arg(long, value_name = "FOLDER", conflicts_with = "record")]
    pub record_latest: Option<PathBuf>,

    /// The size at which --record stops, and within which --record-latest stays: bytes, or with a unit such as 500M or 2Gi
    #[arg(long, value_name = "SIZE", default_value = "1Gi", value_parser = record_limit)]
    pub record_limit: u64,

    /// Write nothing, and report where Alicorn would differ from the scheduler in charge
    #[arg(long, conflicts_with_all = ["leader_elect", "record", "record_latest", "engine"])]
    pub shadow: bool,

    /// Where a shadow asks YuniKorn for each application's queue, such as http://yunikorn-service:9080
    #[arg(long, value_name = "URL", requires = "shadow", value_parser = plain_server)]
    pub yunikorn_url: Option<http::Uri>,

    #[command(flatten)]
    pub remote: RemoteOptions,

    #[command(flatten)]
    pub access: AccessOptions,
}

#[derive(Args)]
pub(crate) struct AccessOptions {
    /// Have the API server check each caller of metrics and the REST API. The probes stay open
    #[arg(long, requires = "tls_cert")]
    pub check_access: bool,

    /// Serve HTTPS with this certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The key of --tls-cert (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// The authority that signed the other replicas' certificates, for yunikorn-service.NS.svc (PEM) [default: --tls-cert]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_ca: Option<PathBuf>,
}

#[derive(Args, Default)]
pub(crate) struct RemoteOptions {
    /// Use the engine at http://HOST:PORT, https://HOST:PORT or unix://PATH, in place of the built-in one
    #[arg(long, value_name = "URL")]
    pub engine: Option<String>,

    /// The authority that signed an https:// engine's certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "engine")]
    pub engine_ca: Option<PathBuf>,

    /// The certificate to show to the engine (PEM)
    #[arg(long, value_name = "FILE", requires_all = ["engine_ca", "engine_key"])]
    pub engine_cert: Option<PathBuf>,

    /// The key of --engine-cert (PEM)
    #[arg(long, value_name = "FILE", requires = "engine_cert")]
    pub engine_key: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct EngineOptions {
    /// Where to serve gRPC: HOST:PORT or unix://PATH. Beyond loopback it takes mutual TLS
    #[arg(long, value_name = "ADDR")]
    pub listen: String,

    /// Where to serve /healthz, metrics and the REST API, without authentication [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    pub http: Option<String>,

    /// The certificate to show to shims (PEM)
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_client_ca"])]
    pub tls_cert: Option<PathBuf>,

    /// The key of --tls-cert (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// The authority that must have signed a shim's certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,

    /// Listen beyond loopback in plain text, so that whoever reaches the address can take over the engine
    #[arg(long, conflicts_with = "tls_cert")]
    pub insecure_without_mutual_tls: bool,
}

#[derive(Args)]
pub(crate) struct AdmissionOptions {
    /// Credentials [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Where the ConfigMaps, the webhook's Secret and its Service are
    #[arg(long, value_name = "NS", env = "NAMESPACE", default_value = "default", value_parser = namespace)]
    pub namespace: String,

    /// Where to serve HTTPS. The API server is sent to a loopback address directly, and otherwise to the Service
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9089")]
    pub listen: String,

    /// Send the API server to the Service even so, where a proxy leads from that to the loopback address
    #[arg(long)]
    pub through_service: bool,
}

#[derive(Args)]
pub(crate) struct ReplayOptions {
    /// What `alicorn run --record` wrote, or one segment of `--record-latest`
    pub file: PathBuf,

    /// Tell all that happened to this pod
    #[arg(long, value_name = "NS/POD", value_parser = pod)]
    pub pod: Option<String>,

    /// Show the state at this time, such as 2027-01-31T14:05:00Z. With --pod, tell its story until then
    #[arg(long, value_name = "TIME")]
    pub at: Option<Timestamp>,
}

#[derive(Args)]
pub(crate) struct ExplainOptions {
    /// NAMESPACE/POD, job/NAME, application/ID, podgroup/NAME or queue/PATH
    #[arg(value_parser = subject)]
    pub subject: String,

    /// That of the Job or PodGroup [default: the only one that has such a name]
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    pub namespace: Option<String>,

    #[command(flatten)]
    pub server: ServerOptions,

    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Output,
}

#[derive(Args)]
pub(crate) struct TopOptions {
    /// What to show [default: all]
    pub tables: Vec<Table>,

    /// The most rows of applications, users or nodes
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: u32,

    #[command(flatten)]
    pub server: ServerOptions,

    /// How to print the tables
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Output {
    Text,
    Json,
}

#[derive(Args)]
pub(crate) struct ServerOptions {
    /// Where `alicorn run` listens [default: http://127.0.0.1:9080 if that is open, or else through the API server]
    #[arg(long, value_name = "URL", value_parser = server, conflicts_with_all = ["kubeconfig", "context"])]
    pub server: Option<http::Uri>,

    /// Go through this API server [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The context of the kubeconfig to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    /// Where the Service yunikorn-service is
    #[arg(long, value_name = "NS", default_value = "yunikorn", value_parser = namespace)]
    pub scheduler_namespace: String,

    /// The bearer token for a scheduler that runs with --check-access
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,

    /// The authority that signed an https:// server's certificate (PEM) [default: this machine's]
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,

    /// The name in that certificate, if it is not the host of --server, as with a forwarded port
    #[arg(long, value_name = "NAME")]
    pub tls_server_name: Option<String>,
}

fn subject(text: &str) -> Result<String, &'static str> {
    let expected = "expected a namespace and a pod's name, such as default/etl-0, \
                    or job/NAME, application/ID, podgroup/NAME or queue/PATH";
    (is_pod(text) || Subject::parse(text, None).is_some()).then(|| text.into()).ok_or(expected)
}

fn pod(text: &str) -> Result<String, &'static str> {
    is_pod(text)
        .then(|| text.into())
        .ok_or("expected a namespace and a pod's name, such as default/etl-0")
}

/// Whether it has the form `NAMESPACE/POD`.
pub(crate) fn is_pod(text: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    text.split_once('/').is_some_and(|(namespace, name)| is_name(namespace) && is_name(name))
}

fn server(text: &str) -> Result<http::Uri, &'static str> {
    let url = text.parse::<http::Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .ok_or("expected a URL such as http://127.0.0.1:9080")
}

fn plain_server(text: &str) -> Result<http::Uri, &'static str> {
    let url = server(text).ok().filter(|url| url.scheme_str() == Some("http"));
    url.ok_or("expected an http:// URL, such as http://yunikorn-service:9080")
}

fn record_limit(size: &str) -> Result<u64, String> {
    match parse_size::parse_size(size) {
        Ok(..1024) => Err("the smallest limit is 1Ki".into()),
        parsed => parsed.map_err(|error| format!("{error}; expected a size such as 500M or 2Gi")),
    }
}

/// A misspelt namespace would hold no ConfigMaps, and so quietly mean "no quotas".
fn namespace(name: &str) -> Result<String, &'static str> {
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    match name {
        "" => Ok("default".into()),
        _ if name.len() <= 63 && name.bytes().all(is_allowed) => Ok(name.into()),
        _ => Err("a namespace has at most 63 lower-case letters, digits and hyphens"),
    }
}
