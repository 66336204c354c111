//! Where the task that owns the state puts what it has to say to one connection. Nothing here waits.

use std::sync::Arc;

use alicorn_core::State;
use alicorn_core::si::{Request, Stream};
use tokio::sync::mpsc::{self, error::TrySendError};

use super::watchdog::{Debt, Watchdog};
use crate::grpc::BACKLOG;
use crate::grpc::wire::{FromShim, Question, Tally};

pub(crate) struct Outlet {
    nodes: mpsc::Sender<Request>,
    applications: mpsc::Sender<Request>,
    allocations: mpsc::Sender<Request>,
    /// `None` if the engine lacks `alicorn.v1`.
    companion: Option<mpsc::Sender<FromShim>>,
    watchdog: Arc<Watchdog>,
    sent: Tally,
    is_paused: bool,
}

impl Outlet {
    /// Also returns the other ends of its queues for nodes, applications and allocations.
    pub(super) fn new(
        companion: Option<mpsc::Sender<FromShim>>,
        watchdog: Arc<Watchdog>,
    ) -> (Self, [mpsc::Receiver<Request>; 3]) {
        let [(nodes, a), (applications, b), (allocations, c)] = [BACKLOG; 3].map(mpsc::channel);
        let (sent, is_paused) = (Tally::default(), true);
        (Self { nodes, applications, allocations, companion, watchdog, sent, is_paused }, [a, b, c])
    }

    pub fn send(&mut self, request: Request) {
        if let Some(debt) = Debt::made_by(&request) {
            self.watchdog.await_answer(debt);
        }
        self.sent.count(request.stream());
        match request.stream() {
            Stream::Node => self.post(&self.nodes, request),
            Stream::Application => self.post(&self.applications, request),
            Stream::Allocation => self.post(&self.allocations, request),
            Stream::Companion => self.say(FromShim::Request(request)),
        }
    }

    pub fn answer(&self, question: &Question, state: &State) {
        self.say(FromShim::Answer(question.answer(state)));
    }

    /// Has the engine choose only once everything is told, as it does in process. In recovery it would otherwise
    /// place whichever ask came first, and call asks stuck because their nodes are not open yet.
    pub fn pace(&mut self, state: &State) {
        let must_pause = !state.has_told_all();
        if std::mem::replace(&mut self.is_paused, must_pause) != must_pause {
            self.say(if must_pause { FromShim::Pause } else { FromShim::Resume(self.sent) });
        }
    }

    fn say(&self, message: FromShim) {
        if let Some(companion) = &self.companion {
            self.post(companion, message);
        }
    }

    /// What cannot be sent is told again on the next connection.
    fn post<T>(&self, queue: &mpsc::Sender<T>, item: T) {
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
        let (mut outlet, [nodes, _applications, _allocations]) =
            Outlet::new(None, watchdog.clone());

        std::iter::repeat_n(Request::OpenNode("n".into()), BACKLOG + 10)
            .for_each(|it| outlet.send(it));

        assert_eq!(nodes.len(), BACKLOG);
        assert!(
            watchdog
                .bark(|| panic!("it was not noticed at once"))
                .await
                .to_string()
                .contains("unread")
        );
    }
}
