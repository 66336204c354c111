//! The writes to ResourceClaims. Each goes out at once, and gets exactly one answer.

use std::sync::Arc;

use alicorn_core::{ClaimOutcome, ClaimWrite, Event};
use kube::core::params::{Patch, PatchParams};
use serde_json::value::RawValue;
use tracing::debug;

use super::api::{Api, Request, Response, briefly_answered};
use super::api_health::Right;
use crate::daemon::{Inbox, Input};

const OF_METADATA: Right = Right::new("patch", "resourceclaims");
const OF_STATUS: Right = Right::new("patch", "resourceclaims/status");

#[derive(Clone)]
pub(crate) struct ClaimWrites {
    pub api: Api,
    pub inbox: Inbox,
}

impl ClaimWrites {
    pub fn send(&self, write: Arc<ClaimWrite>) {
        let Self { api, inbox } = self.clone();
        tokio::spawn(async move {
            let right = if write.is_status { OF_STATUS } else { OF_METADATA };
            let outcome =
                outcome(api.call_and_report(&right, briefly_answered(request(&write))).await);
            debug!("{write:?}: {outcome:?}");
            let (claim, serial) = (write.claim.clone(), write.serial);
            inbox.send(Input::Event(Event::ClaimAnswered { claim, serial, outcome })).await;
        });
    }
}

fn request(ClaimWrite { claim, is_status, patch, .. }: &ClaimWrite) -> Request {
    let path = format!("/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims", claim.namespace);
    let (claims, name, params) =
        (kube::core::Request::new(path), claim.name.as_str(), PatchParams::default());
    let patch: &RawValue =
        serde_json::from_str(patch.as_str()).map_err(kube::core::request::Error::SerializeBody)?;
    match is_status {
        true => claims.patch_subresource("status", name, &params, &Patch::Merge(patch)),
        false => claims.patch(name, &params, &Patch::Merge(patch)),
    }
}

fn outcome(response: Response) -> ClaimOutcome {
    match response {
        Ok(_) => ClaimOutcome::Written,
        Err(failure) if matches!(failure.code(), Some(404 | 409)) => ClaimOutcome::Conflict,
        Err(failure) if failure.did_nothing() => ClaimOutcome::Refused(failure.to_string().into()),
        Err(failure) => ClaimOutcome::Unknown(failure.to_string().into()),
    }
}
