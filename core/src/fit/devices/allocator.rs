//! Chooses devices on one node for all of a pod's unallocated claims, or for none.
//!
//! It goes depth first through the requests, and tries sets of devices and not their orders. Before each choice it
//! counts whether enough are left for this request and the later ones, so most failures take no search at all.

use std::collections::BTreeSet;
use std::fmt;

use super::cel::Selectors;
use super::on_node::{Amounts, Device, NodeDevices};
use crate::model::{
    AllocationResult, Attribute, ClaimSpec, DeviceAllocation, DeviceConstraint, DeviceRequest,
    MOST_DEVICES, Node, NodeAccess, NodeTerm, Operator, Quantity, Text, without_domain,
};
use crate::sign::Sign;

/// Of one pod. Each is a level of recursion.
const MOST_PICKS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DeviceFilterReason {
    NotReady,
    AllocatedElsewhere,
    NoDevices,
    UnusablePool,
    /// This and the next leave it open whether the node has the devices.
    GaveUp,
    Selector(Text),
}

impl DeviceFilterReason {
    pub fn is_no_answer(&self) -> bool {
        matches!(self, Self::GaveUp | Self::Selector(_))
    }
}

impl fmt::Display for DeviceFilterReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotReady => "the pod's resourceclaims are not ready",
            Self::AllocatedElsewhere => "resourceclaim not available on the node",
            Self::NoDevices => "cannot allocate all claims",
            Self::UnusablePool => "node(s) had a pool of devices that is incomplete or invalid",
            Self::GaveUp => "node(s) may have the devices, but the search for them gave up",
            Self::Selector(cause) => return write!(f, "node(s) had a device for which {cause}"),
        })
    }
}

type Outcome<T> = Result<T, DeviceFilterReason>;

/// The requests of some claims, ready to be tried on many nodes.
#[derive(Default)]
pub struct Wanted<'a> {
    claims: Vec<&'a ClaimSpec>,
    /// Each with the index of its claim, and its alternatives.
    requests: Vec<(usize, Vec<(&'a DeviceRequest, Selectors)>)>,
}

#[derive(Clone)]
pub struct Candidate {
    /// The index of its device.
    pub at: usize,
    pub amounts: Amounts,
}

/// One alternative of a request, on this node.
struct Alternative<'a> {
    request: &'a DeviceRequest,
    /// An error counts only if the search gets this far.
    candidates: Outcome<Vec<Candidate>>,
}

pub struct Pick<'a> {
    claim: usize,
    request: &'a DeviceRequest,
    /// 0 for the first of `firstAvailable`.
    pub rank: usize,
    pub candidate: Candidate,
}

struct Search<'a, 'b> {
    claims: &'b [&'a ClaimSpec],
    requests: &'b [(usize, Vec<Alternative<'a>>)],
    node: &'b mut NodeDevices<'a>,
    picks: Vec<Pick<'a>>,
    steps_left: &'b mut usize,
}

/// May reorder the candidates for a request of the claim with this index, or drop some.
pub type Arrange<'a, 'b> =
    dyn FnMut(usize, &DeviceRequest, &NodeDevices<'a>, &mut Vec<Candidate>) + 'b;

impl<'a> Wanted<'a> {
    /// The error names a selector that cannot be evaluated.
    pub fn add(&mut self, claim: &'a ClaimSpec) -> Result<(), Text> {
        for alternatives in &claim.requests {
            let compiled =
                alternatives.iter().map(|it| Ok((it, Selectors::compile(&it.selectors)?)));
            self.requests.push((self.claims.len(), compiled.collect::<Result<_, Text>>()?));
        }
        self.claims.push(claim);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub fn claims(&self) -> impl Iterator<Item = &'a ClaimSpec> {
        self.claims.iter().copied()
    }

    /// Whether it depends on the node how many devices they come to.
    pub fn is_open_ended(&self) -> bool {
        let mut requests = self.requests.iter().map(|(_, alternatives)| alternatives);
        requests.any(|all| all.len() > 1 || all.iter().any(|(it, _)| it.count.is_none()))
    }

    /// On success, `node` is left with the devices taken.
    pub fn search(
        &self,
        node: &mut NodeDevices<'a>,
        arrange: &mut Arrange<'a, '_>,
        steps_left: &mut usize,
    ) -> Outcome<Vec<Pick<'a>>> {
        let requests = Vec::from_iter(self.requests.iter().map(|(claim, all)| {
            let alternatives = all.iter().map(|(request, selectors)| {
                let mut candidates = candidates(request, selectors, node, steps_left);
                candidates.iter_mut().for_each(|all| arrange(*claim, request, node, all));
                Alternative { request, candidates }
            });
            (*claim, alternatives.collect())
        }));
        let mut search = Search {
            claims: &self.claims,
            requests: &requests,
            node,
            picks: Vec::new(),
            steps_left,
        };
        if search.solve(0)? { Ok(search.picks) } else { Err(DeviceFilterReason::NoDevices) }
    }

    /// One for each claim.
    pub fn allocations(
        &self,
        picks: &[Pick<'a>],
        devices: &NodeDevices<'a>,
        node: &Node,
    ) -> Vec<DeviceAllocation> {
        let allocation = |claim| {
            let own = picks.iter().filter(|it| it.claim == claim);
            let own = Vec::from_iter(
                own.filter_map(|it| Some((it, devices.devices.get(it.candidate.at)?))),
            );
            DeviceAllocation {
                nodes: nodes_for(own.iter().map(|(_, device)| *device), node),
                results: own.into_iter().map(|(pick, device)| pick.result(device)).collect(),
            }
        };
        (0..self.claims.len()).map(allocation).collect()
    }
}

impl Pick<'_> {
    fn result(&self, device: &Device<'_>) -> AllocationResult {
        let kind = &device.listed.kind;
        let amounts = kind.capacities.iter().zip(&self.candidate.amounts);
        AllocationResult {
            request: self.request.name.clone(),
            pool: device.pool().clone(),
            device: device.listed.name.clone(),
            has_admin_access: self.request.has_admin_access,
            share: kind.is_shareable.then(|| {
                amounts.map(|(it, amount)| (it.name.clone(), Quantity(*amount))).collect()
            }),
        }
    }
}

