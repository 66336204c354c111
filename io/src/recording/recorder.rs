//! Hands steps to a thread that writes them. Whatever goes wrong there ends the recording, and nothing else.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender, TrySendError};
use std::time::Duration;
use std::{io, iter, thread};

use alicorn_core::recording::{Checkpoint, header, header_with_remote_engine};
use alicorn_core::{Effects, Event, State, step};
use tracing::{info, warn};

use super::file::{self, RecordingFile, Sink, Stop};
use super::segments::Segments;

/// How many steps the writer may lag: more than the first lists of the largest cluster hold.
const BACKLOG: usize = 1 << 18;
/// How long the process waits for the writer before it exits.
const GRACE: Duration = Duration::from_secs(3);

type Step = Box<(Event, Effects)>;

pub(crate) enum Destination {
    /// It holds the start.
    File(PathBuf),
    /// It holds the latest part.
    Folder(PathBuf),
}

impl Destination {
    fn open(&self, has_remote_engine: bool, limit: u64) -> io::Result<Box<dyn Sink>> {
        let header = if has_remote_engine { header_with_remote_engine() } else { header() };
        Ok(match self {
            Self::File(path) => {
                Box::new(RecordingFile::start(file::create(path)?, &header, limit)?)
            }
            Self::Folder(path) => {
                Box::new(Segments::start(path, &header, Checkpoint::new(has_remote_engine), limit)?)
            }
        })
    }
}

/// Dropping it ends the recording.
pub(crate) struct Recorder {
    /// `None` once the recording has stopped.
    steps: Option<SyncSender<Step>>,
    /// Says why no more steps come. It has a channel of its own, since the other may be full.
    stop: Sender<Stop>,
    /// The event of a step that has not returned. If it never does, this is the event that matters most.
    unfinished: Option<Event>,
    /// Disconnects when the writer is done.
    writer: Receiver<()>,
}

impl Recorder {
    pub fn start(destination: Destination, has_remote_engine: bool, limit: u64) -> Self {
        let (steps, steps_to_write) = mpsc::sync_channel(BACKLOG);
        let (stop, stop_to_write) = mpsc::channel();
        let (alive, writer) = mpsc::channel();
        thread::spawn(move || {
            let (Destination::File(path) | Destination::Folder(path)) = &destination;
            let stop = destination.open(has_remote_engine, limit).map_or_else(Stop::from, |sink| {
                info!("recording to {}", path.display());
                record(sink, &steps_to_write, &stop_to_write)
            });
            if !matches!(stop, Stop::ShutDown) {
                warn!("the recording {} has stopped because {stop}", path.display());
            }
            drop(alive);
        });
        Self { steps: Some(steps), stop, unfinished: None, writer }
    }

    /// [`step`], recorded. It never waits for the disk.
    pub fn step(&mut self, state: State, event: Event) -> (State, Effects) {
        self.unfinished = self.steps.is_some().then(|| event.clone());
        let (state, effects) = step(state, event);
        if let Some(event) = self.unfinished.take() {
            self.send(event, effects.clone());
        }
        (state, effects)
    }

    fn send(&mut self, event: Event, effects: Effects) {
        match self.steps.as_ref().map(|steps| steps.try_send(Box::new((event, effects)))) {
            Some(Err(TrySendError::Full(_))) => {
                // The writer may be stuck for good, and so never get to say this.
                warn!("the recording stops because {}", Stop::FellBehind);
                self.stop(Stop::FellBehind);
            }
            Some(Err(TrySendError::Disconnected(_))) => self.steps = None,
            Some(Ok(())) | None => {}
        }
    }

    /// The first reason given is the one that counts.
    fn stop(&mut self, reason: Stop) {
        let _ = self.stop.send(reason);
        self.steps = None;
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(event) = self.unfinished.take() {
            self.send(event, Effects::new());
            self.stop(Stop::Panicked);
        }
        self.stop(Stop::ShutDown);
        if self.writer.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
            warn!("the recording is cut off, because its last steps could not be written in time");
        }
    }
}

fn record(mut recording: Box<dyn Sink>, steps: &Receiver<Step>, stop: &Receiver<Stop>) -> Stop {
    // Flushing whenever the writer has caught up leaves a crash as little as possible to lose.
    let written = steps.iter().try_for_each(|first| {
        let mut waiting = iter::once(first).chain(steps.try_iter());
        waiting.try_for_each(|step| recording.write(&step.0, &step.1))?;
        recording.flush()
    });
    recording.end(written.err().or_else(|| stop.recv().ok()).unwrap_or(Stop::ShutDown))
}
