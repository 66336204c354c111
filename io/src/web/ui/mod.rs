//! The web page. Its files hold no data, and so are open to all. Its script fetches each view, as HTML, from a route
//! that is guarded like any other.

mod jobs;
mod nodes;
mod overview;
mod parts;
mod shadow;

use alicorn_core::Readiness;
use axum::Router;
use axum::http::Uri;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use maud::html;

use super::Shared;
use super::rest::{Answer, Parameters};
use crate::answers::Snapshot;

/// Bars get their lengths from `style` attributes.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; \
                      style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'";

pub(super) fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let file = |kind, text: &'static str| get(async move || respond(kind, text));
    Router::new()
        // Relative, so that it holds behind a proxy.
        .route("/ui", get(async || Redirect::temporary("ui/")))
        .route("/ui/", file("text/html", include_str!("index.html")))
        .route("/ui/page.css", file("text/css", include_str!("page.css")))
        .route("/ui/page.js", file("text/javascript", include_str!("page.js")))
}

pub(super) async fn view(sources: Shared, uri: Uri) -> Answer {
    let (query, levels) =
        (Parameters::of_query(&uri), sources.settings.borrow().topology_levels.clone());
    let report = sources.shadow_report();
    let work = move |snapshot: Snapshot| {
        let (search, readiness) =
            (query.get("search").unwrap_or_default().trim(), snapshot.state.readiness());
        let view = html! {
            @if let Some(it) = &report { (shadow::notice(it)) }
            @if readiness != Readiness::Ready { p.notice { "Not scheduling yet: " (readiness) } }
            @if snapshot.state.engine().is_none() {
                p.notice { "The engine runs in another process, so queues and nodes are not shown." }
            }
            @match (query.get("subject"), query.get("view")) {
                (Some(subject), _) => (jobs::one(&snapshot, subject)),
                (None, Some("jobs")) => (jobs::all(&snapshot, search)),
                (None, Some("nodes")) => (nodes::map(&snapshot, &query, &levels)),
                (None, Some("decisions")) => @match &report {
                    Some(it) => (shadow::differences(it, &snapshot, search)),
                    None => (overview::decisions(&snapshot, search)),
                },
                (None, _) => (overview::page(&snapshot, search)),
            }
        };
        Ok(respond("text/html", view.into_string()))
    };
    sources.reports.compute(sources.for_answers(), work).await
}

fn respond(kind: &str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-cache"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, [(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], body).into_response()
}
