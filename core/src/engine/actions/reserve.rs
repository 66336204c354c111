//! Reserves a node for a class that stays stuck, so that smaller asks cannot take each bit of room as it frees.

use smallvec::smallvec;

use crate::engine::decision::Decisions;
use crate::engine::ledger::{Ledger, NodeRecord};
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, Requirements, Update, first_admitting};
use crate::model::{Amount, NodeName};
use crate::si::Fit;

/// Gives the class a reservation that can come true, if there is one to be had, and takes any other away.
pub fn reserve(partition: &Partition, class: &AskClass, fit: &mut dyn Fit) -> Decisions {
    let (ledger, reservations) = (partition.ledger(), partition.pending().nodes().reservations());
    let (own, has_headroom) = (reservations.get(class), partition.limit_reached(class).is_none());
    if has_headroom && own.is_some_and(|node| could_take(ledger, node, &class.needs, fit)) {
        return Decisions::new();
    }
    // Asks that may never fit must not shut small ones out of the whole cluster.
    let others = reservations.len() - usize::from(own.is_some());
    let is_within_half = others < ledger.nodes().len().div_ceil(2);
    let mut decisions: Decisions = smallvec![Update::Unreserve(class.clone()).into()];
    if has_headroom && (is_within_half || class.needs.required_node.is_some()) {
        let node = nearest(partition, &class.needs, fit);
        decisions.extend(node.map(|node| Update::Reserve(class.clone(), node).into()));
    }
    decisions
}

/// Foreign pods are mostly a node's own daemons, which never leave.
pub fn could_hold(node: &NodeRecord, needs: &Requirements) -> bool {
    needs.may_use(node) && needs.resources.fits_in(&node.capacity.minus(&node.occupied))
}

/// Whether the node would take the ask once enough applications' pods have ended there.
fn could_take(ledger: &Ledger, node: &NodeName, needs: &Requirements, fit: &mut dyn Fit) -> bool {
    ledger.nodes().get(node).is_some_and(|it| could_hold(it, needs))
        && needs.is_admitted_to(node, fit)
}

/// Of the nodes that could take the ask, the one that lacks the least of it.
fn nearest(partition: &Partition, needs: &Requirements, fit: &mut dyn Fit) -> Option<NodeName> {
    let ledger = partition.ledger();
    let reserved_for = |node| partition.pending().nodes().reserved_for(node);
    if let Some(node) = &needs.required_node {
        // It displaces an ordinary reservation, but not one like its own.
        let is_free = reserved_for(node).is_none_or(|holder| holder.needs.required_node.is_none());
        return (is_free && could_take(ledger, node, needs, fit)).then(|| node.clone());
    }
    let position = |(name, node): (&NodeName, &NodeRecord)| {
        let available = node.available();
        let lacking = |resource, asked: Amount| (asked - available.get(resource)).max(0) as f64;
        let shares = needs.resources.iter().map(|(it, asked)| lacking(it, asked) / asked as f64);
        ((shares.sum::<f64>() * 1e12) as i64, name.clone())
    };
    let roomy = ledger.nodes().iter().filter(|(_, node)| could_hold(node, needs));
    let free = roomy.filter(|(name, _)| reserved_for(name).is_none());
    let mut positions: Vec<_> = free.map(position).collect();
    positions.sort();
    first_admitting(needs, positions.iter(), fit).map(|(_, node)| node.clone())
}
