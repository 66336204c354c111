//! One registration. It has an engine and queues of its own, so nothing of it can reach the next.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use alicorn_core::engine::Config;
use alicorn_core::si::Stream;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Mutex, mpsc, watch};
use tonic::Status;
use tracing::info;

use super::worker::{Input, Worker};
use crate::grpc::BACKLOG;
use crate::grpc::wire::ReplyItem;

/// How many messages may wait for the worker. More hold the shim back, through HTTP/2's flow control.
const WAITING_MESSAGES: usize = 16;

pub(super) struct Session {
    /// Its `rmID`.
    pub shim: String,
    pub inputs: mpsc::Sender<Input>,
    /// The companion stream is never held back, because the worker may be waiting for an answer further down in it.
    pub companion_inputs: mpsc::Sender<Input>,
    pub has_companion: AtomicBool,
    nodes: ReplyQueue,
    applications: ReplyQueue,
    allocations: ReplyQueue,
    /// Why it has ended.
    end: watch::Sender<Option<Status>>,
}

/// Replies wait here, whether or not their stream is open.
pub(super) struct ReplyQueue {
    pub sender: mpsc::Sender<ReplyItem>,
    /// Held by the oldest open stream of its kind.
    pub receiver: Mutex<mpsc::Receiver<ReplyItem>>,
}

impl ReplyQueue {
    fn new() -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        Self { sender, receiver: Mutex::new(receiver) }
    }
}

impl Session {
    pub fn start(shim: String, config: Config) -> Arc<Self> {
        let (inputs, from_streams) = mpsc::channel(WAITING_MESSAGES);
        let (companion_inputs, from_companion) = mpsc::channel(BACKLOG);
        let session = Arc::new(Self {
            shim,
            inputs,
            companion_inputs,
            has_companion: AtomicBool::new(false),
            nodes: ReplyQueue::new(),
            applications: ReplyQueue::new(),
            allocations: ReplyQueue::new(),
            end: watch::Sender::new(None),
        });
        let worker = Worker::new(session.clone(), config, from_streams, from_companion);
        let working = tokio::task::spawn_blocking(|| worker.run());
        let supervised = session.clone();
        tokio::spawn(async move {
            if let Err(panic) = working.await {
                supervised.end(Status::internal(format!("the engine failed: {panic}")));
            }
        });
        session
    }

    /// `None` for the companion stream, which is never opened twice and so needs none.
    pub fn reply_queue(&self, stream: Stream) -> Option<&ReplyQueue> {
        match stream {
            Stream::Node => Some(&self.nodes),
            Stream::Application => Some(&self.applications),
            Stream::Allocation => Some(&self.allocations),
            Stream::Companion => None,
        }
    }

    /// Never waits. A queue that is full ends the session.
    pub fn enqueue<T>(&self, queue: &mpsc::Sender<T>, item: T) {
        if let Err(TrySendError::Full(_)) = queue.try_send(item) {
            self.end(Status::resource_exhausted("too many messages are waiting to be read"));
        }
    }

    pub fn check_shim(&self, shim: &str) -> Result<(), Status> {
        if shim != self.shim {
            return Err(Status::failed_precondition("this rmID is not the one that is registered"));
        }
        Ok(())
    }

    /// The first reason given is the one that counts.
    pub fn end(&self, reason: Status) {
        self.end.send_if_modified(|end| {
            let is_first = end.is_none();
            if is_first {
                info!("the registration of {} has ended: {}", self.shim, reason.message());
                *end = Some(reason);
            }
            is_first
        });
    }

    pub fn has_ended(&self) -> bool {
        self.end.borrow().is_some()
    }

    pub async fn ended(&self) -> Status {
        let mut end = self.end.subscribe();
        let reason = end.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| Status::aborted("the registration has ended"))
    }
}
