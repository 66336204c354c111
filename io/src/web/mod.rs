//! Health checks, metrics and the REST API. Every answer comes from a snapshot, so no reader holds up scheduling.

mod access;
mod answers;
mod certificates;
mod compression;
mod metrics;
mod relay;
mod rest;
mod ui;

use std::time::Duration;

use alicorn_core::engine::Engine;
use alicorn_core::{Kind, Readiness, SourceState, State};
use alicorn_simulate::printable;
use axum::extract::{self, Path};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

pub(crate) use self::access::{Access, TOKEN_HEADER};
pub(crate) use self::certificates::read_certificates;
use self::relay::Relay;
use self::rest::{Answer, Check, Failure, Turns, limit_and_allow_origins};
pub(crate) use self::rest::{EngineSource, EngineUnavailable, engine_routes};
use crate::answers::{Decisions, ShadowReport, Snapshot};
use crate::cluster::{Api, Impact, SettingsReport, WriteFence};
use crate::daemon::{Clock, Inbox};
use crate::listener;

/// A state task that takes longer than this to answer counts as dead.
pub(crate) const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const UNRESPONSIVE: &str = "the scheduler does not answer";
const HEALTH_REPORT: &str = "/ws/v1/scheduler/healthcheck";

type Settings = watch::Receiver<SettingsReport>;
type Shared = extract::State<Sources>;

#[derive(Clone)]
pub(crate) struct Sources {
    inbox: Inbox,
    api: Api,
    fence: WriteFence,
    settings: Settings,
    decisions: Decisions,
    shadow: Option<watch::Receiver<ShadowReport>>,
    reports: Turns,
    /// Apart from `reports`, so that no reader makes a scrape fail.
    scrapes: Turns,
}

impl Sources {
    pub fn new(
        inbox: Inbox,
        api: Api,
        fence: WriteFence,
        settings: Settings,
        decisions: Decisions,
    ) -> Self {
        let (reports, scrapes) = Default::default();
        Self { inbox, api, fence, settings, decisions, shadow: None, reports, scrapes }
    }

    pub fn of_shadow(self, reports: watch::Receiver<ShadowReport>) -> Self {
        Self { shadow: Some(reports), ..self }
    }

    fn shadow_report(&self) -> Option<ShadowReport> {
        Some(self.shadow.as_ref()?.borrow().clone())
    }

    async fn for_answers(&self) -> Result<Snapshot, Failure> {
        let (state, decisions) = (self.state().await?, self.decisions.clone());
        Ok(Snapshot { state, decisions, now: Clock::start().now() })
    }

    async fn state(&self) -> Result<State, Failure> {
        Ok(self.snapshot().await.ok_or(EngineUnavailable::Unresponsive)?)
    }

    async fn snapshot(&self) -> Option<State> {
        timeout(ANSWER_LIMIT, self.inbox.snapshot()).await.ok().flatten()
    }
}

impl EngineSource for Sources {
    fn engine(&self) -> BoxFuture<'_, Result<Engine, EngineUnavailable>> {
        Box::pin(async { Ok(self.engine_and_state().await?.0) })
    }

    fn engine_and_state(
        &self,
    ) -> BoxFuture<'_, Result<(Engine, Option<State>), EngineUnavailable>> {
        Box::pin(async {
            let state = self.snapshot().await.ok_or(EngineUnavailable::Unresponsive)?;
            Ok((state.engine().cloned().ok_or(EngineUnavailable::Remote)?, Some(state)))
        })
    }

    fn cluster_id(&self) -> Option<String> {
        self.settings.borrow().cluster_id.clone()
    }
}

