//! The admission webhook's writes. Each says whether it landed, and a failure is logged with what to fix.

use kube::core::params::{Patch, PatchParams};
use serde_json::Value;

use super::api::{Api, WRITE_LIMIT};
use super::api_health::{Impact, Right};

impl Api {
    /// `path` is that of a collection. An `Apply` creates the object, or takes its fields from other writers.
    pub async fn patch(&self, path: &str, name: &str, patch: Patch<Value>) -> bool {
        let is_apply = matches!(patch, Patch::Apply(_));
        let params = PatchParams { force: is_apply, ..PatchParams::apply("alicorn") };
        let request = kube::core::Request::new(path).patch(name, &params, &patch);
        let resource = path.rsplit('/').next().unwrap_or_default();
        let right = Right { verb: "patch", resource: resource.to_owned().into() };
        let Err(failure) = self.call(&right, request, WRITE_LIMIT).await else { return true };
        // A conflict means that another replica was quicker.
        if failure.code() != Some(409) {
            self.health.failed(&right, &failure, Impact::Tolerable);
        }
        false
    }
}
