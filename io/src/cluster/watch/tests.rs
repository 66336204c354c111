//! The watch against a scripted server, for faults that a real one cannot be made to have on cue.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::RawQuery;
use expect_test::{Expect, expect};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::*;
use crate::cluster::credentials::Credentials;

type Response = (u16, String);

/// Takes the requests and the changes, in their order, and `None` once the script has run out.
type Transcript = mpsc::UnboundedSender<Option<String>>;

impl Observer for Transcript {
    async fn observe(&mut self, change: Change<'_>) {
        let name = |json: &str| Metadata::of(json.as_bytes()).map_or("?".into(), |it| it.name);
        let line = match change {
            Change::ListStarted => "started".into(),
            Change::Listed(json) => format!("listed {}", name(json)),
            Change::ListFinished => "finished".into(),
            Change::Updated(json) => format!("updated {}", name(json)),
            Change::Gone(metadata) => format!("gone {}", metadata.name),
        };
        self.send(Some(format!("  {line}"))).unwrap();
    }
}

async fn transcribe(script: Vec<Response>) -> String {
    let (transcript, mut lines) = mpsc::unbounded_channel();
    let (script, requests) = (Arc::new(Mutex::new(VecDeque::from(script))), transcript.clone());
    let answer = async move |RawQuery(query)| {
        let query: String = Option::unwrap_or_default(query);
        let relevant = ["watch", "continue", "resourceVersion", "sendInitialEvents"];
        let relevant =
            query.split('&').filter(|pair| relevant.iter().any(|it| pair.starts_with(it)));
        let request = ["GET"].into_iter().chain(relevant).collect::<Vec<_>>().join(" ");
        let _ = requests.send(Some(request));
        let (code, body) = script.lock().unwrap().pop_front().unwrap_or_else(|| {
            let _ = requests.send(None);
            (500, String::new())
        });
        (StatusCode::from_u16(code).unwrap(), body)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());

    let (path, resource) = ("/things".into(), "things".into());
    let collection = Collection { path, resource, field_selector: None, impact: Impact::Tolerable };
    let mut tasks = Tasks::new();
    let api = Api::new(&Credentials::of(kube::Config::new(url)).unwrap()).unwrap();
    Watch::spawn(&api, collection, transcript, &mut tasks);
    let mut text = String::new();
    while let Some(line) = lines.recv().await.flatten() {
        // The request for the next page races with the objects of this one, so the transcript puts it before them.
        let place = match line.contains("continue") {
            true => text.rfind("GET\n").unwrap() + "GET\n".len(),
            false => text.len(),
        };
        text.insert_str(place, &(line + "\n"));
    }
    text
}

async fn check(script: Vec<Response>, expected: Expect) {
    expected.assert_eq(&transcribe(script).await);
}

fn object(name: &str, version: &str) -> Value {
    json!({ "metadata": { "name": name, "resourceVersion": version } })
}

fn page(version: &str, next: &str, items: &[Value]) -> Response {
    let metadata = json!({ "resourceVersion": version, "continue": next });
    (200, json!({ "metadata": metadata, "items": items }).to_string())
}

fn stream(notifications: &[(&str, Value)]) -> Response {
    let line = |(kind, object): &(&str, Value)| json!({ "type": kind, "object": object });
    (200, notifications.iter().map(|it| line(it).to_string() + "\n").collect())
}

fn status(code: u16, message: &str) -> Value {
    json!({ "kind": "Status", "metadata": {}, "code": code, "message": message })
}

fn failure(code: u16, message: &str) -> Response {
    (code, status(code, message).to_string())
}

#[tokio::test]
async fn a_list_is_paged_past_a_bad_object_and_a_watch_resumes_where_it_ended() {
    let script = vec![
        page("1", "more", &[json!({ "metadata": 7 }), object("a", "1")]),
        page("1", "", &[object("b", "1")]),
        stream(&[("MODIFIED", object("a", "2")), ("DELETED", object("b", "3"))]),
        stream(&[("BOOKMARK", object("", "4")), ("ERROR", status(500, "oops"))]),
        failure(503, "unavailable"),
        (200, r#"{"type":"ADDED","object":{"meta"#.into()),
    ];
    check(
        script,
        expect![[r#"
              started
            GET
            GET continue=more
              listed ?
              listed a
              listed b
            GET watch=true resourceVersion=1
              finished
              updated a
              gone b
            GET watch=true resourceVersion=3
            GET watch=true resourceVersion=4
            GET watch=true resourceVersion=4
            GET watch=true resourceVersion=4
        "#]],
    )
    .await;
}

#[tokio::test]
async fn whatever_loses_our_place_leads_to_a_new_list() {
    let too_large = "Timeout: Too large resource version: 9, current: 3";
    for loss in [
        failure(410, "too old resource version"),
        stream(&[("ERROR", status(410, "too old resource version"))]),
        failure(504, too_large),
        stream(&[("ERROR", status(504, too_large))]),
        stream(&[("ADDED", json!({}))]),
        (200, "not JSON\n".into()),
    ] {
        let text = transcribe(vec![page("1", "", &[]), stream(&[]), loss.clone()]).await;
        assert!(text.ends_with("resourceVersion=1\n  started\nGET\n"), "{loss:?}:\n{text}");
    }
}

#[tokio::test]
async fn a_watch_that_keeps_failing_lists_again() {
    let mut script = vec![page("1", "", &[]), stream(&[])];
    script.extend(vec![failure(403, "forbidden"); 8]);
    let text = transcribe(script).await;
    assert!(text.matches("started").count() > 1, "{text}");
    assert_eq!(text.matches("finished").count(), 1, "{text}");
}

#[tokio::test]
async fn a_list_counts_only_once_it_is_whole_and_watched() {
    let script = vec![
        page("1", "more", &[object("a", "1")]),
        failure(410, "the continue token has expired"),
        page("2", "", &[object("b", "2")]),
        failure(403, "forbidden"),
        page("3", "", &[]),
        stream(&[]),
    ];
    check(
        script,
        expect![[r#"
              started
            GET
            GET continue=more
              listed a
              started
            GET
              listed b
            GET watch=true resourceVersion=2
              started
            GET
            GET watch=true resourceVersion=3
              finished
            GET watch=true resourceVersion=3
        "#]],
    )
    .await;
}

#[tokio::test]
async fn pauses_grow_although_each_list_begins_well() {
    let attempt = [page("1", "more", &[object("a", "1")]), failure(403, "forbidden")];
    let started = Instant::now();
    transcribe(attempt.into_iter().cycle().take(8).collect()).await;
    assert!(started.elapsed() >= Duration::from_millis(100 + 200 + 400 + 800));
}

#[tokio::test]
async fn a_page_that_is_throttled_or_fails_is_asked_for_again() {
    let pages = [page("1", "more", &[object("a", "1")]), page("1", "", &[object("b", "1")])];
    let mut script = Vec::from(pages);
    script.splice(1..1, [(429, "Too many requests".into()), failure(503, "unavailable")]);
    script.push(stream(&[]));
    let started = Instant::now();
    let text = transcribe(script).await;
    let counts =
        ["started", "continue=more", "listed", "finished"].map(|it| text.matches(it).count());
    assert_eq!(counts, [1, 3, 2, 1], "{text}");
    assert!(started.elapsed() >= Duration::from_secs(1));
}
