//! One registration, from its first message to its first failure.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::SystemTime;

use alicorn_core::Event;
use alicorn_core::engine::Config;
use alicorn_core::si::{Reply, Request};
use anyhow::{Context, Result, anyhow, bail};
use futures::{Stream, StreamExt, stream};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Response, Status, Streaming};
use tracing::error;

use super::sender::RequestSender;
use super::watchdog::{ExpectedReply, STALL_LIMIT, Watchdog};
use super::{Configs, report_configured};
use crate::daemon::{Inbox, Input};
use crate::grpc::proto::alicorn::EngineMessage;
use crate::grpc::proto::alicorn::companion_client::CompanionClient;
use crate::grpc::proto::si::RegisterResourceManagerRequest;
use crate::grpc::proto::si::scheduler_client::SchedulerClient;
use crate::grpc::wire::{
    BATCH_ITEMS, FromEngine, FromShim, ReplyBatch, RequestBatch, pack_requests,
};
use crate::grpc::{BACKLOG, MESSAGE_LIMIT};

/// A part of a connection ends only by failing.
type Ended = Result<Infallible>;
type Outgoing = mpsc::Sender<FromShim>;

pub(super) struct Connection {
    scheduler: SchedulerClient<Channel>,
    companion: Option<Companion>,
    /// Our `rmID`.
    shim: String,
    config: Config,
}

struct Companion {
    outgoing: Outgoing,
    incoming: Streaming<EngineMessage>,
    asks_about_fit: bool,
}

/// What the streams of a connection share.
struct Streams<'a> {
    inbox: &'a Inbox,
    watchdog: Arc<Watchdog>,
    /// How many items of the allocation stream are in the inbox, or through it.
    allocation_items: watch::Sender<u64>,
    /// The engine's verdict on the latest reload.
    verdicts: watch::Sender<Result<(), String>>,
}

impl Connection {
    pub async fn open(endpoint: Endpoint, config: Config) -> Result<Self> {
        let opened = timeout(STALL_LIMIT, Self::register(endpoint, config)).await;
        opened.map_err(|_| anyhow!("it does not answer within {} s", STALL_LIMIT.as_secs()))?
    }

    async fn register(endpoint: Endpoint, config: Config) -> Result<Self> {
        let channel =
            endpoint.connect().await.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))?;
        let mut scheduler =
            SchedulerClient::new(channel.clone()).max_decoding_message_size(MESSAGE_LIMIT);
        // A new id each time, so that the engine can tell a request that was meant for an earlier registration.
        let shim =
            format!("alicorn-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
        let registration = RegisterResourceManagerRequest {
            rm_id: shim.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            policy_group: "queues".into(),
            config: config.text().into(),
            ..Default::default()
        };
        scheduler.register_resource_manager(registration).await.map_err(failure)?;
        let companion = Companion::open(channel, &shim).await.context("alicorn.v1")?;
        Ok(Self { scheduler, companion, shim, config })
    }

    /// What this engine cannot do, as the rest of a warning that starts with "the engine".
    pub fn limitation(&self) -> Option<&'static str> {
        match &self.companion {
            None => Some(
                "lacks the alicorn.v1 service: it places pods without regard to their constraints, \
                 so Alicorn hands back each placement that does not fit, and such a pod may wait for ever; \
                 it does not say why a pod waits; and it gets changes to queues.yaml only at the next registration",
            ),
            Some(Companion { asks_about_fit: false, .. }) => Some(
                "asks no questions about fit: Alicorn hands back each placement that does not fit, \
                 and such a pod may wait for ever",
            ),
            Some(_) => None,
        }
    }

    /// Carries messages until any stream fails. All of them end here, so no reply can come afterwards.
    pub async fn converse(self, configs: &mut Configs, inbox: &Inbox) -> Ended {
        let Self { scheduler, companion, shim, config } = self;
        let (outgoing, incoming) = companion.map(|it| (it.outgoing, it.incoming)).unzip();
        let streams = Streams {
            inbox,
            watchdog: Arc::default(),
            allocation_items: watch::Sender::new(0),
            verdicts: watch::Sender::new(Ok(())),
        };
        let (sender, [nodes, applications, allocations]) =
            RequestSender::new(outgoing.clone(), streams.watchdog.clone());
        report_configured(config, inbox).await;
        inbox.send(Input::EngineConnected(Box::new(sender))).await;

        // A server need not send a call's headers before its first reply, so no stream may wait for another to open.
        let [mut a, mut b, mut c] = [(); 3].map(|()| scheduler.clone());
        let nodes = a.update_node(batches(nodes, shim.clone()));
        let applications = b.update_application(batches(applications, shim.clone()));
        let allocations = c.update_allocation(batches(allocations, shim));
        let count = |items| streams.allocation_items.send_modify(|total| *total += items);
        let probe = || {
            if let Some(companion) = &outgoing {
                streams.watchdog.await_answer(ExpectedReply::Heartbeat);
                // If it cannot be sent it is not answered either, which the watchdog reports.
                let _ = companion.try_send(FromShim::Heartbeat);
            }
        };
        tokio::select! {
            ended = streams.receive_replies(nodes, drop) => ended,
            ended = streams.receive_replies(applications, drop) => ended,
            ended = streams.receive_replies(allocations, count) => ended,
            ended = streams.receive_companion(incoming) => ended,
            ended = streams.reload(configs, outgoing.as_ref()) => ended,
            stall = streams.watchdog.until_stalled(probe) => Err(stall),
        }
    }
}

