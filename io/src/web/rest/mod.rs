//! The `/ws/v1` routes that need nothing but an [`Engine`]. Whichever process holds the engine serves them.

#[macro_use]
mod shape;

mod allocations;
mod applications;
mod cluster;
mod common;
mod config;
mod events;
mod nodes;
mod queues;
#[cfg(test)]
pub(super) mod tests;
mod turns;
mod usage;

use std::sync::Arc;

use alicorn_core::State;
use alicorn_core::engine::Engine;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::routing::{get, post};
use axum::{Router, middleware};
use futures::future::BoxFuture;
use tokio::sync::Semaphore;

pub(super) use self::cluster::{Check, health_report};
pub(super) use self::common::{Answer, Failure, Parameters, limit_and_allow_origins};
use self::common::{answer, view};
pub(super) use self::nodes::nodes_by_tenths;
pub(super) use self::turns::Turns;
use super::{HEALTH_REPORT, UNRESPONSIVE, compression, metrics};

/// Gives snapshots of the engine.
pub(crate) trait EngineSource: Send + Sync + 'static {
    fn engine(&self) -> BoxFuture<'_, Result<Engine, EngineUnavailable>>;

    /// With the state that it is part of, if the shim is in this process. Only the shim knows the filters.
    fn engine_and_state(
        &self,
    ) -> BoxFuture<'_, Result<(Engine, Option<State>), EngineUnavailable>> {
        Box::pin(async { Ok((self.engine().await?, None)) })
    }

    /// The setting `service.clusterId`, if the source knows it.
    fn cluster_id(&self) -> Option<String> {
        None
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum EngineUnavailable {
    #[error("{UNRESPONSIVE}")]
    Unresponsive,
    #[error(
        "the engine runs in another process, which holds the queues and allocations; \
         `alicorn engine` serves this route on its --http address"
    )]
    Remote,
}

#[derive(Clone)]
struct Server {
    source: Arc<dyn EngineSource>,
    answers: Turns,
    /// Apart from `answers`, so that a slow upload holds up no reader.
    uploads: Turns,
    streams: Arc<Semaphore>,
    instance: events::Instance,
}

impl Server {
    fn new(source: impl EngineSource) -> Self {
        Self {
            source: Arc::new(source),
            answers: Turns::default(),
            uploads: Turns::default(),
            streams: Semaphore::new(events::STREAMS_AT_ONCE).into(),
            instance: events::Instance::default(),
        }
    }
}

/// For a process that holds an engine and nothing else.
pub(crate) fn engine_routes(source: impl EngineSource) -> Router {
    views()
        .route(HEALTH_REPORT, view(cluster::health))
        .merge(metrics::routes(view(|engine, _| metrics::of_engine(engine).answer())))
        .route_layer(middleware::from_fn(limit_and_allow_origins))
        .route_layer(compression::layer())
        .with_state(Server::new(source))
}

/// For the daemon, whose health report and metrics have more to tell.
pub(super) fn engine_views<S>(source: impl EngineSource) -> Router<S> {
    views().with_state(Server::new(source))
}

fn views() -> Router<Server> {
    let partition = Router::new()
        .route("/nodes", view(|engine, _| answer(nodes::all(engine))))
        .route("/node/{node}", view(nodes::one))
        .route("/queues", view(|engine, _| answer(queues::root(engine))))
        .route("/queue/{queue}", view(queues::one))
        .route("/placementrules", view(|engine, _| answer(queues::placement_rules(engine))))
        .route("/queue/{queue}/applications", view(applications::list))
        .route("/queue/{queue}/applications/{state}", view(applications::list))
        .route("/queue/{queue}/application/{application}", view(applications::one))
        .route("/applications/{state}", view(applications::list))
        .route("/application/{application}", view(applications::one))
        .route("/usage/users", view(usage::users))
        .route("/usage/user/{user}", view(usage::user))
        .route("/usage/groups", view(usage::groups))
        .route("/usage/group/{group}", view(usage::group));
    let moved = (StatusCode::MOVED_PERMANENTLY, [(LOCATION, "/debug/fullstatedump")]);
    let version_1 = Router::new()
        .nest("/partition/{partition}", partition)
        .route("/clusters", view(|engine, request| answer(cluster::info(engine, request))))
        .route("/partitions", view(|engine, request| answer([cluster::partition(engine, request)])))
        .route("/history/apps", view(cluster::application_history))
        .route("/history/containers", view(cluster::container_history))
        .route("/scheduler/node-utilizations", view(nodes::utilizations))
        .route("/config", view(config::in_force))
        .route("/validate-conf", post(config::validate))
        .route("/events/batch", view(events::batch))
        .route("/events/stream", get(events::stream))
        .route("/fullstatedump", get(moved));
    Router::new().nest("/ws/v1", version_1).route("/debug/fullstatedump", view(cluster::dump))
}
