//! The Helm chart, from which the lab takes Alicorn's accounts and rights.

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::daemon::NAMESPACE;
use crate::{objects, programs};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../chart");

/// Runs `helm ARGUMENTS CHART` for Alicorn's namespace, and returns what it prints. It reaches no
/// cluster unless the arguments name a kubeconfig.
pub fn helm(arguments: &[&str]) -> Result<String> {
    helm_with_chart(arguments, Some(CHART.as_ref()))
}

/// The same with another chart, or with none, as for `helm rollback`.
pub fn helm_with_chart(arguments: &[&str], chart: Option<&Path>) -> Result<String> {
    let home = tempfile::tempdir()?;
    let mut command = Command::new(programs::find("helm")?);
    command.env_clear().env("HOME", home.path());
    command.args(arguments).args(chart).args(["--namespace", NAMESPACE]);
    let output = command.output().context("cannot start helm")?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "helm {} failed:\n{stdout}{stderr}", arguments.join(" "));
    Ok(stdout.into())
}

pub(crate) fn rights() -> Result<&'static [Value]> {
    static RIGHTS: OnceLock<Vec<Value>> = OnceLock::new();
    if let Some(rights) = RIGHTS.get() {
        return Ok(rights);
    }
    let rights = objects::from_yaml(&helm(&["template", "--show-only=templates/rbac.yaml"])?)?;
    Ok(RIGHTS.get_or_init(|| rights))
}
