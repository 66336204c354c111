//! The pods on nodes, grouped by the labels that any selector reads, so that a new query visits groups and not pods.
//!
//! When a selector first reads a label key, the pods that have it move to new groups, a few nodes at a time.

use std::ops::Bound::{Excluded, Unbounded};

use im::{OrdMap, OrdSet};

use super::NodeInfos;
use super::by_label::ByLabel;
use crate::meter::{Meter, Visit};
use crate::model::{Labels, NamespaceName, NodeName, Pod, Requirement, Text};
use crate::sign::{Sign, add_nested};

/// Regrouping pauses after the node on which it has visited this many pods.
const PODS_AT_ONCE: usize = 256;

type PodsOnNodes = OrdMap<NodeName, i64>;

#[derive(Clone)]
pub(super) struct LabelGroups {
    keys: OrdSet<Text>,
    groups: OrdMap<LabelGroup, PodsOnNodes>,
    by_label: ByLabel<LabelGroup>,
    /// For each label key, the pods that have it and are not grouped by it.
    ungrouped: OrdMap<Text, PodsOnNodes>,
    /// Those of `keys` that may have such pods.
    new_keys: OrdSet<Text>,
    /// The pods on this node and on all after it are not counted yet.
    unvisited: Option<NodeName>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LabelGroup {
    pub namespace: NamespaceName,
    pub labels: Labels,
    pub terminating: bool,
}

impl Default for LabelGroups {
    fn default() -> Self {
        let (keys, groups, by_label, ungrouped, new_keys) = Default::default();
        Self { keys, groups, by_label, ungrouped, new_keys, unvisited: Some(NodeName::default()) }
    }
}

impl LabelGroups {
    pub fn is_complete(&self) -> bool {
        self.unvisited.is_none() && self.new_keys.is_empty()
    }

    /// The labels that some selector reads.
    pub fn project(&self, labels: &Labels) -> Labels {
        let read = labels.iter().filter(|(key, _)| self.keys.contains(*key));
        read.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// All that meet the requirements, and perhaps others.
    pub fn candidates<'a>(
        &self,
        requirements: impl Iterator<Item = &'a Requirement> + Clone,
    ) -> Vec<(&LabelGroup, &PodsOnNodes)> {
        match self.by_label.candidates(requirements) {
            Some(groups) => groups.filter_map(|it| self.groups.get_key_value(it)).collect(),
            None => self.groups.iter().collect(),
        }
    }

    /// Returns whether the key is new.
    pub fn watch(&mut self, key: &Text) -> bool {
        let is_new = !self.keys.contains(key);
        if is_new {
            self.keys.insert(key.clone());
            self.new_keys.insert(key.clone());
        }
        is_new
    }

    pub fn count(&mut self, pod: &Pod, node: &NodeName, change: i64) {
        if self.unvisited.as_ref().is_some_and(|first| node >= first) {
            return;
        }
        let mut read = Vec::new();
        for (key, value) in pod.labels.iter() {
            let lags = self.new_keys.contains(key)
                && self.ungrouped.get(key).is_some_and(|nodes| nodes.contains_key(node));
            if self.keys.contains(key) && !lags {
                read.push((key.clone(), value.clone()));
            } else {
                add_nested(&mut self.ungrouped, key, node, change);
            }
        }
        let (namespace, labels) = (pod.namespace.clone(), read.into_iter().collect());
        let (group, before) =
            (LabelGroup { namespace, labels, terminating: pod.terminating }, self.groups.len());
        add_nested(&mut self.groups, &group, node, change);
        if self.groups.len() != before {
            self.by_label.link(
                &group.labels,
                &group,
                if change > 0 { Sign::Added } else { Sign::Removed },
            );
        }
    }

    /// Goes on with what [`Self::watch`] has left to do.
    pub fn regroup(&mut self, nodes: &NodeInfos, meter: &mut Meter) {
        let mut visited = 0;
        while visited < PODS_AT_ONCE {
            if let Some(first) = self.unvisited.take() {
                let Some((name, info)) = nodes.get_next(&first) else { continue };
                let mut later = nodes.range::<_, NodeName>((Excluded(name), Unbounded));
                info.pods().for_each(|pod| self.count(pod, name, 1));
                self.unvisited = later.next().map(|(name, _)| name.clone());
                visited += 1 + info.pods().count();
            } else if let Some(key) = self.new_keys.get_min().cloned() {
                let lagging = self.ungrouped.get(&key).and_then(|it| it.get_min());
                let Some((name, info)) = lagging.and_then(|(name, _)| nodes.get_key_value(name))
                else {
                    self.new_keys.remove(&key);
                    continue;
                };
                let pods = Vec::from_iter(
                    info.pods().filter(|pod| pod.labels.get(key.as_str()).is_some()),
                );
                for change in [-1, 1] {
                    pods.iter().for_each(|pod| self.count(pod, name, change));
                }
                visited += 1 + 2 * pods.len();
            } else {
                break;
            }
        }
        meter.charge(Visit::Pod, 2 * visited);
    }
}
