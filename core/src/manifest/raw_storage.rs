//! The fields of storage objects that are read, as Kubernetes spells them.

use serde::Deserialize;

use super::json::{Map, Str};
use super::quantity::Quantity;
use super::raw::{LabelSelector, NodeSelector, Presence, Requirements, ResourceList, objects};
use super::volumes::Source;

objects! {
    Metadata {
        uid: Str<'a>,
        namespace: Str<'a>,
        name: Str<'a>,
        resource_version: Str<'a>,
        deletion_timestamp: Presence,
        labels: Map<'a, Str<'a>>,
        annotations: Annotations<'a>,
        owner_references: Vec<Reference<'a>>,
    }

    Annotations {
        #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
        class: Option<Str<'a>>,
        #[serde(rename = "pv.kubernetes.io/bind-completed")]
        bind_completed: Presence,
        #[serde(rename = "volume.kubernetes.io/selected-node")]
        selected_node: Option<Str<'a>>,
    }

    Reference {
        uid: Str<'a>,
        namespace: Str<'a>,
        name: Str<'a>,
        controller: bool,
    }

    Status {
        phase: Str<'a>,
    }

    Claim {
        metadata: Metadata<'a>,
        spec: ClaimSpec<'a>,
        status: Status<'a>,
    }

    ClaimSpec {
        storage_class_name: Str<'a>,
        volume_name: Str<'a>,
        resources: Requirements<'a>,
        access_modes: Vec<Str<'a>>,
        volume_mode: Str<'a>,
        volume_attributes_class_name: Str<'a>,
        selector: LabelSelector<'a>,
    }

    Volume {
        metadata: Metadata<'a>,
        spec: VolumeSpec<'a>,
        status: Status<'a>,
    }

    VolumeSpec {
        storage_class_name: Str<'a>,
        claim_ref: Option<Reference<'a>>,
        capacity: ResourceList<'a>,
        access_modes: Vec<Str<'a>>,
        volume_mode: Str<'a>,
        volume_attributes_class_name: Str<'a>,
        node_affinity: VolumeAffinity<'a>,
        csi: Option<Source<'a>>,
        aws_elastic_block_store: Option<Source<'a>>,
        gce_persistent_disk: Option<Source<'a>>,
        azure_disk: Option<Source<'a>>,
        cinder: Option<Source<'a>>,
        portworx_volume: Option<Source<'a>>,
    }

    VolumeAffinity {
        required: Option<NodeSelector<'a>>,
    }

    StorageClass {
        metadata: Metadata<'a>,
        provisioner: Str<'a>,
        volume_binding_mode: Str<'a>,
        allowed_topologies: Vec<TopologyTerm<'a>>,
    }

    TopologyTerm {
        match_label_expressions: Vec<TopologyExpression<'a>>,
    }

    TopologyExpression {
        key: Str<'a>,
        values: Vec<Str<'a>>,
    }

    CsiNode {
        metadata: Metadata<'a>,
        spec: CsiNodeSpec<'a>,
    }

    CsiNodeSpec {
        drivers: Vec<NodeDriver<'a>>,
    }

    NodeDriver {
        name: Str<'a>,
        allocatable: Allocatable,
    }

    CsiDriver {
        metadata: Metadata<'a>,
        spec: CsiDriverSpec,
    }

    Capacity {
        metadata: Metadata<'a>,
        storage_class_name: Str<'a>,
        node_topology: Option<LabelSelector<'a>>,
        capacity: Option<Quantity<'a>>,
        maximum_volume_size: Option<Quantity<'a>>,
    }

    Attachment {
        metadata: Metadata<'a>,
        spec: AttachmentSpec<'a>,
    }

    AttachmentSpec {
        attacher: Str<'a>,
        node_name: Str<'a>,
        source: AttachmentSource<'a>,
    }

    AttachmentSource {
        persistent_volume_name: Str<'a>,
    }
}

#[derive(Default, Deserialize)]
pub(super) struct Allocatable {
    pub count: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CsiDriverSpec {
    pub storage_capacity: Option<bool>,
}
