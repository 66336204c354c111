//! Kueue's annotations, by which a gang asks for its pods to be close together.

use super::Decoder;
use super::raw::Pod;
use super::selector::check_label_key;
use crate::model::{GangTopology, IneligibleReason, TaskMetadata, Text};

pub(super) const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
pub(super) const PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";
/// Kueue has admitted such a pod, and has itself chosen its domain, by a node selector.
const ADMITTED: &str = "kueue.x-k8s.io/podset";

impl Decoder {
    /// What is wrong with the annotations goes into `task`.
    pub(super) fn topology(
        &mut self,
        pod: &Pod<'_>,
        task: &mut TaskMetadata,
    ) -> Option<GangTopology> {
        let annotations = &pod.metadata.annotations;
        let [required, preferred] =
            [&annotations.required_topology, &annotations.preferred_topology]
                .map(|it| it.as_deref().map(str::trim));
        let has_slices =
            annotations.slice_topology.is_some() || annotations.slice_constraints.is_some();
        let is_asked = required.or(preferred).is_some() || has_slices;
        if !is_asked || pod.metadata.labels.contains_key(ADMITTED) {
            return None;
        }
        let Some(gang) = gang_of(task) else {
            let warning = "its topology annotations have no effect, since it is in no gang";
            task.warnings = task.warnings.iter().cloned().chain([warning.into()]).collect();
            return None;
        };
        let mut keys = [(REQUIRED, required), (PREFERRED, preferred)].into_iter();
        let invalid = keys.find_map(|(name, key)| {
            let cause = check_label_key(key?).err()?;
            Some(IneligibleReason::Invalid {
                cause: Text::message(format_args!("{name}: {cause}")),
            })
        });
        let feature = "slices of a gang (kueue.x-k8s.io/podset-slice-required-topology)";
        let unsupported =
            || has_slices.then(|| IneligibleReason::Unsupported { feature: feature.into() });
        if let Some(obstacle) = invalid.or_else(unsupported) {
            task.obstacle =
                task.obstacle.take().or(Some(obstacle).filter(|_| pod.spec.node_name.is_empty()));
            return None;
        }
        let wider = self.topology_levels.iter().rev().map(Text::as_str);
        let wider = wider.skip_while(|it| Some(*it) != preferred).skip(1);
        let preferred = preferred.into_iter().chain(wider).take_while(|it| Some(*it) != required);
        let preferred = preferred.map(|key| self.names.share(key)).collect();
        let required = required
            .map(|key| (self.names.share(key), self.names.share(&format!("{gang} by {key}"))));
        Some(GangTopology::new(required, preferred))
    }
}

fn gang_of(task: &TaskMetadata) -> Option<String> {
    match &task.workload {
        Some(id) if id.is_pod_group() => Some(id.to_string()),
        _ => (task.task_groups.is_some() || !task.task_group.is_empty())
            .then(|| format!("application {}", task.application)),
    }
}
