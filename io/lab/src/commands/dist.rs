//! `cargo lab dist`

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::fs;
use std::io::{Write, stdout};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cargo;

/// They keep their paths, so that the commands and links in the manual hold in the archive too.
const CONTENTS: [&str; 7] =
    ["LICENSE", "README.md", "docs", "io/Containerfile", "io/chart", "io/example.yaml", "io/proto"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The Cargo profile to build with
    #[arg(long, default_value = "release")]
    profile: String,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    // Only the last link differs, so no target needs installing and no dependency is built twice.
    let mut build = cargo::command("rustc");
    build.args(["--locked", "--package", "alicorn", "--profile", &options.profile]);
    let flags = ["-C", "target-feature=+crt-static", "-C", "strip=symbols"];
    let program = cargo::build(&mut build, &flags)?;

    let stage = tempfile::tempdir()?;
    fs::copy(&program, stage.path().join("alicorn"))?;
    fs::write(stage.path().join("DEPENDENCIES"), dependencies()?)?;
    let directory = program.ancestors().nth(2).context("no target directory")?.join("dist");
    fs::create_dir_all(&directory)?;
    let stem = format!("alicorn-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let name = format!("{stem}.tar.gz");
    let archive = directory.join(&name);

    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
    tar.args(["--mode=u=rwX,go=rX", &format!("--transform=s,^,{stem}/,"), "--file"]).arg(&archive);
    tar.arg("--directory").arg(stage.path()).args(["alicorn", "DEPENDENCIES"]);
    output(tar.arg("--directory").arg(cargo::root()).args(CONTENTS))?;
    let sum = output(Command::new("sha256sum").arg(&name).current_dir(&directory))?;
    fs::write(directory.join(format!("{name}.sha256")), sum)?;
    writeln!(stdout(), "{}", archive.display())?;
    Ok(ExitCode::SUCCESS)
}

/// What is linked into the program, and under which licence.
fn dependencies() -> Result<String> {
    let mut tree = cargo::command("tree");
    tree.args(["--locked", "--package=alicorn", "--edges=normal,no-proc-macro", "--prefix=none"]);
    let tree = output(tree.arg("--format={p}: {l}"))?;
    let crates = tree.lines().filter(|line| !line.starts_with("alicorn"));
    let crates = BTreeSet::from_iter(crates.map(|line| line.trim_end_matches(" (*)")));
    let others = ["Rust's standard library: MIT OR Apache-2.0", "GNU C Library: LGPL-2.1-or-later"];
    Ok(others.into_iter().chain(crates).map(|line| format!("{line}\n")).collect())
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {name}"))?;
    ensure!(output.status.success(), "{name} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
