//! The filters as an action asks them: under what it assumes, and with each question charged to its slice.

use std::collections::BTreeSet;

use im::{OrdMap, OrdSet};
use smallvec::SmallVec;

use super::slice::{Serials, Slice};
use crate::meter::Visit;
use crate::model::{NodeName, Resources};
use crate::si::{AllocationKey, Assumed, Disruption, DryRunChange, Fit, FitClass, LocalFit, Score};

pub struct Filters<'a> {
    fit: &'a mut dyn LocalFit,
    assumed: SmallVec<[&'a [DryRunChange]; 4]>,
    /// One for each of `assumed`.
    serials: Serials,
    is_at_best: bool,
    pub slice: &'a mut Slice,
}

/// The only nodes that are worth trying, where those are known and few. By default all are.
#[derive(Default)]
pub struct Pool(Option<BTreeSet<NodeName>>);

/// A shim in another process, which tells no more than the interface has.
pub struct Remote<'a>(pub &'a mut dyn Fit);

impl<'a> Filters<'a> {
    pub fn new(fit: &'a mut dyn LocalFit, slice: &'a mut Slice) -> Self {
        Self { fit, assumed: SmallVec::new(), serials: Serials::new(), is_at_best: false, slice }
    }

    /// As they would answer after these further changes.
    pub fn assuming<'b>(&'b mut self, changes: &'b [DryRunChange]) -> Filters<'b> {
        let (mut assumed, mut serials) =
            (SmallVec::from_iter(self.assumed.iter().copied()), self.serials.clone());
        if !changes.is_empty() {
            assumed.push(changes);
            serials.push(self.slice.next_serial());
        }
        Filters {
            assumed,
            serials,
            is_at_best: self.is_at_best,
            fit: &mut *self.fit,
            slice: self.slice,
        }
    }

    /// As they would answer once the devices are free whose pods are expected to leave.
    pub fn at_best(&mut self) -> Filters<'_> {
        let is_at_best = self.fit.has_claims();
        Filters { is_at_best, ..self.assuming(&[]) }
    }

    /// Whether the devices that the class would get on the node come to more than `asked`.
    pub fn takes_more(&mut self, class: FitClass, node: &NodeName, asked: &Resources) -> bool {
        let (same, is_at_best) = (self.same_as_last(), self.is_at_best);
        self.fit.takes_more(class, node, asked, Assumed { parts: &self.assumed, same, is_at_best })
    }

    pub fn admitting(&mut self, class: FitClass, nodes: &[NodeName]) -> Vec<NodeName> {
        self.slice.charge(Visit::Node, 2 + nodes.len());
        if (self.assumed.is_empty() && !self.is_at_best) || self.fit.is_unaffected(class) {
            return self.fit.admitting(class, nodes, &[]);
        }
        let same = self.same_as_last();
        self.fit.admitting_after(
            class,
            nodes,
            Assumed { parts: &self.assumed, same, is_at_best: self.is_at_best },
        )
    }

    /// The nodes that pod affinity leaves it, if there are at most `most`.
    pub fn near(&mut self, class: Option<FitClass>, most: usize) -> Pool {
        let Some(class) = class.filter(|it| !self.fit.is_inert(*it)) else {
            return Pool::default();
        };
        let same = self.same_as_last();
        let nodes = self.fit.near(
            class,
            most,
            Assumed { parts: &self.assumed, same, is_at_best: self.is_at_best },
        );
        self.slice.charge(Visit::Node, 2 + nodes.as_ref().map_or(0, BTreeSet::len));
        Pool(nodes)
    }

    pub fn scores(&mut self, ask: (&AllocationKey, FitClass), nodes: &[NodeName]) -> Vec<Score> {
        self.slice.charge(Visit::Node, 2 + 2 * nodes.len());
        let same = if self.assumed.is_empty() { 0 } else { self.same_as_last() };
        self.fit.scores(
            ask,
            nodes,
            Assumed { parts: &self.assumed, same, is_at_best: self.is_at_best },
        )
    }

    /// Whether the node refuses the class, whichever of its pods leave.
    pub fn refuses_in_any_case(&mut self, class: FitClass, node: &NodeName) -> bool {
        self.slice.charge(Visit::Node, 3);
        !self.fit.is_in_pool(class, node)
            || !(self.fit.is_unaffected(class) || self.fit.is_affected_on(class, node))
                && self.admitting(class, std::slice::from_ref(node)).is_empty()
    }

    pub fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        self.slice.charge(Visit::Pod, victims.len());
        self.fit.disruptions(victims)
    }

    pub fn assumed_removed(&mut self) -> Vec<AllocationKey> {
        let changes = self.assumed.iter().copied().flatten();
        self.slice.charge(Visit::Glance, changes.clone().count());
        let removed = changes.filter_map(|change| match change {
            DryRunChange::Removed { key } => Some(key.clone()),
            DryRunChange::Placed { .. } => None,
        });
        removed.collect()
    }

    pub fn is_inert(&mut self, class: FitClass) -> bool {
        self.fit.is_inert(class)
    }

    /// Of an ask with this class, if it has at most `most` nodes.
    pub fn pool(&mut self, class: Option<FitClass>, most: usize) -> Pool {
        let nodes = class.and_then(|class| self.fit.pool(class, most));
        self.slice.charge(Visit::Node, nodes.as_ref().map_or(0, BTreeSet::len));
        Pool(nodes)
    }

    /// For the questions that no dry run bears on.
    pub fn shim(&self) -> &dyn LocalFit {
        self.fit
    }

    /// For a dry run that is about to be asked for.
    fn same_as_last(&mut self) -> usize {
        let (parts, last) =
            (self.assumed.iter().zip(&self.serials), self.slice.swap_assumed(self.serials.clone()));
        let same = parts
            .zip(&last)
            .take_while(|((_, is), was)| is == was)
            .map(|((part, _), _)| part.len())
            .sum();
        self.slice
            .charge(Visit::Glance, self.assumed.iter().map(|it| it.len()).sum::<usize>() - same);
        same
    }
}

impl Pool {
    pub fn of(nodes: impl IntoIterator<Item = NodeName>) -> Self {
        Self(Some(nodes.into_iter().collect()))
    }

    pub fn nodes(&self) -> Option<&BTreeSet<NodeName>> {
        self.0.as_ref()
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0.zip(other.0).map(|(mut nodes, more)| {
            nodes.extend(more);
            nodes
        }))
    }

    pub fn among<'a>(&self, all: &'a OrdSet<NodeName>) -> impl Iterator<Item = &'a NodeName> {
        let few = self.0.iter().flatten().filter_map(|name| all.get(name));
        few.chain(self.0.is_none().then_some(all).into_iter().flatten())
    }

    pub fn entries<'a, V>(
        &self,
        all: &'a OrdMap<NodeName, V>,
    ) -> impl Iterator<Item = (&'a NodeName, &'a V)> {
        let few = self.0.iter().flatten().filter_map(|name| all.get_key_value(name));
        few.chain(self.0.is_none().then_some(all).into_iter().flatten())
    }
}

impl Fit for Remote<'_> {
    fn admitting(
        &mut self,
        of: FitClass,
        nodes: &[NodeName],
        changes: &[DryRunChange],
    ) -> Vec<NodeName> {
        self.0.admitting(of, nodes, changes)
    }

    fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        self.0.disruptions(victims)
    }

    fn is_inert(&mut self, class: FitClass) -> bool {
        self.0.is_inert(class)
    }
}

impl LocalFit for Remote<'_> {}
