//! Recordings that commit c134785 made of its simulated cluster.

use std::fs;
use std::path::Path;

use alicorn_core::recording::Replay;

/// A replay compares the effects of every step with the recorded ones. Victims are now told why they were chosen, so the
/// recording of a preemption has to differ from there on.
#[test]
fn every_recording_replays_to_its_end() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/recordings");
    let paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!paths.is_empty());
    for path in paths {
        let bytes = fs::read(&path).unwrap();
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let replayed = lines.try_fold(Replay::new(), Replay::line).and_then(Replay::finish);
        let summary = replayed.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        assert!(summary.to_string().ends_with("the history is over"), "{summary}");
        let differs = summary
            .to_string()
            .contains("Alicorn 0.1.0 recorded in version 1; this release decides otherwise");
        assert!(differs || !path.ends_with("preemption.jsonl"), "{summary}");
        assert!(!differs || !path.ends_with("bind-of-unknown-outcome.jsonl"), "{summary}");
    }
}
