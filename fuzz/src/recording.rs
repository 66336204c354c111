//! Recordings: a refusal names a line of the file, and any events replay as they were recorded.

use alicorn_core::recording::{Replay, ReplayError, Summary, header, step_line};
use alicorn_core::{Event, State, step};
use serde::Deserialize;

pub(crate) fn check(input: &[u8]) {
    if let Err(error) = replay(input) {
        let error = error.to_string();
        let names = |line| error.starts_with(&format!("line {line}: "));
        assert!((1..=lines(input).count().max(1)).any(names), "no such line: {error}");
    }

    // A replay stops at the first digest that a change has spoilt. With fresh digests it reads on.
    if let Err(error) = replay(record_again(input).as_bytes()) {
        // These events may be ones that no cluster sends, such as a pod that moves to another node.
        assert!(error.to_string().contains(" breaks an invariant: "), "{error}");
    }
}

fn replay(recording: &[u8]) -> Result<Summary, ReplayError> {
    lines(recording).try_fold(Replay::new(), Replay::line)?.finish()
}

fn record_again(recording: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Step {
        event: Event,
    }

    let (mut state, mut again) = (State::new(), header());
    for Step { event } in lines(recording).filter_map(|line| serde_json::from_slice(line).ok()) {
        let effects;
        (state, effects) = step(state, event.clone());
        again += &step_line(&event, &effects);
    }
    again
}

fn lines(recording: &[u8]) -> impl Iterator<Item = &[u8]> {
    recording.split_inclusive(|byte| *byte == b'\n')
}
