//! A child process that logs to a file and never outlives us.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::cleanup::Cleanup;
use crate::wait::{PATIENCE, wait_for};

/// Runs a program to its end, and returns what it prints. If it fails, the error holds its complaints.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot start {name}"))?;
    let (status, log) = (output.status, String::from_utf8_lossy(&output.stderr));
    ensure!(status.success(), "{name} ended with {status}:\n{log}");
    Ok(String::from_utf8(output.stdout)?)
}

/// Killed when dropped.
pub(crate) struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    cleanup: Cleanup,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command, log: PathBuf) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let file = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let cleanup = Cleanup::killing(child.id()).inspect_err(|_| drop(child.kill()))?;
        Ok(Self { name, child, log, cleanup })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) fn log_tail(&self) -> String {
        let log = self.log();
        let skipped = log.lines().count().saturating_sub(30);
        log.lines().skip(skipped).collect::<Vec<_>>().join("\n")
    }

    /// Waits for `probe` to yield a value, and fails with the end of the log if the process exits.
    pub(crate) fn wait_for<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&Self) -> Option<T>,
    ) -> Result<T> {
        wait_for(what, PATIENCE, || {
            let exit = self.exit_status()?;
            match (probe(self), exit) {
                (None, Some(status)) => bail!("it ended with {status} before {what}"),
                (value, _) => Ok(value),
            }
        })
        .with_context(|| format!("{} failed; its log ends:\n{}", self.name, self.log_tail()))
    }

    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        if let Some(status) = self.exit_status()? {
            bail!("{} had already ended with {status}", self.name);
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub(crate) fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // From now on the process id may belong to a stranger.
            self.cleanup.cancel();
        }
        Ok(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.cleanup.cancel();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_early_exit_is_reported_with_the_log() {
        let directory = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", "echo no such flag >&2; exit 2"]);
        let mut process = Process::spawn(&mut command, directory.path().join("log")).unwrap();

        let error = process.wait_for("being ready", |_| None::<()>).unwrap_err();

        let message = format!("{error:#}");
        assert!(
            message.contains("no such flag") && message.contains("exit status: 2"),
            "{message}"
        );
    }
}
