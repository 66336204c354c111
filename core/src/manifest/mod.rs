//! Kubernetes objects, from the API server's JSON to [`model`](crate::model).
//!
//! Only what scheduling reads is kept, so two versions of an object that differ in nothing else decode to equal
//! values. An object that can be identified always decodes: a flaw in it affects that object alone.

mod constraints;
mod devices;
mod gang;
mod json;
mod namespace;
mod node;
mod placeholder;
mod pod;
mod pod_group;
mod policy;
mod pool;
mod preferences;
mod quantity;
mod raw;
mod raw_storage;
mod request;
mod saved;
mod selector;
mod storage;
mod task_metadata;
#[cfg(test)]
mod tests;
mod topology;
mod volumes;
mod workload;

use std::fmt;
use std::sync::Arc;

use crate::model::{
    ClaimSpec, Constraints, DeviceKind, Labels, NodeConstraints, ResourceName, TaskMetadata, Text,
};
pub(crate) use devices::ClaimPatch;
use json::{Map, Str};
pub use placeholder::PlaceholderSettings;
pub use pod::unsupported_feature;
use pool::{Names, Pool};
pub(crate) use quantity::exact as exact_quantity;
pub use quantity::{QuantityError, parse_quantity};
pub use selector::check_label_key;

/// Decodes objects, and lets those with equal names, labels or constraints share one copy of them.
///
/// What it has decoded before never changes a result. It lets go of what nothing else holds, so its size follows
/// that of the live objects.
#[derive(Default)]
pub struct Decoder {
    unique_application_ids: bool,
    ignores_gangs: bool,
    has_all_events: bool,
    other_scheduler_names: Vec<Text>,
    topology_levels: Vec<Text>,
    device_resources: Vec<(Text, ResourceName)>,
    names: Names,
    device_kinds: Pool<Arc<DeviceKind>>,
    claim_specs: Pool<Arc<ClaimSpec>>,
    labels: Pool<Labels>,
    constraints: Pool<Arc<Constraints>>,
    node_constraints: Pool<Arc<NodeConstraints>>,
    task_metadata: Pool<Arc<TaskMetadata>>,
}

impl Decoder {
    /// Whether a pod that names no application gets one of its own, instead of its namespace's.
    #[must_use]
    pub fn with_unique_application_ids(self, unique_application_ids: bool) -> Self {
        Self { unique_application_ids, ..self }
    }

    /// Whether pods' task groups and PodGroups mean nothing. Placeholders are still recognised, and so are removed.
    #[must_use]
    pub fn ignoring_gangs(self, ignores_gangs: bool) -> Self {
        Self { ignores_gangs, ..self }
    }

    /// Sets [`TaskMetadata::has_all_events`] for every own pod.
    #[must_use]
    pub fn with_all_events(self, has_all_events: bool) -> Self {
        Self { has_all_events, ..self }
    }

    /// Pods with one of these as their `schedulerName` are own pods too.
    #[must_use]
    pub fn with_scheduler_names(self, other_scheduler_names: Vec<Text>) -> Self {
        Self { other_scheduler_names, ..self }
    }

    /// The node labels through which a gang's preferred topology widens, with the widest first.
    #[must_use]
    pub fn with_topology_levels(self, topology_levels: Vec<Text>) -> Self {
        Self { topology_levels, ..self }
    }

    /// The resources under which devices count, each after the name of a class, or after `class/capacity`.
    #[must_use]
    pub fn with_device_resources(self, device_resources: Vec<(Text, ResourceName)>) -> Self {
        Self { device_resources, ..self }
    }

    fn shared<T: From<Text>>(&mut self, name: &str) -> T {
        self.names.share(name).into()
    }

    fn labels(&mut self, labels: &Map<'_, Str<'_>>) -> Labels {
        let names = &mut self.names;
        let labels = labels.iter().map(|(key, value)| (names.share(key), names.share(value)));
        self.labels.share(labels.collect())
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").finish_non_exhaustive()
    }
}

/// The text is not a JSON object, or does not say which object it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the object cannot be identified: {cause}")]
pub struct Unidentified {
    cause: Text,
}

impl Unidentified {
    fn new(cause: impl fmt::Display) -> Self {
        Self { cause: Text::message(cause) }
    }
}

/// A field of `metadata` that is part of the object's identity.
fn identifier<'a>(field: &str, value: &'a str) -> Result<&'a str, Unidentified> {
    match value {
        "" => Err(Unidentified::new(format_args!("it has no readable metadata.{field}"))),
        _ => Ok(value),
    }
}
