//! The filters that read nothing but the node object.

use std::collections::BTreeSet;

use super::by_label::ByLabel;
use crate::model::{
    Node, NodeConstraints, NodeName, NodeTerm, Operator, Taint, TaintEffect, Toleration,
};

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

impl NodeConstraints {
    pub(super) fn admit(&self, node: &Node) -> bool {
        (!node.cordoned || self.tolerate_cordon())
            && self.tolerate_taints(&node.taints)
            && self.select(node)
            && self.features.iter().all(|feature| node.features.contains(feature))
    }

    /// Whether the node is selected and its taints are tolerated, which is all that a DaemonSet asks of it.
    pub fn select_and_tolerate(&self, node: &Node) -> bool {
        self.select(node) && self.tolerate_taints(&node.taints)
    }

    pub(crate) fn tolerate_cordon(&self) -> bool {
        self.tolerate(CORDON_TAINT, "", TaintEffect::NoSchedule)
    }

    pub(super) fn tolerate_taints(&self, taints: &[Taint]) -> bool {
        taints.iter().all(|it| self.tolerate(it.key.as_str(), it.value.as_str(), it.effect))
    }

    pub(super) fn select(&self, node: &Node) -> bool {
        self.selector.matches(&node.labels)
            && self.affinity.as_ref().is_none_or(|terms| terms.iter().any(|it| it.matches(node)))
    }

    /// The only nodes worth trying, if the selector or every term says which labels or names they have.
    pub(super) fn candidates(&self, nodes: &ByLabel<NodeName>) -> Option<BTreeSet<NodeName>> {
        let for_term = |term: &NodeTerm| -> Option<Vec<NodeName>> {
            let mut tests = term.name.iter();
            match tests.find_map(|it| if let Operator::In(it) = it { Some(it) } else { None }) {
                Some(names) => Some(names.iter().cloned().map(NodeName::from).collect()),
                None => Some(
                    nodes
                        .candidates(self.selector.0.iter().chain(&term.labels.0))?
                        .cloned()
                        .collect(),
                ),
            }
        };
        let anywhere = [NodeTerm::default()];
        let mut all = BTreeSet::new();
        for term in self.affinity.as_deref().unwrap_or(&anywhere) {
            all.extend(for_term(term)?);
        }
        Some(all)
    }

    fn tolerate(&self, key: &str, value: &str, effect: TaintEffect) -> bool {
        self.tolerations.iter().any(|it| it.matches(key, value) && it.covers(effect))
    }
}

impl NodeTerm {
    pub(super) fn matches(&self, node: &Node) -> bool {
        self.labels.matches(&node.labels)
            && self.name.iter().all(|test| test.accepts(Some(node.name.as_str())))
    }
}

impl Toleration {
    pub(super) fn tolerates(&self, Taint { key, value, effect }: &Taint) -> bool {
        self.matches(key.as_str(), value.as_str()) && self.covers(*effect)
    }

    fn covers(&self, effect: TaintEffect) -> bool {
        self.effect.is_none_or(|tolerated| tolerated == effect)
    }

    /// Whatever the taint's effect.
    pub(super) fn matches(&self, key: &str, value: &str) -> bool {
        self.key.as_ref().is_none_or(|tolerated| tolerated.as_str() == key)
            && self.value.as_ref().is_none_or(|tolerated| tolerated.as_str() == value)
    }
}