impl Companion {
    /// `None` if the engine lacks the service.
    async fn open(channel: Channel, shim: &str) -> Result<Option<Self>> {
        let (outgoing, queue) = mpsc::channel(BACKLOG);
        outgoing.send(FromShim::Hello { shim: shim.into() }).await?;
        let mut client = CompanionClient::new(channel).max_decoding_message_size(MESSAGE_LIMIT);
        let greeting = async {
            let messages = ReceiverStream::new(queue).map(FromShim::write);
            let mut incoming = client.converse(messages).await?.into_inner();
            Ok::<_, Status>((incoming.message().await?.and_then(FromEngine::read), incoming))
        };
        match greeting.await {
            Ok((Some(FromEngine::Welcome { asks_about_fit }), incoming)) => {
                Ok(Some(Self { outgoing, incoming, asks_about_fit }))
            }
            Ok(_) => bail!("its first message is not a Welcome"),
            Err(status) if status.code() == Code::Unimplemented => Ok(None),
            Err(status) => Err(failure(status)),
        }
    }
}

impl Streams<'_> {
    /// `count` is given how many items each message had, once they are all in the inbox.
    async fn receive_replies<M: ReplyBatch>(
        &self,
        call: impl Future<Output = Result<Response<Streaming<M>>, Status>>,
        count: impl Fn(u64),
    ) -> Ended {
        let mut messages = call.await.map_err(failure)?.into_inner();
        loop {
            let replies = next(&mut messages).await?.read();
            let items = replies.len() as u64;
            for reply in replies.into_iter().flatten() {
                self.pass_on(reply).await;
            }
            count(items);
        }
    }

    async fn receive_companion(&self, incoming: Option<Streaming<EngineMessage>>) -> Ended {
        let Some(mut incoming) = incoming else { return std::future::pending().await };
        let mut delivered = self.allocation_items.subscribe();
        loop {
            let Some(message) = FromEngine::read(next(&mut incoming).await?) else { continue };
            match message {
                FromEngine::Question { allocation_items, question } => {
                    delivered.wait_for(|items| *items >= allocation_items).await?;
                    self.watchdog.received(None);
                    self.inbox.send(Input::Question(question)).await;
                }
                FromEngine::Reply(reply) => self.pass_on(reply).await,
                FromEngine::Configured(verdict) => {
                    self.watchdog.received(Some(ExpectedReply::Configuration));
                    self.verdicts.send_modify(|latest| *latest = verdict);
                }
                FromEngine::Heartbeat => self.watchdog.received(Some(ExpectedReply::Heartbeat)),
                FromEngine::Welcome { .. } => {}
            }
        }
    }

    async fn reload(&self, configs: &mut Configs, companion: Option<&Outgoing>) -> Ended {
        let Some(companion) = companion else { return std::future::pending().await };
        loop {
            configs.changed().await?;
            let config = configs.borrow_and_update().clone();
            let mut verdicts = self.verdicts.subscribe();
            self.watchdog.await_answer(ExpectedReply::Configuration);
            companion.send(FromShim::Configure(config.text().into())).await?;
            verdicts.changed().await?;
            let verdict = verdicts.borrow().clone();
            match verdict {
                Ok(()) => report_configured(config, self.inbox).await,
                Err(cause) => error!("the engine keeps its previous configuration: {cause}"),
            }
        }
    }

    async fn pass_on(&self, reply: Reply) {
        self.watchdog.received(ExpectedReply::of_reply(&reply));
        self.inbox.send(Input::Event(Event::EngineReplied(reply))).await;
    }
}

/// Batches the requests that are already queued, and never waits for more.
fn batches<M: RequestBatch>(queue: mpsc::Receiver<Request>, shim: String) -> impl Stream<Item = M> {
    let chunks = stream::unfold(queue, async |mut queue| {
        let mut requests = Vec::new();
        (queue.recv_many(&mut requests, BATCH_ITEMS).await > 0).then_some((requests, queue))
    });
    chunks.flat_map(move |requests| stream::iter(pack_requests(&requests, &shim)))
}

async fn next<M>(messages: &mut Streaming<M>) -> Result<M> {
    messages.message().await.map_err(failure)?.context("it closed a stream")
}

fn failure(status: Status) -> anyhow::Error {
    match std::error::Error::source(&status) {
        Some(cause) => anyhow!("{}", anyhow::Chain::new(cause).last().unwrap_or(cause)),
        None => anyhow!("{:?}: {}", status.code(), status.message()),
    }
}

#[cfg(test)]
mod tests {
    use alicorn_core::model::Resources;
    use alicorn_core::si::{Allocation, AllocationKey};
    use prost::Message;

    use super::*;
    use crate::grpc::proto::si::AllocationRequest;

    #[tokio::test]
    async fn the_largest_recovery_goes_in_few_messages_under_the_usual_limit() {
        const ALLOCATIONS: usize = 150_000;
        let key = AllocationKey { pod: "0d1c6a52-5a1f-4c0e-9d0b-7f3f6f0e8c2b".into(), round: 0 };
        let request =
            Request::Allocate(Arc::new(Allocation::new(key, Resources::from_iter([("vcore", 1)]))));
        let (sender, queue) = mpsc::channel(BACKLOG);
        (0..ALLOCATIONS).for_each(|_| sender.try_send(request.clone()).unwrap());
        drop(sender);

        let measure =
            |message: AllocationRequest| (message.allocations.len(), message.encoded_len());
        let messages = batches(queue, "shim".into()).map(measure);
        let (items, bytes): (Vec<_>, Vec<_>) = messages.unzip().await;

        assert_eq!(
            (items.iter().sum(), items.len()),
            (ALLOCATIONS, ALLOCATIONS.div_ceil(BATCH_ITEMS))
        );
        assert!(
            bytes.iter().sum::<usize>() > 4 << 20 && bytes.iter().all(|bytes| *bytes < 4 << 20)
        );
    }
}
