//! The filters as an action asks them: under what it assumes, and with each question charged to its slice.

use std::collections::BTreeSet;

use im::{OrdMap, OrdSet};
use smallvec::SmallVec;

use super::slice::Slice;
use crate::meter::Visit;
use crate::model::NodeName;
use crate::si::{AllocationKey, Disruption, DryRunChange, Fit, FitClass, LocalFit};

pub struct Filters<'a> {
    fit: &'a mut dyn LocalFit,
    assumed: SmallVec<[&'a [DryRunChange]; 4]>,
    pub slice: &'a mut Slice,
}

/// The only nodes that are worth trying, where those are known and few. By default all are.
#[derive(Default)]
pub struct Pool(Option<BTreeSet<NodeName>>);

/// A shim in another process, which tells no more than the interface has.
pub struct Remote<'a>(pub &'a mut dyn Fit);

impl<'a> Filters<'a> {
    pub fn new(fit: &'a mut dyn LocalFit, slice: &'a mut Slice) -> Self {
        Self { fit, assumed: SmallVec::new(), slice }
    }

    /// As they would answer after these further changes.
    pub fn assuming<'b>(&'b mut self, changes: &'b [DryRunChange]) -> Filters<'b> {
        let all = self.assumed.iter().copied().chain([changes]).filter(|it| !it.is_empty());
        Filters { assumed: all.collect(), fit: &mut *self.fit, slice: self.slice }
    }

    pub fn admitting(&mut self, class: FitClass, nodes: &[NodeName]) -> Vec<NodeName> {
        self.slice.charge(Visit::Node, 2 + nodes.len());
        if self.assumed.is_empty() || self.fit.is_unaffected(class) {
            return self.fit.admitting(class, nodes, &[]);
        }
        self.slice.charge(Visit::Glance, self.assumed.iter().map(|it| 2 * it.len()).sum());
        match self.assumed.as_slice() {
            [only] => self.fit.admitting(class, nodes, only),
            several => self.fit.admitting(class, nodes, &several.concat()),
        }
    }

    pub fn disruptions(&mut self, victims: &[AllocationKey]) -> Vec<Disruption> {
        self.slice.charge(Visit::Pod, victims.len());
        self.fit.disruptions(victims)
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
