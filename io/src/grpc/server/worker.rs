//! The thread that owns a session's engine. It blocks while the shim answers a question.

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::FitCache;
use alicorn_core::engine::{Config, Engine};
use alicorn_core::model::{ApplicationId, Instant, NodeName};
use alicorn_core::si::{
    AllocationKey, Disruption, DryRunChange, Fit, FitClass, Release, Reply, Request, Stream,
};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tonic::Status;
use tracing::warn;

use super::session::Session;
use crate::daemon::Clock;
use crate::grpc::proto::alicorn::EngineMessage;
use crate::grpc::wire::{Answer, FromEngine, Question, ReplyItem, RequestItem, StreamCounts};

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// Inputs go before scheduling, but only this many at a time, so that no flood of them stops it.
const INPUTS_PER_TURN: usize = 64;

type Inputs = mpsc::Receiver<Input>;

pub(super) enum Input {
    Requests(Stream, Vec<RequestItem>),
    /// To be answered when the engine has nothing more to do at once.
    WhenIdle(oneshot::Sender<()>),
    Snapshot(oneshot::Sender<Engine>),
    Companion(CompanionStream),
    /// Schedule again once this many items have been handled. `None` pauses.
    Resume(Option<StreamCounts>),
    Hint(Request),
    Configure(Result<Config, String>),
    Heartbeat,
}

/// The worker's end of the companion stream.
pub(super) struct CompanionStream {
    pub outgoing: mpsc::Sender<Result<EngineMessage, Status>>,
    pub answers: mpsc::Receiver<Answer>,
}

pub(super) struct Worker {
    engine: Engine,
    shim: Shim,
    clock: Clock,
    from_streams: Inputs,
    from_companion: Inputs,
    handled: StreamCounts,
    resume_at: Option<StreamCounts>,
    awaiting_idle: Vec<oneshot::Sender<()>>,
}

/// The shim, as the worker sends to it and asks it about fit.
struct Shim {
    session: Arc<Session>,
    runtime: Handle,
    companion: Option<CompanionStream>,
    allocation_items: u64,
    fit_cache: FitCache,
}

impl Worker {
    pub fn new(session: Arc<Session>, config: Config, streams: Inputs, companion: Inputs) -> Self {
        let (runtime, fit_cache) = (Handle::current(), FitCache::default());
        Self {
            engine: Engine::new(config),
            shim: Shim { session, runtime, companion: None, allocation_items: 0, fit_cache },
            clock: Clock::start(),
            from_streams: streams,
            from_companion: companion,
            handled: StreamCounts::default(),
            resume_at: Some(StreamCounts::default()),
            awaiting_idle: Vec::new(),
        }
    }

    pub fn run(mut self) {
        while !self.shim.session.has_ended() {
            for _ in 0..INPUTS_PER_TURN {
                let waiting =
                    self.from_companion.try_recv().or_else(|_| self.from_streams.try_recv());
                let Ok(input) = waiting else { break };
                self.take(input);
            }
            let now = self.tick();
            let may_schedule =
                self.resume_at.is_some_and(|resume_at| self.handled.has_reached(&resume_at));
            match self.engine.wake_at().filter(|_| may_schedule) {
                Some(due) if due <= now => self.advance(),
                due => self.wait_for_input(due),
            }
        }
    }

    fn tick(&mut self) -> Instant {
        let now = self.clock.now();
        self.engine.set_time(now);
        now
    }

    fn advance(&mut self) {
        let mut replies = Vec::new();
        self.engine.advance(&mut self.shim, &mut replies);
        self.enqueue(replies, None);
    }

