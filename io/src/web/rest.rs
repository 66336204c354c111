//! The `/ws/v1` routes that need nothing but an [`Engine`]. Whichever process holds the engine serves them.

use std::sync::Arc;

use alicorn_core::engine::Engine;
use axum::extract::{self, Path};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures::future::BoxFuture;
use serde_json::json;

use super::{UNRESPONSIVE, views};

/// Gives snapshots of the engine.
pub(crate) trait EngineSource: Send + Sync + 'static {
    fn engine(&self) -> BoxFuture<'_, Result<Engine, NoLedger>>;
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoLedger {
    #[error("{UNRESPONSIVE}")]
    Unresponsive,
    #[error(
        "the engine runs in another process, which holds the queues and allocations; \
         `alicorn engine` serves this route on its --http address"
    )]
    Remote,
}

type Shared = extract::State<Arc<dyn EngineSource>>;

pub(crate) fn engine_routes(source: impl EngineSource) -> Router {
    Router::new()
        .route("/ws/v1/partition/{partition}/nodes", get(nodes))
        .route("/ws/v1/partition/{partition}/queues", get(queues))
        .with_state(Arc::new(source) as Arc<dyn EngineSource>)
}

async fn nodes(source: Shared, Path(partition): Path<String>) -> Response {
    report(&source, &partition, |engine| Json(views::nodes(engine.nodes())).into_response()).await
}

async fn queues(source: Shared, Path(partition): Path<String>) -> Response {
    report(&source, &partition, |engine| Json(views::root(engine.queues())).into_response()).await
}

async fn report(source: &Shared, partition: &str, render: fn(&Engine) -> Response) -> Response {
    if partition != views::PARTITION {
        return error(StatusCode::NOT_FOUND, "Partition not found");
    }
    let engine = match source.engine().await {
        Ok(engine) => engine,
        Err(cause) => {
            let status = match cause {
                NoLedger::Unresponsive => StatusCode::SERVICE_UNAVAILABLE,
                NoLedger::Remote => StatusCode::NOT_IMPLEMENTED,
            };
            return error(status, &cause.to_string());
        }
    };
    // A large cluster takes a while to write out, and must not do so on a thread that serves watches.
    let rendered = tokio::task::spawn_blocking(move || render(&engine)).await;
    rendered.unwrap_or_else(|cause| error(StatusCode::INTERNAL_SERVER_ERROR, &cause.to_string()))
}

fn error(status: StatusCode, message: &str) -> Response {
    let body =
        json!({ "status_code": status.as_u16(), "message": message, "description": message });
    (status, Json(body)).into_response()
}
