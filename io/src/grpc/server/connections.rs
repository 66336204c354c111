//! Limits on the engine's connections: how many, and how long one may be silent or leave its replies unread.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_io_timeout::TimeoutStream;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::Connected;

use crate::grpc::{PING_INTERVAL, PING_LIMIT};

/// A shim needs one. Further ones are closed at once, so that none pushes out the shim's.
const MOST: usize = 64;
/// A peer that is alive answers pings. This catches one that never gets as far as HTTP/2.
const SILENCE_LIMIT: Duration = PING_INTERVAL.saturating_add(PING_LIMIT);

pub(super) struct Limited<S> {
    stream: Pin<Box<TimeoutStream<S>>>,
    _place: OwnedSemaphorePermit,
}

pub(super) fn limited<S: AsyncRead + AsyncWrite>(
    incoming: impl Stream<Item = io::Result<S>>,
) -> impl Stream<Item = io::Result<Limited<S>>> {
    let places = Arc::new(Semaphore::new(MOST));
    incoming.filter_map(move |accepted| {
        let _place = places.clone().try_acquire_owned().ok()?;
        Some(accepted.map(|stream| {
            let mut stream = TimeoutStream::new(stream);
            stream.set_read_timeout(Some(SILENCE_LIMIT));
            stream.set_write_timeout(Some(SILENCE_LIMIT));
            Limited { stream: Box::pin(stream), _place }
        }))
    })
}

impl<S> Connected for Limited<S> {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

type Polled<T = ()> = Poll<io::Result<T>>;

impl<S: AsyncRead + AsyncWrite> AsyncRead for Limited<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Polled {
        self.stream.as_mut().poll_read(cx, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite> AsyncWrite for Limited<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        self.stream.as_mut().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Polled<usize> {
        self.stream.as_mut().poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        self.stream.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        self.stream.as_mut().poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_more_than_the_limit_are_open_at_once() {
        let incoming = || tokio_stream::iter((0..2 * MOST).map(|_| Ok(tokio::io::duplex(1).0)));
        assert_eq!(limited(incoming()).collect::<Vec<_>>().await.len(), MOST);
        assert_eq!(limited(incoming()).map(drop).collect::<Vec<_>>().await.len(), 2 * MOST);
    }
}
