//! Compares the whole state with the checker's own record of the events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::binds::Binds;
use super::record::{Record, is_live};
use super::wire::Wire;
use super::{Invariant, Verdict, engine_totals, require};
use crate::event::Kind;
use crate::lifecycle::SchedulingState::{
    Allocated, Asked, Binding, Bound, Ended, Gated, Nominated, Orphan, Waiting,
};
use crate::lifecycle::{Readiness, SchedulingState};
use crate::model::{NodeName, Pod, PodUid, Request, Resources};
use crate::scheduler::State;
use crate::si::{Allocation, PodState};

pub(super) type Phases<'a> = BTreeMap<&'a PodUid, (&'a Arc<Pod>, SchedulingState)>;

/// An allocation as the engine has it, with its node if that is known.
pub(super) type Held = (Arc<Allocation>, Option<NodeName>);

pub(super) fn phases(state: &State) -> Phases<'_> {
    state.standings().map(|(pod, phase)| (&pod.uid, (pod, phase))).collect()
}

pub(super) fn audit(state: &State, record: &Record, binds: &Binds, wire: &Wire) -> Verdict {
    let phases = phases(state);
    // A step may end with pods still in the work queue. What depends on that work is checked once it is done.
    let is_idle = !state.is_busy();
    check_pods(&phases, record, binds)?;
    check_nodes(state, &phases, record)?;
    super::volumes::audit(state, &phases, record, is_idle)?;
    if is_idle {
        check_orphans(state, &phases)?;
    }
    let held = match state.engine() {
        Some(engine) => engine_totals::check(engine)?,
        None => wire.allocations().map(|it| (it.clone(), it.node.clone())).collect(),
    };
    let is_in_sync = is_idle && state.readiness() == Readiness::Ready;
    check_held(&held, &phases, is_in_sync)?;
    if is_in_sync {
        for (name, uid) in wire.accepted_nodes() {
            let is_current = uid.is_some() && uid == record.nodes.get(name).map(|node| &node.uid);
            require!(is_current, NoStaleNode, "the engine has an old node {name}");
        }
    }
    Ok(())
}

fn node_of(phase: &SchedulingState) -> Option<&NodeName> {
    match phase {
        Allocated(node) | Binding(node) | Bound(node) | Orphan(node) => Some(node),
        Gated | Waiting | Asked | Nominated(_) | Ended => None,
    }
}

fn check_pods(phases: &Phases<'_>, record: &Record, binds: &Binds) -> Verdict {
    for (uid, (known, phase)) in phases {
        let Some(pod) = record.pods.get(*uid) else {
            let is_pruning = record.is_pruning(Kind::Pods);
            require!(is_pruning, CountedOnce, "{uid} is gone, and is still {phase:?}");
            continue;
        };
        require!(
            is_live(pod) || *phase == Ended,
            TerminatedOrphanIsNeverAdopted,
            "{uid} has ended, and is {phase:?}"
        );
        require!(pod == *known, CountedOnce, "an old copy of {uid} is held");
        let binding = if let Binding(node) = phase { Some(node) } else { None };
        let sent = binds.node(uid);
        let is_kept = sent.is_none() || binding == sent;
        require!(is_kept, UnknownIsNotFailed, "{uid} may land on {sent:?}, and is {phase:?}");
        let is_exact = binding == sent;
        require!(is_exact, AssumptionsAreExact, "{uid} is {phase:?}, though no bind can land");
        let is_gated = pod.submission.as_ref().is_some_and(|task| !task.gates.is_empty());
        let is_right = match phase {
            Ended => !is_live(pod),
            Bound(node) | Orphan(node) => pod.node.as_ref() == Some(node),
            Binding(_) => pod.node.is_none(),
            Nominated(node) => pod.node.is_none() && pod.nominated_node.as_ref() == Some(node),
            Gated => pod.node.is_none() && is_gated,
            Waiting | Asked | Allocated(_) => pod.node.is_none() && !is_gated,
        };
        require!(is_right, CountedOnce, "{uid} is {phase:?}, which does not fit {pod:?}");
    }
    let counts = |pod: &Pod| is_live(pod) && (pod.node.is_some() || pod.submission.is_some());
    for (uid, _) in record.pods.iter().filter(|(_, pod)| counts(pod)) {
        require!(phases.contains_key(uid), CountedOnce, "{uid} is not counted at all");
    }
    Ok(())
}

