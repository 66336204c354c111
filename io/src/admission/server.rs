//! HTTPS, with limits on size and time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::TryFutureExt;
use futures::future::OptionFuture;
use http::StatusCode;
use http::header::{CONNECTION, HeaderValue};
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::info;

use super::cache::ClusterCache;
use super::registration::Identity;
use super::review::{self, Verdict};
use crate::listener::{self, Limits};

/// An update holds two objects of up to 1.5 MiB as stored, and JSON can take six bytes for one.
pub(super) const SIZE_LIMIT: usize = 24 << 20;
/// For a handshake, and for a body and its answer. The API server waits no longer.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const LIMITS: Limits = Limits {
    // The API server opens one for each pod that it is admitting.
    connections: 1000,
    // Go's clients close an idle connection after 90 s, and so never send into a closed one.
    head: Duration::from_secs(100),
};
/// Requests of at least so many bytes wait their turn, so that together they hold no more than two of the largest.
const LARGE: u64 = 128 << 10;
/// Before it stops, each answer ends its connection for so long. Closing a busy one could cut off a request on its way,
/// which the API server would then admit unchanged.
const DRAIN: Duration = Duration::from_secs(1);

/// Returns once `stop` has, and the requests under way have been answered.
pub(super) async fn serve(
    listener: TcpListener,
    identity: watch::Receiver<Identity>,
    cache: ClusterCache,
    stop: impl Future<Output = ()>,
) {
    let routes = Router::new()
        .route("/health", get("OK\n"))
        .route("/mutate", post(|cache, body| decide(cache, body, ClusterCache::mutate)))
        .route("/validate-conf", post(|cache, body| decide(cache, body, ClusterCache::validate)));
    let is_draining = Arc::new(AtomicBool::new(false));
    let routes = limited(routes.with_state(cache), TIME_LIMIT)
        .layer(middleware::map_response_with_state(is_draining.clone(), close_if_draining));
    let handshake = |stream| {
        let mut identity = identity.clone();
        let handshake = async move {
            let config = identity.wait_for(Option::is_some).await.ok()?.clone()?;
            TlsAcceptor::from(config).accept(stream).await.ok()
        };
        async { timeout(TIME_LIMIT, handshake).await.ok()? }
    };
    let stop = async {
        stop.await;
        info!("shutting down");
        is_draining.store(true, Ordering::Relaxed);
        sleep(DRAIN).await;
    };
    listener::serve(listener, routes, LIMITS, handshake, stop).await;
}

async fn close_if_draining(
    is_draining: State<Arc<AtomicBool>>,
    mut response: Response,
) -> Response {
    if is_draining.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

pub(super) fn limited(routes: Router, time: Duration) -> Router {
    let bytes = Arc::new(Semaphore::new(2 * SIZE_LIMIT));
    let in_time = move |request: Request, next: Next| {
        let size = request.body().size_hint().upper().unwrap_or(u64::MAX).min(SIZE_LIMIT as u64);
        let turn = (size >= LARGE).then(|| bytes.clone().acquire_many_owned(size as u32));
        let answer = async {
            let _bytes = OptionFuture::from(turn).await;
            next.run(request).await
        };
        timeout(time, answer).unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
    };
    routes.layer(DefaultBodyLimit::max(SIZE_LIMIT)).layer(middleware::from_fn(in_time))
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
