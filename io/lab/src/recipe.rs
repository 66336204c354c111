//! The examples of the manual, so that tests run what users read.

use anyhow::{Context, Result};

const WORKLOADS: &str = include_str!("../../../docs/workloads.md");

/// The first block of code under this heading of workloads.md.
pub fn recipe(heading: &str) -> Result<&'static str> {
    let block = || {
        let (_, section) = WORKLOADS.split_once(&format!("# {heading}\n"))?;
        let (_language, code) = section.split("```").nth(1)?.split_once('\n')?;
        Some(code)
    };
    block().with_context(|| format!("workloads.md has no example under {heading:?}"))
}
