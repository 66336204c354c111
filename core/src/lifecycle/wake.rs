//! The one table of what wakes what. A pod that waits is looked at again only if a row here says so, or a timer does.

use super::view::View;
use super::work::PodSet::*;
use super::work::{Change, Task, WorkQueue};
use crate::event::Kind;

pub fn wake(change: Change, View { from, link, .. }: View<'_>, queue: &mut WorkQueue) {
    let every_pod_group = || from.pod_groups.ids().cloned().map(Task::PodGroup);
    match change {
        Change::Node(name) | Change::NodeRejected(name) => queue.enqueue([Task::Node(name)]),
        // An unreadable pod is charged by the node's size, so a resize concerns the node's pods too.
        Change::NodeReplacedOrResized(name) => queue.enqueue_all(OnNode(name)),
        Change::NodeAccepted(name) => {
            queue.enqueue_all(OnNode(name.clone()));
            queue.enqueue([Task::Node(name)]);
        }
        Change::Namespace(name) => queue.enqueue_all(InUnseenNamespace(name)),
        Change::Storage { claims } => {
            claims.into_iter().for_each(|it| queue.enqueue_all(UsingClaim(it)))
        }
        Change::PriorityClass(name) => queue.enqueue_all(InPriorityClass(name)),
        Change::PriorityClassesListed => queue.enqueue_each(|it| matches!(it, InPriorityClass(_))),
        Change::Workload(id) => {
            queue.enqueue(from.gangs.ended_by(&id).cloned().map(Task::Gang));
            queue.enqueue(from.pod_groups.contains(&id).then_some(Task::PodGroup(id)));
        }
        Change::Source(Kind::PodGroups) | Change::Listed(Kind::PodGroups) => {
            queue.enqueue(every_pod_group())
        }
        Change::Listed(kind) if Kind::STORAGE.contains(&kind) => queue.enqueue_all(UsingStorage),
        Change::Source(_) | Change::Listed(_) => {}
        Change::ClassesSplit => queue.enqueue_all(Classified),
        Change::ApplicationPods(id) => queue.enqueue([Task::Application(id)]),
        Change::ApplicationAnswered(id) | Change::GangPhase(id) => {
            queue.enqueue_all(InApplication(id.clone()));
            queue.enqueue(from.gangs.contains(&id).then(|| Task::Gang(id.clone())));
            queue.enqueue([Task::Application(id)]);
        }
        Change::ApplicationRemoved(id) | Change::GangBlock(id) => {
            queue.enqueue_all(InApplication(id))
        }
        Change::Gang(id) | Change::ReplacementUnconfirmed(id, _) => {
            queue.enqueue(from.gangs.contains(&id).then_some(Task::Gang(id)))
        }
        Change::PodGroupMembers(id) => queue.enqueue([Task::PodGroup(id)]),
        Change::PodGroupPhase(id) => queue.enqueue_all(InWorkload(id)),
        Change::EngineReset { is_connected } => {
            queue.enqueue_all(Classified);
            queue.reset_objects(is_connected);
            queue.enqueue(from.cache.cluster().nodes().map(|node| Task::Node(node.name.clone())));
            queue.enqueue(link.applications().ids().cloned().map(Task::Application));
            queue.enqueue(from.gangs.ids().cloned().map(Task::Gang).chain(every_pod_group()));
        }
        Change::Recovered => {
            queue.enqueue(link.nodes().accepted().cloned().map(Task::Node));
            queue.enqueue_all(Unasked);
        }
        Change::SummariesOutdated => queue.enqueue_all(Unschedulable),
    }
}
