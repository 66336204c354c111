//! Notices YuniKorn's scheduler. It has the same `schedulerName` and takes no Lease, so Alicorn waits for it to go.
//!
//! A pod is YuniKorn's scheduler if all of this holds:
//!
//! - It is in Alicorn's namespace.
//! - It has the label `component: yunikorn-scheduler`. Webhook pods have `component: yunikorn-admission-controller`.
//! - It lacks the label `app.kubernetes.io/name: alicorn`. **Alicorn's own pods must have that**, since they keep
//!   YuniKorn's labels for the sake of its Service and of its Deployment's selector, which cannot be changed.
//! - It has a node and has not finished. One that is being deleted may still bind.
//!
//! A replica that waits for it counts as Ready: a rolling update removes YuniKorn's pod only once a new one is.
//!
//! Like the Lease, this decides whether the process leads, and not where a pod goes. The core gets only the outcome.

use std::collections::BTreeMap;

use alicorn_core::model::{NamespaceName, Pod, PodName, PodUid};
use alicorn_core::{Event, Kind};

use super::WriteFence;

/// Follows one pod watch.
pub(crate) struct YuniKornDetector {
    namespace: NamespaceName,
    fence: WriteFence,
    yunikorn_pods: BTreeMap<PodUid, PodName>,
    /// Until a list is complete, finding none does not prove that there is none.
    is_complete: bool,
}

impl YuniKornDetector {
    pub fn new(namespace: NamespaceName, fence: WriteFence) -> Self {
        Self { namespace, fence, yunikorn_pods: BTreeMap::new(), is_complete: false }
    }

    /// To be called before the core gets the event, so that no write can follow from a later one.
    pub(super) fn observe(&mut self, event: &Event) {
        let has_changed = if let Event::PodSeen(pod) = event {
            match self.is_yunikorn(pod) {
                true => self.yunikorn_pods.insert(pod.uid.clone(), pod.name.clone()).is_none(),
                false => self.yunikorn_pods.remove(&pod.uid).is_some(),
            }
        } else if let Event::PodGone(uid) = event {
            self.yunikorn_pods.remove(uid).is_some()
        } else if let Event::ListStarted(Kind::Pods) = event {
            (self.yunikorn_pods, self.is_complete) = (BTreeMap::new(), false);
            false
        } else if let Event::ListFinished(Kind::Pods) = event {
            self.is_complete = true;
            true
        } else {
            false
        };
        if has_changed && (self.is_complete || !self.yunikorn_pods.is_empty()) {
            let name = self.yunikorn_pods.values().next();
            self.fence.set_yunikorn_pod(name.map(|name| format!("{}/{name}", self.namespace)));
        }
    }

    fn is_yunikorn(&self, pod: &Pod) -> bool {
        let has = |key, value| pod.labels.get(key).is_some_and(|it| it.as_str() == value);
        pod.namespace == self.namespace
            && has("component", "yunikorn-scheduler")
            && !has("app.kubernetes.io/name", "alicorn")
            && pod.node.is_some()
            && !pod.finished
    }
}

#[cfg(test)]
mod tests {
    use alicorn_core::manifest::Decoder;
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::LeaderState;

    fn scheduler_with(pointer: &str, value: Value) -> Event {
        let mut pod = json!({
            "metadata": {
                "namespace": "ours", "name": "y", "uid": "y", "deletionTimestamp": null,
                "labels": { "component": "yunikorn-scheduler", "app.kubernetes.io/name": "other" },
            },
            "spec": { "nodeName": "n" },
            "status": { "phase": "Running" },
        });
        *pod.pointer_mut(pointer).unwrap() = value;
        Event::PodSeen(Decoder::default().pod(&pod.to_string()).unwrap().into())
    }

    fn waits_after(events: &[Event]) -> bool {
        let fence = WriteFence::without_election();
        let mut detector = YuniKornDetector::new("ours".into(), fence.clone());
        events.iter().for_each(|event| detector.observe(event));
        fence.leader_state() == LeaderState::WaitingForYuniKorn("ours/y".into())
    }

    #[test]
    fn only_yunikorns_scheduler_on_a_node_in_our_namespace_counts() {
        for (pointer, value, expected) in [
            ("/status/phase", "Running", true),
            ("/status/phase", "Pending", true),
            ("/metadata/deletionTimestamp", "2026-01-01T00:00:00Z", true),
            ("/status/phase", "Failed", false),
            ("/spec/nodeName", "", false),
            ("/metadata/namespace", "theirs", false),
            ("/metadata/labels/component", "yunikorn-admission-controller", false),
            ("/metadata/labels/app.kubernetes.io~1name", "alicorn", false),
        ] {
            let seen = scheduler_with(pointer, value.into());
            assert_eq!(waits_after(&[seen]), expected, "{pointer}: {value}");
        }
    }

    #[test]
    fn it_is_gone_only_once_a_whole_list_lacks_it() {
        let events = [
            scheduler_with("/spec/nodeName", "n".into()),
            Event::ListStarted(Kind::Pods),
            Event::ListFinished(Kind::Nodes),
            Event::ListFinished(Kind::Pods),
        ];
        assert!(waits_after(&events[..3]));
        assert!(!waits_after(&events));
    }
}
