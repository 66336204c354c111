//! How an object of each kind becomes an event.

use std::sync::Arc;

use alicorn_core::manifest::Decoder;
use alicorn_core::{Event, Kind};

/// The event by which a watch shows this object.
pub fn decode(kind: Kind, decoder: &mut Decoder, json: &str) -> Result<Event, String> {
    let workload_seen = |(id, workload)| Event::WorkloadSeen(id, workload);
    let event = match kind {
        Kind::Pods => decoder.pod(json).map(Arc::new).map(Event::PodSeen),
        Kind::Nodes => decoder.node(json).map(Arc::new).map(Event::NodeSeen),
        Kind::Namespaces => decoder.namespace(json).map(Arc::new).map(Event::NamespaceSeen),
        Kind::Claims => decoder.claim(json).map(Event::StorageSeen),
        Kind::Volumes => decoder.volume(json).map(Event::StorageSeen),
        Kind::StorageClasses => decoder.storage_class(json).map(Event::StorageSeen),
        Kind::CsiNodes => decoder.csi_node(json).map(Event::StorageSeen),
        Kind::CsiDrivers => decoder.csi_driver(json).map(Event::StorageSeen),
        Kind::StorageCapacities => decoder.storage_capacity(json).map(Event::StorageSeen),
        Kind::VolumeAttachments => decoder.attachment(json).map(Event::StorageSeen),
        Kind::DeviceClasses | Kind::ResourceSlices | Kind::ResourceClaims => {
            decoder.dra_object(kind, json).map(Event::DraSeen)
        }
        Kind::PriorityClasses => decoder.priority_class(json).map(Event::PolicySeen),
        Kind::Budgets => decoder.budget(json).map(Event::PolicySeen),
        Kind::PodGroups | Kind::VolcanoPodGroups | Kind::KubernetesPodGroups => {
            decoder.pod_group_of(kind, json).map(workload_seen)
        }
        Kind::SparkApplications => decoder.spark_application(json).map(workload_seen),
        _ => return Err("the scheduler does not watch its kind".into()),
    };
    event.map_err(|cause| cause.to_string())
}
