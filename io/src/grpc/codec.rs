//! Protobuf, with a limit on the items in a message. An empty item takes 2 bytes on the wire, and hundreds in memory.

use std::marker::PhantomData;

use prost::Message;
use prost::bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tonic::Status;
use tonic::codec::{DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

/// Messages and texts, at every depth. An allocation has about 30, and Alicorn sends at most 1 MiB at once.
const MOST_ITEMS: usize = 400_000;
/// No message of ours nests deeper.
const DEEPEST: usize = 8;

pub(super) struct Codec<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for Codec<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + Send + 'static, U: Message + Default + Send + 'static> tonic::codec::Codec
    for Codec<T, U>
{
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<T, U: Message + Default> Decoder for Codec<T, U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        decode(&buffer.copy_to_bytes(buffer.remaining())).map(Some)
    }
}

fn decode<U: Message + Default>(bytes: &[u8]) -> Result<U, Status> {
    let mut count = 0;
    // So few bytes cannot hold too many.
    if bytes.len() > 2 * MOST_ITEMS {
        count_items(bytes, DEEPEST, &mut count);
    }
    if count > MOST_ITEMS {
        let cause = format!("the message holds more than {MOST_ITEMS} items; send several");
        return Err(Status::resource_exhausted(cause));
    }
    U::decode(bytes).map_err(|error| Status::internal(error.to_string()))
}

/// It knows no schema, so it looks into a text too, as far as that reads as a message.
fn count_items(mut bytes: &[u8], depth: usize, count: &mut usize) -> Option<()> {
    while !bytes.is_empty() && *count <= MOST_ITEMS {
        let (tag, kind) = decode_key(&mut bytes).ok()?;
        if kind == WireType::LengthDelimited {
            let length = usize::try_from(decode_varint(&mut bytes).ok()?).ok()?;
            let item = bytes.split_off(..length)?;
            *count += 1;
            depth.checked_sub(1).and_then(|depth| count_items(item, depth, count));
        } else {
            skip_field(kind, tag, &mut bytes, DecodeContext::default()).ok()?;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grpc::proto::si;

    #[test]
    fn too_many_items_are_refused_at_any_depth_and_a_long_text_is_one() {
        let refusal =
            |bytes: &[u8]| decode::<si::AllocationRequest>(bytes).err().map(|it| it.code());
        let allocations = |count| [4 << 3 | 2, 0].repeat(count);
        assert_eq!(refusal(&allocations(MOST_ITEMS)), None);
        assert_eq!(refusal(&allocations(MOST_ITEMS + 1)), Some(tonic::Code::ResourceExhausted));

        let allocation_tags = (0..MOST_ITEMS).map(|it| (it.to_string(), String::new())).collect();
        let allocations = vec![si::Allocation { allocation_tags, ..Default::default() }];
        let nested = si::AllocationRequest { allocations, ..Default::default() };
        assert_eq!(refusal(&nested.encode_to_vec()), Some(tonic::Code::ResourceExhausted));

        let config = "partitions:\n  - name: default\n".repeat(500_000);
        let long = si::RegisterResourceManagerRequest { config, ..Default::default() };
        assert!(
            decode::<si::RegisterResourceManagerRequest>(&long.encode_to_vec()).unwrap() == long
        );
    }
}
