//! ResourceSlices. A flaw in a device spoils that device, and one in the slice spoils its pool.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{amount, or_fault, part, raw};
use crate::manifest::Decoder;
use crate::manifest::constraints::taint_effect;
use crate::manifest::json::{Map, Str};
use crate::manifest::quantity::Quantity;
use crate::manifest::raw::NodeSelector;
use crate::manifest::selector::node_term;
use crate::model::{
    Capacity, DeviceKind, DriverName, NodeAccess, NodeTerm, PoolId, Quantities, RequestPolicy,
    ResourceSlice, SliceDevice, Taint, Text, without_domain,
};

impl Decoder {
    pub(super) fn slice(
        &mut self,
        name: &str,
        object: &raw::Object<'_>,
        mut fault: Option<Text>,
    ) -> ResourceSlice {
        let outline: raw::SliceOutline<'_> = or_fault(part("spec", object.spec), &mut fault);
        let spec: raw::SliceSpec<'_> = or_fault(part("spec", object.spec), &mut fault);
        let pool =
            PoolId { name: self.shared(&outline.pool.name), driver: self.shared(&outline.driver) };
        let node = if fault.is_some() { &outline.node_name } else { &spec.node_name };
        let access = (!spec.per_device_node_selection)
            .then(|| self.node_access(node, &spec.node_selector, spec.all_nodes));
        if access == Some(NodeAccess::None) {
            fault.get_or_insert("spec: no nodeName, allNodes or nodeSelector of one term".into());
        }
        let sets = spec.shared_counters.iter().map(|set| (&set.name, &set.counters));
        let devices = spec.devices.iter().map(|it| self.device(it, &pool.driver, access.as_ref()));
        ResourceSlice {
            name: name.into(),
            generation: outline.pool.generation,
            slice_count: outline.pool.resource_slice_count.unwrap_or(1),
            devices: devices.collect(),
            counters: or_fault(counter_sets(sets), &mut fault),
            pool,
            access,
            fault,
        }
    }

    fn device(
        &mut self,
        json: &RawValue,
        driver: &DriverName,
        of_slice: Option<&NodeAccess>,
    ) -> SliceDevice {
        let mut fault = None;
        let outline: raw::DeviceOutline<'_> = or_fault(part("a device", Some(json)), &mut fault);
        let subject = format!("device {}", outline.name);
        let about = |cause| format!("{subject}: {cause}");
        let device: raw::Device<'_> = or_fault(part(&subject, Some(json)), &mut fault);
        if !(device.binding_conditions.is_empty() && device.binding_failure_conditions.is_empty()) {
            let cause = about("Alicorn does not support bindingConditions".into());
            fault.get_or_insert(Text::message(cause));
        }
        let capacities = device.capacity.iter().map(|(name, it)| capacity(self.shared(name), it));
        let kind = DeviceKind {
            driver: driver.clone(),
            is_shareable: device.allow_multiple_allocations,
            capacities: or_fault(capacities.collect::<Result<_, _>>().map_err(about), &mut fault),
        };
        let sets = outline.consumes_counters.iter().map(|it| (&it.counter_set, &it.counters));
        let taints = device.taints.iter().filter_map(|it| {
            let effect = taint_effect(&it.effect)?;
            Some(Taint { key: it.key.text(), value: it.value.text(), effect })
        });
        let own = || self.node_access(&device.node_name, &device.node_selector, device.all_nodes);
        SliceDevice {
            access: of_slice.cloned().unwrap_or_else(own),
            name: self.shared(&outline.name),
            binds_to_node: device.binds_to_node,
            kind: self.device_kinds.share(kind.into()),
            counters: or_fault(counter_sets(sets).map_err(about), &mut fault),
            taints: taints.collect(),
            attributes: (device.attributes.iter())
                .map(|(name, it)| (self.shared(without_domain(name, driver)), it.clone()))
                .collect(),
            fault,
        }
    }

    fn node_access(
        &mut self,
        name: &Str<'_>,
        selector: &Option<NodeSelector<'_>>,
        is_all: bool,
    ) -> NodeAccess {
        match (name.given(), selector.as_ref().map(|it| it.node_selector_terms.as_slice())) {
            (Some(name), _) => NodeAccess::Node(self.shared(name)),
            (None, Some([only])) => node_term(only).map_or(NodeAccess::None, NodeAccess::Matching),
            (None, None) if is_all => NodeAccess::Matching(NodeTerm::default()),
            (None, _) => NodeAccess::None,
        }
    }
}

fn counter_sets<'a>(
    sets: impl Iterator<Item = (&'a Str<'a>, &'a Map<'a, raw::Counter<'a>>)>,
) -> Result<BTreeMap<Text, Quantities>, String> {
    let counter =
        |(name, it): (&Str<'_>, &raw::Counter<'_>)| Ok((name.text(), required(&it.value)?));
    let set = |counters: &Map<'_, _>| counters.iter().map(counter).collect::<Result<_, String>>();
    sets.map(|(name, counters)| Ok((name.text(), set(counters)?))).collect()
}

fn capacity(name: Text, listed: &raw::Capacity<'_>) -> Result<Capacity, String> {
    let optional = |it: &Option<Quantity<'_>>| it.as_ref().map(amount).transpose();
    let raw::RequestPolicy { default, valid_values, valid_range } = &listed.request_policy;
    let policy = match valid_range {
        Some(raw::Range { min, max, step }) => RequestPolicy::Range {
            min: required(min)?,
            max: optional(max)?,
            step: optional(step)?.filter(|step| step.0 > 0),
        },
        None if valid_values.is_empty() => RequestPolicy::Any,
        None => RequestPolicy::Values(valid_values.iter().map(amount).collect::<Result<_, _>>()?),
    };
    let value = required(&listed.value)?;
    Ok(Capacity { name, value, default: optional(default)?.unwrap_or(value), policy })
}

fn required(listed: &Option<Quantity<'_>>) -> Result<crate::model::Quantity, String> {
    amount(listed.as_ref().ok_or("a quantity is missing")?)
}
