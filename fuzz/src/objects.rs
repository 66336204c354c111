//! Pods, nodes, namespaces, storage objects, devices and policies, from JSON to events.

use std::collections::BTreeSet;

use alicorn_core::manifest::{Decoder, Unidentified};
use alicorn_core::{Event, Kind};

use crate::assert_printable;

/// The events for those objects that can be identified.
pub(crate) fn decode(objects: &[&str]) -> Vec<Event> {
    let mut decoder = Decoder::default();
    let mut events = Vec::new();
    for json in objects {
        let decoded = event(&mut decoder, json);
        assert_eq!(decoded, event(&mut Decoder::default(), json), "earlier objects had a say");
        match decoded {
            Ok(event) => events.push(event),
            Err(error) => assert_printable(&error.to_string()),
        }
    }
    // Most changes to a pod are ones that the API server refuses. The histories make those that it allows.
    let mut uids = BTreeSet::new();
    events.retain(|event| !matches!(event, Event::PodSeen(pod) if !uids.insert(pod.uid.clone())));
    // Nor does the API server show two states of a claim or volume under one version.
    let mut ids = BTreeSet::new();
    events.retain(|event| !matches!(event, Event::StorageSeen(it) if !ids.insert(it.id())));
    let mut ids = BTreeSet::new();
    events.retain(|event| !matches!(event, Event::DraSeen(it) if !ids.insert(it.id())));
    events
}

fn event(decoder: &mut Decoder, json: &str) -> Result<Event, Unidentified> {
    let kind = json.strip_prefix(r#"{"kind":""#).and_then(|rest| rest.split('"').next());
    Ok(match kind.unwrap_or_default() {
        "Node" => Event::NodeSeen(decoder.node(json)?.into()),
        "Namespace" => Event::NamespaceSeen(decoder.namespace(json)?.into()),
        "PersistentVolumeClaim" => Event::StorageSeen(decoder.claim(json)?),
        "PersistentVolume" => Event::StorageSeen(decoder.volume(json)?),
        "StorageClass" => Event::StorageSeen(decoder.storage_class(json)?),
        "CSINode" => Event::StorageSeen(decoder.csi_node(json)?),
        "CSIDriver" => Event::StorageSeen(decoder.csi_driver(json)?),
        "CSIStorageCapacity" => Event::StorageSeen(decoder.storage_capacity(json)?),
        "VolumeAttachment" => Event::StorageSeen(decoder.attachment(json)?),
        "DeviceClass" => Event::DraSeen(decoder.dra_object(Kind::DeviceClasses, json)?),
        "ResourceSlice" => Event::DraSeen(decoder.dra_object(Kind::ResourceSlices, json)?),
        "ResourceClaim" => Event::DraSeen(decoder.dra_object(Kind::ResourceClaims, json)?),
        "PriorityClass" => Event::PolicySeen(decoder.priority_class(json)?),
        "PodDisruptionBudget" => Event::PolicySeen(decoder.budget(json)?),
        _ => Event::PodSeen(decoder.pod(json)?.into()),
    })
}
