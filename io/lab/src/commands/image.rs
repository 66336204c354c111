//! `cargo lab image`

use std::io::{Write, stdout};
use std::process::ExitCode;

use alicorn_lab::write_image;
use anyhow::Result;

use super::dist::{self, Options};

pub(super) const EXTENSION: &str = "oci.tar";

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let program = dist::static_program(options)?;
    let archive = dist::destination(&program, EXTENSION)?;
    let digest = write_image(&program, &archive)?;
    writeln!(stdout(), "{}\n{digest}", archive.display())?;
    Ok(ExitCode::SUCCESS)
}
