//! Dynamic resource allocation: the filter for ResourceClaims, and all that it reads.

mod allocator;
mod cel;
mod claims;
mod fragmentation;
mod inventory;
mod needs;
mod on_node;
mod plan;
mod resources;
mod scores;

use std::collections::BTreeSet;
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::meter::Meter;
use crate::model::{
    AllocationResult, Amount, ClaimId, DeviceAllocation, DeviceClass, DeviceClassName, Dra, DraId,
    DraObject, Node, Pod, PodUid, Request, ResourceClaim, ResourceName, Resources, Text,
};
use crate::si::{FitClass, Scope};
use crate::sign::{Sign, replace};
pub(crate) use allocator::DeviceFilterReason;
pub(crate) use claims::{ClaimState, Unsettled};
use claims::{Claims, Hold, Holder, Waiter};
pub(super) use fragmentation::cores_and_memory;
use fragmentation::{Shape, Shapes};
use inventory::{Inventory, Nodes};
pub(super) use needs::{DeviceProfile, Needs};
use plan::Origin;
pub(crate) use plan::{DevicePlan, PlanState};

#[derive(Clone, Default)]
pub(crate) struct Devices {
    inventory: Inventory,
    claims: Claims,
    plans: OrdMap<PodUid, Arc<DevicePlan>>,
    shapes: Shapes,
    /// Those that have claims, and those that name each claim.
    fit_classes: OrdSet<FitClass>,
    naming: OrdMap<ClaimId, OrdSet<FitClass>>,
    /// In a dry run: every pod is taken to have left that is expected to.
    is_at_best: bool,
    news: DeviceNews,
    openings: BTreeSet<Scope>,
}

/// What the changes since the last [`Devices::take_news`] mean for the lifecycle.
#[derive(Clone, Default)]
pub(crate) struct DeviceNews {
    /// Their pods may have another size, fit class or cause.
    pub claims: BTreeSet<ClaimId>,
    /// The same for all pods with claims.
    pub all_claims: bool,
    /// They may have other devices.
    pub nodes: Nodes,
    /// Devices that were about to be free now are, or are not going to be.
    pub has_release_ended: bool,
}

impl Devices {
    pub fn is_empty(&self) -> bool {
        self.inventory.is_empty()
            && self.claims.is_empty()
            && self.plans.is_empty()
            && self.shapes.is_empty()
            && self.fit_classes.is_empty()
            && self.naming.is_empty()
    }

    /// Those of the classes that have a driver in common with a class that `demand` counts.
    pub fn resources_beside(&self, demand: &Resources) -> impl Iterator<Item = &ResourceName> {
        let classes = || self.inventory.classes().values().map(|it| &*it.object);
        let drivers =
            |class: &DeviceClass| self.inventory.kinds_in(&class.name).map(|it| &it.driver);
        let wanted = classes().filter(|it| demand.get(&it.resource) > 0).flat_map(drivers);
        let wanted = BTreeSet::from_iter(wanted);
        classes()
            .filter(move |class| drivers(class).any(|it| wanted.contains(it)))
            .map(|it| &it.resource)
    }

    /// Whether the node's device plugin is short of that, although the engine may count enough under the same name.
    pub(super) fn lacks_from_plugin(
        &self,
        node: &Node,
        room: &Resources,
        resource: &ResourceName,
        amount: Amount,
    ) -> bool {
        let has_devices = || self.resources_on(node).get(resource) > 0;
        let provided = node.allocatable.get(resource);
        provided == 0
            || amount > if self.is_at_best { provided } else { room.get(resource) } && has_devices()
    }

