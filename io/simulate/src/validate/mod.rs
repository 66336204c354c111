//! `alicorn validate`.

mod manifest;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use alicorn_core::engine::{Config, Finding};
use anyhow::{Context, Result, anyhow, bail};

use crate::queue_file::{TEXT_LIMIT, read_text_within};
use crate::terminal::shortened;
use manifest::Lines;

/// Of each kind, in what is printed.
const MOST_FINDINGS: usize = 50;

pub fn validate(path: &Path) -> Result<()> {
    let line = match load(path)?.warnings().len() {
        0 => "valid".into(),
        count => format!("valid, with {}", counted(count, "warning")),
    };
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Reads a queue file, and prints its faults or warnings.
pub(crate) fn load(path: &Path) -> Result<Config> {
    let (name, text) = read_file(path, TEXT_LIMIT)?;
    let verdict = judge(&text);
    let (label, findings) = match &verdict {
        Ok((_, warnings)) => ("warning", warnings),
        Err(faults) => ("error", faults),
    };
    print_findings(label, findings.iter().map(|finding| format!("{name}: {finding}")))?;
    match verdict {
        Ok((config, _)) => Ok(config),
        Err(faults) => bail!("{name} is not valid: {}", counted(faults.len(), "fault")),
    }
}

/// What to call a file in messages, and its text. `-` is standard input.
pub(crate) fn read_file(path: &Path, limit: usize) -> Result<(String, String)> {
    let (name, text) = if path == "-" {
        ("standard input".into(), read_text_within(io::stdin(), limit))
    } else {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| name.clone())?;
        (name, read_text_within(file, limit))
    };
    let text = text.map_err(|cause| anyhow!("{name}: {cause}"))?;
    Ok((name, text))
}

pub(crate) fn print_findings(
    label: &str,
    findings: impl IntoIterator<Item = String>,
) -> Result<()> {
    let mut findings = findings.into_iter();
    let mut stderr = io::BufWriter::new(io::stderr());
    for finding in findings.by_ref().take(MOST_FINDINGS) {
        writeln!(stderr, "{label}: {}", shortened(&finding))?;
    }
    if let more @ 1.. = findings.count() {
        writeln!(stderr, "{label}: and {more} more")?;
    }
    Ok(stderr.flush()?)
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The configuration and its warnings, or else the faults.
fn judge(file: &str) -> Result<(Config, Vec<String>), Vec<String>> {
    let embedded = manifest::queue_file(file).map_err(|cause| vec![cause])?;
    let (text, lines) = embedded.unwrap_or_else(|| (file.into(), Lines::After(0)));
    let locate = |finding: &Finding| match &lines {
        Lines::After(offset) => format!("line {}: {}", offset + finding.line(), finding.cause()),
        Lines::Within(key) => format!("{key}, {finding}"),
    };
    match Config::parse(&text) {
        Ok(config) => Ok((config.clone(), config.warnings().iter().map(locate).collect())),
        Err(error) => Err(error.faults().iter().map(locate).collect()),
    }
}
