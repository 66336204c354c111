//! Whether Alicorn would have sent a bind, in the cluster as it was just before.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use self::Judgement::{GangIsBeingBound, Refusals};
use super::dry_run::DryRun;
use super::{Difference, DifferenceKind, PATIENCE, Shadow};
use crate::fit::FilterReason;
use crate::model::{Instant, NodeName, Pod, Text};
use crate::si::PendingReason;
use crate::{Effect, Event, Readiness, State, WaitReason};

/// Each kind has its own watch, so what a bind rests on can be seen this much later than the bind.
const WATCH_LAG: Duration = Duration::from_secs(2);
/// Enough for a gang to stop waiting for more of its pods.
const GANG_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Bind {
    /// As it was last seen waiting.
    pub pod: Arc<Pod>,
    pub node: NodeName,
}

pub(super) enum Judgement {
    /// Of this bind and, if its gang could not have started, of the rest of that.
    Refusals(Vec<Difference>),
    /// The gang may yet become whole, since a member was bound as lately as this.
    GangIsBeingBound(Instant),
}

pub(super) fn judge(shadow: &mut Shadow, bind: &Bind, at: Instant) -> Judgement {
    if shadow.state.readiness() != Readiness::Ready {
        return Refusals(Vec::new());
    }
    let is_unfit = objection(&mut shadow.state, bind).is_some();
    let mut before = DryRun::new(shadow.state.clone(), shadow.placeholders.clone());
    if !is_unfit && verdict(&with(&before, [&bind.pod]).0.state, &bind.pod, shadow).is_none() {
        return Refusals(Vec::new());
    }

    let is_about_pods = |event: &&Event| {
        matches!(
            event,
            Event::PodSeen(_) | Event::PodGone(_) | Event::ListStarted(_) | Event::ListFinished(_)
        )
    };
    until(shadow, at + WATCH_LAG)
        .filter(|it| !is_about_pods(it))
        .for_each(|event| before.observe(event.clone()));
    before.decide();
    let unfit = is_unfit.then(|| objection(&mut before.state, bind)).flatten();
    let (alone, _) = with(&before, [&bind.pod]);
    let refusal = |Bind { pod, node }: &Bind, message, state: &State| {
        let difference = Difference::new(DifferenceKind::WouldRefuse, pod, message, state);
        Difference { node: Some(node.clone()), since: at, until: Some(at), ..difference }
    };
    match verdict(&alone.state, &bind.pod, shadow) {
        Some(Verdict::Refused(why)) => return Refusals(vec![refusal(bind, why, &alone.state)]),
        Some(Verdict::NeedsGang(_)) => {
            let (binds, last) = binds_of_gang(shadow, bind, at);
            let state = with_gang(&before, &binds, shadow);
            let refusals = binds.iter().map(|it| {
                let (Verdict::Refused(why) | Verdict::NeedsGang(why)) =
                    verdict(&state, &it.pod, shadow)?;
                Some(refusal(it, why, &state))
            });
            // If the gang can start, each further member is judged in its turn.
            if let Some(all) = refusals.collect() {
                return if shadow.now < last + PATIENCE {
                    GangIsBeingBound(last)
                } else {
                    Refusals(all)
                };
            }
        }
        None => {}
    }
    let unfit =
        unfit.map(|why| Text::message(format_args!("node {} does not fit: {why}", bind.node)));
    Refusals(Vec::from_iter(unfit.map(|why| refusal(bind, why, &alone.state))))
}

/// Why a pod has not got its bind in a dry run.
enum Verdict {
    Refused(Text),
    /// More members might change that.
    NeedsGang(Text),
}

/// `None` also for a lone pod that lacks nodes: it is judged on the node that it has got.
fn verdict(state: &State, pod: &Pod, shadow: &Shadow) -> Option<Verdict> {
    use WaitReason::*;
    let explanation = state.explain(&pod.namespace, &pod.name)?;
    let is = |it: &WaitReason| it.as_str() == explanation.reason.as_str();
    // The room of placeholders can count as free for `minResources`, and here they are ordinary pods.
    let is_in_doubt = || {
        matches!(state.lifecycle.pending_reason(&pod.uid), Some(PendingReason::MinResources { .. }))
            && shadow.withheld.values().any(|it| it.is_placeholder())
    };
    if [QuotaExceeded, ApplicationRejected, Unsupported, InvalidPod].iter().any(is) {
        Some(Verdict::Refused(explanation.message))
    } else if is(&WaitingForGang) && !state.lifecycle.lacks_permit(&pod.uid) {
        Some(Verdict::NeedsGang(explanation.message))
    } else {
        let needs_gang = state.lifecycle.lacks_permit(&pod.uid) && !is_in_doubt();
        let why = if is(&Unschedulable) {
            explanation.message
        } else {
            "too few pods of its gang were bound with it".into()
        };
        needs_gang.then_some(Verdict::NeedsGang(why))
    }
}

/// A copy in which these pods are not withheld, and what it decides at once.
fn with<'a>(run: &DryRun, pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> (DryRun, Vec<Effect>) {
    let mut run = run.clone();
    pods.into_iter().for_each(|pod| run.observe(Event::PodSeen(pod.clone())));
    let effects = run.decide();
    (run, effects)
}

/// The same for the pods of one gang. It keeps the placeholders that it has, and gets those that it lacks.
fn with_gang(run: &DryRun, binds: &[Bind], shadow: &Shadow) -> State {
    let is_own = |pod: &Pod| {
        pod.is_placeholder() && binds.first().is_some_and(|it| are_in_one_gang(pod, &it.pod))
    };
    let placeholders = shadow.withheld.values().filter(|it| is_own(it));
    let (mut run, effects) = with(run, placeholders.chain(binds.iter().map(|it| &it.pod)));
    run.run(effects, GANG_TIME, |_, _| true);
    run.state
}

fn until(shadow: &Shadow, end: Instant) -> impl Iterator<Item = &Event> {
    shadow.delayed.iter().take_while(move |(then, _)| *then <= end).map(|(_, event)| event)
}

/// Binds land in any order, so these two filters can object to a bind that was right.
fn objection(state: &mut State, Bind { pod, node }: &Bind) -> Option<FilterReason> {
    let objection = state.lifecycle.objection_to_newcomer(pod, node);
    objection.filter(|it| !matches!(it, FilterReason::Spread | FilterReason::Affinity))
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

/// This one and those that follow it, until they pause or one of their pods ends. With the time of the last.
fn binds_of_gang(shadow: &Shadow, first: &Bind, mut last: Instant) -> (Vec<Bind>, Instant) {
    let (mut waiting, mut binds) = (shadow.withheld.without(&first.pod.uid), vec![first.clone()]);
    let mut bound = BTreeSet::from([&first.pod.uid]);
    for (at, event) in &shadow.delayed {
        match event {
            _ if *at > last + PATIENCE => break,
            Event::PodGone(uid) if bound.contains(uid) => break,
            Event::PodSeen(pod) if pod.finished && bound.contains(&pod.uid) => break,
            Event::PodSeen(pod) if pod.is_placeholder() || !are_in_one_gang(pod, &first.pod) => {}
            Event::PodSeen(pod) => match &pod.node {
                None => drop(waiting.insert(pod.uid.clone(), pod.clone())),
                Some(node) => {
                    let was =
                        waiting.remove(&pod.uid).filter(|_| !shadow.refused.contains(&pod.uid));
                    if let Some(was) = was {
                        bound.insert(&pod.uid);
                        binds.push(Bind { pod: was, node: node.clone() });
                        last = *at;
                    }
                }
            },
            _ => {}
        }
    }
    (binds, last)
}
