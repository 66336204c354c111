//! A *pool* is the nodes that pass one set of node constraints. Fit classes with equal node constraints share it.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use im::{OrdMap, OrdSet};

use super::by_label::ByLabel;
use super::{NodeInfo, NodeInfos};
use crate::bug::{Checked, OrBug};
use crate::meter::{Meter, Visit};
use crate::model::{Node, NodeConstraints, NodeName, Taint};
use crate::sign::Sign;

/// A node's position in the bit sets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot(usize);

#[derive(Clone)]
pub(super) struct Pool {
    nodes: Arc<FixedBitSet>,
    size: usize,
    classes: usize,
}

#[derive(Clone, Default)]
pub(super) struct Pools {
    by_constraints: OrdMap<Arc<NodeConstraints>, Pool>,
    names: OrdMap<Slot, NodeName>,
    free_slots: OrdSet<Slot>,
    by_label: ByLabel<NodeName>,
    /// How many nodes have these taints, by whether they are cordoned.
    taints: OrdMap<(bool, Vec<Taint>), usize>,
}

impl Pool {
    pub fn contains(&self, slot: Slot) -> bool {
        self.nodes.contains(slot.0)
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

impl Pools {
    pub fn is_empty(&self) -> bool {
        self.by_constraints.is_empty()
            && self.names.is_empty()
            && self.by_label.is_empty()
            && self.taints.is_empty()
    }

    pub fn get(&self, constraints: &NodeConstraints) -> Option<&Pool> {
        self.by_constraints.get(constraints)
    }

    pub fn nodes_in<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a NodeName> {
        pool.nodes.ones().filter_map(|slot| self.names.get(&Slot(slot)))
    }

    pub fn by_label(&self) -> &ByLabel<NodeName> {
        &self.by_label
    }

    pub fn taints(&self) -> &OrdMap<(bool, Vec<Taint>), usize> {
        &self.taints
    }

    /// A pool lives for as long as a class holds it.
    pub fn hold(
        &mut self,
        constraints: &Arc<NodeConstraints>,
        nodes: &NodeInfos,
        meter: &mut Meter,
    ) {
        if let Some(pool) = self.by_constraints.get_mut(constraints) {
            pool.classes += 1;
            return;
        }
        let mut passing = FixedBitSet::new();
        let try_node = |info: &NodeInfo| {
            meter.charge(Visit::Node, 1);
            if let Some((_, slot)) = info.known.as_ref().filter(|(it, _)| constraints.admit(it)) {
                passing.grow_and_insert(slot.0);
            }
        };
        match constraints.candidates(&self.by_label) {
            Some(names) => names.iter().filter_map(|name| nodes.get(name)).for_each(try_node),
            None => nodes.values().for_each(try_node),
        }
        let pool = Pool { size: passing.count_ones(..), nodes: passing.into(), classes: 1 };
        self.by_constraints.insert(constraints.clone(), pool);
    }

    pub fn release(&mut self, constraints: &NodeConstraints) -> Checked {
        let pool = self.by_constraints.get_mut(constraints).or_bug()?;
        pool.classes -= 1;
        if pool.classes == 0 {
            self.by_constraints.remove(constraints);
        }
        Ok(())
    }

    pub fn add_node(&mut self, node: &Node, meter: &mut Meter) -> Slot {
        let slot = self.free_slots.remove_min().unwrap_or(Slot(self.names.len()));
        self.count(node, slot, Sign::Added, meter);
        slot
    }

    pub fn remove_node(&mut self, node: &Node, slot: Slot, meter: &mut Meter) {
        self.count(node, slot, Sign::Removed, meter);
        self.free_slots.insert(slot);
    }

    fn count(&mut self, node: &Node, slot: Slot, sign: Sign, meter: &mut Meter) {
        sign.put(&mut self.names, &slot, &node.name);
        sign.count(&mut self.taints, &(node.cordoned, node.taints.clone()));
        self.by_label.link(&node.labels, &node.name, sign);
        meter.charge(Visit::Node, self.by_constraints.len());
        let concerned = self.by_constraints.iter().filter(|(constraints, pool)| match sign {
            Sign::Added => constraints.admit(node),
            Sign::Removed => pool.contains(slot),
        });
        for constraints in Vec::from_iter(concerned.map(|(key, _)| key.clone())) {
            let Some(pool) = self.by_constraints.get_mut(&constraints) else { continue };
            let nodes = Arc::make_mut(&mut pool.nodes);
            nodes.grow(slot.0 + 1);
            nodes.set(slot.0, sign == Sign::Added);
            sign.add(&mut pool.size, &1);
        }
    }
}
