//! The filters that read nothing but the node object.

use std::collections::BTreeSet;

use crate::model::{Node, NodeConstraints, NodeName, NodeTerm, Operator, TaintEffect};

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

impl NodeConstraints {
    pub(super) fn admit(&self, node: &Node) -> bool {
        (!node.cordoned || self.tolerate_cordon())
            && self.tolerate_taints(node)
            && self.select(node)
            && self.features.iter().all(|feature| node.features.contains(feature))
    }

    pub(crate) fn tolerate_cordon(&self) -> bool {
        self.tolerate(CORDON_TAINT, "", TaintEffect::NoSchedule)
    }

    pub(super) fn tolerate_taints(&self, node: &Node) -> bool {
        node.taints.iter().all(|it| self.tolerate(it.key.as_str(), it.value.as_str(), it.effect))
    }

    pub(super) fn select(&self, node: &Node) -> bool {
        let matches = |term: &NodeTerm| {
            term.labels.matches(&node.labels)
                && term.name.iter().all(|test| test.accepts(Some(node.name.as_str())))
        };
        self.selector.matches(&node.labels)
            && self.affinity.as_ref().is_none_or(|terms| terms.iter().any(matches))
    }

    /// The only nodes worth trying, if every term names its nodes, as a DaemonSet's does.
    pub(super) fn named_nodes(&self) -> Option<BTreeSet<NodeName>> {
        let mut named = BTreeSet::new();
        for term in self.affinity.as_ref()? {
            let mut tests = term.name.iter();
            let names =
                tests.find_map(|it| if let Operator::In(it) = it { Some(it) } else { None });
            named.extend(names?.iter().cloned().map(NodeName::from));
        }
        Some(named)
    }

    fn tolerate(&self, key: &str, value: &str, effect: TaintEffect) -> bool {
        self.tolerations.iter().any(|toleration| {
            toleration.key.as_ref().is_none_or(|tolerated| tolerated.as_str() == key)
                && toleration.value.as_ref().is_none_or(|tolerated| tolerated.as_str() == value)
                && toleration.effect.is_none_or(|tolerated| tolerated == effect)
        })
    }
}
