//! A recording's file. However it ends, it is left able to replay and to say why it ends.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use alicorn_core::recording::{end_line, step_line};
use alicorn_core::{Effect, Event};
use tracing::info;

const BUFFER_BYTES: usize = 64 << 10;
/// Kept free below the size limit. It holds any last line.
pub(super) const END_BYTES: u64 = 256;
/// Even if each write was of the shortest line, this many of them make up [`END_BYTES`].
const REMEMBERED_WRITES: usize = 16;

/// Moves an earlier file of that name aside. It may be all that is left of the crash that caused this start.
pub(super) fn create(path: &Path) -> io::Result<File> {
    if path.metadata().is_ok_and(|earlier| earlier.is_file() && earlier.len() > 0) {
        let earlier = path.canonicalize()?;
        let mut names =
            (1..u32::MAX).map(|number| earlier.with_added_extension(number.to_string()));
        let free = names.find(|name| name.symlink_metadata().is_err());
        let aside = free.ok_or(io::ErrorKind::AlreadyExists)?;
        fs::rename(&earlier, &aside)?;
        info!("kept the earlier {} as {}", path.display(), aside.display());
    }
    // It holds no secrets, but it does name every pod and user.
    File::options().create(true).append(true).mode(0o600).open(path)
}

/// Something that is appended to, and can be cut short.
pub(super) trait Truncate: Write {
    fn truncate(&mut self, length: u64) -> io::Result<()>;
}

impl Truncate for File {
    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }
}

/// Why a recording ends.
#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    #[error("Alicorn shut down")]
    ShutDown,
    #[error("Alicorn panicked in the last step")]
    Panicked,
    #[error("writing fell too far behind the scheduler")]
    FellBehind,
    #[error("it reached its limit of {0} bytes (--record-limit)")]
    Limit(u64),
    #[error(
        "a checkpoint takes more than a quarter of its limit; allow 4 KB of --record-limit for each pod"
    )]
    LimitTooSmall,
    #[error("the next segment follows")]
    RolledOver,
    #[error("it cannot be written: {0}")]
    Unwritable(#[from] io::Error),
}

/// Where steps go.
pub(super) trait Sink {
    fn write(&mut self, event: &Event, effects: &[Effect]) -> Result<(), Stop>;
    fn flush(&mut self) -> Result<(), Stop>;
    /// Returns the reason that the last line gives.
    fn end(self: Box<Self>, stop: Stop) -> Stop;
}

impl Sink for RecordingFile<File> {
    fn write(&mut self, event: &Event, effects: &[Effect]) -> Result<(), Stop> {
        self.append(&step_line(event, effects))
    }

    fn flush(&mut self) -> Result<(), Stop> {
        Self::flush(self)
    }

    fn end(self: Box<Self>, stop: Stop) -> Stop {
        Self::end(*self, stop)
    }
}

pub(super) struct RecordingFile<M> {
    file: M,
    limit: u64,
    buffer: String,
    /// The length of the file after each of the latest writes, all of which ended with a whole line.
    lengths: VecDeque<u64>,
}

impl<M: Truncate> RecordingFile<M> {
    pub fn start(mut file: M, header: &str, limit: u64) -> io::Result<Self> {
        file.write_all(header.as_bytes())?;
        Ok(Self { file, limit, buffer: String::new(), lengths: [header.len() as u64].into() })
    }

    pub fn append(&mut self, line: &str) -> Result<(), Stop> {
        if self.length() + line.len() as u64 + END_BYTES > self.limit {
            return Err(Stop::Limit(self.limit));
        }
        self.buffer.push_str(line);
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Stop> {
        self.file.write_all(self.buffer.as_bytes())?;
        self.lengths.push_back(self.length());
        self.buffer.clear();
        if self.lengths.len() > REMEMBERED_WRITES {
            self.lengths.pop_front();
        }
        Ok(())
    }

    /// Writes the last line, and returns the reason that it gives.
    pub fn end(mut self, mut stop: Stop) -> Stop {
        if !matches!(stop, Stop::Unwritable(_)) {
            self.buffer.push_str(&end_line(&stop.to_string()));
            let Err(failure) = self.flush() else { return stop };
            stop = failure;
        }
        self.salvage(&stop.to_string());
        stop
    }

    /// A failed write may have left half a line, and no room. The last steps are cut off to make room.
    fn salvage(mut self, reason: &str) {
        let line = end_line(reason);
        for length in self.lengths.into_iter().rev() {
            if self.file.truncate(length).is_err() || self.file.write_all(line.as_bytes()).is_ok() {
                return;
            }
        }
    }

    fn length(&self) -> u64 {
        self.lengths.back().unwrap_or(&0) + self.buffer.len() as u64
    }
}

#[cfg(test)]
mod tests {
    use alicorn_core::model::Instant;
    use alicorn_core::recording::Replay;

    use super::*;

    struct Disk {
        bytes: Vec<u8>,
        size: usize,
    }

    impl Write for &mut Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            match bytes.len().min(self.size - self.bytes.len()) {
                0 => Err(io::ErrorKind::StorageFull.into()),
                room => self.bytes.write(&bytes[..room]),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl Truncate for &mut Disk {
        fn truncate(&mut self, length: u64) -> io::Result<()> {
            self.bytes.truncate(length as usize);
            Ok(())
        }
    }

    /// Records until something stops it. Returns the file's size, and what a replay says of it.
    fn record(size: usize, limit: u64, steps_per_flush: u64) -> (usize, String) {
        let mut disk = Disk { bytes: Vec::new(), size };
        let mut recording =
            RecordingFile::start(&mut disk, &alicorn_core::recording::header(), limit).unwrap();
        let written = (1..).try_for_each(|time| {
            recording.append(&step_line(&Event::Tick(Instant(time)), &[]))?;
            if time % steps_per_flush == 0 { recording.flush() } else { Ok(()) }
        });
        recording.end(written.unwrap_err());
        let mut lines = disk.bytes.split_inclusive(|byte| *byte == b'\n');
        let replay = lines.try_fold(Replay::new(), Replay::line).unwrap();
        (disk.bytes.len(), replay.finish().unwrap().to_string())
    }

    #[test]
    fn a_full_disk_leaves_a_recording_that_says_so() {
        for (size, steps_per_flush) in (600..700).flat_map(|size| [(size, 1), (size, 5)]) {
            let (length, summary) = record(size, u64::MAX, steps_per_flush);
            assert!(summary.ends_with("it cannot be written: no storage space"), "{summary}");
            assert!(length > size - 150, "{length} of {size}");
        }
    }

    #[test]
    fn the_limit_holds_with_the_last_line() {
        let (length, summary) = record(usize::MAX, 1024, 7);
        assert!((768..=1024).contains(&length), "{length}");
        assert!(summary.ends_with("its limit of 1024 bytes (--record-limit)"), "{summary}");
    }

    #[test]
    fn earlier_recordings_are_kept() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        for text in ["first", "second", "third"] {
            create(&path("r.jsonl")).unwrap().write_all(text.as_bytes()).unwrap();
        }
        let read = |name| fs::read_to_string(path(name)).unwrap();
        assert_eq!(["r.jsonl.1", "r.jsonl.2", "r.jsonl"].map(read), ["first", "second", "third"]);
    }
}
