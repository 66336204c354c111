//! A history as plain data.
//!
//! Every move is valid in any state: one that names a missing object does nothing. So any part of a history is a
//! history, and so is whatever a fuzzer makes of one.

mod gangs;
mod generate;
mod moves;
mod shrink;
mod storage;
mod text;

use serde::{Deserialize, Serialize};

pub(crate) use gangs::{GangMove, GangTrait, Health};
pub(crate) use moves::{
    Channel, Fate, Move, NodeTrait, PodChange, PodTrait, Quirk, Reach, Slot, Term, Topology,
    ZoneTest,
};
pub use shrink::shrink;
pub(crate) use storage::{Mishap, StorageMove};
pub use text::TraceError;

/// What happens to a cluster that starts empty. It prints as a trace, and parses from one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub(crate) setup: Setup,
    pub(crate) moves: Vec<Move>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Setup {
    pub engine: EngineMode,
    /// The work per step and the binds in flight, if not the defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<(u8, u8)>,
    /// Whether storage objects are listed and watched, and a volume controller runs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub storage: bool,
    /// Whether PodGroups and SparkApplications are listed and watched.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gangs: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum EngineMode {
    #[default]
    BuiltIn,
    /// The built-in engine, behind streams that can lag.
    Remote,
    /// A model of Apache's core, behind the same streams.
    Adversarial,
}
