//! Which devices exist: the slices in their pools, and the classes that select each device.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::cel::{Selectors, Verdict};
use crate::meter::{Meter, Visit};
use crate::model::{
    DeviceClass, DeviceClassName, DeviceKind, DeviceName, Node, NodeAccess, NodeName, PoolId,
    Quantities, ResourceSlice, SliceDevice, SliceName, Text,
};
use crate::sign::{Sign, edit, replace};

#[derive(Clone, Default)]
pub struct Inventory {
    classes: OrdMap<DeviceClassName, Arc<Class>>,
    slices: OrdMap<SliceName, Arc<ResourceSlice>>,
    pools: OrdMap<PoolId, Pool>,
    /// The slices of one node, and under `None` all others.
    by_node: OrdMap<Option<NodeName>, OrdSet<(PoolId, SliceName)>>,
    /// How many devices of each kind a class selects.
    kinds: OrdMap<DeviceClassName, OrdMap<Arc<DeviceKind>, usize>>,
    /// How many slices give a node each number of a class's devices, at least.
    sizes: OrdMap<DeviceClassName, OrdMap<usize, usize>>,
}

pub struct Class {
    pub object: Arc<DeviceClass>,
    /// Or why the class cannot be used.
    pub selectors: Result<Selectors, Text>,
}

#[derive(Clone, Default)]
pub struct Pool {
    offers: OrdMap<SliceName, Arc<Offer>>,
    /// Only the slices of the highest count.
    generation: i64,
    /// `None` if slices are missing, or are at odds with each other.
    pub index: Option<Arc<PoolIndex>>,
}

#[derive(Default)]
pub struct PoolIndex {
    devices: BTreeMap<DeviceName, (Arc<ResourceSlice>, usize)>,
    /// By the name of the set.
    pub counters: BTreeMap<Text, Quantities>,
}

/// A slice, with what each class says about each of its devices. A class that refuses them all is left out.
#[derive(Clone)]
pub struct Offer {
    pub slice: Arc<ResourceSlice>,
    pub verdicts: BTreeMap<DeviceClassName, Vec<Verdict>>,
}

/// The nodes that a change concerns.
#[derive(Clone, Default)]
pub struct Nodes {
    pub named: BTreeSet<NodeName>,
    pub all: bool,
}

impl Nodes {
    fn add(&mut self, slice: &ResourceSlice) {
        let of_devices =
            slice.devices.iter().map(|it| &it.access).filter(|_| slice.access.is_none());
        for access in slice.access.iter().chain(of_devices) {
            match access {
                NodeAccess::Node(name) => drop(self.named.insert(name.clone())),
                NodeAccess::Matching(_) => self.all = true,
                NodeAccess::None => {}
            }
        }
    }
}

impl NodeAccess {
    pub(super) fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Node(name) => *name == node.name,
            Self::Matching(term) => term.matches(node),
            Self::None => false,
        }
    }
}

impl PoolIndex {
    pub fn device(&self, name: &DeviceName) -> Option<&SliceDevice> {
        self.devices.get(name).and_then(|(slice, index)| slice.devices.get(*index))
    }

    fn of(slices: &[&Arc<ResourceSlice>]) -> Option<Self> {
        let is_sound =
            |it: &&Arc<ResourceSlice>| it.slice_count == slices.len() && it.fault.is_none();
        let mut index = slices.iter().all(is_sound).then(Self::default)?;
        for slice in slices {
            for (at, device) in slice.devices.iter().enumerate() {
                let earlier = index.devices.insert(device.name.clone(), (Arc::clone(slice), at));
                earlier.is_none().then_some(())?;
            }
            for (name, set) in &slice.counters {
                index.counters.insert(name.clone(), set.clone()).is_none().then_some(())?;
            }
        }
        Some(index)
    }
}

impl Offer {
    fn judge(&mut self, name: &DeviceClassName, class: Option<&Class>, meter: &mut Meter) {
        let mut steps = self.slice.devices.len();
        let selectors = class.and_then(|it| it.selectors.as_ref().ok());
        let verdicts = selectors.map(|it| {
            Vec::from_iter(self.slice.devices.iter().map(|device| it.select(device, &mut steps)))
        });
        match verdicts.filter(|all| all.iter().any(|it| *it != Ok(false))) {
            Some(verdicts) => self.verdicts.insert(name.clone(), verdicts),
            None => self.verdicts.remove(name),
        };
        meter.charge(Visit::Glance, steps);
    }

