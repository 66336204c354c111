//! The lifecycle and the built-in engine, joined into one step function.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::effect::{Effect, Effects};
use crate::engine::{Config, Engine, SavedQueues};
use crate::event::{Event, Kind};
use crate::fit::RoomCache;
use crate::lifecycle::{Explanation, Lifecycle, Readiness, SchedulingState, SourceState};
use crate::meter::Meter;
use crate::model::{
    Instant, NamespaceName, Node, NodeName, Pod, PodName, PodUid, QueuePath, Resources, Text,
};
use crate::si::{Fit, FitClass, Reply};

/// All that the scheduler knows. A clone costs the same however much that is, and shares it.
#[derive(Clone)]
pub struct State {
    pub(crate) lifecycle: Lifecycle,
    /// `None` if the engine is remote.
    engine: Option<Engine>,
    limits: Limits,
    work_done: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// After this many units of work a step returns, and asks to be woken at once. Placing a pod is one unit, and work
    /// that visits more counts as more.
    pub work_per_step: usize,
    /// Further pods wait in line, and are checked again when their turn comes.
    pub binds_in_flight: usize,
}

impl Limits {
    /// Zero counts as one.
    pub fn new(work_per_step: usize, binds_in_flight: usize) -> Self {
        Self { work_per_step: work_per_step.max(1), binds_in_flight: binds_in_flight.max(1) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        // etcd commits the writes that wait together, so with fewer binds in flight each costs more.
        Self::new(256, 256)
    }
}

/// Applies one event. The same state and event always give the same result.
pub fn step(state: State, event: Event) -> (State, Effects) {
    run(state, event, None)
}

/// One unit of the built-in engine's work.
#[non_exhaustive]
pub struct EngineUnit<'a> {
    pub before: &'a Engine,
    /// The lifecycle has not heard the replies yet.
    pub after: &'a State,
    pub replies: &'a [Reply],
}

type Observer<'a> = dyn FnMut(EngineUnit<'_>) + 'a;

/// [`step`], which also shows each decision of the built-in engine to a check.
pub fn step_observed(state: State, event: Event, observer: &mut Observer<'_>) -> (State, Effects) {
    run(state, event, Some(observer))
}

fn run(
    mut state: State,
    event: Event,
    mut observer: Option<&mut Observer<'_>>,
) -> (State, Effects) {
    let mut effects = Effects::new();
    state.observe(event);
    state.exchange(&mut effects);
    state.work_done = state.take_meter().units();
    while state.work_done < state.limits.work_per_step && state.work(observer.as_deref_mut()) {
        state.exchange(&mut effects);
        state.work_done += state.take_meter().units().max(1);
    }
    (state, effects)
}

impl State {
    /// A follower with the built-in engine, and a queue for each namespace.
    pub fn new() -> Self {
        let (lifecycle, engine) =
            (Lifecycle::for_built_in_engine(), Engine::new(Config::default()));
        Self { lifecycle, engine: Some(engine), limits: Limits::default(), work_done: 0 }
    }

    /// A follower that speaks to its engine through [`Effect::Engine`] and [`Event::EngineReplied`].
    pub fn with_remote_engine() -> Self {
        Self {
            lifecycle: Lifecycle::default(),
            engine: None,
            limits: Limits::default(),
            work_done: 0,
        }
    }

    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// When the next [`Event::Tick`] is due, which may be at once.
    pub fn wake_at(&self) -> Option<Instant> {
        let has_work = self.is_busy() || self.lifecycle.next_status_work().is_some();
        let ours = if has_work { Some(self.lifecycle.now()) } else { self.lifecycle.next_timer() };
        ours.into_iter().chain(self.engine_wake_at()).min()
    }

    /// How many units of work the latest step took. See [`Limits::work_per_step`].
    pub fn work_done(&self) -> usize {
        self.work_done
    }

    pub fn readiness(&self) -> Readiness {
        self.lifecycle.readiness()
    }

