//! gzip, for the clients that ask for it.

use axum::body::HttpBody;
use tower_http::compression::{CompressionLayer, CompressionLevel, Predicate};

/// In bytes, as in YuniKorn: less goes in one packet anyway.
const LEAST: u64 = 1400;

#[derive(Clone)]
pub(super) struct IsLarge;

impl Predicate for IsLarge {
    /// The event stream has no size. Compressed, its events would wait for a buffer to fill.
    fn should_compress<B: HttpBody>(&self, response: &http::Response<B>) -> bool {
        response.body().size_hint().exact().is_some_and(|size| size >= LEAST)
    }
}

pub(super) fn layer() -> CompressionLayer<IsLarge> {
    CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(IsLarge)
}
