//! `cargo lab fuzz`

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::cargo;

const TARGETS: [&str; 4] = ["manifest", "text", "transitions", "history"];
/// Builds, logs and the growing corpora, from which the next campaign goes on.
const SCRATCH: &str = "target/fuzz";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How long to run each target
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    minutes: u16,
    /// Run this target alone
    #[arg(value_parser = TARGETS)]
    target: Option<String>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    std::env::set_current_dir(cargo::root())?;
    install_cargo_fuzz()?;
    let mut code = ExitCode::SUCCESS;
    for target in options.target.as_deref().map_or(TARGETS.into(), |target| vec![target]) {
        let built = cargo_fuzz("build", target).status()?.success();
        ensure!(built, "the target `{target}` did not build; libFuzzer needs a C++ compiler");
        if let Some(input) = fuzz(target, options.minutes)? {
            let regression = keep(target, &input)?;
            println!("{target}: kept as {}", regression.display());
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}

fn install_cargo_fuzz() -> Result<()> {
    let version = cargo::command("fuzz").arg("--version").output().context("cannot start cargo")?;
    if !version.status.success() {
        let status = cargo::command("install").args(["cargo-fuzz@0.13.2", "--locked"]).status()?;
        ensure!(status.success(), "cargo-fuzz could not be installed");
    }
    Ok(())
}

fn cargo_fuzz(subcommand: &str, target: &str) -> Command {
    let mut command = cargo::command("fuzz");
    command.args([subcommand, target, "--features=libfuzzer", "--target-dir", SCRATCH]);
    // Sanitizers need a nightly compiler, and Alicorn has no unsafe code for them to watch.
    command.arg("--sanitizer=none").arg("--codegen-units=16");
    command
}

/// Returns the input that failed, if one did.
fn fuzz(target: &str, minutes: u16) -> Result<Option<PathBuf>> {
    let (corpus, log) = (format!("{SCRATCH}/corpus/{target}"), format!("{SCRATCH}/{target}.log"));
    fs::create_dir_all(&corpus).with_context(|| format!("cannot create {corpus}"))?;
    println!("{target}: fuzzing for {minutes} min; libFuzzer writes to {log}");

    let mut command = cargo_fuzz("run", target);
    // libFuzzer reads both corpora, and adds to the first.
    command.args([corpus, format!("fuzz/corpus/{target}")]);
    command.args(["--", "-print_final_stats=1", "-timeout=30"]);
    command.arg(format!("-max_total_time={}", 60 * u32::from(minutes)));
    let dictionary = format!("fuzz/dictionaries/{target}.dict");
    command.args(Path::new(&dictionary).exists().then(|| format!("-dict={dictionary}")));
    let status = command.stderr(File::create(&log)?).status()?;

    let report = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let after = |label| report.lines().find_map(|line| Some(line.split_once(label)?.1.trim()));
    match (status.success(), after("number_of_executed_units:"), after("Test unit written to")) {
        (true, Some(runs), _) => {
            println!("{target}: {runs} runs, and nothing failed");
            Ok(None)
        }
        (false, Some(runs), Some(input)) => {
            println!("{target}: FAILED after {runs} runs; {log} says how");
            Ok(Some(input.into()))
        }
        _ => bail!("libFuzzer ended with {status} and no verdict; see {log}"),
    }
}

/// Makes a regression of a failing input, and returns its path.
fn keep(target: &str, input: &Path) -> Result<PathBuf> {
    let name = input.file_name().context("libFuzzer named no file")?.to_string_lossy();
    // A history that hangs or fills the memory would do so again while it was being shrunk.
    let (path, contents) = if target == "history" && name.starts_with("crash-") {
        (format!("proptests/regressions/{name:.14}.trace"), shrink(input)?)
    } else {
        (format!("fuzz/corpus/{target}/{name}"), fs::read(input)?)
    };
    fs::write(&path, contents).with_context(|| format!("cannot write {path}"))?;
    Ok(path.into())
}

fn shrink(input: &Path) -> Result<Vec<u8>> {
    let mut run = cargo::command("run");
    run.args(["--quiet", "--profile=test", "--package=alicorn-fuzz", "--example=shrink"]);
    let output = run.stdin(File::open(input)?).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{} could not be shrunk", input.display());
    Ok(output.stdout)
}
