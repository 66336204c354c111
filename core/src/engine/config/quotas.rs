//! A queue's `resources` and `maxapplications`, and a `childtemplate`, which is little else.

use super::findings::Findings;
use super::node::{ABSENT, Node};
use super::policy::{Bounds, Max, QueuePolicy};
use super::properties;
use super::values::{self, Excess, excesses};

pub(super) struct Quota<'a> {
    pub max: Max,
    pub guaranteed: Bounds,
    /// `maxapplications` is left out or zero, as opposed to set or at fault.
    pub has_no_count: bool,
    pub max_node: &'a Node,
    pub guaranteed_node: &'a Node,
}

impl<'a> Quota<'a> {
    pub fn read(resources: &'a Node, applications: &Node, findings: &mut Findings) -> Self {
        let [max_node, guaranteed_node] =
            resources.fields(["max", "guaranteed"], findings).unwrap_or([&ABSENT; 2]);
        let mut max = values::amounts(max_node, findings);
        if clear_if_all_zero(&mut max) {
            findings.warn(max_node.line, "a `max` of nothing but zeros sets no limit");
        }
        let mut guaranteed = values::amounts(guaranteed_node, findings);
        clear_if_all_zero(&mut guaranteed);
        let count = values::count(applications, findings);
        let max = Max { resources: max, applications: count.filter(|count| *count > 0) };
        Self { max, guaranteed, has_no_count: count == Some(0), max_node, guaranteed_node }
    }

    /// Each guarantee that is above the max, with its line.
    pub fn contradictions(&self) -> impl Iterator<Item = (u64, String)> {
        excesses(&self.guaranteed, &self.max.resources).map(|excess| {
            let Excess { resource, amount, bound } = excess;
            let cause =
                format!("{amount} of {resource} is guaranteed, but the `max` is only {bound}");
            (self.guaranteed_node.peek(resource.as_str()).line, cause)
        })
    }
}

/// To YuniKorn, a mapping of nothing but zeros is not set.
fn clear_if_all_zero(amounts: &mut Bounds) -> bool {
    let is_all_zero = !amounts.is_empty() && amounts.values().all(|amount| *amount == 0);
    if is_all_zero {
        amounts.clear();
    }
    is_all_zero
}

/// A template that sets nothing counts as absent, so an ancestor's applies. One that sets only zeros hides that.
pub(super) fn template(listed: &Node, findings: &mut Findings) -> Option<QueuePolicy> {
    let [applications, own, resources] =
        listed.fields(["maxapplications", "properties", "resources"], findings)?;
    let quota = Quota::read(resources, applications, findings);
    // YuniKorn loads such a template, and the max wins.
    quota.contradictions().for_each(|(line, cause)| findings.warn(line, cause));
    let mut properties = properties::read(own, false, findings);
    properties.retain(|_, value| !value.is_empty());
    let is_empty = quota.has_no_count && properties.is_empty() && resources.is_blank();
    (!is_empty).then(|| QueuePolicy {
        max: quota.max.into(),
        guaranteed: quota.guaranteed,
        properties: properties::parse(&properties),
        property_map: properties,
        ..QueuePolicy::default()
    })
}
