//! `alicorn run`: starts the parts, and stops them in order.

mod clock;
mod decision_log;
mod driver;
mod inbox;
mod leadership;
mod shadow;
mod yunikorn_queues;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use alicorn_core::{Event, State};
use alicorn_simulate::SchedulerNames;
use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{info, warn};

pub(crate) use self::clock::Clock;
use self::driver::Driver;
pub(crate) use self::inbox::{Inbox, Input};
use crate::answers::Decisions;
use crate::cli::{AccessOptions, RunOptions};
use crate::cluster::{
    self, Api, Binds, ClaimWrites, Evictions, LastGood, LeaderElector, Placeholders,
    PodGroupWriter, QueueSettings, StatusWriter, VolumeWrites, WriteFence, Writers,
    YuniKornDetector,
};
use crate::grpc::RemoteEngine;
use crate::recording::{Destination, Recorder};
use crate::web::{self, Access, Sources};

/// How long a shutdown waits for binds in flight, and then again for pod conditions and Events.
const GRACE: Duration = Duration::from_secs(8);

/// Each task runs as long as the process does. If one ends, so does the process.
pub(crate) type Tasks = JoinSet<anyhow::Error>;

pub(crate) fn run(options: RunOptions) -> Result<()> {
    // The driver computes for long stretches. Here it has the main thread to itself, and holds up no request.
    // One other thread carries the requests: several would spend much of their time waking each other.
    let mut workers = Builder::new_multi_thread();
    workers.worker_threads(1).on_thread_park(cluster::let_answers_gather);
    match options.shadow {
        false => run_beside(&mut workers, serve(options)),
        true => run_beside(&mut workers, shadow::serve(options)),
    }
}

/// Runs a server's main task on this thread, and its other tasks on a thread for each core.
pub(crate) fn on_runtime(main: impl Future<Output = Result<()>>) -> Result<()> {
    run_beside(&mut Builder::new_multi_thread(), main)
}

fn run_beside(workers: &mut Builder, main: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = workers.enable_all().build().context("cannot start threads")?;
    let outcome = runtime.block_on(main);
    runtime.shutdown_background();
    outcome
}

/// Catches SIGTERM and SIGINT from now on. The future waits for either.
pub(crate) fn signalled() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub(crate) async fn listen(address: &str) -> Result<TcpListener> {
    let advice = || format!("cannot listen on {address}; choose another address with --listen");
    TcpListener::bind(address).await.with_context(advice)
}

/// How a scheduler and a shadow both start.
async fn open(
    kubeconfig: Option<PathBuf>,
    access: AccessOptions,
    namespace: &str,
    address: &str,
) -> Result<(Api, Access, TcpListener)> {
    let api = Api::connect(kubeconfig.as_deref()).await?;
    let access = Access::new(access, api.clone(), namespace)?;
    let listener = listen(address).await?;
    info!("Alicorn {} is listening on {}", env!("CARGO_PKG_VERSION"), listener.local_addr()?);
    Ok((api, access, listener))
}

async fn serve(options: RunOptions) -> Result<()> {
    let signalled = signalled()?;
    let remote = RemoteEngine::new(options.remote)?;
    let state = if remote.is_some() { State::with_remote_engine() } else { State::new() };
    let destination =
        options.record.map(Destination::File).or(options.record_latest.map(Destination::Folder));

    let (api, access, listener) =
        open(options.kubeconfig, options.access, &options.namespace, &options.listen).await?;

    let (fence, elector) = if options.leader_elect {
        let (fence, namespace) = (WriteFence::with_election(), &options.namespace);
        let address = advertised(listener.local_addr()?, std::env::var("POD_IP").ok())?;
        let duration = Duration::from_secs(options.lease_duration);
        (fence.clone(), Some(LeaderElector::new(api.clone(), namespace, fence, address, duration)))
    } else {
        (WriteFence::without_election(), None)
    };
    let api = api.fenced_by(&fence);

    let mut tasks = Tasks::new();
    let (inbox, inputs) = Inbox::new();
    let binds = Binds::new(api.clone(), inbox.clone());
    let placeholders = Placeholders::new(api.clone(), inbox.clone());
    let status_writer = StatusWriter::start(&api, &mut tasks);
    let replaces_volcano = options.scheduler_names.contains("volcano");
    let pod_groups = PodGroupWriter::start(&api, replaces_volcano, &mut tasks);
    let namespace = options.namespace;
    let settings = QueueSettings::watch(
        &api,
        &namespace,
        Some((status_writer.clone(), fence.clone())),
        &mut tasks,
    );
    let decisions = Decisions::default();
    let sources = Sources::new(
        inbox.clone(),
        api.clone(),
        fence.clone(),
        settings.report(),
        decisions.clone(),
    );
    tasks.spawn(web::serve(listener, sources, access));

    let driver = Driver {
        binds: binds.clone(),
        volumes: VolumeWrites { api: api.clone(), inbox: inbox.clone() },
        claims: ClaimWrites { api: api.clone(), inbox: inbox.clone() },
        evictions: Evictions { api: api.clone(), inbox: inbox.clone() },
        placeholders: placeholders.clone(),
        status_writer: status_writer.clone(),
        pod_groups: pod_groups.clone(),
        recorder: destination.map(|it| Recorder::start(it, remote.is_some(), options.record_limit)),
        metrics: api.metrics.clone(),
        log: Default::default(),
        decisions,
        engine: None,
        warned: None,
    };
    let scheduler_names = options.scheduler_names;
    let replica = Replica {
        namespace,
        scheduler_names,
        api,
        inbox,
        status_writer,
        pod_groups,
        fence,
        elector,
    };
    tasks.spawn(replica.clone().run(settings, placeholders, remote));
    let signalled = async {
        signalled.await;
        replica.shut_down(&binds).await;
    };
    tokio::select! {
        () = signalled => Ok(()),
        () = driver.run(state, inputs) => Err(anyhow!("the scheduler has no inputs left")),
        error = first_failure(&mut tasks) => Err(error),
    }
}

