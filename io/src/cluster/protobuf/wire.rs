//! Walks the fields of a message without copying them, and without knowing what they mean.

use prost::encoding::{WireType, decode_key, decode_varint};
use serde::ser::Error;

/// It starts each object, and no JSON.
pub(super) const MAGIC: &[u8] = b"k8s\0";

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Takes the next field off a message. Kubernetes has no groups.
fn take_field<'a>(message: &mut &'a [u8]) -> Option<(u32, Value<'a>)> {
    let (number, wire_type) = decode_key(message).ok()?;
    let length = match wire_type {
        WireType::Varint => return Some((number, Value::Number(decode_varint(message).ok()?))),
        WireType::LengthDelimited => decode_varint(message).ok()?.try_into().ok()?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    Some((number, Value::Bytes(message.split_off(..length)?)))
}

pub(super) fn each_field<'a, E: Error>(
    message: Value<'a>,
    mut visit: impl FnMut(u32, Value<'a>),
) -> Result<(), E> {
    let mut message = message.bytes()?;
    while !message.is_empty() {
        let (number, value) = take_field(&mut message).ok_or_else(broken)?;
        visit(number, value);
    }
    Ok(())
}

/// Fields 1 and 2, which are all that a map's entry or a wrapper has. One that is absent is empty.
pub(super) fn first_two<E: Error>(message: Value<'_>) -> Result<[Value<'_>; 2], E> {
    let [mut first, mut second] = [Value::Bytes(&[]); 2];
    each_field(message, |number, value| match number {
        1 => first = value,
        2 => second = value,
        _ => {}
    })?;
    Ok([first, second])
}

/// The name of the object's kind, and the object.
pub(super) fn open_envelope<E: Error>(body: Value<'_>) -> Result<(&[u8], Value<'_>), E> {
    let envelope = body.bytes()?.strip_prefix(MAGIC).ok_or_else(broken)?;
    let [version_and_kind, object] = first_two(Value::Bytes(envelope))?;
    Ok((first_two(version_and_kind)?[1].bytes()?, object))
}

pub(super) fn broken<E: Error>() -> E {
    E::custom("not Kubernetes' protobuf")
}

impl<'a> Value<'a> {
    pub fn bytes<E: Error>(self) -> Result<&'a [u8], E> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(broken()) }
    }

    /// A negative one is sent as its two's complement.
    pub fn number<E: Error>(self) -> Result<i64, E> {
        if let Self::Number(number) = self { Ok(number.cast_signed()) } else { Err(broken()) }
    }
}
