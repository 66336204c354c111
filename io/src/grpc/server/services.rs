//! The two gRPC services. They check and carry messages; the [`worker`](super::worker) acts on them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use alicorn_core::engine::{Config, Engine};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot::{self, Sender};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use tracing::info;

use super::session::{ReplyQueue, Session};
use super::worker::{CompanionStream, Input};
use crate::grpc::BACKLOG;
use crate::grpc::proto::alicorn::companion_server::Companion;
use crate::grpc::proto::alicorn::{EngineMessage, ShimMessage};
use crate::grpc::proto::si;
use crate::grpc::proto::si::scheduler_server::Scheduler;
use crate::grpc::wire::{Answer, BATCH_ITEMS, FromShim, ReplyBatch, RequestBatch, pack_replies};
use crate::web::{ANSWER_LIMIT, EngineSource, EngineUnavailable};

type Call<M> = Request<Streaming<M>>;
type Opened<M> = Result<Response<Replies<M>>, Status>;
type Replies<M> = ReceiverStream<Result<M, Status>>;
type Outgoing<M> = mpsc::Sender<Result<M, Status>>;

#[derive(Clone, Default)]
pub(super) struct Services {
    latest: watch::Sender<Option<Arc<Session>>>,
}

impl Services {
    pub fn close(&self) {
        if let Some(session) = self.latest.send_replace(None) {
            session.end(Status::unavailable("the engine is shutting down"));
        }
    }

    fn session(&self) -> Result<Arc<Session>, Status> {
        let session = self.latest.borrow().clone().filter(|session| !session.has_ended());
        session.ok_or_else(|| Status::failed_precondition("call RegisterResourceManager first"))
    }

