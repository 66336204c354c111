//! Recordings: the events that entered [`step`](crate::step), as JSON Lines, and their replay.
//!
//! A recording is a [`header`], a [`step_line`] for each step, and an [`end_line`] unless its writer died. Each of
//! these ends in a newline. Every release reads what earlier releases wrote, so the serialised form of an
//! [`Event`](crate::Event) may gain variants and fields with defaults, and may never lose or rename one.

mod format;
mod replay;
#[cfg(test)]
mod tests;

pub use format::{MAX_LINE_BYTES, end_line, header, header_with_remote_engine, step_line};
pub use replay::{Replay, ReplayError, Summary};
