//! The one way to ask "what if": carry decisions out on a copy of the partition, and have the shim's filters assume them.

use std::ops::Deref;

use super::decision::Decision;
use super::partition::{Outcome, Partition};
use crate::bug::Checked;
use crate::model::NodeName;
use crate::si::{AllocationKey, DryRunChange, Fit, FitClass};

/// It reads as the partition would be. The copy shares all that the decisions leave alone.
pub struct DryRun {
    partition: Partition,
    /// The placements so far, of which the shim knows nothing.
    placed: Vec<DryRunChange>,
}

impl DryRun {
    pub fn of(
        partition: &Partition,
        decisions: impl IntoIterator<Item = Decision>,
    ) -> Checked<Self> {
        let mut run = Self { partition: partition.clone(), placed: Vec::new() };
        decisions.into_iter().try_for_each(|decision| run.apply(decision))?;
        Ok(run)
    }

    pub fn apply(&mut self, decision: Decision) -> Checked {
        if let Decision::Place { ask, node, .. } = &decision {
            self.placed.push(DryRunChange::Placed { key: ask.clone(), node: node.clone() });
        }
        self.partition.apply(decision, &mut Outcome::default())
    }

    /// As at the end of a unit of work.
    pub fn rerank(&mut self) -> Checked {
        self.partition.rerank(&mut Outcome::default())
    }

    /// The filters, as they would answer after the placements.
    pub fn filters<'a>(&'a self, fit: &'a mut dyn Fit) -> impl Fit {
        Assuming { fit, changes: &self.placed }
    }
}

impl Deref for DryRun {
    type Target = Partition;

    fn deref(&self) -> &Partition {
        &self.partition
    }
}

/// For a question that needs the filters alone: those of `nodes` that would admit the class after these changes.
pub fn admitting<'a>(
    fit: &mut dyn Fit,
    class: FitClass,
    nodes: &[NodeName],
    removed: impl IntoIterator<Item = &'a AllocationKey>,
    placed: impl IntoIterator<Item = (&'a AllocationKey, &'a NodeName)>,
) -> Vec<NodeName> {
    let removed = removed.into_iter().map(|key| DryRunChange::Removed { key: key.clone() });
    let placed = placed
        .into_iter()
        .map(|(key, node)| DryRunChange::Placed { key: key.clone(), node: node.clone() });
    fit.admitting(class, nodes, &Vec::from_iter(removed.chain(placed)))
}

struct Assuming<'a> {
    fit: &'a mut dyn Fit,
    changes: &'a [DryRunChange],
}

impl Fit for Assuming<'_> {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        _: &[DryRunChange],
    ) -> Vec<NodeName> {
        self.fit.admitting(class, nodes, self.changes)
    }
}
