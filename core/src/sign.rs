//! One piece of code both adds an item to the totals and indexes and takes it out, so the two cannot disagree.

use std::ops::{AddAssign, SubAssign};

use im::{OrdMap, OrdSet, Vector};

/// What an ordered map or set asks of its keys.
pub trait Key: Ord + Clone {}
impl<T: Ord + Clone> Key for T {}

/// With `Removed`, each method undoes what it does with `Added`.
#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Added,
    Removed,
}

impl Sign {
    pub fn opposite(self) -> Self {
        if self == Self::Added { Self::Removed } else { Self::Added }
    }

    pub fn add<'a, T: AddAssign<&'a T> + SubAssign<&'a T>>(self, total: &mut T, amount: &'a T) {
        match self {
            Self::Added => *total += amount,
            Self::Removed => *total -= amount,
        }
    }

    pub fn insert<T: Key>(self, set: &mut OrdSet<T>, item: &T) {
        match self {
            Self::Added => set.insert(item.clone()),
            Self::Removed => set.remove(item),
        };
    }

    pub fn put<K: Key, V: Clone>(self, map: &mut OrdMap<K, V>, key: &K, value: &V) {
        replace(map, key, (self == Self::Added).then(|| value.clone()));
    }

    /// The outer map keeps no empty one.
    pub fn put_within<K: Key, L: Key, V: Clone>(
        self,
        map: &mut OrdMap<K, OrdMap<L, V>>,
        outer: &K,
        inner: &L,
        value: &V,
    ) {
        edit(map, outer, OrdMap::is_empty, |values| self.put(values, inner, value));
    }

    /// The map keeps no zero.
    pub fn count<K: Key>(self, counts: &mut OrdMap<K, usize>, key: &K) {
        match (self, counts.get_mut(key)) {
            (Self::Added, Some(count)) => *count += 1,
            (Self::Removed, Some(count)) if *count > 1 => *count -= 1,
            _ => self.put(counts, key, &1),
        }
    }

    /// The map keeps no empty set.
    pub fn link<K: Key, V: Key>(self, map: &mut OrdMap<K, OrdSet<V>>, key: &K, value: &V) {
        edit(map, key, OrdSet::is_empty, |values| self.insert(values, value));
    }
}

/// Changes a value, which starts as the default and is dropped once it is empty. `entry` would search the map twice.
pub fn edit<K: Key, V: Clone + Default, T>(
    map: &mut OrdMap<K, V>,
    key: &K,
    is_empty: impl FnOnce(&V) -> bool,
    change: impl FnOnce(&mut V) -> T,
) -> T {
    let mut new = None;
    let value = map.get_mut(key).unwrap_or_else(|| new.insert(V::default()));
    let result = change(value);
    match (is_empty(value), new) {
        (true, None) => drop(map.remove(key)),
        (false, Some(new)) => drop(map.insert(key.clone(), new)),
        _ => {}
    }
    result
}

/// For [`edit`].
pub fn is_default<V: Default + PartialEq>(value: &V) -> bool {
    *value == V::default()
}

/// For [`edit`].
pub fn never<V>(_: &V) -> bool {
    false
}

/// Inserts, or with `None` removes. Returns what was there.
pub fn replace<K: Key, V: Clone>(map: &mut OrdMap<K, V>, key: &K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    }
}

/// Adds to a count in a map of maps that keeps no zero, and returns the new count.
pub fn add_nested<K: Key, L: Key>(
    map: &mut OrdMap<K, OrdMap<L, i64>>,
    outer: &K,
    inner: &L,
    change: i64,
) -> i64 {
    edit(map, outer, OrdMap::is_empty, |counts| add_count(counts, inner, change))
}

pub fn add_count<K: Key>(counts: &mut OrdMap<K, i64>, key: &K, change: i64) -> i64 {
    edit(counts, key, is_default, |count| {
        *count += change;
        *count
    })
}

/// Takes the least item of the first set. No set may be empty, and none is left so.
pub fn take_first<T: Key>(sets: &mut Vector<OrdSet<T>>) -> Option<T> {
    let first = sets.front_mut()?;
    let item = first.remove_min();
    if first.is_empty() {
        sets.pop_front();
    }
    item
}
