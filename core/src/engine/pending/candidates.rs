//! An index of the pods that could be victims, so that a search visits only the nodes that may have its best plan.
//!
//! A change only marks what it outdates. The next search has those nodes described anew.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::amounts::Amounts;
use crate::engine::ledger::{Ledger, Queue, Record};
use crate::engine::victim_cost::VictimCost;
use crate::model::{ApplicationId, NodeName, QueuePath, Resources, Text};
use crate::sign::Sign;

#[derive(Clone, Default)]
pub struct CandidateIndex {
    by_node: OrdMap<NodeName, (Arc<NodeCandidates>, BTreeSet<Premise>)>,
    alike: OrdMap<Arc<NodeCandidates>, OrdSet<NodeName>>,
    rooms: Amounts,
    /// All the other nodes.
    outdated: OrdSet<NodeName>,
    by_premise: OrdMap<Premise, OrdSet<NodeName>>,
    budget_changes: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeCandidates {
    /// With this, nodes sort by their cheapest candidate.
    pub has_none: bool,
    /// The cheapest first.
    pub groups: Vec<(CandidateGroup, Source)>,
    /// Once the preemptions under way are over.
    pub room: Resources,
    /// The groups as one.
    pub all: Option<CandidateGroup>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CandidateGroup {
    /// The least that one of them costs: alone, and beside other victims.
    pub alone: VictimCost,
    pub further: VictimCost,
    pub smallest: Resources,
    pub largest: Resources,
    pub total: Resources,
}

/// All that decides whether an ask may take a pod.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// With the pod's priority.
    Leaf(QueuePath, i32),
    /// It has not started, and may give way.
    Gang(Text),
}

/// A fact from beyond the node, without which its pods might be cheaper victims.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Premise {
    /// How its number of members compares to the number that it needs.
    Gang(Text, Ordering),
    HasDependents(ApplicationId),
    NoSurplus(QueuePath),
    OverBudget,
}

impl CandidateGroup {
    pub fn merge(&self, other: &Self) -> Self {
        Self {
            alone: self.alone.lower(other.alone),
            further: self.further.lower(other.further),
            smallest: self.smallest.lower(&other.smallest),
            largest: self.largest.upper(&other.largest),
            total: self.total.plus(&other.total),
        }
    }
}

impl CandidateIndex {
    pub fn is_empty(&self) -> bool {
        self.by_node.is_empty()
            && self.alike.is_empty()
            && self.outdated.is_empty()
            && self.by_premise.is_empty()
    }

    pub fn on(&self, node: &NodeName) -> Option<(&NodeName, &NodeCandidates)> {
        self.by_node.get_key_value(node).map(|(name, (candidates, _))| (name, candidates.as_ref()))
    }

    pub fn alike(&self) -> &OrdMap<Arc<NodeCandidates>, OrdSet<NodeName>> {
        &self.alike
    }

    /// `false` if it takes a victim on every node to make this much room.
    pub fn may_have_room(&self, size: &Resources) -> bool {
        self.rooms.may_hold(size)
    }

    pub fn outdated(&self) -> &OrdSet<NodeName> {
        &self.outdated
    }

    /// As the shim counted them when [`Premise::OverBudget`] was last dropped.
    pub fn budget_changes(&self) -> u64 {
        self.budget_changes
    }

    pub fn set_budget_changes(&mut self, changes: u64) {
        self.budget_changes = changes;
        self.drop_premise(&Premise::OverBudget);
    }

    pub fn describe(
        &mut self,
        node: NodeName,
        candidates: Arc<NodeCandidates>,
        premises: BTreeSet<Premise>,
    ) {
        self.outdated.remove(&node);
        self.link(&node, &candidates, &premises, Sign::Added);
        self.by_node.insert(node, (candidates, premises));
    }

    /// The node has come, changed or gone.
    pub fn set_node(&mut self, node: &NodeName, sign: Sign) {
        self.outdate(node);
        sign.insert(&mut self.outdated, node);
    }

    pub fn outdate(&mut self, node: &NodeName) {
        if let Some((candidates, premises)) = self.by_node.remove(node) {
            self.link(node, &candidates, &premises, Sign::Removed);
            self.outdated.insert(node.clone());
        }
    }

    pub fn outdate_all(&mut self) {
        self.outdated.extend(self.by_node.keys().cloned());
        (self.by_node, self.alike, self.rooms, self.by_premise) = Default::default();
    }

    pub fn drop_premise(&mut self, premise: &Premise) {
        self.by_premise.get(premise).cloned().iter().flatten().for_each(|node| self.outdate(node));
    }

    /// The record has entered the totals, or left them.
    pub fn check_premises(&mut self, record: &Record, sign: Sign, ledger: &Ledger) {
        let Some((id, owner)) = record.application().filter(|_| !self.by_premise.is_empty()) else {
            return;
        };
        if let Some(gang) = &record.allocation.member_of {
            let is = ledger.members_of(&gang.name).cmp(&(gang.size as usize));
            let others = [Ordering::Less, Ordering::Equal, Ordering::Greater]
                .into_iter()
                .filter(|it| *it != is);
            others.for_each(|was| self.drop_premise(&Premise::Gang(gang.name.clone(), was)));
        }
        if sign == Sign::Removed {
            self.drop_premise(&Premise::HasDependents(id.clone()));
        }
        self.check_surplus(&owner.chain.queue, ledger);
    }

    pub fn check_surplus(&mut self, leaf: &QueuePath, ledger: &Ledger) {
        if !self.by_premise.is_empty() && ledger.queues().get(leaf).is_some_and(Queue::has_surplus)
        {
            self.drop_premise(&Premise::NoSurplus(leaf.clone()));
        }
    }

    fn link(
        &mut self,
        node: &NodeName,
        candidates: &Arc<NodeCandidates>,
        premises: &BTreeSet<Premise>,
        sign: Sign,
    ) {
        self.rooms.count(&candidates.room, sign);
        sign.link(&mut self.alike, candidates, node);
        premises.iter().for_each(|premise| sign.link(&mut self.by_premise, premise, node));
    }
}
