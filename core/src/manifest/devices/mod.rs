//! DeviceClasses, ResourceSlices and ResourceClaims, and what a pod says about devices.

mod claim;
mod patch;
mod raw;
mod slice;

use std::sync::Arc;

use serde::Deserialize;

use super::quantity::{self, Quantity};
use super::selector::sorted;
use super::{Decoder, Unidentified, identifier, json};
use crate::event::Kind;
use crate::model::{
    self, ClaimId, DeviceClass, Dra, DraObject, PodClaim, PodDevices, Quantities, Request,
    ResourceName, Text,
};
pub(crate) use patch::ClaimPatch;

/// On a placeholder: the devices that it stands for, as a JSON object of amounts.
pub(super) const COUNTED_DEVICES: &str = "alicorn/devices";

impl Decoder {
    /// An object of one of [`Kind::DEVICES`]. It needs its name; if anything else is amiss, it has a fault.
    pub fn dra_object(&mut self, kind: Kind, json: &str) -> Result<DraObject, Unidentified> {
        json::decode::<raw::Object<'_>, _>(json, |object, fault| {
            let name = identifier("name", &object.metadata.name)?;
            Ok(DraObject(match kind {
                Kind::DeviceClasses => Dra::Class(self.device_class(name, &object, fault).into()),
                Kind::ResourceSlices => Dra::Slice(self.slice(name, &object, fault).into()),
                Kind::ResourceClaims => {
                    let namespace = identifier("namespace", &object.metadata.namespace)?;
                    let id = ClaimId { namespace: self.shared(namespace), name: name.into() };
                    Dra::Claim(self.resource_claim(id, &object, fault).into())
                }
                _ => return Err(Unidentified::new("its kind has nothing to do with devices")),
            }))
        })
    }

    fn device_class(
        &mut self,
        name: &str,
        object: &raw::Object<'_>,
        mut fault: Option<Text>,
    ) -> DeviceClass {
        let spec: raw::ClassSpec<'_> = or_fault(part("spec", object.spec), &mut fault);
        let mapped = self.device_resources.iter().find(|(key, _)| key.as_str() == name);
        let usual = || format!("{}{name}", DeviceClass::RESOURCE_PREFIX).into();
        let capacities = self.device_resources.iter().filter_map(|(key, resource)| {
            Some((key.as_str().strip_prefix(name)?.strip_prefix('/')?.into(), resource.clone()))
        });
        DeviceClass {
            resource: mapped.map_or_else(usual, |(_, resource)| resource.clone()),
            capacity_resources: capacities.collect(),
            name: self.shared(name),
            selectors: expressions(&spec.selectors),
            config: spec.config.iter().map(opaque).collect(),
            fault,
        }
    }

    pub(super) fn pod_devices(
        &mut self,
        pod: &super::raw::Pod<'_>,
        request: &Request,
        is_placeholder: bool,
    ) -> Option<Arc<PodDevices>> {
        let super::raw::Pod { metadata, spec, status } = pod;
        let mut devices = PodDevices::default();
        for entry in &spec.resource_claims {
            let generated = status.resource_claim_statuses.iter().find(|it| it.name == entry.name);
            let named = entry.resource_claim_name.given();
            // A status that names no claim says that none is needed.
            if let Some(name) = named.or(generated.and_then(|it| it.resource_claim_name.given())) {
                let id = ClaimId { namespace: self.shared(&metadata.namespace), name: name.into() };
                devices.claims.push(PodClaim { id, is_generated: named.is_none() });
            } else if generated.is_none() {
                devices.awaited.get_or_insert(entry.name.text());
            }
        }
        devices.claims.sort();
        devices.claims.dedup_by(|one, other| one.id == other.id);
        if let Request::Exact(request) = request {
            let mapped = self.device_resources.iter().map(|(_, resource)| resource);
            let shared = request
                .iter()
                .map(|(it, _)| it)
                .filter(|it| stands_for_devices(it, mapped.clone()));
            devices.from_plugins = sorted(shared.cloned());
        }
        if let Some(json) = metadata.annotations.devices.given().filter(|_| is_placeholder) {
            let counted = json::parse::<model::Resources>(json).ok();
            devices.counted =
                counted.filter(|it| it.iter().all(|(_, amount)| amount > 0)).unwrap_or_default();
        }
        (devices != PodDevices::default()).then(|| devices.into())
    }
}

/// `mapped` are the names that the settings give to device classes.
pub(super) fn stands_for_devices<'a>(
    resource: &ResourceName,
    mut mapped: impl Iterator<Item = &'a ResourceName>,
) -> bool {
    resource.as_str().starts_with(DeviceClass::RESOURCE_PREFIX) || mapped.any(|it| it == resource)
}

/// The error starts with the part's name.
fn part<'a, T: Default + Deserialize<'a>>(name: &str, json: raw::Later<'a>) -> Result<T, String> {
    json.map_or(Ok(T::default()), |json| json::parse(json.get())).map_err(|cause| {
        let unknown =
            cause.strip_prefix("unknown field ").or(cause.strip_prefix("unknown variant "));
        match unknown.and_then(|rest| rest.split(',').next()) {
            Some(field) => format!("{name}: Alicorn does not support the field {field}"),
            None => format!("{name}: {cause}"),
        }
    })
}

/// The cause becomes the object's fault, unless it has one already.
fn or_fault<T: Default>(read: Result<T, String>, fault: &mut Option<Text>) -> T {
    read.map_err(|cause| fault.get_or_insert(Text::message(cause))).unwrap_or_default()
}

fn expressions(selectors: &[raw::Selector<'_>]) -> Vec<Text> {
    selectors.iter().map(|it| it.cel.expression.text()).collect()
}

fn opaque(config: &raw::Config<'_>) -> Text {
    config.opaque.map_or("null", |json| json.get()).into()
}

fn amount(listed: &Quantity<'_>) -> Result<model::Quantity, String> {
    let text = listed.as_str();
    match quantity::exact(text) {
        Ok(exact) if exact.0 < 0 => Err(format!("`{text}` is negative")),
        exact => exact.map_err(|error| format!("`{text}` {error}")),
    }
}

fn amounts(listed: &json::Map<'_, Quantity<'_>>) -> Result<Quantities, String> {
    listed.iter().map(|(name, it)| Ok((name.text(), amount(it)?))).collect()
}
