//! Requests to the API server. A request is sent again after a 429. Whoever makes it decides about other retries.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use alicorn_core::model::NamespaceName;
use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{AsyncBufRead, TryStreamExt};
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::{sleep, timeout};

use super::WriteFence;
use super::api_health::{ApiHealth, Impact, Right};
use super::batching::InFlight;
use super::client::{Client, Connection};
use super::credentials::Credentials;
use super::failure::Failure;
use super::urgent::UrgentWrites;
use super::window::Window;
use crate::live_metrics::LiveMetrics;

/// Above the server's own limit of 34 s for a write, so that we get its answer if it gives one.
pub(super) const WRITE_LIMIT: Duration = Duration::from_secs(40);
/// Above the server's own limit of 60 s for a read.
pub(super) const READ_LIMIT: Duration = Duration::from_secs(70);
/// For how long a request is sent again while the server answers 429. A webhook may say that of one object for ever.
const THROTTLE_LIMIT: Duration = Duration::from_secs(600);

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
    client: Arc<Client>,
    windows: Arc<Mutex<BTreeMap<Right, Arc<Window>>>>,
    pub health: Arc<ApiHealth>,
    pub metrics: Arc<LiveMetrics>,
    pub(super) urgent: UrgentWrites,
    fence: Option<WriteFence>,
}

impl Api {
    /// Reads the credentials. Nothing is sent yet.
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self> {
        let credentials = Credentials::read(kubeconfig).await?;
        let api = Self::new(&credentials)?;
        let kubeconfig = kubeconfig.map(Into::into);
        tokio::spawn(Client::keep_renewed(Arc::downgrade(&api.client), kubeconfig, credentials));
        Ok(api)
    }

    pub(super) fn new(credentials: &Credentials) -> Result<Self> {
        let server = credentials.config.cluster_url.to_string();
        let (health, metrics) = (ApiHealth::new(server).into(), LiveMetrics::new()?.into());
        let client = Client::new(credentials)?.into();
        Ok(Self {
            client,
            windows: Arc::default(),
            health,
            metrics,
            urgent: UrgentWrites::default(),
            fence: None,
        })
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

    /// `limit` is for each time that it is sent.
    pub(super) async fn call(&self, right: &Right, request: Request, limit: Duration) -> Response {
        let request = request?;
        let sending = self.until_taken(right, &request, limit);
        match self.fence.as_ref().filter(|_| !request.method().is_safe()) {
            Some(fence) => fence.during(sending).await?,
            None => sending.await,
        }
    }

    /// A 429 says that the server is busy, and nothing about the request. So a pod keeps its room meanwhile.
    async fn until_taken(
        &self,
        right: &Right,
        request: &http::Request<Vec<u8>>,
        limit: Duration,
    ) -> Response {
        let window = crate::lock(&self.windows).entry(right.clone()).or_default().clone();
        let connection =
            if right.verb == "list" { Connection::Watches } else { Connection::Requests };
        let began = Instant::now();
        loop {
            let place = window.enter().await;
            let response = self.call_once(right, connection, request.clone(), limit).await;
            let Err(failure @ Failure::Throttled { retry_after }) = &response else {
                return response.inspect(|_| window.succeeded());
            };
            // With the last place, this keeps all the others waiting too.
            let _place = place.and_then(|place| window.narrow(place));
            if began.elapsed() >= THROTTLE_LIMIT {
                return response;
            }
            self.health.failed(right, failure, Impact::Tolerable);
            sleep(*retry_after).await;
        }
    }

    /// Neither fenced nor sent again.
    pub(super) async fn call_once(
        &self,
        right: &Right,
        connection: Connection,
        request: http::Request<Vec<u8>>,
        limit: Duration,
    ) -> Response {
        let _in_flight = InFlight::begin();
        let exchange = async {
            let (head, body) = self.open(right, connection, request).await?.into_parts();
            Ok(Success { code: head.status.as_u16(), body: body.collect_bytes().await?.into() })
        };
        timeout(limit, exchange).await.unwrap_or(Err(Failure::silence(limit)))
    }

    /// Returns at the head of a response with a 2xx status.
    async fn open(
        &self,
        right: &Right,
        connection: Connection,
        mut request: http::Request<Vec<u8>>,
    ) -> Result<http::Response<Body>, Failure> {
        request.extensions_mut().insert(connection);
        let response = self.client.send(request.map(Into::into)).await?;
        let status = response.status();
        if status.is_success() {
            self.health.worked(right);
            Ok(response)
        } else if status == http::StatusCode::TOO_MANY_REQUESTS {
            self.metrics.observe_throttling();
            Err(Failure::throttled(response.headers()))
        } else {
            let body = response.into_body().collect_bytes().await?;
            Err(Failure::from_response(status.as_u16(), &body))
        }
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
    ) -> Result<http::Response<impl AsyncBufRead + use<>>, Failure> {
        let opening = timeout(READ_LIMIT, self.open(right, Connection::Watches, request?));
        let response = opening.await.map_err(|_| Failure::silence(READ_LIMIT))??;
        Ok(response
            .map(|it| it.into_data_stream().map_err(std::io::Error::other).into_async_read()))
    }
}

/// For a write whose answer is not read. The server then spends least on it, and still describes a failure in JSON.
pub(super) fn briefly_answered(request: Request) -> Request {
    const FORMATS: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
    accepting(FORMATS, request)
}

pub(super) fn accepting(formats: &'static str, request: Request) -> Request {
    let mut request = request?;
    request.headers_mut().insert(http::header::ACCEPT, http::HeaderValue::from_static(formats));
    Ok(request)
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
        sleep(self.next_pause()).await;
    }

    pub fn next_pause(&mut self) -> Duration {
        self.0.next().unwrap_or_default()
    }
}
