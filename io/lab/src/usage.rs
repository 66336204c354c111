//! What a process has cost so far.

use std::time::Duration;

use anyhow::{Context, Result};

#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Usage {
    /// In user and kernel mode, on all threads.
    pub processor: Duration,
    pub resident_mib: f64,
    pub peak_mib: f64,
}

impl Usage {
    pub fn of(process_id: u32) -> Result<Self> {
        let process = procfs::process::Process::new(process_id.try_into()?)?;
        let (stat, status) = (process.stat()?, process.status()?);
        let mib = |kib: Option<u64>| kib.map(|kib| kib as f64 / 1024.0).context("it has ended");
        Ok(Self {
            processor: Duration::from_secs(stat.utime + stat.stime)
                / u32::try_from(procfs::ticks_per_second())?,
            resident_mib: mib(status.vmrss)?,
            peak_mib: mib(status.vmhwm)?,
        })
    }
}
