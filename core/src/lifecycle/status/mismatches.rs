//! Warns a waiting pod where it disagrees with its application. What it says is then ignored, or has a cost.

use im::OrdMap;

use crate::effect::EventReason;
use crate::lifecycle::link::Parts;
use crate::lifecycle::pods::PodInfo;
use crate::lifecycle::work::{Outbox, PodKey};
use crate::model::{FirstPod, Pod, Request, TaskMetadata, Text};

/// The warnings that each pod has had, which is at most one of each kind. Few pods ever have any.
#[derive(Clone, Default)]
pub struct Mismatches(OrdMap<PodKey, [bool; 5]>);

impl Mismatches {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(&mut self, key: PodKey) {
        self.0.remove(&key);
    }

    /// `first` is its application's first pod, if this one differs from that in any way.
    pub fn report(
        &mut self,
        info: &PodInfo,
        first: Option<&FirstPod>,
        from: Parts<'_>,
        out: &mut Outbox,
    ) {
        let PodInfo { key, pod, phase, .. } = info;
        let may_differ = |own: &TaskMetadata| {
            first.is_some() || own.is_in_task_group() || own.workload.is_some()
        };
        let own = info.metadata().filter(|it| may_differ(it) && !it.is_placeholder);
        let Some(own) = own.filter(|_| !phase.is_running()) else { return };
        let warnings = [
            queue(own, first),
            task_groups(own, from),
            size(pod, own, from),
            topology(pod, own, from),
            priority_class(pod, own, from),
        ];
        if warnings.iter().any(Option::is_some) {
            for (warning, is_given) in warnings.into_iter().zip(self.0.entry(*key).or_default()) {
                if let Some(warning) = warning.filter(|_| !*is_given) {
                    *is_given = true;
                    out.announce(pod, EventReason::InvalidPod, Text::message(warning));
                }
            }
        }
    }
}

fn queue(own: &TaskMetadata, first: Option<&FirstPod>) -> Option<String> {
    let (TaskMetadata { application, queue, .. }, theirs) = (own, &first?.queue);
    let plain = |name: &Text| {
        let name = name.as_str().to_ascii_lowercase();
        name.strip_prefix("root.").unwrap_or(&name).to_owned()
    };
    (!queue.is_empty() && plain(queue) != plain(theirs)).then(|| {
        let named = if theirs.is_empty() { "none".into() } else { format!("`{theirs}`") };
        format!(
            "the queue `{queue}` is ignored: the first pod of application {application} decides, and named {named}"
        )
    })
}

fn task_groups(own: &TaskMetadata, from: Parts<'_>) -> Option<String> {
    let TaskMetadata { application, task_group, task_groups, .. } = own;
    // An invalid declaration has no groups, and has been reported already.
    let declared =
        from.gangs.declared(application, from.pods).filter(|it| !it.groups.is_empty())?;
    if task_groups.as_ref().is_some_and(|it| !it.groups.is_empty() && it.groups != declared.groups)
    {
        return Some(format!(
            "its task groups are ignored: an older pod has declared others for application {application}"
        ));
    }
    let is_known = task_group.is_empty() || declared.groups.iter().any(|it| it.name == *task_group);
    (!is_known).then(|| {
        format!("application {application} has no task group `{task_group}`, so no room is held for this pod")
    })
}

/// A LimitRange can make a placeholder larger than its `minResource`, so this looks at a real one.
fn size(member: &Pod, own: &TaskMetadata, from: Parts<'_>) -> Option<String> {
    let placeholder = from.gangs.placeholder_for(own, from.pods)?;
    let (Request::Exact(asked), Request::Exact(held)) = (&member.request, &placeholder.request)
    else {
        return None;
    };
    let ((asked, held), group) = (asked.describe_excess(held)?, &own.task_group);
    Some(format!(
        "it asks for {asked}, and a placeholder of task group `{group}` holds {held}, so it has to find room like any \
         other pod; raise the group's minResource"
    ))
}

fn topology(member: &Pod, own: &TaskMetadata, from: Parts<'_>) -> Option<String> {
    let (asked, group) = (member.constraints.topology.as_ref()?, &own.task_group);
    let placeholder = from.gangs.placeholder_for(own, from.pods)?;
    (placeholder.constraints.topology.as_ref() != Some(asked)).then(|| {
        format!(
            "the placeholders of task group `{group}` lack its topology annotations; put those on the oldest pod that \
             declares the task groups, or in the group's annotations"
        )
    })
}

fn priority_class(member: &Pod, own: &TaskMetadata, from: Parts<'_>) -> Option<String> {
    let id = member.pod_group()?;
    let name = from.cache.workload(id)?.spec()?.priority_class.as_str();
    let is_lost =
        !name.is_empty() && own.priority_class.as_ref().is_none_or(|it| it.as_str() != name);
    is_lost
        .then(|| format!("the priorityClassName `{name}` of {id} is ignored; set it on the pods"))
}
