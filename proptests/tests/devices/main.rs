//! ResourceClaims in a cluster with lagging watches, failing writes, a claim controller and a rival allocator.
//!
//! `ALICORN_SEED` and `ALICORN_CASES` choose other histories than the usual ones.

#![cfg(test)]

mod api;
mod examples;
mod history;
mod judge;
mod manifests;
mod oracle;
mod world;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use alicorn_proptests::Campaign;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use world::World;

#[test]
fn generated_histories_keep_every_property() {
    let Campaign { first_seed, cases, .. } = Campaign::from_env().unwrap();
    let config = Config {
        cases: cases as u32,
        rng_seed: RngSeed::Fixed(first_seed),
        failure_persistence: None,
        max_shrink_iters: Config::default().max_shrink_iters.min(1500),
        ..Config::default()
    };
    let (counts, steps) = (RefCell::new(BTreeMap::<_, usize>::new()), Cell::new(0));
    let outcome = TestRunner::new(config).run(&history::history(), |history| {
        let mut world = World::new(&history);
        world.play(&history.moves).map_err(TestCaseError::fail)?;
        steps.set(steps.get() + world.steps);
        let reached = world.reached.into_iter();
        reached.for_each(|(case, count)| *counts.borrow_mut().entry(case).or_default() += count);
        Ok(())
    });
    if let Err(TestError::Fail(failure, history)) = outcome {
        let mut world = World::new(&history);
        let (_, history) = (world.play(&history.moves), ron::to_string(&history).unwrap());
        panic!(
            "\n{}\n\n# It was shrunk from ALICORN_SEED={first_seed}.\n{history}\n\n{failure}",
            world.log.join("\n")
        );
    }
    outcome.unwrap();
    println!("{cases} histories: {} steps\n{:#?}", steps.get(), counts.borrow());
    if cases >= Campaign::default().cases {
        assert!(
            counts.borrow().values().all(|count| *count >= 20),
            "too few histories reach some case"
        );
    }
}
