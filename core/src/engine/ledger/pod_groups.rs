//! The PodGroups with `minResources` that have started, and how much of that their pods have yet to take.

use std::sync::Arc;

use im::OrdMap;

use super::{LimitChain, Record};
use crate::model::{Resources, Text};
use crate::sign::{Sign, edit, replace};

#[derive(Clone, Default)]
pub struct StartedGroups {
    taken: OrdMap<Text, Resources>,
    /// Holds no zero. With the limits of the member that changed last.
    untaken: OrdMap<Text, (Resources, Arc<LimitChain>)>,
}

impl StartedGroups {
    pub fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.untaken.is_empty()
    }

    pub fn contains(&self, group: &Text) -> bool {
        self.taken.contains_key(group)
    }

    pub fn untaken(&self) -> &OrdMap<Text, (Resources, Arc<LimitChain>)> {
        &self.untaken
    }

    /// For a record that is allocated or nominated.
    pub fn count(&mut self, record: &Record, sign: Sign) {
        let Some((least, owner)) =
            record.allocation.min_resources.as_ref().zip(record.owner.as_ref())
        else {
            return;
        };
        let untaken = edit(&mut self.taken, &least.group, Resources::is_zero, |taken| {
            sign.add(taken, &record.allocation.resources);
            Some(least.resources.beyond(taken)).filter(|it| !it.is_zero() && !taken.is_zero())
        });
        replace(&mut self.untaken, &least.group, untaken.map(|it| (it, owner.chain.clone())));
    }
}
