//! The `PodScheduled` conditions that are still to be written.
//!
//! Each write names the resource version at which the watch last showed the pod, unbound. If anything has happened to
//! the pod since, a bind above all, the server refuses the write, and we wait for the watch to show what it was.

use std::collections::{BTreeMap, BTreeSet};

use alicorn_core::WaitReason;
use alicorn_core::model::{PodRef, PodUid, Text};
use k8s_openapi::jiff::Timestamp;
use kube::core::params::{Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Backlog;
use crate::cluster::api::{Request, Success, pods_in};
use crate::cluster::failure::Failure;
use crate::cluster::troubles::Right;
use crate::cluster::watch::Metadata;

const POD_SCHEDULED: &str = "PodScheduled";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
    #[serde(rename = "type")]
    kind: Text,
    status: Text,
    reason: Text,
    message: Text,
}

impl Condition {
    pub fn unscheduled(reason: WaitReason, message: Text) -> Self {
        let (kind, status) = (POD_SCHEDULED.into(), "False".into());
        Self { kind, status, reason: reason.as_str().into(), message }
    }
}

/// An unbound pod as the watch showed it.
pub(super) struct Sighting {
    version: String,
    condition: Option<Condition>,
}

impl Sighting {
    pub fn of(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Pod {
            metadata: Metadata,
            status: Option<Status>,
        }
        #[derive(Deserialize)]
        struct Status {
            conditions: Option<Vec<Condition>>,
        }
        let Pod { metadata, status } = serde_json::from_str(json).ok()?;
        let mut conditions = status.and_then(|status| status.conditions).into_iter().flatten();
        let condition = conditions.find(|condition| condition.kind.as_str() == POD_SCHEDULED);
        // An empty version would be no precondition at all.
        let version = Some(metadata.resource_version).filter(|version| !version.is_empty())?;
        Some(Self { version, condition })
    }
}

struct Entry {
    sighting: Sighting,
    wanted: Option<(PodRef, Condition)>,
    phase: Phase,
    is_listed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Queued {
        ticket: u64,
    },
    Writing,
    /// The pod has changed since the sighting, so nothing can be written before the next one.
    Outdated,
}

pub(super) struct Write {
    pod: PodRef,
    version: String,
    condition: Condition,
    is_transition: bool,
}

/// Holds one entry for each own pod that has no node, and so cannot outgrow the cluster.
#[derive(Default)]
pub(super) struct Conditions {
    pods: BTreeMap<PodUid, Entry>,
    queue: BTreeSet<(u64, PodUid)>,
    tickets: u64,
}

impl Conditions {
    /// A pod that is not known here has been bound or deleted.
    pub fn want(&mut self, pod: PodRef, condition: Condition) {
        let uid = pod.uid.clone();
        self.edit(&uid, |entry| entry.wanted = Some((pod, condition)));
    }

    pub fn withdraw(&mut self, pod: &PodUid) {
        self.edit(pod, |entry| entry.wanted = None);
    }

    pub fn see(&mut self, pod: &PodUid, sighting: Sighting) {
        if !self.pods.contains_key(pod) {
            let entry = Entry { sighting, wanted: None, phase: Phase::Idle, is_listed: true };
            self.pods.insert(pod.clone(), entry);
            return;
        }
        self.edit(pod, |entry| {
            if entry.phase == Phase::Outdated && entry.sighting.version != sighting.version {
                entry.phase = Phase::Idle;
            }
            entry.sighting = sighting;
            entry.is_listed = true;
        });
    }

    pub fn forget(&mut self, pod: &PodUid) {
        self.withdraw(pod);
        self.pods.remove(pod);
    }

    pub fn start_list(&mut self) {
        self.pods.values_mut().for_each(|entry| entry.is_listed = false);
    }

    pub fn finish_list(&mut self) {
        self.pods.retain(|_, entry| entry.is_listed);
        self.queue.retain(|(_, pod)| self.pods.contains_key(pod));
    }

    /// Changes a pod's entry, and then queues it exactly if it can and must be written.
    fn edit(&mut self, pod: &PodUid, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.pods.get_mut(pod) else { return };
        change(entry);
        if matches!(entry.phase, Phase::Idle | Phase::Queued { .. }) {
            entry.wanted.take_if(|(_, wanted)| Some(&*wanted) == entry.sighting.condition.as_ref());
        }
        match (entry.phase, &entry.wanted) {
            (Phase::Idle, Some(_)) => {
                self.tickets += 1;
                entry.phase = Phase::Queued { ticket: self.tickets };
                self.queue.insert((self.tickets, pod.clone()));
            }
            (Phase::Queued { ticket }, None) => {
                entry.phase = Phase::Idle;
                self.queue.remove(&(ticket, pod.clone()));
            }
            _ => {}
        }
    }
}

impl Backlog for Conditions {
    type Write = Write;
    const RIGHT: Right = Right::new("patch", "pods/status");

    fn has_work(&self) -> bool {
        !self.queue.is_empty()
    }

    fn take(&mut self) -> Option<Write> {
        let (_, uid) = self.queue.pop_first()?;
        let entry = self.pods.get_mut(&uid)?;
        let (pod, condition) = entry.wanted.clone()?;
        entry.phase = Phase::Writing;
        let Sighting { version, condition: present } = &entry.sighting;
        let is_transition = present.as_ref().is_none_or(|old| old.status != condition.status);
        Some(Write { pod, version: version.clone(), condition, is_transition })
    }

    /// A strategic merge goes by `type`, so other conditions stay, and so does a transition time that is not named.
    fn request(Write { pod, version, condition, is_transition }: &Write) -> Request {
        let mut condition = json!(condition);
        if *is_transition && let Some(fields) = condition.as_object_mut() {
            fields.insert("lastTransitionTime".into(), format!("{:.0}", Timestamp::now()).into());
        }
        let patch = Patch::Strategic(json!({
            "metadata": { "uid": pod.uid, "resourceVersion": version },
            "status": { "conditions": [condition] },
        }));
        let params = PatchParams::default();
        pods_in(&pod.namespace).patch_subresource("status", pod.name.as_str(), &params, &patch)
    }

    /// A write that is turned down for this very pod is tried again only when the pod changes.
    fn expects(failure: &Failure) -> bool {
        failure.is_about_the_object()
    }

    fn settle(&mut self, write: Write, response: Result<Success, Failure>) {
        let has_changed = match &response {
            // A write that alters nothing makes no new version, and the watch would never speak of it.
            Ok(success) => Metadata::of(&success.body)
                .is_ok_and(|written| written.resource_version != write.version),
            Err(failure) => Self::expects(failure),
        };
        self.edit(&write.pod.uid, |entry| {
            entry.wanted.take_if(|(_, wanted)| response.is_ok() && *wanted == write.condition);
            if entry.phase == Phase::Writing {
                let is_outdated = has_changed && entry.sighting.version == write.version;
                entry.phase = if is_outdated { Phase::Outdated } else { Phase::Idle };
            }
        });
    }
}

#[cfg(test)]
mod tests;
