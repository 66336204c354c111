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

use super::session::Session;
use crate::daemon::Clock;
use crate::grpc::proto::alicorn::EngineMessage;
use crate::grpc::wire::{Answer, Dispatch, FromEngine, Order, Question, Tally};

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// Inputs go before scheduling, but only this many at a time, so that no flood of them stops it.
const INPUTS_PER_TURN: usize = 64;

pub(super) enum Input {
    Orders(Stream, Vec<Order>),
    /// To be answered when the engine has nothing more to do at once.
    WhenIdle(oneshot::Sender<()>),
    Snapshot(oneshot::Sender<Engine>),
    Companion(Line),
    /// The mark from which to schedule again, or `None` for a pause.
    Pace(Option<Tally>),
    Hint(Request),
    Configure(Result<Config, String>),
    Heartbeat,
}

/// The worker's end of the companion stream.
pub(super) struct Line {
    pub outgoing: mpsc::Sender<Result<EngineMessage, Status>>,
    pub answers: mpsc::Receiver<Answer>,
}

pub(super) struct Worker {
    engine: Engine,
    shim: Shim,
    clock: Clock,
    from_streams: mpsc::Receiver<Input>,
    from_companion: mpsc::Receiver<Input>,
    handled: Tally,
    mark: Option<Tally>,
    awaiting_idle: Vec<oneshot::Sender<()>>,
}

/// All that the worker says.
struct Shim {
    session: Arc<Session>,
    runtime: Handle,
    line: Option<Line>,
    allocation_items: u64,
    fit_cache: FitCache,
}

impl Worker {
    pub fn new(
        session: Arc<Session>,
        config: Config,
        from_streams: mpsc::Receiver<Input>,
        from_companion: mpsc::Receiver<Input>,
    ) -> Self {
        let (runtime, fit_cache) = (Handle::current(), FitCache::default());
        Self {
            engine: Engine::new(config),
            shim: Shim { session, runtime, line: None, allocation_items: 0, fit_cache },
            clock: Clock::start(),
            from_streams,
            from_companion,
            handled: Tally::default(),
            mark: Some(Tally::default()),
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
            let may_schedule = self.mark.is_some_and(|mark| self.handled.has_reached(&mark));
            match self.engine.wake_at().filter(|_| may_schedule) {
                Some(due) if due <= now => self.advance(),
                due => self.rest(due),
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
        self.post(replies, None);
    }

    fn rest(&mut self, until: Option<Instant>) {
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
            Input::Orders(stream, orders) => {
                for order in orders {
                    self.handled.count(stream);
                    self.obey(order);
                }
            }
            Input::WhenIdle(waiter) => self.awaiting_idle.push(waiter),
            Input::Snapshot(reply) => drop(reply.send(self.engine.clone())),
            Input::Companion(line) => {
                (self.shim.line, self.mark) = (Some(line), None);
                self.shim.say(FromEngine::Welcome { asks_about_fit: true });
            }
            Input::Pace(mark) => self.mark = mark,
            Input::Hint(request) => drop(self.handle(request)),
            Input::Configure(config) => {
                let outcome = config.map(|config| self.engine.configure(config));
                self.shim.say(FromEngine::Configured(outcome));
            }
            Input::Heartbeat => self.shim.say(FromEngine::Heartbeat),
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Plain(request) => drop(self.handle(request)),
            Order::CreateOpenNode { node, capacity } => {
                let replies = self.handle(Request::CreateNode { node: node.clone(), capacity });
                // A duplicate must not open the node that has the name.
                if replies.contains(&Reply::NodeAccepted(node.clone())) {
                    self.handle(Request::OpenNode(node));
                }
            }
            Order::ReleaseAllOf(id) => {
                let Some(found) = self.engine.applications().find(|it| it.id == id) else { return };
                for allocation in found.pending.iter().chain(&found.allocated) {
                    let release = Release::stopped(allocation.key.clone(), Some(id.clone()));
                    self.handle(Request::Release(release));
                }
            }
            Order::Refused { reply, application } => self.post([reply], application.as_ref()),
            Order::Nothing => {}
        }
    }

    /// Returns the replies, which have been posted.
    fn handle(&mut self, request: Request) -> Vec<Reply> {
        self.shim.fit_cache.observe(&request);
        let application =
            if let Request::Allocate(it) = &request { it.application.clone() } else { None };
        let mut replies = Vec::new();
        self.engine.handle(request, &mut replies);
        self.post(replies.iter().cloned(), application.as_ref());
        replies
    }

    fn post(
        &mut self,
        replies: impl IntoIterator<Item = Reply>,
        application: Option<&ApplicationId>,
    ) {
        for reply in replies {
            let (application, at) = (application.cloned(), self.clock.now());
            self.shim.reply(Dispatch { reply, application, at });
        }
    }
}

impl Shim {
    fn reply(&mut self, dispatch: Dispatch) {
        let stream = dispatch.reply.stream();
        self.allocation_items += u64::from(stream == Stream::Allocation);
        match self.session.mailbox(stream) {
            Some(mailbox) => self.session.post(&mailbox.sender, dispatch),
            None => self.say(FromEngine::Reply(dispatch.reply)),
        }
    }

    /// A shim without the companion stream goes without.
    fn say(&self, message: FromEngine) {
        if let Some(line) = &self.line {
            self.session.post(&line.outgoing, Ok(message.write()));
        }
    }

    /// The answer fits the question. If the shim gives none that does, the session ends, and this makes one up that
    /// lets the engine return.
    fn ask(&mut self, question: Question) -> Answer {
        let allocation_items = self.allocation_items;
        self.say(FromEngine::Question { allocation_items, question: question.clone() });
        // A shim that cannot be asked has no constraints.
        let Some(line) = &mut self.line else { return question.uniform_answer(true) };
        let answer = self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = self.session.ended() => None,
                answer = timeout(ANSWER_LIMIT, line.answers.recv()) => answer.ok().flatten(),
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

    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        match self.ask(Question::Disruptions(victims.to_vec())) {
            Answer::Disruptions(disruptions) => disruptions,
            Answer::Fit { .. } | Answer::Unknown => vec![Disruption::OverBudget; victims.len()],
        }
    }
}
