//! Moves messages and time along.

use std::time::Duration;

use alicorn_core::Event;
use alicorn_core::invariants::Invariant;
use alicorn_core::model::Instant;

use super::{Rigour, World};
use crate::engines::Connection;
use crate::failure::{Verdict, demand};
use crate::history::{Channel, EngineMode};
use crate::oracle::Decision;

/// Far more deliveries than so small a cluster can need at one instant.
const LIVELOCK: usize = 3_000;

impl World {
    pub(super) fn drain(&mut self) -> Verdict {
        let is_quiet = self.flow(LIVELOCK)?;
        demand!(is_quiet, Invariant::Progress, "{LIVELOCK} deliveries at one instant, and no end");
        Ok(())
    }

    /// Lets the channels that are not stalled deliver, up to a limit. Returns whether they ran dry.
    pub(super) fn flow(&mut self, limit: usize) -> Verdict<bool> {
        let mut rng = self.shuffle.map(|seed| fastrand::Rng::with_seed(seed.into()));
        let remote = if self.setup.engine == EngineMode::BuiltIn { &[] } else { Channel::REMOTE };
        let storage = if self.setup.storage { Channel::STORAGE } else { &[] };
        let workloads = if self.setup.gangs { Channel::WORKLOADS } else { &[] };
        let mut ready = Vec::new();
        for _ in 0..limit {
            ready.clear();
            let all = Channel::LOCAL
                .iter()
                .chain(storage)
                .chain(remote)
                .chain(Channel::PREEMPTION)
                .chain(workloads)
                .copied();
            ready.extend(all.filter(|it| self.is_ready(*it) && !self.stalled.contains(it)));
            match rng.as_mut().map_or(ready.first(), |rng| rng.choice(&ready)) {
                Some(channel) => self.deliver(*channel)?,
                None => return Ok(true),
            }
        }
        Ok(false)
    }

    /// The clock jumps from deadline to deadline.
    pub(super) fn wait(&mut self, duration: Duration) -> Verdict {
        let end = self.now + duration;
        while self.now < end {
            let timers = [Channel::Ticks, Channel::EngineWork].into_iter();
            let timers =
                timers.filter(|it| !self.stalled.contains(it)).filter_map(|it| self.due(it));
            let next = timers.chain(self.calls.next_deadline()).fold(end, Instant::min);
            self.now = self.now.max(next);
            self.calls.pass_time(self.now, &mut self.api, &mut self.journal);
            if let Some(connection) = &mut self.connection {
                connection.set_time(self.now, &mut self.journal);
            }
            self.drain()?;
        }
        Ok(())
    }

    pub(super) fn is_ready(&self, channel: Channel) -> bool {
        let connection = self.connection.as_ref();
        match channel {
            Channel::Watch(kind) => self.api.has_news(kind),
            Channel::Controller => self.api.controller_has_work(),
            Channel::Kubelet => self.api.kubelet_has_work(),
            Channel::Calls => !self.calls.is_idle(),
            Channel::Answers => !self.calls.answers.is_empty(),
            Channel::Ticks | Channel::EngineWork => {
                self.due(channel).is_some_and(|at| at <= self.now)
            }
            Channel::Connection => {
                self.setup.engine != EngineMode::BuiltIn
                    && self.process.is_leading
                    && connection.is_none()
            }
            Channel::ToEngine(stream) => connection.is_some_and(|it| it.has_requests(stream)),
            Channel::FromEngine(stream) => connection.is_some_and(|it| it.has_replies(stream)),
        }
    }

    pub(super) fn deliver(&mut self, channel: Channel) -> Verdict {
        let event = match (channel, &mut self.connection) {
            (Channel::Watch(kind), _) => self.api.watch(kind).deliver(),
            (Channel::Answers, _) => self.calls.answers.pop_front(),
            (Channel::Ticks, _) => Some(Event::Tick(self.now)),
            (Channel::Calls, _) => {
                self.calls.arrive(&mut self.api, &mut self.journal);
                None
            }
            (Channel::Controller, _) => {
                self.api.run_controller(&mut self.journal);
                None
            }
            (Channel::Kubelet, _) => {
                self.api.run_kubelet(&mut self.journal);
                None
            }
            (Channel::Connection, _) => return self.connect(),
            (Channel::EngineWork, _) => return self.advance_engine(),
            (Channel::ToEngine(stream), Some(connection)) => {
                return connection.deliver_request(stream, &mut self.journal);
            }
            (Channel::FromEngine(stream), Some(connection)) => {
                connection.take_reply(stream).map(Event::EngineReplied)
            }
            (Channel::ToEngine(_) | Channel::FromEngine(_), None) => None,
        };
        event.map_or(Ok(()), |event| self.send(event))
    }

    pub(super) fn overtake(&mut self, channel: Channel) {
        match (channel, &mut self.connection) {
            (Channel::Calls, _) => self.calls.overtake(),
            (Channel::Answers, _) => {
                self.calls.answers.rotate_left(self.calls.answers.len().min(1))
            }
            (Channel::FromEngine(stream), Some(connection)) => connection.delay_placement(stream),
            _ => {}
        }
    }

    fn due(&self, channel: Channel) -> Option<Instant> {
        match channel {
            Channel::Ticks => self.process.state.wake_at(),
            Channel::EngineWork => self.connection.as_ref().and_then(Connection::wake_at),
            _ => None,
        }
    }

    /// Questions about fit are answered from the scheduler's present state, which may lack placements in flight.
    fn advance_engine(&mut self) -> Verdict {
        let Some(connection) = &mut self.connection else { return Ok(()) };
        let before = connection.real_engine().filter(|_| self.rigour == Rigour::Checked).cloned();
        let fit = &mut self.process.state.fit();
        let replies = connection.advance(fit, &mut self.journal);
        let Some((before, after)) = before.zip(connection.real_engine().cloned()) else {
            return Ok(());
        };
        let decision =
            Decision { before: &before, after: &after, replies: &replies, now: self.now };
        connection.referee.judge(&decision, &self.regime, fit, &mut self.journal)
    }
}
