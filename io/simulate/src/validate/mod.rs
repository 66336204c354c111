//! `alicorn validate`.

mod manifest;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use alicorn_core::engine::{Config, Finding};
use anyhow::{Result, ensure};
use clap::Args;

use crate::admission::check_settings;
use crate::documents::{Documents, read_file};
use crate::findings::{self, Findings, counted};
use crate::queue_file::{self, MAP_NAMES, Selection};
use crate::{ConfigMap, scheduler_maps};

/// What aliases may stand for. The file may turn out to be a queue file, so it is no less than they may in one.
const ALIASED_NODES: usize = 400_000;

#[derive(Args)]
pub struct ValidateOptions {
    /// A queues.yaml, the scheduler's ConfigMaps or their `data`, or Helm values; `-` is standard input
    file: PathBuf,

    /// The scheduler's namespace [default: the only one that has its ConfigMaps, or else yunikorn]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
}

/// What a file holds.
#[derive(Default)]
pub(crate) struct Contents {
    /// `None` if it has only settings.
    pub queues: Option<Config>,
    /// In the order of precedence.
    pub maps: Vec<ConfigMap>,
}

pub fn validate(options: &ValidateOptions) -> Result<()> {
    let line = match load(&options.file, options.namespace.as_deref())? {
        (_, 0) => "valid".into(),
        (_, count) => format!("valid, with {}", counted(count, "warning")),
    };
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Reads a file, prints its faults and warnings, and also returns how many warnings it has.
pub(crate) fn load(path: &Path, namespace: Option<&str>) -> Result<(Contents, usize)> {
    let (name, text) = read_file(path)?;
    let (contents, Findings { faults, warnings }) = judge(&text, namespace);
    for (label, list) in [("warning", &warnings), ("error", &faults)] {
        findings::print(label, list.iter().map(|finding| format!("{name}: {finding}")))?;
    }
    ensure!(faults.is_empty(), "{name} is not valid: {}", counted(faults.len(), "fault"));
    Ok((contents, warnings.len()))
}

fn judge(file: &str, namespace: Option<&str>) -> (Contents, Findings) {
    let mut findings = Findings::default();
    let contents = read(file, namespace, &mut findings);
    (contents.map_err(|cause| findings.faults.push(cause)).unwrap_or_default(), findings)
}

fn read(file: &str, namespace: Option<&str>, findings: &mut Findings) -> Result<Contents, String> {
    let as_queue_file = |findings: &mut Findings| {
        Ok(Contents { queues: parse(file, Finding::to_string, findings), maps: Vec::new() })
    };
    if file.is_empty() {
        // That is also what a command leaves in a pipe when it fails.
        findings.warnings.push("it is empty, so each namespace would get a queue".into());
    }
    // The reader of queue files has its own limits, and says more about a fault.
    if file.lines().any(|line| line.trim_start_matches('\u{feff}').starts_with("partitions:")) {
        return as_queue_file(findings);
    }
    let Documents { values, embedded_files } = Documents::parse(file, ALIASED_NODES)?;
    let Some(candidates) = manifest::candidates(values, findings) else {
        return as_queue_file(findings);
    };
    let namespace = match namespace {
        Some(given) => given.into(),
        None => scheduler_maps::infer_namespace(&candidates)?,
    };
    let maps = scheduler_maps::read(candidates, &namespace, findings);
    if maps.is_empty() && findings.faults.is_empty() {
        return Err(format!("it has no ConfigMap {} for the scheduler", MAP_NAMES.join(" or ")));
    }
    findings.extend(check_settings(&Vec::from_iter(&maps)));
    let Some(Selection { key, text, .. }) = queue_file::select(&Vec::from_iter(&maps)) else {
        return Ok(Contents { queues: None, maps });
    };
    let text = text.map_err(|cause| format!("{key}: {cause}"))?;
    let (offset, has_lines) = (offset(&text, file, &embedded_files), text.lines().count() > 1);
    let locate = |finding: &Finding| match offset {
        Some(offset) => format!("line {}: {}", offset + finding.line(), finding.cause()),
        // It is packed, quoted or folded.
        None if has_lines => format!("{key}, {finding}"),
        None => format!("{key}: {}", finding.cause()),
    };
    Ok(Contents { queues: parse(&text, locate, findings), maps })
}

fn parse(
    text: &str,
    locate: impl Fn(&Finding) -> String,
    findings: &mut Findings,
) -> Option<Config> {
    let config = Config::parse(text);
    match &config {
        Ok(config) => findings.warnings.extend(config.warnings().iter().map(locate)),
        Err(error) => findings.faults.extend(error.faults().iter().map(locate)),
    }
    config.ok()
}

/// How many lines of `file` precede `text`, if it stands there line for line, from about one of the lines `near`.
fn offset(text: &str, file: &str, near: &[u64]) -> Option<u64> {
    let [text, file] = [text, file].map(|it| Vec::from_iter(it.lines().map(str::trim)));
    let blank = text.iter().take_while(|line| line.is_empty()).count() as u64;
    let stands_after = |offset: &u64| {
        let rest = usize::try_from(*offset).ok().and_then(|offset| file.get(offset..));
        rest.is_some_and(|rest| rest.starts_with(&text))
    };
    let around = |near: &u64| [near.checked_sub(blank + 1), near.checked_sub(1), Some(*near)];
    near.iter().flat_map(around).flatten().find(stands_after)
}
