//! What all routes have in common: snapshots, limits, headers and error bodies.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use alicorn_core::engine::Engine;
use alicorn_core::model::{Instant, QueuePath};
use axum::Json;
use axum::extract::{RawPathParams, Request, State};
use axum::http::header::{
    ACCEPT, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use super::events::Instance;
use super::shape::PARTITION;
use super::{EngineUnavailable, Server};
use crate::daemon::Clock;

const DEFAULT_CLUSTER_ID: &str = "mycluster";
/// From a request's head to its answer's, with the wait for its turn and the reading of its body.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// It becomes YuniKorn's error body.
pub(in crate::web) struct Failure(pub StatusCode, pub String);

pub(in crate::web) type Answer = Result<Response, Failure>;

impl Failure {
    pub fn not_found(what: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("{what} not found"))
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, message.to_string())
    }

    pub fn internal(cause: impl Display) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())
    }

    pub(super) fn body(&self) -> serde_json::Value {
        let Self(status, message) = self;
        json!({ "status_code": status.as_u16(), "message": message, "description": message })
    }
}

impl From<EngineUnavailable> for Failure {
    fn from(cause: EngineUnavailable) -> Self {
        let status = match cause {
            EngineUnavailable::Unresponsive => StatusCode::SERVICE_UNAVAILABLE,
            EngineUnavailable::Remote => StatusCode::NOT_IMPLEMENTED,
        };
        Self(status, cause.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(self.body())).into_response()
    }
}

pub(super) fn answer(body: impl Serialize) -> Answer {
    Ok(Json(body).into_response())
}

pub(in crate::web) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn of_query(uri: &Uri) -> Self {
        let query = uri.query().unwrap_or_default();
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The value as it is, and then unescaped once more. YuniKorn's clients escape the names of queues, users and
    /// groups as for a query, and then again as part of the path.
    pub fn spellings(&self, name: &str) -> impl Iterator<Item = String> {
        self.get(name).into_iter().flat_map(|value| {
            let query = format!("={}", value.replace('&', "%26"));
            let unescaped = form_urlencoded::parse(query.as_bytes()).map(|(_, value)| value);
            [value.to_owned(), unescaped.collect()]
        })
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, Failure> {
        let refuse =
            |_| Failure::bad_request(format!("`{name}` must be a whole number, 0 or more"));
        self.get(name).filter(|text| !text.is_empty()).map(str::parse).transpose().map_err(refuse)
    }
}

/// What a request asks, besides its route.
pub(super) struct RestRequest {
    pub path: Parameters,
    pub query: Parameters,
    pub accepts_json: bool,
    pub now: Instant,
    pub instance: Instance,
    pub cluster_id: String,
    /// The one that the engine is part of, if any.
    pub state: Option<alicorn_core::State>,
}

impl RestRequest {
    /// The one that the path names, if it names one.
    pub fn queue(&self) -> Result<Option<QueuePath>, Failure> {
        let path = || self.path.spellings("queue").find_map(|name| QueuePath::parse(&name));
        let read = |_| path().ok_or_else(|| Failure::bad_request("Invalid queue name"));
        self.path.get("queue").map(read).transpose()
    }
}

/// A `GET` route that is a function of one snapshot.
pub(super) fn view(render: fn(&Engine, &RestRequest) -> Answer) -> MethodRouter<Server> {
    get(async move |server: State<Server>, path: RawPathParams, uri: Uri, headers: HeaderMap| {
        let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok());
        let path = path.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let request = RestRequest {
            path: Parameters(path),
            query: Parameters::of_query(&uri),
            accepts_json: accepted.is_some_and(|types| types.starts_with("application/json")),
            now: Clock::start().now(),
            instance: server.instance.clone(),
            cluster_id: server.source.cluster_id().unwrap_or_else(|| DEFAULT_CLUSTER_ID.into()),
            state: None,
        };
        if request.path.get("partition").is_some_and(|name| !name.eq_ignore_ascii_case(PARTITION)) {
            return Err(Failure::not_found("Partition"));
        }
        let snapshot = async { Ok(server.source.engine_and_state().await?) };
        server
            .answers
            .compute_for(uri.path(), snapshot, move |(engine, state)| {
                render(&engine, &RestRequest { state, ..request })
            })
            .await
    })
}

/// The time limit, and the headers that let a page from anywhere read the answers.
pub(in crate::web) async fn limit_and_allow_origins(request: Request, next: Next) -> Response {
    let response = if request.method() == Method::OPTIONS {
        StatusCode::OK.into_response()
    } else {
        timeout(TIME_LIMIT, next.run(request)).await.unwrap_or_else(|_| {
            let message = format!("the request took longer than {} s", TIME_LIMIT.as_secs());
            Failure(StatusCode::SERVICE_UNAVAILABLE, message).into_response()
        })
    };
    let headers = [
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, OPTIONS, POST"),
        (ACCESS_CONTROL_ALLOW_HEADERS, "X-Requested-With,Content-Type,Accept,Origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, response).into_response()
}
