//! Reads YAML within limits, into a tree that knows its lines and keeps each scalar as it was written.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Location, MessageFormatter, Spanned, UserMessageFormatter};

use super::findings::Findings;
use super::node::{Node, Value};

const MAX_MEBIBYTES: usize = 16;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
/// Allows 16 levels of queues. The reader recurses, and must not fill a 2 MiB stack even when unoptimised.
const MAX_DEPTH: usize = 36;
/// Keys, values, lists and maps, with every alias expanded.
const MAX_NODES: usize = 1_000_000;
/// What all aliases together stand for. A merge key costs many times as much as a plain one.
const MAX_REPEATED: usize = 400_000;
/// No mapping has a use for anything like this many.
const MAX_KEYS: usize = 50_000;

/// A text with nothing in it but comments is null, and so is one that cannot be read.
pub(super) fn read(text: &str, findings: &mut Findings) -> Node {
    if text.len() > MAX_BYTES {
        findings.fault(1, format!("the file is larger than {MAX_MEBIBYTES} MiB"));
        return Node::default();
    }
    // The budget's other limits are set so high that the limit on nodes is reached first.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_BYTES,
            max_events: 4 * MAX_NODES,
            max_aliases: MAX_NODES,
            max_anchors: MAX_NODES,
            max_merge_keys: MAX_NODES,
            max_recorded_anchor_events: 2 * MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_REPEATED },
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
    };
    // Spans count from after the byte-order mark.
    let text = text.trim_start_matches('\u{feff}');
    // Empty documents, as after a last `---`, are passed over.
    match serde_saphyr::from_str_multiple_with_options::<Raw, Vec<_>>(text, options) {
        Ok(documents) => {
            let mut documents = documents.into_iter();
            let first = documents.next();
            // YuniKorn would drop it without a word, and its quotas with it.
            if let Some(second) = documents.next() {
                findings
                    .fault(second.line, "only single YAML document expected but multiple found");
            }
            first.map(|raw| raw.into_node(text, findings)).unwrap_or_default()
        }
        Err(error) => {
            findings.fault(error.location().map_or(1, |location| location.line()), cause(&error));
            Node::default()
        }
    }
}

fn cause(error: &serde_saphyr::Error) -> String {
    match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => format!("nesting is deeper than {MAX_DEPTH} levels"),
        Some(BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. }) => {
            format!("with its aliases expanded, the file is larger than {MAX_MEBIBYTES} MiB")
        }
        Some(BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. }) => {
            format!("with its aliases expanded, the file has more than {MAX_NODES} keys and values")
        }
        _ if matches!(
            error.original_error(),
            serde_saphyr::Error::AliasReplayLimitExceeded { .. }
        ) =>
        {
            format!("its aliases stand for more than {MAX_REPEATED} keys, values and brackets")
        }
        _ => UserMessageFormatter.format_message(error).into_owned(),
    }
}

struct Raw {
    key: String,
    line: u64,
    defined: Location,
    shape: Shape,
}

enum Shape {
    Null,
    Text(String),
    /// YAML takes it for a number or a boolean, but `007` and `no` are also the names of queues.
    Typed(String),
    List(Vec<Raw>),
    Mapping(Vec<Raw>),
}

impl Raw {
    fn into_node(self, source: &str, findings: &mut Findings) -> Node {
        if let Shape::Mapping(entries) = &self.shape {
            let mut keys = BTreeSet::new();
            for Raw { key, line, .. } in entries.iter().filter(|entry| !keys.insert(&entry.key)) {
                findings.fault(*line, format!("the key `{key}` is repeated"));
            }
        }
        let mut nodes =
            |all: Vec<Raw>| all.into_iter().map(|raw| raw.into_node(source, findings)).collect();
        let value = match self.shape {
            Shape::Null => Value::Null,
            Shape::Text(text) => Value::Scalar(text),
            Shape::Typed(text) => {
                Value::Scalar(as_written(self.defined, source).map_or(text, str::to_owned))
            }
            Shape::List(items) => Value::List(nodes(items)),
            Shape::Mapping(entries) => Value::Mapping(nodes(entries)),
        };
        Node { key: self.key, line: self.line, value }
    }
}

/// `None` for a scalar that is not plain, and so got its type from a tag.
fn as_written(location: Location, source: &str) -> Option<&str> {
    let start = usize::try_from(location.span().byte_offset()?).ok()?;
    let length = usize::try_from(location.span().byte_len()?).ok()?;
    source.get(start..)?.get(..length).filter(|text| !text.contains(['"', '\'', '\n']))
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: shape, referenced, defined, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { key: String::new(), line: referenced.line(), defined, shape })
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

macro_rules! typed {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Shape, E> {
            Ok(Shape::Typed(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list or a mapping")
    }

    typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_none<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Shape, E> {
        Ok(Shape::Text(text.into()))
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Shape, S::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Shape::List(items))
    }

    fn visit_map<M: MapAccess<'de>>(self, mut mapping: M) -> Result<Shape, M::Error> {
        let mut entries = Vec::new();
        while let Some(key) = mapping.next_key::<Spanned<String>>()? {
            if entries.len() == MAX_KEYS {
                return Err(M::Error::custom(format_args!(
                    "a mapping has more than {MAX_KEYS} keys"
                )));
            }
            let (line, key) = (key.referenced.line(), key.value);
            entries.push(Raw { key, line, ..mapping.next_value()? });
        }
        Ok(Shape::Mapping(entries))
    }
}
