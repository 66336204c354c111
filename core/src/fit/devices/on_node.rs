//! The devices that one node can reach, and what is left of each.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::cel::Verdict;
use super::claims::{Claims, Use};
use super::inventory::{Inventory, Offer};
use crate::model::{
    Capacity, DeviceClassName, DeviceKind, Node, PoolId, Quantities, Quantity, RequestPolicy,
    SliceDevice, Text, without_domain,
};
use crate::sign::Sign;

/// An amount in billionths for each capacity of a device, in their order.
pub type Amounts = SmallVec<[i128; 2]>;

#[derive(Default)]
pub struct NodeDevices<'a> {
    pub devices: Vec<Device<'a>>,
    /// What is left of each counter, by its pool and its set.
    counters: BTreeMap<(&'a PoolId, &'a Text, &'a Text), i128>,
    /// A pool that is being updated or is invalid, and whose devices are left out.
    pub unusable_pool: Option<&'a PoolId>,
}

pub struct Device<'a> {
    pub listed: &'a SliceDevice,
    offer: &'a Offer,
    index: usize,
    /// How many allocations have all of it, and how many a share.
    owners: usize,
    shares: usize,
    /// Empty unless it is shareable.
    pub left: Amounts,
}

impl<'a> NodeDevices<'a> {
    /// Only the uses that `count` take anything.
    pub fn of(
        node: &Node,
        inventory: &'a Inventory,
        claims: &'a Claims,
        counts: impl Fn(&Use) -> bool,
    ) -> Self {
        let (mut all, mut last_pool) = (Self::default(), None);
        for (pool, offer) in inventory.offers_to(node) {
            let id = &offer.slice.pool;
            let Some(index) = &pool.index else {
                all.unusable_pool = Some(id);
                continue;
            };
            let uses = claims.uses_in(id);
            if last_pool.replace(id) != Some(id) && !index.counters.is_empty() {
                all.counters.extend(counters(id, &index.counters));
                let used = uses.into_iter().flatten().filter(|(_, uses)| uses.iter().any(&counts));
                used.filter_map(|(name, _)| index.device(name))
                    .for_each(|it| all.consume(id, it, Sign::Added));
            }
            for (index, listed) in offer.slice.devices.iter().enumerate() {
                if listed.fault.is_none()
                    && (offer.slice.access.is_some() || listed.access.includes(node))
                {
                    let uses = uses.and_then(|it| it.get(&listed.name)).into_iter().flatten();
                    all.devices.push(Device::new(
                        offer,
                        index,
                        listed,
                        uses.filter(|it| counts(it)),
                    ));
                }
            }
        }
        all
    }

    /// Whether its capacity and the counters allow for that. `amounts` are what a share of it takes.
    pub fn has_room(&self, device: &Device<'a>, amounts: &Amounts) -> bool {
        let has_counters = || {
            let mut consumed = counters(device.pool(), &device.listed.counters);
            consumed
                .all(|(key, amount)| self.counters.get(&key).is_some_and(|left| amount <= *left))
        };
        device.has_capacity(amounts) && (device.shares > 0 || has_counters())
    }

    /// With `Removed`, it is given back.
    pub fn take(&mut self, at: usize, amounts: &Amounts, sign: Sign) {
        let Some(device) = self.devices.get_mut(at) else { return };
        let (pool, listed, had_shares) = (device.pool(), device.listed, device.shares > 0);
        sign.add(
            if listed.kind.is_shareable { &mut device.shares } else { &mut device.owners },
            &1,
        );
        device.left.iter_mut().zip(amounts).for_each(|(left, it)| sign.opposite().add(left, it));
        if !(had_shares && device.shares > 0) {
            self.consume(pool, listed, sign);
        }
    }

    fn consume(&mut self, pool: &'a PoolId, device: &'a SliceDevice, sign: Sign) {
        for (key, amount) in counters(pool, &device.counters) {
            self.counters.entry(key).and_modify(|left| sign.opposite().add(left, &amount));
        }
    }
}

impl<'a> Device<'a> {
    fn new(
        offer: &'a Offer,
        index: usize,
        listed: &'a SliceDevice,
        uses: impl Iterator<Item = &'a Use>,
    ) -> Self {
        let DeviceKind { capacities, is_shareable, .. } = &*listed.kind;
        let left = capacities.iter().filter(|_| *is_shareable).map(|it| it.value.0).collect();
        let mut device = Self { listed, offer, index, owners: 0, shares: 0, left };
        for used in uses {
            let Some(share) = used.share.as_ref().filter(|_| *is_shareable) else {
                device.owners += 1;
                continue;
            };
            device.shares += 1;
            for (left, capacity) in device.left.iter_mut().zip(capacities) {
                *left -= listed.kind.named_in(share, capacity).map_or(0, |it| it.0);
            }
        }
        device
    }

    pub fn pool(&self) -> &'a PoolId {
        &self.offer.slice.pool
    }

    /// Whether an allocation has all of it.
    pub fn is_owned(&self) -> bool {
        self.owners > 0
    }

    pub fn has_capacity(&self, amounts: &Amounts) -> bool {
        self.left.iter().zip(amounts).all(|(left, amount)| amount <= left)
    }

    pub fn is_in(&self, class: &DeviceClassName) -> Verdict {
        self.offer
            .verdicts
            .get(class)
            .and_then(|all| all.get(self.index))
            .cloned()
            .unwrap_or(Ok(false))
    }
}

impl DeviceKind {
    /// What a request for these capacities takes of such a device. `None` if not even an unused one would do.
    pub(super) fn amounts_for(&self, asked: &Quantities) -> Option<Amounts> {
        let named = self.capacities.iter().filter(|it| self.named_in(asked, it).is_some());
        (named.count() == asked.len()).then_some(())?;
        let amount = |capacity: &Capacity| {
            let amount = self
                .named_in(asked, capacity)
                .map_or(Some(capacity.default.0), |it| capacity.round_up(it));
            amount.filter(|it| *it <= capacity.value.0)
        };
        self.capacities.iter().map(amount).collect()
    }

    fn named_in(&self, all: &Quantities, capacity: &Capacity) -> Option<Quantity> {
        let short = |name: &'_ Text| without_domain(name.as_str(), &self.driver).to_owned();
        let spelt_otherwise =
            || all.iter().find(|(name, _)| short(name) == short(&capacity.name)).map(|(_, it)| it);
        all.get(&capacity.name).or_else(spelt_otherwise).copied()
    }
}

impl Capacity {
    fn round_up(&self, Quantity(asked): Quantity) -> Option<i128> {
        match &self.policy {
            RequestPolicy::Any => Some(asked),
            RequestPolicy::Values(all) => all.iter().map(|it| it.0).filter(|it| *it >= asked).min(),
            RequestPolicy::Range { min, max, step } => {
                let (above, step) = ((asked - min.0).max(0), step.map_or(1, |it| it.0.max(1)));
                Some(min.0 + (above + step - 1) / step * step)
                    .filter(|it| max.is_none_or(|max| *it <= max.0))
            }
        }
    }
}

fn counters<'a>(
    pool: &'a PoolId,
    sets: &'a BTreeMap<Text, Quantities>,
) -> impl Iterator<Item = ((&'a PoolId, &'a Text, &'a Text), i128)> {
    sets.iter()
        .flat_map(move |(set, all)| all.iter().map(move |(name, it)| ((pool, set, name), it.0)))
}
