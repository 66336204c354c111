//! How many nodes have each amount of each resource, so that a size which none has takes no search.

use im::OrdMap;

use crate::model::{Amount, ResourceName, Resources};
use crate::sign::{Sign, edit};

#[derive(Clone, Default)]
pub struct Amounts(OrdMap<ResourceName, OrdMap<Amount, usize>>);

impl Amounts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn may_hold(&self, size: &Resources) -> bool {
        let most = |resource| self.0.get(resource)?.get_max().map(|(most, _)| *most);
        size.iter().all(|(resource, asked)| most(resource) >= Some(asked))
    }

    pub fn count(&mut self, room: &Resources, sign: Sign) {
        for (resource, amount) in room.iter() {
            edit(&mut self.0, resource, OrdMap::is_empty, |nodes| sign.count(nodes, &amount));
        }
    }
}
