//! Cuts a failing history down by deleting parts of it.

use super::{EngineMode, History, Move, Setup};
use crate::run;

/// A history from which nothing more can be deleted, and that breaks the same property. One that passes is not cut.
pub fn shrink(history: &History) -> History {
    let mut smallest = history.clone();
    let Err(original) = run(history) else { return smallest };
    let fails = |candidate: &History| {
        run(candidate).is_err_and(|failure| failure.property == original.property)
    };
    loop {
        let before = smallest.clone();
        delete_moves(&mut smallest, fails);
        while let Some(simpler) = simplifications(&smallest).into_iter().find(fails) {
            smallest = simpler;
        }
        if smallest == before {
            return smallest;
        }
    }
}

/// Tries to delete runs of moves, long ones first.
fn delete_moves(history: &mut History, fails: impl Fn(&History) -> bool) {
    let mut length = history.moves.len();
    while length > 0 {
        let mut end = history.moves.len();
        while end > 0 {
            let start = end.saturating_sub(length);
            let mut candidate = history.clone();
            candidate.moves.drain(start..end);
            if fails(&candidate) {
                *history = candidate;
            }
            end = start;
        }
        length /= 2;
    }
}

/// Each history that has a plainer set-up, or one trait fewer.
fn simplifications(history: &History) -> Vec<History> {
    let setup = history.setup;
    let setups = [Setup { limits: None, ..setup }, Setup { engine: EngineMode::BuiltIn, ..setup }];
    let mut all: Vec<_> = (setups.into_iter().filter(|plainer| *plainer != setup))
        .map(|setup| History { setup, moves: history.moves.clone() })
        .collect();
    for (index, step) in history.moves.iter().enumerate() {
        let plainer: Vec<_> = match step {
            Move::CreatePod(slot, traits) => {
                without_one(traits).map(|traits| Move::CreatePod(*slot, traits)).collect()
            }
            Move::CreateNode(slot, traits) => {
                without_one(traits).map(|traits| Move::CreateNode(*slot, traits)).collect()
            }
            _ => continue,
        };
        all.extend(plainer.into_iter().map(|step| {
            let mut candidate = history.clone();
            candidate.moves.splice(index..=index, [step]);
            candidate
        }));
    }
    all
}

fn without_one<T: Clone>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    (0..items.len()).map(|index| {
        let mut rest = items.to_vec();
        rest.remove(index);
        rest
    })
}
