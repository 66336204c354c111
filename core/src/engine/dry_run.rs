//! The one way to ask "what if": carry decisions out on a copy of the partition, and have the filters assume them.

use std::ops::Deref;

use super::decision::Decision;
use super::filters::Filters;
use super::partition::Partition;
use crate::bug::Checked;
use crate::model::NodeName;
use crate::si::{AllocationKey, DryRunChange};

/// It reads as the partition would be. The copy shares all that the decisions leave alone.
pub struct DryRun {
    partition: Partition,
    /// The placements so far, of which the shim knows nothing.
    placed: Vec<DryRunChange>,
}

impl DryRun {
    pub fn of(partition: &Partition) -> Self {
        Self { partition: partition.clone(), placed: Vec::new() }
    }

    pub fn after(partition: &Partition, decision: Decision) -> Checked<Self> {
        let mut run = Self::of(partition);
        run.apply(decision).map(|()| run)
    }

    pub fn apply(&mut self, decision: Decision) -> Checked {
        if let Decision::Place(ask, node, _) = &decision {
            self.placed.push(placed((ask, node)));
        }
        self.partition.apply(decision)
    }

    /// As before the next decision.
    pub fn rerank(&mut self) -> Checked {
        self.partition.rerank()?;
        self.partition.update_all_limits()?;
        self.partition.rerank()
    }

    /// The filters, as they would answer after the placements.
    pub fn filters<'a>(&'a self, fit: &'a mut Filters<'_>) -> Filters<'a> {
        fit.assuming(&self.placed)
    }
}

impl Deref for DryRun {
    type Target = Partition;

    fn deref(&self) -> &Partition {
        &self.partition
    }
}

/// This and [`placed`] serve a question that needs the filters alone, and no copy of the partition.
pub fn removed(key: &AllocationKey) -> DryRunChange {
    DryRunChange::Removed { key: key.clone() }
}

pub fn placed((key, node): (&AllocationKey, &NodeName)) -> DryRunChange {
    DryRunChange::Placed { key: key.clone(), node: node.clone() }
}
