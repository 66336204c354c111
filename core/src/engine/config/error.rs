//! Why a queues.yaml was refused.

use std::fmt::Display;

use crate::model::Text;

/// The first fault found in a queues.yaml. It prints as `line 7: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ConfigError {
    line: u64,
    cause: Text,
}

impl ConfigError {
    pub(super) fn new(line: u64, cause: impl Display) -> Self {
        Self { line: line.max(1), cause: Text::message(cause) }
    }

    pub(super) fn unsupported(line: u64, what: impl Display) -> Self {
        Self::new(line, format_args!("{what} is not supported yet"))
    }

    /// Counted from 1. A fault of the file as a whole is on line 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn cause(&self) -> &str {
        self.cause.as_str()
    }
}
