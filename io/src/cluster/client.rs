//! The connections to the API server, which are made anew when the credentials change.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::header::{HeaderValue, USER_AGENT};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use rustls::pki_types::ServerName;
use tokio::sync::{Notify, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tower::{BoxError, ServiceBuilder};
use tracing::{info, warn};

use super::credentials::{Credentials, flatten};

/// Below the limits for a request, so that a failure to connect is not mistaken for a request without an answer.
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// How often the files with the credentials are read.
const RELOAD_INTERVAL: Duration = Duration::from_secs(5);
/// Requests that were under way with the old credentials are refused too, and must not each run an exec plugin.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);
/// HTTP/2 flow control, as in client-go. A watch that is held back must leave room for the others.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;
/// Further requests go over HTTP/1.1, each on a connection of its own. That costs both sides less CPU.
const MOST_STREAMS: usize = 2;
/// Those have no pings, so they are not kept for longer than a pause in a burst.
const IDLE_LIMIT: Duration = Duration::from_secs(2);

/// Each is an HTTP/2 connection of its own, so that none waits for another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Connection {
    #[default]
    Requests,
    Watches,
    Lease,
}

impl Connection {
    /// After how long a silence it is pinged, and how long the answer may take.
    fn ping(self) -> [Duration; 2] {
        let seconds = match self {
            Self::Requests | Self::Watches => [3, 7],
            // There must be time left to renew the Lease over a new connection.
            Self::Lease => [2, 3],
        };
        seconds.map(Duration::from_secs)
    }
}

pub(super) struct Client {
    current: Mutex<kube::Client>,
    unauthorized: Arc<Notify>,
}

impl Client {
    pub fn new(credentials: &Credentials) -> Result<Self> {
        Ok(Self { current: build(credentials)?.into(), unauthorized: Arc::default() })
    }

    pub async fn send(&self, request: http::Request<Body>) -> kube::Result<http::Response<Body>> {
        let client = crate::lock(&self.current).clone();
        let response = client.send(request).await?;
        if response.status() == http::StatusCode::UNAUTHORIZED {
            self.unauthorized.notify_one();
        }
        Ok(response)
    }

    /// For as long as the client is in use.
    pub async fn keep_renewed(
        this: Weak<Self>,
        kubeconfig: Option<PathBuf>,
        mut used: Credentials,
    ) {
        let mut complaint = None;
        while let Some(unauthorized) = this.upgrade().map(|it| it.unauthorized.clone()) {
            let is_refused = timeout(RELOAD_INTERVAL, unauthorized.notified()).await.is_ok();
            let renewal = async {
                let new = Credentials::read(kubeconfig.as_deref()).await?;
                let (server, other) = (&used.config.cluster_url, &new.config.cluster_url);
                // `kubectl config use-context` must not move a running scheduler to another cluster.
                ensure!(server == other, "the kubeconfig now names {other}, and not {server}");
                if is_refused || !new.is_like(&used) {
                    let credentials = new.clone();
                    let client = spawn_blocking(move || build(&credentials)).await??;
                    this.upgrade().inspect(|it| *crate::lock(&it.current) = client);
                    if !std::mem::replace(&mut used, new).is_like(&used) {
                        info!("the credentials for the API server have changed");
                    }
                }
                Ok(())
            };
            let cause = renewal.await.err().map(|error| format!("{error:#}"));
            if let Some(cause) = cause.as_ref().filter(|_| cause != complaint) {
                warn!("the credentials in use are kept: {cause}");
            }
            complaint = cause;
            sleep(RENEWAL_PAUSE).await;
        }
    }
}

/// It may run an exec plugin.
fn build(credentials: &Credentials) -> Result<kube::Client> {
    let mut config = credentials.config.clone();
    // kube would send a bind again after a 504, and report only how the second one fared.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_LIMIT);
    let agent = concat!("alicorn/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
    let client = match config.proxy_url {
        // Only kube's own client, which speaks HTTP/1.1, goes through a proxy.
        Some(_) => kube::Client::try_from(config).map_err(flatten),
        None => with_pings(&config),
    };
    let server = &credentials.config.cluster_url;
    client.with_context(|| format!("cannot use the kubeconfig's credentials for {server}"))
}

fn with_pings(config: &kube::Config) -> Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // The kernel finds a dead peer on a connection that has no pings.
    let [interval, limit] = Connection::Requests.ping();
    tcp.set_keepalive(Some(interval));
    tcp.set_keepalive_interval(Some(interval));
    tcp.set_tcp_user_timeout(Some(interval + limit));
    let tls = config.rustls_client_config().map_err(flatten)?;
    let name = config.tls_server_name.clone().map(ServerName::try_from).transpose()?;
    let https = || {
        let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        name.iter()
            .cloned()
            .map(FixedServerNameResolver::new)
            .fold(https, |https, name| https.with_server_name_resolver(name))
    };
    let timed = |connector| {
        let mut connector = TimeoutConnector::new(connector);
        connector.set_connect_timeout(config.connect_timeout);
        connector
    };
    let connector = timed(https().enable_all_versions().wrap_connector(tcp.clone()));
    let burst = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_LIMIT)
        .build(timed(https().enable_http1().wrap_connector(tcp)));
    let streams = Arc::new(Semaphore::new(MOST_STREAMS));
    let pool = |connection: Connection| {
        let [interval, limit] = connection.ping();
        legacy::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(interval)
            .http2_keep_alive_timeout(limit)
            .http2_keep_alive_while_idle(true)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .build(connector.clone())
    };
    let [requests, watches, lease] =
        [Connection::Requests, Connection::Watches, Connection::Lease].map(pool);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(flatten)?)
        .layer(config.extra_headers_layer().map_err(flatten)?)
        .map_err(BoxError::from)
        .service_fn(move |request: http::Request<Body>| {
            let (pool, stream) = match request.extensions().get().copied().unwrap_or_default() {
                Connection::Requests => match streams.clone().try_acquire_owned() {
                    Ok(stream) => (&requests, Some(stream)),
                    Err(_) => (&burst, None),
                },
                Connection::Watches => (&watches, None),
                Connection::Lease => (&lease, None),
            };
            let response = pool.request(request);
            async move {
                let _stream = stream;
                response.await
            }
        });
    Ok(kube::Client::new(service, &config.default_namespace))
}
