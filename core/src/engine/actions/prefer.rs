//! Soft constraints. Of the nodes that take an ask, it gets the one with the best score, and of several the first.

use crate::engine::filters::Filters;
use crate::engine::pending::{Pending, Requirements, all_admitting};
use crate::model::NodeName;
use crate::si::AllocationKey;

/// Mostly one of the first few nodes has all that the ask could wish for.
pub const FEW_NODES: usize = 64;

pub struct Preference<'a> {
    ask: &'a AllocationKey,
    needs: &'a Requirements,
}

impl<'a> Preference<'a> {
    /// `None` if all nodes are the same to it.
    pub fn of(ask: &'a AllocationKey, needs: &'a Requirements, fit: &Filters<'_>) -> Option<Self> {
        needs.class.is_some_and(|it| fit.shim().may_prefer(it)).then_some(Self { ask, needs })
    }

    /// `first` is the first node that takes it.
    pub fn best(&self, first: NodeName, pending: &Pending, fit: &mut Filters<'_>) -> NodeName {
        if let Some((_, true)) = self.best_of(vec![first.clone()], fit) {
            return first;
        }
        let few = self.taking(pending, FEW_NODES, fit);
        let are_all = few.len() < FEW_NODES;
        let best = self.best_of(few, fit).filter(|(_, is_ideal)| *is_ideal || are_all);
        let best = best.or_else(|| {
            // The nodes that pods prefer fill up, and so move to the back of the order.
            let preferred = pending.nodes().preferred(self.needs, FEW_NODES, fit)?;
            let taking = all_admitting(self.needs, preferred, fit);
            self.best_of(taking, fit).filter(|(_, is_ideal)| *is_ideal)
        });
        let best = best.or_else(|| self.best_of(self.taking(pending, usize::MAX, fit), fit));
        best.map_or(first, |(node, _)| node)
    }

    /// With whether it is ideal.
    pub fn best_of(&self, nodes: Vec<NodeName>, fit: &mut Filters<'_>) -> Option<(NodeName, bool)> {
        let scores = fit.scores((self.ask, self.needs.class?), &nodes);
        let best = nodes.into_iter().zip(scores).min_by_key(|(_, it)| it.rank());
        best.map(|(node, score)| (node, score.is_ideal))
    }

    /// The nodes that take it, with the best first.
    pub fn ranking(&self, pending: &Pending, fit: &mut Filters<'_>) -> Vec<NodeName> {
        let nodes = self.taking(pending, usize::MAX, fit);
        let scores = self.needs.class.map(|class| fit.scores((self.ask, class), &nodes));
        let mut scored = Vec::from_iter(nodes.into_iter().zip(scores.unwrap_or_default()));
        scored.sort_by_key(|(_, score)| score.rank());
        scored.into_iter().map(|(node, _)| node).collect()
    }

    /// The first `most` that take it.
    fn taking(&self, pending: &Pending, most: usize, fit: &mut Filters<'_>) -> Vec<NodeName> {
        let (needs, nodes, pool) = (self.needs, pending.nodes(), self.needs.pool(FEW_NODES, fit));
        let (mut taking, mut tried) = (Vec::new(), 0);
        while taking.len() < most {
            let wanted = most.max(2 * tried);
            let roomy = nodes.with_room(&needs.resources, &pool, wanted, fit);
            let open = roomy.iter().skip(tried).filter(|node| nodes.suits(node, needs));
            taking.extend(all_admitting(needs, open.copied().cloned().collect(), fit));
            if roomy.len() < wanted {
                break;
            }
            tried = wanted;
        }
        taking.truncate(most);
        taking
    }
}
