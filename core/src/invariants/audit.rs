//! Holds the whole state against the record.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::claims::Claims;
use super::record::{Record, is_live};
use super::wire::Wire;
use super::{Verdict, engine_totals, require};
use crate::event::Kind;
use crate::lifecycle::{Readiness, SchedulingState};
use crate::model::{NodeName, Pod, PodUid, Request, Resources};
use crate::scheduler::State;
use crate::si::Allocation;

pub(super) type Standings<'a> = BTreeMap<&'a PodUid, (&'a Arc<Pod>, SchedulingState)>;

/// An allocation as the engine has it, with its node if that is known.
pub(super) type Held = (Arc<Allocation>, Option<NodeName>);

pub(super) fn audit(state: &State, record: &Record, claims: &Claims, wire: &Wire) -> Verdict {
    let standings: Standings<'_> =
        state.standings().map(|(pod, standing)| (&pod.uid, (pod, standing))).collect();
    // A step may stop in the middle of a sweep over many pods. What a sweep brings about is judged when it is over.
    let is_settled = !state.is_busy();
    check_pods(&standings, record, claims)?;
    check_nodes(state, &standings, record)?;
    super::volumes::audit(state, &standings, record, is_settled)?;
    if is_settled {
        check_footing(state, &standings)?;
    }
    let held = match state.engine() {
        Some(engine) => engine_totals::check(engine)?,
        None => wire
            .allocations()
            .map(|allocation| (allocation.clone(), allocation.node.clone()))
            .collect(),
    };
    let is_in_line = is_settled && state.readiness() == Readiness::Ready;
    check_held(&held, &standings, is_in_line)?;
    if is_in_line {
        for (name, uid) in wire.accepted_nodes() {
            require!(
                uid.is_some() && uid == record.nodes.get(name).map(|node| &node.uid),
                NoStaleNode,
                "the engine has an old node {name}"
            );
        }
    }
    Ok(())
}

fn node_of(standing: &SchedulingState) -> Option<&NodeName> {
    match standing {
        SchedulingState::Allocated(node)
        | SchedulingState::Binding(node)
        | SchedulingState::Bound(node)
        | SchedulingState::Orphan(node) => Some(node),
        SchedulingState::Gated
        | SchedulingState::Waiting
        | SchedulingState::Asked
        | SchedulingState::Ended => None,
    }
}

fn check_pods(standings: &Standings<'_>, record: &Record, claims: &Claims) -> Verdict {
    for (uid, (known, standing)) in standings {
        let Some(pod) = record.pods.get(*uid) else {
            require!(
                record.is_pruning(Kind::Pods),
                CountedOnce,
                "{uid} is gone, and is still {standing:?}"
            );
            continue;
        };
        require!(
            is_live(pod) || *standing == SchedulingState::Ended,
            TerminatedOrphanIsNeverAdopted,
            "{uid} has ended, and is {standing:?}"
        );
        require!(pod == *known, CountedOnce, "an old copy of {uid} is held");
        let binding = if let SchedulingState::Binding(node) = standing { Some(node) } else { None };
        let claim = claims.node(uid);
        require!(
            claim.is_none() || binding == claim,
            UnknownIsNotFailed,
            "{uid} may land on {claim:?}, and is {standing:?}"
        );
        require!(
            binding == claim,
            AssumptionsAreExact,
            "{uid} is {standing:?}, though no bind can land"
        );
        let is_gated =
            pod.submission.as_ref().is_some_and(|submission| !submission.gates.is_empty());
        let is_right = match standing {
            SchedulingState::Ended => !is_live(pod),
            SchedulingState::Bound(node) | SchedulingState::Orphan(node) => {
                pod.node.as_ref() == Some(node)
            }
            SchedulingState::Binding(_) => pod.node.is_none(),
            SchedulingState::Gated => pod.node.is_none() && is_gated,
            SchedulingState::Waiting | SchedulingState::Asked | SchedulingState::Allocated(_) => {
                pod.node.is_none() && !is_gated
            }
        };
        require!(is_right, CountedOnce, "{uid} is {standing:?}, which does not fit {pod:?}");
    }
    for pod in record
        .pods
        .values()
        .filter(|pod| is_live(pod) && (pod.node.is_some() || pod.submission.is_some()))
    {
        require!(
            standings.contains_key(&pod.uid),
            CountedOnce,
            "{} is not counted at all",
            pod.uid
        );
    }
    Ok(())
}

fn check_nodes(state: &State, standings: &Standings<'_>, record: &Record) -> Verdict {
    for (name, node) in &record.nodes {
        require!(
            state.node(name) == Some(node),
            NoStaleNode,
            "node {name} is held as {:?}",
            state.node(name)
        );
    }
    for name in state.lifecycle.cluster().nodes().map(|node| &node.name) {
        require!(
            record.nodes.contains_key(name) || record.is_pruning(Kind::Nodes),
            NoStaleNode,
            "node {name} is gone, and is still held"
        );
    }
    check_charges(state, standings)
}

pub(super) fn check_charges(state: &State, standings: &Standings<'_>) -> Verdict {
    let mut residents = 0;
    for (name, site) in state.lifecycle.cluster().node_infos() {
        let mut sum = Resources::default();
        for pod in site.pods() {
            let standing = standings.get(&pod.uid);
            let has_ended =
                standing.is_some_and(|(_, standing)| *standing == SchedulingState::Ended);
            require!(
                !has_ended,
                TerminatedOrphanIsNeverAdopted,
                "{} has ended, and is charged to {name}",
                pod.uid
            );
            let is_here = standing
                .is_some_and(|(known, standing)| *known == pod && node_of(standing) == Some(name));
            require!(
                is_here,
                AssumptionsAreExact,
                "{} is charged to {name}, and is {standing:?}",
                pod.uid
            );
            residents += 1;
            match (&pod.request, site.node()) {
                (Request::Exact(request), _) => sum += request,
                (Request::Unreadable { .. }, node) => {
                    node.iter().for_each(|node| sum += &node.allocatable)
                }
            }
        }
        if let Some(node) = site.node() {
            require!(
                site.charged(node) == sum,
                TotalsAddUp,
                "node {name} is charged {:?} for pods of {sum:?}",
                site.charged(node)
            );
        }
    }
    let placed = standings.values().filter(|(_, standing)| node_of(standing).is_some()).count();
    require!(
        residents == placed,
        CountedOnce,
        "{placed} pods have a node, and {residents} are charged to one"
    );
    Ok(())
}

pub(super) fn check_footing(state: &State, standings: &Standings<'_>) -> Verdict {
    for (uid, (_, standing)) in standings {
        let is_right = match standing {
            SchedulingState::Bound(node) | SchedulingState::Allocated(node) => {
                state.node(node).is_some()
            }
            SchedulingState::Orphan(node) => state.node(node).is_none(),
            _ => true,
        };
        require!(
            is_right,
            NoStaleNode,
            "{uid} is {standing:?}, against what is known of that node"
        );
    }
    Ok(())
}

/// `is_in_line`: the lifecycle has had time to tell the engine everything.
pub(super) fn check_held(held: &[Held], standings: &Standings<'_>, is_in_line: bool) -> Verdict {
    let mut keys = BTreeMap::new();
    for (allocation, node) in held {
        let key = &allocation.key;
        let live =
            standings.get(&key.pod).filter(|(_, standing)| *standing != SchedulingState::Ended);
        let Some((pod, standing)) = live else {
            return Err((
                super::Invariant::TerminatedOrphanIsNeverAdopted,
                format!("the engine holds {key}, whose pod has ended"),
            ));
        };
        require!(
            keys.insert(&key.pod, key).is_none(),
            CountedOnce,
            "the engine holds {} twice",
            key.pod
        );
        let is_due = !matches!(
            standing,
            SchedulingState::Gated | SchedulingState::Waiting | SchedulingState::Orphan(_)
        ) && (node.is_none() || node.as_ref() == node_of(standing));
        require!(
            is_due || !is_in_line,
            CountedOnce,
            "the engine holds {key} on {node:?}, and its pod is {standing:?}"
        );
        let is_sized =
            !matches!(&pod.request, Request::Exact(request) if *request != allocation.resources);
        require!(
            is_sized,
            TotalsAddUp,
            "the engine holds {key} at {:?}, and it asks for {:?}",
            allocation.resources,
            pod.request
        );
    }
    for (uid, (_, standing)) in standings.iter().filter(|_| is_in_line) {
        let is_due = matches!(standing, SchedulingState::Asked | SchedulingState::Allocated(_));
        require!(
            !is_due || keys.contains_key(uid),
            CountedOnce,
            "{uid} is {standing:?}, and the engine does not hold it"
        );
    }
    Ok(())
}
