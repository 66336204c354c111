//! The scheduler in a cluster that does at once whatever it asks.

use std::sync::Arc;
use std::time::Duration;

use crate::manifest::{Decoder, PlaceholderSettings};
use crate::model::{Instant, Placeholder, Pod, UnixSeconds};
use crate::{Effect, Event, State, step};

/// Makes the pods that the API server would make of placeholders.
#[derive(Clone)]
pub(super) struct Placeholders {
    settings: Arc<PlaceholderSettings>,
    decoder: Arc<dyn Fn() -> Decoder + Send + Sync>,
}

impl Placeholders {
    pub fn new(
        settings: PlaceholderSettings,
        decoder: impl Fn() -> Decoder + Send + Sync + 'static,
    ) -> Self {
        Self { settings: settings.into(), decoder: Arc::new(decoder) }
    }

    fn pod(&self, placeholder: &Placeholder, serial: u64, now: Instant) -> Option<Pod> {
        let mut json: serde_json::Value =
            serde_json::from_str(&self.settings.manifest(placeholder)).ok()?;
        json.get_mut("metadata")?
            .as_object_mut()?
            .insert("uid".into(), format!("shadow-{serial}").into());
        let mut pod = (self.decoder)().pod(&json.to_string()).ok()?;
        // These follow from the PriorityClass, which is its originator's.
        (pod.created, pod.priority) = (UnixSeconds::at(now), placeholder.originator.priority);
        Arc::make_mut(pod.submission.as_mut()?).never_preempts =
            placeholder.originator.submission.as_ref()?.never_preempts;
        Some(pod)
    }
}

#[derive(Clone)]
pub(super) struct DryRun {
    pub state: State,
    placeholders: Placeholders,
}

impl DryRun {
    pub fn new(state: State, placeholders: Placeholders) -> Self {
        Self { state, placeholders }
    }

    /// Nothing is decided until [`Self::decide`].
    pub fn observe(&mut self, event: Event) {
        self.state.observe(event);
    }

    pub fn decide(&mut self) -> Vec<Effect> {
        finish_work(&mut self.state)
    }

    /// Carries out `effects` and all that follow within `time`. `observer` sees each batch before it is carried out,
    /// and can end the run.
    pub fn run(
        &mut self,
        mut effects: Vec<Effect>,
        time: Duration,
        mut observer: impl FnMut(&State, &[Effect]) -> bool,
    ) {
        let end = self.state.lifecycle.now() + time;
        while observer(&self.state, &effects) {
            if effects.is_empty() {
                let Some(due) = self.state.wake_at().filter(|due| *due <= end) else { return };
                self.observe(Event::Tick(due));
            }
            for effect in &effects {
                let events = [effect.success(), self.consequence(effect)];
                events.into_iter().flatten().for_each(|event| self.observe(event));
            }
            effects = self.decide();
        }
    }

    /// What the watch would show.
    fn consequence(&self, effect: &Effect) -> Option<Event> {
        let pod = match effect {
            Effect::Bind { pod, node, .. } => {
                Pod { node: Some(node.clone()), ..Pod::clone(self.state.pod(&pod.uid)?) }
            }
            Effect::CreatePlaceholder { attempt, placeholder } => {
                self.placeholders.pod(placeholder, attempt.serial, self.state.lifecycle.now())?
            }
            Effect::DeletePod { pod, .. } | Effect::FailPod { pod, .. } => {
                return Some(Event::PodGone(pod.uid.clone()));
            }
            _ => return None,
        };
        Some(Event::PodSeen(pod.into()))
    }
}

/// Does all that is due, with the clock standing still.
pub(super) fn finish_work(state: &mut State) -> Vec<Effect> {
    let (now, mut all) = (state.lifecycle.now(), Vec::new());
    loop {
        let effects;
        (*state, effects) =
            step(std::mem::replace(state, State::with_remote_engine()), Event::Tick(now));
        all.extend(effects);
        if state.wake_at().is_none_or(|due| due > now) {
            return all;
        }
    }
}
