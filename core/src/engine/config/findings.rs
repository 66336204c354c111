//! What is wrong with a queues.yaml, or worth knowing about it.

use std::fmt::{self, Display};

use crate::model::Text;

/// A fault or a warning. It prints as `line 7: cause`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    line: u64,
    cause: Text,
}

impl Finding {
    /// Counted from 1. What concerns the file as a whole is on line 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn cause(&self) -> &str {
        self.cause.as_str()
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

/// Why a queues.yaml was refused. It prints on one line, with its first few faults.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    faults: Vec<Finding>,
}

impl ConfigError {
    /// All of them, by line. There is at least one, and only one if the text is not YAML or is past a limit.
    pub fn faults(&self) -> &[Finding] {
        &self.faults
    }
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 10;
        let shown = Vec::from_iter(self.faults.iter().take(SHOWN).map(Finding::to_string));
        f.write_str(&shown.join("; "))?;
        match self.faults.len() - shown.len() {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

/// Reading goes on after a fault, without the setting that is at fault.
#[derive(Default)]
pub(super) struct Findings {
    faults: Vec<Finding>,
    warnings: Vec<Finding>,
    /// What the file's regular expressions have taken so far.
    pub pattern_bytes: usize,
}

impl Findings {
    pub fn fault(&mut self, line: u64, cause: impl Display) {
        self.faults.push(Finding { line: line.max(1), cause: Text::message(cause) });
    }

    pub fn warn(&mut self, line: u64, cause: impl Display) {
        self.warnings.push(Finding { line: line.max(1), cause: Text::message(cause) });
    }

    /// The warnings, unless there is a fault.
    pub fn verdict(mut self) -> Result<Vec<Finding>, ConfigError> {
        for findings in [&mut self.faults, &mut self.warnings] {
            findings.sort();
            findings.dedup();
        }
        match self.faults.is_empty() {
            true => Ok(self.warnings),
            false => Err(ConfigError { faults: self.faults }),
        }
    }
}
