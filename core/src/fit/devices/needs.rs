//! What a pod's claims need of a node, or why no node is worth trying.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use super::Devices;
use super::allocator::{Candidate, DeviceFilterReason, Pick, Wanted};
use super::claims::{ClaimState, Hold};
use super::fragmentation::Fragmentation;
use super::on_node::{Amounts, NodeDevices};
use crate::model::{
    Amount, ClaimId, ClaimSpec, DeviceAllocation, DeviceRequest, DraId, Node, Pod, PodClaim,
    Request, ResourceClaim, ResourceName, Resources, Text,
};

/// A search gives up after so many steps: on one node, and on all the nodes of one question.
const STEPS_ON_NODE: usize = 200_000;
const STEPS: usize = 4_000_000;
/// Each node still gets these, which is enough for an ordinary claim.
const FEW_STEPS: usize = 1000;

/// All that the filters read of a pod's devices.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::fit) struct DeviceProfile {
    pub claims: Vec<Claimed>,
    pub from_plugins: Vec<(ResourceName, Amount)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::fit) enum Claimed {
    /// It is this pod's alone, and so is like any other with the same spec. Such pods share a fit class.
    Like(Arc<ClaimSpec>),
    Named(ClaimId),
}

/// What is worked out once for a pod and then applied to each node.
pub(in crate::fit) struct Needs<'a> {
    devices: &'a Devices,
    pub(super) wanted: Wanted<'a>,
    pub(super) allocated: Vec<&'a DeviceAllocation>,
    /// A member takes the smallest partitions that will do, to leave some for the others.
    pub(super) is_for_gang: bool,
    steps_left: Cell<usize>,
    fragmentation: OnceCell<Option<Fragmentation<'a>>>,
}

/// Devices for all of [`Needs::wanted`], and the node with those taken.
pub(super) type Found<'a> = (Vec<Pick<'a>>, NodeDevices<'a>);

impl DeviceProfile {
    pub fn named(&self) -> impl Iterator<Item = &ClaimId> {
        self.claims
            .iter()
            .filter_map(|it| if let Claimed::Named(id) = it { Some(id) } else { None })
    }
}

impl DeviceAllocation {
    pub(crate) fn reaches(&self, node: &Node) -> bool {
        self.nodes.as_ref().is_none_or(|terms| terms.iter().any(|it| it.matches(node)))
    }
}

impl Devices {
    pub(in crate::fit) fn profile(&self, pod: &Pod) -> Option<Arc<DeviceProfile>> {
        let devices = pod.devices.as_ref()?;
        let claimed = |PodClaim { id, .. }: &PodClaim| {
            let alone = self.claims.get(id).filter(|state| {
                let is_ours = state.holders.get(&pod.uid).is_some_and(|it| it.assumed.is_some());
                (is_ours || state.allocation().is_none())
                    && state.waiting.iter().all(|(.., it)| *it == pod.uid)
            });
            let spec = alone.and_then(|it| Some(it.seen.as_ref()?.spec.clone()));
            spec.map_or_else(|| Claimed::Named(id.clone()), Claimed::Like)
        };
        let claims = Vec::from_iter(devices.claims.iter().map(claimed));
        let amount = |it| if let Request::Exact(all) = &pod.request { all.get(it) } else { 0 };
        let from_plugins =
            Vec::from_iter(devices.from_plugins.iter().map(|it| (it.clone(), amount(it))));
        (!claims.is_empty() || !from_plugins.is_empty())
            .then(|| DeviceProfile { claims, from_plugins }.into())
    }

    /// `None` if a claim is gone, or has a selector that cannot be evaluated.
    pub(in crate::fit) fn needs<'a>(&'a self, claims: &'a [Claimed]) -> Option<Needs<'a>> {
        let mut needs = Needs::new(self);
        for claimed in claims {
            match claimed {
                Claimed::Like(spec) => needs.wanted.add(spec).ok()?,
                Claimed::Named(id) => needs.add(self.claims.get(id)?)?,
            }
        }
        Some(needs)
    }

    /// Why no node is worth trying for the pod, if its claims say so. It starts with kube-scheduler's words, if any.
    pub fn unusable_claim(&self, pod: &Pod) -> Option<Text> {
        if let Some(entry) = &pod.devices.as_ref()?.awaited {
            let why = format_args!(
                "waiting for the claim controller to make resourceClaim {entry:?} from its template"
            );
            return Some(Text::message(why));
        }
        pod.resource_claims().iter().find_map(|named| {
            let flaw = match self.claims.get(&named.id).and_then(|it| Some((it, it.seen.as_ref()?)))
            {
                Some((state, claim)) => self.flaw(state, claim, named, pod)?,
                None => "not found".into(),
            };
            Some(Text::message(format_args!("{} {flaw}", DraId::Claim(named.id.clone()))))
        })
    }

