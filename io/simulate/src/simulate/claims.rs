//! ResourceClaims as the API server keeps them, and Kubernetes' claim controller.

use std::collections::{BTreeMap, BTreeSet};

use alicorn_core::model::ClaimId;
use serde_json::{Value, json};

use super::input::{Object, Role};
use super::workloads::instance;
use crate::json::Manifest;

const CONSUMERS: &str = "/status/reservedFor";
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

#[derive(Default)]
pub(super) struct Claims {
    templates: BTreeMap<ClaimId, Value>,
    /// As JSON, which takes far less memory than a tree.
    by_id: BTreeMap<ClaimId, String>,
    /// The claims that have been reserved for each UID.
    by_consumer: BTreeMap<String, BTreeSet<ClaimId>>,
}

impl Claims {
    pub fn new(objects: &[Object]) -> Self {
        let templates = objects.iter().filter(|it| it.role == Role::ClaimTemplate);
        let templates = templates.map(|it| {
            (id_in(&it.json, it.name()), it.json.at("/spec").cloned().unwrap_or_default())
        });
        Self { templates: templates.collect(), ..Self::default() }
    }

    /// Those that the pod lacks. Their names are written into its status.
    pub fn generate(&self, pod: &mut Value) -> Vec<Value> {
        let mut claims = Vec::new();
        for entry in Vec::from(pod.list("/spec/resourceClaims")) {
            let name = entry.text("/name");
            let has_claim =
                pod.list("/status/resourceClaimStatuses").iter().any(|it| it.text("/name") == name);
            let template =
                self.templates.get(&id_in(pod, entry.text("/resourceClaimTemplateName")));
            let Some(template) = template.filter(|_| !has_claim) else { continue };
            let stem = format!("{}-{name}", pod.text("/metadata/name"));
            let free = (0..)
                .map(|it| format!("{stem}-{it}"))
                .find(|it| !self.by_id.contains_key(&id_in(pod, it)));
            let mut claim =
                instance(template, pod.text("/metadata/namespace"), &free.unwrap_or(stem));
            claim.push(
                "/metadata/ownerReferences",
                json!({ "uid": pod.text("/metadata/uid"), "controller": true }),
            );
            let status = json!({ "name": name, "resourceClaimName": claim.text("/metadata/name") });
            pod.push("/status/resourceClaimStatuses", status);
            claims.push(claim);
        }
        claims
    }

    /// Stores it under a new version, and returns it so.
    pub fn keep(&mut self, mut claim: Value) -> String {
        let version = claim.text("/metadata/resourceVersion").parse::<u64>().unwrap_or(0);
        claim.set("/metadata/resourceVersion", version.wrapping_add(1).to_string());
        let (id, json) = (id_in(&claim, claim.text("/metadata/name")), claim.to_string());
        for consumer in claim.list(CONSUMERS) {
            self.by_consumer.entry(consumer.text("/uid").into()).or_default().insert(id.clone());
        }
        self.by_id.insert(id, json.clone());
        json
    }

    /// `None` if the claim has another version than the patch is for.
    pub fn patch(&mut self, id: &ClaimId, patch: &Value) -> Option<String> {
        const VERSION: &str = "/metadata/resourceVersion";
        let mut claim = self.get(id).filter(|it| it.at(VERSION) == patch.at(VERSION))?;
        json_patch::merge(&mut claim, patch);
        Some(self.keep(claim))
    }

    /// The pod has gone. Returns the claims that change by that.
    pub fn release(&mut self, uid: &str) -> Vec<String> {
        let ids = self.by_consumer.remove(uid).unwrap_or_default();
        let release = |id| {
            let mut claim = self.get(&id)?;
            let rest = Vec::from_iter(
                claim.list(CONSUMERS).iter().filter(|it| it.text("/uid") != uid).cloned(),
            );
            (rest.len() < claim.list(CONSUMERS).len()).then_some(())?;
            match rest.is_empty() && claim.list("/metadata/finalizers").contains(&FINALIZER.into())
            {
                true => claim.set("/status", Value::Null),
                false => claim.set(CONSUMERS, rest),
            }
            Some(self.keep(claim))
        };
        ids.into_iter().filter_map(release).collect()
    }

    fn get(&self, id: &ClaimId) -> Option<Value> {
        serde_json::from_str(self.by_id.get(id)?).ok()
    }
}

/// Of that name in the object's namespace.
fn id_in(object: &Value, name: &str) -> ClaimId {
    ClaimId { namespace: object.text("/metadata/namespace").into(), name: name.into() }
}
