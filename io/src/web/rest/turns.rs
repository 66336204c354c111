//! Limits the cores that answers keep busy, and the memory that they hold until they have been read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::http::StatusCode;
use axum::response::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::common::{Answer, Failure};

/// Each answer keeps a snapshot alive and a core busy. Further requests wait their turn.
const ANSWERS_AT_ONCE: usize = 2;
/// Of answers that have not been read to their end. One that is larger still is given if it is the only one.
const MEBIBYTES_HELD: u32 = 32;
/// A smaller answer is always given. The limit on connections bounds those.
const LARGE: usize = 256 << 10;
const PATHS_REMEMBERED: usize = 64;

#[derive(Clone)]
pub(in crate::web) struct Turns {
    turns: Arc<Semaphore>,
    mebibytes: Arc<Semaphore>,
    /// The paths whose last answer was large, with its size in MiB.
    large: Arc<Mutex<BTreeMap<String, u32>>>,
    /// Working out a large answer takes several times its size, so those go one at a time.
    large_turn: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        let (turns, mebibytes) =
            (Semaphore::new(ANSWERS_AT_ONCE), Semaphore::new(MEBIBYTES_HELD as usize));
        Self {
            turns: turns.into(),
            mebibytes: mebibytes.into(),
            large: Arc::default(),
            large_turn: Semaphore::new(1).into(),
        }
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
        self.compute_for("", input, work).await
    }

    /// The same. If the path's last answer was large, and there is no room for another, it is refused before any work.
    pub async fn compute_for<T: Send + 'static>(
        &self,
        path: &str,
        input: impl Future<Output = Result<T, Failure>>,
        work: impl FnOnce(T) -> Answer + Send + 'static,
    ) -> Answer {
        let turn = self.turns.clone().acquire_owned().await.map_err(Failure::internal)?;
        let expected = crate::lock(&self.large).get(path).copied();
        let mut large_turn = None;
        if let Some(mebibytes) = expected {
            large_turn =
                Some(self.large_turn.clone().acquire_owned().await.map_err(Failure::internal)?);
            drop(self.take(mebibytes)?);
        }
        let input = input.await?;
        let done = tokio::task::spawn_blocking(move || (work(input), (turn, large_turn)));
        let (answer, _turns) = done.await.map_err(Failure::internal)?;
        self.hold(path, answer?).await
    }

    /// It does not wait for room, since that would hold up the small answers behind it.
    fn take(&self, mebibytes: u32) -> Result<OwnedSemaphorePermit, Failure> {
        self.mebibytes.clone().try_acquire_many_owned(mebibytes).map_err(|_| {
            let cause = "other clients have yet to read their large answers; try again";
            Failure(StatusCode::SERVICE_UNAVAILABLE, cause.into())
        })
    }

    fn remember(&self, path: &str, mebibytes: Option<u32>) {
        let mut large = crate::lock(&self.large);
        large.remove(path);
        if large.len() >= PATHS_REMEMBERED {
            large.pop_last();
        }
        large.extend(mebibytes.filter(|_| !path.is_empty()).map(|it| (path.into(), it)));
    }

    async fn hold(&self, path: &str, response: Response) -> Answer {
        let size = response.body().size_hint().exact().and_then(|it| usize::try_from(it).ok());
        let size = size.filter(|size| *size >= LARGE);
        let wanted = size
            .map(|it| u32::try_from(it.div_ceil(1 << 20)).unwrap_or(u32::MAX).min(MEBIBYTES_HELD));
        self.remember(path, wanted);
        let Some((size, wanted)) = size.zip(wanted) else { return Ok(response) };
        let _mebibytes = self.take(wanted)?;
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

    #[tokio::test]
    async fn a_large_answer_that_has_no_room_is_not_worked_out() {
        let (turns, computed) = (Turns::default(), Arc::new(Mutex::new(0)));
        let ask = || {
            turns.compute_for("/dump", async { Ok(computed.clone()) }, |computed| {
                *computed.lock().unwrap() += 1;
                Ok(vec![0; 12 << 20].into_response())
            })
        };
        let unread = futures::future::join_all((0..60).map(|_| ask())).await;
        assert_eq!(unread.iter().filter(|it| it.is_ok()).count(), 2);
        assert!(*computed.lock().unwrap() <= 3);
        drop(unread);
        assert!(ask().await.is_ok());
    }
}
