//! The whole state rests on imbl's ordered collections, and releases of it have skipped keys and missed differences.
//! These tests hold each upgrade to the answers of `std`.

use std::collections::{BTreeMap, BTreeSet};

use im::ordmap::DiffItem;
use im::{OrdMap, OrdSet};

/// A fixed pseudo-random sequence.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as u32 % bound
    }
}

/// The same keys, in the collections under test and in the reference.
#[derive(Clone, Default)]
struct Twins {
    map: OrdMap<u32, u32>,
    set: OrdSet<u32>,
    expected: BTreeMap<u32, u32>,
}

impl Twins {
    fn insert(&mut self, key: u32, value: u32) {
        let old = self.expected.insert(key, value);
        assert_eq!(self.map.insert(key, value), old);
        assert_eq!(self.set.insert(key), old.and(Some(key)));
    }

    fn remove(&mut self, key: u32) {
        let old = self.expected.remove(&key);
        assert_eq!(self.map.remove(&key), old);
        assert_eq!(self.set.remove(&key), old.and(Some(key)));
    }

    fn check_around(&self, key: u32) {
        let Self { map, set, expected } = self;
        let (before, after) = (expected.range(..=key).next_back(), expected.range(key..).next());
        assert_eq!(map.get(&key), expected.get(&key));
        assert_eq!((map.get_prev(&key), map.get_next(&key)), (before, after));
        assert_eq!(set.get_prev(&key), before.map(|(key, _)| key));
        assert_eq!(set.get_next(&key), after.map(|(key, _)| key));
        let near = || key..key + 40;
        assert!(map.range(near()).eq(expected.range(near())));
        assert!(map.range(near()).rev().eq(expected.range(near()).rev()));
        assert!(set.range(near()).rev().eq(expected.range(near()).rev().map(|(key, _)| key)));
    }

    fn check_whole(&self) {
        let Self { map, set, expected } = self;
        assert_eq!((map.len(), set.len()), (expected.len(), expected.len()));
        assert!(map.iter().eq(expected) && map.iter().rev().eq(expected.iter().rev()));
        assert!(set.iter().eq(expected.keys()) && set.iter().rev().eq(expected.keys().rev()));
    }

    fn check_difference_from(&self, old: &Self) {
        let keys: BTreeSet<_> = old.expected.keys().chain(self.expected.keys()).collect();
        let changed =
            keys.into_iter().filter(|key| old.expected.get(key) != self.expected.get(key));
        let reported = old.map.diff(&self.map).map(|item| match item {
            DiffItem::Add(key, _)
            | DiffItem::Remove(key, _)
            | DiffItem::Update { new: (key, _), .. } => key,
        });
        assert_eq!(Vec::from_iter(reported), Vec::from_iter(changed));
        assert_eq!(old.map == self.map, old.expected == self.expected);
        assert_eq!(old.set == self.set, old.expected.keys().eq(self.expected.keys()));
    }
}

#[test]
fn random_edits_agree_with_std_and_leave_snapshots_alone() {
    let mut dice = Dice(1);
    for (keys, rounds) in [(20, 200), (600, 400), (6000, 100)] {
        let mut twins = Twins::default();
        (0..keys).step_by(2).for_each(|key| twins.insert(key, 0));
        for round in 0..rounds {
            let snapshot = twins.clone();
            // Grows, then shrinks, so that nodes both split and merge.
            let removals_in_ten = if round < rounds / 2 { 2 } else { 9 };
            let edits = if round % 4 == 0 { keys / 10 } else { 1 + dice.below(3) };
            for _ in 0..edits {
                let key = dice.below(keys);
                if dice.below(10) < removals_in_ten {
                    twins.remove(key);
                } else {
                    twins.insert(key, dice.below(3));
                }
                twins.check_around(dice.below(keys));
            }
            twins.check_difference_from(&snapshot);
            snapshot.check_whole();
        }
    }
}