    /// How each source of applications stands.
    pub fn sources(&self) -> impl Iterator<Item = (Kind, SourceState)> {
        Kind::SOURCES.iter().map(|kind| (*kind, self.lifecycle.source(*kind)))
    }

    /// The built-in engine.
    pub fn engine(&self) -> Option<&Engine> {
        self.engine.as_ref()
    }

    /// What the next leader needs, to keep each application in its queue. `None` unless this is a leader that has recovered, with
    /// the built-in engine.
    pub fn saved_queues(&self) -> Option<SavedQueues> {
        self.engine().filter(|_| self.readiness() == Readiness::Ready)?.saved_queues()
    }

    /// Answers a remote engine's questions.
    pub fn fit(&self) -> impl Fit {
        self.lifecycle.fit()
    }

    /// Whether placing a pod of this class leaves every answer of [`Self::fit`] about such classes as it is.
    pub fn is_inert(&self, class: FitClass) -> bool {
        self.lifecycle.cluster().is_inert(class)
    }

    /// How well each of these nodes meets a waiting pod's soft constraints, beside the others. The greatest is best.
    /// `None` unless a node is being sought for the pod.
    pub fn scores(&self, uid: &PodUid, nodes: &[NodeName]) -> Option<Vec<i64>> {
        let (pod, class) = self.lifecycle.asks().find(|(pod, _)| pod.uid == *uid)?;
        Some(
            self.lifecycle.cluster().scores(pod, class, nodes).iter().map(|it| it.points).collect(),
        )
    }

    /// Whether the engine has been sent all that it should choose by. The built-in one rests until then.
    pub fn has_told_all(&self) -> bool {
        self.readiness() == Readiness::Ready && !self.is_busy()
    }

    /// `None` also for a foreign pod that has no node, and is nominated for none.
    pub fn pod(&self, uid: &PodUid) -> Option<&Arc<Pod>> {
        Some(self.lifecycle.pod(uid)?.0)
    }

    /// That of the pod's application, once the built-in engine has accepted it.
    pub fn queue_of(&self, pod: &Pod) -> Option<&QueuePath> {
        self.engine()?.queue_of(&pod.submission.as_ref()?.application)
    }

    pub fn node(&self, name: &NodeName) -> Option<&Arc<Node>> {
        self.lifecycle.cluster().node(name)
    }

    /// Which filters refuse the pod on how many nodes, if its condition says so. It costs no visit to the nodes.
    pub fn unschedulable_message(&self, uid: &PodUid) -> Option<&Text> {
        self.lifecycle.summary(uid)
    }

    /// When the pod's gang times out, if it is being given room.
    pub fn time_out(&self, pod: &Pod) -> Option<Instant> {
        self.lifecycle.time_out(pod)
    }

    /// Why a pod waits, or where it runs. It may visit every node. `None` also for a foreign pod that has no node.
    pub fn explain(&self, namespace: &NamespaceName, name: &PodName) -> Option<Explanation> {
        self.explainer()(namespace, name)
    }

    /// [`Self::explain`] for many pods, which then share their visits to the nodes.
    pub fn explainer(&self) -> impl FnMut(&NamespaceName, &PodName) -> Option<Explanation> {
        let mut rooms = RoomCache::default();
        move |namespace, name| self.explain_with(namespace, name, &mut rooms)
    }

    fn explain_with(
        &self,
        namespace: &NamespaceName,
        name: &PodName,
        rooms: &mut RoomCache,
    ) -> Option<Explanation> {
        let mut circumstances = Vec::new();
        let mut explanation = self.lifecycle.explain(namespace, name, rooms, |key| {
            circumstances = self.engine()?.circumstances(key, &self.lifecycle.fit());
            self.engine()?.shortage(key)
        })?;
        if !circumstances.is_empty() {
            let cause = explanation.message.as_str().trim_end_matches('.');
            let sentences = circumstances.iter().map(Text::as_str);
            explanation.message =
                format!("{cause}. {}.", Vec::from_iter(sentences).join(". ")).into();
        }
        let application = explanation.application.as_ref();
        explanation.queue = application.and_then(|id| self.engine()?.queue_of(id)).cloned();
        Some(explanation)
    }

