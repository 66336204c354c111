//! The states in which applications are reported. The checker in `core` holds each against what the engine has.

use alicorn_core::engine::{ApplicationHistory, ApplicationStage, Engine};
use alicorn_core::invariants::Invariant::ApplicationStatesAreTrue;
use alicorn_core::model::{ApplicationId, Instant};
use alicorn_core::si::ApplicationState::{Accepted, Failed, Failing, Resuming, Running};
use alicorn_core::si::Reply;

use super::{Decision, Scene};
use crate::failure::{Verdict, demand};
use crate::journal::{Journal, Situation};

impl Decision<'_> {
    /// Placeholders make an application `Running` only once they are as many as their gang needs.
    pub(super) fn check_starts(&self, journal: &mut Journal) -> Verdict {
        for reply in self.replies {
            let Reply::Placed { application: id, .. } = reply else { continue };
            if state(self.before, id) != Some(ApplicationStage::State(Accepted)) {
                continue;
            }
            let Some(detail) = self.after.application(id) else { continue };
            let placed = Vec::from_iter(detail.allocations.iter().map(|(_, it)| &it.allocation));
            let needed = placed.iter().filter_map(|it| Some(it.gang.as_ref()?.size as usize)).min();
            let Some(needed) = needed.filter(|_| placed.iter().all(|it| it.is_placeholder)) else {
                continue;
            };
            let is_running = detail.story.state() == ApplicationStage::State(Running);
            journal.reach_if(!is_running, Situation::PartlyPlacedGangIsAccepted);
            demand!(
                !is_running || placed.len() >= needed,
                ApplicationStatesAreTrue,
                "{id} is Running with {} of its {needed} placeholders",
                placed.len()
            );
        }
        Ok(())
    }
}

/// The application's Hard gang has timed out in the step that has just ended.
pub(crate) fn check_failure(
    engine: &Engine,
    id: &ApplicationId,
    now: Instant,
    journal: &mut Journal,
) -> Verdict {
    let has_just_failed = |it: &ApplicationHistory| {
        it.application.id == *id
            && it.milestones.last() == Some(&(now, ApplicationStage::State(Failed)))
    };
    let state = state(engine, id);
    journal
        .reach_if(state == Some(ApplicationStage::State(Failing)), Situation::ApplicationIsFailing);
    let waits = matches!(state, Some(ApplicationStage::New | ApplicationStage::State(Accepted)));
    demand!(
        !waits || engine.stories().any(has_just_failed),
        ApplicationStatesAreTrue,
        "the Hard gang of {id} has timed out, and it is {state:?}"
    );
    Ok(())
}

impl Scene<'_> {
    /// At rest, the placeholders that timed out have gone, unless they are stuck terminating.
    pub fn check_states(&self) -> Verdict {
        let live = self.state.engine().into_iter().flat_map(Engine::stories);
        for history in live.filter(|it| it.finished().is_none()) {
            let (id, state) = (&history.application.id, history.state());
            let own = self.pods().filter_map(|pod| Some((pod, pod.submission.as_deref()?)));
            let placeholders =
                Vec::from_iter(own.filter(|(_, it)| it.is_placeholder && it.application == *id));
            if placeholders.iter().any(|(pod, _)| pod.terminating) {
                continue;
            }
            let is_timing_out = matches!(state, ApplicationStage::State(Failing | Resuming));
            demand!(!is_timing_out, ApplicationStatesAreTrue, "{id} stays {state}");
            for (group, data) in &history.placeholders {
                let left = (data.count - data.replaced - data.timed_out) as usize;
                let live = placeholders
                    .iter()
                    .filter(|(pod, it)| it.task_group == *group && !pod.finished);
                let (bound, all) =
                    (live.clone().filter(|(pod, _)| pod.node.is_some()).count(), live.count());
                demand!(
                    (bound..=all).contains(&left),
                    ApplicationStatesAreTrue,
                    "{id} has {all} placeholders of {group}, {bound} of them bound, and reports {data:?}"
                );
            }
        }
        Ok(())
    }
}

fn state(engine: &Engine, id: &ApplicationId) -> Option<ApplicationStage> {
    let mut live = engine.stories().take_while(|it| it.finished().is_none());
    Some(live.find(|it| it.application.id == *id)?.state())
}
