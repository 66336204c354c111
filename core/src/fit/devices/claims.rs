//! The claims as they were seen, with what is assumed on top of that, and so which devices are in use.
//!
//! A device is in use from the decision that chooses it. It stays so through the write, whatever the answer to that,
//! until the watch shows another version of the claim. So there is no gap in which it could be chosen again.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::model::{
    ClaimId, DeviceAllocation, DeviceName, PodUid, PoolId, Quantities, ResourceClaim, Text,
    UnixSeconds,
};
use crate::sign::{Sign, edit};

#[derive(Clone, Default)]
pub struct Claims {
    by_id: OrdMap<ClaimId, ClaimState>,
    uses: OrdMap<PoolId, OrdMap<DeviceName, Vec<Use>>>,
}

#[derive(Clone, Default)]
pub(crate) struct ClaimState {
    pub seen: Option<Arc<ResourceClaim>>,
    /// A write to that version which may have landed, or may yet.
    pub unsettled: Option<Unsettled>,
    /// The pods that name it, and are on a node or assumed to be.
    pub holders: OrdMap<PodUid, Holder>,
    /// The consumers that were seen to leave their nodes.
    pub departed: OrdSet<PodUid>,
    /// The own pods that name it and are not bound, unless it was made for one pod.
    pub waiting: OrdSet<Waiter>,
    /// Of several pods, the one in whose queue it counts.
    pub payer: Option<PodUid>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Unsettled {
    Allocating(Arc<DeviceAllocation>),
    /// A pod that the claim is reserved for may lose that.
    Releasing,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Holder {
    pub assumed: Option<Arc<DeviceAllocation>>,
    pub is_bound: bool,
    pub is_expected_to_leave: bool,
}

/// A pod's gang or nothing, its age, and the pod.
pub(crate) type Waiter = (Text, UnixSeconds, PodUid);

#[derive(Clone, PartialEq)]
pub struct Use {
    pub claim: ClaimId,
    pub share: Option<Quantities>,
    pub hold: Hold,
}

/// When a claim's devices come free. The soonest is the least.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Hold {
    /// Its pods have gone, and the claim controller is about to act.
    Leaving,
    UntilPodsLeave,
    Indefinitely,
}

pub type Holding = Option<(Arc<DeviceAllocation>, Hold)>;

impl ClaimState {
    pub fn seen_allocation(&self) -> Option<&Arc<DeviceAllocation>> {
        self.seen.as_ref()?.allocation.as_ref()
    }

    /// The one that it has, or is about to get.
    pub fn allocation(&self) -> Option<&Arc<DeviceAllocation>> {
        let written =
            || if let Some(Unsettled::Allocating(it)) = &self.unsettled { Some(it) } else { None };
        self.seen_allocation().or_else(written).or_else(|| self.assumed())
    }

    /// No further pod may count on it until that is over.
    pub fn is_being_rolled_back(&self) -> bool {
        match self.unsettled {
            Some(Unsettled::Allocating(_)) => self.assumed().is_none(),
            Some(Unsettled::Releasing) => true,
            None => false,
        }
    }

    /// Whether it has as many consumers as it can, with those that are about to be.
    pub fn is_full(&self) -> bool {
        let seen = self.seen.as_ref().map_or(&[][..], |it| &it.reserved_for);
        let others = || seen.iter().filter(|it| !self.holders.contains_key(&it.uid)).count();
        seen.len() + self.holders.len() >= ResourceClaim::MOST_CONSUMERS
            && others() + self.holders.len() >= ResourceClaim::MOST_CONSUMERS
    }

    pub fn first_waiting_in(&self, gang: &Text) -> Option<&PodUid> {
        let first =
            self.waiting.get_next(&(gang.clone(), UnixSeconds(i64::MIN), PodUid::default()));
        first.filter(|(of, ..)| of == gang).map(|(.., pod)| pod)
    }

    pub fn holding(&self) -> Holding {
        let allocation = self.allocation()?.clone();
        let seen = self.seen.as_ref().filter(|it| it.allocation.is_some());
        let is_known = |pod| self.holders.contains_key(pod) || self.departed.contains(pod);
        let can_end = seen.is_none_or(|it| {
            it.has_finalizer() && it.reserved_for.iter().all(|it| is_known(&it.uid))
        }) && self.holders.values().all(|it| it.is_expected_to_leave);
        let hold = match (can_end, self.holders.is_empty()) {
            (true, false) => Hold::UntilPodsLeave,
            (true, true) if !self.departed.is_empty() => Hold::Leaving,
            _ => Hold::Indefinitely,
        };
        Some((allocation, hold))
    }

    fn assumed(&self) -> Option<&Arc<DeviceAllocation>> {
        self.holders.values().find_map(|it| it.assumed.as_ref())
    }

    fn is_empty(&self) -> bool {
        self.seen.is_none() && self.holders.is_empty() && self.waiting.is_empty()
    }
}

impl Claims {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.uses.is_empty()
    }

    pub fn get(&self, id: &ClaimId) -> Option<&ClaimState> {
        self.by_id.get(id)
    }

    pub fn seen(&self) -> impl Iterator<Item = &Arc<ResourceClaim>> {
        self.by_id.values().filter_map(|it| it.seen.as_ref())
    }

    pub fn uses_in(&self, pool: &PoolId) -> Option<&OrdMap<DeviceName, Vec<Use>>> {
        self.uses.get(pool)
    }

    /// The one way in which a claim's state changes. Returns it as it was, and as it is.
    pub fn edit(&mut self, id: &ClaimId, change: impl FnOnce(&mut ClaimState)) -> [ClaimState; 2] {
        let states = edit(&mut self.by_id, id, ClaimState::is_empty, |state| {
            let was = state.clone();
            change(state);
            [was, state.clone()]
        });
        let [was, is] = states.each_ref().map(ClaimState::holding);
        if was != is {
            self.count(id, was, Sign::Removed);
            self.count(id, is, Sign::Added);
        }
        states
    }

    fn count(&mut self, id: &ClaimId, holding: Holding, sign: Sign) {
        let Some((allocation, hold)) = holding else { return };
        for result in allocation.results.iter().filter(|it| !it.has_admin_access) {
            edit(&mut self.uses, &result.pool, OrdMap::is_empty, |devices| {
                edit(devices, &result.device, Vec::is_empty, |uses| match sign {
                    Sign::Added => {
                        uses.push(Use { claim: id.clone(), share: result.share.clone(), hold })
                    }
                    Sign::Removed => uses.retain(|it| it.claim != *id),
                })
            });
        }
    }
}
