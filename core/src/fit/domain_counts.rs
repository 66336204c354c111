//! How many matching pods each topology domain holds, for one spread constraint or affinity term of a waiting pod.

use std::sync::{Arc, LazyLock};

use im::{OrdMap, OrdSet};

use super::Namespaces;
use super::by_selector::Selects;
use super::classes::Profile;
use crate::model::{
    Labels, NamespaceName, Node, NodeConstraints, PodMatcher, PodTerm, Requirement, Selector,
    Spread, Text,
};
use crate::si::FitClass;
use crate::sign::Sign;

impl PodMatcher {
    pub(super) fn matches(
        &self,
        namespace: &NamespaceName,
        labels: &Labels,
        namespaces: &Namespaces,
    ) -> bool {
        let selects_namespace = |selector: &Selector| match namespaces.get(namespace) {
            Some(namespace) => selector.matches(&namespace.labels),
            None => selector.matches(&Labels::default()),
        };
        self.labels.as_ref().is_some_and(|selector| selector.matches(labels))
            && (self.namespaces.contains(namespace)
                || self.namespace_selector.as_ref().is_some_and(selects_namespace))
    }

    pub(super) fn requirements(&self) -> impl Iterator<Item = &Requirement> + Clone {
        self.labels.iter().flat_map(|selector| &selector.0)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Query {
    pub topology_key: Text,
    /// A pod counts if it matches all of these.
    pub pods: Vec<PodMatcher>,
    pub purpose: Purpose,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Spread(SpreadNodes),
    Affinity,
    AntiAffinity,
    /// A gang's required topology.
    Gang,
    /// This and the next only rank nodes.
    PreferredSpread(SpreadNodes),
    PreferredAffinity,
}

/// The nodes that a spread constraint counts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SpreadNodes {
    /// The topology keys of all the pod's spread constraints of this kind, hard or soft. A node must have every one.
    keys: Vec<Text>,
    selected_by: Option<Arc<NodeConstraints>>,
    tolerated_by: Option<Arc<NodeConstraints>>,
}

impl Selects for Arc<Query> {
    fn requirements(&self) -> impl Iterator<Item = &Requirement> + Clone {
        self.pods.iter().flat_map(PodMatcher::requirements)
    }
}

impl Query {
    /// One per spread constraint, then per affinity term, then per anti-affinity term, each in the pod's order. Then
    /// one for its gang's required topology, and last those for its preferred terms and its soft spread.
    pub fn all_of(profile: &Profile) -> Arc<[Arc<Self>]> {
        let constraints = &profile.constraints;
        let spread = |spread: &Spread, all: &[Spread], purpose: fn(SpreadNodes) -> Purpose| Self {
            topology_key: spread.topology_key.clone(),
            pods: vec![PodMatcher {
                labels: spread.labels.clone(),
                namespaces: vec![profile.namespace.clone()],
                namespace_selector: None,
            }],
            purpose: purpose(SpreadNodes {
                keys: all.iter().map(|spread| spread.topology_key.clone()).collect(),
                selected_by: spread.honours_affinity.then(|| constraints.node.clone()),
                tolerated_by: spread.honours_taints.then(|| constraints.node.clone()),
            }),
        };
        let affinity = |term: &PodTerm| Self {
            topology_key: term.topology_key.clone(),
            pods: constraints.affinity.iter().map(|term| term.pods.clone()).collect(),
            purpose: Purpose::Affinity,
        };
        let anti_affinity = |term: &PodTerm| Self {
            topology_key: term.topology_key.clone(),
            pods: vec![term.pods.clone()],
            purpose: Purpose::AntiAffinity,
        };
        let of_gang = |term| Self { purpose: Purpose::Gang, ..anti_affinity(term) };
        let preferred = constraints.preferences.iter().flat_map(|it| {
            let terms = (it.pods.iter()).map(|(_, term)| Self {
                purpose: Purpose::PreferredAffinity,
                ..anti_affinity(term)
            });
            terms.chain(
                it.spread.iter().map(|one| spread(one, &it.spread, Purpose::PreferredSpread)),
            )
        });
        let spreads =
            constraints.spread.iter().map(|it| spread(it, &constraints.spread, Purpose::Spread));
        spreads
            .chain(constraints.affinity.iter().map(affinity))
            .chain(constraints.anti_affinity.iter().map(anti_affinity))
            .chain(constraints.required_topology().map(of_gang))
            .chain(preferred)
            .map(Arc::new)
            .collect()
    }

