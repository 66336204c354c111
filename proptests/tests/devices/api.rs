//! The API server with its watches, and the claim controller. Like the real one, it guards next to nothing.

use std::collections::{BTreeMap, VecDeque};

use alicorn_core::manifest::Decoder;
use alicorn_core::model::{ClaimId, DraId};
use alicorn_core::{Event, Kind};
use serde_json::{Value, json};

use crate::manifests::RESOURCE;

pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// The first three change during a history.
pub const KINDS: [Kind; 7] = [
    Kind::Pods,
    Kind::ResourceClaims,
    Kind::ResourceSlices,
    Kind::DeviceClasses,
    Kind::PodGroups,
    Kind::Namespaces,
    Kind::Nodes,
];

#[derive(Default)]
pub struct Api {
    objects: BTreeMap<(Kind, String), Value>,
    /// What each watch has yet to deliver.
    pub watches: BTreeMap<Kind, VecDeque<Event>>,
    pub version: usize,
    /// The claims that are made from a template, by the name of their pod.
    pub templates: BTreeMap<String, Value>,
}

impl Api {
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind, name.into()))
    }

    pub fn all(&self, kind: Kind) -> Vec<Value> {
        self.objects.iter().filter(|((of, _), _)| *of == kind).map(|(_, it)| it.clone()).collect()
    }

    /// No name is used twice, so it serves as the UID.
    pub fn put(&mut self, kind: Kind, mut object: Value) {
        let name = name(&object).to_owned();
        self.version += 1;
        object["metadata"]["uid"] = name.as_str().into();
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.watches.entry(kind).or_default().push_back(seen(kind, &object));
        self.objects.insert((kind, name), object);
    }

    pub fn patch(&mut self, kind: Kind, name: &str, patch: &Value) {
        if let Some(mut object) = self.get(kind, name).cloned() {
            json_patch::merge(&mut object, patch);
            let (allocation, consumers) = (&object["status"]["allocation"], consumers(&object));
            assert!(
                !allocation.is_null() || consumers.is_empty(),
                "a reservation without an allocation: {object}"
            );
            if Some(&object) != self.get(kind, name) {
                self.put(kind, object);
            }
        }
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        let gone = match kind {
            Kind::Pods => Event::PodGone(name.into()),
            Kind::Nodes => Event::NodeGone { name: name.into(), uid: name.into() },
            Kind::Namespaces => Event::NamespaceGone(name.into()),
            Kind::PodGroups => {
                Event::WorkloadGone(kind.workload("ns".into(), name.into()).unwrap())
            }
            Kind::DeviceClasses => Event::DraGone(DraId::Class(name.into())),
            Kind::ResourceSlices => Event::DraGone(DraId::Slice(name.into())),
            _ => {
                Event::DraGone(DraId::Claim(ClaimId { namespace: "ns".into(), name: name.into() }))
            }
        };
        self.objects
            .remove(&(kind, name.into()))
            .inspect(|_| self.watches.entry(kind).or_default().push_back(gone));
    }

    pub fn list(&self, kind: Kind) -> VecDeque<Event> {
        let objects = self.all(kind).into_iter().map(|it| seen(kind, &it));
        [Event::ListStarted(kind)]
            .into_iter()
            .chain(objects)
            .chain([Event::ListFinished(kind)])
            .collect()
    }

    pub fn is_live(&self, pod: &str) -> bool {
        self.get(Kind::Pods, pod).is_some_and(|it| it["status"]["phase"] != "Succeeded")
    }

    /// Makes claims from templates, drops the consumers that have ended, and frees a claim with its last one.
    pub fn control(&mut self) {
        for (pod, mut claim) in std::mem::take(&mut self.templates) {
            claim["metadata"]["ownerReferences"] = json!([{"uid": pod, "controller": true}]);
            let status = json!({"resourceClaimStatuses": [{"name": "own", "resourceClaimName": name(&claim)}]});
            self.put(Kind::ResourceClaims, claim);
            self.patch(Kind::Pods, &pod, &json!({"status": status}));
        }
        for claim in self.all(Kind::ResourceClaims) {
            let (all, name) = (consumers(&claim), name(&claim));
            let stays =
                |it: &&Value| it["resource"] != "pods" || self.is_live(it["uid"].as_str().unwrap());
            let rest = Vec::from_iter(all.iter().filter(stays));
            if rest.len() < all.len()
                && rest.is_empty()
                && claim["metadata"]["finalizers"] == json!([FINALIZER])
            {
                self.patch(Kind::ResourceClaims, name, &json!({"status": null}));
                self.patch(Kind::ResourceClaims, name, &json!({"metadata": {"finalizers": null}}));
            } else if rest.len() < all.len() {
                self.patch(Kind::ResourceClaims, name, &json!({"status": {"reservedFor": rest}}));
            }
            if claim["metadata"]["ownerReferences"][0]["uid"]
                .as_str()
                .is_some_and(|it| !self.is_live(it))
            {
                self.delete(Kind::ResourceClaims, name);
            }
        }
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn consumers(claim: &Value) -> &[Value] {
    claim["status"]["reservedFor"].as_array().map_or(&[], Vec::as_slice)
}

/// The names of those that a pod has been given.
pub fn claims_of(pod: &Value) -> Vec<&str> {
    let lists = [&pod["spec"]["resourceClaims"], &pod["status"]["resourceClaimStatuses"]];
    lists
        .into_iter()
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(|it| it["resourceClaimName"].as_str())
        .collect()
}

fn seen(kind: Kind, object: &Value) -> Event {
    let mut decoder =
        Decoder::default().with_device_resources(vec![("gpu".into(), RESOURCE.into())]);
    let json = &object.to_string();
    match kind {
        Kind::Pods => Event::PodSeen(decoder.pod(json).unwrap().into()),
        Kind::Nodes => Event::NodeSeen(decoder.node(json).unwrap().into()),
        Kind::Namespaces => Event::NamespaceSeen(decoder.namespace(json).unwrap().into()),
        Kind::PodGroups => {
            decoder.pod_group_of(kind, json).map(|(id, it)| Event::WorkloadSeen(id, it)).unwrap()
        }
        _ => Event::DraSeen(decoder.dra_object(kind, json).unwrap()),
    }
}