    pub fn has_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    pub fn claim(&self, id: &ClaimId) -> Option<&ClaimState> {
        self.claims.get(id)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Arc<ResourceClaim>> {
        self.claims.seen()
    }

    pub fn class(&self, name: &DeviceClassName) -> Option<&DeviceClass> {
        self.inventory.classes().get(name).map(|it| &*it.object)
    }

    pub fn plan_of(&self, pod: &PodUid) -> Option<&Arc<DevicePlan>> {
        self.plans.get(pod)
    }

    pub fn get(&self, id: &DraId) -> Option<DraObject> {
        Some(DraObject(match id {
            DraId::Class(name) => Dra::Class(self.inventory.classes().get(name)?.object.clone()),
            DraId::Slice(name) => Dra::Slice(self.inventory.slices().get(name)?.clone()),
            DraId::Claim(id) => Dra::Claim(self.claims.get(id)?.seen.clone()?),
        }))
    }

    pub fn ids(&self) -> impl Iterator<Item = DraId> {
        let classes = self.inventory.classes().keys().cloned().map(DraId::Class);
        let slices = self.inventory.slices().keys().cloned().map(DraId::Slice);
        classes.chain(slices).chain(self.claims().map(|it| DraId::Claim(it.id.clone())))
    }

    /// What its devices add to the node's allocatable resources.
    pub fn resources_on(&self, node: &Node) -> Resources {
        self.inventory.resources_on(node)
    }

    /// What its devices add to the pod's request. For a pod that waits, it is the least that they can come to.
    pub fn resources_of(&self, pod: &Pod) -> Resources {
        let Some(devices) = &pod.devices else { return Resources::default() };
        let states = devices.claims.iter().filter_map(|it| self.claims.get(&it.id));
        let claims = states.filter(|it| self.pays_for(it, pod)).filter_map(|it| it.seen.as_ref());
        claims.fold(devices.counted.clone(), |sum, claim| {
            sum.plus(&match &claim.allocation {
                Some(allocation) => self.counted(claim, allocation, pod),
                None if pod.node.is_some() => Resources::default(),
                None => self.inventory.least_for(&claim.spec),
            })
        })
    }

    pub fn set(&mut self, id: &DraId, new: Option<DraObject>, meter: &mut Meter) {
        let (mut class, mut slice, mut claim) = (None, None, None);
        match new.map(|it| it.0) {
            Some(Dra::Class(it)) => class = Some(it),
            Some(Dra::Slice(it)) => slice = Some(it),
            Some(Dra::Claim(it)) => claim = Some(it),
            None => {}
        }
        match id {
            DraId::Class(name) => {
                self.inventory.set_class(name, class, meter);
                (self.news.all_claims, self.news.nodes.all) = (true, true);
                self.open(self.news.nodes.clone());
            }
            DraId::Slice(name) => {
                let outline = self.inventory.outline();
                let nodes = self.inventory.set_slice(name, slice, meter);
                self.news.all_claims |= outline != self.inventory.outline();
                self.news.nodes.named.extend(nodes.named.iter().cloned());
                self.news.nodes.all |= nodes.all;
                self.open(nodes);
            }
            DraId::Claim(id) => {
                self.news.claims.insert(id.clone());
                self.edit(id, |state| {
                    let is_consumer =
                        |pod: &&PodUid| claim.as_ref().is_some_and(|it| it.is_reserved_for(pod));
                    state.departed = state.departed.iter().filter(is_consumer).cloned().collect();
                    (state.seen, state.unsettled) = (claim, None);
                });
            }
        }
    }

    /// The pod is on a node, or with a plan is assumed to be. It may have been already.
    pub fn hold(&mut self, pod: &Pod, plan: Option<Arc<DevicePlan>>) {
        let is_expected_to_leave = !(pod.is_daemon || self.is_at_best);
        for claim in pod.resource_claims() {
            let mut planned = plan.iter().flat_map(|it| &it.claims);
            let chosen = planned.find(|it| it.id == claim.id && it.origin == Origin::Chosen);
            let assumed = chosen.map(|it| it.allocation.clone());
            let holder = Holder { assumed, is_bound: pod.node.is_some(), is_expected_to_leave };
            let state = self.claims.get(&claim.id);
            // The first member of a gang asks for the claim, so another takes that over only once it is bound.
            let pays = holder.is_bound || state.is_none_or(|it| self.pays_for(it, pod));
            let is_known = |it: &ClaimState| {
                it.holders.get(&pod.uid) == Some(&holder) && (it.payer.is_some() || !pays)
            };
            if !state.is_some_and(is_known) {
                self.edit(&claim.id, |state| {
                    state.departed.remove(&pod.uid);
                    state.holders.insert(pod.uid.clone(), holder);
                    state.payer = state.payer.take().or_else(|| pays.then(|| pod.uid.clone()));
                });
            }
        }
        if !pod.resource_claims().is_empty() {
            replace(&mut self.plans, &pod.uid, plan);
        }
    }

    /// The pod has left its node.
    pub fn release(&mut self, pod: &Pod) {
        for claim in pod.resource_claims() {
            self.plans.remove(&pod.uid);
            self.edit(&claim.id, |state| {
                state.holders.remove(&pod.uid);
                state.payer.take_if(|it| *it == pod.uid);
                if state.seen.as_ref().is_some_and(|it| it.is_reserved_for(&pod.uid)) {
                    state.departed.insert(pod.uid.clone());
                }
            });
        }
    }

    /// The claim controller has had its time to act on this consumer's departure.
    pub fn forget_departure(&mut self, claim: &ClaimId, pod: &PodUid) {
        self.edit(claim, |state| drop(state.departed.remove(pod)));
    }

    /// For an own pod that is not bound. With `asks_itself`, it leaves no claim to the first member of its gang.
    pub fn count_waiting(&mut self, pod: &Pod, asks_itself: bool, sign: Sign) {
        for claim in pod.resource_claims().iter().filter(|it| !it.is_generated) {
            let waiter = if asks_itself { alone(pod) } else { waiter(pod) };
            let is_first = |it: &ClaimState| it.first_waiting_in(&waiter.0) == Some(&pod.uid);
            let states = self.edit(&claim.id, |state| sign.insert(&mut state.waiting, &waiter));
            let has_others = states.iter().any(|it| it.waiting.len() > 1);
            let is_second = states.iter().any(|it| it.waiting.len() == 1);
            if has_others && (is_second || states.iter().any(is_first)) {
                self.news.claims.insert(claim.id.clone());
            }
        }
    }

    /// `is_live`: it is an own pod, and has not ended.
    pub fn set_shape(&mut self, pod: &Pod, is_live: bool) {
        let claims =
            pod.resource_claims().iter().filter_map(|it| self.claims.get(&it.id)?.seen.as_ref());
        let mut requests = claims.flat_map(|it| &it.spec.requests).flatten().filter(|_| is_live);
        let shared =
            requests.find(|it| self.inventory.kinds_in(&it.class).any(|it| it.is_shareable));
        let shape = shared.and_then(|request| {
            let Request::Exact(size) = &pod.request else { return None };
            let (class, capacity) = (request.class.clone(), request.capacity.clone());
            Some(Shape {
                cores_and_memory: cores_and_memory(size),
                class,
                count: request.count?,
                capacity,
            })
        });
        self.shapes.set(&pod.uid, shape);
    }

    pub fn set_unsettled(&mut self, claim: &ClaimId, unsettled: Option<Unsettled>) {
        self.edit(claim, |state| state.unsettled = unsettled);
    }

    pub fn set_at_best(&mut self, is_at_best: bool) {
        self.is_at_best = is_at_best;
    }

    pub fn take_news(&mut self) -> DeviceNews {
        std::mem::take(&mut self.news)
    }

    pub(super) fn take_openings(&mut self) -> BTreeSet<Scope> {
        std::mem::take(&mut self.openings)
    }

    pub(super) fn subscribe(
        &mut self,
        class: FitClass,
        profile: Option<&DeviceProfile>,
        sign: Sign,
    ) {
        if let Some(profile) = profile.filter(|it| !it.claims.is_empty()) {
            sign.insert(&mut self.fit_classes, &class);
            profile.named().for_each(|claim| sign.link(&mut self.naming, claim, &class));
        }
    }

    /// A device that no slice lists is on no node, and would keep a pod that waits off all of them.
    fn counted(
        &self,
        claim: &ResourceClaim,
        allocation: &DeviceAllocation,
        pod: &Pod,
    ) -> Resources {
        let is_listed =
            |it: &&AllocationResult| self.inventory.device(&it.pool, &it.device).is_some();
        let results = allocation.results.iter().filter(|it| pod.node.is_some() || is_listed(it));
        self.inventory.taken_by(&claim.spec, results)
    }

    /// A claim that pods share counts once. Until one has a node each asks for it, but of a gang only the first.
    fn pays_for(&self, claim: &ClaimState, pod: &Pod) -> bool {
        if let Some(payer) = &claim.payer {
            return *payer == pod.uid;
        }
        let (gang, ..) = waiter(pod);
        gang.is_empty()
            || pod.node.is_some()
            || claim.waiting.contains(&alone(pod))
            || claim.first_waiting_in(&gang).is_none_or(|it| *it == pod.uid)
    }

    /// Devices with no more than this hold on them may be chosen.
    fn free_up_to(&self) -> Option<Hold> {
        Some(if self.is_at_best { Hold::UntilPodsLeave } else { Hold::Leaving })
    }

    fn edit(&mut self, id: &ClaimId, change: impl FnOnce(&mut ClaimState)) -> [ClaimState; 2] {
        let states = self.claims.edit(id, change);
        let outline = |it: &ClaimState| (it.payer.clone(), it.is_full(), it.is_being_rolled_back());
        let [was, is] = states.each_ref().map(outline);
        if was != is {
            self.news.claims.insert(id.clone());
        }
        let [was, is] = states.each_ref().map(ClaimState::holding);
        let has_moved = was.as_ref().map(|it| &it.0) != is.as_ref().map(|it| &it.0);
        if has_moved {
            self.openings
                .extend(self.naming.get(id).into_iter().flatten().copied().map(Scope::Class));
        }
        let [was_leaving, is_leaving] =
            [&was, &is].map(|it| matches!(it, Some((_, Hold::Leaving))));
        self.news.has_release_ended |= was_leaving && !is_leaving;
        if let Some((allocation, _)) = was.filter(|_| has_moved || (is_leaving && !was_leaving)) {
            let mut nodes = Nodes::default();
            let pools = BTreeSet::from_iter(allocation.results.iter().map(|it| &it.pool));
            pools.into_iter().for_each(|pool| self.inventory.add_nodes_of(pool, &mut nodes));
            self.open(nodes);
        }
        states
    }

    fn open(&mut self, nodes: Nodes) {
        if nodes.all {
            self.openings.extend(self.fit_classes.iter().copied().map(Scope::Class));
        } else if !self.fit_classes.is_empty() {
            self.openings.extend(nodes.named.into_iter().map(Scope::Node));
        }
    }
}

fn alone(pod: &Pod) -> Waiter {
    (Text::default(), pod.created, pod.uid.clone())
}

fn waiter(pod: &Pod) -> Waiter {
    let application =
        pod.submission.as_ref().filter(|it| it.is_in_task_group()).map(|it| &it.application);
    let gang = pod.pod_group().map(ToString::to_string).or(application.map(ToString::to_string));
    (gang.map(Text::from).unwrap_or_default(), pod.created, pod.uid.clone())
}
