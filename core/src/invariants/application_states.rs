//! The states and the counts of placeholders that the built-in engine reports, against what it holds.

use std::collections::BTreeMap;

use super::gangs::Gangs;
use super::{Verdict, require};
use crate::engine::ApplicationStage::{New, State};
use crate::engine::{ApplicationReport, Engine};
use crate::model::Instant;
use crate::si::ApplicationState::{Accepted, Completing, Failing, Resuming, Running};

pub(super) fn audit(engine: &Engine, gangs: &Gangs, now: Instant) -> Verdict {
    let live = engine.stories().take_while(|it| it.finished().is_none());
    let live = BTreeMap::from_iter(live.map(|it| (&it.application.id, it)));
    for ApplicationReport { id, pending, allocated, .. } in engine.applications() {
        let is_empty = pending.is_empty() && allocated.is_empty();
        let Some(history) = live.get(&id) else {
            require!(is_empty, ApplicationStatesAreTrue, "{id} has pods, and is not listed");
            continue;
        };
        let placeholders = || pending.iter().chain(&allocated).filter(|it| it.is_placeholder);
        let state = history.state();
        let is_true = match state {
            New | State(Completing) => is_empty,
            State(Accepted) => allocated.iter().all(|it| it.is_placeholder),
            State(Running) => !is_empty,
            State(Failing | Resuming) => {
                placeholders().next().is_some()
                    && gangs.may_have_timed_out(&id, state == State(Failing), now)
            }
            _ => false,
        };
        require!(
            is_true,
            ApplicationStatesAreTrue,
            "{id} is {state}, with the asks {pending:?} and the allocations {allocated:?}"
        );
        for (group, data) in &history.placeholders {
            let held = placeholders().filter(|it| it.task_group == *group).count() as u64;
            // Those that have timed out are counted as such before they go.
            let left = data.count.checked_sub(data.replaced + data.timed_out);
            require!(
                left.is_some_and(|left| left <= held),
                ApplicationStatesAreTrue,
                "{id} holds {held} placeholders of {group}, and reports {data:?}"
            );
        }
    }
    Ok(())
}
