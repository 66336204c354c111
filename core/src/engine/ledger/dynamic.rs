//! The quotas that a namespace's annotations give to a leaf which a rule created, by way of application tags.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::engine::config::policy::{Bounds, Max, QueuePolicy};
use crate::model::{Labels, ResourceName};

/// The interface's `Resource`, as JSON.
#[derive(Deserialize)]
struct Resource {
    resources: BTreeMap<ResourceName, Quantity>,
}

#[derive(Deserialize)]
struct Quantity {
    #[serde(default)]
    value: u64,
}

/// The policy as the tags change it, if they do. The shim has checked them, and has warned of what it left out.
pub(super) fn overridden(policy: &QueuePolicy, tags: &Labels) -> Option<QueuePolicy> {
    let tag = |name: &str| tags.get(name).map(|value| value.as_str());
    let bounds = |name| {
        let Resource { resources } = serde_json::from_str(tag(name)?).ok()?;
        let amounts = resources.into_iter().map(|(name, amount)| (name, amount.value.into()));
        let bounds: Bounds = amounts.collect();
        bounds.values().any(|amount| *amount > 0).then_some(bounds)
    };
    let (mut max, mut guaranteed) = (Max::clone(&policy.max), policy.guaranteed.clone());
    // As in YuniKorn, either tag replaces both of the template's settings.
    let (most, least) = (bounds("namespace.resourcequota"), bounds("namespace.resourceguaranteed"));
    if most.is_some() || least.is_some() {
        (max.resources, guaranteed) = (most.unwrap_or_default(), least.unwrap_or_default());
    }
    let applications = tag("namespace.resourcemaxapps").and_then(|count| count.parse().ok());
    max.applications = applications.filter(|count| *count > 0).or(max.applications);
    let differs = max != *policy.max || guaranteed != policy.guaranteed;
    differs.then(|| QueuePolicy { max: max.into(), guaranteed, ..policy.clone() })
}
