//! `alicorn replay`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use alicorn_core::model::Instant;
use alicorn_core::recording::{Checkpoint, MAX_LINE_BYTES, Note, Replay, Summary};
use alicorn_core::{Event, State};
use alicorn_simulate::printable;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use k8s_openapi::jiff::Timestamp;

use super::story::Story;
use crate::answers::{Decisions, Snapshot, Table};
use crate::cli::ReplayOptions;
use crate::client::print_top;

const ROWS: usize = 50;

pub(crate) fn replay(options: ReplayOptions) -> Result<()> {
    let ReplayOptions { file, pod, at } = options;
    let until = at.map(|it| Instant(u64::try_from(it.as_millisecond()).unwrap_or(0)));
    let (mut story, mut then, mut span) = (pod.clone().map(Story::of), None, None::<[Instant; 2]>);
    ensure!(!file.is_dir(), "{} is a folder; name one of its segments", file.display());
    let mut checkpoint = None;
    let summary = run(&file, &mut |event, state, notes| {
        if let Event::Tick(now) = event {
            span = Some([span.map_or(*now, |[first, _]| first), *now]);
        }
        let now = span.map(|[_, now]| now).unwrap_or_default();
        if until.is_none_or(|until| now <= until) {
            story.iter_mut().for_each(|it| it.note(now, event, notes));
            then = until.map(|_| state.clone());
            if until.is_some() {
                checkpoint
                    .get_or_insert_with(|| Checkpoint::new(state.engine().is_none()))
                    .note(event, &[]);
            }
        }
    });
    // A story is of most use when the replay fails.
    let mut out = io::stdout();
    for (at, line) in story.iter().flat_map(|it| &it.lines) {
        writeln!(out, "{:.3}  {}", timestamp(*at), printable(line))?;
    }
    let summary = summary.with_context(|| file.display().to_string())?;
    if let Some(asked) = until {
        let [first, last] = span.unwrap_or_default();
        let covers = format!("the replay covers {} to {}", timestamp(first), timestamp(last));
        let mut state =
            then.filter(|_| span.is_some() && first <= asked).context(covers.clone())?;
        if let Some(checkpoint) = checkpoint.filter(|_| summary.is_from_checkpoint()) {
            state = restored(&checkpoint)?;
        }
        let now = asked.min(last);
        if now < asked {
            writeln!(out, "{covers}, so this is its last state")?;
        }
        let asked = pod.as_ref().and_then(|it| it.split_once('/'));
        match asked.map(|(namespace, name)| state.explain(&namespace.into(), &name.into())) {
            Some(found) => found.iter().try_for_each(|it| {
                writeln!(
                    out,
                    "{:.3}  is {}: {}",
                    timestamp(now),
                    it.reason,
                    printable(it.message.as_str())
                )
            })?,
            None => print_top(
                &Snapshot { state, decisions: Decisions::default(), now }
                    .top(Table::value_variants(), ROWS),
            )?,
        }
    }
    writeln!(out, "{}", printable(&summary.to_string()))?;
    ensure!(
        story.is_none_or(|it| !it.lines.is_empty()),
        "the replay shows no pod {}",
        pod.unwrap_or_default()
    );
    Ok(())
}

/// Without the choices that the replay of a segment has made on its way.
fn restored(checkpoint: &Checkpoint) -> Result<State> {
    let (mut replay, mut last) = (Replay::new(), State::new());
    for line in checkpoint.lines() {
        replay = replay.line_observed(line.as_bytes(), &mut |_, state, _| last = state.clone())?;
    }
    Ok(last)
}

fn timestamp(at: Instant) -> Timestamp {
    i64::try_from(at.0)
        .ok()
        .and_then(|it| Timestamp::from_millisecond(it).ok())
        .unwrap_or(Timestamp::MAX)
}

fn run(path: &Path, observer: &mut impl FnMut(&Event, &State, &[Note])) -> Result<Summary> {
    let mut file = BufReader::new(File::open(path)?);
    let mut replay = Replay::new();
    let mut line = Vec::new();
    while file.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? > 0 {
        replay = replay.line_observed(&line, observer)?;
        line.clear();
    }
    Ok(replay.finish()?)
}
