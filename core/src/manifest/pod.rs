//! Pods.

use super::{Decoder, Unidentified, constraints, identifier, json, raw, request};
use crate::model::{Constraints, NodeConstraints, Pod, Request, Text};

pub(super) const SCHEDULER_NAME: &str = "yunikorn";

impl Decoder {
    /// Needs the pod's UID, namespace and name. If anything else cannot be decoded, the pod has whichever fields
    /// can, and [`Request::Unreadable`].
    pub fn pod(&mut self, json: &str) -> Result<Pod, Unidentified> {
        json::decode::<raw::Pod<'_>, _>(json, |pod, fault| self.convert_pod(&pod, fault))
    }

    fn convert_pod(
        &mut self,
        pod: &raw::Pod<'_>,
        fault: Option<Text>,
    ) -> Result<Pod, Unidentified> {
        let raw::Pod { metadata, spec, status } = pod;
        let is_own = spec.scheduler_name == SCHEDULER_NAME;
        let (constraints, invalid) = self.constraints(pod, is_own && spec.node_name.is_empty());
        let submission = is_own.then(|| self.submission(pod, invalid));
        let request = match fault {
            Some(cause) => Request::Unreadable { cause },
            None => request::total(pod, &mut self.names).map_or_else(
                |cause| Request::Unreadable { cause: Text::message(cause) },
                Request::Exact,
            ),
        };
        Ok(Pod {
            uid: identifier("uid", &metadata.uid)?.into(),
            namespace: self.names.share(identifier("namespace", &metadata.namespace)?).into(),
            name: identifier("name", &metadata.name)?.into(),
            created: metadata.creation_timestamp.0,
            labels: self.labels(&metadata.labels),
            node: spec.node_name.given().map(|name| self.names.share(name).into()),
            finished: matches!(&*status.phase, "Succeeded" | "Failed"),
            terminating: metadata.deletion_timestamp.is_some(),
            is_static: metadata.annotations.mirror.is_some()
                || metadata.owner_references.iter().any(|owner| owner.kind == "Node"),
            priority: spec.priority,
            request,
            constraints: self.constraints.share(constraints.into()),
            submission: submission.map(|submission| self.submissions.share(submission.into())),
        })
    }

    /// Also gives the reason, if they are invalid.
    fn constraints(
        &mut self,
        pod: &raw::Pod<'_>,
        needs_node: bool,
    ) -> (Constraints, Option<String>) {
        let node =
            if needs_node { constraints::on_node(&pod.spec) } else { NodeConstraints::default() };
        let node = self.node_constraints.share(node.into());
        match needs_node.then(|| constraints::of_newcomer(pod, node.clone())) {
            Some(Ok(constraints)) => (constraints, None),
            Some(Err(cause)) => (constraints::of_resident(pod, node), Some(cause)),
            None => (constraints::of_resident(pod, node), None),
        }
    }
}
