//! Pods.

use super::{Decoder, Unidentified, constraints, identifier, json, raw, request};
use crate::model::{Pod, Request, SavedState, Text};

pub(super) const SCHEDULER_NAME: &str = "yunikorn";

impl Decoder {
    /// Needs the pod's UID, namespace and name. If anything else cannot be decoded, the pod has whichever fields
    /// can, and [`Request::Unreadable`].
    pub fn pod(&mut self, json: &str) -> Result<Pod, Unidentified> {
        json::decode::<raw::Pod<'_>, _>(json, |pod, fault| self.convert_pod(&pod, fault))
    }

    fn convert_pod(&mut self, pod: &raw::Pod, fault: Option<Text>) -> Result<Pod, Unidentified> {
        let raw::Pod { metadata, spec, status } = pod;
        let is_own = spec.scheduler_name == SCHEDULER_NAME
            || self.other_scheduler_names.iter().any(|it| spec.scheduler_name == it.as_str());
        let needs_node = is_own && spec.node_name.is_empty();
        let node = if needs_node { constraints::on_node(spec) } else { Default::default() };
        let mut constraints = constraints::of_bound(pod, self.node_constraints.share(node.into()));
        let invalid = needs_node.then(|| constraints::add_for_pending(pod, &mut constraints));
        let mut task = is_own.then(|| self.task_metadata(pod, invalid.and_then(Result::err)));
        constraints.topology = task.as_mut().and_then(|it| self.topology(pod, it)).map(Box::new);
        let mut labels = self.labels(&metadata.labels);
        if let Some(own) = constraints.topology.as_ref().and_then(|it| it.gang_label()) {
            labels = self.labels.share(
                labels.iter().chain([own]).map(|(key, it)| (key.clone(), it.clone())).collect(),
            );
        }
        let total = || request::total(pod, &mut self.names).map_err(Text::message);
        let request = fault.map_or_else(total, Err);
        let request = request.map_or_else(|cause| Request::Unreadable { cause }, Request::Exact);
        let is_placeholder = task.as_ref().is_some_and(|it| it.is_placeholder);
        let nominated =
            status.nominated_node_name.given().filter(|_| !is_own && spec.node_name.is_empty());
        let mut conditions = status.conditions.iter().filter(|_| is_own && !needs_node);
        let scheduled = conditions.find(|it| it.r#type == "PodScheduled");
        let owner = metadata.owner_references.first().filter(|_| is_own);
        let saved = metadata.annotations.saved_state.given().filter(|_| is_own);
        Ok(Pod {
            uid: identifier("uid", &metadata.uid)?.into(),
            namespace: self.names.share(identifier("namespace", &metadata.namespace)?).into(),
            name: identifier("name", &metadata.name)?.into(),
            created: metadata.creation_timestamp.0,
            labels,
            node: spec.node_name.given().map(|name| self.names.share(name).into()),
            finished: matches!(&*status.phase, "Succeeded" | "Failed"),
            succeeded: status.phase == "Succeeded",
            terminating: metadata.deletion_timestamp.is_some(),
            deleted_at: metadata.deletion_timestamp.as_ref().map(|time| time.0),
            bound_at: scheduled.and_then(|it| Some(it.last_transition_time.as_ref()?.0)),
            nominated_node: nominated.map(|name| self.names.share(name).into()),
            owner: owner.map(|owner| self.names.share(&owner.uid)).unwrap_or_default(),
            is_daemon: metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet"),
            is_static: metadata.annotations.mirror.is_some()
                || metadata.owner_references.iter().any(|owner| owner.kind == "Node"),
            is_withheld: false,
            priority: spec.priority,
            devices: self.pod_devices(pod, &request, is_placeholder),
            request,
            constraints: self.constraints.share(constraints.into()),
            submission: task.map(|task| self.task_metadata.share(task.into())),
            saved: saved
                .and_then(|it| SavedState::from_annotation(it, &metadata.uid))
                .map(Into::into),
        })
    }
}

/// What would keep this pod, or the pods of this template, waiting as `Unsupported`. Its claims are not looked at.
pub fn unsupported_feature(json: &str) -> Option<Text> {
    let raw::Pod { spec, .. } = json::parse(json).ok()?;
    constraints::unsupported_feature(&spec).filter(|_| spec.node_name.is_empty())
}
