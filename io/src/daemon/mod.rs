//! `alicorn run`: starts the parts, and stops them in order.

mod clock;
mod driver;
mod inbox;

use std::time::Duration;

use alicorn_core::Event;
use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{info, warn};

use self::driver::Driver;
pub(crate) use self::inbox::{Inbox, Input};
use crate::cli::RunOptions;
use crate::cluster::{self, Api, Binds, Evictions, Lane, QueueSettings, VolumeWrites};
use crate::recording::Recorder;
use crate::{logging, web};

/// How long a shutdown waits for binds in flight, and then again for the lower lane.
const GRACE: Duration = Duration::from_secs(8);

/// Each task runs as long as the process does. If one ends, so does the process.
pub(crate) type Tasks = JoinSet<anyhow::Error>;

pub(crate) fn run(options: RunOptions) -> Result<()> {
    logging::start();
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
    // The driver computes for long stretches. Here it has the main thread to itself, and holds up no request.
    let outcome = runtime.block_on(serve(options));
    runtime.shutdown_background();
    outcome
}

async fn serve(options: RunOptions) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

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
    tasks.spawn(lead(settings, api, inbox.clone(), lane.clone()));

    let recorder = options.record.map(|path| Recorder::start(path, options.record_limit));
    let driver = Driver::new(binds.clone(), volumes, evictions, lane.clone(), recorder);
    let signalled = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        wind_down(&binds, &lane).await;
    };
    tokio::select! {
        () = signalled => Ok(()),
        () = driver.run(inputs) => Err(anyhow!("the scheduler has no inputs left")),
        error = first_failure(&mut tasks) => Err(error),
    }
}

/// Configures the scheduler, and only then shows it the cluster: no pod may meet the wrong queues.
async fn lead(mut settings: QueueSettings, api: Api, inbox: Inbox, lane: Lane) -> anyhow::Error {
    match settings.first().await {
        Ok(config) => inbox.send(Input::Event(Event::Configured(config))).await,
        Err(error) => return error,
    }
    inbox.send(Input::Event(Event::Lead)).await;

    let mut tasks = Tasks::new();
    cluster::watch_all_kinds(&api, &inbox, &lane, &mut tasks);
    tasks.spawn(async move {
        loop {
            let config = settings.next_valid().await;
            inbox.send(Input::Event(Event::Configured(config))).await;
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