    /// The node's domain, if its pods count.
    pub fn domain<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        let counted = match &self.purpose {
            Purpose::Spread(nodes) | Purpose::PreferredSpread(nodes) => {
                nodes.keys.iter().all(|key| node.labels.get(key.as_str()).is_some())
                    && nodes.selected_by.as_ref().is_none_or(|constraints| constraints.select(node))
                    && nodes.tolerated_by.as_ref().is_none_or(|it| it.tolerate_taints(&node.taints))
            }
            Purpose::Affinity
            | Purpose::AntiAffinity
            | Purpose::Gang
            | Purpose::PreferredAffinity => true,
        };
        node.labels.get(self.topology_key.as_str()).filter(|_| counted)
    }

    /// The domain of pods whose node is not known. A gang's members may still run there, so no other is its first.
    pub fn domain_of_orphans(&self) -> Option<&'static Text> {
        // No label can have this value.
        static UNKNOWN: LazyLock<Text> = LazyLock::new(|| "an unknown domain".into());
        (self.purpose == Purpose::Gang).then(|| &*UNKNOWN)
    }

    pub fn counts(
        &self,
        namespace: &NamespaceName,
        labels: &Labels,
        terminating: bool,
        namespaces: &Namespaces,
    ) -> bool {
        !(terminating && self.is_spread())
            && self.pods.iter().all(|pods| pods.matches(namespace, labels, namespaces))
    }

    /// Only spread cares about domains that hold no matching pod.
    pub fn is_spread(&self) -> bool {
        matches!(self.purpose, Purpose::Spread(_) | Purpose::PreferredSpread(_))
    }
}

#[derive(Clone, Default)]
pub(super) struct DomainCounts {
    pub subscribers: OrdSet<FitClass>,
    domains: OrdMap<Text, Domain>,
    /// How many domains have each count of pods, so that the least is at hand.
    levels: OrdMap<i64, usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Domain {
    nodes: i64,
    pods: i64,
}

impl DomainCounts {
    /// Its subscribers stay.
    pub fn clear(&mut self) {
        (self.domains, self.levels) = Default::default();
    }

    pub fn pods_in(&self, domain: &Text) -> i64 {
        self.domains.get(domain).map_or(0, |domain| domain.pods)
    }

    pub fn domains(&self) -> usize {
        self.domains.len()
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.domains.keys()
    }

    pub fn least(&self) -> i64 {
        self.levels.get_min().map_or(0, |(pods, _)| *pods)
    }

    pub fn most(&self) -> i64 {
        self.levels.get_max().map_or(0, |(pods, _)| *pods)
    }

    /// Returns whether the change could let a subscriber onto a node that refused it.
    pub fn add(&mut self, purpose: &Purpose, name: &Text, nodes: i64, pods: i64) -> bool {
        let least = self.least();
        let old = self.domains.get(name).copied();
        old.inspect(|old| Sign::Removed.count(&mut self.levels, &old.pods));
        let old = old.unwrap_or_default();
        let new = Domain { nodes: old.nodes + nodes, pods: old.pods + pods };
        if new != Domain::default() {
            self.domains.insert(name.clone(), new);
            Sign::Added.count(&mut self.levels, &new.pods);
        } else {
            self.domains.remove(name);
        }
        match purpose {
            // A new domain may be the one that `minDomains` waits for.
            Purpose::Spread(_) => pods < 0 || self.least() > least || old.nodes == 0,
            // With no matching pod left anywhere, a pod that matches itself may be the first again.
            Purpose::Affinity | Purpose::Gang => old.pods == 0 || self.domains.is_empty(),
            Purpose::AntiAffinity => new.pods == 0,
            Purpose::PreferredSpread(_) | Purpose::PreferredAffinity => false,
        }
    }
}