fn check_nodes(state: &State, phases: &Phases<'_>, record: &Record) -> Verdict {
    for (name, node) in &record.nodes {
        let held = state.node(name);
        require!(held == Some(node), NoStaleNode, "node {name} is held as {held:?}");
    }
    for name in state.lifecycle.cluster().nodes().map(|node| &node.name) {
        let may_be_held = record.nodes.contains_key(name) || record.is_pruning(Kind::Nodes);
        require!(may_be_held, NoStaleNode, "node {name} is gone, and is still held");
    }
    check_charges(state, phases)
}

pub(super) fn check_charges(state: &State, phases: &Phases<'_>) -> Verdict {
    let mut charged = 0;
    for (name, info) in state.lifecycle.cluster().node_infos() {
        let mut sum = Resources::default();
        for pod in info.pods() {
            let (uid, phase) = (&pod.uid, phases.get(&pod.uid));
            require!(
                phase.is_none_or(|(_, phase)| *phase != Ended),
                TerminatedOrphanIsNeverAdopted,
                "{uid} has ended, and is charged to {name}"
            );
            let is_here =
                phase.is_some_and(|(it, phase)| *it == pod && node_of(phase) == Some(name));
            require!(is_here, AssumptionsAreExact, "{uid} is charged to {name}, and is {phase:?}");
            charged += 1;
            match (&pod.request, info.node()) {
                (Request::Exact(request), _) => sum += request,
                (Request::Unreadable { .. }, Some(node)) => sum += &node.allocatable,
                (Request::Unreadable { .. }, None) => {}
            }
        }
        if let Some(total) = info.node().map(|node| info.charged(node)) {
            let adds_up = total == sum;
            require!(adds_up, TotalsAddUp, "node {name} is charged {total:?} for pods of {sum:?}");
        }
    }
    let placed = phases.values().filter(|(_, phase)| node_of(phase).is_some()).count();
    let adds_up = charged == placed;
    require!(adds_up, CountedOnce, "{placed} pods have a node, and {charged} are charged to one");
    Ok(())
}

pub(super) fn check_orphans(state: &State, phases: &Phases<'_>) -> Verdict {
    for (uid, (_, phase)) in phases {
        let is_right = match phase {
            Bound(node) | Allocated(node) => state.node(node).is_some(),
            Orphan(node) => state.node(node).is_none(),
            _ => true,
        };
        require!(is_right, NoStaleNode, "{uid} is {phase:?}, against what is known of that node");
    }
    Ok(())
}

/// `is_in_sync`: the lifecycle has had time to send the engine everything.
pub(super) fn check_held(held: &[Held], phases: &Phases<'_>, is_in_sync: bool) -> Verdict {
    let mut pods = BTreeSet::new();
    for (allocation, node) in held {
        let Allocation { key, resources, .. } = allocation.as_ref();
        let Some((pod, phase)) = phases.get(&key.pod).filter(|(_, phase)| *phase != Ended) else {
            let detail = format!("the engine holds {key}, whose pod has ended");
            return Err((Invariant::TerminatedOrphanIsNeverAdopted, detail));
        };
        require!(pods.insert(&key.pod), CountedOnce, "the engine holds {} twice", key.pod);
        let is_due = match phase {
            Gated | Waiting => false,
            Orphan(_) => allocation.state == PodState::Orphan,
            Nominated(_) => allocation.state == PodState::Nominated,
            _ => {
                allocation.state != PodState::Orphan
                    && (node.is_none() || node.as_ref() == node_of(phase))
            }
        };
        require!(
            is_due || !is_in_sync,
            CountedOnce,
            "the engine holds {key} on {node:?}, and its pod is {phase:?}"
        );
        let request = &pod.request;
        // Devices come on top.
        let is_right = |exact: &Resources| {
            exact == resources || (pod.devices.is_some() && exact.fits_in(resources))
        };
        require!(
            !matches!(request, Request::Exact(exact) if !is_right(exact)),
            TotalsAddUp,
            "the engine holds {key} at {resources:?}, and it asks for {request:?}"
        );
    }
    for (uid, (_, phase)) in phases.iter().filter(|_| is_in_sync) {
        let is_missing = matches!(phase, Asked | Allocated(_)) && !pods.contains(uid);
        require!(!is_missing, CountedOnce, "{uid} is {phase:?}, and the engine does not hold it");
    }
    Ok(())
}
