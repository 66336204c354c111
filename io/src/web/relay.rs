//! A Service sends requests to any replica, and only the leader knows the queues and allocations. The others pass them on.

use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::ACCEPT;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use super::{Failure, HEALTH_REPORT};
use crate::cluster::{Holder, LeaderState, WriteFence};

/// Two replicas can each take the other for the leader. A request with this header goes no further.
const RELAYED: &str = "x-alicorn-relayed";

#[derive(Clone)]
pub(super) struct Relay {
    fence: WriteFence,
    client: Client<HttpConnector, Body>,
}

impl Relay {
    pub fn new(fence: WriteFence) -> Self {
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(4).build_http();
        Self { fence, client }
    }

    /// The answer is passed on as it comes, so an event stream works too.
    fn fetch(
        &self,
        leader: SocketAddr,
        request: &Request,
    ) -> impl Future<Output = anyhow::Result<Response>> + use<> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let mut relayed = Request::get(format!("http://{leader}{path}")).header(RELAYED, "1");
        for types in request.headers().get_all(ACCEPT) {
            relayed = relayed.header(ACCEPT, types);
        }
        let response = relayed.body(Body::empty()).map(|relayed| self.client.request(relayed));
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
