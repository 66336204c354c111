//! Saves on a waiting pod what a restart would lose. It costs no request of its own: it goes with a condition or a bind.

use std::sync::Arc;

use im::OrdMap;

use crate::effect::Effect;
use crate::lifecycle::pods::PodInfo;
use crate::lifecycle::view::View;
use crate::lifecycle::work::{Outbox, PodKey};
use crate::model::SavedState;

/// What each pod was last asked to have. Few pods ever are.
#[derive(Clone, Default)]
pub struct SavedStates(OrdMap<PodKey, Option<Arc<SavedState>>>);

impl SavedStates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(&mut self, key: PodKey) {
        self.0.remove(&key);
    }

    /// Returns what the pod is to have, unless it is past saving anything.
    pub fn update(
        &mut self,
        info: &PodInfo,
        View { from, link, .. }: View<'_>,
        out: &mut Outbox,
    ) -> Option<Arc<SavedState>> {
        let PodInfo { key, pod, phase, .. } = info;
        let own = info.metadata().filter(|_| !phase.is_running())?;
        // The watch lags behind our writes. To follow it would be to write two states in turn, for ever.
        let saved = self.0.get(key).unwrap_or(&pod.saved);
        let kept = saved.as_deref().filter(|it| it.application == own.application);
        let (first_pod, deadline) =
            (kept.and_then(|it| it.first_pod.as_ref()), kept.and_then(|it| it.deadline));
        let first_pod =
            link.applications().first_pod_to_save(&own.application, pod, first_pod).cloned();
        let deadline = match own.is_in_task_group() {
            true => from.gangs.deadline_to_save(&own.application, *key),
            false => from.pod_groups.deadline_to_save(pod, phase, deadline),
        };
        let state = (first_pod.is_some() || deadline.is_some()).then(|| {
            SavedState { application: own.application.clone(), first_pod, deadline }.into()
        });
        if state != *saved {
            self.0.insert(*key, state.clone());
            out.push(Effect::Save { pod: pod.reference(), state: state.clone() });
        }
        state
    }
}
