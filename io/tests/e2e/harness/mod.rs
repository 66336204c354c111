//! What the tests are written in.

mod cluster;
mod engines;
mod manifests;

use std::fmt::Debug;

use alicorn_lab::{PATIENCE, wait_for};

pub use cluster::{Cluster, Ledger};
pub use engines::{Capability, Engine, PROGRAM, Remote, TestServer};
pub use manifests::{Manifest, foreign_pod, node, pod, queues};

/// Waits until `observe` gives `expected`.
#[track_caller]
pub fn eventually<T: Debug + PartialEq>(expected: T, mut observe: impl FnMut() -> T) {
    if wait_for("a value", PATIENCE, || Ok((observe() == expected).then_some(()))).is_err() {
        assert_eq!(observe(), expected, "it never came to be");
    }
}
