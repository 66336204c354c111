//! Holds what the scheduler does against what the oracle finds.

use alicorn_core::engine::Engine;
use alicorn_core::invariants::Invariant::{self, *};
use alicorn_core::model::{PodGroupPhase, PodGroupStatus};

use crate::history::{Kind, Node, QueueState, Topology};
use crate::oracle::{Cluster, Demand, Pod, State};

pub type Verdict = Result<(), String>;

pub fn require(holds: bool, invariant: Invariant, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(format!("{invariant:?} is broken: {}", detail())) }
}

fn names(pods: &[&Pod]) -> String {
    Vec::from_iter(pods.iter().map(|pod| pod.name.as_str())).join(", ")
}

/// Long after the last change.
pub fn at_rest(cluster: &Cluster) -> Verdict {
    let demands = cluster.demands();
    let possible = Vec::from_iter(demands.iter().filter(|it| cluster.could_ever_fit(it)));
    for demand in &demands {
        let (pods, priority) = (|| names(&demand.pods), cluster.jobs[demand.job].priority);
        let has_quota = !possible.iter().any(|it| cluster.may_keep_quota_from(it, demand));
        if let Some(victims) =
            cluster.lawful_victims(demand).first().filter(|_| has_quota && !cluster.fits(demand))
        {
            require(false, GuaranteeIsHonoured, || {
                format!("{} could evict {}", pods(), names(victims))
            })?;
        }
        require(!(has_quota && cluster.lacks_only_held_room(demand)), GuaranteeIsHonoured, || {
            format!("{} waits for room that another queue's gang only holds", pods())
        })?;
        // Room may be set aside for another, but only for one that waits for more of it.
        let is_excuse = |other: &&Demand<'_>| {
            !cluster.fits(other) && cluster.jobs[other.job].priority >= priority
        };
        if cluster.fits(demand) && !possible.iter().any(is_excuse) {
            let job = &cluster.jobs[demand.job];
            let invariant = match job.topology {
                _ if demands.len() > 1 => NothingIdlesInVain,
                _ if job.traits.preferred_rack.is_some() => PreferenceDelaysNothing,
                _ if has_no_placeholders(cluster, demand.job) => GangStartsWithoutPlaceholders,
                Topology::Unconstrained => GangThatFitsIsPlaced,
                Topology::Preferred | Topology::Required => GangGetsADomain,
            };
            require(false, invariant, || format!("{} would fit", pods()))?;
        }
        let others =
            Vec::from_iter(possible.iter().filter(|it| it.pods[0].name != demand.pods[0].name));
        let is_first = others.iter().all(|it| cluster.jobs[it.job].priority < priority);
        require(
            !(is_first && cluster.could_preempt_in_queue(demand)),
            PriorityWinsInItsQueue,
            || format!("{} could evict lower priorities", pods()),
        )?;
        require(!could_backfill(cluster, demand, &others), BackfillUsesIdleRoom, || {
            format!("{} would end before any other could start", pods())
        })?;
    }
    Ok(())
}

pub fn has_no_placeholders(cluster: &Cluster, job: usize) -> bool {
    let job = &cluster.jobs[job];
    job.kind == Kind::TaskGroup && cluster.queues[job.queue].options.when_needed
}

/// Quota is reserved before any node is, so where a max is in play the time at which it is needed is in doubt.
fn could_backfill(cluster: &Cluster, demand: &Demand<'_>, others: &[&&Demand<'_>]) -> bool {
    let (job, pod) = (&cluster.jobs[demand.job], demand.pods[0]);
    let is_late = |other: &&&Demand<'_>| {
        let outlasts = |it: &Pod| cluster.outlasts(it, pod);
        cluster.jobs[other.job].kind == Kind::Plain
            && (0..cluster.nodes.len()).all(|node| !cluster.fits_on(other.pods[0], node, &outlasts))
    };
    job.traits.deadline.is_some()
        && cluster.queues[job.queue].max == [None; 2]
        && cluster.fits(demand)
        && others.iter().all(is_late)
}

/// For a pod that is bound to the node which is reserved for `holder`. Returns whether only its deadline allows that.
pub fn backfill(cluster: &Cluster, pod: &Pod, node: usize, holder: &Pod) -> Result<bool, String> {
    let [job, theirs] = [pod, holder].map(|it| &cluster.jobs[it.job]);
    if theirs.kind != Kind::Plain
        || theirs.priority <= job.priority
        || job.kind != Kind::Plain
        || job.pods.len() == 3
        || cluster.nominated == Some(node)
    {
        return Ok(false);
    }
    let mut after = cluster.clone();
    after.pods.push(Pod { state: State::Running(node), name: "newcomer".into(), ..pod.clone() });
    let is_in_the_way = |stays: &dyn Fn(&Pod) -> bool| {
        cluster.fits_on(holder, node, stays)
            && !after.fits_on(holder, node, &|it| it.name == "newcomer" || stays(it))
    };
    require(!is_in_the_way(&|it| cluster.outlasts(it, pod)), BackfillDelaysNobody, || {
        format!("{} takes room that {} could need before it ends", pod.name, holder.name)
    })?;
    Ok(is_in_the_way(&|_| false))
}

