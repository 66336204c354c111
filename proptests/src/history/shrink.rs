//! Has `proptest` cut a failing history down, by leaving out moves, traits and parts of the set-up.

use proptest::prelude::*;
use proptest::test_runner::{Config, TestError, TestRunner};

use super::{History, Move, Setup};
use crate::run;

/// A history from which nothing more can be left out, and that breaks the same property. One that passes is not cut.
pub fn shrink(history: &History) -> History {
    let mut smallest = history.clone();
    let Err(original) = run(history) else { return smallest };
    let keeps_property = |candidate: History| {
        prop_assert!(!run(&candidate).is_err_and(|failure| failure.property == original.property));
        Ok(())
    };
    let config = Config {
        cases: 1,
        failure_persistence: None,
        max_shrink_iters: Config::default().max_shrink_iters.min(100_000),
        ..Config::default()
    };
    // Without one move, another that was needed may no longer be.
    loop {
        match TestRunner::new(config.clone()).run(&parts_of(&smallest), keeps_property) {
            Err(TestError::Fail(_, smaller)) if smaller != smallest => smallest = smaller,
            _ => return smallest,
        }
    }
}

/// Draws the whole history, and shrinks to its parts.
fn parts_of(History { setup, moves }: &History) -> impl Strategy<Value = History> + use<> {
    let setup = *setup;
    let setup = (kept(setup.engine), kept(setup.limits)).prop_map(move |(engine, limits)| Setup {
        engine: engine.unwrap_or_default(),
        limits: limits.flatten(),
        ..setup
    });
    let each = moves.iter().map(|step| match step.clone() {
        Move::CreatePod(slot, traits) => some_of(traits.into_iter().map(Just))
            .prop_map(move |it| Move::CreatePod(slot, it))
            .boxed(),
        Move::CreateNode(slot, traits) => some_of(traits.into_iter().map(Just))
            .prop_map(move |it| Move::CreateNode(slot, it))
            .boxed(),
        step => Just(step).boxed(),
    });
    // From the end, since the moves after the failure are the first that can go.
    (some_of(Vec::from_iter(each).into_iter().rev()), setup)
        .prop_map(|(moves, setup)| History { setup, moves: moves.into_iter().rev().collect() })
}

fn some_of<S: Strategy>(items: impl Iterator<Item = S>) -> impl Strategy<Value = Vec<S::Value>> {
    let items = Vec::from_iter(items.map(|item| (prop::bool::weighted(1.0), item)));
    items.prop_map(|items| {
        items.into_iter().filter(|(is_kept, _)| *is_kept).map(|(_, item)| item).collect()
    })
}

fn kept<T: Copy + std::fmt::Debug>(value: T) -> impl Strategy<Value = Option<T>> {
    prop::bool::weighted(1.0).prop_map(move |is_kept| is_kept.then_some(value))
}
