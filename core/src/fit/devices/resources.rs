//! Devices as resources, so that queues, reservations and preemption treat them like any other.
//!
//! A node is given at least as much as it has, and a pod asks for no more than it needs. So the engine's counting never
//! rules out a node that would do, and the allocator has the last word.

use std::collections::BTreeMap;

use super::inventory::Inventory;
use crate::model::{
    AllocationResult, ClaimSpec, DeviceKind, DeviceRequest, Node, Quantity, ResourceName,
    Resources, narrow,
};

impl Inventory {
    /// What its devices add to the node.
    pub fn resources_on(&self, node: &Node) -> Resources {
        let most_shares = node.allocatable.get(&"pods".into());
        // Two classes can give one device the same name.
        let mut amounts = BTreeMap::new();
        for (_, offer) in self.offers_to(node) {
            for (class, device) in offer.selected().filter(|(_, it)| it.access.includes(node)) {
                let Some(class) = self.classes().get(class).map(|it| &it.object) else { continue };
                let DeviceKind { driver, is_shareable, capacities, .. } = &*device.kind;
                let capacities = capacities.iter().filter(|_| *is_shareable).map(|it| {
                    (
                        class.resource_of(&it.name, driver),
                        (it.value.0 + Quantity::UNIT - 1) / Quantity::UNIT,
                    )
                });
                let count = (class.resource.clone(), if *is_shareable { most_shares } else { 1 });
                let all = capacities.chain([count]);
                amounts.extend(all.map(|(name, it)| ((name, &offer.slice.name, &device.name), it)));
            }
        }
        amounts.into_iter().map(|((name, ..), amount)| (name, narrow(amount))).collect()
    }

    /// The least that an allocation of the claim would take.
    pub fn least_for(&self, claim: &ClaimSpec) -> Resources {
        let least = |all: &Vec<DeviceRequest>| {
            all.iter().map(|it| self.least_of(it)).reduce(|a, b| a.lower(&b))
        };
        claim.requests.iter().filter_map(least).fold(Resources::default(), |sum, it| sum.plus(&it))
    }

    pub fn taken_by<'a>(
        &self,
        claim: &ClaimSpec,
        results: impl Iterator<Item = &'a AllocationResult>,
    ) -> Resources {
        let mut amounts = Vec::<(ResourceName, i64)>::new();
        for result in results.filter(|it| !it.has_admin_access) {
            let class = claim.request(&result.request).and_then(|it| self.classes().get(&it.class));
            let Some(class) = class.map(|it| &it.object) else { continue };
            let share = result.share.iter().flatten();
            amounts.extend(share.map(|(name, it)| {
                (class.resource_of(name, &result.pool.driver), narrow(it.0 / Quantity::UNIT))
            }));
            amounts.push((class.resource.clone(), 1));
        }
        amounts.into_iter().collect()
    }

    fn least_of(&self, request: &DeviceRequest) -> Resources {
        let class = self.classes().get(&request.class).filter(|_| !request.has_admin_access);
        let Some(class) = class.map(|it| &it.object) else { return Resources::default() };
        let takes_all_of_class = request.selectors.is_empty() && request.capacity.is_empty();
        let all = || self.fewest_in(&request.class).filter(|_| takes_all_of_class);
        let count = request.count.or_else(all).unwrap_or(1) as i128;
        let shares = self.kinds_in(&request.class).filter_map(|kind| {
            let amounts = kind.capacities.iter().zip(kind.amounts_for(&request.capacity)?);
            let amounts = amounts.filter(|_| kind.is_shareable).map(|(it, amount)| {
                (
                    class.resource_of(&it.name, &kind.driver),
                    narrow((amount / Quantity::UNIT).saturating_mul(count)),
                )
            });
            Some(Resources::from_iter(amounts))
        });
        let devices = Resources::from_iter([(class.resource.clone(), narrow(count))]);
        shares.reduce(|a, b| a.lower(&b)).unwrap_or_default().plus(&devices)
    }
}
