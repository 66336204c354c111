//! What each fuzz target checks. `cargo lab fuzz` looks for inputs that fail, and `cargo test` replays `corpus/`.

#![expect(clippy::panic, clippy::unwrap_used, reason = "a fuzzer knows a failure by its panic")]

mod objects;
mod quantity;
mod queues;
mod recording;
mod scheduler;

use alicorn_proptests::{History, run};

/// Plays the bytes as a history of the simulated cluster, which checks every property.
pub fn history(input: &[u8]) {
    if let Err(failure) = run(&History::from_bytes(input)) {
        panic!("{failure}");
    }
}

/// Reads each line as a Kubernetes object or, if it has no brace, as a quantity. Then schedules the objects.
pub fn manifest(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (objects, quantities): (Vec<_>, Vec<_>) = text.lines().partition(|it| it.contains('{'));
    quantities.into_iter().for_each(quantity::check);
    scheduler::check(Default::default(), objects::decode(&objects));
}

/// Reads the bytes as each of the files that a user hands to Alicorn: a queues.yaml, and a recording.
pub fn text(input: &[u8]) {
    if let Ok(text) = str::from_utf8(input) {
        queues::check(text);
    }
    recording::check(input);
}

/// A parser's error may quote anything that a user wrote, and stays one line of text.
fn assert_printable(message: &str) {
    assert!(!message.contains(char::is_control), "{message:?} has a control character");
}
