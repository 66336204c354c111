//! What is amiss with the input, and how it is printed.

use std::io::{self, Write};

use crate::terminal::shortened;

/// Of each kind, in what is printed.
const MOST_FINDINGS: usize = 50;

/// A fault means that the input is refused.
#[derive(Default)]
pub(crate) struct Findings {
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

impl Findings {
    pub fn extend(&mut self, other: Self) {
        self.faults.extend(other.faults);
        self.warnings.extend(other.warnings);
    }
}

pub(crate) fn print(label: &str, findings: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut findings = findings.into_iter();
    let mut stderr = io::BufWriter::new(io::stderr());
    for finding in findings.by_ref().take(MOST_FINDINGS) {
        writeln!(stderr, "{label}: {}", shortened(&finding))?;
    }
    if let more @ 1.. = findings.count() {
        writeln!(stderr, "{label}: and {more} more")?;
    }
    stderr.flush()
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
