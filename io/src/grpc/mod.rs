//! The scheduler interface over gRPC: the shim's [`client`], the built-in engine's [`server`], and the [`wire`] format.

mod access;
mod client;
mod codec;
mod server;
mod wire;

use std::time::Duration;

pub(crate) use client::{RemoteEngine, RequestSender};
pub(crate) use server::serve as serve_engine;
pub(crate) use wire::Question;

#[allow(clippy::all, reason = "generated")]
mod proto {
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

    pub mod si {
        use crate::grpc::codec::Codec;
        tonic::include_proto!("si.v1");
    }

    pub mod alicorn {
        use crate::grpc::codec::Codec;
        tonic::include_proto!("alicorn.v1");
    }
}

/// The largest message that either side reads. The largest queues.yaml fits.
const MESSAGE_LIMIT: usize = 20 << 20;

/// How many items may wait for one stream, which is several times what the largest cluster's recovery sends. Neither
/// side ever waits for the other to read: past this, it gives the connection up.
const BACKLOG: usize = 1 << 20;

/// HTTP/2 flow control. Streams that are held back must leave room in the connection's window for the companion stream,
/// or the answer that would get them going again could not pass.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 8 * STREAM_WINDOW;

/// On a silent connection, HTTP/2 pings find a peer that has gone without a word.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_LIMIT: Duration = Duration::from_secs(20);
