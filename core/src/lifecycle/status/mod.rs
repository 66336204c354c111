//! Tells users why a pod waits, in its condition and its Events, and writes nothing twice.

mod explain;
mod mismatches;
mod saved;
mod task_events;

use std::time::Duration;

use im::OrdMap;

use super::link::Role;
use super::pods::{Bind, BlockReason, Phase, PodChange, PodInfo};
use super::view::View;
use super::work::{Change, Outbox, PodKey, PodSet, Task, WorkQueue};
use crate::effect::{Effect, EventReason, WaitReason};
use crate::fit::{RoomCache, Summary};
use crate::model::{NodeName, Request, Resources, Text};
use crate::si::{FitClass, PendingReason};
use explain::Cause;
pub use explain::{Explanation, explain};
use mismatches::Mismatches;
use saved::SavedStates;
use task_events::TaskEvents;

/// A summary visits every node, so pods that get stuck together share one for this long.
const SUMMARY_LIFE: Duration = Duration::from_secs(1);
/// Nodes often change in bursts. Waiting pods' summaries follow after this long, once for the whole burst.
const REFRESH_DELAY: Duration = Duration::from_secs(5);
/// A refresh may rewrite every summary, so a large backlog is refreshed more seldom: 20 writes a second at most.
const REFRESH_DELAY_PER_POD: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct Status {
    conditions: OrdMap<PodKey, Condition>,
    warnings: OrdMap<PodKey, Vec<Text>>,
    /// The latest `0/N nodes are available` lines, by class, size, and whether a gang waits.
    summaries: OrdMap<(FitClass, Resources, bool), Summary>,
    rooms: RoomCache,
    saved: SavedStates,
    mismatches: Mismatches,
    task_events: TaskEvents,
    refreshes: u64,
    is_refresh_due: bool,
}

#[derive(Clone)]
struct Condition {
    reason: WaitReason,
    message: Text,
    nominated_node: Option<NodeName>,
    /// How many refreshes there had been when it was last right. `None` once the pod has a new ask.
    refreshes: Option<u64>,
}

