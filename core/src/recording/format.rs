//! The lines of a recording.

use serde::{Deserialize, Serialize};

use super::Note;
use crate::model::{Text, fnv};
use crate::{Effect, Event};

const FORMAT: &str = "alicorn-recording";
/// Raised whenever the same events can lead to other effects, so that a replay can tell that from damage.
pub(super) const VERSION: u64 = 2;

/// No line is longer. The largest queues.yaml fits, even if each of its bytes has to be escaped.
pub const MAX_LINE_BYTES: usize = 128 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    format: Text,
    pub version: u64,
    /// The release that wrote the recording.
    #[serde(default)]
    pub release: Text,
    /// If so, the engine's replies are among the events.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote_engine: bool,
    /// If so, it starts from a checkpoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub segment: bool,
}

impl Header {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let header: Self = serde_json::from_slice(line).ok()?;
        (header.format.as_str() == FORMAT && header.version > 0).then_some(header)
    }
}

/// Any line after the header: a step, which has `event`, or the last line, which has only `end`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fields<E> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<E>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effects: Option<Text>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Text>,
}

impl Fields<Event> {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        match serde_json::from_slice(line) {
            Ok(step @ Self { event: Some(_), end: None, .. }) => Ok(step),
            Ok(end @ Self { event: None, effects: None, end: Some(_), .. }) => Ok(end),
            Ok(_) => Err("expected either `event` or `end`".into()),
            // The parser sees one line at a time, so its own count of lines would mislead.
            Err(error) => Err(error.to_string().replace(" at line 1 column ", " at column ")),
        }
    }
}

/// For the steps of [`State::new`](crate::State::new).
pub fn header() -> String {
    header_line(false, false)
}

/// For the steps of [`State::with_remote_engine`](crate::State::with_remote_engine).
pub fn header_with_remote_engine() -> String {
    header_line(true, false)
}

pub(super) fn segment_header(remote_engine: bool) -> String {
    header_line(remote_engine, true)
}

fn header_line(remote_engine: bool, segment: bool) -> String {
    let release = env!("CARGO_PKG_VERSION").into();
    line(&Header { format: FORMAT.into(), version: VERSION, release, remote_engine, segment })
}

pub fn step_line(event: &Event, effects: &[Effect]) -> String {
    line(&Fields { event: Some(event), effects: digest(effects), notes: Vec::new(), end: None })
}

/// [`step_line`] for a step that follows a checkpoint.
pub fn segment_line(event: &Event, effects: &[Effect]) -> String {
    noted_line(event, effects.iter().filter_map(Note::of).collect())
}

pub(super) fn noted_line(event: &Event, notes: Vec<Note>) -> String {
    line(&Fields { event: Some(event), effects: None, notes, end: None })
}

/// `reason` completes "the recording ends because".
pub fn end_line(reason: &str) -> String {
    line(&Fields::<Event> {
        event: None,
        effects: None,
        notes: Vec::new(),
        end: Some(reason.into()),
    })
}

/// The hash of the effects' JSON, unless there are none.
pub(super) fn digest(effects: &[Effect]) -> Option<Text> {
    let hash = || fnv(json(&effects).as_bytes());
    (!effects.is_empty()).then(|| format!("{:016x}", hash()).into())
}

fn line(value: &impl Serialize) -> String {
    json(value) + "\n"
}

/// Only a map whose keys are not text could fail. That mistake of ours would show as a damaged line.
pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_else(|error| error.to_string())
}
