//! The `0/N nodes are available` line that people and autoscalers know.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::filters::{FilterReason, by_taints};
use super::pools::Pool;
use super::{Cluster, NodeInfo};
use crate::meter::{Meter, Visit};
use crate::model::{Constraints, HostPort, NodeConstraints, NodeName, Resources, Text};
use crate::si::FitClass;

/// Each entry of a [`RoomCache`] may list every node.
const MOST_CACHED: usize = 8;

/// What pods that get stuck together share, whatever their sizes. It holds for one version of the cluster.
#[derive(Clone, Default)]
pub(crate) struct RoomCache {
    version: u64,
    by_constraints: BTreeMap<(Arc<NodeConstraints>, Vec<HostPort>), Arc<Rooms>>,
}

#[derive(Clone)]
pub(crate) struct Summary {
    pub line: Text,
    /// Some node may well take the pod, but a filter could not tell. One more node would be no answer to that.
    pub is_in_doubt: bool,
}

impl<T: Into<Text>> From<T> for Summary {
    fn from(line: T) -> Self {
        Self { line: line.into(), is_in_doubt: false }
    }
}

/// The nodes, as far as the filters that come before the one for room tell them apart.
struct Rooms {
    refused: BTreeMap<FilterReason, usize>,
    /// The others, by their room.
    open: Vec<(Resources, Vec<NodeName>)>,
}

impl Cluster {
    pub fn summary(
        &self,
        class: FitClass,
        request: &Resources,
        is_in_gang: bool,
        cache: &mut RoomCache,
        meter: &mut Meter,
    ) -> Summary {
        let Some((prefilter, (class, pool))) = self.prefilter(class, None).zip(self.class(class))
        else {
            return FilterReason::Unreadable.to_string().into();
        };
        let nodes: usize = self.pools.taints().values().sum();
        if nodes == 0 {
            return "no nodes available to schedule pods".into();
        }
        if cache.version != self.version || cache.by_constraints.len() > MOST_CACHED {
            *cache = RoomCache { version: self.version, ..RoomCache::default() };
        }
        let constraints = &class.profile.constraints;
        let rooms =
            cache.by_constraints.entry((constraints.node.clone(), constraints.host_ports.clone()));
        let rooms = rooms.or_insert_with(|| self.rooms(constraints, pool, meter).into());

        let (mut counts, mut reserved) = (rooms.refused.clone(), 0);
        meter.charge(Visit::Glance, 2 * rooms.open.len());
        for (resource, asked) in request.iter() {
            let short = rooms.open.iter().filter(|(room, _)| asked > room.get(resource));
            let short = short.map(|(_, nodes)| nodes.len()).sum();
            counts.insert(FilterReason::Insufficient(resource.clone()), short);
        }
        let roomy = rooms.open.iter().filter(|(room, _)| request.fits_in(room));
        for info in roomy.flat_map(|(_, nodes)| nodes).filter_map(|it| self.node_infos.get(it)) {
            meter.charge(Visit::Node, 1);
            let reasons = prefilter.reasons(info, request);
            // If a node passes every filter and the engine did not choose it, other pods are the reason.
            reserved += usize::from(reasons.is_empty());
            reasons.into_iter().for_each(|reason| *counts.entry(reason).or_default() += 1);
        }
        let is_in_doubt =
            counts.keys().any(|it| matches!(it, FilterReason::Devices(it) if it.is_no_answer()));
        let counts = counts.iter().filter(|(_, nodes)| **nodes > 0);
        let mut entries = Vec::from_iter(counts.map(|(why, nodes)| format!("{nodes} {why}")));
        if reserved > 0 {
            let why = match is_in_gang {
                true => "would take this pod, but its whole gang does not fit",
                false => "were reserved for another pod",
            };
            entries.push(format!("{reserved} node(s) {why}"));
        }
        entries.sort();
        Summary {
            line: format!("0/{nodes} nodes are available: {}.", entries.join(", ")).into(),
            is_in_doubt,
        }
    }

    fn rooms(&self, constraints: &Constraints, pool: &Pool, meter: &mut Meter) -> Rooms {
        let (wanted, mut refused) = (constraints.node.as_ref(), BTreeMap::new());
        meter.charge(Visit::Node, self.pools.taints().len());
        for ((is_cordoned, taints), nodes) in self.pools.taints() {
            let reason =
                by_taints(wanted, *is_cordoned, taints).unwrap_or(FilterReason::NodeAffinity);
            *refused.entry(reason).or_default() += nodes;
        }
        // A node that lacks only a feature is not in the pool, but kube-scheduler checks that last.
        let selected: Vec<&NodeInfo> = if wanted.features.is_empty() {
            self.pools.nodes_in(pool).filter_map(|name| self.node_infos.get(name)).collect()
        } else {
            meter.charge(Visit::Node, self.node_infos.len());
            let but_features = NodeConstraints { features: Vec::new(), ..wanted.clone() };
            self.node_infos
                .values()
                .filter(|it| it.node().is_some_and(|it| but_features.admit(it)))
                .collect()
        };
        meter.charge(Visit::Node, 2 * selected.len());
        refused.entry(FilterReason::NodeAffinity).and_modify(|nodes| *nodes -= selected.len());
        let mut open = BTreeMap::<_, Vec<_>>::new();
        for (info, node) in selected.into_iter().filter_map(|info| Some((info, info.node()?))) {
            if info.has_free(&constraints.host_ports) {
                let room = node.allocatable.minus(&info.charged(node));
                open.entry(room).or_default().push(node.name.clone());
            } else {
                *refused.entry(FilterReason::Ports).or_default() += 1;
            }
        }
        Rooms { refused, open: open.into_iter().collect() }
    }
}
