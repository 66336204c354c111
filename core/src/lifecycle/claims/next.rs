//! The write that takes a ResourceClaim from how it was seen towards what its pods need.
//!
//! An allocation is written together with its consumers, and cleared together with the last of them. So wherever a
//! process ends, the claim controller finds a consumer to go by, and no device is left allocated to nobody.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::fit::{ClaimState, Cluster, PlanState, Unsettled};
use crate::lifecycle::pods::{Phase, PodInfo, Pods};
use crate::manifest::ClaimPatch;
use crate::model::{Consumer, DeviceAllocation, PodName, PodUid, ResourceClaim};

/// What this process has to do with one claim.
#[derive(Clone, Default)]
pub struct Intent {
    /// The pods that wait for it to be reserved for them.
    pub wanted: OrdMap<PodUid, PodName>,
    /// Those for which this process has reserved it. No other can have a bind in flight for them.
    pub ours: OrdSet<PodUid>,
    /// It was found allocated with no consumer, so an attempt that fails leaves it so.
    pub keeps_allocation: bool,
    /// It is allocated with no consumer, and ties a pod to nodes that do not take it.
    pub is_in_the_way: bool,
    pub has_written: bool,
}

#[derive(Clone, Copy)]
pub struct ClaimFacts<'a> {
    pub claim: &'a ResourceClaim,
    pub state: &'a ClaimState,
    pub cluster: &'a Cluster,
    pub pods: &'a Pods,
    /// An earlier leader may have a bind in flight.
    pub is_taking_over: bool,
    /// It has no allocation in flight.
    pub may_allocate: bool,
}

pub enum Next {
    Write(ClaimPatch, Option<Unsettled>),
    /// The devices that were chosen cannot be written now. The pods must look again.
    Reconsider,
    Wait,
    Done,
}

pub fn next(intent: &Intent, facts: ClaimFacts<'_>) -> Next {
    let ClaimFacts { claim, state, pods, .. } = facts;
    let is_stray = |it: &&Consumer| pods.find(&it.uid).is_some_and(|it| has_no_node(it));
    let may_go =
        |it: &&Consumer| is_stray(it) && (!facts.is_taking_over || intent.ours.contains(&it.uid));
    let staying = Vec::from_iter(claim.reserved_for.iter().filter(|it| !may_go(it)).cloned());
    let joining =
        intent.wanted.iter().filter(|(uid, _)| !claim.is_reserved_for(uid)).map(|(uid, name)| {
            Consumer {
                resource: "pods".into(),
                name: name.as_str().into(),
                uid: uid.clone(),
                ..Consumer::default()
            }
        });
    let risk = (staying.len() < claim.reserved_for.len()).then_some(Unsettled::Releasing);
    let consumers = Vec::from_iter(staying.into_iter().chain(joining));
    let is_idle = consumers.is_empty() && state.holders.is_empty();
    match &claim.allocation {
        None if !consumers.is_empty() => allocate(intent, &consumers, facts),
        // This also makes sure that an allocation whose outcome is unknown never lands.
        None if is_idle && intent.has_written && claim.has_finalizer() => {
            Next::Write(ClaimPatch::finalizer(claim, false), None)
        }
        Some(_)
            if is_idle && intent.is_in_the_way
                || consumers.is_empty() && risk.is_some() && !intent.keeps_allocation =>
        {
            Next::Write(ClaimPatch::deallocate(claim), Some(Unsettled::Releasing))
        }
        Some(_) if consumers != claim.reserved_for => {
            Next::Write(ClaimPatch::reserve(claim, &consumers), risk)
        }
        _ if state.holders.values().any(|it| !it.is_bound)
            || claim.reserved_for.iter().any(|it| is_stray(&it)) =>
        {
            Next::Wait
        }
        _ => Next::Done,
    }
}

/// Of an own pod that may yet get one.
pub fn has_no_node(info: &PodInfo) -> bool {
    matches!(info.phase, Phase::Gated | Phase::Waiting(_) | Phase::Asked(..))
}

fn allocate(intent: &Intent, consumers: &[Consumer], facts: ClaimFacts<'_>) -> Next {
    let ClaimFacts { claim, cluster, .. } = facts;
    match chosen(intent, facts) {
        None => Next::Reconsider,
        Some(_) if !claim.has_finalizer() => Next::Write(ClaimPatch::finalizer(claim, true), None),
        Some(_) if !facts.may_allocate => Next::Wait,
        Some(allocation) => Next::Write(
            ClaimPatch::allocate(claim, allocation, consumers, |name| {
                cluster.devices().class(name)
            }),
            Some(Unsettled::Allocating(allocation.clone())),
        ),
    }
}

/// The devices that were chosen for the claim, if they are still free.
fn chosen<'a>(intent: &Intent, facts: ClaimFacts<'a>) -> Option<&'a Arc<DeviceAllocation>> {
    let info = facts.pods.find(&intent.wanted.get_min()?.0)?;
    let (plan, node) = info.devices.plan.as_ref().zip(info.phase.node())?;
    let planned = plan.claims.iter().find(|it| it.id == facts.claim.id)?;
    (facts.cluster.state_of(plan, &info.pod, node) == PlanState::ToWrite)
        .then_some(&planned.allocation)
}
