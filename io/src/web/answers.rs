//! The routes of `alicorn explain`, `alicorn top` and a shadow.

use alicorn_core::model::Text;
use axum::Json;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use clap::ValueEnum;

use super::Shared;
use super::rest::{Answer, EngineUnavailable, Failure, Parameters};
use crate::answers::{Snapshot, Subject, Table};

const USUAL_ROWS: u64 = 20;
const USUAL_DIFFERENCES: u64 = 1000;

pub(super) async fn explain(sources: Shared, uri: Uri) -> Answer {
    let subject = Parameters::of_query(&uri).get("subject").and_then(|it| Subject::parse(it, None));
    let expected = "`subject` must be job/NAME, application/ID, podgroup/NAME or queue/PATH";
    let subject = subject.ok_or_else(|| Failure::bad_request(expected))?;
    let is_shadow = sources.shadow.is_some();
    let work = move |snapshot: Snapshot| {
        let mut answer =
            snapshot.answer(&subject).map_err(|why| Failure(StatusCode::NOT_FOUND, why))?;
        answer
            .causes
            .iter_mut()
            .filter(|_| is_shadow)
            .for_each(|it| it.message = in_a_shadow(&it.message));
        Ok(Json(answer).into_response())
    };
    sources.reports.compute(sources.for_answers(), work).await
}

pub(super) fn in_a_shadow(message: &Text) -> Text {
    format!("just after a takeover by this shadow: {message}").into()
}

pub(super) async fn top(sources: Shared, uri: Uri) -> Answer {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let tables = pairs.filter(|(key, _)| key == "table").map(|(_, it)| Table::from_str(&it, true));
    let tables = tables.collect::<Result<Vec<_>, _>>();
    let tables = tables.map_err(|_| {
        Failure::bad_request("`table` must be queues, applications, users or nodes")
    })?;
    let most = Parameters::of_query(&uri).number("limit")?.unwrap_or(USUAL_ROWS) as usize;
    let work = move |snapshot: Snapshot| {
        snapshot.state.engine().ok_or(EngineUnavailable::Remote)?;
        let tables = if tables.is_empty() { Table::value_variants() } else { &tables };
        Ok(Json(snapshot.top(tables, most)).into_response())
    };
    sources.reports.compute(sources.for_answers(), work).await
}

pub(super) async fn shadow(sources: Shared, uri: Uri) -> Answer {
    let absent =
        || Failure(StatusCode::NOT_FOUND, "this is no shadow; see `alicorn run --shadow`".into());
    let report = sources.shadow_report().ok_or_else(absent)?;
    let most = Parameters::of_query(&uri).number("limit")?.unwrap_or(USUAL_DIFFERENCES) as usize;
    let work = move |snapshot: Snapshot| {
        Ok(Json(report.answer(&snapshot, most, |_| true)).into_response())
    };
    sources.reports.compute(sources.for_answers(), work).await
}
