//! A Service sends requests to any replica, and only the leader knows the queues and allocations. The others pass them on.

use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, AUTHORIZATION};
use axum::http::{HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use super::access::{TOKEN_HEADER, Tls};
use super::{Failure, HEALTH_REPORT};
use crate::cluster::{Holder, LeaderState, WriteFence};

/// Two replicas can each take the other for the leader. A request with this header goes no further.
const RELAYED: &str = "x-alicorn-relayed";

#[derive(Clone)]
pub(super) struct Relay {
    fence: WriteFence,
    client: Client<HttpConnector, Body>,
    tls: Option<Tls>,
}

impl Relay {
    pub fn new(fence: WriteFence, tls: Option<Tls>) -> Self {
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(4).build_http();
        Self { fence, client, tls }
    }

    /// The answer is passed on as it comes, so an event stream works too.
    fn fetch(
        &self,
        leader: SocketAddr,
        request: &Request,
    ) -> impl Future<Output = anyhow::Result<Response>> + use<> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let mut relayed = Request::get(format!("{scheme}://{leader}{path}")).header(RELAYED, "1");
        // The leader checks the caller again. A token never travels in plain text.
        let tokens =
            self.tls.iter().flat_map(|_| [AUTHORIZATION, HeaderName::from_static(TOKEN_HEADER)]);
        for name in [ACCEPT].into_iter().chain(tokens) {
            for value in request.headers().get_all(&name) {
                relayed = relayed.header(&name, value);
            }
        }
        let response = relayed.body(Body::empty()).map(|relayed| match &self.tls {
            None => self.client.request(relayed),
            // A client for each request, so that it trusts the authority of the moment.
            Some(Tls { certificates, name }) => {
                let connector = HttpsConnectorBuilder::new()
                    .with_tls_config(certificates.borrow().client.clone())
                    .https_only()
                    .with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
                Client::builder(TokioExecutor::new())
                    .build(connector.enable_http1().build())
                    .request(relayed)
            }
        });
        async { Ok(response?.await?.map(Body::new)) }
    }
}

pub(super) async fn to_leader(relay: State<Relay>, request: Request, next: Next) -> Response {
    let leader_state = relay.fence.leader_state();
    // The one route that takes a POST validates a file, which any replica can do.
    if leader_state.is_leading() || request.method() == Method::POST {
        return next.run(request).await;
    }
    let mut cause = format!("this replica is {leader_state}");
    if let LeaderState::Standby(Some(Holder { address: Some(leader), .. })) = leader_state
        && !request.headers().contains_key(RELAYED)
    {
        match relay.fetch(leader, &request).await {
            Ok(response) => return response,
            Err(error) => {
                cause += &format!(", and does not answer at {leader}: {}", error.root_cause())
            }
        }
    }
    if request.uri().path() == HEALTH_REPORT {
        return next.run(request).await;
    }
    Failure(StatusCode::SERVICE_UNAVAILABLE, cause).into_response()
}
