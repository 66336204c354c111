//! Engines at the far end of a connection.

mod apache;
mod ledger;
mod quirks;
mod replacements;

use std::collections::{BTreeMap, VecDeque};

use alicorn_core::engine::{Config, Engine};
use alicorn_core::model::Instant;
use alicorn_core::si::{Fit, Reply, Request, Stream};

use crate::failure::Verdict;
use crate::history::Quirk;
use crate::journal::Journal;
use crate::oracle::Referee;
use apache::Apache;
pub(crate) use ledger::{Ledger, NodeAccount, is_within};

/// An engine and the streams to and from it. They begin and end together.
pub(crate) struct Connection {
    peer: Peer,
    pub referee: Referee,
    requests: BTreeMap<Stream, VecDeque<Request>>,
    replies: BTreeMap<Stream, VecDeque<Reply>>,
}

enum Peer {
    Real(Box<Engine>),
    Adversarial(Box<Apache>),
}

impl Connection {
    pub fn to_real_engine(config: Config) -> Self {
        Self::to(Peer::Real(Box::new(Engine::new(config))))
    }

    pub fn to_adversary() -> Self {
        Self::to(Peer::Adversarial(Box::default()))
    }

    fn to(peer: Peer) -> Self {
        Self {
            peer,
            referee: Referee::default(),
            requests: BTreeMap::new(),
            replies: BTreeMap::new(),
        }
    }

    pub fn real_engine(&self) -> Option<&Engine> {
        match &self.peer {
            Peer::Real(engine) => Some(engine),
            Peer::Adversarial(_) => None,
        }
    }

    pub fn ledger(&self) -> Ledger {
        match &self.peer {
            Peer::Real(engine) => Ledger::of(engine),
            Peer::Adversarial(apache) => apache.ledger(),
        }
    }

    pub fn is_vacant(&self) -> bool {
        match &self.peer {
            Peer::Real(engine) => engine.is_vacant(),
            Peer::Adversarial(apache) => apache.is_vacant(),
        }
    }

    pub fn configure(&mut self, config: Config) {
        if let Peer::Real(engine) = &mut self.peer {
            engine.configure(config);
            self.referee.change_plan();
        }
    }

    pub fn send(&mut self, request: Request) {
        self.requests.entry(request.stream()).or_default().push_back(request);
    }

    pub fn has_requests(&self, stream: Stream) -> bool {
        self.requests.get(&stream).is_some_and(|queue| !queue.is_empty())
    }

    pub fn has_replies(&self, stream: Stream) -> bool {
        self.replies.get(&stream).is_some_and(|queue| !queue.is_empty())
    }

    pub fn take_reply(&mut self, stream: Stream) -> Option<Reply> {
        self.replies.get_mut(&stream)?.pop_front()
    }

    /// Apache's core announces placements from a thread of their own, so later replies can pass one.
    pub fn delay_placement(&mut self, stream: Stream) {
        if let (Peer::Adversarial(_), Some(queue)) = (&self.peer, self.replies.get_mut(&stream))
            && matches!(queue.front(), Some(Reply::Placed { .. }))
        {
            queue.rotate_left(1);
        }
    }

    pub fn deliver_request(&mut self, stream: Stream, journal: &mut Journal) -> Verdict {
        let Some(request) = self.requests.get_mut(&stream).and_then(VecDeque::pop_front) else {
            return Ok(());
        };
        journal.note(|| format!("  the engine gets {}", crate::world::describe_request(&request)));
        let mut replies = Vec::new();
        match &mut self.peer {
            Peer::Real(engine) => engine.handle(request, &mut replies),
            Peer::Adversarial(apache) => apache.handle(request, &mut replies, journal)?,
        }
        self.post(replies, journal);
        Ok(())
    }

    pub fn wake_at(&self) -> Option<Instant> {
        match &self.peer {
            Peer::Real(engine) => engine.wake_at(),
            Peer::Adversarial(apache) => apache.wake_at(),
        }
    }

    /// One unit of work. Returns what the engine had to say.
    pub fn advance(&mut self, fit: &mut impl Fit, journal: &mut Journal) -> Vec<Reply> {
        let mut replies = Vec::new();
        match &mut self.peer {
            Peer::Real(engine) => engine.advance(fit, &mut replies),
            Peer::Adversarial(apache) => apache.advance(fit, &mut replies),
        }
        self.post(replies.clone(), journal);
        replies
    }

    pub fn set_time(&mut self, now: Instant, journal: &mut Journal) {
        match &mut self.peer {
            Peer::Real(engine) => engine.set_time(now),
            Peer::Adversarial(apache) => apache.set_time(now, journal),
        }
    }

    /// The adversary has no use for hints: like Apache's core, it tries its asks again and again.
    pub fn nudge(&mut self) {
        if let Peer::Adversarial(apache) = &mut self.peer {
            apache.may_place = true;
        }
    }

    pub fn misbehave(&mut self, quirk: Quirk, journal: &mut Journal) {
        let mut replies = Vec::new();
        if let Peer::Adversarial(apache) = &mut self.peer {
            apache.misbehave(quirk, &mut replies, journal);
        }
        self.post(replies, journal);
    }

    pub fn heal(&mut self) {
        if let Peer::Adversarial(apache) = &mut self.peer {
            (apache.rejects_next_node, apache.rejects_next_application) = (false, false);
        }
    }

    fn post(&mut self, replies: Vec<Reply>, journal: &mut Journal) {
        for reply in replies {
            journal.note(|| format!("  the engine says {reply:?}"));
            self.referee.hear(&reply);
            self.replies.entry(reply.stream()).or_default().push_back(reply);
        }
    }
}
