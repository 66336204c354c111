//! Traces: the set-up on the first line, then one move per line, each in RON. `#` starts a comment.

use std::fmt;
use std::str::FromStr;

use ron::Options;
use ron::extensions::Extensions;
use ron::ser::PrettyConfig;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{History, Move};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct TraceError {
    line: usize,
    cause: String,
}

fn dialect() -> Options {
    Options::default().with_default_extension(Extensions::IMPLICIT_SOME)
}

fn write_line(f: &mut fmt::Formatter<'_>, value: &impl Serialize) -> fmt::Result {
    let one_line = PrettyConfig::new().depth_limit(0);
    dialect().to_writer_pretty(f, value, one_line).map_err(|_| fmt::Error)
}

fn read_line<T: DeserializeOwned>((line, text): (usize, &str)) -> Result<T, TraceError> {
    dialect().from_str(text).map_err(|error| TraceError { line, cause: error.code.to_string() })
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_line(f, self)
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Setup")?;
        write_line(f, &self.setup)?;
        self.moves.iter().try_for_each(|step| write!(f, "\n{step}"))
    }
}

impl FromStr for History {
    type Err = TraceError;

    fn from_str(trace: &str) -> Result<Self, TraceError> {
        let mut lines = (1..)
            .zip(trace.trim_start_matches('\u{feff}').lines())
            .map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()))
            .filter(|(_, line)| !line.is_empty());
        let first =
            lines.next().ok_or(TraceError { line: 1, cause: "the trace is empty".into() })?;
        Ok(Self {
            setup: read_line(first)?,
            moves: lines.map(read_line).collect::<Result<_, _>>()?,
        })
    }
}