/// The devices that the request selects, and that have the capacity for it.
fn candidates(
    request: &DeviceRequest,
    selectors: &Selectors,
    node: &NodeDevices<'_>,
    steps_left: &mut usize,
) -> Outcome<Vec<Candidate>> {
    let (mut all, wants_all) = (Vec::new(), request.count.is_none());
    if wants_all && node.unusable_pool.is_some() {
        return Err(DeviceFilterReason::UnusablePool);
    }
    for (at, device) in node.devices.iter().enumerate() {
        let mut steps = 1;
        let is_selected = (wants_all || request.has_admin_access || !device.is_owned())
            && device.is_in(&request.class).map_err(DeviceFilterReason::Selector)?
            && selectors.select(device.listed, &mut steps).map_err(DeviceFilterReason::Selector)?;
        spend(steps_left, steps)?;
        let amounts =
            is_selected.then(|| device.listed.kind.amounts_for(&request.capacity)).flatten();
        all.extend(
            amounts.filter(|it| device.has_capacity(it)).map(|amounts| Candidate { at, amounts }),
        );
    }
    Ok(all)
}

impl<'a, 'b> Search<'a, 'b> {
    /// This request and the later ones.
    fn solve(&mut self, index: usize) -> Outcome<bool> {
        let Some((claim, alternatives)) = self.requests.get(index) else { return Ok(true) };
        let taken = self.picks.iter().filter(|it| it.claim == *claim).count();
        for (rank, Alternative { request, candidates }) in alternatives.iter().enumerate() {
            let candidates = Vec::from_iter(candidates.as_ref().map_err(Clone::clone)?);
            let count = request.count.unwrap_or(candidates.len());
            if (1..=MOST_DEVICES.saturating_sub(taken)).contains(&count)
                && self.choose((index, *claim, rank), request, &candidates, count)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// So many more of these, and then the later requests.
    fn choose(
        &mut self,
        place @ (index, claim, rank): (usize, usize, usize),
        request: &'a DeviceRequest,
        among: &[&'b Candidate],
        count: usize,
    ) -> Outcome<bool> {
        if count == 0 {
            return self.solve(index + 1);
        } else if self.picks.len() >= MOST_PICKS {
            return Err(DeviceFilterReason::GaveUp);
        }
        let open = self.open(claim, request, among.iter().copied())?;
        if self.most_of(claim, request, &open) < count
            || !self.has_hope_after(index, request, &open, count)?
        {
            return Ok(false);
        }
        let mut rest = open.as_slice();
        while let Some((candidate, later)) = rest.split_first().filter(|_| rest.len() >= count) {
            self.node.take(candidate.at, &candidate.amounts, Sign::Added);
            self.picks.push(Pick { claim, request, rank, candidate: Candidate::clone(candidate) });
            if self.choose(place, request, later, count - 1)? {
                return Ok(true);
            }
            self.picks.pop();
            self.node.take(candidate.at, &candidate.amounts, Sign::Removed);
            rest = later;
        }
        Ok(false)
    }

    /// Whether each later request still has enough candidates, and those that need whole devices have enough together.
    fn has_hope_after(
        &mut self,
        index: usize,
        request: &DeviceRequest,
        open: &[&Candidate],
        count: usize,
    ) -> Outcome<bool> {
        let later = self.requests.get(index + 1..).unwrap_or_default();
        if later.is_empty() {
            return Ok(true);
        }
        let (mut whole, mut needed) = (BTreeSet::new(), 0);
        if self.takes_whole_devices(request, open) {
            (whole, needed) = (open.iter().map(|it| it.at).collect(), count);
        }
        for (claim, alternatives) in later {
            let (mut least, mut devices) = (None::<usize>, Vec::new());
            for Alternative { request, candidates } in alternatives {
                // The search must get as far as the error, to report it.
                let Ok(candidates) = candidates else { return Ok(true) };
                let open = self.open(*claim, request, candidates.iter())?;
                let count = request.count.unwrap_or(candidates.len().max(1));
                if self.most_of(*claim, request, &open) >= count {
                    let count = if self.takes_whole_devices(request, &open) { count } else { 0 };
                    least = Some(least.map_or(count, |least| least.min(count)));
                    devices.extend(open.iter().map(|it| it.at));
                }
            }
            let Some(least) = least else { return Ok(false) };
            whole.extend(devices.into_iter().filter(|_| least > 0));
            needed += least;
            if whole.len() < needed {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn takes_whole_devices(&self, request: &DeviceRequest, open: &[&Candidate]) -> bool {
        !request.has_admin_access && self.devices(open).all(|it| !it.listed.kind.is_shareable)
    }

    /// No more than so many of these can be taken together.
    fn most_of(&self, claim: usize, request: &DeviceRequest, open: &[&Candidate]) -> usize {
        let distinct =
            self.constraints(claim, request).filter(|it| it.is_distinct).map(|constraint| {
                let mut values = Vec::new();
                for value in self.devices(open).map(|device| attribute(device, constraint)) {
                    values.extend((!values.contains(&value)).then_some(value));
                }
                values.len()
            });
        distinct.min().unwrap_or(open.len())
    }

    /// Those that could be taken next.
    fn open(
        &mut self,
        claim: usize,
        request: &DeviceRequest,
        among: impl ExactSizeIterator<Item = &'b Candidate>,
    ) -> Outcome<Vec<&'b Candidate>> {
        let constraints = self.constraints(claim, request).count();
        spend(self.steps_left, (1 + among.len()) * (1 + constraints * (1 + self.picks.len())))?;
        Ok(among.filter(|it| self.may_take(claim, request, it)).collect())
    }

    fn may_take(&self, claim: usize, request: &DeviceRequest, candidate: &Candidate) -> bool {
        let Some(device) = self.node.devices.get(candidate.at) else { return false };
        let own = || self.picks.iter().filter(|it| it.claim == claim);
        let is_free = match request.has_admin_access {
            true => {
                device.listed.kind.is_shareable || own().all(|it| it.candidate.at != candidate.at)
            }
            false => !device.is_owned(),
        };
        let is_kept = |constraint: &DeviceConstraint| {
            let earlier = own().filter(|it| it.request.is_among(&constraint.requests));
            let mut earlier = earlier.filter_map(|it| self.node.devices.get(it.candidate.at));
            let value = attribute(device, constraint);
            value.is_some()
                && earlier.all(|it| (attribute(it, constraint) == value) != constraint.is_distinct)
        };
        is_free
            && self.node.has_room(device, &candidate.amounts)
            && device
                .listed
                .taints
                .iter()
                .all(|taint| request.tolerations.iter().any(|it| it.tolerates(taint)))
            && self.constraints(claim, request).all(is_kept)
    }

    fn constraints(
        &self,
        claim: usize,
        request: &DeviceRequest,
    ) -> impl Iterator<Item = &'a DeviceConstraint> {
        let all = self.claims.get(claim).copied().into_iter().flat_map(|it| &it.constraints);
        all.filter(|it| request.is_among(&it.requests))
    }

    fn devices(&self, of: &[&Candidate]) -> impl Iterator<Item = &Device<'a>> {
        of.iter().filter_map(|it| self.node.devices.get(it.at))
    }
}

fn attribute<'a>(device: &Device<'a>, constraint: &DeviceConstraint) -> Option<&'a Attribute> {
    let name = without_domain(constraint.attribute.as_str(), &device.listed.kind.driver);
    device.listed.attributes.iter().find(|(it, _)| it.as_str() == name).map(|(_, value)| value)
}

fn spend(steps_left: &mut usize, steps: usize) -> Outcome<()> {
    *steps_left = steps_left.saturating_sub(steps);
    if *steps_left == 0 { Err(DeviceFilterReason::GaveUp) } else { Ok(()) }
}

/// The nodes that reach all these devices, which this node does.
fn nodes_for<'a>(
    devices: impl Iterator<Item = &'a Device<'a>>,
    node: &Node,
) -> Option<Vec<NodeTerm>> {
    let (mut labels, mut name) = (BTreeSet::new(), BTreeSet::new());
    for device in devices {
        let (NodeAccess::Matching(term), false) =
            (&device.listed.access, device.listed.binds_to_node)
        else {
            let name = vec![Operator::In(vec![node.name.as_str().into()])];
            return Some(vec![NodeTerm { name, ..NodeTerm::default() }]);
        };
        labels.extend(term.labels.0.iter().cloned());
        name.extend(term.name.iter().cloned());
    }
    let mut term = NodeTerm { name: name.into_iter().collect(), ..NodeTerm::default() };
    term.labels.0.extend(labels);
    (term != NodeTerm::default()).then(|| vec![term])
}
