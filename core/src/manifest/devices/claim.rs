//! ResourceClaims. The devices of a claim with a fault still count as taken.

use super::{amounts, expressions, opaque, or_fault, part, raw};
use crate::manifest::Decoder;
use crate::manifest::constraints::toleration;
use crate::manifest::selector::node_term;
use crate::model::{
    AllocationResult, ClaimId, ClaimSpec, DeviceAllocation, DeviceConstraint, DeviceRequest,
    MOST_DEVICES, PoolId, ResourceClaim, Text,
};

/// As the API server has them.
const MOST_REQUESTS: usize = 32;
const MOST_SUB_REQUESTS: usize = 8;

impl Decoder {
    pub(super) fn resource_claim(
        &mut self,
        id: ClaimId,
        raw::Object { metadata, spec, status }: &raw::Object<'_>,
        mut fault: Option<Text>,
    ) -> ResourceClaim {
        let status: raw::ClaimStatus<'_> = or_fault(part("status", *status), &mut fault);
        let allocation = status.allocation.map(|it| self.allocation(&it, &mut fault).into());
        let spec =
            part("spec", *spec).and_then(|it: raw::ClaimSpec<'_>| self.claim_spec(&it.devices));
        let controller = metadata.owner_references.iter().find(|owner| owner.controller);
        ResourceClaim {
            id,
            uid: metadata.uid.text().into(),
            version: metadata.resource_version.text().into(),
            terminating: metadata.deletion_timestamp.is_some(),
            owner: controller.map(|owner| owner.uid.text().into()),
            finalizers: metadata.finalizers.clone(),
            spec: self.claim_specs.share(or_fault(spec, &mut fault).into()),
            allocation,
            reserved_for: status.reserved_for,
            fault,
        }
    }

    fn claim_spec(&mut self, listed: &raw::DeviceClaim<'_>) -> Result<ClaimSpec, String> {
        if listed.requests.len().max(listed.constraints.len()) > MOST_REQUESTS {
            return Err(format!("it has more than {MOST_REQUESTS} requests or constraints"));
        }
        let requests = listed.requests.iter().map(|it| {
            self.alternatives(it).map_err(|cause| format!("request {}: {cause}", it.name))
        });
        let requests = requests.collect::<Result<Vec<_>, _>>()?;
        let least =
            requests.iter().filter_map(|all| all.iter().map(|it| it.count.unwrap_or(1)).min());
        let least = least.fold(0, usize::saturating_add);
        if least > MOST_DEVICES {
            return Err(format!(
                "it asks for {least} devices, and a claim can have {MOST_DEVICES}"
            ));
        }
        let constraints = listed.constraints.iter().map(|it| {
            let (attribute, is_distinct) =
                match (it.match_attribute.given(), it.distinct_attribute.given()) {
                    (Some(name), None) => (name.into(), false),
                    (None, Some(name)) => (name.into(), true),
                    _ => return Err("a constraint needs matchAttribute or distinctAttribute"),
                };
            Ok(DeviceConstraint { requests: it.requests.clone(), attribute, is_distinct })
        });
        Ok(ClaimSpec {
            requests,
            constraints: constraints.collect::<Result<_, _>>()?,
            config: listed.config.iter().map(|it| (it.requests.clone(), opaque(it))).collect(),
        })
    }

    fn alternatives(&mut self, listed: &raw::Request<'_>) -> Result<Vec<DeviceRequest>, String> {
        match (&listed.exactly, listed.first_available.len()) {
            (Some(exactly), 0) => Ok(vec![self.request(&listed.name, exactly)?]),
            (None, 1..=MOST_SUB_REQUESTS) => (listed.first_available.iter())
                .map(|it| self.request(&format!("{}/{}", listed.name, it.name), it))
                .collect(),
            _ => Err(format!("it needs `exactly`, or 1 to {MOST_SUB_REQUESTS} `firstAvailable`")),
        }
    }

    fn request(
        &mut self,
        name: &str,
        listed: &raw::SubRequest<'_>,
    ) -> Result<DeviceRequest, String> {
        let tolerations: Vec<_> = part("tolerations", listed.tolerations)?;
        Ok(DeviceRequest {
            name: self.shared(name),
            class: self.shared(listed.device_class_name.given().ok_or("no deviceClassName")?),
            selectors: expressions(&listed.selectors),
            count: match &*listed.allocation_mode {
                "" | "ExactCount" => Some(listed.count.max(1)),
                "All" => None,
                other => {
                    return Err(format!("Alicorn does not support the allocationMode `{other}`"));
                }
            },
            has_admin_access: listed.admin_access,
            capacity: amounts(&listed.capacity.requests)?,
            tolerations: tolerations.iter().filter_map(toleration).collect(),
            tolerations_json: listed.tolerations.map(|it| it.get().into()).unwrap_or_default(),
        })
    }

    fn allocation(
        &mut self,
        listed: &raw::Allocation<'_>,
        fault: &mut Option<Text>,
    ) -> DeviceAllocation {
        let results = &listed.devices.results;
        if results.iter().any(|it| !it.binding_conditions.is_empty()) {
            fault.get_or_insert("status: Alicorn does not support bindingConditions".into());
        }
        let results = results.iter().map(|it| AllocationResult {
            request: self.shared(&it.request),
            pool: PoolId { name: self.shared(&it.pool), driver: self.shared(&it.driver) },
            device: self.shared(&it.device),
            has_admin_access: it.admin_access,
            // A share that cannot be read counts as the whole device.
            share: it.share_id.and_then(|_| amounts(&it.consumed_capacity).ok()),
        });
        let nodes = listed.node_selector.as_ref().map(|it| &it.node_selector_terms);
        DeviceAllocation {
            results: results.collect(),
            nodes: nodes.map(|terms| terms.iter().filter_map(node_term).collect()),
        }
    }
}