pub(crate) async fn serve(
    listener: TcpListener,
    sources: Sources,
    access: Access,
) -> anyhow::Error {
    let relay = Relay::new(sources.fence.clone(), access.tls.clone());
    let routes = Router::new()
        .route("/ws/v1/explain/{namespace}/{pod}", get(explain))
        .route("/ws/v1/explain", get(answers::explain))
        .route("/ws/v1/top", get(answers::top))
        .route("/ws/v1/shadow", get(answers::shadow))
        .route("/ws/v1/ui", get(ui::view))
        .route(HEALTH_REPORT, get(health_report))
        .merge(rest::engine_views(sources.clone()))
        .route_layer(middleware::from_fn_with_state(relay, relay::to_leader))
        .merge(metrics::routes(get(scrape)))
        .route_layer(middleware::from_fn_with_state(access.clone(), access::check))
        .route_layer(middleware::from_fn(limit_and_allow_origins))
        .merge(ui::files())
        .route_layer(compression::layer())
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .with_state(sources);
    match access.tls {
        None => listener::serve_rest(listener, routes).await,
        Some(tls) => {
            let acceptor = || TlsAcceptor::from(tls.certificates.borrow().server.clone());
            listener::serve_rest_over_tls(listener, routes, acceptor).await
        }
    }
    anyhow::anyhow!("the HTTP server stopped")
}

async fn explain(sources: Shared, Path((namespace, pod)): Path<(String, String)>) -> Answer {
    let is_shadow = sources.shadow.is_some();
    sources
        .reports
        .compute(sources.state(), move |state| {
            let mut explanation = state.explain(&namespace.as_str().into(), &pod.as_str().into());
            if let Some(it) =
                explanation.as_mut().filter(|it| is_shadow && it.reason.as_str() != "Bound")
            {
                it.message = answers::in_a_shadow(&it.message);
            }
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

async fn scrape(sources: Shared) -> Answer {
    let process = sources.0.clone();
    let render = move |state| metrics::of_daemon(&process, &state).answer();
    sources.scrapes.compute(sources.state(), render).await
}

async fn health_report(sources: Shared) -> Answer {
    let (leader_state, problems) = (sources.fence.leader_state(), sources.api.health.problems());
    let failing_sources = problems.into_iter().filter(|problem| problem.source.is_some());
    let advice = failing_sources.map(|problem| problem.advice);
    let standby = (!leader_state.is_leading()).then(|| leader_state.to_string());
    let rejection = sources.settings.borrow().rejection.clone();
    let of_process = [
        Check::new("Leadership", "This replica leads", standby),
        Check::new("Sources", "Every kind of object can be listed and watched", advice),
        Check::new("Configuration", "The latest edit of the ConfigMaps was accepted", rejection),
    ];
    sources
        .reports
        .compute(sources.state(), |state| {
            let of_state = state.health().into_iter().map(Check::from);
            rest::health_report(of_state.chain(of_process).chain([application_sources(&state)]))
        })
        .await
}

fn application_sources(state: &State) -> Check {
    let failures = state.sources().filter_map(|(kind, source)| {
        let SourceState::Failed { cause, next_try } = source else { return None };
        let seconds = next_try.0.saturating_sub(Clock::start().now().0).div_ceil(1000);
        Some(format!("{kind:?} failed, next try within {seconds} s: {cause}"))
    });
    Check::new("Application sources", "No source of applications has failed", failures)
}

async fn health(sources: Shared) -> (StatusCode, String) {
    match sources.snapshot().await {
        Some(_) => (StatusCode::OK, "ok\n".into()),
        None => (StatusCode::SERVICE_UNAVAILABLE, format!("{UNRESPONSIVE}\n")),
    }
}

async fn readiness(sources: Shared) -> (StatusCode, String) {
    let readiness = sources.snapshot().await.map(|state| state.readiness());
    let leader_state = sources.fence.leader_state();
    let cause = match readiness {
        Some(_) if !leader_state.is_leading() => {
            let is_listing = !sources.fence.has_seen_all_pods();
            is_listing.then(|| Readiness::Listing(Kind::Pods).to_string())
        }
        Some(Readiness::Ready) => None,
        Some(cause) => Some(cause.to_string()),
        None => Some(UNRESPONSIVE.into()),
    };
    let problems = sources.api.health.problems();
    if cause.is_none() && problems.iter().all(|problem| problem.impact == Impact::Tolerable) {
        let warning =
            if leader_state.is_leading() { String::new() } else { format!(": {leader_state}") };
        return (StatusCode::OK, format!("ok{}\n", printable(&warning)));
    }
    let lines = cause.into_iter().chain(problems.into_iter().map(|problem| problem.advice));
    (StatusCode::SERVICE_UNAVAILABLE, lines.map(|line| printable(&line) + "\n").collect())
}
