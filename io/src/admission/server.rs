//! HTTPS, with limits on size and time.

use std::pin::pin;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::Listener;
use axum::{Json, Router};
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::info;

use super::cache::ClusterCache;
use super::registration::Identity;
use super::review::{self, Verdict};

/// An update holds two objects of up to 1.5 MiB as stored, and JSON can take six bytes for one.
pub(super) const SIZE_LIMIT: usize = 24 << 20;
/// For a handshake, and for a body and its answer. The API server waits no longer.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// For the next request's head. Go's clients close an idle connection after 90 s, and so never send into a closed one.
const IDLE_LIMIT: Duration = Duration::from_secs(100);

/// Returns once `stop` has, and the requests under way have been answered.
pub(super) async fn serve(
    mut listener: TcpListener,
    identity: watch::Receiver<Identity>,
    cache: ClusterCache,
    mut stop: impl Future<Output = ()> + Unpin,
) {
    let routes = Router::new()
        .route("/health", get("OK\n"))
        .route("/mutate", post(|cache, body| decide(cache, body, ClusterCache::mutate)))
        .route("/validate-conf", post(|cache, body| decide(cache, body, ClusterCache::validate)));
    let routes = limited(routes.with_state(cache), TIME_LIMIT);
    let (closing, _) = watch::channel(());
    loop {
        let (stream, _) = tokio::select! {
            () = &mut stop => break,
            accepted = Listener::accept(&mut listener) => accepted,
        };
        let (identity, routes) = (identity.clone(), routes.clone());
        tokio::spawn(serve_connection(stream, identity, routes, closing.subscribe()));
    }
    info!("shutting down");
    drop(listener);
    closing.send_replace(());
    let _ = timeout(TIME_LIMIT, closing.closed()).await;
}

pub(super) fn limited(routes: Router, time: Duration) -> Router {
    let in_time = move |request: Request, next: Next| async move {
        let late = |_| StatusCode::REQUEST_TIMEOUT.into_response();
        timeout(time, next.run(request)).await.unwrap_or_else(late)
    };
    routes.layer(DefaultBodyLimit::max(SIZE_LIMIT)).layer(middleware::from_fn(in_time))
}

async fn serve_connection(
    stream: TcpStream,
    mut identity: watch::Receiver<Identity>,
    routes: Router,
    mut closing: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    let handshake = async {
        let config = identity.wait_for(Option::is_some).await.ok()?.clone()?;
        TlsAcceptor::from(config).accept(stream).await.ok()
    };
    let Ok(Some(stream)) = timeout(TIME_LIMIT, handshake).await else { return };
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_LIMIT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    let mut connection = pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// A large queues.yaml takes a while, and must not hold up pods.
async fn decide<T: DeserializeOwned + 'static>(
    State(cache): State<ClusterCache>,
    body: Bytes,
    judge: fn(&ClusterCache, &review::Request<T>) -> Verdict,
) -> Response {
    match spawn_blocking(move || review::answer(&body, |request| judge(&cache, request))).await {
        Ok(Ok(review)) => Json(review).into_response(),
        Ok(Err(cause)) => {
            (StatusCode::BAD_REQUEST, format!("this is no AdmissionReview: {cause}\n"))
                .into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
