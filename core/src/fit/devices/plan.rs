//! The devices that are assumed for a placed pod, and whether that still holds.

use std::sync::Arc;

use super::Devices;
use super::claims::{ClaimState, Hold};
use super::needs::Needs;
use super::on_node::NodeDevices;
use crate::model::{ClaimId, ClaimUid, DeviceAllocation, DraId, Node, Pod, Resources, Text};

#[derive(Clone, PartialEq)]
pub(crate) struct DevicePlan {
    pub claims: Vec<PlannedClaim>,
    /// What the engine was asked for. It stays so until the pod is bound.
    pub asked: Resources,
    /// What they really come to.
    pub taken: Resources,
}

#[derive(Clone, PartialEq)]
pub(crate) struct PlannedClaim {
    pub id: ClaimId,
    uid: ClaimUid,
    pub allocation: Arc<DeviceAllocation>,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// This process has chosen the devices, and has to write that.
    Chosen,
    /// It was written for a pod that is not bound yet, so another scheduler may have been quicker all the same.
    Unproven,
    Settled,
}

#[derive(PartialEq)]
pub(crate) enum PlanState {
    /// One of its devices is still allocated to a claim whose pods have gone.
    AwaitsRelease,
    /// It has left a shared claim to a member of its gang that has no node. So no quota was checked for that.
    Uncounted,
    ToWrite,
    /// Each claim is seen to be allocated, and reserved for the pod.
    Written,
    Failed(Text),
}

impl Devices {
    /// `room` is the cores and memory that the pod would leave on the node. `None` if it can get no devices there.
    pub(in crate::fit) fn plan(
        &self,
        pod: &Pod,
        node: &Node,
        room: [i64; 2],
        asked: Resources,
    ) -> Option<DevicePlan> {
        let states = pod.resource_claims().iter().map(|it| self.claims.get(&it.id));
        let (states, mut needs) = (states.collect::<Option<Vec<_>>>()?, Needs::new(self));
        states.iter().try_for_each(|state| needs.add(state))?;
        needs.is_for_gang = pod.is_in_gang();
        let find = |free| needs.find(needs.on(node, free), Some(room)).ok();
        let (picks, devices) = find(None).or_else(|| find(self.free_up_to()))?;
        let mut chosen = needs.wanted.allocations(&picks, &devices, node).into_iter();
        let mut plan = DevicePlan { claims: Vec::new(), asked, taken: Resources::default() };
        for state in states {
            let claim = state.seen.as_ref()?;
            let allocation = state.allocation().cloned().or_else(|| chosen.next().map(Arc::new))?;
            if self.pays_for(state, pod) {
                plan.taken += &self.counted(claim, &allocation, pod);
            }
            let (id, uid) = (claim.id.clone(), claim.uid.clone());
            plan.claims.push(PlannedClaim { id, uid, allocation, origin: origin(state) });
        }
        Some(plan)
    }

    pub(in crate::fit) fn state_of(&self, plan: &DevicePlan, pod: &Pod, node: &Node) -> PlanState {
        let names = pod.resource_claims().iter().map(|it| &it.id);
        if names.ne(plan.claims.iter().map(|it| &it.id)) {
            return PlanState::Failed("the pod has been given other resourceclaims".into());
        }
        let (mut needs, mut checked, mut is_written) = (Needs::new(self), Vec::new(), true);
        for planned @ PlannedClaim { id, uid, allocation, origin } in &plan.claims {
            let failed = |how| {
                PlanState::Failed(Text::message(format_args!("{} {how}", DraId::Claim(id.clone()))))
            };
            let state = self.claims.get(id).and_then(|it| Some((it, it.seen.as_ref()?)));
            let Some((state, claim)) = state.filter(|(_, it)| it.uid == *uid && !it.terminating)
            else {
                return failed("has been deleted");
            };
            match &claim.allocation {
                Some(seen) if seen.results != allocation.results => {
                    return failed("has been given other devices");
                }
                None if *origin != Origin::Chosen => return failed("has been deallocated"),
                _ if !allocation.reaches(node) => {
                    return failed("is no longer available on the node");
                }
                _ => {}
            }
            if state.payer.is_none() && !self.pays_for(state, pod) {
                return PlanState::Uncounted;
            }
            is_written &= claim.is_reserved_for(&pod.uid);
            let has_bound_pod = || state.holders.values().any(|it| it.is_bound);
            if *origin != Origin::Settled && !(claim.allocation.is_some() && has_bound_pod()) {
                checked.extend(needs.wanted.add(&claim.spec).ok().map(|()| planned));
            }
        }
        let are_free = |free: Option<Hold>| {
            let devices = NodeDevices::of(node, &self.inventory, &self.claims, |it| {
                Some(it.hold) > free && checked.iter().all(|own| own.id != it.claim)
            });
            let found = needs.search(devices, &mut |claim, request, node, candidates| {
                let results = checked.get(claim).map_or(&[][..], |it| &it.allocation.results);
                let place = |at: usize| {
                    let device = node.devices.get(at)?;
                    let key = (&request.name, device.pool(), &device.listed.name);
                    results.iter().position(|it| (&it.request, &it.pool, &it.device) == key)
                };
                candidates.retain(|it| place(it.at).is_some());
                candidates.sort_by_key(|it| place(it.at));
            });
            found.is_ok_and(|(picks, devices)| {
                let again = needs.wanted.allocations(&picks, &devices, node);
                again.iter().zip(&checked).all(|(again, it)| again.results == it.allocation.results)
            })
        };
        match checked.is_empty() || are_free(None) {
            true if is_written => PlanState::Written,
            true => PlanState::ToWrite,
            false if are_free(Some(Hold::Leaving)) => PlanState::AwaitsRelease,
            false => PlanState::Failed(
                "the devices that were chosen have been taken or withdrawn".into(),
            ),
        }
    }
}

fn origin(state: &ClaimState) -> Origin {
    let mut pods = state
        .seen
        .iter()
        .flat_map(|it| &it.reserved_for)
        .filter(|it| it.resource.as_str() == "pods");
    let is_for_unbound = pods.any(|it| state.holders.get(&it.uid).is_none_or(|it| !it.is_bound));
    match state.seen_allocation() {
        None => Origin::Chosen,
        Some(_) if is_for_unbound => Origin::Unproven,
        Some(_) => Origin::Settled,
    }
}
