//! Joins the cluster, the scheduler and an engine on one virtual clock, and plays a history.

mod channels;
mod endgame;
mod process;
mod story;
mod witness;
mod witness_volumes;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use alicorn_core::engine::{Config, Engine};
use alicorn_core::model::Instant;
use alicorn_core::{Event, Kind};

use crate::cluster::{ApiServer, Calls, Regime, SOURCES, Valid};
use crate::engines::{Connection, Ledger};
use crate::failure::{Failure, Property, Verdict};
use crate::history::{Channel, EngineMode, History, Move, Setup};
use crate::journal::{Journal, Stats};
use process::Process;
pub(crate) use story::describe_request;

const START: Instant = Instant(1_000_000);

/// Plays a history and checks every property but determinism, for which see [`digest`].
pub fn run(history: &History) -> Result<Stats, Failure> {
    let mut world = World::new(history.setup, Journal::default(), Rigour::Checked);
    world.play(history).map(|()| world.journal.stats)
}

/// The [`Stats::digest`] of a history that passes. This skips the checks after each step, and so is quicker.
pub fn digest(history: &History) -> u64 {
    let mut world = World::new(history.setup, Journal::default(), Rigour::Unchecked);
    world.play(history).map_or(0, |()| world.journal.stats.digest)
}

/// Every move, event and effect of a history, up to its end or its failure.
pub fn narrate(history: &History) -> String {
    let mut world = World::new(history.setup, Journal::narrating(), Rigour::Checked);
    let verdict = world.play(history);
    world
        .journal
        .note(|| verdict.map_or_else(|failure| failure.to_string(), |()| "All holds.".into()));
    world.journal.story.unwrap_or_default().join("\n")
}

#[derive(Clone, Copy, PartialEq)]
enum Rigour {
    Checked,
    Unchecked,
}

struct World {
    setup: Setup,
    rigour: Rigour,
    now: Instant,
    api: ApiServer,
    calls: Calls,
    regime: Regime,
    /// The number of the plan in force.
    plan: u8,
    /// Whether a plan has been replaced since the first pod was created.
    plan_has_changed: bool,
    process: Process,
    connection: Option<Connection>,
    stalled: BTreeSet<Channel>,
    /// Seeds the order of channels. With `None`, the first that is ready goes first.
    shuffle: Option<u8>,
    journal: Journal,
}

impl World {
    fn new(setup: Setup, journal: Journal, rigour: Rigour) -> Self {
        Self {
            setup,
            rigour,
            now: START,
            api: ApiServer::default(),
            calls: Calls::default(),
            regime: Regime::default(),
            plan: 0,
            plan_has_changed: false,
            process: Process::new(setup),
            connection: None,
            stalled: BTreeSet::new(),
            shuffle: None,
            journal,
        }
    }

