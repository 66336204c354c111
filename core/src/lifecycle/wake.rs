//! The one table of what wakes what. A pod that waits is looked at again only if a row here says so, or a timer does.

use super::view::View;
use super::work::Change::*;
use super::work::PodSet::*;
use super::work::{Change, Task, WorkQueue};
use crate::event::Kind;

pub fn wake(change: Change, View { from, link, .. }: View<'_>, queue: &mut WorkQueue) {
    let every_pod_group = || from.pod_groups.ids().cloned().map(Task::PodGroup);
    let every_node = || from.cache.cluster().nodes().map(|node| Task::Node(node.name.clone()));
    match change {
        Node(name) | NodeRejected(name) => queue.enqueue([Task::Node(name)]),
        // An unreadable pod is charged by the node's size, so a resize concerns the node's pods too.
        NodeReplacedOrResized(name) => queue.enqueue_all(OnNode(name)),
        NodeAccepted(name) => {
            queue.enqueue_all(OnNode(name.clone()));
            queue.enqueue([Task::Node(name)]);
        }
        Namespace(name) => queue.enqueue_all(InUnseenNamespace(name)),
        Storage(ids) => ids.into_iter().for_each(|id| queue.enqueue_all(UsingClaim(id))),
        ResourceClaim(id) => queue.enqueue_all(UsingResourceClaim(id)),
        DeviceClasses => queue.enqueue_all(UsingDevices),
        DevicesOfNode(Some(name)) => queue.enqueue([Task::Node(name)]),
        DevicesOfNode(None) => queue.enqueue(every_node()),
        ReleaseEnded => queue.enqueue_all(AwaitingRelease),
        Source(kind) | Listed(kind) if Kind::DEVICES.contains(&kind) => {
            queue.enqueue_all(UsingDevices)
        }
        PriorityClass(name) => queue.enqueue_all(InPriorityClass(name)),
        PriorityClassesListed => queue.enqueue_each(|it| matches!(it, InPriorityClass(_))),
        Workload(id) => {
            queue.enqueue(from.gangs.ended_by(&id).cloned().map(Task::Gang));
            queue.enqueue(from.pod_groups.contains(&id).then_some(Task::PodGroup(id)));
        }
        Source(kind) | Listed(kind) if Kind::WORKLOADS.contains(&kind) => {
            let concerned = from.pod_groups.ids().filter(|id| Kind::of_workload(id) == kind);
            queue.enqueue(concerned.cloned().map(Task::PodGroup))
        }
        Listed(kind) if Kind::STORAGE.contains(&kind) => queue.enqueue_all(UsingStorage),
        Source(_) | Listed(_) => {}
        ClassesSplit => queue.enqueue_all(Classified),
        ApplicationPods(id) => queue.enqueue([Task::Application(id)]),
        ApplicationAnswered(id) | GangPhase(id) => {
            queue.enqueue_all(InApplication(id.clone()));
            queue.enqueue(from.gangs.contains(&id).then(|| Task::Gang(id.clone())));
            queue.enqueue([Task::Application(id)]);
        }
        ApplicationRemoved(id) | GangBlock(id) => queue.enqueue_all(InApplication(id)),
        Gang(id) | ReplacementUnconfirmed(id, _) => {
            queue.enqueue(from.gangs.contains(&id).then_some(Task::Gang(id)))
        }
        PodGroupMembers(id) => queue.enqueue([Task::PodGroup(id)]),
        PodGroupPhase(id) => queue.enqueue_all(InWorkload(id)),
        EngineConnected | EngineLost => {
            queue.enqueue_all(Classified);
            queue.reset_objects(matches!(change, EngineConnected));
            queue.enqueue(every_node());
            queue.enqueue(link.applications().ids().cloned().map(Task::Application));
            queue.enqueue(from.gangs.ids().cloned().map(Task::Gang).chain(every_pod_group()));
        }
        Recovered => {
            queue.enqueue(link.nodes().accepted().cloned().map(Task::Node));
            queue.enqueue_all(Unasked);
        }
        SummariesOutdated => queue.enqueue_all(Unschedulable),
    }
}
