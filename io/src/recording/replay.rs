//! `alicorn replay`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use alicorn_core::recording::{MAX_LINE_BYTES, Replay, Summary};
use alicorn_simulate::printable;
use anyhow::{Context, Result};

pub(crate) fn replay(path: &Path) -> Result<()> {
    let summary = summarise(path).with_context(|| path.display().to_string())?;
    Ok(writeln!(io::stdout(), "{}", printable(&summary.to_string()))?)
}

fn summarise(path: &Path) -> Result<Summary> {
    let mut file = BufReader::new(File::open(path)?);
    let mut replay = Replay::new();
    let mut line = Vec::new();
    while file.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? > 0 {
        replay = replay.line(&line)?;
        line.clear();
    }
    Ok(replay.finish()?)
}
