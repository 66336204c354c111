//! The sources of volumes, as pods and PersistentVolumes spell them.

use std::collections::BTreeSet;

use super::json::Str;
use super::raw::{self, Presence, objects};
use super::selector::sorted;
use crate::model::{ClaimId, ClaimUse, Device, Disk, PodVolumes, Text};

/// In-tree plugins whose work a CSI driver has taken over: the source, the provisioner and the driver.
pub(super) const MIGRATED: [(&str, &str, &str); 5] = [
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

objects! {
    PodVolume {
        name: Str<'a>,
        persistent_volume_claim: Option<Source<'a>>,
        ephemeral: Presence,
        iscsi: Option<Source<'a>>,
        rbd: Option<Source<'a>>,
        aws_elastic_block_store: Option<Source<'a>>,
        gce_persistent_disk: Option<Source<'a>>,
        azure_disk: Option<Source<'a>>,
        cinder: Option<Source<'a>>,
        portworx_volume: Option<Source<'a>>,
    }

    // The fields of all kinds of source together.
    Source {
        claim_name: Str<'a>,
        read_only: bool,
        #[serde(rename = "volumeID")]
        volume_id: Str<'a>,
        pd_name: Str<'a>,
        #[serde(rename = "diskURI")]
        disk_uri: Str<'a>,
        iqn: Str<'a>,
        monitors: Vec<Str<'a>>,
        pool: Str<'a>,
        image: Str<'a>,
        driver: Str<'a>,
        volume_handle: Str<'a>,
    }
}

/// The name and the device of whichever source is given. They come in the order of [`MIGRATED`].
pub(super) fn migrated(sources: [&Option<Source<'_>>; 5]) -> Option<(&'static str, Device)> {
    MIGRATED.into_iter().zip(sources).find_map(|((kind, _, driver), source)| {
        let Source { volume_id, pd_name, disk_uri, .. } = source.as_ref()?;
        let handle = match kind {
            // The zone in `aws://zone/id` is no part of the handle.
            "awsElasticBlockStore" => volume_id.rsplit('/').next().unwrap_or_default().into(),
            "gcePersistentDisk" => {
                format!("projects/UNSPECIFIED/zones/UNSPECIFIED/disks/{pd_name}").into()
            }
            "azureDisk" => disk_uri.text(),
            _ => volume_id.text(),
        };
        Some((kind, Device { driver: driver.into(), handle }))
    })
}

pub(super) fn of_pod(pod: &raw::Pod<'_>) -> PodVolumes {
    let volumes = &pod.spec.volumes;
    let mut seen = BTreeSet::new();
    let claims = volumes.iter().filter_map(|volume| volume.claim(pod));
    PodVolumes {
        claims: claims.filter(|claim| seen.insert(claim.id.clone())).collect(),
        disks: sorted(volumes.iter().flat_map(PodVolume::disks)),
        devices: sorted(volumes.iter().filter_map(|volume| Some(volume.migrated()?.1))),
    }
}

/// An inline in-tree volume that Kubernetes would translate for a CSI driver. It is counted on a running pod, but
/// Alicorn does not translate its topology, and so cannot place a new pod that has one.
pub(super) fn unsupported(volumes: &[PodVolume<'_>]) -> Option<Text> {
    let mut kinds = volumes.iter().filter_map(|volume| Some(volume.migrated()?.0));
    let kind = kinds.find(|kind| !matches!(*kind, "awsElasticBlockStore" | "gcePersistentDisk"))?;
    Some(format!("inline {kind} volumes").into())
}

impl PodVolume<'_> {
    fn claim(&self, pod: &raw::Pod<'_>) -> Option<ClaimUse> {
        let raw::PodMetadata { namespace, name, uid, .. } = &pod.metadata;
        let (name, ephemeral_of) = match (&self.persistent_volume_claim, &self.ephemeral) {
            (Some(source), _) => (source.claim_name.text().into(), None),
            (None, Some(_)) => (format!("{name}-{}", self.name).into(), Some(uid.text().into())),
            (None, None) => return None,
        };
        Some(ClaimUse { id: ClaimId { namespace: namespace.text().into(), name }, ephemeral_of })
    }

    fn disks(&self) -> Vec<Disk> {
        let mut disks = Vec::new();
        let mut add = |address: &[&str], read_only| {
            let address = address.iter().copied().map(Text::from).collect();
            disks.push(Disk { address, read_only })
        };
        if let Some(ebs) = &self.aws_elastic_block_store {
            // Not even readers can share one.
            add(&["aws", &ebs.volume_id], false);
        }
        if let Some(disk) = &self.gce_persistent_disk {
            add(&["gce", &disk.pd_name], disk.read_only);
        }
        if let Some(iscsi) = &self.iscsi {
            add(&["iscsi", &iscsi.iqn], iscsi.read_only);
        }
        if let Some(rbd) = &self.rbd {
            let pool = rbd.pool.given().unwrap_or("rbd");
            for monitor in &rbd.monitors {
                add(&["rbd", monitor, pool, &rbd.image], rbd.read_only);
            }
        }
        disks
    }

    fn migrated(&self) -> Option<(&'static str, Device)> {
        migrated([
            &self.aws_elastic_block_store,
            &self.gce_persistent_disk,
            &self.azure_disk,
            &self.cinder,
            &self.portworx_volume,
        ])
    }
}