    /// Each device that is selected, with each class that selects it.
    pub fn selected(&self) -> impl Iterator<Item = (&DeviceClassName, &SliceDevice)> {
        self.verdicts.iter().flat_map(|(class, verdicts)| {
            let devices =
                self.slice.devices.iter().zip(verdicts).filter(|(_, it)| **it == Ok(true));
            devices.map(move |(device, _)| (class, device))
        })
    }
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
            && self.slices.is_empty()
            && self.pools.is_empty()
            && self.by_node.is_empty()
            && self.kinds.is_empty()
    }

    pub fn classes(&self) -> &OrdMap<DeviceClassName, Arc<Class>> {
        &self.classes
    }

    pub fn slices(&self) -> &OrdMap<SliceName, Arc<ResourceSlice>> {
        &self.slices
    }

    pub fn kinds_in(
        &self,
        class: &DeviceClassName,
    ) -> impl Iterator<Item = &Arc<DeviceKind>> + use<'_> {
        self.kinds.get(class).into_iter().flat_map(OrdMap::keys)
    }

    /// A node that has any of the class's devices has at least so many.
    pub fn fewest_in(&self, class: &DeviceClassName) -> Option<usize> {
        Some(self.sizes.get(class)?.get_min()?.0)
    }

    /// It changes whenever the least that a claim can come to does.
    pub fn outline(&self) -> (Vec<Arc<DeviceKind>>, Vec<Option<usize>>) {
        let shared = self.kinds.values().filter(|kinds| kinds.keys().any(|it| it.is_shareable));
        let fewest = self.classes.keys().map(|it| self.fewest_in(it));
        (shared.flat_map(OrdMap::keys).cloned().collect(), fewest.collect())
    }

    pub fn device(&self, pool: &PoolId, name: &DeviceName) -> Option<&SliceDevice> {
        self.pools.get(pool)?.index.as_ref()?.device(name)
    }

    /// Those of which the node may reach a device, by pool and then by name.
    pub fn offers_to<'a>(&'a self, node: &Node) -> impl Iterator<Item = (&'a Pool, &'a Offer)> {
        let listed = [Some(node.name.clone()), None].map(|key| self.by_node.get(&key));
        listed.into_iter().flatten().flatten().filter_map(|(pool, name)| {
            let pool = self.pools.get(pool)?;
            let offer =
                pool.offers.get(name).filter(|it| it.slice.generation == pool.generation)?;
            let is_reached = match &offer.slice.access {
                Some(access) => access.includes(node),
                None => offer.slice.devices.iter().any(|it| it.access.includes(node)),
            };
            is_reached.then_some((pool, &**offer))
        })
    }

    /// Adds the nodes that reach any device of the pool. Its devices may share counters.
    pub fn add_nodes_of(&self, pool: &PoolId, nodes: &mut Nodes) {
        let offers = self.pools.get(pool).into_iter().flat_map(|it| it.offers.values());
        offers.for_each(|offer| nodes.add(&offer.slice));
    }

    pub fn set_class(
        &mut self,
        name: &DeviceClassName,
        new: Option<Arc<DeviceClass>>,
        meter: &mut Meter,
    ) {
        let class = new.map(|object| {
            let compiled = || Selectors::compile(&object.selectors);
            Arc::new(Class { selectors: object.fault.clone().map_or_else(compiled, Err), object })
        });
        replace(&mut self.classes, name, class.clone());
        for slice in self.slices.clone().values() {
            let offer = self.pools.get(&slice.pool).and_then(|it| it.offers.get(&slice.name));
            let mut offer = offer.map(|it| Offer::clone(it));
            offer.iter_mut().for_each(|offer| offer.judge(name, class.as_deref(), meter));
            self.put(slice, offer);
        }
    }

    pub fn set_slice(
        &mut self,
        name: &SliceName,
        new: Option<Arc<ResourceSlice>>,
        meter: &mut Meter,
    ) -> Nodes {
        let (old, mut nodes) = (replace(&mut self.slices, name, new.clone()), Nodes::default());
        for (slice, sign) in [(&old, Sign::Removed), (&new, Sign::Added)] {
            let Some(slice) = slice else { continue };
            let node = if let Some(NodeAccess::Node(it)) = &slice.access {
                Some(it.clone())
            } else {
                None
            };
            sign.link(&mut self.by_node, &node, &(slice.pool.clone(), name.clone()));
            let offer = (sign == Sign::Added).then(|| {
                let mut offer = Offer { slice: slice.clone(), verdicts: BTreeMap::new() };
                self.classes.iter().for_each(|(name, class)| offer.judge(name, Some(class), meter));
                offer
            });
            self.put(slice, offer);
            nodes.add(slice);
        }
        for id in BTreeSet::from_iter(old.iter().chain(&new).map(|it| &it.pool)) {
            let Some(pool) = self.pools.get_mut(id) else { continue };
            let slices = || pool.offers.values().map(|it| &it.slice);
            let generation = slices().map(|it| it.generation).max().unwrap_or(0);
            let current = Vec::from_iter(slices().filter(|it| it.generation == generation));
            meter.charge(Visit::Node, current.len());
            let index = PoolIndex::of(&current).map(Arc::new);
            let concerns_all =
                index.is_some() || pool.index.is_some() || generation != pool.generation;
            (pool.generation, pool.index) = (generation, index);
            if concerns_all {
                self.add_nodes_of(id, &mut nodes);
            }
        }
        nodes
    }

    fn put(&mut self, slice: &ResourceSlice, offer: Option<Offer>) {
        let new = offer.map(Arc::new);
        let old = edit(
            &mut self.pools,
            &slice.pool,
            |it| it.offers.is_empty(),
            |pool| replace(&mut pool.offers, &slice.name, new.clone()),
        );
        for (offer, sign) in [(new, Sign::Added), (old, Sign::Removed)] {
            let mut sizes = BTreeMap::new();
            for (class, device) in offer.iter().flat_map(|it| it.selected()) {
                // `All` passes over a shareable device that is full.
                let (size, one) =
                    (sizes.entry(class).or_insert(0), usize::from(!device.kind.is_shareable));
                *size =
                    if offer.iter().all(|it| it.slice.access.is_some()) { *size + one } else { 1 };
                edit(&mut self.kinds, class, OrdMap::is_empty, |kinds| {
                    sign.count(kinds, &device.kind)
                });
            }
            for (class, size) in sizes {
                edit(&mut self.sizes, class, OrdMap::is_empty, |sizes| {
                    sign.count(sizes, &size.max(1))
                });
            }
        }
    }
}
