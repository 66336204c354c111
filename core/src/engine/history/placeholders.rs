//! The placeholders that the engine holds, and what has become of the others.

use im::{OrdMap, OrdSet};

use crate::model::{ApplicationId, Resources};
use crate::si::AllocationKey;
use crate::sign::{Sign, edit, is_default};

/// Of one task group. Those that are neither replaced nor timed out are still there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlaceholderData {
    /// Of one placeholder.
    pub resources: Resources,
    pub count: u64,
    pub replaced: u64,
    /// As in YuniKorn, this has all that went in any other way.
    pub timed_out: u64,
}

#[derive(Clone, Default)]
pub struct Placeholders {
    by_application: OrdMap<ApplicationId, Held>,
    /// The allocations that have taken a placeholder's place.
    replacements: OrdSet<AllocationKey>,
}

#[derive(Clone, Default, PartialEq)]
struct Held {
    wanted: OrdSet<AllocationKey>,
    timed_out: OrdSet<AllocationKey>,
}

impl Placeholders {
    pub fn is_empty(&self) -> bool {
        self.by_application.is_empty() && self.replacements.is_empty()
    }

    pub fn is_replacement(&self, key: &AllocationKey) -> bool {
        self.replacements.contains(key)
    }

    pub fn set_replacement(&mut self, key: &AllocationKey, sign: Sign) {
        sign.insert(&mut self.replacements, key);
    }

    pub fn has_timed_out_ones(&self, id: &ApplicationId) -> bool {
        self.by_application.get(id).is_some_and(|it| !it.timed_out.is_empty())
    }

    /// Returns whether it is new.
    pub fn add(&mut self, id: &ApplicationId, key: &AllocationKey) -> bool {
        self.edit(id, |it| !it.timed_out.contains(key) && it.wanted.insert(key.clone()).is_none())
    }

    /// Returns whether it had timed out.
    pub fn remove(&mut self, id: &ApplicationId, key: &AllocationKey) -> bool {
        self.edit(id, |it| it.wanted.remove(key).is_none() && it.timed_out.remove(key).is_some())
    }

    pub fn time_out(&mut self, id: &ApplicationId) {
        self.edit(id, |Held { wanted, timed_out }| {
            *timed_out = std::mem::take(wanted).union(std::mem::take(timed_out));
        });
    }

    fn edit<T>(&mut self, id: &ApplicationId, change: impl FnOnce(&mut Held) -> T) -> T {
        edit(&mut self.by_application, id, is_default, change)
    }
}