    #[doc(alias = "scheduling_states")]
    pub fn standings(&self) -> impl Iterator<Item = (&Arc<Pod>, SchedulingState)> {
        self.lifecycle.pods()
    }

    /// What is taken of each known node, by pods that are on it or assumed to be.
    pub fn charges(&self) -> BTreeMap<NodeName, Resources> {
        let nodes = self.lifecycle.cluster().node_infos().iter();
        nodes.filter_map(|(name, info)| Some((name.clone(), info.charged(info.node()?)))).collect()
    }

    /// Whether nothing is left but the configuration and counters.
    pub fn is_vacant(&self) -> bool {
        self.lifecycle.is_empty() && self.engine.as_ref().is_none_or(Engine::is_vacant)
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.lifecycle.next_work(self.limits.binds_in_flight).is_some()
    }

    /// Takes an event and decides nothing, so that the next step has it together with others.
    pub(crate) fn observe(&mut self, event: Event) {
        let Some(engine) = &mut self.engine else { return self.lifecycle.apply(event) };
        match &event {
            Event::EngineConnected | Event::EngineLost | Event::EngineReplied(_) => return,
            Event::Configured(config) => engine.configure(config.clone()),
            Event::QueuesRestored(saved) => engine.restore_queues(saved.clone()),
            Event::Lead | Event::Follow => *engine = Engine::new(engine.config().clone()),
            _ => {}
        }
        let connects = event == Event::Lead;
        self.lifecycle.apply(event);
        engine.set_time(self.lifecycle.now());
        if connects {
            self.lifecycle.apply(Event::EngineConnected);
        }
    }

    /// Does one unit of work, if there is any. The engine goes second, so that it chooses with everything sent.
    fn work(&mut self, observer: Option<&mut Observer<'_>>) -> bool {
        let is_due = |it: &Self| it.engine_wake_at().is_some_and(|due| due <= it.lifecycle.now());
        if let Some(work) = self.lifecycle.next_work(self.limits.binds_in_flight) {
            self.lifecycle.work(work);
        } else if let (true, Some(engine)) = (is_due(self), &mut self.engine) {
            let (before, mut replies) = (observer.is_some().then(|| engine.clone()), Vec::new());
            let slice = Meter::of_units(self.limits.work_per_step).half();
            engine.advance_for(slice, &mut self.lifecycle.fit(), &mut replies);
            if let Some((observer, before)) = observer.zip(before.as_ref()) {
                observer(EngineUnit { before, after: self, replies: &replies });
            }
            self.deliver(replies);
        } else if let Some(work) = self.lifecycle.next_status_work() {
            self.lifecycle.work(work);
        } else {
            return false;
        }
        true
    }

    fn take_meter(&mut self) -> Meter {
        let mut meter = self.lifecycle.take_meter();
        meter += self.engine.as_mut().map(Engine::take_meter).unwrap_or_default();
        meter
    }

    /// Carries messages between the lifecycle and the built-in engine until both are silent.
    fn exchange(&mut self, effects: &mut Effects) {
        loop {
            let mut replies = Vec::new();
            for effect in self.lifecycle.take_effects() {
                match (effect, &mut self.engine) {
                    (Effect::Engine(request), Some(engine)) => engine.handle(request, &mut replies),
                    (effect, _) => effects.push(effect),
                }
            }
            if replies.is_empty() {
                return;
            }
            self.deliver(replies);
        }
    }

    fn deliver(&mut self, replies: Vec<Reply>) {
        replies.into_iter().for_each(|reply| self.lifecycle.apply(Event::EngineReplied(reply)));
    }

    /// The built-in engine rests while the picture is incomplete.
    fn engine_wake_at(&self) -> Option<Instant> {
        self.engine.as_ref()?.wake_at().filter(|_| self.readiness() == Readiness::Ready)
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}
