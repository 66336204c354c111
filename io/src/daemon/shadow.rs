//! `alicorn run --shadow`: the same watches and routes, with nothing that could write.

use std::time::Duration;

use alicorn_core::shadow::{Shadow, Takeover};
use alicorn_core::{Event, State};
use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::info;

use super::yunikorn_queues::{self, Queues};
use super::{Clock, Inbox, Input, Tasks, first_failure, open, signalled};
use crate::answers::ShadowReport;
use crate::cli::RunOptions;
use crate::cluster::{self, LastGood, QueueSettings, WriteFence};
use crate::web::{self, Sources};

/// Between two takeovers. On a large cluster the pause grows, so that they take at most a fifth of a core.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_FACTOR: u32 = 4;
const BATCH: usize = 256;

pub(super) async fn serve(options: RunOptions) -> Result<()> {
    let signalled = signalled()?;
    let (api, access, listener) =
        open(options.kubeconfig, options.access, &options.namespace, &options.listen).await?;
    info!("this is a shadow, which writes nothing; /ws/v1/shadow says where Alicorn would differ");
    // Nothing tells this fence that YuniKorn is absent, so it lets no write pass.
    let fence = WriteFence::without_election();
    let api = api.fenced_by(&fence);

    let (mut tasks, (inbox, inputs)) = (Tasks::new(), Inbox::new());
    let mut settings = QueueSettings::watch(&api, &options.namespace, None, &mut tasks);
    let (report, reports) = watch::channel(ShadowReport::default());
    let sources =
        Sources::new(inbox.clone(), api.clone(), fence, settings.report(), Default::default());
    tasks.spawn(web::serve(listener, sources.of_shadow(reports), access));
    let queues =
        options.yunikorn_url.map(|url| yunikorn_queues::follow(url, &mut tasks)).transpose()?;

    let (start, started) = tokio::sync::oneshot::channel();
    tasks.spawn(async move {
        let (config, keys) = match settings.first(&LastGood::new(api.clone(), &options.namespace)).await {
            Ok(both) => both,
            Err(error) => return error,
        };
        let placeholders = keys.placeholders.clone();
        let decoder = move || keys.decoder(&options.scheduler_names);
        let _ = start.send(Shadow::new(placeholders, decoder.clone()));
        inbox.send(Input::Event(Event::Configured(config))).await;
        let mut watches = Tasks::new();
        cluster::watch_all_kinds(&api, &inbox, decoder, None, &mut watches);
        loop {
            tokio::select! {
                config = settings.next_valid() => inbox.send(Input::Event(Event::Configured(config))).await,
                error = first_failure(&mut watches) => return error,
            }
        }
    });
    let driver = Driver { inputs, queues, report, shown: State::new() };
    tokio::select! {
        () = signalled => Ok(()),
        error = first_failure(&mut tasks) => Err(error),
        error = driver.run(started) => Err(error),
    }
}

struct Driver {
    inputs: mpsc::Receiver<Input>,
    queues: Option<watch::Receiver<Queues>>,
    report: watch::Sender<ShadowReport>,
    /// What the routes show: the state of the latest takeover.
    shown: State,
}

impl Driver {
    async fn run(mut self, mut started: tokio::sync::oneshot::Receiver<Shadow>) -> anyhow::Error {
        // The probes need their answers before there is a configuration.
        let mut shadow = loop {
            tokio::select! {
                biased;
                Ok(shadow) = &mut started, if !started.is_terminated() => break shadow,
                Some(input) = self.inputs.recv() => drop(self.event(input)),
            }
        };
        let (clock, mut batch) = (Clock::start(), Vec::new());
        let (mut takeovers, mut due) = (JoinSet::<Takeover>::new(), Instant::now());
        loop {
            tokio::select! {
                () = sleep_until(due), if takeovers.is_empty() => {
                    shadow.observe(Event::Tick(clock.now()));
                    let (copy, queues) = (shadow.clone(), self.queues.as_ref().map(|it| it.borrow().clone()));
                    due = Instant::now();
                    takeovers.spawn_blocking(move || copy.takeover(queues.as_deref()));
                }
                Some(takeover) = takeovers.join_next() => {
                    let Ok(takeover) = takeover else { return anyhow!("the shadow has panicked") };
                    due = Instant::now() + LEAST_PAUSE.max(due.elapsed() * PAUSE_FACTOR);
                    shadow.note(&takeover);
                    self.shown = takeover.state().clone();
                    self.report.send_replace(ShadowReport::of(&shadow, self.shown.readiness()));
                }
                1.. = self.inputs.recv_many(&mut batch, BATCH) => {
                    shadow.observe(Event::Tick(clock.now()));
                    batch.drain(..).filter_map(|input| self.event(input)).for_each(|event| shadow.observe(event));
                }
            }
        }
    }

    /// Answers the input, unless it is an event.
    fn event(&self, input: Input) -> Option<Event> {
        match input {
            Input::Event(event) | Input::Update(event) => return Some(event),
            Input::Snapshot(reply) => drop(reply.send(self.shown.clone())),
            Input::EngineConnected(_) | Input::EngineLost | Input::Question(_) => {}
        }
        None
    }
}
