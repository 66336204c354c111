//! Pods that no filter can tell apart share a class, and classes with equal node constraints share a bit set of nodes.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use im::{OrdMap, OrdSet};

use super::domain_counts::Query;
use super::{NodeInfo, NodeInfos};
use crate::bug::{Checked, OrBug};
use crate::model::{Constraints, Labels, NamespaceName, Node, NodeConstraints};
use crate::si::FitClass;

/// A node's position in the bit sets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot(usize);

/// All that the filters read of a pod, its requests aside.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Profile {
    pub namespace: NamespaceName,
    /// Only those that some selector reads.
    pub labels: Labels,
    pub constraints: Arc<Constraints>,
}

#[derive(Clone)]
pub(super) struct Class {
    pub profile: Profile,
    pub queries: Arc<[Arc<Query>]>,
    holders: usize,
}

/// The nodes that pass one set of node constraints.
#[derive(Clone)]
pub(super) struct Pool {
    nodes: Arc<FixedBitSet>,
    classes: usize,
}

impl Pool {
    pub fn contains(&self, slot: Slot) -> bool {
        self.nodes.contains(slot.0)
    }
}

#[derive(Clone, Default)]
pub(super) struct Classes {
    by_id: OrdMap<FitClass, Class>,
    by_profile: OrdMap<Profile, FitClass>,
    pools: OrdMap<Arc<NodeConstraints>, Pool>,
    created: u64,
    free_slots: OrdSet<Slot>,
    slots: usize,
}

impl Classes {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.by_profile.is_empty() && self.pools.is_empty()
    }

    pub fn get(&self, class: FitClass) -> Option<(&Class, &Pool)> {
        let class = self.by_id.get(&class)?;
        Some((class, self.pools.get(&class.profile.constraints.node)?))
    }

    /// The class that has this profile, or else the number that the next class will get.
    pub fn find(&self, profile: &Profile) -> FitClass {
        self.by_profile.get(profile).copied().unwrap_or(FitClass(self.created + 1))
    }

    pub fn profiles(&self) -> impl Iterator<Item = (&Profile, FitClass)> {
        self.by_profile.iter().map(|(profile, class)| (profile, *class))
    }

    pub fn create(&mut self, profile: Profile, node_infos: &NodeInfos) -> Arc<[Arc<Query>]> {
        let constraints = &profile.constraints.node;
        let new_pool = || Pool { nodes: Arc::new(passing(constraints, node_infos)), classes: 0 };
        self.pools.entry(constraints.clone()).or_insert_with(new_pool).classes += 1;

        self.created += 1;
        let id = FitClass(self.created);
        let queries = Query::all_of(&profile);
        self.by_profile.insert(profile.clone(), id);
        self.by_id.insert(id, Class { profile, queries: queries.clone(), holders: 1 });
        queries
    }

    /// Returns whether the class exists.
    pub fn hold(&mut self, class: FitClass) -> bool {
        self.by_id.get_mut(&class).map(|class| class.holders += 1).is_some()
    }

    /// Returns the class if this was its last holder.
    pub fn release(&mut self, id: FitClass) -> Checked<Option<Class>> {
        let class = self.by_id.get_mut(&id).or_bug()?;
        class.holders -= 1;
        if class.holders > 0 {
            return Ok(None);
        }
        self.by_profile.remove(&class.profile);
        let pool = self.pools.get_mut(&class.profile.constraints.node).or_bug()?;
        pool.classes -= 1;
        if pool.classes == 0 {
            self.pools.remove(&class.profile.constraints.node);
        }
        Ok(self.by_id.remove(&id))
    }

    pub fn add_node(&mut self, node: &Node) -> Slot {
        let slot = self.free_slots.remove_min().unwrap_or_else(|| {
            self.slots += 1;
            Slot(self.slots - 1)
        });
        self.edit_pools(|key, _| key.admit(node), |nodes| nodes.grow_and_insert(slot.0));
        slot
    }

    pub fn remove_node(&mut self, slot: Slot) {
        self.edit_pools(|_, pool| pool.contains(slot), |nodes| nodes.remove(slot.0));
        self.free_slots.insert(slot);
    }

    fn edit_pools(
        &mut self,
        concerns: impl Fn(&NodeConstraints, &Pool) -> bool,
        edit: impl Fn(&mut FixedBitSet),
    ) {
        let concerned = self.pools.iter().filter(|(key, pool)| concerns(key, pool));
        for constraints in Vec::from_iter(concerned.map(|(key, _)| key.clone())) {
            if let Some(pool) = self.pools.get_mut(&constraints) {
                edit(Arc::make_mut(&mut pool.nodes));
            }
        }
    }
}

fn passing(constraints: &NodeConstraints, node_infos: &NodeInfos) -> FixedBitSet {
    let mut nodes = FixedBitSet::new();
    let try_node = |info: &NodeInfo| match &info.known {
        Some((node, slot)) if constraints.admit(node) => nodes.grow_and_insert(slot.0),
        _ => {}
    };
    match constraints.named_nodes() {
        Some(names) => names.iter().filter_map(|name| node_infos.get(name)).for_each(try_node),
        None => node_infos.values().for_each(try_node),
    }
    nodes
}
