//! `cargo lab dist`

use std::env::consts::{ARCH, OS};
use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use alicorn_lab::{license_files, output_of};
use anyhow::{Context, Result};

use crate::cargo;

/// They keep their paths, so that the commands and links in the manual hold in the archive too.
const CONTENTS: [&str; 6] =
    ["README.md", "docs", "io/Containerfile", "io/chart", "io/example.yaml", "io/proto"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The Cargo profile to build with
    #[arg(long, default_value = "release")]
    pub profile: String,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    writeln!(stdout(), "{}", write_archive(&static_program(options)?)?.display())?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn static_program(options: &Options) -> Result<PathBuf> {
    // Only the last crate differs, so no target needs installing and no dependency is built twice.
    let mut build = cargo::command("rustc");
    build.args(["--locked", "--package", "alicorn", "--profile", &options.profile]);
    // Messages of panics name generated files, and would otherwise say where the checkout is.
    let remap = format!("--remap-path-prefix={}=", cargo::root().display());
    cargo::build(&mut build, &["-C", "target-feature=+crt-static", "-C", "strip=symbols", &remap])
}

pub(super) fn target_directory(program: &Path) -> Result<&Path> {
    program.ancestors().nth(2).context("no target directory")
}

/// The name of this release, without an extension.
pub(super) fn stem() -> String {
    format!("alicorn-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"))
}

/// Where to write the file of this release that has this extension.
pub(super) fn destination(program: &Path, extension: &str) -> Result<PathBuf> {
    let directory = target_directory(program)?.join("dist");
    fs::create_dir_all(&directory)?;
    Ok(directory.join(format!("{}.{extension}", stem())))
}

pub(super) fn write_archive(program: &Path) -> Result<PathBuf> {
    let stage = tempfile::tempdir()?;
    fs::copy(program, stage.path().join("alicorn"))?;
    for (name, text) in license_files()? {
        let path = stage.path().join(name);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text)?;
    }
    let archive = destination(program, "tar.gz")?;
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
    tar.args(["--mtime=@0", "--mode=u=rwX,go=rX", &format!("--transform=s,^,{}/,", stem())]);
    tar.arg("--file").arg(&archive).arg("--directory").arg(stage.path());
    tar.args(["alicorn", "DEPENDENCIES", "LICENSE", "third-party"]);
    output_of(tar.arg("--directory").arg(cargo::root()).args(CONTENTS))?;

    let mut sum = Command::new("sha256sum");
    sum.args(archive.file_name()).current_dir(archive.with_file_name(""));
    fs::write(archive.with_added_extension("sha256"), output_of(&mut sum)?)?;
    Ok(archive)
}
