//! Alicorn's scheduling rules, as pure functions over persistent maps.
//!
//! [`step`] takes a [`State`] and an [`Event`], and returns the next state and the [`Effect`]s to perform. This crate
//! does no I/O, reads no clock, draws no random numbers and never iterates in hash order.

mod bug;
mod effect;
pub mod engine;
mod event;
mod fit;
mod fit_cache;
pub mod invariants;
mod lifecycle;
pub mod manifest;
pub mod model;
mod pod_conditions;
pub mod recording;
mod scheduler;
pub mod si;
mod sign;

pub use effect::{Effect, Effects, EventReason, VolumeWrite, WaitReason};
pub use event::{Attempt, BindOutcome, Event, Kind, ReadOutcome, WriteOutcome};
pub use fit_cache::FitCache;
pub use lifecycle::{Explanation, Readiness, SchedulingState, SourceState};
pub use pod_conditions::{ConditionOutcome, ConditionWrite, PodConditions, UnboundPod};
pub use scheduler::{Limits, State, step};
// Released names.
pub use {EventReason as Announcement, SchedulingState as Standing};
