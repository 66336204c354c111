//! Queues, applications, users and nodes, a row for each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use alicorn_core::engine::{Engine, QueueReport};
use alicorn_core::model::{
    Amount, ApplicationId, NodeName, Pod, QueuePath, ResourceName, Resources, Text,
};
use serde::{Deserialize, Serialize};

use super::Snapshot;

type Bounds = BTreeMap<ResourceName, Amount>;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Table {
    Queues,
    Applications,
    Users,
    Nodes,
}

/// A table that was not asked for is left out.
#[derive(Serialize, Deserialize)]
pub(crate) struct Top {
    /// That of all nodes.
    pub capacity: Bounds,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queues: Option<Vec<QueueRow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applications: Option<Vec<ApplicationRow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users: Option<Vec<UserRow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<NodeRow>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct QueueRow {
    pub name: QueuePath,
    pub allocated: Resources,
    pub pending: Resources,
    pub guaranteed: Bounds,
    /// The tightest on the way to the root.
    pub max: Bounds,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApplicationRow {
    pub id: ApplicationId,
    pub queue: Option<QueuePath>,
    pub user: Text,
    pub running: usize,
    pub waiting: usize,
    pub allocated: Resources,
    /// From 1, among the applications that wait for room or quota.
    pub place_in_line: Option<usize>,
    /// This and the next two are of the pod that has waited longest.
    pub waited_seconds: Option<u64>,
    pub reason: Option<Text>,
    pub message: Option<Text>,
    pub seconds_to_expected_start: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct UserRow {
    pub name: Text,
    pub applications: usize,
    pub running: usize,
    pub waiting: usize,
    pub allocated: Resources,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeRow {
    pub name: NodeName,
    pub schedulable: bool,
    pub capacity: Resources,
    /// Other schedulers' pods too.
    pub used: Resources,
    pub pods: usize,
    /// The pod for which room is set aside there.
    #[serde(rename = "reservedFor")]
    pub reserved_for: Option<String>,
}

/// An application, with its pod that has waited longest.
pub(crate) struct Tally<'a> {
    pub row: ApplicationRow,
    first_waiting: Option<&'a Pod>,
}

/// CPU, memory, and whatever else of `used` is not a count of pods.
pub(crate) fn shown_resources<'a>(
    used: impl Iterator<Item = &'a ResourceName>,
) -> Vec<ResourceName> {
    let others =
        used.filter(|it| !matches!(it.as_str(), "vcore" | "memory" | "pods" | "ephemeral-storage"));
    ["vcore".into(), "memory".into()]
        .into_iter()
        .chain(BTreeSet::from_iter(others.cloned()))
        .collect()
}

impl Snapshot {
    /// Only the queues are not cut to `most` rows.
    pub fn top(&self, tables: &[Table], most: usize) -> Top {
        let (queues, has) = (self.queues(), |table| tables.contains(&table));
        let capacity = queues.first().map(|root| root.max.clone()).unwrap_or_default();
        let tallies = if has(Table::Applications) || has(Table::Users) {
            self.tallies(|_, _| true)
        } else {
            Vec::new()
        };
        let users =
            has(Table::Users).then(|| users(&tallies, &capacity).into_iter().take(most).collect());
        let nodes = has(Table::Nodes).then(|| {
            let mut nodes = self.nodes();
            nodes.sort_by_cached_key(|it| {
                Reverse(dominant_share(&it.used, |name| it.capacity.get(name)))
            });
            nodes.into_iter().take(most).collect()
        });
        let applications =
            has(Table::Applications).then(|| self.explained(tallies.into_iter().take(most)));
        Top { capacity, queues: has(Table::Queues).then_some(queues), applications, users, nodes }
    }

    /// Each before its children.
    pub fn queues(&self) -> Vec<QueueRow> {
        let mut all = Vec::new();
        self.state
            .engine()
            .into_iter()
            .for_each(|it| flatten(it.queues(), &Bounds::new(), &mut all));
        all
    }

    pub fn nodes(&self) -> Vec<NodeRow> {
        let nodes = self.state.engine().into_iter().flat_map(Engine::nodes).map(|mut it| {
            it.allocated += &it.occupied;
            let holder = it.claimants.first().or(it.reserved_for.as_ref());
            let reserved_for = holder
                .and_then(|it| self.state.pod(&it.key.pod))
                .map(|it| it.reference().to_string());
            NodeRow {
                name: it.name,
                schedulable: it.schedulable,
                capacity: it.capacity,
                used: it.allocated,
                pods: it.residents.len(),
                reserved_for,
            }
        });
        nodes.collect()
    }

    /// Of the applications of the pods that count: those that wait in the order of the line, and then the largest.
    pub fn tallies(&self, counts: impl Fn(&Pod, Option<&QueuePath>) -> bool) -> Vec<Tally<'_>> {
        let (engine, mut all) = (self.state.engine(), BTreeMap::<_, Tally<'_>>::new());
        for (pod, _) in
            self.state.standings().filter(|(it, _)| !it.finished && !it.is_placeholder())
        {
            let Some(own) = &pod.submission else { continue };
            let queue = self.state.queue_of(pod);
            if !counts(pod, queue) {
                continue;
            }
            let tally = all.entry(&own.application).or_insert_with(|| {
                let (id, queue, user) =
                    (own.application.clone(), queue.cloned(), own.user.name.clone());
                Tally {
                    row: ApplicationRow { id, queue, user, ..Default::default() },
                    first_waiting: None,
                }
            });
            if pod.node.is_some() {
                tally.row.running += 1;
            } else if !pod.terminating {
                tally.row.waiting += 1;
                let both = tally.first_waiting.into_iter().chain([pod.as_ref()]);
                tally.first_waiting = both.min_by_key(|it| (it.created, &it.name));
            }
        }
        for application in engine.into_iter().flat_map(Engine::applications) {
            if let Some(Tally { row, .. }) = all.get_mut(&application.id) {
                application.allocated.iter().for_each(|it| row.allocated += &it.resources);
                row.user = application.user.name;
            }
        }
        for (place, it) in (1..).zip(engine.map(Engine::line).unwrap_or_default()) {
            if let Some(Tally { row, .. }) =
                all.get_mut(&it.application).filter(|it| it.row.waiting > 0)
            {
                row.place_in_line = Some(place);
                row.seconds_to_expected_start = it.expected_start.map(|it| self.seconds_until(it));
            }
        }
        let capacity = engine.map(|it| it.queues().max).unwrap_or_default();
        let mut all = Vec::from_iter(all.into_values());
        all.sort_by_cached_key(|Tally { row, .. }| {
            let share = dominant_share(&row.allocated, |it| capacity.get(it).copied().unwrap_or(0));
            (row.waiting == 0, row.place_in_line.unwrap_or(usize::MAX), Reverse(share))
        });
        all
    }

    /// An explanation may visit every node, so only the rows that are shown get one.
    pub fn explained<'a>(&self, tallies: impl Iterator<Item = Tally<'a>>) -> Vec<ApplicationRow> {
        let mut explain = self.state.explainer();
        let rows = tallies.map(|Tally { row, first_waiting: pod }| {
            let (reason, message) = pod
                .and_then(|it| explain(&it.namespace, &it.name))
                .map(|it| (it.reason, it.message))
                .unzip();
            ApplicationRow {
                waited_seconds: pod.map(|it| self.age(it.created)),
                reason,
                message,
                ..row
            }
        });
        rows.collect()
    }
}

fn flatten(queue: QueueReport, above: &Bounds, all: &mut Vec<QueueRow>) {
    let QueueReport { path, max: own, guaranteed, allocated, pending, children, .. } = queue;
    let mut max = above.clone();
    for (resource, amount) in own {
        max.entry(resource).and_modify(|it| *it = amount.min(*it)).or_insert(amount);
    }
    all.push(QueueRow { name: path, allocated, pending, guaranteed, max: max.clone() });
    children.into_iter().for_each(|child| flatten(child, &max, all));
}

fn users(tallies: &[Tally<'_>], capacity: &Bounds) -> Vec<UserRow> {
    let mut all = BTreeMap::new();
    for Tally { row, .. } in tallies {
        let user = all
            .entry(&row.user)
            .or_insert_with(|| UserRow { name: row.user.clone(), ..Default::default() });
        user.applications += 1;
        user.running += row.running;
        user.waiting += row.waiting;
        user.allocated += &row.allocated;
    }
    let mut all = Vec::from_iter(all.into_values());
    all.sort_by_cached_key(|it| {
        Reverse(dominant_share(&it.allocated, |it| capacity.get(it).copied().unwrap_or(0)))
    });
    all
}

/// In millionths.
pub(super) fn dominant_share(used: &Resources, whole: impl Fn(&ResourceName) -> Amount) -> Amount {
    used.iter().map(|(name, it)| it * 1_000_000 / whole(name).max(1)).max().unwrap_or(0)
}
