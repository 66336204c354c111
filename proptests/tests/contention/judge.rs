//! Holds what the scheduler does against what the oracle finds.

use alicorn_core::engine::Engine;
use alicorn_core::invariants::Invariant::{self, *};

use crate::history::{Kind, QueueState, Topology};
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
        if let Some(victims) =
            cluster.lawful_victims(demand).first().filter(|_| !cluster.fits(demand))
        {
            require(false, GuaranteeIsHonoured, || {
                format!("{} could evict {}", pods(), names(victims))
            })?;
        }
        require(!cluster.lacks_only_held_room(demand), GuaranteeIsHonoured, || {
            format!("{} waits for room that another queue's gang only holds", pods())
        })?;
        // Room may be set aside for another, but only for one that waits for more of it.
        let is_excuse = |other: &&Demand<'_>| {
            !cluster.fits(other) && cluster.jobs[other.job].priority >= priority
        };
        if cluster.fits(demand) && !possible.iter().any(is_excuse) {
            let invariant = match cluster.jobs[demand.job].topology {
                _ if demands.len() > 1 => NothingIdlesInVain,
                Topology::Unconstrained => GangThatFitsIsPlaced,
                Topology::Preferred | Topology::Required => GangGetsADomain,
            };
            require(false, invariant, || format!("{} would fit", pods()))?;
        }
    }
    Ok(())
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
    };
    let passed = cluster.pods.iter().find(is_passed);
    require(passed.is_none(), OrderIsKept, || format!("{} passes {passed:?}", pod.name))
}

/// For a pod that is alone in waiting.
pub fn packing(cluster: &Cluster, pod: &Pod, node: usize) -> Verdict {
    let gpus =
        |node: usize| (cluster.nodes[node].size[1] > 0).then(|| cluster.free(node, Pod::runs)[1]);
    let fits = |node: &usize| (0..2).all(|at| pod.size[at] <= cluster.free(*node, Pod::runs)[at]);
    let better = (0..cluster.nodes.len()).filter(fits).find(|other| gpus(*other) < gpus(node));
    require(better.is_none() || cluster.jobs[pod.job].kind != Kind::Plain, GpusArePacked, || {
        format!("{} is bound to node {node}, though {better:?} has fewer free GPUs", pod.name)
    })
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
