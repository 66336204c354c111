//! How things stand at the end. As JSON, this is a contract with scripts.

use std::collections::BTreeMap;
use std::time::Duration;

use alicorn_core::engine::{Engine, QueueReport};
use alicorn_core::model::{
    Amount, ApplicationId, NamespaceName, NodeName, Pod, PodName, QueuePath, ResourceName,
    Resources, Text,
};
use serde::Serialize;

use super::cluster::{Cluster, RemovedPod};
use super::times::{PodTimes, Times};

#[derive(Serialize)]
pub(super) struct Report {
    /// Oldest first.
    pub pods: Vec<PodOutcome>,
    /// Each before its children.
    pub queues: Vec<Queue>,
    pub nodes: Vec<Node>,
    pub skipped: BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Times>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Outcome {
    /// It had its node in the input.
    Running,
    Placed,
    Waiting,
    Removed,
    /// It has no node, and is another scheduler's.
    Ignored,
}

#[derive(Serialize)]
pub(super) struct PodOutcome {
    pub namespace: NamespaceName,
    pub name: PodName,
    pub outcome: Outcome,
    pub node: Option<NodeName>,
    pub application: Option<ApplicationId>,
    pub queue: Option<QueuePath>,
    pub reason: Option<Text>,
    pub message: Option<Text>,
    #[serde(flatten)]
    pub times: Option<PodTimes>,
    /// What it had of its node, if time passes.
    #[serde(skip)]
    pub size: Resources,
}

#[derive(Serialize)]
pub(super) struct Queue {
    pub name: QueuePath,
    pub max: BTreeMap<ResourceName, Amount>,
    pub guaranteed: BTreeMap<ResourceName, Amount>,
    pub allocated: Resources,
    pub pending: Resources,
}

#[derive(Serialize)]
pub(super) struct Node {
    pub name: NodeName,
    pub allocatable: Resources,
    pub requested: Resources,
}

impl Report {
    /// `time` is how long the simulation was told to run.
    pub fn new(cluster: &Cluster, time: Option<Duration>) -> Self {
        let Cluster { state, store, placed, removed_pods, finished, lives, .. } = cluster;
        let end =
            time.filter(|_| !cluster.is_over() || lives.some_wait()).unwrap_or(lives.last_change);
        let outcome_of = |pod: &Pod, kind| {
            let life = lives.all.get(&pod.uid);
            PodOutcome {
                queue: life.and_then(|it| it.queue.clone()),
                times: store.timeline.as_ref().map(|_| PodTimes::of(life, end)),
                size: life.map(|it| it.size.clone()).unwrap_or_default(),
                ..PodOutcome::new(pod, kind)
            }
        };
        let mut explain = state.explainer();
        let present = store.pods.values().map(|(pod, _)| {
            let kind = match (&pod.node, &pod.submission) {
                (Some(_), _) if placed.contains(&pod.uid) => Outcome::Placed,
                (Some(_), _) => Outcome::Running,
                (None, Some(_)) => Outcome::Waiting,
                (None, None) => Outcome::Ignored,
            };
            let mut outcome = outcome_of(pod, kind);
            if let Some(explanation) = explain(&pod.namespace, &pod.name) {
                outcome.queue = explanation.queue;
                let why =
                    (kind == Outcome::Waiting).then_some((explanation.reason, explanation.message));
                (outcome.reason, outcome.message) = why.unzip();
            }
            (pod.created, outcome)
        });
        let removed = removed_pods.iter().map(|RemovedPod { pod, reason, message }| {
            let (reason, message) = (Some((*reason).into()), Some(message.clone()));
            (pod.created, PodOutcome { reason, message, ..outcome_of(pod, Outcome::Removed) })
        });
        let finished = finished.iter().map(|pod| {
            let kind = match &pod.node {
                Some(_) if placed.contains(&pod.uid) => Outcome::Placed,
                Some(_) => Outcome::Running,
                None => Outcome::Waiting,
            };
            (pod.created, outcome_of(pod, kind))
        });
        let mut pods = Vec::from_iter(present.chain(removed).chain(finished));
        pods.sort_by_cached_key(|(time, pod)| (*time, pod.namespace.clone(), pod.name.clone()));

        let mut queues = Vec::new();
        state.engine().map(Engine::queues).into_iter().for_each(|root| flatten(root, &mut queues));
        let nodes = state.charges().into_iter().filter_map(|(name, requested)| {
            Some(Node { allocatable: state.node(&name)?.allocatable.clone(), name, requested })
        });
        let pods = pods.into_iter().map(|(_, pod)| pod).collect();
        let root = queues.first().filter(|_| store.timeline.is_some());
        let time = root.map(|root| Times::of(lives, end, cluster.is_over(), &root.max));
        Self { pods, queues, nodes: nodes.collect(), skipped: BTreeMap::new(), time }
    }
}

impl PodOutcome {
    fn new(pod: &Pod, outcome: Outcome) -> Self {
        Self {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            outcome,
            node: pod.node.clone(),
            application: pod.submission.as_ref().map(|it| it.application.clone()),
            queue: None,
            reason: None,
            message: None,
            times: None,
            size: Resources::default(),
        }
    }
}

fn flatten(queue: QueueReport, all: &mut Vec<Queue>) {
    let QueueReport { path, max, guaranteed, allocated, pending, children, .. } = queue;
    all.push(Queue { name: path, max, guaranteed, allocated, pending });
    children.into_iter().for_each(|child| flatten(child, all));
}
