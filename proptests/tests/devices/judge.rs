//! Holds what is true in the API server against what the oracle finds.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use alicorn_core::invariants::Invariant::{self, *};
use alicorn_core::model::{Instant, NodeName};
use alicorn_core::si::{Fit, Reply, Request};
use alicorn_core::{Effect, Event, Kind, SchedulingState, State, step};
use serde_json::Value;

use crate::api::{KINDS, claims_of, consumers, name};
use crate::history::{QUOTA, Sharing, Spec};
use crate::manifests::{number, taken_by};
use crate::oracle::{Taken, allocate, can_coexist};
use crate::world::World;

pub type Verdict = Result<(), String>;

pub fn require(holds: bool, invariant: Invariant, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(format!("{invariant:?} is broken: {}", detail())) }
}

/// By the allocations that count, each given with its place in the order.
pub fn taken(world: &World, counts: impl Fn(usize) -> bool) -> Vec<Taken> {
    let names = world.allocations.iter().enumerate().filter(|(at, _)| counts(*at));
    names.flat_map(|(_, (name, _))| taken_by(claim(world, name))).collect()
}

fn claim<'a>(world: &'a World, name: &str) -> &'a Value {
    world.api.get(Kind::ResourceClaims, name).unwrap()
}

fn reaches(world: &World, node: usize, claim: &Value) -> bool {
    taken_by(claim).iter().all(|it| [node, world.nodes()].contains(&it.pool))
}

/// No order of writes keeps another scheduler from taking a device just before we do. That must never reach a bind.
pub fn write(world: &mut World) -> Verdict {
    let ours = taken(world, |at| world.allocations[at].1);
    world
        .reach("a rival takes a device first", !can_coexist(&world.pools, &taken(world, |_| true)));
    require(can_coexist(&world.pools, &ours), NoDeviceIsPromisedTwice, || format!("{ours:?}"))
}

/// The pod has just been bound.
pub fn bind(world: &mut World, pod: &str) -> Verdict {
    let json = world.api.get(Kind::Pods, pod).unwrap().clone();
    let (node, names) = (number(&json["spec"]["nodeName"]).unwrap(), claims_of(&json));
    require(
        names.len() == json["spec"]["resourceClaims"].as_array().unwrap().len(),
        BoundClaimsAreReady,
        || pod.into(),
    )?;
    for name in names {
        let claim = claim(world, name).clone();
        let tied_to = number(
            &claim["status"]["allocation"]["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"]
                [0]["values"][0],
        );
        let is_local = taken_by(&claim).iter().any(|it| it.pool == node);
        let is_ready = consumers(&claim).iter().any(|it| it["uid"] == pod)
            && reaches(world, node, &claim)
            && tied_to == is_local.then_some(node);
        require(is_ready, BoundClaimsAreReady, || {
            format!("{pod} is bound to {node} with {claim}")
        })?;
        let place = world.allocations.iter().position(|(it, _)| it == name).unwrap();
        let is_in_use = |at: usize| !world.allocations[at].1 || at == place;
        let rivals = taken(world, |at| at <= place && is_in_use(at));
        require(can_coexist(&world.pools, &rivals), NoDeviceIsPromisedTwice, || {
            format!("{pod} runs on {rivals:?}")
        })?;
        world.reach("pods share a claim", consumers(&claim).len() > 1);
        world.reach("a pod gets a share", taken_by(&claim).iter().any(|it| it.share.is_some()));
    }
    Ok(())
}

