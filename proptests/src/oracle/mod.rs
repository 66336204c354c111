//! What the scheduler should hold, worked out afresh from the API server's objects.
//!
//! This is naive on purpose, and calls none of the logic that it judges.

mod convergence;
mod decisions;
mod gangs;
mod limits;
mod progress;
mod queues;
mod states;

use alicorn_core::model::{Node, NodeName, Pod, Request, Resources, TaskMetadata};
use alicorn_core::{SchedulingState, State};

use crate::cluster::{ApiServer, Regime};
use crate::engines::Ledger;
pub(crate) use decisions::{Decision, Referee};
pub(crate) use queues::{
    applications_are_uniform, check_recovered_applications, check_same_applications,
};
pub(crate) use states::check_failure;

/// A cluster at rest.
pub(crate) struct Scene<'a> {
    pub api: &'a ApiServer,
    pub state: &'a State,
    pub ledger: &'a Ledger,
    /// `None` if the engine has no queues.
    pub regime: Option<&'a Regime>,
}

impl Scene<'_> {
    fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.api.pods.values().map(AsRef::as_ref)
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.api.nodes.values().map(AsRef::as_ref)
    }

    /// Where a pod takes room. One of a PodGroup may do so unbound, which only the scheduler knows.
    fn place_of(&self, pod: &Pod) -> Option<NodeName> {
        let is_in_pod_group = pod.submission.as_deref().and_then(gangs::pod_group).is_some();
        let mut standings = is_in_pod_group.then(|| self.state.standings()).into_iter().flatten();
        pod.node.clone().or_else(|| match standings.find(|(known, _)| known.uid == pod.uid)? {
            (_, SchedulingState::Allocated(node)) => Some(node),
            _ => None,
        })
    }

    /// The pods that take room on a node, and how much.
    fn running_on(&self, node: &Node) -> impl Iterator<Item = (&Pod, Resources)> {
        let running = self
            .pods()
            .filter(|pod| !pod.finished && self.place_of(pod).as_ref() == Some(&node.name));
        running.map(|pod| (pod, size(pod).unwrap_or(&node.allocatable).clone()))
    }

    fn charge(&self, node: &Node) -> Resources {
        let mut total = Resources::default();
        self.running_on(node).for_each(|(_, size)| total += &size);
        total
    }

    /// Own pods that want a node, gated ones included.
    fn pending(&self) -> impl Iterator<Item = (&Pod, &TaskMetadata)> {
        let pending = self.pods().filter(|pod| is_live(pod) && self.place_of(pod).is_none());
        pending.filter_map(|pod| Some((pod, pod.submission.as_deref()?)))
    }
}

fn is_live(pod: &Pod) -> bool {
    !pod.finished && (pod.node.is_some() || !pod.terminating)
}

fn size(pod: &Pod) -> Option<&Resources> {
    match &pod.request {
        Request::Exact(resources) => Some(resources),
        Request::Unreadable { .. } => None,
    }
}

pub(crate) fn has_room(size: &Resources, used: &Resources, capacity: &Resources) -> bool {
    size.iter().all(|(name, amount)| used.get(name) + amount <= capacity.get(name))
}
