//! `cargo lab mutants`
//!
//! Each file in `proptests/mutants` describes a fault that a real scheduler has had, and the edits that give it to ours.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::cargo;

const TEST: &str = "generated_histories_keep_every_property";
/// All that cargo needs to load the workspace.
const SOURCES: [&str; 6] = ["Cargo.toml", "Cargo.lock", "core", "fuzz", "io", "proptests"];
/// Most mutants are caught by the first few histories, and optimising one takes minutes.
const UNOPTIMISED: [&str; 2] = [
    "--config=profile.test.package.alicorn-core.opt-level=0",
    "--config=profile.test.package.alicorn-proptests.opt-level=0",
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Try only the mutants whose file in proptests/mutants has a name that starts with this
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mutant {
    fault: String,
    edits: Vec<Edit>,
    #[serde(default)]
    caught_in: Histories,
}

/// A test program of `alicorn-proptests`.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
enum Histories {
    #[default]
    World,
    Contention,
    Devices,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    file: PathBuf,
    /// Occurs exactly once in the file.
    find: String,
    replace: String,
}

enum Verdict {
    Passed,
    Broke { property: String, seed: String },
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let mut mutants = load()?;
    if let Some(name) = &options.name {
        let known = Vec::from_iter(mutants.keys().cloned()).join(", ");
        mutants.retain(|candidate, _| candidate.starts_with(name));
        ensure!(!mutants.is_empty(), "there is no mutant {name:?}; there are {known}");
    }
    let scratch = cargo::root().join("target/mutants");
    fs::create_dir_all(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
    let lock = File::create(scratch.join("lock"))?;
    lock.lock()?;

    println!("Each run's log, with its history, goes to {}", scratch.display());
    println!("The histories must pass as the source is, or a failure would prove nothing ...");
    for histories in BTreeSet::from_iter(mutants.values().map(|it| it.caught_in)) {
        if let Verdict::Broke { property, seed } = test(&scratch, "unchanged", &[], histories)? {
            bail!("with no fault put in, seed {seed} breaks {property}");
        }
    }
    let mut caught = 0;
    for (name, Mutant { fault, edits, caught_in }) in &mutants {
        let start = Instant::now();
        let outcome = match test(&scratch, name, edits, *caught_in) {
            Ok(Verdict::Broke { property, seed }) => {
                caught += 1;
                format!("caught by {property} at seed {seed}")
            }
            Ok(Verdict::Passed) => format!("SURVIVED. {fault}"),
            Err(error) => format!("NO VERDICT: {error:#}"),
        };
        println!("{name:<34} {:>4} s  {outcome}", start.elapsed().as_secs());
    }
    println!("{caught} of {} caught", mutants.len());
    Ok(if caught == mutants.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn load() -> Result<BTreeMap<String, Mutant>> {
    let mut mutants = BTreeMap::new();
    for entry in fs::read_dir(cargo::root().join("proptests/mutants"))? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|it| it.to_str()?.strip_suffix(".yaml")) {
            let mutant = serde_saphyr::from_str(&fs::read_to_string(&path)?);
            mutants.insert(name.into(), mutant.with_context(|| path.display().to_string())?);
        }
    }
    Ok(mutants)
}

/// The new text of each file that the edits touch.
fn apply(edits: &[Edit]) -> Result<BTreeMap<&Path, String>> {
    let mut files = BTreeMap::new();
    for Edit { file, find, replace } in edits {
        let name = file.display();
        ensure!(file.is_relative(), "{name} is not a path within the workspace");
        let text = match files.remove(file.as_path()) {
            Some(text) => text,
            None => fs::read_to_string(cargo::root().join(file)).context(name.to_string())?,
        };
        let count = text.matches(find).count();
        ensure!(count == 1, "it no longer applies: {name} has `{find}` {count} times");
        files.insert(file.as_path(), text.replace(find, replace));
    }
    Ok(files)
}

/// Runs the generated histories, and no other test, on an edited copy of the source.
fn test(scratch: &Path, name: &str, edits: &[Edit], histories: Histories) -> Result<Verdict> {
    let source = scratch.join("source");
    if source.exists() {
        fs::remove_dir_all(&source)?;
    }
    fs::create_dir(&source)?;
    SOURCES.iter().try_for_each(|part| copy(&cargo::root().join(part), &source.join(part)))?;
    apply(edits)?.into_iter().try_for_each(|(file, text)| fs::write(source.join(file), text))?;

    let path = scratch.join(format!("{name}.log"));
    let log = File::create(&path)?;
    let program = match histories {
        Histories::World => "--test=world",
        Histories::Contention => "--test=contention",
        Histories::Devices => "--test=devices",
    };
    cargo::command("test")
        .current_dir(&source)
        .args(["--package=alicorn-proptests", program, "--target-dir=../build"])
        .args(if edits.is_empty() { &[][..] } else { &UNOPTIMISED })
        .args(["--", "--exact", TEST])
        // The seeds and their number are those of CI.
        .env_remove("ALICORN_SEED")
        .env_remove("ALICORN_CASES")
        // Shrinking can take ten times as long as finding.
        .env("PROPTEST_MAX_SHRINK_ITERS", "0")
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()
        .context("cannot start cargo")?;
    verdict(&fs::read_to_string(&path)?).with_context(|| path.display().to_string())
}

/// Writes each file anew, so that cargo sees a change by its time even where an edit was undone.
fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        return Ok(fs::write(to, fs::read(from)?)?);
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if name != "target" {
            copy(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

fn verdict(log: &str) -> Result<Verdict> {
    ensure!(log.contains("running 1 test"), "it does not compile, or has no test {TEST}");
    if log.contains("test result: ok. 1 passed") {
        return Ok(Verdict::Passed);
    }
    let counterexample = || {
        let (seed, rest) = log.split_once("ALICORN_SEED=")?.1.split_once('.')?;
        let (property, _) = rest.lines().find_map(|line| line.split_once(" is broken: "))?;
        Some(Verdict::Broke { property: property.into(), seed: seed.into() })
    };
    counterexample().context("the test failed, but no history broke a property")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mutant_still_applies() {
        let mutants = load().unwrap();
        assert!(mutants.len() >= 8);
        for (name, mutant) in mutants {
            let files = apply(&mutant.edits).unwrap_or_else(|error| panic!("{name}: {error:#}"));
            assert!(!files.is_empty(), "{name} changes nothing");
        }
    }

    #[test]
    fn only_a_broken_property_counts_as_a_catch() {
        assert!(verdict("error: could not compile `alicorn-core`").is_err());
        assert!(verdict("running 0 tests\ntest result: ok. 0 passed").is_err());
        assert!(verdict("running 1 test\nno history reached these\ntest result: FAILED").is_err());
        let log = "running 1 test\n# From ALICORN_SEED=17.\nCrash\n\nBounded is broken: a leak";
        let Ok(Verdict::Broke { property, seed }) = verdict(log) else { panic!("not caught") };
        assert_eq!((property.as_str(), seed.as_str()), ("Bounded", "17"));
    }
}
