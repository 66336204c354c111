//! What the tests are written in.

mod cluster;
mod engines;
mod manifests;
mod program;

use std::collections::BTreeMap;
use std::fmt::Debug;

use alicorn_lab::{Daemon, PATIENCE, wait_for};

pub use cluster::{Cluster, Ledger};
pub use engines::{Capability, Engine, PROGRAM, Remote, TestServer};
pub use manifests::{Manifest, foreign_pod, node, pod, queues};
pub use program::run;

/// Waits until `observe` gives `expected`.
#[track_caller]
pub fn eventually<T: Debug + PartialEq>(expected: T, mut observe: impl FnMut() -> T) {
    if wait_for("a value", PATIENCE, || Ok((observe() == expected).then_some(()))).is_err() {
        assert_eq!(observe(), expected, "it never came to be");
    }
}

/// What `/metrics` shows, by name and labels as they are written there.
pub fn series(daemon: &mut Daemon) -> BTreeMap<String, f64> {
    let (status, text) = daemon.get("/metrics").unwrap();
    assert_eq!(status, 200, "{text}");
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
}
