//! Limits the cores that answers keep busy, and the memory that they hold until they have been read.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::http::StatusCode;
use axum::response::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::common::{Answer, Failure};

/// Each answer keeps a snapshot alive and a core busy. Further requests wait their turn.
const ANSWERS_AT_ONCE: usize = 2;
/// Of answers that have not been read to their end. One that is larger still is given if it is the only one.
const MEBIBYTES_HELD: u32 = 64;
/// A smaller answer is always given. The limit on connections bounds those.
const LARGE: usize = 256 << 10;

#[derive(Clone)]
pub(in crate::web) struct Turns {
    turns: Arc<Semaphore>,
    mebibytes: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        let (turns, mebibytes) =
            (Semaphore::new(ANSWERS_AT_ONCE), Semaphore::new(MEBIBYTES_HELD as usize));
        Self { turns: turns.into(), mebibytes: mebibytes.into() }
    }
}

struct Unread {
    bytes: Bytes,
    _mebibytes: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Turns {
    /// Waits for a turn, fetches the input, and works on it away from the threads that serve watches. The turn lasts
    /// until the work is done, even if the client has gone.
    pub async fn compute<T: Send + 'static>(
        &self,
        input: impl Future<Output = Result<T, Failure>>,
        work: impl FnOnce(T) -> Answer + Send + 'static,
    ) -> Answer {
        let turn = self.turns.clone().acquire_owned().await.map_err(Failure::internal)?;
        let input = input.await?;
        let done = tokio::task::spawn_blocking(move || (work(input), turn));
        let (answer, _turn) = done.await.map_err(Failure::internal)?;
        self.hold(answer?).await
    }

    /// It does not wait for room, since that would hold up the small answers behind it.
    async fn hold(&self, response: Response) -> Answer {
        let size = response.body().size_hint().exact().and_then(|it| usize::try_from(it).ok());
        let Some(size) = size.filter(|size| *size >= LARGE) else { return Ok(response) };
        let wanted = u32::try_from(size.div_ceil(1 << 20)).unwrap_or(u32::MAX).min(MEBIBYTES_HELD);
        let _mebibytes = self.mebibytes.clone().try_acquire_many_owned(wanted).map_err(|_| {
            let cause = "other clients have yet to read their large answers; try again";
            Failure(StatusCode::SERVICE_UNAVAILABLE, cause.into())
        })?;
        let (head, body) = response.into_parts();
        let bytes = to_bytes(body, size).await.map_err(Failure::internal)?;
        Ok(Response::from_parts(head, Body::from(Bytes::from_owner(Unread { bytes, _mebibytes }))))
    }
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    #[tokio::test]
    async fn unread_answers_keep_out_large_ones_only() {
        let turns = Turns::default();
        let ask = async |size: usize| {
            let answer =
                turns.compute(async { Ok(size) }, |size| Ok(vec![0; size].into_response()));
            answer.await.map_err(|Failure(status, _)| status.as_u16())
        };
        let unread = ask(100 << 20).await.unwrap();
        assert_eq!(ask(LARGE).await.err(), Some(503));
        assert_eq!(ask(LARGE - 1).await.err(), None);
        drop(unread);
        assert_eq!(ask(LARGE).await.err(), None);
    }
}
