//! `cargo lab install`

use std::env;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use alicorn_lab::{
    Container, Daemon, Lab, PATIENCE, Pod, User, find_program, objects, output_of, wait_for,
    write_image,
};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{dist, image};
use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    dist: dist::Options,
    /// The repository to install from [default: this checkout's last commit, by a file:// URL]
    #[arg(long, value_name = "URL")]
    git: Option<String>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let out = &mut stdout();
    let built = dist::static_program(&options.dist)?;
    let archive = dist::write_archive(&built)?;
    let image = dist::destination(&built, image::EXTENSION)?;
    write_image(&built, &image)?;

    // From here on, no relative path leads into the checkout.
    let outside = tempfile::tempdir()?;
    env::set_current_dir(&outside)?;
    let unpacked = unpack(&archive, outside.path())?;
    let url = options.git.clone().unwrap_or_else(|| format!("file://{}", cargo::root().display()));
    let target = dist::target_directory(&built)?;
    let installed = install_from_git(&url, &options.dist.profile, target, outside.path())?;

    let lab = Lab::start()?;
    lab.api().create(&objects::node("node-1", "4", "8Gi"))?;
    let kubeconfig = lab.kubeconfig(User::Scheduler, &lab.url())?;
    for (name, program) in [("archive", unpacked.join("alicorn")), ("git", installed)] {
        let mut alicorn = Daemon::spawn(&lab, &program, &kubeconfig, &[])?;
        alicorn.wait_until_ready()?;
        let node = bound_pod(&lab, name).with_context(|| alicorn.log())?;
        writeln!(out, "{name}: {} bound a pod to {node}", program.display())?;
    }
    let mut container = Container::start(&lab, &image, &render(&unpacked)?, &[])?;
    container.wait_until_ready()?;
    let node = bound_pod(&lab, "image").with_context(|| container.log())?;
    writeln!(
        out,
        "image: {}, run as the archive's chart says, bound a pod to {node}",
        image.display()
    )?;
    Ok(ExitCode::SUCCESS)
}

fn unpack(archive: &Path, directory: &Path) -> Result<PathBuf> {
    let mut check = Command::new("sha256sum");
    check.arg("--check").arg(archive.with_added_extension("sha256"));
    output_of(check.current_dir(archive.with_file_name("")))?;
    output_of(
        Command::new("tar").arg("--extract").arg("--file").arg(archive).current_dir(directory),
    )?;
    Ok(directory.join(dist::stem()))
}

/// Sharing `target` saves building the dependencies again. Alicorn's own crates come from the repository.
fn install_from_git(url: &str, profile: &str, target: &Path, root: &Path) -> Result<PathBuf> {
    let mut install = cargo::command("install");
    install.args(["--locked", "--git", url, "alicorn", "--profile", profile]).current_dir(root);
    install.arg("--root").arg(root).arg("--target-dir").arg(target);
    ensure!(install.status().context("cannot start cargo")?.success(), "cannot install from {url}");
    Ok(root.join("bin/alicorn"))
}

fn render(unpacked: &Path) -> Result<Vec<Value>> {
    let mut helm = Command::new(find_program("helm")?);
    helm.env_clear().env("HOME", unpacked).current_dir(unpacked);
    objects::from_yaml(&output_of(helm.args(["template", "io/chart", "--namespace=yunikorn"]))?)
}

/// Creates a pod, and returns its node once it has one.
fn bound_pod(lab: &Lab, name: &str) -> Result<String> {
    let container =
        json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}});
    let spec = json!({"schedulerName": "yunikorn", "containers": [container]});
    let pods = "/api/v1/namespaces/default/pods";
    lab.api().post(pods, &json!({"metadata": {"name": name}, "spec": spec}))?;
    wait_for("the pod to be bound", PATIENCE, || {
        Ok(lab.api().get::<Pod>(&format!("{pods}/{name}"))?.node().map(str::to_owned))
    })
}