impl Status {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
            && self.warnings.is_empty()
            && self.summaries.is_empty()
            && self.saved.is_empty()
            && self.mismatches.is_empty()
            && self.task_events.is_empty()
    }

    pub fn message(&self, key: PodKey) -> Option<&Text> {
        self.conditions.get(&key).map(|condition| &condition.message)
    }

    /// The message of the pod's condition, if that says `Unschedulable`.
    pub fn summary(&self, key: PodKey) -> Option<&Text> {
        let condition = self.conditions.get(&key)?;
        (condition.reason == WaitReason::Unschedulable).then_some(&condition.message)
    }

    pub fn report(&mut self, change: &PodChange, view: View<'_>, out: &mut Outbox) {
        let (key, role) = (&change.key, view.link.role());
        if role == Role::Leading {
            task_events::announce_end(change, out);
        }
        let Some(info) = &change.new else {
            self.mismatches.forget(*key);
            self.task_events.forget(*key);
            self.warnings.remove(key);
            self.saved.forget(*key);
            return drop(self.conditions.remove(key));
        };
        // A bind replaces the condition, and cancels one that is still to be written.
        if matches!(info.phase, Phase::Binding(.., Bind::Sent(..))) {
            self.conditions.remove(key);
        }
        if role == Role::Leading {
            let saved = self.saved.update(info, view, out);
            self.report_warnings(info, out);
            let first_pod = saved.as_ref().and_then(|it| it.first_pod.as_ref());
            self.mismatches.report(info, first_pod, view.from, out);
            self.task_events.report(info, out);
            self.cause(info, view, out).inspect(|(reason, why)| self.mark(info, *reason, why, out));
        }
        // A pod that has since become unfit to schedule has just been given a better reason.
        let is_backing_off =
            matches!(info.phase, Phase::Waiting(BlockReason::BackOff(_)) | Phase::BindBackOff(..));
        let why = change.backed_off.as_ref().filter(|_| is_backing_off);
        if let Some(why) = why.filter(|_| role != Role::Following) {
            // It is no error that a later member of its gang has spoilt its node.
            let reason = match view.from.awaited_gang(&info.pod) {
                Some(_) => WaitReason::WaitingForGang,
                None => WaitReason::SchedulerError,
            };
            self.mark(info, reason, why, out);
        }
    }

    pub fn follow(&mut self, change: &Change, queue: &WorkQueue, out: &mut Outbox) {
        match change {
            Change::Node(_) => {}
            Change::ResourceClaim(_) | Change::DevicesOfNode(_)
                if queue.size(&PodSet::UsingDevices) > 0 => {}
            Change::Storage(_) if queue.size(&PodSet::UsingStorage) > 0 => {}
            _ => return,
        }
        self.expire_summaries();
        let pods = u32::try_from(queue.size(&PodSet::Unschedulable)).unwrap_or(u32::MAX);
        if pods > 0 && !std::mem::replace(&mut self.is_refresh_due, true) {
            let delay = REFRESH_DELAY.max(REFRESH_DELAY_PER_POD * pods);
            out.at(out.now() + delay, Task::RefreshSummaries);
        }
    }

    pub fn refresh_summaries(&mut self, out: &mut Outbox) {
        (self.is_refresh_due, self.refreshes) = (false, self.refreshes + 1);
        out.changed(Change::SummariesOutdated);
    }

    pub fn expire_summaries(&mut self) {
        (self.summaries, self.rooms) = Default::default();
    }

    fn report_warnings(&mut self, info @ PodInfo { key, pod, .. }: &PodInfo, out: &mut Outbox) {
        let Some(own) = info.metadata().filter(|_| pod.node.is_none()) else { return };
        let reported = self.warnings.get(key).map_or(&[][..], Vec::as_slice);
        if reported != own.warnings {
            let new = own.warnings.iter().filter(|warning| !reported.contains(warning));
            new.for_each(|warning| out.announce(pod, EventReason::InvalidPod, warning.clone()));
            self.warnings.insert(*key, own.warnings.clone());
        }
    }

    /// `None` if the pod's condition is to stay as it is.
    fn cause(&mut self, info: &PodInfo, view: View<'_>, out: &mut Outbox) -> Option<Cause> {
        match (&info.phase, &info.pod.request) {
            (Phase::Asked(class, Some(PendingReason::Nodes)), Request::Exact(request)) => {
                let last = self.conditions.get(&info.key).map(|it| (it.reason, it.refreshes));
                let summaries = [WaitReason::Unschedulable, WaitReason::SchedulerError];
                if summaries.map(|it| Some((it, Some(self.refreshes)))).contains(&last) {
                    return None;
                }
                if self.summaries.is_empty() {
                    out.at(out.now() + SUMMARY_LIFE, Task::ExpireSummaries);
                }
                let is_in_gang = view.link.allocations().awaits_gang(info.key);
                let cluster = view.from.cache.cluster();
                let new =
                    || cluster.summary(*class, request, is_in_gang, &mut self.rooms, out.meter());
                let summary =
                    self.summaries.entry((*class, request.clone(), is_in_gang)).or_insert_with(new);
                Some(explain::of_summary(summary.clone()))
            }
            // A new ask may be stuck for the same reason and on other grounds.
            (Phase::Asked(_, None), _) => {
                self.conditions.get_mut(&info.key)?.refreshes = None;
                None
            }
            _ => explain::cause(info, view),
        }
    }

    fn mark(&mut self, info: &PodInfo, reason: WaitReason, message: &Text, out: &mut Outbox) {
        let node = match &info.phase {
            Phase::Asked(_, Some(PendingReason::Victims { node })) => Some(node),
            phase => phase.node(),
        };
        let new = Condition {
            reason,
            message: message.clone(),
            nominated_node: node.cloned(),
            refreshes: Some(self.refreshes),
        };
        let old = self.conditions.insert(info.key, new);
        let has_moved = old.as_ref().and_then(|old| old.nominated_node.as_ref()) != node;
        if has_moved {
            out.push(Effect::Nominate { pod: info.pod.reference(), node: node.cloned() });
        }
        let has_new_reason = old.as_ref().is_none_or(|old| old.reason != reason);
        if has_moved || old.is_none_or(|old| (old.reason, &old.message) != (reason, message)) {
            let event = match reason {
                WaitReason::InvalidPod => EventReason::InvalidPod,
                WaitReason::BindingVolumes => EventReason::BindingVolumes,
                _ => EventReason::FailedScheduling,
            };
            let pod = info.pod.reference();
            out.push(Effect::MarkUnscheduled { pod, reason, message: message.clone() });
            out.announce(&info.pod, event, message.clone());
        }
        if has_new_reason {
            task_events::announce_wait(&info.pod, reason, out);
        }
    }
}

/// Our bind has landed, if the pod is seen on the node that it was sent to.
pub fn announce_bound(PodChange { old, new, .. }: &PodChange, view: View<'_>, out: &mut Outbox) {
    let role = view.link.role();
    if let Some((old, new)) = old.as_ref().zip(new.as_ref()).filter(|_| role != Role::Following)
        && let Phase::Binding(_, node, _) = &old.phase
        && new.pod.node.as_ref() == Some(node)
    {
        let message = format!("Successfully assigned {} to {node}", new.pod.reference());
        out.announce(&new.pod, EventReason::Scheduled, message.into());
        task_events::announce_bound(&new.pod, view.from, out);
    }
}
