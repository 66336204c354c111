//! A simulated hostile cluster, and the properties that Alicorn keeps in it.
//!
//! A [`History`] says what happens to the cluster and which channels lag. [`run`] plays it against the real scheduler
//! on a virtual clock, checks every safety invariant after every step, then ends all faults and checks the rest.
//! A [`Campaign`] does that for many seeds, and [`shrink`] cuts a failing history down to a few lines.

mod campaign;
mod cluster;
mod engines;
mod failure;
mod history;
mod journal;
mod oracle;
pub mod steady;
mod world;

pub use campaign::{Campaign, Counterexample, Summary};
pub use failure::{Failure, Property};
pub use history::{History, TraceError, shrink};
pub use journal::{Situation, Stats};
pub use world::{digest, narrate, run};