    fn play(&mut self, history: &History) -> Verdict {
        catch_unwind(AssertUnwindSafe(|| self.play_moves(&history.moves))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<&str>().map(ToString::to_string);
            let text = text.or_else(|| panic.downcast_ref::<String>().cloned());
            Err(Failure::new(Property::NothingPanics, text.unwrap_or_default()))
        })
    }

    fn play_moves(&mut self, moves: &[Move]) -> Verdict {
        self.boot()?;
        self.drain()?;
        let mut allowance = None;
        for step in moves {
            self.journal.note(|| step.to_string());
            let ends = self.process.is_shutting_down;
            self.apply(step)?;
            match (step, allowance.take()) {
                (Move::Interrupt(deliveries), _) => allowance = Some(usize::from(*deliveries)),
                (_, Some(deliveries)) => drop(self.flow(deliveries)?),
                (_, None) => self.drain()?,
            }
            if ends {
                self.finish_shutdown()?;
            }
        }
        self.endgame()
    }

    fn apply(&mut self, step: &Move) -> Verdict {
        match step {
            Move::CreatePod(slot, traits) => self.api.create_pod(*slot, traits),
            Move::ChangePod(slot, change) => self.api.change_pod(*slot, *change),
            Move::DeletePod(slot) => self.api.delete_pod(*slot),
            Move::CreateNode(slot, traits) => self.api.create_node(*slot, traits),
            Move::ChangeNode(slot, change) => self.api.change_node(*slot, *change),
            Move::DeleteNode(slot) => self.api.delete_node(*slot),
            Move::LabelNamespace { namespace, team } => self.api.label_namespace(*namespace, *team),
            Move::DeleteNamespace(slot) => self.api.delete_namespace(*slot),
            Move::Configure(plan) => self.configure(*plan)?,
            Move::ReplaceVictims(replaces) => self.api.preemption.replaces_victims = *replaces,
            Move::Storage(change) => self.api.change_storage(*change),
            Move::Gang(change) => self.api.change_gangs(*change),
            Move::SetPriorityClass(allows) => self.api.set_priority_class(*allows),
            Move::SetBudget(namespace, allowed) => self.api.set_budget(*namespace, *allowed),
            Move::Stall(channel) => drop(self.stalled.insert(*channel)),
            Move::Resume(channel) => drop(self.stalled.remove(channel)),
            Move::Deliver(channel) if self.is_ready(*channel) => self.deliver(*channel)?,
            Move::Overtake(channel) => self.overtake(*channel),
            Move::Shuffle(seed) => self.shuffle = Some(*seed),
            Move::Merge(kind) => self.api.watch(*kind).merge(),
            Move::Repeat(kind, pick) => self.api.watch(*kind).repeat(*pick),
            Move::Relist(kind, order) => self.relist(*kind, *order),
            Move::NextCall(fate) => self.calls.fates.push_back(*fate),
            Move::Wait { millis } => self.wait(Duration::from_millis((*millis).into()))?,
            Move::Crash => self.crash()?,
            Move::ShutDown => {
                self.process.is_shutting_down = true;
                self.send(Event::ShuttingDown)?;
            }
            Move::CrashEngine if self.connection.is_some() => {
                self.catch_up()?;
                self.connection = None;
                self.send(Event::EngineLost)?;
            }
            Move::Follow if self.process.is_leading => self.follow()?,
            Move::Lead if !self.process.is_leading => self.lead()?,
            Move::Engine(quirk) => {
                if let Some(connection) = &mut self.connection {
                    connection.misbehave(*quirk, &mut self.journal);
                }
            }
            Move::Heal => self.heal()?,
            Move::Deliver(_)
            | Move::Interrupt(_)
            | Move::CrashEngine
            | Move::Follow
            | Move::Lead => {}
        }
        Ok(())
    }

    fn configure(&mut self, number: u8) -> Verdict {
        self.catch_up()?;
        let Valid { plan, config } = Valid::numbered(number)?;
        self.journal.note(|| format!("  queues.yaml is {}", config.text()));
        self.plan_has_changed |= self.plan != number && !self.api.past_pods.is_empty();
        self.plan = number;
        self.regime.adopt(plan);
        if let Some(connection) = &mut self.connection {
            connection.configure(config.clone());
        }
        self.send(Event::Configured(config.clone()))
    }

    fn config(&self) -> Verdict<Config> {
        Ok(Valid::numbered(self.plan)?.config.clone())
    }

    fn relist(&mut self, kind: Kind, order: u8) {
        self.api.watch(kind).expire();
        self.api.list(kind, order);
    }

    fn kinds(&self) -> impl Iterator<Item = &'static Kind> + use<> {
        let storage = if self.setup.storage { Kind::STORAGE } else { &[] };
        let workloads = if self.setup.gangs { SOURCES } else { &[] };
        Kind::REQUIRED.iter().chain(storage).chain(Kind::POLICIES).chain(workloads)
    }

    fn boot(&mut self) -> Verdict {
        self.kinds().for_each(|kind| self.api.watch(*kind).expire());
        self.send(Event::Configured(self.config()?))?;
        self.lead()
    }

    fn crash(&mut self) -> Verdict {
        self.witness_crash();
        self.process = Process::new(self.setup);
        self.connection = None;
        self.calls.lose_caller();
        self.api.to_save.clear();
        self.boot()
    }

    fn finish_shutdown(&mut self) -> Verdict {
        if self.process.is_shutting_down {
            self.crash().and_then(|()| self.drain())
        } else {
            Ok(())
        }
    }

    /// The old watches may still have something to say before the fresh lists.
    fn lead(&mut self) -> Verdict {
        self.process.is_leading = true;
        let order = self.shuffle.unwrap_or_default();
        self.kinds().for_each(|kind| self.api.list(*kind, order));
        self.send(Event::Lead)
    }

    fn follow(&mut self) -> Verdict {
        self.catch_up()?;
        self.process.is_leading = false;
        self.connection = None;
        self.send(Event::Follow)
    }

    fn connect(&mut self) -> Verdict {
        self.catch_up()?;
        let mut connection = match self.setup.engine {
            EngineMode::Adversarial => Connection::to_adversary(),
            EngineMode::Remote | EngineMode::BuiltIn => Connection::to_real_engine(self.config()?),
        };
        connection.set_time(self.now, &mut self.journal);
        self.connection = Some(connection);
        self.send(Event::EngineConnected)
    }

    fn real_engine(&self) -> Option<&Engine> {
        self.connection.as_ref().map_or(self.process.state.engine(), Connection::real_engine)
    }

    fn ledger(&self) -> Ledger {
        let built_in = || self.process.state.engine().map(Ledger::of);
        self.connection.as_ref().map(Connection::ledger).or_else(built_in).unwrap_or_default()
    }
}