    fn open<Q: RequestBatch, R: ReplyBatch>(&self, requests: Call<Q>) -> Opened<R> {
        let session = self.session()?;
        let (outgoing, replies) = mpsc::channel(1);
        tokio::spawn(async move {
            let outcome = tokio::select! {
                biased;
                () = outgoing.closed() => Ok(()),
                reason = session.ended() => Err(reason),
                outcome = serve_stream(&session, requests.into_inner(), &outgoing) => outcome,
            };
            if let Err(status) = outcome {
                let _ = outgoing.send(Err(status)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(replies)))
    }
}

#[tonic::async_trait]
impl Scheduler for Services {
    type UpdateAllocationStream = Replies<si::AllocationResponse>;
    type UpdateApplicationStream = Replies<si::ApplicationResponse>;
    type UpdateNodeStream = Replies<si::NodeResponse>;

    async fn register_resource_manager(
        &self,
        request: Request<si::RegisterResourceManagerRequest>,
    ) -> Result<Response<si::RegisterResourceManagerResponse>, Status> {
        let si::RegisterResourceManagerRequest { rm_id, config, .. } = request.into_inner();
        if rm_id.is_empty() {
            return Err(Status::invalid_argument("rmID is empty"));
        }
        let config = parse(config).await.map_err(Status::invalid_argument)?;
        info!("{rm_id} has registered");
        if let Some(older) = self.latest.send_replace(Some(Session::start(rm_id, config))) {
            older.end(Status::aborted("a newer registration has taken its place"));
        }
        Ok(Response::new(si::RegisterResourceManagerResponse {}))
    }

    async fn update_allocation(
        &self,
        requests: Call<si::AllocationRequest>,
    ) -> Opened<si::AllocationResponse> {
        self.open(requests)
    }

    async fn update_application(
        &self,
        requests: Call<si::ApplicationRequest>,
    ) -> Opened<si::ApplicationResponse> {
        self.open(requests)
    }

    async fn update_node(&self, requests: Call<si::NodeRequest>) -> Opened<si::NodeResponse> {
        self.open(requests)
    }
}

#[tonic::async_trait]
impl Companion for Services {
    type ConverseStream = Replies<EngineMessage>;

    async fn converse(&self, messages: Call<ShimMessage>) -> Opened<EngineMessage> {
        let mut messages = messages.into_inner();
        let Some(FromShim::Hello { shim }) = messages.message().await?.and_then(FromShim::read)
        else {
            return Err(Status::invalid_argument("the first message must be a Hello"));
        };
        let session = self.session()?;
        session.check_shim(&shim)?;
        if session.has_companion.swap(true, Relaxed) {
            return Err(Status::already_exists("Converse is opened once for each registration"));
        }
        let (outgoing, replies) = mpsc::channel(BACKLOG);
        let (answer, answers) = mpsc::channel(1);
        let companion = CompanionStream { outgoing: outgoing.clone(), answers };
        session.enqueue(&session.companion_inputs, Input::Companion(companion));
        tokio::spawn(async move {
            let reason = tokio::select! {
                reason = session.ended() => reason,
                heard = receive_companion(&session, messages, answer) => {
                    heard.err().unwrap_or_else(|| Status::cancelled("the shim has closed Converse"))
                }
            };
            let _ = outgoing.try_send(Err(reason.clone()));
            session.end(reason);
        });
        Ok(Response::new(ReceiverStream::new(replies)))
    }
}

impl EngineSource for Services {
    fn engine(&self) -> BoxFuture<'_, Result<Engine, EngineUnavailable>> {
        Box::pin(async {
            let Ok(session) = self.session() else { return Ok(Engine::new(Config::default())) };
            let snapshot = timeout(ANSWER_LIMIT, request(&session, Input::Snapshot)).await;
            snapshot.ok().and_then(Result::ok).ok_or(EngineUnavailable::Unresponsive)
        })
    }
}

/// Runs one stream of `si.v1`. If the shim closes its half, the other ends once the engine has sent the last reply.
async fn serve_stream<Q: RequestBatch, R: ReplyBatch>(
    session: &Session,
    mut requests: Streaming<Q>,
    outgoing: &Outgoing<R>,
) -> Result<(), Status> {
    let reply_queue =
        session.reply_queue(Q::STREAM).ok_or_else(|| Status::internal("no such stream"))?;
    let take = |message: Q| async move {
        session.check_shim(message.shim())?;
        send_input(session, Input::Requests(Q::STREAM, message.read())).await
    };
    // A shim that has been replaced may still open a stream, and must not get its successor's replies.
    if session.has_companion.load(Relaxed) {
        let Some(message) = requests.message().await? else { return Ok(()) };
        take(message).await?;
    }
    let reading = async {
        while let Some(message) = requests.message().await? {
            take(message).await?;
        }
        request(session, Input::WhenIdle).await
    };
    let reading = reading.shared();
    // Reading goes on while writing waits for the shim, and a failure does not cut a batch of replies short.
    let (outcome, ()) =
        tokio::join!(reading.clone(), write(reply_queue, outgoing, reading.map(drop)));
    outcome
}

/// Sends replies as they come, until the queue is empty and `finished`.
async fn write<R: ReplyBatch>(
    reply_queue: &ReplyQueue,
    outgoing: &Outgoing<R>,
    finished: impl Future<Output = ()>,
) {
    tokio::pin!(finished);
    let mut receiver = tokio::select! {
        biased;
        receiver = reply_queue.receiver.lock() => receiver,
        () = &mut finished => return,
    };
    let mut is_finished = false;
    while !(is_finished && receiver.is_empty()) {
        let mut replies = Vec::new();
        tokio::select! {
            _ = receiver.recv_many(&mut replies, BATCH_ITEMS) => {}
            () = &mut finished, if !is_finished => is_finished = true,
        }
        for message in pack_replies(&replies) {
            let _ = outgoing.send(Ok(message)).await;
        }
    }
}

async fn receive_companion(
    session: &Session,
    mut messages: Streaming<ShimMessage>,
    answers: mpsc::Sender<Answer>,
) -> Result<(), Status> {
    while let Some(message) = messages.message().await? {
        let input = match FromShim::read(message) {
            Some(FromShim::Answer(answer)) => {
                session.enqueue(&answers, answer);
                continue;
            }
            Some(FromShim::Pause) => Input::Resume(None),
            Some(FromShim::Resume(resume_at)) => Input::Resume(Some(resume_at)),
            Some(FromShim::Request(request)) => Input::Hint(request),
            Some(FromShim::Configure(text)) => Input::Configure(parse(text).await),
            Some(FromShim::Heartbeat) => Input::Heartbeat,
            Some(FromShim::Hello { .. }) | None => continue,
        };
        session.enqueue(&session.companion_inputs, input);
    }
    Ok(())
}

async fn parse(text: String) -> Result<Config, String> {
    let parse =
        move || Config::parse(&text).map_err(|cause| format!("invalid queues.yaml: {cause}"));
    tokio::task::spawn_blocking(parse).await.map_err(|panic| panic.to_string())?
}

async fn send_input(session: &Session, input: Input) -> Result<(), Status> {
    match session.inputs.send(input).await {
        Ok(()) => Ok(()),
        Err(_) => Err(session.ended().await),
    }
}

async fn request<T>(session: &Session, input: fn(Sender<T>) -> Input) -> Result<T, Status> {
    let (reply, outcome) = oneshot::channel();
    send_input(session, input(reply)).await?;
    match outcome.await {
        Ok(outcome) => Ok(outcome),
        Err(_) => Err(session.ended().await),
    }
}