/// `preemptor` is `None` for a survivor of a broken gang.
pub fn victim(cluster: &Cluster, pod: &Pod, preemptor: Option<&Pod>) -> Verdict {
    let (job, options) = (&cluster.jobs[pod.job], cluster.queues[cluster.queue_of(pod)].options);
    let is_lawful = match preemptor.map(|it| &cluster.jobs[it.job]) {
        None => options.whole_gang && job.least() > 1,
        Some(by) if by.queue == job.queue => options.within_queue && job.priority < by.priority,
        Some(by) => job.priority <= by.priority || cluster.queues[by.queue].options.any_priority,
    };
    require(is_lawful && !cluster.is_protected(pod, 0), VictimsAreLawful, || {
        format!("{} is evicted for {preemptor:?}", pod.name)
    })
}

/// Long after a preemption has left this running pod's gang short.
pub fn survivor(cluster: &Cluster, pod: &Pod) -> Verdict {
    let members = cluster.pods.iter().filter(|it| it.job == pod.job && it.runs()).count();
    let may_stay = members >= cluster.jobs[pod.job].least()
        || cluster.succeeded.contains(&pod.job)
        || !cluster.has_long_been_unprotected(pod);
    require(may_stay, BrokenGangIsEvicted, || format!("{} runs on", pod.name))
}

/// Long after the last change, for the latest status of the job's PodGroup.
pub fn status(cluster: &Cluster, job: usize, status: Option<&PodGroupStatus>) -> Verdict {
    let pods = Vec::from_iter(cluster.pods.iter().filter(|it| it.job == job && !it.is_stuck()));
    let running = pods.iter().filter(|it| it.runs()).count();
    let is_true = status.is_some_and(|it| {
        let is_running = it.phase == PodGroupPhase::Running;
        it.running == running && is_running == (!pods.is_empty() && cluster.started.contains(&job))
    });
    require(is_true, PodGroupStatusIsTrue, || {
        format!("j{job} runs {running} pods, and has {status:?}")
    })
}

/// Long after the last change.
pub fn queues(cluster: &Cluster, engine: &Engine) -> Verdict {
    // A stuck pod has left its queue. The application of a task group is rejected if that is too large for its queue.
    let has_application = |pod: &&Pod| {
        !pod.is_stuck() && (pod.runs() || cluster.jobs[pod.job].kind != Kind::TaskGroup)
    };
    for pod in cluster.pods.iter().filter(has_application) {
        let (id, queue) = (format!("j{:03}", pod.job), cluster.queue_of(pod));
        let is_in = engine.queue_of(&id.as_str().into());
        let drains = cluster.queues[queue].drains();
        let invariant = if drains { DrainingQueueKeepsItsApplications } else { RestartEquivalence };
        let holds = is_in.is_some_and(|it| it.as_str() == format!("root.q{queue}"));
        require(holds, invariant, || format!("{id} is in {is_in:?}"))?;
    }
    for (number, queue) in cluster.queues.iter().enumerate() {
        let is_empty = cluster.pods.iter().all(|pod| cluster.queue_of(pod) != number);
        let exists = engine.queue_settings(&format!("root.q{number}").into()).is_some();
        let lingers = queue.state == QueueState::Removed && is_empty && exists;
        require(!lingers, DrainedQueueGoes, || format!("q{number} is empty, and stays"))?;
    }
    Ok(())
}

