//! `ALICORN_SEED` and `ALICORN_CASES` choose other histories than the usual ones.

#![cfg(test)]

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use alicorn_proptests::{Campaign, History, Situation, narrate, run, steady};

/// Set for the second process, which only says what its effects were.
const AS_TWIN: &str = "ALICORN_AS_TWIN";

/// Set by a campaign, which spends the twin's time on further histories.
const NO_TWIN: &str = "ALICORN_NO_TWIN";

/// Ends the process if the test fails first.
struct Twin(Child);

impl Drop for Twin {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// One test, since each history is checked for every property and the histories are what takes time.
#[test]
fn generated_histories_keep_every_property() {
    let campaign = Campaign::from_env().unwrap();
    if env::var_os(AS_TWIN).is_some() {
        return println!("digest {:016x}", campaign.digest());
    }
    let run = || campaign.run().unwrap_or_else(|counterexample| panic!("\n{counterexample}"));
    if env::var_os(NO_TWIN).is_some() {
        return println!("{}", run());
    }
    let mut twin = Command::new(env::current_exe().unwrap());
    twin.args(["--exact", "generated_histories_keep_every_property", "--nocapture"]);
    let mut twin = Twin(twin.env(AS_TWIN, "1").stdout(Stdio::piped()).spawn().unwrap());

    let summary = run();
    println!("{summary}");

    let mut theirs = String::new();
    twin.0.stdout.take().unwrap().read_to_string(&mut theirs).unwrap();
    let ours = format!("digest {:016x}", summary.stats.digest);
    assert!(
        theirs.contains(&ours),
        "Determinism is broken: we got {ours}, and another process said {theirs}"
    );

    // A few histories, as when one seed is replayed, cannot reach everything.
    if campaign.cases >= Campaign::default().cases {
        let missed = Situation::ALL.iter().filter(|it| !summary.stats.situations.contains_key(it));
        assert_eq!(Vec::from_iter(missed), [] as [&Situation; 0], "no history reached these");
    }
}

#[test]
fn under_steady_demand_preemption_ends() {
    let mut seeds_with_victims = 0;
    for seed in 0..2000 {
        let stats = steady::preemption_ends(seed).unwrap_or_else(|it| panic!("seed {seed}: {it}"));
        seeds_with_victims += usize::from(stats.situations.contains_key(&Situation::QueuePreempts));
    }
    assert!(seeds_with_victims > 200, "only {seeds_with_victims} seeds preempt anything");
}

#[test]
fn under_steady_demand_no_preemption_option_causes_a_cycle() {
    let victims = |seed| {
        steady::preemption_options_cause_no_cycle(seed)
            .unwrap_or_else(|it| panic!("seed {seed}: {it}"))
    };
    let seeds_with_victims = (0..500).filter(|seed| victims(*seed) > 0).count();
    assert!(seeds_with_victims > 250, "only {seeds_with_victims} seeds preempt anything");
}

#[test]
fn under_steady_demand_shares_converge() {
    for seed in 0..200 {
        steady::shares_converge(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
}

#[test]
fn regressions_stay_fixed() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let traces: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|it| it == "trace")).collect();
    assert!(!traces.is_empty());
    for path in traces {
        let trace = fs::read_to_string(&path).unwrap();
        let history = trace.parse().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        assert!(run(&history).is_ok(), "{}\n{}", narrate(&history), path.display());
    }
}

#[test]
fn a_history_is_what_its_trace_says() {
    for history in (0..100).map(History::from_seed) {
        assert_eq!(history.to_string().parse(), Ok(history));
    }
}

#[test]
fn a_trace_may_be_saved_by_any_editor() {
    let clean = "Setup(engine: Remote)\nCreatePod(0, [Cpu(2)])";
    let saved = "\u{feff}# Why.\r\nSetup(engine: Remote)\r\n\r\n  CreatePod(0,[Cpu(2)]) # Big.\r\n";
    assert_eq!(saved.parse::<History>().unwrap().to_string(), clean);
}

#[test]
fn a_damaged_trace_names_its_line() {
    let error = "Setup()\n\nCrash\nExplode".parse::<History>().unwrap_err().to_string();
    assert!(error.starts_with("line 4: ") && error.contains("Explode"), "{error}");
}

#[test]
fn any_bytes_make_a_history_that_runs() {
    for bytes in [&[][..], &[0], &[0; 300], &[0xff; 300], &[1, 2, 3].repeat(5_000)] {
        let history = History::from_bytes(bytes);
        assert!(run(&history).is_ok(), "{}", narrate(&history));
    }
}
