//! Runs a recording again, line by line.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use super::Note;
use super::format::{Fields, Header, MAX_LINE_BYTES, VERSION, digest, json};
use crate::invariants::{Checker, Invariant, Violation};
use crate::model::Text;
use crate::{Effect, Event, State, step};

/// The most characters of an event, of its effects or of a cause that an error quotes.
const QUOTE_LIMIT: usize = 2000;

type Observer<'a> = dyn FnMut(&Event, &State, &[Note]) + 'a;

/// A replay in progress. It checks each step against the invariants, and against the recorded effects.
#[derive(Default)]
pub struct Replay {
    state: State,
    checker: Checker,
    phase: Phase,
    /// The release that wrote the recording.
    release: Text,
    version: u64,
    is_segment: bool,
    /// The first step of an earlier version's recording that now has other effects, and its line.
    difference: Option<(u64, u64)>,
    lines: u64,
    steps: u64,
    /// The lines that are not steps, by how many steps precede them. With these, a step's number gives its line.
    gaps: BTreeMap<u64, u64>,
}

#[derive(Default)]
enum Phase {
    #[default]
    BeforeHeader,
    Stepping,
    Over(Ending),
}

/// How far a faultless replay went, and why no further.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    steps: u64,
    ending: Ending,
    verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Verdict {
    Identical {
        judged: usize,
    },
    Segment {
        judged: usize,
    },
    /// What follows that step answers requests that are no longer made, so it is read and not run.
    DecidedOtherwise {
        release: Text,
        version: u64,
        step: u64,
        line: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Ending {
    Stated(Text),
    CutInLine(u64),
    CutAfterLine(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct ReplayError {
    line: u64,
    fault: Fault,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Fault {
    #[error("this is not the header of an Alicorn recording")]
    NoHeader,
    #[error(
        "the recording has version {0}, and this release reads up to version {VERSION}; use a newer Alicorn"
    )]
    NewerVersion(u64),
    #[error("damaged: longer than {} MiB", MAX_LINE_BYTES >> 20)]
    TooLong,
    #[error("damaged: {0}")]
    Damaged(Text),
    #[error("step {step} breaks an invariant: {violation}; its event is {event}")]
    Violation { step: u64, violation: Text, event: Text },
    #[error(
        "step {step} differs from what Alicorn {release} recorded; its event is {event}, and its effects are now {effects}"
    )]
    Differs { step: u64, release: Text, event: Text, effects: Text },
}

impl Replay {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next line, with its newline. Only the last can lack one.
    pub fn line(self, line: &[u8]) -> Result<Self, ReplayError> {
        self.line_observed(line, &mut |_, _, _| {})
    }

    /// The same. `observer` is shown each step that is run, with the state after it and what was decided in it.
    pub fn line_observed(
        mut self,
        line: &[u8],
        observer: &mut Observer<'_>,
    ) -> Result<Self, ReplayError> {
        self.lines += 1;
        match self.read(line) {
            Ok(Some(Fields { event: Some(event), notes, .. })) if self.is_segment => {
                self.follow(&event, &notes, observer)
            }
            Ok(Some(Fields { event: Some(event), effects, .. })) => {
                self.step(event, effects, observer)
            }
            Ok(_) => {
                self.gaps.insert(self.steps, self.lines);
                Ok(self)
            }
            Err(fault) => Err(self.fail(fault)),
        }
    }

    pub fn finish(mut self) -> Result<Summary, ReplayError> {
        self.audit()?;
        let ending = match self.phase {
            Phase::BeforeHeader => return Err(ReplayError { line: 1, fault: Fault::NoHeader }),
            Phase::Stepping => Ending::CutAfterLine(self.lines),
            Phase::Over(ending) => ending,
        };
        let judged = self.checker.judged(&self.state).len();
        let verdict = match self.difference {
            Some((step, line)) => Verdict::DecidedOtherwise {
                release: self.release,
                version: self.version,
                step,
                line,
            },
            None if self.is_segment => Verdict::Segment { judged },
            None => Verdict::Identical { judged },
        };
        Ok(Summary { steps: self.steps, ending, verdict })
    }

    /// Returns the line, if it is a step.
    fn read(&mut self, line: &[u8]) -> Result<Option<Fields<Event>>, Fault> {
        self.phase = match self.phase {
            Phase::BeforeHeader => match Header::parse(line).ok_or(Fault::NoHeader)? {
                Header {
                    version: version @ ..=VERSION, release, remote_engine, segment, ..
                } => {
                    self.is_segment = segment;
                    if remote_engine {
                        self.state = State::with_remote_engine();
                    }
                    (self.release, self.version) = (quote(release.as_str()), version);
                    Phase::Stepping
                }
                Header { version, .. } => return Err(Fault::NewerVersion(version)),
            },
            _ if line.len() > MAX_LINE_BYTES => return Err(Fault::TooLong),
            _ if line.trim_ascii().is_empty() => return Ok(None),
            Phase::Over(_) => return Err(Fault::Damaged("the recording has already ended".into())),
            Phase::Stepping => match Fields::parse(line.trim_ascii_end()) {
                Ok(Fields { end: Some(end), .. }) => {
                    Phase::Over(Ending::Stated(quote(end.as_str())))
                }
                Ok(step) => return Ok(Some(step)),
                Err(_) if !line.ends_with(b"\n") => Phase::Over(Ending::CutInLine(self.lines)),
                Err(cause) => return Err(Fault::Damaged(quote(&cause))),
            },
        };
        Ok(None)
    }

    fn step(
        mut self,
        event: Event,
        recorded: Option<Text>,
        observer: &mut Observer<'_>,
    ) -> Result<Self, ReplayError> {
        self.steps += 1;
        if self.difference.is_some() {
            return Ok(self);
        }
        let effects;
        (self.state, effects) = step(self.state, event.clone());
        if let Err(violation) = self.checker.check(&event, &self.state, &effects) {
            return Err(self.locate(&violation));
        }
        if digest(&effects) != recorded && self.version < VERSION {
            self.difference = Some((self.steps, self.lines));
        } else if digest(&effects) != recorded {
            let (event, effects) = (quote(&json(&event)), quote(&json(&effects.as_slice())));
            let release = self.release.clone();
            return Err(self.fail(Fault::Differs { step: self.steps, release, event, effects }));
        } else {
            observer(&event, &self.state, &Vec::from_iter(effects.iter().filter_map(Note::of)));
        }
        Ok(self)
    }

    /// A step of a segment. The recorded answers are to requests of another state, so each request succeeds instead.
    fn follow(
        mut self,
        recorded: &Event,
        notes: &[Note],
        observer: &mut Observer<'_>,
    ) -> Result<Self, ReplayError> {
        self.steps += 1;
        let mut events = VecDeque::from_iter((!recorded.is_answer()).then(|| recorded.clone()));
        while let Some(event) = events.pop_front() {
            let effects;
            (self.state, effects) = step(self.state, event.clone());
            self.checker.check(&event, &self.state, &effects).map_err(|it| self.locate(&it))?;
            events.extend(effects.iter().filter_map(Effect::success));
            let now = self.state.lifecycle.now();
            let has_work = events.is_empty() && self.state.wake_at().is_some_and(|due| due <= now);
            events.extend(has_work.then_some(Event::Tick(now)));
        }
        observer(recorded, &self.state, notes);
        Ok(self)
    }

    /// The checker puts audits off, so an earlier step may yet turn out to be the first bad one.
    fn fail(&mut self, fault: Fault) -> ReplayError {
        self.audit().err().unwrap_or(ReplayError { line: self.lines, fault })
    }

    fn audit(&mut self) -> Result<(), ReplayError> {
        self.checker.catch_up(&self.state).map_err(|violation| self.locate(&violation))
    }

    fn locate(&self, violation: &Violation) -> ReplayError {
        // The checker also counts the steps that the replay of a segment adds.
        let step = if self.is_segment { self.steps } else { violation.step };
        let gap = self.gaps.range(..step).next_back();
        let line = gap.map_or(step, |(steps_before, line)| line + (step - steps_before));
        let (event, violation) = (quote(&json(&violation.event)), quote(&violation.to_string()));
        ReplayError { line, fault: Fault::Violation { step, violation, event } }
    }
}

impl Summary {
    /// If so, the replay has made decisions of its own, which the recorded scheduler may not have made.
    pub fn is_from_checkpoint(&self) -> bool {
        matches!(self.verdict, Verdict::Segment { .. })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.steps;
        match &self.verdict {
            Verdict::Identical { judged } => write!(
                f,
                "{steps} steps replayed with identical effects, and every invariant held that a replay can judge, which is {judged} of {}; ",
                Invariant::ALL.len()
            ),
            Verdict::Segment { judged } => write!(
                f,
                "{steps} steps replayed from a checkpoint, so effects are not compared, and every invariant held that a replay can judge, which is {judged} of {}; ",
                Invariant::ALL.len()
            ),
            Verdict::DecidedOtherwise { release, version, step, line } => write!(
                f,
                "{steps} steps read, which Alicorn {release} recorded in version {version}; this release decides otherwise, first in step {step} on line {line}, and no invariant is judged after that; "
            ),
        }?;
        match &self.ending {
            Ending::Stated(reason) => write!(f, "the recording ends because {reason}"),
            Ending::CutInLine(line) => write!(f, "the recording is cut off in line {line}"),
            Ending::CutAfterLine(line) => write!(f, "the recording is cut off after line {line}"),
        }
    }
}

fn quote(text: &str) -> Text {
    let mut characters = text.chars();
    let mut quoted: String = characters.by_ref().take(QUOTE_LIMIT).collect();
    quoted.extend(characters.next().map(|_| '…'));
    quoted.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::header;
    use crate::recording::tests::recording;

    /// A sound scheduler breaks nothing, so this one has its state replaced by one that the events do not explain.
    #[test]
    fn a_broken_invariant_is_named_with_its_step_and_line() {
        let text = recording();
        let sound = text.lines().map(str::as_bytes).try_fold(Replay::new(), Replay::line).unwrap();
        let lead = br#"{"event":"Lead"}"#;
        let header = header();
        let start = [header.as_bytes(), lead, b"\n", lead];
        let mut replay = start.into_iter().try_fold(Replay::new(), Replay::line).unwrap();
        replay.state = sound.state;

        let error = replay.line(br#"{"event":{"Tick":3}}"#).err().unwrap().to_string();

        assert!(error.starts_with("line 5: step 3 breaks an invariant: "), "{error}");
        assert!(error.ends_with(r#"its event is {"Tick":3}"#), "{error}");
    }
}
