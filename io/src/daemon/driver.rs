//! The task that owns the state: it feeds `step`, and hands each effect to whoever performs it.

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::Instant;
use alicorn_core::{Effect, Event, EventReason, State, step};
use tokio::sync::mpsc;
use tracing::{debug, error, warn};

use super::Input;
use super::clock::Clock;
use super::decision_log::DecisionLog;
use crate::answers::Decisions;
use crate::cluster::{
    Binds, ClaimWrites, Evictions, KubeEvent, Placeholders, PodGroupWriter, StatusWriter,
    VolumeWrites,
};
use crate::grpc::RequestSender;
use crate::live_metrics::LiveMetrics;
use crate::recording::Recorder;

/// Inputs that are already waiting share one reading of the clock, up to this many. A tick also resumes unfinished
/// work, so a tick for each input would let a deep backlog hold back the watches.
const BATCH: usize = 64;
const SLOW_STEP: Duration = Duration::from_millis(500);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Driver {
    pub binds: Binds,
    pub volumes: VolumeWrites,
    pub claims: ClaimWrites,
    pub evictions: Evictions,
    pub placeholders: Placeholders,
    pub status_writer: StatusWriter,
    pub pod_groups: PodGroupWriter,
    pub recorder: Option<Recorder>,
    pub metrics: Arc<LiveMetrics>,
    pub log: DecisionLog,
    pub decisions: Decisions,
    /// `Some` while a remote engine is connected.
    pub engine: Option<Box<RequestSender>>,
    /// When a slow step was last logged.
    pub warned: Option<std::time::Instant>,
}

impl Driver {
    pub async fn run(mut self, mut state: State, mut inputs: mpsc::Receiver<Input>) {
        let clock = Clock::start();
        let mut ticked = Instant::default();
        let mut batch = Vec::with_capacity(BATCH);
        loop {
            tokio::select! {
                biased;
                count = inputs.recv_many(&mut batch, BATCH) => if count == 0 { return },
                () = clock.reach(state.wake_at()) => {}
            }
            let (now, began, mut has_stepped) = (clock.now(), std::time::Instant::now(), false);
            let is_due = state.wake_at().is_some_and(|deadline| deadline <= now);
            for input in batch.drain(..) {
                let event = match input {
                    Input::Update(event) if changes_nothing(&state, &event) => continue,
                    Input::Update(event) | Input::Event(event) => event,
                    Input::Snapshot(reply) => {
                        let _ = reply.send(state.clone());
                        continue;
                    }
                    Input::Question(question) => {
                        self.engine.iter().for_each(|engine| engine.answer(&question, &state));
                        continue;
                    }
                    Input::EngineConnected(sender) => {
                        self.engine = Some(sender);
                        Event::EngineConnected
                    }
                    Input::EngineLost => {
                        self.engine = None;
                        Event::EngineLost
                    }
                };
                if ticked < now {
                    ticked = now;
                    state = self.apply(state, Event::Tick(now), now);
                }
                state = self.apply(state, event, now);
                has_stepped = true;
            }
            if is_due && state.wake_at().is_some_and(|deadline| deadline <= now) {
                ticked = now;
                state = self.apply(state, Event::Tick(now), now);
            }
            if has_stepped || is_due {
                self.metrics.observe_cycle(began.elapsed());
            }
            self.engine.iter_mut().for_each(|engine| engine.pause_or_resume(&state));
            self.log.note_readiness(&state);
        }
    }

    fn apply(&mut self, state: State, event: Event, now: Instant) -> State {
        let began = std::time::Instant::now();
        let (state, effects) = match &mut self.recorder {
            Some(recorder) => recorder.step(state, event),
            None => step(state, event),
        };
        let time = began.elapsed();
        self.metrics.observe_step(time, &effects);
        if time >= SLOW_STEP && self.warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            self.warned = Some(began);
            warn!("one step took {} ms; check that Alicorn is not short of CPU", time.as_millis());
        }
        for effect in effects {
            self.log.note(&effect, &state);
            self.decisions.note(&effect, &state, now);
            self.observe_wait(&effect, &state);
            self.perform(effect);
        }
        state
    }

    fn observe_wait(&self, effect: &Effect, state: &State) {
        if let Effect::Announce { pod, reason: EventReason::Scheduled, .. } = effect
            && let Some(bound) = state.pod(&pod.uid).filter(|it| !it.is_placeholder())
        {
            let queue = state.queue_of(bound);
            self.metrics.observe_wait(queue.cloned().unwrap_or_default(), bound.created);
        }
    }

    /// Never waits: the state task must not be held up by the API server.
    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Bind { attempt, pod, node } => {
                debug!("binding {pod} to {node}");
                let saved = self.status_writer.withdraw_condition(&pod.uid);
                self.binds.bind(attempt, pod, node, saved);
            }
            Effect::ReadPod { attempt, pod } => self.binds.read(attempt, pod),
            Effect::WriteVolume { attempt, write } => self.volumes.send(attempt, write),
            Effect::WriteClaim(write) => self.claims.send(write),
            Effect::MarkDisrupted { attempt, pod, message } => {
                self.evictions.mark(attempt, pod, &message)
            }
            Effect::DeletePod { attempt, pod } => self.evictions.delete(attempt, pod),
            Effect::FailPod { attempt, pod, message } => {
                self.evictions.fail(attempt, pod, &message)
            }
            Effect::CreatePlaceholder { attempt, placeholder } => {
                self.placeholders.create(attempt, placeholder)
            }
            Effect::Nominate { pod, node } => self.status_writer.nominate(&pod.uid, node),
            Effect::Save { pod, state } => self.status_writer.save(&pod.uid, state),
            Effect::MarkUnscheduled { pod, reason, message } => {
                debug!("{pod} waits: {message}");
                self.status_writer.mark_unscheduled(pod, reason, message);
            }
            Effect::Announce { pod, reason, message } => {
                self.status_writer.record_event(KubeEvent::about_pod(pod, reason, message));
            }
            Effect::SetPodGroupStatus { group, status } => self.pod_groups.set(group, status),
            Effect::Warn(message) => warn!("{message}"),
            Effect::PodGroupTimedOut(message) => warn!(event = %"gang-timeout", "{message}"),
            // With no engine it is dropped, since the next one is sent the whole state.
            Effect::Engine(request) => {
                if let Some(engine) = &mut self.engine {
                    engine.send(request);
                }
            }
            _ => error!("cannot perform {effect:?}"),
        }
    }
}

/// Most updates are status reports and heartbeats that touch nothing in the model.
fn changes_nothing(state: &State, event: &Event) -> bool {
    matches!(event, Event::PodSeen(pod) if state.pod(&pod.uid) == Some(pod))
        || matches!(event, Event::NodeSeen(node) if state.node(&node.name) == Some(node))
}
