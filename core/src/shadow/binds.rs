//! Whether Alicorn would have sent a bind, in the cluster as it was just before.

use std::sync::Arc;
use std::time::Duration;

use super::dry_run::DryRun;
use super::{Difference, DifferenceKind, PATIENCE, Shadow};
use crate::fit::FilterReason;
use crate::model::{Instant, NodeName, Pod, Text};
use crate::{Event, Readiness, State, WaitReason};

/// Each kind has its own watch, so what a bind rests on can be seen this much later than the bind.
const WATCH_LAG: Duration = Duration::from_secs(2);
/// Enough for a gang to stop waiting for more of its pods.
const GANG_TIME: Duration = Duration::from_secs(5);

pub(super) struct Bind {
    /// As it was last seen waiting.
    pub pod: Arc<Pod>,
    pub node: NodeName,
}

/// The refusals of this bind, and of those of its gang that soon followed it.
pub(super) fn judge(shadow: &mut Shadow, bind: &Bind, at: Instant) -> Vec<Difference> {
    if shadow.state.readiness() != Readiness::Ready {
        return Vec::new();
    }
    let is_unfit = objection(&mut shadow.state, bind).is_some();
    let start = || DryRun::new(shadow.state.clone(), shadow.placeholders.clone());
    let mut run = start();
    run.observe(Event::PodSeen(bind.pod.clone()));
    run.decide();
    let is_placed = run
        .state
        .explain(&bind.pod.namespace, &bind.pod.name)
        .is_some_and(|it| it.reason.as_str().starts_with("Binding"));
    if is_placed && !is_unfit {
        return Vec::new();
    }

    let mut run = start();
    let soon = |time| {
        shadow
            .delayed
            .iter()
            .take_while(move |(then, _)| *then <= at + time)
            .map(|(_, event)| event)
    };
    let is_about_pods = |event: &&Event| {
        matches!(
            event,
            Event::PodSeen(_) | Event::PodGone(_) | Event::ListStarted(_) | Event::ListFinished(_)
        )
    };
    soon(WATCH_LAG).filter(|it| !is_about_pods(it)).for_each(|event| run.observe(event.clone()));
    run.decide();
    let unfit = is_unfit.then(|| objection(&mut run.state, bind)).flatten();

    let has_task_group = bind.pod.is_in_gang() && bind.pod.pod_group().is_none();
    let mut binds = vec![Bind { pod: bind.pod.clone(), node: bind.node.clone() }];
    if bind.pod.is_in_gang() {
        let is_mate = |pod: &Pod| pod.uid != bind.pod.uid && are_in_one_gang(pod, &bind.pod);
        let placeholders = shadow.withheld.values().filter(|it| it.is_placeholder() && is_mate(it));
        placeholders.for_each(|it| run.observe(Event::PodSeen(it.clone())));
        binds.extend(later_binds(shadow, soon(PATIENCE), is_mate));
    }
    binds.iter().for_each(|it| run.observe(Event::PodSeen(it.pod.clone())));
    let effects = run.decide();
    if has_task_group {
        run.run(effects, GANG_TIME, |_, _| true);
    }
    let mut explain = run.state.explainer();
    let refusals = binds.iter().filter_map(|Bind { pod, node }| {
        let cause = explain(&pod.namespace, &pod.name).filter(|it| is_refusal(&it.reason));
        let unfit = unfit.as_ref().filter(|_| pod.uid == bind.pod.uid);
        let unfit = unfit.map(|why| Text::message(format_args!("node {node} does not fit: {why}")));
        let message = cause.map(|it| it.message).or(unfit)?;
        let difference = Difference::new(DifferenceKind::WouldRefuse, pod, message, &run.state);
        Some(Difference { node: Some(node.clone()), since: at, until: Some(at), ..difference })
    });
    refusals.collect()
}

/// Binds land in any order, so these two filters can object to a bind that was right.
fn objection(state: &mut State, Bind { pod, node }: &Bind) -> Option<FilterReason> {
    let objection = state.lifecycle.objection_to_newcomer(pod, node);
    objection.filter(|it| !matches!(it, FilterReason::Spread | FilterReason::Affinity))
}

/// `Unschedulable` is none: a pod is judged on the node that it has got, and not on those that it might have got.
fn is_refusal(reason: &Text) -> bool {
    use WaitReason::*;
    let all = [QuotaExceeded, ApplicationRejected, Unsupported, InvalidPod, WaitingForGang];
    all.iter().any(|it| it.as_str() == reason.as_str())
}

fn are_in_one_gang(pod: &Pod, member: &Pod) -> bool {
    let tasks = pod.submission.as_ref().zip(member.submission.as_ref());
    match member.pod_group() {
        Some(group) => pod.pod_group() == Some(group),
        None => tasks.is_some_and(|(it, member)| {
            it.is_in_task_group() && it.application == member.application
        }),
    }
}

/// Of the pods that `is_wanted`, which may also have been created since.
fn later_binds<'a>(
    shadow: &'a Shadow,
    events: impl Iterator<Item = &'a Event>,
    is_wanted: impl Fn(&Pod) -> bool,
) -> Vec<Bind> {
    let (mut waiting, mut binds) = (shadow.withheld.clone(), Vec::new());
    for event in events {
        let Event::PodSeen(seen) = event else { continue };
        if is_wanted(seen) && !seen.is_placeholder() && !shadow.refused.contains(&seen.uid) {
            match &seen.node {
                None => drop(waiting.insert(seen.uid.clone(), seen.clone())),
                Some(node) => binds
                    .extend(waiting.remove(&seen.uid).map(|pod| Bind { pod, node: node.clone() })),
            }
        }
    }
    binds
}