    fn wait_for_input(&mut self, until: Option<Instant>) {
        for waiter in self.awaiting_idle.drain(..) {
            let _ = waiter.send(());
        }
        let input = self.shim.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = self.shim.session.ended() => None,
                input = self.from_companion.recv() => input,
                input = self.from_streams.recv() => input,
                () = self.clock.reach(until) => None,
            }
        });
        input.into_iter().for_each(|input| self.take(input));
    }

    fn take(&mut self, input: Input) {
        self.tick();
        match input {
            Input::Requests(stream, items) => {
                for item in items {
                    self.handled.count(stream);
                    self.apply(item);
                }
            }
            Input::WhenIdle(waiter) => self.awaiting_idle.push(waiter),
            Input::Snapshot(reply) => drop(reply.send(self.engine.clone())),
            Input::Companion(companion) => {
                (self.shim.companion, self.resume_at) = (Some(companion), None);
                self.shim.send_companion(FromEngine::Welcome { asks_about_fit: true });
            }
            Input::Resume(resume_at) => self.resume_at = resume_at,
            Input::Hint(request) => drop(self.handle(request)),
            Input::Configure(config) => {
                let outcome = config.map(|config| self.engine.configure(config));
                self.shim.send_companion(FromEngine::Configured(outcome));
            }
            Input::Heartbeat => self.shim.send_companion(FromEngine::Heartbeat),
        }
    }

    fn apply(&mut self, item: RequestItem) {
        match item {
            RequestItem::Plain(request) => drop(self.handle(request)),
            RequestItem::CreateOpenNode { node, capacity } => {
                let replies = self.handle(Request::CreateNode { node: node.clone(), capacity });
                // A duplicate must not open the node that has the name.
                if replies.contains(&Reply::NodeAccepted(node.clone())) {
                    self.handle(Request::OpenNode(node));
                }
            }
            RequestItem::ReleaseAllOf(id) => {
                let Some(found) = self.engine.applications().find(|it| it.id == id) else { return };
                for allocation in found.pending.iter().chain(&found.allocated) {
                    let release = Release::stopped(allocation.key.clone(), Some(id.clone()));
                    self.handle(Request::Release(release));
                }
            }
            RequestItem::Refused { reply, application } => self.enqueue(vec![reply], application),
            RequestItem::Nothing => {}
        }
    }

    /// Returns the replies, which have been queued.
    fn handle(&mut self, request: Request) -> Vec<Reply> {
        self.shim.fit_cache.observe(&request);
        let application =
            if let Request::Allocate(it) = &request { it.application.clone() } else { None };
        let mut replies = Vec::new();
        self.engine.handle(request, &mut replies);
        self.enqueue(replies.clone(), application);
        replies
    }

    fn enqueue(&mut self, replies: Vec<Reply>, application: Option<ApplicationId>) {
        for reply in replies {
            let (application, at) = (application.clone(), self.clock.now());
            self.shim.reply(ReplyItem { reply, application, at });
        }
    }
}

impl Shim {
    fn reply(&mut self, item: ReplyItem) {
        if let Reply::Warning(message) = &item.reply {
            return warn!("{message}");
        } else if let Reply::PlaceholdersWhenNeeded(..) = item.reply {
            return;
        }
        let stream = item.reply.stream();
        self.allocation_items += u64::from(stream == Stream::Allocation);
        match self.session.reply_queue(stream) {
            Some(reply_queue) => self.session.enqueue(&reply_queue.sender, item),
            None => self.send_companion(FromEngine::Reply(item.reply)),
        }
    }

    /// The message is dropped if the shim has not opened the companion stream.
    fn send_companion(&self, message: FromEngine) {
        if let Some(companion) = &self.companion {
            self.session.enqueue(&companion.outgoing, Ok(message.write()));
        }
    }

    /// The answer fits the question. If the shim gives none that does, the session ends, and this makes one up that
    /// lets the engine return.
    fn ask(&mut self, question: Question) -> Answer {
        let allocation_items = self.allocation_items;
        self.send_companion(FromEngine::Question { allocation_items, question: question.clone() });
        // A shim that cannot be asked has no constraints.
        let Some(companion) = &mut self.companion else { return question.uniform_answer(true) };
        let answer = self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = self.session.ended() => None,
                answer = timeout(ANSWER_LIMIT, companion.answers.recv()) => answer.ok().flatten(),
            }
        });
        answer.filter(|answer| question.is_met_by(answer)).unwrap_or_else(|| {
            self.session.end(Status::aborted("the shim gave no proper answer to a question"));
            question.uniform_answer(false)
        })
    }
}

impl Fit for Shim {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        supposing: &[DryRunChange],
    ) -> Vec<NodeName> {
        let mut cache = std::mem::take(&mut self.fit_cache);
        let admitting = cache.admitting(class, nodes, supposing, |nodes| {
            let (nodes, supposing) = (nodes.to_vec(), supposing.to_vec());
            match self.ask(Question::Fit { class, nodes, supposing }) {
                Answer::Fit { admits, is_inert } => (admits, is_inert),
                Answer::Disruptions(_) | Answer::Unknown => (Vec::new(), false),
            }
        });
        self.fit_cache = cache;
        admitting
    }

    fn is_inert(&mut self, class: FitClass) -> bool {
        let question = Question::Fit { class, nodes: Vec::new(), supposing: Vec::new() };
        matches!(self.ask(question), Answer::Fit { is_inert: true, .. })
    }

    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        match self.ask(Question::Disruptions(victims.to_vec())) {
            Answer::Disruptions(disruptions) => disruptions,
            Answer::Fit { .. } | Answer::Unknown => vec![Disruption::OverBudget; victims.len()],
        }
    }
}
