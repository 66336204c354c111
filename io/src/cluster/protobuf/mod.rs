//! Turns Kubernetes' protobuf into the JSON of just the fields that are read.
//!
//! The API server spends several times as much on a pod's JSON as on its protobuf, and most of a pod is of no use to a
//! scheduler. Going on to JSON costs little once that is left out, and leaves the core with one decoder.

mod fields;
#[cfg(test)]
mod tests;
mod wire;

use k8s_openapi::jiff::Timestamp;
use serde::ser::{Serialize, SerializeMap, Serializer};

use self::fields::{Field, Type};
use self::wire::{MAGIC, Value, broken, each_field, first_two, open_envelope};

pub(super) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

pub(super) fn is_protobuf(body: &[u8]) -> bool {
    body.starts_with(MAGIC)
}

/// A value that has yet to be turned into JSON.
#[derive(Clone, Copy)]
pub(super) struct Encoded<'a>(&'static Type, Value<'a>);

impl<'a> Encoded<'a> {
    /// The body of a response with one object, such as a `Status`.
    pub fn object(body: &'a [u8]) -> Self {
        Self(&Type::Object, Value::Bytes(body))
    }

    /// One notification of a watch, without the length before it.
    pub fn notification(frame: &'a [u8]) -> Self {
        Self(&fields::NOTIFICATION, Value::Bytes(frame))
    }

    /// The metadata and the items of a list.
    pub fn page(body: &'a [u8]) -> serde_json::Result<(Self, Vec<Self>)> {
        let (kind, list) = open_envelope(Value::Bytes(body))?;
        let kind = kind.strip_suffix(b"List").and_then(fields::of_kind).ok_or_else(broken)?;
        let (mut metadata, mut items) = (Value::Bytes(&[]), Vec::new());
        each_field(list, |number, value| match number {
            1 => metadata = value,
            2 => items.push(Self(kind, value)),
            _ => {}
        })?;
        Ok((Self(&fields::LIST_METADATA, metadata), items))
    }

    pub fn to_json(self) -> serde_json::Result<String> {
        serde_json::to_string(&self)
    }
}

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(kind, value) = *self;
        match kind {
            // The server stores a string that is not UTF-8, and mends it only in its JSON.
            Type::Text => out.serialize_str(&String::from_utf8_lossy(value.bytes()?)),
            Type::Number => out.serialize_i64(value.number()?),
            Type::Bool => out.serialize_bool(value.number()? != 0),
            Type::Time => match first_two(value)? {
                [Value::Number(seconds), _] => {
                    match Timestamp::from_second(seconds.cast_signed()) {
                        Ok(time) => out.collect_str(&time),
                        // The decoder then finds fault with this one object.
                        Err(_) => out.collect_str(&seconds),
                    }
                }
                [Value::Bytes(_), _] => out.serialize_none(),
            },
            Type::Wrapped(kind) => Encoded(kind, first_two(value)?[0]).serialize(out),
            Type::Object => {
                let (kind, object) = open_envelope(value)?;
                Encoded(fields::of_kind(kind).ok_or_else(broken)?, object).serialize(out)
            }
            Type::Message(fields) => {
                let mut object = out.serialize_map(None)?;
                write_fields(fields, value, &mut object)?;
                object.end()
            }
        }
    }
}

fn write_fields<M: SerializeMap>(
    fields: &'static [(u32, Field)],
    message: Value<'_>,
    object: &mut M,
) -> Result<(), M::Error> {
    let mut found = Vec::new();
    each_field(message, |number, value| {
        found.extend(fields.iter().find(|(wanted, _)| *wanted == number).map(|it| (it, value)));
    })?;
    found.sort_by_key(|((number, _), _)| *number);
    for repeats in found.chunk_by(|((one, _), _), ((other, _), _)| one == other) {
        let Some(&((_, field), last)) = repeats.last() else { continue };
        let values = repeats.iter().map(|(_, value)| *value);
        match (field, last) {
            // Protobuf has every string that is not set, and JSON has none.
            (Field::One(_, Type::Text), Value::Bytes([])) => {}
            (Field::One(name, kind), _) => object.serialize_entry(name, &Encoded(kind, last))?,
            (Field::List(name, kind), _) => object.serialize_entry(name, &List(kind, values))?,
            (Field::Map(name, kind), _) => object.serialize_entry(name, &Map(kind, values))?,
            (Field::Inline(fields), _) => write_fields(fields, last, object)?,
        }
    }
    Ok(())
}

struct List<I>(&'static Type, I);

impl<'a, I: Iterator<Item = Value<'a>> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.1.clone().map(|item| Encoded(self.0, item)))
    }
}

struct Map<I>(&'static Type, I);

impl<'a, I: Iterator<Item = Value<'a>> + Clone> Serialize for Map<I> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut object = out.serialize_map(None)?;
        for entry in self.1.clone() {
            let [key, value] = first_two(entry)?;
            object.serialize_entry(&Encoded(&Type::Text, key), &Encoded(self.0, value))?;
        }
        object.end()
    }
}
