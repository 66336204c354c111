//! `alicorn run`: starts the parts, and stops them in order.

mod clock;
mod driver;
mod inbox;

use std::time::Duration;

use alicorn_core::recording::{header, header_with_remote_engine};
use alicorn_core::{Event, State};
use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{info, warn};

pub(crate) use self::clock::Clock;
use self::driver::Driver;
pub(crate) use self::inbox::{Inbox, Input};
use crate::cli::RunOptions;
use crate::cluster::{self, Api, Binds, Evictions, Lane, QueueSettings, VolumeWrites};
use crate::grpc::RemoteEngine;
use crate::recording::Recorder;
use crate::{logging, web};

/// How long a shutdown waits for binds in flight, and then again for the lower lane.
const GRACE: Duration = Duration::from_secs(8);

/// Each task runs as long as the process does. If one ends, so does the process.
pub(crate) type Tasks = JoinSet<anyhow::Error>;

pub(crate) fn run(options: RunOptions) -> Result<()> {
    // The driver computes for long stretches. Here it has the main thread to itself, and holds up no request.
    on_runtime(serve(options))
}

/// Runs a server's main task on this thread, with logs.
pub(crate) fn on_runtime(main: impl Future<Output = Result<()>>) -> Result<()> {
    logging::start();
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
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

async fn serve(options: RunOptions) -> Result<()> {
    let signalled = signalled()?;
    let remote = RemoteEngine::new(options.remote)?;
    let (state, header) = match remote {
        None => (State::new(), header()),
        Some(_) => (State::with_remote_engine(), header_with_remote_engine()),
    };

    let api = Api::connect(options.kubeconfig.as_deref()).await?;
    let listener = TcpListener::bind(&options.listen).await.with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", options.listen)
    })?;
    info!("Alicorn {} is listening on {}", env!("CARGO_PKG_VERSION"), listener.local_addr()?);

    let mut tasks = Tasks::new();
    let (inbox, inputs) = Inbox::new();
    let binds = Binds::new(api.clone(), inbox.clone());
    let volumes = VolumeWrites::new(api.clone(), inbox.clone());
    let evictions = Evictions::new(api.clone(), inbox.clone());
    let lane = Lane::start(&api, &binds, &mut tasks);
    let settings = QueueSettings::watch(&api, &options.namespace, lane.clone(), &mut tasks);
    tasks.spawn(web::serve(listener, inbox.clone(), api.clone()));
    tasks.spawn(lead(settings, remote, api, inbox.clone(), lane.clone()));

    let recorder = options.record.map(|path| Recorder::start(path, header, options.record_limit));
    let driver = Driver::new(binds.clone(), volumes, evictions, lane.clone(), recorder);
    let signalled = async {
        signalled.await;
        wind_down(&binds, &lane).await;
    };
    tokio::select! {
        () = signalled => Ok(()),
        () = driver.run(state, inputs) => Err(anyhow!("the scheduler has no inputs left")),
        error = first_failure(&mut tasks) => Err(error),
    }
}

/// Configures the scheduler, and only then shows it the cluster: no pod may meet the wrong queues.
async fn lead(
    mut settings: QueueSettings,
    remote: Option<RemoteEngine>,
    api: Api,
    inbox: Inbox,
    lane: Lane,
) -> anyhow::Error {
    let config = match settings.first().await {
        Ok(config) => config,
        Err(error) => return error,
    };
    inbox.send(Input::Event(Event::Configured(config.clone()))).await;
    inbox.send(Input::Event(Event::Lead)).await;

    let mut tasks = Tasks::new();
    cluster::watch_all_kinds(&api, &inbox, &lane, &mut tasks);
    let remote_config = remote.map(|remote| {
        let (sender, configs) = watch::channel(config);
        tasks.spawn(remote.keep_connected(configs, inbox.clone()));
        sender
    });
    tasks.spawn(async move {
        loop {
            let config = settings.next_valid().await;
            match &remote_config {
                Some(sender) => drop(sender.send_replace(config)),
                None => inbox.send(Input::Event(Event::Configured(config))).await,
            }
        }
    });
    first_failure(&mut tasks).await
}

async fn first_failure(tasks: &mut Tasks) -> anyhow::Error {
    match tasks.join_next().await {
        Some(ended) => ended.unwrap_or_else(anyhow::Error::from),
        None => std::future::pending().await,
    }
}

/// The driver goes on meanwhile, so that the last binds still get their Events.
async fn wind_down(binds: &Binds, lane: &Lane) {
    info!("shutting down");
    if timeout(GRACE, binds.close()).await.is_err() {
        warn!("the outcome of some binds is unknown; they may still land");
    }
    if timeout(GRACE, lane.drained()).await.is_err() {
        warn!("some Events or pod conditions were not written");
    }
}
