//! The one way to ask "what if": carry decisions out on a copy of the partition, and have the filters assume them.

use std::ops::Deref;

use super::decision::Decision;
use super::partition::Partition;
use crate::bug::Checked;
use crate::model::NodeName;
use crate::si::{AllocationKey, Disruption, DryRunChange, Fit, FitClass};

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

    /// As at the end of a unit of work.
    pub fn rerank(&mut self) -> Checked {
        self.partition.rerank()
    }

    /// The filters, as they would answer after the placements.
    pub fn filters<'a>(&'a self, fit: &'a mut dyn Fit) -> impl Fit {
        assuming(&self.placed, fit)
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

/// The filters, as they would answer after these changes.
pub fn assuming<'a>(changes: &'a [DryRunChange], fit: &'a mut dyn Fit) -> impl Fit {
    Assuming { fit, changes }
}

struct Assuming<'a> {
    fit: &'a mut dyn Fit,
    changes: &'a [DryRunChange],
}

impl Fit for Assuming<'_> {
    fn admitting(
        &mut self,
        of: FitClass,
        nodes: &[NodeName],
        more: &[DryRunChange],
    ) -> Vec<NodeName> {
        match more {
            [] => self.fit.admitting(of, nodes, self.changes),
            _ => self.fit.admitting(of, nodes, &[self.changes, more].concat()),
        }
    }

    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        self.fit.disruptions(victims)
    }

    fn is_inert(&mut self, class: FitClass) -> bool {
        self.fit.is_inert(class)
    }
}
