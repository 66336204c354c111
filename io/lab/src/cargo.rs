//! Running cargo on this workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

pub(crate) fn root() -> &'static Path {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    lab.ancestors().nth(2).unwrap_or(lab)
}

/// `cargo SUBCOMMAND --workspace`. Selecting every package keeps the dependencies' features the
/// same from one command to the next, so that they are built once.
pub(crate) fn workspace(subcommand: &str) -> Command {
    let mut command = command(subcommand);
    command.arg("--workspace");
    command
}

/// `cargo SUBCOMMAND`, in the workspace's root.
pub(crate) fn command(subcommand: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).arg(subcommand);
    // `cargo run` set these for us. Build scripts watch them, and would run again if they stayed.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Builds the `alicorn` program, and whatever else `flags` name, and returns its path.
pub(crate) fn build_alicorn(profile: &str, flags: &[&str]) -> Result<PathBuf> {
    build(workspace("build").args(["--profile", profile]).args(flags), &[])
}

/// Builds `alicorn` by `cargo build` or `cargo rustc`. Only the latter takes flags for the compiler.
pub(crate) fn build(command: &mut Command, flags: &[&str]) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }

    command.args(["--bin", "alicorn", "--message-format=json-render-diagnostics", "--"]);
    let output = command.args(flags).stderr(Stdio::inherit()).output();
    let output = output.context("cannot start cargo")?;
    ensure!(output.status.success(), "Alicorn did not build");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .map(|artifact| artifact.executable)
        .find(|program| program.ends_with("alicorn"))
        .context("cargo built no program")
}
