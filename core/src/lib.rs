//! Alicorn's scheduling rules, as pure functions over persistent maps.
//!
//! [`step`] takes a [`State`] and an [`Event`], and returns the next state and the [`Effect`]s to perform. This crate
//! does no I/O, reads no clock, draws no random numbers and never iterates in hash order.
//!
//! The caller keeps to three rules. It sends [`Event::Tick`] when the clock has moved, and at [`State::wake_at`]. It
//! sends the events of each [`Kind`] in order. And it answers each effect that has an [`Attempt`] exactly once.
//!
//! ```
//! use alicorn_core::manifest::Decoder;
//! use alicorn_core::{Effect, Event, Kind, State, step};
//!
//! let mut decoder = Decoder::default();
//! let namespace = decoder.namespace(r#"{"metadata": {"name": "team", "uid": "1"}}"#)?;
//! let node = decoder.node(
//!     r#"{"metadata": {"name": "n1", "uid": "2"}, "status": {"allocatable": {"pods": "10"}}}"#,
//! )?;
//! let pod = decoder.pod(
//!     r#"{"metadata": {"namespace": "team", "name": "job", "uid": "3"},
//!         "spec": {"schedulerName": "yunikorn", "containers": [{"name": "main"}]}}"#,
//! )?;
//!
//! // Nothing is bound until the scheduler leads, and has listed pods, nodes and namespaces.
//! let mut events = vec![Event::Lead];
//! events.extend(Kind::REQUIRED.iter().copied().map(Event::ListStarted));
//! events.extend([Event::NamespaceSeen(namespace.into()), Event::NodeSeen(node.into())]);
//! events.extend(Kind::REQUIRED.iter().copied().map(Event::ListFinished));
//! let state = events.into_iter().fold(State::new(), |state, event| step(state, event).0);
//!
//! let (_state, effects) = step(state, Event::PodSeen(pod.into()));
//! assert!(matches!(&effects[..], [Effect::Bind { node, .. }] if node.as_str() == "n1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bug;
mod effect;
pub mod engine;
mod event;
mod fit;
mod fit_cache;
pub mod invariants;
mod lifecycle;
pub mod manifest;
mod meter;
pub mod model;
mod pod_conditions;
pub mod recording;
mod scheduler;
pub mod shadow;
pub mod si;
mod sign;

pub use effect::{ClaimWrite, Effect, Effects, EventReason, VolumeWrite, WaitReason};
pub use event::{Attempt, BindOutcome, ClaimOutcome, Event, Kind, ReadOutcome, WriteOutcome};
pub use fit_cache::FitCache;
#[cfg(fuzzing)]
pub use lifecycle::check_transitions;
pub use lifecycle::{Explanation, Readiness, SchedulingState, SourceState};
pub use pod_conditions::{ConditionOutcome, ConditionWrite, PodConditions, UnboundPod};
pub use scheduler::{Limits, State, step};
// Released names.
pub use {EventReason as Announcement, SchedulingState as Standing};
