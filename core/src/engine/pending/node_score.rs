//! The node sort policy.

use crate::engine::config::policy::NodeOrder;
use crate::model::{Resources, narrow};

/// The node with the least is tried first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeScore {
    /// `None` if the node has no extended resource, or those are not packed. One order then serves every pod: one that
    /// asks for a GPU passes over the nodes without, and any other fills those first.
    free_extended: Option<i64>,
    /// Weighted, in fixed point, and negative under `binpacking`.
    usage: i64,
}

impl NodeScore {
    pub fn of(policy: &NodeOrder, capacity: &Resources, available: &Resources) -> Self {
        let (mut usage, mut weights) = (0.0, 0.0);
        for (resource, weight) in &policy.weights {
            let capacity = capacity.get(resource);
            if capacity > 0 {
                usage += weight * (1.0 - available.get(resource) as f64 / capacity as f64);
                weights += weight;
            }
        }
        let usage = if weights > 0.0 { usage / weights } else { 0.0 };
        let extended = capacity.iter().filter(|(it, _)| policy.packs_extended && it.is_extended());
        let free = extended.map(|(it, _)| available.get(it).max(0)).reduce(|sum, it| sum + it);
        Self {
            free_extended: free.map(narrow),
            usage: (if policy.packs { -usage } else { usage } * 1e12) as i64,
        }
    }
}
