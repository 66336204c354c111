//! The engine's latest events, in batches or as they come.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use alicorn_core::engine::Engine;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::json;
use tokio::sync::mpsc::{self, Sender};
use tokio::time::sleep;

use super::Server;
use super::common::{Answer, Failure, Parameters, RestRequest, answer};

pub(super) const STREAMS_AT_ONCE: usize = 16;
const LARGEST_BATCH: usize = 10_000;
/// Of a stream. It is written on a thread that also serves watches.
const LARGEST_CHUNK: usize = 1000;
/// How often a stream that has caught up takes a snapshot.
const INTERVAL: Duration = Duration::from_millis(250);
/// A reader that takes nothing for this long loses its stream.
const STALL_LIMIT: Duration = Duration::from_secs(30);

/// Tells one run of event ids from another, across processes and across the engines of one.
#[derive(Clone, Default)]
pub(super) struct Instance(RandomState);

impl Instance {
    fn uuid(&self, engine: &Engine) -> String {
        let part = |index: u8| self.0.hash_one((engine.started().0, index));
        let (a, b, c) = (part(0) as u32, part(1) as u16, part(2) & 0xfff);
        format!("{a:08x}-{b:04x}-4{c:03x}-8{:03x}-{:012x}", part(3) & 0xfff, part(4) >> 16)
    }
}

pub(super) fn batch(engine: &Engine, RestRequest { query, instance, .. }: &RestRequest) -> Answer {
    let count = match query.number("count")? {
        Some(0) => return Err(Failure::bad_request(r#"0 is not a valid value for "count""#)),
        count => count.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX),
    };
    let ids = engine.event_ids();
    let records = engine.events(query.number("start")?.unwrap_or(ids.start));
    answer(json!({
        "InstanceUUID": instance.uuid(engine),
        "LowestID": ids.start,
        "HighestID": ids.end.saturating_sub(1),
        "EventRecords": Vec::from_iter(records.take(count.min(LARGEST_BATCH))),
    }))
}

pub(super) async fn stream(State(server): State<Server>, uri: Uri) -> Answer {
    let past = Parameters::of_query(&uri).number("count")?.unwrap_or(0);
    let place = server.streams.clone().try_acquire_owned().map_err(|_| {
        Failure(StatusCode::SERVICE_UNAVAILABLE, "Too many streaming connections".into())
    })?;
    let engine = server.source.engine().await?;
    let ids = engine.event_ids();
    let (uuid, next) = (server.instance.uuid(&engine), ids.end.saturating_sub(past).max(ids.start));
    let (sender, mut chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            _ = feed(&server, &uuid, next, &sender) => {}
        }
        drop(place);
    });
    let chunks = futures::stream::poll_fn(move |context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>))
    });
    Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(chunks)).into_response())
}

/// Ends with an error body rather than leave a gap.
async fn feed(server: &Server, uuid: &str, mut next: u64, sender: &Sender<String>) -> Option<()> {
    let send = async |lines: String| sender.send_timeout(lines, STALL_LIMIT).await.ok();
    send(format!("{}\n", json!({ "InstanceUUID": uuid }))).await?;
    loop {
        match chunk(server, uuid, next).await {
            Ok(lines) if lines.is_empty() => sleep(INTERVAL).await,
            Ok(lines) => {
                next += lines.len() as u64;
                send(lines.concat()).await?;
            }
            Err(failure) => return send(format!("{}\n", failure.body())).await,
        }
    }
}

async fn chunk(server: &Server, uuid: &str, next: u64) -> Result<Vec<String>, Failure> {
    let engine = server.source.engine().await?;
    if server.instance.uuid(&engine) != uuid {
        return Err(Failure(StatusCode::GONE, "the engine has started afresh".into()));
    }
    if next < engine.event_ids().start {
        return Err(Failure(StatusCode::GONE, "events came faster than they were read".into()));
    }
    let lines = engine.events(next).take(LARGEST_CHUNK).map(|event| serde_json::to_string(&event));
    lines.map(|line| Ok(line.map_err(Failure::internal)? + "\n")).collect()
}