/// `cluster` is as it was before. `is_nominated`: the pod has preempted, or is one of a gang.
pub fn bind(cluster: &Cluster, pod: &Pod, node: usize, is_nominated: bool) -> Verdict {
    let (job, is_other) = (&cluster.jobs[pod.job], |it: &Pod| {
        it.name != pod.name && (it.runs() || it.is_placeholder)
    });
    let is_stopped = cluster.queues[job.queue].state == QueueState::Stopped;
    require(!is_stopped, StoppedQueueStartsNothing, || format!("{} is bound", pod.name))?;
    let mut fellows =
        cluster.pods.iter().filter(|it| it.job == pod.job && is_other(it)).filter_map(Pod::node);
    let is_apart = fellows.any(|other| cluster.nodes[other].rack != cluster.nodes[node].rack);
    require(job.topology != Topology::Required || !is_apart, GangStaysInItsDomain, || {
        format!("{} is bound in another rack", pod.name)
    })?;
    let (used, max) = (cluster.usage(job.queue, is_other), cluster.queues[job.queue].max);
    let is_within = (0..2)
        .all(|at| pod.size[at] == 0 || max[at].is_none_or(|max| used[at] + pod.size[at] <= max));
    require(is_within, LivePodsCount, || {
        format!("{} is bound, and its queue has {used:?}", pod.name)
    })?;
    let is_guaranteed = cluster.queues[job.queue].guarantee[0] >= job.traits.min_cores;
    let is_outranked = |it: &Pod| {
        let theirs = &cluster.jobs[it.job];
        cluster.queues[job.queue].options.within_queue
            && theirs.queue == job.queue
            && theirs.priority < job.priority
    };
    require(
        is_guaranteed
            || is_nominated
            || cluster.has_min_cores(pod.job, &|it| it.runs() && !is_outranked(it)),
        MinResourcesAreFree,
        || format!("{} is bound", pod.name),
    )?;
    if job.kind != Kind::Plain || is_nominated {
        return Ok(());
    }
    let leaves_room =
        cluster.nominated != Some(node) || cluster.free(node, Pod::runs)[0] > pod.size[0];
    require(leaves_room, LivePodsCount, || {
        format!("{} takes the room of a nominated pod", pod.name)
    })?;
    // A first pod may be what a reservation waits for, and then the others of its application pass that.
    let is_passed = |other: &&Pod| {
        let theirs = &cluster.jobs[other.job];
        (other.state, other.size, theirs.kind, theirs.queue)
            == (State::Waiting, pod.size, Kind::Plain, job.queue)
            && (theirs.priority, pod.job) > (job.priority, other.job)
            && job.pods.len() == 1
            && job.traits.deadline.is_none()
    };
    let passed = cluster.pods.iter().find(is_passed);
    require(passed.is_none(), OrderIsKept, || format!("{} passes {passed:?}", pod.name))
}

/// For a pod that is alone in waiting.
pub fn packing(cluster: &Cluster, pod: &Pod, node: usize) -> Verdict {
    let gpus =
        |node: usize| (cluster.nodes[node].size[1] > 0).then(|| cluster.free(node, Pod::runs)[1]);
    let fits = |node: &usize| (0..2).all(|at| pod.size[at] <= cluster.free(*node, Pod::runs)[at]);
    let job = &cluster.jobs[pod.job];
    // A taint weighs more than a preference.
    let flaws = |node: usize| {
        let Node { has_soft_taint, rack, .. } = cluster.nodes[node];
        (has_soft_taint, job.traits.preferred_rack.is_some_and(|it| it != rack))
    };
    let best = (0..cluster.nodes.len()).filter(fits).min_by_key(|it| (flaws(*it), gpus(*it)));
    let Some(best) = best.filter(|_| job.kind == Kind::Plain) else { return Ok(()) };
    let detail = || format!("{} is bound to node {node}, and not to {best}", pod.name);
    require(flaws(node) <= flaws(best), PreferredNodeIsChosen, detail)?;
    require(gpus(node) <= gpus(best), GpusArePacked, detail)
}

/// For the victims of one pod.
pub fn eviction(cluster: &Cluster, preemptor: &Pod, victims: &[&Pod]) -> Verdict {
    let demand = Demand { job: preemptor.job, pods: vec![preemptor], least: 1 };
    let least = cluster.lawful_victims(&demand).into_iter().min_by_key(|it| cluster.harm(it));
    let is_least = least.as_ref().is_none_or(|least| cluster.harm(victims) <= cluster.harm(least));
    require(is_least, VictimsDoLeastHarm, || {
        format!(
            "{} evicts {}, and not {}",
            preemptor.name,
            names(victims),
            names(&least.unwrap_or_default())
        )
    })
}

/// The message is that of `explain`.
pub fn cause(cluster: &Cluster, pod: &Pod, message: &str) -> Verdict {
    let queue = cluster.queue_of(pod);
    let (used, max) = (cluster.usage(queue, |_| true), cluster.queues[queue].max);
    let is_short = (0..2)
        .any(|at| pod.size[at] > 0 && max[at].is_some_and(|max| used[at] + pod.size[at] > max));
    let is_single = cluster.jobs[pod.job].kind == Kind::Plain;
    let named = message
        .split("set aside for ns/")
        .skip(1)
        .filter_map(|rest| rest.split([',', '.', ' ']).next());
    let is_true = named.into_iter().all(|name| {
        name != pod.name && cluster.pods.iter().any(|it| it.name == name && !it.runs())
    }) && (!is_single || message.contains("short for this pod") == is_short)
        && (!is_single || message.contains("It does not preempt"));
    require(is_true, CauseIsTrue, || format!("{} is told: {message}", pod.name))
}
