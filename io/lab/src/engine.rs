//! `alicorn engine`, on a loopback port that outlives its process.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cleanup::Cleanup;
use crate::daemon::Daemon;
use crate::link::Link;
use crate::port::Port;

pub struct EngineServer {
    daemon: Option<Daemon>,
    command: Command,
    port: Port,
    directory: PathBuf,
    _cleanup: Cleanup,
}

impl EngineServer {
    /// Starts `program`, and waits until it listens.
    pub fn start(program: &Path, flags: &[&str]) -> Result<Self> {
        let (cleanup, directory) = Cleanup::with_directory()?;
        let port = Port::reserve()?;
        let mut command = Command::new(program);
        command.args(["engine", "--http", "127.0.0.1:0", "--listen", &port.address.to_string()]);
        command.args(flags);
        let mut server = Self { daemon: None, command, port, directory, _cleanup: cleanup };
        server.restart()?;
        Ok(server)
    }

    /// Where it serves gRPC.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Opens a second way to it, which can be cut.
    pub fn link(&self) -> Result<Link> {
        Link::to(self.port.address)
    }

    pub fn daemon(&mut self) -> Result<&mut Daemon> {
        self.daemon.as_mut().context("the engine has been killed")
    }

    pub fn kill(&mut self) {
        self.daemon = None;
    }

    /// Starts it afresh, killing it first if it runs.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let daemon = Daemon::of(&mut self.command, self.directory.join("engine.log"))?;
        // It opens its HTTP port last.
        self.daemon.insert(daemon).url().map(drop)
    }
}