/// Where the other replicas can reach this one.
fn advertised(listening: SocketAddr, pod_ip: Option<String>) -> Result<Option<SocketAddr>> {
    let ip = match pod_ip.as_deref().map(str::trim).filter(|ip| !ip.is_empty()) {
        Some(ip) => ip.parse().with_context(|| format!("POD_IP is `{ip}`"))?,
        None => listening.ip(),
    };
    if ip.is_unspecified() {
        warn!("a standby cannot pass REST requests on to this replica; set POD_IP to its address");
        return Ok(None);
    }
    Ok(Some(SocketAddr::new(ip, listening.port())))
}

#[derive(Clone)]
struct Replica {
    namespace: String,
    scheduler_names: SchedulerNames,
    api: Api,
    inbox: Inbox,
    status_writer: StatusWriter,
    pod_groups: PodGroupWriter,
    fence: WriteFence,
    elector: Option<LeaderElector>,
}

impl Replica {
    /// Configures the scheduler, and only then shows it the cluster: no pod may be placed under the wrong queues.
    async fn run(
        self,
        mut settings: QueueSettings,
        placeholders: Placeholders,
        remote: Option<RemoteEngine>,
    ) -> anyhow::Error {
        let Self {
            namespace,
            scheduler_names,
            api,
            inbox,
            status_writer,
            pod_groups,
            fence,
            elector,
        } = self;
        let last_good = LastGood::new(api.clone(), &namespace);
        let (config, keys) = match settings.first(&last_good).await {
            Ok(both) => both,
            Err(error) => return error,
        };
        placeholders.configure(keys.placeholders.clone());
        inbox.send(Input::Event(Event::Configured(config.clone()))).await;

        let mut tasks = Tasks::new();
        if let Some(elector) = elector {
            let inbox = inbox.clone();
            tasks.spawn(async move { elector.run(inbox).await });
        }
        let (in_force, to_save) = watch::channel((config.clone(), settings.in_force()));
        tasks.spawn(last_good.clone().keep(inbox.clone(), fence.clone(), to_save));
        let start_watches = |tasks: &mut Tasks| {
            let detector = YuniKornDetector::new(namespace.as_str().into(), fence.clone());
            let writers = Writers {
                status: status_writer.clone(),
                pod_groups: pod_groups.clone(),
                detector: Some(detector),
            };
            cluster::watch_all_kinds(
                &api,
                &inbox,
                || keys.decoder(&scheduler_names),
                Some(writers),
                tasks,
            );
        };
        let (remote_config, configs) = watch::channel(config);
        let is_remote = remote.is_some();
        if is_remote && keys.cluster_id.is_some() {
            warn!(
                "the setting service.clusterId has no effect: the engine serves the routes that show it"
            );
        }
        let remote = remote.map(|remote| (remote, configs));
        let reload = async {
            loop {
                let config = settings.next_valid().await;
                match is_remote {
                    true => drop(remote_config.send_replace(config.clone())),
                    false => inbox.send(Input::Event(Event::Configured(config.clone()))).await,
                }
                in_force.send_replace((config, settings.in_force()));
            }
        };
        tokio::select! {
            error = leadership::track(&fence, &inbox, &last_good, remote, start_watches) => error,
            error = first_failure(&mut tasks) => error,
            error = reload => error,
        }
    }

    /// The driver goes on meanwhile, so that the last binds still get their Events.
    async fn shut_down(&self, binds: &Binds) {
        info!("shutting down");
        let finish = async {
            let are_binds_known = timeout(GRACE, binds.close()).await.is_ok();
            if !are_binds_known {
                warn!("the outcome of some binds is unknown; they may still land");
            }
            if timeout(GRACE, self.status_writer.drained()).await.is_err() {
                warn!("some Events or pod conditions were not written");
            }
            are_binds_known
        };
        let are_binds_known = tokio::select! {
            biased;
            are_binds_known = finish => are_binds_known,
            () = self.fence.until(|fence| !fence.leader_state().is_leading()) => true,
        };
        // While a bind may still land, the next leader does better to wait for the Lease to run out.
        if let Some(elector) = self.elector.as_ref().filter(|_| are_binds_known) {
            elector.release().await;
        }
    }
}

pub(crate) async fn first_failure(tasks: &mut Tasks) -> anyhow::Error {
    match tasks.join_next().await {
        Some(ended) => ended.unwrap_or_else(anyhow::Error::from),
        None => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_advertised_address_is_the_pods_or_else_the_listeners() {
        for (listening, pod_ip, expected) in [
            ("0.0.0.0:9080", Some("fd00::7"), "Ok(Some([fd00::7]:9080))"),
            ("127.0.0.1:1", Some(""), "Ok(Some(127.0.0.1:1))"),
            ("[::]:9080", None, "Ok(None)"),
            ("[::]:9080", Some("here"), r#"Err("POD_IP is `here`")"#),
        ] {
            let address = super::advertised(listening.parse().unwrap(), pod_ip.map(Into::into));
            assert_eq!(format!("{:?}", address.map_err(|error| error.to_string())), expected);
        }
    }
}
