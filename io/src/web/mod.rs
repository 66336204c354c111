//! Health checks and the REST API. Every answer comes from a snapshot, so no reader holds up scheduling.

mod rest;

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::engine::Engine;
use alicorn_core::{Readiness, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, extract, middleware};
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::rest::{ANSWERS_AT_ONCE, Failure, compute, etiquette};
pub(crate) use self::rest::{EngineSource, NoLedger, engine_routes};
use crate::cluster::{Api, Impact};
use crate::daemon::Inbox;
use crate::logging::printable;

/// A state task that takes longer than this to answer counts as dead.
pub(crate) const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const UNRESPONSIVE: &str = "the scheduler does not answer";

#[derive(Clone)]
struct Sources {
    inbox: Inbox,
    api: Api,
    explanations: Arc<Semaphore>,
}

impl Sources {
    async fn snapshot(&self) -> Option<State> {
        timeout(ANSWER_LIMIT, self.inbox.snapshot()).await.ok().flatten()
    }
}

impl EngineSource for Sources {
    fn engine(&self) -> BoxFuture<'_, Result<Engine, NoLedger>> {
        Box::pin(async {
            let state = self.snapshot().await.ok_or(NoLedger::Unresponsive)?;
            state.engine().cloned().ok_or(NoLedger::Remote)
        })
    }
}

type Shared = extract::State<Sources>;

pub(crate) async fn serve(listener: TcpListener, inbox: Inbox, api: Api) -> anyhow::Error {
    let sources = Sources { inbox, api, explanations: Semaphore::new(ANSWERS_AT_ONCE).into() };
    let routes = Router::new()
        .route("/ws/v1/explain/{namespace}/{pod}", get(explain))
        .route_layer(middleware::from_fn(etiquette))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .with_state(sources.clone())
        .merge(engine_routes(sources));
    let _ = axum::serve(listener, routes).await;
    anyhow::anyhow!("the HTTP server stopped")
}

async fn explain(
    sources: Shared,
    extract::Path((namespace, pod)): extract::Path<(String, String)>,
) -> Result<Response, Failure> {
    let snapshot = async { Ok(sources.snapshot().await.ok_or(NoLedger::Unresponsive)?) };
    compute(&sources.explanations, snapshot, move |state| {
        let explanation = state.explain(&namespace.as_str().into(), &pod.as_str().into());
        let unknown = || {
            let why = if state.readiness() == Readiness::Ready {
                "it does not exist, or waits for another scheduler".into()
            } else {
                format!("the scheduler is not ready: {}", state.readiness())
            };
            Failure(StatusCode::NOT_FOUND, format!("Pod {namespace}/{pod} not found: {why}"))
        };
        Ok(Json(explanation.ok_or_else(unknown)?).into_response())
    })
    .await
}

async fn health(sources: Shared) -> (StatusCode, String) {
    match sources.snapshot().await {
        Some(_) => (StatusCode::OK, "ok\n".into()),
        None => (StatusCode::SERVICE_UNAVAILABLE, format!("{UNRESPONSIVE}\n")),
    }
}

async fn readiness(sources: Shared) -> (StatusCode, String) {
    let cause = match sources.snapshot().await.map(|state| state.readiness()) {
        Some(Readiness::Ready) => None,
        Some(cause) => Some(cause.to_string()),
        None => Some(UNRESPONSIVE.into()),
    };
    let troubles = sources.api.troubles.present();
    if cause.is_none() && troubles.iter().all(|trouble| trouble.impact == Impact::Tolerable) {
        return (StatusCode::OK, "ok\n".into());
    }
    let lines = cause.into_iter().chain(troubles.into_iter().map(|trouble| trouble.advice));
    (StatusCode::SERVICE_UNAVAILABLE, lines.map(|line| printable(&line) + "\n").collect())
}
