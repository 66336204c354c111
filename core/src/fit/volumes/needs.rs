//! The PreFilter step of the volume filters: what a pod's volumes need of a node, or why no node can take the pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::UnusableClaimReason::*;
use super::Storage;
use crate::model::{
    Claim, ClaimId, ClaimUse, Device, Disk, DriverName, Pod, PodVolumes, StorageClass,
    StorageClassName, StorageId, Text, Volume, VolumeName,
};

type Usable<T> = Result<T, UnusableClaimReason>;

/// What is worked out once for a pod and then applied to each node.
pub(in crate::fit) struct Needs<'a> {
    pub(super) storage: &'a Storage,
    pub(super) disks: &'a [Disk],
    pub(super) devices: BTreeMap<DriverName, BTreeSet<Device>>,
    /// Another pod uses one of its `ReadWriteOncePod` claims.
    pub(super) has_claim_in_use: bool,
    pub(super) bound: Vec<Bound<'a>>,
    /// The unbound claims, all of which are `WaitForFirstConsumer`.
    pub(super) unbound: Vec<(&'a Arc<Claim>, &'a StorageClass)>,
}

pub(super) struct Bound<'a> {
    pub volume: Option<&'a Volume>,
    pub is_ephemeral: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum UnusableClaimReason {
    NoClaim(ClaimId),
    NoEphemeralClaim(ClaimId),
    Lost(ClaimId, VolumeName),
    Terminating(ClaimId),
    NotOwned(ClaimId),
    /// It is unbound and not `WaitForFirstConsumer`, so only the volume controller can bind it.
    Immediate(ClaimId),
    NoClass(ClaimId, StorageClassName),
    NoVolume(VolumeName),
    Unreadable(StorageId, Text),
    /// An in-tree plugin, whose topology Kubernetes translates for the CSI driver that has taken over.
    Migrated(StorageId, Text),
}

impl UnusableClaimReason {
    /// Starts with kube-scheduler's words, where it has any.
    pub fn describe(&self, pod: &Pod) -> Text {
        const IMMEDIATE: &str = "pod has unbound immediate PersistentVolumeClaims";
        let named = |claim: &ClaimId| StorageId::Claim(claim.clone());
        Text::message(match self {
            NoClaim(claim) => format!("{} not found", named(claim)),
            NoEphemeralClaim(claim) => {
                format!("waiting for ephemeral volume controller to create the {}", named(claim))
            }
            Lost(claim, volume) => {
                format!("{} bound to non-existent persistentvolume {volume:?}", named(claim))
            }
            Terminating(claim) => format!("{} is being deleted", named(claim)),
            NotOwned(claim) => {
                let pod = pod.reference();
                format!("PVC {claim} was not created for pod {pod} (pod is not owner)")
            }
            Immediate(claim) => format!("{IMMEDIATE}: {} is not bound", named(claim)),
            NoClass(claim, class) => {
                format!("{IMMEDIATE}: storageclass {class:?} of {} not found", named(claim))
            }
            NoVolume(volume) => format!("persistentvolume {volume:?} not found"),
            Unreadable(object, cause) => format!("{object} cannot be read: {cause}"),
            Migrated(object, plugin) => {
                format!("Alicorn does not support the in-tree plugin {plugin}, which {object} uses")
            }
        })
    }
}

impl Claim {
    pub(super) fn is_for_one_pod(&self) -> bool {
        self.shape.access_modes.iter().any(|mode| mode.as_str() == "ReadWriteOncePod")
    }
}

impl Storage {
    /// Each check covers all the claims before the next begins, so that the reason is the one kube-scheduler gives.
    pub(in crate::fit) fn needs<'a>(&'a self, volumes: &'a PodVolumes) -> Usable<Needs<'a>> {
        let mut named = volumes.claims.iter().filter(|used| used.ephemeral_of.is_none());
        if let Some(missing) = named.find(|used| self.objects.claim(&used.id).is_none()) {
            return Err(NoClaim(missing.id.clone()));
        }
        let claims = volumes.claims.iter().map(|used| Ok((self.usable_claim(used)?, used)));
        let claims = claims.collect::<Result<Vec<_>, _>>()?;
        let unbound = claims.iter().filter(|(claim, _)| claim.bound_volume().is_none());
        let unbound = unbound.map(|(claim, _)| Ok((*claim, self.delaying_class(claim)?)));
        let unbound = unbound.collect::<Result<_, _>>()?;
        let bound = claims.iter().filter_map(|(claim, used)| {
            Some(self.bound(claim.bound_volume()?, used.ephemeral_of.is_some()))
        });
        let bound = bound.collect::<Result<_, _>>()?;

        let mut devices = BTreeMap::<_, BTreeSet<_>>::new();
        let claimed = volumes.claims.iter().filter_map(|used| self.objects.device_of(&used.id));
        for device in claimed.chain(volumes.devices.iter().cloned()) {
            devices.entry(device.driver.clone()).or_default().insert(device);
        }
        let has_claim_in_use = (claims.iter())
            .any(|(claim, _)| claim.is_for_one_pod() && self.usage.is_in_use(&claim.id));
        Ok(Needs {
            storage: self,
            disks: &volumes.disks,
            devices,
            has_claim_in_use,
            bound,
            unbound,
        })
    }

    fn usable_claim(&self, used: &ClaimUse) -> Usable<&Arc<Claim>> {
        let id = || used.id.clone();
        let claim = self.objects.claim(&used.id).ok_or_else(|| NoEphemeralClaim(id()))?;
        if let Some(cause) = &claim.fault {
            Err(Unreadable(StorageId::Claim(id()), cause.clone()))
        } else if claim.lost {
            Err(Lost(id(), claim.volume.clone().unwrap_or_default()))
        } else if claim.terminating {
            Err(Terminating(id()))
        } else if used.ephemeral_of.is_some() && used.ephemeral_of != claim.owner {
            Err(NotOwned(id()))
        } else {
            Ok(claim)
        }
    }

    fn delaying_class(&self, claim: &Claim) -> Usable<&StorageClass> {
        let immediate = || Immediate(claim.id.clone());
        let name = claim.class.as_ref().filter(|_| claim.volume.is_none()).ok_or_else(immediate)?;
        let class = (self.objects.class_of(claim))
            .ok_or_else(|| NoClass(claim.id.clone(), name.clone()))?;
        let id = || StorageId::Class(name.clone());
        match (&class.fault, &class.migrated_provisioner) {
            (Some(cause), _) => Err(Unreadable(id(), cause.clone())),
            _ if !class.waits_for_consumer => Err(immediate()),
            (None, Some(plugin)) => Err(Migrated(id(), plugin.clone())),
            (None, None) => Ok(class),
        }
    }

    fn bound(&self, name: &VolumeName, is_ephemeral: bool) -> Usable<Bound<'_>> {
        let id = || StorageId::Volume(name.clone());
        let volume = self.objects.volume(name).map(Arc::as_ref);
        match volume.map(|volume| (&volume.fault, &volume.migrated_source)) {
            None if !is_ephemeral => Err(NoVolume(name.clone())),
            Some((Some(cause), _)) => Err(Unreadable(id(), cause.clone())),
            Some((None, Some(plugin))) => Err(Migrated(id(), plugin.clone())),
            None | Some((None, None)) => Ok(Bound { volume, is_ephemeral }),
        }
    }
}
