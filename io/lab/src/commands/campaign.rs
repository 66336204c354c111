//! `cargo lab campaign`
//!
//! It runs the generated histories of each world in batches, and notes after each how far it has come.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::cargo;

const TEST: &str = "generated_histories_keep_every_property";
/// What the histories depend on. Steps on other code say nothing about this.
const SOURCES: [&str; 4] = ["Cargo.lock", "core/src", "proptests/src", "proptests/tests"];
/// Seeds. A batch takes less than a minute.
const BATCH: u64 = 2000;
/// With the histories that each has in a batch. A step on a full cluster costs five times as much.
const WORLDS: [(&str, u64); 3] =
    [("world", BATCH), ("contention", BATCH / 4), ("devices", BATCH / 10)];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Stop once this many steps have passed, those of earlier runs on the same source included
    #[arg(long, default_value_t = 100_000_000)]
    steps: u64,
    /// The first seed. The default leaves out the seeds that `cargo test` runs
    #[arg(long, default_value_t = 1_000_000)]
    seed: u64,
    /// Which worlds to run
    #[arg(long, value_delimiter = ',', default_values = WORLDS.map(|(name, _)| name), value_parser = WORLDS.map(|(name, _)| name))]
    worlds: Vec<String>,
    /// The cargo profile. `test` runs more slowly, but needs no build of its own
    #[arg(long, default_value = "release")]
    profile: String,
}

#[derive(Default, Deserialize, Serialize)]
struct Progress {
    batches: u64,
    steps: u64,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let mut source = DefaultHasher::new();
    options.worlds.hash(&mut source);
    SOURCES.iter().try_for_each(|part| hash(&cargo::root().join(part), &mut source))?;
    let folder = cargo::root().join("target/campaign");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let path = folder.join(format!("{:016x}-{}.json", source.finish(), options.seed));
    let mut progress = read(&path).with_context(|| format!("cannot read {}", path.display()))?;

    let cores = thread::available_parallelism()?.get() as u64;
    while progress.steps < options.steps {
        let seed = |batch: u64| options.seed.wrapping_add((progress.batches + batch) * BATCH);
        println!(
            "{} of {} steps have passed; on from seed {}",
            progress.steps,
            options.steps,
            seed(0)
        );
        let round = thread::scope(|scope| {
            let threads = Vec::from_iter(
                (0..cores).map(seed).map(|seed| scope.spawn(move || batch(seed, options))),
            );
            let results =
                threads.into_iter().map(|it| it.join().map_err(|_| anyhow!("a batch panicked"))?);
            results.sum::<Result<u64>>()
        });
        progress.steps += round?;
        progress.batches += cores;
        // An interruption must not leave half a file.
        let new = path.with_extension("new");
        fs::write(&new, serde_json::to_vec(&progress)?).and_then(|()| fs::rename(&new, &path))?;
    }
    println!("{} steps in {} batches, and nothing failed", progress.steps, progress.batches);
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path) -> Result<Progress> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Progress::default()),
        bytes => Ok(serde_json::from_slice(&bytes?)?),
    }
}

/// How many steps passed.
fn batch(seed: u64, options: &Options) -> Result<u64> {
    let worlds = WORLDS.into_iter().filter(|(name, _)| options.worlds.iter().any(|it| it == name));
    worlds.map(|(world, cases)| histories(world, seed, cases, &options.profile)).sum()
}

fn histories(world: &str, seed: u64, cases: u64, profile: &str) -> Result<u64> {
    let output = cargo::workspace("test")
        .args([
            "--quiet",
            "--profile",
            profile,
            "--test",
            world,
            "--",
            "--exact",
            TEST,
            "--nocapture",
        ])
        .env("ALICORN_SEED", seed.to_string())
        .env("ALICORN_CASES", cases.to_string())
        .env("ALICORN_NO_TWIN", "1")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    let report = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success(),
        "`{world}` failed with ALICORN_SEED={seed} ALICORN_CASES={cases}\n{report}"
    );
    let steps =
        report.split_once(" steps").and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
    steps.with_context(|| format!("`{world}` did not say how many steps it ran"))
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash(entry, hasher))
}
