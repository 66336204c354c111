//! Which phase a pod is in, given how it and everything around it look now.

use std::sync::Arc;

use super::Lifecycle;
use super::binding::Progress;
use super::phase::{Hold, Phase};
use super::pods::{Entry, PodKey};
use super::role::Role;
use crate::effect::{Effect, EventReason, WaitReason};
use crate::model::{Instant, NodeName, Pod, Request, TaskMetadata, Text};
use crate::si::FitClass;

impl Entry {
    /// When time alone moves the pod on.
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Waiting(Hold::BackOff { until })
            | Phase::Binding { progress: Progress::Pausing { until, .. }, .. } => Some(until),
            _ => self.phase.preparation().map(|preparation| preparation.until),
        }
    }
}

impl Lifecycle {
    pub(super) fn reconcile_pod(&mut self, key: PodKey) {
        if let Some(entry) = self.pods.get(key) {
            self.settle(key, entry.clone());
        }
    }

    /// Moves the entry to the phase that is due, stores it, and brings the engine and the pod's status into line.
    pub(super) fn settle(&mut self, key: PodKey, mut entry: Entry) {
        if let Some(why) = self.failed_preparation(&entry) {
            return self.back_off(key, entry, why);
        }
        if let Phase::Binding { node, .. } = &entry.phase
            && entry.pod.node.as_ref() == Some(node)
            && self.role != Role::Following
        {
            let pod = entry.pod.reference();
            let message = format!("Successfully assigned {pod} to {node}").into();
            self.outbox.push(Effect::Announce { pod, reason: EventReason::Scheduled, message });
        }
        entry.dismissal.take_if(|dismissal| dismissal.is_void(&entry.pod));
        entry.phase = self.next_phase(key, &entry);
        let entry = Arc::new(entry);
        self.put(key, Some(&entry));
        self.tell(key, &entry);
        self.pursue_eviction(key, &entry);
        self.pursue_dismissal(key, &entry);
        self.report(key, &entry);
    }

    /// Gives up the pod's placement, if it has one, and lets others go first for a while.
    pub(super) fn back_off(&mut self, key: PodKey, mut entry: Entry, why: Text) {
        entry.phase =
            Phase::Waiting(Hold::BackOff { until: self.now + entry.backoff.next_delay() });
        self.settle(key, entry);
        // A pod that has since become unfit to schedule has just been given a better reason.
        if self
            .pods
            .get(key)
            .is_some_and(|entry| matches!(entry.phase, Phase::Waiting(Hold::BackOff { .. })))
        {
            self.mark(key, WaitReason::SchedulerError, why);
        }
    }

    fn next_phase(&mut self, key: PodKey, entry: &Entry) -> Phase {
        let pod = &entry.pod;
        if pod.has_ended() {
            return Phase::Ended;
        }
        if let Some(node) = pod.node.clone() {
            return if self.cluster.node(&node).is_some() {
                Phase::Bound { node }
            } else {
                Phase::Orphan { node }
            };
        }
        if let Phase::Binding { node, progress, .. } = &entry.phase {
            let progress = self.binds.resume(progress.clone(), self.now);
            return Phase::Binding {
                class: self.cluster.classify(pod),
                node: node.clone(),
                progress,
            };
        }
        // A foreign pod without a node is never stored.
        let Some(submission) = &pod.submission else { return Phase::Ended };
        if !submission.gates.is_empty() {
            return Phase::Gated;
        }
        if entry.dismissal.is_some() {
            return Phase::Waiting(Hold::Dismissed);
        }
        if let Some(hold) = self.hold(pod, submission, &entry.phase) {
            return Phase::Waiting(hold);
        }
        let class = self.cluster.classify(pod);
        let kept = match &entry.phase {
            Phase::Allocated { node, ticket, .. } => {
                Phase::Allocated { class, node: node.clone(), ticket: *ticket }
            }
            Phase::Gathered { node, .. } => self.gathered_phase(pod, class, node.clone()),
            Phase::Preparing { preparation, .. } => self.prepare(class, preparation.clone()),
            Phase::Asked { shortage, .. } => Phase::Asked { class, shortage: shortage.clone() },
            _ => Phase::Asked { class, shortage: None },
        };
        // A placement or a cause holds only for the very pod, node and application that the engine had in mind.
        if self.is_told(key, pod, &kept) { kept } else { Phase::Asked { class, shortage: None } }
    }

    /// The phase of a pod that has a place.
    pub(super) fn gathered_phase(&mut self, pod: &Pod, class: FitClass, node: NodeName) -> Phase {
        match self.pod_group_tie(pod) {
            Some(_) => Phase::Gathered { class, node },
            None => self.placed_phase(pod, class, node),
        }
    }

    fn hold(&self, pod: &Pod, submission: &TaskMetadata, phase: &Phase) -> Option<Hold> {
        if submission.obstacle.is_some() || matches!(pod.request, Request::Unreadable { .. }) {
            Some(Hold::Obstacle)
        } else if !self.cluster.namespaces().contains_key(&pod.namespace) {
            Some(Hold::Namespace)
        } else if let Phase::Waiting(hold @ Hold::BackOff { until }) = phase
            && *until > self.now
        {
            Some(*hold)
        } else if self.application_epoch(&submission.application).is_none() {
            Some(Hold::Application)
        } else if self.role != Role::Leading {
            Some(Hold::Recovery)
        } else {
            // A pod that has a plan is judged by how that fares.
            (phase.preparation().is_none() && self.storage_hold(pod).is_some())
                .then_some(Hold::Storage)
                .or_else(|| self.gang_hold(submission))
                .or_else(|| self.pod_group_hold(pod))
        }
    }
}
