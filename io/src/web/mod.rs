//! Health checks and the REST API. Every answer comes from a snapshot, so no reader holds up scheduling.

mod views;

use std::time::Duration;

use alicorn_core::engine::Engine;
use alicorn_core::{Readiness, State};
use axum::extract::{self, Path};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::cluster::{Api, Impact};
use crate::daemon::Inbox;
use crate::logging::printable;

/// A state task that takes longer than this to answer counts as dead.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const UNRESPONSIVE: &str = "the scheduler does not answer";

#[derive(Clone)]
struct Sources {
    inbox: Inbox,
    api: Api,
}

impl Sources {
    async fn snapshot(&self) -> Option<State> {
        timeout(ANSWER_LIMIT, self.inbox.snapshot()).await.ok().flatten()
    }
}

type Shared = extract::State<Sources>;

pub(crate) async fn serve(listener: TcpListener, inbox: Inbox, api: Api) -> anyhow::Error {
    let routes = Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/ws/v1/partition/{partition}/nodes", get(nodes))
        .route("/ws/v1/partition/{partition}/queues", get(queues))
        .with_state(Sources { inbox, api });
    let _ = axum::serve(listener, routes).await;
    anyhow::anyhow!("the HTTP server stopped")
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

async fn nodes(sources: Shared, Path(partition): Path<String>) -> Response {
    report(&sources, &partition, |engine| Json(views::nodes(engine.nodes())).into_response()).await
}

async fn queues(sources: Shared, Path(partition): Path<String>) -> Response {
    report(&sources, &partition, |engine| Json(views::root(engine.queues())).into_response()).await
}

async fn report(sources: &Sources, partition: &str, render: fn(&Engine) -> Response) -> Response {
    if partition != views::PARTITION {
        return error(StatusCode::NOT_FOUND, "Partition not found");
    }
    let Some(state) = sources.snapshot().await else {
        return error(StatusCode::SERVICE_UNAVAILABLE, UNRESPONSIVE);
    };
    // A large cluster takes a while to write out, and must not do so on a thread that serves watches.
    let rendered = tokio::task::spawn_blocking(move || match state.engine() {
        Some(engine) => render(engine),
        None => error(StatusCode::SERVICE_UNAVAILABLE, &state.readiness().to_string()),
    });
    rendered
        .await
        .unwrap_or_else(|cause| error(StatusCode::INTERNAL_SERVER_ERROR, &cause.to_string()))
}

fn error(status: StatusCode, message: &str) -> Response {
    let body =
        json!({ "status_code": status.as_u16(), "message": message, "description": message });
    (status, Json(body)).into_response()
}
