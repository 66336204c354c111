//! Recordings: the events that entered [`step`](crate::step), as JSON Lines, and their replay.
//!
//! A recording is a [`header`], a [`step_line`] for each step, and an [`end_line`] unless its writer died. Each of
//! these ends in a newline. Every release reads what earlier releases wrote, so the serialised form of an
//! [`Event`](crate::Event) may gain variants and fields with defaults, and may never lose or rename one.
//!
//! A segment is a recording that starts later than its process, with the lines of a [`Checkpoint`]. Those show the
//! cluster, and not all that the process had in mind. So a segment has its decisions as [`Note`]s.

mod checkpoint;
mod format;
mod note;
mod replay;
#[cfg(test)]
mod tests;

pub use checkpoint::Checkpoint;
pub use format::{
    MAX_LINE_BYTES, end_line, header, header_with_remote_engine, segment_line, step_line,
};
pub use note::Note;
pub use replay::{Replay, ReplayError, Summary};
