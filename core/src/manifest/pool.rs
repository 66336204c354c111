//! Lets equal values share one allocation.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{Labels, Text};

/// Cleaning up a small pool would only throw out what is about to be wanted again.
const MIN_CLEANUP_SIZE: usize = 256;

/// A counted reference.
pub(super) trait Handle: Clone + Ord {
    /// Whether another handle points to the same allocation.
    fn is_shared(&self) -> bool;
}

impl<T: Ord> Handle for Arc<T> {
    fn is_shared(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Handle for Labels {
    fn is_shared(&self) -> bool {
        Labels::is_shared(self)
    }
}

/// Each time that it has doubled, a pool drops the values that only it holds.
#[derive(Default)]
pub(super) struct Pool<T> {
    values: BTreeSet<T>,
    size_after_cleanup: usize,
}

impl<T: Handle> Pool<T> {
    pub fn share(&mut self, value: T) -> T {
        self.values.get(&value).cloned().unwrap_or_else(|| self.add(value))
    }

    fn add(&mut self, value: T) -> T {
        if self.values.len() >= MIN_CLEANUP_SIZE.max(2 * self.size_after_cleanup) {
            self.values.retain(T::is_shared);
            self.size_after_cleanup = self.values.len();
        }
        self.values.insert(value.clone());
        value
    }
}

/// A pool of strings, in which one is found without allocating.
#[derive(Default)]
pub(super) struct Names(Pool<Name>);

impl Names {
    pub fn share(&mut self, name: &str) -> Text {
        self.0.values.get(name).cloned().unwrap_or_else(|| self.0.add(Name(name.into()))).0
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Name(Text);

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self.0.as_str()
    }
}

impl Handle for Name {
    fn is_shared(&self) -> bool {
        self.0.is_shared()
    }
}

#[cfg(test)]
mod tests {
    use super::{Labels, MIN_CLEANUP_SIZE, Names, Pool};

    #[test]
    fn churn_leaves_a_pool_small_and_live_values_in_it() {
        let (mut names, mut labels) = (Names::default(), Pool::<Labels>::default());
        let live = names.share("live");
        for n in 0..20_000 {
            labels.share(Labels::from_iter([("job", names.share(&n.to_string()))]));
            assert!(labels.values.len() <= MIN_CLEANUP_SIZE);
            assert!(names.0.values.len() <= 2 * (MIN_CLEANUP_SIZE + 1));
        }
        assert!(std::ptr::eq(names.share("live").as_str(), live.as_str()));
    }
}
