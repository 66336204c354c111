//! Queues the state task's messages for one connection to the engine. Nothing here blocks.

use std::sync::Arc;

use alicorn_core::State;
use alicorn_core::si::{Request, Stream};
use tokio::sync::mpsc::{self, error::TrySendError};

use super::watchdog::{ExpectedReply, Watchdog};
use crate::grpc::BACKLOG;
use crate::grpc::wire::{FromShim, Question, StreamCounts};

pub(crate) struct RequestSender {
    nodes: mpsc::Sender<Request>,
    applications: mpsc::Sender<Request>,
    allocations: mpsc::Sender<Request>,
    /// `None` if the engine lacks `alicorn.v1`.
    companion: Option<mpsc::Sender<FromShim>>,
    watchdog: Arc<Watchdog>,
    sent: StreamCounts,
    is_paused: bool,
}

impl RequestSender {
    /// Also returns the other ends of its queues for nodes, applications and allocations.
    pub(super) fn new(
        companion: Option<mpsc::Sender<FromShim>>,
        watchdog: Arc<Watchdog>,
    ) -> (Self, [mpsc::Receiver<Request>; 3]) {
        let [(nodes, a), (applications, b), (allocations, c)] = [BACKLOG; 3].map(mpsc::channel);
        let (sent, is_paused) = (StreamCounts::default(), true);
        (Self { nodes, applications, allocations, companion, watchdog, sent, is_paused }, [a, b, c])
    }

    pub fn send(&mut self, request: Request) {
        if let Some(expected) = ExpectedReply::to_request(&request) {
            self.watchdog.await_answer(expected);
        }
        self.sent.count(request.stream());
        match request.stream() {
            Stream::Node => self.enqueue(&self.nodes, request),
            Stream::Application => self.enqueue(&self.applications, request),
            Stream::Allocation => self.enqueue(&self.allocations, request),
            Stream::Companion => self.send_companion(FromShim::Request(request)),
        }
    }

    pub fn answer(&self, question: &Question, state: &State) {
        self.send_companion(FromShim::Answer(question.answer(state)));
    }

    /// Lets the engine schedule only once it has been sent everything, as in process. In recovery it would otherwise
    /// place whichever ask came first, and call asks stuck because their nodes are not open yet.
    pub fn pause_or_resume(&mut self, state: &State) {
        let must_pause = !state.has_told_all();
        if std::mem::replace(&mut self.is_paused, must_pause) != must_pause {
            let message = if must_pause { FromShim::Pause } else { FromShim::Resume(self.sent) };
            self.send_companion(message);
        }
    }

    fn send_companion(&self, message: FromShim) {
        if let Some(companion) = &self.companion {
            self.enqueue(companion, message);
        }
    }

    /// What cannot be sent is sent again on the next connection.
    fn enqueue<T>(&self, queue: &mpsc::Sender<T>, item: T) {
        if let Err(TrySendError::Full(_)) = queue.try_send(item) {
            self.watchdog.overflow();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn requests_that_are_not_read_end_the_connection_and_stop_piling_up() {
        let watchdog = Arc::new(Watchdog::default());
        let (mut sender, [nodes, _applications, _allocations]) =
            RequestSender::new(None, watchdog.clone());

        std::iter::repeat_n(Request::OpenNode("n".into()), BACKLOG + 10)
            .for_each(|it| sender.send(it));

        assert_eq!(nodes.len(), BACKLOG);
        assert!(
            watchdog
                .until_stalled(|| panic!("it was not noticed at once"))
                .await
                .to_string()
                .contains("unread")
        );
    }
}
