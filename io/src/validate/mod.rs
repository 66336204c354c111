//! `alicorn validate`.

mod manifest;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use alicorn_core::engine::{Config, Finding};
use anyhow::{Context, Result, anyhow, bail};

use crate::logging::printable;
use crate::queue_file::read_text;
use manifest::Lines;

pub(crate) fn validate(path: &Path) -> Result<()> {
    let (name, text) = if path == "-" {
        ("standard input".into(), read_text(io::stdin()))
    } else {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| name.clone())?;
        (name, read_text(file))
    };
    let verdict = judge(&text.map_err(|cause| anyhow!("{name}: {cause}"))?);
    let (label, findings) = match &verdict {
        Ok(warnings) => ("warning", warnings),
        Err(faults) => ("error", faults),
    };
    let mut stderr = io::BufWriter::new(io::stderr());
    for finding in findings {
        writeln!(stderr, "{label}: {}", printable(&format!("{name}: {finding}")))?;
    }
    stderr.flush()?;
    let count = findings.len();
    let plural = if count == 1 { "" } else { "s" };
    match verdict {
        Err(_) => bail!("{name} is not valid: {count} fault{plural}"),
        Ok(_) if count == 0 => Ok(writeln!(io::stdout(), "valid")?),
        Ok(_) => Ok(writeln!(io::stdout(), "valid, with {count} warning{plural}")?),
    }
}

/// The warnings, or else the faults.
fn judge(file: &str) -> Result<Vec<String>, Vec<String>> {
    let embedded = manifest::queue_file(file).map_err(|cause| vec![cause])?;
    let (text, lines) = embedded.unwrap_or_else(|| (file.into(), Lines::After(0)));
    let locate = |finding: &Finding| match &lines {
        Lines::After(offset) => format!("line {}: {}", offset + finding.line(), finding.cause()),
        Lines::Within(key) => format!("{key}, {finding}"),
    };
    match Config::parse(&text) {
        Ok(config) => Ok(config.warnings().iter().map(locate).collect()),
        Err(error) => Err(error.faults().iter().map(locate).collect()),
    }
}
