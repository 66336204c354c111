//! Holds each bind and each allocation against the ResourceClaims that the checker has seen.

use serde_json::Value;

use super::record::Record;
use super::{Verdict, require};
use crate::effect::ClaimWrite;
use crate::event::Kind;
use crate::model::{ClaimId, Dra, DraId, NodeName, Pod, ResourceClaim};

impl Record {
    fn resource_claim(&self, id: &ClaimId) -> Option<&ResourceClaim> {
        if let Dra::Claim(claim) = &self.devices.get(&DraId::Claim(id.clone()))?.0 {
            Some(claim)
        } else {
            None
        }
    }
}

pub(super) fn check_bind(pod: &Pod, node: &NodeName, record: &Record) -> Verdict {
    let Some(devices) = pod.devices.as_ref().filter(|_| pod.needs_resource_claims()) else {
        return Ok(());
    };
    record.check_lists(Kind::DEVICES)?;
    require!(
        devices.awaited.is_none(),
        BoundClaimsAreReady,
        "{} is bound before it has its claims",
        pod.uid
    );
    for named in &devices.claims {
        let claim = record.resource_claim(&named.id).filter(|it| it.is_reserved_for(&pod.uid));
        let allocation = claim.and_then(|it| it.allocation.as_ref());
        let is_ready =
            allocation.zip(record.nodes.get(node)).is_some_and(|(it, node)| it.reaches(node));
        require!(
            is_ready,
            BoundClaimsAreReady,
            "{} is bound to {node}, and {} is {claim:?}",
            pod.uid,
            named.id
        );
    }
    Ok(())
}

pub(super) fn check_write(write: &ClaimWrite, record: &Record) -> Verdict {
    record.check_picture()?;
    record.check_lists(Kind::DEVICES)?;
    let patch: Value = serde_json::from_str(write.patch.as_str()).unwrap_or_default();
    let text = |json: &Value, path| {
        json.pointer(path).and_then(Value::as_str).unwrap_or_default().to_owned()
    };
    let guards = [text(&patch, "/metadata/uid"), text(&patch, "/metadata/resourceVersion")];
    let seen =
        record.resource_claim(&write.claim).map(|it| [it.uid.to_string(), it.version.to_string()]);
    require!(
        seen == Some(guards),
        WritesNameAUid,
        "{write:?} is not guarded by the version last seen"
    );
    let results = patch.pointer("/status/allocation/devices/results").and_then(Value::as_array);
    for result in results.into_iter().flatten().filter(|it| it.get("adminAccess").is_none()) {
        let device = ["/driver", "/pool", "/device"].map(|path| text(result, path));
        let claims = record
            .devices
            .values()
            .filter_map(|it| if let Dra::Claim(it) = &it.0 { Some(it) } else { None });
        let mut taken = claims.filter_map(|it| it.allocation.as_ref()).flat_map(|it| &it.results);
        let rival = taken.find(|it| {
            [it.pool.driver.as_str(), it.pool.name.as_str(), it.device.as_str()] == device
                && !it.has_admin_access
                && (it.share.is_none() || result.get("shareID").is_none())
        });
        require!(rival.is_none(), NoDeviceIsPromisedTwice, "{} is given {rival:?}", write.claim);
    }
    Ok(())
}
