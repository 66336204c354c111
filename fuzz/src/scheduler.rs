//! Takes what a parser accepted through a scheduler from start to end, in a cluster that has no faults.

use std::collections::VecDeque;

use alicorn_core::engine::Config;
use alicorn_core::invariants::Checker;
use alicorn_core::model::Pod;
use alicorn_core::{BindOutcome, ClaimOutcome, Effect, Event, Kind, State, WriteOutcome, step};

/// Far more than it takes to run out the timers of an empty cluster.
const MOST_TICKS: usize = 1_000;

/// Every invariant holds at every step, and nothing is left once the objects are gone.
pub(crate) fn check(config: Config, events: Vec<Event>) {
    if events.is_empty() {
        return;
    }
    let empty_lists = || {
        Kind::REQUIRED
            .iter()
            .chain(Kind::STORAGE)
            .chain(Kind::POLICIES)
            .chain(Kind::DEVICES)
            .flat_map(|it| [Event::ListStarted(*it), Event::ListFinished(*it)])
    };
    events.iter().for_each(check_round_trip);
    let life = [Event::Configured(config), Event::Lead].into_iter().chain(empty_lists());
    let life = life.chain(events).chain(empty_lists());
    let mut scheduler = life.fold(Scheduler::default(), Scheduler::send);
    for _ in 0..MOST_TICKS {
        let Some(due) = scheduler.state.wake_at() else { break };
        scheduler = scheduler.send(Event::Tick(due));
    }
    assert_eq!(scheduler.checker.catch_up(&scheduler.state), Ok(()));
    assert!(scheduler.state.is_vacant(), "something outlives the cluster's objects");
}

/// A recording holds the event as JSON.
fn check_round_trip(event: &Event) {
    let json = serde_json::to_string(event).unwrap();
    assert_eq!(serde_json::from_str::<Event>(&json).unwrap(), *event);
}

#[derive(Default)]
struct Scheduler {
    state: State,
    checker: Checker,
}

impl Scheduler {
    /// Steps through the event, and through the answer to each request that follows from it.
    fn send(mut self, event: Event) -> Self {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            let effects;
            (self.state, effects) = step(self.state, event.clone());
            assert_eq!(self.checker.check(&event, &self.state, &effects), Ok(()));
            for effect in effects {
                match effect {
                    Effect::Bind { attempt, pod, node } => {
                        let mut bound = Pod::clone(self.state.pod(&pod.uid).unwrap());
                        bound.node = Some(node);
                        let answer =
                            Event::BindAnswered { attempt, outcome: BindOutcome::Assigned };
                        events.extend([answer, Event::PodSeen(bound.into())]);
                    }
                    Effect::WriteVolume { attempt, .. } => events.push_back(Event::WriteAnswered {
                        attempt,
                        outcome: WriteOutcome::Written,
                    }),
                    Effect::WriteClaim(write) => events.push_back(Event::ClaimAnswered {
                        claim: write.claim.clone(),
                        serial: write.serial,
                        outcome: ClaimOutcome::Conflict,
                    }),
                    // No namespace here has room for pods that the input does not hold.
                    Effect::CreatePlaceholder { attempt, .. } => {
                        let outcome = WriteOutcome::Failed("over quota".into());
                        events.push_back(Event::CreationAnswered { attempt, outcome })
                    }
                    Effect::MarkDisrupted { attempt, .. }
                    | Effect::FailPod { attempt, .. }
                    | Effect::DeletePod { attempt, .. } => {
                        let outcome = WriteOutcome::Written;
                        events.push_back(Event::EvictionAnswered { attempt, outcome })
                    }
                    _ => {}
                }
            }
        }
        self
    }
}
