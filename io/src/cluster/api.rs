//! The connection to the API server. Each call is one request: whoever makes it decides about retries.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::NamespaceName;
use anyhow::{Context, Result};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::AsyncBufRead;
use http::header::{HeaderValue, USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::time::timeout;

use super::WriteFence;
use super::api_health::{ApiHealth, Impact, Right};
use super::failure::Failure;
use crate::live_metrics::LiveMetrics;

/// Above the server's own limit of 34 s for a write, so that we get its answer if it gives one.
pub(super) const WRITE_LIMIT: Duration = Duration::from_secs(40);
/// Above the server's own limit of 60 s for a read.
pub(super) const READ_LIMIT: Duration = Duration::from_secs(70);
/// Below the others, so that a failure to connect is not mistaken for a request without an answer.
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// What the methods of [`kube::core::Request`] return.
pub(super) type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub(super) type Response = Result<Success, Failure>;

/// A response with a 2xx status.
pub(super) struct Success {
    pub code: u16,
    pub body: Vec<u8>,
}

#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    pub health: Arc<ApiHealth>,
    pub metrics: Arc<LiveMetrics>,
    fence: Option<WriteFence>,
}

impl Api {
    /// Reads the credentials. Nothing is sent yet.
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self> {
        let config = match kubeconfig {
            Some(path) => read_kubeconfig(path).await.map_err(flatten).with_context(|| {
                format!("cannot use the kubeconfig {} given by --kubeconfig", path.display())
            })?,
            None => kube::Config::infer().await.map_err(flatten).context(
                "found no usable kubeconfig; pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account",
            )?,
        };
        Self::new(config)
    }

    pub(super) fn new(mut config: kube::Config) -> Result<Self> {
        // The client would send a bind again after a 504, and report only how the second one fared.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_LIMIT);
        let agent = concat!("alicorn/", env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));

        let server = config.cluster_url.to_string();
        let client = kube::Client::try_from(config)
            .map_err(flatten)
            .with_context(|| format!("cannot use the kubeconfig's credentials for {server}"))?;
        let (health, metrics) = (ApiHealth::new(server).into(), LiveMetrics::new()?.into());
        Ok(Self { client, health, metrics, fence: None })
    }

    /// The same connection, but a write is sent only while `fence` allows it.
    pub fn fenced_by(&self, fence: &WriteFence) -> Self {
        Self { fence: Some(fence.clone()), ..self.clone() }
    }

    pub(super) async fn until_writable(&self) {
        if let Some(fence) = &self.fence {
            fence.until(WriteFence::may_write).await;
        }
    }

    pub(super) async fn call(&self, right: &Right, request: Request, limit: Duration) -> Response {
        let exchange = async {
            let request = request?.map(Into::into);
            let response = match self.fence.as_ref().filter(|_| !request.method().is_safe()) {
                Some(fence) => fence.during(self.client.send(request)).await??,
                None => self.client.send(request).await?,
            };
            let status = response.status();
            let body = response.into_body().collect_bytes().await?;
            if !status.is_success() {
                return Err(Failure::from_response(status.as_u16(), &body));
            }
            self.health.worked(right);
            Ok(Success { code: status.as_u16(), body: body.into() })
        };
        timeout(limit, exchange).await.unwrap_or(Err(Failure::silence(limit)))
    }

    /// [`Self::call`], which also reports a failure unless it concerns only this object.
    pub(super) async fn call_and_report(&self, right: &Right, request: Request) -> Response {
        let limit = if right.verb == "get" { READ_LIMIT } else { WRITE_LIMIT };
        self.call(right, request, limit).await.inspect_err(|failure| {
            if !failure.is_about_the_object() {
                self.health.failed(right, failure, Impact::Tolerable);
            }
        })
    }

    pub(super) async fn stream(
        &self,
        right: &Right,
        request: Request,
    ) -> Result<impl AsyncBufRead + use<>, Failure> {
        let opening = timeout(READ_LIMIT, self.client.request_stream(request?));
        let stream = opening.await.map_err(|_| Failure::silence(READ_LIMIT))??;
        self.health.worked(right);
        Ok(stream)
    }
}

async fn read_kubeconfig(path: &Path) -> Result<kube::Config, kube::config::KubeconfigError> {
    let file = Kubeconfig::read_from(path)?;
    kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await
}

/// The client's errors already quote their sources, which a chain would print again.
fn flatten(error: impl std::error::Error) -> anyhow::Error {
    anyhow::anyhow!("{error}")
}

pub(super) fn pods_in(namespace: &NamespaceName) -> kube::core::Request {
    kube::core::Request::new(format!("/api/v1/namespaces/{namespace}/pods"))
}

/// Pauses that double from 0.1 s to 5 s, each stretched by up to as much again.
pub(crate) struct Backoff(ExponentialBackoff);

impl Backoff {
    pub fn new() -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(5))
            .with_jitter()
            .without_max_times();
        Self(pauses.build())
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    pub fn next_pause(&mut self) -> Duration {
        self.0.next().unwrap_or_default()
    }
}
