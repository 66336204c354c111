//! The two encodings of lists and watches, and how each divides them into objects.

use std::borrow::Cow;
use std::io;

use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Metadata;
use crate::cluster::api::{Request, accepting};
use crate::cluster::protobuf::{self, Encoded};

#[derive(Clone, Copy)]
pub(in crate::cluster) enum Encoding {
    Json,
    /// Only for the kinds that [`protobuf`] knows.
    Protobuf,
}

impl Encoding {
    pub(super) fn of(response: &HeaderMap) -> Self {
        let media_type = response.get(CONTENT_TYPE).map_or(&[][..], |it| it.as_bytes());
        match media_type.starts_with(protobuf::MEDIA_TYPE.as_bytes()) {
            true => Self::Protobuf,
            false => Self::Json,
        }
    }

    pub(super) fn ask(self, request: Request) -> Request {
        match self {
            Self::Json => request,
            Self::Protobuf => {
                accepting("application/vnd.kubernetes.protobuf,application/json", request)
            }
        }
    }

    /// Reads one notification. `false` if the stream ends before that does.
    pub(super) async fn read_frame(
        self,
        stream: &mut (impl AsyncBufRead + Unpin),
        frame: &mut Vec<u8>,
    ) -> io::Result<bool> {
        frame.clear();
        match self {
            Self::Json => stream.read_until(b'\n', frame).await.map(|_| frame.ends_with(b"\n")),
            Self::Protobuf => {
                stream.take(4).read_to_end(frame).await?;
                let Ok(length) = frame.as_slice().try_into() else { return Ok(false) };
                let length = u64::from(u32::from_be_bytes(length));
                frame.clear();
                Ok(stream.take(length).read_to_end(frame).await? as u64 == length)
            }
        }
    }

    pub(super) fn as_json(self, frame: &[u8]) -> serde_json::Result<Cow<'_, [u8]>> {
        match self {
            Self::Json => Ok(frame.into()),
            Self::Protobuf => Ok(Encoded::notification(frame).to_json()?.into_bytes().into()),
        }
    }
}

type Item<'a> = serde_json::Result<Cow<'a, str>>;

pub(super) struct Page<'a> {
    pub metadata: Metadata,
    /// Each is turned into JSON only when its turn comes, so that the next page can be asked for first.
    pub items: Box<dyn Iterator<Item = Item<'a>> + Send + 'a>,
}

impl<'a> Page<'a> {
    pub fn of(body: &'a [u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct JsonPage<'a> {
            metadata: Metadata,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }

        if protobuf::is_protobuf(body) {
            let (metadata, items) = Encoded::page(body)?;
            let items = Box::new(items.into_iter().map(|it| it.to_json().map(Cow::Owned)));
            Ok(Self { metadata: serde_json::from_str(&metadata.to_json()?)?, items })
        } else {
            let JsonPage { metadata, items } = serde_json::from_slice(body)?;
            let items = Box::new(items.into_iter().flatten().map(|it| Ok(it.get().into())));
            Ok(Self { metadata, items })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A watch's `ERROR`, with a `Status` whose code is 410.
    const EXPIRED: &[u8] =
        b"\0\0\0\x23\n\x05ERROR\x12\x1a\n\x18k8s\0\n\x08\x12\x06Status\x12\x08\x1a\x03old\x30\x9a\x03";

    #[tokio::test]
    async fn a_protobuf_notification_counts_only_once_it_is_whole() {
        let mut frame = Vec::new();
        for length in 0..EXPIRED.len() {
            let stream = [EXPIRED, &EXPIRED[..length]].concat();
            let mut stream = stream.as_slice();
            assert!(Encoding::Protobuf.read_frame(&mut stream, &mut frame).await.unwrap());
            assert_eq!(
                String::from_utf8_lossy(&Encoding::Protobuf.as_json(&frame).unwrap()),
                r#"{"type":"ERROR","object":{"message":"old","code":410}}"#
            );
            assert!(!Encoding::Protobuf.read_frame(&mut stream, &mut frame).await.unwrap());
        }
    }
}
