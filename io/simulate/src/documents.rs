//! From a file to its documents, read as kubectl and Helm read them.

use std::fmt;
use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{MessageFormatter, Span, Spanned, UserMessageFormatter};

use crate::queue_file::read_text_within;

const FILE_LIMIT: usize = 512 << 20;

/// What to call a file in messages, and its text. `-` is standard input.
pub(crate) fn read_file(path: &Path) -> Result<(String, String)> {
    let (name, text) = if path == "-" {
        ("standard input".into(), read_text_within(io::stdin(), FILE_LIMIT))
    } else {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| name.clone())?;
        (name, read_text_within(file, FILE_LIMIT))
    };
    let text = text.map_err(|cause| anyhow!("{name}: {cause}"))?;
    Ok((name, text))
}

pub(crate) struct Documents {
    /// Empty documents do not count.
    pub values: Vec<Value>,
    /// About where each text begins whose key ends in `.yaml`.
    pub embedded_files: Vec<u64>,
}

impl Documents {
    /// JSON, one value after another, or else YAML, to which aliases may add `aliased` keys and values.
    pub fn parse(text: &str, aliased: usize) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let mut embedded_files = Vec::new();
        let json = serde_json::Deserializer::from_str(text).into_iter();
        if let Ok(values) = json.filter(|it| !matches!(it, Ok(Value::Null))).collect() {
            return Ok(Self { values, embedded_files });
        }
        let nodes = yaml(text, aliased)?.into_iter();
        let values = nodes.map(|node| node.into_json(text, &mut embedded_files)).collect();
        Ok(Self { values, embedded_files })
    }
}

fn yaml(text: &str, aliased: usize) -> Result<Vec<Node>, String> {
    // No file without aliases has more nodes than bytes.
    let nodes = text.len() + aliased;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: nodes,
            max_events: 4 * nodes,
            max_documents: nodes,
            max_aliases: nodes,
            max_anchors: nodes,
            max_merge_keys: nodes,
            max_total_scalar_bytes: text.len() + (64 << 20),
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: aliased },
        legacy_octal_numbers: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        match error.budget_breach() {
            Some(_) => format!("line {line}: it nests too deeply, or its aliases expand too far"),
            None => format!("line {line}: {}", UserMessageFormatter.format_message(&error)),
        }
    })
}

/// Our YAML library takes more for numbers and booleans than Go's does, and kubectl quotes only what Go's would misread.
/// So those values are looked up again in the file.
enum Node {
    Settled(Value),
    Text {
        text: String,
        line: u64,
    },
    /// With no value, it is a number that does not fit in 64 bits, such as the commit `12e4567`.
    Doubtful(Option<bool>, Span),
    List(Vec<Node>),
    Mapping(Vec<(String, Node)>),
}

impl Node {
    fn into_json(self, source: &str, embedded_files: &mut Vec<u64>) -> Value {
        match self {
            Self::Settled(value) => value,
            Self::Text { text, .. } => text.into(),
            Self::Doubtful(boolean, span) => {
                let written = as_written(span, source).unwrap_or_default();
                // `on`, `On` and `ON` are true, but `oN` is a word.
                let has = |is_case: fn(char) -> bool| written.chars().skip(1).any(is_case);
                let is_word = has(char::is_uppercase) && written.contains(char::is_lowercase);
                boolean.filter(|_| !is_word).map_or_else(|| written.into(), Value::Bool)
            }
            Self::List(items) => {
                items.into_iter().map(|item| item.into_json(source, embedded_files)).collect()
            }
            Self::Mapping(entries) => {
                let entry = |(key, node): (String, Self)| {
                    if let Self::Text { line, .. } = node
                        && key.ends_with(".yaml")
                    {
                        embedded_files.push(line);
                    }
                    (key, node.into_json(source, embedded_files))
                };
                entries.into_iter().map(entry).collect()
            }
        }
    }
}

fn as_written(span: Span, source: &str) -> Option<&str> {
    let start = usize::try_from(span.byte_offset()?).ok()?;
    source.get(start..)?.get(..usize::try_from(span.byte_len()?).ok()?)
}

/// A node that does not know its place yet.
struct Unplaced(Node);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: Unplaced(mut node), defined, .. } =
            Spanned::deserialize(deserializer)?;
        match &mut node {
            Self::Text { line, .. } => *line = defined.line(),
            Self::Doubtful(_, span) => *span = defined.span(),
            Self::Settled(_) | Self::List(_) | Self::Mapping(_) => {}
        }
        Ok(node)
    }
}

impl<'de> Deserialize<'de> for Unplaced {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor).map(Self)
    }
}

struct NodeVisitor;

const TOO_LARGE: Node = Node::Doubtful(None, Span::UNKNOWN);

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Settled(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Settled(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Doubtful(Some(value), Span::UNKNOWN))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Settled(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Settled(value.into()))
    }

    fn visit_i128<E>(self, _: i128) -> Result<Node, E> {
        Ok(TOO_LARGE)
    }

    fn visit_u128<E>(self, _: u128) -> Result<Node, E> {
        Ok(TOO_LARGE)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(if value.is_finite() { Node::Settled(value.into()) } else { TOO_LARGE })
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text { text: text.into(), line: 0 })
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Node, S::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut mapping: M) -> Result<Node, M::Error> {
        let entries = std::iter::from_fn(|| mapping.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Node::Mapping)
    }
}
