//! Recordings as files. Their format, and the rules of a replay, are in `alicorn_core::recording`.

mod file;
mod recorder;
mod replay;
mod segments;
mod story;

pub(crate) use recorder::{Destination, Recorder};
pub(crate) use replay::replay;
