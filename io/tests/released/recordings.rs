//! Recordings that commit c134785 made of its simulated cluster.

use std::fs;
use std::path::Path;

use alicorn_core::recording::Replay;

/// A replay compares the effects of every step with the recorded ones. Each recording agrees until this release first
/// does something new, such as saving a pod's state.
#[test]
fn every_recording_replays_to_its_end() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/recordings");
    for (name, step) in [
        ("bind-of-unknown-outcome", 89),
        ("gang-on-a-remote-engine", 24),
        ("preemption", 21),
        ("volumes", 77),
    ] {
        let path = folder.join(name).with_extension("jsonl");
        let bytes = fs::read(&path).unwrap();
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let replayed = lines.try_fold(Replay::new(), Replay::line).and_then(Replay::finish);
        let summary = replayed.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        assert!(summary.to_string().ends_with("the history is over"), "{summary}");
        let differs = format!(
            "Alicorn 0.1.0 recorded in version 1; this release decides otherwise, first in step {step} "
        );
        assert!(summary.to_string().contains(&differs), "{summary}");
    }
}
