//! Finds the programs that the lab runs, installing them if need be.

use std::fs::{self, File};
use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

const KUBERNETES: &str = "1.34.3";
/// Programs that come alone: each with its package and version.
const TOOLS: [(&str, &str, &str); 4] = [
    ("grpcurl", "grpcurl", "1.9.3"),
    ("helm", "kubernetes-helm", "4.2.0"),
    ("openssl", "openssl", "3"),
    ("prometheus", "prometheus", "2.34.0"),
];

/// Packages that are installed together.
struct Bundle {
    directory: String,
    packages: Vec<String>,
    /// What a user would have to install by hand.
    contents: String,
}

impl Bundle {
    fn with(program: &str) -> Self {
        if let Some((_, package, version)) = TOOLS.into_iter().find(|tool| tool.0 == program) {
            return Self {
                directory: format!("{program}-{version}"),
                packages: vec![format!("{package}={version}")],
                contents: format!("{program} {version}"),
            };
        }
        let kubernetes = |part| format!("kubernetes-{part}={KUBERNETES}");
        Self {
            directory: format!("kubernetes-{KUBERNETES}"),
            packages: vec!["etcd".into(), kubernetes("server"), kubernetes("client")],
            contents: format!(
                "etcd (3.4 or later) and the kube-apiserver, kube-controller-manager, \
                 kube-scheduler and kubectl of Kubernetes {KUBERNETES}"
            ),
        }
    }
}

/// The path of `grpcurl`, `helm`, `etcd`, `kubectl` or another part of Kubernetes: on `PATH` if it is
/// there, or else in the user's cache, which the first caller fills from conda-forge.
pub fn find(program: &str) -> Result<PathBuf> {
    if let Ok(path) = which::which(program) {
        return Ok(path);
    }
    let cache = dirs::cache_dir().context("no cache directory: set HOME")?.join("alicorn-lab");
    let bundle = Bundle::with(program);
    let prefix = install_once(&cache, &bundle).with_context(|| {
        format!(
            "{program} is not on PATH and could not be installed. Either put micromamba or conda \
             on PATH, or put there {}",
            bundle.contents
        )
    })?;
    let path = prefix.join("bin").join(program);
    let cache = cache.display();
    ensure!(path.exists(), "{} is missing: remove {cache} and try again", path.display());
    Ok(path)
}

fn install_once(cache: &Path, bundle: &Bundle) -> Result<PathBuf> {
    let prefix = cache.join(&bundle.directory);
    let complete = prefix.join("complete");
    fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !complete.exists() {
        // Conda environments cannot be moved into place, so an interrupted one is started afresh.
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(&prefix, &bundle.packages)?;
        File::create(complete)?;
    }
    Ok(prefix)
}

fn install(prefix: &Path, packages: &[String]) -> Result<()> {
    let installer = which::which("micromamba").or_else(|_| which::which("conda"));
    let installer = installer.ok().context("neither micromamba nor conda is on PATH")?;
    // Not `eprintln!`, which a test run would swallow while seeming to hang.
    writeln!(stderr(), "Installing {} into {}", packages.join(" "), prefix.display())?;
    let mut command = Command::new(&installer);
    command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
    let output = command.arg("--prefix").arg(prefix).args(packages).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot start {}", installer.display()))?;
    let (status, log) = (output.status, String::from_utf8_lossy(&output.stderr));
    ensure!(status.success(), "{} ended with {status}:\n{log}", installer.display());
    Ok(())
}
