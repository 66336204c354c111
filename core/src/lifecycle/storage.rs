//! Records how storage objects look now, and holds back the pods whose claims are not ready.

use super::Lifecycle;
use super::agenda::Group;
use crate::effect::WaitReason;
use crate::fit::{FilterReason, UnusableClaimReason, VolumeFilterReason};
use crate::model::{Pod, StorageId, StorageObject, Text};

impl Lifecycle {
    pub(super) fn set_storage(&mut self, id: &StorageId, object: Option<StorageObject>) {
        self.lists.confirm_storage(id);
        let old = self.cluster.catalogue().get(id);
        if old == object.as_ref() {
            return;
        }
        let fault = object.as_ref().and_then(StorageObject::fault);
        if let Some(cause) = fault.filter(|_| fault != old.and_then(StorageObject::fault)) {
            let message = Text::message(format_args!("{id} cannot be read: {cause}"));
            self.warn(format_args!("{message}"));
        }
        for claim in self.cluster.set_storage(id, object) {
            self.agenda.sweep(Group::UsingClaim(claim));
        }
        if self.agenda.has_members(&Group::UsingStorage) {
            self.outdate_summaries();
        }
    }

    /// Why no node should be sought for the pod. An incomplete list of storage holds back only the pods that read it.
    pub(super) fn storage_hold(&self, pod: &Pod) -> Option<(WaitReason, Text)> {
        if !pod.constraints.volumes.depend_on_storage() {
            return None;
        }
        if let Some(kind) = self.lists.first_incomplete_storage() {
            let message = super::Readiness::Listing(kind).to_string();
            return Some((WaitReason::WaitingForVolumes, message.into()));
        }
        let impediment = self.cluster.impediment(pod)?;
        let reason = match impediment {
            UnusableClaimReason::Migrated(..) => WaitReason::Unsupported,
            _ => WaitReason::WaitingForVolumes,
        };
        Some((reason, impediment.describe(pod)))
    }

    /// The filters pass a claim that could be bound. A bind needs one that is.
    pub(super) fn unready_claims(&self, pod: &Pod) -> Option<FilterReason> {
        let volumes = &pod.constraints.volumes;
        let catalogue = self.cluster.catalogue();
        let mut claims = volumes.claims.iter().map(|claim| catalogue.claim(&claim.id));
        let are_ready = !volumes.depend_on_storage()
            || (self.lists.first_incomplete_storage().is_none()
                && claims.all(|claim| claim.is_some_and(|claim| claim.bound_volume().is_some())));
        (!are_ready).then_some(FilterReason::Volumes(VolumeFilterReason::NotReady))
    }
}
