//! Claims, volumes and the other storage objects. Each needs its name; if anything else is amiss, it has a `fault`.

use super::json::{self, Str};
use super::quantity::{self, Quantity};
use super::raw::ResourceList;
use super::selector::{label_selector, node_term, sorted};
use super::volumes::{MIGRATED, migrated};
use super::{Decoder, Unidentified, identifier, raw_storage as raw};
use crate::model::{
    Attachment, Claim, ClaimId, ClaimRef, CsiDriver, CsiNode, Device, Operator, Requirement,
    Selector, Shape, StorageCapacity, StorageClass, StorageClassName, StorageObject, Text, Volume,
};

type Decoded = Result<StorageObject, Unidentified>;

impl Decoder {
    /// A PersistentVolumeClaim.
    pub fn claim(&mut self, json: &str) -> Decoded {
        json::decode::<raw::Claim<'_>, _>(json, |claim, mut fault| {
            let raw::Claim { metadata, spec, status } = &claim;
            let volume = spec.volume_name.given().map(Into::into);
            // The selector is ignored once a volume is named.
            let selector = volume.is_none().then(|| label_selector(&spec.selector));
            let selector = selector.and_then(|it| salvage("spec.selector", it, &mut fault));
            let annotations = &metadata.annotations;
            let controller = metadata.owner_references.iter().find(|owner| owner.controller);
            let claim = Claim {
                id: ClaimId {
                    namespace: self.shared(identifier("namespace", &metadata.namespace)?),
                    name: identifier("name", &metadata.name)?.into(),
                },
                uid: metadata.uid.text().into(),
                version: metadata.resource_version.text().into(),
                terminating: metadata.deletion_timestamp.is_some(),
                lost: status.phase == "Lost",
                owner: controller.map(|owner| owner.uid.text().into()),
                class: self.class_of(metadata, &spec.storage_class_name),
                volume,
                bind_completed: annotations.bind_completed.is_some(),
                selected_node: annotations.selected_node.as_ref().map(|it| self.shared(it)),
                shape: Shape {
                    size: size("spec.resources.requests", &spec.resources.requests, &mut fault),
                    access_modes: sorted(spec.access_modes.iter().map(|mode| self.shared(mode))),
                    is_block: spec.volume_mode == "Block",
                    attributes_class: self.shared(&spec.volume_attributes_class_name),
                },
                selector: selector.unwrap_or_default(),
                fault,
            };
            Ok(StorageObject::Claim(claim.into()))
        })
    }

    /// A PersistentVolume.
    pub fn volume(&mut self, json: &str) -> Decoded {
        json::decode::<raw::Volume<'_>, _>(json, |volume, mut fault| {
            let raw::Volume { metadata, spec, status } = &volume;
            let (migrated_source, migrated_device) = migrated([
                &spec.aws_elastic_block_store,
                &spec.gce_persistent_disk,
                &spec.azure_disk,
                &spec.cinder,
                &spec.portworx_volume,
            ])
            .unzip();
            let device = spec.csi.as_ref().map(|csi| Device {
                driver: self.shared(&csi.driver),
                handle: csi.volume_handle.text(),
            });
            // Kubernetes matches these against a node's labels alone, so `matchFields` always passes.
            let nodes = spec.node_affinity.required.as_ref().map(|any| {
                sorted(any.node_selector_terms.iter().filter_map(node_term).map(|term| term.labels))
            });
            let volume = Volume {
                name: identifier("name", &metadata.name)?.into(),
                uid: metadata.uid.text().into(),
                version: metadata.resource_version.text().into(),
                labels: self.labels(&metadata.labels),
                terminating: metadata.deletion_timestamp.is_some(),
                available: status.phase == "Available",
                class: self.class_of(metadata, &spec.storage_class_name),
                claim: spec.claim_ref.as_ref().map(|claim| ClaimRef {
                    id: ClaimId {
                        namespace: self.shared(&claim.namespace),
                        name: claim.name.text().into(),
                    },
                    uid: claim.uid.given().map(Into::into),
                }),
                shape: Shape {
                    size: size("spec.capacity", &spec.capacity, &mut fault),
                    access_modes: sorted(spec.access_modes.iter().map(|mode| self.shared(mode))),
                    is_block: spec.volume_mode == "Block",
                    attributes_class: self.shared(&spec.volume_attributes_class_name),
                },
                nodes,
                device: device.or(migrated_device),
                migrated_source: migrated_source.map(Text::from),
                fault,
            };
            Ok(StorageObject::Volume(volume.into()))
        })
    }

    pub fn storage_class(&mut self, json: &str) -> Decoded {
        json::decode::<raw::StorageClass<'_>, _>(json, |class, fault| {
            let named =
                class.provisioner.given().filter(|it| *it != "kubernetes.io/no-provisioner");
            let migrated = MIGRATED.into_iter().find(|(_, in_tree, _)| named == Some(*in_tree));
            let terms = &class.allowed_topologies;
            let class = StorageClass {
                name: self.shared(identifier("name", &class.metadata.name)?),
                provisioner: migrated.map(|(.., driver)| driver).or(named).map(Into::into),
                migrated_provisioner: migrated.map(|(_, in_tree, _)| in_tree.into()),
                waits_for_consumer: class.volume_binding_mode == "WaitForFirstConsumer",
                nodes: (!terms.is_empty()).then(|| sorted(terms.iter().filter_map(topology))),
                fault,
            };
            Ok(StorageObject::Class(class.into()))
        })
    }

    pub fn csi_node(&mut self, json: &str) -> Decoded {
        json::decode::<raw::CsiNode<'_>, _>(json, |raw::CsiNode { metadata, spec }, fault| {
            let name = self.shared(identifier("name", &metadata.name)?);
            let limits = (spec.drivers.iter())
                .filter_map(|driver| Some((self.shared(&driver.name), driver.allocatable.count?)));
            Ok(StorageObject::CsiNode(CsiNode { name, limits: sorted(limits), fault }.into()))
        })
    }

    pub fn csi_driver(&mut self, json: &str) -> Decoded {
        json::decode::<raw::CsiDriver<'_>, _>(json, |raw::CsiDriver { metadata, spec }, fault| {
            let driver = CsiDriver {
                name: self.shared(identifier("name", &metadata.name)?),
                reports_capacity: spec.storage_capacity.unwrap_or(fault.is_some()),
                fault,
            };
            Ok(StorageObject::Driver(driver.into()))
        })
    }

    /// A CSIStorageCapacity.
    pub fn storage_capacity(&mut self, json: &str) -> Decoded {
        json::decode::<raw::Capacity<'_>, _>(json, |listed, mut fault| {
            let nodes = listed.node_topology.as_ref().map(label_selector);
            let largest = listed.maximum_volume_size.as_ref().or(listed.capacity.as_ref());
            let capacity = StorageCapacity {
                namespace: self.shared(identifier("namespace", &listed.metadata.namespace)?),
                name: identifier("name", &listed.metadata.name)?.into(),
                class: self.shared(&listed.storage_class_name),
                nodes: nodes.and_then(|nodes| salvage("nodeTopology", nodes, &mut fault)),
                largest: largest.and_then(|size| salvage("capacity", bytes(size), &mut fault)),
                fault,
            };
            Ok(StorageObject::Capacity(capacity.into()))
        })
    }

    /// A VolumeAttachment.
    pub fn attachment(&mut self, json: &str) -> Decoded {
        json::decode::<raw::Attachment<'_>, _>(json, |raw::Attachment { metadata, spec }, fault| {
            let attachment = Attachment {
                name: identifier("name", &metadata.name)?.into(),
                node: self.shared(&spec.node_name),
                attacher: self.shared(&spec.attacher),
                volume: spec.source.persistent_volume_name.given().map(Into::into),
                fault,
            };
            Ok(StorageObject::Attachment(attachment.into()))
        })
    }

    /// The annotation wins over the field, even if it is empty.
    fn class_of(&mut self, metadata: &raw::Metadata, field: &Str) -> Option<StorageClassName> {
        let name = metadata.annotations.class.as_ref().map_or(field.given(), Str::given)?;
        Some(self.shared(name))
    }
}

/// The value, if there is one. Otherwise the cause becomes the object's fault, unless it has one already.
fn salvage<T>(field: &str, read: Result<T, String>, fault: &mut Option<Text>) -> Option<T> {
    read.map_err(|cause| fault.get_or_insert(Text::message(format_args!("{field}: {cause}")))).ok()
}

fn size(field: &str, listed: &ResourceList<'_>, fault: &mut Option<Text>) -> i64 {
    listed.get("storage").and_then(|size| salvage(field, bytes(size), fault)).unwrap_or(0)
}

fn bytes(size: &Quantity<'_>) -> Result<i64, String> {
    quantity::read("storage", size.as_str()).map(|(_, bytes)| bytes)
}

/// `None` for an empty term, which matches no node.
fn topology(term: &raw::TopologyTerm<'_>) -> Option<Selector> {
    let requirements = sorted(term.match_label_expressions.iter().map(|expression| Requirement {
        key: expression.key.text(),
        operator: Operator::In(sorted(expression.values.iter().map(Str::text))),
    }));
    (!requirements.is_empty()).then_some(Selector(requirements))
}