/// Long after the last change.
pub fn at_rest(world: &mut World) -> Verdict {
    let pods = Vec::from_iter(
        world.api.all(Kind::Pods).into_iter().filter(|it| world.api.is_live(name(it))),
    );
    let (running, waiting): (Vec<_>, Vec<_>) =
        pods.iter().partition(|it| it["spec"]["nodeName"].is_string());
    for (held, _) in world.allocations.iter().filter(|(_, is_ours)| *is_ours) {
        let all = consumers(claim(world, held));
        // A member that an earlier leader was about to bind keeps its devices for as long as it keeps its node.
        let has_node = |consumer: &Value| {
            let mut pods = world.state.standings();
            pods.any(|(pod, it)| {
                consumer["uid"] == pod.uid.as_str() && matches!(it, SchedulingState::Allocated(_))
            })
        };
        let runs = |consumer: &Value| {
            running.iter().any(|pod| consumer["uid"] == name(pod)) || has_node(consumer)
        };
        require(!all.is_empty() && all.iter().all(runs), NoDeviceLeaks, || {
            claim(world, held).to_string()
        })?;
    }
    let taken = taken(world, |_| true);
    require(can_coexist(&world.pools, &taken), NoDeviceIsPromisedTwice, || format!("{taken:?}"))?;
    let job_of = |pod: &Value| name(pod).get(1..3).unwrap().parse::<usize>().unwrap();
    let limited = running
        .iter()
        .filter(|pod| world.jobs[job_of(pod)].queue == 0)
        .flat_map(|pod| claims_of(pod));
    let used: usize =
        BTreeSet::from_iter(limited).into_iter().map(|it| taken_by(claim(world, it)).len()).sum();
    require(used <= QUOTA, LimitsHold, || format!("queue 0 has {used} devices"))?;

    let admitting = admitting(world);
    for pod in &waiting {
        let naive =
            Vec::from_iter((0..world.nodes()).filter(|node| fits(world, &[pod], &[*node], &taken)));
        let ours = admitting.get(name(pod));
        require(ours.is_none_or(|it| *it == naive), AllocatorAgrees, || {
            format!("{} fits on {naive:?}, and is offered {ours:?}", name(pod))
        })?;
        world.reach("the allocator refuses every node", ours.is_some_and(Vec::is_empty));
        world.reach("the allocator admits a node", ours.is_some_and(|it| !it.is_empty()));
    }
    // Room may be set aside for a job that does not fit, so it is a fault only if all do.
    let jobs = BTreeSet::from_iter(waiting.iter().map(|pod| job_of(pod)));
    let must_run = |job: &usize| {
        let (spec, members) = (
            &world.jobs[*job],
            Vec::from_iter(waiting.iter().copied().filter(|it| job_of(it) == *job)),
        );
        // The members of a gang choose their devices one after another, which is the best way only for plain requests.
        let is_plain = spec.own.as_ref().is_none_or(|it| {
            !spec.shares
                && it.requests.concat().len() == 1
                && it.requests[0][0].count == Some(1)
                && world
                    .pools
                    .concat()
                    .iter()
                    .all(|it| !matches!(it.sharing, Sharing::Partition(_)))
        });
        let on = |way: usize| {
            Vec::from_iter(
                (0..members.len() as u32).map(|at| way / world.nodes().pow(at) % world.nodes()),
            )
        };
        spec.queue != 0
            && (spec.pods == 1 || (is_plain && members.len() == spec.pods))
            && (0..world.nodes().pow(members.len() as u32))
                .any(|way| fits(world, &members, &on(way), &taken))
    };
    require(jobs.is_empty() || !jobs.iter().all(must_run), ClaimThatFitsIsAllocated, || {
        format!("jobs {jobs:?} would fit")
    })?;
    world.reach("a gang runs", running.iter().any(|pod| world.jobs[job_of(pod)].pods > 1));
    Ok(())
}

/// Each pod on its node. A claim that several name is tried with the first, and only if they are on one node.
fn fits(world: &World, pods: &[&Value], nodes: &[usize], taken: &[Taken]) -> bool {
    let (mut taken, mut tried) = (taken.to_vec(), BTreeMap::new());
    pods.iter().zip(nodes).all(|(pod, node)| {
        let (allocated, mut new): (Vec<_>, Vec<_>) = claims_of(pod)
            .into_iter()
            .partition(|it| claim(world, it)["status"]["allocation"].is_object());
        let is_together = new.iter().all(|it| tried.get(it).is_none_or(|first| first == node));
        new.retain(|it| tried.insert(*it, *node).is_none());
        let specs = Vec::<&Spec>::from_iter(new.iter().map(|it| &world.specs[*it]));
        is_together
            && allocated.iter().all(|it| reaches(world, *node, claim(world, it)))
            && allocate(&world.pools, *node, &specs, &taken)
                .map(|more| taken.extend(more))
                .is_some()
    })
}

/// The nodes that a new process would offer to an engine, for each pod that it asks for.
fn admitting(world: &World) -> BTreeMap<String, Vec<usize>> {
    let lists = KINDS.into_iter().flat_map(|kind| world.api.list(kind));
    let mut events =
        VecDeque::from_iter([Event::Lead, Event::EngineConnected].into_iter().chain(lists));
    let (mut state, mut classes, now) =
        (State::with_remote_engine(), BTreeMap::new(), Instant::default());
    while let Some(event) =
        events.pop_front().or_else(|| (state.wake_at() == Some(now)).then_some(Event::Tick(now)))
    {
        let effects;
        (state, effects) = step(state, event);
        for effect in effects {
            match effect {
                Effect::Engine(Request::CreateNode { node, .. }) => {
                    events.push_back(Event::EngineReplied(Reply::NodeAccepted(node)))
                }
                Effect::Engine(Request::AddApplication(it)) => events
                    .push_back(Event::EngineReplied(Reply::ApplicationAccepted(it.id.clone()))),
                Effect::Engine(Request::Allocate(it)) => {
                    classes.extend(it.class.map(|class| (it.pod_name.to_string(), class)))
                }
                _ => {}
            }
        }
    }
    let admits = |class, node: &usize| {
        !state.fit().admitting(class, &[NodeName::from(format!("n{node}"))], &[]).is_empty()
    };
    classes
        .into_iter()
        .map(|(pod, class)| (pod, (0..world.nodes()).filter(|it| admits(class, it)).collect()))
        .collect()
}
