//! `alicorn engine`: the built-in engine as a gRPC server.

mod connections;
mod services;
mod session;
#[cfg(test)]
mod tests;
mod worker;

use anyhow::{Context, Result, anyhow};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, extract};
use tokio::net::TcpListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tracing::info;

use self::connections::limited;
use self::services::Services;
use super::access::{self, Listener};
use super::proto::alicorn::companion_server::CompanionServer;
use super::proto::si::scheduler_server::SchedulerServer;
use super::{CONNECTION_WINDOW, MESSAGE_LIMIT, PING_INTERVAL, PING_LIMIT, STREAM_WINDOW, proto};
use crate::cli::EngineOptions;
use crate::daemon;
use crate::web::{self, EngineSource};

/// On one connection. A shim has four.
const MOST_STREAMS: u32 = 16;

pub(crate) async fn serve(options: EngineOptions) -> Result<()> {
    let signalled = daemon::signalled()?;
    let mut server = Server::builder();
    if let Some(tls) = access::server_tls(&options)? {
        let advice = "cannot use --tls-cert, --tls-key and --tls-client-ca";
        server = server.tls_config(tls).context(advice)?;
    }
    let services = Services::default();
    let (listener, url) = Listener::open(&options).await?;
    info!("Alicorn {} is serving its engine at {url}", env!("CARGO_PKG_VERSION"));
    // There is nothing to save: the shim tells the next engine everything.
    let outcome = tokio::select! {
        () = signalled => Ok(()),
        stopped = serve_grpc(server, listener, services.clone()) => stopped,
        stopped = serve_http(options.http.as_deref(), services.clone()) => stopped,
    };
    services.close();
    outcome
}

async fn serve_grpc(server: Server, listener: Listener, services: Services) -> Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<SchedulerServer<Services>>().await;
    reporter.set_serving::<CompanionServer<Services>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let scheduler = SchedulerServer::new(services.clone());
    let router = server
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(MOST_STREAMS)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_LIMIT))
        .add_service(scheduler.max_decoding_message_size(MESSAGE_LIMIT))
        .add_service(CompanionServer::new(services).max_decoding_message_size(MESSAGE_LIMIT))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    match listener {
        Listener::Tcp(it) => {
            router
                .serve_with_incoming(limited(TcpIncoming::from(it).with_nodelay(Some(true))))
                .await?
        }
        Listener::Unix(it) => {
            router.serve_with_incoming(limited(UnixListenerStream::new(it))).await?
        }
    }
    Err(anyhow!("the gRPC server stopped"))
}

async fn serve_http(address: Option<&str>, services: Services) -> Result<()> {
    let Some(address) = address else { return std::future::pending().await };
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {address}; change --http"))?;
    info!("the REST API is listening on {}", listener.local_addr()?);
    let routes = Router::new().route("/healthz", get(health)).with_state(services.clone());
    crate::listener::serve_rest(listener, routes.merge(web::engine_routes(services))).await;
    Err(anyhow!("the HTTP server stopped"))
}

async fn health(services: extract::State<Services>) -> (StatusCode, String) {
    match services.engine().await {
        Ok(_) => (StatusCode::OK, "ok\n".into()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}
