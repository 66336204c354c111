//! The filters that read nothing but the node object.

use std::collections::BTreeSet;

use crate::model::{Node, NodeConstraints, NodeName, NodeTerm, Operator, Taint, TaintEffect};

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

impl NodeConstraints {
    pub(super) fn admit(&self, node: &Node) -> bool {
        (!node.cordoned || self.tolerate_cordon())
            && self.first_untolerated(node).is_none()
            && self.select(node)
            && self.find_features(node)
    }

    pub(crate) fn tolerate_cordon(&self) -> bool {
        self.tolerate(CORDON_TAINT, "", TaintEffect::NoSchedule)
    }

    pub(super) fn first_untolerated<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        node.taints
            .iter()
            .find(|taint| !self.tolerate(taint.key.as_str(), taint.value.as_str(), taint.effect))
    }

    pub(super) fn select(&self, node: &Node) -> bool {
        let matches = |term: &NodeTerm| {
            term.labels.matches(&node.labels)
                && term.name.iter().all(|test| test.accepts(Some(node.name.as_str())))
        };
        self.selector.matches(&node.labels)
            && self.affinity.as_ref().is_none_or(|terms| terms.iter().any(matches))
    }

    pub(super) fn find_features(&self, node: &Node) -> bool {
        self.features.iter().all(|feature| node.features.contains(feature))
    }

    /// The only nodes worth trying, if every term names its nodes, as a DaemonSet's does.
    pub(super) fn named_nodes(&self) -> Option<BTreeSet<NodeName>> {
        let mut named = BTreeSet::new();
        for term in self.affinity.as_ref()? {
            let names = term
                .name
                .iter()
                .find_map(|test| if let Operator::In(names) = test { Some(names) } else { None });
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
