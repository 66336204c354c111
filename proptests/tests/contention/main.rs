//! Who runs, who waits and who is evicted in a full cluster, held against an oracle that tries everything.
//!
//! `ALICORN_SEED` and `ALICORN_CASES` choose other histories than the usual ones.

#![cfg(test)]

mod history;
mod judge;
mod manifests;
mod oracle;
mod throttle;
mod world;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use alicorn_proptests::Campaign;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use world::{Onlookers, World};

/// With the log.
fn play(mut world: World, history: &history::History) -> (String, judge::Verdict) {
    let verdict = world.play(history);
    (world.log.join("\n"), verdict)
}

#[test]
fn regressions_stay_fixed() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths =
        Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|it| it == "ron")));
    assert!(!paths.is_empty());
    paths.retain(|path| {
        let (log, verdict) =
            play(World::default(), &ron::from_str(&fs::read_to_string(path).unwrap()).unwrap());
        verdict.inspect_err(|failure| println!("{log}\n{}: {failure}\n", path.display())).is_err()
    });
    assert!(paths.is_empty(), "these fail: {paths:#?}");
}

#[test]
fn generated_histories_keep_every_property() {
    let cases = Campaign::from_env().unwrap().cases;
    let counts = generate(cases, World::default);
    if cases >= Campaign::default().cases {
        assert!(counts.values().all(|count| *count >= 20), "too few histories reach some case");
    }
}

#[test]
fn a_shadow_and_a_recorder_follow_generated_histories() {
    let counts = generate((Campaign::from_env().unwrap().cases / 30).max(50), || {
        let mut world = World::default();
        world.onlookers = Some(Onlookers::new());
        world
    });
    assert!(counts["a shadow finds a pod that could start"] > 0);
}

/// Returns how often each case has come up.
fn generate(cases: u64, new_world: fn() -> World) -> BTreeMap<&'static str, usize> {
    let first_seed = Campaign::from_env().unwrap().first_seed;
    let config = Config {
        cases: cases as u32,
        rng_seed: RngSeed::Fixed(first_seed),
        failure_persistence: None,
        max_shrink_iters: Config::default().max_shrink_iters.min(1500),
        ..Config::default()
    };
    let (counts, steps) = (RefCell::new(BTreeMap::<_, usize>::new()), Cell::new(0));
    let outcome = TestRunner::new(config).run(&history::history(), |history| {
        let mut world = new_world();
        world.play(&history).map_err(TestCaseError::fail)?;
        steps.set(steps.get() + world.steps);
        let reached = world.reached.into_iter();
        reached.for_each(|(case, count)| *counts.borrow_mut().entry(case).or_default() += count);
        Ok(())
    });
    if let Err(TestError::Fail(failure, history)) = outcome {
        let (log, history) = (play(new_world(), &history).0, ron::to_string(&history).unwrap());
        let advice = "To keep this history, save it in proptests/regressions as a .ron file";
        panic!(
            "\n{log}\n\n# {advice}.\n# It was shrunk from ALICORN_SEED={first_seed}.\n{history}\n\n{failure}"
        );
    }
    outcome.unwrap();
    println!("{cases} histories: {} steps\n{:#?}", steps.get(), counts.borrow());
    counts.take()
}
