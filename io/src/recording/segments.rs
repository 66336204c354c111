//! A folder that holds the latest part of a recording, in segments that each replay alone.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use alicorn_core::recording::{Checkpoint, segment_line, step_line};
use alicorn_core::{Effect, Event};

use super::file::{self, RecordingFile, Sink, Stop};

/// So many segments share the limit, unless the cluster is so large that they would hold little but checkpoints.
const SEGMENTS: u64 = 8;

pub(super) struct Segments {
    folder: PathBuf,
    limit: u64,
    checkpoint: Checkpoint,
    file: RecordingFile<File>,
    /// The first segment of a process needs no checkpoint, and so is like any recording.
    line: fn(&Event, &[Effect]) -> String,
}

impl Segments {
    pub fn start(
        folder: &Path,
        header: &str,
        checkpoint: Checkpoint,
        limit: u64,
    ) -> io::Result<Self> {
        if folder.is_file() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        fs::create_dir_all(folder)?;
        let file = next_file(folder, header, limit / SEGMENTS, limit)?;
        Ok(Self { folder: folder.into(), limit, checkpoint, file, line: step_line })
    }

    /// With room for this many bytes of steps, at least.
    fn roll_over(&mut self, room: usize) -> Result<(), Stop> {
        let head = String::from_iter(self.checkpoint.lines());
        let least = 2 * (head.len() + room) as u64 + file::END_BYTES;
        // The segment before has to stay too, or each new one would wipe out all that has happened.
        if 2 * least > self.limit {
            return Err(Stop::LimitTooSmall);
        }
        self.file.flush()?;
        let next = next_file(&self.folder, &head, least.max(self.limit / SEGMENTS), self.limit)?;
        self.line = segment_line;
        // If the disk is full, the next write says so.
        std::mem::replace(&mut self.file, next).end(Stop::RolledOver);
        Ok(())
    }
}

impl Sink for Segments {
    fn write(&mut self, event: &Event, effects: &[Effect]) -> Result<(), Stop> {
        match self.file.append(&(self.line)(event, effects)) {
            Err(Stop::Limit(_)) => {
                let line = segment_line(event, effects);
                self.roll_over(line.len())?;
                self.file.append(&line)?;
            }
            written => written?,
        }
        self.checkpoint.note(event, effects);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Stop> {
        self.file.flush()
    }

    fn end(self: Box<Self>, stop: Stop) -> Stop {
        self.file.end(stop)
    }
}

/// Deletes the oldest segments, of this process or an earlier one, until the limit has room for one of `size`.
fn next_file(folder: &Path, head: &str, size: u64, limit: u64) -> io::Result<RecordingFile<File>> {
    let mut segments = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let digits =
            name.to_str().and_then(|it| it.strip_prefix("segment-")?.strip_suffix(".jsonl"));
        if let Some((number, it)) =
            digits.and_then(|it| it.parse::<u32>().ok()).zip(entry.metadata().ok())
        {
            segments.push((u64::from(number), entry.path(), it.len()));
        }
    }
    segments.sort();
    let mut total = size;
    for (_, path, length) in segments.iter().rev() {
        total = total.saturating_add(length + file::END_BYTES);
        if total > limit {
            // Someone may have moved it to safety just now.
            fs::remove_file(path)
                .or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
        }
    }
    let number = segments.last().map_or(1, |(last, ..)| last + 1);
    RecordingFile::start(
        file::create(&folder.join(format!("segment-{number:06}.jsonl")))?,
        head,
        size,
    )
}
