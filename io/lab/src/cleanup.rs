//! Clean-up that happens however this process ends.
//!
//! It is done by a shell that blocks on a pipe from us, and runs a script when the pipe closes. The
//! kernel closes it on any exit, so Ctrl-C, SIGTERM and even SIGKILL need no signal handler.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Runs its script when dropped, or when this process dies.
pub(crate) struct Cleanup(Child);

impl Cleanup {
    pub(crate) fn killing(pid: u32) -> Result<Self> {
        Self::spawn(r#"kill -KILL "$1""#, pid.to_string())
    }

    /// Makes a directory that only we can read, and that the clean-up removes.
    pub(crate) fn with_directory() -> Result<(Self, PathBuf)> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("alicorn-lab-").permissions(Permissions::from_mode(0o700));
        let directory = builder.tempdir()?.keep();
        // A server that is being killed at the same moment may still create a file.
        Ok((Self::spawn(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, &directory)?, directory))
    }

    fn spawn(script: &str, subject: impl AsRef<OsStr>) -> Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "alicorn-lab-janitor"]).arg(subject);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // Out of reach of a signal sent to our whole group, as Ctrl-C is.
        shell.process_group(0).spawn().map(Self).context("cannot start sh")
    }

    /// The script will not run.
    pub(crate) fn cancel(&mut self) {
        let _ = self.0.kill();
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}
