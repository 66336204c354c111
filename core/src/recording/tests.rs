use std::sync::Arc;

use expect_test::{Expect, expect};
use serde_json::{Value, json};

use super::format::{Fields, Header, digest};
use super::*;
use crate::engine::Config;
use crate::manifest::Decoder;
use crate::model::Instant;
use crate::{Effect, Event, Kind, State, step};

/// A dozen steps, in which one pod is bound.
pub(super) fn recording() -> String {
    let node = json!({
        "metadata": { "name": "n", "uid": "n-1" },
        "status": { "allocatable": { "cpu": "1", "pods": "10" } },
    });
    let pod = json!({
        "metadata": { "namespace": "ns", "name": "p", "uid": "p-1" },
        "spec": { "schedulerName": "yunikorn", "containers": [{ "name": "c" }] },
    });
    let mut decoder = Decoder::default();
    let mut events =
        vec![Event::Tick(Instant(1)), Event::Configured(Config::default()), Event::Lead];
    let lists = Kind::REQUIRED.iter();
    events.extend(lists.flat_map(|kind| [Event::ListStarted(*kind), Event::ListFinished(*kind)]));
    let namespace = decoder.namespace(r#"{"metadata":{"name":"ns","uid":"ns-1"}}"#).unwrap();
    events.push(Event::NamespaceSeen(Arc::new(namespace)));
    events.push(Event::NodeSeen(Arc::new(decoder.node(&node.to_string()).unwrap())));
    events.push(Event::PodSeen(Arc::new(decoder.pod(&pod.to_string()).unwrap())));
    events.push(Event::Tick(Instant(2)));

    let (mut state, mut text, mut binds) = (State::new(), header(), 0);
    for event in events {
        let effects;
        (state, effects) = step(state, event.clone());
        binds += effects.iter().filter(|effect| matches!(effect, Effect::Bind { .. })).count();
        text += &step_line(&event, &effects);
    }
    assert_eq!(binds, 1);
    text
}

fn replay(text: &str) -> Result<Summary, ReplayError> {
    let mut lines = text.as_bytes().split_inclusive(|byte| *byte == b'\n');
    lines.try_fold(Replay::new(), Replay::line)?.finish()
}

fn check(text: &str, expected: Expect) {
    let outcome =
        replay(text).map_or_else(|error| error.to_string(), |summary| summary.to_string());
    expected.assert_eq(&outcome);
}

#[test]
fn a_recording_replays_however_an_editor_saved_it() {
    let text = recording() + &end_line("the test is over");
    let summary = replay(&text).unwrap();
    assert!(summary.to_string().ends_with("ends because the test is over"), "{summary}");
    assert_eq!(
        summary.to_string().split(' ').next(),
        Some(&*(text.lines().count() - 2).to_string())
    );
    for saved in [&format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")), text.trim_end()] {
        assert_eq!(replay(saved).unwrap(), summary);
    }
}

#[test]
fn a_recording_cut_at_any_byte_replays_up_to_there() {
    let text = recording();
    for length in header().len()..text.len() {
        let kept = text.get(..length).unwrap();
        let summary = replay(kept).unwrap().to_string();
        let whole_lines = text.get(..=length).unwrap().matches('\n').count();
        assert!(summary.starts_with(&format!("{} steps", whole_lines - 1)), "{summary}");
        assert!(summary.contains("is cut off"), "{summary}");
    }
}

#[test]
fn what_cannot_be_read_is_named_with_its_line() {
    check("", expect!["line 1: this is not the header of an Alicorn recording"]);
    check("apiVersion: v1\n", expect!["line 1: this is not the header of an Alicorn recording"]);
    check(
        &header().replace(r#""version":2"#, r#""version":3"#),
        expect![
            "line 1: the recording has version 3, and this release reads up to version 2; use a newer Alicorn"
        ],
    );
    check(
        &(header() + "{\"event\":\"Lead\"}\n{\"event\":\n"),
        expect!["line 3: damaged: EOF while parsing a value at column 9"],
    );
    check(&(header() + "{}\n"), expect!["line 2: damaged: expected either `event` or `end`"]);
    check(
        &(header() + &end_line("") + "{\"event\":\"Lead\"}\n"),
        expect!["line 3: damaged: the recording has already ended"],
    );
}

#[test]
fn the_first_step_that_differs_is_named() {
    let text = recording().replace(r#""name":"n""#, r#""name":"other""#);
    let bind = text.lines().position(|line| line.contains(r#""effects""#)).unwrap();
    let error = replay(&text).unwrap_err().to_string();
    assert!(error.starts_with(&format!("line {}: step {bind} differs", bind + 1)), "{error}");
    assert!(error.contains(r#""node":"other""#), "{error}");
}

#[test]
fn an_earlier_version_is_read_to_its_end_though_it_decided_otherwise() {
    let text = recording().replace(r#""name":"n""#, r#""name":"other""#);
    let text = text.replace(r#""version":2"#, r#""version":1"#);
    check(
        &(text.clone() + &end_line("it is over")),
        expect![
            "13 steps read, which Alicorn 0.1.0 recorded in version 1; this release decides otherwise, first in step 12 on line 13, and no invariant is judged after that; the recording ends because it is over"
        ],
    );
    check(&(text + "{}\n"), expect!["line 15: damaged: expected either `event` or `end`"]);
}

#[test]
fn the_digest_never_changes() {
    assert_eq!(digest(&[]), None);
    assert_eq!(digest(&[Effect::Warn("a".into())]), Some("9f1d8d3560afde32".into()));
}

/// Fields have defaults, so one that was renamed would be dropped without an error. Hence the comparison.
#[test]
fn version_1_is_read_in_full() {
    let mut lines = include_str!("version-1.jsonl").lines();
    assert_eq!(Header::parse(lines.next().unwrap().as_bytes()).unwrap().version, 1);
    let mut steps = 0;
    for line in lines {
        if let Some(event) = Fields::parse(line.as_bytes()).unwrap().event {
            let recorded: Value = serde_json::from_str(line).unwrap();
            assert!(covers(&json!(event), &recorded["event"]), "{line} was read as {event:?}");
            steps += 1;
        }
    }
    assert!(steps > 20);
}

fn covers(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(part)) => {
            part.iter().all(|(key, value)| covers(&whole[key], value))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| covers(a, b))
        }
        _ => whole == part,
    }
}
