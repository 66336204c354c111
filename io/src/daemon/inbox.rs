//! The one way to reach the task that owns the state.

use alicorn_core::{Event, State};
use tokio::sync::{mpsc, oneshot};

use crate::grpc::{Question, RequestSender};

/// A full inbox holds the watches back.
const CAPACITY: usize = 1024;

pub(crate) enum Input {
    Event(Event),
    /// An object seen outside a list, which can be dropped if it changes nothing.
    Update(Event),
    /// While a copy of the state lives, updates have to copy what they touch. So copies are made only on demand.
    Snapshot(oneshot::Sender<State>),
    /// A remote engine has registered us, and takes requests here.
    EngineConnected(Box<RequestSender>),
    EngineLost,
    Question(Question),
}

#[derive(Clone)]
pub(crate) struct Inbox(mpsc::Sender<Input>);

impl Inbox {
    pub fn new() -> (Self, mpsc::Receiver<Input>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender), receiver)
    }

    pub async fn send(&self, input: Input) {
        // The receiver is gone only while the process exits.
        let _ = self.0.send(input).await;
    }

    /// The state after everything sent so far, or `None` if its task has ended.
    pub async fn snapshot(&self) -> Option<State> {
        let (reply, state) = oneshot::channel();
        self.send(Input::Snapshot(reply)).await;
        state.await.ok()
    }
}
