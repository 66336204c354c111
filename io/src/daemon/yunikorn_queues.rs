//! The queue in which YuniKorn has each application. Only its REST API tells.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::{ApplicationId, QueuePath};
use anyhow::{Result, ensure};
use axum::body::{Body, to_bytes};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::Tasks;

const ROUTE: &str = "/ws/v1/partition/default/applications/active";
/// The answer lists every allocation. The pause grows with the time that it takes, to spare YuniKorn.
const LEAST_PAUSE: Duration = Duration::from_secs(10);
const PAUSE_FACTOR: u32 = 50;
const TIME_LIMIT: Duration = Duration::from_secs(20);
const SIZE_LIMIT: usize = 256 << 20;

pub(super) type Queues = Arc<BTreeMap<ApplicationId, QueuePath>>;

#[derive(Deserialize)]
struct Application {
    #[serde(rename = "applicationID")]
    id: ApplicationId,
    #[serde(rename = "queueName")]
    queue: QueuePath,
}

/// While YuniKorn does not answer, no queue is known.
pub(super) fn follow(server: http::Uri, tasks: &mut Tasks) -> Result<watch::Receiver<Queues>> {
    let url: http::Uri = format!("{}{ROUTE}", server.to_string().trim_end_matches('/')).parse()?;
    let (sender, receiver) = watch::channel(Queues::default());
    tasks.spawn(async move {
        let mut complaint = None;
        loop {
            let began = Instant::now();
            let read =
                timeout(TIME_LIMIT, read(url.clone())).await.unwrap_or_else(|it| Err(it.into()));
            let cause = read.as_ref().err().map(|error| format!("{error:#}"));
            if let Some(cause) = cause.as_ref().filter(|_| cause != complaint) {
                warn!("queues are not compared, since {url} cannot be read: {cause}");
            }
            let took = if read.is_ok() { began.elapsed() } else { Duration::ZERO };
            complaint = cause;
            sender.send_replace(read.unwrap_or_default());
            sleep(LEAST_PAUSE.max(took * PAUSE_FACTOR)).await;
        }
    });
    Ok(receiver)
}

async fn read(url: http::Uri) -> Result<Queues> {
    let response = Client::builder(TokioExecutor::new()).build_http::<Body>().get(url).await?;
    ensure!(response.status().is_success(), "it answers {}", response.status());
    let body = to_bytes(Body::new(response.into_body()), SIZE_LIMIT).await?;
    let all: Option<Vec<Application>> = serde_json::from_slice(&body)?;
    Ok(Arc::new(all.into_iter().flatten().map(|it| (it.id, it.queue)).collect()))
}
