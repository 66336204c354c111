//! An engine's questions about fit.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use im::OrdSet;
use serde::{Deserialize, Serialize};

use super::AllocationKey;
use crate::model::{NodeName, ResourceName, Resources, Text};

/// Stands for all pods that the same nodes would take, room aside. A number is never used for a second class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FitClass(pub u64);

/// A change that has not happened, under which a question about fit is asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DryRunChange {
    Placed { key: AllocationKey, node: NodeName },
    Removed { key: AllocationKey },
}

/// All that an engine can learn about pods' constraints. Room is the engine's own to count.
pub trait Fit {
    /// Those of `nodes` that would take a pod of `class`, in the order given.
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        supposing: &[DryRunChange],
    ) -> Vec<NodeName>;

    /// What evicting each of `victims` would mean, if those before it are evicted too. One answer for each.
    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        vec![Disruption::Allowed; victims.len()]
    }

    /// Whether placing a pod of this class leaves every answer about such classes as it is. `false` is always safe.
    fn is_inert(&mut self, _class: FitClass) -> bool {
        false
    }
}

/// The changes of a dry run.
#[derive(Clone, Copy)]
pub(crate) struct Assumed<'a> {
    pub parts: &'a [&'a [DryRunChange]],
    /// At least this many of the first changes are those of the last dry run.
    pub same: usize,
    /// The devices of every pod that is expected to leave count as free.
    pub is_at_best: bool,
}

/// How well a node meets a pod's soft constraints, beside the nodes that it was compared with.
#[derive(Clone, Copy)]
pub(crate) struct Score {
    pub points: i64,
    /// How much more of its shareable devices would be of no use. It decides between equal points.
    pub fragmentation: i64,
    /// No node that is worth looking for would do better.
    pub is_ideal: bool,
}

impl Score {
    /// For a pod to which all nodes are the same.
    pub const EQUAL: Self = Self { points: 0, fragmentation: 0, is_ideal: true };

    /// The least is best.
    pub fn rank(self) -> (Reverse<i64>, i64) {
        (Reverse(self.points), self.fragmentation)
    }
}

/// What only a shim in the engine's own process can tell. Each default is always safe.
pub(crate) trait LocalFit: Fit {
    /// `false` if all nodes have the same [`Score`] for every pod of the class.
    fn may_prefer(&self, _class: FitClass) -> bool {
        false
    }

    /// Whether [`Assumed::is_at_best`] can make a difference.
    fn has_claims(&self) -> bool {
        false
    }

    /// The resources under which others could take the devices of ResourceClaims that this demand needs.
    fn device_resources(&self, _: &NodeName, _demand: &Resources) -> BTreeSet<ResourceName> {
        BTreeSet::new()
    }

    /// Whether the devices that the class would get on the node come to more than it has asked for.
    fn takes_more(
        &mut self,
        _: FitClass,
        _: &NodeName,
        _asked: &Resources,
        _: Assumed<'_>,
    ) -> bool {
        false
    }

    /// Of each of these nodes for the ask, under these changes.
    fn scores(
        &mut self,
        _ask: (&AllocationKey, FitClass),
        nodes: &[NodeName],
        _changes: Assumed<'_>,
    ) -> Vec<Score> {
        vec![Score::EQUAL; nodes.len()]
    }

    /// A node that meets all of the class's preferred node affinity is in one of these sets. `None` if any node might.
    fn preferred_nodes(&self, _class: FitClass) -> Option<Vec<&OrdSet<NodeName>>> {
        None
    }

    /// The nodes that pass the class's node selector, node affinity and tolerations, if there are at most `most`.
    fn pool(&self, _class: FitClass, _most: usize) -> Option<BTreeSet<NodeName>> {
        None
    }

    /// [`Fit::admitting`], under these changes one after another.
    fn admitting_after(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        changes: Assumed<'_>,
    ) -> Vec<NodeName> {
        self.admitting(class, nodes, &changes.parts.concat())
    }

    /// The only nodes that the class's pod affinity allows under these changes, if there are at most `most`.
    fn near(
        &mut self,
        _class: FitClass,
        _most: usize,
        _changes: Assumed<'_>,
    ) -> Option<BTreeSet<NodeName>> {
        None
    }

    /// The node labels in one of whose domains the class's gang must or would like to be, with the narrowest first.
    fn topology_levels(&self, _class: FitClass) -> Vec<Text> {
        Vec::new()
    }

    fn node_label(&self, _node: &NodeName, _key: &Text) -> Option<&Text> {
        None
    }

    /// Whether taking pods off the node could alter an answer about this class.
    fn is_affected_on(&self, _class: FitClass, _node: &NodeName) -> bool {
        true
    }

    fn is_in_pool(&self, _class: FitClass, _node: &NodeName) -> bool {
        true
    }

    /// Whether no [`DryRunChange`] could alter an answer about this class.
    fn is_unaffected(&self, _class: FitClass) -> bool {
        false
    }

    /// Whether the pod is under a PodDisruptionBudget that allows no disruption at all.
    fn is_over_budget(&self, _victim: &AllocationKey) -> bool {
        false
    }

    /// `false` while a budget may exist that [`Fit::disruptions`] has not heard of.
    fn knows_budgets(&self) -> bool {
        true
    }

    /// Goes up when [`Self::is_over_budget`] may have turned a "yes" into a "no".
    fn budget_changes(&self) -> u64 {
        0
    }
}

/// In the order in which victims are preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Disruption {
    /// The pod is terminating already.
    Underway,
    Allowed,
    /// A PodDisruptionBudget has nothing left for it.
    OverBudget,
}