    fn flaw(
        &self,
        state: &ClaimState,
        claim: &ResourceClaim,
        named: &PodClaim,
        pod: &Pod,
    ) -> Option<String> {
        let of_request = |DeviceRequest { name, class, .. }: &DeviceRequest| match self
            .inventory
            .classes()
            .get(class)
        {
            None => Some(format!("request {name}: device class {class} does not exist")),
            Some(it) => Some(format!(
                "request {name}: device class {class}: {}",
                it.selectors.as_ref().err()?
            )),
        };
        Some(match &claim.fault {
            Some(cause) => format!("cannot be used: {cause}"),
            _ if claim.terminating => "is being deleted".into(),
            _ if named.is_generated && claim.owner.as_ref() != Some(&pod.uid) => {
                format!("was not created for pod {} (pod is not owner)", pod.reference())
            }
            _ if state.is_being_rolled_back() => "has a write that is being taken back".into(),
            _ if state.is_full() && !claim.is_reserved_for(&pod.uid) => {
                format!(
                    "is in use by {} consumers, which is the most",
                    ResourceClaim::MOST_CONSUMERS
                )
            }
            _ if claim.allocation.is_some() => return None,
            _ => {
                let of_class = claim.spec.requests.iter().flatten().find_map(of_request);
                let of_own = || Some(Wanted::default().add(&claim.spec).err()?.to_string());
                format!("cannot be allocated: {}", of_class.or_else(of_own)?)
            }
        })
    }
}

impl<'a> Needs<'a> {
    pub(super) fn new(devices: &'a Devices) -> Self {
        let (wanted, allocated, fragmentation) = Default::default();
        Self {
            devices,
            wanted,
            allocated,
            is_for_gang: false,
            steps_left: STEPS.into(),
            fragmentation,
        }
    }

    pub(super) fn add(&mut self, claim: &'a ClaimState) -> Option<()> {
        let spec = &claim.seen.as_ref()?.spec;
        match claim.allocation() {
            Some(allocation) => self.allocated.push(allocation),
            None => self.wanted.add(spec).ok()?,
        }
        Some(())
    }

    pub fn reason(&self, node: &Node) -> Option<DeviceFilterReason> {
        if !self.allocated.iter().all(|it| it.reaches(node)) {
            return Some(DeviceFilterReason::AllocatedElsewhere);
        }
        (!self.wanted.is_empty())
            .then(|| self.find(self.on(node, self.devices.free_up_to()), None).err())?
    }

    pub fn takes_more(&self, node: &Node, asked: &Resources) -> bool {
        let found = || self.find(self.on(node, self.devices.free_up_to()), None).ok();
        self.wanted.is_open_ended().then(found).flatten().is_some_and(|(picks, devices)| {
            let mut taken = Resources::default();
            for (claim, it) in
                self.wanted.claims().zip(self.wanted.allocations(&picks, &devices, node))
            {
                taken += &self.devices.inventory.taken_by(claim, it.results.iter());
            }
            !taken.fits_in(asked)
        })
    }

    /// Devices with no more than this hold on them count as free.
    pub(super) fn on(&self, node: &Node, free: Option<Hold>) -> NodeDevices<'a> {
        NodeDevices::of(node, &self.devices.inventory, &self.devices.claims, |it| {
            Some(it.hold) > free
        })
    }

    pub(super) fn fragmentation(&self) -> Option<&Fragmentation<'a>> {
        self.fragmentation.get_or_init(|| self.devices.shapes.fragmentation()).as_ref()
    }

    /// With the cores and memory that the pod would leave on the node, it prefers the shares that pack best.
    pub(super) fn find(
        &self,
        node: NodeDevices<'a>,
        room: Option<[i64; 2]>,
    ) -> Result<Found<'a>, DeviceFilterReason> {
        let packing = room.and_then(|room| Some((self.fragmentation()?, room)));
        self.search(node, &mut |_, request, node, candidates| {
            if self.is_for_gang {
                candidates.sort_by_cached_key(|it| {
                    node.devices.get(it.at).map(|it| &it.listed.counters).map(|sets| {
                        Vec::from_iter(sets.values().flat_map(|all| all.values()).copied())
                    })
                });
            }
            let Some((fragmentation, room)) = packing.filter(|_| request.count.is_some()) else {
                return;
            };
            let mut known = Vec::<((&_, &Amounts), i64)>::new();
            candidates.sort_by_cached_key(|Candidate { at, amounts }| {
                let device = node.devices.get(*at).filter(|it| it.listed.kind.is_shareable)?;
                let like = (&device.listed.kind, &device.left);
                let same = known.iter().find(|(it, _)| *it == like).map(|(_, it)| *it);
                let after =
                    same.unwrap_or_else(|| fragmentation.of(node, room, Some((*at, amounts))));
                known.push((like, after));
                Some((after, device.left.clone()))
            });
        })
    }

    pub(super) fn search(
        &self,
        mut node: NodeDevices<'a>,
        arrange: &mut super::allocator::Arrange<'a, '_>,
    ) -> Result<Found<'a>, DeviceFilterReason> {
        let allowed = self.steps_left.get().clamp(FEW_STEPS, STEPS_ON_NODE);
        let mut left = allowed;
        let picks = self.wanted.search(&mut node, arrange, &mut left);
        self.steps_left.set(self.steps_left.get().saturating_sub(allowed - left));
        Ok((picks?, node))
    }
}
