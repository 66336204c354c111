//! When each pod came, started and ended, in a simulation in which time passes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::State;
use alicorn_core::model::{Pod, PodUid, QueuePath, Resources};

/// Each time is from the start of the simulation.
#[derive(Default)]
pub(super) struct Life {
    /// `None` if it came with its node.
    pub arrived: Option<Duration>,
    pub started: Option<Duration>,
    pub ended: Option<Duration>,
    /// This and the next are as they were at its end, or at that of the simulation.
    pub queue: Option<QueuePath>,
    pub size: Resources,
    pub pod: Arc<Pod>,
    pub was_preempted: bool,
}

#[derive(Default)]
pub(super) struct Lives {
    pub all: BTreeMap<PodUid, Life>,
    /// When a pod last came, started or ended.
    pub last_change: Duration,
}

impl Life {
    /// So far, if it has not started.
    pub fn waited(&self, now: Duration) -> Option<Duration> {
        Some(self.started.or(self.ended).unwrap_or(now).saturating_sub(self.arrived?))
    }

    pub fn is_waiting(&self) -> bool {
        self.started.or(self.ended).is_none()
    }

    fn describe(&mut self, state: &State) {
        let (pod, engine) = (&self.pod, state.engine());
        let application = pod.submission.as_ref().map(|it| &it.application);
        self.queue = engine.zip(application).and_then(|(it, id)| it.queue_of(id)).cloned();
        // Only the engine's figure has the devices in it.
        let node = engine.zip(pod.node.as_ref()).and_then(|(it, node)| it.node(node));
        let mut allocations = node.iter().flat_map(|it| &it.residents).map(|it| &it.allocation);
        let own = allocations.find(|it| it.key.pod == pod.uid);
        self.size = own.map(|it| it.resources.clone()).unwrap_or_default();
    }
}

impl Lives {
    pub fn some_wait(&self) -> bool {
        self.all.values().any(Life::is_waiting)
    }

    /// The pod has been created or bound.
    pub fn note(&mut self, pod: &Arc<Pod>, now: Duration) {
        if pod.is_placeholder() || (pod.submission.is_none() && pod.node.is_none()) {
            return;
        }
        let arrived = pod.node.is_none().then_some(now);
        let life =
            self.all.entry(pod.uid.clone()).or_insert_with(|| Life { arrived, ..Life::default() });
        life.started = life.started.or(pod.node.as_ref().map(|_| now));
        (life.pod, self.last_change) = (pod.clone(), now);
    }

    /// `state` must still have the pod.
    pub fn end(&mut self, uid: &PodUid, now: Duration, was_preempted: bool, state: &State) {
        if let Some(life) = self.all.get_mut(uid).filter(|it| it.ended.is_none()) {
            life.describe(state);
            (life.ended, life.was_preempted, self.last_change) = (Some(now), was_preempted, now);
        }
    }

    /// The simulation is over.
    pub fn close(&mut self, state: &State) {
        self.all.values_mut().filter(|it| it.ended.is_none()).for_each(|it| it.describe(state));
    }
}
